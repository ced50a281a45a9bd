//! Why a run recorded nothing, and what to try.

use gpulap_report::Summary;
use gpulap_trace::read::Recording;

use crate::probe;

/// The message for a recording without streams. The probe opens its stream as soon as it is loaded.
pub const NEVER_LOADED: &str = if cfg!(windows) {
    ON_WINDOWS
} else if probe::EXISTS {
    ON_LINUX
} else {
    WITHOUT_PROBE
};

const ON_LINUX: &str = "nothing was recorded: the Vulkan layer never loaded, CUDA was never initialized, and \
     no HSA device was opened. OpenCL, OpenGL and Level Zero are not supported. If the program uses none of those, \
     either it used no GPU, or it did not pass our variables on (sudo, env -i, a container, setuid, \
     another gpulap), or it opened a Vulkan driver without the loader (ncnn does if VK_DRIVER_FILES or VK_ICD_FILENAMES \
     names one file: append a colon). VK_LOADER_DEBUG=error,layer shows what the loader does, and \
     rocminfo which GPUs ROCm can open.";

const ON_WINDOWS: &str = "nothing was recorded: the Vulkan layer never loaded, and the program opened no device of gpulap's \
     runtime. Other Direct3D 12 programs cannot be recorded. For a Vulkan program, do not run as \
     administrator, since the loader then ignores our layer; VK_LOADER_DEBUG=error,layer shows what \
     it does.";

const WITHOUT_PROBE: &str = "nothing was recorded: the program opened no Metal device of gpulap's runtime. On this system \
     other programs cannot be recorded; Xcode's Metal System Trace can time them.";

/// Returns the message for a recording that has streams but no dispatch.
pub fn no_dispatch(recording: &Recording, summary: &Summary) -> &'static str {
    if !summary.complete {
        "the probe loaded, but the recording ends before any dispatch."
    } else if recording.devices.is_empty() {
        "the probe loaded, but saw no dispatch: the program opened no device. It may have \
         chosen the CPU, or an API that is not supported, such as OpenCL. Compare its device options with `gpulap devices` \
         (llama.cpp uses a software device only with GGML_VK_VISIBLE_DEVICES=0)."
    } else {
        "the probe loaded and the program opened a device, but it ran no dispatch there. Check \
         that it sends compute work to the GPU; draws are not recorded. `gpulap report --view \
         queues` shows what it submitted."
    }
}
