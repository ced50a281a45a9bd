//! Edits copies of the batches of either submit call.

use std::io;

use ash::vk;
use gpulap_vulkan_timing::Insertion;

use crate::chain::{self, ChainCopy};
use crate::raw;

/// `VkSubmitInfo` or `VkSubmitInfo2`.
///
/// Every unsafe method needs the batch to be valid. One that edits leaves it pointing into `edit`,
/// which may be moved but must outlive its use.
pub trait Batch: Copy + Default {
    /// How the structure lists a command buffer.
    type Item: Copy;
    /// How the structure lists a semaphore.
    type Semaphore: Copy;

    fn buffer(item: &Self::Item) -> vk::CommandBuffer;
    unsafe fn items(&self) -> &[Self::Item];
    unsafe fn is_protected(&self) -> bool;

    /// Adds command buffers.
    unsafe fn insert(&mut self, edit: &mut Edit<Self>, insertions: &[Insertion]) -> io::Result<()>;

    /// Whether a signal can be added. If not, it needs an empty batch of its own.
    fn takes_signal(&self) -> bool;

    /// Makes the batch signal a timeline once all earlier commands have finished.
    unsafe fn signal(&mut self, edit: &mut Edit<Self>, semaphore: vk::Semaphore, value: u64);
}

/// The arrays that an edited batch points to. They are on the heap, so this may be moved.
pub struct Edit<B: Batch> {
    items: Vec<B::Item>,
    device_masks: Vec<u32>,
    chain: Option<ChainCopy>,
    semaphores: Vec<B::Semaphore>,
    values: Vec<u64>,
    timeline: Vec<vk::TimelineSemaphoreSubmitInfo<'static>>,
}

impl<B: Batch> Default for Edit<B> {
    fn default() -> Self {
        let (items, device_masks, chain, semaphores, values, timeline) = Default::default();
        Self { items, device_masks, chain, semaphores, values, timeline }
    }
}

/// `items`, with one made by `ours` at each insertion.
fn spliced<T: Copy>(
    items: &[T],
    insertions: &[Insertion],
    ours: impl Fn(vk::CommandBuffer) -> T,
) -> Vec<T> {
    let mut all = Vec::with_capacity(items.len() + insertions.len());
    let mut copied = 0;
    for &Insertion { position, buffer } in insertions {
        all.extend_from_slice(&items[copied..position]);
        all.push(ours(buffer));
        copied = position;
    }
    all.extend_from_slice(&items[copied..]);
    all
}

/// The pointer and count with which a structure refers to an array.
fn parts<T>(array: &[T]) -> (*const T, u32) {
    (array.as_ptr(), array.len() as u32)
}

impl Batch for vk::SubmitInfo<'_> {
    type Item = vk::CommandBuffer;
    type Semaphore = vk::Semaphore;

    fn buffer(item: &Self::Item) -> vk::CommandBuffer {
        *item
    }

    unsafe fn items(&self) -> &[Self::Item] {
        // SAFETY: the batch is valid.
        unsafe { raw::array(self.p_command_buffers, self.command_buffer_count) }
    }

    unsafe fn is_protected(&self) -> bool {
        // SAFETY: the batch is valid.
        let info = unsafe { chain::find::<vk::ProtectedSubmitInfo<'_>>(self.p_next) };
        info.is_some_and(|info| info.protected_submit == vk::TRUE)
    }

    unsafe fn insert(&mut self, edit: &mut Edit<Self>, insertions: &[Insertion]) -> io::Result<()> {
        // SAFETY: the batch is valid. So its chain is, and a group has a mask for each buffer.
        unsafe {
            edit.items = spliced(self.items(), insertions, |buffer| buffer);
            let chain = edit.chain.insert(ChainCopy::new(self.p_next));
            if let Some(group) = chain.edit::<vk::DeviceGroupSubmitInfo<'_>>()? {
                let masks =
                    raw::array(group.p_command_buffer_device_masks, group.command_buffer_count);
                // Our command buffers are added only on a device with one GPU.
                edit.device_masks = spliced(masks, insertions, |_| 1);
                (group.p_command_buffer_device_masks, group.command_buffer_count) =
                    parts(&edit.device_masks);
            }
            self.p_next = chain.head();
        }
        (self.p_command_buffers, self.command_buffer_count) = parts(&edit.items);
        Ok(())
    }

    /// A chained structure may have an array that is parallel to the semaphores.
    fn takes_signal(&self) -> bool {
        self.p_next.is_null()
    }

    unsafe fn signal(&mut self, edit: &mut Edit<Self>, semaphore: vk::Semaphore, value: u64) {
        // SAFETY: the batch is valid.
        let own = unsafe { raw::array(self.p_signal_semaphores, self.signal_semaphore_count) };
        edit.semaphores = [own, &[semaphore]].concat();
        // Without a chain, the program's semaphores are binary, and their values are ignored.
        edit.values = vec![value; edit.semaphores.len()];
        let mut timeline = vk::TimelineSemaphoreSubmitInfo::default();
        (timeline.p_signal_semaphore_values, timeline.signal_semaphore_value_count) =
            parts(&edit.values);
        edit.timeline = vec![timeline];
        self.p_next = edit.timeline.as_ptr().cast();
        (self.p_signal_semaphores, self.signal_semaphore_count) = parts(&edit.semaphores);
    }
}

impl<'a> Batch for vk::SubmitInfo2<'a> {
    type Item = vk::CommandBufferSubmitInfo<'a>;
    type Semaphore = vk::SemaphoreSubmitInfo<'a>;

    fn buffer(item: &Self::Item) -> vk::CommandBuffer {
        item.command_buffer
    }

    unsafe fn items(&self) -> &[Self::Item] {
        // SAFETY: the batch is valid.
        unsafe { raw::array(self.p_command_buffer_infos, self.command_buffer_info_count) }
    }

    unsafe fn is_protected(&self) -> bool {
        self.flags.contains(vk::SubmitFlags::PROTECTED)
    }

    unsafe fn insert(&mut self, edit: &mut Edit<Self>, insertions: &[Insertion]) -> io::Result<()> {
        let ours = |buffer| vk::CommandBufferSubmitInfo::default().command_buffer(buffer);
        // SAFETY: the batch is valid.
        edit.items = spliced(unsafe { self.items() }, insertions, ours);
        (self.p_command_buffer_infos, self.command_buffer_info_count) = parts(&edit.items);
        Ok(())
    }

    fn takes_signal(&self) -> bool {
        self.p_next.is_null()
    }

    unsafe fn signal(&mut self, edit: &mut Edit<Self>, semaphore: vk::Semaphore, value: u64) {
        // SAFETY: the batch is valid.
        let own =
            unsafe { raw::array(self.p_signal_semaphore_infos, self.signal_semaphore_info_count) };
        let ours = vk::SemaphoreSubmitInfo::default().semaphore(semaphore).value(value);
        edit.semaphores = [own, &[ours.stage_mask(vk::PipelineStageFlags2::ALL_COMMANDS)]].concat();
        (self.p_signal_semaphore_infos, self.signal_semaphore_info_count) = parts(&edit.semaphores);
    }
}
