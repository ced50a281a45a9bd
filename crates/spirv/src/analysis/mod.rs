//! The passes behind `gpulap explain`: they count what a kernel does, clock it, and change it to
//! see what a fix could gain.
//!
//! [`Analysis::new`] reads the code into an [`Outline`]. Each pass is then a separate, light
//! rewrite of the module. Like the [access pass](crate::access), it adds one storage buffer, the
//! log, after the last binding. The log starts as zeros, apart from its header.
//!
//! | Pass | Finds |
//! |---|---|
//! | [`BlockCounter`] | how often each block runs, and with how many active lanes |
//! | [`RequestTracer`] | the addresses that each subgroup accesses together |
//! | [`DivisorLogger`] | the integer divisors that never vary |
//! | [`SpanClock`] | the clock cycles that pass in loops or on lines |
//! | [`TimelineClock`] | when each workgroup starts and ends |
//! | [`WhatIf`] | nothing by itself: its kernel is only timed |
//!
//! The kernel's accesses must be in bounds, since these passes do not check them.

mod chains;
mod count;
mod dependence;
mod divisors;
mod flow;
mod lines;
mod outline;
mod requests;
mod rewrite;
mod spans;
mod subgroup;
mod timeline;
mod what_if;
mod work;

pub use count::{BlockCount, BlockCounter, BlockCounts, Miscount};
pub use divisors::{DivisorLogger, FixedDivisor};
pub use flow::{Block, Branch, Loop};
pub use lines::{SourceFile, SourceLine};
pub use outline::{MemorySite, Outline, Statement};
pub use requests::{Lane, Request, RequestTracer};
pub use rewrite::Unrolling;
pub use spans::{Region, SpanClock};
pub use timeline::TimelineClock;
pub use what_if::{CoalescedSite, WhatIf};
pub use work::{Operation, Sharing, Work};

use self::dependence::Dependences;
use crate::access::Accesses;
use crate::access::find::Access;
use crate::module::Instruction;
use crate::{Error, Result};

/// The dispatch that is analysed. A rewritten kernel is good only for this one.
#[derive(Clone, Debug)]
pub struct Launch {
    /// Workgroups on each axis.
    pub grid: [u32; 3],
    /// Invocations in a workgroup, on each axis.
    pub workgroup_size: [u32; 3],
    /// The pairs of descriptors whose ranges overlap.
    pub overlapping: Vec<(usize, usize)>,
}

impl Launch {
    /// The number of workgroups.
    pub fn workgroups(&self) -> u64 {
        self.grid.iter().fold(1, |count, &axis| count.saturating_mul(axis.into()))
    }

    /// The number of invocations in one workgroup.
    pub fn workgroup_invocations(&self) -> u32 {
        self.workgroup_size.iter().fold(1, |count, &axis| count.saturating_mul(axis))
    }
}

/// A kernel that has been read, and can be rewritten by each pass.
pub struct Analysis<'a> {
    accesses: &'a Accesses<'a>,
    launch: Launch,
    /// The instructions of the reachable functions. A *position* is an index into these.
    code: Vec<Instruction<'a>>,
    outline: Outline,
    dependences: Dependences,
}

impl<'a> Analysis<'a> {
    /// Reads a kernel's structure.
    pub fn new(accesses: &'a Accesses<'a>, launch: Launch) -> Result<Self> {
        if launch.workgroups() > u32::MAX.into() {
            return Err(Error::Unsupported("runs over 4 billion workgroups".into()));
        }
        let code: Vec<_> = accesses.code().collect();
        let mut outline = Outline::new(accesses, &code)?;
        let dependences = Dependences::new(accesses, &code, &outline, &launch.overlapping);
        dependences.mark_data(accesses, &code, &mut outline);
        Ok(Self { accesses, launch, code, outline, dependences })
    }

    /// The kernel's structure.
    pub fn outline(&self) -> &Outline {
        &self.outline
    }

    /// The dispatch that is analysed.
    pub fn launch(&self) -> &Launch {
        &self.launch
    }

    /// The traced form of a site, if it has one.
    fn access(&self, site: usize) -> Option<&'a Access> {
        self.accesses.of_site(site)
    }
}

impl Accesses<'_> {
    fn of_site(&self, site: usize) -> Option<&Access> {
        let index = self.checked.binary_search_by_key(&site, |access| access.site).ok()?;
        Some(&self.checked[index])
    }
}
