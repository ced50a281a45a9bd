//! Overwrites parts of a capture's memory, runs the baseline, and sees whether that mattered.

use std::ops::Range;

use gpulap::{Buffer, Result};

use crate::blob::windows;
use crate::buffers::commands;
use crate::built_in::{PatternTask, Patterns};
use crate::check::reference::Reference;
use crate::runner::Runner;

/// Ranges that do not overlap, each with its memory, in order.
pub(super) type Places = [(usize, Range<u64>)];

/// What places that were stamped with a pattern should hold after a run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Then {
    Untouched,
    /// The baseline's usual outputs.
    Overwritten,
}

/// A baseline that gives the same bytes this many times is taken to always do so.
const REPEATS: usize = 3;

pub(super) struct Disturber<'r, 'a> {
    reference: &'r Reference<'a>,
    runner: &'r mut Runner<'a>,
    /// Present if outputs can be compared exactly, which is far faster.
    on_device: Option<OnDevice>,
}

struct OnDevice {
    patterns: Patterns,
    before: Vec<Buffer>,
    after: Vec<Buffer>,
}

impl<'r, 'a> Disturber<'r, 'a> {
    pub fn new(reference: &'r Reference<'a>, runner: &'r mut Runner<'a>) -> Result<Self> {
        let mut disturber = Self { reference, runner, on_device: None };
        let memories = reference.workload.captured.iter().flat_map(|it| &it.manifest.memory);
        // A variable is not in a buffer of ours.
        let mut outputs = memories.zip(reference.outputs()).zip(&reference.given.inputs.memories);
        if outputs
            .any(|((it, after), before)| it.global.is_some() && !after.shares(before, 0..it.bytes))
        {
            return Ok(disturber);
        }
        let runner = &mut *disturber.runner;
        let after = copy_of_memories(runner)?;
        runner.buffers.load(&reference.given.inputs)?;
        let before = copy_of_memories(runner)?;
        disturber.on_device =
            Some(OnDevice { patterns: Patterns::new(runner.device())?, before, after });
        for _ in 0..REPEATS {
            if disturber.is_harmless(&[], 0, Then::Untouched)? != Some(true) {
                disturber.on_device = None;
                break;
            }
        }
        Ok(disturber)
    }

    /// Whether the baseline's outputs are the same if these places hold `pattern`, and it leaves
    /// the places as expected. Returns `None` if it crashes or hangs.
    pub fn is_harmless(
        &mut self,
        places: &Places,
        pattern: u64,
        then: Then,
    ) -> Result<Option<bool>> {
        let step = format!("with {pattern:#x} in {places:?}");
        if self.runner.has_faulted(self.reference.baseline, &step) {
            return Ok(None);
        }
        match &self.on_device {
            Some(it) => it.is_harmless(self.reference, self.runner, places, pattern, then, &step),
            None => self.is_harmless_within_tolerance(places, pattern, then, &step),
        }
        .map(Some)
    }

    fn is_harmless_within_tolerance(
        &mut self,
        places: &Places,
        pattern: u64,
        then: Then,
        step: &str,
    ) -> Result<bool> {
        let mut inputs = self.reference.given.inputs.clone();
        let bytes = pattern.to_le_bytes();
        for (memory, range) in places {
            let blob = &mut inputs.memories[*memory];
            if bytes == [bytes[0]; 8] {
                blob.fill(range.clone(), bytes[0])?;
                continue;
            }
            for window in windows(range.clone()) {
                blob.write(window.start, &Vec::from_iter(window.map(|at| bytes[at as usize % 8])))?;
            }
        }
        let Some(run) = self.reference.try_baseline(self.runner, &inputs, step)? else {
            return Ok(false);
        };
        if then == Then::Overwritten {
            let comparison =
                self.reference.compare(self.runner, &self.reference.given, &run.outputs)?;
            return Ok(comparison.mismatches.is_empty());
        }
        for (memory, range) in places {
            if inputs.memories[*memory]
                .changed_extent(&run.outputs[*memory], range.clone())?
                .is_some()
            {
                return Ok(false);
            }
        }
        self.reference.is_unaffected_by(self.runner, &inputs, &run.outputs)
    }
}

impl OnDevice {
    fn is_harmless(
        &self,
        reference: &Reference<'_>,
        runner: &mut Runner<'_>,
        places: &Places,
        pattern: u64,
        then: Then,
        step: &str,
    ) -> Result<bool> {
        let baseline = reference.baseline;
        let patterns = &self.patterns;
        runner.buffers.forget_written(baseline);
        let memories = runner.buffers.memories()?;
        let mut commands = commands(&runner.buffers.queue);
        commands.fill(&patterns.flag, 0_u32)?;
        self.before.iter().zip(&memories).try_for_each(|(from, to)| commands.copy(from, to))?;
        for (memory, range) in places {
            patterns.record(
                &mut commands,
                &memories[*memory].slice(range.clone())?,
                PatternTask::Stamp(pattern),
            )?;
        }
        commands.barrier();
        runner.buffers.set_variables(&mut commands, baseline)?;
        runner.buffers.dispatch(&mut commands, baseline, &reference.given.inputs, 0)?;
        commands.barrier();
        for (position, (found, expected)) in memories.iter().zip(&self.after).enumerate() {
            let stamped = places.iter().filter(|it| it.0 == position && then == Then::Untouched);
            let stamped = stamped.map(|it| it.1.clone());
            let mut start = 0;
            for range in stamped.chain(Some(found.bytes()..found.bytes())) {
                if start < range.start {
                    let task = PatternTask::Compare(&expected.slice(start..range.start)?);
                    patterns.record(&mut commands, &found.slice(start..range.start)?, task)?;
                }
                start = range.end;
                if !range.is_empty() {
                    patterns.record(
                        &mut commands,
                        &found.slice(range)?,
                        PatternTask::Verify(pattern),
                    )?;
                }
            }
        }
        runner.with_timeout(reference.timeout, |runner| runner.finish(baseline, commands, step))?;
        Ok(runner.buffers.queue.read::<u32>(&patterns.flag)? == [0])
    }
}

fn copy_of_memories(runner: &Runner<'_>) -> Result<Vec<Buffer>> {
    let copy = |memory: Buffer| {
        let copy = runner.device().buffer(memory.bytes())?;
        runner.buffers.queue.copy(&memory, &copy).submit().map(|_| copy)
    };
    runner.buffers.memories()?.into_iter().map(copy).collect()
}
