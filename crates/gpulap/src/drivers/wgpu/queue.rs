//! The one hardware queue: encoding a batch, and submitting it.

use std::sync::Arc;
use std::time::Duration;

use wgpu::SubmissionIndex;

use super::commands::{Encoded, NativeList, Raw, StepEncoder, WgpuCommands};
use super::gpu::Gpu;
use super::native;
use super::profile::BatchTimes;
use super::progress::{Progress, Submitted};
use super::timestamps::{Queries, Timestamps};
use crate::drivers::journal::Journal;
use crate::drivers::{Batch, downcast};
use crate::{ErrorKind, Result};

pub(super) struct HardwareQueue {
    gpu: Arc<Gpu>,
    pub timestamps: Timestamps,
    pub progress: Progress,
}

impl HardwareQueue {
    pub fn new(gpu: Arc<Gpu>) -> Self {
        Self { progress: Progress::new(Arc::clone(&gpu)), gpu, timestamps: Timestamps::default() }
    }

    /// The result holds the batch's queries, if it has any, and must be kept until it has ended.
    pub fn submit(
        &self,
        batch: &Batch<'_>,
        journals: Vec<Arc<Journal>>,
    ) -> Result<Option<BatchTimes>> {
        let commands: Vec<_> =
            batch.commands.iter().map(|it| downcast::<WgpuCommands>(&**it)).collect();
        let raw = commands.iter().flat_map(|it| &it.steps).flat_map(|step| &step.raw);
        let clock_targets: Vec<_> = raw
            .filter_map(|raw| match raw {
                Raw::Timestamp { target, .. } => Some(target),
                _ => None,
            })
            .collect();
        // The caller's timestamps get the first pairs, since a profile can cope with too few.
        let readings = clock_targets.len();
        let times = (readings > 0 || !journals.is_empty()).then(|| {
            let (mut times, pairs) =
                BatchTimes::plan(&self.gpu, journals, batch.commands, batch.labels, readings);
            times.queries = self.timestamps.allocate(&self.gpu, pairs);
            times
        });
        let no_queries = Queries::default();
        let queries = times.as_ref().map_or(&no_queries, |times| &times.queries);
        ensure!(
            queries.len() >= readings,
            OutOfMemory,
            "there is no room for {readings} more timestamps; wait for earlier work"
        );

        let resolve = |encoder: &mut StepEncoder| {
            queries.resolve(encoder);
            for (number, target) in clock_targets.iter().enumerate() {
                queries.copy_end(number, encoder, target);
            }
            encoder.make_host_visible(queries.results());
            Ok(())
        };
        let is_late = native::RESOLVES_LATE && queries.len() > 0;
        let mut lists = Vec::new();
        let mut run_all = || {
            let index = self.run(&commands, &mut lists, |encoder| {
                encode(encoder, &commands, batch.labels, times.as_ref(), queries)?;
                if is_late { Ok(()) } else { resolve(encoder) }
            })?;
            if !is_late || readings == 0 {
                return Ok(index);
            }
            // Later batches may read the caller's timestamps, so those must be resolved now.
            while !self.gpu.wait(index.clone(), Duration::MAX)? {}
            self.run(&commands, &mut lists, resolve)
        };
        let index = run_all().inspect_err(|_| lists.iter().for_each(|list| list.wait()))?;
        let unresolved = (is_late && readings == 0).then(|| queries.clone());
        self.progress.push(Submitted { tick: batch.point.tick, index, _lists: lists }, unresolved);
        times.as_ref().inspect(|times| times.submitted());
        Ok(times)
    }

    /// Submits what `add_commands` encodes, and makes its writes to mapped buffers visible to the
    /// host. The native lists that have been executed are added to `lists`, even if a later part
    /// fails.
    fn run(
        &self,
        commands: &[&WgpuCommands],
        lists: &mut Vec<Box<dyn NativeList>>,
        add_commands: impl FnOnce(&mut StepEncoder) -> Result<()>,
    ) -> Result<SubmissionIndex> {
        let Encoded { parts, rest } =
            self.gpu.try_call("encode commands", ErrorKind::Driver, |_| {
                let mut encoder =
                    StepEncoder::new(&self.gpu, commands.first().and_then(|it| it.name.as_deref()));
                add_commands(&mut encoder).map(|()| {
                    encoder.make_host_visible(commands.iter().flat_map(|it| &it.mapped));
                    encoder.finish()
                })
            })??;
        for (before, list) in parts {
            self.gpu.submit(before)?;
            list.execute();
            lists.push(list);
        }
        self.gpu.submit(rest)
    }
}

fn encode(
    encoder: &mut StepEncoder,
    commands: &[&WgpuCommands],
    labels: &[String],
    times: Option<&BatchTimes>,
    queries: &Queries,
) -> Result<()> {
    let span = times.and_then(|times| queries.pair(times.span.ok()?));
    span.inspect(|pair| encoder.raw().write_timestamp(pair.set, pair.first));
    labels.iter().for_each(|label| encoder.begin_label(label));
    let mut readings = 0..;
    let mut clock = || queries.pair(readings.next()?);
    for (number, step) in commands.iter().flat_map(|it| &it.steps).enumerate() {
        let timed = times.and_then(|times| queries.pair(times.pairs[number].ok()?));
        encoder.encode(step, timed, &mut clock)?;
    }
    labels.iter().for_each(|_| encoder.end_label());
    span.inspect(|pair| encoder.raw().write_timestamp(pair.set, pair.first + 1));
    Ok(())
}
