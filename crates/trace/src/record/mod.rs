//! The records that a stream holds.
//!
//! A block's payload is a Protocol Buffers message in which each field is one record, and the
//! field's number is the record's kind. Readers skip kinds and fields that they do not know, so
//! both can be added freely; a number is never reused.
//!
//! Host times are nanoseconds of the host's monotonic clock. Device times are raw ticks.

mod catalog;
mod clock;
mod host;
mod queue;
mod stack;

pub use catalog::*;
pub use clock::*;
pub use host::*;
pub use queue::*;
pub use stack::*;

use crate::period::Schedule;

/// A message that a block can hold.
pub trait Record: prost::Message + Default {
    /// Its field number in the block's payload.
    const KIND: u32;
}

/// A record of the catalog channel.
pub trait CatalogRecord: Record {}

/// A record of the host channel.
pub trait HostRecord: Record {
    /// Whether a recording with this schedule holds it.
    fn belongs_in(&self, schedule: &Schedule) -> bool;
}

impl HostRecord for Submit {
    fn belongs_in(&self, schedule: &Schedule) -> bool {
        schedule.contains(self.at_ns)
    }
}

impl HostRecord for Wait {
    fn belongs_in(&self, schedule: &Schedule) -> bool {
        schedule.contains(self.at_ns)
    }
}

impl HostRecord for Memory {
    /// What was allocated while nothing was recorded may be in use later.
    fn belongs_in(&self, schedule: &Schedule) -> bool {
        !schedule.period.has_ended_by(self.at_ns)
    }
}

macro_rules! kinds {
    ($($record:ident = $kind:literal $(in $channel:ident)?,)*) => {$(
        impl Record for $record {
            const KIND: u32 = $kind;
        }
        $(impl $channel for $record {})?
    )*};
}

kinds! {
    Batch = 1,
    Shape = 2,
    LabelName = 3,
    Submit = 4,
    Memory = 5,
    Wait = 6,
    Process = 16 in CatalogRecord,
    Device = 17 in CatalogRecord,
    Queue = 18 in CatalogRecord,
    Kernel = 19 in CatalogRecord,
    Rename = 20 in CatalogRecord,
    ClockSample = 21 in CatalogRecord,
    ShaderClockSample = 22 in CatalogRecord,
    Overhead = 23 in CatalogRecord,
    Warning = 24 in CatalogRecord,
    Dropped = 25 in CatalogRecord,
    DeviceLost = 26 in CatalogRecord,
    Closed = 27 in CatalogRecord,
    Counters = 28 in CatalogRecord,
    CodeFile = 29 in CatalogRecord,
    Frame = 30 in CatalogRecord,
    Stack = 31 in CatalogRecord,
    Pause = 32 in CatalogRecord,
}
