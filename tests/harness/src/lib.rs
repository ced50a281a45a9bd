//! Runs gpulap as a user would, for tests and benchmarks.
//!
//! Nothing here links to gpulap's crates: it knows only the command line and what that prints.

#![deny(unsafe_code)]

mod fields;
#[expect(unsafe_code, reason = "it calls the operating system")]
mod group;
mod outcome;
mod pauses;
mod process;
mod products;
mod program;
mod promise;
mod recording;
mod simulated;
mod skip;
mod stacks;

pub use crate::fields::Fields;
pub use crate::outcome::{Outcome, expect_equal, expect_said, is_about};
pub use crate::pauses::{Servers, check_pauses};
pub use crate::process::{Finished, Running, attempt, output};
pub use crate::products::{Products, Profile, cargo, target_folder, workspace_root};
pub use crate::program::{PRODUCTS, Program, Scenarios};
pub use crate::promise::keep_promise;
pub use crate::recording::{Dispatch, KernelRow, Recording, Summary, pass_program};
pub use crate::simulated::{Body, Release, compile};
pub use crate::skip::{Skip, completion, is_ci, missing, report_missing};
pub use crate::stacks::{
    StackFrame, StackRow, check_mixed_stacks, check_native_stacks, check_python_stacks,
    python_program,
};
