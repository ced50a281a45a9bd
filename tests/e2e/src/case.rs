//! Cases, and how they become tests.

use anyhow::Result;
use gpulap_harness::completion;
use gpulap_support::{Gpu, Need};
use libtest_mimic::Trial;

use crate::scenario::{self, Scenario};
use crate::tally::Tally;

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

impl Test {
    /// Defines the case's program, and so must come first. In the program's own process, it runs
    /// the program and never returns.
    pub fn scenario(&self, program: impl FnOnce() -> Result<()>) -> Result<Scenario> {
        match *self {
            Self::AsProgram => scenario::exit_with(program()),
            Self::AsChecks { name, timing } => Scenario::new(name, timing),
        }
    }

    /// Like [`Self::scenario`], for a program that starts with an open device and a [`Tally`].
    pub fn tallying(&self, program: impl FnOnce(&Gpu, &Tally) -> Result<()>) -> Result<Scenario> {
        self.tallying_with(&[], program)
    }

    pub fn tallying_with(
        &self,
        needs: &[Need],
        program: impl FnOnce(&Gpu, &Tally) -> Result<()>,
    ) -> Result<Scenario> {
        self.scenario(|| {
            let gpu = scenario::open_needing(needs)?;
            program(&gpu, &Tally::new(&gpu)?)
        })
    }
}

impl Case {
    pub fn trials(self) -> impl Iterator<Item = Trial> {
        let Self { name, body, timings } = self;
        timings.iter().map(move |&timing| {
            let run = move || completion(body(&Test::AsChecks { name, timing }));
            Trial::ignorable_test(format!("{name}/{timing}"), run)
        })
    }
}
