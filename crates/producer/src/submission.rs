//! Builds the records of submissions that have ended.

use std::mem;

use gpulap_trace::record::{Submit, Untimed};
use gpulap_trace::write::{BatchWriter, Command, Submission};

use crate::Producer;

/// Takes the contents of one submission in order, and marks each command with what precedes it.
pub struct SubmissionWriter<'a> {
    /// Takes the labels.
    pub batches: BatchWriter<'a>,
    after_barrier: bool,
    after_other_work: bool,
    has_commands: bool,
}

impl SubmissionWriter<'_> {
    /// Adds a command.
    #[inline]
    pub fn command(&mut self, mut command: Command<'_>) {
        command.flags.after_barrier |= mem::take(&mut self.after_barrier);
        command.flags.after_other_work |= mem::take(&mut self.after_other_work);
        self.has_commands = true;
        self.batches.command(&command);
    }

    /// Notes a barrier of the program's.
    pub fn barrier(&mut self) {
        self.after_barrier = true;
    }

    /// Notes work that takes time but is not recorded, so that its time is not reported as idle.
    pub fn other_work(&mut self) {
        self.after_other_work = true;
    }
}

/// A command that was a submission by itself, as on a CUDA stream or an HSA queue.
pub struct StreamedCommand<'a> {
    /// The number of its submission.
    pub number: u64,
    /// When it was submitted or, if that is unknown, when it began.
    pub at_ns: u64,
    /// What it did.
    pub command: Command<'a>,
}

impl StreamedCommand<'_> {
    fn is_unfinished(&self) -> bool {
        self.command.flags.clock == Err(Untimed::Unfinished)
    }
}

impl Producer {
    /// Writes the host's record of a submit call. Its kernels may be listed more than once.
    pub fn write_submit(&self, mut submit: Submit) {
        submit.kernels.sort_unstable();
        submit.kernels.dedup();
        self.sink.host(&submit);
    }

    /// Writes a submission that had ended by the host time `ended_ns`, inside the queue's `labels`.
    /// `write` adds its contents, and is not called if the stream keeps nothing.
    pub fn write_submission(
        &self,
        submission: Submission,
        labels: &[String],
        ended_ns: u64,
        write: impl FnOnce(&mut SubmissionWriter<'_>),
    ) {
        self.sink.queues(|encoder| {
            for label in labels {
                encoder.open_label(submission.queue, label.as_bytes());
            }
            let mut writer = SubmissionWriter {
                batches: encoder.submission(submission),
                after_barrier: false,
                after_other_work: false,
                has_commands: false,
            };
            write(&mut writer);
            if writer.after_other_work || !writer.has_commands {
                writer.batches.end_with_other_work(ended_ns);
            }
            drop(writer);
            for _ in labels {
                encoder.close_label(submission.queue);
            }
        });
    }

    /// Writes commands of one queue that were collected together.
    ///
    /// `write_labels` may open and close labels before the command at each position.
    pub fn write_streamed(
        &self,
        queue: u32,
        collected_ns: u64,
        commands: &[StreamedCommand<'_>],
        has_submit_times: bool,
        mut write_labels: impl FnMut(usize, &mut BatchWriter<'_>),
    ) {
        let mut positions = 0..;
        self.sink.queues(|encoder| {
            // A batch is finished or not, and kept or not, as a whole.
            let schedule = encoder.schedule();
            let kind = |it: &StreamedCommand<'_>| (it.is_unfinished(), schedule.contains(it.at_ns));
            for run in commands.chunk_by(|a, b| kind(a) == kind(b)) {
                let mut batches = encoder.submission(Submission {
                    queue,
                    number: run[0].number,
                    submitted_ns: run[0].at_ns,
                    collected_ns,
                    unfinished: run[0].is_unfinished(),
                    span_ticks: None,
                });
                for (streamed, position) in run.iter().zip(&mut positions) {
                    write_labels(position, &mut batches);
                    let submitted_ns = has_submit_times.then_some(streamed.at_ns);
                    batches.submitted(streamed.number, submitted_ns, &streamed.command);
                }
            }
        });
    }
}
