//! Writes a copy of a capture that holds only the memory which its kernel touches.

use std::ops::Range;
use std::path::Path;

use gpulap::Result;
use gpulap_capture::{Manifest, Writer};

use super::filler::Coverage;
use super::{Captured, invalid_capture};
use crate::blob::{Blob, windows};
use crate::instrumented::Footprint;

const POINTER_BYTES: u64 = size_of::<u64>() as u64;

impl Captured {
    /// Keeps what the footprints show, and the ranges of memories in `also`. Writes nothing, and
    /// returns false, if all the rest is zeros anyway.
    pub fn write_trimmed(
        &self,
        folder: &Path,
        footprints: &[Footprint],
        also: &[(usize, Range<u64>)],
    ) -> Result<bool> {
        let mut manifest = self.stored.manifest.clone();
        let mut before = self.before.clone();
        let mut coverage = Vec::new();
        for position in 0..manifest.memory.len() {
            let mut touched = self.touched(position, footprints, also)?;
            keep_whole_pointers(&mut manifest, position, &mut touched);
            let is_trimmed = touched.fill(&mut before[touched.memory], 0)?;
            let was_trimmed = manifest.memory[position].touched.is_some();
            coverage.push((touched, is_trimmed || was_trimmed));
        }
        if coverage.iter().all(|(_, is_trimmed)| !is_trimmed) {
            return Ok(false);
        }

        let memories = std::mem::take(&mut manifest.memory);
        let code = self.stored.code().map_err(invalid_capture)?;
        let mut writer = Writer::create(folder, manifest, &code, true).map_err(invalid_capture)?;
        let mut after = self.after.clone();
        for (memory, (touched, is_trimmed)) in memories.iter().zip(&coverage) {
            touched.fill(&mut after[touched.memory], 0)?;
            let changed = memory.after.as_ref().map_or(0..0, |it| it.offset..it.offset + it.bytes);
            let address = memory.address.map(|address| address.0);
            add_memory(&mut writer, [&before, &after], touched, address, changed, *is_trimmed)?;
            writer.describe_image(memory.image.clone());
        }
        writer.finish().map(|_| true).map_err(invalid_capture)
    }

    /// Decides which parts of the stored memory at `position` to keep.
    fn touched(
        &self,
        position: usize,
        footprints: &[Footprint],
        also: &[(usize, Range<u64>)],
    ) -> Result<Coverage> {
        let (memory, start) = self.locations[position];
        let range = start..start + self.stored.manifest.memory[position].bytes;
        let footprint = &footprints[memory];
        let mut touched = Coverage::new(memory, range.clone(), footprint.cell_bytes, &[]);
        // An image is kept whole, since a picture with holes would mislead.
        if self.stored.manifest.memory[position].image.is_some() {
            touched.hold(range);
            return Ok(touched);
        }
        footprint.ranges_with(Footprint::READ | Footprint::WRITTEN).for_each(|it| touched.hold(it));
        also.iter().filter(|(own, _)| *own == memory).for_each(|(_, it)| touched.hold(it.clone()));

        // Changed bytes are always kept, or a replay that misses a store would look right.
        for window in windows(range) {
            let pair = self.before[memory].differing(&self.after[memory], window.clone())?;
            let Some([old, new]) = pair else { continue };
            let changed = window.zip(old.iter().zip(&*new)).filter(|(_, (old, new))| old != new);
            changed.for_each(|(offset, _)| touched.hold(offset..offset + 1));
        }
        Ok(touched)
    }
}

/// Stores the range that `coverage` is of, as the next memory. Nothing outside `changed`, which is
/// counted from its start, differs between the two states.
pub(super) fn add_memory(
    writer: &mut Writer,
    states: [&[Blob]; 2],
    coverage: &Coverage,
    address: Option<u64>,
    changed: Range<u64>,
    lists_cells: bool,
) -> Result<usize> {
    let Range { start, end } = coverage.range;
    let [before, after] = states.map(|state| reader(&state[coverage.memory], start));
    let mut add = || {
        let position = writer.add_before(address, end - start, &before)?;
        writer.add_after(position, changed.clone(), &before, &after)?;
        if lists_cells {
            writer.add_touched(position, coverage.cell_bytes, &coverage.bitmap())?;
        }
        Ok(position)
    };
    add().map_err(invalid_capture)
}

/// Keeps all of a pointer that is touched at all, and takes the others off the manifest's lists.
fn keep_whole_pointers(manifest: &mut Manifest, position: usize, touched: &mut Coverage) {
    let mut is_kept = |offset: &u64| {
        let start = touched.range.start + offset;
        let is_touched = touched.holds_any(start..start + POINTER_BYTES);
        if is_touched {
            touched.hold(start..start + POINTER_BYTES);
        }
        is_touched
    };
    for list in manifest.pointers.iter_mut().filter(|list| list.memory == Some(position)) {
        list.declared.retain(&mut is_kept);
        list.guessed.retain(&mut is_kept);
    }
    manifest.pointers.retain(|list| list.offsets().next().is_some());
}

/// Reads the stored memory that begins at `start`.
fn reader(contents: &Blob, start: u64) -> impl Fn(u64, &mut [u8]) -> Result<(), String> {
    move |offset, target| {
        let range = start + offset..start + offset + target.len() as u64;
        target.copy_from_slice(&contents.read(range).map_err(|error| error.to_string())?);
        Ok(())
    }
}
