//! The contract between the Vulkan loader and a layer.

use std::ffi::c_void;
use std::ptr;

use ash::vk::{self, Handle};

use crate::{chain, hooks};

const INTERFACE_VERSION: u32 = 2;

/// In a [`LoaderInfo`], `value` points to the next layer's functions.
const LINK: u32 = 0;
/// In a [`LoaderInfo`], `value` is `vkSetDeviceLoaderData`.
const DATA_CALLBACK: u32 = 1;

/// `VkNegotiateLayerInterface`.
#[repr(C)]
pub struct Negotiation {
    s_type: u32,
    p_next: *mut c_void,
    version: u32,
    get_instance_proc_addr: Option<vk::PFN_vkGetInstanceProcAddr>,
    get_device_proc_addr: Option<vk::PFN_vkGetDeviceProcAddr>,
    get_physical_device_proc_addr: *const c_void,
}

/// Answers `vkNegotiateLoaderLayerInterfaceVersion`.
pub fn negotiate(negotiation: &mut Negotiation) -> vk::Result {
    if negotiation.version < INTERFACE_VERSION {
        return vk::Result::ERROR_INITIALIZATION_FAILED;
    }
    negotiation.version = INTERFACE_VERSION;
    negotiation.get_instance_proc_addr = Some(hooks::get_instance_proc_addr);
    negotiation.get_device_proc_addr = Some(hooks::get_device_proc_addr);
    negotiation.get_physical_device_proc_addr = ptr::null();
    vk::Result::SUCCESS
}

/// `VkLayerInstanceCreateInfo` and `VkLayerDeviceCreateInfo`.
#[repr(C)]
struct LoaderInfo {
    s_type: vk::StructureType,
    p_next: *const c_void,
    function: u32,
    value: *const c_void,
}

/// `VkLayerDeviceLink`. `VkLayerInstanceLink` begins the same.
#[repr(C)]
struct Link {
    next: *const Link,
    get_instance_proc_addr: vk::PFN_vkGetInstanceProcAddr,
    get_device_proc_addr: Option<vk::PFN_vkGetDeviceProcAddr>,
}

/// The next layer, as the loader describes it in the chain of a create info.
pub struct NextLayer {
    info: *mut LoaderInfo,
    after: *const Link,
    pub get_instance_proc_addr: vk::PFN_vkGetInstanceProcAddr,
    /// Not valid while an instance is being created.
    pub get_device_proc_addr: Option<vk::PFN_vkGetDeviceProcAddr>,
}

impl NextLayer {
    /// # Safety
    ///
    /// `chain` is that of a create info from the loader, and outlives the result.
    pub unsafe fn find(chain: *const c_void, s_type: vk::StructureType) -> Option<Self> {
        // SAFETY: the loader's links are as declared above.
        unsafe {
            let info = loader_info(chain, s_type, LINK)?;
            let link = (*info).value.cast::<Link>().as_ref()?;
            let Link { next: after, get_instance_proc_addr, get_device_proc_addr } = *link;
            Some(Self { info, after, get_instance_proc_addr, get_device_proc_addr })
        }
    }

    /// Makes the chain describe the layer after the next. Call this before each call to the next
    /// layer, which advances the chain further.
    pub fn advance(&self) {
        // SAFETY: the loader's links are there for layers to change.
        unsafe { (*self.info).value = self.after.cast() };
    }
}

/// `vkSetDeviceLoaderData`, which a queue or command buffer needs if a layer obtains it itself.
///
/// # Safety
///
/// `chain` is that of a device's create info from the loader.
pub unsafe fn adopt_function(chain: *const c_void) -> Option<gpulap_vulkan_timing::AdoptObject> {
    // SAFETY: the value of that link is such a function, or null.
    unsafe {
        let info = loader_info(chain, vk::StructureType::LOADER_DEVICE_CREATE_INFO, DATA_CALLBACK)?;
        std::mem::transmute((*info).value)
    }
}

/// # Safety
///
/// `chain` is valid, and its links of type `s_type` are the loader's.
unsafe fn loader_info(
    chain: *const c_void,
    s_type: vk::StructureType,
    function: u32,
) -> Option<*mut LoaderInfo> {
    // SAFETY: `function` is read only from the loader's links.
    unsafe {
        let mut infos = chain::links(chain).map(|link| link.cast::<LoaderInfo>().cast_mut());
        infos.find(|&info| (*info).s_type == s_type && (*info).function == function)
    }
}

/// The same for an instance and its physical devices, and for a device and all that it dispatches.
#[derive(Clone, Copy)]
pub struct DispatchKey(u64);

impl DispatchKey {
    /// # Safety
    ///
    /// `handle` is a live dispatchable object.
    pub unsafe fn of(handle: impl Handle) -> Self {
        // SAFETY: such an object begins with a pointer to the loader's table for it.
        Self(unsafe { *(handle.as_raw() as *const usize) } as u64)
    }
}

impl Handle for DispatchKey {
    const TYPE: vk::ObjectType = vk::ObjectType::UNKNOWN;

    fn as_raw(self) -> u64 {
        self.0
    }

    fn from_raw(raw: u64) -> Self {
        Self(raw)
    }
}
