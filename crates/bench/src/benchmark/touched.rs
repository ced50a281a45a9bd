//! Finds and sums up a kernel's footprint, for `gpulap explain`.

use std::ops::Range;

use gpulap::Result;
use gpulap_spirv::access::footprint::GROUPS_PER_PAGE;

use super::replay::Replay;
use crate::check::footprints;
use crate::instrumented::{Bound, CodeFacts, Footprint, Instrumented, Tracking};
use crate::runner::INSTRUMENTED_SLOWDOWN;

const STEP: &str = "while its bytes were marked";
const GROUPS_STEP: &str = "while the bytes of its lines were marked";

/// With this much room for a footprint, a gigabyte of 32-bit numbers is counted exactly.
const MAX_FOOTPRINT_BYTES: u64 = 256 << 20;

/// Which bytes of a kernel's memories it reads and writes.
#[derive(Debug)]
pub struct Touched {
    /// By memory.
    footprints: Vec<Footprint>,
    /// By parameter: its memory, and its range there.
    ranges: Vec<(usize, Range<u64>)>,
}

impl Replay<'_> {
    /// Finds the bytes that the kernel touches, with the code that the checks have compiled. It is
    /// `None` if some access cannot be followed, or if that code has failed.
    pub fn touched(&mut self) -> Result<Option<Touched>> {
        let room = self.footprint_room();
        let fitted = &self.benchmark.variants[0].0;
        let footprints = footprints(&mut self.runner, fitted, &self.inputs, Some(room))?;
        Ok(footprints.map(|footprints| Touched { footprints, ranges: self.ranges() }))
    }

    /// The same with more time, for code that was too slow to compile. `rolls_loops` makes that
    /// quicker, but is right only if the driver then lets the kernel's loops finish.
    pub fn touched_slowly(&mut self, rolls_loops: bool) -> Result<Option<Touched>> {
        let Some(marker) = self.marker(&[], rolls_loops, STEP) else { return Ok(None) };
        Ok(Some(Touched { footprints: self.mark(&marker, STEP)?, ranges: self.ranges() }))
    }

    /// Finds the distinct bytes that each group of sites touches, as [`Self::touched_slowly`] does
    /// for them all. `groups` has an entry for each site.
    pub fn touched_by_group(
        &mut self,
        groups: &[Option<u32>],
        rolls_loops: bool,
    ) -> Result<Option<Vec<u64>>> {
        let Some(mut marker) = self.marker(groups, rolls_loops, GROUPS_STEP) else {
            return Ok(None);
        };
        let count = groups.iter().flatten().max().map_or(0, |last| last + 1);
        let mut footprints = Vec::new();
        let mut bytes = Vec::new();
        for group in 0..count {
            if group % GROUPS_PER_PAGE == 0 {
                marker.set_group_page(group / GROUPS_PER_PAGE);
                footprints = self.mark(&marker, GROUPS_STEP)?;
            }
            let flag = 1 << (group % GROUPS_PER_PAGE);
            let marked = |footprint: &Footprint| {
                let cells = footprint.cells.iter().filter(|&&cell| cell & flag != 0);
                cells.count() as u64 * footprint.cell_bytes
            };
            bytes.push(footprints.iter().map(marked).sum());
        }
        Ok(Some(bytes))
    }

    /// Builds code that marks a footprint, unless an access cannot be followed or the driver fails.
    fn marker(
        &self,
        groups: &[Option<u32>],
        rolls_loops: bool,
        step: &str,
    ) -> Option<Instrumented> {
        let kernel = self.variant().kernel();
        CodeFacts::of(&self.benchmark.variants[0].0).filter(|facts| facts.unchecked == 0)?;
        let max_footprint_bytes = Some(self.footprint_room());
        let tracking = Tracking { footprint: true, races: false, max_footprint_bytes, rolls_loops };
        let bounds = self
            .ranges()
            .into_iter()
            .zip(self.views())
            .map(|((memory, range), view)| Bound { memory, range, view });
        let memories = self.inputs.memories.len();
        let build = || {
            Instrumented::with_groups(
                self.device(),
                kernel,
                tracking,
                memories,
                bounds.collect(),
                groups,
            )
        };
        self.attempt(step, build).ok()?.ok()
    }

    /// Runs that code, and returns the footprint of each memory.
    fn mark(&mut self, marker: &Instrumented, step: &str) -> Result<Vec<Footprint>> {
        let fitted = &self.benchmark.variants[0].0;
        let Self { runner, inputs, .. } = self;
        let timeout = runner.watchdog.timeout.saturating_mul(INSTRUMENTED_SLOWDOWN);
        let log =
            runner.with_timeout(timeout, |runner| runner.inspect(fitted, marker, inputs, step))?;
        (0..inputs.memories.len())
            .map(|memory| log.footprint(&runner.buffers.queue, memory))
            .collect()
    }

    /// The most bytes for a footprint. The rest of the log needs room too.
    fn footprint_room(&self) -> u64 {
        MAX_FOOTPRINT_BYTES.min(self.device().capabilities().limits.storage.size / 4 * 3)
    }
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
