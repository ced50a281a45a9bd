//! How `gpulap pause` and `gpulap resume` reach a recording's producers: by files in its folder.
//!
//! The command replaces one file with its request. Each producer polls that file, and answers with
//! an empty one of its own. That needs no port and no lock, and works on a shared file system.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::process;

use prost::Message;

use crate::host::unix_ns;
use crate::record::Process;

const FOLDER: &str = "control";
const REQUEST: &str = "request";
const RECORDER: &str = "recorder-";

/// No control file is longer.
const MAX_FILE_BYTES: u64 = 4096;

/// What all producers are to do from now on.
#[derive(Clone, Copy, PartialEq, Eq, Message)]
pub struct Request {
    /// It differs from that of every earlier request.
    #[prost(uint64, tag = "1")]
    pub number: u64,
    /// Whether to record. Otherwise to pause.
    #[prost(bool, tag = "2")]
    pub records: bool,
    /// When to pause again, on the wall clock.
    #[prost(uint64, optional, tag = "3")]
    pub until_unix_ns: Option<u64>,
}

/// A `gpulap record` that awaits requests, though its program may not have opened a GPU yet.
#[derive(Clone, PartialEq, Message)]
pub struct Recorder {
    /// The command's own process.
    #[prost(message, required, tag = "1")]
    pub process: Process,
    /// The number of the last request that was for an earlier run, or 0.
    #[prost(uint64, tag = "2")]
    pub old_request: u64,
    /// When its recording ends for good, on the wall clock.
    #[prost(uint64, optional, tag = "3")]
    pub until_unix_ns: Option<u64>,
}

impl Recorder {
    fn is_over(&self) -> bool {
        self.process.has_ended() || self.until_unix_ns.is_some_and(|ns| ns <= unix_ns())
    }
}

/// The control files of one recording.
#[derive(Clone, Debug)]
pub struct Control(PathBuf);

impl Control {
    /// Those of the recording in this folder.
    pub fn of(recording: &Path) -> Self {
        Self(recording.join(FOLDER))
    }

    /// The latest request, if there is one that can be read.
    pub fn request(&self) -> Option<Request> {
        read(&self.0.join(REQUEST))
    }

    /// The folder that holds the files.
    pub fn folder(&self) -> &Path {
        &self.0
    }

    /// Makes a recorder known to the commands, and to recorders that join it later.
    pub fn announce(&self, recorder: &Recorder) -> io::Result<Announcement> {
        self.create()?;
        let Process { pid, opened_unix_ns, .. } = recorder.process;
        let announcement = Announcement(self.0.join(format!("{RECORDER}{pid}-{opened_unix_ns}")));
        let mut recorder = recorder.clone();
        recorder.process.command.clear();
        fs::write(&announcement.0, recorder.encode_to_vec()).map(|()| announcement)
    }

    /// A recorder that has announced itself, and may still be recording.
    pub fn recorder(&self) -> Option<Recorder> {
        let entries = fs::read_dir(&self.0).into_iter().flatten().flatten();
        let announced =
            entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(RECORDER));
        announced.filter_map(|entry| read::<Recorder>(&entry.path())).find(|it| !it.is_over())
    }

    fn create(&self) -> io::Result<()> {
        match fs::create_dir(&self.0) {
            // A program that another user runs must be able to answer.
            Ok(()) => fs::set_permissions(&self.0, self.0.join("..").metadata()?.permissions()),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// Replaces the request.
    pub fn send(&self, records: bool, until_unix_ns: Option<u64>) -> io::Result<Request> {
        // With the time in it, two commands at once do not choose the same number.
        let number = self.request().map_or(0, |last| last.number.saturating_add(1)).max(unix_ns());
        let request = Request { number, records, until_unix_ns };
        self.create()?;
        let draft = self.0.join(format!("draft-{}-{number}", process::id()));
        fs::write(&draft, request.encode_to_vec())?;
        fs::rename(draft, self.0.join(REQUEST)).map(|()| request)
    }

    /// Says that a process has carried a request out, in place of the `earlier` one that it has.
    pub fn answer(&self, process: &Process, number: u64, earlier: Option<u64>) -> io::Result<()> {
        File::create(self.answer_path(process, number))?;
        earlier.map_or(Ok(()), |earlier| fs::remove_file(self.answer_path(process, earlier)))
    }

    /// Whether a process has carried this request out.
    pub fn is_answered(&self, process: &Process, number: u64) -> bool {
        self.answer_path(process, number).exists()
    }

    fn answer_path(&self, process: &Process, number: u64) -> PathBuf {
        self.0.join(format!("done-{number}-{}-{}", process.pid, process.opened_unix_ns))
    }
}

/// It is withdrawn when this is dropped.
pub struct Announcement(PathBuf);

impl Drop for Announcement {
    fn drop(&mut self) {
        // The folder stays if anything else is in it.
        let _ = fs::remove_file(&self.0).map(|()| self.0.parent().map(fs::remove_dir));
    }
}

fn read<M: Message + Default>(path: &Path) -> Option<M> {
    let mut bytes = Vec::new();
    let file = path.is_file().then(|| File::open(path).ok())??;
    file.take(MAX_FILE_BYTES).read_to_end(&mut bytes).ok()?;
    M::decode(&*bytes).ok()
}
