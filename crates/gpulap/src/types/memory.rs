//! The kinds of memory, and memory that another device or process can import.

use std::fmt;

use crate::Uuid;

/// A kind of memory. Kernels and copies can use any kind.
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

/// The operating system's handle to shared memory.
#[cfg(unix)]
pub type ExternalHandle = std::os::fd::OwnedFd;

/// The operating system's handle to shared memory.
#[cfg(windows)]
pub type ExternalHandle = std::os::windows::io::OwnedHandle;

/// A buffer's memory, for another device or process to [import](crate::Device::import_buffer).
#[derive(Debug)]
#[non_exhaustive]
pub struct ExternalMemory {
    /// Keeps the memory alive.
    pub handle: ExternalHandle,
    /// The size of the buffer.
    pub bytes: u64,
    /// The hardware that the memory is on.
    pub device: Uuid,
}

impl ExternalMemory {
    /// Reassembles the parts that another process has sent.
    pub fn new(handle: ExternalHandle, bytes: u64, device: Uuid) -> Self {
        Self { handle, bytes, device }
    }
}
