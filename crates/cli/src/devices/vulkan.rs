//! The devices that the Vulkan loader offers.

use ash::vk;
use gpulap_report::output::text::hex;
use gpulap_trace::options::Timing;
use gpulap_vulkan_timing::Capabilities;

use super::{Device, Unavailable};

const API: &str = "vulkan";

const INSTALL_LOADER: &str = "Install the Vulkan loader (Debian, Ubuntu: libvulkan1).";
const INSTALL_DRIVER: &str = "Install your GPU's Vulkan driver, or lavapipe (Debian, Ubuntu: \
     mesa-vulkan-drivers), and check VK_DRIVER_FILES. NVIDIA's driver also needs libEGL.so.1, \
     even with no display (libegl1, libglvnd0). VK_LOADER_DEBUG=error,driver tells more.";

pub(super) fn devices() -> Result<Vec<Device>, Unavailable> {
    let unavailable = |reason, remedy| Unavailable { api: API, reason, remedy };
    // SAFETY: the system's Vulkan loader is sound to load, and outlives the instance made from it.
    let entry = unsafe { ash::Entry::load() }
        .map_err(|error| unavailable(error.to_string(), INSTALL_LOADER))?;
    match query(&entry) {
        Ok(found) if found.is_empty() => Err(unavailable("no device found".into(), INSTALL_DRIVER)),
        Ok(found) => Ok(found.into_iter().enumerate().map(describe).collect()),
        Err(error) => Err(unavailable(format!("no driver answered: {error:?}"), INSTALL_DRIVER)),
    }
}

fn query(entry: &ash::Entry) -> Result<Vec<Capabilities>, vk::Result> {
    // SAFETY: the call takes no handle.
    let version = match unsafe { entry.try_enumerate_instance_version() }? {
        // From 1.1 on any version may be asked for, and then each device shows its own.
        Some(_) => vk::make_api_version(0, 1, 0x3ff, 0),
        None => vk::API_VERSION_1_0,
    };
    let application =
        vk::ApplicationInfo::default().application_name(c"gpulap").api_version(version);
    let info = vk::InstanceCreateInfo::default().application_info(&application);
    // SAFETY: the devices belong to the instance, and nothing of it is used after its destruction.
    unsafe {
        let instance = entry.create_instance(&info, None)?;
        let query = |device| Capabilities::query(&instance, device, version);
        let found =
            instance.enumerate_physical_devices().map(|all| all.into_iter().map(query).collect());
        instance.destroy_instance(None);
        found
    }
}

fn describe((number, device): (usize, Capabilities)) -> Device {
    let (timestamps, shader_clock) = (device.can_time_compute(), device.shader_clock.is_ok());
    let methods = [("shader", shader_clock), ("timestamp", timestamps), ("isolated", timestamps)];
    let auto = if device.uses_shader_clock(Timing::Auto) { "shader" } else { "timestamp" };
    let parts = [vk::api_version_major, vk::api_version_minor, vk::api_version_patch];
    let uuid =
        |id: [u8; 16]| [&id[..4], &id[4..6], &id[6..8], &id[8..10], &id[10..]].map(hex).join("-");
    Device {
        uri: format!("{API}://{number}"),
        api: API,
        name: device.name,
        kind: match device.device_type {
            vk::PhysicalDeviceType::DISCRETE_GPU => "discrete",
            vk::PhysicalDeviceType::INTEGRATED_GPU => "integrated",
            vk::PhysicalDeviceType::VIRTUAL_GPU => "virtual",
            vk::PhysicalDeviceType::CPU => "software",
            _ => "other",
        },
        driver: device.driver,
        api_version: parts.map(|part| part(device.api_version).to_string()).join("."),
        uuid: device.uuid.map(uuid),
        timing: methods.into_iter().filter_map(|(name, works)| works.then_some(name)).collect(),
        auto_timing: timestamps.then_some(auto),
    }
}
