//! The protocol between `gpulap record --replace` and the probes, which share a folder.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;

use gpulap_trace::settings::REPLACE as FOLDER;

/// Whether one kernel was replaced. The error says why it was not.
pub type ReplacementOutcome = Result<(), String>;

/// A folder with a file of SPIR-V for each kernel to replace, named by its short id.
#[derive(Clone, Debug)]
pub struct Replacements {
    /// The path is absolute, since the program may change directory.
    pub folder: PathBuf,
}

impl Replacements {
    /// The environment variable that names the folder. Set it after those of the recording.
    pub fn to_variable(&self) -> (&'static str, OsString) {
        (FOLDER, self.folder.clone().into())
    }

    /// Reads the folder from the environment. Returns `None` if no kernel is to be replaced.
    pub fn from_variables(variable: impl Fn(&'static str) -> Option<OsString>) -> Option<Self> {
        Some(Self { folder: variable(FOLDER).filter(|path| !path.is_empty())?.into() })
    }

    /// The file with the code that replaces a kernel.
    pub fn code(&self, short_id: &str) -> PathBuf {
        self.folder.join(format!("{short_id}.spv"))
    }

    /// Logs the outcome for one kernel. It writes one line in one call, since several processes may
    /// log at once.
    pub fn note(&self, short_id: &str, outcome: &ReplacementOutcome) -> io::Result<()> {
        let line = outcome.as_ref().err().map_or(String::new(), |it| it.replace('\n', " ")) + "\n";
        File::options()
            .create(true)
            .append(true)
            .open(self.log(short_id))?
            .write_all(line.as_bytes())
    }

    /// The logged outcomes: one for each time that the program created the kernel.
    pub fn outcomes(&self, short_id: &str) -> Vec<ReplacementOutcome> {
        let log = fs::read_to_string(self.log(short_id)).unwrap_or_default();
        log.lines().map(|line| if line.is_empty() { Ok(()) } else { Err(line.into()) }).collect()
    }

    fn log(&self, short_id: &str) -> PathBuf {
        self.folder.join(format!("{short_id}.log"))
    }
}
