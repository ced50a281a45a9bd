//! Finds the submissions that have ended, and has them resolved and written.

use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{mem, thread};

use ash::prelude::VkResult;
use ash::vk;
use gpulap_trace::record::{Submit, Untimed};

use crate::in_flight::InFlight;
use crate::overlap::Progress;
use crate::queue::Entry;
use crate::{TimedQueue, Timer};

/// How often a wait polls.
const POLL_INTERVAL: Duration = Duration::from_micros(200);

/// How long the collector waits for its own pass. One that takes longer is left for its next turn.
const PASS_PATIENCE: Duration = Duration::from_millis(5);

/// After a wait of the program's, the stamps of this many of a queue's latest submissions are polled.
const STAMPS_POLLED_AFTER_WAIT: usize = 8;

/// An entry that has left its queue.
struct Taken {
    queue: Arc<TimedQueue>,
    entry: Entry,
    has_finished: bool,
}

/// The entries that are about to be written.
#[derive(Default)]
pub(crate) struct Harvest {
    taken: Vec<Taken>,
    /// Whether a pass may be running on the spare queue. The entries then wait for it.
    has_pass: bool,
}

impl Harvest {
    fn finished(&mut self) -> Vec<&mut InFlight> {
        let finished = self.taken.iter_mut().filter(|taken| taken.has_finished);
        finished.filter_map(|taken| taken.entry.submission()).collect()
    }

    /// Gives up on the times that its pass was to fetch.
    fn lose_deferred(&mut self) {
        let runs = self.finished().into_iter().flat_map(|pending| &mut pending.runs);
        runs.filter(|run| run.is_deferred).for_each(|run| run.lose(Untimed::BadReading));
    }
}

impl Timer {
    /// Writes every submission that has ended. Returns whether any is left.
    ///
    /// Call it from one thread, often enough that results reach the disk promptly.
    pub fn collect(&self) -> bool {
        let harvest = &mut *self.harvest.lock();
        self.write_if_resolved(harvest, Duration::ZERO);
        let may_take = !harvest.has_pass;
        self.take_entries(harvest, may_take, self.is_lost());
        let has_taken = !harvest.taken.is_empty();
        if may_take {
            // SAFETY: no pass is running, and the harvest's lock keeps other threads out.
            match self.noting_loss(unsafe { self.start_pass(&mut harvest.finished()) }) {
                Ok(has_started) => harvest.has_pass = has_started,
                Err(_) => harvest.lose_deferred(),
            }
            self.write_if_resolved(harvest, PASS_PATIENCE);
        }
        let mut is_left = !harvest.taken.is_empty();
        self.for_each_queue(|queue| is_left |= !queue.entries.lock().is_empty());
        self.calibration.sample_driver_if_due(self, has_taken || is_left);
        is_left
    }

    /// Collects until nothing is left. Past `limit`, writes the rest without its times.
    pub fn drain(&self, limit: Duration) {
        let began = Instant::now();
        while self.collect() && began.elapsed() < limit {
            thread::sleep(POLL_INTERVAL);
        }
        let harvest = &mut *self.harvest.lock();
        self.take_entries(harvest, true, true);
        self.write_without_pass(harvest);
        self.calibration.sample_driver(self);
    }

    /// When the oldest submission that awaits collection was made. Call it from the thread that
    /// collects.
    pub fn oldest_pending_ns(&self) -> Option<u64> {
        let submitted_ns = |entry: &mut Entry| entry.submission().map(|it| it.submitted_ns);
        let queues = self.queues().into_iter();
        let queued = queues.filter_map(|it| it.entries.lock().iter_mut().find_map(submitted_ns));
        let taken = &mut self.harvest.lock().taken;
        taken.iter_mut().filter_map(|taken| submitted_ns(&mut taken.entry)).chain(queued).min()
    }

    /// Notes which submissions have ended. Call it after the program has waited, so that a later
    /// device loss is not blamed on them.
    pub fn note_progress(&self) {
        self.for_each_queue(|queue| {
            let _ = queue.signals.refresh(&self.gpu);
            let mut entries = queue.entries.lock();
            let latest = entries.iter_mut().rev().filter_map(Entry::submission);
            latest.take(STAMPS_POLLED_AFTER_WAIT).any(|it| it.poll_stamp(&self.gpu) == Ok(true));
        });
    }

    /// Writes the records of new submit calls. If it `may_take`, it also moves the entries that have
    /// ended into the harvest, and with `takes_all` the others too.
    fn take_entries(&self, harvest: &mut Harvest, may_take: bool, takes_all: bool) {
        let mut submits = Vec::<Submit>::new();
        for queue in self.queues() {
            // The entries are removed first, so that no submit call waits while they are examined.
            let mut entries = mem::take(&mut *queue.entries.lock());
            let newest_first = entries.iter_mut().rev().filter_map(Entry::submission);
            submits.extend(newest_first.map_while(|pending| pending.take_submit_record(&queue)));

            let has_finished = |entry: &mut Entry| {
                let Some(pending) = entry.submission() else { return true };
                self.noting_loss(pending.has_finished(&self.gpu)) == Ok(true)
            };
            let mut finished = 0;
            if takes_all {
                // A lost device may no longer tell, but all before a submission that ended have too.
                let has_work =
                    |entry: &mut Entry| entry.submission().is_some_and(|it| it.has_work());
                let last = entries.iter_mut().rposition(|it| has_work(it) && has_finished(it));
                finished = last.map_or(0, |last| last + 1);
            } else if may_take {
                finished = entries.iter_mut().map(has_finished).take_while(|&it| it).count();
            }
            let taken = if takes_all && may_take { entries.len() } else { finished };
            harvest.taken.extend(entries.drain(..taken).enumerate().map(|(position, entry)| {
                Taken { queue: Arc::clone(&queue), entry, has_finished: position < finished }
            }));

            let mut shared = queue.entries.lock();
            entries.append(&mut shared);
            *shared = entries;
        }
        submits.sort_by_key(|submit| submit.submission);
        submits.into_iter().for_each(|submit| self.producer.write_submit(submit));
    }

    /// Writes the harvest, unless its pass is still running after `patience`.
    fn write_if_resolved(&self, harvest: &mut Harvest, patience: Duration) {
        let began = Instant::now();
        while harvest.has_pass {
            match self.noting_loss(self.has_pass_finished()) {
                Ok(true) => harvest.has_pass = false,
                Ok(false) if began.elapsed() < patience => thread::sleep(POLL_INTERVAL),
                Ok(false) if !self.is_lost() => return,
                Ok(false) | Err(_) => return self.write_without_pass(harvest),
            }
        }
        harvest.taken.drain(..).for_each(|taken| self.write_entry(taken, false));
    }

    /// Writes the harvest without the times that a pass would have fetched.
    fn write_without_pass(&self, harvest: &mut Harvest) {
        harvest.lose_deferred();
        // The device may still run the pass, so nothing that it uses may return to a pool.
        let is_in_use = harvest.has_pass;
        harvest.has_pass &= !self.is_lost();
        harvest.taken.drain(..).for_each(|taken| self.write_entry(taken, is_in_use));
    }

    fn write_entry(&self, Taken { queue, entry, has_finished }: Taken, is_in_use: bool) {
        match entry {
            Entry::OpenLabel(text) => {
                self.producer.sink.queues(|encoder| encoder.open_label(queue.index, &text))
            }
            Entry::CloseLabel => {
                self.producer.sink.queues(|encoder| encoder.close_label(queue.index))
            }
            Entry::Submission(pending) if !pending.has_work() => {}
            Entry::Submission(mut pending) => {
                if let Some(Progress::Submitted(signal)) = pending.retire() {
                    pending.seen_ns = queue.signals.first_seen_ns(signal);
                }
                self.write_submission(&queue, &pending, &[], has_finished);
                // SAFETY: the fence is signalled, and its submission's state no longer refers to
                // it.
                let reset = |&fence| unsafe { self.gpu.device.reset_fences(&[fence]).is_ok() };
                if is_in_use || !(has_finished && pending.fence.as_deref().is_none_or(reset)) {
                    // The device may still write to the submission's memory.
                    self.abandoned.lock().push(*pending);
                }
            }
        }
    }

    fn noting_loss<T>(&self, result: VkResult<T>) -> VkResult<T> {
        if matches!(result, Err(vk::Result::ERROR_DEVICE_LOST)) {
            self.note_lost();
        }
        result
    }
}
