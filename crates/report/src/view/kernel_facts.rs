//! What a kernel's record says, in the forms that rows need.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use gpulap_trace::read::{KernelEntry, Recording};
use gpulap_trace::record::{Kernel, short_id};
use gpulap_trace::resources::Resources;
use serde_json::Value;

use crate::output::Cell;
use crate::output::text::hex;

pub(crate) struct KernelFacts {
    pub(crate) id: String,
    pub(crate) workgroup_size: Option<[u32; 3]>,
    pub(crate) specialization: Vec<(String, Value)>,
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
            specialization: constants.map(|c| (c.id.to_string(), constant(&c.value))).collect(),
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

/// The recording does not hold a constant's type, so its bits are shown as an unsigned number.
fn constant(bytes: &[u8]) -> Value {
    match bytes.len() {
        ..=8 => bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)).into(),
        _ => hex(bytes).into(),
    }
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

/// Push constants as 32-bit words; the last may be shorter.
fn words(constants: &[u8]) -> impl Iterator<Item = Value> {
    constants.chunks(4).map(constant)
}

/// The same, with spaces between them.
pub(crate) fn all_words(constants: &[u8]) -> String {
    Vec::from_iter(words(constants).map(|word| word.to_string())).join(" ")
}

/// For each of several shapes' push constants, the words that are not the same in all, such as
/// `[3]=4096`. A matrix's size is a few words among many.
pub(crate) fn differing_words<'a>(shapes: impl Iterator<Item = &'a [u8]>) -> Vec<String> {
    let all: Vec<Vec<_>> = shapes.map(|constants| words(constants).collect()).collect();
    let longest = all.iter().map(Vec::len).max().unwrap_or(0);
    let varies = |&at: &usize| all.iter().any(|words| words.get(at) != all[0].get(at));
    let varying = Vec::from_iter((0..longest).filter(varies));
    let text = |words: &Vec<Value>| {
        let shown = varying.iter().filter_map(|&at| Some(format!("[{at}]={}", words.get(at)?)));
        Vec::from_iter(shown).join(" ")
    };
    all.iter().map(text).collect()
}
