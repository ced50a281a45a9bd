//! The probes' side of `gpulap record --replace`.

use std::sync::LazyLock;

pub use gpulap_capture::ReplacementOutcome as Outcome;
use gpulap_capture::Replacements;

/// The kernels that this process was asked to replace, if any.
pub fn wanted() -> Option<&'static Replacements> {
    static REPLACEMENTS: LazyLock<Option<Replacements>> =
        LazyLock::new(|| Replacements::from_variables(std::env::var_os));
    REPLACEMENTS.as_ref()
}
