//! Memory that another device or process can import.

use crate::Uuid;

/// How the operating system refers to a shared object.
#[cfg(unix)]
pub type ExternalHandle = std::os::fd::OwnedFd;

/// How the operating system refers to a shared object.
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
    /// The hardware that it is on.
    pub device: Uuid,
}

impl ExternalMemory {
    /// Puts together what another process has sent.
    pub fn new(handle: ExternalHandle, bytes: u64, device: Uuid) -> Self {
        Self { handle, bytes, device }
    }
}
