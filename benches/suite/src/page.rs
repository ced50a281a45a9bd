//! `docs/performance.md`, in which each part of the benchmarks has a table to fill.

use anyhow::{Context, Result};

use super::figure::{COLUMNS, Figure};

pub const PATH: &str = "docs/performance.md";
const END: &str = "<!-- end -->";

pub struct Page(String);

impl Page {
    /// The page is embedded in the program, since a bundle has no checkout.
    pub fn as_built() -> Self {
        Self(include_str!("../../../docs/performance.md").into())
    }

    pub fn text(&self) -> &str {
        &self.0
    }

    /// Replaces everything between the part's two marker comments.
    pub fn fill(&mut self, part: &str, figures: &[Figure], hardware: &str) -> Result<()> {
        let opening = format!("<!-- cargo xtask bench {part} -->\n");
        let start = self.0.find(&opening).map(|at| at + opening.len());
        let range = start.and_then(|start| Some(start..start + self.0[start..].find(END)?));
        let range = range.with_context(|| format!("{PATH} lacks {opening:?} or its {END:?}"))?;
        self.0.replace_range(range, &format!("{}\nOn {hardware}.\n", table(figures)));
        Ok(())
    }
}

/// Columns that no figure has are left out.
pub fn table(figures: &[Figure]) -> String {
    let rows: Vec<_> = figures.iter().map(Figure::cells).collect();
    let is_used = |column: &usize| rows.iter().any(|row| !row[*column].is_empty());
    let used: Vec<_> = (0..COLUMNS.len()).filter(is_used).collect();
    let line = |row: &[String; 6]| {
        format!("| {} |\n", Vec::from_iter(used.iter().map(|&at| &*row[at])).join(" | "))
    };
    let rule = format!("|{}\n", "---|".repeat(used.len()));
    [line(&COLUMNS.map(String::from)), rule].into_iter().chain(rows.iter().map(line)).collect()
}

#[cfg(test)]
mod tests {
    use clap::ValueEnum;

    use super::*;
    use crate::Part;

    #[test]
    fn only_the_parts_own_table_changes() {
        let section = |part, table| format!("<!-- cargo xtask bench {part} -->\n{table}{END}\n");
        let mut page = Page(section("one", "old\n") + &section("two", "kept\n"));
        page.fill("one", &[Figure::new("Wait", 2.0, "s")], "a GPU").unwrap();
        let new = "| Measurement | gpulap |\n|---|---|\n| Wait | 2 s |\n\nOn a GPU.\n";
        assert_eq!(page.text(), section("one", new) + &section("two", "kept\n"));
        assert!(page.fill("three", &[], "a GPU").is_err());
    }

    #[test]
    fn every_part_has_a_table() {
        for part in Part::value_variants() {
            Page::as_built().fill(&part.name(), &[], "a GPU").unwrap();
        }
    }
}
