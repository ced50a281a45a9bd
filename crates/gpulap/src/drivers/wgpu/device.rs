//! An open device.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use gpulap_debugger::Target;
use gpulap_image::View;
use gpulap_producer::Producer;
use gpulap_trace::record::Families;

use super::buffer::WgpuBuffer;
use super::commands::WgpuCommands;
use super::encoder::WgpuEncoder;
use super::gpu::Gpu;
use super::image::WgpuImage;
use super::kernel::WgpuKernel;
use super::profile::Profiler;
use super::queue::HardwareQueue;
use super::recorder::Recorder;
use super::transfer::Transfers;
use super::{native, physical};
use crate::drivers::journal::Journal;
use crate::drivers::{
    Batch, CommandsInfo, Compiled, Encoder, ImageSupport, KernelSource, Measurement, NativeBuffer,
    NativeDevice, NativeProfiler, Point, Usage, apply_options, downcast,
};
use crate::{Capabilities, DeviceOptions, Memory, Result};

pub(crate) struct WgpuDevice {
    pub(super) gpu: Arc<Gpu>,
    pub(super) transfers: Transfers,
    adapter: wgpu::Adapter,
    queue: HardwareQueue,
    recorder: Option<Recorder>,
    validates: bool,
}

impl WgpuDevice {
    pub(crate) fn new(
        adapter: &wgpu::Adapter,
        ordinal: usize,
        (raw, queue): (wgpu::Device, wgpu::Queue),
        options: &DeviceOptions,
        is_ours: bool,
    ) -> Result<Self> {
        let backend = raw.adapter_info().backend;
        let lacking = physical::ESSENTIAL - raw.features();
        ensure!(
            backend == native::BACKEND,
            Unsupported,
            "it is on {backend}, and not on {}",
            native::BACKEND
        );
        ensure!(lacking.is_empty(), Unsupported, "it was not opened with the features {lacking}");
        let tick_ns = Some(queue.get_timestamp_period().into());
        let offer =
            physical::capabilities(adapter, ordinal, raw.features(), &raw.limits(), tick_ns);
        let capabilities = apply_options(offer, options)?;
        let recorder = Recorder::start(&capabilities);
        let gpu = Gpu::new(raw, queue, capabilities, is_ours);
        let transfers = Transfers::default();
        let queue = HardwareQueue::new(Arc::clone(&gpu));
        Ok(Self {
            gpu,
            transfers,
            adapter: adapter.clone(),
            queue,
            recorder,
            validates: options.validate,
        })
    }

    pub(crate) fn raw(&self) -> &wgpu::Device {
        &self.gpu.raw
    }
}

impl NativeDevice for WgpuDevice {
    fn capabilities(&self) -> &Capabilities {
        &self.gpu.capabilities
    }

    fn allocate(&self, memory: Memory, bytes: u64, _: bool) -> Result<Box<dyn NativeBuffer>> {
        Ok(Box::new(WgpuBuffer::new(&self.gpu, memory, bytes)?))
    }

    fn allocate_image(&self, image: &View) -> Result<(Box<dyn NativeBuffer>, ImageSupport)> {
        let (image, support) = WgpuImage::new(&self.gpu, &self.adapter, image)?;
        Ok((Box::new(image), support))
    }

    fn trim(&self) {
        self.queue.timestamps.trim();
    }

    fn usage(&self) -> Usage {
        self.gpu.usage()
    }

    unsafe fn compile(
        &self,
        source: &Arc<KernelSource>,
        cached: Option<&[u8]>,
        keep: bool,
    ) -> Result<Compiled> {
        #[cfg(windows)]
        if super::views::are_needed_by(source) {
            // SAFETY: the caller upholds this function's contract.
            let kernel = unsafe { super::views::Kernel::compile(&self.gpu, source) }?;
            return Ok((Box::new(kernel), None));
        }
        // SAFETY: the caller upholds this function's contract.
        let (kernel, kept) = unsafe { WgpuKernel::compile(&self.gpu, source, cached, keep) }?;
        Ok((Box::new(kernel), kept))
    }

    unsafe fn encode<'a>(&'a self, info: &CommandsInfo<'a>) -> Result<Box<dyn Encoder + 'a>> {
        Ok(Box::new(WgpuEncoder::begin(self, info)))
    }

    unsafe fn submit(&self, batch: &Batch<'_>) -> Result<Option<Box<dyn Measurement>>> {
        let first = batch.commands.first().map(|it| downcast::<WgpuCommands>(&**it));
        let recorder = self.recorder.as_ref().filter(|_| first.is_some());
        let in_flight = recorder.and_then(Recorder::begin_batch);
        let own_journal = recorder.filter(|_| in_flight.is_some()).map(|it| &it.journal);
        let journals = [own_journal, first.and_then(|it| it.journal.as_ref())];
        let times = self.queue.submit(batch, journals.into_iter().flatten().cloned().collect())?;
        Ok(times.map(|mut times| {
            times._in_flight = in_flight;
            Box::new(times) as _
        }))
    }

    fn reached(&self, _: usize) -> Result<u64> {
        self.queue.progress.reached()
    }

    fn wait(&self, point: Point, timeout: Duration) -> Result<bool> {
        self.queue.progress.wait(point.tick, timeout)
    }

    fn profile(&self, producer: Arc<Producer>) -> Result<Arc<dyn NativeProfiler>> {
        Ok(Arc::new(Profiler(Arc::new(Journal::new(&self.gpu.capabilities, producer)))))
    }

    fn own_recording(&self) -> Option<(&Arc<Producer>, u32)> {
        let recorder = self.recorder.as_ref().filter(|it| it.journal.records(Families::MEMORY))?;
        Some((&recorder.journal.producer, recorder.journal.device))
    }

    fn debugger_target(&self) -> Target {
        native::debugger_target(&self.gpu.raw).unwrap_or_else(Target::none)
    }

    /// wgpu keeps one list of errors for all of a process's devices.
    fn validation_errors(&self) -> Vec<String> {
        let errors =
            if self.validates { wgpu_hal::VALIDATION_CANARY.get_and_reset() } else { Vec::new() };
        errors.iter().for_each(|error| _ = writeln!(io::stderr(), "validation error: {error}"));
        errors
    }
}
