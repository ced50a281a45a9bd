//! A kernel's registers and memory, from the statistics of its driver's compiler.

use crate::record::Statistic;

// Each driver has its own names for these figures, and Mesa's have changed case over time.
const REGISTERS: [&str; 5] =
    ["Register Count", "VGPRs", "Number of GPRs", "GRF registers", "numUsedVgprs"];
const SHARED_BYTES: [&str; 4] =
    ["Shared Memory Size", "LDS size", "Workgroup Memory Size", "ldsUsageSizeInBytes"];
const SPILLS: [&str; 4] = ["Spilled VGPRs", "Spill Count", "Spills", "Spills to memory"];
const SCRATCH_BYTES: [&str; 6] = [
    "Local Memory Size",
    "Stack Size",
    "Scratch size",
    "Scratch Memory Size",
    "SLM size",
    "scratchMemUsageInBytes",
];

/// The figures that most drivers report.
#[derive(Clone, Copy, Debug)]
pub struct Resources {
    /// The registers of one invocation.
    pub registers: Option<u32>,
    /// The shared memory of one workgroup.
    pub shared_bytes: Option<u32>,
    /// How many values were moved from registers to memory.
    pub spills: Option<u32>,
    /// The memory that holds what did not fit in registers.
    pub scratch_bytes: Option<u32>,
}

impl Resources {
    /// Picks them from a kernel's statistics.
    pub fn of(statistics: &[Statistic]) -> Self {
        let figure = |names: &[&str]| {
            let named = |name: &str| names.iter().any(|known| known.eq_ignore_ascii_case(name));
            let found = statistics.iter().filter(|statistic| named(&statistic.name));
            // None of these can reach 2³², but NVIDIA's "Local Memory Size" has bit 36 set.
            found.map(|statistic| statistic.value as u64 as u32).max()
        };
        Self {
            registers: figure(&REGISTERS),
            shared_bytes: figure(&SHARED_BYTES),
            spills: figure(&SPILLS),
            scratch_bytes: figure(&SCRATCH_BYTES),
        }
    }
}
