//! The `gpulap` command: it parses arguments, calls the libraries and prints their results.

mod bench;
mod browser;
mod capture;
mod completions;
mod console;
mod demo;
mod devices;
mod diff;
mod doctor;
mod explain;
mod export;
mod kernel;
mod launch;
mod man;
mod os;
mod output_file;
mod pause;

#[cfg(test)]
mod promise;
mod quantity;
mod record;
mod report;
mod run;
mod window;

use std::process::ExitCode;
use std::{env, io};

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

/// The exit status of any command but `record` and `capture` on bad input.
const BAD_INPUT: u8 = 2;

/// The result of a command's checks. Its value is the exit status.
#[derive(Clone, Copy)]
enum Checks {
    Passed = 0,
    Failed = 1,
    /// Some of the checks could not be run.
    Incomplete = 2,
}

impl Checks {
    /// A failure to print the result is an error, unless the reader merely closed the pipe.
    fn of(passed: bool, printed: io::Result<()>) -> anyhow::Result<Self> {
        match printed {
            Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
                Err(anyhow::Error::new(cause).context("cannot write the result"))
            }
            _ => Ok(if passed { Self::Passed } else { Self::Failed }),
        }
    }
}

/// Lap times for GPU kernels
#[derive(Parser)]
#[command(name = "gpulap", version, max_term_width = 100)]
#[command(after_help = "Examples:
  gpulap doctor
  gpulap record -- gpulap demo
  gpulap capture --kernel count_neighbours -o count.lapcap -- gpulap demo
  gpulap explain count.lapcap
  gpulap run count.lapcap --emit-source count.comp
  gpulap bench count.lapcap --against count.comp")]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Record(record::Arguments),
    Resume(pause::ResumeArguments),
    Pause(pause::PauseArguments),
    Report(report::Arguments),
    Export(export::Arguments),
    Diff(diff::Arguments),
    Capture(capture::Arguments),
    Run(run::Arguments),
    Bench(bench::Arguments),
    Explain(explain::Arguments),
    Devices(devices::Arguments),
    Doctor(doctor::Arguments),
    Demo(demo::Arguments),
    Completions(completions::Arguments),
    Man(man::Arguments),
}

fn main() -> ExitCode {
    os::survive_file_size_limit();
    gpulap_launch::serve_if_helper();
    let arguments = match parse_arguments() {
        Ok(arguments) => arguments,
        Err(error) => return print_usage(&error),
    };
    let outcome = match arguments.command {
        Command::Record(arguments) => return launch::exit_code(record::run(&arguments)),
        Command::Resume(arguments) => pause::resume(&arguments),
        Command::Pause(arguments) => pause::pause(&arguments),
        Command::Report(arguments) => report::run(arguments),
        Command::Export(arguments) => export::run(arguments),
        Command::Diff(arguments) => return conclude(diff::run(arguments)),
        Command::Capture(arguments) => return launch::exit_code(capture::run(arguments)),
        Command::Run(arguments) => return conclude(run::run(arguments)),
        Command::Bench(arguments) => return conclude(bench::run(arguments)),
        Command::Explain(arguments) => return conclude(explain::run(&arguments)),
        Command::Devices(arguments) => devices::run(arguments),
        Command::Doctor(arguments) => return conclude(doctor::run(arguments)),
        Command::Demo(arguments) => return conclude(demo::run(arguments)),
        Command::Completions(arguments) => completions::run(arguments),
        Command::Man(arguments) => man::run(arguments),
    };
    match outcome {
        Err(error) if !console::is_closed_pipe(&error) => {
            console::say(&format!("{error:#}"));
            ExitCode::from(BAD_INPUT)
        }
        _ => ExitCode::SUCCESS,
    }
}

/// Parses the command line. The value of a choice may be in any case, as in `--format JSON`.
fn parse_arguments() -> Result<Arguments, clap::Error> {
    let in_any_case = |argument: clap::Arg| {
        let takes_values = argument.get_action().takes_values();
        argument.ignore_case(takes_values)
    };
    let command = Arguments::command().mut_subcommands(|command| command.mut_args(in_any_case));
    Arguments::from_arg_matches(&command.try_get_matches()?)
}

/// Returns the exit status of a command that has checks, and that may have run the user's kernel.
fn conclude(outcome: anyhow::Result<Checks>) -> ExitCode {
    let error = match outcome {
        Ok(checks) => return ExitCode::from(checks as u8),
        Err(error) => error,
    };
    console::say_in_lines(&format!("{error:#}"));
    if error.downcast_ref().map(gpulap::Error::kind) == Some(gpulap::ErrorKind::TimedOut) {
        // A driver's exit handlers would wait for the kernel.
        gpulap_os::exit_at_once(BAD_INPUT);
    }
    ExitCode::from(BAD_INPUT)
}

/// Prints a usage error, or the help or version that was asked for.
fn print_usage(error: &clap::Error) -> ExitCode {
    let _ = error.print();
    // A script must be able to distinguish `record`'s own failure from its program's status 2.
    let runs_program =
        env::args_os().nth(1).is_some_and(|command| command == "record" || command == "capture");
    ExitCode::from(match (error.use_stderr(), runs_program) {
        (false, _) => 0,
        (true, true) => launch::OWN_FAILURE,
        (true, false) => BAD_INPUT,
    })
}
