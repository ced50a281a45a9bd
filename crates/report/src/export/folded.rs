//! GPU time as folded stacks, the input of most tools that draw flame graphs.

use std::io::{self, Write};

use gpulap_trace::read::Recording;

use crate::Summary;
use crate::output::text::printable;
use crate::stacks::{NO_STACK, Profile};

/// Writes a line for each stack and kernel. The caller should show the summary's warnings.
pub fn write(recording: &Recording, out: &mut dyn Write) -> io::Result<Summary> {
    let (profile, summary) = Profile::of(recording, None)?;
    for entry in profile.entries.iter().filter(|entry| entry.amount.ns > 0) {
        let callers = match entry.source {
            Some(_) => profile.tree.stack(entry.source).to_string(),
            None => NO_STACK.into(),
        };
        let leaf = profile.leaves[entry.row].label().replace(';', ",");
        writeln!(out, "{};{} {}", printable(&callers), printable(&leaf), entry.amount.ns)?;
    }
    Ok(summary)
}
