//! A buffer with a copy on the host.

use bytemuck::Pod;

use crate::{Buffer, Queue, Result};

/// Elements that are kept both on the host and on the device, and copied only to a side that is
/// out of date.
///
/// Access a side through a `_mut` method if you will change it. Copies go through one queue, so
/// submit the work that uses [the buffer](Self::device) there, or order it with that queue.
///
/// ```
/// # fn main() -> gpulap::Result<()> {
/// let queue = gpulap::Device::open("default")?.queue();
/// let mut values = gpulap::Mirrored::new(&queue, vec![1_u32, 2, 3])?;
/// queue.fill(values.device_mut()?, 7_u32).submit()?;
/// assert_eq!(values.host()?, [7, 7, 7]);
/// # Ok(())
/// # }
/// ```
#[derive(Debug)]
pub struct Mirrored<T> {
    queue: Queue,
    host: Vec<T>,
    device: Buffer,
    /// The side that has changed since the last copy.
    dirty: Option<Side>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Side {
    Host,
    Device,
}

impl<T: Pod> Mirrored<T> {
    /// Allocates a buffer in device memory to mirror `host`. Nothing is copied yet.
    pub fn new(queue: &Queue, host: Vec<T>) -> Result<Self> {
        let device = queue.device().buffer(size_of_val(&*host) as u64)?;
        Ok(Self { queue: queue.clone(), host, device, dirty: Some(Side::Host) })
    }

    /// Returns the host's elements, after waiting for and downloading any changes on the device.
    pub fn host(&mut self) -> Result<&[T]> {
        if self.is_device_dirty() {
            self.queue.read_into(&self.device, &mut self.host)?;
            self.dirty = None;
        }
        Ok(&self.host)
    }

    /// Like [`Self::host`], and marks the host's elements as changed.
    pub fn host_mut(&mut self) -> Result<&mut [T]> {
        self.host()?;
        self.dirty = Some(Side::Host);
        Ok(&mut self.host)
    }

    /// Returns the buffer for the device to read, after uploading any changes from the host.
    pub fn device(&mut self) -> Result<&Buffer> {
        if self.is_host_dirty() {
            self.queue.write(&self.device, &self.host)?;
            self.dirty = None;
        }
        Ok(&self.device)
    }

    /// Like [`Self::device`], and marks the device's elements as changed.
    pub fn device_mut(&mut self) -> Result<&Buffer> {
        self.device()?;
        self.dirty = Some(Side::Device);
        Ok(&self.device)
    }

    /// Whether the host has changes that the device has not been sent.
    pub fn is_host_dirty(&self) -> bool {
        self.dirty == Some(Side::Host)
    }

    /// Whether the device may have changes that the host has not fetched.
    pub fn is_device_dirty(&self) -> bool {
        self.dirty == Some(Side::Device)
    }

    /// Returns the up-to-date elements.
    pub fn into_vec(mut self) -> Result<Vec<T>> {
        self.host()?;
        Ok(self.host)
    }
}
