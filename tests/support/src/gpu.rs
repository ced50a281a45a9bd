//! An open device.

use std::ffi::CString;

use anyhow::{Context, Result};
use ash::{ext, khr, vk};
use parking_lot::Mutex;

use crate::instance::Instance;
use crate::queue::QueueSlot;
use crate::setup::Features;
use crate::{Need, Queue, Setup, Unsupported};

/// An instance of its own, and on it the best device that the machine has.
pub struct Gpu {
    pub(crate) device: ash::Device,
    pub(crate) debug: ext::debug_utils::Device,
    pub(crate) shader_objects: ext::shader_object::Device,
    pub(crate) push_descriptors: khr::push_descriptor::Device,
    pub(crate) by_structure: khr::maintenance6::Device,
    pub(crate) descriptor_buffers: ext::descriptor_buffer::Device,
    pub(crate) memory: vk::PhysicalDeviceMemoryProperties,
    /// The queue families that are open, each once.
    pub(crate) families: Vec<u32>,
    pub(crate) physical: vk::PhysicalDevice,
    pub(crate) signals_from_host: bool,
    queues: Vec<QueueSlot>,
    properties: vk::PhysicalDeviceProperties,
    extensions: Vec<CString>,
    pub(crate) instance: Instance,
}

impl Gpu {
    /// Opens the device for Vulkan 1.3, with one queue and no optional feature.
    pub fn open() -> Result<Self> {
        Self::open_with(Setup::default())
    }

    /// Opens the device as asked, or fails with [`Unsupported`].
    pub fn open_with(setup: Setup) -> Result<Self> {
        let instance = Instance::new(&setup)?;
        let physical = instance.best_device()?;
        // SAFETY: the instance is live and listed the device.
        let (properties, memory, families, offered) = unsafe {
            (
                instance.raw.get_physical_device_properties(physical),
                instance.raw.get_physical_device_memory_properties(physical),
                instance.raw.get_physical_device_queue_family_properties(physical),
                instance.raw.enumerate_device_extension_properties(physical)?,
            )
        };
        let extensions: Vec<CString> =
            offered.iter().flat_map(|it| it.extension_name_as_c_str()).map(Into::into).collect();

        let mut wanted = Vec::new();
        for name in setup.needs.iter().filter_map(|need| need.extension()) {
            if !extensions.iter().any(|offered| **offered == *name) {
                return Err(Unsupported::Ability(name.to_string_lossy().into()).into());
            }
            wanted.push(name.as_ptr());
        }
        let requests = queue_requests(&families, setup.all_queues)?;
        let mut features = Features::new(setup.needs);
        let info =
            features.request(&setup).queue_create_infos(&requests).enabled_extension_names(&wanted);
        // SAFETY: everything that `info` points to outlives the call.
        let device = match unsafe { instance.raw.create_device(physical, &info, None) } {
            Err(vk::Result::ERROR_FEATURE_NOT_PRESENT) if !setup.needs.is_empty() => {
                return Err(Unsupported::Ability(format!("one of {:?}", setup.needs)).into());
            }
            device => device.context("cannot open the Vulkan device")?,
        };

        let mut queues = Vec::new();
        for request in &requests {
            let family = request.queue_family_index;
            queues.extend((0..request.queue_count).map(|index| QueueSlot {
                // SAFETY: the device was made with this queue.
                handle: Mutex::new(unsafe { device.get_device_queue(family, index) }),
                family,
                properties: families[family as usize],
            }));
        }
        Ok(Self {
            debug: ext::debug_utils::Device::new(&instance.raw, &device),
            shader_objects: ext::shader_object::Device::new(&instance.raw, &device),
            push_descriptors: khr::push_descriptor::Device::new(&instance.raw, &device),
            by_structure: khr::maintenance6::Device::new(&instance.raw, &device),
            descriptor_buffers: ext::descriptor_buffer::Device::new(&instance.raw, &device),
            families: requests.iter().map(|request| request.queue_family_index).collect(),
            signals_from_host: setup.needs.contains(&Need::HostSignals),
            device,
            memory,
            physical,
            queues,
            properties,
            extensions,
            instance,
        })
    }

    /// The first queue, which can compute.
    pub fn queue(&self) -> Queue<'_> {
        Queue { gpu: self, slot: &self.queues[0] }
    }

    /// Every open queue, family by family.
    pub fn queues(&self) -> impl Iterator<Item = Queue<'_>> {
        self.queues.iter().map(|slot| Queue { gpu: self, slot })
    }

    /// Waits for all of its queues.
    pub fn wait_until_idle(&self) -> Result<()> {
        let _locked: Vec<_> = self.queues.iter().map(|queue| queue.handle.lock()).collect();
        // SAFETY: every queue is locked.
        Ok(unsafe { self.device.device_wait_idle() }?)
    }

    /// The device's kind, vendor and limits.
    pub fn properties(&self) -> &vk::PhysicalDeviceProperties {
        &self.properties
    }

    /// The device's name.
    pub fn name(&self) -> String {
        self.properties.device_name_as_c_str().unwrap_or_default().to_string_lossy().into()
    }

    /// The extensions that the device offers.
    pub fn extensions(&self) -> &[CString] {
        &self.extensions
    }

    /// The file of the layer or driver that is first to see this program's dispatches.
    #[cfg(unix)]
    pub fn topmost_library(&self) -> Option<String> {
        let mut found = std::mem::MaybeUninit::<libc::Dl_info>::uninit();
        let function = self.device.fp_v1_0().cmd_dispatch as *const libc::c_void;
        // SAFETY: on success `dladdr` fills `found`, whose name lives as long as the library.
        unsafe {
            (libc::dladdr(function, found.as_mut_ptr()) != 0).then(|| {
                std::ffi::CStr::from_ptr(found.assume_init().dli_fname).to_string_lossy().into()
            })
        }
    }

    pub(crate) fn set_name(&self, object: impl vk::Handle, name: &[u8]) -> Result<()> {
        let name = CString::new(name)?;
        let info =
            vk::DebugUtilsObjectNameInfoEXT::default().object_handle(object).object_name(&name);
        // SAFETY: callers pass a live object of this device.
        Ok(unsafe { self.debug.set_debug_utils_object_name(&info) }?)
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        // SAFETY: every object of the device borrowed it, so all are gone.
        unsafe { self.device.destroy_device(None) }
    }
}

/// The queues to open, those of the first family that computes coming first.
fn queue_requests(
    families: &[vk::QueueFamilyProperties],
    all: bool,
) -> Result<Vec<vk::DeviceQueueCreateInfo<'static>>, Unsupported> {
    let request = |family: usize, most: u32| {
        vk::DeviceQueueCreateInfo::default()
            .queue_family_index(family as u32)
            .queue_priorities(&[1.0; 2][..families[family].queue_count.min(most) as usize])
    };
    let flags = |family: usize| families[family].queue_flags;
    let main = (0..families.len())
        .find(|&family| flags(family).contains(vk::QueueFlags::COMPUTE))
        .ok_or(Unsupported::Ability("a compute queue".into()))?;
    if !all {
        return Ok(vec![request(main, 1)]);
    }
    // Video and optical flow families report transfers too, but need extensions.
    let ordinary = vk::QueueFlags::GRAPHICS
        | vk::QueueFlags::COMPUTE
        | vk::QueueFlags::TRANSFER
        | vk::QueueFlags::SPARSE_BINDING
        | vk::QueueFlags::PROTECTED;
    let others =
        (0..families.len()).filter(|&family| family != main && ordinary.contains(flags(family)));
    Ok([main].into_iter().chain(others).map(|family| request(family, 2)).collect())
}
