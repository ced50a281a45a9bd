//! The `gpulap` command: arguments, launching and printing.

mod console;
mod devices;
mod record;
mod report;

use std::env;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// The exit status of any command but `record` on bad input.
const BAD_INPUT: u8 = 2;

/// Lap times for GPU kernels
#[derive(Parser)]
#[command(name = "gpulap", version, max_term_width = 100)]
#[command(after_help = "Example:\n  gpulap record -- llama-bench -m model.gguf")]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Record(record::Arguments),
    Report(report::Arguments),
    Devices(devices::Arguments),
}

fn main() -> ExitCode {
    if record::witness::is_this_process() {
        record::witness::serve();
    }
    let arguments = match Arguments::try_parse() {
        Ok(arguments) => arguments,
        Err(error) => return refuse(&error),
    };
    let outcome = match arguments.command {
        Command::Record(arguments) => return record::run(arguments),
        Command::Report(arguments) => report::run(arguments),
        Command::Devices(arguments) => devices::run(arguments),
    };
    match outcome {
        Err(error) if !console::is_closed_pipe(&error) => console::fail(&error, BAD_INPUT),
        _ => ExitCode::SUCCESS,
    }
}

/// Prints a usage error, or the help or version that was asked for.
fn refuse(error: &clap::Error) -> ExitCode {
    let _ = error.print();
    // A script must be able to tell `record`'s own failure from its program's status 2.
    let is_record = env::args_os().nth(1).is_some_and(|command| command == "record");
    ExitCode::from(match (error.use_stderr(), is_record) {
        (false, _) => 0,
        (true, true) => record::OWN_FAILURE,
        (true, false) => BAD_INPUT,
    })
}
