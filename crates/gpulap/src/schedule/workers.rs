//! The threads that run host functions and file transfers.
//!
//! One job may wait for another, so a fixed pool could deadlock. There is a thread for each running
//! job instead, which is at most one for each queue.

use std::any::Any;
use std::cell::Cell;
use std::collections::VecDeque;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::Job;
use crate::sync::DeferScope;
use crate::{Error, Result};

/// A thread ends after this long without work.
const IDLE_TIMEOUT: Duration = Duration::from_secs(5);

type Work = Box<dyn FnOnce() -> Result<()> + Send>;

thread_local! {
    static IS_WORKER: Cell<bool> = const { Cell::new(false) };
}

pub(super) fn is_worker() -> bool {
    IS_WORKER.get()
}

#[derive(Default)]
pub(super) struct Workers(Arc<Shared>);

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    jobs: VecDeque<(Work, Box<Job>)>,
    idle: usize,
    threads: Vec<JoinHandle<()>>,
    closing: bool,
}

impl Workers {
    /// Runs `work` on a thread, and ends `job` with its result.
    pub fn run(&self, work: Work, job: Box<Job>) {
        let mut state = self.0.state.lock();
        if state.idle <= state.jobs.len() {
            let shared = Arc::clone(&self.0);
            let builder = thread::Builder::new();
            state.threads.retain(|thread| !thread.is_finished());
            match builder.name("gpulap-host".into()).spawn(move || shared.serve()) {
                Ok(thread) => {
                    state.threads.push(thread);
                    state.idle += 1;
                }
                Err(cause) => {
                    let cause = Error::io("start a thread", cause);
                    return DeferScope::begin().defer(move || {
                        drop(work);
                        job.end(Err(cause), &DeferScope::begin());
                    });
                }
            }
        }
        state.jobs.push_back((work, job));
        self.0.changed.notify_one();
    }

    pub fn join(&self) {
        let mut state = self.0.state.lock();
        state.closing = true;
        let threads = std::mem::take(&mut state.threads);
        drop(state);
        self.0.changed.notify_all();
        threads.into_iter().for_each(|thread| drop(thread.join()));
    }
}

impl Shared {
    fn serve(&self) {
        IS_WORKER.set(true);
        let mut state = self.state.lock();
        loop {
            if let Some((work, job)) = state.jobs.pop_front() {
                state.idle -= 1;
                let outcome =
                    MutexGuard::unlocked(&mut state, || catch_panic("a host function", work));
                // Count the thread as idle first, so that the queue's next job can reuse it.
                state.idle += 1;
                MutexGuard::unlocked(&mut state, || job.end(outcome, &DeferScope::begin()));
            } else if state.closing
                || self.changed.wait_for(&mut state, IDLE_TIMEOUT).timed_out()
                    && state.jobs.is_empty()
            {
                state.idle -= 1;
                return;
            }
        }
    }
}

/// Runs the caller's code, and turns its panic into an error.
pub(crate) fn catch_panic(what: &str, work: impl FnOnce() -> Result<()>) -> Result<()> {
    panic::catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|panic| Err(error!(Other, "{what} panicked: {}", message(&*panic))))
}

fn message(panic: &(dyn Any + Send)) -> &str {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message")
}
