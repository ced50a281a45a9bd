//! Filler: the memory that a capture leaves out because its kernel did not touch it. It replays as
//! zeros.

use std::ops::Range;

use fixedbitset::{Block, FixedBitSet};
use gpulap::Result;

use crate::Workload;
use crate::blob::{Blob, windows};
use crate::instrumented::Footprint;

/// Which parts of one stored memory a capture holds.
#[derive(Clone)]
pub(crate) struct Coverage {
    /// The replay's memory that it is part of.
    pub memory: usize,
    /// Its range in that memory.
    pub range: Range<u64>,
    pub cell_bytes: u64,
    held: FixedBitSet,
}

impl Coverage {
    /// `bitmap` has a bit for each cell that is held, and may be too short.
    pub fn new(memory: usize, range: Range<u64>, cell_bytes: u64, bitmap: &[u8]) -> Self {
        let cells = (range.end - range.start).div_ceil(cell_bytes) as usize;
        let to_block =
            |bytes: &[u8]| bytes.iter().rfold(0, |bits, &it| bits << 8 | Block::from(it));
        let blocks = bitmap.chunks(size_of::<Block>()).map(to_block);
        let held = FixedBitSet::with_capacity_and_blocks(cells, blocks);
        Self { memory, range, cell_bytes, held }
    }

    pub fn bitmap(&self) -> Vec<u8> {
        let bytes = self.held.as_slice().iter().flat_map(|block| block.to_le_bytes());
        bytes.take(self.held.len().div_ceil(8)).collect()
    }

    /// Marks a range of the replay's memory as held, as far as it lies in this stored memory.
    pub fn hold(&mut self, range: Range<u64>) {
        self.held.insert_range(self.cells(range));
    }

    /// About how many of its bytes are held.
    pub fn held_bytes(&self) -> u64 {
        (self.held.count_ones(..) as u64 * self.cell_bytes).min(self.range.end - self.range.start)
    }

    pub fn is_whole(&self) -> bool {
        self.held.is_full()
    }

    pub fn holds_any(&self, range: Range<u64>) -> bool {
        let cells = self.cells(range);
        !cells.is_empty() && self.held.contains_any_in_range(cells)
    }

    fn cells(&self, range: Range<u64>) -> Range<usize> {
        let offset = |at: u64| at.clamp(self.range.start, self.range.end) - self.range.start;
        let (start, end) = (offset(range.start), offset(range.end));
        if start >= end {
            return 0..0;
        }
        (start / self.cell_bytes) as usize..end.div_ceil(self.cell_bytes) as usize
    }

    fn bytes_of(&self, cell: usize) -> Range<u64> {
        let start = self.range.start + cell as u64 * self.cell_bytes;
        start..self.range.end.min(start + self.cell_bytes)
    }

    /// Sets each byte that is not held, and returns whether that has changed any.
    pub fn fill(&self, contents: &mut Blob, byte: u8) -> Result<bool> {
        let original = contents.clone();
        // Long gaps are filled as a whole, which takes no room.
        let mut gap_start = self.range.start;
        for window in windows(self.range.clone()).filter(|it| self.holds_any(it.clone())) {
            contents.fill(gap_start..window.start, byte)?;
            gap_start = window.end;
            let cells = self.cells(window.clone());
            if self.held.contains_all_in_range(cells.clone()) {
                continue;
            }
            let mut bytes = contents.read(window.clone())?.into_owned();
            let within = |at: u64| (at.clamp(window.start, window.end) - window.start) as usize;
            for gap in cells.filter(|&cell| !self.held[cell]).map(|cell| self.bytes_of(cell)) {
                bytes[within(gap.start)..within(gap.end)].fill(byte);
            }
            contents.write(window.start, &bytes)?;
        }
        contents.fill(gap_start..self.range.end, byte)?;
        Ok(!contents.shares(&original, self.range.clone()))
    }

    /// The first byte that a kernel has read, and that is not held.
    fn first_read(&self, footprint: &Footprint) -> Option<u64> {
        footprint.ranges_with(Footprint::READ).find_map(|read| {
            let cell = self.cells(read.clone()).find(|&cell| !self.held[cell])?;
            Some(self.bytes_of(cell).start.max(read.start))
        })
    }
}

/// All that a workload's capture leaves out, and that the workload does not replace.
pub(crate) struct Filler<'a> {
    workload: &'a Workload,
    coverage: Vec<Coverage>,
}

impl<'a> Filler<'a> {
    /// `None` unless it replays a capture that leaves something out.
    pub fn of(workload: &'a Workload) -> Option<Self> {
        let mut coverage = workload.captured.as_ref()?.coverage.clone();
        for (&(index, offset), value) in &workload.replacements {
            let (memory, input) = workload.locate(index);
            let start = input.start + offset;
            for part in coverage.iter_mut().filter(|part| part.memory == memory) {
                part.hold(start..start + value.bytes());
            }
        }
        (!coverage.is_empty()).then_some(Self { workload, coverage })
    }

    /// Sets every byte of the filler.
    pub fn fill(&self, memories: &mut [Blob], byte: u8) -> Result<()> {
        let mut parts = self.coverage.iter();
        parts.try_for_each(|part| part.fill(&mut memories[part.memory], byte).map(drop))
    }

    /// If a kernel with these footprints has read filler, describes that in a clause that starts
    /// with a verb.
    pub fn describe_read(&self, footprints: &[Footprint]) -> Option<String> {
        let (memory, offset) = self
            .coverage
            .iter()
            .find_map(|part| Some((part.memory, part.first_read(&footprints[part.memory])?)))?;
        let place = (0..self.workload.inputs.len()).find_map(|index| {
            let (own_memory, range) = self.workload.locate(index);
            (own_memory == memory && range.contains(&offset))
                .then(|| format!("byte {} of input {index}", offset - range.start))
        });
        Some(format!(
            "reads {}, which the capture leaves out because the program's dispatch did not touch it, \
             and finds zeros there. For the program's data, capture again with --all-memory",
            place.as_deref().unwrap_or("memory")
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::blob::CHUNK_BYTES;

    #[test]
    fn only_cells_that_are_not_held_are_filled() {
        let range = 256..4 * CHUNK_BYTES + 3;
        let mut coverage = Coverage::new(0, range.clone(), 4, &[]);
        coverage.hold(0..257);
        coverage.hold(3 * CHUNK_BYTES - 1..3 * CHUNK_BYTES + 1);
        let coverage = Coverage::new(0, range.clone(), 4, &coverage.bitmap());

        let mut contents = Blob::zeros(range.end + 5).unwrap();
        assert!(!coverage.fill(&mut contents, 0).unwrap());
        assert!(coverage.fill(&mut contents, 7).unwrap());
        let bytes = contents.read(0..contents.bytes()).unwrap();
        let kept = (0..contents.bytes()).filter(|&offset| bytes[offset as usize] == 0);
        let expected = [0..260, 3 * CHUNK_BYTES - 4..3 * CHUNK_BYTES + 4, range.end..range.end + 5];
        assert_eq!(Vec::from_iter(kept), Vec::from_iter(expected.into_iter().flatten()));
    }
}
