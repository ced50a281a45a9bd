//! What a compiled kernel needs of the hardware.

/// What a compiled kernel needs of the hardware, as far as its driver reports that.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct KernelResources {
    /// The registers of one invocation.
    pub registers: Option<u32>,
    /// The memory that holds what did not fit in registers. Its unit of work varies by driver.
    pub scratch_bytes: Option<u32>,
    /// How many workgroups fit on the device at once.
    pub resident_workgroups: Option<u32>,
}
