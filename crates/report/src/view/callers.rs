//! For each row of the kernel table, the line that launched most of its time.

use foldhash::HashMap;

use crate::Screen;
use crate::output::units::fraction;
use crate::output::{Cell, Column, Table};
use crate::stacks::{Amount, CallTree, Entry, Ledger, Site, SiteId};

#[derive(Default)]
pub(super) struct Caller {
    /// Its `via` is the costliest among those of the line.
    pub(super) site: Option<Site>,
    /// The line's part of the row's time or, if nothing was timed, of its count.
    pub(super) share: Option<f64>,
    /// The same for the part that also went through `via`.
    pub(super) via_share: Option<f64>,
}

impl Caller {
    /// By row. A row that has no stack is missing.
    pub(super) fn of_each(ledger: Ledger<SiteId>, tree: &CallTree) -> HashMap<usize, Self> {
        let entries = ledger.finish();
        let rows = entries.chunk_by(|a, b| a.row == b.row);
        rows.filter_map(|row| Some((row[0].row, Self::of(row, tree)?))).collect()
    }

    fn of(entries: &[Entry<SiteId>], tree: &CallTree) -> Option<Self> {
        let sum = |entries: &[Entry<SiteId>]| {
            let mut sum = Amount::default();
            entries.iter().for_each(|entry| sum.absorb(entry.amount));
            sum
        };
        let whole = sum(entries);
        let weight = |amount: Amount| if whole.ns > 0 { amount.ns } else { amount.count };
        let share = |amount| fraction(weight(amount), weight(whole));
        let line_of = |entry: &Entry<SiteId>| entry.source.map(|site| site.caller);
        let lines = entries.chunk_by(|a, b| line_of(a) == line_of(b));
        let known = lines.rev().filter(|line| line[0].source.is_some());
        let line = known.max_by_key(|line| weight(sum(line)))?;
        let costliest = line.iter().rev().max_by_key(|entry| weight(entry.amount))?;
        Some(Self {
            site: tree.site(costliest.source),
            share: Some(share(sum(line))),
            via_share: costliest.source?.via.map(|_| share(costliest.amount)),
        })
    }
}

struct Line {
    kernel: String,
    share: Option<f64>,
    place: String,
}

/// A small table of kernels' names with their callers. It is empty if none has a caller.
pub(super) fn table<'a>(
    kernels: impl Iterator<Item = (String, &'a Caller)>,
    screen: Screen,
) -> Vec<String> {
    let mut lines = Vec::new();
    for (kernel, caller) in kernels {
        let Some(site) = &caller.site else { continue };
        lines.push(Line { kernel, share: caller.share, place: site.caller.label() });
        if let Some(via) = &site.via {
            let place = format!("  via {}", via.label());
            lines.push(Line { kernel: String::new(), share: caller.via_share, place });
        }
    }
    if lines.is_empty() {
        return Vec::new();
    }
    let columns = [
        Column::table("Kernel", |line: &Line| Cell::text(&line.kernel)).names(),
        Column::table("Of it", |line: &Line| line.share.map(Cell::Share).into()),
        Column::table("Costliest line", |line: &Line| Cell::text(&line.place)).places(),
    ];
    let hint = "For every line, see gpulap report --view stacks.";
    [String::new()]
        .into_iter()
        .chain(Table::lines(&columns, &lines, screen))
        .chain([hint.into()])
        .collect()
}
