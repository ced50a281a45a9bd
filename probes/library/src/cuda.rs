//! The entry points that the CUDA driver and NVTX call.

use gpulap_probe_cuda::nvtx::{self, GetTable};

/// The driver calls this from `cuInit`.
#[unsafe(no_mangle)]
pub extern "C" fn InitializeInjection() -> i32 {
    gpulap_probe_cuda::load();
    1
}

/// NVTX calls this on its first use.
///
/// # Safety
///
/// `get_table` is NVTX's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn InitializeInjectionNvtx2(get_table: GetTable) -> i32 {
    // SAFETY: the caller upholds the same contract.
    unsafe { nvtx::attach(get_table) }.into()
}
