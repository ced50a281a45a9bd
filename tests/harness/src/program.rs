//! Recording a scenario.

use std::ffi::OsStr;
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::Result;

use crate::{Finished, Outcome, Products, Profile, Recording, attempt};

/// The debug build, made when a case first needs it.
pub static PRODUCTS: LazyLock<Products> =
    LazyLock::new(|| Products::build(Profile::Debug).expect("the workspace builds"));

/// Only a hang takes this long.
const LIMIT: Duration = Duration::from_secs(120);

/// A simulator with programs that run on it.
pub trait Scenarios {
    /// A command that runs one of them.
    fn scenario(&self, name: &str) -> Command;
}

/// A program to run or record.
pub struct Program(pub Command);

impl Program {
    /// One of a simulator's.
    pub fn new(simulator: &impl Scenarios, scenario: &str) -> Self {
        Self(simulator.scenario(scenario))
    }

    /// Sets a variable of its environment.
    pub fn variable(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.0.env(name, value);
        self
    }

    /// Returns the simulator a fault or a circumstance.
    pub fn pretending(self, what: &str) -> Self {
        self.variable("SIMULATOR_PRETEND", what)
    }

    /// Runs it without gpulap, to any status.
    pub fn run(&mut self) -> Result<Finished> {
        attempt(&mut self.0, LIMIT)
    }

    /// Runs it under `gpulap record`, to any status.
    pub fn run_recorded(&self, flags: &[&str]) -> Result<(Finished, Recording)> {
        let recording = Recording::new(&PRODUCTS)?;
        let finished = attempt(&mut recording.record(flags, &self.0), LIMIT)?;
        Ok((finished, recording))
    }

    /// Records it. The program must pass its own checks.
    pub fn record(&self, flags: &[&str]) -> Result<Outcome> {
        let (finished, recording) = self.run_recorded(flags)?;
        Outcome::new(finished.succeeded()?, recording)
    }
}
