//! Finds a kernel's memory accesses, and rewrites it to check and record each one.
//!
//! [`Accesses::find`] traces each pointer back to a binding, a device address or a variable, and
//! lists the access [sites](Site). What it cannot trace is listed as unchecked, and left as it is.
//! [`Accesses::instrument`] then adds one storage buffer, the log, after the last binding of set 0.
//! A [`LogLayout`] says how to fill the log before a dispatch, and reads it afterwards.
//!
//! | Step | Modules |
//! |---|---|
//! | find the sites | `trace`, `layout`, `find` |
//! | compute a site's buffer and byte offset, and whether that is in bounds | `locate` |
//! | act on that location | `record`, `footprint`, `races` |
//! | make the access harmless, and write the module | `rewrite`, `split`, `wrapper` |
//!
//! [`analysis`](crate::analysis) builds on the same sites to count them.
//!
//! # Bounds
//!
//! An access to a buffer must lie within the bound range, and one through a device address within
//! one memory. In shared and local arrays each index is checked. Loads that fail, and stores to
//! shared and local arrays, are redirected to a valid place, which needs no branch. Any other
//! access that fails is skipped. An access to an image is harmless, and is left as it is. A store
//! outside one is dropped by the device, and so is no finding.
//!
//! Drivers compile branches and atomics slowly, so failures are gathered in private variables and
//! written once, when the entry point returns. Only the footprint of a cooperative matrix or of a
//! large array needs a loop: lavapipe limits the iterations of all an invocation's loops together.

pub(crate) mod emitter;
mod facts;
pub(crate) mod find;
mod findings;
pub mod footprint;
mod images;
pub(crate) mod layout;
pub(crate) mod locate;
mod log;
mod races;
mod record;
pub(crate) mod rewrite;
mod split;
pub(crate) mod trace;
pub(crate) mod wide;
pub(crate) mod wrapper;

use std::ops::Range;
use std::sync::Arc;

pub use findings::{Findings, Occurrence, OutOfBounds, Race};
pub use log::{BoundRange, LogLayout, Memory, Program};

use crate::reflect::{Number, Types};
use crate::{EntryPoint, Result, Specialization};

/// What an access reaches.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Target {
    /// One of these descriptors. They are counted by set, binding and array element, over the
    /// bindings that the entry point uses.
    Descriptors(Range<usize>),
    /// Whatever a device address points to.
    Address,
    /// A workgroup's shared memory.
    Shared,
    /// An array of one invocation, or of the push constants.
    Local,
    /// Some buffer, through a pointer that cannot be traced.
    Unknown,
}

/// One memory access in the code. Local variables count only where an index may be out of bounds.
#[derive(Clone, Debug)]
pub struct Site {
    /// The position of its instruction among those of all the reachable functions.
    pub position: usize,
    /// The memory that it accesses.
    pub target: Target,
    /// It may read.
    pub reads: bool,
    /// It may write.
    pub writes: bool,
    /// It is an atomic operation.
    pub is_atomic: bool,
    /// Instrumented code checks and records it.
    pub is_checked: bool,
    /// It accesses an image. One that is not checked and only reads may read any of the texels.
    pub is_image: bool,
    /// For an image, the size of a texel, unless that differs among its descriptors.
    pub texel_bytes: Option<u32>,
    /// The variable and its members, such as `blocks[].scale`; empty if they have no names.
    pub name: String,
    /// The source file and line, if the module has them.
    pub line: Option<(Arc<str>, u32)>,
}

/// The format of a texel buffer or an image, which the code need not declare.
#[derive(Clone, Copy, Debug)]
pub struct Texel {
    /// Its descriptor.
    pub descriptor: usize,
    /// The type of each channel.
    pub number: Number,
    /// How many channels there are.
    pub channels: u32,
    /// For an image of one mip level, its length on each axis and then its layers, padded with ones.
    pub size: Option<[u32; 3]>,
}

impl Site {
    /// Whether it samples an image, or otherwise reads texels that are not located.
    pub fn may_read_whole_image(&self) -> bool {
        self.is_image && !self.is_checked && !self.writes
    }
}

/// What instrumented code records besides accesses that are out of bounds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Options {
    /// Marks the bytes that are read and written.
    pub footprint: bool,
    /// If it is not empty, the group of each site. A footprint then has a flag for each group of one
    /// [page](Program::group_page) in place of its usual flags, and leaves out sites with no group.
    pub groups: Vec<Option<u32>>,
    /// Looks for data races.
    pub races: bool,
    /// The device has subgroups. Without them, races are between any two invocations.
    pub subgroups: bool,
    /// Asks the driver not to unroll loops in which a footprint or races are recorded. They compile
    /// much faster so, but on lavapipe their iterations then count towards its limit.
    pub keeps_loops_rolled: bool,
    /// Descriptors to search for races even if the code only reads them or only writes them,
    /// because they overlap another.
    pub aliased: Vec<usize>,
    /// The most memories among which a device address is looked up.
    pub memories: usize,
}

/// The memory accesses of an entry point, under one specialization.
pub struct Accesses<'a> {
    pub(crate) entry: &'a EntryPoint<'a>,
    pub(crate) tracer: trace::Tracer<'a>,
    pub(crate) functions: Vec<&'a [u32]>,
    sites: Vec<Site>,
    /// The checked sites, in the order of `functions`.
    pub(crate) checked: Vec<find::Access>,
}

impl<'a> Accesses<'a> {
    /// Reads the code that `entry` may run. A texel buffer that `texels` lacks is left unchecked.
    pub fn find(
        entry: &'a EntryPoint<'a>,
        specialization: &'a [Specialization],
        texels: &[Texel],
    ) -> Result<Self> {
        let bindings = entry.reflect(specialization)?.bindings;
        let functions = entry.reachable_functions()?;
        let types = Types::new(entry.module, specialization);
        let tracer = trace::Tracer::new(entry.module, types, &bindings, &functions)?;
        let (sites, checked) = find::sites(&tracer, &functions, texels);
        Ok(Self { entry, tracer, functions, sites, checked })
    }

    /// Every access, checked or not.
    pub fn sites(&self) -> &[Site] {
        &self.sites
    }

    /// Rewrites the module, which is then good only for the same specialization.
    ///
    /// Each binding must be given at least its [least size](crate::reflect::Binding::least_bytes).
    pub fn instrument(&self, options: &Options) -> Result<Program> {
        rewrite::instrument(self, options)
    }
}
