//! One queue's operations, until they start.

use std::collections::VecDeque;
use std::mem;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak};
use std::task::{Wake, Waker};

use foldhash::HashMap;
use parking_lot::Mutex;

use super::flights::Points;
use super::{Job, Scheduler, Signal, Task};
use crate::memory::QueueRef;
use crate::sync::{Status, Timeline, Turn};
use crate::{Error, Result, Timepoint};

/// A queue's jobs. Each gets its *place* once all that it waits for has been announced, and is set
/// aside until then. So no job in a place ever waits for one that came later, on any queue.
pub(crate) struct Order {
    pub id: u64,
    /// Counts the jobs that have ended.
    pub timeline: Arc<Timeline>,
    scheduler: Arc<Scheduler>,
    /// Where a job that does nothing goes, if it must wait for several hardware queues.
    hardware_queue: usize,
    /// Jobs that may hold buffers, but have not been submitted yet.
    preparing: AtomicUsize,
    state: Mutex<State>,
    advance: Waker,
}

#[derive(Default)]
struct State {
    /// How many jobs have been given a place.
    placed: u64,
    /// Those of them that have not started.
    waiting: VecDeque<Job>,
    aside: HashMap<u64, (Job, Waker)>,
    last_aside: u64,
    /// Present from the queue's closing until its last job has ended.
    farewell: Option<Box<dyn FnOnce() + Send>>,
}

/// Lasts from before a job takes its buffers until it has been submitted.
pub(crate) struct Preparing<'a>(&'a AtomicUsize);

impl Drop for Preparing<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

/// Looks again at a job that has been set aside or, with no key, at the first in place.
struct Reminder {
    order: Weak<Order>,
    aside: Option<u64>,
}

impl Wake for Reminder {
    fn wake(self: Arc<Self>) {
        if let Some(order) = self.order.upgrade() {
            let (turn, mut state) = (&Turn::begin(), order.state.lock());
            if let Some(key) = self.aside {
                order.review(&mut state, key, turn);
            }
            order.advance(&mut state, turn);
            drop(state);
        }
    }
}

impl Order {
    pub fn open(scheduler: &Arc<Scheduler>, hardware_queue: usize) -> Arc<Self> {
        let order = Arc::new_cyclic(|order| Self {
            id: crate::unique_id(),
            timeline: Arc::default(),
            scheduler: Arc::clone(scheduler),
            hardware_queue,
            preparing: AtomicUsize::new(0),
            state: Mutex::default(),
            advance: Arc::new(Reminder { order: order.clone(), aside: None }).into(),
        });
        scheduler.orders.lock().insert(order.id, Arc::clone(&order));
        order
    }

    pub fn queue_ref(&self) -> QueueRef<'_> {
        QueueRef { id: self.id, timeline: &self.timeline }
    }

    pub fn prepare(&self) -> Preparing<'_> {
        self.preparing.fetch_add(1, SeqCst);
        Preparing(&self.preparing)
    }

    /// Returns the job's end.
    pub fn submit(self: &Arc<Self>, mut job: Job, turn: &Turn) -> Timepoint {
        let mut state = self.state.lock();
        let end = if job.waits.iter().any(|wait| matches!(wait.status(), Status::Unknown)) {
            let end = Timepoint { timeline: Arc::default(), value: 1 };
            job.signals.push(Signal { timepoint: end.clone(), _semaphore: None });
            state.last_aside += 1;
            let key = state.last_aside;
            let reminder = Reminder { order: Arc::downgrade(self), aside: Some(key) };
            state.aside.insert(key, (job, Arc::new(reminder).into()));
            self.review(&mut state, key, turn);
            end
        } else {
            self.place(&mut state, job, turn);
            self.after(state.placed)
        };
        self.advance(&mut state, turn);
        end
    }

    /// The end of the last job that has a place.
    pub fn tail(&self) -> Timepoint {
        self.after(self.state.lock().placed)
    }

    /// The tail, if it follows every job that has taken a buffer for this queue.
    pub fn tail_of_everything(&self) -> Option<Timepoint> {
        let state = self.state.lock();
        (self.preparing.load(SeqCst) == 0 && state.aside.is_empty())
            .then(|| self.after(state.placed))
    }

    /// Takes no more jobs. `farewell` runs when the last has ended.
    pub fn close(&self, farewell: impl FnOnce() + Send + 'static) {
        let (turn, mut state) = (&Turn::begin(), self.state.lock());
        state.farewell = Some(Box::new(farewell));
        self.advance(&mut state, turn);
        drop(state);
    }

    /// Fails the jobs that have been set aside and, if the device is lost, those in place too.
    pub(super) fn cancel(&self, cause: &Error) {
        let (turn, mut state) = (&Turn::begin(), self.state.lock());
        state.aside.drain().for_each(|(_, (job, _))| job.end(Err(cause.clone()), turn));
        self.advance(&mut state, turn);
        drop(state);
    }

    fn after(&self, jobs: u64) -> Timepoint {
        Timepoint { timeline: Arc::clone(&self.timeline), value: jobs }
    }

    /// Gives a job that was set aside its place, if it can have one now or is bound to fail.
    fn review(&self, state: &mut State, key: u64, turn: &Turn) {
        let Some((job, reminder)) = state.aside.get(&key) else { return };
        let (mut unknown, mut failed) = (false, self.scheduler.lost().is_some());
        for Timepoint { timeline, value } in &job.waits {
            match timeline.listen(*value, reminder, |_| false) {
                Status::Unknown => unknown = true,
                Status::Ended(Err(_)) => failed = true,
                _ => {}
            }
        }
        if (failed || !unknown)
            && let Some((job, reminder)) = state.aside.remove(&key)
        {
            job.waits.iter().for_each(|wait| wait.timeline.forget(wait.value, &reminder));
            self.place(state, job, turn);
        }
    }

    fn place(&self, state: &mut State, mut job: Job, turn: &Turn) {
        job.waits.push(self.after(state.placed));
        state.placed += 1;
        job.signals.push(Signal { timepoint: self.after(state.placed), _semaphore: None });
        for Signal { timepoint, .. } in &job.signals {
            timepoint.timeline.announce(timepoint.value, turn);
        }
        state.waiting.push_back(job);
    }

    /// Starts jobs for as long as the first can start.
    fn advance(&self, state: &mut State, turn: &Turn) {
        while let Some(verdict) = state.waiting.front_mut().and_then(|job| self.examine(job)) {
            let Some(job) = state.waiting.pop_front() else { break };
            match verdict {
                Ok(waits) => {
                    self.start(job, waits, turn).map_or((), |it| state.waiting.push_front(it))
                }
                Err(cause) => job.end(Err(cause), turn),
            }
        }
        if state.farewell.is_some() && state.waiting.is_empty() && state.aside.is_empty() {
            let has_ended = self.has_ended(&self.after(state.placed));
            if let Some(farewell) = state.farewell.take_if(|_| has_ended) {
                let (scheduler, id) = (Arc::clone(&self.scheduler), self.id);
                turn.later(move || {
                    farewell();
                    let _order = scheduler.orders.lock().remove(&id);
                    scheduler.order_ended.notify_all();
                });
            }
        }
    }

    /// What the device must wait for, or why the job fails. With `None`, it is looked at again.
    fn examine(&self, job: &mut Job) -> Option<Result<Points>> {
        if let Some(cause) = self.scheduler.lost() {
            return Some(Err(cause.clone()));
        }
        let on_device = matches!(job.task, Task::Nothing | Task::Device(_));
        let (mut points, mut blocked) = (Points::new(), false);
        let mut failure =
            if let Task::Refused(cause) = &job.task { Some(cause.clone()) } else { None };
        for Timepoint { timeline, value } in &job.waits {
            let mut point = None;
            let status = timeline.listen(*value, &self.advance, |status| {
                if let (true, Status::Promised(promise)) = (on_device, status) {
                    point = self.scheduler.translate(promise);
                }
                point.is_some()
            });
            match (status, point) {
                (Status::Ended(outcome), _) => failure = failure.or(outcome.err()),
                (_, Some(point)) => points.push(point),
                (Status::Promised(promise), None) => {
                    promise.wake_watcher();
                    blocked = true;
                }
                (Status::Announced | Status::Unknown, None) => blocked = true,
            }
        }
        match failure {
            // Failing the queue any sooner would fail the earlier jobs that are still running.
            Some(cause) => {
                job.waits.last().is_none_or(|it| self.has_ended(it)).then_some(Err(cause))
            }
            None if blocked => None,
            None => job.uses.iter_mut().all(|it| it.start(&self.advance)).then_some(Ok(points)),
        }
    }

    /// If not, the queue is looked at again when that changes.
    fn has_ended(&self, timepoint: &Timepoint) -> bool {
        let status = timepoint.timeline.listen(timepoint.value, &self.advance, |_| false);
        if let Status::Promised(promise) = &status {
            promise.wake_watcher();
        }
        matches!(status, Status::Ended(_))
    }

    /// Returns the job if it has been refused.
    fn start(&self, mut job: Job, waits: Points, turn: &Turn) -> Option<Job> {
        match mem::take(&mut job.task) {
            Task::Host(work) => {
                self.scheduler.workers.run(work, job);
                None
            }
            Task::Nothing if waits.is_empty() => {
                job.end(Ok(()), turn);
                None
            }
            task => self.scheduler.launch(Job { task, ..job }, waits, self.hardware_queue, turn),
        }
    }
}
