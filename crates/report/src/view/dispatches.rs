//! Every execution of a kernel, written as it is read.

use std::rc::Rc;

use gpulap_trace::read::{Action, Execution, QueueEntry, Work};
use gpulap_trace::record::{Families, Process};

use super::constants::{all_words, push_constants};
use super::kernel_facts::{KernelFacts, axis, extent, once_each, triple};
use super::label_tree::{LabelTree, Step};
use super::{Job, if_empty, missing_family, no_dispatch};
use crate::output::text::hex;
use crate::output::{Cell, Column};
use crate::stacks::{CallTree, Site, caller_columns};
use crate::summary::{Methods, Survey, reason_name};
use crate::{Error, Summary};

struct Row<'a> {
    process: &'a Process,
    queue: &'a QueueEntry,
    name: &'a str,
    facts: &'a KernelFacts,
    execution: Execution,
    groups: Option<[u32; 3]>,
    indirect: bool,
    constants: Vec<u8>,
    invocations: Option<u64>,
    label: Option<Rc<str>>,
    site: Option<Site>,
}

impl AsRef<Option<Site>> for Row<'_> {
    fn as_ref(&self) -> &Option<Site> {
        &self.site
    }
}

pub(super) fn write(job: Job<'_>) -> Result<Summary, Error> {
    let recording = job.recording;
    let request = job.request;
    let picked = job.picked_kernels();
    let facts = once_each(recording, |it| &it.record, |it| Rc::new(KernelFacts::of(it)));
    // In JSON, `dispatches` is their count.
    let mut listing = job.list(columns(recording.streams.len() > 1), None)?;
    let mut labels = LabelTree::new(recording.queues.len());
    let tree = CallTree::of(recording);
    let mut any = false;
    let on_work = |work: &Work| {
        let queue = &recording.queues[work.queue];
        labels.walk(work, |step| match step {
            Step::Run { position, execution: &execution, path } => match execution.action {
                Action::Dispatch(kernel) if picked[kernel] => {
                    any = true;
                    let shape = work.shape(&execution);
                    listing.offer(|| Row {
                        process: &recording.streams[queue.stream].process,
                        queue,
                        name: &recording.kernels[kernel].name,
                        facts: &facts[kernel],
                        execution,
                        groups: triple(&shape.groups),
                        indirect: shape.indirect,
                        constants: shape.constants.clone(),
                        invocations: work.invocations(position),
                        label: (path.depth > 0).then(|| Rc::clone(&path.text)),
                        site: tree.site(tree.site_id(tree.node(execution.stack))),
                    })
                }
                _ => Ok(()),
            },
            Step::Open(_) | Step::Close => Ok(()),
        })
    };
    let mut summary = Survey::new(recording, &tree).run(on_work, |_| {})?;
    summary.warnings.extend(labels.overflow());
    summary.warnings.extend(missing_family(recording, Families::DISPATCH, "dispatches"));
    let footnotes = if_empty(!any, &no_dispatch(request, &summary));
    listing.finish([], &footnotes, summary)
}

fn columns<'a>(several_processes: bool) -> Vec<Column<Row<'a>>> {
    type Of<'a> = Column<Row<'a>>;
    let pid = Of::field("pid", |row| Cell::Id(row.process.pid.into()));
    let mut columns = vec![
        if several_processes { pid.shown("Process") } else { pid },
        Of::field("device", |row| Cell::Id(row.queue.record.device.into())),
        Of::field("queue", |row| Cell::Id(row.queue.record.index.into())).shown("Queue"),
        Of::field("kernel", |row| Cell::text(row.name)).shown("Kernel").names(),
        Of::field("start_ns", |row| {
            row.execution.time.ok().map(|t| Cell::Moment(t.start_ns)).into()
        })
        .shown("Start"),
        Of::field("duration_ns", |row| row.execution.duration_ns().ok().map(Cell::Time).into())
            .shown("Duration"),
        Of::field("groups_x", |row| axis(row.groups, 0)),
        Of::field("groups_y", |row| axis(row.groups, 1)),
        Of::field("groups_z", |row| axis(row.groups, 2)),
        Of::table("Groups", |row| extent(row.groups)),
        Of::field("id", |row| Cell::text(&row.facts.id)),
        Of::field("indirect", |row| Cell::Flag(row.indirect)),
        Of::field("workgroup_x", |row| axis(row.facts.workgroup_size, 0)),
        Of::field("workgroup_y", |row| axis(row.facts.workgroup_size, 1)),
        Of::field("workgroup_z", |row| axis(row.facts.workgroup_size, 2)),
        Of::field("specialization", |row| Cell::Pairs(&row.facts.specialization)),
        Of::field("push_constants", |row| Cell::text(hex(&row.constants))),
        Of::field("timing", |row| {
            let Execution { time, flags, .. } = row.execution;
            time.ok().and(Methods::of(flags).name()).map(Cell::text).into()
        }),
        Of::field("untimed_reason", |row| {
            row.execution.time.err().map(reason_name).map(Cell::text).into()
        })
        .shown("Untimed")
        .spare(),
        Of::field("repeats", |row| Cell::Count(row.execution.repeats.into())),
        Of::field("sampled", |row| Cell::Flag(row.execution.flags.sampled)),
        Of::field("after_barrier", |row| Cell::Flag(row.execution.flags.after_barrier)),
        Of::field("invocations", |row| row.invocations.map(Cell::Count).into())
            .shown("Invocations")
            .spare(),
        Of::field("submission", |row| Cell::Id(row.execution.submission))
            .shown("Submission")
            .spare(),
        Of::field("submitted_ns", |row| row.execution.submitted_ns.map(Cell::Moment).into()),
        Of::field("label", |row| row.label.as_deref().map(Cell::text).into())
            .shown("Label")
            .names()
            .spare(),
        Of::table("Workgroup", |row| extent(row.facts.workgroup_size)).spare(),
        Of::table("Constants", |row| {
            Cell::text(all_words(&push_constants(&row.constants, &row.facts.declared_constants)))
        })
        .names()
        .spare(),
        Of::field("host", |row| Cell::text(&row.process.host)),
        Of::field("rank", |row| super::ranks::cell(row.process)).shown("Rank").spare(),
        Of::table("Launched from", |row| {
            row.site.as_ref().map(|site| Cell::text(site.caller.label())).into()
        })
        .places()
        .spare(),
    ];
    columns.extend(caller_columns());
    columns
}
