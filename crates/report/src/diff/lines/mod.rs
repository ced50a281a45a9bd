//! `--by line`: compares the total time of the kernels that each line launched.
//!
//! The time of one dispatch would miss what an edit of a line usually changes: which kernels it
//! launches, and how many.

mod side;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use gpulap_stats::{BlockMeans, Estimate};
use gpulap_trace::options::KernelFilter;
use gpulap_trace::read::Recording;

use self::side::Side;
use super::Verdict;
use super::cost::{Cost, Noise, total_ratio};
use super::kernel::ratio;
use super::write::{change, noise};
use crate::output::{Cell, Column};
use crate::stacks::{NO_STACK, Site, caller_columns, via_columns};

/// One line in both versions, or in either.
#[derive(Debug)]
pub(super) struct LineDiff {
    old: Option<Side>,
    new: Option<Side>,
    /// How many times as long its kernels take together.
    ratio: Option<Estimate>,
}

impl AsRef<Option<Site>> for LineDiff {
    fn as_ref(&self) -> &Option<Site> {
        self.new.as_ref().or(self.old.as_ref()).map_or(&None, |side| &side.site)
    }
}

impl LineDiff {
    /// By verdict, and then by how far their totals moved. Any warning is added to `warnings`.
    pub(super) fn all_of(
        sides: [&[Recording]; 2],
        filter: Option<&KernelFilter>,
        noise: Noise,
        warnings: &mut Vec<String>,
    ) -> Vec<Self> {
        let mut by_function: BTreeMap<_, [Vec<Side>; 2]> = BTreeMap::new();
        for (which, name) in ["old", "new"].into_iter().enumerate() {
            if sides[which].iter().any(|recording| recording.stacks.entries.is_empty()) {
                warnings.push(format!(
                    "The {name} version was recorded without call stacks, so its kernels have no \
                     lines. By default only Python programs get them; record others with --stacks \
                     native."
                ));
            }
            for side in Side::all_of(sides[which], filter, warnings) {
                by_function.entry(side.place.functions.clone()).or_default()[which].push(side);
            }
        }
        let judge = |(old, new): (Option<Side>, Option<Side>)| {
            let both = old.as_ref().zip(new.as_ref());
            Self { ratio: both.and_then(|(old, new)| line_ratio(old, new, noise)), old, new }
        };
        let mut lines = Vec::from_iter(by_function.into_values().flat_map(pair).map(judge));
        lines.sort_by_key(|line| {
            let [old_ns, new_ns] = line.totals_ns().map(Option::unwrap_or_default);
            (line.verdict(), Reverse((old_ns.abs_diff(new_ns), new_ns)))
        });
        lines
    }

    pub(super) fn verdict(&self) -> Verdict {
        Verdict::of(self.old.is_some(), self.new.is_some(), self.ratio)
    }

    fn totals_ns(&self) -> [Option<u64>; 2] {
        [&self.old, &self.new]
            .map(|side| Some(side.as_ref()?.amount).filter(|it| it.has_time()).map(|it| it.ns))
    }

    pub(super) fn columns() -> Vec<Column<Self>> {
        type Of = Column<LineDiff>;
        fn count(side: &Option<Side>) -> u64 {
            side.as_ref().map_or(0, |side| side.amount.count)
        }
        fn total(side: &Option<Side>) -> Cell<'static> {
            side.as_ref().filter(|it| it.amount.has_time()).map(|it| it.amount.time()).into()
        }
        let mut columns = vec![
            Of::field("name", |row| match row.as_ref() {
                Some(site) => Cell::text(site.label()),
                None => Cell::text(NO_STACK),
            })
            .shown("Line")
            .places(),
            Of::field("verdict", |row| Cell::text(row.verdict().name())).shown("Verdict"),
            Of::field("change", |row| change(row.ratio.map(|ratio| ratio.value))).shown("Change"),
            Of::field("change_low", |row| change(row.ratio.map(|ratio| ratio.low))),
            Of::field("change_high", |row| change(row.ratio.map(|ratio| ratio.high))),
            Of::table("Noise", |row| noise(row.ratio)).spare(),
            Of::field("old_total_ns", |row| total(&row.old)).shown("Old total"),
            Of::field("new_total_ns", |row| total(&row.new)).shown("New total"),
            Of::field("total_change", |row| {
                let [old_ns, new_ns] = row.totals_ns();
                change(old_ns.zip(new_ns).and_then(|(old_ns, new_ns)| ratio(old_ns, new_ns)))
            }),
            Of::field("old_count", |row| Cell::Count(count(&row.old))),
            Of::field("new_count", |row| Cell::Count(count(&row.new))),
            Of::table("Count", |row| Cell::Recount(count(&row.old), count(&row.new))).spare(),
            Of::field("estimated", |row| {
                Cell::Flag(row.old.iter().chain(&row.new).any(|side| side.amount.is_estimate))
            }),
            Of::field("old_caller_line", |row| {
                let line = row.old.as_ref().and_then(|side| side.place.lines[0]);
                line.map(|line| Cell::Id(line.into())).into()
            }),
        ];
        columns.extend(caller_columns());
        columns.extend(via_columns());
        columns
    }
}

/// Pairs the old and the new lines of one function, each of which are in order.
///
/// An edit moves the lines below it, so an equal number is the weakest evidence. Lines that launch
/// the same kernels are paired first.
fn pair([old, new]: [Vec<Side>; 2]) -> Vec<(Option<Side>, Option<Side>)> {
    fn by<K: Ord>(
        left: &mut [Vec<Side>; 2],
        key: impl Fn(&Side) -> K,
    ) -> Vec<(Option<Side>, Option<Side>)> {
        let mut groups: BTreeMap<K, [Vec<Side>; 2]> = BTreeMap::new();
        for (which, sides) in left.iter_mut().enumerate() {
            sides
                .drain(..)
                .for_each(|side| groups.entry(key(&side)).or_default()[which].push(side));
        }
        let mut pairs = Vec::new();
        for [old, new] in groups.into_values() {
            // In a group that has grown or shrunk, the pairs would be guesses.
            if old.len() == new.len() {
                pairs.extend(old.into_iter().map(Some).zip(new.into_iter().map(Some)));
            } else {
                left[0].extend(old);
                left[1].extend(new);
            }
        }
        left.iter_mut().for_each(|sides| sides.sort_by_key(|side| side.place.lines));
        pairs
    }
    let kernels = |side: &Side| Vec::from_iter(side.kernels.keys().cloned());
    let mut left = [old, new];
    let mut pairs = by(&mut left, kernels);
    pairs.extend(by(&mut left, |_| ()));
    pairs.extend(by(&mut left, |side| side.place.lines));
    let [vanished, appeared] = left;
    pairs.extend(vanished.into_iter().map(|side| (Some(side), None)));
    pairs.extend(appeared.into_iter().map(|side| (None, Some(side))));
    pairs
}

fn line_ratio(old: &Side, new: &Side, noise: Noise) -> Option<Estimate> {
    let lacks_times = |cost: &Cost| cost.count() > 0 && cost.timed() == 0;
    let is_brief =
        |side: &Side| side.costs().map(Cost::timed).sum::<u64>() < BlockMeans::MIN_SAMPLES;
    let is_too_brief = noise != Noise::Measured && (is_brief(old) || is_brief(new));
    if is_too_brief || old.costs().chain(new.costs()).any(lacks_times) {
        return None;
    }
    let names = BTreeSet::from_iter(old.kernels.keys().chain(new.kernels.keys()));
    let parts = names
        .into_iter()
        .map(|name| [old, new].map(|side| side.kernels.get(name).map_or(&[][..], Vec::as_slice)));
    total_ratio(&Vec::from_iter(parts), noise)
}
