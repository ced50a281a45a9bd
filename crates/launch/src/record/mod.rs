//! Records a program into a folder.

pub mod bounds;
pub mod folder;
mod old_recording;
pub mod pause;
pub mod replace;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;
use gpulap_symbols::{SaveError, save_symbols};
use gpulap_trace::control::{Control, Recorder};
use gpulap_trace::options::Options;
use gpulap_trace::read::Follower;
use gpulap_trace::record::Process;
use gpulap_trace::settings::{CUPTI, Settings, Start};

use self::bounds::Bounds;
use self::folder::{Existing, Folder};
use self::old_recording::OldRecording;
use self::replace::{Replacement, ReplacementReport, Staged};
use crate::launcher::{Launcher, program};
use crate::{Caller, probe};

/// What to record, and where.
#[derive(Default)]
pub struct RecordOptions {
    /// The program and its arguments.
    pub command: Vec<OsString>,
    /// The recording's folder. The default is a new `PROGRAM-N.lap` in the current folder.
    pub output: Option<PathBuf>,
    /// What to do if `output` already holds a recording.
    pub existing: Existing,
    /// What the probe records, and how it times dispatches.
    pub probe: Options,
    /// When to record.
    pub bounds: Bounds,
    /// The absolute path of the CUPTI library to use, or of its folder.
    pub cupti: Option<PathBuf>,
    /// The kernels to replace.
    pub replacements: Vec<Replacement>,
    /// The Python that compiles Triton for them. The default is the program, if that is one.
    pub python: Option<PathBuf>,
    /// Whether the caller wants a [`Follower`], to read the recording while it grows.
    pub follow: bool,
}

/// The result of recording a program.
pub struct Recorded {
    /// The program's exit status, as a shell would report it.
    pub status: u32,
    /// The recording's folder.
    pub folder: PathBuf,
    /// What that folder now holds.
    pub contents: FolderContents,
    /// A report for each requested replacement.
    pub replacements: Vec<ReplacementReport>,
}

/// What a recording's folder holds when the program has ended.
#[derive(Clone, Copy, PartialEq)]
pub enum FolderContents {
    /// It holds streams, although they may have no dispatch.
    Streams,
    /// The probe never loaded. A folder with a default name has been removed again.
    Nothing,
    /// The run recorded no data, so the recording that it was to replace is still there.
    OldRecording,
}

/// Runs a program to its end and records it. If it does not start, the error is a
/// [`StartError`](crate::StartError).
///
/// `on_start` is called with the folder as soon as the program runs. Its result is dropped when
/// the program ends.
pub fn record<T>(
    caller: &Caller,
    options: &RecordOptions,
    on_start: impl FnOnce(&Path, Option<Follower>) -> T,
) -> Result<Recorded> {
    if !options.replacements.is_empty() {
        probe::require("--replace")?;
    }
    let name = program(&options.command)?;
    let program = options.command.first().map(Path::new);
    let is_python =
        |it: &&Path| it.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b"python"));
    let python = options.python.as_deref().or(program.filter(is_python));
    let staged = Staged::new(&options.replacements, python)?;
    let launcher = Launcher::new(caller)?;
    let folder = match &options.output {
        Some(path) => Folder::at(path, options.existing)?,
        None => Folder::named_after(name)?,
    };
    let mut old = match options.existing {
        Existing::Replace => OldRecording::in_folder(folder.path(), caller)?,
        Existing::Refuse | Existing::Append => None,
    };
    let follower = options.follow.then(|| Follower::from_now(folder.absolute()));
    let period = options.bounds.period();
    let control = Control::of(folder.path());
    let last_request = control.request().map_or(0, |request| request.number);
    // A rank that joins a running job obeys what that job has been asked.
    let joined = control.recorder().filter(|_| options.existing != Existing::Replace);
    let old_request = joined.map_or(last_request, |recorder| recorder.old_request);
    let start = Start { is_paused: options.bounds.starts_paused, old_request };
    let settings = Settings {
        output: folder.absolute().into(),
        options: options.probe.clone(),
        period,
        start,
    };
    let mut variables = settings.to_variables();
    variables.extend(options.cupti.iter().map(|path| (CUPTI, path.into())));
    variables.extend(staged.as_ref().map(Staged::variable));

    let process = Process::current(&options.probe);
    let recorder = Recorder { process, old_request, until_unix_ns: period.until_ns };
    // Without it the recording still obeys, once its program has opened a GPU.
    let announcement = control.announce(&recorder).ok();
    let program = match launcher.start(&options.command, variables) {
        Ok(program) => program,
        Err(error) => {
            drop(announcement);
            folder.discard();
            return Err(error);
        }
    };
    let while_running = on_start(folder.path(), follower);
    let status = match &mut old {
        Some(old) => old.watch_during(|| program.wait(caller))?,
        None => program.wait(caller)?,
    };
    drop((while_running, announcement));

    let contents = if old.map_or(Ok(false), |old| old.finish(status == 0, caller))? {
        FolderContents::OldRecording
    } else if folder.has_no_streams() {
        if options.output.is_none() {
            folder.discard();
        } else if let Err(error) = folder.mark_empty() {
            caller.say(&format!("{error:#}"));
        }
        FolderContents::Nothing
    } else {
        // A recording that cannot be read is reported by whatever reads it next.
        if let Err(error @ SaveError::Write(..)) = save_symbols(folder.path()) {
            caller.say(&format!("warning: {error}"));
        }
        FolderContents::Streams
    };
    let replacements = staged.as_ref().map(Staged::reports).unwrap_or_default();
    Ok(Recorded { status, folder: folder.path().into(), contents, replacements })
}
