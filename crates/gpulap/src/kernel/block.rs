//! The block of constants, which merges the caller's bytes with the addresses of buffers.

use gpulap_spirv::reflect::Block;

const ADDRESS_BYTES: usize = size_of::<u64>();

#[derive(Clone)]
pub(super) struct BlockLayout {
    /// The size of the block, a multiple of 4.
    pub bytes: usize,
    /// The number of bytes that the caller provides.
    pub constant_bytes: usize,
    /// The parts of the block that the caller does not provide, sorted by offset.
    holes: Box<[Hole]>,
}

#[derive(Clone, Copy)]
pub(super) enum Hole {
    /// A buffer's address, at this offset.
    Address(usize),
    Zeros {
        offset: usize,
        bytes: usize,
    },
}

impl BlockLayout {
    pub fn new(block: &Block) -> Self {
        let address_offsets: Vec<_> = block.addresses.iter().map(|it| it.offset as usize).collect();
        let end = block.plain_bytes as usize;
        let cut = address_offsets.iter().map(|&at| end.saturating_sub(at).min(ADDRESS_BYTES));
        Self {
            bytes: (block.bytes as usize).next_multiple_of(4),
            constant_bytes: end - cut.sum::<usize>(),
            holes: address_offsets.into_iter().map(Hole::Address).collect(),
        }
    }

    /// A layout in which the caller provides every byte before `end` that is not in a hole.
    pub fn with_holes(end: usize, holes: Vec<Hole>) -> Self {
        let cut = holes.iter().map(|hole| match *hole {
            Hole::Address(_) => ADDRESS_BYTES,
            Hole::Zeros { bytes, .. } => bytes,
        });
        let constant_bytes = end - cut.sum::<usize>();
        Self { bytes: end.next_multiple_of(4), constant_bytes, holes: holes.into() }
    }

    /// Writes every byte of `block`, so that equal arguments make equal blocks.
    #[inline]
    pub fn write(&self, mut constants: &[u8], addresses: &[u64], block: &mut [u8]) {
        debug_assert_eq!(block.len(), self.bytes);
        debug_assert_eq!(
            addresses.len(),
            self.holes.iter().filter(|hole| matches!(hole, Hole::Address(_))).count()
        );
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
        let mut addresses = addresses.iter();
        for &hole in &self.holes {
            let (Hole::Address(offset) | Hole::Zeros { offset, .. }) = hole;
            fill(&mut block[written..offset]);
            match hole {
                Hole::Address(_) => {
                    let address = addresses.next().copied().unwrap_or_default();
                    written = offset + ADDRESS_BYTES;
                    block[offset..written].copy_from_slice(&address.to_le_bytes());
                }
                Hole::Zeros { bytes, .. } => {
                    written = offset + bytes;
                    block[offset..written].fill(0);
                }
            }
        }
        fill(&mut block[written..]);
    }
}
