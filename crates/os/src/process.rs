//! How processes end.

use std::process::ExitStatus;

/// Ends the process without running any exit handler. A driver's would wait for a hung kernel.
#[cfg(unix)]
pub fn exit_at_once(status: u8) -> ! {
    // SAFETY: it only ends the process.
    unsafe { libc::_exit(status.into()) }
}

/// Ends the process without running any exit handler. A driver's would wait for a hung kernel.
#[cfg(windows)]
pub fn exit_at_once(status: u8) -> ! {
    use windows_sys::Win32::System::Threading::{GetCurrentProcess, TerminateProcess};

    // SAFETY: it only ends the process.
    unsafe { TerminateProcess(GetCurrentProcess(), status.into()) };
    std::process::exit(status.into())
}

/// Whether a process crashed, as opposed to being interrupted or killed.
#[cfg(unix)]
pub fn has_crashed(status: ExitStatus) -> bool {
    use std::os::unix::process::ExitStatusExt;

    use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP};

    matches!(status.signal(), Some(SIGABRT | SIGBUS | SIGFPE | SIGILL | SIGSEGV | SIGTRAP))
}

/// Whether a process crashed, as opposed to being interrupted or killed.
#[cfg(windows)]
pub fn has_crashed(status: ExitStatus) -> bool {
    use windows_sys::Win32::Foundation::STATUS_CONTROL_C_EXIT;

    // The code of an unhandled exception has its top bit set.
    status.code().is_some_and(|code| code < 0 && code != STATUS_CONTROL_C_EXIT)
}
