//! Runs `gpulap` commands in a scratch folder. Each is a separate process, so that a driver's crash
//! or hang only fails one check.

use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde::de::DeserializeOwned;
use tempfile::TempDir;
use wait_timeout::ChildExt;

/// Starting CUDA on a machine with many GPUs can take most of this.
const COMMAND_TIMEOUT: Duration = Duration::from_secs(60);

/// Each of these test kernels adds 1 to the one word of its buffer.
const TRIALS: [(&str, &str); 5] = [
    ("trial.wgsl", include_str!("trial.wgsl")),
    ("trial.comp", include_str!("trial.comp")),
    ("trial.hlsl", include_str!("trial.hlsl")),
    ("trial.ptx", include_str!("trial.ptx")),
    ("trial.cu", include_str!("trial.cu")),
];

pub struct Scratch {
    folder: TempDir,
    gpulap: PathBuf,
}

/// What a command that succeeded has written.
pub struct Output {
    pub stdout: String,
    /// gpulap's own messages, as one line.
    pub messages: String,
}

impl Scratch {
    pub fn new(gpulap: &Path) -> Result<Self> {
        let fill = |folder: TempDir| {
            let write = |(name, text)| fs::write(folder.path().join(name), text);
            TRIALS.into_iter().try_for_each(write).map(|()| folder)
        };
        let folder = tempfile::tempdir().and_then(fill);
        let folder = folder.context("cannot work in a temporary folder; set TMPDIR to another")?;
        Ok(Self { folder, gpulap: gpulap.into() })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Runs `gpulap FLAGS`.
    pub fn gpulap(&self, flags: &[&str]) -> Result<Output> {
        self.run(flags.iter().map(OsString::from))
    }

    /// Runs `gpulap FLAGS -- gpulap INNER`.
    pub fn nested(&self, flags: &[&str], inner: &[&str]) -> Result<Output> {
        let flags = flags.iter().map(OsString::from);
        let inner = inner.iter().map(OsString::from);
        self.run(flags.chain(["--".into(), self.gpulap.clone().into()]).chain(inner))
    }

    pub fn json<T: DeserializeOwned>(&self, flags: &[&str]) -> Result<T> {
        let stdout = self.gpulap(&[flags, &["--format=json"]].concat())?.stdout;
        serde_json::from_str(&stdout).context("something else writes to standard output")
    }

    /// The streams are files, since a pipe would stay open while a stuck grandchild lived.
    fn run(&self, arguments: impl Iterator<Item = OsString>) -> Result<Output> {
        let [stdout, stderr] = ["stdout", "stderr"].map(|name| self.path(name));
        let mut command = Command::new(&self.gpulap);
        command.args(arguments).current_dir(&self.folder).stdin(Stdio::null());
        command.stdout(File::create(&stdout)?).stderr(File::create(&stderr)?);
        let mut child = command.spawn().context("cannot run gpulap")?;
        let Some(status) = child.wait_timeout(COMMAND_TIMEOUT)? else {
            child.kill()?;
            bail!("it did not end within {COMMAND_TIMEOUT:?}");
        };
        let read = |path| fs::read(path).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        let messages = read(stderr)?;
        let lines = messages.lines().map(|line| line.trim_start_matches("gpulap: ").trim());
        let messages = lines.filter(|line| !line.is_empty()).collect::<Vec<_>>().join("; ");
        match (status.success(), messages.is_empty()) {
            (true, _) => Ok(Output { stdout: read(stdout)?, messages }),
            (false, true) => bail!("it ended with {status}"),
            (false, false) => bail!(messages),
        }
    }
}
