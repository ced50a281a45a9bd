//! Compiles a kernel with the driver, through the cache on disk.

use std::hash::Hash;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use xxhash_rust::xxh3::Xxh3;

use super::disk_cache::DiskCache;
use crate::drivers::{Compiled, KernelSource, NativeDevice, NativeKernel, Original};
use crate::{Capabilities, DeviceOptions, Features, Result};

/// The part of a [`NativeDevice`] that kernels need.
pub(super) trait CompileTarget: Send + Sync {
    fn capabilities(&self) -> &Capabilities;

    /// # Safety
    ///
    /// As for [`NativeDevice::compile`].
    unsafe fn compile(
        &self,
        source: &Arc<KernelSource>,
        cached: Option<&[u8]>,
        keep: bool,
    ) -> Result<Compiled>;
}

impl CompileTarget for Arc<dyn NativeDevice> {
    fn capabilities(&self) -> &Capabilities {
        NativeDevice::capabilities(&**self)
    }

    unsafe fn compile(
        &self,
        source: &Arc<KernelSource>,
        cached: Option<&[u8]>,
        keep: bool,
    ) -> Result<Compiled> {
        // SAFETY: the caller has promised the same.
        unsafe { NativeDevice::compile(&**self, source, cached, keep) }
    }
}

/// The state that a compiler shares with its kernels. It holds no kernel, so there is no cycle.
pub(super) struct Backend {
    pub device_id: u64,
    pub target: Box<dyn CompileTarget>,
    pub disk_hits: AtomicU64,
    pub compiled: AtomicU64,
    disk: Option<DiskCache>,
    /// A hash of every property of the device that may change the compiler's output.
    device_key: u128,
}

impl Backend {
    pub fn new(device_id: u64, target: Box<dyn CompileTarget>, options: &DeviceOptions) -> Self {
        let Capabilities { name, uuid, driver, api_version, features, extensions, .. } =
            target.capabilities();
        let switches =
            [options.validate, options.shader_debug_info, options.without_push_descriptors];
        let version = env!("CARGO_PKG_VERSION");
        let device_key =
            hash(&(version, name, uuid, driver, api_version, features, extensions, switches));
        let disk = DiskCache::in_folder(&options.cache);
        let disk = disk.filter(|_| features.contains(Features::KERNEL_BINARIES));
        Self { device_id, target, disk_hits: 0.into(), compiled: 0.into(), disk, device_key }
    }

    /// # Safety
    ///
    /// As for [`NativeDevice::compile`].
    pub unsafe fn compile(&self, source: &Arc<KernelSource>) -> Result<Box<dyn NativeKernel>> {
        let entry = self.disk.as_ref().map(|disk| (disk, self.key(source)));
        if let Some(cached) = entry.and_then(|(disk, key)| disk.load(key))
            // SAFETY: the caller vouches for the source. The bytes were stored under the key of the
            // same source, hardware and driver, and their checksum covers that key.
            && let Ok((kernel, _)) = unsafe { self.target.compile(source, Some(&cached), false) }
        {
            self.disk_hits.fetch_add(1, Relaxed);
            return Ok(kernel);
        }
        // SAFETY: the caller vouches for the source.
        let (kernel, to_keep) = unsafe { self.target.compile(source, None, entry.is_some()) }?;
        self.compiled.fetch_add(1, Relaxed);
        if let Some(((disk, key), bytes)) = entry.zip(to_keep) {
            disk.store(key, &bytes);
        }
        Ok(kernel)
    }

    fn key(&self, source: &KernelSource) -> u128 {
        // Every field is named, so that a new one cannot be left out of the key unnoticed.
        let KernelSource {
            id: _,
            name: _,
            original,
            entry_point,
            specialization,
            bindings,
            block_bytes,
            workgroup_size,
            subgroup_size,
            subgroup_flags,
        } = source;
        let code = match original {
            Original::Native(format, code) => hash(&(format, code, workgroup_size)),
            Original::Cuda(cuda) => hash(&(&cuda.code, &cuda.launch.nvrtc_options)),
            Original::Spirv(spirv) | Original::Wgsl { spirv, .. } => hash(spirv),
        };
        let layout = (bindings, block_bytes, subgroup_size, subgroup_flags);
        hash(&(self.device_key, code, entry_point, specialization, layout))
    }
}

/// Returns a hash that is wide enough to identify the value.
pub(super) fn hash(value: &impl Hash) -> u128 {
    let mut hasher = Xxh3::new();
    value.hash(&mut hasher);
    hasher.digest128()
}
