//! Buffers: an address, and the object that owns the memory there.

use std::any::Any;
use std::ptr::{self, NonNull};

use super::gpu::Gpu;
use super::heaps::Suballocation;
use crate::Features;
use crate::drivers::NativeBuffer;

pub(crate) struct CudaBuffer {
    pub(crate) pointer: u64,
    is_host: bool,
    shows_address: bool,
    /// `None` if the caller owns the memory.
    owner: Option<Box<dyn Any + Send + Sync>>,
}

impl CudaBuffer {
    pub(super) fn over(gpu: &Gpu, pointer: u64, owner: Option<Box<dyn Any + Send + Sync>>) -> Self {
        let shows_address = gpu.capabilities.features.contains(Features::DEVICE_ADDRESSES);
        Self { pointer, is_host: false, shows_address, owner }
    }

    pub(super) fn new(gpu: &Gpu, memory: Suballocation) -> Self {
        Self {
            is_host: memory.heap.is_host,
            ..Self::over(gpu, memory.address, Some(Box::new(memory)))
        }
    }

    pub(crate) fn is_callers(&self) -> bool {
        self.owner.is_none()
    }
}

impl NativeBuffer for CudaBuffer {
    fn address(&self) -> u64 {
        if self.shows_address { self.pointer } else { 0 }
    }

    fn mapping(&self) -> Option<NonNull<u8>> {
        NonNull::new(ptr::with_exposed_provenance_mut(self.pointer as usize))
            .filter(|_| self.is_host)
    }

    fn heap(&self) -> u32 {
        self.is_host.into()
    }
}
