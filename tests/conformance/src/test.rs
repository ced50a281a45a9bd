//! The fixture that each case receives.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};
use gpulap::{
    Affinity, Buffer, Device, DeviceOptions, ErrorKind, Features, Kernel, KernelFormat, LaneKind,
    Queue,
};
use gpulap_harness::{Skip, missing};
use tempfile::TempDir;

use crate::case;

/// Set in the process that [`Test::again`] starts.
const INNER: &str = "GPULAP_CONFORMANCE_INNER";

pub struct Test {
    /// A newly opened device, with validation enabled.
    pub device: Device,
    /// A compute queue of that device.
    pub queue: Queue,
    options: DeviceOptions,
    name: &'static str,
    uri: String,
    scratch: TempDir,
}

impl Test {
    pub fn new(name: &'static str, uri: &str) -> Result<Self> {
        let scratch = tempfile::tempdir()?;
        let cache = Some(scratch.path().join("kernels"));
        let options = uri.parse::<DeviceOptions>()?.validate(true).kernel_cache(cache);
        let device = Device::open_with(&options).map_err(|error| match error.kind() {
            ErrorKind::Unavailable => missing(error),
            _ => error.into(),
        })?;
        Ok(Self { queue: device.queue(), device, options, name, uri: uri.into(), scratch })
    }

    pub fn finish(self) -> Result<()> {
        let errors = self.device.validation_errors();
        ensure!(errors.is_empty(), "validation found {} errors", errors.len());
        Ok(())
    }

    /// Returns the options that [`Self::device`] was opened with.
    pub fn options(&self) -> DeviceOptions {
        self.options.clone()
    }

    /// Another device on the same hardware, with the same kernel cache.
    pub fn other_device(&self) -> Result<Device> {
        self.open(|options| options)
    }

    pub fn open(&self, change: impl FnOnce(DeviceOptions) -> DeviceOptions) -> Result<Device> {
        Ok(Device::open_with(&change(self.options()))?)
    }

    /// The scheme of the driver under test.
    pub fn driver(&self) -> &str {
        self.device.capabilities().uri.split(':').next().unwrap_or_default()
    }

    pub fn has(&self, features: Features) -> bool {
        self.device.capabilities().features.contains(features)
    }

    /// Skips the case unless the device has these features.
    pub fn needs(&self, features: Features) -> Result<()> {
        self.needs_that(self.has(features), &(features - self.device.capabilities().features))
    }

    pub fn takes(&self, format: KernelFormat) -> bool {
        self.device.capabilities().kernel_formats.contains(&format)
    }

    /// Skips the case unless the device takes this kind of code.
    pub fn needs_format(&self, format: KernelFormat) -> Result<()> {
        self.needs_that(self.takes(format), &format_args!("the kernel format {format}"))
    }

    /// Skips a case about one driver's own interface on all others.
    pub fn needs_vulkan(&self) -> Result<()> {
        self.needs_that(self.driver() == "vulkan", &"Vulkan's interface")
    }

    pub fn needs_that(&self, has: bool, what: &dyn std::fmt::Display) -> Result<()> {
        ensure!(has, Skip(format!("{} lacks {what}", self.device.name())));
        Ok(())
    }

    /// Returns a path in a folder that is removed after the case.
    pub fn path(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    /// See [`builder`](crate::kernels::builder).
    pub fn wgsl(&self, source: &str) -> Result<Kernel> {
        crate::kernels::build(&self.device, source)
    }

    /// Returns a new queue, a [kernel](Self::wgsl), and a buffer of one zeroed word for it.
    pub fn on_one_word(&self, source: &str) -> Result<(Queue, Kernel, Buffer)> {
        Ok((self.device.queue(), self.wgsl(source)?, self.buffer(&[0_u32])?))
    }

    /// A buffer that holds `data`, for any queue.
    pub fn buffer<T: gpulap::bytemuck::NoUninit>(&self, data: &[T]) -> Result<Buffer> {
        let queue = self.device.queue();
        let buffer = queue.upload(data)?;
        queue.tail().wait()?;
        Ok(buffer)
    }

    pub fn queues(&self, kinds: &[LaneKind]) -> Result<Vec<Queue>> {
        let lanes = self.device.capabilities().lanes.iter().enumerate();
        let lanes = lanes.filter(|(_, lane)| kinds.contains(&lane.kind));
        lanes.map(|(number, _)| Ok(self.device.queue_on(Affinity::lane(number))?)).collect()
    }

    /// One queue on each lane that can copy.
    pub fn copying_queues(&self) -> Result<Vec<Queue>> {
        self.queues(&[LaneKind::Compute, LaneKind::Transfer])
    }

    pub fn transfer_queue(&self) -> Result<Queue> {
        Ok(self.device.queue_on(self.device.affinity(LaneKind::Transfer))?)
    }

    /// Returns a command that runs this case again, for a case that needs another environment.
    pub fn again(&self) -> Result<Command> {
        let mut command = case::command(self.name, &self.uri)?;
        command.env(INNER, "1");
        Ok(command)
    }

    /// Like [`Self::again`], for `gpulap record`, where a driver that can record itself must do so.
    pub fn again_recording_itself(&self) -> Result<Command> {
        let again = self.again()?;
        if self.driver() != "wgpu" {
            return Ok(again);
        }
        // Over Vulkan, the driver would leave the recording to the layer.
        let mut bare = Command::new("env");
        bare.args(["-u", "VK_INSTANCE_LAYERS"]).arg(again.get_program()).args(again.get_args());
        bare.envs(again.get_envs().filter_map(|(name, value)| Some((name, value?))));
        Ok(bare)
    }

    /// Whether [`Self::again`] started this process.
    pub fn is_inner(&self) -> bool {
        env::var_os(INNER).is_some()
    }
}
