//! macOS.

use std::ffi::{CStr, c_int};
use std::mem::MaybeUninit;
use std::path::PathBuf;
use std::{env, process, ptr};

/// Nanoseconds on a monotonic clock that all processes of a host share.
///
/// It is `mach_absolute_time`. `CLOCK_MONOTONIC` has only whole microseconds here.
#[inline]
pub fn now_ns() -> u64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a local.
    unsafe { libc::clock_gettime(libc::CLOCK_UPTIME_RAW, &mut now) };
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

/// Differs between hosts, and whenever [`now_ns`] restarts. Empty if it is unknown.
pub fn boot_id() -> String {
    let mut id = [0_u8; 64];
    let name = c"kern.bootsessionuuid";
    let mut length = id.len();
    // SAFETY: `length` is the buffer's size, and no new value is given.
    unsafe {
        libc::sysctlbyname(name.as_ptr(), id.as_mut_ptr().cast(), &mut length, ptr::null_mut(), 0)
    };
    CStr::from_bytes_until_nul(&id).unwrap_or_default().to_string_lossy().into_owned()
}

/// When this process was started, in the system's own unit.
pub fn own_start() -> Option<u64> {
    start_of(process::id())
}

/// When a process of this host was started, unless it has ended.
pub fn start_of(pid: u32) -> Option<u64> {
    const BYTES: c_int = size_of::<libc::proc_bsdinfo>() as c_int;
    let pid = pid.try_into().ok()?;
    let mut info = MaybeUninit::<libc::proc_bsdinfo>::uninit();
    // SAFETY: the size is that of `info`, which is read only if all of it was filled.
    let info = unsafe {
        let filled =
            libc::proc_pidinfo(pid, libc::PROC_PIDTBSDINFO, 0, info.as_mut_ptr().cast(), BYTES);
        (filled == BYTES).then(|| info.assume_init())
    }?;
    let started_us = info.pbi_start_tvsec * 1_000_000 + info.pbi_start_tvusec;
    (info.pbi_status != libc::SZOMB).then_some(started_us)
}

pub(crate) fn usual_cache_folder() -> Option<PathBuf> {
    Some(env::home_dir()?.join("Library/Caches"))
}
