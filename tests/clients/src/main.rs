//! Real programs, recorded on lavapipe with each timing method, and captured. Some need a GPU.

#![forbid(unsafe_code)]

mod captures;
mod cuda;
mod hip;
mod iree;
mod programs;
mod stacks;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::{Parser, ValueEnum};
use gpulap_harness::{Products, Profile, Recording, Summary, output};
use gpulap_tools::cache::Cache;
use gpulap_tools::lavapipe::Lavapipe;
use gpulap_tools::system;

use self::programs::Name;

const LIMIT: Duration = Duration::from_secs(300);

#[derive(Parser)]
#[command(bin_name = "cargo xtask clients", args_conflicts_with_subcommands = true)]
#[command(about = "Checks that real programs keep their results and get named kernels")]
struct Options {
    /// The programs to check [default: iree, wgpu and stacks].
    names: Vec<Name>,
    /// Use both lavapipes, and by default all the programs.
    #[arg(long)]
    all: bool,
    #[command(subcommand)]
    on_hardware: Option<OnHardware>,
}

/// Checks that lavapipe cannot run.
#[derive(clap::Subcommand)]
enum OnHardware {
    /// Checks the HSA probe on this machine's AMD GPU, with a HIP program.
    Hip,
    /// Checks the CUDA probe on this machine's NVIDIA GPU, with C++ and Python programs.
    Cuda(cuda::Options),
}

/// A program that is ready to run.
struct Client {
    command: Command,
    /// The file that the program writes its result to, if it does not print it.
    result_file: Option<PathBuf>,
    kernels: Kernels,
}

/// What we know of a program's kernels without gpulap.
enum Kernels {
    /// Every name and count.
    Counted(BTreeMap<String, u64>),
    /// Each of these is part of some kernel's name.
    Including(&'static [&'static str]),
    /// The kernels have no names, but at least this many are distinct.
    Distinct(usize),
}

/// The driver, variables and scratch folder with which a program runs.
struct Environment<'a> {
    cache: &'a Cache,
    driver: Lavapipe,
    scratch: tempfile::TempDir,
    variables: Vec<(&'static str, OsString)>,
}

fn main() -> Result<()> {
    let options = Options::parse();
    match &options.on_hardware {
        Some(OnHardware::Hip) => return hip::check(),
        Some(OnHardware::Cuda(options)) => return cuda::run(options),
        None => {}
    }
    system::install(system::TO_RUN)?;
    let products = Products::build(Profile::Debug)?;
    let cache = Cache::open()?;
    let (names, drivers): (&[_], &[_]) = if options.all {
        (Name::value_variants(), Lavapipe::value_variants())
    } else {
        (&[Name::Iree, Name::Wgpu, Name::Stacks], &[Lavapipe::System])
    };
    let names = if options.names.is_empty() { names } else { &options.names };

    let mut checks = 0;
    let mut failures = 0;
    for &name in names {
        for &driver in if name.needs_current_lavapipe() { &[Lavapipe::Current] } else { drivers } {
            let variables = driver.variables(&cache)?;
            let environment =
                Environment { cache: &cache, driver, scratch: tempfile::tempdir()?, variables };
            checks += 1;
            println!("{name:?} on the {} lavapipe", format!("{driver:?}").to_lowercase());
            if let Err(error) = name.check(&environment, &products) {
                println!("  FAILED: {error:#}");
                failures += 1;
            }
        }
    }
    ensure!(failures == 0, "{failures} of {checks} checks failed");
    Ok(())
}

impl Environment<'_> {
    fn command(&self, program: PathBuf) -> Command {
        let mut command = Command::new(program);
        command.envs(self.variables.clone());
        command
    }

    fn file(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }
}

impl Client {
    fn check(mut self, products: &Products) -> Result<()> {
        let plain = output(&mut self.command, LIMIT)?;
        let expected = self.result(plain.stdout)?;
        ensure!(!expected.is_empty(), "the program gave no result to compare");
        for timing in ["shader", "timestamp"] {
            let recording = Recording::new(products)?;
            let recorded =
                output(&mut recording.record(&["--timing", timing], &self.command), LIMIT)?;
            ensure!(
                self.result(recorded.stdout)? == expected,
                "{timing} timing changed the result"
            );
            let summary = recording.summary()?;
            summary.ensure_all_timed_by(timing)?;
            self.kernels.check(&summary)?;
            let dispatches = summary.dispatches;
            let kernels = summary.kernels.len();
            println!("  {timing:9}  same result, {dispatches} dispatches of {kernels} kernels");
            if timing == "timestamp" {
                self.check_captures(products, &recording, &expected)?;
            }
        }
        Ok(())
    }

    fn result(&self, stdout: String) -> Result<Vec<u8>> {
        let Some(file) = &self.result_file else { return Ok(stdout.into()) };
        let result = fs::read(file)?;
        // Otherwise a run that wrote nothing would pass.
        fs::remove_file(file)?;
        Ok(result)
    }
}

impl Kernels {
    fn check(&self, summary: &Summary) -> Result<()> {
        let counts = summary.counts();
        let nameless = counts.contains_key("main") || counts.contains_key("");
        ensure!(!nameless, "a kernel has no useful name: {counts:?}");
        match self {
            Self::Counted(expected) => {
                let same = counts
                    .iter()
                    .map(|(name, count)| (*name, count))
                    .eq(expected.iter().map(|(name, count)| (name.as_str(), count)));
                ensure!(same, "we counted {counts:?}, but its own profiler {expected:?}");
            }
            Self::Including(parts) => {
                let is_seen = |part: &&str| counts.keys().any(|name| name.contains(part));
                ensure!(parts.iter().all(is_seen), "expected {parts:?} among {counts:?}");
            }
            Self::Distinct(least) => {
                ensure!(counts.len() >= *least, "expected {least} kernels or more: {counts:?}");
            }
        }
        Ok(())
    }
}
