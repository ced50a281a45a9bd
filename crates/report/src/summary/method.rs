//! How times were obtained, or why they were not.

use gpulap_trace::record::{Clock, Flags, Untimed};

/// A set of timing methods.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Methods(u8);

impl Methods {
    const TIMESTAMP: u8 = 1;
    const SHADER: u8 = 1 << 1;
    const ISOLATED: u8 = 1 << 2;
    const DRIVER: u8 = 1 << 3;
    const COUNTERS: u8 = 1 << 4;

    /// The method of one timed command.
    pub(crate) fn of(flags: Flags) -> Self {
        Self(match flags.clock {
            _ if flags.under_counters => Self::COUNTERS,
            _ if flags.isolated => Self::ISOLATED,
            Ok(Clock::Shader) => Self::SHADER,
            Ok(Clock::Driver) => Self::DRIVER,
            _ => Self::TIMESTAMP,
        })
    }

    pub(crate) fn insert(&mut self, other: Self) {
        self.0 |= other.0;
    }

    /// `None` if the set is empty.
    pub(crate) fn name(self) -> Option<&'static str> {
        match self.0 {
            0 => None,
            Self::TIMESTAMP => Some("timestamp"),
            Self::SHADER => Some("shader"),
            Self::ISOLATED => Some("isolated"),
            Self::DRIVER => Some("driver"),
            Self::COUNTERS => Some("counters"),
            _ => Some("mixed"),
        }
    }

    pub(super) fn in_words(self) -> &'static str {
        match self.0 {
            0 => "none of them timed",
            Self::TIMESTAMP => "timed by timestamps",
            Self::SHADER => "timed by the shader clock",
            Self::ISOLATED => "each timed in isolation",
            Self::DRIVER => "timed by the driver",
            Self::COUNTERS => "timed while counters were read",
            _ => "timed by mixed methods",
        }
    }

    pub(super) fn has_timestamps(self) -> bool {
        self.0 & Self::TIMESTAMP != 0
    }

    /// Whether the driver timed the commands. Such a driver has no command buffers.
    pub(super) fn is_by_driver(self) -> bool {
        self.0 & !Self::COUNTERS == Self::DRIVER
    }

    pub(crate) fn has_counters(self) -> bool {
        self.0 & Self::COUNTERS != 0
    }

    pub(super) fn has_isolation(self) -> bool {
        self.0 & Self::ISOLATED != 0
    }
}

/// A reason's name in JSON and CSV.
pub(crate) fn reason_name(reason: Untimed) -> &'static str {
    describe(reason).0
}

/// What follows a count of dispatches with this reason.
pub(super) fn reason_in_words(reason: Untimed) -> &'static str {
    describe(reason).1
}

fn describe(reason: Untimed) -> (&'static str, &'static str) {
    match reason {
        Untimed::Unknown => ("unknown", "for an unknown reason"),
        Untimed::Filtered => ("filtered", "outside --kernel"),
        Untimed::NotSampled => ("not_sampled", "skipped by --sample"),
        Untimed::Unsupported => ("unsupported", "where nothing can be timed"),
        Untimed::NoRoom => ("no_room", "because the probe's memory for times was full"),
        Untimed::Concurrent => ("concurrent", "in a command buffer on two queues at once"),
        Untimed::Unfinished => ("unfinished", "in submissions that never finished"),
        Untimed::Empty => ("empty", "in which no invocation ran"),
        Untimed::BadReading => ("bad_reading", "with a zero or reversed clock reading"),
        Untimed::Uncalibrated => ("uncalibrated", "on a clock of unknown rate"),
        Untimed::Paused => ("paused", "in command buffers or graphs that a pause overlapped"),
    }
}
