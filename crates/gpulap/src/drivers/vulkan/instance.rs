//! The loader, the instance and the validation layer.

use std::ffi::{CStr, c_void};
use std::io::{self, Write};
use std::mem;
use std::sync::Arc;

use ash::{ext, khr, vk};
use parking_lot::Mutex;

use super::conv::OrCannot;
use super::physical::Physical;
use crate::{Error, Result};

/// The newest version of Vulkan that the driver uses.
pub(super) const API_VERSION: u32 = vk::API_VERSION_1_3;

const VALIDATION_LAYER: &CStr = c"VK_LAYER_KHRONOS_validation";

/// Errors beyond this many are only printed, until the stored ones have been taken.
const MAX_KEPT_ERRORS: usize = 1000;

const INSTALL_LOADER: &str = "Install the Vulkan loader (Debian, Ubuntu: libvulkan1).";
const INSTALL_DRIVER: &str = "Install your GPU's Vulkan driver, or lavapipe (Debian, Ubuntu: \
     mesa-vulkan-drivers), and check VK_DRIVER_FILES. NVIDIA's driver also needs libEGL.so.1, \
     even with no display (libegl1, libglvnd0). VK_LOADER_DEBUG=error,driver prints more.";
const INSTALL_VALIDATION: &str = "Install it (Debian, Ubuntu: vulkan-validationlayers), or open \
     the device without validation.";

type Errors = Mutex<Vec<String>>;

pub(super) struct Instance {
    pub raw: ash::Instance,
    pub api_version: u32,
    pub has_debug_utils: bool,
    /// Whether the runtime created the instance, and so destroys it.
    owned: bool,
    messenger: Option<vk::DebugUtilsMessengerEXT>,
    /// The messenger points to this.
    errors: Arc<Errors>,
    pub entry: ash::Entry,
}

impl Instance {
    pub fn new(validate: bool) -> Result<Self> {
        // SAFETY: the system's Vulkan loader is sound to load, and is kept with the instance.
        let entry = unsafe { ash::Entry::load() }.map_err(|error| {
            Error::missing(format!("the Vulkan loader did not load: {error}"), INSTALL_LOADER)
        })?;
        // SAFETY: these calls take no handle.
        let (version, offered) = unsafe {
            let offered = entry.enumerate_instance_extension_properties(None).unwrap_or_default();
            (entry.try_enumerate_instance_version().map_err(no_driver)?, offered)
        };
        // From Vulkan 1.1 on, any version may be requested, and each device reports its own.
        let api_version = version.map_or(vk::API_VERSION_1_0, |_| API_VERSION);
        let offers = |name| offered.iter().any(|it| it.extension_name_as_c_str() == Ok(name));
        let has_debug_utils = validate || offers(ext::debug_utils::NAME);
        let portable = offers(khr::portability_enumeration::NAME);
        let extensions = [
            (has_debug_utils, ext::debug_utils::NAME),
            (portable, khr::portability_enumeration::NAME),
            (validate, ext::validation_features::NAME),
        ];
        let extensions: Vec<_> =
            extensions.iter().filter(|(on, _)| *on).map(|(_, name)| name.as_ptr()).collect();

        let application =
            vk::ApplicationInfo::default().engine_name(c"gpulap").api_version(api_version);
        let mut info = vk::InstanceCreateInfo::default()
            .application_info(&application)
            .enabled_extension_names(&extensions);
        if portable {
            info.flags |= vk::InstanceCreateFlags::ENUMERATE_PORTABILITY_KHR;
        }
        let errors = Arc::default();
        let layers = [VALIDATION_LAYER.as_ptr()];
        let mut checks = vk::ValidationFeaturesEXT::default().enabled_validation_features(&[
            vk::ValidationFeatureEnableEXT::SYNCHRONIZATION_VALIDATION,
        ]);
        // A messenger in the chain covers the creation and destruction of the instance.
        let mut messenger_info = messenger_info(&errors);
        if validate {
            info = info
                .enabled_layer_names(&layers)
                .push_next(&mut checks)
                .push_next(&mut messenger_info);
        }
        // SAFETY: all that `info` points to outlives the call, and `errors` the instance.
        let raw = unsafe { entry.create_instance(&info, None) }.map_err(|code| match code {
            vk::Result::ERROR_LAYER_NOT_PRESENT if validate => {
                Error::missing("Vulkan's validation layer is missing", INSTALL_VALIDATION)
            }
            _ => no_driver(code),
        })?;
        Self { raw, api_version, has_debug_utils, owned: true, messenger: None, errors, entry }
            .with_messenger(validate)
    }

    /// # Safety
    ///
    /// `raw` was created by `entry` as the other arguments say, and outlives the result.
    pub unsafe fn borrowed(
        entry: &ash::Entry,
        raw: &ash::Instance,
        api_version: u32,
        has_debug_utils: bool,
        validate: bool,
    ) -> Result<Self> {
        let entry = entry.clone();
        let raw = raw.clone();
        let errors = Arc::default();
        Self { raw, api_version, has_debug_utils, owned: false, messenger: None, errors, entry }
            .with_messenger(validate)
    }

    fn with_messenger(mut self, validate: bool) -> Result<Self> {
        if validate {
            ensure!(
                self.has_debug_utils,
                Unsupported,
                "validation errors cannot be reported: the instance was created without VK_EXT_debug_utils"
            );
            let functions = self.debug_utils();
            let info = messenger_info(&self.errors);
            // SAFETY: the instance has the extension, and `errors` outlives the messenger.
            let messenger = unsafe { functions.create_debug_utils_messenger(&info, None) };
            self.messenger = Some(messenger.or_cannot("create a debug messenger")?);
        }
        Ok(self)
    }

    fn debug_utils(&self) -> ext::debug_utils::Instance {
        ext::debug_utils::Instance::new(&self.entry, &self.raw)
    }

    /// Returns the physical devices, and fails if there are none.
    pub fn devices(&self) -> Result<Vec<Physical>> {
        // SAFETY: the instance is live.
        let handles = unsafe { self.raw.enumerate_physical_devices() }.map_err(no_driver)?;
        if handles.is_empty() {
            return Err(Error::missing("Vulkan found no device", INSTALL_DRIVER));
        }
        // SAFETY: the instance has just listed the device.
        let query = |(ordinal, handle)| unsafe { Physical::query(self, handle, ordinal) };
        Ok(handles.into_iter().enumerate().map(query).collect())
    }

    pub fn take_errors(&self) -> Vec<String> {
        mem::take(&mut self.errors.lock())
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        // SAFETY: a device that we own holds the instance, and so is destroyed first.
        unsafe {
            if let Some(messenger) = self.messenger {
                self.debug_utils().destroy_debug_utils_messenger(messenger, None);
            }
            if self.owned {
                self.raw.destroy_instance(None);
            }
        }
    }
}

fn no_driver(code: vk::Result) -> Error {
    Error::missing(format!("no Vulkan driver answered: {code:?}"), INSTALL_DRIVER)
}

fn messenger_info(errors: &Arc<Errors>) -> vk::DebugUtilsMessengerCreateInfoEXT<'static> {
    vk::DebugUtilsMessengerCreateInfoEXT::default()
        .message_severity(vk::DebugUtilsMessageSeverityFlagsEXT::ERROR)
        .message_type(vk::DebugUtilsMessageTypeFlagsEXT::VALIDATION)
        .pfn_user_callback(Some(on_message))
        .user_data(Arc::as_ptr(errors).cast_mut().cast())
}

unsafe extern "system" fn on_message(
    _: vk::DebugUtilsMessageSeverityFlagsEXT,
    _: vk::DebugUtilsMessageTypeFlagsEXT,
    data: *const vk::DebugUtilsMessengerCallbackDataEXT<'_>,
    errors: *mut c_void,
) -> vk::Bool32 {
    // SAFETY: Vulkan keeps the data valid during the callback, and `errors` outlives the messenger.
    let (id, text, errors) = unsafe {
        ((*data).message_id_name_as_c_str(), (*data).message_as_c_str(), &*errors.cast::<Errors>())
    };
    let [id, text] = [id, text].map(|part| part.unwrap_or_default().to_string_lossy());
    let message = format!("{id}: {}", text.replace('\n', " "));
    // A panic must not unwind into Vulkan, so a closed stream is ignored.
    let _ = writeln!(io::stderr(), "validation error: {message}");
    let mut errors = errors.lock();
    if errors.len() < MAX_KEPT_ERRORS {
        errors.push(message);
    }
    vk::FALSE
}
