//! Restricts a recording to a window of time.

use std::ops::Range;

use super::blocks::BlockAt;
use super::queue::first_batch;
use super::{Execution, QueueEntry, Recording, Work};

/// A range of a recording's timeline, which includes its start and excludes its end.
///
/// A command belongs, whole, to the window in which it starts, and a call to the one in which it
/// is made. So windows that touch count everything once. A command that has no time goes with the
/// timed one before it, or with its submit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Window {
    /// Nanoseconds since the recording's start; `None` for no limit.
    pub from_ns: Option<i64>,
    /// The end, on the same scale; `None` for no limit.
    pub until_ns: Option<i64>,
}

impl Window {
    /// Whether it leaves nothing out.
    pub fn is_whole(self) -> bool {
        self == Self::default()
    }

    /// Whether it begins after this moment.
    #[inline]
    pub fn begins_after(self, ns: i64) -> bool {
        self.from_ns.is_some_and(|from_ns| ns < from_ns)
    }

    /// Whether it holds this moment.
    #[inline]
    pub fn contains(self, ns: i64) -> bool {
        !self.begins_after(ns) && self.until_ns.is_none_or(|until_ns| ns < until_ns)
    }
}

impl Recording {
    /// Makes every later pass see only `window`. Times still count from the recording's start.
    ///
    /// Labels that are open as it begins are among [`Work::open_labels`]. Memory that is live then
    /// is allocated 1 ns before it.
    #[must_use]
    pub fn cut(mut self, window: Window) -> Self {
        self.window = window;
        self
    }

    /// The part of the recording that passes see.
    pub fn window(&self) -> Window {
        self.window
    }

    /// The blocks of a queue that may hold work of the window, found by bisection.
    pub(super) fn blocks_in_window(&self, queue: &QueueEntry) -> Range<usize> {
        let stream = &self.streams[queue.stream];
        let blocks = &queue.blocks[..];
        // Without a calibration, where work is placed depends on all that came before it.
        let Some(slack_ns) = self.devices[queue.device].clock.slack_ns() else {
            return 0..blocks.len();
        };
        // A submission runs between its submit and its collection, and both rise along a channel.
        let ended_before = |block: &BlockAt, ns: i64| {
            first_batch(&stream.source, block).is_some_and(|batch| {
                let collected_ns = batch.submitted_ns.saturating_add(batch.collected_after_ns);
                batch.collected_after_ns > 0 && stream.epoch.rebase(collected_ns) + slack_ns < ns
            })
        };
        let may_start_before = |block: &BlockAt, ns: i64| {
            first_batch(&stream.source, block)
                .is_none_or(|batch| stream.epoch.rebase(batch.submitted_ns) - slack_ns < ns)
        };
        let Window { from_ns, until_ns } = self.window;
        let first = from_ns.map_or(0, |ns| blocks.partition_point(|it| ended_before(it, ns)));
        let end = until_ns
            .map_or(blocks.len(), |ns| blocks.partition_point(|it| may_start_before(it, ns)));
        first.saturating_sub(1).min(end)..end
    }
}

impl Work {
    /// Keeps what belongs to `window`, and returns whether anything does.
    ///
    /// `kept` is scratch space.
    pub(super) fn cut(&mut self, window: Window, kept: &mut Vec<usize>) -> bool {
        let start = |execution: &Execution| execution.time.ok().map(|time| time.start_ns);
        let mut at_ns = self.executions.iter().find_map(start).unwrap_or(self.submitted_ns);
        let begins_inside = window.contains(at_ns);
        kept.clear();
        kept.extend((0..self.executions.len()).filter(|&position| {
            at_ns = start(&self.executions[position]).unwrap_or(at_ns);
            window.contains(at_ns)
        }));
        self.span = self.span.filter(|span| window.contains(span.start_ns));
        self.continued |= !begins_inside;
        if kept.is_empty() && !begins_inside && self.span.is_none() {
            return false;
        }
        if kept.len() < self.executions.len() {
            self.cut_labels(kept);
            keep(&mut self.executions, kept);
            if !self.batch.invocations.is_empty() {
                keep(&mut self.batch.invocations, kept);
            }
            self.start_ns = self.executions.iter().filter_map(start).min().unwrap_or(self.start_ns);
        }
        true
    }

    /// Drops the regions that hold none of the `kept` commands.
    fn cut_labels(&mut self, kept: &[usize]) {
        let batch = &mut self.batch;
        let mut marks: Vec<(u32, u32)> = Vec::new();
        for (&position, &name) in batch.mark_positions.iter().zip(&batch.mark_names) {
            let position = kept.partition_point(|&at| at < position as usize) as u32;
            match (name, marks.last()) {
                _ if position as usize == kept.len() => break,
                (0, Some(&(opened_at, 1..))) if opened_at == position => _ = marks.pop(),
                (0, None) if position == 0 => _ = batch.open_labels.pop(),
                _ => marks.push((position, name)),
            }
        }
        (batch.mark_positions, batch.mark_names) = marks.into_iter().unzip();
    }
}

fn keep<T: Copy>(items: &mut Vec<T>, positions: &[usize]) {
    for (to, &from) in positions.iter().enumerate() {
        items[to] = items[from];
    }
    items.truncate(positions.len());
}
