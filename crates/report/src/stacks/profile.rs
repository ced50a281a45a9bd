//! GPU time by stack and kernel, as the view of stacks, the flame graph and the exports have it.

use std::cmp::Reverse;
use std::io;

use foldhash::HashMap;
use gpulap_trace::options::KernelFilter;
use gpulap_trace::read::{Action, Recording, Work};
use gpulap_trace::record::{Families, Operation};

use super::{CallTree, Entry, Ledger, NodeId};
use crate::Summary;
use crate::summary::{Survey, operation_name};
use crate::view::{missing_family, picked_kernels};

/// What a stack launched: the kernels of one name, or the transfers of one kind.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Leaf<'a> {
    pub(crate) name: &'a str,
    pub(crate) is_transfer: bool,
    is_picked: bool,
}

impl Leaf<'_> {
    /// Its name among frames, where a copy must not pass for a kernel named `copy`.
    pub(crate) fn label(&self) -> String {
        if self.is_transfer { format!("[{}]", self.name) } else { self.name.into() }
    }
}

pub(crate) struct Profile<'a> {
    pub(crate) tree: CallTree,
    pub(crate) leaves: Vec<Leaf<'a>>,
    /// Costliest first. Each one's row is a position in `leaves`.
    pub(crate) entries: Vec<Entry<NodeId>>,
    /// The time of all commands, including those that the filter leaves out.
    pub(crate) all_ns: u64,
}

impl<'a> Profile<'a> {
    /// With a filter, only the kernels that match it have entries, and transfers have none.
    pub(crate) fn of(
        recording: &'a Recording,
        filter: Option<&KernelFilter>,
    ) -> io::Result<(Self, Summary)> {
        let tree = CallTree::of(recording);
        let mut leaves = Vec::new();
        let mut rows = HashMap::default();
        let mut row_of = |leaf| {
            *rows.entry(leaf).or_insert_with(|| {
                leaves.push(leaf);
                leaves.len() - 1
            })
        };
        let kernels = recording.kernels.iter().zip(picked_kernels(recording, filter));
        let kernel_rows = Vec::from_iter(kernels.map(|(kernel, is_picked)| {
            (row_of(Leaf { name: &kernel.name, is_transfer: false, is_picked }), is_picked)
        }));
        let mut transfer_row = |operation: Operation| {
            let is_picked = filter.is_none();
            (
                row_of(Leaf { name: operation_name(operation), is_transfer: true, is_picked }),
                is_picked,
            )
        };

        let mut ledger = Ledger::new();
        let on_work = |work: &Work| {
            for execution in &work.executions {
                let (row, is_picked) = match execution.action {
                    Action::Dispatch(kernel) => kernel_rows[kernel],
                    Action::Transfer(operation) => transfer_row(operation),
                    Action::Unknown => continue,
                };
                ledger.add(row, tree.node(execution.stack).filter(|_| is_picked), execution);
            }
            Ok(())
        };
        let mut summary = Survey::new(recording, &tree).run(on_work, |_| {})?;
        summary.warnings.extend(ledger.overflow());
        summary.warnings.extend(missing_family(recording, Families::DISPATCH, "dispatches"));
        summary.warnings.extend((tree.is_empty() && summary.dispatches > 0).then(|| {
            "This recording holds no call stacks. By default only Python programs get them; record \
             others with --stacks native."
                .into()
        }));

        let mut entries = ledger.finish();
        let all_ns = entries.iter().map(|entry| entry.amount.ns).fold(0, u64::saturating_add);
        entries.retain(|entry| leaves[entry.row].is_picked);
        entries.sort_by_key(|entry| Reverse((entry.amount.ns, entry.amount.count)));
        Ok((Self { tree, leaves, entries, all_ns }, summary))
    }
}
