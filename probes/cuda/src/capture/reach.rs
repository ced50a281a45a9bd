//! Finds the allocations that a kernel can reach, by asking the driver about each number.
//!
//! Allocations are not tracked, so it does not matter how they were made: plain, pooled, managed,
//! mapped or reserved. Numbers in memory are first checked against the process's mappings, where
//! CUDA reserves its addresses.

use std::collections::BTreeMap;
use std::ops::Range;

use gpulap_capture::{for_each_piece, possible_addresses};
use gpulap_probe_common::capture::Refusal;

use super::maps::Maps;

/// Numbers outside this range cannot be addresses.
const ADDRESSES: Range<u64> = 1 << 32..1 << 57;

pub trait AddressSpace {
    /// All that may be mapped, if that is known and saves time.
    fn maps(&self) -> Option<Maps> {
        None
    }

    /// The mapped range around an address, and a number that those of one allocation share.
    fn mapping(&self, address: u64) -> Option<(Range<u64>, u64)>;

    /// Fills `contents` with what lies from an address on.
    fn read(&self, start: u64, contents: &mut [u8]) -> Result<(), Refusal>;
}

#[derive(Clone)]
pub struct Reached {
    pub range: Range<u64>,
    /// The parameters, or something that is reached, hold an address within it.
    pub is_pointed_to: bool,
    /// It is a variable, which lasts as long as the kernel's module.
    is_root: bool,
}

impl Reached {
    pub fn bytes(&self) -> u64 {
        self.range.end - self.range.start
    }

    /// Returns a function that reads the current contents, by offset. This fails if the memory has
    /// been freed meanwhile.
    pub fn reader(
        &self,
        space: &impl AddressSpace,
    ) -> Result<impl Fn(u64, &mut [u8]) -> Result<(), Refusal>, Refusal> {
        let Range { start, end } = self.range;
        if self.is_root || allocation(space, start).is_some_and(|now| now.end >= end) {
            return Ok(move |offset, contents: &mut [u8]| space.read(start + offset, contents));
        }
        let bytes = end - start;
        Err(format!("its {bytes} bytes at {start:#x} were freed meanwhile; try another --nth"))
    }
}

/// Lists `roots`, and all memory that they and the parameters point to, in the order of discovery.
/// `check` gets the total size before each read. Numbers in memory that are outside `maps` are
/// skipped.
pub fn find(
    space: &impl AddressSpace,
    maps: Option<Maps>,
    parameters: &[u8],
    roots: impl Iterator<Item = Range<u64>>,
    check: impl Fn(u64) -> Result<(), Refusal>,
) -> Result<Vec<Reached>, Refusal> {
    let mut found = Found::default();
    roots.for_each(|range| found.add(range, false));
    found.follow(space, parameters, true);
    // The driver has confirmed these ranges, so they show whether its addresses appear in the maps
    // here.
    found.maps = maps.filter(|maps| found.all.iter().all(|it| maps.contain(it.range.start)));
    let mut next = 0;
    while let Some(reached) = found.all.get(next).cloned() {
        check(found.bytes)?;
        for_each_piece(0..reached.bytes(), &reached.reader(space)?, |_, contents| {
            found.follow(space, contents, false);
            Ok(())
        })?;
        next += 1;
    }
    Ok(found.all)
}

#[derive(Default)]
struct Found {
    all: Vec<Reached>,
    /// Positions in `all`.
    by_start: BTreeMap<u64, usize>,
    bytes: u64,
    /// The maps save a call to the driver for each large integer in an array.
    maps: Option<Maps>,
}

impl Found {
    fn add(&mut self, range: Range<u64>, is_pointed_to: bool) {
        self.bytes += range.end - range.start;
        self.by_start.insert(range.start, self.all.len());
        self.all.push(Reached { range, is_pointed_to, is_root: !is_pointed_to });
    }

    fn follow(&mut self, space: &impl AddressSpace, contents: &[u8], are_parameters: bool) {
        let numbers = possible_addresses(contents, are_parameters);
        for (_, address) in numbers.filter(|(_, number)| ADDRESSES.contains(number)) {
            let below = self.by_start.range(..=address).next_back().map(|(_, &it)| it);
            if let Some(known) = below.filter(|&it| self.all[it].range.contains(&address)) {
                self.all[known].is_pointed_to = true;
            } else if self.maps.as_ref().is_none_or(|maps| maps.contain(address))
                && let Some(range) = allocation(space, address)
            {
                self.add(range, true);
            }
        }
    }
}

/// A reserved range is mapped piece by piece, and an array may lie across the pieces.
fn allocation(space: &impl AddressSpace, address: u64) -> Option<Range<u64>> {
    let (mut range, owner) = space.mapping(address)?;
    let piece = |address| space.mapping(address).filter(|it| it.1 == owner).map(|it| it.0);
    while let Some(before) = range.start.checked_sub(1).and_then(piece) {
        range.start = before.start;
    }
    while let Some(after) = piece(range.end) {
        range.end = after.end;
    }
    Some(range)
}

#[cfg(test)]
mod tests {
    use super::*;

    const BASE: u64 = 1 << 40;

    /// Mappings of 8 bytes, one after another, each with its owner and its contents.
    struct Words(&'static [(u64, u64)]);

    const SPACE: Words =
        Words(&[(0, BASE + 16), (1, 0), (1, BASE), (1, 7), (2, 0), (3, BASE + 48), (4, 0)]);

    impl AddressSpace for Words {
        fn mapping(&self, address: u64) -> Option<(Range<u64>, u64)> {
            let (owner, _) = self.0.get(address.checked_sub(BASE)? as usize / 8)?;
            Some((address / 8 * 8..address / 8 * 8 + 8, *owner))
        }

        fn read(&self, start: u64, contents: &mut [u8]) -> Result<(), Refusal> {
            let words = &self.0[(start - BASE) as usize / 8..];
            for (place, (_, word)) in contents.as_chunks_mut().0.iter_mut().zip(words) {
                *place = word.to_le_bytes();
            }
            Ok(())
        }
    }

    fn reached(parameters: &[u8], root: Option<Range<u64>>) -> Vec<(u64, u64, bool)> {
        let all = find(&SPACE, None, parameters, root.into_iter(), |_| Ok(())).unwrap();
        all.iter().map(|it| (it.range.start - BASE, it.bytes(), it.is_pointed_to)).collect()
    }

    #[test]
    fn a_pointer_in_a_struct_is_followed_round_a_cycle_and_across_mappings() {
        let parameters = [&[9; 4][..], &(BASE + 3).to_le_bytes()].concat();
        assert_eq!(reached(&parameters, None), [(0, 8, true), (8, 24, true)]);
    }

    #[test]
    fn a_variable_leads_to_memory_too() {
        assert_eq!(reached(&[], Some(BASE + 40..BASE + 48)), [(40, 8, false), (48, 8, true)]);
    }

    #[test]
    fn too_much_is_refused() {
        let check = |bytes| if bytes > 8 { Err(format!("{bytes}")) } else { Ok(()) };
        let found = find(&SPACE, None, &BASE.to_le_bytes(), [].into_iter(), check);
        assert_eq!(found.err().unwrap(), "32");
    }

    #[test]
    fn the_maps_rule_numbers_out_unless_they_lack_what_a_parameter_points_to() {
        let count = |mapped: Range<u64>| {
            let maps = Maps::parse(&format!("{:x}-{:x} ---p", mapped.start, mapped.end));
            find(&SPACE, maps, &BASE.to_le_bytes(), [].into_iter(), |_| Ok(())).unwrap().len()
        };
        assert_eq!([BASE..BASE + 32, BASE..BASE + 8, 0..8].map(count), [2, 1, 2]);
    }

    #[test]
    fn memory_that_is_partly_gone_is_not_read() {
        let all = find(&SPACE, None, &BASE.to_le_bytes(), [].into_iter(), |_| Ok(())).unwrap();
        let shrunk = Words(&SPACE.0[..3]);
        let mut contents = [0; 8];
        all[0].reader(&shrunk).unwrap()(0, &mut contents).unwrap();
        assert_eq!(contents, (BASE + 16).to_le_bytes());
        let refusal = all[1].reader(&shrunk).err().unwrap();
        assert!(refusal.contains("24 bytes at 0x10000000008 were freed"));
    }
}
