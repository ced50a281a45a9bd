//! Child processes that cannot hang their parent.

use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result, bail, ensure};
use tempfile::NamedTempFile;

use crate::group::Group;

const POLL_PERIOD: Duration = Duration::from_millis(10);

/// Runs a command that must succeed within the limit.
pub fn output(command: &mut Command, limit: Duration) -> Result<Finished> {
    attempt(command, limit)?.succeeded()
}

/// Runs a command that must end within the limit, with any status.
pub fn attempt(command: &mut Command, limit: Duration) -> Result<Finished> {
    Running::start(command)?.finish(limit)
}

/// A child in a process group of its own. Dropping it ends the group.
///
/// Its output goes to files: a pipe would stay open while any of its own children lived.
pub struct Running {
    program: String,
    pub(crate) group: Group,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

/// What a child left.
#[derive(Debug)]
pub struct Finished {
    program: String,
    /// How it ended.
    pub status: ExitStatus,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
    /// The most memory that it, or any descendant that was waited for, held at once.
    pub peak_bytes: u64,
}

impl Running {
    /// Starts the command with no input.
    pub fn start(command: &mut Command) -> Result<Self> {
        let program = command.get_program().display().to_string();
        let (stdout, stderr) = (NamedTempFile::new()?, NamedTempFile::new()?);
        command.stdin(Stdio::null()).stdout(stdout.reopen()?).stderr(stderr.reopen()?);
        let group = Group::start(command).with_context(|| format!("cannot run {program}"))?;
        Ok(Self { program, group, stdout, stderr })
    }

    /// Its standard output so far.
    pub fn stdout(&self) -> String {
        read(&self.stdout)
    }

    /// Its standard error so far.
    pub fn stderr(&self) -> String {
        read(&self.stderr)
    }

    /// Waits for the child to end, with any status. It is an error if it outlasts the limit.
    pub fn finish(mut self, limit: Duration) -> Result<Finished> {
        let started = Instant::now();
        while started.elapsed() < limit {
            if let Some((status, peak_bytes)) = self.group.reap()? {
                let (stdout, stderr) = (self.stdout(), self.stderr());
                let program = self.program.clone();
                return Ok(Finished { program, status, stdout, stderr, peak_bytes });
            }
            thread::sleep(POLL_PERIOD);
        }
        self.group.kill();
        while self.group.reap()?.is_none() {
            thread::sleep(POLL_PERIOD);
        }
        bail!("{} did not end within {limit:?}\n{}", self.program, last_lines(&self.stderr()))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.group.kill();
    }
}

impl Finished {
    /// Turns a bad status into an error that quotes the end of standard error.
    pub fn succeeded(self) -> Result<Self> {
        let Self { program, status, stderr, .. } = &self;
        ensure!(status.success(), "{program} failed ({status})\n{}", last_lines(stderr));
        Ok(self)
    }
}

fn read(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).into()
}

fn last_lines(text: &str) -> String {
    let lines: Vec<&str> = text.lines().collect();
    lines[lines.len().saturating_sub(20)..].join("\n")
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    fn shell(script: &str, limit: Duration) -> Result<Finished> {
        output(Command::new("sh").args(["-c", script]), limit)
    }

    #[test]
    fn a_failure_quotes_standard_error() {
        let error = shell("echo why >&2; exit 3", Duration::MAX).unwrap_err();
        assert_eq!(error.to_string(), "sh failed (exit status: 3)\nwhy");
    }

    #[test]
    fn a_hang_becomes_an_error() {
        let error = shell("sleep 1000", Duration::ZERO).unwrap_err();
        assert!(error.to_string().starts_with("sh did not end"));
    }
}
