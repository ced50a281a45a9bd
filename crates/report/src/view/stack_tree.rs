//! The view of stacks as a table: a tree from the outermost callers down to the kernels.
//!
//! Stacks are deep and terminals narrow, so a frame is indented only where its caller branches.

use std::cmp::Reverse;

use foldhash::HashMap;
use unicode_width::UnicodeWidthStr;

use super::{Job, no_dispatch};
use crate::output::name::shorten_names;
use crate::output::units::{counted, fraction};
use crate::output::{Cell, Column, UNBOUNDED_WIDTH};
use crate::stacks::{Amount, NO_STACK, Profile};
use crate::{Error, Summary};

/// Branches below this share of the listed time are folded into one line.
const LEAST_SHARE: f64 = 0.005;

/// What the columns of figures take, and the least and the most that a kernel's name gets.
const FIGURES_WIDTH: usize = 30;
const NAME_WIDTHS: [usize; 2] = [24, 100];

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Step {
    /// By its number.
    Frame(usize),
    NoStack,
    /// By its position among the profile's leaves.
    Leaf(usize),
}

struct Branch {
    step: Step,
    /// Empty for a leaf, whose name is shortened once all rows are known.
    label: String,
    amount: Amount,
    children: Vec<usize>,
}

struct Row {
    lines: String,
    label: String,
    leaf: Option<usize>,
    amount: Amount,
    share: f64,
}

pub(super) fn write(job: Job<'_>) -> Result<Summary, Error> {
    let recording = job.recording;
    let request = job.request;
    let width = job.screen.width.unwrap_or(UNBOUNDED_WIDTH);
    let listing = job.list(columns(), None)?;
    let (profile, summary) = Profile::of(recording, request.kernel.as_ref())?;
    let least_share = if request.all_frames { 0.0 } else { LEAST_SHARE };
    let mut rows = depth_first(&branches(&profile, request.all_frames), least_share);
    rows.iter_mut().for_each(|row| row.share = fraction(row.amount.ns, profile.all_ns));
    name_leaves(&mut rows, &profile, width);

    let mut footnotes = Vec::from_iter(rows.is_empty().then(|| no_dispatch(request, &summary)));
    if !rows.is_empty() && !profile.tree.is_empty() && !request.all_frames {
        footnotes.push(
            "Each line calls those below it, and ▸ marks a kernel or a transfer. --all-frames adds \
             the frames of frameworks and drivers, and the branches under 0.5%."
                .into(),
        );
    }
    listing.finish(rows, &footnotes, summary)
}

/// The first is the root. Children are costliest first.
fn branches(profile: &Profile<'_>, all_frames: bool) -> Vec<Branch> {
    let new = |step, label| Branch { step, label, amount: Amount::default(), children: Vec::new() };
    let mut branches = vec![new(Step::NoStack, String::new())];
    let mut known = HashMap::default();
    for entry in &profile.entries {
        let mut at = 0;
        branches[at].amount.absorb(entry.amount);
        let mut descend = |step: Step, label: &dyn Fn() -> String| {
            at = *known.entry((at, step)).or_insert_with(|| {
                let child = branches.len();
                branches[at].children.push(child);
                branches.push(new(step, label()));
                child
            });
            branches[at].amount.absorb(entry.amount);
        };
        if entry.source.is_none() {
            descend(Step::NoStack, &|| NO_STACK.into());
        }
        for frame in profile.tree.stack(entry.source).outline(all_frames) {
            descend(Step::Frame(frame.number), &|| frame.label());
        }
        descend(Step::Leaf(entry.row), &String::new);
    }
    let times_ns = Vec::from_iter(branches.iter().map(|branch| branch.amount.ns));
    for branch in &mut branches {
        branch.children.sort_by_key(|&child| Reverse(times_ns[child]));
    }
    branches
}

fn depth_first(branches: &[Branch], least_share: f64) -> Vec<Row> {
    let least_ns = (branches[0].amount.ns as f64 * least_share) as u64;
    let row = |label, leaf, amount| Row { lines: String::new(), label, leaf, amount, share: 0.0 };
    let mut rows = Vec::new();
    // Each holds a row, the branch that it stands for, and the indent of that one's children.
    let mut pending = vec![(None, Some(0), String::new())];
    while let Some((own_row, branch, indent)) = pending.pop() {
        rows.extend(own_row);
        let Some(branch) = branch else { continue };
        let (mut shown, mut folded): (Vec<usize>, Vec<usize>) =
            branches[branch].children.iter().partition(|&&child| {
                branches[child].amount.ns >= least_ns || branches[child].step == Step::NoStack
            });
        // One line for a kernel says more than one line that counts it.
        if matches!(folded[..], [only] if branches[only].children.is_empty()) {
            shown.append(&mut folded);
        }
        let mut children = Vec::from_iter(shown.into_iter().map(|child| {
            let Branch { step, label, amount, .. } = &branches[child];
            let leaf = if let Step::Leaf(leaf) = *step { Some(leaf) } else { None };
            (row(label.clone(), leaf, *amount), Some(child))
        }));
        if !folded.is_empty() {
            let mut amount = Amount::default();
            folded.iter().for_each(|&child| amount.absorb(branches[child].amount));
            let label = counted(folded.len() as u64, "cheaper branch", "cheaper branches");
            children.push((row(format!("… {label}"), None, amount), None));
        }
        let count = children.len();
        for (position, (child_row, child)) in children.into_iter().enumerate().rev() {
            let (own, below) = match count {
                1 => ("", ""),
                _ if position + 1 < count => ("├ ", "│ "),
                _ => ("└ ", "  "),
            };
            let child_row = Row { lines: format!("{indent}{own}"), ..child_row };
            pending.push((Some(child_row), child, format!("{indent}{below}")));
        }
    }
    rows
}

fn name_leaves(rows: &mut [Row], profile: &Profile<'_>, screen_width: usize) {
    let mut leaves = Vec::from_iter(rows.iter().filter_map(|row| row.leaf));
    leaves.sort_unstable();
    leaves.dedup();
    let indent = rows.iter().map(|row| row.lines.width()).max().unwrap_or(0) + "▸ ".width();
    let [least, most] = NAME_WIDTHS;
    let width = screen_width.saturating_sub(FIGURES_WIDTH + indent).clamp(least, most);
    let names = Vec::from_iter(leaves.iter().map(|&leaf| profile.leaves[leaf].label()));
    let names: HashMap<_, _> = leaves.into_iter().zip(shorten_names(&names, width)).collect();
    for row in rows {
        if let Some(leaf) = row.leaf {
            row.label = format!("▸ {}", names[&leaf]);
        }
    }
}

fn columns() -> Vec<Column<Row>> {
    type Of = Column<Row>;
    vec![
        Of::table("Share", |row| row.amount.has_time().then_some(Cell::Share(row.share)).into()),
        Of::table("Total", |row| row.amount.has_time().then(|| row.amount.time()).into()).spare(),
        Of::table("Count", |row| Cell::Count(row.amount.count)).spare(),
        Of::table("Call", |row| Cell::text(format!("{}{}", row.lines, row.label))).places(),
    ]
}
