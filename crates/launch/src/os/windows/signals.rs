//! Keeps Ctrl-C and Ctrl-Break from ending this process, so that the report is still written.

use std::io;
use std::sync::OnceLock;
use std::sync::mpsc::{self, Sender};

use anyhow::{Context, Result};
use windows_sys::Win32::Foundation::TRUE;
use windows_sys::Win32::System::Console::SetConsoleCtrlHandler;
use windows_sys::core::BOOL;

/// The signal number of Ctrl-C in C.
const SIGINT: u8 = 2;

static LISTENER: OnceLock<Sender<()>> = OnceLock::new();

/// Proof that the handler is installed.
pub struct Signals(());

impl Signals {
    /// The program would inherit a plain request to ignore them, but does not inherit a handler.
    pub fn hold() -> Result<Self> {
        extern "system" fn take(_event: u32) -> BOOL {
            LISTENER.get().map(|listener| listener.send(()));
            TRUE
        }
        // SAFETY: the handler may run on any thread at any time.
        match unsafe { SetConsoleCtrlHandler(Some(take), TRUE) } {
            0 => Err(io::Error::last_os_error()).context("cannot handle Ctrl-C"),
            _ => Ok(Self(())),
        }
    }
}

/// Waits, once, for Ctrl-C or Ctrl-Break. Returns the signal's name and number.
pub fn next_interruption() -> Option<(&'static str, u8)> {
    let (listener, interruptions) = mpsc::channel();
    LISTENER.set(listener).ok()?;
    interruptions.recv().ok().map(|()| ("Ctrl-C", SIGINT))
}
