//! Tests of the `gpulap` binary. The tests of `record` run shell scripts, and need no Vulkan.

mod append;
mod array_files;
mod bench;
mod capture_memory;
mod capture_privacy;
mod captured_checks;
mod checks;
mod devices;
mod diff;
mod disks;
mod doctor;
mod explain;
mod explain_counts;
mod explain_what_ifs;
mod export;
mod export_limits;
mod fields;
mod formats;
mod fuzzed;
mod images;
mod languages;
mod launch_library;
mod limits;
mod live;
mod manual;
mod newcomer;
mod npy;
mod page;
mod readers;
mod real_source;
mod record;
mod replay;
mod report;
mod signals;
mod stacks;
mod test_dir;
mod values;
mod variants;

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use gpulap_synthetic::{dispatch, process, write_stream};

/// `gpulap` with these space-separated arguments, in `folder`.
fn gpulap(folder: impl AsRef<Path>, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_gpulap"));
    command.current_dir(&folder).args(arguments.split_whitespace()).env_remove("COLUMNS");
    command.env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
    command
}

/// `gpulap record FLAGS -- sh -c SCRIPT`.
fn record(folder: impl AsRef<Path>, flags: &str, script: &str) -> Command {
    let mut command = gpulap(folder, &format!("record {flags} -- sh -c"));
    command.arg(script);
    command
}

/// Wraps `command` so that it runs after `shell` has run `preparation`.
fn under(shell: &[&str], preparation: &str, command: &Command) -> Command {
    let mut outer = Command::new(shell[0]);
    outer.args(&shell[1..]).arg(format!(r#"set -e; {preparation}; exec "$@""#));
    outer.current_dir(command.get_current_dir().unwrap());
    gpulap_harness::pass_program(&mut outer, command);
    outer
}

/// Writes a recording of `dispatches` executions of `saxpy` into `made.lap`.
fn make_recording(folder: impl AsRef<Path>, dispatches: u64) {
    write_stream(
        &folder.as_ref().join("made.lap"),
        &process(1),
        &["saxpy"],
        &Vec::from_iter((0..dispatches).map(|n| dispatch(0, n * 10, n * 10 + 8))),
    );
}

/// A shell command that stands in for the probe: it copies `made.lap` into the recording.
const FAKE_PROBE: &str = r#"cp made.lap/1.stream "$GPULAP_OUTPUT/$$.stream""#;

#[derive(Debug)]
struct Ran {
    status: i32,
    stdout: String,
    stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        let status = output.status.code().expect("gpulap itself was not killed");
        Self { status, stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

impl Ran {
    /// Asserts that the only output is one line on standard error, which contains `words`.
    #[track_caller]
    fn assert_refusal(&self, status: i32, words: &str) {
        let is_one_message = self.stdout.is_empty() && self.stderr.lines().count() == 1;
        assert!(self.status == status && is_one_message && self.stderr.contains(words), "{self:?}");
    }
}

fn run(mut command: impl std::borrow::BorrowMut<Command>) -> Ran {
    command.borrow_mut().output().unwrap().into()
}

fn names_in(folder: impl AsRef<Path>) -> Vec<String> {
    let entries = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().file_name());
    let mut names: Vec<_> = entries.map(|name| name.into_string().unwrap()).collect();
    names.sort();
    names
}
