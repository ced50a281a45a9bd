//! What ran on one queue: its commands, the labels around them, and whole submissions.

use std::io;

use gpulap_trace::clock::Interval;
use gpulap_trace::read::{Action, Execution, Recording, Work};

use super::strings::Text;
use super::writer::{Flow, Row, Slice, Value, Writer};
use super::{flow_id, stack_values};
use crate::stacks::CallTree;
use crate::summary::action_name;
use crate::view::kernel_facts::triple;
use crate::view::label_tree::{LabelTree, Step};

/// One opening of a label, and the time that its work covers so far.
struct Region {
    path: usize,
    extent: Option<Interval>,
}

impl Region {
    fn cover(&mut self, time: Option<Interval>) {
        self.extent = self.extent.into_iter().chain(time).reduce(Interval::hull);
    }
}

pub(super) struct Queue<'a> {
    stacks: &'a CallTree,
    track: u64,
    commands: Row,
    untimed: Row,
    submissions: Row,
    /// By depth. A label's extent is known only after those inside it, and Perfetto could not tell
    /// on one track which of two that begin together is the outer.
    labels: Vec<Row>,
    /// Outermost first.
    open: Vec<Region>,
    /// Each with its depth, until it is written.
    closed: Vec<(usize, Region)>,
    /// The last submission that has its arrow.
    linked: Option<u64>,
    /// Where the last timed command ended.
    reached_ns: i64,
}

impl<'a> Queue<'a> {
    pub(super) fn new(track: u64, stacks: &'a CallTree) -> Self {
        Self {
            stacks,
            track,
            commands: Row::new(track, "Work"),
            untimed: Row::new(track, "Work, untimed"),
            submissions: Row::new(track, "Submissions"),
            labels: Vec::new(),
            open: Vec::new(),
            closed: Vec::new(),
            linked: None,
            reached_ns: 0,
        }
    }

    pub(super) fn add(
        &mut self,
        recording: &Recording,
        work: &Work,
        tree: &mut LabelTree,
        writer: &mut Writer<'_>,
    ) -> io::Result<()> {
        if let Some(span) = work.span {
            let arguments = &[("submission", Some(Value::Number(work.submission)))];
            let slice = Slice { arguments, ..Slice::plain("submission", "submission") };
            writer.slice(&mut self.submissions, span, slice)?;
        }
        tree.walk(work, |step| {
            match step {
                Step::Open(path) => self.open.push(Region { path, extent: None }),
                Step::Close => self.close(),
                Step::Run { position, execution, .. } => {
                    self.command(recording, work, position, execution, writer)?;
                }
            }
            io::Result::Ok(())
        })?;
        self.write_labels(tree, writer)
    }

    /// Closes the labels that the program left open.
    pub(super) fn finish(mut self, tree: &LabelTree, writer: &mut Writer<'_>) -> io::Result<()> {
        (0..self.open.len()).for_each(|_| self.close());
        self.write_labels(tree, writer)
    }

    fn command(
        &mut self,
        recording: &Recording,
        work: &Work,
        position: usize,
        execution: &Execution,
        writer: &mut Writer<'_>,
    ) -> io::Result<()> {
        let (category, id) = match execution.action {
            Action::Dispatch(kernel) => ("dispatch", Some(recording.kernels[kernel].record.id)),
            Action::Transfer(_) => ("transfer", None),
            Action::Unknown => ("unknown", None),
        };
        let shape = work.shape(execution);
        let submission = execution.submission;
        let constants = Some(&shape.constants[..]).filter(|bytes| !bytes.is_empty());
        let [caller, stack] = stack_values(self.stacks, execution.stack);
        let arguments = &[
            ("id", id.map(Text::Id).map(Value::Text)),
            ("groups", triple(&shape.groups).map(Text::Grid).map(Value::Text)),
            ("push_constants", constants.map(Text::Hex).map(Value::Text)),
            ("bytes", (shape.bytes > 0).then_some(Value::Number(shape.bytes))),
            ("repeats", (execution.repeats > 1).then_some(Value::Number(execution.repeats.into()))),
            ("invocations", work.invocations(position).map(Value::Number)),
            ("submission", Some(Value::Number(submission))),
            ("caller", caller),
            ("stack", stack),
        ];
        let name = action_name(recording, execution.action);
        let Ok(time) = execution.time else {
            let slice = Slice { category: "untimed", name, arguments, flow: None };
            return writer.instant(
                &mut self.untimed,
                self.reached_ns.max(execution.submitted_ns.unwrap_or(0)),
                slice,
            );
        };
        self.reached_ns = time.end_ns;
        self.open.last_mut().into_iter().for_each(|region| region.cover(Some(time)));
        let is_first = self.linked.replace(submission) != Some(submission);
        let flow = is_first.then(|| Flow::To(flow_id(recording, work.queue, submission)));
        writer.slice(&mut self.commands, time, Slice { category, name, arguments, flow })
    }

    fn close(&mut self) {
        let Some(region) = self.open.pop() else { return };
        self.open.last_mut().into_iter().for_each(|outer| outer.cover(region.extent));
        self.closed.push((self.open.len(), region));
    }

    fn write_labels(&mut self, tree: &LabelTree, writer: &mut Writer<'_>) -> io::Result<()> {
        for (depth, Region { path, extent }) in self.closed.drain(..) {
            let Some(extent) = extent else { continue };
            let row = |depth| Row::new(self.track, format!("Labels {}", depth + 1));
            self.labels.extend((self.labels.len()..=depth).map(row));
            let slice = Slice::plain("label", tree.paths[path].name());
            writer.slice(&mut self.labels[depth], extent, slice)?;
        }
        Ok(())
    }
}
