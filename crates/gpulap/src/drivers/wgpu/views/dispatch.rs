//! One dispatch, in a command list of its own.

use std::mem::ManuallyDrop;
use std::ops::Range;
use std::sync::Arc;

use windows::Win32::Foundation::{E_POINTER, HANDLE};
use windows::Win32::Graphics::Direct3D12::*;
use windows::core::{IUnknown, Result as Direct3d};

use super::super::commands::{Grid, NativeDispatch, NativeList};
use super::super::gpu::Gpu;
use super::kernel::{CONSTANTS, Pipeline, TABLE};
use super::{failure, native};
use crate::{ErrorKind, Result};

pub(in super::super) struct Dispatch {
    pub pipeline: Arc<Pipeline>,
    /// For each view, its buffer and a byte range that begins at a whole element.
    pub locations: Vec<(wgpu::Buffer, Range<u64>)>,
    /// The constants, padded to whole words.
    pub constants: Vec<u8>,
    pub grid: Grid,
    pub repeats: u32,
}

struct Recorded {
    device: ID3D12Device,
    queue: ID3D12CommandQueue,
    list: ID3D12GraphicsCommandList,
    /// Every object that the list refers to, since a list does not keep objects alive.
    kept: Vec<IUnknown>,
}

// SAFETY: Direct3D 12's objects belong to no thread.
unsafe impl Send for Recorded {}

impl NativeDispatch for Dispatch {
    fn record(
        &self,
        gpu: &Gpu,
        times: Option<(&wgpu::Buffer, u64)>,
    ) -> Result<Box<dyn NativeList>> {
        let device = native::raw_device(gpu)?;
        // SAFETY: the queue is only submitted to.
        let queue = unsafe { gpu.raw.as_hal::<native::Api>() }.map(|it| it.raw_queue().clone());
        let queue = queue.ok_or_else(|| gpu.lost())?;
        // SAFETY: a driver is given only valid dispatches, and `times` has room for two readings.
        let recorded = unsafe { Recorded::new(device, queue).and_then(|it| it.fill(self, times)) };
        gpu.ensure_not_lost()?;
        let failed = |cause| failure(gpu, "record a dispatch", ErrorKind::Driver, &cause);
        Ok(Box::new(recorded.map_err(failed)?))
    }
}

impl Recorded {
    fn new(device: ID3D12Device, queue: ID3D12CommandQueue) -> Direct3d<Self> {
        // SAFETY: the device is live, and the type is that of wgpu's queue.
        unsafe {
            let allocator: ID3D12CommandAllocator =
                device.CreateCommandAllocator(D3D12_COMMAND_LIST_TYPE_DIRECT)?;
            let list =
                device.CreateCommandList(0, D3D12_COMMAND_LIST_TYPE_DIRECT, &allocator, None)?;
            Ok(Self { device, queue, list, kept: vec![allocator.into()] })
        }
    }

    fn keep<T: Clone + Into<IUnknown>>(&mut self, object: Option<T>) -> Direct3d<T> {
        let object = object.ok_or(E_POINTER)?;
        self.kept.push(object.clone().into());
        Ok(object)
    }

    /// Returns a buffer's resource, and keeps it alive. Fails if the caller has destroyed it.
    fn resource(&mut self, buffer: &wgpu::Buffer) -> Direct3d<ID3D12Resource> {
        // SAFETY: no wgpu object is destroyed through this handle.
        self.keep(unsafe { buffer.as_hal::<native::Api>().map(|it| it.raw_resource().clone()) })
    }

    /// Records the dispatch, and closes the list.
    ///
    /// # Safety
    ///
    /// The dispatch is valid, and `times` locates 16 bytes at a multiple of 8.
    unsafe fn fill(
        mut self,
        dispatch: &Dispatch,
        times: Option<(&wgpu::Buffer, u64)>,
    ) -> Direct3d<Self> {
        let list = self.list.clone();
        let kind = D3D12_QUERY_TYPE_TIMESTAMP;
        let queries = times.map(|_| self.queries()).transpose()?;
        // SAFETY: the list is open, and keeps all that it refers to. The caller promises the rest.
        unsafe {
            self.bind(dispatch)?;
            self.barrier();
            queries.as_ref().inspect(|queries| list.EndQuery(*queries, kind, 0));
            self.launch(dispatch)?;
            if let Some((queries, (buffer, offset))) = queries.zip(times) {
                list.EndQuery(&queries, kind, 1);
                list.ResolveQueryData(&queries, kind, 0, 2, &self.resource(buffer)?, offset);
            }
            list.Close()?;
        }
        Ok(self)
    }

    fn queries(&mut self) -> Direct3d<ID3D12QueryHeap> {
        let description =
            D3D12_QUERY_HEAP_DESC { Type: D3D12_QUERY_HEAP_TYPE_TIMESTAMP, Count: 2, NodeMask: 0 };
        let mut heap = None;
        // SAFETY: the device is live.
        unsafe { self.device.CreateQueryHeap(&description, &mut heap) }?;
        self.keep(heap)
    }

    /// # Safety
    ///
    /// The dispatch is valid.
    unsafe fn bind(
        &mut self,
        Dispatch { pipeline, locations, constants, .. }: &Dispatch,
    ) -> Direct3d<()> {
        let description = D3D12_DESCRIPTOR_HEAP_DESC {
            Type: D3D12_DESCRIPTOR_HEAP_TYPE_CBV_SRV_UAV,
            NumDescriptors: locations.len() as u32,
            Flags: D3D12_DESCRIPTOR_HEAP_FLAG_SHADER_VISIBLE,
            NodeMask: 0,
        };
        let device = self.device.clone();
        let list = self.list.clone();
        // SAFETY: the heap has a descriptor for each view, and the root signature is made to match.
        unsafe {
            let heap: ID3D12DescriptorHeap =
                self.keep(Some(device.CreateDescriptorHeap(&description)?))?;
            let mut handle = heap.GetCPUDescriptorHandleForHeapStart();
            for (view, (buffer, bytes)) in pipeline.views.iter().zip(locations) {
                view.write(&device, (&self.resource(buffer)?, bytes), handle);
                handle.ptr += device.GetDescriptorHandleIncrementSize(description.Type) as usize;
            }
            list.SetDescriptorHeaps(&[Some(heap.clone())]);
            list.SetComputeRootSignature(&self.keep(Some(pipeline.root.clone()))?);
            list.SetPipelineState(&self.keep(Some(pipeline.state.clone()))?);
            list.SetComputeRootDescriptorTable(TABLE, heap.GetGPUDescriptorHandleForHeapStart());
            if !constants.is_empty() {
                let words = constants.len() as u32 / 4;
                list.SetComputeRoot32BitConstants(CONSTANTS, words, constants.as_ptr().cast(), 0);
            }
        }
        Ok(())
    }

    /// # Safety
    ///
    /// The dispatch is valid, and has been bound.
    unsafe fn launch(&mut self, dispatch: &Dispatch) -> Direct3d<()> {
        let list = self.list.clone();
        let launch_once: &dyn Fn() = match &dispatch.grid {
            // SAFETY: the caller vouches for the grid.
            &Grid::Direct([x, y, z]) => &move || unsafe { list.Dispatch(x, y, z) },
            Grid::Indirect(buffer, offset) => {
                let signature = self.indirect_signature()?;
                let counts = self.resource(buffer)?;
                // SAFETY: the caller vouches for the grid.
                &move || unsafe { list.ExecuteIndirect(&signature, 1, &counts, *offset, None, 0) }
            }
        };
        for _ in 0..dispatch.repeats {
            launch_once();
            self.barrier();
        }
        Ok(())
    }

    fn indirect_signature(&mut self) -> Direct3d<ID3D12CommandSignature> {
        let argument = D3D12_INDIRECT_ARGUMENT_DESC {
            Type: D3D12_INDIRECT_ARGUMENT_TYPE_DISPATCH,
            ..Default::default()
        };
        let description = D3D12_COMMAND_SIGNATURE_DESC {
            ByteStride: size_of::<D3D12_DISPATCH_ARGUMENTS>() as u32,
            NumArgumentDescs: 1,
            pArgumentDescs: &argument,
            NodeMask: 0,
        };
        let mut signature = None;
        // SAFETY: the description points to as many arguments as it says.
        unsafe { self.device.CreateCommandSignature(&description, None, &mut signature) }?;
        self.keep(signature)
    }

    /// Orders all unordered accesses, whatever their resource.
    fn barrier(&self) {
        let barrier = D3D12_RESOURCE_BARRIER {
            Type: D3D12_RESOURCE_BARRIER_TYPE_UAV,
            Flags: D3D12_RESOURCE_BARRIER_FLAG_NONE,
            Anonymous: D3D12_RESOURCE_BARRIER_0 { UAV: ManuallyDrop::default() },
        };
        // SAFETY: the list is open.
        unsafe { self.list.ResourceBarrier(&[barrier]) };
    }
}

impl NativeList for Recorded {
    fn execute(&self) {
        // SAFETY: the list is closed, and is kept until it has run.
        unsafe { self.queue.ExecuteCommandLists(&[Some(self.list.clone().into())]) };
    }

    fn wait(&self) {
        // SAFETY: the objects are live. Without an event, the last call blocks.
        let wait = || unsafe {
            let fence: ID3D12Fence = self.device.CreateFence(0, D3D12_FENCE_FLAG_NONE)?;
            self.queue.Signal(&fence, 1)?;
            fence.SetEventOnCompletion(1, HANDLE::default())
        };
        // This fails if the device is gone, and then nothing is running.
        let _ = wait();
    }
}
