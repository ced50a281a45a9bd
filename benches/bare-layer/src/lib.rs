//! The floor under any profiler that uses timestamps: a Vulkan layer that writes one after each
//! dispatch and never reads it.
//!
//! It serves the benchmarks' programs only. They use one instance and one device at a time, enable
//! `hostQueryReset`, and submit each command buffer once.

use std::ffi::{CStr, c_char, c_void};
use std::mem::transmute;
use std::sync::atomic::{AtomicU32, Ordering};

use ash::vk;
use parking_lot::RwLock;

/// Far more than the programs have in flight, so a query has ended before its turn comes again.
const QUERIES: u32 = 1 << 16;
const RESET_AT_ONCE: u32 = 1 << 10;

static INSTANCE: RwLock<Option<vk::PFN_vkGetInstanceProcAddr>> = RwLock::new(None);
static DEVICE: RwLock<Option<Device>> = RwLock::new(None);

struct Device {
    next: ash::Device,
    lookup: vk::PFN_vkGetDeviceProcAddr,
    pool: vk::QueryPool,
    written: AtomicU32,
}

/// The loader's member of a creation chain.
#[repr(C)]
struct LoaderInfo<F> {
    kind: vk::StructureType,
    next: *mut Self,
    function: u32,
    link: *const Link<F>,
}

/// How to reach the next layer.
#[repr(C)]
struct Link<F> {
    next: *const Self,
    instance_lookup: vk::PFN_vkGetInstanceProcAddr,
    other_lookup: F,
}

/// Takes our link off a chain that the loader made.
unsafe fn take_link<F>(chain: *const c_void, kind: vk::StructureType) -> Link<F> {
    let mut info = chain.cast::<LoaderInfo<F>>().cast_mut();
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
        let link: Link<usize> =
            take_link(info.p_next, vk::StructureType::LOADER_INSTANCE_CREATE_INFO);
        *INSTANCE.write() = Some(link.instance_lookup);
        let create = (link.instance_lookup)(vk::Instance::null(), c"vkCreateInstance".as_ptr());
        transmute::<vk::PFN_vkVoidFunction, vk::PFN_vkCreateInstance>(create)(
            info, allocator, instance,
        )
    }
}

unsafe extern "system" fn create_device(
    physical: vk::PhysicalDevice,
    info: &vk::DeviceCreateInfo,
    allocator: *const vk::AllocationCallbacks,
    device: *mut vk::Device,
) -> vk::Result {
    let queries = vk::QueryPoolCreateInfo::default()
        .query_type(vk::QueryType::TIMESTAMP)
        .query_count(QUERIES);
    // SAFETY: as for `create_instance`. The device is used only once it has been made.
    let open = || unsafe {
        let link = take_link(info.p_next, vk::StructureType::LOADER_DEVICE_CREATE_INFO);
        let lookup: vk::PFN_vkGetDeviceProcAddr = link.other_lookup;
        let create = (link.instance_lookup)(vk::Instance::null(), c"vkCreateDevice".as_ptr());
        let create = transmute::<vk::PFN_vkVoidFunction, vk::PFN_vkCreateDevice>(create);
        create(physical, info, allocator, device).result()?;
        let address = |name: &CStr| transmute::<_, *const c_void>(lookup(*device, name.as_ptr()));
        let next = ash::Device::load_with(address, *device);
        let pool = next.create_query_pool(&queries, None)?;
        *DEVICE.write() = Some(Device { next, lookup, pool, written: AtomicU32::new(0) });
        Ok(())
    };
    open().err().unwrap_or(vk::Result::SUCCESS)
}

unsafe extern "system" fn destroy_device(
    _: vk::Device,
    allocator: Option<&vk::AllocationCallbacks>,
) {
    if let Some(Device { next, pool, .. }) = DEVICE.write().take() {
        // SAFETY: a device is idle when it is destroyed.
        unsafe {
            next.destroy_query_pool(pool, None);
            next.destroy_device(allocator);
        }
    }
}

unsafe extern "system" fn dispatch(commands: vk::CommandBuffer, x: u32, y: u32, z: u32) {
    let Some(Device { next, pool, written, .. }) = &*DEVICE.read() else { return };
    let count = written.fetch_add(1, Ordering::Relaxed);
    if count == 0 {
        // The loader skips a layer that fails to load, so the benchmark looks for this line.
        eprintln!("bare layer: writing timestamps");
    }
    let query = count % QUERIES;
    // SAFETY: the command buffer is recording, and the queries' last use ended long ago.
    unsafe {
        if query.is_multiple_of(RESET_AT_ONCE) {
            next.reset_query_pool(*pool, query, RESET_AT_ONCE);
        }
        next.cmd_dispatch(commands, x, y, z);
        next.cmd_write_timestamp(commands, vk::PipelineStageFlags::BOTTOM_OF_PIPE, *pool, query);
    }
}

/// Our function of this name, which must be a C string.
unsafe fn hook(name: *const c_char) -> vk::PFN_vkVoidFunction {
    // SAFETY: the caller passes a C string.
    let function = match unsafe { CStr::from_ptr(name) }.to_bytes() {
        b"vkCreateInstance" => create_instance as *const (),
        b"vkCreateDevice" => create_device as _,
        b"vkDestroyDevice" => destroy_device as _,
        b"vkCmdDispatch" => dispatch as _,
        b"vkGetInstanceProcAddr" => instance_function as _,
        b"vkGetDeviceProcAddr" => device_function as _,
        _ => return None,
    };
    // SAFETY: it is a function, and the loader casts it back to the type that goes with its name.
    unsafe { transmute::<*const (), vk::PFN_vkVoidFunction>(function) }
}

unsafe extern "system" fn instance_function(
    instance: vk::Instance,
    name: *const c_char,
) -> vk::PFN_vkVoidFunction {
    // SAFETY: the arguments are the loader's, passed on.
    unsafe { hook(name).or_else(|| (*INSTANCE.read())?(instance, name)) }
}

unsafe extern "system" fn device_function(
    device: vk::Device,
    name: *const c_char,
) -> vk::PFN_vkVoidFunction {
    // SAFETY: the arguments are the loader's, passed on.
    unsafe { hook(name).or_else(|| (DEVICE.read().as_ref()?.lookup)(device, name)) }
}

/// The loader's `VkNegotiateLayerInterface`, as far as we fill it.
#[repr(C)]
struct Interface {
    header: vk::BaseOutStructure<'static>,
    version: u32,
    instance_lookup: Option<vk::PFN_vkGetInstanceProcAddr>,
    device_lookup: Option<vk::PFN_vkGetDeviceProcAddr>,
}

#[unsafe(export_name = "vkNegotiateLoaderLayerInterfaceVersion")]
extern "system" fn negotiate(interface: &mut Interface) -> vk::Result {
    interface.version = 2;
    interface.instance_lookup = Some(instance_function);
    interface.device_lookup = Some(device_function);
    vk::Result::SUCCESS
}
