//! Receives signals on the program's behalf, without changing anything that the program inherits.
//!
//! Signals are blocked and waited for, never handled, so their dispositions pass to the program
//! untouched. They stay blocked until we exit, so that a second Ctrl-C cannot prevent the report.

use std::mem::MaybeUninit;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};
use nix::libc;
use nix::sys::signal::{self, SigHandler, SigSet, SigmaskHow, Signal};

/// The signals that are meant for the program, though they are sent to us.
pub const RELAYED: [Signal; 6] = [
    Signal::SIGHUP,
    Signal::SIGINT,
    Signal::SIGQUIT,
    Signal::SIGTERM,
    Signal::SIGUSR1,
    Signal::SIGUSR2,
];

static STARTED_IGNORING_SIGPIPE: AtomicBool = AtomicBool::new(false);

/// Rust ignores SIGPIPE before `main`, so only a constructor can see what we inherited.
#[used]
// SAFETY: the entry is a C function that needs nothing of Rust's runtime.
#[cfg_attr(target_vendor = "apple", unsafe(link_section = "__DATA,__mod_init_func"))]
#[cfg_attr(not(target_vendor = "apple"), unsafe(link_section = ".init_array"))]
static NOTE_SIGPIPE: extern "C" fn() = {
    extern "C" fn note() {
        let mut action = MaybeUninit::uninit();
        // SAFETY: a null action changes nothing, and the old action is read only if it was written.
        let ignored = unsafe {
            libc::sigaction(libc::SIGPIPE, ptr::null(), action.as_mut_ptr()) == 0
                && action.assume_init().sa_sigaction == libc::SIG_IGN
        };
        STARTED_IGNORING_SIGPIPE.store(ignored, Ordering::Relaxed);
    }
    note
};

/// The signals that are blocked, and the state that this process inherited.
pub struct Signals {
    held: SigSet,
    inherited_mask: SigSet,
    started_ignoring_sigchld: bool,
}

impl Signals {
    /// Call this before any thread starts, so that all of them block the same signals.
    pub fn hold() -> Result<Self> {
        let held = SigSet::from_iter(RELAYED) | Signal::SIGCHLD;
        let inherited_mask =
            held.thread_swap_mask(SigmaskHow::SIG_BLOCK).context("cannot block signals")?;
        // While SIGCHLD is ignored, the kernel throws a child's exit status away.
        let started_ignoring_sigchld = set_ignored(Signal::SIGCHLD, false)?;
        Ok(Self { held, inherited_mask, started_ignoring_sigchld })
    }

    /// Makes `command` start with the mask and dispositions that we started with.
    pub fn restore_in(&self, command: &mut Command) {
        let Self { inherited_mask, started_ignoring_sigchld, .. } = *self;
        let restore = move || {
            set_ignored(Signal::SIGPIPE, STARTED_IGNORING_SIGPIPE.load(Ordering::Relaxed))?;
            set_ignored(Signal::SIGCHLD, started_ignoring_sigchld)?;
            Ok(inherited_mask.thread_set_mask()?)
        };
        // SAFETY: the closure makes only async-signal-safe calls, and does not allocate.
        unsafe { command.pre_exec(restore) };
    }

    /// Waits for one of [`RELAYED`], or SIGCHLD.
    pub fn next(&self) -> Result<Signal> {
        self.held.wait().context("cannot wait for signals")
    }
}

/// Waits for a blocked signal that asks this process to exit. Returns its name and number.
pub fn next_interruption() -> Option<(&'static str, u8)> {
    let ending = [Signal::SIGHUP, Signal::SIGINT, Signal::SIGQUIT, Signal::SIGTERM];
    SigSet::from_iter(ending).wait().ok().map(|signal| (signal.as_str(), signal as u8))
}

/// Ignores the signal or gives it its default action. Returns whether it was ignored before.
fn set_ignored(signal: Signal, ignored: bool) -> nix::Result<bool> {
    let disposition = if ignored { SigHandler::SigIgn } else { SigHandler::SigDfl };
    // SAFETY: neither disposition runs any code, and the previous one is never called.
    let previous = unsafe { signal::signal(signal, disposition) }?;
    Ok(matches!(previous, SigHandler::SigIgn))
}
