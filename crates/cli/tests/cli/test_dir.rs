//! A temporary folder of kernels, in which tests run `gpulap`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use super::{Ran, gpulap, make_recording, record, run};

/// The flags that keep a benchmark short.
pub const SHORT_RUN: &str = "--min-time 10ms --max-time 30ms";

pub struct TestDir(TempDir);

impl TestDir {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// Creates a folder that holds the `made.lap` of [`make_recording`].
    pub fn with_recording(dispatches: u64) -> Self {
        let dir = Self::new();
        make_recording(&dir, dispatches);
        dir
    }

    pub fn with(self, name: &str, contents: impl AsRef<[u8]>) -> Self {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn command(&self, arguments: &str) -> Command {
        gpulap(self, arguments)
    }

    pub fn gpulap(&self, arguments: &str) -> Ran {
        run(self.command(arguments))
    }

    pub fn record(&self, flags: &str, script: &str) -> Ran {
        run(record(self, flags, script))
    }

    /// Runs another program with space-separated arguments. It must succeed.
    #[track_caller]
    pub fn tool(&self, program: &str, arguments: &str) {
        run(Command::new(program).args(arguments.split(' ')).current_dir(self)).assert_says(0, &[]);
    }

    pub fn run(&self, arguments: &str) -> Ran {
        self.gpulap(&format!("run {arguments}"))
    }

    pub fn bench(&self, arguments: &str) -> Ran {
        self.gpulap(&format!("bench {arguments} {SHORT_RUN}"))
    }

    /// The JSON of a benchmark that ends with this status.
    #[track_caller]
    pub fn json(&self, arguments: &str, status: i32) -> Value {
        self.bench(&format!("{arguments} --format json")).json(status)
    }
}

impl AsRef<Path> for TestDir {
    fn as_ref(&self) -> &Path {
        self.0.path()
    }
}

impl Ran {
    #[track_caller]
    pub fn json(&self, status: i32) -> Value {
        assert_eq!(self.status, status, "{self:?}");
        serde_json::from_str(&self.stdout).unwrap()
    }

    /// Asserts that the command succeeded, and printed these lines and nothing else.
    #[track_caller]
    pub fn assert_prints(&self, lines: &str) {
        assert_eq!((self.status, self.stdout.trim_end(), &*self.stderr), (0, lines, ""));
    }

    /// Asserts the exit status, and that each of `phrases` is on standard output or standard error.
    #[track_caller]
    pub fn assert_says(&self, status: i32, phrases: &[&str]) {
        let is_said = |it: &&str| self.stdout.contains(it) || self.stderr.contains(it);
        assert!(self.status == status && phrases.iter().all(is_said), "{phrases:?} in {self:?}");
    }
}

/// Returns WGSL with the buffers `a` and `b`, in which each workgroup `i` runs `body`.
pub fn wgsl(element: &str, body: &str) -> String {
    format!(
        "@group(0) @binding(0) var<storage, read_write> a: array<{element}>;
         @group(0) @binding(1) var<storage, read_write> b: array<{element}>;
         {}",
        entry_point("main", body)
    )
}

pub fn entry_point(name: &str, body: &str) -> String {
    format!(
        "@compute @workgroup_size(1)
         fn {name}(@builtin(workgroup_id) id: vec3<u32>) {{ let i = id.x; {body} }}\n"
    )
}

/// One field of each variant.
pub fn each(report: &Value, field: &str) -> Value {
    let variants = report["variants"].as_array().unwrap();
    variants.iter().map(|variant| variant.get(field).expect(field).clone()).collect()
}

pub fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is not a number"))
}
