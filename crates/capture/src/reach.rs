//! Finds the pointers in a snapshot, and keeps only the memory that its kernel can reach.

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;
use std::path::Path;

use gpulap_spirv::reflect::{PointerTypes, TypeId};

use crate::size::MAX_POINTERS;
use crate::{
    Capture, Change, Manifest, PlainMemory, Pointers, Result, Writer, address_at, for_each_piece,
};

/// Limits the steps of the walk through types. Scanning finds any pointers that the walk misses.
const MAX_TYPE_STEPS: u64 = 1 << 24;

/// How much is read to get one declared pointer. The next is often beside it.
const PAGE_BYTES: u64 = 4096;

/// A pointer's location: a memory of the snapshot, or `None` for the constants, and an offset.
pub type Location = (Option<usize>, u64);

/// The offset and value of each number that a scan takes for a possible address.
pub fn possible_addresses(
    contents: &[u8],
    are_constants: bool,
) -> impl Iterator<Item = (u64, u64)> {
    // Constants are often 32-bit numbers that the kernel joins.
    let offsets = (0..contents.len() as u64).step_by(if are_constants { 4 } else { 8 });
    offsets.filter_map(move |offset| Some((offset, address_at(contents, offset)?)))
}

/// Sorts ranges, and merges those that overlap.
pub fn merged(mut pieces: Vec<Range<u64>>) -> Vec<Range<u64>> {
    pieces.sort_by_key(|piece| (piece.start, !piece.end));
    pieces.dedup_by(|next, piece| {
        let overlaps = next.start < piece.end;
        if overlaps {
            piece.end = piece.end.max(next.end);
        }
        overlaps
    });
    pieces
}

/// What a kernel can reach from its constants, bindings and global variables.
pub struct Reach<'a> {
    snapshot: &'a Capture,
    /// The memories that a pointer leads to, and the global variables.
    addressed: BTreeSet<usize>,
    declared: BTreeSet<Location>,
    guessed: BTreeSet<Location>,
}

/// Reads single pointers from a snapshot, and keeps the page of the last.
struct PointerReader<'a> {
    snapshot: &'a Capture,
    /// The position of the memory that `page` is of, and its files.
    open: Option<(usize, PlainMemory)>,
    start: u64,
    page: Vec<u8>,
}

impl PointerReader<'_> {
    fn read(&mut self, (memory, offset): Location) -> Result<Option<u64>> {
        let manifest = &self.snapshot.manifest;
        let Some(memory) = memory else {
            return Ok(address_at(&manifest.dispatch.constants.0, offset));
        };
        let plain = match &mut self.open {
            Some((position, plain)) if *position == memory => plain,
            other => {
                self.page.clear();
                &other.insert((memory, self.snapshot.open_plain(memory)?)).1
            }
        };
        if offset < self.start || offset + 8 > self.start + self.page.len() as u64 {
            self.start = offset - offset % PAGE_BYTES;
            // A pointer may lie across the end of the page.
            let bytes =
                manifest.memory[memory].bytes.saturating_sub(self.start).min(PAGE_BYTES + 8);
            self.page.resize(bytes as usize, 0);
            plain.read_before(self.start, &mut self.page).map_err(|it| self.snapshot.error(it))?;
        }
        Ok(address_at(&self.page, offset - self.start))
    }
}

impl<'a> Reach<'a> {
    /// Follows the pointers that `types` declares, and then each other number that looks like a
    /// pointer and that `may_guess` accepts.
    pub fn find(
        snapshot: &'a Capture,
        types: Option<&PointerTypes>,
        may_guess: impl Fn(Location) -> bool,
    ) -> Result<Self> {
        let memory = &snapshot.manifest.memory;
        let addressed = (0..memory.len()).filter(|&it| memory[it].global.is_some()).collect();
        let mut reach =
            Self { snapshot, addressed, declared: BTreeSet::new(), guessed: BTreeSet::new() };
        if memory.iter().any(|it| it.address.is_some())
            || !snapshot.manifest.origin.late_buffers.is_empty()
        {
            types.into_iter().try_for_each(|types| reach.follow_types(types))?;
            reach.scan(may_guess)?;
        }
        Ok(reach)
    }

    /// The locations of the numbers that were guessed to be addresses.
    pub fn guessed(&self) -> impl Iterator<Item = Location> {
        self.guessed.iter().copied()
    }

    /// Whether there are more pointers than a capture can list. If so, some were not kept.
    pub fn has_too_many_pointers(&self) -> bool {
        self.declared.len() + self.guessed.len() > MAX_POINTERS
    }

    /// Counts how many bytes that surely changed are reachable: the first and last of each change.
    pub fn known_changes(&self) -> usize {
        let changes = self.snapshot.manifest.memory.iter().enumerate();
        let changes = changes.filter_map(|(memory, it)| Some((memory, it.after.as_ref()?)));
        let kept = changes.map(|(memory, &Change { offset, bytes, .. })| {
            let pieces = self.pieces(memory);
            let ends = [offset, offset + bytes.saturating_sub(1)];
            ends.iter().filter(|end| pieces.iter().any(|piece| piece.contains(end))).count()
        });
        kept.sum()
    }

    fn follow_types(&mut self, types: &PointerTypes) -> Result<()> {
        let manifest = &self.snapshot.manifest;
        let constants = 0..manifest.dispatch.constants.0.len() as u64;
        let mut pending: Vec<(Option<usize>, Range<u64>, TypeId)> =
            types.block.map(|block| (None, constants, block)).into_iter().collect();
        for bound in &manifest.bindings {
            let here = types.bindings.iter().filter(|it| it.0 == (bound.set, bound.binding));
            let range = bound.offset..bound.offset + bound.bytes;
            pending.extend(here.map(|it| (Some(bound.memory), range.clone(), it.1)));
        }
        let mut seen = HashSet::new();
        let mut budget = MAX_TYPE_STEPS;
        let mut reader =
            PointerReader { snapshot: self.snapshot, open: None, start: 0, page: Vec::new() };
        while let Some((memory, range, value)) = pending.pop() {
            for (offset, pointee) in types.addresses(value, range.end - range.start, &mut budget) {
                let address = reader.read((memory, range.start + offset))?;
                let Some((target, at)) = address.and_then(|it| manifest.locate(it)) else {
                    continue;
                };
                self.declared.insert((memory, range.start + offset));
                if self.has_too_many_pointers() {
                    return Ok(());
                }
                self.addressed.insert(target);
                let next = pointee.filter(|&pointee| seen.insert((target, at, pointee)));
                pending
                    .extend(next.map(|it| (Some(target), at..manifest.memory[target].bytes, it)));
            }
        }
        Ok(())
    }

    fn scan(&mut self, may_guess: impl Fn(Location) -> bool) -> Result<()> {
        let snapshot = self.snapshot;
        let manifest = &snapshot.manifest;
        let spans = manifest.memory.iter().filter_map(|it| Some((it.address?.0, it.bytes)));
        let span = spans.map(|(start, bytes)| (start, start + bytes));
        let late = &manifest.origin.late_buffers;
        let span = span.chain(late.iter().map(|[start, end]| (start.0, end.0)));
        let mut reaches_late_buffer = false;
        let (lowest, highest) = span.fold((u64::MAX, 0), |a, b| (a.0.min(b.0), a.1.max(b.1)));

        let whole = |memory: usize| (Some(memory), 0..manifest.memory[memory].bytes);
        let buffers = manifest.bindings.iter().filter(|it| it.view.is_none());
        let bound = buffers.map(|it| (Some(it.memory), it.offset..it.offset + it.bytes));
        let mut pending = vec![(None, 0..manifest.dispatch.constants.0.len() as u64)];
        pending.extend(bound.chain(self.addressed.iter().copied().map(whole)));
        while let Some((memory, range)) = pending.pop() {
            let mut scan_piece = |start: u64, contents: &[u8]| {
                for (offset, address) in possible_addresses(contents, memory.is_none()) {
                    if !(lowest..=highest).contains(&address) {
                        continue;
                    }
                    reaches_late_buffer |=
                        late.iter().any(|[start, end]| (start.0..end.0).contains(&address));
                    if let Some((target, _)) = manifest.locate(address)
                        && self.guess((memory, start + offset), &may_guess)
                        && self.addressed.insert(target)
                    {
                        pending.push(whole(target));
                    }
                }
            };
            let Some(memory) = memory else {
                scan_piece(0, &manifest.dispatch.constants.0);
                continue;
            };
            let plain = snapshot.open_plain(memory)?;
            let read = |offset, contents: &mut [u8]| plain.read_before(offset, contents);
            let scanned = for_each_piece(range, &read, |start, contents| {
                scan_piece(start, contents);
                Ok(())
            });
            scanned.map_err(|problem| snapshot.error(problem))?;
        }
        if reaches_late_buffer {
            return Err(snapshot.error(
                "its kernel can reach a buffer that was created after the dispatch was submitted, \
                 and that is not saved; capture another execution with --nth"
                    .into(),
            ));
        }
        Ok(())
    }

    /// Takes a number for a pointer, unless it overlaps one or `may_guess` forbids it.
    fn guess(&mut self, location: Location, may_guess: impl Fn(Location) -> bool) -> bool {
        let (memory, offset) = location;
        let near = (memory, offset.saturating_sub(7))..(memory, offset + 8);
        let is_taken = |known: &BTreeSet<Location>| known.range(near.clone()).next().is_some();
        if !may_guess(location) || is_taken(&self.declared) || is_taken(&self.guessed) {
            return false;
        }
        // A list without a bound could take several times the memory that is scanned.
        if !self.has_too_many_pointers() {
            self.guessed.insert(location);
        }
        true
    }

    /// The reachable ranges of a memory: all of it if it is addressed or an image, and otherwise those that are
    /// bound.
    fn pieces(&self, memory: usize) -> Vec<Range<u64>> {
        let manifest = &self.snapshot.manifest;
        let bound = manifest.bindings.iter().filter(|binding| binding.memory == memory);
        let mut pieces: Vec<_> = bound.map(|it| it.offset..it.offset + it.bytes).collect();
        let is_whole = self.addressed.contains(&memory) || manifest.memory[memory].image.is_some();
        pieces.extend(is_whole.then(|| 0..manifest.memory[memory].bytes));
        merged(pieces)
    }

    /// Writes a compressed capture of what is reached. `manifest` is the snapshot's, with changes
    /// that do not concern memory.
    pub fn write(self, folder: &Path, mut manifest: Manifest) -> Result<Capture> {
        if self.has_too_many_pointers() {
            return Err(self.snapshot.error(format!(
                "its kernel can reach more than {MAX_POINTERS} pointers, which is all that a \
                 capture can list; run the program on a smaller input"
            )));
        }
        let memories = std::mem::take(&mut manifest.memory);
        manifest.origin.late_buffers.clear();
        let mut writer = Writer::create(folder, manifest, &self.snapshot.code()?, true)?;
        let constants = self.pointers(None, 0..u64::MAX, None);
        writer.manifest().pointers.extend(constants);
        for (memory, found) in memories.iter().enumerate() {
            let pieces = self.pieces(memory);
            if pieces.is_empty() {
                continue;
            }
            let plain = self.snapshot.open_plain(memory)?;
            let address = found.address.filter(|_| self.addressed.contains(&memory));
            for piece in pieces {
                let manifest = writer.manifest();
                let old = &self.snapshot.manifest.bindings;
                let position = manifest.memory.len();
                for (new, old) in manifest.bindings.iter_mut().zip(old) {
                    if old.memory == memory && (piece.start..=piece.end).contains(&old.offset) {
                        (new.memory, new.offset) = (position, old.offset - piece.start);
                    }
                }
                manifest.pointers.extend(self.pointers(
                    Some(memory),
                    piece.clone(),
                    Some(position),
                ));
                let start = piece.start;
                let before = |at, contents: &mut [u8]| plain.read_before(start + at, contents);
                let after = |at, contents: &mut [u8]| plain.read_after(start + at, contents);
                writer.add_before(address.map(|it| it.0), piece.end - start, &before)?;
                let changed = plain.change_within(piece);
                let changed = changed.start - start..changed.end - start;
                writer.add_after(position, changed, &before, &after)?;
                writer.name_memory(found.global.clone());
                writer.describe_image(found.image.clone());
            }
        }
        writer.finish()
    }

    /// The pointers in a piece of a snapshot's memory. The piece becomes the capture's memory
    /// `position`.
    fn pointers(
        &self,
        memory: Option<usize>,
        piece: Range<u64>,
        position: Option<usize>,
    ) -> Option<Pointers> {
        let [declared, guessed] = [&self.declared, &self.guessed].map(|locations| {
            let within = locations.range((memory, piece.start)..(memory, piece.end));
            within.map(|(_, offset)| offset - piece.start).collect()
        });
        let pointers = Pointers { memory: position, declared, guessed };
        let has_any = pointers.offsets().next().is_some();
        has_any.then_some(pointers)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::CudaLaunch;

    const TABLE: u64 = 1 << 40;
    const TARGET: u64 = 2 << 40;

    /// A snapshot whose constants point to a table of these numbers.
    fn with_table(folder: &Path, numbers: &[u64]) -> Capture {
        let mut manifest = Manifest::default();
        manifest.dispatch.constants.0 = TABLE.to_le_bytes().into();
        let mut writer = Writer::create(&folder.join("a"), manifest, b"", false).unwrap();
        let table: Vec<_> = numbers.iter().flat_map(|number| number.to_le_bytes()).collect();
        writer.add_memory(Some(TABLE), &table, &table).unwrap();
        writer.add_memory(Some(TARGET), &[0; 8], &[1; 8]).unwrap();
        writer.finish().unwrap()
    }

    #[test]
    fn a_pointer_far_into_a_large_memory_is_found() {
        let folder = tempfile::tempdir().unwrap();
        let mut numbers = vec![0; 100_000];
        numbers[99_999] = TARGET;
        let snapshot = with_table(folder.path(), &numbers);
        let reach = Reach::find(&snapshot, None, |_| true).unwrap();
        assert_eq!(Vec::from_iter(reach.guessed()), [(None, 0), (Some(0), 799_992)]);
    }

    #[test]
    fn more_pointers_than_a_manifest_can_list_are_refused() {
        let folder = tempfile::tempdir().unwrap();
        let snapshot = with_table(folder.path(), &vec![TARGET; MAX_POINTERS + 100]);
        let reach = Reach::find(&snapshot, None, |_| true).unwrap();
        assert_eq!(reach.guessed().count(), MAX_POINTERS + 1);
        let error = reach.write(&folder.path().join("b"), snapshot.manifest.clone()).unwrap_err();
        assert!(error.problem.contains("more than 1048576 pointers"), "{error}");
    }

    #[test]
    fn a_global_variable_is_kept_with_all_that_it_leads_to() {
        let folder = tempfile::tempdir().unwrap();
        let [table, target, other] = [1, 2, 3].map(|it| it << 40);
        let cuda = Some(CudaLaunch { block: [32, 1, 1], ..CudaLaunch::default() });
        let manifest = Manifest { cuda, ..Manifest::default() };
        let mut writer =
            Writer::create(&folder.path().join("a"), manifest, b"cubin", false).unwrap();
        writer.add_memory(Some(other), &[0; 8], &[0; 8]).unwrap();
        writer.add_memory(Some(table), &u64::to_le_bytes(target), &[0; 8]).unwrap();
        writer.name_memory(Some("table".into()));
        writer.add_memory(Some(target), &[0; 8], &[1; 8]).unwrap();
        let snapshot = writer.finish().unwrap();

        let reach = Reach::find(&snapshot, None, |_| true).unwrap();
        reach.write(&folder.path().join("b"), snapshot.manifest.clone()).unwrap();
        let Manifest { kernel, cuda, memory, pointers, .. } =
            Capture::open(folder.path().join("b")).unwrap().manifest;
        assert_eq!((&*kernel.file, cuda), ("kernel.cubin", snapshot.manifest.cuda));
        assert_eq!(
            Vec::from_iter(memory.iter().map(|it| it.global.as_deref())),
            [Some("table"), None]
        );
        assert_eq!(pointers, [Pointers { memory: Some(0), declared: vec![], guessed: vec![0] }]);
    }
}
