//! The protocol between `gpulap capture` and the probes, which share a staging folder. The request
//! is a file in it, and the probes answer with others.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::ops::Range;
use std::path::PathBuf;

use gpulap_trace::options::KernelFilter;
use gpulap_trace::settings::CAPTURE as FOLDER;
use serde::{Deserialize, Serialize};

const REQUEST_FILE: &str = "request.toml";

/// If a snapshot has at least this much memory, its size is reported before it is written.
pub const LARGE_SNAPSHOT_BYTES: u64 = 256 << 20;

/// The dispatches to capture.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CaptureRequest {
    /// The absolute path of the staging folder, which must exist. The program may change directory.
    #[serde(skip)]
    pub folder: PathBuf,
    /// There is at least one, and each counts its own executions.
    pub targets: Vec<Target>,
    /// How many consecutive executions of each target to capture.
    pub count: u32,
    /// The most memory that all the snapshots together may hold.
    pub max_bytes: u64,
    /// Whether an external debugger captures the submissions, in place of gpulap's snapshots.
    pub external: bool,
}

/// Which executions count, and which of them is wanted first.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Target {
    /// The kernels whose executions count.
    #[serde(with = "crate::as_text")]
    pub kernel: KernelFilter,
    /// If it is set, only dispatches with this grid count. An indirect one has no known grid.
    pub groups: Option<[u32; 3]>,
    /// The first execution to capture, from 1.
    pub nth: u64,
    /// The process to capture in, counted from 1 among those that open a device. The default is
    /// the first process that reaches execution `nth`.
    pub process: Option<u32>,
}

/// One of the executions that are to be captured.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Wanted {
    /// A position in [`CaptureRequest::targets`].
    pub target: usize,
    /// Its number among that target's executions, from 1.
    pub nth: u64,
}

impl Target {
    /// The first execution of these kernels, on any grid and in any process.
    pub fn new(kernel: KernelFilter) -> Self {
        Self { kernel, groups: None, nth: 1, process: None }
    }

    /// Whether an execution counts.
    pub fn matches(&self, name: &str, id: u64, groups: Option<[u32; 3]>) -> bool {
        (self.groups.is_none() || self.groups == groups) && self.kernel.matches(name, id)
    }
}

impl CaptureRequest {
    /// Writes the request, and returns the environment variable that leads a probe to it. Set that
    /// after those of the recording.
    pub fn publish(&self) -> io::Result<(&'static str, OsString)> {
        // TOML's integers are signed.
        let request = Self { max_bytes: self.max_bytes.min(i64::MAX as u64), ..self.clone() };
        let text = toml::to_string(&request).map_err(io::Error::other)?;
        fs::write(self.folder.join(REQUEST_FILE), text)?;
        Ok((FOLDER, self.folder.clone().into()))
    }

    /// Reads the request that the environment leads to. Returns `None` if there is none.
    pub fn from_variables(variable: impl Fn(&'static str) -> Option<OsString>) -> Option<Self> {
        let folder = PathBuf::from(variable(FOLDER).filter(|path| !path.is_empty())?);
        let text = fs::read_to_string(folder.join(REQUEST_FILE)).ok()?;
        Some(Self { folder, ..toml::from_str(&text).ok()? })
    }

    /// Whether some target counts this kernel, on some grid.
    pub fn names(&self, name: &str, id: u64) -> bool {
        self.targets.iter().any(|target| target.kernel.matches(name, id))
    }

    /// The numbers of a target's executions that are to be captured.
    pub fn executions(&self, target: usize) -> Range<u64> {
        let nth = self.targets[target].nth;
        nth..nth.saturating_add(self.count.into())
    }

    /// The first execution that is wanted of a target.
    pub fn first(&self, target: usize) -> Wanted {
        Wanted { target, nth: self.targets[target].nth }
    }

    /// Every wanted execution, target by target.
    pub fn all(&self) -> impl Iterator<Item = Wanted> {
        let of = |target| self.executions(target).map(move |nth| Wanted { target, nth });
        (0..self.targets.len()).flat_map(of)
    }

    /// Its position in [`Self::all`].
    pub fn position(&self, Wanted { target, nth }: Wanted) -> usize {
        target * self.count as usize + (nth - self.targets[target].nth) as usize
    }

    /// The folder for the snapshot of one execution.
    pub fn snapshot(&self, wanted: Wanted) -> PathBuf {
        self.file("snapshot", wanted)
    }

    /// The file that says why an execution that was submitted has no complete snapshot.
    pub fn failure_file(&self, wanted: Wanted) -> PathBuf {
        self.file("failure", wanted)
    }

    /// Notes that two targets want the same execution, which is saved only as `saved`.
    pub fn note_alias(&self, wanted: Wanted, saved: Wanted) {
        let _ = fs::write(self.file("alias", wanted), self.position(saved).to_string());
    }

    /// The execution under which `wanted` has its snapshot or its failure.
    pub fn saved_as(&self, wanted: Wanted) -> Wanted {
        let position = fs::read_to_string(self.file("alias", wanted)).ok();
        position.and_then(|text| self.all().nth(text.parse().ok()?)).unwrap_or(wanted)
    }

    fn file(&self, kind: &str, wanted: Wanted) -> PathBuf {
        self.folder.join(format!("{kind}-{}", self.position(wanted)))
    }

    /// The file for an external debugger's capture, which appears once the capture is complete.
    pub fn debugger_file(&self) -> PathBuf {
        self.folder.join("external")
    }

    /// The file that exists if the program launched a CUDA graph with a conditional node. The
    /// kernels in its body are not counted.
    pub fn conditional_marker(&self) -> PathBuf {
        self.folder.join("conditional")
    }

    /// The size in bytes of each large snapshot that a probe has started so far, in order.
    pub fn large_sizes(&self) -> Vec<u64> {
        let notes = fs::read_to_string(self.sizes_file()).unwrap_or_default();
        let whole_lines = notes.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n'));
        whole_lines.filter_map(|line| line.parse().ok()).collect()
    }

    /// Records the size of a snapshot if it is large. A probe may not write to the program's
    /// standard streams, so `gpulap capture` reads the size and prints it.
    pub fn note_size(&self, bytes: u64) {
        if bytes >= LARGE_SNAPSHOT_BYTES {
            let file = File::options().create(true).append(true).open(self.sizes_file());
            let _ = file.and_then(|mut file| file.write_all(format!("{bytes}\n").as_bytes()));
        }
    }

    fn sizes_file(&self) -> PathBuf {
        self.folder.join("sizes")
    }

    /// Numbers this process, from 1, among those that have opened a device.
    pub fn take_process_number(&self) -> Option<u32> {
        let mut number = 1;
        loop {
            match File::create_new(self.process_marker(number)) {
                Ok(_) => return Some(number),
                Err(error) if error.kind() == ErrorKind::AlreadyExists => number += 1,
                Err(_) => return None,
            }
        }
    }

    /// How many processes have opened a device.
    pub fn processes(&self) -> u32 {
        (1..).take_while(|&number| self.process_marker(number).exists()).count() as u32
    }

    /// Makes this process the one that captures a target. Returns false if another came first.
    pub fn claim(&self, target: usize) -> bool {
        File::create_new(self.folder.join(format!("claimed-{target}"))).is_ok()
    }

    fn process_marker(&self, number: u32) -> PathBuf {
        self.folder.join(format!("process-{number}"))
    }
}
