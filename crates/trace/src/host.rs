//! The host's clock and identity, as streams store them.

use std::os::unix::ffi::OsStringExt;
use std::time::SystemTime;
use std::{env, fs, process};

use rustix::time::{ClockId, clock_gettime};

use crate::options::Options;
use crate::record::Process;
use crate::write::MAX_TEXT_BYTES;

/// The host time: nanoseconds on a monotonic clock that all processes of a host share.
pub fn now_ns() -> u64 {
    let now = clock_gettime(ClockId::Monotonic);
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

impl Process {
    /// Describes this process, now.
    pub fn current(options: &Options) -> Self {
        let boot_id = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
        let mut room = MAX_TEXT_BYTES;
        let command = env::args_os().map(OsStringExt::into_vec).take_while(|argument| {
            room.checked_sub(argument.len() + 1).map(|left| room = left).is_some()
        });
        Self {
            host: rustix::system::uname().nodename().to_string_lossy().into_owned(),
            boot_id: boot_id.trim().to_owned(),
            pid: process::id(),
            command: command.collect(),
            opened_ns: now_ns(),
            opened_unix_ns: SystemTime::UNIX_EPOCH.elapsed().map_or(0, |t| t.as_nanos() as u64),
            producer: concat!("gpulap ", env!("CARGO_PKG_VERSION")).into(),
            families: options.families.bits(),
            sample: options.sample.get(),
            kernel_filter: options.kernel.as_ref().map_or("", |filter| filter.pattern()).into(),
        }
    }
}
