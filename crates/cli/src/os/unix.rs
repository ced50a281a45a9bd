//! Linux and macOS.

use std::env;
use std::fs::Permissions;
use std::io::{self, IsTerminal};
use std::mem::MaybeUninit;
pub use std::os::fd::AsFd as Stream;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use nix::libc;
use nix::sys::signal::{self, SigHandler, SigSet, Signal};
use nix::unistd::{getpgrp, tcgetpgrp};

/// Makes a write beyond `ulimit -f` fail as on a full disk, so that it is reported and cleaned up.
pub fn survive_file_size_limit() {
    extern "C" fn do_nothing(_: libc::c_int) {}
    // A recorded program inherits an ignored signal but not a handler, so it sees no change.
    // SAFETY: the handler does nothing, and the previous one is never called.
    unsafe {
        if let Ok(SigHandler::SigDfl) = signal::signal(Signal::SIGXFSZ, SigHandler::SigIgn) {
            let _ = signal::signal(Signal::SIGXFSZ, SigHandler::Handler(do_nothing));
        }
    }
}

/// Gives a temporary file the permissions of any other new file.
pub fn use_default_permissions(file: &mut tempfile::Builder<'_, '_>) {
    file.permissions(Permissions::from_mode(0o666));
}

/// Converts an absolute path to the path of a `file:` URL, before escaping.
pub fn url_path(path: &Path) -> Vec<u8> {
    path.as_os_str().as_bytes().into()
}

/// Standard error, when it is a terminal that understands escape codes.
pub struct Terminal {
    suspend: SigSet,
}

impl Terminal {
    /// This blocks the signal of Ctrl-Z, so call it before any thread starts.
    pub fn open() -> Option<Self> {
        let has_escape_codes =
            env::var_os("TERM").is_some_and(|name| !name.is_empty() && name != "dumb");
        let suspend = SigSet::from(Signal::SIGTSTP);
        (has_escape_codes && io::stderr().is_terminal() && suspend.thread_block().is_ok())
            .then_some(Self { suspend })
    }

    /// A terminal that is not our controlling one has no background.
    pub fn is_in_foreground(&self) -> bool {
        tcgetpgrp(io::stderr()).ok().is_none_or(|group| group == getpgrp())
    }

    /// Whether Ctrl-Z has been pressed.
    pub fn wants_suspension(&self) -> bool {
        let mut pending = MaybeUninit::uninit();
        // SAFETY: the set is read only after it has been filled.
        unsafe {
            libc::sigpending(pending.as_mut_ptr()) == 0
                && libc::sigismember(pending.as_ptr(), libc::SIGTSTP) == 1
        }
    }

    /// Lets the pending Ctrl-Z stop this process, and returns when the process is continued.
    pub fn suspend(&self) {
        let _ = self.suspend.thread_unblock();
        let _ = self.suspend.thread_block();
    }
}
