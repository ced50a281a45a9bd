//! The protocol between `gpulap record --replace` and the probes, which share a folder.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{self, Path, PathBuf};

use gpulap_trace::options::KernelFilter;
use gpulap_trace::settings::REPLACE as FOLDER;
use serde::de::DeserializeOwned;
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

/// How to run SPIR-V in place of the program's kernel.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SpirvEdit {
    /// The default is the name of the program's, or else the only one.
    pub entry_point: Option<String>,
    /// Its grid, as a [`GridExpression`](crate::GridExpression). The default is the program's.
    pub groups: Option<String>,
    /// The program's grid in the dispatch that the edit was tried on.
    pub captured_groups: Option<[u32; 3]>,
    /// The macros and constants that the grid may name.
    pub variables: Vec<(String, u64)>,
}

const KERNELS_FILE: &str = "kernels.toml";
const SPIRV: &str = "spv";
const CUDA: &str = "cuda";

#[derive(Serialize, Deserialize)]
struct Kernels {
    patterns: Vec<String>,
}

/// A folder with the edits, which are numbered from 0.
#[derive(Clone, Debug)]
pub struct Replacements {
    /// The path is absolute, since the program may change directory.
    folder: PathBuf,
    /// The kernels that each edit replaces.
    kernels: Vec<KernelFilter>,
}

impl Replacements {
    /// Begins a folder with an edit for each of these filters.
    pub fn create(folder: &Path, kernels: Vec<KernelFilter>) -> io::Result<Self> {
        let patterns = Kernels { patterns: kernels.iter().map(|it| it.pattern().into()).collect() };
        fs::write(
            folder.join(KERNELS_FILE),
            toml::to_string(&patterns).map_err(io::Error::other)?,
        )?;
        Ok(Self { folder: path::absolute(folder)?, kernels })
    }

    /// The environment variable that names the folder. Set it after those of the recording.
    pub fn to_variable(&self) -> (&'static str, OsString) {
        (FOLDER, self.folder.clone().into())
    }

    /// Reads the folder from the environment. Returns `None` if no kernel is to be replaced.
    pub fn from_variables(variable: impl Fn(&'static str) -> Option<OsString>) -> Option<Self> {
        let folder = PathBuf::from(variable(FOLDER).filter(|path| !path.is_empty())?);
        let text = fs::read_to_string(folder.join(KERNELS_FILE)).ok()?;
        let Kernels { patterns } = toml::from_str(&text).ok()?;
        let kernels = patterns.iter().map(|it| it.parse().ok()).collect::<Option<_>>()?;
        Some(Self { folder, kernels })
    }

    /// The number of the first edit that is for this kernel.
    pub fn find(&self, name: &str, id: u64) -> Option<usize> {
        self.kernels.iter().position(|filter| filter.matches(name, id))
    }

    /// Whether any of the edits is for CUDA.
    pub fn has_cuda_edits(&self) -> bool {
        (0..self.kernels.len()).any(|number| self.file(number, CUDA).exists())
    }

    /// Stores a cubin or PTX, with how to launch it.
    pub fn add_cuda(&self, number: usize, edit: &CudaEdit, image: &[u8]) -> io::Result<()> {
        self.add(number, CUDA, edit, image)
    }

    /// Stores a module of SPIR-V, with how to run it.
    pub fn add_spirv(&self, number: usize, edit: &SpirvEdit, code: &[u8]) -> io::Result<()> {
        self.add(number, SPIRV, edit, code)
    }

    /// The edit with this number, if it is for CUDA.
    pub fn cuda(&self, number: usize) -> Option<(CudaEdit, Vec<u8>)> {
        self.read(number, CUDA)
    }

    /// The edit with this number, if it is SPIR-V.
    pub fn spirv(&self, number: usize) -> Option<(SpirvEdit, Vec<u8>)> {
        self.read(number, SPIRV)
    }

    /// The code of each edit that is SPIR-V.
    pub fn all_spirv(&self) -> impl Iterator<Item = Vec<u8>> {
        (0..self.kernels.len()).filter_map(|number| fs::read(self.file(number, SPIRV)).ok())
    }

    /// Logs the outcome for one kernel. It writes one line in one call, since several processes may
    /// log at once.
    pub fn note(&self, number: usize, outcome: &ReplacementOutcome) -> io::Result<()> {
        let line = outcome.as_ref().err().map_or(String::new(), |it| it.replace('\n', " ")) + "\n";
        let mut log = File::options().create(true).append(true).open(self.file(number, "log"))?;
        log.write_all(line.as_bytes())
    }

    /// The logged outcomes: one for each time that the program created a matching kernel.
    pub fn outcomes(&self, number: usize) -> Vec<ReplacementOutcome> {
        let log = fs::read_to_string(self.file(number, "log")).unwrap_or_default();
        log.lines().map(|line| if line.is_empty() { Ok(()) } else { Err(line.into()) }).collect()
    }

    fn add(&self, number: usize, kind: &str, edit: &impl Serialize, code: &[u8]) -> io::Result<()> {
        fs::write(self.file(number, kind), code)?;
        fs::write(self.file(number, "toml"), toml::to_string(edit).map_err(io::Error::other)?)
    }

    fn read<T: DeserializeOwned>(&self, number: usize, kind: &str) -> Option<(T, Vec<u8>)> {
        let code = fs::read(self.file(number, kind)).ok()?;
        Some((toml::from_str(&fs::read_to_string(self.file(number, "toml")).ok()?).ok()?, code))
    }

    fn file(&self, number: usize, extension: &str) -> PathBuf {
        self.folder.join(format!("{number}.{extension}"))
    }
}
