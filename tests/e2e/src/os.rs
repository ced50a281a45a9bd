//! System calls for test programs that signal, fork or limit themselves.

use std::ffi::CString;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Result, ensure};

/// Ends the process by a signal, leaving no core file.
pub fn die_of(signal: libc::c_int) -> ! {
    // SAFETY: the limit outlives its call, and the others take no pointers.
    unsafe {
        libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
    unreachable!("the signal is fatal")
}

/// Ends the process without its exit handlers.
pub fn exit_at_once(status: libc::c_int) -> ! {
    // SAFETY: `_exit` is always safe.
    unsafe { libc::_exit(status) }
}

/// Kills a process that a case has started, and that has not been waited for.
pub fn kill(pid: libc::pid_t) {
    // SAFETY: `kill` takes no pointers.
    unsafe { libc::kill(pid, libc::SIGKILL) };
}

/// Removes every variable.
pub fn clear_environment() {
    // SAFETY: the program's other threads are idle.
    unsafe { libc::clearenv() };
}

/// Forks a child that only runs the exit handlers, and waits for it.
pub fn fork_and_exit() -> Result<()> {
    let mut status = 0;
    // SAFETY: the child calls only `exit`, which is the hazard under test.
    unsafe {
        match libc::fork() {
            -1 => return Err(io::Error::last_os_error().into()),
            0 => libc::exit(0),
            child => libc::waitpid(child, &mut status, 0),
        };
    }
    ensure!(status == 0, "the forked child ended with wait status {status}");
    Ok(())
}

/// Makes writes fail beyond this size, in every file.
pub fn limit_files_to(bytes: u64) -> Result<()> {
    let limit = libc::rlimit { rlim_cur: bytes, rlim_max: bytes };
    // SAFETY: the limit outlives the call.
    ensure!(unsafe { libc::setrlimit(libc::RLIMIT_FSIZE, &limit) } == 0);
    Ok(())
}

/// Loads for good a library that holds only data.
pub fn load_library(path: &Path) -> Result<()> {
    let path = CString::new(path.as_os_str().as_bytes())?;
    // SAFETY: the path is a C string, and the library has no code to run.
    ensure!(!unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_NOW) }.is_null());
    Ok(())
}
