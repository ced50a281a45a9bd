//! The lines that made the host wait.

use std::mem;

use super::{Job, if_empty};
use crate::summary::{Waits, survey};
use crate::{Error, Summary};

pub(super) fn write(job: Job<'_>) -> Result<Summary, Error> {
    let recording = job.recording;
    let listing = job.list(Waits::columns(), None)?;
    let mut summary = survey(recording, |_| Ok(()), |_| {})?;
    let rows = mem::take(&mut summary.waits);
    let footnotes = if_empty(rows.is_empty(), "No call that held the host up was recorded.");
    listing.finish(rows, &footnotes, summary)
}
