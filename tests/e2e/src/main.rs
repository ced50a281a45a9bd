//! End-to-end tests: Vulkan programs with known work, recorded by the real `gpulap`.
//!
//! Each case is one function that holds both a program and what its report must say. To record the
//! program, this binary runs itself as `gpulap-e2e --scenario CASE`, which also works by hand.

mod captured;
mod case;
mod cases;
mod os;
mod outcome;
mod scenario;
mod tally;

use std::env;
use std::process::ExitCode;

use libtest_mimic::Arguments;

use crate::case::{Case, Test};
use crate::scenario::SCENARIO_FLAG;

fn main() -> ExitCode {
    let cases = cases::all();
    if let [_, flag, name] = &env::args().collect::<Vec<_>>()[..]
        && flag == SCENARIO_FLAG
    {
        // The case runs its program and exits.
        if let Some(case) = cases.iter().find(|case| case.name == name) {
            _ = (case.body)(&Test::AsProgram);
        }
        eprintln!("no case called {name} has a program");
        return ExitCode::FAILURE;
    }
    let trials = cases.into_iter().flat_map(Case::trials).collect();
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
