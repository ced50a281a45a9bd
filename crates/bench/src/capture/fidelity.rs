//! Whether a replay computes the outputs that the captured program got.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Outcome;

/// How a replay's outputs compare with the program's. It prints as a clause.
#[derive(Debug, Serialize, Deserialize)]
pub enum Fidelity {
    /// Every byte is equal.
    Exact,
    /// Floats differ, within the tolerance.
    WithinTolerance,
    /// The outputs equal the program's, but they did so before the kernel ran.
    Unproven,
    /// The text says when and where they differ.
    Different(String),
    /// The text says why the capture could not be replayed.
    Unknown(String),
}

impl Fidelity {
    pub(crate) fn from_outcome(outcome: &Outcome) -> Self {
        match outcome.outputs_match {
            Some(true) if outcome.max_error == Some(0.0) => Self::Exact,
            Some(true) => Self::WithinTolerance,
            Some(false) => Self::Different(outcome.explanation.clone().unwrap_or_default()),
            None => Self::Unproven,
        }
    }

    /// Whether the replay is known to compute what the program did.
    pub fn is_faithful(&self) -> bool {
        matches!(self, Self::Exact | Self::WithinTolerance)
    }

    /// The value of `origin.check` in a manifest.
    pub(crate) fn manifest_value(&self) -> Option<&'static str> {
        match self {
            Self::Exact => Some("exact"),
            Self::WithinTolerance => Some("within tolerance"),
            Self::Different(_) => Some("different"),
            Self::Unproven | Self::Unknown(_) => None,
        }
    }
}

impl fmt::Display for Fidelity {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exact => formatter.write_str("it replays exactly as in the program"),
            Self::WithinTolerance => formatter.write_str(
                "it replays within tolerance but not exactly, as when atomics add in another order",
            ),
            Self::Unproven => formatter.write_str(
                "its replay writes nothing that can be compared, so nothing shows that it computes \
                 what the program did",
            ),
            Self::Different(explanation) => {
                write!(formatter, "its replay differs from what the program got, {explanation}")
            }
            Self::Unknown(reason) => write!(formatter, "it could not be replayed: {reason}"),
        }
    }
}
