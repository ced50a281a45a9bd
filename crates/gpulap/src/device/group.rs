//! Devices that work together.

use crate::{Buffer, Device, Queue, Result, Timepoint};

/// The size of the chunks in which a copy passes through the host.
const STEP_BYTES: u64 = 64 << 20;

/// How memory or a signal gets from one device to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Route {
    /// The two devices share it directly.
    Direct,
    /// It passes through the host.
    Host,
}

/// The routes from one device of a group to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Link {
    /// With [`Route::Direct`], the source's buffers can be [shared](DeviceGroup::share).
    pub memory: Route,
    /// With [`Route::Direct`], the target waits for the source's signals without the host.
    pub semaphores: Route,
}

/// Devices that work together.
///
/// Semaphores work across any devices, through the host. Once devices are in a group, they wait for
/// each other directly where the hardware allows it.
///
/// ```
/// use gpulap::{Device, DeviceGroup};
///
/// let [first, second] = [Device::open("default")?, Device::open("default")?];
/// let (from, to) = (first.queue(), second.queue());
/// let (source, target) = (from.upload(&[1_u32, 2])?, second.buffer(8)?);
/// DeviceGroup::new([first, second]).copy((&from, &source), (&to, &target))?;
/// assert_eq!(to.read::<u32>(&target)?, [1, 2]);
/// # Ok::<(), gpulap::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct DeviceGroup {
    devices: Vec<Device>,
    /// Indexed by source, then by target.
    links: Vec<Vec<Link>>,
}

impl DeviceGroup {
    /// Creates a group of these devices.
    pub fn new(devices: impl IntoIterator<Item = Device>) -> Self {
        let devices: Vec<Device> = devices.into_iter().collect();
        let link = |source: &Device, target: &Device| {
            let source = source.core();
            let target = target.core();
            let is_same = source.id == target.id;
            let route = |is_direct| if is_direct { Route::Direct } else { Route::Host };
            Link {
                memory: route(is_same || target.native.shares_memory_with(&*source.native)),
                semaphores: route(is_same || target.scheduler.link(&source.scheduler)),
            }
        };
        let from = |source| devices.iter().map(|target| link(source, target)).collect();
        Self { links: devices.iter().map(from).collect(), devices }
    }

    /// The group's devices, in the order given.
    pub fn devices(&self) -> &[Device] {
        &self.devices
    }

    /// Returns the routes from `source` to `target`.
    pub fn link(&self, source: &Device, target: &Device) -> Result<Link> {
        Ok(self.links[self.position(source.core().id)?][self.position(target.core().id)?])
    }

    /// Returns a buffer of `target` that shares the memory of `buffer`. That must be a whole
    /// [exportable buffer](Device::exportable_buffer), and the link for memory must be direct.
    pub fn share(&self, buffer: &Buffer, target: &Device) -> Result<Buffer> {
        let source = &self.devices[self.position(buffer.allocation.device_id)?];
        ensure!(
            self.link(source, target)?.memory == Route::Direct,
            Unsupported,
            "{source:?} and {target:?} cannot share memory; use DeviceGroup::copy"
        );
        if source.id() == target.id() {
            return Ok(buffer.clone());
        }
        // SAFETY: the memory was just exported, by a driver that the link says is the same.
        unsafe { target.import_buffer(buffer.export()?) }
    }

    /// Copies between two of the group's devices through the host, in the order of a queue on each.
    ///
    /// This blocks until the source is read, and returns the timepoint when the target is written.
    pub fn copy(&self, source: (&Queue, &Buffer), target: (&Queue, &Buffer)) -> Result<Timepoint> {
        self.link(source.0.device(), target.0.device())?;
        let bytes = source.1.bytes();
        source.1.ensure_on(source.0.device().core().id)?;
        target.1.ensure_on(target.0.device().core().id)?;
        target.1.ensure_takes(format_args!("{:?}", source.1), bytes)?;
        let mut step = vec![0_u8; bytes.min(STEP_BYTES) as usize];
        for offset in (0..bytes).step_by(STEP_BYTES as usize) {
            let length = STEP_BYTES.min(bytes - offset);
            let step = &mut step[..length as usize];
            source.0.read_into(&source.1.part(offset, length), step)?;
            target.0.write(&target.1.part(offset, length), step)?;
        }
        Ok(target.0.tail())
    }

    fn position(&self, id: u64) -> Result<usize> {
        let position = self.devices.iter().position(|device| device.core().id == id);
        position.ok_or_else(|| {
            error!(InvalidArgument, "the device is not in the group {:?}", self.devices)
        })
    }
}
