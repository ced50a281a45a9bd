//! Tracks memory hazards, to find the commands that need a barrier before them.

use smallvec::SmallVec;

use crate::Access;
use crate::drivers::Span;

/// Past this many ranges of one buffer, neighbours are merged. That can only add barriers.
const MAX_RANGES: usize = 32;

#[derive(Clone, Copy)]
struct AccessedRange {
    start: u64,
    end: u64,
    access: Access,
}

#[derive(Clone, Default)]
struct Accesses {
    /// The barrier count when `ranges` were recorded. A later barrier makes them stale.
    barriers: u64,
    ranges: SmallVec<[AccessedRange; 2]>,
}

/// The ranges that have been read and written since the last barrier.
pub(super) struct Hazards {
    barriers: u64,
    buffers: SmallVec<[Accesses; 4]>,
}

impl Hazards {
    pub fn new(buffers: usize) -> Self {
        Self { barriers: 0, buffers: SmallVec::from_elem(Accesses::default(), buffers) }
    }

    pub fn barrier(&mut self) {
        self.barriers += 1;
    }

    /// Adds the next command, and returns whether a barrier must precede it.
    #[inline]
    pub fn add(&mut self, command: impl Iterator<Item = (Span, Access)> + Clone) -> bool {
        let conflicts = command.clone().any(|(span, access)| self.conflicts(span, access));
        if conflicts {
            self.barrier();
        }
        command.for_each(|(span, access)| self.record(span, access));
        conflicts
    }

    #[inline]
    fn conflicts(&self, span: Span, access: Access) -> bool {
        let Some(Accesses { barriers, ranges }) = self.buffers.get(span.buffer) else {
            return false;
        };
        *barriers == self.barriers
            && ranges.iter().any(|earlier| {
                (earlier.access == Access::Write || access == Access::Write)
                    && earlier.start < span.offset + span.bytes
                    && span.offset < earlier.end
            })
    }

    #[inline]
    fn record(&mut self, span: Span, access: Access) {
        let accessed = AccessedRange { start: span.offset, end: span.offset + span.bytes, access };
        let Some(Accesses { barriers, ranges }) = self.buffers.get_mut(span.buffer) else { return };
        if *barriers != self.barriers {
            *barriers = self.barriers;
            ranges.clear();
        }
        let gap = |other: &AccessedRange| {
            other.start.saturating_sub(accessed.end).max(accessed.start.saturating_sub(other.end))
        };
        let is_full = ranges.len() >= MAX_RANGES;
        let alike = ranges.iter_mut().filter(|other| other.access == access);
        match alike.min_by_key(|other| gap(other)).filter(|other| is_full || gap(other) == 0) {
            Some(other) => {
                (other.start, other.end) =
                    (other.start.min(accessed.start), other.end.max(accessed.end))
            }
            None => ranges.push(accessed),
        }
    }
}

#[cfg(test)]
mod tests {
    use Access::{Read, Write};
    use proptest::prelude::*;

    use super::*;

    fn barriers(commands: &[(usize, u64, u64, Access)]) -> Vec<bool> {
        let mut hazards = Hazards::new(2);
        let one = |&(buffer, offset, bytes, access)| (Span { buffer, offset, bytes }, access);
        commands.iter().map(|command| hazards.add([one(command)].into_iter())).collect()
    }

    #[test]
    fn only_overlapping_ranges_with_a_write_need_a_barrier() {
        let commands = [
            (0, 0, 8, Read),
            (0, 4, 8, Read),
            (1, 0, 8, Write),
            (0, 12, 4, Write),
            (0, 11, 1, Write),
            (1, 0, 8, Read),
        ];
        assert_eq!(barriers(&commands), [false, false, false, false, true, false]);
    }

    #[test]
    fn any_number_of_ascending_slices_needs_no_barrier() {
        let slices: Vec<_> = (0..1000).map(|n| (0, n * 512, 256, Write)).collect();
        assert!(!barriers(&slices).contains(&true));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn no_conflict_goes_without_a_barrier(
            commands in prop::collection::vec(
                (0..2_usize, 0..5000_u64, 1..9_u64, prop::sample::select(&[Read, Write][..])),
                0..300,
            ),
        ) {
            let placed = barriers(&commands);
            for (later, b) in commands.iter().enumerate() {
                for (earlier, a) in commands[..later].iter().enumerate() {
                    let shares = a.0 == b.0 && a.1 < b.1 + b.2 && b.1 < a.1 + a.2;
                    let conflicts = shares && (a.3 == Write || b.3 == Write);
                    prop_assert!(!conflicts || placed[earlier + 1..=later].contains(&true));
                }
            }
        }
    }
}
