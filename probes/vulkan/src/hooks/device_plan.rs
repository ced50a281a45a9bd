//! Decides how a device will be timed, and sets that up once it exists.

use std::ffi::CStr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use ash::khr::pipeline_executable_properties;
use ash::vk::{self, Handle};
use gpulap_debugger::Target;
use gpulap_probe_common::allocations::Allocations;
use gpulap_probe_common::stacks::Stacks;
use gpulap_producer::{Session, guard};
use gpulap_vulkan_timing::{AdoptObject, Capabilities, Enabled, Timer, TimerInfo};

use super::capture::{can_have_addresses, new_capturer};
use super::device_warnings::device_warnings;
use super::instance::Instance;
use super::{Next, address, typed};
use crate::capture::{self, HostMemory};
use crate::device::{Device, Objects};
use crate::extensions::Restrictions;
use crate::features;
use crate::source::TimerSource;
use crate::spare_queue::SpareQueue;
use crate::{chain, loader, raw};

/// What is decided about a device before it exists.
pub struct Plan {
    session: &'static Session,
    pub capabilities: Capabilities,
    pub enabled: Enabled,
    /// A capture is wanted, and the device can have what its copies need.
    pub addresses: bool,
    pub added_extensions: Vec<&'static CStr>,
    pub shader_capabilities: Vec<gpulap_spirv::Capability>,
    pub spare_queue: Option<SpareQueue>,
    is_count_only: bool,
    warnings: Vec<String>,
}

impl Plan {
    /// # Safety
    ///
    /// The arguments are valid for creating a device.
    pub unsafe fn new(
        instance: &Instance,
        physical: vk::PhysicalDevice,
        info: &vk::DeviceCreateInfo<'_>,
    ) -> Self {
        let session = gpulap_probe_common::session();
        // SAFETY: the caller promises valid arguments.
        let (capabilities, extensions, group) = unsafe {
            (
                Capabilities::query(&instance.next, physical, instance.api_version),
                features::extensions(info),
                chain::find::<vk::DeviceGroupDeviceCreateInfo<'_>>(info.p_next),
            )
        };
        let spans_gpus = group.is_some_and(|group| group.physical_device_count > 1);
        let restrictions = Restrictions::of(&extensions, capabilities.api_version);
        let is_count_only = spans_gpus || restrictions.no_commands.is_some();
        let mut enabled = Enabled::default();
        if !is_count_only && !session.sink.is_stopped() {
            enabled = Enabled::wanted(&capabilities, &session.options);
        }
        enabled.shader_clock &= restrictions.allow_shader_clock();
        // A pipeline must be made from its binaries with the flags that they were saved with.
        enabled.executable_properties &= !extensions.contains(&c"VK_KHR_pipeline_binary");
        let addresses = capture::request().is_some_and(|request| !request.external) && !is_count_only
            // SAFETY: the caller promises valid arguments.
            && unsafe { can_have_addresses(&instance.next, physical, &capabilities, &extensions) };
        // A debugger below us would capture that queue's work too.
        let wants_queue = capture::request().is_none()
            && enabled.shader_clock
            && enabled.host_query_reset
            && capabilities.can_poll_timestamps();
        // SAFETY: the caller promises a valid info, which outlives the device's creation.
        let spare_queue =
            wants_queue.then(|| unsafe { SpareQueue::find(info, &capabilities) }).flatten();
        let warnings = device_warnings(&capabilities, &session.options, &restrictions, spans_gpus);
        let added_extensions = Vec::new();
        Self {
            session,
            capabilities,
            enabled,
            addresses,
            added_extensions,
            shader_capabilities: Vec::new(),
            spare_queue,
            is_count_only,
            warnings,
        }
    }

    pub fn give_up_features(&mut self, error: vk::Result) {
        (self.enabled, self.addresses, self.added_extensions, self.spare_queue) =
            Default::default();
        self.warnings.push(format!(
            "{} could not be opened with the features that timing prefers ({error:?}), so it is \
             timed with plain timestamps.",
            self.capabilities.name
        ));
    }

    /// # Safety
    ///
    /// `handle` has just been created from `info` and this plan, and the program does not have it.
    pub unsafe fn into_device(
        self,
        instance: &Instance,
        handle: vk::Device,
        get_proc_addr: vk::PFN_vkGetDeviceProcAddr,
        info: &vk::DeviceCreateInfo<'_>,
    ) -> Device {
        let Self {
            session,
            capabilities,
            enabled,
            addresses,
            added_extensions,
            shader_capabilities,
            spare_queue,
            is_count_only,
            warnings,
        } = self;
        // SAFETY: the device is live.
        let lookup = |name: &CStr| unsafe { get_proc_addr(handle, name.as_ptr()) };
        let before_1_2 = capabilities.api_version < vk::API_VERSION_1_2;
        let lookup_core = |name: &CStr| match name.to_bytes() {
            b"vkGetBufferDeviceAddress" if before_1_2 => lookup(c"vkGetBufferDeviceAddressKHR"),
            b"vkGetSemaphoreCounterValue" if before_1_2 => lookup(c"vkGetSemaphoreCounterValueKHR"),
            b"vkResetQueryPool" if before_1_2 => lookup(c"vkResetQueryPoolEXT"),
            _ => lookup(name),
        };
        let read_device_clock = enabled.calibration.and_then(|extension| {
            let khr = extension == ash::khr::calibrated_timestamps::NAME;
            lookup(if khr {
                c"vkGetCalibratedTimestampsKHR"
            } else {
                c"vkGetCalibratedTimestampsEXT"
            })
        });
        let memory_types = capabilities.memory.memory_types_as_slice().to_vec();
        let objects = Objects::default();

        // SAFETY: each function is looked up by its name, and `info` describes the device, whose
        // queues no other thread can have yet.
        let (next, timer, capturer) = unsafe {
            let queues = raw::array(info.p_queue_create_infos, info.queue_create_info_count);
            let mut families: Vec<u32> = queues.iter().map(|q| q.queue_family_index).collect();
            families.sort_unstable();
            families.dedup();
            let device = ash::Device::load_with(|name| address(lookup_core(name)), handle);
            let adopt = loader::adopt_function(info.p_next);
            let capturer = capture::request().map(|request| {
                let device = device.clone();
                let types = memory_types.clone();
                let families = families.clone();
                let memory = addresses.then_some(HostMemory { device, types, families });
                Box::new(new_capturer(
                    request,
                    &capabilities,
                    &features::extensions(info),
                    memory,
                    Target::vulkan(instance.next.handle().as_raw() as _),
                    lookup,
                ))
            });
            let mut timer = Timer::new(TimerInfo {
                device: device.clone(),
                capabilities,
                enabled,
                read_device_clock: typed(read_device_clock),
                adopt,
                families,
                is_count_only,
                is_collected: true,
                producer: Arc::clone(session),
            });
            if let Some(SpareQueue { family, ordinal, .. }) = spare_queue {
                timer.add_spare_queue(
                    get_queue(&device, adopt, family, ordinal, Default::default()),
                    family,
                );
            }
            guard(|| start(&mut timer, &device, adopt, queues, &objects));
            (
                Next::load(|name| lookup(name).or_else(|| debug_command(instance, name))),
                Arc::new(timer),
                capturer,
            )
        };
        warnings.into_iter().for_each(|warning| session.sink.warn(warning));
        let executables = || pipeline_executable_properties::DeviceFn::load(|n| address(lookup(n)));
        Device {
            handle,
            next,
            get_proc_addr,
            session,
            stacks: Stacks::new(session),
            collector: guard(|| session.add_source(Arc::new(TimerSource(Arc::clone(&timer)))))
                .flatten(),
            timer,
            added_extensions,
            shader_capabilities,
            executables: enabled.executable_properties.then(executables),
            memory_types,
            has_unseen_commands: AtomicBool::new(false),
            loss_saved: AtomicBool::new(false),
            objects,
            allocations: Allocations::new(&session.sink),
            capturer,
        }
    }
}

/// Debug utils is an instance's extension, so a device need not know its commands.
fn debug_command(instance: &Instance, name: &CStr) -> vk::PFN_vkVoidFunction {
    name.to_string_lossy().contains("DebugUtils").then(|| instance.lookup(name)).flatten()
}

/// Gets a queue that the layers below us can use.
///
/// # Safety
///
/// The device was created with that queue.
unsafe fn get_queue(
    device: &ash::Device,
    adopt: Option<AdoptObject>,
    family: u32,
    ordinal: u32,
    flags: vk::DeviceQueueCreateFlags,
) -> vk::Queue {
    let info = vk::DeviceQueueInfo2::default().queue_family_index(family).flags(flags);
    // SAFETY: the caller promises the queue. One with flags needs the second call, and Vulkan 1.1.
    unsafe {
        let handle = if flags.is_empty() {
            device.get_device_queue(family, ordinal)
        } else {
            device.get_device_queue2(&info.queue_index(ordinal))
        };
        if let Some(adopt) = adopt {
            let _ = adopt(device.handle(), handle.as_raw() as _);
        }
        handle
    }
}

/// Adds every queue to the timer, and calibrates on the first suitable one.
///
/// # Safety
///
/// The device has just been created with these queues.
unsafe fn start(
    timer: &mut Timer,
    device: &ash::Device,
    adopt: Option<AdoptObject>,
    queues: &[vk::DeviceQueueCreateInfo<'_>],
    objects: &Objects,
) {
    let mut first = None;
    for &vk::DeviceQueueCreateInfo { queue_family_index: family, flags, queue_count, .. } in queues
    {
        for ordinal in 0..queue_count {
            // SAFETY: the queue exists.
            let (handle, queue) = unsafe {
                let handle = get_queue(device, adopt, family, ordinal, flags);
                (handle, timer.add_queue(handle, family, ordinal, flags))
            };
            if first.is_none() && timer.can_start_on(family) {
                first = Some(Arc::clone(&queue));
            }
            objects.queues.insert(handle, queue);
        }
    }
    if let Some(queue) = first {
        // SAFETY: the program does not have the device yet.
        unsafe {
            timer.start(queue);
            timer.measure_overhead();
        }
    }
}
