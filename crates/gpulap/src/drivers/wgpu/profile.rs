//! Times one batch for the journals that want it: a profile's, `gpulap record`'s, or both.

use std::sync::Arc;

use gpulap_trace::record::{Families, Untimed};

use super::commands::{Step, WgpuCommands};
use super::gpu::Gpu;
use super::native;
use super::recorder::InFlightGuard;
use super::timestamps::Lease;
use crate::drivers::journal::{Entry, Journal, Note, Reading};
use crate::drivers::{Measurement, NativeCommands, NativeProfiler, ours};

pub(super) struct Profiler(pub Arc<Journal>);

impl NativeProfiler for Profiler {
    fn device_number(&self) -> u32 {
        self.0.device
    }

    fn end(&self) {}
}

pub(super) struct BatchTimes {
    gpu: Arc<Gpu>,
    commands: Vec<Arc<dyn NativeCommands>>,
    labels: Vec<String>,
    /// A profile's comes last.
    entries: Vec<(Arc<Journal>, Entry)>,
    /// For each step, the number of its pair.
    pub pairs: Vec<Result<usize, Untimed>>,
    /// That of the whole batch.
    pub span: Result<usize, Untimed>,
    pub lease: Lease,
    pub _in_flight: Option<InFlightGuard>,
}

impl BatchTimes {
    /// Numbers pairs from `first_pair`, and returns how many there then are.
    pub fn plan(
        gpu: &Arc<Gpu>,
        journals: Vec<Arc<Journal>>,
        commands: &[Arc<dyn NativeCommands>],
        labels: &[String],
        first_pair: usize,
    ) -> (Self, usize) {
        let is_reusable = commands.iter().any(|it| ours::<WgpuCommands>(&**it).is_reusable);
        let wants_span = journals.iter().any(|journal| journal.records(Families::DEVICE));
        let begin = |journal: Arc<Journal>| {
            let entry = journal.begin(0, notes(commands), is_reusable);
            (journal, entry)
        };
        let entries = Vec::from_iter(journals.into_iter().map(begin));

        let times_passes = gpu.capabilities.clock.is_some();
        let times_all = times_passes && gpu.has(wgpu::Features::TIMESTAMP_QUERY_INSIDE_ENCODERS);
        let mut numbers = first_pair..;
        let mut take = |is_wanted: bool, is_possible: bool| match (is_wanted, is_possible) {
            (false, _) => Err(Untimed::Filtered),
            (_, false) => Err(Untimed::Unsupported),
            _ => numbers.next().ok_or(Untimed::NoRoom),
        };
        let span = take(wants_span, times_all);
        let pairs = notes(commands).enumerate().map(|(step, note)| {
            let is_wanted = entries.iter().any(|(_, entry)| entry.choices[step].is_ok());
            take(
                is_wanted,
                if matches!(note, Note::Dispatch { .. }) { times_passes } else { times_all },
            )
        });
        let times = Self {
            pairs: pairs.collect(),
            gpu: Arc::clone(gpu),
            commands: commands.to_vec(),
            labels: labels.to_vec(),
            entries,
            span,
            lease: Lease::default(),
            _in_flight: None,
        };
        (times, numbers.start)
    }

    pub fn submitted(&self) {
        for (journal, entry) in &self.entries {
            journal.submitted(entry, notes(&self.commands));
        }
    }
}

fn notes(commands: &[Arc<dyn NativeCommands>]) -> impl Iterator<Item = &Note> {
    steps(commands).map(|step| &step.note)
}

fn steps(commands: &[Arc<dyn NativeCommands>]) -> impl Iterator<Item = &Step> {
    commands.iter().flat_map(|it| &ours::<WgpuCommands>(&**it).steps)
}

impl Measurement for BatchTimes {
    fn finish(self: Box<Self>, ended: bool) -> Vec<Option<u64>> {
        let read = |pair: Result<usize, Untimed>, ran_beneath| -> Reading {
            let number =
                pair.and_then(|it| if ended { Ok(it) } else { Err(Untimed::Unfinished) })?;
            // SAFETY: the batch has ended.
            unsafe { self.lease.read(number, ran_beneath) }
        };
        let timed = self.pairs.iter().zip(steps(&self.commands));
        let readings = Vec::from_iter(timed.map(|(&pair, step)| read(pair, step.runs_beneath())));
        let written = readings.iter().flatten().map(|ticks| ticks[1]).rfind(|&ticks| ticks != 0);
        let mut durations = Vec::new();
        for (journal, entry) in &self.entries {
            journal.sample_clock(|| native::calibrate(&self.gpu.raw), entry, written);
            let commands = notes(&self.commands).zip(readings.iter().copied());
            durations = journal.finish(
                entry,
                commands,
                ended.then(|| read(self.span, false)),
                &self.labels,
            );
        }
        durations
    }
}
