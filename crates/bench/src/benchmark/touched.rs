//! Sums up a kernel's footprint, for `gpulap explain`.

use std::ops::Range;

use crate::instrumented::Footprint;

/// Which bytes of a kernel's memories it reads and writes.
#[derive(Debug)]
pub struct Touched {
    /// By memory.
    pub(super) footprints: Vec<Footprint>,
    /// By parameter: its memory, and its range there.
    pub(super) ranges: Vec<(usize, Range<u64>)>,
}

impl Touched {
    /// Bytes are marked in cells of this size, which is a power of two.
    pub fn cell_bytes(&self) -> u64 {
        self.footprints.first().map_or(1, |footprint| footprint.cell_bytes)
    }

    /// The bytes that are read, those that are written, and those that are either, in all memories.
    pub fn total(&self) -> [u64; 3] {
        self.count(self.footprints.iter().map(|footprint| &footprint.cells[..]))
    }

    /// The same, within the ranges of some parameters.
    pub fn within(&self, parameters: Range<usize>) -> [u64; 3] {
        let mut ranges = self.ranges[parameters].to_vec();
        ranges.sort_by_key(|(memory, range)| (*memory, range.start));
        ranges.dedup_by(|(memory, range), (kept_memory, kept)| {
            let overlaps = memory == kept_memory && range.start < kept.end;
            if overlaps {
                kept.end = kept.end.max(range.end);
            }
            overlaps
        });
        self.count(ranges.iter().map(|(memory, range)| self.cells(*memory, range)))
    }

    /// Whether any of them is accessed as a 64-bit float.
    pub fn has_doubles(&self) -> bool {
        self.footprints.iter().flat_map(|it| &it.cells).any(|cell| cell & Footprint::F64 != 0)
    }

    /// The offset of the first byte of a parameter's range that is touched.
    pub fn first_byte(&self, parameter: usize) -> Option<u64> {
        let (memory, range) = &self.ranges[parameter];
        let cell = self.cells(*memory, range).iter().position(|&flags| flags != 0)?;
        Some(cell as u64 * self.cell_bytes())
    }

    fn cells(&self, memory: usize, range: &Range<u64>) -> &[u8] {
        let cell_bytes = self.cell_bytes();
        &self.footprints[memory].cells
            [(range.start / cell_bytes) as usize..range.end.div_ceil(cell_bytes) as usize]
    }

    fn count<'a>(&self, parts: impl Iterator<Item = &'a [u8]> + Clone) -> [u64; 3] {
        [Footprint::READ, Footprint::WRITTEN, Footprint::READ | Footprint::WRITTEN].map(|flags| {
            let marked =
                parts.clone().map(|cells| cells.iter().filter(|&&cell| cell & flags != 0).count());
            marked.sum::<usize>() as u64 * self.cell_bytes()
        })
    }
}
