//! Submissions whose caller knows when they end, and that therefore need no signal or collector.

use gpulap_trace::record::Clock;
use gpulap_trace::write::Command;

use crate::calibrate::elapsed;
use crate::in_flight::InFlight;
use crate::log::{Step, Work};
use crate::write::command;
use crate::{TimedQueue, Timer};

/// A submission that has been made, and must be [completed](Timer::complete).
pub struct Detached(pub(crate) Box<InFlight>);

impl Timer {
    /// Writes a submission to `queue`, inside these labels. If it has not `ended`, it is abandoned.
    ///
    /// Returns the nanoseconds that each of its dispatches took, where that is known. They are in
    /// order if it runs no secondaries. A queue's submissions are to be completed in order.
    pub fn complete(
        &self,
        queue: &TimedQueue,
        Detached(pending): Detached,
        labels: &[String],
        ended: bool,
    ) -> Vec<Option<u64>> {
        let times = self.write_submission(queue, &pending, labels, ended);
        self.calibration.sample_driver_if_due(self, true);

        let shader_tick_ns = self.shader_tick_ns();
        let mut durations = Vec::new();
        for (run, times) in pending.runs.iter().zip(&times) {
            let end = durations.len() + run.log.dispatches as usize;
            durations.extend(run.log.list.steps.iter().filter_map(|step| match step {
                Step::Command(logged) if matches!(logged.work, Work::Dispatch { .. }) => {
                    let total = self.duration(&command(run, logged, times), queue, shader_tick_ns);
                    Some(total.map(|ns| ns / u64::from(logged.repeats)))
                }
                _ => None,
            }));
            // Dispatches are only counted while their family is not recorded.
            durations.resize(end, None);
        }
        if !ended {
            // The device may still write to the submission's memory.
            self.abandoned.lock().push(*pending);
        }
        durations
    }

    fn shader_tick_ns(&self) -> Option<f64> {
        match self.truncated_clock {
            Some(_) => Some(self.tick_ns()),
            None => self.calibration.shader_rate.lock().tick_ns(),
        }
    }

    fn duration(
        &self,
        command: &Command<'_>,
        queue: &TimedQueue,
        shader_tick_ns: Option<f64>,
    ) -> Option<u64> {
        let (bits, tick_ns) = match command.flags.clock.ok()? {
            Clock::Shader => (u64::BITS, shader_tick_ns?),
            // That is what a timestamp reads if it was never written.
            Clock::Timestamp if command.ticks.contains(&0) => return None,
            Clock::Timestamp | Clock::Driver => (self.timestamp_bits(queue.family), self.tick_ns()),
        };
        Some((elapsed(command.ticks, bits)? as f64 * tick_ns).round() as u64)
    }
}
