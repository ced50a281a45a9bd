//! The call stack of a thread that launches work, or that waits in the driver.
//!
//! A thread reads only its own frames, which cannot change while it is inside a call to us. So this
//! needs neither Python's global lock nor any privilege.

#[cfg_attr(
    not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))),
    path = "unsupported.rs"
)]
mod walker;

use std::cell::Cell;

use gpulap_producer::{Session, guard};
use gpulap_trace::host::now_ns;
use gpulap_trace::record::{Families, Wait, WaitReason};

use self::walker::Walker;

/// A call that only may hold its thread up is recorded if it has taken this long.
const NOTABLE_WAIT_NS: u64 = 20_000;

thread_local! {
    /// Many runtimes have a thread that only waits for the device, and holds no work up.
    static HAS_SUBMITTED: Cell<bool> = const { Cell::new(false) };
}

/// Takes the stacks that a session's options ask for.
#[derive(Clone, Copy)]
pub struct Stacks {
    session: &'static Session,
    /// `None` if there is nothing to take, as in a program without Python by default.
    walker: Option<Walker>,
}

impl Stacks {
    /// Looks for an interpreter, and warns if it cannot give the stacks that are wanted.
    pub fn new(session: &'static Session) -> Self {
        Self { session, walker: Walker::new(session) }
    }

    /// Returns the number of this thread's stack in the recording, or 0 if it has none.
    #[inline]
    pub fn current(&self) -> u32 {
        match &self.walker {
            Some(walker) if !self.session.sink.is_stopped() => walker.walk(self.session),
            _ => 0,
        }
    }

    /// Like [`Self::current`], with native frames if the program has no Python. A capture takes few
    /// stacks, so their cost does not matter.
    pub fn current_for_capture(&self) -> u32 {
        self.walker.or_else(Walker::native).map_or(0, |walker| walker.walk(self.session))
    }

    /// The name of the innermost Python function on this thread.
    pub fn python_caller(&self) -> Option<String> {
        self.walker?.python_caller()
    }

    /// Notes that this thread submits work, so that its waits for the device count from now on.
    #[inline]
    pub fn note_submit() {
        HAS_SUBMITTED.set(true);
    }

    /// Makes a call to the driver, and records it [as a wait](Self::note_wait).
    pub fn waiting<T>(&self, reason: WaitReason, function: &str, call: impl FnOnce() -> T) -> T {
        let began_ns = now_ns();
        let result = call();
        guard(|| self.note_wait(reason, function, began_ns, false));
        result
    }

    /// Records a call of this thread's that is about to return, if it took long or has
    /// synchronized with the device.
    pub fn note_wait(
        &self,
        reason: WaitReason,
        function: &str,
        at_ns: u64,
        has_synchronized: bool,
    ) {
        let duration_ns = now_ns().saturating_sub(at_ns);
        if (has_synchronized || duration_ns >= NOTABLE_WAIT_NS)
            && (reason != WaitReason::Synchronize || HAS_SUBMITTED.get())
            && self.session.records(Families::QUEUE)
            && self.session.is_recording()
        {
            self.session.sink.host(&Wait {
                at_ns,
                duration_ns,
                reason: reason.into(),
                function: function.into(),
                stack: self.current(),
            });
        }
    }
}
