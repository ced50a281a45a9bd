//! Relocates addresses from the program's memory to a replay's.

use crate::Manifest;

/// Addresses are written at multiples of this, even as pairs of 32-bit numbers.
const ALIGNMENT: usize = 4;

/// The address at an offset, if there are eight bytes.
pub fn address_at(contents: &[u8], offset: u64) -> Option<u64> {
    contents.get(usize::try_from(offset).ok()?..)?.first_chunk().copied().map(u64::from_le_bytes)
}

/// Where a replay has put a capture's memories.
pub struct Relocation<'a> {
    /// The capture.
    pub manifest: &'a Manifest,
    /// The new base address of each memory. It is ignored for a memory that had no address.
    pub bases: Vec<u64>,
}

impl Relocation<'_> {
    /// Relocates one of the program's addresses. Returns `None` if it is outside the capture.
    pub fn moved(&self, address: u64) -> Option<u64> {
        self.manifest.locate(address).map(|(memory, offset)| self.bases[memory] + offset)
    }

    /// Moves the listed pointers in the contents of a memory, or else of the constants.
    pub fn apply(&self, memory: Option<usize>, contents: &mut [u8]) {
        let lists = self.manifest.pointers.iter().filter(|list| list.memory == memory);
        let moved = |offset| Some((offset as usize, self.moved(address_at(contents, offset)?)?));
        // All pointers are read first, so that one which is listed twice is moved only once.
        let moves: Vec<_> = lists.flat_map(|list| list.offsets()).filter_map(moved).collect();
        for (offset, address) in moves {
            contents[offset..][..8].copy_from_slice(&address.to_le_bytes());
        }
    }

    /// Restores the original value of each relocated address in a replay's output, by comparing it
    /// with the program's output. This also covers addresses that the kernel wrote, which no list
    /// has.
    pub fn undo(&self, programs: &[u8], replayed: &mut [u8]) {
        if programs == replayed {
            return;
        }
        let memories = self.bases.iter().zip(&self.manifest.memory);
        let lowest = self.bases.iter().copied().min().unwrap_or(0);
        let highest = memories.map(|(base, it)| base.saturating_add(it.bytes)).max().unwrap_or(0);
        for offset in (0..programs.len()).step_by(ALIGNMENT) {
            let new = address_at(replayed, offset as u64);
            if !new.is_some_and(|address| (lowest..=highest).contains(&address)) {
                continue;
            }
            let old = address_at(programs, offset as u64);
            if let Some(old) = old.filter(|&it| Some(it) != new && self.moved(it) == new) {
                replayed[offset..][..8].copy_from_slice(&old.to_le_bytes());
            }
        }
    }
}
