//! Identifies the loaded runtime's release, which no single query reports.
//!
//! It matters because ROCm 7.2.1 can overflow a buffer when a queue is intercepted.

use std::ffi::{CStr, OsStr, c_void};
use std::mem::MaybeUninit;
use std::ops::RangeInclusive;
use std::os::unix::ffi::OsStrExt;
use std::{env, fs};

use crate::runtime::{Runtime, ask};

/// Set to 1, it says that the runtime has been patched against the overflow.
pub const TRUST_VARIABLE: &str = "GPULAP_HSA_TRUST_INTERCEPTION";

/// ROCm 7.2.1 copies a batch that wraps around an intercepting queue into a buffer of this many
/// packets, however long the batch is. A queue of at most this size cannot overflow it.
const STAGED_PACKETS: u32 = 256;

/// The slots of AMD's API table in the releases that may have the overflow. ROCm 7.1 does not, but
/// its table is as long as that of 7.2.1.
const MAY_OVERFLOW: RangeInclusive<usize> = 75..=80;

/// The releases among those that copy nothing, as the library's file name has them.
const BEFORE_STAGING: RangeInclusive<u32> = 70_000..=70_200;

/// `HSA_AMD_SYSTEM_INFO_EXT_VERSION_MINOR`.
const INTERFACE_MINOR_VERSION: u32 = 0x208;

/// The minor version that ROCm 7.1 reports, however it was packaged. 7.2.0 and 7.2.1 report the
/// same later one, so only the library's file name tells them apart.
const INTERFACE_BEFORE_STAGING: u16 = 14;

/// A batch copy's operations had other layouts in earlier tables.
const SETTLED_BATCHES: usize = 87;

/// The longest table that we have reviewed for ways to create a queue.
const REVIEWED: usize = 91;

#[derive(Clone, Copy)]
pub(crate) struct Release {
    may_overflow: bool,
    amd_slots: usize,
}

impl Release {
    /// `table` is any address within the runtime's library.
    pub(crate) fn of(runtime: &Runtime, table: *const c_void, amd_slots: usize) -> Self {
        let may_overflow = MAY_OVERFLOW.contains(&amd_slots)
            && interface(runtime).is_none_or(|minor| minor > INTERFACE_BEFORE_STAGING)
            && !number(table).is_some_and(|number| BEFORE_STAGING.contains(&number))
            && env::var_os(TRUST_VARIABLE).is_none_or(|value| value != "1");
        Self { may_overflow, amd_slots }
    }

    /// Whether the runtime can intercept a queue of so many packets without corrupting memory.
    pub(crate) fn can_intercept(self, packets: u32) -> bool {
        !self.may_overflow || packets <= STAGED_PACKETS
    }

    pub(crate) fn has_known_batches(self) -> bool {
        self.amd_slots >= SETTLED_BATCHES
    }

    pub(crate) fn is_reviewed(self) -> bool {
        self.amd_slots <= REVIEWED
    }
}

/// The minor version of AMD's interface.
fn interface(runtime: &Runtime) -> Option<u16> {
    // SAFETY: the runtime is open while it loads its tools, and the answer has 16 bits.
    ask(0, |out| unsafe { (runtime.system_get_info)(INTERFACE_MINOR_VERSION, out) })
}

/// The 70201 of `libhsa-runtime64.so.1.18.70201`. A copy in a Python wheel has none.
fn number(address: *const c_void) -> Option<u32> {
    let mut found = MaybeUninit::uninit();
    // SAFETY: on success `dladdr` fills `found`, whose name lives as long as the library.
    let name = unsafe {
        (libc::dladdr(address, found.as_mut_ptr()) != 0).then_some(())?;
        CStr::from_ptr(found.assume_init().dli_fname.as_ref()?)
    };
    fs::canonicalize(OsStr::from_bytes(name.to_bytes())).ok()?.extension()?.to_str()?.parse().ok()
}
