//! Aligned columns that fit the screen.

use std::io::{self, Write};

use unicode_width::UnicodeWidthStr;

use super::text::shorten;
use super::{Column, Screen};

/// Where there is no screen to fit, a line still stops here: a name can be 64 KiB long.
const UNBOUNDED_WIDTH: usize = 240;

/// Spare columns go before an elastic one gets narrower than this.
const COMFORTABLE_WIDTH: usize = 32;

/// Even needed columns go before an elastic one gets narrower than this.
const NARROWEST_WIDTH: usize = 10;

const GUTTER: &str = "  ";

/// One column's place in the table.
struct Slot {
    column: usize,
    width: usize,
    left_aligned: bool,
    spare: bool,
    elastic: bool,
}

/// Which columns a table has, and how wide they are.
pub struct Table {
    slots: Vec<Slot>,
}

impl Table {
    /// Writes the headings and `rows`, which decide the layout for any rows that follow.
    pub fn begin<R>(
        columns: &[Column<R>],
        rows: &[R],
        screen: Screen,
        out: &mut dyn Write,
    ) -> io::Result<Self> {
        let slots = columns.iter().enumerate().filter_map(|(at, column)| slot(at, column, rows));
        let mut table = Self { slots: slots.collect() };
        table.fit(screen.width.unwrap_or(UNBOUNDED_WIDTH));
        table.write_line(out, |at| columns[at].heading.unwrap_or_default().into())?;
        rows.iter().try_for_each(|row| table.write_row(columns, row, out))?;
        Ok(table)
    }

    pub(super) fn write_row<R>(
        &self,
        columns: &[Column<R>],
        row: &R,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        self.write_line(out, |at| (columns[at].cell)(row).readable())
    }

    fn fit(&mut self, width: usize) {
        while self.width(COMFORTABLE_WIDTH) > width
            && let Some(spare) = self.slots.iter().rposition(|slot| slot.spare)
        {
            self.slots.remove(spare);
        }
        while self.width(NARROWEST_WIDTH) > width && self.slots.len() > 1 {
            self.slots.pop();
        }
        let widest = self.slots.iter().map(|slot| slot.width).max().unwrap_or(0).min(width);
        let limit = (1..=widest).rev().find(|&limit| self.width(limit) <= width).unwrap_or(1);
        for slot in self.slots.iter_mut().filter(|slot| slot.elastic) {
            slot.width = slot.width.min(limit);
        }
    }

    /// The table's width if no elastic column is wider than `limit`.
    fn width(&self, limit: usize) -> usize {
        let width = |slot: &Slot| if slot.elastic { slot.width.min(limit) } else { slot.width };
        let padded: usize = self.slots.iter().map(|slot| width(slot) + GUTTER.len()).sum();
        padded.saturating_sub(GUTTER.len())
    }

    fn write_line(&self, out: &mut dyn Write, text_of: impl Fn(usize) -> String) -> io::Result<()> {
        let mut line = String::new();
        for slot in &self.slots {
            let text = text_of(slot.column);
            let text = if slot.elastic { shorten(&text, slot.width) } else { (&text).into() };
            let padding = " ".repeat(slot.width.saturating_sub(text.width()));
            line.extend(if slot.left_aligned { [&*text, &padding] } else { [&*padding, &text] });
            line.push_str(GUTTER);
        }
        writeln!(out, "{}", line.trim_end())
    }
}

fn slot<R>(position: usize, column: &Column<R>, rows: &[R]) -> Option<Slot> {
    let heading = column.heading?;
    let cells = || rows.iter().map(column.cell);
    let widest = cells().map(|cell| cell.readable().width()).max().unwrap_or(0);
    (widest > 0 || !column.spare).then(|| Slot {
        column: position,
        width: widest.max(heading.width()),
        left_aligned: cells().any(|cell| cell.is_text()),
        spare: column.spare,
        elastic: column.elastic,
    })
}
