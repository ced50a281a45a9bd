//! Counts the *plain* queues, which are those that are not intercepted.

use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;

use crate::Missed;
use crate::runtime::{RawQueue, Runtime};

/// Why a queue is not intercepted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reason {
    /// The runtime refused, or the program asked for what an intercepting queue lacks.
    Refused,
    /// It is a cooperative or a counted queue, which has several users.
    Shared,
    /// The runtime's own interception would overflow a buffer.
    Overflow,
    /// It feeds a copy engine.
    NoKernels,
}

struct Live {
    /// A cooperative queue is handed out again and again.
    users: u32,
    /// Its write index when it was first handed out. `None` if it does not count in packets.
    first_index: Option<u64>,
}

#[derive(Default)]
struct State {
    live: HashMap<RawQueue, Live>,
    /// We are not told when these queues are destroyed, so they are never read.
    unknown: HashSet<RawQueue>,
    /// This includes the packets of destroyed queues.
    missed: Missed,
}

#[derive(Default)]
pub(crate) struct PlainQueues(Mutex<State>);

impl PlainQueues {
    /// # Safety
    ///
    /// The queue stays live until it has been [removed](Self::remove) as often as added.
    pub(crate) unsafe fn add(&self, runtime: &Runtime, queue: RawQueue, reason: Reason) {
        let State { live, missed, .. } = &mut *self.0.lock();
        let first_use = || {
            let has_kernels = reason != Reason::NoKernels;
            missed.plain_queues += u64::from(has_kernels);
            missed.shared_queues += u64::from(reason == Reason::Shared);
            missed.overflowing_queues += u64::from(reason == Reason::Overflow);
            // SAFETY: the queue is live.
            let index = || unsafe { (runtime.queue_load_write_index)(queue) };
            Live { users: 0, first_index: has_kernels.then(index) }
        };
        live.entry(queue).or_insert_with(first_use).users += 1;
    }

    /// Call it before the queue is destroyed or released.
    pub(crate) fn remove(&self, runtime: &Runtime, queue: RawQueue) {
        let State { live, missed, .. } = &mut *self.0.lock();
        let Some(entry) = live.get_mut(&queue) else { return };
        entry.users -= 1;
        if entry.users == 0 {
            missed.plain_packets += entry.packets(runtime, queue);
            live.remove(&queue);
        }
    }

    /// Notes that the program writes to a queue that is not intercepted.
    pub(crate) fn notice(&self, queue: RawQueue) {
        let State { live, unknown, missed } = &mut *self.0.lock();
        if !live.contains_key(&queue) && unknown.insert(queue) {
            missed.unknown_queues = unknown.len() as u64;
        }
    }

    /// Notes that there probably is a queue whose address we do not know.
    pub(crate) fn suspect_unknown(&self) {
        let missed = &mut self.0.lock().missed;
        missed.unknown_queues = missed.unknown_queues.max(1);
    }

    pub(crate) fn missed(&self, runtime: &Runtime) -> Missed {
        let state = self.0.lock();
        let live = state.live.iter().map(|(&queue, entry)| entry.packets(runtime, queue));
        Missed { plain_packets: state.missed.plain_packets + live.sum::<u64>(), ..state.missed }
    }
}

impl Live {
    fn packets(&self, runtime: &Runtime, queue: RawQueue) -> u64 {
        // SAFETY: a queue leaves the list before it is destroyed.
        let index = || unsafe { (runtime.queue_load_write_index)(queue) };
        self.first_index.map_or(0, |first| index().saturating_sub(first))
    }
}
