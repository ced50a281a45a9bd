//! Tables of numbers as text, as NumPy, pandas and spreadsheets write them.
//!
//! A table states no type, and a heading may look like a row. So the reader is always told how many
//! numbers to expect, which turns any such mistake into an error.

use std::io::Write;
use std::path::Path;

use csv::{ReaderBuilder, StringRecord, Trim, WriterBuilder};
use gpulap::{Result, Scalar};

use super::{Number, Value};
use crate::{about, text};

/// The delimiter is the first of these that occurs between the numbers, or else a space.
const DELIMITERS: [u8; 4] = *b"\t;|,";

pub(super) struct Table {
    pub rows: u64,
    pub columns: u64,
    /// The numbers, row by row.
    pub bytes: Vec<u8>,
}

pub(super) fn read(path: &Path, element: Scalar) -> Result<Table> {
    let text = text::decode(&text::read_bytes(path)?);
    let delimiter = delimiter_of(&text);
    let mut table = Table { rows: 0, columns: 0, bytes: Vec::new() };
    let mut marks = DecimalMarks::default();
    let mut has_row_labels = false;
    let mut reader = ReaderBuilder::new();
    reader.delimiter(delimiter).has_headers(false).flexible(true).trim(Trim::All);
    for record in reader.from_reader(text.as_bytes()).records() {
        let record = record.map_err(|cause| error!(Io, "cannot read {path:?}: {cause}"))?;
        let line = record.position().map_or(0, csv::Position::line);
        let at_line = || about(format!("{path:?}, line {line}"));
        let cells = cells_of(&record, delimiter);
        if cells.first().is_none_or(|cell| is_comment(cell)) {
            continue;
        }
        if table.rows == 0 && is_heading(&cells) {
            // pandas leaves the corner above its row labels empty.
            has_row_labels = cells[0].is_empty();
            continue;
        }
        let cells = &cells[usize::from(has_row_labels)..];
        if table.rows > 0 && cells.len() as u64 != table.columns {
            let found = cells.len();
            let columns = table.columns;
            let problem = error!(
                InvalidArgument,
                "the rows above have {columns} cells, and this one has {found}"
            );
            return Err(at_line()(problem));
        }
        for cell in cells {
            marks.note(cell, line);
            let number = Number::parse(element, &with_decimal_point(cell));
            number.map_err(|problem| at_line()(problem))?.write(&mut table.bytes);
        }
        table.rows += 1;
        table.columns = cells.len() as u64;
    }
    marks.check(delimiter).map_err(about(format_args!("{path:?}")))?;
    Ok(table)
}

/// Finds the delimiter in the last line that has a digit, since a title may hold any character.
fn delimiter_of(text: &str) -> u8 {
    let is_data = |line: &&str| !is_comment(line) && line.contains(|c: char| c.is_ascii_digit());
    let line = text.rsplit(['\n', '\r']).find(is_data).unwrap_or_default();
    let unquoted = String::from_iter(line.trim().split('"').step_by(2));
    DELIMITERS
        .into_iter()
        .find(|&delimiter| unquoted.contains(char::from(delimiter)))
        .unwrap_or(b' ')
}

/// The cells of a row, without the empty ones with which spreadsheets pad its end.
fn cells_of(record: &StringRecord, delimiter: u8) -> Vec<&str> {
    let mut cells = Vec::from_iter(record.iter().filter(|it| delimiter != b' ' || !it.is_empty()));
    while cells.pop_if(|cell| cell.is_empty()).is_some() {}
    cells
}

/// A spreadsheet's `#N/A` is a cell, and must not make its row vanish.
fn is_comment(text: &str) -> bool {
    text.strip_prefix('#').is_some_and(|rest| !rest.starts_with(|c: char| c.is_ascii_uppercase()))
}

/// A row is a heading if it has no number, or if it is an empty corner and the column numbers.
fn is_heading(cells: &[&str]) -> bool {
    let is_number = |cell: &&str| Number::parse(Scalar::F64, &with_decimal_point(cell)).is_ok();
    let counts_columns = (0..).zip(&cells[1..]).all(|(column, cell)| cell.parse() == Ok(column));
    !cells.iter().any(is_number) || cells[0].is_empty() && counts_columns
}

/// Of `1,5`, `1,024.5` or `1.024,5`, the last mark is the decimal one.
fn with_decimal_point(cell: &str) -> String {
    let cell = cell.replace(['\u{a0}', '\u{202f}'], "");
    let Some(last) = cell.rfind([',', '.']) else { return cell };
    let (whole, rest) = cell.split_at(last);
    let (decimal_mark, fraction) = rest.split_at(1);
    let mut groups = whole.split([',', '.']).skip(1);
    if whole.contains(decimal_mark) || groups.any(|group| group.len() != 3) {
        return cell;
    }
    format!("{}.{fraction}", whole.replace([',', '.'], ""))
}

/// What a table's cells show of whether a comma or a point is its decimal mark.
#[derive(Default)]
struct DecimalMarks {
    /// A cell such as `1,5`.
    has_decimal_comma: bool,
    /// A cell such as `1.5`.
    has_decimal_point: bool,
    /// The first cell such as `1,024`, with its line.
    doubtful_comma: Option<(u64, String)>,
    /// The first such as `1.024`.
    doubtful_point: Option<(u64, String)>,
}

impl DecimalMarks {
    fn note(&mut self, cell: &str, line: u64) {
        let marks = [
            (',', &mut self.has_decimal_comma, &mut self.doubtful_comma),
            ('.', &mut self.has_decimal_point, &mut self.doubtful_point),
        ];
        for (mark, is_decimal, doubtful) in marks {
            let Some((whole, fraction)) = cell.rsplit_once(mark) else { continue };
            if fraction.contains([',', '.']) {
                continue;
            }
            let whole = whole.trim_start_matches(|c: char| !c.is_ascii_digit());
            let may_group = (1..=3).contains(&whole.len()) && !whole.starts_with('0');
            if may_group && fraction.len() == 3 && fraction.bytes().all(|it| it.is_ascii_digit()) {
                doubtful.get_or_insert_with(|| (line, cell.into()));
            } else {
                *is_decimal = true;
            }
        }
    }

    /// Refuses a mark that could as well group thousands.
    fn check(self, delimiter: u8) -> Result<()> {
        // Spreadsheets write semicolons where the comma is the decimal mark.
        let may_group_by_point =
            self.has_decimal_comma || delimiter == b';' && !self.has_decimal_point;
        let comma = self.doubtful_comma.filter(|_| !self.has_decimal_comma);
        match comma.or(self.doubtful_point.filter(|_| may_group_by_point)) {
            None => Ok(()),
            Some((line, cell)) => Err(error!(
                InvalidArgument,
                "{cell} on line {line} may have decimals or thousands; save the table with commas \
                 between its cells, decimal points, and no separator of thousands"
            )),
        }
    }
}

/// Writes a row for each run of the last dimension, or for each element if there is only one.
pub(super) fn write(file: impl Write, delimiter: u8, value: &Value, path: &Path) -> Result<()> {
    let unwritable = |cause: csv::Error| error!(Io, "cannot write {path:?}: {cause}");
    let columns = if let [_, .., last] = value.shape[..] { last } else { 1 };
    let mut writer = WriterBuilder::new().delimiter(delimiter).from_writer(file);
    let mut written = 0_u64;
    value.stream(0, &mut |piece| {
        for number in piece.chunks(value.element.bytes()) {
            writer
                .write_field(Number::read(value.element, number).to_string())
                .map_err(unwritable)?;
            written += 1;
            if written.is_multiple_of(columns) {
                writer.write_record(None::<&str>).map_err(unwritable)?;
            }
        }
        Ok(())
    })?;
    writer.flush().map_err(|cause| unwritable(cause.into()))
}
