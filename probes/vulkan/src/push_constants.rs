//! A copy of the push constants that a command buffer has been given.

use std::ops::Range;

use ash::vk;
use gpulap_spirv::clock::HANDLE_BYTES;
use gpulap_vulkan_timing::HandleTarget;

/// More than any device offers. It bounds the copy if a program's offsets are wild.
const MAX_BYTES: usize = 64 << 10;

const WORD_BYTES: u32 = 4;

/// A word that the program has pushed, and how to push it again.
#[derive(Clone, Copy)]
struct PushedWord {
    target: HandleTarget,
    value: [u8; WORD_BYTES as usize],
}

#[derive(Default)]
#[repr(C)]
pub struct PushConstants {
    compute: Vec<u8>,
    /// Where instrumented kernels take the 8-byte handle of their slot, if there are any.
    handle_offset: Option<u32>,
    /// If a layout uses all of the space, these are the program's words there, to restore after a
    /// dispatch.
    under_handle: Option<Box<[Option<PushedWord>; 2]>>,
    /// Spans every byte that has been pushed for other stages alone.
    other_stages: Range<u32>,
}

impl PushConstants {
    pub fn new(handle_offset: Option<u32>) -> Self {
        Self { handle_offset, ..Self::default() }
    }

    pub fn clear(&mut self) {
        self.compute.clear();
        self.under_handle = None;
        self.other_stages = 0..0;
    }

    /// Whether [`Self::restore`] could put back what a handle at `target` overwrites.
    ///
    /// Some drivers keep one copy of the constants for all stages, and others one for each. So
    /// bytes that were pushed for a draw have no one value that is right to restore.
    pub fn can_restore(&self, target: HandleTarget) -> bool {
        let Range { start, end } = self.other_stages;
        !target.is_borrowed || end <= target.offset || target.offset + HANDLE_BYTES <= start
    }

    /// Whether a handle in the usual place would overwrite anything.
    pub fn reach_handle(&self) -> bool {
        self.under_handle.is_some()
    }

    /// Notes a push. If the bytes lie under the handle, `own_layout` is asked for a layout of ours
    /// with the same ranges, since the program may destroy its own. `None` means that there is none.
    #[inline(always)]
    pub fn push(
        &mut self,
        stages: vk::ShaderStageFlags,
        offset: u32,
        bytes: &[u8],
        own_layout: impl Fn() -> Option<vk::PipelineLayout>,
    ) {
        let start = offset as usize;
        let end = offset as usize + bytes.len();
        if !stages.contains(vk::ShaderStageFlags::COMPUTE) {
            let known = &self.other_stages;
            let first = if known.is_empty() { offset } else { known.start.min(offset) };
            self.other_stages = first..known.end.max(end as u32);
        } else if end <= MAX_BYTES {
            self.grow(end)[start..].copy_from_slice(bytes);
        }
        if let Some(handle_offset) = self.handle_offset.filter(|&at| end > at as usize) {
            self.push_under_handle(stages, offset, bytes, handle_offset, own_layout);
        }
    }

    #[cold]
    fn push_under_handle(
        &mut self,
        stages: vk::ShaderStageFlags,
        offset: u32,
        bytes: &[u8],
        handle_offset: u32,
        own_layout: impl Fn() -> Option<vk::PipelineLayout>,
    ) {
        for (word, at) in self
            .under_handle
            .get_or_insert_default()
            .iter_mut()
            .zip([handle_offset, handle_offset + WORD_BYTES])
        {
            let pushed =
                at.checked_sub(offset).and_then(|at| bytes.get(at as usize..)?.first_chunk());
            if let Some(&value) = pushed {
                let target = own_layout().map(|layout| HandleTarget {
                    layout,
                    stages,
                    offset: at,
                    is_borrowed: false,
                });
                *word = target.map(|target| PushedWord { target, value });
            }
        }
    }

    /// The first `bytes` that a kernel sees. Those never pushed read as zero.
    #[inline(always)]
    pub fn compute(&mut self, bytes: u32) -> &[u8] {
        self.grow((bytes as usize).min(MAX_BYTES))
    }

    /// Has `push` put back what a handle at `target` has overwritten.
    #[inline]
    pub fn restore(&mut self, target: HandleTarget, mut push: impl FnMut(HandleTarget, &[u8])) {
        if target.is_borrowed {
            push(target, &self.compute(target.offset + HANDLE_BYTES)[target.offset as usize..]);
        } else {
            self.words_under_handle().for_each(|word| push(word.target, &word.value));
        }
    }

    fn words_under_handle(&self) -> impl Iterator<Item = &PushedWord> {
        self.under_handle.iter().flat_map(|words| words.iter().flatten())
    }

    #[inline(always)]
    fn grow(&mut self, bytes: usize) -> &mut [u8] {
        if self.compute.len() < bytes {
            self.compute.resize(bytes, 0);
        }
        &mut self.compute[..bytes]
    }
}

#[cfg(test)]
mod tests {
    use vk::ShaderStageFlags as Stages;

    use super::*;

    #[test]
    fn a_kernel_sees_partial_pushes_for_its_own_stage() {
        let mut constants = PushConstants::new(Some(120));
        constants.push(Stages::COMPUTE, 4, &[1; 8], || unreachable!());
        constants.push(Stages::ALL, 8, &[2; 4], || unreachable!());
        constants.push(Stages::VERTEX, 0, &[3; 4], || unreachable!());
        assert_eq!(constants.compute(16), [[0; 4], [1; 4], [2; 4], [0; 4]].as_flattened());
    }

    #[test]
    fn bytes_of_other_stages_are_not_lent_until_a_reset() {
        let lendable = |constants: &PushConstants| {
            let (layout, stages) = (vk::PipelineLayout::null(), Stages::COMPUTE);
            let target = |offset| HandleTarget { layout, stages, offset, is_borrowed: true };
            Vec::from_iter((0..32).step_by(4).filter(|&at| constants.can_restore(target(at))))
        };
        let mut constants = PushConstants::new(Some(120));
        constants.push(Stages::ALL, 0, &[1; 40], || unreachable!());
        constants.push(Stages::VERTEX, 16, &[2; 4], || unreachable!());
        assert_eq!(lendable(&constants), [0, 4, 8, 20, 24, 28]);
        constants.push(Stages::FRAGMENT, 8, &[3; 4], || unreachable!());
        assert_eq!(lendable(&constants), [0, 20, 24, 28]);
        constants.clear();
        assert_eq!(lendable(&constants).len(), 8);
    }

    #[test]
    fn only_the_words_under_the_handle_are_kept_for_pushing_again() {
        let mut constants = PushConstants::new(Some(120));
        let bytes: Vec<u8> = (0..12).collect();
        constants.push(Stages::VERTEX, 112, &bytes, || Some(vk::PipelineLayout::null()));
        let kept: Vec<_> =
            constants.words_under_handle().map(|w| (w.target.offset, w.value)).collect();
        assert_eq!(kept, [(120, [8, 9, 10, 11])]);
    }
}
