//! The open device that the driver's objects share, and the conversion of wgpu's errors.

use std::fmt::Display;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use pollster::block_on;
use wgpu::{ErrorFilter, PollError, PollType};

use super::native;
use crate::drivers::Usage;
use crate::{Capabilities, Error, ErrorKind, Result};

/// Some back ends count a timeout in 32 bits of milliseconds. The caller waits again.
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

pub(super) struct Gpu {
    pub raw: wgpu::Device,
    pub queue: wgpu::Queue,
    pub capabilities: Capabilities,
    /// The message that wgpu gave when it lost the device.
    loss: Arc<OnceLock<String>>,
    objects: AtomicU64,
    reserved_bytes: AtomicU64,
}

impl Gpu {
    /// A device has only one loss callback, so a wrapped device's is left to the caller.
    pub fn new(
        raw: wgpu::Device,
        queue: wgpu::Queue,
        capabilities: Capabilities,
        is_ours: bool,
    ) -> Arc<Self> {
        let loss = Arc::<OnceLock<_>>::default();
        if is_ours {
            let loss = Arc::clone(&loss);
            raw.set_device_lost_callback(move |_, message| _ = loss.set(message));
        }
        let objects = 0.into();
        let reserved_bytes = 0.into();
        Arc::new(Self { raw, queue, capabilities, loss, objects, reserved_bytes })
    }

    pub fn has(&self, features: wgpu::Features) -> bool {
        self.raw.features().contains(features)
    }

    /// Makes calls on which wgpu would panic if they failed. An error reads "cannot `doing`".
    ///
    /// `refusal` is the kind of error to return if wgpu finds the calls invalid.
    pub fn try_call<T>(
        &self,
        doing: impl Display,
        refusal: ErrorKind,
        calls: impl FnOnce(&wgpu::Device) -> T,
    ) -> Result<T> {
        let filters = [ErrorFilter::OutOfMemory, ErrorFilter::Internal, ErrorFilter::Validation];
        let scopes = filters.map(|filter| self.raw.push_error_scope(filter));
        let made = calls(&self.raw);
        // Pop the innermost first. The last error wins, as running out of memory causes the others.
        let errors = scopes.into_iter().rev().filter_map(|scope| block_on(scope.pop()));
        let error = errors.fold(None, |_, error| Some(error));
        self.ensure_not_lost()?;
        match error {
            None => Ok(made),
            Some(wgpu::Error::OutOfMemory { .. }) => Err(self.out_of_memory(doing)),
            Some(error) => {
                Err(Error::new(refusal, format!("cannot {doing}: {}", error.to_string().trim())))
            }
        }
    }

    pub fn submit(&self, commands: wgpu::CommandBuffer) -> Result<wgpu::SubmissionIndex> {
        let submit = |_: &_| self.queue.submit([commands]);
        self.try_call("submit commands", ErrorKind::Driver, submit)?.ok_or_else(|| self.lost())
    }

    /// Blocks until a submission has completed. Returns false if the time ran out.
    pub fn wait(&self, index: wgpu::SubmissionIndex, timeout: Duration) -> Result<bool> {
        let timeout = Some(timeout.min(LONGEST_WAIT));
        let poll = || self.raw.poll(PollType::Wait { submission_index: Some(index), timeout });
        // wgpu panics if the device is lost while it waits.
        let polled = panic::catch_unwind(AssertUnwindSafe(poll)).map_err(|_| self.lost())?;
        self.ensure_not_lost()?;
        match polled {
            Ok(_) => Ok(true),
            Err(PollError::Timeout) => Ok(false),
            Err(cause) => Err(error!(Driver, "cannot wait for a queue: {cause}")),
        }
    }

    pub fn out_of_memory(&self, doing: impl Display) -> Error {
        error!(OutOfMemory, "cannot {doing}: {} is out of memory", self.capabilities.name)
    }

    pub fn ensure_not_lost(&self) -> Result<()> {
        let is_valid = self.raw.as_core().is_none_or(|core| core.is_valid());
        if is_valid { Ok(()) } else { Err(self.lost()) }
    }

    /// Returns the error for a lost device, with the best available reason.
    ///
    /// A device that was destroyed, or that wgpu has given up on, still runs what was submitted.
    /// The runtime lets the host map that work's memory after a loss, so this waits for the work.
    pub fn lost(&self) -> Error {
        if let Some(core) = self.raw.as_core() {
            // This fails at once if the hardware is gone, and then nothing is running.
            let _ = core.poll(wgpu::wgt::PollType::wait_indefinitely());
        }
        let message = || self.loss.get().filter(|message| !message.is_empty()).cloned();
        let reason = native::removal_reason(&self.raw).or_else(message);
        let reason = reason.as_deref().unwrap_or("the driver gives no reason");
        error!(DeviceLost, "the device {} was lost: {reason}", self.capabilities.name)
    }

    pub fn usage(&self) -> Usage {
        Usage {
            reserved_bytes: self.reserved_bytes.load(Relaxed),
            objects: self.objects.load(Relaxed),
        }
    }

    /// Counts an object and its memory in the device's usage, for as long as the result lives.
    pub fn count(self: &Arc<Self>, bytes: u64) -> UsageGuard {
        self.objects.fetch_add(1, Relaxed);
        self.reserved_bytes.fetch_add(bytes, Relaxed);
        UsageGuard { gpu: Arc::clone(self), bytes }
    }
}

pub(super) struct UsageGuard {
    pub gpu: Arc<Gpu>,
    bytes: u64,
}

impl Drop for UsageGuard {
    fn drop(&mut self) {
        self.gpu.objects.fetch_sub(1, Relaxed);
        self.gpu.reserved_bytes.fetch_sub(self.bytes, Relaxed);
    }
}
