//! Cases that cannot run on this machine.

use std::env;
use std::io::{self, Write};

use libtest_mimic::{Completion, Failed};

/// Whether this is a run of CI, which installs all that the tests need.
pub fn is_ci() -> bool {
    env::var("CI").is_ok_and(|value| value == "true")
}

/// The error that skips a case, with the reason.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Skip(pub String);

/// The error for something that is not installed: a [`Skip`], but in CI a failure.
pub fn missing(reason: impl ToString) -> anyhow::Error {
    let reason = reason.to_string();
    if is_ci() { anyhow::Error::msg(reason) } else { Skip(reason).into() }
}

/// Like [`missing`], for a `#[test]`, which can only return early.
#[track_caller]
pub fn report_missing(reason: &str) {
    assert!(!is_ci(), "{reason}");
    // Unlike `eprintln!`, this is not captured when a test passes.
    let _ = writeln!(io::stderr(), "skipped: {reason}");
}

/// Converts a case's result for the test runner.
pub fn completion(outcome: anyhow::Result<()>) -> Result<Completion, Failed> {
    let Err(error) = outcome else { return Ok(Completion::Completed) };
    let skip = error.downcast_ref::<Skip>().ok_or_else(|| format!("{error:#}"))?;
    Ok(Completion::ignored_with(skip))
}
