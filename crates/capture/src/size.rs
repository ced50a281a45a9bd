//! Limits the size of a manifest. Parsing takes far more memory than the text, and could abort.

use toml_parser::Source;
use toml_parser::lexer::TokenKind;

pub(crate) const MAX_BYTES: u64 = 16 << 20;

/// Each token takes about 100 bytes. A pointer's offset is three: a number, a comma and a space.
const MAX_TOKENS: usize = 3 << 20;

/// The most pointers that a manifest can list.
pub(crate) const MAX_POINTERS: usize = MAX_TOKENS / 3;

/// Each opening bracket or dot may create a table, which takes over 1,000 bytes.
const MAX_OPENINGS: usize = 1 << 18;

/// Within these limits, any text is parsed in under 1 GB.
pub(crate) fn check(text: &str) -> Result<(), String> {
    let (mut tokens, mut openings) = (0, 0);
    for token in Source::new(text).lex() {
        let opens = matches!(
            token.kind(),
            TokenKind::LeftSquareBracket | TokenKind::LeftCurlyBracket | TokenKind::Dot
        );
        tokens += 1;
        openings += usize::from(opens);
        let excess = if tokens > MAX_TOKENS {
            format!("{MAX_TOKENS} words, marks and spaces")
        } else if openings > MAX_OPENINGS {
            format!("{MAX_OPENINGS} opening brackets and dots")
        } else {
            continue;
        };
        return Err(format!("it has more than {excess}; it must list fewer pointers or memories"));
    }
    Ok(())
}
