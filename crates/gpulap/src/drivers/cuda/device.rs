//! An open device.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use gpulap_cuda::ask;
use gpulap_cuda::driver::{Driver, Handle};
use gpulap_debugger::Target;
use gpulap_producer::Producer;

use super::buffer::CudaBuffer;
use super::encoder::CudaEncoder;
use super::fixed_address::Reservations;
use super::gpu::{Gpu, to_error, with_context};
use super::graph::Patch;
use super::heaps::Heap;
use super::kernel::{CudaKernel, Function};
use super::physical;
use super::profile::Profiler;
use super::queue::HardwareQueue;
use super::stream::Stream;
use crate::drivers::journal::Journal;
use crate::drivers::{
    Batch, CommandsInfo, Compiled, CudaLaunch, CudaSource, Encoder, KernelSource, Measurement,
    NativeBuffer, NativeCommands, NativeDevice, NativeProfiler, Original, Point, Usage,
    apply_options,
};
use crate::{Capabilities, DeviceOptions, KernelFormat, Memory, Result};

const PER_THREAD_STREAM: Handle = Handle(2);

pub(crate) struct CudaDevice {
    pub(super) gpu: Arc<Gpu>,
    pub(super) device_heap: Arc<Heap>,
    pub(super) host_heap: Arc<Heap>,
    reservations: Reservations,
    queues: Vec<HardwareQueue>,
    clock_reader: OnceLock<Arc<Function>>,
}

impl CudaDevice {
    pub(super) fn open(
        driver: &'static Driver,
        ordinal: usize,
        capabilities: Capabilities,
        options: &DeviceOptions,
    ) -> Result<Self> {
        let device = physical::device(driver, ordinal).map_err(|it| to_error("find it", it))?;
        Self::new(Gpu::new(driver, device, None, apply_options(capabilities, options)?)?, None)
    }

    /// # Safety
    ///
    /// As for [`wrap_context`](crate::cuda::wrap_context).
    pub(crate) unsafe fn wrap(
        context: Handle,
        stream: Option<Handle>,
        options: &DeviceOptions,
    ) -> Result<Self> {
        ensure!(context != Handle::default(), InvalidArgument, "it is null");
        ensure!(
            stream != Some(PER_THREAD_STREAM),
            InvalidArgument,
            "CU_STREAM_PER_THREAD is another stream on each of the runtime's threads; create one"
        );
        let driver = super::load()?;
        // SAFETY: the caller promises the context.
        let device =
            unsafe { with_context(driver, context, || ask(|out| driver.cuCtxGetDevice(out))) };
        let device = device.map_err(|cause| to_error("find its device", cause))?;
        let mut devices = physical::list_devices(driver)?.into_iter().enumerate();
        let found = devices.find(|&(ordinal, _)| physical::device(driver, ordinal) == Ok(device));
        let (_, mut capabilities) =
            found.ok_or_else(|| error!(Driver, "its device is not listed"))?;
        if stream.is_some() {
            capabilities.lanes.iter_mut().for_each(|lane| lane.hardware_queue = 0);
        }
        Self::new(
            Gpu::new(driver, device, Some(context), apply_options(capabilities, options)?)?,
            stream,
        )
    }

    fn new(gpu: Gpu, wrapped: Option<Handle>) -> Result<Self> {
        let gpu = Arc::new(gpu);
        let streams = match wrapped {
            Some(stream) => vec![Stream::wrap(stream)],
            None => {
                gpu.capabilities.lanes.iter().map(|_| Stream::new(&gpu)).collect::<Result<_>>()?
            }
        };
        Ok(Self {
            device_heap: Heap::new(&gpu, false),
            host_heap: Heap::new(&gpu, true),
            queues: streams.into_iter().map(|stream| HardwareQueue::new(&gpu, stream)).collect(),
            reservations: Reservations::default(),
            clock_reader: OnceLock::new(),
            gpu,
        })
    }

    pub(crate) fn handles(&self) -> (i32, Handle, impl Iterator<Item = Handle>) {
        (self.gpu.device, self.gpu.context, self.queues.iter().map(|queue| queue.stream.raw))
    }

    pub(crate) fn wrap_buffer(&self, address: u64) -> CudaBuffer {
        CudaBuffer::over(&self.gpu, address, None)
    }

    pub(crate) fn buffer_at(&self, address: u64, bytes: u64) -> Result<Option<CudaBuffer>> {
        let mapping = self.reservations.map_at(&self.gpu, address, bytes)?;
        Ok(mapping.map(|mapping| CudaBuffer::over(&self.gpu, address, Some(Box::new(mapping)))))
    }

    /// Returns the kernel that writes the clock to an address.
    pub(super) fn clock_reader(&self) -> Result<Arc<Function>> {
        if let Some(function) = self.clock_reader.get() {
            return Ok(Arc::clone(function));
        }
        let cuda = CudaSource {
            format: KernelFormat::Ptx,
            code: include_bytes!("timestamp.ptx")[..].into(),
            launch: CudaLaunch::default(),
            shared_bytes: 0,
            takes: None,
        };
        let source = KernelSource::new(Original::Cuda(Arc::new(cuda)), String::new(), [1; 3]);
        // SAFETY: the code is our own.
        let (kernel, _) = unsafe { CudaKernel::compile(&self.gpu, &source, None, false) }?;
        Ok(Arc::clone(self.clock_reader.get_or_init(|| kernel.0)))
    }
}

impl NativeDevice for CudaDevice {
    fn capabilities(&self) -> &Capabilities {
        &self.gpu.capabilities
    }

    fn allocate(&self, memory: Memory, bytes: u64, _: bool) -> Result<Box<dyn NativeBuffer>> {
        let heap = if memory == Memory::Device { &self.device_heap } else { &self.host_heap };
        Ok(Box::new(CudaBuffer::new(&self.gpu, heap.allocate(bytes)?)))
    }

    fn trim(&self) {
        self.device_heap.trim();
        self.host_heap.trim();
        self.queues.iter().for_each(|queue| queue.events.trim());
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
        // SAFETY: the caller upholds this function's contract.
        let (kernel, kept) = unsafe { CudaKernel::compile(&self.gpu, source, cached, keep) }?;
        Ok((Box::new(kernel), kept))
    }

    unsafe fn encode<'a>(&'a self, info: &CommandsInfo<'a>) -> Result<Box<dyn Encoder + 'a>> {
        Ok(Box::new(CudaEncoder::begin(self, info)))
    }

    fn patch(
        &self,
        commands: &Arc<dyn NativeCommands>,
        table: u64,
        entries: &[u64],
    ) -> Option<Arc<dyn NativeCommands>> {
        Some(Arc::new(Patch { commands: Arc::clone(commands), table, entries: entries.into() }))
    }

    unsafe fn submit(&self, batch: &Batch<'_>) -> Result<Option<Box<dyn Measurement>>> {
        let queue = &self.queues[batch.point.timeline];
        // SAFETY: the caller upholds this function's contract.
        let times = unsafe { queue.submit(&self.gpu, &self.queues, batch) }?;
        Ok(times.map(|times| Box::new(times) as _))
    }

    fn reached(&self, hardware_queue: usize) -> Result<u64> {
        self.queues[hardware_queue].reached()
    }

    fn wait(&self, point: Point, timeout: Duration) -> Result<bool> {
        self.queues[point.timeline].wait(point.tick, timeout)
    }

    fn profile(&self, producer: Arc<Producer>) -> Result<Arc<dyn NativeProfiler>> {
        let journal = Journal::new(&self.gpu.capabilities, producer);
        Ok(Arc::new(Profiler::new(&self.gpu, journal)?))
    }

    fn debugger_target(&self) -> Target {
        Target::none()
    }

    /// CUDA has no validation layer.
    fn validation_errors(&self) -> Vec<String> {
        Vec::new()
    }
}
