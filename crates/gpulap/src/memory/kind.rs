//! Where a buffer's bytes live.

use std::fmt;

/// Where a buffer's bytes live. Kernels and copies can use any of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Memory {
    /// The device's own memory: the fastest for kernels. It cannot be mapped.
    Device,
    /// The host's memory, for the host to write and the device to read.
    Upload,
    /// The host's memory, for the device to write and the host to read.
    Readback,
}

impl fmt::Display for Memory {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&format!("{self:?}").to_lowercase())
    }
}
