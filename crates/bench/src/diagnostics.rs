//! Finds the files and lines in what compilers print.

use serde::Serialize;

/// One of a compiler's errors.
#[derive(Debug, PartialEq, Serialize)]
pub struct Diagnostic {
    /// The source file, as the compiler names it.
    pub file: String,
    /// Its line, from 1.
    pub line: u32,
    /// Its column, from 1, if the compiler tells that.
    pub column: Option<u32>,
    /// What is wrong there.
    pub message: String,
}

impl Diagnostic {
    /// The errors in the text of a failure. Warnings and notes are left out.
    pub fn all_in(text: &str) -> Vec<Self> {
        let mut found = Vec::new();
        let mut heading = None;
        for line in text.lines().map(str::trim) {
            // naga and newer releases of slangc put the place on a line of its own.
            let below = ["┌─ ", "--> "].iter().find_map(|arrow| line.strip_prefix(arrow));
            if let Some(place) = below {
                let located = heading.take().zip(Self::locate(place));
                found.extend(located.map(|(message, it)| Self { message, ..it }));
            } else if let Some(located) = line.strip_prefix("ERROR: ").and_then(Self::locate) {
                found.push(located);
            } else if let Some(message) = after_error(line) {
                heading = Some(message.into());
            } else if let Some(located) = Self::locate(line) {
                let message = after_error(&located.message).map(String::from);
                found.extend(message.map(|message| Self { message, ..located }));
            }
        }
        found.retain(|it| !it.message.contains("compilation terminated"));
        found
    }

    /// Parses `FILE:LINE[:COLUMN]` or `FILE(LINE[,COLUMN])`. The rest of the text is the message.
    fn locate(text: &str) -> Option<Self> {
        fn number(text: &str) -> Option<(u32, &str)> {
            let end = text.find(|it: char| !it.is_ascii_digit()).unwrap_or(text.len());
            Some((text[..end].parse().ok()?, &text[end..]))
        }
        text.match_indices([':', '(']).find_map(|(at, _)| {
            let (line, rest) = number(&text[at + 1..])?;
            let column = rest.strip_prefix([':', ',']).and_then(number);
            let rest = column.map_or(rest, |(_, rest)| rest).trim_start_matches(')');
            let message = if rest.is_empty() { rest } else { rest.strip_prefix(':')? };
            // gpulap's own words come before the last ": ".
            let file = text[..at].rsplit(": ").next()?.into();
            Some(Self { file, line, column: column.map(|it| it.0), message: message.trim().into() })
        })
    }
}

/// What follows `error:`, `error 30015:`, `error[E30015]:` or Python's `NameError:`.
fn after_error(text: &str) -> Option<&str> {
    let (kind, message) = text.split_once(':')?;
    let is_error = kind.starts_with("error") || kind.ends_with(" error") || kind.ends_with("Error");
    is_error.then(|| message.trim())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_compilers_error_has_its_place() {
        let cases = [
            (
                "glslc has refused it:\nmy (1)/k.comp:5: error: bad\n1 error generated.",
                "my (1)/k.comp",
                None,
            ),
            ("ERROR: k.comp:5: bad\nERROR: k.comp:5: '' : compilation terminated", "k.comp", None),
            ("C:\\k.hlsl:5:7: error: bad\nC:\\k.hlsl:6:1: warning: odd", "C:\\k.hlsl", Some(7)),
            ("k.slang(5): error 30015: bad", "k.slang", None),
            ("k.cu: NVRTC has refused it:\nk.cu(5): error: bad", "k.cu", None),
            ("error: bad\n  ┌─ k.wgsl:5:7\n  │", "k.wgsl", Some(7)),
            ("edit.py: /w/edit.py:5: NameError: bad", "/w/edit.py", None),
        ];
        for (text, file, column) in cases {
            let expected = Diagnostic { file: file.into(), line: 5, column, message: "bad".into() };
            assert_eq!(Diagnostic::all_in(text), [expected], "{text}");
        }
    }
}
