//! Replaces a recording safely. The old one stays until the new one has data, and is deleted
//! only when the program has succeeded.

use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::sync::mpsc::RecvTimeoutError::Timeout;
use std::time::Duration;
use std::{env, fs, thread};

use anyhow::{Context, Result, ensure};
use gpulap_trace::frame::EMPTY_MARKER;
use gpulap_trace::rank::Rank;
use gpulap_trace::read::{Action, Call, Execution, Follower, Recording, Stream};
use gpulap_trace::record::{Families, Process};

use super::folder::own_files;
use crate::Caller;

/// How often the new streams are looked at. Until then, a reader would see both recordings.
const POLL_PERIOD: Duration = Duration::from_millis(50);

pub struct OldRecording {
    folder: PathBuf,
    /// The old recording's files that have not been moved to the backup folder yet.
    files: Vec<PathBuf>,
    /// The folder within `folder` that the old files are moved to.
    backup: Option<PathBuf>,
    follower: Follower,
    new_processes: Vec<Process>,
}

impl OldRecording {
    /// Call this before the program starts. Returns `None` if the folder holds no stream.
    pub fn in_folder(folder: &Path, caller: &Caller) -> Result<Option<Self>> {
        let files = own_files(folder);
        if files.iter().all(|file| file.ends_with(EMPTY_MARKER)) {
            remove(&files, caller);
            return Ok(None);
        }
        if let Some(own) = Rank::from_variables(env::var_os)
            && let Ok(old) = Recording::open(&[folder])
        {
            let is_of_another_rank =
                |it: &Stream| it.process.rank.is_some_and(|it| it != own.number);
            ensure!(
                !old.streams.iter().any(is_of_another_rank),
                "--force would have rank {} delete what other ranks have recorded in {}; remove the \
                 folder before the job starts, and pass --append",
                own.number,
                folder.display()
            );
        }
        let follower = Follower::from_now(folder);
        let folder = folder.into();
        Ok(Some(Self { folder, files, backup: None, follower, new_processes: Vec::new() }))
    }

    /// Calls `wait`, and meanwhile backs the old recording up as soon as the new one has data, so
    /// that the new one can be read while it grows.
    pub fn watch_during<T>(&mut self, wait: impl FnOnce() -> T) -> T {
        let (waiting, ended) = mpsc::channel::<()>();
        thread::scope(|scope| {
            // Without the thread, the old recording moves when the program has ended.
            let _ = thread::Builder::new().spawn_scoped(scope, move || {
                while !self.files.is_empty() && ended.recv_timeout(POLL_PERIOD) == Err(Timeout) {
                    // A failure is reported when the program has ended.
                    let _ = self.back_up_if_replaced();
                }
            });
            let outcome = wait();
            drop(waiting);
            outcome
        })
    }

    /// Call this after the program ends. Returns whether the old recording was kept in place, in
    /// which case the streams that the run has added are removed.
    pub fn finish(mut self, has_succeeded: bool, caller: &Caller) -> Result<bool> {
        self.back_up_if_replaced()?;
        // A process that outlives the program may still record, and must not add to the old data.
        let is_pending =
            !self.files.is_empty() && self.new_processes.iter().any(Process::is_running);
        if is_pending {
            self.back_up()?;
        }
        let Some(backup) = &self.backup else {
            let mut new_files = own_files(&self.folder);
            new_files.retain(|file| self.files.binary_search(file).is_err());
            remove(&new_files, caller);
            return Ok(true);
        };
        let shown = backup.display();
        if is_pending {
            caller.say(&format!(
                "a process that has recorded nothing yet is still running, so the old recording \
                 is now {shown}"
            ));
        } else if !has_succeeded {
            caller.say(&format!("the program failed, so the old recording is kept as {shown}"));
        } else if let Err(error) = fs::remove_dir_all(backup) {
            caller.say(&format!("warning: cannot remove {shown}: {error}"));
        }
        Ok(false)
    }

    fn back_up_if_replaced(&mut self) -> Result<()> {
        if self.files.is_empty() {
            return Ok(());
        }
        let news = self.follower.news();
        let is_replaced = self.backup.is_some() || has_data(&news);
        for stream in news.streams {
            if !self.new_processes.contains(&stream.process) {
                self.new_processes.push(stream.process);
            }
        }
        if is_replaced { self.back_up() } else { Ok(()) }
    }

    fn back_up(&mut self) -> Result<()> {
        const FAILURE: &str = "cannot move the old recording to a backup folder";
        let backup = match self.backup.take() {
            Some(backup) => backup,
            None => {
                let mut name = tempfile::Builder::new();
                name.prefix("old-").suffix(".lap").tempdir_in(&self.folder).context(FAILURE)?.keep()
            }
        };
        let backup = self.backup.insert(backup);
        while let Some(file) = self.files.last() {
            fs::rename(file, backup.join(file.file_name().unwrap_or_default())).context(FAILURE)?;
            self.files.pop();
        }
        Ok(())
    }
}

/// Whether a kernel was submitted or, if kernels are not being recorded, anything was done.
fn has_data(news: &Recording) -> bool {
    let wants_kernels = news.families().contains(Families::DISPATCH);
    let mut has_call = false;
    // The submission of a kernel that hangs is all that is ever known of it.
    news.for_each_call(|call| {
        has_call |=
            !wants_kernels || matches!(call, Call::Submit { record, .. } if record.dispatches > 0);
    });
    let first_execution = news.for_each_work(|work| {
        let is_kernel = |it: &Execution| matches!(it.action, Action::Dispatch(_));
        let has_data = work.executions.iter().any(|it| !wants_kernels || is_kernel(it));
        if has_data { Err(()) } else { Ok(()) }
    });
    has_call || first_execution.is_err()
}

fn remove(files: &[PathBuf], caller: &Caller) {
    for file in files {
        if let Err(error) = fs::remove_file(file) {
            caller.say(&format!("warning: cannot remove {}: {error}", file.display()));
        }
    }
}
