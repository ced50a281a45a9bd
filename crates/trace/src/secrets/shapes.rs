//! Secrets that are known by their own form, whatever they are called.

use std::ops::Range;

use super::{end_of, is_blank, is_in_name, is_quote};

/// How well-known services begin their tokens. `eyJ` begins every JSON Web Token.
const TOKEN_PREFIXES: &str = "hf_ sk- sk_live_ rk_live_ gsk_ xai- nvapi- r8_ wandb_v1_ ghp_ gho_ \
                              ghu_ ghs_ ghr_ github_pat_ glpat- xoxb- xoxp- xoxa- pypi- npm_ \
                              dckr_pat_ dapi AKIA ASIA AIza ya29. eyJ";

const MIN_TOKEN_BYTES: usize = 20;

/// A name that people make up has no longer run of letters and digits that mixes their kinds.
const MIN_RANDOM_BYTES: usize = 12;

/// A URL's user and password are looked for within this many bytes.
const MAX_USER_BYTES: usize = 2048;

/// The secret that the run of name characters at `name` is, or introduces.
pub(super) fn find(text: &[u8], name: Range<usize>) -> Option<Range<usize>> {
    let word = &text[name.clone()];
    let rest = &text[name.end..];
    if is_token(word) {
        Some(name)
    } else if rest.starts_with(b"://") {
        url_password(text, name.end + "://".len())
    } else if word == b"Bearer" && rest.starts_with(b" ") {
        let start = end_of(text, name.end, is_blank);
        let end = end_of(text, start, |byte| is_in_name(byte) || b"+/=~".contains(&byte));
        (start < end).then_some(start..end)
    } else if word == b"PRIVATE" && rest.starts_with(b" KEY-----") {
        Some(name.end + " KEY-----".len()..text.len())
    } else {
        None
    }
}

/// Whether a whole argument looks drawn at random, and not like a word or a file's name.
pub(super) fn is_opaque(word: &[u8]) -> bool {
    word.len() >= MIN_TOKEN_BYTES
        && word[0] != b'-'
        && word.iter().all(|&byte| is_in_name(byte) && byte != b'.')
        && has_random_run(word)
}

fn is_token(word: &[u8]) -> bool {
    word.len() >= MIN_TOKEN_BYTES
        && TOKEN_PREFIXES
            .split(' ')
            .any(|prefix| word.strip_prefix(prefix.as_bytes()).is_some_and(has_random_run))
}

fn has_random_run(word: &[u8]) -> bool {
    let mut runs = word.split(|byte| !byte.is_ascii_alphanumeric());
    runs.any(|run| run.len() >= MIN_RANDOM_BYTES && !run.iter().all(u8::is_ascii_lowercase))
}

/// In `USER:PASSWORD@HOST` the password, and in `TOKEN@HOST` the token. People do not escape a `/`
/// or an `@` in a password, so it reaches to the last `@`.
fn url_password(text: &[u8], start: usize) -> Option<Range<usize>> {
    let text = &text[..text.len().min(start + MAX_USER_BYTES)];
    let url_end = end_of(text, start, |byte| !byte.is_ascii_whitespace() && !is_quote(byte));
    let user_end = end_of(&text[..url_end], start, |byte| !b":/@[".contains(&byte));
    let last_at = start + text[start..url_end].iter().rposition(|&byte| byte == b'@')?;
    match text[user_end] {
        b':' => {
            let digits_end = end_of(text, user_end + 1, |byte| byte.is_ascii_digit());
            let is_port = digits_end > user_end + 1 && b"/?,".contains(&text[digits_end]);
            (!is_port).then_some(user_end + 1..last_at)
        }
        b'@' if is_opaque(&text[start..user_end]) => Some(start..user_end),
        _ => None,
    }
}
