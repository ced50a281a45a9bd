//! Sorts a sequence that is nearly sorted already, holding only a part of it.

use std::cmp::{Ordering, Reverse};
use std::collections::{BinaryHeap, VecDeque};
use std::mem;

/// An item is in order if it is no less than the last this many items.
const SLACK: usize = 1024;

/// No more items wait than this, whatever a damaged recording says of its times.
const CAPACITY: usize = 1 << 20;

pub(super) struct Reorder<T> {
    /// Items that came in order, as nearly all do.
    sorted: VecDeque<Keyed<T>>,
    stragglers: BinaryHeap<Reverse<Keyed<T>>>,
    /// How many items have come since the last were settled, and their least key.
    recent: usize,
    recent_least: i64,
}

impl<T> Default for Reorder<T> {
    fn default() -> Self {
        Self {
            sorted: VecDeque::new(),
            stragglers: BinaryHeap::new(),
            recent: 0,
            recent_least: i64::MAX,
        }
    }
}

impl<T> Reorder<T> {
    #[inline]
    pub(super) fn push(&mut self, key: i64, item: T) {
        self.recent += 1;
        self.recent_least = self.recent_least.min(key);
        if self.sorted.back().is_none_or(|last| last.0 <= key) {
            self.sorted.push_back(Keyed(key, item));
        } else {
            self.stragglers.push(Reverse(Keyed(key, item)));
        }
    }

    /// The key up to which items can be taken now, if that has moved.
    #[inline]
    pub(super) fn settle(&mut self) -> Option<i64> {
        if self.recent < SLACK {
            return None;
        }
        self.recent = 0;
        let least = mem::replace(&mut self.recent_least, i64::MAX);
        Some(if self.sorted.len() + self.stragglers.len() < CAPACITY { least } else { i64::MAX })
    }

    /// The least item, if its key is at most `limit`.
    #[inline]
    pub(super) fn pop_up_to(&mut self, limit: i64) -> Option<T> {
        // A straggler is less than the last sorted item, so that one outlasts them all.
        let first = self.sorted.front()?.0;
        match self.stragglers.peek() {
            Some(Reverse(Keyed(key, _))) if *key < first && *key <= limit => {
                self.stragglers.pop().map(|straggler| straggler.0.1)
            }
            _ if first <= limit => self.sorted.pop_front().map(|keyed| keyed.1),
            _ => None,
        }
    }
}

struct Keyed<T>(i64, T);

impl<T> Ord for Keyed<T> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.cmp(&other.0)
    }
}

impl<T> PartialOrd for Keyed<T> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<T> PartialEq for Keyed<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<T> Eq for Keyed<T> {}
