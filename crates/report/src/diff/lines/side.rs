//! What the recordings of one side say of each line that launched kernels.

use std::collections::BTreeMap;
use std::convert::Infallible;

use foldhash::HashMap;
use gpulap_trace::options::KernelFilter;
use gpulap_trace::read::{Action, Recording};

use crate::diff::cost::Cost;
use crate::stacks::{Amount, CallTree, Frame, Ledger, Site};
use crate::view::picked_kernels;

/// A frame without its line. The file is short, since two versions are often in two checkouts.
type Function = (String, String);

/// What identifies a site in any recording of one version.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Place {
    /// Of the caller and of `via`. An edit elsewhere in the file leaves these as they are.
    pub(super) functions: [Option<Function>; 2],
    pub(super) lines: [Option<u32>; 2],
}

impl Place {
    fn of(site: Option<&Site>) -> Self {
        let frames = [site.map(|site| &site.caller), site.and_then(|site| site.via.as_ref())];
        let function = |frame: &Frame| (frame.short_file.clone(), frame.name().to_owned());
        Self {
            functions: frames.map(|frame| frame.map(|frame| function(frame))),
            lines: frames.map(|frame| frame?.location.line),
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Side {
    pub(super) place: Place,
    /// `None` for the dispatches that have no stack.
    pub(super) site: Option<Site>,
    /// The mean over the recordings.
    pub(super) amount: Amount,
    /// By the name of a kernel, its cost from this line in each recording.
    pub(super) kernels: BTreeMap<String, Vec<Cost>>,
}

impl Side {
    pub(super) fn costs(&self) -> impl Iterator<Item = &Cost> {
        self.kernels.values().flatten()
    }

    /// In the order of their places. Any warning is added to `warnings`.
    pub(super) fn all_of(
        recordings: &[Recording],
        filter: Option<&KernelFilter>,
        warnings: &mut Vec<String>,
    ) -> Vec<Self> {
        let mut sides: BTreeMap<Place, Self> = BTreeMap::new();
        for (run, recording) in recordings.iter().enumerate() {
            let tree = CallTree::of(recording);
            let picked = picked_kernels(recording, filter);
            // A name is known by the position of its first kernel.
            let mut firsts = HashMap::default();
            let kernels = recording.kernels.iter().enumerate();
            let first =
                Vec::from_iter(kernels.map(|(at, it)| *firsts.entry(&it.name).or_insert(at)));
            // Frames that differ only in what a place leaves out are counted as the first of them.
            let mut first_at_place = HashMap::default();
            let mut stands_for = HashMap::default();
            let mut ledger = Ledger::new();
            let mut costs: HashMap<_, Cost> = HashMap::default();
            let Ok(_) = recording.for_each_work(|work| {
                for execution in &work.executions {
                    if let Action::Dispatch(kernel) = execution.action
                        && picked[kernel]
                    {
                        let site = tree.site_id(tree.node(execution.stack));
                        let site = *stands_for.entry(site).or_insert_with(|| {
                            let place = Place::of(tree.site(site).as_ref());
                            *first_at_place.entry(place).or_insert(site)
                        });
                        let site = ledger.add(first[kernel], site, execution);
                        let cost = costs.entry((first[kernel], site)).or_default();
                        cost.add(execution, work.shape(execution));
                    }
                }
                Ok::<_, Infallible>(())
            });
            warnings.extend(ledger.overflow());
            for entry in ledger.finish() {
                let site = tree.site(entry.source);
                let place = Place::of(site.as_ref());
                let side = sides.entry(place.clone());
                let side = side.or_insert_with(|| Self { place, site, ..Self::default() });
                side.amount.absorb(entry.amount);
                let runs = side.kernels.entry(recording.kernels[entry.row].name.clone());
                let runs = runs.or_insert_with(|| vec![Cost::default(); recordings.len()]);
                runs[run] = costs.remove(&(entry.row, entry.source)).unwrap_or_default();
            }
        }
        let mut sides = Vec::from_iter(sides.into_values());
        let runs = recordings.len() as u64;
        for Self { amount, .. } in &mut sides {
            let timed = amount.count - amount.untimed;
            amount.count = amount.count.div_ceil(runs);
            amount.untimed = amount.count - timed.div_ceil(runs);
            amount.ns /= runs;
        }
        sides
    }
}
