//! The variables that make the CUDA driver and NVTX load the probe.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::{Caller, probe};

pub const INJECTIONS: [&str; 2] = ["CUDA_INJECTION64_PATH", "NVTX_INJECTION64_PATH"];

/// Each variable can name only one library, so the probe displaces any other tool's.
pub fn variables(
    library: &Path,
    variable: impl Fn(&str) -> Option<OsString>,
    caller: &Caller,
) -> [(&'static str, OsString); 2] {
    INJECTIONS.map(|name| {
        let theirs = variable(name).filter(|it| !it.is_empty()).map(PathBuf::from);
        if let Some(theirs) = theirs.filter(|it| !it.parent().is_some_and(probe::is_folder)) {
            caller.say(&format!(
                "warning: {name} names {}, which will not be loaded",
                theirs.display()
            ));
        }
        (name, library.into())
    })
}
