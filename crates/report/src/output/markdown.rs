//! Markdown in GitHub's flavour, in which untrusted text stays text.

use std::io::{self, Write};

use super::text::printable;
use super::{Column, shown};

/// A name can be 64 KiB long, which is all that a comment on a pull request may be.
const NAME_WIDTH: usize = 80;

/// What could begin markup, a link, a mention or a formula within a line.
const ACTIVE: &str = r"\`*_[]<>|&~#@$";

/// Writes a sentence or several, and an empty line.
pub(crate) fn write_paragraph(text: &str, out: &mut dyn Write) -> io::Result<()> {
    let escaped =
        |character| ACTIVE.contains(character).then_some('\\').into_iter().chain([character]);
    writeln!(out, "{}\n", String::from_iter(printable(text).chars().flat_map(escaped)))
}

/// Writes the columns that a table has, unless there are no rows. Elastic ones hold names.
pub(crate) fn write_table<R>(
    columns: &[Column<R>],
    rows: &[R],
    out: &mut dyn Write,
) -> io::Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    let shown = shown(columns).map(|(heading, it)| (heading, it, it.texts(rows, NAME_WIDTH)));
    let shown =
        shown.filter(|(_, it, texts)| !it.optional || texts.iter().any(|it| !it.is_empty()));
    let mut lines = vec![Vec::new(); 2 + rows.len()];
    for (heading, column, texts) in shown {
        let is_text = rows.iter().any(|row| column.cell(row).is_text());
        let head = [heading, if is_text { "---" } else { "--:" }].map(String::from);
        let body = texts.into_iter().map(|text| match text {
            name if column.elastic && !name.is_empty() => code(&name),
            figure => figure.replace('~', r"\~"),
        });
        lines.iter_mut().zip(head.into_iter().chain(body)).for_each(|(line, cell)| line.push(cell));
    }
    lines.iter().try_for_each(|cells| writeln!(out, "| {} |", cells.join(" | ")))
}

/// A code span for a table's cell, which only a pipe could end early.
fn code(text: &str) -> String {
    // A backslash of the text's own must not cancel the one that escapes a pipe.
    let text = if text.contains(r"\|") { text.replace('\\', r"\\") } else { text.into() };
    let longest_run = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run + 1);
    let padding = if longest_run > 0 { " " } else { "" };
    format!("{fence}{padding}{}{padding}{fence}", text.replace('|', r"\|"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_name_leaves_its_cell() {
        assert_eq!(code("mul<T>_*"), "`mul<T>_*`");
        assert_eq!(code("`a|b``"), r"``` `a\|b`` ```");
        assert_eq!(code(r"a\|b"), r"`a\\\|b`");
    }
}
