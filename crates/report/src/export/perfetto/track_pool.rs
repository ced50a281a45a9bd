//! Keeps slices that overlap on separate tracks.
//!
//! On one track an end closes the latest begin, so Perfetto would silently swap their ends.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use gpulap_trace::clock::Interval;

/// Among this many tracks the first free one is taken, which keeps the picture compact.
const COMPACT_TRACKS: usize = 64;

/// No device runs more commands at once, so only a broken clock reaches this.
pub(super) const MAX_TRACKS: usize = 1 << 16;

/// Tracks that share a name, each with the time from which it is free.
#[derive(Default)]
pub(super) struct TrackPool {
    compact: Vec<(i64, u64)>,
    others: BinaryHeap<Reverse<(i64, u64)>>,
}

impl TrackPool {
    /// Returns a track that is free from the start of `interval`, or `None` if all [`MAX_TRACKS`]
    /// are busy.
    #[inline]
    pub(super) fn take(&mut self, interval: Interval, add: impl FnOnce() -> u64) -> Option<u64> {
        let Interval { start_ns, end_ns } = interval;
        if let Some((free_ns, track)) = self.compact.iter_mut().find(|track| track.0 <= start_ns) {
            *free_ns = end_ns;
            return Some(*track);
        }
        if let Some(mut soonest) = self.others.peek_mut().filter(|track| track.0.0 <= start_ns) {
            soonest.0.0 = end_ns;
            return Some(soonest.0.1);
        }
        let count = self.compact.len() + self.others.len();
        let track = (count < MAX_TRACKS).then(add)?;
        if count < COMPACT_TRACKS {
            self.compact.push((end_ns, track));
        } else {
            self.others.push(Reverse((end_ns, track)));
        }
        Some(track)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tracks_are_reused_and_end_at_the_limit() {
        let (mut track_pool, mut added) = (TrackPool::default(), 0..);
        let mut take = |start_ns, end_ns| {
            track_pool.take(Interval { start_ns, end_ns }, || added.next().unwrap())
        };
        assert!((0..MAX_TRACKS as u64).all(|track| take(0, 10) == Some(track)));
        assert_eq!(take(9, 20), None);
        assert!((0..MAX_TRACKS as u64).all(|track| take(10, 20) == Some(track)));
    }
}
