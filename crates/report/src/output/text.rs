//! Escapes untrusted text for a terminal, and fits text to the terminal's width.

use std::borrow::Cow;
use std::fmt::Write;

use unicode_width::UnicodeWidthStr;

/// Whether a terminal would act on the character, or reorder or hide text because of it.
pub(super) fn is_active(character: char) -> bool {
    character.is_control()
        || matches!(
            character,
            '\u{ad}'
                | '\u{61c}'
                | '\u{200b}'..='\u{200f}'
                | '\u{2028}'..='\u{202e}'
                | '\u{2060}'..='\u{206f}'
                | '\u{feff}'
        )
}

/// `text` with control characters written as escapes, such as `\n` and `\u{1b}`.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_active) {
        return text.into();
    }
    let mut printable = String::with_capacity(text.len() + 8);
    for character in text.chars() {
        if is_active(character) {
            printable.extend(character.escape_default());
        } else {
            printable.push(character);
        }
    }
    printable.into()
}

/// `text` in at most `width` columns. The middle goes, since names differ most at their ends.
pub(crate) fn shorten(text: &str, width: usize) -> Cow<'_, str> {
    if text.width() <= width {
        return text.into();
    }
    let room = width.saturating_sub(1);
    // Bounded, because a name may hold any number of characters that take no room.
    let cuts = || text.char_indices().map(|(at, _)| at);
    let heads = cuts().take(4 * width).map(|at| &text[..at]);
    let head = heads.take_while(|head| head.width() <= room.div_ceil(2)).last().unwrap_or("");
    let tails = cuts().rev().take(4 * width).map(|at| &text[at..]);
    let tail = tails.take_while(|tail| tail.width() <= room - head.width()).last().unwrap_or("");
    format!("{head}…{tail}").into()
}

/// Breaks a line between words. Its later parts are indented a little more than its first.
pub fn wrap(line: &str, width: usize) -> String {
    let words = line.trim_start();
    let indent = line.len() - words.len();
    let hanging = indent + 2;
    let mut wrapped = " ".repeat(indent);
    let mut column = indent;
    for (position, word) in words.split(' ').enumerate() {
        let word = shorten(word, width.saturating_sub(hanging).max(1));
        if position > 0 && column + 1 + word.width() > width {
            let _ = write!(wrapped, "\n{:hanging$}", "");
            column = hanging;
        } else if position > 0 {
            wrapped.push(' ');
            column += 1;
        }
        wrapped.push_str(&word);
        column += word.width();
    }
    wrapped
}

/// Two hexadecimal digits for each byte, in order.
pub fn hex(bytes: &[u8]) -> String {
    let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    digits.map(|digit| char::from(b"0123456789abcdef"[usize::from(digit)])).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_become_escapes() {
        assert_eq!(printable("a\x1b[2J\n\u{202e}\u{9b}é"), r"a\u{1b}[2J\n\u{202e}\u{9b}é");
    }

    #[test]
    fn shortening_keeps_both_ends_and_counts_columns() {
        assert_eq!(shorten("mul_mat_vec_q4_0_f32", 20), "mul_mat_vec_q4_0_f32");
        assert_eq!(shorten("mul_mat_vec_q4_0_f32", 12), "mul_ma…0_f32");
        assert_eq!(shorten("行列の掛け算です", 8), "行列…す");
    }

    #[test]
    fn wrapped_lines_hang() {
        assert_eq!(wrap("  one two three four", 11), "  one two\n    three\n    four");
    }
}
