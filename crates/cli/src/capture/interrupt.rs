//! Lets a signal end gpulap once the program has ended, and leaves nothing behind.

use std::thread;

use nix::sys::signal::{SigSet, Signal};

use super::SIGNALLED;
use super::output::Staging;
use crate::console;

const ENDING: [Signal; 4] = [Signal::SIGHUP, Signal::SIGINT, Signal::SIGQUIT, Signal::SIGTERM];

/// They are still blocked, and replaying a large capture can take long.
pub fn allow(staging: Staging) {
    let watch = move || {
        if let Ok(signal) = SigSet::from_iter(ENDING).wait() {
            let _held = staging.abandon();
            console::say(&format!("{signal} came before the capture was finished"));
            // SAFETY: it only ends the process. Exit handlers could race with the other thread.
            unsafe { nix::libc::_exit(i32::from(SIGNALLED) + signal as i32) }
        }
    };
    let _ = thread::Builder::new().spawn(watch);
}
