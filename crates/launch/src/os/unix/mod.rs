//! Linux and macOS.

mod folders;
mod program;
mod signal_monitor;
mod signals;

pub use folders::{ensure_executable, fallback_caches, make_private};
pub use program::Program;
pub use signal_monitor::serve_if_signal_monitor;
pub use signals::{Signals, next_interruption};

/// The separator between the entries of `PATH` and similar variables.
pub const LIST_SEPARATOR: u8 = b':';
