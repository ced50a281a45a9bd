//! The page of `bench` and `diff`: their table, and distributions side by side.

use std::io::{self, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use serde_json::{Value, json};

use super::html;
use super::names::{Name, SHORT_WIDTH};
use super::samples::Samples;
use crate::output::{Cell, Column, shown};

/// A page that is being put together. All its text may be untrusted.
#[derive(Debug, Default, Serialize)]
#[serde(tag = "kind", rename = "comparison")]
pub struct Comparison {
    title: String,
    headline: String,
    /// A sentence that follows the headline.
    pub lead: Option<String>,
    /// Shown first, because a time means nothing if the result is wrong.
    pub checks: Vec<Check>,
    /// The images that are wrong, shown below the checks.
    pub images: Vec<WrongImage>,
    /// Shown above the table.
    pub warnings: Vec<String>,
    /// What the table's columns mean, shown right below the table.
    pub legend: Option<String>,
    /// Shown last.
    pub notes: Vec<String>,
    /// Only the chart of the selected row is shown.
    pub charts: Vec<Chart>,
    headings: Vec<&'static str>,
    rows: Vec<Row>,
}

#[derive(Debug, Serialize)]
struct Row {
    /// What its first cell holds.
    name: Name,
    /// Each cell's text, and the value by which it sorts.
    cells: Vec<(String, Value)>,
    tone: Option<Tone>,
    chart: Option<usize>,
}

/// Whether the outputs of one of the table's rows are right.
#[derive(Debug, Serialize)]
pub struct Check {
    /// The row's position.
    pub row: usize,
    /// The answer, in a word or two.
    pub outcome: &'static str,
    /// The answer's colour.
    pub tone: Option<Tone>,
    /// The name of the check that failed.
    pub reason: Option<String>,
    /// The error of the worst element.
    pub error: Option<String>,
    /// The limit for that element.
    pub allowed: Option<String>,
    /// What is wrong, in sentences.
    pub explanation: Option<String>,
}

/// An output image as it should be, as it is, and their difference.
#[derive(Debug, Serialize)]
pub struct WrongImage {
    caption: String,
    /// Three PNG files, in Base64.
    pictures: [String; 3],
}

impl WrongImage {
    /// `pictures` are PNG files, in that order.
    pub fn new(caption: String, pictures: [&[u8]; 3]) -> Self {
        Self { caption, pictures: pictures.map(|picture| BASE64_STANDARD.encode(picture)) }
    }
}

/// The colour of a verdict.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Tone {
    /// Faster, or right.
    Good,
    /// Slower, or wrong.
    Bad,
}

/// Histograms on one axis.
#[derive(Debug, Serialize)]
pub struct Chart {
    /// Without one, it has the name of its row.
    title: Option<&'static str>,
    series: Vec<Series>,
}

/// One histogram.
#[derive(Debug, Serialize)]
pub struct Series {
    /// Whose durations they are.
    pub label: String,
    /// The durations.
    pub samples: Samples,
    /// As the table has it.
    pub median_ns: u64,
}

impl Chart {
    /// Leaves out the series that have no samples.
    pub fn new(title: Option<&'static str>, series: impl IntoIterator<Item = Series>) -> Self {
        let series = series.into_iter().filter(|series| !series.samples.is_empty()).collect();
        Self { title, series }
    }
}

impl Comparison {
    /// `title` says what is compared, and `headline` gives the answer.
    pub fn new(title: String, headline: String) -> Self {
        Self { title, headline, ..Self::default() }
    }

    /// Fills the table with the columns of the terminal's. The first holds the rows' names. `style`
    /// gives the colour of the row at a position, and the position of its chart.
    pub fn set_table<R>(
        &mut self,
        columns: &[Column<R>],
        rows: &[R],
        style: impl Fn(usize) -> (Option<Tone>, Option<usize>),
    ) {
        let Some((_, first)) = shown(columns).next() else { return };
        let names = Vec::from_iter(rows.iter().map(|row| first.cell(row).exact()));
        let names = Name::of_each(&Vec::from_iter(names.iter().map(|name| &**name)));
        let row = |(at, name)| {
            let (tone, chart) = style(at);
            Row { name, cells: Vec::new(), tone, chart }
        };
        self.rows = names.into_iter().enumerate().map(row).collect();
        for (heading, column) in shown(columns) {
            self.headings.push(heading);
            for (at, text) in column.texts(rows, SHORT_WIDTH).into_iter().enumerate() {
                let rank = match column.cell(&rows[at]) {
                    Cell::Text(_) => json!(text),
                    figure => json!(figure),
                };
                self.rows[at].cells.push((text, rank));
            }
        }
    }

    /// Writes the page.
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        html::write(self, out)
    }
}
