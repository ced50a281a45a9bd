//! The standard streams.

use std::env;
use std::io::{self, IsTerminal, Write};

use gpulap_report::Screen;
use gpulap_report::output::text::printable;
use terminal_size::terminal_size_of;

use crate::os::Stream;

/// Describes the screen that `stream` writes to. `COLUMNS` sets a width even for a pipe.
pub fn screen(stream: impl Stream + IsTerminal) -> Screen {
    let asked = env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok());
    let measured = || terminal_size_of(&stream).map(|(width, _)| usize::from(width.0));
    let width = asked.filter(|&columns| columns > 0).or_else(measured);
    Screen { width, is_terminal: stream.is_terminal() }
}

/// Writes one message to standard error. Unlike `eprintln!`, it survives a closed stream.
pub fn say(message: &str) {
    let _ = writeln!(io::stderr(), "gpulap: {}", printable(message));
}

/// Writes a message whose further lines quote a compiler.
pub fn say_in_lines(message: &str) {
    let mut lines = message.lines();
    say(lines.next().unwrap_or_default());
    for line in lines {
        let _ = writeln!(io::stderr(), "  {}", printable(&line.replace('\t', "    ")));
    }
}

/// Writes each of a result's warnings.
pub fn warn_of(warnings: &[String]) {
    warnings.iter().for_each(|warning| say(&format!("warning: {warning}")));
}

/// Whether the error only means that the reader closed the pipe, as `head` does.
pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>());
    causes.any(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
}
