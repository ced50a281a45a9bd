//! Merges the ranges that a dispatch can reach, so that each byte is saved once.

use gpulap_spirv::copy::{Piece, WORD_BYTES};

use super::Refusal;
use super::resources::Span;

/// No device requires a larger alignment for a binding's offset.
const BINDING_ALIGNMENT: u64 = 256;

/// A range of memory, and how the kernel accesses it.
#[derive(Clone, Copy)]
pub struct MemoryAccess {
    pub span: Span,
    pub may_write: bool,
    pub by_address: bool,
}

/// Ranges of one allocation that overlap.
pub struct Merged {
    /// Their positions in the input, sorted by start.
    pub members: Vec<usize>,
    /// This may lie before the first member, to keep all their offsets aligned.
    pub start: u64,
    pub end: u64,
    pub address: Option<u64>,
    pub may_write: bool,
}

/// Merges overlapping ranges. The result is ordered by each one's first member in the input.
pub fn merge(accesses: &[MemoryAccess]) -> Result<Vec<Merged>, Refusal> {
    let mut order = Vec::from_iter(0..accesses.len());
    order.sort_by_key(|&position| (accesses[position].span.memory, accesses[position].span.start));
    let mut all = Vec::<Merged>::new();
    for position in order {
        let MemoryAccess { span, may_write, .. } = accesses[position];
        let overlaps = |last: &&mut Merged| {
            accesses[last.members[0]].span.memory == span.memory && span.start < last.end
        };
        match all.last_mut().filter(overlaps) {
            Some(last) => {
                last.members.push(position);
                (last.end, last.may_write) = (last.end.max(span.end), last.may_write || may_write);
            }
            None => {
                let Span { start, end, .. } = span;
                all.push(Merged { members: vec![position], start, end, address: None, may_write });
            }
        }
    }
    all.iter_mut().try_for_each(|merged| merged.align_start(accesses))?;
    all.sort_by_key(|merged| merged.members.iter().copied().min());
    Ok(all)
}

impl Merged {
    /// A range that is only read, and is merged with no other.
    pub fn alone(position: usize, Span { start, end, .. }: Span) -> Self {
        Self { members: vec![position], start, end, address: None, may_write: false }
    }

    fn align_start(&mut self, accesses: &[MemoryAccess]) -> Result<(), Refusal> {
        let members = || self.members.iter().map(|&position| accesses[position]);
        let addressed = members().filter(|it| it.by_address);
        let mut addresses = addressed.map(|it| it.span.address - (it.span.start - self.start));
        self.address = addresses.next();
        if addresses.any(|address| Some(address) != self.address) {
            return Err("it could reach the same memory at two addresses".into());
        }
        if self.address.is_none() && members().any(|it| it.span.start != self.start) {
            self.start -= self.start % BINDING_ALIGNMENT;
        }
        Ok(())
    }

    pub fn bytes(&self) -> u64 {
        self.end - self.start
    }

    /// The range's offset in its copy, which consists of whole words.
    pub fn offset_in_copy(&self) -> u64 {
        self.start % WORD_BYTES
    }

    pub fn copy_bytes(&self) -> u64 {
        (self.offset_in_copy() + self.bytes()).next_multiple_of(WORD_BYTES)
    }

    /// The bytes at the start of its copy that no member has.
    pub fn padding(&self, accesses: &[MemoryAccess]) -> u64 {
        self.offset_in_copy() + accesses[self.members[0]].span.start - self.start
    }

    /// The pieces that copy the whole range, given the addresses of its flags and copies. Each
    /// piece is read through a buffer that contains it.
    pub fn pieces(
        &self,
        accesses: &[MemoryAccess],
        [flags, before, after]: [u64; 3],
    ) -> Vec<Piece> {
        let first = self.start - self.offset_in_copy();
        let mut pieces = Vec::new();
        let mut copied = first;
        for span in self.members.iter().map(|&position| accesses[position].span) {
            let start = copied.max(span.start - span.start % WORD_BYTES);
            let end = span.end.next_multiple_of(WORD_BYTES);
            if start < end {
                let from = span.address + start - span.start;
                let offset = start - first;
                pieces.push(Piece { from, offset, bytes: end - start, flags, before, after });
                copied = end;
            }
        }
        pieces
    }
}
