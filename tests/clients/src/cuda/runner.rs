//! Runs one check's programs, and saves their output.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use gpulap_harness::{Finished, Outcome, Products, Recording, attempt};
use gpulap_tools::cuda::Cuda;

const LIMIT: Duration = Duration::from_secs(100);

pub struct Runner<'a> {
    pub products: &'a Products,
    pub cuda: &'a Cuda,
    folder: PathBuf,
}

impl<'a> Runner<'a> {
    pub fn new(products: &'a Products, cuda: &'a Cuda, folder: PathBuf) -> Result<Self> {
        fs::create_dir_all(&folder).with_context(|| format!("cannot make {}", folder.display()))?;
        Ok(Self { products, cuda, folder })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    /// Runs a program that must succeed.
    pub fn run(&self, name: &str, program: &mut Command) -> Result<Finished> {
        self.attempt(name, program)?.succeeded()
    }

    /// Runs a program, and keeps its output as `NAME.txt`.
    pub fn attempt(&self, name: &str, program: &mut Command) -> Result<Finished> {
        let finished = attempt(program, LIMIT)?;
        let file = self.folder.join(format!("{name}.txt"));
        fs::write(file, format!("{}{}", finished.stdout, finished.stderr))?;
        Ok(finished)
    }

    /// Runs a program that must succeed under `gpulap record`, into `NAME.lap`.
    pub fn record(&self, name: &str, flags: &[&str], program: &Command) -> Result<Outcome> {
        let recording = Recording::at(self.products, self.folder.join(format!("{name}.lap")));
        let mut gpulap = recording.record(&[&["--force"], flags].concat(), program);
        Outcome::new(self.run(name, &mut gpulap)?, recording)
    }
}
