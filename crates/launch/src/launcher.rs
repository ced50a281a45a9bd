//! Starts a program with the probe in it, and waits for it.

use std::env;
use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use gpulap_trace::secrets::mask_command;
use gpulap_trace::settings::{Settings, VULKAN_LAYER_NAME};

use crate::os::{Program, Signals};
use crate::{Caller, inject, probe};

/// The exit statuses that a shell returns for these two failures.
const CANNOT_RUN: u8 = 126;
const NOT_FOUND: u8 = 127;

/// The error for a program that did not start.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct StartError {
    message: String,
    /// The exit status that a shell would return.
    pub status: u8,
}

/// Creating a launcher may block signals, so create it before any file that needs cleaning up.
pub(crate) struct Launcher<'a> {
    caller: &'a Caller,
    /// Without a probe, only a program that uses gpulap's runtime is recorded.
    probe_folder: Option<PathBuf>,
    signals: Option<Signals>,
}

impl<'a> Launcher<'a> {
    pub fn new(caller: &'a Caller) -> Result<Self> {
        // A program has one probe, which reports to the innermost gpulap.
        if Settings::output_from(env::var_os).is_some() {
            caller.say("warning: the gpulap that started this one will see nothing of the program");
        }
        let probe_folder = if probe::EXISTS { Some(probe::unpack()?) } else { None };
        let signals = if caller.relays_signals { Some(Signals::hold()?) } else { None };
        Ok(Self { caller, probe_folder, signals })
    }

    /// `words` are the program and its arguments, and `variables` tell the probe what to do. Any
    /// Vulkan layers that the variables name are placed below the probe.
    pub fn start(
        self,
        words: &[OsString],
        variables: Vec<(&'static str, OsString)>,
    ) -> Result<Program> {
        let program = program(words)?;
        let mut command = Command::new(program);
        command.args(&words[1..]).envs(variables.clone());
        if let Some(folder) = &self.probe_folder {
            let variable = |name: &str| {
                let given = variables.iter().find(|(given, _)| *given == name);
                given.map(|(_, value)| value.clone()).or_else(|| env::var_os(name))
            };
            let library = folder.join(probe::library_name());
            command.envs(inject::vulkan::for_layer(VULKAN_LAYER_NAME, folder, variable));
            if cfg!(target_os = "linux") {
                command.envs(inject::cuda::variables(&library, variable, self.caller));
            }
            #[cfg(target_os = "linux")]
            command.envs(inject::hsa::variables(&library, variable));
        }
        let started = Program::start(&mut command, self.signals, self.caller);
        Ok(started.map_err(|error| StartError::new(program, &error))?)
    }
}

/// The first word of a command.
pub(crate) fn program(words: &[OsString]) -> Result<&Path> {
    words.first().map(Path::new).context("the command is empty; name a program to run")
}

impl StartError {
    fn new(program: &Path, error: &io::Error) -> Self {
        let exists = program.components().count() > 1 && program.is_file();
        let (status, remedy) = match error.kind() {
            ErrorKind::NotFound if exists => {
                (NOT_FOUND, "the file is there, so its interpreter (#!) or loader is not")
            }
            ErrorKind::NotFound => (NOT_FOUND, "check its name and PATH"),
            _ => (CANNOT_RUN, "check that it is an executable file"),
        };
        // If the user wrote `HF_TOKEN=… program`, as in a shell, the secret is the program's name.
        let name: Vec<_> = mask_command([program.as_os_str().as_encoded_bytes().into()]).collect();
        let name = String::from_utf8_lossy(&name[0]);
        Self { message: format!("cannot run {name}: {error}; {remedy}"), status }
    }
}
