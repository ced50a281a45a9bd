//! Runs the program, and passes signals on to it.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command};

use anyhow::{Context, Result};
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getpgid, getpgrp};

use super::signal_monitor::SignalMonitor;
use super::signals::Signals;
use crate::Caller;

/// A shell reports death by a signal as this plus the signal's number.
const SIGNALLED: i32 = 128;

pub struct Program {
    process: Child,
    /// `None` if no signals are passed on.
    signals: Option<Signals>,
    /// Without a monitor, a signal may reach the program twice, but none is lost.
    monitor: Option<SignalMonitor>,
}

impl Program {
    pub fn start(
        command: &mut Command,
        signals: Option<Signals>,
        caller: &Caller,
    ) -> io::Result<Self> {
        if let Some(signals) = &signals {
            signals.restore_in(command);
        }
        let process = command.spawn()?;
        // If the monitor started first, it could report a group signal that the program missed.
        let monitor = signals.as_ref().and_then(|_| SignalMonitor::start(&caller.helper).ok());
        Ok(Self { process, signals, monitor })
    }

    /// Waits for the program, but not for its children. Returns its status as a shell would.
    pub fn wait(mut self, caller: &Caller) -> Result<u32> {
        if let Some(signals) = self.signals.take() {
            while self.process.try_wait().context("cannot wait for the program")?.is_none() {
                match signals.next()? {
                    Signal::SIGCHLD => {}
                    signal => self.relay(signal),
                }
            }
        }
        let status = self.process.wait().context("cannot wait for the program")?;
        if let Some(number) = status.signal() {
            let name = Signal::try_from(number)
                .map_or_else(|_| format!("signal {number}"), |s| s.to_string());
            caller.say(&format!("the program was ended by {name}"));
            return Ok((SIGNALLED + number) as u32);
        }
        Ok(status.code().unwrap_or_default() as u32)
    }

    fn relay(&mut self, signal: Signal) {
        // The program has not been reaped, so its process id cannot have been reused.
        let pid = Pid::from_raw(self.process.id() as i32);
        let sent_to_group = self.monitor.as_mut().is_some_and(|monitor| monitor.also_got(signal));
        if !sent_to_group || getpgid(Some(pid)) != Ok(getpgrp()) {
            let _ = kill(pid, signal);
        }
    }
}
