//! Whether `gpulap bench` calls broken edits wrong, and correct rewrites right.
//!
//! This uses gpulap only through its command line, so that it shares no bug with the checks.

mod captured;
mod judge;
mod operators;
mod oracle;
mod outcome;
mod report;
mod rewrites;
mod source;
mod source_kernels;
mod subject;

use std::path::{self, Path};
use std::process::Command;
use std::sync::{Mutex, mpsc};
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Result, ensure};
use gpulap_harness::{Products, output, pass_program};
use gpulap_tools::cache::Cache;
use gpulap_tools::system;

use self::captured::{Captured, Program};
use self::outcome::KernelResults;
use self::report::MinimumSize;
use self::source_kernels::SourceKernel;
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

/// The state that the worker threads share.
struct Tools<'a> {
    products: &'a Products,
    cache: &'a Cache,
    software: bool,
    seed: u64,
    installing: Mutex<()>,
}

#[derive(Clone, Copy)]
enum Kernel {
    FromSource(&'static SourceKernel),
    CapturedOnCuda(&'static SourceKernel),
    Captured(&'static Captured),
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
    let captured = captured::ALL.iter().filter(|it| it.program == Program::Llama || !lacks_python);
    let kernels =
        captured.map(Kernel::Captured).chain(source_kernels::VULKAN.iter().map(Kernel::FromSource));
    run(session, options, "mutants", kernels.collect(), MinimumSize { kernels: 20, rewrites: 40 })
}

pub fn cuda(session: &mut Session, options: &Options) -> Result<()> {
    session.log.heading("Mutants and correct rewrites of CUDA kernels");
    let captured = source_kernels::CUDA
        .iter()
        .filter(|it| source_kernels::CAPTURED_ON_CUDA.contains(&it.name));
    let plain = source_kernels::CUDA.iter().map(Kernel::FromSource);
    let kernels = captured.map(Kernel::CapturedOnCuda).chain(plain);
    run(
        session,
        options,
        "cuda-mutants",
        kernels.collect(),
        MinimumSize { kernels: 8, rewrites: 16 },
    )
}

fn run(
    session: &mut Session,
    options: &Options,
    part: &str,
    mut kernels: Vec<Kernel>,
    minimum: MinimumSize,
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
    let mut all_results = Vec::new();
    thread::scope(|scope| {
        let (sender, receiver) = mpsc::channel();
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            let sender = sender.clone();
            let next = &next;
            let tools = &tools;
            let folder = &folder;
            scope.spawn(move || {
                while let Some(kernel) = next() {
                    let started = Instant::now();
                    let result = kernel.run(tools, &folder.join(kernel.name()));
                    _ = sender.send((kernel.name(), result, started.elapsed()));
                }
            });
        }
        drop(sender);
        for (name, result, elapsed) in receiver {
            match result {
                Ok(results) => {
                    log.line(results.summary(&name, elapsed));
                    all_results.push(results);
                }
                Err(error) => log.failure(&name, &error),
            }
        }
    });
    log.line(format!("  To judge one again: sh {}/KERNEL/bench.sh FILE", folder.display()));
    report::figures(log, &all_results, (!is_subset).then_some(minimum));
    Ok(())
}

impl Kernel {
    fn name(self) -> String {
        match self {
            Self::FromSource(kernel) => kernel.name.into(),
            Self::CapturedOnCuda(kernel) => format!("{}_captured", kernel.name),
            Self::Captured(kernel) => kernel.name.into(),
        }
    }

    fn run(self, tools: &Tools, folder: &Path) -> Result<KernelResults> {
        if folder.exists() {
            fs::remove_dir_all(folder)?;
        }
        fs::create_dir_all(folder)?;
        let (name, subject) = match self {
            Self::FromSource(kernel) => (kernel.name, kernel.prepare(folder)?),
            Self::CapturedOnCuda(kernel) => (kernel.name, kernel.capture(tools, folder)?),
            Self::Captured(kernel) => (kernel.name, kernel.prepare(tools, folder)?),
        };
        let results = outcome::run(tools, name, &subject, folder)?;
        fs::write(folder.join("mutants.txt"), results.listing(&self.name()))?;
        Ok(results)
    }
}

impl Tools<'_> {
    fn gpulap(&self, folder: &Path) -> Command {
        let mut gpulap = self.products.command("gpulap");
        gpulap.current_dir(folder);
        gpulap
    }

    /// Captures one execution of a kernel into `folder`, and returns the capture's name there.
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
        // The oracle runs edits on the program's own data, and an edit may read any of it.
        gpulap.arg("--all-memory");
        pass_program(&mut gpulap, program);
        output(&mut gpulap, LIMIT)?;
        Ok(NAME)
    }
}
