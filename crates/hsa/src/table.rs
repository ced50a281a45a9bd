//! Finds functions in the runtime's table, whose layout depends on its version.

use std::ffi::c_void;
use std::fmt;
use std::ops::RangeInclusive;

/// Every table starts with this, and then holds one pointer in each slot.
#[derive(Clone, Copy)]
#[repr(C)]
struct Version {
    major: u32,
    /// The headers call it the minor version.
    bytes: u32,
    step: u32,
    reserved: u32,
}

impl Version {
    fn slots(self) -> usize {
        (self.bytes as usize).saturating_sub(size_of::<Self>()) / size_of::<usize>()
    }

    fn is(self, majors: RangeInclusive<u32>, slots: RangeInclusive<usize>) -> bool {
        majors.contains(&self.major) && slots.contains(&self.slots())
    }
}

impl fmt::Display for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "version {} with {} entries", self.major, self.slots())
    }
}

/// The `HsaApiTable` that the runtime passes to `OnLoad`.
#[repr(C)]
pub struct ApiTable {
    version: Version,
    core: *mut Version,
    amd: *mut Version,
}

/// Why a runtime cannot be intercepted. It has been left unchanged.
#[derive(Clone, Debug, thiserror::Error)]
#[error("this HSA runtime is not supported: {0}. Those of ROCm 5.2 and later are")]
pub struct Declined(String);

impl Declined {
    pub(crate) fn lacks(function: &str) -> Self {
        Self(format!("its table lacks {function}"))
    }
}

/// Where a function is.
#[derive(Clone, Copy)]
pub(crate) enum Slot {
    Core(usize),
    /// In AMD's table, as numbered since ROCm 5.6.
    Amd(usize),
}

/// ROCm 5.6 put two functions into the middle of AMD's table.
const INSERTED: RangeInclusive<usize> = 16..=17;

/// The two tables that are used, checked.
pub(crate) struct Tables {
    core: *mut Version,
    amd: *mut Version,
    amd_slots: usize,
    has_inserted: bool,
}

impl Tables {
    /// # Safety
    ///
    /// `table` is null or the runtime's, which no other thread changes while this lives.
    pub(crate) unsafe fn of(table: *mut ApiTable) -> Result<Self, Declined> {
        let version = |table: *mut Version, name: &str| {
            // SAFETY: every version of every table starts with its version.
            unsafe { table.as_ref() }.copied().ok_or_else(|| Declined(format!("it has no {name}")))
        };
        let unknown = |name, version| Err(Declined(format!("its {name} is {version}")));
        let root = version(table.cast(), "table")?;
        if !root.is(1..=3, 2..=usize::MAX) {
            return unknown("table", root);
        }
        // SAFETY: a table of that version and size has both fields.
        let (core, amd) = unsafe { ((*table).core, (*table).amd) };
        let of_core = version(core, "core table")?;
        let of_amd = version(amd, "AMD table")?;
        if !of_core.is(1..=2, 125..=usize::MAX) {
            return unknown("core table", of_core);
        }
        // Between these lengths, a table of version 1 may have its functions in either order.
        let has_inserted = of_amd.is(1..=1, 55..=67) || of_amd.is(2..=2, 67..=usize::MAX);
        if !has_inserted && !of_amd.is(1..=1, 43..=51) {
            return unknown("AMD table", of_amd);
        }
        Ok(Self { core, amd, amd_slots: of_amd.slots(), has_inserted })
    }

    /// The length of AMD's table, which grows with each release.
    pub(crate) fn amd_slots(&self) -> usize {
        self.amd_slots
    }

    /// `None` if this layout has no such slot.
    pub(crate) fn entry(&self, slot: Slot) -> Option<*mut *const c_void> {
        let (table, number) = match slot {
            Slot::Core(number) => (self.core, number),
            Slot::Amd(number) if number >= self.amd_slots => return None,
            Slot::Amd(number) if self.has_inserted || number < *INSERTED.start() => {
                (self.amd, number)
            }
            Slot::Amd(number) if INSERTED.contains(&number) => return None,
            Slot::Amd(number) => (self.amd, number - INSERTED.count()),
        };
        Some(table.wrapping_add(1).cast::<*const c_void>().wrapping_add(number))
    }
}
