//! The timeline as a trace in Perfetto's own format, written as it is read.

mod calls;
mod queue;
mod schema;
mod strings;
mod track_pool;
mod tracks;
mod wire;
mod writer;

use std::io::{self, Write};

use gpulap_trace::read::{Recording, StackId, Work};
use gpulap_trace::record::Families;

use self::queue::Queue;
use self::strings::Text;
use self::tracks::Tracks;
use self::writer::{Row, Slice, Value, Writer};
use crate::Summary;
use crate::stacks::CallTree;
use crate::summary::Survey;
use crate::view::label_tree::LabelTree;
use crate::view::missing_family;

/// Writes all of `recording`. The caller should show the summary's warnings.
pub fn write(recording: &Recording, out: &mut dyn Write) -> io::Result<Summary> {
    let mut writer = Writer::new(out);
    let tracks = Tracks::declare(recording, &mut writer);
    let stacks = CallTree::of(recording);
    // First, so that an arrow begins before it ends even if both happen at the same time.
    calls::write(recording, &stacks, &tracks, &mut writer)?;

    let mut queues: Vec<_> =
        tracks.queues.iter().map(|&track| Queue::new(track, &stacks)).collect();
    let mut labels = LabelTree::new(queues.len());
    let on_work = |work: &Work| queues[work.queue].add(recording, work, &mut labels, &mut writer);
    let mut summary = Survey::new(recording, &stacks).run(on_work, |_| {})?;
    queues.into_iter().try_for_each(|queue| queue.finish(&labels, &mut writer))?;

    summary.warnings.extend(missing_family(recording, Families::DISPATCH, "dispatches"));
    summary.warnings.extend(labels.overflow().into_iter().chain(writer.losses()));
    // The warnings go into the trace too, since it is shared without the command's messages.
    if let Some(&process) = tracks.processes.first() {
        let mut row = Row::new(process, "Warnings");
        let at_ns = recording.window().from_ns;
        for warning in &summary.warnings {
            writer.instant(&mut row, at_ns.unwrap_or(0), Slice::plain("warning", warning))?;
        }
    }
    summary.warnings.extend(writer.finish()?);
    Ok(summary)
}

/// Names the arrow from a submit to its work.
fn flow_id(recording: &Recording, queue: usize, submission: u64) -> u64 {
    submission.wrapping_mul(recording.queues.len() as u64).wrapping_add(queue as u64)
}

/// The values of the arguments `caller` and `stack`.
#[inline]
fn stack_values(tree: &CallTree, stack: Option<StackId>) -> [Option<Value<'_>>; 2] {
    let node = tree.node(stack);
    let caller = tree.site_id(node).and(node).map(|node| Text::Caller(tree, node));
    [caller.map(Value::Text), node.map(|node| Value::Text(Text::Stack(tree, node)))]
}
