//! A capture's memory on the host.

use std::collections::HashSet;
use std::fmt;

use gpulap::Result;
use gpulap_capture::{Capture, Manifest, address_at, merged};

use super::filler::Coverage;
use super::join::join;
use super::{CapturedInput, invalid_capture};
use crate::api::Api;
use crate::blob::Blob;
use crate::check::TypeHints;

/// What a workload knows of the capture that it replays.
pub(crate) struct Captured {
    /// The capture as it is on disk.
    pub(super) stored: Capture,
    /// For each stored memory, the joined memory that it is part of, and its offset there.
    pub(super) locations: Vec<(usize, u64)>,
    /// The coverage of each stored memory that is trimmed.
    pub(super) coverage: Vec<Coverage>,
    /// In this manifest and in the fields below, adjacent memories are [joined](join).
    pub manifest: Manifest,
    pub inputs: Vec<CapturedInput>,
    /// Each memory before the dispatch.
    pub before: Vec<Blob>,
    /// Each memory after the program's dispatch.
    pub after: Vec<Blob>,
    /// Whether the files have been edited since the program computed `after` from them.
    pub is_edited: bool,
    pub pointers: Vec<Pointer>,
    /// How much of each copy of the memory a dispatch is known to use.
    pub touched_bytes: u64,
    /// The types of floats that a CUDA kernel's name and code mention.
    pub hints: TypeHints,
    /// For each input, whether an earlier one is the very same bytes.
    repeats: Vec<bool>,
}

/// Eight bytes that hold an address.
#[derive(Clone, Copy)]
pub(crate) struct Pointer {
    /// The memory that holds it. Without one, the constants do.
    pub memory: Option<usize>,
    pub offset: u64,
    /// The memory and the offset that it leads to.
    pub target: (usize, u64),
}

impl Captured {
    pub(super) fn read(capture: &Capture, mut inputs: Vec<CapturedInput>) -> Result<Self> {
        let mut manifest = capture.manifest.clone();
        let locations = join(&mut manifest);
        for input in &mut inputs {
            let (memory, offset) = locations[input.memory];
            (input.memory, input.offset) = (memory, offset + input.offset);
        }
        let mut seen = HashSet::new();
        let repeats = inputs.iter().map(|it| !seen.insert((it.memory, it.offset, it.bytes)));
        let repeats = Vec::from_iter(repeats);

        let empty = manifest.memory.iter().map(|memory| Blob::zeros(memory.bytes));
        let mut before: Vec<Blob> = empty.collect::<Result<_>>()?;
        let mut hashes = Vec::new();
        for (stored, &(memory, offset)) in locations.iter().enumerate() {
            let mut writer = before[memory].writer(offset);
            hashes.push(capture.read_before(stored, &mut writer).map_err(invalid_capture)?);
        }
        let mut after = before.clone();
        for (stored, &(memory, offset)) in locations.iter().enumerate() {
            if let Some(change) = &capture.manifest.memory[stored].after {
                let mut writer = after[memory].writer(offset + change.offset);
                capture.read_change(stored, &mut writer).map_err(invalid_capture)?;
            }
        }
        let hints = Api::of_capture(&manifest).type_hints(capture)?;
        let is_edited = is_edited(&capture.manifest, &hashes);
        let mut coverage = Vec::new();
        for (position, stored) in capture.manifest.memory.iter().enumerate() {
            let Some(touched) = &stored.touched else { continue };
            let (memory, start) = locations[position];
            let bitmap = capture.touched_bitmap(position).map_err(invalid_capture)?;
            let part =
                Coverage::new(memory, start..start + stored.bytes, touched.cell_bytes, &bitmap);
            // A file that the user has put data of their own into has no filler any more.
            if !is_edited || !part.fill(&mut before[memory].clone(), 0)? {
                coverage.push(part);
            }
        }
        let touched_bytes = touched_bytes(&capture.manifest, &coverage);
        Ok(Self {
            stored: capture.clone(),
            locations,
            coverage,
            is_edited,
            pointers: pointers(&manifest, &before)?,
            touched_bytes,
            manifest,
            inputs,
            before,
            after,
            hints,
            repeats,
        })
    }

    pub fn api(&self) -> Api {
        Api::of_capture(&self.manifest)
    }

    /// Finds a global variable that points into an allocation. A variable cannot be copied, so it
    /// leads every dispatch to the same copy of that allocation.
    pub fn pointing_variable(&self) -> Option<&str> {
        let symbol = |memory: usize| self.manifest.memory[memory].global.as_deref();
        let into_allocations = self.pointers.iter().filter(|it| symbol(it.target.0).is_none());
        into_allocations.filter_map(|pointer| symbol(pointer.memory?)).next()
    }

    /// Whether an earlier input is the very same bytes, as when a program fills a spare binding.
    pub fn repeats_another(&self, index: usize) -> bool {
        self.repeats[index]
    }

    /// Whether a kernel can reach a memory that is none of its parameters.
    pub fn is_addressed(&self, memory: usize) -> bool {
        self.manifest.memory[memory].address.is_some()
    }

    pub fn holds_pointers(&self, memory: usize) -> bool {
        self.manifest.pointers.iter().any(|list| list.memory == Some(memory))
    }
}

/// Without a hash, the only sign of an edit is an uncompressed file, which gpulap never writes.
fn is_edited(manifest: &Manifest, memory_hashes: &[u64]) -> bool {
    match manifest.origin.inputs_hash {
        Some(hash) => hash != manifest.inputs_hash(memory_hashes),
        None => {
            let has_plain_file = manifest.memory.iter().any(|it| !it.before.ends_with(".lz4"));
            manifest.origin.check.is_some() && has_plain_file
        }
    }
}

/// The pointers that the manifest lists, and that lead into one of its memories.
fn pointers(manifest: &Manifest, before: &[Blob]) -> Result<Vec<Pointer>> {
    let mut found = Vec::new();
    for list in &manifest.pointers {
        for offset in list.offsets() {
            let address = match list.memory {
                Some(memory) => address_at(&before[memory].read(offset..offset + 8)?, 0),
                None => address_at(&manifest.dispatch.constants.0, offset),
            };
            if let Some(target) = address.and_then(|address| manifest.locate(address)) {
                found.push(Pointer { memory: list.memory, offset, target });
            }
        }
    }
    Ok(found)
}

/// Counts the bytes that are bound or that changed. A pointer alone counts for nothing, since it
/// may lead into a framework's block of many tensors. A capture that lists its inputs holds only
/// what is needed.
fn touched_bytes(
    Manifest { memory, bindings, inputs, .. }: &Manifest,
    coverage: &[Coverage],
) -> u64 {
    if !inputs.is_empty() {
        let whole = memory.iter().filter(|it| it.global.is_none() && it.touched.is_none());
        return whole.map(|it| it.bytes).chain(coverage.iter().map(Coverage::held_bytes)).sum();
    }
    let mut bound = vec![Vec::new(); memory.len()];
    bindings.iter().for_each(|it| bound[it.memory].push(it.offset..it.offset + it.bytes));
    let copied = memory.iter().zip(bound).filter(|(it, _)| it.global.is_none());
    let touched = copied.flat_map(|(memory, mut extents)| {
        extents.extend(memory.after.iter().map(|it| it.offset..it.offset + it.bytes));
        merged(extents)
    });
    touched.map(|range| range.end - range.start).sum()
}

impl fmt::Debug for Captured {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Captured").field(&self.manifest.kernel.name).finish()
    }
}

#[cfg(test)]
mod tests {
    use gpulap_capture::{CudaLaunch, Pointers, Writer};

    use super::*;

    const VARIABLE: u64 = 1 << 40;
    const BLOCK: u64 = 2 << 40;

    /// A variable that holds a pointer and is cleared, and a block of which 3 bytes change.
    fn captured(pointer: u64) -> Captured {
        let folder = tempfile::tempdir().unwrap();
        let pointers = vec![Pointers { memory: Some(0), declared: vec![], guessed: vec![0] }];
        let cuda = Some(CudaLaunch::default());
        let manifest = Manifest { cuda, pointers, ..Manifest::default() };
        let mut writer = Writer::create(folder.path(), manifest, b"", false).unwrap();
        writer.add_memory(Some(VARIABLE), &pointer.to_le_bytes(), &[0; 8]).unwrap();
        writer.name_memory(Some("table".into()));
        writer.add_memory(Some(BLOCK), &[0; 6], &[0, 1, 0, 1, 0, 0]).unwrap();
        Captured::read(&writer.finish().unwrap(), Vec::new()).unwrap()
    }

    #[test]
    fn of_a_block_only_the_range_that_changed_is_known_to_be_touched() {
        assert_eq!(captured(BLOCK).touched_bytes, 3);
    }

    #[test]
    fn a_variable_that_points_into_an_allocation_is_named() {
        assert_eq!(captured(BLOCK + 2).pointing_variable(), Some("table"));
        assert_eq!(captured(VARIABLE).pointing_variable(), None);
    }
}
