//! The ranking of kernels.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use gpulap_trace::read::{Recording, Window, Work};
use gpulap_trace::record::{Families, short_id};

use super::balance::{RankTotals, Slowest};
use super::callers::{self, Caller};
use super::constants::{differing_words, push_constants};
use super::counters::Counters;
use super::kernel_facts::{KernelFacts, axis, extent, once_each};
use super::kernel_groups::{Group, Grouper, MAX_SHAPES, Variant};
use super::times::{self, Times};
use super::{Job, Typical, missing_family, no_dispatch};
use crate::output::name::shorten_name;
use crate::output::text::hex;
use crate::output::units::{fraction, time};
use crate::output::{Cell, Column};
use crate::stacks::{CallTree, Ledger, Site, caller_columns, via_columns};
use crate::summary::Survey;
use crate::{Error, Format, Screen, Summary};

/// Below a table, counters are listed for this many kernels. JSON has them all.
const COUNTERS_SHOWN: usize = 3;

/// The same for the lines that launched them.
const CALLERS_SHOWN: usize = 10;

/// This many of the costliest rows say how to capture them. Each may be compared with every dispatch.
const CAPTURES_SUGGESTED: usize = 100;

/// Totals that are this many times the busy time need explaining.
const NOTABLE_EXCESS: f64 = 1.01;

/// What a brief row keeps of a kernel's constants, and of its reason for falling back.
const BRIEF_CONSTANTS: usize = 100;
const BRIEF_CHARACTERS: usize = 2000;

struct Row<'a> {
    name: &'a str,
    kernel: usize,
    facts: Rc<KernelFacts>,
    counters: Rc<Counters>,
    times: Times,
    share: f64,
    slowest: Option<Slowest>,
    invocations: Option<u64>,
    fallback: Option<&'a str>,
    /// The id of the program's kernel, if an edit ran in its place.
    replaced_id: Option<u64>,
    variant: Option<Variant>,
    /// The push constants that tell this row from the others of its name.
    differences: String,
    /// The constants that have names.
    constants: Vec<(String, serde_json::Value)>,
    caller: Caller,
    /// The flags of `gpulap capture` for a typical execution.
    capture_args: Option<Vec<String>>,
}

impl AsRef<Option<Site>> for Row<'_> {
    fn as_ref(&self) -> &Option<Site> {
        &self.caller.site
    }
}

impl AsRef<Times> for Row<'_> {
    fn as_ref(&self) -> &Times {
        &self.times
    }
}

pub(super) fn write(job: Job<'_>) -> Result<Summary, Error> {
    let recording = job.recording;
    let request = job.request;
    let picked = job.picked_kernels();
    let is_brief = job.is_brief;
    let screen = job.screen;
    let listing = job.list(columns(request.split), Some("total"))?;
    let mut grouper = Grouper::new(recording, request.split, &picked);
    let tree = CallTree::of(recording);
    let mut ledger = Ledger::new();
    let on_work = |work: &Work| {
        if tree.is_empty() {
            grouper.add(work);
        } else {
            grouper.add_and_tell(work, |group, execution| {
                ledger.add(group, tree.site_id(tree.node(execution.stack)), execution);
            });
        }
        Ok(())
    };
    let mut summary = Survey::new(recording, &tree).run(on_work, |_| {})?;
    summary.warnings.extend(ledger.overflow());
    let mut callers = Caller::of_each(ledger, &tree);

    let facts = once_each(
        recording,
        |it| &it.record,
        |record| {
            let mut facts = KernelFacts::of(record);
            if is_brief {
                facts.statistics.clear();
                facts.specialization.retain(|(_, value)| value.is_number());
                facts.specialization.truncate(BRIEF_CONSTANTS);
                facts.named_specialization.truncate(BRIEF_CONSTANTS);
            }
            Rc::new(facts)
        },
    );
    let counters = once_each(
        recording,
        |it| &it.counters,
        |means| {
            let counters = Counters::of(means);
            Rc::new(if is_brief { Counters { all: Vec::new(), ..counters } } else { counters })
        },
    );
    let fallback = |kernel: usize| {
        let reason = &*recording.kernels[kernel].record.fallback;
        let excess = reason.char_indices().nth(BRIEF_CHARACTERS).filter(|_| is_brief);
        excess.map_or(reason, |(at, _)| &reason[..at])
    };
    let row = |group: Group| Row {
        name: &recording.kernels[group.kernel].name,
        kernel: group.kernel,
        facts: Rc::clone(&facts[group.kernel]),
        counters: Rc::clone(&counters[group.kernel]),
        times: group.tally.finish(),
        share: 0.0,
        slowest: group.ranks.slowest(),
        invocations: group.invocations,
        fallback: group.fell_back.map(fallback),
        replaced_id: group.replaced_id,
        variant: group.variant,
        differences: String::new(),
        constants: facts[group.kernel].named_specialization.clone(),
        caller: callers.remove(&group.number).unwrap_or_default(),
        capture_args: None,
    };
    let groups = grouper.finish();
    let mut all_ranks = RankTotals::default();
    groups.iter().for_each(|group| all_ranks.absorb(&group.ranks));
    let mut rows: Vec<_> = groups.into_iter().map(row).collect();
    let all_ns = rows.iter().map(|row| row.times.total.ns()).fold(0, u64::saturating_add);
    rows.retain(|row| picked[row.kernel]);
    rows.iter_mut().for_each(|row| row.share = fraction(row.times.total.ns(), all_ns));
    rows.sort_by_key(|row| row.name);
    rows.chunk_by_mut(|a, b| a.name == b.name).for_each(find_differences);
    summary.top_kernel =
        rows.iter().rev().max_by_key(|row| row.times.total.ns()).map(|row| row.kernel);

    // `capture` counts from the start of the program.
    let is_whole = !recording.is_delayed() && recording.window() == Window::default();
    if request.format != Format::Table && !is_brief && is_whole {
        add_capture_arguments(recording, &mut rows);
    }

    if request.split && rows.iter().any(|row| row.variant.is_none()) {
        summary.warnings.push(format!(
            "Only the first {MAX_SHAPES} shapes have rows of their own; the others share one for \
             each name. Pass --kernel to split fewer kernels."
        ));
    }
    summary.warnings.extend(missing_family(recording, Families::DISPATCH, "dispatches"));
    let mut footnotes =
        if rows.is_empty() { vec![no_dispatch(request, &summary)] } else { footnotes(&rows) };
    footnotes.extend(excess_in_words(all_ns, &summary));
    footnotes.extend(all_ranks.slowest().map(|slowest| slowest.in_words(recording)));
    footnotes.extend(costliest_lines(&rows, request.top, screen));
    listing.finish(rows, &footnotes, summary)
}

fn add_capture_arguments(recording: &Recording, rows: &mut [Row<'_>]) {
    // `capture` would get the program's own kernel, and not its replacement.
    let mut costliest = Vec::from_iter(rows.iter_mut().filter(|row| row.replaced_id.is_none()));
    costliest.sort_by_cached_key(|row| Reverse(row.times.total.ns()));
    costliest.truncate(CAPTURES_SUGGESTED);
    let kernels = Vec::from_iter(costliest.iter().map(|row| (row.kernel, row.variant.as_ref())));
    let typical = Typical::of_each(recording, &kernels, Window::default());
    for (row, typical) in costliest.into_iter().zip(typical) {
        row.capture_args = typical.as_ref().map(Typical::arguments);
    }
}

fn costliest_lines(rows: &[Row<'_>], top: Option<usize>, screen: Screen) -> Vec<String> {
    let mut costliest = Vec::from_iter(rows);
    costliest.sort_by_cached_key(|row| Reverse(row.times.total.ns()));
    costliest.truncate(top.map_or(CALLERS_SHOWN, |top| top.min(CALLERS_SHOWN)));
    let name = |row: &Row<'_>| match row.groups() {
        Some(_) => format!("{} {}", row.name, extent(row.groups()).exact()),
        None => row.name.to_owned(),
    };
    callers::table(costliest.into_iter().map(|row| (name(row), &row.caller)), screen)
}

fn find_differences(same_name: &mut [Row<'_>]) {
    let pushed = |row: &Row<'_>| {
        Some(push_constants(&row.variant.as_ref()?.constants, &row.facts.declared_constants))
    };
    let shapes = Vec::from_iter(same_name.iter().filter_map(pushed));
    let split = same_name.iter_mut().filter(|row| row.variant.is_some());
    for ((text, shape), row) in differing_words(&shapes).into_iter().zip(shapes).zip(split) {
        row.differences = text;
        row.constants.extend(shape.into_iter().filter(|(name, _)| !name.starts_with('[')));
    }
}

/// Explains why the kernels' totals add up to `all_ns`, if that is more than the GPU was busy.
pub(crate) fn excess_in_words(all_ns: u64, summary: &Summary) -> Option<String> {
    let cause = if summary.estimated {
        "they include estimates for the dispatches that were not sampled"
    } else {
        "kernels that ran at the same time each count in full"
    };
    (all_ns as f64 > summary.busy_ns as f64 * NOTABLE_EXCESS).then(|| {
        format!("The totals add up to {}, more than the GPU's busy time: {cause}.", time(all_ns))
    })
}

fn footnotes(rows: &[Row<'_>]) -> Vec<String> {
    let mut by_reason: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for (reason, name) in rows.iter().filter_map(|row| Some((row.fallback?, row.name))) {
        by_reason.entry(reason).or_default().insert(name);
    }
    let fell_back = |(reason, names): (&str, BTreeSet<&str>)| {
        let first = shorten_name(names.first().unwrap_or(&""), 60);
        let others =
            if names.len() > 1 { format!(" and {} more", names.len() - 1) } else { "".into() };
        format!("* {first}{others} fell back to timestamps: {}.", reason.trim_end_matches('.'))
    };
    let mut footnotes: Vec<_> = by_reason.into_iter().map(fell_back).collect();
    let mut counted = Vec::from_iter(rows.iter().filter(|row| !row.counters.all.is_empty()));
    counted.sort_by_key(|row| Reverse(row.times.total.ns()));
    for row in counted.iter().take(COUNTERS_SHOWN) {
        footnotes.push(format!("Counters of {}, for one dispatch:", shorten_name(row.name, 60)));
        footnotes
            .extend(row.counters.all.iter().map(|(name, value)| format!("  {name} = {value}")));
    }
    if rows.iter().any(|row| row.times.total.is_estimate()) {
        footnotes.push(
            "~ Estimated from first executions and a random sample, as are the shares.".into(),
        );
    }
    footnotes
}

fn columns<'a>(split: bool) -> Vec<Column<Row<'a>>> {
    type Of<'a> = Column<Row<'a>>;
    let mut columns = vec![
        Of::field("name", |row| Cell::text(row.name)),
        Of::table("Kernel", |row| match row.fallback {
            _ if row.replaced_id.is_some() => Cell::text(format!("{} (edited)", row.name)),
            Some(_) => Cell::text(format!("{} *", row.name)),
            None if row.times.methods.has_counters() => Cell::text(format!("{} †", row.name)),
            None => Cell::text(row.name),
        })
        .names(),
    ];
    // A narrow table loses columns from the right, and these are what tell its rows apart.
    if split {
        columns.extend([
            Of::table("Groups", |row| match row.variant {
                Some(_) => extent(row.groups()),
                None => Cell::text("(others)"),
            }),
            Of::table("Constants", |row| Cell::text(&row.differences)).names().optional(),
            Of::table("Id", |row| Cell::text(&row.facts.id)).spare(),
        ]);
    }
    columns.extend([
        Of::field("id", |row| Cell::text(&row.facts.id)),
        Of::field("share", |row| row.times.any_timed().then_some(Cell::Share(row.share)).into())
            .shown("Share"),
    ]);
    columns.extend(times::amount_columns());
    columns.push(
        Of::table("Between", |row| {
            let between =
                |[low, high]: [u64; 2]| Cell::text(format!("{} and {}", time(low), time(high)));
            row.times.total.interval_ns().map(between).into()
        })
        .spare(),
    );
    columns
        .extend(times::spread_columns().map(|column| if split { column.spare() } else { column }));
    if split {
        columns.extend([
            Of::field("groups_x", |row| axis(row.groups(), 0)),
            Of::field("groups_y", |row| axis(row.groups(), 1)),
            Of::field("groups_z", |row| axis(row.groups(), 2)),
            Of::field("push_constants", |row| {
                row.variant.as_ref().map(|variant| Cell::text(hex(&variant.constants))).into()
            }),
        ]);
    }
    columns.extend([
        Of::table("Memory", |row| {
            row.counters.memory_percent.map(|it| Cell::Share(it / 100.0)).into()
        })
        .spare(),
        Of::table("Compute", |row| {
            row.counters.compute_percent.map(|it| Cell::Share(it / 100.0)).into()
        })
        .spare(),
        Of::field("limiter", |row| row.counters.limiter().map(Cell::text).into())
            .shown("Bound by")
            .spare(),
        Of::field("memory_percent", |row| row.counters.memory_percent.map(Cell::Number).into()),
        Of::field("compute_percent", |row| row.counters.compute_percent.map(Cell::Number).into()),
        Of::field("counters", |row| Cell::Pairs(&row.counters.all)),
        Of::table("Slowest rank", |row| row.slowest.map(|it| Cell::text(it.brief())).into())
            .spare(),
        Of::field("estimated", |row| Cell::Flag(row.times.total.is_estimate())),
        Of::field("timing", |row| row.times.methods.name().map(Cell::text).into()),
        Of::field("fallback", |row| row.fallback.map(Cell::text).into()),
        Of::field("invocations", |row| row.invocations.map(Cell::Count).into())
            .shown("Invocations")
            .spare(),
        Of::table("Untimed", |row| unless_zero(Some(row.times.untimed), Cell::Count)).spare(),
        Of::field("registers", |row| row.facts.registers.map(Cell::Count).into())
            .shown("Registers")
            .spare(),
        Of::field("shared_bytes", |row| row.facts.shared_bytes.map(Cell::Size).into()),
        Of::table("Shared", |row| unless_zero(row.facts.shared_bytes, Cell::Size)).spare(),
        Of::field("spills", |row| row.facts.spills.map(Cell::Count).into()),
        Of::table("Spills", |row| unless_zero(row.facts.spills, Cell::Count)).spare(),
        Of::field("scratch_bytes", |row| row.facts.scratch_bytes.map(Cell::Size).into()),
        Of::table("Scratch", |row| unless_zero(row.facts.scratch_bytes, Cell::Size)).spare(),
        Of::field("workgroup_x", |row| axis(row.facts.workgroup_size, 0)),
        Of::field("workgroup_y", |row| axis(row.facts.workgroup_size, 1)),
        Of::field("workgroup_z", |row| axis(row.facts.workgroup_size, 2)),
        Of::field("specialization", |row| Cell::Pairs(&row.facts.specialization)),
        Of::field("statistics", |row| Cell::Pairs(&row.facts.statistics)),
        Of::field("slowest_rank", |row| row.slowest.map(|it| Cell::Id(it.rank.into())).into()),
        Of::field("slowest_rank_ns", |row| row.slowest.map(|it| Cell::Time(it.total_ns)).into()),
        Of::field("mean_rank_ns", |row| row.slowest.map(|it| Cell::Time(it.mean_ns)).into()),
        Of::field("total_low_ns", |row| {
            row.times.total.interval_ns().map(|[low, _]| Cell::Time(low)).into()
        }),
        Of::field("total_high_ns", |row| {
            row.times.total.interval_ns().map(|[_, high]| Cell::Time(high)).into()
        }),
        Of::field("replaced_id", |row| row.replaced_id.map(|id| Cell::text(short_id(id))).into()),
    ]);
    columns.extend(caller_columns());
    columns.push(Of::field("caller_share", |row| row.caller.share.map(Cell::Share).into()));
    columns.extend(via_columns());
    columns.push(Of::field("via_share", |row| row.caller.via_share.map(Cell::Share).into()));
    columns
        .push(Of::field("capture_args", |row| row.capture_args.as_deref().map(Cell::Words).into()));
    columns.push(Of::field("constants", |row| Cell::Pairs(&row.constants)));
    columns
}

impl Row<'_> {
    fn groups(&self) -> Option<[u32; 3]> {
        self.variant.as_ref()?.groups
    }
}

fn unless_zero(value: Option<u64>, cell: fn(u64) -> Cell<'static>) -> Cell<'static> {
    value.filter(|&value| value > 0).map(cell).into()
}
