//! The protocol between `gpulap record --replace` and the probes, which share a folder.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;

use gpulap_trace::settings::REPLACE as FOLDER;
use serde::{Deserialize, Serialize};

/// Whether one kernel was replaced. The error says why it was not.
pub type ReplacementOutcome = Result<(), String>;

/// How to launch a CUDA kernel in place of the program's. What is not set stays as the program has it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CudaEdit {
    /// The edit's kernel.
    pub symbol: String,
    /// What each of its parameters gets, as [`Call::pack`](crate::Call::pack) takes it.
    pub arguments: Option<Vec<String>>,
    /// Its grid, as a [`GridExpression`](crate::GridExpression).
    pub groups: Option<String>,
    /// The threads of a block.
    pub block: Option<[u32; 3]>,
    /// The dynamic shared memory of a block.
    pub shared_bytes: Option<u32>,
    /// The blocks of a cluster.
    pub cluster: Option<[u32; 3]>,
    /// Whether the blocks may wait for one another.
    pub cooperative: Option<bool>,
    /// What expressions may name, besides [the call's variables](crate::Call::variables).
    pub variables: Vec<(String, u64)>,
    /// The program's parameters, if their names and types are known.
    pub parameters: Vec<crate::Parameter>,
    /// What a launch must be like for the edit to be right.
    pub requirements: Vec<Requirement>,
}

/// Something that was assumed of the program's launch when an edit was compiled.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Requirement {
    /// The parameters have these sizes.
    Sizes(Vec<u32>),
    /// This argument, as an integer of this size, is a multiple of this number.
    Multiple(String, u32, u64),
    /// This argument, as an integer of this size, is this number.
    Equal(String, u32, i64),
    /// This expression gives the program's own grid.
    Grid(String),
}

/// A folder with the code for each kernel to replace, named by its short id.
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

    /// Whether any of the kernels is replaced by code for CUDA.
    pub fn has_cuda_edits(&self) -> bool {
        let mut entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        entries.any(|entry| entry.path().extension().is_some_and(|it| it == "toml"))
    }

    /// Stores the cubin or PTX that replaces a CUDA kernel, with how to launch it.
    pub fn add_cuda(&self, short_id: &str, edit: &CudaEdit, image: &[u8]) -> io::Result<()> {
        let [description, code] = self.cuda_files(short_id);
        fs::write(code, image)?;
        fs::write(description, toml::to_string(edit).map_err(io::Error::other)?)
    }

    /// What [`Self::add_cuda`] has stored for this kernel, if anything.
    pub fn cuda(&self, short_id: &str) -> Option<(CudaEdit, Vec<u8>)> {
        let [description, code] = self.cuda_files(short_id);
        Some((toml::from_str(&fs::read_to_string(description).ok()?).ok()?, fs::read(code).ok()?))
    }

    fn cuda_files(&self, short_id: &str) -> [PathBuf; 2] {
        ["toml", "cuda"].map(|extension| self.folder.join(format!("{short_id}.{extension}")))
    }

    /// The file with the SPIR-V that replaces a kernel.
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
