//! Submitting work, and the waits that tell of a lost device. Nothing here waits by itself.

use std::sync::Arc;
use std::{io, ptr};

use ash::vk::{self, Handle};
use gpulap_probe_common::guard;
use gpulap_trace::host::now_ns;
use gpulap_vulkan_timing::{CommandLog, Insertion, Submission};
use smallvec::SmallVec;

use crate::chain::{self, ChainCopy};
use crate::command_buffer::{CommandBuffer, State};
use crate::device::Device;
use crate::raw;

type Few<T> = SmallVec<[T; 4]>;

/// One-time command buffers that have given up their logs. The program may keep thousands of them
/// unreset, and their places for times are needed again.
type Spent<'a> = Few<(&'a CommandBuffer, Arc<CommandLog>)>;

/// A batch of either submit call. Every method needs it to be valid.
trait Batch: Copy {
    /// How it lists a command buffer.
    type Item: Copy;

    unsafe fn items(&self) -> &[Self::Item];
    unsafe fn is_protected(&self) -> bool;
    fn buffer(item: &Self::Item) -> vk::CommandBuffer;
    fn item(buffer: vk::CommandBuffer) -> Self::Item;

    /// Points the batch to `edit`'s items, and mends what else depends on their number.
    unsafe fn apply(&mut self, edit: &mut Edit<Self>, insertions: &[Insertion]) -> io::Result<()>;
}

/// What an edited batch points to.
struct Edit<B: Batch> {
    items: Vec<B::Item>,
    device_masks: Vec<u32>,
    chain: Option<ChainCopy>,
}

/// `items`, with one made by `ours` at each insertion.
fn spliced<T: Copy>(
    items: &[T],
    insertions: &[Insertion],
    ours: impl Fn(vk::CommandBuffer) -> T,
) -> Vec<T> {
    let (mut all, mut copied) = (Vec::with_capacity(items.len() + insertions.len()), 0);
    for &Insertion { position, buffer } in insertions {
        all.extend_from_slice(&items[copied..position]);
        all.push(ours(buffer));
        copied = position;
    }
    all.extend_from_slice(&items[copied..]);
    all
}

impl Batch for vk::SubmitInfo<'_> {
    type Item = vk::CommandBuffer;

    unsafe fn items(&self) -> &[Self::Item] {
        // SAFETY: the batch is valid.
        unsafe { raw::array(self.p_command_buffers, self.command_buffer_count) }
    }

    unsafe fn is_protected(&self) -> bool {
        // SAFETY: the batch is valid.
        let info = unsafe { chain::find::<vk::ProtectedSubmitInfo<'_>>(self.p_next) };
        info.is_some_and(|info| info.protected_submit == vk::TRUE)
    }

    fn buffer(item: &Self::Item) -> vk::CommandBuffer {
        *item
    }

    fn item(buffer: vk::CommandBuffer) -> Self::Item {
        buffer
    }

    unsafe fn apply(&mut self, edit: &mut Edit<Self>, insertions: &[Insertion]) -> io::Result<()> {
        // SAFETY: the batch is valid, and its chain outlives the call.
        let chain = edit.chain.insert(unsafe { ChainCopy::new(self.p_next) });
        if let Some(group) = chain.edit::<vk::DeviceGroupSubmitInfo<'_>>()? {
            // SAFETY: there is a mask for each command buffer.
            let masks = unsafe {
                raw::array(group.p_command_buffer_device_masks, group.command_buffer_count)
            };
            // Ours are added only on a device of one GPU.
            edit.device_masks = spliced(masks, insertions, |_| 1);
            group.p_command_buffer_device_masks = edit.device_masks.as_ptr();
            group.command_buffer_count = edit.device_masks.len() as u32;
        }
        self.p_next = chain.head();
        (self.p_command_buffers, self.command_buffer_count) =
            (edit.items.as_ptr(), edit.items.len() as u32);
        Ok(())
    }
}

impl<'a> Batch for vk::SubmitInfo2<'a> {
    type Item = vk::CommandBufferSubmitInfo<'a>;

    unsafe fn items(&self) -> &[Self::Item] {
        // SAFETY: the batch is valid.
        unsafe { raw::array(self.p_command_buffer_infos, self.command_buffer_info_count) }
    }

    unsafe fn is_protected(&self) -> bool {
        self.flags.contains(vk::SubmitFlags::PROTECTED)
    }

    fn buffer(item: &Self::Item) -> vk::CommandBuffer {
        item.command_buffer
    }

    fn item(buffer: vk::CommandBuffer) -> Self::Item {
        vk::CommandBufferSubmitInfo::default().command_buffer(buffer)
    }

    unsafe fn apply(&mut self, edit: &mut Edit<Self>, _: &[Insertion]) -> io::Result<()> {
        self.p_command_buffer_infos = edit.items.as_ptr();
        self.command_buffer_info_count = edit.items.len() as u32;
        Ok(())
    }
}

/// Adds our command buffers to copies of the batches, which point into the edits.
///
/// # Safety
///
/// The batches are valid, and are being submitted.
unsafe fn plan<B: Batch>(
    submission: &mut Submission<'_>,
    batches: &[B],
    spent: &mut Spent<'_>,
) -> io::Result<(Few<B>, Few<Edit<B>>)> {
    let (mut batches, mut edits) = (Few::from_slice(batches), Few::new());
    for batch in &mut batches {
        // SAFETY: the caller promises this.
        unsafe {
            let log = |item| {
                let buffer = CommandBuffer::of(B::buffer(item));
                let log = buffer.finished_log();
                if log.runs_once() {
                    buffer.update(State::reset);
                    spent.push((buffer, Arc::clone(&log)));
                }
                log
            };
            let logs: Few<Arc<CommandLog>> = batch.items().iter().map(log).collect();
            let insertions = submission.plan_batch(&logs, batch.is_protected());
            if !insertions.is_empty() {
                let items = spliced(batch.items(), &insertions, B::item);
                let mut edit = Edit { items, device_masks: Vec::new(), chain: None };
                batch.apply(&mut edit, &insertions)?;
                edits.push(edit);
            }
        }
    }
    Ok((batches, edits))
}

/// # Safety
///
/// The arguments are valid for a submit call, and `next` makes that call on this queue.
unsafe fn submit<B: Batch>(
    device: &Device,
    handle: vk::Queue,
    batches: &[B],
    fence: vk::Fence,
    next: impl Fn(&[B], vk::Fence) -> vk::Result,
) -> vk::Result {
    let Some(queue) = device.queue(handle) else { return next(batches, fence) };
    let mut spent = Spent::new();
    // SAFETY: the caller promises valid batches.
    let planned = guard(|| unsafe {
        device.session.resume_after_exit();
        let command_buffers = batches.iter().map(|batch| batch.items().len()).sum();
        let mut submission = Submission::new(&device.timer, &queue, command_buffers);
        let stop =
            |error| device.session.sink.stop(format!("a submit could not be copied: {error}"));
        plan(&mut submission, batches, &mut spent)
            .map(|edited| (submission, edited))
            .map_err(stop)
            .ok()
    });
    let Some((submission, (edited, _edits))) = planned.flatten() else {
        return next(batches, fence);
    };

    // A call takes one fence. If the program has its own, ours follows in an empty call, since a
    // fence covers all that was submitted before it.
    let ours = submission.fence().unwrap_or_default();
    let before = now_ns();
    let result = next(&edited, if fence.is_null() { ours } else { fence });
    let driver_ns = now_ns() - before;
    let mut fenced = result;
    if result == vk::Result::SUCCESS && !fence.is_null() && !ours.is_null() {
        // SAFETY: the program has the queue to itself during its call, and our fence is unused.
        fenced = unsafe { (device.next.queue_submit)(handle, 0, ptr::null(), ours) };
    }
    guard(|| submission.finish(result, fenced, driver_ns));
    let _ = device.watch_for_loss(fenced);
    if result != vk::Result::SUCCESS {
        for (buffer, log) in spent {
            // SAFETY: the call has failed, so the program still has the command buffer to itself.
            unsafe { buffer.update(|state| state.log = Some(log)) };
        }
    }
    result
}

macro_rules! submit_hooks {
    ($($hook:ident($batch:ident);)*) => {$(
        pub unsafe extern "system" fn $hook(
            queue: vk::Queue,
            count: u32,
            batches: *const vk::$batch<'_>,
            fence: vk::Fence,
        ) -> vk::Result {
            // SAFETY: the arguments are the program's, or our valid copies of them.
            unsafe {
                let device = Device::of(queue);
                submit(&device, queue, raw::array(batches, count), fence, |batches, fence| {
                    (device.next.$hook)(queue, batches.len() as u32, batches.as_ptr(), fence)
                })
            }
        }
    )*};
}

submit_hooks! {
    queue_submit(SubmitInfo);
    queue_submit2(SubmitInfo2);
}

/// A program often aborts as soon as one of these fails, before a fence of ours is looked at.
macro_rules! wait_hooks {
    ($($hook:ident($handle:ident: $kind:ty $(, $argument:ident: $type:ty)*);)*) => {$(
        pub unsafe extern "system" fn $hook($handle: $kind $(, $argument: $type)*) -> vk::Result {
            // SAFETY: the arguments are the program's.
            unsafe {
                let device = Device::of($handle);
                device.watch_for_loss((device.next.$hook)($handle $(, $argument)*))
            }
        }
    )*};
}

wait_hooks! {
    queue_wait_idle(queue: vk::Queue);
    device_wait_idle(handle: vk::Device);
    wait_for_fences(handle: vk::Device, count: u32, fences: *const vk::Fence, all: u32, timeout: u64);
    get_fence_status(handle: vk::Device, fence: vk::Fence);
    wait_semaphores(handle: vk::Device, info: *const vk::SemaphoreWaitInfo<'_>, timeout: u64);
}
