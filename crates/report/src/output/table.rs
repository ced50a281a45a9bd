//! Aligned columns that fit the screen.

use std::io::{self, Write};
use std::slice;

use foldhash::HashMap;
use unicode_width::UnicodeWidthStr;

use super::text::shorten;
use super::{Column, Screen};

/// Where there is no screen to fit, a line still stops here: a name can be 64 KiB long.
pub(crate) const UNBOUNDED_WIDTH: usize = 240;

/// Spare columns go before a needed one gets narrower than this.
const COMFORTABLE_WIDTH: usize = 32;

/// Even needed columns go before an elastic one gets narrower than this.
const NARROWEST_WIDTH: usize = 12;

const GUTTER: &str = "  ";

/// One column's place in the table.
struct Slot {
    column: usize,
    width: usize,
    left_aligned: bool,
    spare: bool,
    elastic: bool,
    /// In a column of names, how the first rows' names were shortened.
    short_names: HashMap<String, String>,
}

impl Slot {
    fn text<R>(&self, column: &Column<R>, row: &R) -> String {
        let known = column.has_names.then(|| self.short_names.get(&*column.cell(row).exact()));
        match known.flatten() {
            Some(short) => short.clone(),
            None => column.texts(slice::from_ref(row), self.width).remove(0),
        }
    }

    fn limited(&self, needed: usize, spare: usize) -> usize {
        let limit = if self.spare { spare } else { needed };
        if self.elastic { self.width.min(limit) } else { self.width }
    }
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
        for slot in table.slots.iter_mut().filter(|slot| columns[slot.column].has_names) {
            let column = &columns[slot.column];
            let names = rows.iter().map(|row| column.cell(row).exact().into_owned());
            slot.short_names.extend(names.zip(column.texts(rows, slot.width)));
        }
        table.write_line(out, |slot| {
            shorten(columns[slot.column].heading.unwrap_or_default(), slot.width).into()
        })?;
        rows.iter().try_for_each(|row| table.write_row(columns, row, out))?;
        Ok(table)
    }

    /// A whole table as lines, to go among the prose.
    pub(crate) fn lines<R>(columns: &[Column<R>], rows: &[R], screen: Screen) -> Vec<String> {
        let mut text = Vec::new();
        Self::begin(columns, rows, screen, &mut text).expect("memory can be written");
        String::from_utf8_lossy(&text).lines().map(str::to_owned).collect()
    }

    pub(super) fn write_row<R>(
        &self,
        columns: &[Column<R>],
        row: &R,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        self.write_line(out, |slot| slot.text(&columns[slot.column], row))
    }

    fn fit(&mut self, width: usize) {
        while self.width(COMFORTABLE_WIDTH, NARROWEST_WIDTH) > width
            && let Some(spare) = self.slots.iter().rposition(|slot| slot.spare)
        {
            self.slots.remove(spare);
        }
        while self.width(NARROWEST_WIDTH, NARROWEST_WIDTH) > width && self.slots.len() > 1 {
            self.slots.pop();
        }
        // Needed columns have the first claim on the room that is left.
        let widest = self.slots.iter().map(|slot| slot.width).max().unwrap_or(0).min(width);
        let largest = |fits: &dyn Fn(usize) -> bool| (1..=widest).rfind(|&n| fits(n)).unwrap_or(1);
        let needed = largest(&|limit| self.width(limit, NARROWEST_WIDTH) <= width);
        let spare = largest(&|limit| self.width(needed, limit) <= width);
        self.slots.iter_mut().for_each(|slot| slot.width = slot.limited(needed, spare));
    }

    /// The table's width under these limits on its needed and its spare elastic columns.
    fn width(&self, needed: usize, spare: usize) -> usize {
        let padded = self.slots.iter().map(|slot| slot.limited(needed, spare) + GUTTER.len());
        padded.sum::<usize>().saturating_sub(GUTTER.len())
    }

    fn write_line(&self, out: &mut dyn Write, text_of: impl Fn(&Slot) -> String) -> io::Result<()> {
        let mut line = String::new();
        for slot in &self.slots {
            let text = text_of(slot);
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
    (widest > 0 || !column.optional).then(|| Slot {
        column: position,
        width: widest.max(heading.width()),
        left_aligned: cells().any(|cell| cell.is_text()),
        spare: column.spare,
        elastic: column.elastic,
        short_names: HashMap::default(),
    })
}
