//! Writes a copy of a CUDA capture that has an input for each pointer, and only the memory that its
//! kernel [needs](Needs).

use std::ops::Range;
use std::path::Path;

use gpulap::Result;
use gpulap_capture::{Input, Manifest, Pointers, Writer, merged};
use gpulap_cuda::cubin::Cubin;

use super::filler::Coverage;
use super::trim::add_memory;
use super::{Captured, invalid_capture};
use crate::TypeSource;
use crate::check::{Needs, Segment};

/// A memory begins at a multiple of this, so that each pointer keeps its alignment in a replay.
const ALIGNMENT: u64 = 256;

/// A larger module is a library's, and is stored without its other kernels.
const LARGE_MODULE_BYTES: usize = 1 << 20;

const CELL_BYTES: u64 = 512;

/// This much is kept of an input that is not needed, so that its pointer leads somewhere, and so
/// that inputs have the same numbers in every capture of the kernel.
const STUB_BYTES: u64 = 16;

/// What lies around each input in a replay.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Room {
    /// Nothing, so that an edit's stray accesses meet guard regions.
    Tight,
    /// The rest of its allocation, as zeros.
    Spacious,
}

impl Segment {
    fn is_needed(&self) -> bool {
        self.end > self.range.start
    }

    /// The bytes whose values are kept, gaps apart.
    fn kept(&self) -> Range<u64> {
        let stub = self.range.end.min(self.range.start + STUB_BYTES);
        self.range.start..if self.is_needed() { self.end } else { stub }
    }

    fn extent(&self, room: Room) -> Range<u64> {
        if room == Room::Tight { self.kept() } else { self.range.clone() }
    }
}

impl Captured {
    pub fn write_cut(&self, folder: &Path, needs: &Needs, room: Room) -> Result<()> {
        let segments =
            Vec::from_iter(needs.segments.iter().filter(|it| it.is_pointed_to || it.is_needed()));
        let manifest =
            Manifest { memory: Vec::new(), pointers: Vec::new(), ..self.manifest.clone() };
        let code = self.stored.code().map_err(invalid_capture)?;
        let mut writer = Writer::create(folder, manifest, &code, true).map_err(invalid_capture)?;
        if room == Room::Tight
            && code.len() > LARGE_MODULE_BYTES
            && let Some(cubin) = Cubin::parse(&code)
        {
            let code = cubin.with_only(self.manifest.kernel.entry_point.as_bytes());
            writer.compress_code(&code).map_err(invalid_capture)?;
        }
        let mut states = [self.before.clone(), self.after.clone()];
        // For each new memory, the old one that it is part of, and its range there.
        let mut places = Vec::new();
        for (memory, old) in self.manifest.memory.iter().enumerate() {
            let own = Vec::from_iter(segments.iter().copied().filter(|it| it.memory == memory));
            own.iter().try_for_each(|it| states[0][memory].fill(it.overwritten.clone(), 0))?;
            for span in spans(&own, old.bytes, room) {
                let coverage = coverage(memory, &span, &own);
                states
                    .iter_mut()
                    .try_for_each(|state| coverage.fill(&mut state[memory], 0).map(drop))?;
                let changed = states[0][memory].changed_extent(&states[1][memory], span.clone())?;
                let changed = changed.map_or(0..0, |it| it.start - span.start..it.end - span.start);
                let address = old.address.map(|address| address.0 + span.start);
                let [before, after] = &states;
                add_memory(
                    &mut writer,
                    [before, after],
                    &coverage,
                    address,
                    changed,
                    !coverage.is_whole(),
                )?;
                writer.name_memory(old.global.clone());
                places.push((memory, span));
            }
        }
        let locate = |memory: usize, offset: u64| {
            let position = places.iter().position(|it| it.0 == memory && it.1.contains(&offset))?;
            Some((position, offset - places[position].1.start))
        };
        let input = |pointer: Option<u32>, segment: &Segment| {
            let extent = segment.extent(room);
            let (memory, offset) = locate(segment.memory, extent.start)?;
            Some(Input {
                pointer,
                memory,
                offset,
                bytes: extent.end - extent.start,
                element: segment.element.map(|(element, _)| element.to_string()),
                inferred: segment.element.is_some_and(|(_, source)| source == TypeSource::Values),
                unused: !segment.is_needed(),
            })
        };

        let mut passed = Vec::from_iter(self.pointers.iter().filter(|it| it.memory.is_none()));
        passed.sort_by_key(|pointer| pointer.offset);
        let manifest = writer.manifest();
        let begins_at = |segment: &Segment, target| (segment.memory, segment.range.start) == target;
        for pointer in &passed {
            let segment = segments.iter().find(|it| begins_at(it, pointer.target));
            manifest.inputs.extend(segment.and_then(|it| input(Some(pointer.offset as u32), it)));
        }
        let others = segments
            .iter()
            .filter(|it| !passed.iter().any(|pointer| begins_at(it, pointer.target)));
        manifest.inputs.extend(others.filter_map(|segment| input(None, segment)));

        let stored = self.pointers.iter().filter(|_| needs.follows_stored_pointers);
        let stored =
            stored.filter_map(|it| locate(it.memory?, it.offset)).map(|(it, at)| (Some(it), at));
        let mut all =
            Vec::from_iter(passed.iter().map(|pointer| (None, pointer.offset)).chain(stored));
        all.sort_unstable();
        manifest.pointers.extend(all.chunk_by(|a, b| a.0 == b.0).map(|list| Pointers {
            memory: list[0].0,
            declared: Vec::new(),
            guessed: list.iter().map(|&(_, offset)| offset).collect(),
        }));
        writer.finish().map(drop).map_err(invalid_capture)
    }
}

/// The ranges of one allocation that become memories. Segments that touch stay together, since a
/// kernel may stride from one into the next.
fn spans(segments: &[&Segment], allocation_bytes: u64, room: Room) -> Vec<Range<u64>> {
    let touching = |segment: &&Segment| match (room, segment.kept()) {
        (Room::Tight, kept) => kept.start - kept.start % ALIGNMENT..kept.end + 1,
        (Room::Spacious, _) => 0..allocation_bytes + 1,
    };
    merged(segments.iter().map(touching).collect())
        .into_iter()
        .map(|it| it.start..it.end - 1)
        .collect()
}

fn coverage(memory: usize, span: &Range<u64>, segments: &[&Segment]) -> Coverage {
    let mut coverage = Coverage::new(memory, span.clone(), CELL_BYTES, &[]);
    for segment in segments {
        let Range { mut start, end } = segment.kept();
        for gap in &segment.gaps {
            coverage.hold(start..gap.start);
            start = gap.end;
        }
        coverage.hold(start..end);
    }
    coverage
}
