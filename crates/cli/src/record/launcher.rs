//! Starts a program with the probe in it.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use super::program::{Program, StartFailure};
use super::signals::Signals;
use super::{environment, probe};

/// It holds signals back, so make it before anything that would have to be cleared away.
pub struct Launcher {
    layer_folder: PathBuf,
    signals: Signals,
}

impl Launcher {
    pub fn new() -> Result<Self> {
        Ok(Self { layer_folder: probe::unpack()?, signals: Signals::hold()? })
    }

    /// `words` are the program and its arguments, and `variables` tell the probe what to do.
    pub fn start(
        self,
        words: &[OsString],
        variables: Vec<(&'static str, OsString)>,
    ) -> Result<Program, StartFailure> {
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).envs(variables);
        command.envs(environment::for_layer(&self.layer_folder, |name| env::var_os(name)));
        Program::start(command, self.signals)
    }
}
