//! The last lines of the terminal, kept apart from the program's output.
//!
//! The terminal is told to scroll only the lines above them. So the program writes as it always
//! does, even half a line at a time, and none of its output passes through us.

use std::fmt::Write as _;
use std::io::{self, Write};

use gpulap_report::Screen;
use terminal_size::terminal_size_of;

use crate::os::Terminal;

/// The panel's height: a headline, the column headings and eight kernels.
pub const LINES: usize = 10;

/// The program keeps at least this many lines of the terminal.
const PROGRAM_LINES: usize = 6;

/// These two codes preserve the program's colours as well as its cursor position.
const SAVE_CURSOR: &str = "\x1b7";
const RESTORE_CURSOR: &str = "\x1b8";
/// Moves down a line in the same column, and scrolls if necessary.
const INDEX: &str = "\x1bD";
const SCROLL_ALL: &str = "\x1b[r";
const ERASE_BELOW: &str = "\x1b[J";
const ERASE_LINE: &str = "\x1b[2K";
const PLAIN: &str = "\x1b[m";
const REVERSED: &str = "\x1b[7m";

#[derive(Clone, Copy, PartialEq, Eq)]
struct Size {
    columns: usize,
    rows: usize,
}

/// The reserved lines, which are released when this is dropped.
pub struct Panel {
    /// The terminal's size when the lines were taken.
    taken: Option<Size>,
    terminal: Terminal,
}

impl Panel {
    /// Returns `None` unless standard error is a terminal that has room for it.
    /// This blocks the signal of Ctrl-Z, so call it before any thread starts.
    pub fn new() -> Option<Self> {
        size()?;
        Some(Self { taken: None, terminal: Terminal::open()? })
    }

    /// Shows the text that is made for the panel's width.
    pub fn draw(&mut self, text: impl FnOnce(Screen) -> String) {
        let Some(size) = size().filter(|_| self.terminal.is_in_foreground()) else {
            return self.release();
        };
        let last_scrolled = size.rows - LINES;
        let mut codes = String::new();
        if self.taken != Some(size) {
            self.release();
            let _ = write!(codes, "{}\x1b[{LINES}A", INDEX.repeat(LINES));
            self.taken = Some(size);
        }
        let _ = write!(codes, "{SAVE_CURSOR}\x1b[1;{last_scrolled}r");
        // Some terminals wrap as soon as the last column is written.
        let text = text(Screen { width: Some(size.columns - 1), is_terminal: true });
        let mut lines = text.lines();
        for row in last_scrolled + 1..=size.rows {
            let style = if row == last_scrolled + 1 { REVERSED } else { "" };
            let line = lines.next().unwrap_or_default();
            let _ = write!(codes, "\x1b[{row};1H{PLAIN}{ERASE_LINE}{style}{line}");
        }
        send(&(codes + RESTORE_CURSOR));
    }

    /// If Ctrl-Z was pressed, releases the lines to the shell and suspends this process.
    pub fn suspend_if_asked(&mut self) {
        if self.terminal.wants_suspension() {
            self.release();
            self.terminal.suspend();
        }
    }

    fn release(&mut self) {
        if self.taken.take().is_some() {
            send(&[SAVE_CURSOR, SCROLL_ALL, RESTORE_CURSOR, ERASE_BELOW].concat());
        }
    }
}

impl Drop for Panel {
    fn drop(&mut self) {
        self.release();
    }
}

/// The terminal's size, or `None` if it is too small for the panel.
fn size() -> Option<Size> {
    let (width, height) = terminal_size_of(io::stderr())?;
    let size = Size { columns: width.0.into(), rows: height.0.into() };
    (size.columns > 1 && size.rows >= LINES + PROGRAM_LINES).then_some(size)
}

/// Writes the codes in one call, so that the program never finds the cursor in the panel.
fn send(codes: &str) {
    let _ = io::stderr().write_all(codes.as_bytes());
}
