//! What `bench` and `explain` share: the mode, and the worker process.

use std::env;
use std::process::Command;

use anyhow::{Result, bail};
use gpulap_bench::{Mode, supervise};

use crate::Checks;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum ModeName {
    /// Warm cache: the inputs stay in the cache, as far as they fit
    Batch,
    /// Cold cache: the dispatches of a batch cycle through copies of the inputs
    Rotate,
    /// Cold cache, and each dispatch is timed alone
    Cold,
}

impl From<ModeName> for Mode {
    fn from(name: ModeName) -> Self {
        match name {
            ModeName::Batch => Self::Batch,
            ModeName::Rotate => Self::Rotate,
            ModeName::Cold => Self::Cold,
        }
    }
}

/// Runs this same command again as a supervised worker, which prints the result.
pub fn run_supervised() -> Result<Checks> {
    let status = supervise(Command::new(env::current_exe()?).args(env::args_os().skip(1)))?;
    match status.code() {
        Some(0) => Ok(Checks::Passed),
        Some(1) => Ok(Checks::Failed),
        Some(2) => Ok(Checks::Incomplete),
        _ => bail!("the measurement ended with {status}"),
    }
}
