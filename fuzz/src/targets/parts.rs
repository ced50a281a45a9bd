//! Several files or blocks as one input. They have no lengths, so a mutation may lengthen one.

const SEPARATOR: &[u8] = b"\xff--\xff";

/// Each part has a byte that says what it is.
pub fn join<P: AsRef<[u8]>>(parts: impl IntoIterator<Item = (u8, P)>) -> Vec<u8> {
    parts.into_iter().flat_map(|(tag, part)| [&[tag], part.as_ref(), SEPARATOR].concat()).collect()
}

pub fn split(mut input: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
    std::iter::from_fn(move || {
        let (&tag, rest) = input.split_first()?;
        let end = rest.windows(SEPARATOR.len()).position(|it| it == SEPARATOR);
        let (part, rest) = rest.split_at(end.unwrap_or(rest.len()));
        input = rest.strip_prefix(SEPARATOR).unwrap_or_default();
        Some((tag, part))
    })
}
