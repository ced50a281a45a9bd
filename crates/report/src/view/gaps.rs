//! The largest gaps in the GPU's work.

use std::mem;

use super::{Job, if_empty};
use crate::stacks::{CallTree, Stack};
use crate::summary::{Gap, Survey};
use crate::{Error, Format, Request, Summary};

/// There are nearly as many gaps as commands.
const MAX_GAPS: usize = 1000;

/// Without `--top`, a table has this many.
const GAPS_IN_TABLE: usize = 10;

pub(super) fn write(job: Job<'_>) -> Result<Summary, Error> {
    let recording = job.recording;
    let top = job.request.top.or((job.request.format == Format::Table).then_some(GAPS_IN_TABLE));
    let request = &Request { top, ..job.request.clone() };
    let listing = Job { request, out: &mut *job.out, ..job }.list(Gap::columns(), None)?;
    let tree = CallTree::of(recording);
    let mut summary = Survey::new(recording, &tree).with_gaps(MAX_GAPS).run(|_| Ok(()), |_| {})?;
    let gaps = mem::take(&mut summary.gaps);

    let mut footnotes = if_empty(gaps.is_empty(), "There is no gap between timed commands.");
    if request.format == Format::Table && request.sort.is_none() {
        let outline =
            |stack: &Stack| stack.outline(request.all_frames).map(|it| it.label()).collect();
        for gap in gaps.iter().take(top.unwrap_or(0)) {
            let details = gap.details(outline);
            if !details.is_empty() {
                footnotes.extend([String::new(), gap.headline()]);
                footnotes.extend(details.iter().map(|line| format!("       {line}")));
            }
        }
    }
    listing.finish(gaps, &footnotes, summary)
}
