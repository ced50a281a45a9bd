//! The protocol between `gpulap capture` and the probes. The request travels in environment
//! variables, and the probes answer with files in a staging folder.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::ops::Range;
use std::path::PathBuf;

use gpulap_trace::options::KernelFilter;
use gpulap_trace::settings::{CAPTURE as FOLDER, parse};

const KERNEL: &str = "GPULAP_CAPTURE_KERNEL";
const NTH: &str = "GPULAP_CAPTURE_NTH";
const COUNT: &str = "GPULAP_CAPTURE_COUNT";
const PROCESS: &str = "GPULAP_CAPTURE_PROCESS";
const EXTERNAL: &str = "GPULAP_CAPTURE_EXTERNAL";
const MAX_BYTES: &str = "GPULAP_CAPTURE_MAX_BYTES";

/// If a snapshot has at least this much memory, its size is reported before it is written.
pub const LARGE_SNAPSHOT_BYTES: u64 = 256 << 20;

/// The dispatches to capture.
#[derive(Clone, Debug)]
pub struct CaptureRequest {
    /// The absolute path of the staging folder, which must exist. The program may change directory.
    pub folder: PathBuf,
    /// The kernels whose executions count.
    pub kernel: KernelFilter,
    /// The first execution to capture, from 1.
    pub nth: u64,
    /// How many consecutive executions to capture.
    pub count: u32,
    /// The process to capture in, counted from 1 among those that open a device. The default is
    /// the first process that reaches execution `nth`.
    pub process: Option<u32>,
    /// The most memory that all the snapshots together may hold.
    pub max_bytes: u64,
    /// Whether an external debugger captures the submissions, in place of gpulap's snapshots.
    pub external: bool,
}

impl CaptureRequest {
    /// The environment variables that carry the request. Set them after those of the recording.
    pub fn to_variables(&self) -> Vec<(&'static str, OsString)> {
        vec![
            (FOLDER, self.folder.clone().into()),
            (KERNEL, self.kernel.pattern().into()),
            (NTH, self.nth.to_string().into()),
            (COUNT, self.count.to_string().into()),
            (PROCESS, self.process.map(|it| it.to_string()).unwrap_or_default().into()),
            (EXTERNAL, self.external.to_string().into()),
            (MAX_BYTES, self.max_bytes.to_string().into()),
        ]
    }

    /// Reads the request from the environment. Returns `None` if no capture was requested.
    pub fn from_variables(variable: impl Fn(&'static str) -> Option<OsString>) -> Option<Self> {
        Some(Self {
            folder: variable(FOLDER).filter(|path| !path.is_empty())?.into(),
            kernel: parse(&variable, KERNEL).ok()??,
            nth: parse(&variable, NTH).ok()??,
            count: parse(&variable, COUNT).ok()??,
            process: parse(&variable, PROCESS).ok()?,
            max_bytes: parse(&variable, MAX_BYTES).ok()??,
            external: parse(&variable, EXTERNAL).ok()??,
        })
    }

    /// The numbers of the executions to capture.
    pub fn executions(&self) -> Range<u64> {
        self.nth..self.nth.saturating_add(self.count.into())
    }

    /// The folder for the snapshot of one execution.
    pub fn snapshot(&self, nth: u64) -> PathBuf {
        self.folder.join(format!("snapshot-{nth}"))
    }

    /// The file for an external debugger's capture, which appears once the capture is complete.
    pub fn debugger_file(&self) -> PathBuf {
        self.folder.join("external")
    }

    /// The file that says why an execution that was submitted has no complete snapshot.
    pub fn failure_file(&self, nth: u64) -> PathBuf {
        self.folder.join(format!("failure-{nth}"))
    }

    /// The file that exists if the program launched a CUDA graph, whose kernels are not counted.
    pub fn graph_marker(&self) -> PathBuf {
        self.folder.join("graphs")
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

    /// Makes this process the one that captures. Returns false if another process came first.
    pub fn claim(&self) -> bool {
        File::create_new(self.folder.join("claimed")).is_ok()
    }

    fn process_marker(&self, number: u32) -> PathBuf {
        self.folder.join(format!("process-{number}"))
    }
}
