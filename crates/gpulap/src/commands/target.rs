//! Turns a command list into a job's work for one execution.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use smallvec::{SmallVec, smallvec};

use super::bind::BoundList;
use super::translate::{Relocation, TranslateOptions, Translation, translate};
use super::{CommandBuffer, List, Timer};
use crate::device_core::Core;
use crate::drivers::{CommandsInfo, NativeCommands, Span, Work};
use crate::schedule::{Completion, DeviceWork, Job, PendingQueue, Task};
use crate::{AsBytes, Buffer, Result};

/// The queue and lane that commands are submitted to.
pub(crate) struct SubmitTarget<'a> {
    pub core: &'a Arc<Core>,
    pub pending: &'a PendingQueue,
    pub lane: usize,
    pub hardware_queue: usize,
}

impl SubmitTarget<'_> {
    /// Loads a list into `job`. If `reusable` is given, the list belongs to that command buffer.
    pub fn load(
        &self,
        job: &mut Job,
        list: &Arc<List>,
        table: &[&Buffer],
        reusable: Option<&CommandBuffer>,
        timer: Option<Arc<Timer>>,
        hooks: Option<Arc<dyn Completion>>,
    ) -> Result<()> {
        let bound = BoundList::new(list, table)?;
        for allocation in bound.allocations() {
            job.uses.push(allocation.acquire(self.pending.queue_ref(), &mut job.waits)?);
        }
        if list.work.is_empty() {
            return Ok(());
        }
        let (translation, relocation) = match reusable {
            Some(reusable) => reusable.translation(self, &bound, &job.uses, timer.as_ref())?,
            None => {
                let options =
                    TranslateOptions { timer: timer.as_ref(), ..TranslateOptions::default() };
                let translation = translate(self, &bound, &job.uses, options)?;
                // Freeing the list now, while it is in the cache, is several times as fast.
                if hooks.is_none() && translation.is_needless() {
                    self.set_work(job, smallvec![translation.native], SmallVec::new());
                    return Ok(());
                }
                (Arc::new(translation), None)
            }
        };
        let mut natives = smallvec![Arc::clone(&translation.native)];
        if let Some(relocation) = relocation {
            natives =
                smallvec![self.write_table(relocation, &bound, &translation)?, natives.remove(0)];
        }
        let mut completions = smallvec![translation as Arc<dyn Completion>];
        completions.extend(hooks);
        self.set_work(job, natives, completions);
        Ok(())
    }

    fn set_work(
        &self,
        job: &mut Job,
        natives: SmallVec<[Arc<dyn NativeCommands>; 2]>,
        completions: SmallVec<[Arc<dyn Completion>; 2]>,
    ) {
        self.core.submissions[self.lane].fetch_add(1, Relaxed);
        job.task =
            Task::Device(DeviceWork { hardware_queue: self.hardware_queue, natives, completions });
    }

    /// Fails if a binding table does not fit a list.
    pub fn check(list: &Arc<List>, table: &[&Buffer]) -> Result<()> {
        BoundList::new(list, table).map(drop)
    }

    /// Encodes commands that write this execution's addresses to a relocated translation's table.
    /// They go in the same batch, so no other execution can come between.
    fn write_table(
        &self,
        relocation: &Relocation,
        bound: &BoundList<'_>,
        translation: &Translation,
    ) -> Result<Arc<dyn NativeCommands>> {
        let bases: SmallVec<[u64; 8]> = bound.allocations().map(|it| it.address).collect();
        let spans = relocation.entries.iter().map(|range| bound.span(range));
        let table: SmallVec<[u64; 16]> =
            spans.map(|span| bases[span.buffer] + span.offset).collect();
        let scratch: SmallVec<[_; 1]> =
            translation.scratch.iter().map(|(_, it)| &*it.native).collect();
        let address = scratch.first().map_or(0, |it| it.address()) + relocation.offset;
        if let Some(patch) = self.core.native.patch(&translation.native, address, &table) {
            return Ok(patch);
        }
        let info = CommandsInfo {
            hardware_queue: self.hardware_queue,
            work: Work::TRANSFERS,
            reusable: false,
            name: None,
            buffers: &scratch,
            kernels: &[],
            profiler: None,
        };
        // SAFETY: the translation's scratch memory has room for the table, and any lane can update.
        let mut encoder = unsafe { self.core.native.encode(&info) }?;
        let target = Span { buffer: 0, offset: relocation.offset, bytes: relocation.bytes() };
        encoder.update(target, table[..].as_bytes())?;
        encoder.finish()
    }
}
