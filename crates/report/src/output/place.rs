//! Shortens a label such as `a.py:9 in main via vllm/…/linear.py:30 in Linear.forward`.
//!
//! Files and lines tell labels apart, and they are in the middle, which other texts lose first.

use std::borrow::Cow;

use unicode_width::UnicodeWidthStr;

/// `label` in at most `width` columns. It loses packages, then functions, and then its end.
pub(super) fn shorten_place(label: &str, width: usize) -> Cow<'_, str> {
    if label.width() <= width {
        return label.into();
    }
    let without_package = |word| str::rsplit_once(word, "/…/").map_or(word, |(_, file)| file);
    let mut label = Vec::from_iter(label.split(' ').map(without_package)).join(" ");
    if label.width() > width
        && let Some((caller, via)) = label.split_once(" via ")
        && let Some((line, _)) = caller.split_once(" in ")
    {
        label = format!("{line} via {via}");
    }
    if label.width() <= width {
        return label.into();
    }
    // Bounded, because a name may hold any number of characters that take no room.
    let heads = label.char_indices().take(4 * width).map(|(at, _)| &label[..at]);
    format!("{}…", heads.take_while(|head| head.width() < width).last().unwrap_or("")).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lines_go_last() {
        let label = "a.py:9 in main via vllm/…/linear.py:30 in Linear.forward";
        let expected = [
            label,
            "a.py:9 in main via linear.py:30 in Linear.forward",
            "a.py:9 via linear.py:30 in Linear.forward",
            "a.py:9 via linear.py:30 in Li…",
            "…",
        ];
        assert_eq!([60, 50, 45, 30, 1].map(|width| shorten_place(label, width)), expected);
    }
}
