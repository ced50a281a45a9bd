//! A profile's timing methods and data families. They repeat the recording format's types, because
//! those may change and so must not become part of the public API.

use std::fmt;
use std::str::FromStr;

use gpulap_trace::{options, record};

use crate::{Error, Result};

/// How dispatches are timed. As text, it is a value of `gpulap record --timing`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Timing {
    /// The shader clock if a self-test verifies it. Otherwise timestamps, with barriers if the
    /// driver's timestamps cannot separate kernels that overlap.
    #[default]
    Auto,
    /// Timestamp queries between dispatches.
    Timestamp,
    /// The clock that the kernel reads itself, on any driver that has one.
    Shader,
    /// Barriers around each dispatch, and the clock that `Auto` picks.
    Isolated,
}

impl Timing {
    const ALL: [Self; 4] = [Self::Auto, Self::Timestamp, Self::Shader, Self::Isolated];

    pub(crate) fn in_trace(self) -> options::Timing {
        match self {
            Self::Auto => options::Timing::Auto,
            Self::Timestamp => options::Timing::Timestamp,
            Self::Shader => options::Timing::Shader,
            Self::Isolated => options::Timing::Isolated,
        }
    }
}

impl fmt::Display for Timing {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&self.in_trace().to_string())
    }
}

impl FromStr for Timing {
    type Err = Error;

    fn from_str(word: &str) -> Result<Self> {
        Self::ALL.into_iter().find(|timing| timing.to_string() == word).ok_or_else(|| {
            let words = Self::ALL.map(|timing| timing.to_string()).join(", ");
            error!(InvalidArgument, "{word:?} is not a timing method; use one of: {words}")
        })
    }
}

set! {
    /// The families of data that a profile can record. As text, they are lower-case names with
    /// commas, as for `gpulap record --data`.
    pub struct Families, of "a data family" {
        /// Every execution of a kernel.
        const DISPATCH = record::Families::DISPATCH.bits() as u64;
        /// Queue operations on the host: each submit.
        const QUEUE = record::Families::QUEUE.bits() as u64;
        /// Queue operations on the device: copies, fills and whole submissions.
        const DEVICE = record::Families::DEVICE.bits() as u64;
        /// Allocations, frees and bindings.
        const MEMORY = record::Families::MEMORY.bits() as u64;
        /// The statistics that the driver's compiler reports for each kernel.
        const METADATA = record::Families::METADATA.bits() as u64;
    }
}

impl Families {
    pub(crate) fn in_trace(self) -> record::Families {
        record::Families::from_bits_retain(self.0 as u32)
    }
}

impl Default for Families {
    /// Every family except [`Self::DEVICE`], whose timestamps slow the device.
    fn default() -> Self {
        Self(record::Families::default().bits().into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_mean_what_they_do_on_the_command_line() {
        for word in ["auto", "timestamp", "shader", "isolated"] {
            assert_eq!(Some(word.parse::<Timing>().unwrap().in_trace()), word.parse().ok());
        }
        assert!("fast".parse::<Timing>().unwrap_err().reason().contains("isolated"));
        for family in record::Families::all() {
            assert_eq!(family.to_string().parse::<Families>().unwrap().in_trace(), family);
        }
    }
}
