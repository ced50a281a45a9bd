//! The logical device, and the ownership of its objects.

use std::ffi::CStr;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use ash::prelude::VkResult;
use ash::vk::{self, Handle};
use ash::{ext, khr};

use super::conv::{OrCannot, c_string};
use super::instance::Instance;
use super::physical::Physical;
use super::setup::Setup;
use crate::{Capabilities, DeviceOptions, Features, Result};

/// A live device and its immutable properties.
pub(super) struct Gpu {
    pub raw: ash::Device,
    pub physical: Physical,
    pub setup: Setup,
    pub capabilities: Capabilities,
    /// The queue families that share every buffer.
    pub families: Vec<u32>,
    pub debug_utils: Option<ext::debug_utils::Device>,
    pub push_descriptors: Option<khr::push_descriptor::Device>,
    /// Whether the runtime created the device, and so may name and destroy it.
    pub owned: bool,
    objects: AtomicU64,
    pub instance: Instance,
}

impl Gpu {
    /// `physical` is the instance's, and `setup` was chosen for it.
    pub fn create(
        instance: Instance,
        physical: Physical,
        setup: Setup,
        options: &DeviceOptions,
    ) -> Result<Arc<Self>> {
        let priorities = vec![0.5; setup.plan.queues.len()];
        let queues: Vec<_> = setup
            .plan
            .families()
            .into_iter()
            .map(|family| {
                vk::DeviceQueueCreateInfo::default()
                    .queue_family_index(family)
                    .queue_priorities(&priorities[..setup.plan.used(family) as usize])
            })
            .collect();
        let extensions: Vec<_> = setup.extensions.iter().map(CStr::as_ptr).collect();
        let mut info = vk::DeviceCreateInfo::default()
            .queue_create_infos(&queues)
            .enabled_extension_names(&extensions);
        let (raw, _) = setup.bits.chained(|bits| {
            info.p_next = bits;
            // SAFETY: the setup has only what the device offers.
            unsafe { instance.raw.create_device(physical.handle, &info, None) }
        });
        let raw = raw.or_cannot(format_args!("open {}", physical.basics.name))?;
        // SAFETY: the device was just created from `physical` with `setup`.
        Ok(unsafe { Self::new(instance, physical, setup, raw, true, options) })
    }

    /// # Safety
    ///
    /// `raw` was created from `physical` with `setup`. Unless `owned`, it outlives the result.
    pub unsafe fn new(
        instance: Instance,
        physical: Physical,
        setup: Setup,
        raw: ash::Device,
        owned: bool,
        options: &DeviceOptions,
    ) -> Arc<Self> {
        let pushes =
            setup.extensions.has(khr::push_descriptor::NAME) && !options.without_push_descriptors;
        Arc::new(Self {
            capabilities: physical.describe(&setup, options),
            families: setup.plan.families(),
            debug_utils: (instance.has_debug_utils)
                .then(|| ext::debug_utils::Device::new(&instance.raw, &raw)),
            push_descriptors: pushes
                .then(|| khr::push_descriptor::Device::new(&instance.raw, &raw)),
            objects: AtomicU64::new(0),
            raw,
            physical,
            setup,
            owned,
            instance,
        })
    }

    pub fn has(&self, features: Features) -> bool {
        self.capabilities.features.contains(features)
    }

    /// Takes ownership of the object that `create` makes on this device.
    pub fn make<T: Object>(
        self: &Arc<Self>,
        create: impl FnOnce(&ash::Device) -> VkResult<T>,
    ) -> VkResult<Owned<T>> {
        let handle = create(&self.raw)?;
        self.objects.fetch_add(1, Relaxed);
        Ok(Owned { handle, gpu: Arc::clone(self) })
    }

    /// Returns the number of live objects.
    pub fn objects(&self) -> u64 {
        self.objects.load(Relaxed)
    }

    /// Names an object for debuggers and profilers.
    ///
    /// # Safety
    ///
    /// The object is live and is this device's, and no other thread is naming or changing it.
    pub unsafe fn name(&self, object: impl Handle, name: &str) {
        if let Some(functions) = &self.debug_utils {
            let name = c_string(name);
            let info = vk::DebugUtilsObjectNameInfoEXT::default().object_handle(object);
            // SAFETY: the caller upholds the contract. Errors are ignored, as names are optional.
            let _ = unsafe { functions.set_debug_utils_object_name(&info.object_name(&name)) };
        }
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        if self.owned {
            // SAFETY: every object kept this `Gpu` alive, and the queues were waited for when the
            // `VulkanDevice` was dropped.
            unsafe { self.raw.destroy_device(None) };
        }
    }
}

/// An object that is destroyed when dropped. Its holder must ensure that it is idle by then.
pub(super) struct Owned<T: Object> {
    handle: T,
    gpu: Arc<Gpu>,
}

impl<T: Object> Owned<T> {
    pub fn gpu(&self) -> &Arc<Gpu> {
        &self.gpu
    }
}

impl<T: Object> Deref for Owned<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.handle
    }
}

impl<T: Object> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: the object was created on this device, and its holder has finished with it.
        unsafe { self.handle.destroy(&self.gpu.raw) };
        self.gpu.objects.fetch_sub(1, Relaxed);
    }
}

pub(super) trait Object: Copy {
    /// # Safety
    ///
    /// The object is live, belongs to `device`, and is not in use.
    unsafe fn destroy(self, device: &ash::Device);
}

macro_rules! objects {
    ($($object:ident: $destroy:ident,)+) => {$(
        impl Object for vk::$object {
            unsafe fn destroy(self, device: &ash::Device) {
                // SAFETY: the caller upholds this function's contract.
                unsafe { device.$destroy(self, None) }
            }
        }
    )+};
}

objects! {
    Buffer: destroy_buffer,
    BufferView: destroy_buffer_view,
    CommandPool: destroy_command_pool,
    DescriptorPool: destroy_descriptor_pool,
    DescriptorSetLayout: destroy_descriptor_set_layout,
    DeviceMemory: free_memory,
    Fence: destroy_fence,
    Image: destroy_image,
    ImageView: destroy_image_view,
    Pipeline: destroy_pipeline,
    PipelineCache: destroy_pipeline_cache,
    PipelineLayout: destroy_pipeline_layout,
    QueryPool: destroy_query_pool,
    Sampler: destroy_sampler,
    Semaphore: destroy_semaphore,
    ShaderModule: destroy_shader_module,
}
