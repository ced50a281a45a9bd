//! The entry point for a process that records itself.

/// Pauses or resumes recording, and returns whether that has succeeded.
#[unsafe(no_mangle)]
pub extern "C" fn gpulap_set_paused(is_paused: bool) -> bool {
    gpulap_probe_common::set_paused(is_paused)
}
