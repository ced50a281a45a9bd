//! Measures what recording and the runtime cost, and how accurate the times are, against baselines.

#![forbid(unsafe_code)]

mod batches;
mod capture_memory;
mod chain;
mod config;
mod cuda;
mod figure;
mod hsa;
mod llama;
mod log;
mod mutants;
mod page;
mod radv;
mod runtime;
mod samples;
mod session;
mod spin;
mod stacks;
mod timings;
mod turns;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::Result;
use clap::{Parser, ValueEnum};
use gpulap_harness::workspace_root;
use gpulap_tools::system;

use self::config::Config;
use self::session::{Session, host};

#[derive(Parser)]
#[command(bin_name = "cargo xtask bench", about = "Measures what recording and the runtime cost")]
struct Options {
    /// What to measure [default: all that this machine has the tools for].
    parts: Vec<Part>,
    /// The folder for bench.txt and performance.md, and for bench.json with every sample and
    /// report.
    #[arg(short, long, default_value = "target/bench")]
    output: PathBuf,
    /// Add a run under `gpulap record`, with these variables and flags.
    #[arg(long = "arm", value_name = "NAME:[VARIABLE=VALUE|--FLAG[=VALUE]]...")]
    configs: Vec<Config>,
    /// Leave out some of the configurations plain, shader, sampled, timestamp, bare and logger.
    #[arg(long, value_delimiter = ',', value_name = "NAME,...")]
    without: Vec<String>,
    /// How many times the program is run in each configuration.
    #[arg(long, default_value = "4")]
    rounds: NonZeroUsize,
    /// Give up on a program after this long, and on its configuration for the rest of that part.
    #[arg(long, default_value_t = 60, value_name = "SECONDS")]
    timeout: u64,
    #[command(flatten)]
    mutants: mutants::Options,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Part {
    /// The accuracy of the times of kernels whose length is known.
    Spin,
    /// What a small dispatch costs, on the device and on the host.
    Chain,
    /// llama.cpp computes the same logits.
    Outputs,
    /// llama.cpp's 7B decoding.
    Decode,
    /// llama.cpp's 7B prompt processing.
    Prompt,
    /// llama.cpp's 135M decoding.
    SmallDecode,
    /// Capturing llama.cpp's costliest kernel.
    Capture,
    /// The host memory for capturing and replaying 2 GiB.
    CaptureMemory,
    /// The runtime, against raw Vulkan, wgpu and IREE.
    Runtime,
    /// `gpulap bench`, against a raw batch.
    Batches,
    /// `gpulap bench` on a kernel against itself, 100 times.
    Verdicts,
    /// `gpulap bench` on broken edits and correct rewrites of Vulkan kernels.
    Mutants,
    /// The registers that the clock readings add, by RADV's compiler.
    Radv,
    /// What the HSA probe costs the host, on the simulated runtime.
    Hsa,
    /// What stacks cost the host, and how soon a recording pauses, on the same simulator.
    Stacks,
    /// The runtime and `gpulap bench` on CUDA, against the driver's own calls.
    CudaRuntime,
    /// Tiny CUDA kernels, against bare CUPTI and Nsight Systems.
    CudaLaunches,
    /// GPT-2 in PyTorch, against bare CUPTI and torch.profiler.
    CudaGpt2,
    /// `gpulap bench` on broken edits and correct rewrites of CUDA kernels.
    CudaMutants,
}

fn main() -> Result<()> {
    let options = &Options::parse();
    system::install(system::TO_RUN)?;
    let mut session = Session::start(options)?;
    let is_named = !options.parts.is_empty();
    for part in if is_named { &options.parts } else { Part::value_variants() } {
        if let Some(lack) = part.lacks().filter(|_| !is_named) {
            session.log.heading(&format!("Skipped {}: {lack}", part.name()));
            continue;
        }
        let started = Instant::now();
        if let Err(error) = part.run(&mut session, options) {
            session.log.failure(&part.name(), &error);
        }
        let hardware = match part {
            Part::Hsa | Part::Stacks => Some(host()),
            Part::Radv => Some("RADV's null device for Navi 21, which only compiles".into()),
            // These figures are not times, so they are valid on a software device too.
            Part::Mutants | Part::CaptureMemory => Some(session.hardware.clone()),
            _ => (!session.software).then(|| session.hardware.clone()),
        };
        session.log.end_part(&part.name(), hardware.as_deref())?;
        session.log.line(format!("  ({:.0} s)", started.elapsed().as_secs_f64()));
    }
    let is_usual = options.configs.is_empty()
        && options.without.is_empty()
        && options.mutants.are_default()
        && !system::is_bundled();
    session.log.finish(is_usual.then(|| workspace_root().join(page::PATH)))
}

impl Part {
    fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().into()).unwrap_or_default()
    }

    /// Describes a missing prerequisite that cannot be installed automatically.
    fn lacks(self) -> Option<String> {
        match self {
            Self::Hsa | Self::Stacks => {
                system::is_bundled().then(|| "a bundle has no HSA simulator".into())
            }
            Self::Radv => (system::is_bundled() || !Path::new(&radv::manifest()).exists())
                .then(|| "it needs RADV and the whole of llama.cpp".into()),
            Self::CudaRuntime | Self::CudaLaunches | Self::CudaGpt2 | Self::CudaMutants => {
                gpulap_tools::cuda::tool("nvcc").err().map(|error| error.to_string())
            }
            _ => None,
        }
    }

    fn run(self, session: &mut Session, options: &Options) -> Result<()> {
        match self {
            Self::Spin => spin::run(session),
            Self::Chain => chain::run(session),
            Self::Outputs => llama::compare_outputs(session),
            Self::Decode => llama::DECODE.run(session),
            Self::Prompt => llama::PROMPT.run(session),
            Self::SmallDecode => llama::SMALL_DECODE.run(session),
            Self::Capture => llama::capture(session),
            Self::CaptureMemory => capture_memory::run(session),
            Self::Runtime => runtime::run(session),
            Self::Batches => batches::against_raw(session),
            Self::Verdicts => batches::against_itself(session),
            Self::Mutants => mutants::vulkan(session, &options.mutants),
            Self::Radv => radv::run(session),
            Self::Hsa => hsa::run(session),
            Self::Stacks => stacks::run(session),
            Self::CudaRuntime => cuda::runtime(session),
            Self::CudaLaunches => cuda::launches(session),
            Self::CudaGpt2 => cuda::gpt2(session),
            Self::CudaMutants => mutants::cuda(session, &options.mutants),
        }
    }
}
