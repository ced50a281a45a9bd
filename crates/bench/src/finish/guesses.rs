//! Decides which of a snapshot's numbers are device addresses.
//!
//! Any number that falls inside captured memory is guessed to be an address, and is relocated in a
//! replay. If the replay then differs from the program, guesses are dropped until it matches.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use gpulap_capture::{Capture, Location, Manifest, Reach, Result};
use gpulap_spirv::reflect::PointerTypes;

use crate::capture::fidelity::Fidelity;

/// At most this many guesses are dropped one at a time, since each attempt takes a replay.
const MAX_SINGLE_DROPS: usize = 16;

/// No further attempt starts after this long.
const SEARCH_TIMEOUT: Duration = Duration::from_secs(30);

/// Which numbers that look like addresses are taken for addresses.
#[derive(Clone, Copy)]
enum Guesses {
    All,
    AllBut(Location),
    InConstants,
    None,
}

impl Guesses {
    fn includes(self, location: Location) -> bool {
        match self {
            Self::All => true,
            Self::AllBut(dropped) => location != dropped,
            Self::InConstants => location.0.is_none(),
            Self::None => false,
        }
    }

    /// What to try when the replay differs with all of `guessed`.
    fn alternatives(guessed: &[Location]) -> Vec<Self> {
        let in_constants = guessed.iter().filter(|location| location.0.is_none()).count();
        let single = guessed.iter().take(MAX_SINGLE_DROPS).copied().map(Self::AllBut);
        let mixed = (1..guessed.len()).contains(&in_constants).then_some(Self::InConstants);
        single.chain(mixed).chain((guessed.len() > 1).then_some(Self::None)).collect()
    }
}

/// Leaves in `draft` the first capture that `replay` finds faithful, or else the one with
/// every guess.
pub fn resolve(
    snapshot: &Capture,
    types: Option<&PointerTypes>,
    manifest: &Manifest,
    draft: &Path,
    mut replay: impl FnMut(&Path) -> Fidelity,
) -> Result<(Capture, Fidelity)> {
    let find =
        |guesses: Guesses| Reach::find(snapshot, types, |location| guesses.includes(location));
    let mut attempt = |reach: Reach<'_>| -> Result<_> {
        let _ = fs::remove_dir_all(draft);
        Ok((reach.write(draft, manifest.clone())?, replay(draft)))
    };
    let all = find(Guesses::All)?;
    let changes = all.known_changes();
    let alternatives;
    let mut first = None;
    if all.has_too_many_pointers() {
        alternatives = vec![Guesses::InConstants, Guesses::None];
        drop(all);
    } else {
        alternatives = Guesses::alternatives(&all.guessed().collect::<Vec<_>>());
        first = Some(attempt(all)?);
    }
    if let Some(faithful) = first.take_if(|(_, fidelity)| fidelity.is_faithful()) {
        return Ok(faithful);
    }
    let began = Instant::now();
    for guesses in alternatives.into_iter().take_while(|_| began.elapsed() < SEARCH_TIMEOUT) {
        let reach = find(guesses)?;
        // If the guess that leads to an output is dropped, a replay compares nothing and passes.
        if reach.known_changes() < changes {
            continue;
        }
        // The first attempt's folder is about to be replaced.
        first = None;
        let (capture, fidelity) = attempt(reach)?;
        if fidelity.is_faithful() {
            return Ok((capture, fidelity));
        }
    }
    first.map_or_else(|| attempt(find(Guesses::All)?), Ok)
}

#[cfg(test)]
mod tests {
    use gpulap_capture::Writer;

    use super::*;

    const OUTPUT: u64 = 1 << 40;
    const OTHER: u64 = 2 << 40;

    /// Returns the kept addresses and the fidelity, if a capture with `culprit` replays wrongly.
    fn resolved(culprit: u64) -> (Vec<u64>, Option<&'static str>) {
        let folder = tempfile::tempdir().unwrap();
        let mut manifest = Manifest::default();
        manifest.dispatch.constants.0 = [OUTPUT, OTHER].map(u64::to_le_bytes).concat();
        let mut writer = Writer::create(&folder.path().join("a"), manifest, b"", false).unwrap();
        writer.add_memory(Some(OUTPUT), &[0; 8], &[1; 8]).unwrap();
        writer.add_memory(Some(OTHER), &[0; 8], &[0; 8]).unwrap();
        let snapshot = writer.finish().unwrap();
        let draft = folder.path().join("b");
        let kept = |folder: &Path| {
            let memory = Capture::open(folder).unwrap().manifest.memory;
            Vec::from_iter(memory.iter().map(|it| it.address.unwrap().0))
        };
        let replay = |folder: &Path| {
            let differs = kept(folder).contains(&culprit);
            if differs { Fidelity::Different(String::new()) } else { Fidelity::Exact }
        };
        let (_, fidelity) = resolve(&snapshot, None, &snapshot.manifest, &draft, replay).unwrap();
        (kept(&draft), fidelity.manifest_value())
    }

    #[test]
    fn a_guess_that_breaks_the_replay_is_dropped() {
        assert_eq!(resolved(OTHER), (vec![OUTPUT], Some("exact")));
    }

    #[test]
    fn the_guess_that_leads_to_the_output_is_never_dropped() {
        assert_eq!(resolved(OUTPUT), (vec![OUTPUT, OTHER], Some("different")));
    }
}
