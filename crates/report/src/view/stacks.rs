//! GPU time by the call stack that launched it.

use super::{Job, if_empty, no_dispatch, stack_tree};
use crate::output::units::fraction;
use crate::output::{Cell, Column};
use crate::stacks::{Amount, Leaf, NO_STACK, Profile, Site, Stack, caller_columns, via_columns};
use crate::{Error, Format, Request, Summary};

struct Row<'a> {
    stack: Stack,
    leaf: Leaf<'a>,
    amount: Amount,
    share: f64,
}

impl AsRef<Option<Site>> for Row<'_> {
    fn as_ref(&self) -> &Option<Site> {
        &self.stack.site
    }
}

pub(super) fn write(job: Job<'_>) -> Result<Summary, Error> {
    let recording = job.recording;
    let request = job.request;
    if let Request { format: Format::Table, sort: None, top: None, .. } = request {
        return stack_tree::write(job);
    }
    let mut listing = job.list(columns(), None)?;
    let (profile, summary) = Profile::of(recording, request.kernel.as_ref())?;
    for entry in &profile.entries {
        listing.offer(|| Row {
            stack: profile.tree.stack(entry.source),
            leaf: profile.leaves[entry.row],
            amount: entry.amount,
            share: fraction(entry.amount.ns, profile.all_ns),
        })?;
    }
    let footnotes = if_empty(profile.entries.is_empty(), &no_dispatch(request, &summary));
    listing.finish([], &footnotes, summary)
}

fn columns<'a>() -> Vec<Column<Row<'a>>> {
    type Of<'a> = Column<Row<'a>>;
    let mut columns = vec![
        Of::field("frames", |row| Cell::Stack(&row.stack)),
        Of::field("kernel", |row| Cell::text(row.leaf.name)),
        Of::table("Kernel", |row| Cell::text(row.leaf.label())).names(),
        Of::table("Launched from", |row| match (&row.stack.site, row.stack.frames.last()) {
            (Some(site), _) => Cell::text(site.label()),
            (None, Some(innermost)) => Cell::text(innermost.label()),
            (None, None) => Cell::text(NO_STACK),
        })
        .places(),
        Of::field("count", |row| Cell::Count(row.amount.count)).shown("Count"),
        Of::field("total_ns", |row| row.amount.time()),
        Of::table("Total", |row| row.amount.has_time().then(|| row.amount.time()).into()),
        Of::field("share", |row| row.amount.has_time().then_some(Cell::Share(row.share)).into())
            .shown("Share"),
        Of::field("untimed", |row| Cell::Count(row.amount.untimed)),
        Of::field("estimated", |row| Cell::Flag(row.amount.is_estimate)),
        Of::field("transfer", |row| Cell::Flag(row.leaf.is_transfer)),
    ];
    columns.extend(caller_columns());
    columns.extend(via_columns());
    columns
}
