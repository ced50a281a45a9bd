//! Linux.

use std::fmt::Display;
use std::path::PathBuf;
use std::{env, fs};

use rustix::time::{ClockId, clock_gettime};

/// Nanoseconds on a monotonic clock that all processes of a host share.
#[inline]
pub fn now_ns() -> u64 {
    let now = clock_gettime(ClockId::Monotonic);
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

/// Differs between hosts, and whenever [`now_ns`] restarts. Empty if it is unknown.
pub fn boot_id() -> String {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default().trim().to_owned()
}

/// When this process was started, in the system's own unit.
pub fn own_start() -> Option<u64> {
    // `/proc` may belong to a namespace in which another process has our pid.
    read_start("self")
}

/// When a process of this host was started, unless it has ended.
pub fn start_of(pid: u32) -> Option<u64> {
    read_start(pid)
}

fn read_start(process: impl Display) -> Option<u64> {
    let status = fs::read(format!("/proc/{process}/stat")).ok()?;
    // The second field is a name in brackets, which may hold anything.
    let after_name = status.rsplit(|&byte| byte == b')').next()?;
    let mut fields = str::from_utf8(after_name).ok()?.split_whitespace();
    fields.next().filter(|&state| state != "Z" && state != "X")?;
    fields.nth(18)?.parse().ok()
}

pub(crate) fn usual_cache_folder() -> Option<PathBuf> {
    Some(env::home_dir()?.join(".cache"))
}
