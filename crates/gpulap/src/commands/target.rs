//! Readies commands for one execution.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use smallvec::{SmallVec, smallvec};

use super::bind::Bound;
use super::translate::{Relocation, Style, Translation, translate};
use super::{CommandBuffer, List, Timer};
use crate::device_core::Core;
use crate::drivers::{CommandsInfo, NativeCommands, Span, Work};
use crate::schedule::{Completion, DeviceWork, Job, Order, Task};
use crate::{AsBytes, Buffer, Result};

/// Where commands are going.
pub(crate) struct Target<'a> {
    pub core: &'a Arc<Core>,
    pub order: &'a Order,
    pub lane: usize,
    pub hardware_queue: usize,
}

impl Target<'_> {
    /// Makes `job` run a list, which is `reusable`'s if there is one.
    pub fn load(
        &self,
        job: &mut Job,
        list: &Arc<List>,
        table: &[&Buffer],
        reusable: Option<&CommandBuffer>,
        timer: Option<Arc<Timer>>,
        hooks: Option<Arc<dyn Completion>>,
    ) -> Result<()> {
        let bound = Bound::new(list, table)?;
        for allocation in bound.allocations() {
            job.uses.push(allocation.acquire(self.order.queue_ref(), &mut job.waits)?);
        }
        if list.work.is_empty() {
            return Ok(());
        }
        let (translation, relocation) = match reusable {
            Some(reusable) => reusable.translation(self, &bound, &job.uses, timer.as_ref())?,
            None => {
                let style = Style { timer: timer.as_ref(), ..Style::default() };
                (Arc::new(translate(self, &bound, &job.uses, style)?), None)
            }
        };
        let mut natives = smallvec![Arc::clone(&translation.native)];
        if let Some(relocation) = relocation {
            natives =
                smallvec![self.write_table(relocation, &bound, &translation)?, natives.remove(0)];
        }
        self.core.submissions[self.lane].fetch_add(1, Relaxed);
        let mut completions = smallvec![translation as Arc<dyn Completion>];
        completions.extend(hooks);
        job.task =
            Task::Device(DeviceWork { hardware_queue: self.hardware_queue, natives, completions });
        Ok(())
    }

    /// Refuses a binding table that does not fit a list.
    pub fn check(list: &Arc<List>, table: &[&Buffer]) -> Result<()> {
        Bound::new(list, table).map(drop)
    }

    /// Commands that put this execution's addresses where a relocated translation fetches them.
    /// They go in the same batch, so no other execution comes between.
    fn write_table(
        &self,
        relocation: &Relocation,
        bound: &Bound<'_>,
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
