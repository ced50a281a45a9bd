//! The block of constants, which merges the caller's bytes with the addresses of buffers.

use gpulap_spirv::reflect::Block;

const ADDRESS_BYTES: usize = size_of::<u64>();

#[derive(Clone)]
pub(super) struct BlockLayout {
    /// A multiple of 4.
    pub bytes: usize,
    /// What is left for the caller to give.
    pub constant_bytes: usize,
    /// Rising, and at least 8 apart.
    address_offsets: Box<[usize]>,
}

impl BlockLayout {
    pub fn new(block: &Block) -> Self {
        let address_offsets: Box<[_]> =
            block.addresses.iter().map(|it| it.offset as usize).collect();
        let end = block.plain_bytes as usize;
        let cut = address_offsets.iter().map(|&at| end.saturating_sub(at).min(ADDRESS_BYTES));
        Self {
            bytes: (block.bytes as usize).next_multiple_of(4),
            constant_bytes: end - cut.sum::<usize>(),
            address_offsets,
        }
    }

    /// Writes every byte of `block`, so that equal arguments make equal blocks.
    #[inline]
    pub fn write(&self, mut constants: &[u8], addresses: &[u64], block: &mut [u8]) {
        debug_assert_eq!((addresses.len(), block.len()), (self.address_offsets.len(), self.bytes));
        let mut fill = |gap: &mut [u8]| {
            let (given, rest) = constants.split_at(gap.len().min(constants.len()));
            let (covered, padding) = gap.split_at_mut(given.len());
            covered.copy_from_slice(given);
            if !padding.is_empty() {
                padding.fill(0);
            }
            constants = rest;
        };
        let mut written = 0;
        for (&offset, address) in self.address_offsets.iter().zip(addresses) {
            fill(&mut block[written..offset]);
            written = offset + ADDRESS_BYTES;
            block[offset..written].copy_from_slice(&address.to_le_bytes());
        }
        fill(&mut block[written..]);
    }
}
