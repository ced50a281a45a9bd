//! A name as a row of words, any of which can be left out.

use std::ops::Range;

use unicode_width::UnicodeWidthStr;

use crate::output::text::shorten;

/// A longer run of letters, such as a hash, counts as several words.
const MAX_WORD_BYTES: usize = 16;

pub(super) struct Words<'a> {
    text: &'a str,
    spans: Vec<Range<usize>>,
    pub(super) list: Vec<&'a str>,
}

impl<'a> Words<'a> {
    /// Splits at punctuation, and in `camelCase`. A setting such as `[3]=64` is one word.
    pub(super) fn of(text: &'a str) -> Self {
        let mut spans: Vec<Range<usize>> = Vec::new();
        let mut previous = ' ';
        for (at, character) in text.char_indices() {
            if character.is_alphanumeric() || "[]=".contains(character) {
                let end = at + character.len_utf8();
                let is_hump = previous.is_lowercase()
                    && character.is_uppercase()
                    && text[end..].starts_with(char::is_alphabetic);
                match spans.last_mut() {
                    Some(span) if span.end == at && !is_hump && span.len() < MAX_WORD_BYTES => {
                        span.end = end;
                    }
                    _ => spans.push(at..end),
                }
            }
            previous = character;
        }
        let list = spans.iter().map(|span| &text[span.clone()]).collect();
        Self { text, spans, list }
    }

    /// How many words both begin with.
    pub(super) fn shared_with(&self, other: &Words<'_>) -> usize {
        self.list.iter().zip(&other.list).take_while(|(own, other)| own == other).count()
    }

    /// The text in `width` columns: the `wanted` words that fit, in order of preference, and then
    /// as much of its beginning as there is room for.
    pub(super) fn fit(&self, wanted: impl Iterator<Item = usize>, width: usize) -> String {
        if self.text.width() <= width {
            return self.text.into();
        }
        let mut kept: Vec<usize> = Vec::new();
        let mut try_to_keep = |word: usize| {
            let Err(place) = kept.binary_search(&word) else { return true };
            kept.insert(place, word);
            let fits = self.join(&kept).width() <= width;
            if !fits {
                kept.remove(place);
            }
            fits
        };
        for word in wanted.filter(|&word| word < self.list.len()) {
            try_to_keep(word);
        }
        for word in 0..self.list.len() {
            if !try_to_keep(word) {
                break;
            }
        }
        if kept.is_empty() { shorten(self.text, width).into() } else { self.join(&kept) }
    }

    /// The `kept` words, with the punctuation between neighbours and an ellipsis for each gap.
    fn join(&self, kept: &[usize]) -> String {
        let mut joined = String::new();
        let mut is_cut = false;
        for run in kept.chunk_by(|a, b| a + 1 == *b) {
            let [first, last] = [run[0], run[run.len() - 1]];
            is_cut = last + 1 < self.spans.len();
            let start = if first == 0 { 0 } else { self.spans[first].start };
            let end = if is_cut { self.spans[last].end } else { self.text.len() };
            joined.extend((first > 0).then_some('…'));
            joined.push_str(&self.text[start..end]);
        }
        joined.extend(is_cut.then_some('…'));
        joined
    }
}
