//! Pages for a browser: one file each, which needs nothing else.
//!
//! This module gathers the data, within limits that keep any page small. The scripts in `page/`
//! build the page from it, and `page/model.d.ts` defines the data that both use.
//!
//! The scripts are modules that need no build step, and their types are in JSDoc comments. Text
//! reaches the page only as text nodes (`dom.js`), and a content security policy forbids every
//! fetch.

mod comparison;
mod counts;
mod details;
mod flame;
mod heaps;
mod html;
mod names;
mod packed;
mod recording;
mod samples;
mod tracks;

pub use comparison::{Chart, Check, Comparison, Series, Tone, WrongImage};
pub use html::write as write_data;
pub use recording::write;
pub use samples::Samples;

/// Only this many kernels have charts.
pub(crate) const MAX_CHARTS: usize = 300;
/// For every table but that of a recording's kernels.
pub(crate) const MAX_ROWS: usize = 1000;
/// Longer texts lose their middles.
const MAX_TEXT_WIDTH: usize = 2000;
