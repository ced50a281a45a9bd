//! The loader, the instance and the validation layer.

use std::ffi::{CStr, c_void};

use anyhow::Result;
use ash::{ext, vk};

use crate::{Need, Setup, Unsupported};

/// Starts each line of standard error that tells of a validation error.
pub const VALIDATION_PREFIX: &str = "validation error: ";

const VALIDATION_LAYER: &CStr = c"VK_LAYER_KHRONOS_validation";

/// In older validation layers, the synchronization checks deadlock for ten seconds, and then report
/// an error, if one thread sees work end while another is still in `vkSignalSemaphore`.
const FIRST_TO_FOLLOW_HOST_SIGNALS: u32 = vk::make_api_version(0, 1, 3, 296);

pub(crate) struct Instance {
    pub raw: ash::Instance,
    debug: ext::debug_utils::Instance,
    messenger: vk::DebugUtilsMessengerEXT,
    _loader: ash::Entry,
}

impl Instance {
    pub fn new(setup: &Setup) -> Result<Self> {
        // SAFETY: the system's Vulkan loader is safe to load.
        let loader = unsafe { ash::Entry::load() }
            .map_err(|error| Unsupported::Device(error.to_string()))?;

        let application = vk::ApplicationInfo::default().api_version(setup.version);
        let extensions = [ext::debug_utils::NAME.as_ptr(), ext::validation_features::NAME.as_ptr()];
        // The loader puts a program's own layers below those that the environment names.
        let layers = [setup.layer, setup.validate.then_some(VALIDATION_LAYER)];
        let layers: Vec<_> = layers.into_iter().flatten().map(CStr::as_ptr).collect();
        let mut checks = vk::ValidationFeaturesEXT::default().enabled_validation_features(&[
            vk::ValidationFeatureEnableEXT::SYNCHRONIZATION_VALIDATION,
        ]);
        let mut info = vk::InstanceCreateInfo::default()
            .application_info(&application)
            .enabled_layer_names(&layers)
            .enabled_extension_names(&extensions[..1]);
        if setup.validate && can_check_synchronization(&loader, setup)? {
            info = info.enabled_extension_names(&extensions).push_next(&mut checks);
        }
        // SAFETY: everything that `info` points to outlives the call.
        let raw = unsafe { loader.create_instance(&info, None) }.map_err(|error| match error {
            vk::Result::ERROR_LAYER_NOT_PRESENT => Unsupported::Validation.into(),
            vk::Result::ERROR_INCOMPATIBLE_DRIVER => Unsupported::Device(error.to_string()).into(),
            _ => anyhow::Error::new(error).context("cannot create a Vulkan instance"),
        })?;

        let debug = ext::debug_utils::Instance::new(&loader, &raw);
        let listener = vk::DebugUtilsMessengerCreateInfoEXT::default()
            .message_severity(vk::DebugUtilsMessageSeverityFlagsEXT::ERROR)
            .message_type(vk::DebugUtilsMessageTypeFlagsEXT::VALIDATION)
            .pfn_user_callback(Some(print_error));
        // SAFETY: the instance is live and has the extension.
        let messenger = unsafe { debug.create_debug_utils_messenger(&listener, None) }?;
        Ok(Self { raw, debug, messenger, _loader: loader })
    }

    /// A GPU if there is one, else a software device.
    pub fn best_device(&self) -> Result<vk::PhysicalDevice, Unsupported> {
        // SAFETY: the instance is live.
        let devices = unsafe { self.raw.enumerate_physical_devices() }
            .map_err(|error| Unsupported::Device(error.to_string()))?;
        let rank = |&device: &vk::PhysicalDevice| {
            // SAFETY: the instance has just listed the device.
            match unsafe { self.raw.get_physical_device_properties(device) }.device_type {
                vk::PhysicalDeviceType::DISCRETE_GPU => 0,
                vk::PhysicalDeviceType::CPU => 2,
                _ => 1,
            }
        };
        devices.into_iter().min_by_key(rank).ok_or(Unsupported::Device("none is listed".into()))
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        // SAFETY: the `Gpu` that holds this instance has destroyed its device.
        unsafe {
            self.debug.destroy_debug_utils_messenger(self.messenger, None);
            self.raw.destroy_instance(None);
        }
    }
}

fn can_check_synchronization(loader: &ash::Entry, setup: &Setup) -> Result<bool> {
    if !setup.needs.contains(&Need::HostSignals) {
        return Ok(true);
    }
    // SAFETY: the loader is loaded.
    let layers = unsafe { loader.enumerate_instance_layer_properties() }?;
    let layer = layers.iter().find(|layer| layer.layer_name_as_c_str() == Ok(VALIDATION_LAYER));
    Ok(layer.ok_or(Unsupported::Validation)?.spec_version >= FIRST_TO_FOLLOW_HOST_SIGNALS)
}

unsafe extern "system" fn print_error(
    _: vk::DebugUtilsMessageSeverityFlagsEXT,
    _: vk::DebugUtilsMessageTypeFlagsEXT,
    data: *const vk::DebugUtilsMessengerCallbackDataEXT<'_>,
    _: *mut c_void,
) -> vk::Bool32 {
    // SAFETY: Vulkan keeps the data and its strings valid during the callback.
    let (id, text) = unsafe { ((*data).message_id_name_as_c_str(), (*data).message_as_c_str()) };
    let [id, text] = [id, text].map(|part| part.unwrap_or_default().to_string_lossy());
    eprintln!("{VALIDATION_PREFIX}{id}: {}", text.replace('\n', " "));
    vk::FALSE
}
