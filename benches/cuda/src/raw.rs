//! The baseline: the same kernel through CUDA's driver API. Its objects last until the exit.

use std::ptr::{from_ref, null_mut};

use gpulap::Device;
use gpulap_cuda::ask;
use gpulap_cuda::driver::{Driver, Handle, KernelNode, driver};

use crate::{BLOCK, Result, SOURCE};

pub struct Raw {
    driver: &'static Driver,
    stream: Handle,
    function: Handle,
    values: u64,
    /// Two events with timing, and one without.
    events: [Handle; 3],
}

impl Raw {
    /// Makes the device's context current permanently. `values` is the address of a block's floats.
    pub fn new(device: &Device, values: u64) -> Result<Self> {
        let driver = driver()?;
        let handles = gpulap::cuda::handles(device)?;
        let version = &device.capabilities().api_version;
        let architecture = format!("-arch={}", version.rsplit(' ').next().unwrap_or_default());
        let compiler = gpulap_cuda::nvrtc::compiler(driver.version()?.0)?;
        let cubin = compiler.compile(SOURCE.as_bytes(), None, &[architecture])?.cubin;
        // SAFETY: the context is the device's, the cubin is NVRTC's, and the outputs are valid.
        unsafe {
            driver.cuCtxPushCurrent_v2(Handle(handles.context.addr()))?;
            let module = ask(|out| {
                driver.cuModuleLoadDataEx(out, cubin.as_ptr(), 0, null_mut(), null_mut())
            })?;
            let event = |flags| ask(|out| driver.cuEventCreate(out, flags));
            Ok(Self {
                driver,
                stream: ask(|out| driver.cuStreamCreate(out, 1))?,
                function: ask(|out| driver.cuModuleGetFunction(out, module, c"step".as_ptr()))?,
                values,
                events: [event(0)?, event(0)?, event(2)?],
            })
        }
    }

    pub fn launch(&self, rounds: u32) -> Result<()> {
        let Self { driver, stream, function, values, .. } = self;
        let parameters = [from_ref(values).cast(), from_ref(&rounds).cast()];
        let parameters = parameters.as_ptr();
        let extra = null_mut();
        // SAFETY: one block stays within the values.
        unsafe {
            driver.cuLaunchKernel(*function, 1, 1, 1, BLOCK, 1, 1, 0, *stream, parameters, extra)
        }?;
        Ok(())
    }

    /// Records an event, as is needed in order to wait for the work so far.
    pub fn mark(&self) -> Result<()> {
        // SAFETY: both handles are alive.
        Ok(unsafe { self.driver.cuEventRecord(self.events[2], self.stream) }?)
    }

    /// A graph of launches, each of which follows the last.
    pub fn chain(&self, length: u32, rounds: u32) -> Result<Handle> {
        let driver = self.driver;
        let mut last = None::<Handle>;
        let parameters = [from_ref(&self.values).cast(), from_ref(&rounds).cast()];
        let node = KernelNode {
            function: self.function,
            grid: [1; 3],
            block: [BLOCK, 1, 1],
            shared_bytes: 0,
            parameters: parameters.as_ptr(),
            extra: null_mut(),
            kernel: Handle::default(),
            context: Handle::default(),
        };
        // SAFETY: one block stays within the values, and the nodes are the graph's.
        unsafe {
            let graph = ask(|out| driver.cuGraphCreate(out, 0))?;
            for _ in 0..length {
                let after = last.as_slice().as_ptr();
                let count = last.iter().len();
                last = Some(ask(|out| {
                    driver.cuGraphAddKernelNode_v2(out, graph, after, count, &node)
                })?);
            }
            Ok(ask(|out| driver.cuGraphInstantiateWithFlags(out, graph, 0))?)
        }
    }

    pub fn execute(&self, graph: Handle) -> Result<()> {
        // SAFETY: the graph came from `chain`.
        Ok(unsafe { self.driver.cuGraphLaunch(graph, self.stream) }?)
    }

    pub fn wait(&self) -> Result<()> {
        // SAFETY: the stream is alive.
        Ok(unsafe { self.driver.cuStreamSynchronize(self.stream) }?)
    }

    /// Times a graph between two events, in nanoseconds. An earlier launch keeps the device busy.
    pub fn time(&self, graph: Handle) -> Result<f64> {
        let Self { driver, stream, events: [start, end, _], .. } = *self;
        self.execute(graph)?;
        // SAFETY: the stream and the events are alive.
        unsafe {
            driver.cuEventRecord(start, stream)?;
            self.execute(graph)?;
            driver.cuEventRecord(end, stream)?;
            self.wait()?;
            Ok(f64::from(ask(|out| driver.cuEventElapsedTime(out, start, end))?) * 1e6)
        }
    }
}
