//! The flame graph's data: the costliest stacks, as a tree.

use std::collections::BTreeMap;
use std::io;

use foldhash::HashMap;
use gpulap_trace::read::Recording;
use serde::Serialize;

use crate::output::text::shorten;
use crate::stacks::{Amount, Frame, NodeId, Profile};

/// The page has this many frames of stacks and kernels at their ends, together.
const MAX_BOXES: usize = 20_000;

/// A frame's label, and its whole name and path, are shortened to these.
const LABEL_WIDTH: usize = 100;
const WHOLE_WIDTH: usize = 240;

#[derive(Default, Serialize)]
pub(super) struct Flame {
    frames: Vec<FlameFrame>,
    /// Each has its caller, which comes earlier, and its frame.
    nodes: Vec<(Option<usize>, usize)>,
    leaves: Vec<FlameLeaf>,
    samples: Vec<Sample>,
    notes: Vec<String>,
}

#[derive(Serialize)]
struct FlameFrame {
    label: String,
    whole: String,
    is_library: bool,
}

#[derive(Serialize)]
struct FlameLeaf {
    /// Its row in the page's table of kernels, which then has its name.
    kernel: Option<usize>,
    name: Option<String>,
    is_transfer: bool,
}

/// The node, the leaf, the frame that stays when library frames are hidden, the time and the count.
/// One without a leaf stands for the stacks below its node that there was no room for.
#[derive(Serialize)]
struct Sample(Option<usize>, Option<usize>, Option<usize>, u64, u64);

#[derive(Default)]
struct Builder {
    flame: Flame,
    nodes: HashMap<NodeId, usize>,
    /// By their numbers in the call tree.
    frames: HashMap<usize, usize>,
}

impl Builder {
    fn frame(&mut self, frame: &Frame) -> usize {
        *self.frames.entry(frame.number).or_insert_with(|| {
            self.flame.frames.push(FlameFrame {
                label: shorten(&frame.caption(), LABEL_WIDTH).into(),
                whole: shorten(&frame.to_string(), WHOLE_WIDTH).into(),
                is_library: frame.is_hidden(),
            });
            self.flame.frames.len() - 1
        })
    }
}

impl Flame {
    /// `None` if no work has both a stack and a time. `rows` are those of the table, by name.
    pub(super) fn of(
        recording: &Recording,
        rows: &HashMap<&str, usize>,
    ) -> io::Result<Option<Self>> {
        if recording.stacks.entries.is_empty() {
            return Ok(None);
        }
        let (profile, _) = Profile::of(recording, None)?;
        let timed = || profile.entries.iter().filter(|entry| entry.amount.ns > 0);
        if timed().all(|entry| entry.source.is_none()) {
            return Ok(None);
        }
        let mut builder = Builder::default();
        let mut leaves = HashMap::default();
        let mut left_out: BTreeMap<Option<usize>, Amount> = BTreeMap::new();
        for entry in timed() {
            let path = || profile.tree.path(entry.source);
            let new = Vec::from_iter(path().take_while(|(it, _)| !builder.nodes.contains_key(it)));
            let mut node = path().nth(new.len()).map(|(known, _)| builder.nodes[&known]);
            if builder.nodes.len() + builder.flame.samples.len() + new.len() >= MAX_BOXES {
                left_out.entry(node).or_default().absorb(entry.amount);
                continue;
            }
            for (id, frame) in new.into_iter().rev() {
                let frame = builder.frame(frame);
                builder.flame.nodes.push((node, frame));
                node = Some(builder.nodes.len());
                builder.nodes.insert(id, builder.nodes.len());
            }
            let leaf = *leaves.entry(entry.row).or_insert_with(|| {
                let leaf = profile.leaves[entry.row];
                let kernel = rows.get(leaf.name).copied().filter(|_| !leaf.is_transfer);
                let name = kernel.is_none().then(|| shorten(&leaf.label(), LABEL_WIDTH).into());
                builder.flame.leaves.push(FlameLeaf {
                    kernel,
                    name,
                    is_transfer: leaf.is_transfer,
                });
                builder.flame.leaves.len() - 1
            });
            let site = profile.tree.site(profile.tree.site_id(entry.source));
            let caller = site.map(|site| builder.frame(&site.caller));
            let Amount { ns, count, .. } = entry.amount;
            builder.flame.samples.push(Sample(node, Some(leaf), caller, ns, count));
        }

        let mut flame = builder.flame;
        flame.notes.extend((!left_out.is_empty()).then(|| {
            format!(
                "The graph has room for {MAX_BOXES} frames, so the cheapest stacks are merged, and \
                 searches miss them. `gpulap export --to pprof` has all."
            )
        }));
        flame.notes.extend(timed().any(|entry| entry.amount.is_estimate).then(|| {
            "The times are estimated from first executions and a random sample.".to_owned()
        }));
        let merged =
            |(node, amount): (_, Amount)| Sample(node, None, None, amount.ns, amount.count);
        flame.samples.extend(left_out.into_iter().map(merged));
        Ok(Some(flame))
    }
}
