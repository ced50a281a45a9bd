//! What a kernel's record says, in the forms that rows need.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use gpulap_trace::read::{KernelEntry, Recording};
use gpulap_trace::record::{Declaration, Kernel, short_id};
use gpulap_trace::resources::Resources;
use serde_json::Value;

use super::constants::{bits, named_specialization};
use crate::output::Cell;

pub(crate) struct KernelFacts {
    pub(crate) id: String,
    pub(crate) workgroup_size: Option<[u32; 3]>,
    pub(crate) specialization: Vec<(String, Value)>,
    pub(crate) named_specialization: Vec<(String, Value)>,
    pub(crate) declared_constants: Vec<Declaration>,
    pub(crate) statistics: Vec<(String, Value)>,
    pub(crate) registers: Option<u64>,
    pub(crate) shared_bytes: Option<u64>,
    pub(crate) spills: Option<u64>,
    /// Memory that holds what did not fit in registers.
    pub(crate) scratch_bytes: Option<u64>,
}

impl KernelFacts {
    pub(crate) fn of(kernel: &Kernel) -> Self {
        let resources = Resources::of(&kernel.statistics);
        let mut seen = HashSet::new();
        let distinct = kernel.statistics.iter().filter(|statistic| seen.insert(&statistic.name));
        let constants = kernel.specialization.iter();
        Self {
            id: short_id(kernel.id),
            workgroup_size: triple(&kernel.workgroup_size),
            specialization: constants.map(|c| (c.id.to_string(), bits(&c.value))).collect(),
            named_specialization: named_specialization(kernel),
            declared_constants: kernel.declared_constants.clone(),
            statistics: distinct.map(|s| (s.name.clone(), number(s.value))).collect(),
            registers: resources.registers.map(u64::from),
            shared_bytes: resources.shared_bytes.map(u64::from),
            spills: resources.spills.map(u64::from),
            scratch_bytes: resources.scratch_bytes.map(u64::from),
        }
    }
}

/// For each of the recording's kernels, the result of `make` for a `part` of it.
///
/// Any number of kernels may share one large part, so they share what is made of it too.
pub(crate) fn once_each<P: ?Sized, T: Clone>(
    recording: &Recording,
    part: fn(&KernelEntry) -> &Arc<P>,
    make: impl Fn(&P) -> T,
) -> Vec<T> {
    let mut made = HashMap::new();
    let parts = recording.kernels.iter().map(part);
    parts
        .map(|part| made.entry(Arc::as_ptr(part).addr()).or_insert_with(|| make(part)).clone())
        .collect()
}

pub(super) fn number(value: f64) -> Value {
    if value == value as i64 as f64 { (value as i64).into() } else { value.into() }
}

pub(crate) fn triple(axes: &[u32]) -> Option<[u32; 3]> {
    axes.try_into().ok()
}

pub(crate) fn axis(size: Option<[u32; 3]>, axis: usize) -> Cell<'static> {
    size.map(|size| Cell::Count(size[axis].into())).into()
}

/// A size such as `64x8`, without the trailing axes that are 1.
pub(crate) fn extent(size: Option<[u32; 3]>) -> Cell<'static> {
    let text = |size: [u32; 3]| match size {
        [x, 1, 1] => format!("{x}"),
        [x, y, 1] => format!("{x}x{y}"),
        [x, y, z] => format!("{x}x{y}x{z}"),
    };
    size.map(text).map(Cell::text).into()
}
