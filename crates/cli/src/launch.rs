//! What `record` and `capture` share.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{self, ExitCode};
use std::sync::Arc;

use anyhow::Result;
use gpulap_launch::{Caller, StartError};

use crate::console;

/// The exit status when gpulap itself fails. `env` and `timeout` use the same.
pub const OWN_FAILURE: u8 = 125;

#[derive(clap::Args)]
pub struct CuptiChoice {
    /// The libcupti to use, or its folder [default: the program's own, or the toolkit's]
    #[arg(long = "cupti", value_name = "PATH", value_parser = existing)]
    pub path: Option<PathBuf>,
}

/// Makes the path absolute, since the program may change directory.
fn existing(text: &str) -> Result<PathBuf, String> {
    let path = std::path::absolute(text).ok().filter(|path| path.exists());
    path.ok_or_else(|| "there is no such file or folder".into())
}

pub fn caller() -> Result<Caller> {
    // The link works even if the file has been replaced, and `pkill gpulap` does not match it.
    let helper =
        if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { env::current_exe()? };
    Ok(Caller { helper, relays_signals: true, notify: Arc::new(console::say_in_lines) })
}

/// Passes a program's status on, or prints an error. If the status is too wide for an `ExitCode`,
/// the process exits here.
pub fn exit_code(outcome: Result<u32>) -> ExitCode {
    let status = outcome.unwrap_or_else(|error| {
        console::say_in_lines(&format!("{error:#}"));
        error.downcast_ref::<StartError>().map_or(OWN_FAILURE, |error| error.status).into()
    });
    u8::try_from(status).map_or_else(|_| process::exit(status.cast_signed()), ExitCode::from)
}

/// Quotes a path for a shell, in a way that cannot be taken for a flag.
pub fn as_argument(path: &Path) -> String {
    let path = path.to_string_lossy();
    let path = if path.starts_with('-') { format!("./{path}") } else { path.into() };
    shlex::try_quote(&path).map_or_else(|_| path.clone(), String::from)
}
