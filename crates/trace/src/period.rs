//! The period of time whose work a producer records.

use crate::record::Process;

/// A range of times on one clock, which includes its start and excludes its end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Period {
    /// The start, or `None` for no limit.
    pub from_ns: Option<u64>,
    /// The end, or `None` for no limit.
    pub until_ns: Option<u64>,
}

impl Period {
    /// Whether it holds this moment.
    pub fn contains(self, ns: u64) -> bool {
        self.from_ns.is_none_or(|from_ns| from_ns <= ns) && !self.has_ended_by(ns)
    }

    /// Whether it is over at this moment.
    pub fn has_ended_by(self, ns: u64) -> bool {
        self.until_ns.is_some_and(|until_ns| until_ns <= ns)
    }
}

impl Process {
    /// The host times between which this process's submissions are recorded.
    pub fn period(&self) -> Period {
        Period { from_ns: self.recorded_from_ns, until_ns: self.recorded_until_ns }
    }

    /// Limits recording to a period of the wall clock, which all hosts of a job share.
    #[must_use]
    pub fn within(self, unix: Period) -> Self {
        let host_ns = |unix_ns: u64| {
            self.opened_ns.saturating_add(unix_ns.saturating_sub(self.opened_unix_ns))
        };
        Self {
            // A process that starts after the delay misses nothing.
            recorded_from_ns: unix.from_ns.filter(|&ns| ns > self.opened_unix_ns).map(host_ns),
            recorded_until_ns: unix.until_ns.map(host_ns),
            ..self
        }
    }
}
