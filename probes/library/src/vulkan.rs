//! The entry point that the Vulkan loader calls.

use ash::vk;
use gpulap_probe_vulkan::Negotiation;

/// The loader calls this first, and gets the layer's other functions from it.
#[unsafe(no_mangle)]
pub extern "system" fn vkNegotiateLoaderLayerInterfaceVersion(
    negotiation: Option<&mut Negotiation>,
) -> vk::Result {
    negotiation.map_or(vk::Result::ERROR_INITIALIZATION_FAILED, gpulap_probe_vulkan::negotiate)
}
