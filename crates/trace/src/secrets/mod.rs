//! Masks the secrets in a command line, because recordings get shared.
//!
//! A secret is known by the name that it is given under, or by its shape. Both are looked for
//! within each argument too, since that may be a script, a URL or a piece of JSON.

mod names;
mod shapes;
#[cfg(test)]
mod tests;

use std::ops::Range;

use names::Secret;

/// What stands in the place of a secret.
pub const MASK: &str = "***";

/// The arguments, each with [`MASK`] in place of its secrets. Masking them again changes nothing.
pub fn mask_command(arguments: impl IntoIterator<Item = Vec<u8>>) -> impl Iterator<Item = Vec<u8>> {
    let mut expected = Expected::Anything;
    arguments.into_iter().map(move |argument| {
        let is_whole_secret = expected.is_secret(&argument);
        let masked = if is_whole_secret {
            MASK.into()
        } else {
            mask_text(&argument, expected == Expected::Script)
        };
        expected = match expected {
            Expected::Value(Secret::Key) | Expected::FurtherKey if is_whole_secret => {
                Expected::FurtherKey
            }
            _ if is_whole_secret => Expected::PerhapsKey,
            _ => Expected::after(&argument),
        };
        masked
    })
}

/// What an argument is expected to be, given the one before it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Expected {
    Anything,
    /// The value of a flag such as `--api-key`.
    Value(Secret),
    /// A flag may take several keys. Only a flag, a path or a plain word ends them.
    FurtherKey,
    /// A `login` command takes a key without a flag.
    PerhapsKey,
    /// What `sh -c` runs.
    Script,
}

impl Expected {
    fn after(argument: &[u8]) -> Self {
        match argument {
            b"login" => Self::PerhapsKey,
            b"-c" | b"-lc" | b"-ec" | b"-xc" | b"-ic" | b"--wrap" => Self::Script,
            [b'-', ..] if argument.iter().all(|&byte| is_in_name(byte)) => {
                Secret::named(argument).map_or(Self::Anything, Self::Value)
            }
            _ => Self::Anything,
        }
    }

    fn is_secret(self, argument: &[u8]) -> bool {
        match self {
            Self::Value(secret) => !is_flag(argument) && secret.may_be(argument),
            Self::FurtherKey => {
                let is_plain = argument.iter().all(u8::is_ascii_lowercase);
                let is_path = argument.iter().any(|byte| b"./\\=".contains(byte));
                !is_flag(argument) && !is_plain && !is_path && Secret::Key.may_be(argument)
            }
            Self::PerhapsKey => argument == MASK.as_bytes() || shapes::is_opaque(argument),
            Self::Anything | Self::Script => false,
        }
    }
}

fn mask_text(text: &[u8], is_script: bool) -> Vec<u8> {
    let mut masked = Vec::with_capacity(text.len());
    let mut copied = 0;
    let mut position = 0;
    while position < text.len() {
        let name = position..end_of(text, position, is_in_name);
        position = name.end.max(position + 1);
        if name.is_empty() {
            continue;
        }
        let by_name = || named_value(text, name.clone(), is_script);
        let Some((value, is_secret)) =
            shapes::find(text, name.clone()).map(|value| (value, true)).or_else(by_name)
        else {
            continue;
        };
        position = position.max(value.end);
        if is_secret {
            masked.extend(&text[copied..value.start]);
            masked.extend(MASK.as_bytes());
            copied = value.end;
        }
    }
    masked.extend(&text[copied..]);
    masked
}

/// The value that follows a secret's name, as in `NAME=V`, `--name V`, `Name: V` or `"name": "V"`,
/// and whether that value could be a secret.
fn named_value(text: &[u8], name: Range<usize>, is_script: bool) -> Option<(Range<usize>, bool)> {
    let secret = Secret::named(&text[name.clone()])?;
    let after_quote = end_of(text, name.end, |byte| is_quote(byte) || byte == b'\\');
    // As in `environ["NAME"] = V`.
    let is_subscript = after_quote > name.end && text.get(after_quote) == Some(&b']');
    let separator = end_of(text, after_quote + usize::from(is_subscript), is_blank);
    let before = text[..name.start].last().copied();
    // As in `NAME=VALUE` or `--env=NAME=VALUE`, where no shell will split the value.
    let leads_argument = !is_script && before.is_none_or(|byte| byte == b'=');

    let value = match *text.get(separator)? {
        b'=' if leads_argument => separator + 1..text.len(),
        // In a script, `NAME= word` sets nothing.
        b'=' if separator == name.end => word(text, separator + 1, before),
        b'=' => word(text, end_of(text, separator + 1, is_blank), before),
        // An HTTP header's value has several words.
        b':' if separator == name.end && before.is_none_or(|it| b"'\"=\n".contains(&it)) => {
            let start = end_of(text, separator + 1, is_blank);
            let quote = before.filter(|&byte| is_quote(byte));
            start..end_of(text, start, |byte| Some(byte) != quote && byte != b'\n')
        }
        // The fields of an object are judged by their own names.
        b':' if text[separator + 1..].trim_ascii_start().starts_with(b"{") => return None,
        b':' => word(text, end_of(text, separator + 1, is_blank), Some(b',')),
        // A list of arguments, as in `["--api-key", "V"]`.
        b',' if text[name.start] == b'-' && after_quote > name.end => {
            word(text, end_of(text, separator + 1, is_blank), Some(b','))
        }
        _ if text[name.start] == b'-' && separator > after_quote => {
            let start = end_of(text, separator, |byte| is_blank(byte) || b"\\\n".contains(&byte));
            Some(word(text, start, None)).filter(|value| !is_flag(&text[value.clone()]))?
        }
        _ => return None,
    };
    // A script that takes a secret from a variable or a command does not hold it.
    let is_expansion = is_script
        && text[value.clone()].starts_with(b"$")
        && text[..value.start].last() != Some(&b'\'');
    let is_secret = !is_expansion && secret.may_be(&text[value.clone()]);
    Some((value, is_secret))
}

/// The value that begins at `start`, without the quotes or brackets around it. `before_name` tells
/// whether it is one of a list, which a comma or a bracket ends.
fn word(text: &[u8], start: usize, before_name: Option<u8>) -> Range<usize> {
    let (opening, closing): (usize, &[u8]) = match text[start..] {
        [b'\\', b'"', ..] => (2, b"\\\""),
        [b'"', ..] => (1, b"\""),
        [b'\'', ..] => (1, b"'"),
        [b'[', ..] => (1, b"]"),
        _ => (0, b""),
    };
    let is_in_list = before_name.is_some_and(|byte| b",{(".contains(&byte));
    let ends_at = |rest: &[u8]| match rest[0] {
        _ if opening > 0 => rest.starts_with(closing),
        b',' | b'}' | b')' => is_in_list,
        byte => byte.is_ascii_whitespace() || is_quote(byte) || b"&;|".contains(&byte),
    };
    let mut end = start + opening;
    while end < text.len() {
        end += match text[end..] {
            // How a shell writes an apostrophe between apostrophes.
            [b'\'', b'\\', b'\'', b'\'', ..] if closing == b"'" => 4,
            _ if ends_at(&text[end..]) => break,
            [b'\\', _, ..] => 2,
            _ => 1,
        };
    }
    start + opening..end
}

/// Whether it is the next flag, and so no value. A key in Base64 may begin with a hyphen too.
fn is_flag(word: &[u8]) -> bool {
    match word {
        [b'-', b'-', ..] => true,
        [b'-', letters @ ..] => letters.iter().all(|&it| it.is_ascii_lowercase() || it == b'_'),
        _ => false,
    }
}

/// Where the bytes from `start` on that `belongs` accepts end.
fn end_of(text: &[u8], start: usize, belongs: impl Fn(u8) -> bool) -> usize {
    start + text[start..].iter().take_while(|&&byte| belongs(byte)).count()
}

fn is_in_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"-_.".contains(&byte)
}

fn is_quote(byte: u8) -> bool {
    byte == b'"' || byte == b'\''
}

fn is_blank(byte: u8) -> bool {
    byte == b' ' || byte == b'\t'
}
