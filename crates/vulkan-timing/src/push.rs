//! Finds room in push constants for the *handle* that tells an instrumented kernel where its slot
//! is.

use ash::prelude::VkResult;
use ash::vk;
use foldhash::HashMap;
use gpulap_spirv::clock::HANDLE_BYTES;
use parking_lot::Mutex;

use crate::gpu::{Gpu, Owned};

/// Handles go at the end of this much push-constant space, even where a device has more.
const MAX_PUSH_BYTES: u32 = 256;

/// The arguments with which a slot's handle is pushed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HandleTarget {
    /// A layout of ours with the kernel's ranges. The kernel's own may be destroyed by now.
    pub layout: vk::PipelineLayout,
    /// The stages of the range that holds the handle.
    pub stages: vk::ShaderStageFlags,
    /// The handle's offset.
    pub offset: u32,
    /// The kernel's own constants lie there. It is given the address of an *envelope*, which holds
    /// the handle and those 8 bytes, and it cannot run without one.
    pub is_borrowed: bool,
}

/// A layout's push-constant ranges, with room for a handle if that can be made.
///
/// The handle is in the last 8 bytes of the space, in every layout. Push constants outlive the
/// binding of another pipeline, so any lower offset could overwrite values that the program still
/// needs.
#[derive(Clone, Debug)]
pub struct PushRanges {
    /// The ranges with which to create the layout.
    pub ranges: Vec<vk::PushConstantRange>,
    /// Where the program's own constants for compute end.
    pub compute_bytes: u32,
}

impl PushRanges {
    /// Widens the compute range to hold a handle at `handle_offset`; with `None`, changes nothing.
    ///
    /// A stage may have only one range, so none is added if there is one. The result depends on
    /// the ranges alone, so layouts that were compatible stay so.
    pub fn new(original: &[vk::PushConstantRange], handle_offset: Option<u32>) -> Self {
        let compute = original.iter().position(|r| r.stage_flags.contains(COMPUTE));
        let mut ranges = original.to_vec();
        if let Some(offset) = handle_offset {
            widen(&mut ranges, compute, offset);
        }
        Self { ranges, compute_bytes: compute.map_or(0, |at| end(&original[at])) }
    }

    /// The stages with which a handle can be pushed at this offset, if a kernel can get one there.
    pub(crate) fn stages_at(&self, offset: u32) -> Option<vk::ShaderStageFlags> {
        let handle_end = offset + HANDLE_BYTES;
        let mut stages = vk::ShaderStageFlags::empty();
        for range in self.ranges.iter().filter(|it| it.offset < handle_end && offset < end(it)) {
            (range.offset <= offset && handle_end <= end(range)).then_some(())?;
            stages |= range.stage_flags;
        }
        stages.contains(COMPUTE).then_some(stages)
    }
}

pub(crate) const COMPUTE: vk::ShaderStageFlags = vk::ShaderStageFlags::COMPUTE;

fn end(range: &vk::PushConstantRange) -> u32 {
    range.offset.saturating_add(range.size)
}

/// A range must not grow over another stage's, or the program's pushes for that stage would have to
/// name the compute stage too.
fn widen(ranges: &mut Vec<vk::PushConstantRange>, compute: Option<usize>, offset: u32) {
    let used = ranges.iter().map(end).max().unwrap_or(0);
    match compute.map(|at| &mut ranges[at]) {
        Some(range) if end(range) == used && used < offset + HANDLE_BYTES => {
            range.size = offset + HANDLE_BYTES - range.offset;
        }
        None if used <= offset => {
            ranges.push(vk::PushConstantRange { stage_flags: COMPUTE, offset, size: HANDLE_BYTES });
        }
        _ => {}
    }
}

pub(crate) fn handle_offset(gpu: &Gpu) -> u32 {
    let space = gpu.capabilities.limits.max_push_constants_size.min(MAX_PUSH_BYTES);
    (space / HANDLE_BYTES).saturating_sub(1) * HANDLE_BYTES
}

/// Layouts with push constants only, one for each set of ranges.
#[derive(Default)]
pub(crate) struct PushLayouts(Mutex<HashMap<Vec<[u32; 3]>, vk::PipelineLayout>>);

impl PushLayouts {
    pub fn get(&self, gpu: &Gpu, ranges: &[vk::PushConstantRange]) -> VkResult<vk::PipelineLayout> {
        let key: Vec<_> =
            ranges.iter().map(|r| [r.stage_flags.as_raw(), r.offset, r.size]).collect();
        if let Some(&layout) = self.0.lock().get(&key) {
            return Ok(layout);
        }
        let info = vk::PipelineLayoutCreateInfo::default().push_constant_ranges(ranges);
        // SAFETY: the ranges are those of a valid layout.
        let layout = unsafe { gpu.device.create_pipeline_layout(&info, None) };
        let layout = gpu.own(layout, Owned::PipelineLayout)?;
        Ok(*self.0.lock().entry(key).or_insert(layout))
    }
}

#[cfg(test)]
mod tests {
    use vk::ShaderStageFlags as Stages;

    use super::*;

    type Ranges = Vec<(Stages, u32, u32)>;

    fn widened(ranges: &[(Stages, u32, u32)]) -> (Ranges, u32, Option<Stages>) {
        let range =
            |&(stage_flags, offset, size)| vk::PushConstantRange { stage_flags, offset, size };
        let result = PushRanges::new(&ranges.iter().map(range).collect::<Vec<_>>(), Some(120));
        let ranges = result.ranges.iter().map(|r| (r.stage_flags, r.offset, r.size)).collect();
        (ranges, result.compute_bytes, result.stages_at(120))
    }

    #[test]
    fn the_compute_range_grows_or_is_added() {
        assert_eq!(widened(&[]), (vec![(COMPUTE, 120, 8)], 0, Some(COMPUTE)));
        assert_eq!(
            widened(&[(Stages::ALL, 16, 104)]),
            (vec![(Stages::ALL, 16, 112)], 120, Some(Stages::ALL))
        );
        assert_eq!(
            widened(&[(Stages::VERTEX, 0, 64)]),
            (vec![(Stages::VERTEX, 0, 64), (COMPUTE, 120, 8)], 0, Some(COMPUTE))
        );
    }

    #[test]
    fn a_range_that_reaches_the_handle_holds_it_too() {
        for size in [124, 128] {
            assert_eq!(
                widened(&[(COMPUTE, 0, size)]),
                (vec![(COMPUTE, 0, 128)], size, Some(COMPUTE))
            );
        }
        let shared = [(COMPUTE, 0, 128), (Stages::VERTEX, 64, 64)];
        assert_eq!(widened(&shared).2, Some(COMPUTE | Stages::VERTEX));
    }

    #[test]
    fn ranges_that_cannot_grow_stay_as_they_are() {
        for ranges in [
            vec![(COMPUTE, 0, 128), (Stages::VERTEX, 0, 124)],
            vec![(COMPUTE, 0, 16), (Stages::VERTEX, 16, 16)],
        ] {
            assert_eq!(widened(&ranges), (ranges.clone(), ranges[0].2, None));
        }
    }
}
