//! One row for each dispatch, for the formats that store columns.

pub mod columns;
mod rows;

use std::sync::mpsc;
use std::{io, panic, thread};

use gpulap_trace::read::{Recording, Work};
use gpulap_trace::record::Families;

use self::rows::{Catalog, Gatherer};
pub use self::rows::{GROUP_TEXT_BYTES, Group};
use crate::Summary;
use crate::summary::Survey;
use crate::view::missing_family;

/// Gathers the rows in groups, while another thread gives the one before to `encode`.
pub fn encode_groups(
    recording: &Recording,
    encode: impl FnMut(Group<'_>) -> io::Result<()> + Send,
) -> io::Result<Summary> {
    let catalog = Catalog::of(recording);
    let mut summary = thread::scope(|scope| {
        let (sender, groups) = mpsc::sync_channel(0);
        let encoder = thread::Builder::new()
            .spawn_scoped(scope, || groups.into_iter().try_for_each(encode))?;
        let surveyed = gather(recording, &catalog, sender);
        // The encoder's error is the cause of the survey's.
        encoder.join().unwrap_or_else(|payload| panic::resume_unwind(payload))?;
        surveyed
    })?;
    summary.warnings.extend(missing_family(recording, Families::DISPATCH, "dispatches"));
    Ok(summary)
}

fn gather<'a>(
    recording: &Recording,
    catalog: &'a Catalog<'a>,
    encoder: mpsc::SyncSender<Group<'a>>,
) -> io::Result<Summary> {
    let send = |group| encoder.send(group).map_err(|_| io::Error::other("the encoder stopped"));
    let mut gatherer = Gatherer::new(catalog);
    let on_work = |work: &Work| gatherer.add(work, send);
    let mut summary = Survey::new(recording, &catalog.stacks).run(on_work, |_| {})?;
    summary.warnings.extend(gatherer.tree.overflow());
    gatherer.finish().into_iter().try_for_each(send)?;
    Ok(summary)
}
