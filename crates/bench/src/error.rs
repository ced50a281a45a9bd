//! Helpers that create and reword errors. This crate uses the runtime's error type.

use std::fmt::Display;
use std::io;
use std::path::Path;

use gpulap::Error;

/// Makes an [`Error`] of a kind from a format string.
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        gpulap::Error::new(gpulap::ErrorKind::$kind, format!($($message)+))
    };
}

/// Returns such an error unless a condition holds.
macro_rules! ensure {
    ($condition:expr, $kind:ident, $($message:tt)+) => {
        if !$condition {
            return Err(error!($kind, $($message)+));
        }
    };
}

/// Returns a function that prefixes an error's message with `subject`.
pub(crate) fn about(subject: impl Display) -> impl FnOnce(Error) -> Error {
    move |error| error.about(subject)
}

/// Returns a copy of `error` in whose reason `from` is replaced by `to`.
pub(crate) fn replace(error: &Error, from: &str, to: &str) -> Error {
    let reworded = Error::new(error.kind(), error.reason().replace(from, to));
    error.remedy().into_iter().fold(reworded, Error::with_remedy)
}

/// Returns a function that turns an I/O error into "cannot DOING PATH: CAUSE".
pub(crate) fn failed(doing: &str, path: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| error!(Io, "cannot {doing} {path:?}: {cause}")
}

/// Converts the error of an expression or a mapping, which is only its text.
pub(crate) fn invalid_argument(problem: String) -> Error {
    error!(InvalidArgument, "{problem}")
}

/// Converts the error of reading a SPIR-V module.
pub(crate) fn invalid_kernel(cause: impl Display) -> Error {
    error!(InvalidKernel, "{cause}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reworded_error_keeps_its_remedy() {
        let missing = error!(Unavailable, "copy needs a compiler").with_remedy("Install one");
        let error = about("cannot compile")(replace(&missing, "copy", "a.comp"));
        assert_eq!(error.reason(), "cannot compile: a.comp needs a compiler");
        assert_eq!(error.remedy(), Some("Install one"));
    }
}
