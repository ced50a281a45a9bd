//! Enables the features that timing and edits need, in a copy of a device's create info.

use std::ffi::{CStr, c_char};
use std::io;

use ash::{ext, khr, vk};
use gpulap_vulkan_timing::{Capabilities, Enabled};

use crate::chain::{self, ChainCopy};
use crate::kernel::enable_for_kernels;
use crate::raw;

/// The extensions that a program asks for.
///
/// # Safety
///
/// `info` is valid.
pub unsafe fn extensions<'a>(info: &vk::DeviceCreateInfo<'a>) -> Vec<&'a CStr> {
    // SAFETY: a valid info has this many names.
    unsafe {
        let names = raw::array(info.pp_enabled_extension_names, info.enabled_extension_count);
        names.iter().map(|&name| raw::text(name)).collect()
    }
}

/// A create info with our additions. The program's is not touched.
pub struct Request<'a> {
    original: vk::DeviceCreateInfo<'a>,
    pub chain: ChainCopy,
    core: Option<vk::PhysicalDeviceFeatures>,
    asked: Vec<&'a CStr>,
    names: Vec<*const c_char>,
    /// The extensions that the program did not ask for.
    pub added: Vec<&'static CStr>,
}

/// Sets a feature of Vulkan 1.2, in the structure for all of them or else in its own: a chain may
/// not have both.
macro_rules! enable_promoted {
    ($chain:expr, $structure:ident . $feature:ident) => {
        match $chain.edit::<vk::PhysicalDeviceVulkan12Features<'_>>()? {
            Some(all) => all.$feature = vk::TRUE,
            None => $chain.edit_or_add::<vk::$structure<'_>>()?.$feature = vk::TRUE,
        }
    };
}

impl<'a> Request<'a> {
    /// `addresses` adds buffer addresses and 64-bit integers, even without the shader clock.
    ///
    /// # Safety
    ///
    /// `original` is valid for `physical`, which belongs to `instance`.
    pub unsafe fn new(
        instance: &ash::Instance,
        physical: vk::PhysicalDevice,
        original: &vk::DeviceCreateInfo<'a>,
        capabilities: &Capabilities,
        enabled: Enabled,
        addresses: bool,
    ) -> io::Result<Self> {
        let addresses = addresses || enabled.shader_clock;
        // SAFETY: all that a valid info points to is valid.
        let (asked, chain, core) = unsafe {
            (
                extensions(original),
                ChainCopy::new(original.p_next),
                original.p_enabled_features.as_ref(),
            )
        };
        let names = asked.iter().map(|name| name.as_ptr()).collect();
        let mut request = Self {
            original: *original,
            chain,
            core: core.copied(),
            asked,
            names,
            added: Vec::new(),
        };
        for name in needed_extensions(capabilities, enabled, addresses) {
            request.add_extension(name);
        }
        // SAFETY: the caller promises valid handles.
        unsafe { enable_for_kernels(&mut request, instance, physical, capabilities.api_version) }?;
        if addresses {
            request.enable_addresses()?;
        }
        request.enable_features(capabilities, enabled)?;
        Ok(request)
    }

    pub fn add_extension(&mut self, name: &'static CStr) {
        if !self.asked.contains(&name) && !self.added.contains(&name) {
            self.added.push(name);
            self.names.push(name.as_ptr());
        }
    }

    /// The info to pass down.
    pub fn info(&self) -> vk::DeviceCreateInfo<'_> {
        let mut info = self.original.enabled_extension_names(&self.names);
        info.p_next = self.chain.head();
        self.core.as_ref().map_or(info, |core| info.enabled_features(core))
    }

    fn enable_addresses(&mut self) -> io::Result<()> {
        self.core()?.shader_int64 = vk::TRUE;
        enable_promoted!(
            self.chain,
            PhysicalDeviceBufferDeviceAddressFeatures.buffer_device_address
        );
        Ok(())
    }

    fn enable_features(&mut self, capabilities: &Capabilities, enabled: Enabled) -> io::Result<()> {
        if enabled.shader_clock {
            let clock = self.chain.edit_or_add::<vk::PhysicalDeviceShaderClockFeaturesKHR<'_>>()?;
            clock.shader_device_clock = vk::TRUE;
            enable_promoted!(
                self.chain,
                PhysicalDeviceShaderAtomicInt64Features.shader_buffer_int64_atomics
            );
            // Once that model is on, even kernels of the older one need this for device scope.
            if capabilities.memory_model_device_scope && self.has_vulkan_memory_model() {
                enable_promoted!(
                    self.chain,
                    PhysicalDeviceVulkanMemoryModelFeatures.vulkan_memory_model_device_scope
                );
            }
        }
        if enabled.host_query_reset {
            enable_promoted!(self.chain, PhysicalDeviceHostQueryResetFeatures.host_query_reset);
        }
        if enabled.timeline_semaphores {
            enable_promoted!(
                self.chain,
                PhysicalDeviceTimelineSemaphoreFeatures.timeline_semaphore
            );
        }
        if enabled.pipeline_statistics {
            self.core()?.pipeline_statistics_query = vk::TRUE;
        }
        if enabled.executable_properties {
            type Features<'a> = vk::PhysicalDevicePipelineExecutablePropertiesFeaturesKHR<'a>;
            self.chain.edit_or_add::<Features<'_>>()?.pipeline_executable_info = vk::TRUE;
        }
        Ok(())
    }

    /// The features of Vulkan 1.0, which are in the chain or else beside it.
    pub fn core(&mut self) -> io::Result<&mut vk::PhysicalDeviceFeatures> {
        Ok(match self.chain.edit::<vk::PhysicalDeviceFeatures2<'_>>()? {
            Some(chained) => &mut chained.features,
            None => self.core.get_or_insert_default(),
        })
    }

    fn has_vulkan_memory_model(&self) -> bool {
        let head = self.chain.head();
        // SAFETY: the copy is a valid chain.
        let (all, own) = unsafe {
            (
                chain::find::<vk::PhysicalDeviceVulkan12Features<'_>>(head),
                chain::find::<vk::PhysicalDeviceVulkanMemoryModelFeatures<'_>>(head),
            )
        };
        all.map(|all| all.vulkan_memory_model).or(own.map(|own| own.vulkan_memory_model))
            == Some(vk::TRUE)
    }
}

fn needed_extensions(
    capabilities: &Capabilities,
    enabled: Enabled,
    addresses: bool,
) -> Vec<&'static CStr> {
    let before_1_2 = capabilities.api_version < vk::API_VERSION_1_2;
    let extensions = [
        (enabled.shader_clock, khr::shader_clock::NAME),
        (addresses && before_1_2, khr::buffer_device_address::NAME),
        (enabled.shader_clock && before_1_2, khr::shader_atomic_int64::NAME),
        (enabled.host_query_reset && before_1_2, ext::host_query_reset::NAME),
        (enabled.timeline_semaphores && before_1_2, khr::timeline_semaphore::NAME),
        (enabled.executable_properties, khr::pipeline_executable_properties::NAME),
    ];
    let needed = extensions.into_iter().filter_map(|(needed, name)| needed.then_some(name));
    needed.chain(enabled.calibration).collect()
}

/// The extension, among those that we may add, to which a command belongs.
pub fn extension_of(command: &CStr) -> Option<&'static CStr> {
    match command.to_bytes() {
        b"vkGetBufferDeviceAddressKHR"
        | b"vkGetBufferOpaqueCaptureAddressKHR"
        | b"vkGetDeviceMemoryOpaqueCaptureAddressKHR" => Some(khr::buffer_device_address::NAME),
        b"vkGetSemaphoreCounterValueKHR" | b"vkSignalSemaphoreKHR" | b"vkWaitSemaphoresKHR" => {
            Some(khr::timeline_semaphore::NAME)
        }
        b"vkResetQueryPoolEXT" => Some(ext::host_query_reset::NAME),
        b"vkGetCalibratedTimestampsKHR" => Some(khr::calibrated_timestamps::NAME),
        b"vkGetCalibratedTimestampsEXT" => Some(ext::calibrated_timestamps::NAME),
        name if name.starts_with(b"vkGetPipelineExecutable") => {
            Some(khr::pipeline_executable_properties::NAME)
        }
        _ => None,
    }
}
