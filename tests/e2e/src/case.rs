//! Cases, and how they become tests.

use std::env;

use anyhow::Result;
use libtest_mimic::{Completion, Trial};

use crate::scenario::{self, Scenario};

pub const BOTH_CLOCKS: &[&str] = &["shader", "timestamp"];
pub const EVERY_TIMING: &[&str] = &["shader", "timestamp", "isolated"];

#[derive(Clone, Copy)]
pub struct Case {
    pub name: &'static str,
    pub body: fn(&Test) -> Result<()>,
    /// It runs once with each of these for `--timing`.
    pub timings: &'static [&'static str],
}

/// Lists a module's cases, in groups that start with their timing methods.
macro_rules! cases {
    ($($timings:expr => [$($body:ident),+ $(,)?]),+ $(,)?) => {
        pub const CASES: &[$crate::case::Case] = &[$($($crate::case::Case {
            name: concat!(module_path!(), "::", stringify!($body))
                .split_at("gpulap_e2e::cases::".len())
                .1,
            body: $body,
            timings: $timings,
        }),+),+];
    };
}
pub(crate) use cases;

/// Which half of a case this process runs.
pub enum Test {
    AsProgram,
    AsChecks { name: &'static str, timing: &'static str },
}

/// The reason why a case cannot run here.
#[derive(Debug)]
pub struct Skip {
    pub reason: String,
    /// CI installs what is missing, so there this is a failure.
    pub fails_in_ci: bool,
}

impl Test {
    /// Defines the case's program, and so must come first. In the program's own process, it runs
    /// the program and never returns.
    pub fn scenario(&self, program: impl FnOnce() -> Result<()>) -> Result<Scenario> {
        match *self {
            Self::AsProgram => scenario::exit_with(program()),
            Self::AsChecks { name, timing } => Scenario::new(name, timing),
        }
    }
}

impl Case {
    pub fn trials(self) -> impl Iterator<Item = Trial> {
        let Self { name, body, timings } = self;
        timings.iter().map(move |&timing| {
            Trial::ignorable_test(format!("{name}/{timing}"), move || {
                let Err(error) = body(&Test::AsChecks { name, timing }) else {
                    return Ok(Completion::Completed);
                };
                let is_ci = env::var("CI").is_ok_and(|value| value == "true");
                match error.downcast_ref::<Skip>() {
                    Some(skip) if !(is_ci && skip.fails_in_ci) => {
                        Ok(Completion::ignored_with(skip))
                    }
                    _ => Err(format!("{error:#}").into()),
                }
            })
        })
    }
}

impl std::fmt::Display for Skip {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.reason)
    }
}

impl std::error::Error for Skip {}
