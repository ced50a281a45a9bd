//! Rows as a table, JSON, CSV or Markdown.

mod column;
mod csv;
mod json;
mod listing;
pub(crate) mod markdown;
pub(crate) mod name;
mod place;
mod table;
pub mod text;
pub mod units;

use std::io::{self, Write};

pub use self::csv::write_csv;
pub(crate) use column::shown;
pub use column::{Cell, Column};
pub use json::{SCHEMA, to_object, write_json};
pub(crate) use json::{serialize_rows, write_json_rows};
pub(crate) use listing::{Listing, Order};
pub use table::Table;
pub(crate) use table::UNBOUNDED_WIDTH;

/// How a report is written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// For people: rounded, shortened and explained.
    #[default]
    Table,
    /// The rows and the summary.
    Json,
    /// The rows only.
    Csv,
}

/// Where the output goes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Screen {
    /// The columns that a line must fit, if any.
    pub width: Option<usize>,
    /// It would act on control characters.
    pub is_terminal: bool,
}

impl Screen {
    /// Writes a line of prose, which may quote untrusted text.
    pub fn write_line(self, line: &str, out: &mut dyn Write) -> io::Result<()> {
        let line = text::printable(line);
        match self.width {
            Some(width) => writeln!(out, "{}", text::wrap(&line, width)),
            None => writeln!(out, "{line}"),
        }
    }
}
