//! Whether `gpulap bench` calls broken edits wrong, and correct rewrites right.
//!
//! It knows gpulap only by its command line, so that it shares no mistake with the checks.

mod judge;
mod operators;
mod oracle;
mod real;
mod report;
mod rewrites;
mod source;
mod subject;
mod trial;
mod written;

use std::path::{self, Path};
use std::process::Command;
use std::sync::{Mutex, mpsc};
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Result, ensure};
use gpulap_harness::{Products, output, pass_program};
use gpulap_tools::cache::Cache;
use gpulap_tools::system;

use self::real::{Program, Real};
use self::report::Least;
use self::trial::Trial;
use self::written::Written;
use super::session::Session;

const LIMIT: Duration = Duration::from_secs(300);

#[derive(clap::Args)]
#[group(id = "mutants")]
pub struct Options {
    /// Mutate only the kernels whose names contain one of these.
    #[arg(long, value_delimiter = ',', value_name = "NAME,...")]
    kernels: Vec<String>,
    /// Chooses the sample of each kernel's mutants.
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

/// What the threads share.
struct Tools<'a> {
    products: &'a Products,
    cache: &'a Cache,
    software: bool,
    seed: u64,
    installing: Mutex<()>,
}

#[derive(Clone, Copy)]
enum Kernel {
    Written(&'static Written),
    CapturedOnCuda(&'static Written),
    Real(&'static Real),
}

impl Options {
    pub fn are_default(&self) -> bool {
        self.kernels.is_empty() && self.seed == 0
    }
}

pub fn vulkan(session: &mut Session, options: &Options) -> Result<()> {
    session.log.heading("Mutants and correct rewrites of Vulkan kernels");
    system::install(&["spirv-cross"])?;
    let lacks_python = system::is_bundled() && !session.cache.folder().join("venv").is_dir();
    if lacks_python {
        session.log.line("  IREE's and ncnn's kernels are left out: a bundle has neither.".into());
    }
    let real = real::ALL.iter().filter(|it| it.program == Program::Llama || !lacks_python);
    let kernels = real.map(Kernel::Real).chain(written::VULKAN.iter().map(Kernel::Written));
    run(session, options, "mutants", kernels.collect(), Least { kernels: 20, rewrites: 40 })
}

pub fn cuda(session: &mut Session, options: &Options) -> Result<()> {
    session.log.heading("Mutants and correct rewrites of CUDA kernels");
    let captured = written::CUDA.iter().filter(|it| written::CAPTURED_ON_CUDA.contains(&it.name));
    let plain = written::CUDA.iter().map(Kernel::Written);
    let kernels = captured.map(Kernel::CapturedOnCuda).chain(plain);
    run(session, options, "cuda-mutants", kernels.collect(), Least { kernels: 8, rewrites: 16 })
}

fn run(
    session: &mut Session,
    options: &Options,
    part: &str,
    mut kernels: Vec<Kernel>,
    least: Least,
) -> Result<()> {
    let is_subset = !options.kernels.is_empty();
    if is_subset {
        kernels.retain(|kernel| options.kernels.iter().any(|name| kernel.name().contains(name)));
        ensure!(!kernels.is_empty(), "no kernel's name contains any of {:?}", options.kernels);
    }
    let Session { log, products, cache, software, .. } = session;
    let folder = path::absolute(log.folder().join(part))?;
    let installing = Mutex::new(());
    let tools = Tools { products, cache, software: *software, seed: options.seed, installing };

    let queue = Mutex::new(kernels.into_iter());
    let next = || queue.lock().ok()?.next();
    let mut trials = Vec::new();
    thread::scope(|scope| {
        let (sender, results) = mpsc::channel();
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            let sender = sender.clone();
            let (next, tools, folder) = (&next, &tools, &folder);
            scope.spawn(move || {
                while let Some(kernel) = next() {
                    let started = Instant::now();
                    let result = kernel.run(tools, &folder.join(kernel.name()));
                    _ = sender.send((kernel.name(), result, started.elapsed()));
                }
            });
        }
        drop(sender);
        for (name, result, elapsed) in results {
            match result {
                Ok(trial) => {
                    log.line(trial.summary(&name, elapsed));
                    trials.push(trial);
                }
                Err(error) => log.failure(&name, &error),
            }
        }
    });
    log.line(format!("  To judge one again: sh {}/KERNEL/bench.sh FILE", folder.display()));
    report::figures(log, &trials, (!is_subset).then_some(least));
    Ok(())
}

impl Kernel {
    fn name(self) -> String {
        match self {
            Self::Written(written) => written.name.into(),
            Self::CapturedOnCuda(written) => format!("{}_captured", written.name),
            Self::Real(real) => real.name.into(),
        }
    }

    fn run(self, tools: &Tools, folder: &Path) -> Result<Trial> {
        if folder.exists() {
            fs::remove_dir_all(folder)?;
        }
        fs::create_dir_all(folder)?;
        let (name, subject) = match self {
            Self::Written(written) => (written.name, written.prepare(folder)?),
            Self::CapturedOnCuda(written) => (written.name, written.capture(tools, folder)?),
            Self::Real(real) => (real.name, real.prepare(tools, folder)?),
        };
        let trial = trial::run(tools, name, &subject, folder)?;
        fs::write(folder.join("mutants.txt"), trial.listing(&self.name()))?;
        Ok(trial)
    }
}

impl Tools<'_> {
    fn gpulap(&self, folder: &Path) -> Command {
        let mut gpulap = self.products.command("gpulap");
        gpulap.current_dir(folder);
        gpulap
    }

    /// Captures one execution of a kernel into `folder`, and gives the capture's name there.
    fn capture(
        &self,
        program: &Command,
        kernel: &str,
        nth: u64,
        folder: &Path,
    ) -> Result<&'static str> {
        const NAME: &str = "original.lapcap";
        let mut gpulap = self.gpulap(folder);
        gpulap.args(["capture", "--kernel", kernel, &format!("--nth={nth}"), "-o", NAME]);
        // The oracle runs edits on the program's own data, wherever they read.
        gpulap.arg("--all-memory");
        pass_program(&mut gpulap, program);
        output(&mut gpulap, LIMIT)?;
        Ok(NAME)
    }
}
