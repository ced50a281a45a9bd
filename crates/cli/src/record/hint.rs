//! The command that captures what a recording ranks first.

use std::ffi::OsString;

use gpulap_report::Typical;

/// `program` is the recorded program and its arguments.
pub fn capture_command(typical: &Typical, program: &[OsString]) -> String {
    let Typical { pattern, nth, process } = typical;
    let process = process.map(|number| format!(" --process {number}")).unwrap_or_default();
    let words: Vec<_> = program.iter().map(|word| quote(&word.to_string_lossy())).collect();
    format!(
        "gpulap capture --kernel {} --nth {nth}{process} -- {}",
        quote(pattern),
        words.join(" ")
    )
}

fn quote(word: &str) -> String {
    // Only a NUL cannot be quoted, and no argument holds one.
    shlex::try_quote(word).unwrap_or_default().into()
}
