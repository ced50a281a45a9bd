//! Fetches memory from another core's cache ahead of its use.
//!
//! What a recording thread writes was last touched by the collector. Without a hint, the driver's
//! next lock would wait for the transfer.

#[inline]
pub(crate) fn prefetch_for_writing(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: it is only a hint, which never faults and changes nothing.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) address, options(nostack, preserves_flags));
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}
