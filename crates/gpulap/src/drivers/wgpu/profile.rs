//! Times one batch for the journals that want it: a profile's, `gpulap record`'s, or both.

use std::sync::Arc;

use gpulap_trace::record::{Families, Untimed};

use super::commands::{Step, WgpuCommands};
use super::gpu::Gpu;
use super::native;
use super::recorder::InFlightGuard;
use super::timestamps::Queries;
use crate::drivers::journal::{Journal, LoggedCommand, PendingBatch, Reading};
use crate::drivers::{Measurement, NativeCommands, NativeProfiler, downcast};

pub(super) struct Profiler(pub Arc<Journal>);

impl NativeProfiler for Profiler {
    fn device_number(&self) -> u32 {
        self.0.device
    }
}

pub(super) struct BatchTimes {
    gpu: Arc<Gpu>,
    commands: Vec<Arc<dyn NativeCommands>>,
    labels: Vec<String>,
    /// The batch in each journal. The profile's journal comes last.
    journal_batches: Vec<(Arc<Journal>, PendingBatch)>,
    /// For each step, the index of its pair of queries.
    pub pairs: Vec<Result<usize, Untimed>>,
    /// The index of the pair that times the whole batch.
    pub span: Result<usize, Untimed>,
    pub queries: Queries,
    pub _in_flight: Option<InFlightGuard>,
}

impl BatchTimes {
    /// Assigns pairs of queries from `first_pair` on, and returns the total number of pairs too.
    pub fn plan(
        gpu: &Arc<Gpu>,
        journals: Vec<Arc<Journal>>,
        commands: &[Arc<dyn NativeCommands>],
        labels: &[String],
        first_pair: usize,
    ) -> (Self, usize) {
        let is_reusable = commands.iter().any(|it| downcast::<WgpuCommands>(&**it).is_reusable);
        let wants_span = journals.iter().any(|journal| journal.records(Families::DEVICE));
        let begin = |journal: Arc<Journal>| {
            let pending = journal.begin(0, log(commands), is_reusable);
            (journal, pending)
        };
        let journal_batches: Vec<_> = journals.into_iter().map(begin).collect();

        let times_passes = gpu.capabilities.clock.is_some();
        let times_all = times_passes && gpu.has(wgpu::Features::TIMESTAMP_QUERY_INSIDE_ENCODERS);
        let mut numbers = first_pair..;
        let mut take = |is_wanted: bool, is_possible: bool| match (is_wanted, is_possible) {
            (false, _) => Err(Untimed::Filtered),
            (_, false) => Err(Untimed::Unsupported),
            _ => numbers.next().ok_or(Untimed::NoRoom),
        };
        let span = take(wants_span, times_all);
        let pairs = log(commands).enumerate().map(|(step, logged)| {
            let is_wanted =
                journal_batches.iter().any(|(_, pending)| pending.choices[step].is_ok());
            take(
                is_wanted,
                if matches!(logged, LoggedCommand::Dispatch { .. }) {
                    times_passes
                } else {
                    times_all
                },
            )
        });
        let times = Self {
            pairs: pairs.collect(),
            gpu: Arc::clone(gpu),
            commands: commands.to_vec(),
            labels: labels.to_vec(),
            journal_batches,
            span,
            queries: Queries::default(),
            _in_flight: None,
        };
        (times, numbers.start)
    }

    pub fn submitted(&self) {
        for (journal, pending) in &self.journal_batches {
            journal.submitted(pending, log(&self.commands));
        }
    }
}

fn log(commands: &[Arc<dyn NativeCommands>]) -> impl Iterator<Item = &LoggedCommand> {
    steps(commands).map(|step| &step.logged)
}

fn steps(commands: &[Arc<dyn NativeCommands>]) -> impl Iterator<Item = &Step> {
    commands.iter().flat_map(|it| &downcast::<WgpuCommands>(&**it).steps)
}

impl Measurement for BatchTimes {
    fn finish(self: Box<Self>, ended: bool) -> Vec<Option<u64>> {
        let read = |pair: Result<usize, Untimed>, is_native| -> Reading {
            let number =
                pair.and_then(|it| if ended { Ok(it) } else { Err(Untimed::Unfinished) })?;
            // SAFETY: the batch has ended.
            unsafe { self.queries.read(number, is_native) }
        };
        let timed = self.pairs.iter().zip(steps(&self.commands));
        let readings: Vec<_> = timed.map(|(&pair, step)| read(pair, step.is_native())).collect();
        let written = readings.iter().flatten().map(|ticks| ticks[1]).rfind(|&ticks| ticks != 0);
        let mut durations = Vec::new();
        for (journal, pending) in &self.journal_batches {
            journal.sample_clock(|| native::calibrate(&self.gpu.raw), pending, written);
            let commands = log(&self.commands).zip(readings.iter().copied());
            durations = journal.finish(
                pending,
                commands,
                ended.then(|| read(self.span, false)),
                &self.labels,
            );
        }
        durations
    }
}
