//! Records that tie a device's clocks to the host's.

use prost::{Enumeration, Message};

/// How a [`ClockSample`] was taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
#[repr(i32)]
pub enum ClockSource {
    /// A queue wrote the timestamp. The bracket is wide, but this is certainly the clock that times
    /// commands.
    Command = 0,
    /// The driver's calibration call. The bracket is narrow, but some drivers read another clock.
    Driver = 1,
}

/// The device's timestamp counter read `ticks` at some moment between two host times.
#[derive(Clone, PartialEq, Message)]
pub struct ClockSample {
    /// The device's number.
    #[prost(uint32, tag = "1")]
    pub device: u32,
    /// How it was read.
    #[prost(enumeration = "ClockSource", tag = "2")]
    pub source: i32,
    /// The raw reading.
    #[prost(uint64, tag = "3")]
    pub ticks: u64,
    /// The reading wraps at 2 to this power.
    #[prost(uint32, tag = "4")]
    pub bits: u32,
    /// A host time before the reading.
    #[prost(uint64, tag = "5")]
    pub before_ns: u64,
    /// A host time after the reading.
    #[prost(uint64, tag = "6")]
    pub after_ns: u64,
}

impl ClockSample {
    /// A reading of `bits` valid bits that was taken between two host times.
    pub fn new(device: u32, source: ClockSource, ticks: u64, bits: u32, host_ns: [u64; 2]) -> Self {
        let [before_ns, after_ns] = host_ns;
        Self { device, source: source.into(), ticks, bits, before_ns, after_ns }
    }
}

/// The 64-bit shader clock read `shader_ticks` at some moment between two timestamps.
///
/// Its unit and origin are unspecified, so these samples are all that is known of either.
#[derive(Clone, PartialEq, Message)]
pub struct ShaderClockSample {
    /// The device's number.
    #[prost(uint32, tag = "1")]
    pub device: u32,
    /// The raw reading.
    #[prost(uint64, tag = "2")]
    pub shader_ticks: u64,
    /// A raw timestamp before the reading.
    #[prost(uint64, tag = "3")]
    pub before_ticks: u64,
    /// A raw timestamp after the reading.
    #[prost(uint64, tag = "4")]
    pub after_ticks: u64,
    /// The timestamps wrap at 2 to this power.
    #[prost(uint32, tag = "5")]
    pub bits: u32,
    /// A host time shortly after, which tells how often they have wrapped.
    #[prost(uint64, tag = "6")]
    pub collected_ns: u64,
}
