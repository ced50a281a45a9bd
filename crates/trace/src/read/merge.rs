//! Merges every queue's channel into one sequence.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use super::queue::QueueReader;
use super::{Findings, Recording, Work};
use crate::clock::Placer;

impl Recording {
    /// Calls `visit` with the work of all queues. It holds one block of each queue in memory.
    ///
    /// Each queue's work keeps its order, and the queues are merged by [`Work::start_ns`]. The
    /// first error from `visit` ends the pass.
    pub fn for_each_work<E>(
        &self,
        mut visit: impl FnMut(&Work) -> Result<(), E>,
    ) -> Result<Findings, E> {
        let mut findings = Findings::default();
        let mut placers: Vec<_> =
            self.devices.iter().map(|device| Placer::new(&device.clock)).collect();
        let mut channels: Vec<_> =
            (0..self.queues.len()).map(|queue| Some(QueueReader::new(self, queue))).collect();

        // Returns the channel's sort key, or frees its buffers if it has ended.
        let mut advance = |slot: &mut Option<QueueReader<'_>>| {
            let channel = slot.as_mut()?;
            let queue = &self.queues[channel.work.queue];
            if channel.advance(&mut placers[queue.device]) {
                return Some(Reverse((channel.work.start_ns, channel.work.queue)));
            }
            findings.add_damage(queue.stream, channel.damaged_blocks);
            *slot = None;
            None
        };
        let mut heap: BinaryHeap<_> = channels.iter_mut().filter_map(&mut advance).collect();
        while let Some(mut first) = heap.peek_mut() {
            let Reverse((_, queue)) = *first;
            if let Some(channel) = &channels[queue] {
                visit(&channel.work)?;
            }
            match advance(&mut channels[queue]) {
                Some(next) => *first = next,
                None => drop(PeekMut::pop(first)),
            }
        }
        findings.overruled_devices.extend((0..placers.len()).filter(|&i| placers[i].overruled));
        Ok(findings)
    }
}
