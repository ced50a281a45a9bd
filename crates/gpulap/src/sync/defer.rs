//! Defers the effects of a signal until its thread holds no lock.
//!
//! One signal may release an operation that signals another, and so on across queues and devices.
//! Running those one after another keeps locks from nesting and the stack from growing.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::panic::{self, AssertUnwindSafe};
use std::task::Waker;

enum Deferred {
    Wake(Waker),
    Run(Box<dyn FnOnce()>),
}

thread_local! {
    static ACTIVE: Cell<bool> = const { Cell::new(false) };
    /// This has no destructor, so that another thread-local's destructor can still drop a handle.
    static DEFERRED: ManuallyDrop<RefCell<VecDeque<Deferred>>> =
        const { ManuallyDrop::new(RefCell::new(VecDeque::new())) };
}

/// Begin a scope before taking a lock. The deferred work runs when the outermost scope ends.
pub(crate) struct DeferScope {
    outermost: bool,
    _on_this_thread: PhantomData<*const ()>,
}

impl DeferScope {
    pub fn begin() -> Self {
        Self { outermost: !ACTIVE.replace(true), _on_this_thread: PhantomData }
    }

    pub fn is_active() -> bool {
        ACTIVE.get()
    }

    pub fn wake(&self, waker: Waker) {
        DEFERRED.with(|deferred| deferred.borrow_mut().push_back(Deferred::Wake(waker)));
    }

    pub fn defer(&self, work: impl FnOnce() + 'static) {
        DEFERRED.with(|deferred| deferred.borrow_mut().push_back(Deferred::Run(Box::new(work))));
    }

    /// Runs all deferred work. A thread must do so before it blocks.
    pub fn run_deferred() {
        let next = |deferred: &ManuallyDrop<RefCell<VecDeque<Deferred>>>| {
            let next = deferred.borrow_mut().pop_front();
            if next.is_none() {
                drop(deferred.take());
            }
            next
        };
        while let Some(deferred) = DEFERRED.with(next) {
            // A caller's waker or destructor may panic. The panic has been printed, and must
            // neither skip the remaining work nor end one of the runtime's threads.
            let _ = panic::catch_unwind(AssertUnwindSafe(|| match deferred {
                Deferred::Wake(waker) => waker.wake(),
                Deferred::Run(work) => work(),
            }));
        }
    }
}

impl Drop for DeferScope {
    fn drop(&mut self) {
        if self.outermost {
            Self::run_deferred();
            ACTIVE.set(false);
        }
    }
}
