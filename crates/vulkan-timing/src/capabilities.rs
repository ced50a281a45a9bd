//! What a physical device offers for timing, and how much of it a recording needs.

use std::ffi::{CStr, CString};

use ash::{ext, khr, vk};
use gpulap_trace::options::{Options, Timing};
use gpulap_trace::record::Families;

/// The facts about a physical device that timing depends on.
#[derive(Clone, Debug)]
pub struct Capabilities {
    /// The hardware's name.
    pub name: String,
    /// The driver's name and version.
    pub driver: String,
    /// Identifies the hardware. Vulkan 1.0 has none.
    pub uuid: Option<[u8; vk::UUID_SIZE]>,
    /// What kind of device it is.
    pub device_type: vk::PhysicalDeviceType,
    /// The version that can be used: the lower of the device's and the instance's.
    pub api_version: u32,
    /// Its queue families, each with the width of its timestamps.
    pub families: Vec<vk::QueueFamilyProperties>,
    /// Whether kernels can time themselves, or what the driver lacks for that.
    pub shader_clock: Result<(), &'static str>,
    /// Which driver this is; 0 if it does not say.
    pub(crate) driver_id: vk::DriverId,
    /// The extension through which the host can read the device's clock.
    pub calibration: Option<&'static CStr>,
    /// Invocations can be counted.
    pub pipeline_statistics: bool,
    /// The compiler reports registers and the like.
    pub executable_properties: bool,
    /// Kernels may use device scope when the Vulkan memory model is on.
    pub memory_model_device_scope: bool,
    /// Invocations in a subgroup, by default.
    pub subgroup_size: u32,
    pub(crate) host_query_reset: bool,
    pub(crate) timeline_semaphores: bool,
    pub(crate) limits: vk::PhysicalDeviceLimits,
    /// Its memory types and heaps.
    pub memory: vk::PhysicalDeviceMemoryProperties,
}

impl Capabilities {
    /// Asks the driver.
    ///
    /// # Safety
    ///
    /// `device` belongs to `instance`, which was created with `api_version`.
    pub unsafe fn query(
        instance: &ash::Instance,
        device: vk::PhysicalDevice,
        api_version: u32,
    ) -> Self {
        // SAFETY: these are Vulkan 1.0 queries on the caller's valid handles.
        let (properties, features, families, memory, extensions) = unsafe {
            (
                instance.get_physical_device_properties(device),
                instance.get_physical_device_features(device),
                instance.get_physical_device_queue_family_properties(device),
                instance.get_physical_device_memory_properties(device),
                instance.enumerate_device_extension_properties(device).unwrap_or_default(),
            )
        };
        let mut capabilities = Self {
            name: text(properties.device_name_as_c_str()),
            driver: format!("version {:#x}", properties.driver_version),
            uuid: None,
            device_type: properties.device_type,
            api_version: properties.api_version.min(api_version),
            families,
            shader_clock: Err("Vulkan 1.1"),
            driver_id: vk::DriverId::default(),
            calibration: None,
            pipeline_statistics: features.pipeline_statistics_query == vk::TRUE,
            executable_properties: false,
            memory_model_device_scope: false,
            subgroup_size: 1,
            host_query_reset: false,
            timeline_semaphores: false,
            limits: properties.limits,
            memory,
        };
        if capabilities.api_version >= vk::API_VERSION_1_1 {
            let names = extensions.iter().filter_map(|e| e.extension_name_as_c_str().ok());
            let extensions: Vec<CString> = names.map(CString::from).collect();
            // SAFETY: as for this function, and the version is high enough.
            unsafe { capabilities.query_extended(instance, device, &extensions) };
        }
        capabilities
    }

    /// # Safety
    ///
    /// As for [`Self::query`], with Vulkan 1.1 or later.
    unsafe fn query_extended(
        &mut self,
        instance: &ash::Instance,
        device: vk::PhysicalDevice,
        extensions: &[CString],
    ) {
        let has = |name: &CStr| extensions.iter().any(|extension| **extension == *name);
        let core_or = |name: &CStr| self.api_version >= vk::API_VERSION_1_2 || has(name);

        let mut ids = vk::PhysicalDeviceIDProperties::default();
        let mut subgroups = vk::PhysicalDeviceSubgroupProperties::default();
        let mut driver = vk::PhysicalDeviceDriverProperties::default();
        let mut properties =
            vk::PhysicalDeviceProperties2::default().push_next(&mut ids).push_next(&mut subgroups);
        if core_or(khr::driver_properties::NAME) {
            properties = properties.push_next(&mut driver);
        }

        let mut clock = vk::PhysicalDeviceShaderClockFeaturesKHR::default();
        let mut addresses = vk::PhysicalDeviceBufferDeviceAddressFeatures::default();
        let mut atomics = vk::PhysicalDeviceShaderAtomicInt64Features::default();
        let mut reset = vk::PhysicalDeviceHostQueryResetFeatures::default();
        let mut timelines = vk::PhysicalDeviceTimelineSemaphoreFeatures::default();
        let mut model = vk::PhysicalDeviceVulkanMemoryModelFeatures::default();
        let mut compiler = vk::PhysicalDevicePipelineExecutablePropertiesFeaturesKHR::default();
        let offered: [(bool, &mut dyn vk::ExtendsPhysicalDeviceFeatures2); 7] = [
            (has(khr::shader_clock::NAME), &mut clock),
            (core_or(khr::buffer_device_address::NAME), &mut addresses),
            (core_or(khr::shader_atomic_int64::NAME), &mut atomics),
            (core_or(ext::host_query_reset::NAME), &mut reset),
            (core_or(khr::timeline_semaphore::NAME), &mut timelines),
            (core_or(khr::vulkan_memory_model::NAME), &mut model),
            (has(khr::pipeline_executable_properties::NAME), &mut compiler),
        ];
        let offered = offered.into_iter().filter(|(offered, _)| *offered);
        let mut features = offered
            .fold(vk::PhysicalDeviceFeatures2::default(), |all, (_, one)| all.push_next(one));
        // SAFETY: the chains hold only structures that the device supports.
        unsafe {
            instance.get_physical_device_properties2(device, &mut properties);
            instance.get_physical_device_features2(device, &mut features);
        }

        let needs = [
            (features.features.shader_int64, "64-bit integers in shaders"),
            (clock.shader_device_clock, "VK_KHR_shader_clock's device clock"),
            (addresses.buffer_device_address, "buffer device addresses"),
            (atomics.shader_buffer_int64_atomics, "64-bit atomics"),
            (self.can_time_compute().into(), "timestamps, which calibrate the shader clock"),
        ];
        let lacking = needs.iter().find(|(present, _)| *present == vk::FALSE);
        self.shader_clock = lacking.map_or(Ok(()), |&(_, what)| Err(what));
        self.driver_id = driver.driver_id;
        self.uuid = Some(ids.device_uuid);
        self.subgroup_size = subgroups.subgroup_size.max(1);
        self.host_query_reset = reset.host_query_reset == vk::TRUE;
        self.timeline_semaphores = timelines.timeline_semaphore == vk::TRUE;
        self.executable_properties = compiler.pipeline_executable_info == vk::TRUE;
        self.memory_model_device_scope = model.vulkan_memory_model_device_scope == vk::TRUE;
        let calibration = [khr::calibrated_timestamps::NAME, ext::calibrated_timestamps::NAME];
        self.calibration = calibration.into_iter().find(|&name| has(name));
        if driver.driver_id.as_raw() != 0 {
            let name = driver.driver_name_as_c_str();
            let info = driver.driver_info_as_c_str();
            self.driver = format!("{} {}", text(name), text(info));
        }
    }

    /// Whether some queue that runs kernels also writes timestamps.
    fn can_time_compute(&self) -> bool {
        self.families.iter().any(|family| {
            family.queue_flags.contains(vk::QueueFlags::COMPUTE) && family.timestamp_valid_bits > 0
        })
    }

    /// Whether a timestamp is known to wait for the command before it, and to hold up the next.
    ///
    /// On RADV and ANV a timestamp is an end-of-pipe event that stalls nothing, so the first of
    /// several overlapping kernels would get the time of them all.
    pub fn timestamps_separate_commands(&self) -> bool {
        [vk::DriverId::NVIDIA_PROPRIETARY, vk::DriverId::MESA_LLVMPIPE].contains(&self.driver_id)
    }

    /// Whether what a kernel writes to coherent memory is known to reach the host with no barrier.
    pub(crate) fn writes_through_to_host(&self) -> bool {
        [vk::DriverId::NVIDIA_PROPRIETARY, vk::DriverId::MESA_LLVMPIPE].contains(&self.driver_id)
    }

    /// Whether polling a timestamp is known never to block, and its arrival to show that earlier
    /// queries and atomics have arrived too.
    ///
    /// Vulkan promises neither.
    pub fn can_poll_timestamps(&self) -> bool {
        self.driver_id == vk::DriverId::NVIDIA_PROPRIETARY
    }

    /// Whether the host gets a query's result only once the whole device is idle.
    ///
    /// Later work that hangs would then hide all times before it, so the device must copy them.
    pub(crate) fn reads_queries_when_idle(&self) -> bool {
        self.driver_id == vk::DriverId::MESA_LLVMPIPE
    }

    /// Whether workgroups are known to begin in the order of their ids.
    pub(crate) fn launches_in_order(&self) -> bool {
        self.driver_id == vk::DriverId::NVIDIA_PROPRIETARY
    }
}

fn text<E>(string: Result<&CStr, E>) -> String {
    string.map(|string| string.to_string_lossy().into_owned()).unwrap_or_default()
}

/// The features that have been enabled on a device for timing. The default is none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Enabled {
    /// The device clock, 64-bit integers and atomics, and buffer device addresses.
    pub shader_clock: bool,
    /// `hostQueryReset`.
    pub host_query_reset: bool,
    /// `timelineSemaphore`.
    pub timeline_semaphores: bool,
    /// The extension for calibrated timestamps.
    pub calibration: Option<&'static CStr>,
    /// `pipelineStatisticsQuery`.
    pub pipeline_statistics: bool,
    /// `pipelineExecutableInfo`.
    pub executable_properties: bool,
}

impl Enabled {
    /// What `options` need, as far as the device has it.
    pub fn wanted(capabilities: &Capabilities, options: &Options) -> Self {
        let dispatches = options.families.contains(Families::DISPATCH);
        let timed = options.families.intersects(Families::DISPATCH | Families::DEVICE);
        Self {
            shader_clock: dispatches
                && capabilities.shader_clock.is_ok()
                && options.timing != Timing::Timestamp,
            host_query_reset: timed && capabilities.host_query_reset,
            timeline_semaphores: capabilities.timeline_semaphores,
            calibration: capabilities.calibration.filter(|_| timed),
            pipeline_statistics: options.count_invocations && capabilities.pipeline_statistics,
            executable_properties: options.families.contains(Families::METADATA)
                && capabilities.executable_properties,
        }
    }
}
