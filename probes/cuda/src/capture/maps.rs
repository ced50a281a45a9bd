//! The addresses that this process has mapped or reserved. CUDA's unified ones are among them.

use std::fs;
use std::ops::Range;

use gpulap_capture::merged;

/// Sorted ranges that do not overlap.
pub struct Maps(Vec<Range<u64>>);

impl Maps {
    /// `None` if the system does not tell.
    pub fn own() -> Option<Self> {
        Self::parse(&String::from_utf8_lossy(&fs::read("/proc/self/maps").ok()?))
    }

    pub fn parse(text: &str) -> Option<Self> {
        let range = |line: &str| {
            let (start, end) = line.split(' ').next()?.split_once('-')?;
            Some(u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?)
        };
        // Lines may overlap if another thread maps memory meanwhile.
        let ranges = merged(text.lines().map(range).collect::<Option<_>>()?);
        (!ranges.is_empty()).then_some(Self(ranges))
    }

    pub fn contain(&self, address: u64) -> bool {
        let next = self.0.partition_point(|range| range.end <= address);
        self.0.get(next).is_some_and(|range| range.contains(&address))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_counts_even_if_the_host_has_no_access() {
        let maps = Maps::parse("10-20 r-xp 0 08:01 7 /a-b c\n30-40 ---p 0 00:00 0\n").unwrap();
        let found = [0xf, 0x10, 0x20, 0x3f, 0x40].map(|address| maps.contain(address));
        assert_eq!(found, [false, true, false, true, false]);
        assert!(Maps::parse("").is_none() && Maps::parse("10-20 r\nother").is_none());
    }

    #[test]
    fn this_process_has_its_heap_and_not_the_first_page() {
        let (value, maps) = (Box::new(0), Maps::own().unwrap());
        assert!(maps.contain((&raw const *value).addr() as u64) && !maps.contain(8));
    }
}
