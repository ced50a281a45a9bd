//! Takes a view's rows one at a time, orders and cuts them, and writes them in any format.

use std::io::{self, Write};
use std::mem;

use super::column::fields;
use super::{Cell, Column, Format, Screen, Table, csv, json, units};
use crate::{Error, Summary};

/// A table's first rows decide its layout.
const LAYOUT_ROWS: usize = 4096;

/// Sorting holds the rows that it keeps, so without `--top` it keeps this many.
const MAX_SORTED_ROWS: usize = 100_000;

/// Which rows are written, in what order.
#[derive(Clone, Copy)]
pub(crate) struct Order<'a> {
    /// The field to sort by, with or without its unit; `None` keeps the order of arrival.
    pub(crate) sort: Option<&'a str>,
    pub(crate) top: Option<usize>,
}

pub(crate) struct Listing<'a, R> {
    columns: Vec<Column<R>>,
    sort_key: Option<fn(&R) -> Cell<'_>>,
    top: Option<usize>,
    /// Rows that wait to be sorted.
    held: Vec<R>,
    offered: u64,
    written: u64,
    screen: Screen,
    sink: Sink<'a, R>,
}

enum Sink<'a, R> {
    Table { out: &'a mut dyn Write, first_rows: Vec<R>, table: Option<Table> },
    Json(&'a mut dyn Write),
    Csv(Box<csv::Writer<'a>>),
}

impl<'a, R> Listing<'a, R> {
    /// JSON calls the array of rows `rows_field`.
    pub(crate) fn begin(
        rows_field: &str,
        columns: Vec<Column<R>>,
        order: Order<'_>,
        format: Format,
        screen: Screen,
        out: &'a mut dyn Write,
    ) -> Result<Self, Error> {
        let sort_key = order.sort.map(|field| sort_key(&columns, field)).transpose()?;
        let sink = match format {
            Format::Table => Sink::Table { out, first_rows: Vec::new(), table: None },
            Format::Json => json::begin(rows_field, out).map(|()| Sink::Json(out))?,
            Format::Csv => Sink::Csv(Box::new(csv::begin(&columns, out)?)),
        };
        let top = order.top;
        let held = Vec::new();
        Ok(Self { columns, sort_key, top, held, offered: 0, written: 0, screen, sink })
    }

    /// Offers a row, which is made only if it may be written.
    pub(crate) fn offer(&mut self, row: impl FnOnce() -> R) -> io::Result<()> {
        self.offered += 1;
        if self.sort_key.is_some() {
            self.held.push(row());
            if self.held.len() >= self.sorted_limit().saturating_mul(2).max(1024) {
                self.sort_held();
            }
        } else if self.top.is_none_or(|top| self.written < top as u64) {
            self.write(row())?;
        }
        Ok(())
    }

    /// Writes the remaining rows and the summary. Only a table has `footnotes`.
    pub(crate) fn finish(
        mut self,
        rows: impl IntoIterator<Item = R>,
        footnotes: &[String],
        mut summary: Summary,
    ) -> Result<Summary, Error> {
        rows.into_iter().try_for_each(|row| self.offer(|| row))?;
        self.sort_held();
        mem::take(&mut self.held).into_iter().try_for_each(|row| self.write(row))?;
        let left_out = self.offered - self.written;
        if left_out > 0 && self.top.is_none() {
            summary.warnings.push(format!(
                "Only the first {MAX_SORTED_ROWS} of {} sorted rows are listed. Pass --top N for more.",
                self.offered
            ));
        }
        match self.sink {
            Sink::Json(out) => json::end(&summary, out)?,
            Sink::Csv(mut writer) => writer.flush()?,
            Sink::Table { out, first_rows, .. } => {
                if !first_rows.is_empty() {
                    Table::begin(&self.columns, &first_rows, self.screen, out)?;
                }
                let more = units::counted(left_out, "more row", "more rows");
                let mut lines = Vec::from_iter((left_out > 0).then(|| format!("… and {more}")));
                lines.extend_from_slice(footnotes);
                if self.offered > 0 || !lines.is_empty() {
                    lines.push(String::new());
                }
                lines.extend(summary.prose());
                lines.iter().try_for_each(|line| self.screen.write_line(line, out))?;
            }
        }
        Ok(summary)
    }

    fn sorted_limit(&self) -> usize {
        self.top.unwrap_or(MAX_SORTED_ROWS)
    }

    fn sort_held(&mut self) {
        if let Some(key) = self.sort_key {
            self.held.sort_by(|a, b| key(a).rank(&key(b)));
            self.held.truncate(self.sorted_limit());
        }
    }

    fn write(&mut self, row: R) -> io::Result<()> {
        self.written += 1;
        match &mut self.sink {
            Sink::Json(out) => json::write_row(&self.columns, &row, self.written == 1, out),
            Sink::Csv(writer) => csv::write_row(&self.columns, &row, self.screen, writer),
            Sink::Table { out, table: Some(table), .. } => {
                table.write_row(&self.columns, &row, out)
            }
            Sink::Table { out, first_rows, table } => {
                first_rows.push(row);
                if first_rows.len() == LAYOUT_ROWS {
                    let rows = mem::take(first_rows);
                    *table = Some(Table::begin(&self.columns, &rows, self.screen, out)?);
                }
                Ok(())
            }
        }
    }
}

fn sort_key<R>(columns: &[Column<R>], field: &str) -> Result<fn(&R) -> Cell<'_>, Error> {
    let bare = |name: &'static str| name.strip_suffix("_ns").unwrap_or(name);
    let found = fields(columns).find(|&(name, _)| name == field || bare(name) == field);
    found.map(|(_, column)| column.cell).ok_or_else(|| Error::UnknownField {
        field: field.into(),
        known: fields(columns).map(|(name, _)| bare(name)).collect(),
    })
}
