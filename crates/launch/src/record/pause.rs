//! Pauses and resumes every process of a recording that is being written.

use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use gpulap_trace::control::Control;
use gpulap_trace::host::unix_ns;
use gpulap_trace::read::{Ending, Recording, Stream};
use gpulap_trace::record::Process;

use super::bounds::later_by;
use super::folder::own_files;
use crate::paths::entries;

/// A producer answers within half a second, but a shared file system may add to that.
const ANSWER_LIMIT: Duration = Duration::from_secs(10);
const POLL_PERIOD: Duration = Duration::from_millis(10);

/// What a recording is to do from now on.
#[derive(Clone, Copy)]
pub enum Switch {
    /// Record nothing.
    Pause,
    /// Record, and pause again after this long.
    Resume(Option<Duration>),
}

/// Switches the recording in a folder, and returns how many processes have confirmed that. It holds
/// for those that start later too.
pub fn switch(folder: &Path, switch: Switch) -> Result<usize> {
    let shown = folder.display();
    entries(folder).with_context(|| format!("cannot list {shown}"))?;
    let control = Control::of(folder);
    // A command that fails must leave no request behind.
    if control.recorder().is_none() {
        ensure!(
            !own_files(folder).is_empty(),
            "{shown} is not a recording; pass the folder that `gpulap record -o` writes"
        );
        ensure!(
            !running_processes(folder)?.is_empty(),
            "no process is recording into {shown} now; read it with `gpulap report`"
        );
    }

    let request = match switch {
        Switch::Pause => control.send(false, None),
        Switch::Resume(duration) => {
            control.send(true, duration.map(|time| later_by(unix_ns(), time)))
        }
    };
    let request = request.with_context(|| format!("cannot write to {shown}"))?;
    // A process that has no stream yet reads the request before it records anything.
    await_answers(&control, request.number, &running_processes(folder)?)
}

fn running_processes(folder: &Path) -> Result<Vec<Process>> {
    if own_files(folder).is_empty() {
        return Ok(Vec::new());
    }
    let streams = Recording::open(&[folder])?.streams;
    Ok(streams.into_iter().filter(may_be_running).map(|it| it.process).collect())
}

/// Only a process's own host can tell whether it runs.
fn may_be_running(stream: &Stream) -> bool {
    match stream.ending {
        Ending::Growing { .. } => true,
        Ending::Closed => stream.process.is_running() && stream.process.recorded_until_ns.is_none(),
        Ending::Open => stream.process.pid != 0 && !stream.process.has_ended(),
        Ending::Stopped(_) | Ending::Unreadable(_) => false,
    }
}

fn await_answers(control: &Control, number: u64, running: &[Process]) -> Result<usize> {
    let began = Instant::now();
    let mut silent = Vec::from_iter(running);
    let mut answers = 0;
    loop {
        answers += silent.extract_if(.., |process| control.is_answered(process, number)).count();
        silent.retain(|process| !process.has_ended());
        let Some(Process { pid, host, .. }) = silent.first() else { return Ok(answers) };
        if control.request().is_some_and(|latest| latest.number != number) {
            bail!(
                "another `gpulap pause` or `gpulap resume` came before all processes had answered"
            );
        }
        ensure!(
            began.elapsed() < ANSWER_LIMIT,
            "{} of {} processes did not answer within {ANSWER_LIMIT:?}, such as {pid} on {host}; it may \
             be stopped or have been killed, and obeys if it runs again",
            silent.len(),
            running.len()
        );
        thread::sleep(POLL_PERIOD);
    }
}
