//! JSON that is safe to print, one row to a line.

use std::io::{self, Write};

use serde::{Serialize, Serializer};
use serde_json::{Map, Value, json};

use super::Column;
use super::column::fields;
use super::text::is_active;

/// Rises only if a field changes its meaning or goes.
pub const SCHEMA: u32 = 1;

struct Object<'a, R>(&'a [Column<R>], &'a R);

impl<R> Serialize for Object<'_, R> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(fields(self.0).map(|(name, column)| (name, (column.cell)(self.1))))
    }
}

/// Serializes rows as an array within a larger document.
pub(crate) fn serialize_rows<R, S: Serializer>(
    columns: &[Column<R>],
    rows: &[R],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(rows.iter().map(|row| Object(columns, row)))
}

/// A row's fields, for a document of the caller's own.
pub fn to_object<R>(columns: &[Column<R>], row: &R) -> Map<String, Value> {
    fields(columns).map(|(name, column)| (name.into(), json!((column.cell)(row)))).collect()
}

/// Writes a whole document.
pub fn write_json(document: &impl Serialize, out: &mut dyn Write) -> io::Result<()> {
    write_inert(&serde_json::to_string_pretty(document)?, out)?;
    writeln!(out)
}

/// Writes a few rows as the array `rows_field`, and then the fields of `rest`.
pub(crate) fn write_json_rows<R>(
    rows_field: &str,
    columns: &[Column<R>],
    rows: &[R],
    rest: &impl Serialize,
    out: &mut dyn Write,
) -> io::Result<()> {
    begin(rows_field, out)?;
    rows.iter().enumerate().try_for_each(|(at, row)| write_row(columns, row, at == 0, out))?;
    end(rest, out)
}

/// Opens the document, and the array called `rows_field`.
pub(super) fn begin(rows_field: &str, out: &mut dyn Write) -> io::Result<()> {
    write!(out, "{{\n  \"schema\": {SCHEMA},\n  \"{rows_field}\": [")
}

pub(super) fn write_row<R>(
    columns: &[Column<R>],
    row: &R,
    first: bool,
    out: &mut dyn Write,
) -> io::Result<()> {
    out.write_all(if first { b"\n    " } else { b",\n    " })?;
    write_inert(&serde_json::to_string(&Object(columns, row))?, out)
}

/// Closes the array, and ends the document with the fields of `rest`.
pub(super) fn end(rest: &impl Serialize, out: &mut dyn Write) -> io::Result<()> {
    out.write_all(b"\n  ],")?;
    let object = serde_json::to_string_pretty(rest)?;
    write_inert(object.strip_prefix('{').unwrap_or(&object), out)?;
    writeln!(out)
}

/// Escapes the control characters that JSON leaves alone. They can occur only inside a string.
fn write_inert(json: &str, out: &mut dyn Write) -> io::Result<()> {
    let mut written = 0;
    for (at, active) in json.char_indices().filter(|&(_, c)| c > '~' && is_active(c)) {
        write!(out, "{}\\u{:04x}", &json[written..at], u32::from(active))?;
        written = at + active.len_utf8();
    }
    out.write_all(&json.as_bytes()[written..])
}
