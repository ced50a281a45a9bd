//! Builds a device's kernels, and caches them in memory.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;
use parking_lot::Mutex;

use super::Kernel;
use super::backend::{Backend, CompileTarget, hash};
use super::builder::Request;
use super::plan::plan;
use crate::drivers::NativeDevice;
use crate::{DeviceOptions, Result};

/// The number of kernels that stay cached although nothing else holds them.
pub(super) const MAX_UNUSED: usize = 1024;

/// The hits and misses of a device's kernel caches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CacheStatistics {
    /// Kernels that the device had built before.
    pub memory_hits: u64,
    /// Kernels that were loaded from the cache on disk.
    pub disk_hits: u64,
    /// Kernels that were compiled from their code.
    pub compiled: u64,
}

pub(crate) struct Compiler {
    backend: Arc<Backend>,
    debug_info: bool,
    cache: Mutex<MemoryCache>,
}

#[derive(Default)]
struct MemoryCache {
    /// Each kernel and the time of its last use, keyed by the hash of its request.
    kernels: HashMap<u128, (Kernel, u64)>,
    /// Time is counted in requests.
    now: u64,
    hits: u64,
}

impl Compiler {
    pub(crate) fn new(
        device_id: u64,
        native: Arc<dyn NativeDevice>,
        options: &DeviceOptions,
    ) -> Arc<Self> {
        Self::for_target(device_id, Box::new(native), options)
    }

    pub(super) fn for_target(
        device_id: u64,
        target: Box<dyn CompileTarget>,
        options: &DeviceOptions,
    ) -> Arc<Self> {
        Arc::new(Self {
            backend: Arc::new(Backend::new(device_id, target, options)),
            debug_info: options.shader_debug_info,
            cache: Mutex::default(),
        })
    }

    /// Evicts the kernels that nothing else holds.
    pub(crate) fn trim(&self) {
        self.cache.lock().keep_unused(0);
    }

    pub(crate) fn statistics(&self) -> CacheStatistics {
        CacheStatistics {
            memory_hits: self.cache.lock().hits,
            disk_hits: self.backend.disk_hits.load(Relaxed),
            compiled: self.backend.compiled.load(Relaxed),
        }
    }

    /// No lock is held during compilation, so threads can build kernels in parallel.
    pub(super) fn build(&self, request: &Request<'_>) -> Result<Kernel> {
        let key = hash(request);
        if let Some(kernel) = self.cache.lock().get(key) {
            return Ok(kernel);
        }
        let (source, signature) =
            plan(request, self.backend.target.capabilities(), self.debug_info)?;
        // SAFETY: naga has validated WGSL, and whoever made a `Code` of SPIR-V vouches for it. The
        // rest was reflected from that code, and checked against the device.
        let kernel = unsafe { Kernel::compile(&self.backend, source, signature) }?;
        Ok(self.cache.lock().insert(key, kernel))
    }
}

impl MemoryCache {
    fn get(&mut self, key: u128) -> Option<Kernel> {
        self.now += 1;
        let (kernel, asked_at) = self.kernels.get_mut(&key)?;
        *asked_at = self.now;
        self.hits += 1;
        Some(kernel.clone())
    }

    /// Caches a kernel. If another thread built the same one first, returns that one.
    fn insert(&mut self, key: u128, kernel: Kernel) -> Kernel {
        let kernel = self.kernels.entry(key).or_insert((kernel, self.now)).0.clone();
        if self.kernels.len() > MAX_UNUSED {
            self.keep_unused(MAX_UNUSED - 1);
        }
        kernel
    }

    /// Of the kernels that nothing else holds, keeps the `count` most recently used.
    fn keep_unused(&mut self, count: usize) {
        let unused = self.kernels.iter().filter(|(_, (kernel, _))| !kernel.is_shared());
        let mut unused: Vec<_> = unused.map(|(&key, &(_, asked_at))| (asked_at, key)).collect();
        unused.sort_unstable();
        for (_, key) in unused.iter().rev().skip(count) {
            self.kernels.remove(key);
        }
    }
}
