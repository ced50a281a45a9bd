//! The first pass, which counts the recording's contents to decide how much the page can show.

use std::convert::Infallible;

use gpulap_trace::read::{Action, Call, Recording, Work};

use super::heaps::{Heap, Heaps};
use crate::view::kernel_groups::{Group, Grouper};

/// What one queue would put on the timeline.
#[derive(Clone, Copy, Default)]
pub(super) struct Load {
    pub(super) commands: u64,
    pub(super) submits: u64,
}

#[derive(Default)]
pub(super) struct Counts {
    /// The first start and the last end of the timed commands and the submit calls.
    extent: Option<(i64, i64)>,
    /// For each queue.
    pub(super) loads: Vec<Load>,
    pub(super) has_transfers: bool,
    pub(super) has_labels: bool,
    pub(super) has_waits: bool,
    /// The groups of `report --split`.
    pub(super) shapes: Vec<Group>,
    pub(super) heaps: Vec<Heap>,
}

impl Counts {
    pub(super) fn of(recording: &Recording) -> Self {
        let loads = vec![Load::default(); recording.queues.len()];
        let mut counts = Self { loads, ..Self::default() };
        let every_kernel = vec![true; recording.kernels.len()];
        let mut grouper = Grouper::new(recording, true, &every_kernel);
        let Ok(_) = recording.for_each_work(|work| {
            grouper.add(work);
            counts.add(work);
            Ok::<_, Infallible>(())
        });
        let mut heaps = Heaps::new(recording);
        recording.for_each_call(|call| match call {
            Call::Submit { queue, record } => {
                let epoch = &recording.streams[recording.queues[queue].stream].epoch;
                let start_ns = epoch.rebase(record.at_ns);
                counts.cover(start_ns, start_ns.saturating_add_unsigned(record.call_ns));
                counts.loads[queue].submits += 1;
            }
            Call::Wait { .. } => counts.has_waits = true,
            Call::Memory { device, record } => heaps.add(device, record),
        });
        Self { shapes: grouper.finish(), heaps: heaps.finish(), ..counts }
    }

    /// Where the timeline starts and ends; never empty.
    pub(super) fn extent(&self) -> (i64, i64) {
        let (start_ns, end_ns) = self.extent.unwrap_or_default();
        (start_ns, end_ns.max(start_ns.saturating_add(1)))
    }

    fn add(&mut self, work: &Work) {
        self.has_labels |= work.open_labels().next().is_some() || work.marks().next().is_some();
        for execution in &work.executions {
            self.has_transfers |= matches!(execution.action, Action::Transfer(_));
            if let Ok(time) = execution.time {
                self.cover(time.start_ns, time.end_ns);
                self.loads[work.queue].commands += 1;
            }
        }
    }

    fn cover(&mut self, start_ns: i64, end_ns: i64) {
        let (first, last) = self.extent.get_or_insert((start_ns, end_ns));
        (*first, *last) = (start_ns.min(*first), end_ns.max(*last));
    }
}
