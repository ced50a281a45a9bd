//! Records the batches that are timed.

use std::num::NonZeroU32;

use gpulap::Result;

use super::schedule::Schedule;
use super::variables::Variables;
use crate::bandwidth::Evictor;
use crate::buffers::{DeviceBuffers, Originals};
use crate::inputs::Inputs;
use crate::stopwatch::{Stopwatch, TimedCommands};
use crate::variant::Fitted;

/// What the batches of all variants have in common.
pub(super) struct Batches<'a> {
    pub stopwatch: &'a Stopwatch<'a>,
    pub schedule: &'a Schedule,
    pub inputs: &'a Inputs,
    pub originals: &'a Originals,
    /// Empties the cache before each span, in the modes that do.
    pub evictor: Option<&'a Evictor>,
}

impl Batches<'_> {
    /// Subtracts a dispatch's share of the timestamps' overhead. On a noisy device the overhead may
    /// be overestimated, so at least a quarter of the time is kept.
    pub fn corrected(&self, ns: f64, overhead_ns: f64) -> f64 {
        let share = self.schedule.spans().count() as f64 / f64::from(self.schedule.batch);
        (ns - overhead_ns * share).max(ns / 4.0)
    }

    /// Records one batch. Memory is restored before each span, and barriers separate dispatches.
    pub fn record(
        &self,
        buffers: &DeviceBuffers<'_>,
        fitted: &Fitted,
        variables: &Variables,
    ) -> Result<TimedCommands> {
        let schedule = self.schedule;
        self.stopwatch.record(&fitted.variant.name, schedule.batch, |recorder| {
            for length in schedule.spans() {
                buffers.restore(&mut recorder.commands, self.originals)?;
                variables.restore(&mut recorder.commands)?;
                buffers.set_variables(&mut recorder.commands, fitted)?;
                if let Some(evictor) = self.evictor {
                    evictor.evict(&mut recorder.commands)?;
                }
                recorder.span(|commands| {
                    if schedule.max_copies() == 1 {
                        commands.set_batch(NonZeroU32::new(length).unwrap_or(NonZeroU32::MIN));
                        buffers.dispatch(commands, fitted, self.inputs, 0)?;
                        commands.set_batch(NonZeroU32::MIN);
                        return Ok(());
                    }
                    for number in 0..length {
                        if number > 0 {
                            commands.barrier();
                        }
                        buffers.dispatch(commands, fitted, self.inputs, number.into())?;
                    }
                    Ok(())
                })?;
            }
            Ok(())
        })
    }
}
