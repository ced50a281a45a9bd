//! The host's clock and identity, as streams store them.

use std::ffi::OsString;
use std::time::SystemTime;
use std::{env, process};

#[cfg(windows)]
pub use gpulap_os::counter_ns;
pub use gpulap_os::now_ns;
use gpulap_os::{boot_id, host_name, own_start, start_of};

use crate::options::Options;
use crate::rank::Rank;
use crate::record::Process;
use crate::text::stored_command;

/// The wall clock: nanoseconds since 1970.
pub fn unix_ns() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_nanos() as u64)
}

impl Process {
    /// Describes this process, now.
    pub fn current(options: &Options) -> Self {
        let rank = Rank::from_variables(env::var_os);
        Self {
            host: host_name(),
            boot_id: boot_id(),
            pid: process::id(),
            command: stored_command(env::args_os().map(OsString::into_encoded_bytes)),
            opened_ns: now_ns(),
            opened_unix_ns: unix_ns(),
            producer: concat!("gpulap ", env!("CARGO_PKG_VERSION")).into(),
            families: options.families.bits(),
            sample: options.sample.get(),
            kernel_filter: options.kernel.as_ref().map_or("", |filter| filter.pattern()).into(),
            rank: rank.map(|rank| rank.number),
            job_size: rank.and_then(|rank| rank.of).unwrap_or(0),
            started_ticks: own_start().unwrap_or(0),
            recorded_from_ns: None,
            recorded_until_ns: None,
        }
    }

    /// Whether it is known to have ended. Only its own host can tell.
    pub fn has_ended(&self) -> bool {
        self.started_ticks != 0 && self.boot_id == boot_id() && !self.is_running()
    }

    /// Whether it is known to be running now. Only its own host can tell.
    pub fn is_running(&self) -> bool {
        self.started_ticks != 0
            && self.boot_id == boot_id()
            && start_of(self.pid) == Some(self.started_ticks)
    }
}
