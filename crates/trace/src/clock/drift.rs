//! The slowly changing offset between two clocks that tick at about the same rate.

use std::ops::Range;

/// When one clock read `at`, the other read between `low` and `high`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Bracket {
    pub(super) at: f64,
    pub(super) low: f64,
    pub(super) high: f64,
}

impl Bracket {
    pub(super) fn width(&self) -> f64 {
        self.high - self.low
    }

    pub(super) fn middle(&self) -> f64 {
        self.low.midpoint(self.high)
    }

    /// The offset nearest to `offset` that this bracket allows.
    fn admit(&self, offset: f64) -> f64 {
        offset.max(self.low - self.at).min(self.high - self.at)
    }
}

/// A path through every bracket that bends only where one forces it to.
///
/// Following each bracket's middle instead would let one wide bracket shake the whole timeline.
#[derive(Debug, Default)]
pub(super) struct Drift {
    /// Readings of the first clock, rising, each with what to add to it.
    points: Vec<(f64, f64)>,
}

impl Drift {
    /// Starts at the middle of the tightest bracket and walks outwards.
    pub(super) fn through(mut brackets: Vec<Bracket>) -> Self {
        brackets.sort_by(|a, b| a.at.total_cmp(&b.at));
        let by_width = |&a: &usize, &b: &usize| brackets[a].width().total_cmp(&brackets[b].width());
        let Some(tightest) = (0..brackets.len()).min_by(by_width) else {
            return Self::default();
        };
        let offset = brackets[tightest].middle() - brackets[tightest].at;
        let step = |offset: &mut f64, bracket: &Bracket| {
            *offset = bracket.admit(*offset);
            Some((bracket.at, *offset))
        };
        let (earlier, later) = brackets.split_at(tightest);
        let mut points: Vec<_> = earlier.iter().rev().scan(offset, step).collect();
        points.reverse();
        points.extend(later.iter().scan(offset, step));
        Self { points }
    }

    /// What the second clock read when the first read `at`.
    ///
    /// Readings come nearly in order, so the `cached` segment of the last one saves most searches.
    #[inline]
    pub(super) fn apply(&self, at: f64, cached: &mut Segment) -> f64 {
        if !cached.range.contains(&at) {
            *cached = self.segment(at);
        }
        at + cached.offset + cached.slope * (at - cached.origin)
    }

    fn segment(&self, at: f64) -> Segment {
        let (earlier, later) = self.points.split_at(self.points.partition_point(|p| p.0 <= at));
        let level = |range, offset| Segment { range, offset, ..Segment::default() };
        match (earlier.last(), later.first()) {
            (Some(&(origin, offset)), Some(&(end, end_offset))) => {
                let slope = (end_offset - offset) / (end - origin);
                Segment { range: origin..end, origin, offset, slope }
            }
            (Some(&(last, offset)), None) => level(last..f64::MAX, offset),
            (None, Some(&(first, offset))) => level(f64::MIN..first, offset),
            (None, None) => level(f64::MIN..f64::MAX, 0.0),
        }
    }
}

/// A straight part of a [`Drift`]. The default one covers nothing.
#[derive(Debug, Default)]
pub(super) struct Segment {
    range: Range<f64>,
    origin: f64,
    offset: f64,
    slope: f64,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_bracket_that_excludes_the_offset_moves_it() {
        let drift = Drift::through(vec![
            Bracket { at: 0.0, low: -500.0, high: 9000.0 },
            Bracket { at: 100.0, low: 109.0, high: 111.0 },
            Bracket { at: 200.0, low: 230.0, high: 900.0 },
        ]);
        let mut last = Segment::default();
        let mapped = [-50.0, 0.0, 100.0, 150.0, 200.0, 300.0].map(|at| drift.apply(at, &mut last));
        assert_eq!(mapped, [-40.0, 10.0, 110.0, 170.0, 230.0, 330.0]);
    }
}
