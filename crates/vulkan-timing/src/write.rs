//! Writes a submission and its times to the recording.

use std::sync::atomic::Ordering::Relaxed;

use gpulap_producer::SubmissionWriter;
use gpulap_trace::host::now_ns;
use gpulap_trace::record::{Clock, Flags, Untimed};
use gpulap_trace::write::{self, Command, DispatchShape, ShapeRef};

use crate::calibrate::TruncatedClock;
use crate::in_flight::InFlight;
use crate::log::{LoggedCommand, Step, Work};
use crate::readback::reading;
use crate::run::Run;
use crate::{TimedQueue, Timer};

/// What the device measured in one run.
#[derive(Default)]
pub(crate) struct Times {
    lost: Option<Untimed>,
    readings: Vec<u64>,
    timestamps: Vec<u64>,
    statistics: Vec<u64>,
}

impl Timer {
    /// Returns the times of each of its runs.
    pub(crate) fn write_submission(
        &self,
        queue: &TimedQueue,
        pending: &InFlight,
        labels: &[String],
        finished: bool,
    ) -> Vec<Times> {
        let read = |run| {
            if finished {
                self.read_times(pending, run)
            } else {
                Times { lost: Some(Untimed::Unfinished), ..Times::default() }
            }
        };
        let times: Vec<Times> = pending.runs.iter().map(read).collect();
        let span = finished.then(|| pending.span(&self.gpu)).flatten();
        let submission = write::Submission {
            queue: queue.index,
            number: pending.number,
            submitted_ns: pending.submitted_ns,
            collected_ns: now_ns(),
            unfinished: !finished,
            span_ticks: span,
        };

        let bracket = [submission.submitted_ns, submission.collected_ns];
        if let Some(sampler) = pending.clock.as_ref().filter(|_| finished) {
            sampler.write(self, bracket);
        }
        let timestamp = times.iter().find_map(|times| times.timestamps.first().copied());
        if let Some(ticks) = span.map(|[start, _]| start).or(timestamp) {
            self.calibration.offer_timestamp(self, queue.family, ticks, bracket);
        }
        let mut earliest_ticks = self.truncated_clock.map(|clock| {
            clock.ticks_at(pending.submitted_ns).max(queue.last_end_ticks.load(Relaxed))
        });
        let ended_ns = pending.seen_ns.unwrap_or(submission.collected_ns);
        self.producer.write_submission(submission, labels, ended_ns, |writer| {
            let mut runs = pending.runs.iter().zip(&times);
            while write_run(writer, &mut runs, &mut earliest_ticks) {}
            queue.last_end_ticks.store(earliest_ticks.unwrap_or(0), Relaxed);
        });
        times
    }

    fn read_times(&self, pending: &InFlight, run: &Run) -> Times {
        let concurrent = run.shared.as_ref().is_some_and(|shared| shared.concurrent.load(Relaxed));
        if let Some(reason) = run.lost.or(concurrent.then_some(Untimed::Concurrent)) {
            return Times { lost: Some(reason), ..Times::default() };
        }
        let results = |copy, queries| pending.readback.results(&self.gpu, copy, queries);
        Times {
            lost: None,
            readings: match &run.log.resolved {
                Some(readings) => run.log.staging.read(readings),
                None => pending.readback.read(&run.readings),
            },
            timestamps: results(&run.timestamps, &run.log.timestamps),
            statistics: results(&run.statistics, &run.log.statistics),
        }
    }
}

/// Writes the next run, with those that it calls. Returns whether there was one.
///
/// With a truncated shader clock, `earliest_ticks` is the earliest that its next kernel can begin.
fn write_run<'a>(
    writer: &mut SubmissionWriter<'_>,
    runs: &mut impl Iterator<Item = (&'a Run, &'a Times)>,
    earliest_ticks: &mut Option<u64>,
) -> bool {
    let Some((run, times)) = runs.next() else { return false };
    for step in &run.log.list.steps {
        match step {
            Step::Command(logged) => {
                let mut command = command(run, logged, times);
                if let (Some(earliest), Ok(Clock::Shader)) =
                    (earliest_ticks.as_mut(), command.flags.clock)
                {
                    let [start, end] = command.ticks;
                    let widened = TruncatedClock::widen(start, *earliest);
                    *earliest = widened.wrapping_add(end.wrapping_sub(start));
                    command.ticks = [widened, *earliest];
                }
                writer.command(command);
            }
            Step::OpenLabel(text) => writer.batches.open_label(run.log.list.bytes(text)),
            Step::CloseLabel => writer.batches.close_label(),
            Step::Gap(gap) => {
                if gap.barrier {
                    writer.barrier();
                }
                if gap.other_work {
                    writer.other_work();
                }
            }
            Step::Call => _ = write_run(writer, runs, earliest_ticks),
        }
    }
    true
}

pub(crate) fn command<'a>(run: &'a Run, logged: &LoggedCommand, times: &Times) -> Command<'a> {
    let location = logged.locations[0];
    let measured = logged.flags.clock.and_then(|clock| match (times.lost, clock) {
        (Some(reason), _) => Err(reason),
        (None, Clock::Timestamp | Clock::Driver) => {
            Ok(logged.locations.map(|query| times.timestamps[query as usize]))
        }
        (None, Clock::Shader) => {
            reading(&times.readings, location).and_then(|slot| slot.ticks()).ok_or(Untimed::Empty)
        }
    });
    let shape = match &logged.work {
        &Work::Transfer { operation, bytes } => ShapeRef::Transfer { operation, bytes },
        Work::Dispatch { kernel, grid, constants } => {
            let mut shape = DispatchShape::new(*kernel, grid.groups());
            if shape.indirect && logged.flags.clock == Ok(Clock::Shader) {
                shape.groups =
                    reading(&times.readings, location + 1).and_then(|slot| slot.groups());
            }
            shape.constants = run.log.list.bytes(constants);
            shape.repeats = logged.repeats;
            shape.into()
        }
    };
    let flags = Flags { clock: measured.and(logged.flags.clock), ..logged.flags };
    let invocations = logged.invocations.and_then(|query| times.statistics.get(query as usize));
    Command {
        shape,
        flags,
        ticks: measured.unwrap_or_default(),
        invocations: invocations.copied(),
        stack: logged.stack,
    }
}
