//! The loader's side of a Vulkan layer, for programs that have one instance and one device.
//!
//! It shares no code with gpulap's own layer, which those built on it measure and test.

use std::ffi::{CStr, c_char, c_void};
use std::mem::transmute;

use ash::prelude::VkResult;
use ash::vk;
use parking_lot::{MappedRwLockReadGuard, RwLock, RwLockReadGuard};

static INSTANCE_LOOKUP: RwLock<Option<vk::PFN_vkGetInstanceProcAddr>> = RwLock::new(None);
static DEVICE: RwLock<Option<(ash::Device, vk::PFN_vkGetDeviceProcAddr)>> = RwLock::new(None);

/// What a layer does.
///
/// # Safety
///
/// [`hook`](Self::hook) must give functions of the types that go with their names.
pub unsafe trait Layer {
    /// The layer's own version of a Vulkan function, if it has one.
    fn hook(name: &[u8]) -> Option<*const ()>;

    /// Called once the device exists.
    fn open(_device: &ash::Device) -> VkResult<()> {
        Ok(())
    }
}

/// The device as the next layer down offers it.
///
/// # Panics
///
/// If no device has been made.
pub fn below() -> MappedRwLockReadGuard<'static, ash::Device> {
    RwLockReadGuard::map(DEVICE.read(), |device| &device.as_ref().expect("there is a device").0)
}

/// The loader's `VkNegotiateLayerInterface`, as far as we fill it.
#[repr(C)]
pub struct Interface {
    header: vk::BaseOutStructure<'static>,
    version: u32,
    instance_lookup: Option<vk::PFN_vkGetInstanceProcAddr>,
    device_lookup: Option<vk::PFN_vkGetDeviceProcAddr>,
}

impl Interface {
    /// The answer to `vkNegotiateLoaderLayerInterfaceVersion`, which the layer exports.
    pub fn offer<L: Layer>(&mut self) -> vk::Result {
        self.version = 2;
        self.instance_lookup = Some(instance_function::<L>);
        self.device_lookup = Some(device_function::<L>);
        vk::Result::SUCCESS
    }
}

/// The loader's member of a creation chain.
#[repr(C)]
struct LoaderInfo {
    kind: vk::StructureType,
    next: *mut Self,
    function: u32,
    link: *const Link,
}

/// How to reach the next layer.
#[repr(C)]
struct Link {
    next: *const Self,
    instance_lookup: vk::PFN_vkGetInstanceProcAddr,
    /// Only in a device's chain.
    device_lookup: Option<vk::PFN_vkGetDeviceProcAddr>,
}

/// Takes our link off a chain, which the loader must have made.
unsafe fn take_link(chain: *const c_void, kind: vk::StructureType) -> Link {
    let mut info = chain.cast::<LoaderInfo>().cast_mut();
    // SAFETY: the loader puts a link for each layer in the chain, and expects it to be taken.
    unsafe {
        while (*info).kind != kind || (*info).function != 0 {
            info = (*info).next;
        }
        let link = (*info).link.read();
        (*info).link = link.next;
        link
    }
}

unsafe extern "system" fn create_instance(
    info: &vk::InstanceCreateInfo,
    allocator: *const vk::AllocationCallbacks,
    instance: *mut vk::Instance,
) -> vk::Result {
    // SAFETY: the loader calls this, and a function has the type that goes with its name.
    unsafe {
        let link = take_link(info.p_next, vk::StructureType::LOADER_INSTANCE_CREATE_INFO);
        *INSTANCE_LOOKUP.write() = Some(link.instance_lookup);
        let create = (link.instance_lookup)(vk::Instance::null(), c"vkCreateInstance".as_ptr());
        let create = transmute::<vk::PFN_vkVoidFunction, vk::PFN_vkCreateInstance>(create);
        create(info, allocator, instance)
    }
}

unsafe extern "system" fn create_device<L: Layer>(
    physical: vk::PhysicalDevice,
    info: &vk::DeviceCreateInfo,
    allocator: *const vk::AllocationCallbacks,
    device: *mut vk::Device,
) -> vk::Result {
    // SAFETY: as for `create_instance`. The device is used only once it has been made.
    let open = || unsafe {
        let link = take_link(info.p_next, vk::StructureType::LOADER_DEVICE_CREATE_INFO);
        let lookup = link.device_lookup.ok_or(vk::Result::ERROR_INITIALIZATION_FAILED)?;
        let create = (link.instance_lookup)(vk::Instance::null(), c"vkCreateDevice".as_ptr());
        let create = transmute::<vk::PFN_vkVoidFunction, vk::PFN_vkCreateDevice>(create);
        create(physical, info, allocator, device).result()?;
        let find =
            |name: &CStr| lookup(*device, name.as_ptr()).map_or(std::ptr::null(), |it| it as _);
        *DEVICE.write() = Some((ash::Device::load_with(find, *device), lookup));
        L::open(&below())
    };
    open().err().unwrap_or(vk::Result::SUCCESS)
}

/// Our function of this name, which must be a C string.
unsafe fn own_function<L: Layer>(name: *const c_char) -> vk::PFN_vkVoidFunction {
    // SAFETY: the caller passes a C string.
    let function = match unsafe { CStr::from_ptr(name) }.to_bytes() {
        b"vkCreateInstance" => create_instance as *const (),
        b"vkCreateDevice" => create_device::<L> as _,
        b"vkGetInstanceProcAddr" => instance_function::<L> as _,
        b"vkGetDeviceProcAddr" => device_function::<L> as _,
        name => L::hook(name)?,
    };
    // SAFETY: it is a function, and the loader casts it back to the type that goes with its name.
    unsafe { transmute::<*const (), vk::PFN_vkVoidFunction>(function) }
}

unsafe extern "system" fn instance_function<L: Layer>(
    instance: vk::Instance,
    name: *const c_char,
) -> vk::PFN_vkVoidFunction {
    // SAFETY: the arguments are the loader's, passed on.
    unsafe { own_function::<L>(name).or_else(|| (*INSTANCE_LOOKUP.read())?(instance, name)) }
}

unsafe extern "system" fn device_function<L: Layer>(
    device: vk::Device,
    name: *const c_char,
) -> vk::PFN_vkVoidFunction {
    // SAFETY: the arguments are the loader's, passed on.
    unsafe { own_function::<L>(name).or_else(|| DEVICE.read().as_ref()?.1(device, name)) }
}
