//! Answers the program's questions about the times of its own signals.
//!
//! The runtime keeps a command's times in its completion signal. Where ours took the place of the
//! program's, a program that times itself, as HIP events do, must be answered from here.

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::Ticks;
use crate::runtime::{SUCCESS, Signal, Status};

#[derive(Clone, Copy, PartialEq)]
enum Times {
    /// They are, or will be, in this signal of ours.
    In(Signal),
    Read(Ticks),
}

/// It has at most one entry for each live signal of the program's.
#[derive(Default)]
pub(crate) struct ProgramTimes(Mutex<HashMap<Signal, Times>>);

impl ProgramTimes {
    pub(crate) fn substitute(&self, theirs: Signal, ours: Signal) {
        self.0.lock().insert(theirs, Times::In(ours));
    }

    /// Must be called before `ours` is used again or destroyed.
    pub(crate) fn settle(&self, theirs: Signal, ours: Signal, ticks: Option<Ticks>) {
        let mut all = self.0.lock();
        // The program may have given its signal to a later command since.
        if all.get(&theirs) == Some(&Times::In(ours)) {
            match ticks {
                Some(ticks) => all.insert(theirs, Times::Read(ticks)),
                None => all.remove(&theirs),
            };
        }
    }

    /// The signal is gone, or will get times of its own.
    pub(crate) fn forget(&self, theirs: Option<Signal>) {
        theirs.inspect(|theirs| _ = self.0.lock().remove(theirs));
    }

    /// Answers the program. `read` has the runtime write a signal's times to the same place.
    pub(crate) fn answer(
        &self,
        theirs: Option<Signal>,
        out: Option<&mut [u64; 2]>,
        read: impl FnOnce(Option<Signal>, *mut [u64; 2]) -> Status,
    ) -> Status {
        // Held throughout, so that our signal is not reused meanwhile. Reading does not wait.
        let all = self.0.lock();
        match (theirs.and_then(|theirs| all.get(&theirs)), out) {
            (_, None) => read(theirs, std::ptr::null_mut()),
            (None, Some(out)) => read(theirs, out),
            (Some(&Times::In(ours)), Some(out)) => read(Some(ours), out),
            (Some(&Times::Read(Ticks { start, end })), Some(out)) => {
                *out = [start, end];
                SUCCESS
            }
        }
    }
}
