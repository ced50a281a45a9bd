//! Checks this machine by running, recording and capturing a kernel on each device.

mod checks;
mod scratch;

use anyhow::Result;
pub use checks::examine;
use serde::Serialize;

/// The result of one check.
#[derive(Serialize)]
pub struct Finding {
    /// What was checked.
    pub check: String,
    /// Whether it works.
    pub status: Status,
    /// What was found.
    pub detail: String,
    /// What to do about it, unless it works.
    pub remedy: Option<String>,
}

/// Whether a check passed.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// It works.
    Ok,
    /// It is not on this machine, and the rest works without it.
    Absent,
    /// It does not work.
    Failed,
}

impl Finding {
    fn of(check: impl Into<String>, found: Result<String>, remedy: &str) -> Self {
        let (status, detail, remedy) = match found {
            Ok(detail) => (Status::Ok, detail, None),
            Err(error) => (Status::Failed, format!("{error:#}"), Some(remedy.into())),
        };
        Self { check: check.into(), status, detail, remedy }
    }

    fn absent(check: impl Into<String>, detail: impl Into<String>, remedy: &str) -> Self {
        let remedy = Some(remedy.into());
        Self { check: check.into(), status: Status::Absent, detail: detail.into(), remedy }
    }
}
