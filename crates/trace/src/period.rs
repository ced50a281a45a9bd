//! The periods of time whose work a producer records.

use crate::record::{Pause, Process};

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

/// A period without its pauses.
#[derive(Clone, Debug, Default)]
pub struct Schedule {
    /// When recording begins and ends for good.
    pub period: Period,
    /// When each pause begins and ends, in turns.
    switches_ns: Vec<u64>,
}

impl Schedule {
    /// Whether work that is submitted at this moment is recorded.
    pub fn contains(&self, ns: u64) -> bool {
        let switches = self.switches_ns.partition_point(|&switch_ns| switch_ns <= ns);
        self.period.contains(ns) && switches.is_multiple_of(2)
    }

    /// Begins or ends a pause. They come in the order of their times.
    pub fn add(&mut self, pause: &Pause) {
        let is_paused = !self.switches_ns.len().is_multiple_of(2);
        if is_paused == pause.ends {
            self.switches_ns.push(pause.at_ns);
        }
    }
}

impl From<Period> for Schedule {
    fn from(period: Period) -> Self {
        Self { period, switches_ns: Vec::new() }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_holds_its_start_and_not_its_end() {
        let mut schedule = Schedule::from(Period { from_ns: Some(1), until_ns: None });
        for (at_ns, ends) in [(2, true), (3, false), (4, false), (5, true), (7, false)] {
            schedule.add(&Pause { at_ns, ends });
        }
        assert_eq!(Vec::from_iter((0..9).filter(|&ns| schedule.contains(ns))), [1, 2, 5, 6]);
    }
}
