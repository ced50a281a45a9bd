//! Puts off what a change sets in motion until its thread holds no lock.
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
    /// It has no destructor, so that a handle can be dropped by another thread-local's.
    static DEFERRED: ManuallyDrop<RefCell<VecDeque<Deferred>>> =
        const { ManuallyDrop::new(RefCell::new(VecDeque::new())) };
}

/// Begin one before taking a lock. When the outermost ends, all that was put off runs.
pub(crate) struct Turn {
    outermost: bool,
    _on_this_thread: PhantomData<*const ()>,
}

impl Turn {
    pub fn begin() -> Self {
        Self { outermost: !ACTIVE.replace(true), _on_this_thread: PhantomData }
    }

    pub fn is_active() -> bool {
        ACTIVE.get()
    }

    pub fn wake(&self, waker: Waker) {
        DEFERRED.with(|deferred| deferred.borrow_mut().push_back(Deferred::Wake(waker)));
    }

    pub fn later(&self, work: impl FnOnce() + 'static) {
        DEFERRED.with(|deferred| deferred.borrow_mut().push_back(Deferred::Run(Box::new(work))));
    }

    /// Runs all that has been put off. A thread must do so before it blocks.
    pub fn settle() {
        let next = |deferred: &ManuallyDrop<RefCell<VecDeque<Deferred>>>| {
            let next = deferred.borrow_mut().pop_front();
            if next.is_none() {
                drop(deferred.take());
            }
            next
        };
        while let Some(deferred) = DEFERRED.with(next) {
            // A caller's waker or destructor may panic. That has been printed, and must neither
            // strand the rest nor end a thread of the runtime's.
            let _ = panic::catch_unwind(AssertUnwindSafe(|| match deferred {
                Deferred::Wake(waker) => waker.wake(),
                Deferred::Run(work) => work(),
            }));
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        if self.outermost {
            Self::settle();
            ACTIVE.set(false);
        }
    }
}
