//! Submitting work. These hooks never add a wait.

use std::sync::Arc;
use std::{io, ptr};

use ash::vk::{self, Handle};
use gpulap_probe_common::stacks::Stacks;
use gpulap_producer::guard;
use gpulap_trace::host::now_ns;
use gpulap_vulkan_timing::{CommandLog, Signal, Submission};
use smallvec::SmallVec;

use crate::batch::{Batch, Edit};
use crate::command_buffer::{CommandBuffer, State};
use crate::device::Device;
use crate::raw;

type Few<T> = SmallVec<[T; 4]>;

/// One-time command buffers whose logs have been taken. The program may keep thousands of them
/// without a reset, and their queries and slots are needed again.
type Spent<'a> = Few<(&'a CommandBuffer, Arc<CommandLog>)>;

/// Returns logs to their command buffers, whose kernels may use the logs' memory.
///
/// # Safety
///
/// The command buffers are not pending.
unsafe fn give_back(spent: Spent<'_>) {
    for (buffer, log) in spent {
        // SAFETY: the program's call has the command buffer to itself.
        unsafe { buffer.update(|state| state.log = Some(log)) };
    }
}

/// Adds our command buffers and our signal to copies of the batches, which point into the edits.
///
/// # Safety
///
/// The batches are valid, and are being submitted.
unsafe fn plan<B: Batch>(
    submission: &mut Submission<'_>,
    batches: &[B],
    spent: &mut Spent<'_>,
) -> io::Result<(Few<B>, Few<Edit<B>>)> {
    let mut batches = Few::from_slice(batches);
    let mut edits = Few::new();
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
                let mut edit = Edit::default();
                batch.insert(&mut edit, &insertions)?;
                edits.push(edit);
            }
        }
    }
    if let Some(Signal::Timeline(semaphore, value)) = submission.signal() {
        let mut last = B::default();
        let mut edit = Edit::default();
        if batches.last().is_some_and(B::takes_signal) {
            last = batches.pop().unwrap_or_default();
        }
        // SAFETY: the batch is the program's with our insertions, or is empty.
        unsafe { last.signal(&mut edit, semaphore, value) };
        batches.push(last);
        edits.push(edit);
    }
    Ok((batches, edits))
}

/// # Safety
///
/// The batches are valid, and are being submitted.
unsafe fn have_nothing_to_collect<B: Batch>(batches: &[B]) -> bool {
    // SAFETY: the caller promises this.
    unsafe {
        let mut items = batches.iter().flat_map(|batch| batch.items());
        items.all(|item| CommandBuffer::of(B::buffer(item)).finished_log().is_paused())
    }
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
    Stacks::note_submit();
    // SAFETY: the caller promises valid batches.
    if device.session.is_paused() && unsafe { have_nothing_to_collect(batches) } {
        return device.watch_for_loss(next(batches, fence));
    }
    let mut spent = Spent::new();
    // SAFETY: the caller promises valid batches.
    let planned = guard(|| unsafe {
        let command_buffers = batches.iter().map(|batch| batch.items().len()).sum();
        let mut submission = Submission::new(&device.timer, &queue, command_buffers);
        let stop =
            |error| device.session.sink.stop(format!("a submit could not be copied: {error}"));
        plan(&mut submission, batches, &mut spent)
            .map(|edited| (submission, edited))
            .map_err(stop)
            .ok()
    });
    let Some((mut submission, (edited, _edits))) = planned.flatten() else {
        // SAFETY: nothing has been submitted yet.
        unsafe { give_back(spent) };
        return next(batches, fence);
    };

    // A call takes one fence. If the program has its own, ours follows in an empty call, since a
    // fence covers all that was submitted before it.
    let ours = match submission.signal() {
        Some(Signal::Fence(ours)) => ours,
        Some(Signal::Timeline(..)) | None => vk::Fence::null(),
    };
    let before = now_ns();
    let result = next(&edited, if fence.is_null() { ours } else { fence });
    let driver_ns = now_ns() - before;
    let mut signalled = result;
    if result == vk::Result::SUCCESS && !fence.is_null() && !ours.is_null() {
        // SAFETY: the program has the queue to itself during its call, and our fence is unused.
        signalled = unsafe { (device.next.queue_submit)(handle, 0, ptr::null(), ours) };
    }
    guard(|| submission.finish(result, signalled, driver_ns));
    let _ = device.watch_for_loss(signalled);
    if result != vk::Result::SUCCESS {
        // SAFETY: the call has failed.
        unsafe { give_back(spent) };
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
