//! CSV that is safe to open in a spreadsheet.

use std::io::{self, Write};

use super::column::fields;
use super::text::printable;
use super::{Column, Screen};

/// A spreadsheet runs text that begins with one of these.
const FORMULA_STARTS: [char; 6] = ['=', '+', '-', '@', '\t', '\r'];

pub(super) type Writer<'a> = csv::Writer<&'a mut dyn Write>;

/// Writes a few rows, with their header.
pub fn write_csv<R>(
    columns: &[Column<R>],
    rows: &[R],
    screen: Screen,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut writer = begin(columns, out)?;
    rows.iter().try_for_each(|row| write_row(columns, row, screen, &mut writer))?;
    writer.flush()
}

pub(super) fn begin<'a, R>(
    columns: &[Column<R>],
    out: &'a mut dyn Write,
) -> io::Result<Writer<'a>> {
    let mut writer = csv::Writer::from_writer(out);
    writer.write_record(fields(columns).map(|(name, _)| name)).map_err(to_io)?;
    Ok(writer)
}

pub(super) fn write_row<R>(
    columns: &[Column<R>],
    row: &R,
    screen: Screen,
    writer: &mut Writer<'_>,
) -> io::Result<()> {
    for (_, column) in fields(columns) {
        let cell = (column.cell)(row);
        let is_text = cell.is_text();
        let mut value = cell.exact();
        if is_text && value.starts_with(FORMULA_STARTS) {
            value.to_mut().insert(0, '\'');
        }
        let value = if screen.is_terminal { printable(&value) } else { value };
        writer.write_field(value.as_bytes()).map_err(to_io)?;
    }
    writer.write_record(None::<&[u8]>).map_err(to_io)
}

/// Keeps the error's kind, by which a closed pipe is known.
fn to_io(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    }
}
