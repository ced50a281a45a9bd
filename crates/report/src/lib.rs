//! Turns recordings into tables, JSON, CSV, pages, other tools' formats and diffs.
//!
//! A report is the rows of one [`View`], then a [`Summary`] of the whole run. Both come from one
//! streaming pass. A view declares its columns once, and every format is written from those.
//!
//! This crate is internal to gpulap. The output is promised to users, and `docs/commands.md`
//! specifies it; this API is not.

#![forbid(unsafe_code)]

pub mod busy;
pub mod diff;
pub mod export;
pub mod output;
pub mod page;
mod stacks;
mod summary;
mod view;

use std::io;

use gpulap_trace::options::KernelFilter;
use gpulap_trace::read::Recording;

pub use output::{Format, Screen};
pub use stacks::{NamedStack, StackNames};
pub use summary::Summary;
pub use view::{Leaderboard, Typical, View};

/// What to report.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// What the rows are.
    pub view: View,
    /// How they are written.
    pub format: Format,
    /// The field that orders them, in place of the view's own order.
    pub sort: Option<String>,
    /// Only this many are written.
    pub top: Option<usize>,
    /// Split kernels by id, grid and push constants, and transfers by size and direction.
    pub split: bool,
    /// Only these kernels count towards the rows. The summary still covers all.
    pub kernel: Option<KernelFilter>,
    /// Tables of stacks show the frames of frameworks and drivers too, and every cheap branch.
    pub all_frames: bool,
}

/// Why a report could not be written.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The view has no such field to sort by.
    #[error("this view cannot be sorted by {field:?}; use one of: {}", known.join(", "))]
    UnknownField {
        /// What was asked for.
        field: String,
        /// What the view has.
        known: Vec<&'static str>,
    },
    /// The output could not be written.
    #[error("cannot write the report")]
    Write(#[from] io::Error),
}

/// Writes a report to `out`.
///
/// CSV has no place for the summary, so the caller should show its warnings some other way.
pub fn write(
    recording: &Recording,
    request: &Request,
    screen: Screen,
    out: &mut dyn io::Write,
) -> Result<Summary, Error> {
    view::write(view::Job { recording, request, is_brief: false, screen, out })
}
