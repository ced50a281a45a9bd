//! Limits a recording to a part of the program's run.

use std::time::Duration;

use gpulap_trace::host::unix_ns;
use gpulap_trace::period::Period;

/// When to record, counted from the program's start.
#[derive(Clone, Copy, Default)]
pub struct Bounds {
    /// Work that is submitted earlier than this is left out.
    pub delay: Option<Duration>,
    /// Recording stops this long after the delay. The program runs on.
    pub duration: Option<Duration>,
    /// Nothing is recorded until the recording is [resumed](crate::switch).
    pub starts_paused: bool,
}

impl Bounds {
    /// The bounds on the wall clock, for a program that starts now.
    pub(super) fn period(self) -> Period {
        let now_ns = unix_ns();
        let at = |time| later_by(now_ns, time);
        Period { from_ns: self.delay.map(at), until_ns: self.end().map(at) }
    }

    /// How long after the program's start the recording ends.
    pub fn end(self) -> Option<Duration> {
        Some(self.duration?.saturating_add(self.delay.unwrap_or_default()))
    }

    /// Explains how the bounds may have caused an empty recording. Returns `None` without bounds.
    pub fn explanation(self) -> Option<String> {
        if self.starts_paused {
            return Some(
                "with --paused, only work that follows `gpulap resume` is recorded".into(),
            );
        }
        let from = self.delay.unwrap_or_default();
        let (when, remedy) = match self.end() {
            Some(until) => (format!("from {from:?} until {until:?}"), "other times"),
            None => (format!("from {:?}", self.delay?), "a shorter --delay"),
        };
        Some(format!(
            "only work that is submitted {when} after the program's start is recorded; try {remedy}"
        ))
    }
}

/// A moment on a clock that counts nanoseconds, or that clock's last.
pub(super) fn later_by(ns: u64, time: Duration) -> u64 {
    ns.saturating_add(time.as_nanos().try_into().unwrap_or(u64::MAX))
}
