//! Child processes that cannot hang their parent.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{fs, io, mem, thread};

use anyhow::{Context, Result, bail, ensure};
use tempfile::NamedTempFile;

/// Runs a command that must succeed within the limit.
pub fn output(command: &mut Command, limit: Duration) -> Result<Finished> {
    Running::start(command)?.finish(limit)?.succeeded()
}

/// A child in a process group of its own. Dropping it ends the group.
///
/// Its output goes to files: a pipe would stay open while any of its own children lived.
pub struct Running {
    program: String,
    pid: libc::pid_t,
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
        // A shell's background job ignores Ctrl-C, and its children would too.
        // SAFETY: `signal` may be called between fork and exec.
        unsafe {
            command.pre_exec(|| {
                libc::signal(libc::SIGINT, libc::SIG_DFL);
                Ok(())
            });
        }
        let child =
            command.process_group(0).spawn().with_context(|| format!("cannot run {program}"))?;
        Ok(Self { program, pid: child.id().try_into()?, stdout, stderr })
    }

    /// Its standard output so far.
    pub fn stdout(&self) -> String {
        read(&self.stdout)
    }

    /// Its standard error so far.
    pub fn stderr(&self) -> String {
        read(&self.stderr)
    }

    /// Signals the child alone, as `kill` does.
    pub fn signal(&self, signal: libc::c_int) {
        // SAFETY: `kill` takes no pointers.
        unsafe { libc::kill(self.pid, signal) };
    }

    /// Signals the child and its descendants, as a terminal does.
    pub fn signal_group(&self, signal: libc::c_int) {
        // SAFETY: `killpg` takes no pointers.
        unsafe { libc::killpg(self.pid, signal) };
    }

    /// Whether the child has ended, so that [`Self::finish`] will not wait.
    pub fn has_ended(&self) -> bool {
        let flags = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT;
        // SAFETY: all zeros is a valid `siginfo_t`, and stays if the child still runs.
        unsafe {
            let mut info: libc::siginfo_t = mem::zeroed();
            libc::waitid(libc::P_PID, self.pid as _, &mut info, flags) != 0 || info.si_pid() != 0
        }
    }

    /// Waits for the child to end, with any status. It is an error if it outlasts the limit.
    pub fn finish(self, limit: Duration) -> Result<Finished> {
        let started = Instant::now();
        while started.elapsed() < limit {
            if let Some((status, peak_bytes)) = self.reap(libc::WNOHANG)? {
                let (stdout, stderr) = (self.stdout(), self.stderr());
                let program = self.program.clone();
                return Ok(Finished { program, status, stdout, stderr, peak_bytes });
            }
            thread::sleep(Duration::from_millis(10));
        }
        self.signal_group(libc::SIGKILL);
        self.reap(0)?;
        bail!("{} did not end within {limit:?}\n{}", self.program, last_lines(&self.stderr()))
    }

    fn reap(&self, flags: libc::c_int) -> io::Result<Option<(ExitStatus, u64)>> {
        // SAFETY: all zeros is a valid `rusage`.
        let (mut status, mut usage) = (0, unsafe { mem::zeroed::<libc::rusage>() });
        // SAFETY: both pointers are to locals.
        match unsafe { libc::wait4(self.pid, &mut status, flags, &mut usage) } {
            -1 => Err(io::Error::last_os_error()),
            0 => Ok(None),
            _ => Ok(Some((ExitStatus::from_raw(status), usage.ru_maxrss as u64 * 1024))),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.signal_group(libc::SIGKILL);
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

#[cfg(test)]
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
