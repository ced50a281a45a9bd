//! Runs a benchmark where a crash or a hang costs only the variant that caused it.
//!
//! A kernel's fault can end the process or lose its device, so the work is done in a second
//! process. That *worker* logs each step before it takes it. If it dies in a step, the *supervisor*
//! restarts it with the list of fatal steps, and the new worker skips those.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::{env, thread};

use gpulap::{ErrorKind, Result};
use serde::{Deserialize, Serialize};

use crate::error::failed;

/// Names the folder of the two files below.
const FOLDER_VARIABLE: &str = "GPULAP_BENCH_WORKER";

/// One [`Note`] on each line: those of earlier workers, and then this one's.
const NOTES: &str = "notes";

/// The supervisor locks this file, so a worker that gets the lock knows that it is orphaned.
const SUPERVISOR_LOCK: &str = "lock";

/// The exit status of a worker that has given up. The supervisor reads the cause from the notes.
const GAVE_UP: u8 = 2;

#[derive(Serialize, Deserialize)]
enum Note {
    Began {
        subject: String,
        step: String,
    },
    Ended,
    Fault(Fault),
    /// Something that a later worker need not do again.
    Done(String),
}

/// A step that ended a worker.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Fault {
    subject: String,
    pub step: String,
    pub cause: String,
}

/// Starts `worker`, and starts it again whenever a variant has ended it. Returns its last status.
///
/// The worker is any program that builds the same [`Benchmark`](crate::Benchmark) each time, and
/// gives that its [`Worker`]. Usually it is the running program itself:
///
/// ```no_run
/// use std::process::{Command, exit};
///
/// use gpulap_bench::{Worker, supervise};
///
/// # fn build() -> gpulap_bench::Benchmark<'static> { unreachable!() }
/// let Some(worker) = Worker::current()? else {
///     let mut again = Command::new(std::env::current_exe()?);
///     let status = supervise(again.args(std::env::args_os().skip(1)))?;
///     exit(status.code().unwrap_or(2));
/// };
/// println!("{}", build().isolated(&worker).measure()?);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn supervise(worker: &mut Command) -> Result<ExitStatus> {
    let mut history = Vec::new();
    loop {
        let program = PathBuf::from(worker.get_program());
        let (status, mut notes) = run_once(worker, &history).map_err(failed("run", &program))?;
        let is_new = notes.len() > history.len();
        let fault = match notes.pop().filter(|_| is_new) {
            Some(Note::Fault(fault)) => fault,
            Some(Note::Began { subject, step }) if gpulap_os::has_crashed(status) => {
                Fault { subject, step, cause: format!("the process crashed, with {status}") }
            }
            _ => return Ok(status),
        };
        notes.retain(|note| matches!(note, Note::Fault(_) | Note::Done(_)));
        history = notes;
        history.push(Note::Fault(fault));
    }
}

fn run_once(worker: &mut Command, history: &[Note]) -> io::Result<(ExitStatus, Vec<Note>)> {
    let folder = tempfile::tempdir()?;
    let lock = File::create_new(folder.path().join(SUPERVISOR_LOCK))?;
    lock.lock()?;
    let mut notes = File::create_new(folder.path().join(NOTES))?;
    history.iter().try_for_each(|note| write_note(&notes, note))?;
    let status = worker.env(FOLDER_VARIABLE, folder.path()).status()?;
    notes.rewind()?;
    Ok((status, read_notes(&notes)?))
}

fn write_note(mut file: &File, note: &Note) -> io::Result<()> {
    file.write_all((serde_json::to_string(note)? + "\n").as_bytes())
}

fn read_notes(mut file: &File) -> io::Result<Vec<Note>> {
    let mut text = String::new();
    file.read_to_string(&mut text)?;
    Ok(text.lines().map(serde_json::from_str).collect::<Result<_, _>>()?)
}

/// The process that [`supervise`] has started. It knows the steps in which earlier workers died.
#[derive(Debug)]
pub struct Worker {
    notes: File,
    /// The faults of earlier workers, by subject.
    faults: HashMap<String, Vec<Fault>>,
    done: HashSet<String>,
}

impl Worker {
    /// `None` unless this process is supervised. Call it once: it takes the supervisor's files.
    pub fn current() -> Result<Option<Self>> {
        let Some(folder) = env::var_os(FOLDER_VARIABLE).map(PathBuf::from) else { return Ok(None) };
        Self::open(&folder).map(Some).map_err(failed("read the supervisor's notes in", &folder))
    }

    fn open(folder: &Path) -> io::Result<Self> {
        let notes = File::options().read(true).append(true).open(folder.join(NOTES))?;
        let lock = File::open(folder.join(SUPERVISOR_LOCK))?;
        // Both sides have the files open now, and Ctrl-C would leave the folder behind.
        let _ = fs::remove_dir_all(folder);
        thread::Builder::new().name("gpulap-watch".into()).spawn(move || {
            if lock.lock_shared().is_ok() {
                gpulap_os::exit_at_once(GAVE_UP);
            }
        })?;
        let mut worker = Self { notes, faults: HashMap::new(), done: HashSet::new() };
        for note in read_notes(&worker.notes)? {
            match note {
                Note::Fault(fault) => {
                    worker.faults.entry(fault.subject.clone()).or_default().push(fault);
                }
                Note::Done(task) => _ = worker.done.insert(task),
                Note::Began { .. } | Note::Ended => {}
            }
        }
        Ok(worker)
    }

    /// Whether an earlier worker died.
    pub fn is_restarted(&self) -> bool {
        !self.faults.is_empty()
    }

    /// Does `work`, unless an earlier worker died in this step for this subject: that is an error.
    ///
    /// If `work` times out or loses the device, the process ends here, and is started again.
    pub fn attempt<T>(
        &self,
        subject: &str,
        step: &str,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        if let Some(fault) = self.faults_of(subject).iter().find(|fault| fault.step == step) {
            return Err(error!(Driver, "{}", fault.cause));
        }
        self.note(&Note::Began { subject: subject.into(), step: step.into() })?;
        let outcome = work();
        if let Err(error) = &outcome
            && matches!(error.kind(), ErrorKind::TimedOut | ErrorKind::DeviceLost)
        {
            let cause = error.to_string();
            self.note(&Note::Fault(Fault { subject: subject.into(), step: step.into(), cause }))?;
            gpulap_os::exit_at_once(GAVE_UP);
        }
        self.note(&Note::Ended)?;
        outcome
    }

    /// Does `work`, unless an earlier worker has finished the task with this name.
    pub fn once(&self, task: &str, work: impl FnOnce()) -> Result<()> {
        if self.done.contains(task) {
            return Ok(());
        }
        work();
        self.note(&Note::Done(task.into()))
    }

    pub(crate) fn faults_of(&self, subject: &str) -> &[Fault] {
        self.faults.get(subject).map_or(&[], Vec::as_slice)
    }

    fn note(&self, note: &Note) -> Result<()> {
        write_note(&self.notes, note).map_err(failed("write a note in", &env::temp_dir()))
    }
}
