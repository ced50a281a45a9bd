//! Why a run recorded nothing, and what to try.

use gpulap_report::Summary;
use gpulap_trace::read::Recording;

/// The probe opens its stream with the first instance, so this is what no stream means.
pub const NEVER_LOADED: &str = "nothing was recorded: the Vulkan layer never loaded. Either the program created no Vulkan \
     instance, or it did not pass our variables on (sudo, a container, setuid), or it opened a \
     driver without the loader (ncnn does if VK_DRIVER_FILES or VK_ICD_FILENAMES names one file: \
     append a colon). Run it again with VK_LOADER_DEBUG=error,layer to see what the loader does.";

/// For a recording that has streams but no dispatch.
pub fn no_dispatch(recording: &Recording, summary: &Summary) -> &'static str {
    if !summary.complete {
        "the layer loaded, but the recording ends before any dispatch."
    } else if recording.devices.is_empty() {
        "the layer loaded, but saw no dispatch: the program opened no Vulkan device. It may have \
         chosen the CPU or another API. Compare its device options with `gpulap devices` \
         (llama.cpp uses a software device only with GGML_VK_VISIBLE_DEVICES=0)."
    } else {
        "the layer loaded and the program opened a device, but it ran no dispatch there. Check \
         that it sends compute work to the GPU; draws are not recorded. `gpulap report --view \
         queues` shows what it submitted."
    }
}
