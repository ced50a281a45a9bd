//! `gpulap pause` and `gpulap resume`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use gpulap_launch::Switch;

use crate::console;
use crate::launch::as_argument;
use crate::record::nonzero_duration;

/// Pause a running recording, in all its processes
#[derive(clap::Args)]
#[command(after_help = "Examples:
  gpulap pause server.lap")]
pub struct PauseArguments {
    /// The folder that `gpulap record` is writing
    #[arg(value_name = "RUN")]
    recording: PathBuf,
}

/// Resume a paused recording, in all its processes
#[derive(clap::Args)]
#[command(after_help = "Examples:
  gpulap resume server.lap
  gpulap resume server.lap --duration 10s")]
pub struct ResumeArguments {
    /// The folder that `gpulap record` is writing
    #[arg(value_name = "RUN")]
    recording: PathBuf,

    /// Pause again after TIME, such as 10s or 500ms; this command does not wait for that
    #[arg(long, value_name = "TIME", value_parser = nonzero_duration)]
    duration: Option<Duration>,
}

pub fn pause(arguments: &PauseArguments) -> Result<()> {
    let processes = switch(&arguments.recording, Switch::Pause)?;
    let folder = as_argument(&arguments.recording);
    console::say(&format!("paused {processes}; to see it: gpulap report {folder}"));
    Ok(())
}

pub fn resume(arguments: &ResumeArguments) -> Result<()> {
    let processes = switch(&arguments.recording, Switch::Resume(arguments.duration))?;
    let end = match arguments.duration {
        Some(duration) => format!(" for {duration:?}"),
        None => format!("; to stop: gpulap pause {}", as_argument(&arguments.recording)),
    };
    console::say(&format!("recording {processes}{end}"));
    Ok(())
}

/// Returns the processes that have confirmed it, in words.
fn switch(folder: &Path, switch: Switch) -> Result<String> {
    Ok(match gpulap_launch::switch(folder, switch)? {
        0 => "any process that opens a GPU, though none has one now".into(),
        1 => "1 process".into(),
        count => format!("{count} processes"),
    })
}
