//! The entry points that the HSA runtime calls.

use gpulap_probe_hsa::ApiTable;

/// The HSA runtime calls this from `hsa_init`. It always returns true, because the runtime would
/// report a failure to later tools.
///
/// # Safety
///
/// `table` is the runtime's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn OnLoad(table: *mut ApiTable) -> bool {
    // SAFETY: this is `OnLoad`, and `OnUnload` unloads.
    unsafe { gpulap_probe_hsa::load(table) };
    true
}

/// The HSA runtime calls this from `hsa_shut_down`.
#[unsafe(no_mangle)]
pub extern "C" fn OnUnload() {
    gpulap_probe_hsa::unload();
}
