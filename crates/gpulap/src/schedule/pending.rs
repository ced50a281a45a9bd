//! A queue's pending operations, from their submission until they start.

use std::collections::VecDeque;
use std::mem;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak};
use std::task::{Wake, Waker};

use foldhash::HashMap;
use parking_lot::Mutex;

use super::in_flight::Points;
use super::{Job, Scheduler, Signal, Task};
use crate::memory::QueueRef;
use crate::sync::{DeferScope, Status, Timeline};
use crate::{Error, Result, Timepoint};

/// A queue's pending jobs. A job is *sequenced* once every signal that it waits for is queued, and
/// is *parked* until then. So a sequenced job never waits for a later one, on any queue.
pub(crate) struct PendingQueue {
    pub id: u64,
    /// Counts the jobs that have ended.
    pub timeline: Arc<Timeline>,
    scheduler: Arc<Scheduler>,
    /// The hardware queue that runs an empty job which must wait for several others.
    hardware_queue: usize,
    /// The number of jobs that may hold buffers but have not been submitted yet.
    preparing: AtomicUsize,
    state: Mutex<State>,
    advance: Waker,
}

#[derive(Default)]
struct State {
    /// The number of jobs that have been sequenced.
    sequenced: u64,
    /// The sequenced jobs that have not started.
    waiting: VecDeque<Box<Job>>,
    parked: HashMap<u64, (Box<Job>, Waker)>,
    last_parked: u64,
    /// Runs when the last job has ended. It is set when the queue is closed.
    on_closed: Option<Box<dyn FnOnce() + Send>>,
}

/// A guard that lives from before a job acquires its buffers until it has been submitted.
pub(crate) struct Preparing<'a>(&'a AtomicUsize);

impl Drop for Preparing<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

/// Rechecks the parked job with this key, if there is a key, and then the first sequenced job.
struct QueueWaker {
    queue: Weak<PendingQueue>,
    parked: Option<u64>,
}

impl Wake for QueueWaker {
    fn wake(self: Arc<Self>) {
        if let Some(queue) = self.queue.upgrade() {
            let scope = &DeferScope::begin();
            let mut state = queue.state.lock();
            if let Some(key) = self.parked {
                queue.try_unpark(&mut state, key, scope);
            }
            queue.advance(&mut state, scope);
            drop(state);
        }
    }
}

impl PendingQueue {
    pub fn open(scheduler: &Arc<Scheduler>, hardware_queue: usize) -> Arc<Self> {
        let queue = Arc::new_cyclic(|queue| Self {
            id: crate::unique_id(),
            timeline: Arc::default(),
            scheduler: Arc::clone(scheduler),
            hardware_queue,
            preparing: AtomicUsize::new(0),
            state: Mutex::default(),
            advance: Arc::new(QueueWaker { queue: queue.clone(), parked: None }).into(),
        });
        scheduler.queues.lock().insert(queue.id, Arc::clone(&queue));
        queue
    }

    pub fn queue_ref(&self) -> QueueRef<'_> {
        QueueRef { id: self.id, timeline: &self.timeline }
    }

    pub fn prepare(&self) -> Preparing<'_> {
        self.preparing.fetch_add(1, SeqCst);
        Preparing(&self.preparing)
    }

    /// Adds a job, and returns the timepoint at which it ends.
    pub fn submit(self: &Arc<Self>, mut job: Box<Job>, scope: &DeferScope) -> Timepoint {
        let mut state = self.state.lock();
        let end = if job.waits.iter().any(|wait| matches!(wait.status(), Status::Unknown)) {
            let end = Timepoint { timeline: Arc::default(), value: 1 };
            job.signals.push(Signal { timepoint: end.clone(), _semaphore: None });
            state.last_parked += 1;
            let key = state.last_parked;
            let waker = QueueWaker { queue: Arc::downgrade(self), parked: Some(key) };
            state.parked.insert(key, (job, Arc::new(waker).into()));
            self.try_unpark(&mut state, key, scope);
            end
        } else {
            self.sequence(&mut state, job, scope);
            self.after(state.sequenced)
        };
        self.advance(&mut state, scope);
        end
    }

    /// Returns the end of the last sequenced job.
    pub fn tail(&self) -> Timepoint {
        self.after(self.state.lock().sequenced)
    }

    /// Returns the tail, unless a job that has acquired a buffer is not sequenced yet.
    pub fn tail_if_all_sequenced(&self) -> Option<Timepoint> {
        let state = self.state.lock();
        (self.preparing.load(SeqCst) == 0 && state.parked.is_empty())
            .then(|| self.after(state.sequenced))
    }

    /// Closes the queue. `on_closed` runs when the last job has ended.
    pub fn close(&self, on_closed: impl FnOnce() + Send + 'static) {
        let scope = &DeferScope::begin();
        let mut state = self.state.lock();
        state.on_closed = Some(Box::new(on_closed));
        self.advance(&mut state, scope);
        drop(state);
    }

    /// Fails the parked jobs and, if the device is lost, the sequenced ones too.
    pub(super) fn cancel(&self, cause: &Error) {
        let scope = &DeferScope::begin();
        let mut state = self.state.lock();
        state.parked.drain().for_each(|(_, (job, _))| job.end(Err(cause.clone()), scope));
        self.advance(&mut state, scope);
        drop(state);
    }

    fn after(&self, jobs: u64) -> Timepoint {
        Timepoint { timeline: Arc::clone(&self.timeline), value: jobs }
    }

    /// Sequences a parked job, if all its signals are queued now or it is bound to fail.
    fn try_unpark(&self, state: &mut State, key: u64, scope: &DeferScope) {
        let Some((job, waker)) = state.parked.get(&key) else { return };
        let mut unknown = false;
        let mut failed = self.scheduler.lost().is_some();
        for Timepoint { timeline, value } in &job.waits {
            match timeline.listen(*value, waker, |_| false) {
                Status::Unknown => unknown = true,
                Status::Ended(Err(_)) => failed = true,
                _ => {}
            }
        }
        if (failed || !unknown)
            && let Some((job, waker)) = state.parked.remove(&key)
        {
            job.waits.iter().for_each(|wait| wait.timeline.unlisten(wait.value, &waker));
            self.sequence(state, job, scope);
        }
    }

    fn sequence(&self, state: &mut State, mut job: Box<Job>, scope: &DeferScope) {
        job.waits.push(self.after(state.sequenced));
        state.sequenced += 1;
        job.signals.push(Signal { timepoint: self.after(state.sequenced), _semaphore: None });
        for Signal { timepoint, .. } in &job.signals {
            timepoint.timeline.mark_queued(timepoint.value, scope);
        }
        state.waiting.push_back(job);
    }

    /// Starts jobs in order, until one is not ready.
    fn advance(&self, state: &mut State, scope: &DeferScope) {
        while let Some(readiness) = state.waiting.front_mut().and_then(|job| self.check_ready(job))
        {
            let Some(job) = state.waiting.pop_front() else { break };
            match readiness {
                Ok(waits) => {
                    if let Some(rejected) = self.start(job, waits, scope) {
                        state.waiting.push_front(rejected);
                    }
                }
                Err(cause) => job.end(Err(cause), scope),
            }
        }
        if state.on_closed.is_some() && state.waiting.is_empty() && state.parked.is_empty() {
            let has_ended = self.has_ended(&self.after(state.sequenced));
            if let Some(on_closed) = state.on_closed.take_if(|_| has_ended) {
                let scheduler = Arc::clone(&self.scheduler);
                let id = self.id;
                scope.defer(move || {
                    on_closed();
                    let _queue = scheduler.queues.lock().remove(&id);
                    scheduler.queue_ended.notify_all();
                });
            }
        }
    }

    /// Returns what the device must wait for, or why the job fails. `None` means not ready yet.
    fn check_ready(&self, job: &mut Job) -> Option<Result<Points>> {
        if let Some(cause) = self.scheduler.lost() {
            return Some(Err(cause.clone()));
        }
        let on_device = matches!(job.task, Task::Nothing | Task::Device(_));
        let mut points = Points::new();
        let mut blocked = false;
        let mut failure =
            if let Task::Refused(cause) = &job.task { Some(cause.clone()) } else { None };
        for Timepoint { timeline, value } in &job.waits {
            let mut point = None;
            let status = timeline.listen(*value, &self.advance, |status| {
                if let (true, Status::InFlight(signal)) = (on_device, status) {
                    point = self.scheduler.translate(signal);
                }
                point.is_some()
            });
            match (status, point) {
                (Status::Ended(outcome), _) => failure = failure.or(outcome.err()),
                (_, Some(point)) => points.push(point),
                (Status::InFlight(signal), None) => {
                    signal.wake_watcher();
                    blocked = true;
                }
                (Status::Queued | Status::Unknown, None) => blocked = true,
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

    /// Whether a timepoint has ended. If it has not, the queue is woken when its status changes.
    fn has_ended(&self, timepoint: &Timepoint) -> bool {
        let status = timepoint.timeline.listen(timepoint.value, &self.advance, |_| false);
        if let Status::InFlight(signal) = &status {
            signal.wake_watcher();
        }
        matches!(status, Status::Ended(_))
    }

    /// Starts a job. One that the driver rejects is returned, to fail after the earlier jobs end.
    fn start(&self, mut job: Box<Job>, waits: Points, scope: &DeferScope) -> Option<Box<Job>> {
        match mem::take(&mut job.task) {
            Task::Host(work) => {
                self.scheduler.workers.run(work, job);
                None
            }
            Task::Nothing if waits.is_empty() => {
                job.end(Ok(()), scope);
                None
            }
            task => {
                job.task = task;
                self.scheduler.launch(job, waits, self.hardware_queue, scope)
            }
        }
    }
}
