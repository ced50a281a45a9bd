//! Debug labels, each with the work that it encloses.

use std::cmp::Reverse;
use std::rc::Rc;

use gpulap_trace::clock::Interval;
use gpulap_trace::read::{Action, Work};
use gpulap_trace::record::Families;

use super::label_tree::{LabelTree, OTHERS, Path, ROOT, Step};
use super::total::Total;
use super::{Job, if_empty, missing_family};
use crate::output::{Cell, Column};
use crate::summary::survey;
use crate::{Error, Summary};

/// What the regions of one path enclose, nested regions included.
#[derive(Clone, Default)]
struct Enclosed {
    regions: u64,
    dispatches: u64,
    total: Total,
    span_ns: u64,
}

#[derive(Clone, Default)]
struct Region {
    path: usize,
    dispatches: u64,
    total: Total,
    extent: Option<Interval>,
}

impl Region {
    fn cover(&mut self, interval: Interval) {
        self.extent = Some(self.extent.map_or(interval, |extent| extent.hull(interval)));
    }
}

struct Regions {
    /// By queue, outermost first.
    open: Vec<Vec<Region>>,
    /// By path.
    closed: Vec<Enclosed>,
    picked: Vec<bool>,
}

impl Regions {
    fn follow(&mut self, queue: usize, step: Step<'_>) {
        match step {
            Step::Open(path) => self.open[queue].push(Region { path, ..Region::default() }),
            Step::Close => self.close(queue),
            Step::Run { execution, .. } => {
                let Some(region) = self.open[queue].last_mut() else { return };
                match execution.action {
                    Action::Dispatch(kernel) if !self.picked[kernel] => return,
                    Action::Dispatch(_) => region.dispatches += 1,
                    _ => {}
                }
                region.total.add(execution);
                execution.time.into_iter().for_each(|interval| region.cover(interval));
            }
        }
    }

    fn close(&mut self, queue: usize) {
        let Some(region) = self.open[queue].pop() else { return };
        if let Some(outer) = self.open[queue].last_mut() {
            outer.dispatches += region.dispatches;
            outer.total.absorb(&region.total);
            region.extent.into_iter().for_each(|extent| outer.cover(extent));
            if outer.path == OTHERS {
                return;
            }
        }
        self.closed.resize(self.closed.len().max(region.path + 1), Enclosed::default());
        let enclosed = &mut self.closed[region.path];
        enclosed.regions += 1;
        enclosed.dispatches += region.dispatches;
        enclosed.total.absorb(&region.total);
        let span_ns = region.extent.map_or(0, Interval::duration_ns);
        enclosed.span_ns = enclosed.span_ns.saturating_add(span_ns);
    }

    /// Closes the labels that the program left open.
    fn finish(mut self, paths: usize) -> Vec<Enclosed> {
        for queue in 0..self.open.len() {
            (0..self.open[queue].len()).for_each(|_| self.close(queue));
        }
        self.closed.resize(paths, Enclosed::default());
        self.closed
    }
}

struct Row {
    path: Rc<str>,
    name: String,
    depth: usize,
    enclosed: Enclosed,
}

pub(super) fn write(job: Job<'_>) -> Result<Summary, Error> {
    let recording = job.recording;
    let picked = job.picked_kernels();
    let as_tree = job.request.sort.is_none();
    let listing = job.list(columns(as_tree), None)?;
    let queues = recording.queues.len();
    let mut tree = LabelTree::new(queues);
    let mut regions = Regions { open: vec![Vec::new(); queues], closed: Vec::new(), picked };
    let on_work = |work: &Work| {
        tree.walk(work, |step| {
            regions.follow(work.queue, step);
            Ok(())
        })
    };
    let mut summary = survey(recording, on_work, |_| {})?;

    let enclosed = regions.finish(tree.paths.len());
    summary.warnings.extend(tree.overflow());
    summary.warnings.extend(missing_family(recording, Families::DISPATCH, "dispatches"));
    let rows = depth_first(&tree.paths, &enclosed);
    let footnotes = if_empty(rows.is_empty(), "The program opened no debug label round its work.");
    listing.finish(rows, &footnotes, summary)
}

/// Each label before those inside it, and siblings by falling time.
fn depth_first(paths: &[Path], enclosed: &[Enclosed]) -> Vec<Row> {
    let mut used: Vec<_> = (0..paths.len()).filter(|&path| enclosed[path].regions > 0).collect();
    used.sort_by_key(|&path| Reverse(enclosed[path].total.ns()));
    let mut children = vec![Vec::new(); paths.len()];
    used.iter().rev().for_each(|&path| children[paths[path].parent].push(path));

    let mut rows = Vec::new();
    let mut pending = std::mem::take(&mut children[ROOT]);
    while let Some(number) = pending.pop() {
        let path = &paths[number];
        let enclosed = enclosed[number].clone();
        rows.push(Row {
            path: path.text.clone(),
            name: path.name().into(),
            depth: path.depth,
            enclosed,
        });
        pending.append(&mut children[number]);
    }
    rows
}

fn columns(as_tree: bool) -> Vec<Column<Row>> {
    type Of = Column<Row>;
    let label = if as_tree {
        Of::table("Label", |row| Cell::text("  ".repeat(row.depth - 1) + &row.name))
    } else {
        Of::table("Label", |row| Cell::text(&*row.path))
    };
    vec![
        label.names(),
        Of::field("name", |row| Cell::text(&row.name)),
        Of::field("path", |row| Cell::text(&*row.path)),
        Of::field("depth", |row| Cell::Id(row.depth as u64)),
        Of::field("count", |row| Cell::Count(row.enclosed.regions)).shown("Count"),
        Of::field("dispatches", |row| Cell::Count(row.enclosed.dispatches)).shown("Dispatches"),
        Of::field("total_ns", |row| row.enclosed.total.cell()).shown("Total"),
        Of::field("span_ns", |row| Cell::Time(row.enclosed.span_ns)).shown("Elapsed"),
        Of::field("estimated", |row| Cell::Flag(row.enclosed.total.is_estimate())),
    ]
}
