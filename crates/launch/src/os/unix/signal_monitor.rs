//! Distinguishes a signal that was sent to us alone from one that was sent to our process group.
//!
//! The program shares our group, so that job control and the terminal treat it as they always do.
//! It gets Ctrl-C and `kill -- -GROUP` by itself, and must get `kill PID` from us, but a signal
//! does not say how it was sent. So a third process in the group, the signal monitor, reports the
//! signals that it gets.

use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{self, Child, Command, Stdio};
use std::time::Duration;
use std::{env, thread};

use nix::sys::signal::{SigSet, Signal};

use super::signals::RELAYED;

/// The monitor's process name. It is not `gpulap`, so that `pkill gpulap` reaches us alone.
const NAME: &str = "signal-monitor";

/// How long a report may take, and so how long a signal that we pass on is delayed.
const REPORT_TIMEOUT: Duration = Duration::from_millis(200);

/// If this process was started as the monitor, writes the number of each signal that it gets until
/// its parent is gone, and exits. It inherits the signals blocked.
pub fn serve_if_signal_monitor() {
    if env::args_os().next().is_none_or(|name| name != NAME) {
        return;
    }
    thread::spawn(|| {
        let mut parent = io::stdout();
        while let Ok(signal) = SigSet::from_iter(RELAYED).wait() {
            let _ = parent.write_all(&[signal as u8]).and_then(|()| parent.flush());
        }
    });
    let _ = io::copy(&mut io::stdin(), &mut io::sink());
    process::exit(0)
}

/// The parent's handle to the monitor process.
pub struct SignalMonitor {
    process: Child,
    reports: UnixStream,
    /// Reports that came ahead of our own copy of their signal.
    early: SigSet,
}

impl SignalMonitor {
    /// The caller must have blocked [`RELAYED`].
    pub fn start(helper: &Path) -> io::Result<Self> {
        let (reports, theirs) = UnixStream::pair()?;
        reports.set_read_timeout(Some(REPORT_TIMEOUT))?;
        let theirs = OwnedFd::from(theirs);
        let mut command = Command::new(helper);
        command.arg0(NAME).stdin(theirs.try_clone()?).stdout(theirs).stderr(Stdio::null());
        Ok(Self { process: command.spawn()?, reports, early: SigSet::empty() })
    }

    /// Whether the signal that we have just received also reached the monitor.
    pub fn also_got(&mut self, signal: Signal) -> bool {
        let mut number = [0];
        while !self.early.contains(signal) && self.reports.read_exact(&mut number).is_ok() {
            self.early.extend(Signal::try_from(i32::from(number[0])));
        }
        let got = self.early.contains(signal);
        self.early.remove(signal);
        got
    }
}

impl Drop for SignalMonitor {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
