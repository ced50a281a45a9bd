//! The host copies of one range, from before and after the dispatch.
//!
//! Only blocks that hold something are stored. Before the dispatch, one pass flags the blocks that
//! are not zero and the next copies them. After it, two passes do the same for the blocks that
//! changed. A kernel that overwrites everything still needs two whole copies: to reuse one, the
//! device would have to wait for the host in the middle of a command buffer.

use std::hint::black_box;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use gpulap_capture::Writer;
use gpulap_spirv::copy::{BLOCK_BYTES, BLOCK_FLAGS, Piece};

use super::Refusal;
use super::host_memory::{HostMemory, Suballocation};
use super::ranges::{MemoryAccess, Merged};

/// The capture is refused if its copies leave the program less memory than this, or than their own
/// size. A driver that runs out of memory while it compiles a kernel ends the process.
const HEADROOM_BYTES: u64 = 256 << 20;

pub struct Copied {
    range: Merged,
    /// The bytes at the start of each copy that are never written.
    padding: u64,
    flags: Suballocation,
    before: Suballocation,
    /// Absent if the kernel cannot write the range.
    after: Option<Suballocation>,
}

/// Each value is also the position of its flag among a block's flags.
#[derive(Clone, Copy, PartialEq)]
pub enum Moment {
    Before,
    After,
}

pub fn allocate(
    memory: &HostMemory,
    ranges: Vec<Merged>,
    accesses: &[MemoryAccess],
) -> Result<Vec<Copied>, Refusal> {
    let flag_bytes = |range: &Merged| {
        range.copy_bytes().div_ceil(BLOCK_BYTES) * size_of::<[u64; BLOCK_FLAGS]>() as u64
    };
    let mut sizes = Vec::from_iter(ranges.iter().map(flag_bytes));
    sizes.extend(ranges.iter().map(Merged::copy_bytes));
    sizes.extend(ranges.iter().filter(|range| range.may_write).map(Merged::copy_bytes));
    let mut flags = reserve(memory, &sizes)?;
    let mut befores = flags.split_off(ranges.len());
    let mut afters = befores.split_off(ranges.len()).into_iter();
    let mut all = Vec::new();
    for ((range, flags), before) in ranges.into_iter().zip(flags).zip(befores) {
        flags.numbers().iter().for_each(|flag| flag.store(0, Relaxed));
        let after = if range.may_write { afters.next() } else { None };
        all.push(Copied { padding: range.padding(accesses), range, flags, before, after });
    }
    Ok(all)
}

/// Allocates a range of each size, unless that leaves the program too little.
pub fn reserve(memory: &HostMemory, sizes: &[u64]) -> Result<Vec<Suballocation>, Refusal> {
    let total: u64 = sizes.iter().sum();
    let no_memory = |cause: &str| {
        format!(
            "there is no memory for its copies, of {total} bytes ({cause}); free some, or run the \
             program on a smaller input"
        )
    };
    let ranges = memory.allocate(sizes).map_err(|error| no_memory(&format!("{error:?}")))?;
    if !can_allocate(total.min(HEADROOM_BYTES)) {
        return Err(no_memory("they would leave the program too little"));
    }
    Ok(ranges)
}

fn can_allocate(bytes: u64) -> bool {
    let mut reserved = Vec::<u8>::new();
    let is_reserved = reserved.try_reserve_exact(bytes as usize).is_ok();
    // The compiler may otherwise remove an allocation that nothing uses.
    black_box(&reserved);
    is_reserved
}

impl Copied {
    pub fn may_change(&self) -> bool {
        self.after.is_some()
    }

    pub fn pieces(&self, accesses: &[MemoryAccess]) -> Vec<Piece> {
        let after = self.after.as_ref().map_or(0, Suballocation::address);
        self.range.pieces(accesses, [self.flags.address(), self.before.address(), after])
    }

    /// Adds the range to a snapshot.
    ///
    /// # Safety
    ///
    /// The device has finished with the copies.
    pub unsafe fn write(&self, writer: &mut Writer) -> gpulap_capture::Result<()> {
        let [before, after] = [Moment::Before, Moment::After].map(|moment| {
            move |offset, contents: &mut [u8]| {
                // SAFETY: the caller promises this.
                unsafe { self.read(moment, offset, contents) };
                Ok(())
            }
        });
        let position = writer.add_before(self.range.address, self.range.bytes(), &before)?;
        writer.add_after(position, self.changed_blocks(), &before, &after)
    }

    /// Fills `contents` with what the range held from an offset on.
    ///
    /// # Safety
    ///
    /// The device has finished with the copies.
    pub unsafe fn read(&self, moment: Moment, offset: u64, mut contents: &mut [u8]) {
        let mut at = self.range.offset_in_copy() + offset;
        while !contents.is_empty() {
            let is_padding = at < self.padding;
            let end =
                if is_padding { self.padding } else { (at + 1).next_multiple_of(BLOCK_BYTES) };
            let part;
            (part, contents) = contents.split_at_mut(contents.len().min((end - at) as usize));
            match self.copy_of_block(moment, at / BLOCK_BYTES) {
                Some(memory_range) if !is_padding => {
                    // SAFETY: the caller promises this.
                    let stored = unsafe { memory_range.bytes() };
                    part.copy_from_slice(&stored[at as usize..][..part.len()]);
                }
                _ => part.fill(0),
            }
            at = end;
        }
    }

    /// The copy that holds a block, or `None` if the block was all zeros.
    fn copy_of_block(&self, moment: Moment, block: u64) -> Option<&Suballocation> {
        if moment == Moment::After && self.is_stored(Moment::After, block) {
            return self.after.as_ref();
        }
        self.is_stored(Moment::Before, block).then_some(&self.before)
    }

    /// The offsets in the range from the first block that changed to the last.
    fn changed_blocks(&self) -> Range<u64> {
        let blocks = 0..self.range.copy_bytes().div_ceil(BLOCK_BYTES);
        let mut changed = blocks.filter(|&block| self.is_stored(Moment::After, block));
        let Some(first) = changed.next() else { return 0..0 };
        let last = changed.next_back().unwrap_or(first);
        let offset = |block: u64| {
            (block * BLOCK_BYTES)
                .saturating_sub(self.range.offset_in_copy())
                .min(self.range.bytes())
        };
        offset(first)..offset(last + 1)
    }

    fn is_stored(&self, moment: Moment, block: u64) -> bool {
        self.flags.numbers()[block as usize * BLOCK_FLAGS + moment as usize].load(Relaxed) != 0
    }
}

impl Drop for Copied {
    fn drop(&mut self) {
        // The other blocks were never touched, and may have no pages.
        for block in 0..self.range.copy_bytes().div_ceil(BLOCK_BYTES) {
            let are_stored = [Moment::Before, Moment::After].map(|it| self.is_stored(it, block));
            let copies = [&mut self.before].into_iter().chain(&mut self.after).zip(are_stored);
            for (copy, _) in copies.filter(|(_, is_stored)| *is_stored) {
                // SAFETY: copies are kept for as long as a kernel may use them.
                unsafe { copy.wipe(block * BLOCK_BYTES..(block + 1) * BLOCK_BYTES) };
            }
        }
        // SAFETY: as above.
        unsafe { self.flags.wipe(0..u64::MAX) };
    }
}
