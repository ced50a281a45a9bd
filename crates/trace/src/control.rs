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

/// No request is longer.
const MAX_REQUEST_BYTES: u64 = 4096;

/// What all producers are to do from now on.
#[derive(Clone, Copy, PartialEq, Eq, Message)]
pub struct Request {
    /// It is higher than that of every earlier request.
    #[prost(uint64, tag = "1")]
    pub number: u64,
    /// Whether to record. Otherwise to pause.
    #[prost(bool, tag = "2")]
    pub records: bool,
    /// When to pause again, on the wall clock.
    #[prost(uint64, optional, tag = "3")]
    pub until_unix_ns: Option<u64>,
}

/// The control files of one recording.
#[derive(Clone, Debug)]
pub struct Control(PathBuf);

impl Control {
    /// Those of the recording in this folder. They exist only once there has been a request.
    pub fn of(recording: &Path) -> Self {
        Self(recording.join(FOLDER))
    }

    /// The latest request, if there is one that can be read.
    pub fn request(&self) -> Option<Request> {
        let path = Some(self.0.join(REQUEST)).filter(|path| path.is_file())?;
        let mut bytes = Vec::new();
        File::open(path).ok()?.take(MAX_REQUEST_BYTES).read_to_end(&mut bytes).ok()?;
        Request::decode(&*bytes).ok()
    }

    /// Replaces the request.
    pub fn send(&self, records: bool, until_unix_ns: Option<u64>) -> io::Result<Request> {
        // With the time in it, two commands at once do not choose the same number.
        let number = self.request().map_or(0, |last| last.number.saturating_add(1)).max(unix_ns());
        let request = Request { number, records, until_unix_ns };
        match fs::create_dir(&self.0) {
            // A program that another user runs must be able to answer.
            Ok(()) => fs::set_permissions(&self.0, self.0.join("..").metadata()?.permissions())?,
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            Err(error) => return Err(error),
        }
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
