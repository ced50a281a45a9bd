//! CUDA programs on a real NVIDIA GPU: the checks of the CUDA probe that no mock can do.

mod capture;
mod counters;
mod explain;
mod graphs;
mod native;
mod python;
mod runner;
mod stacks;
mod subject;
mod tuning;

use std::path::PathBuf;
use std::thread;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use gpulap_harness::{Products, Profile};
use gpulap_tools::cuda::Cuda;

use self::runner::Runner;

#[derive(clap::Args)]
pub struct Options {
    /// The checks to run [default: all].
    checks: Vec<Check>,
    /// The folder for each check's recordings and output.
    #[arg(short, long, default_value = "target/cuda-clients")]
    output: PathBuf,
}

#[derive(Clone, Copy, ValueEnum)]
enum Check {
    /// A C++ program with streams, a graph, copies, allocations and NVTX ranges.
    Streams,
    /// That program and the Vulkan demo in one recording.
    WithVulkan,
    /// Programmatic dependent launch, on a stream and in a graph.
    DependentLaunch,
    /// Three builds of a Triton kernel, and PyTorch's kernels, each captured by its id.
    Builds,
    /// PyTorch, forwards and backwards.
    Eager,
    /// torch.compile.
    Compiled,
    /// PyTorch's CUDA graphs.
    Graphs,
    /// A DataLoader with forked workers.
    Loader,
    /// A Triton kernel.
    Triton,
    /// A function that JAX compiles.
    Jax,
    /// A CuPy kernel.
    Cupy,
    /// A program that runs torch.profiler while it is recorded.
    Profiled,
    /// GPT-2's counts and times, against torch.profiler's.
    Gpt2,
    /// The stacks of a language model: eager, compiled, in graphs and in training.
    Stacks,
    /// A copy's DRAM bytes, against Nsight Compute's.
    MemoryCounters,
    /// The DRAM bytes of a copy that fits the L2 cache, against Nsight Compute's.
    CachedCounters,
    /// The counters of a compute-bound kernel.
    ComputeCounters,
    /// `gpulap devices --counters`.
    Metrics,
    /// Captures of C++ kernels with pointers, variables and attributes; a graph and a texture.
    Capture,
    /// A capture of an elementwise kernel of PyTorch.
    CaptureElementwise,
    /// Captures of cuBLAS's matrix products.
    CaptureMatmul,
    /// A capture of a Triton kernel.
    CaptureTriton,
    /// A capture against a faster edit, a broken one and a sweep.
    CaptureEdits,
    /// Captures and replacements of a node, in every kind of graph.
    GraphKinds,
    /// Captures of the ten costliest kernels of a language model under `reduce-overhead`.
    DecodingCompiled,
    /// The same in a graph that the program captures itself.
    DecodingByHand,
    /// The size of a capture from a language model, and the time that it adds.
    CaptureCost,
    /// Record, capture, emit, explain, edit, sweep and replace a Triton softmax in a graph.
    TuneSoftmax,
    /// The same for a Triton matrix product.
    TuneProduct,
    /// Right, empty, out-of-bounds and faulting edits, against a capture and against a file.
    Verdicts,
    /// `gpulap explain` on Vulkan kernels with planted flaws, against their fixed twins.
    ExplainFlaws,
    /// Its counts for twins in GLSL and CUDA, against Nsight Compute's, and its findings on CUDA.
    ExplainCounts,
}

pub fn run(options: &Options) -> Result<()> {
    let products = Products::build(Profile::Debug)?;
    let cuda = Cuda::new(&products)?;
    let passes = |check: Check| {
        let name = check.to_possible_value().map(|it| it.get_name().to_owned()).unwrap_or_default();
        let started = Instant::now();
        let runner = Runner::new(&products, &cuda, options.output.join(&name));
        let outcome = runner.and_then(|runner| check.run(&runner));
        let seconds = started.elapsed().as_secs_f64();
        match &outcome {
            Ok(figures) => println!("ok      {name} ({seconds:.0} s): {figures}"),
            Err(error) => println!("FAILED  {name} ({seconds:.0} s): {error:#}"),
        }
        outcome.is_ok()
    };

    let checks = if options.checks.is_empty() { Check::value_variants() } else { &options.checks };
    let (alone, together): (Vec<Check>, Vec<Check>) = checks.iter().partition(|it| it.measures());
    let mut failures = thread::scope(|scope| {
        let threads: Vec<_> = together.iter().map(|&it| scope.spawn(move || passes(it))).collect();
        threads.into_iter().map(|it| it.join().unwrap_or(false)).filter(|passed| !passed).count()
    });
    failures += alone.into_iter().filter(|&check| !passes(check)).count();
    println!("The recordings and output are in {}", options.output.display());
    ensure!(failures == 0, "{failures} of {} checks failed", checks.len());
    Ok(())
}

impl Check {
    /// Whether another process on the GPU would disturb the check's measurements.
    fn measures(self) -> bool {
        matches!(
            self,
            Self::DependentLaunch
                | Self::Gpt2
                | Self::Stacks
                | Self::MemoryCounters
                | Self::CachedCounters
                | Self::ComputeCounters
                | Self::CaptureEdits
                | Self::CaptureCost
                | Self::TuneSoftmax
                | Self::TuneProduct
                | Self::ExplainFlaws
                | Self::ExplainCounts
        )
    }

    /// Runs the check, and returns the figures to print.
    fn run(self, runner: &Runner) -> Result<String> {
        match self {
            Self::Streams => native::streams(runner),
            Self::WithVulkan => native::with_vulkan(runner),
            Self::DependentLaunch => native::dependent_launch(runner),
            Self::Builds => capture::builds(runner),
            Self::Eager => python::eager(runner),
            Self::Compiled => python::torch(runner, "compiled", "triton_poi_fused"),
            Self::Graphs => python::torch(runner, "graphs", python::SINE),
            Self::Loader => python::torch(runner, "loader", python::SINE),
            Self::Triton => python::script(runner, "triton_client.py", "double_and_add"),
            Self::Jax => python::script(runner, "jax_client.py", "fusion"),
            Self::Cupy => python::script(runner, "cupy_client.py", "double_and_add"),
            Self::Profiled => python::profiled(runner),
            Self::Gpt2 => python::gpt2(runner),
            Self::Stacks => stacks::language_model(runner),
            Self::MemoryCounters => counters::memory(runner),
            Self::CachedCounters => counters::cached(runner),
            Self::ComputeCounters => counters::compute(runner),
            Self::Metrics => counters::listed(runner),
            Self::Capture => capture::native(runner),
            Self::CaptureElementwise => capture::elementwise(runner),
            Self::CaptureMatmul => capture::matmul(runner),
            Self::CaptureTriton => capture::triton(runner),
            Self::CaptureEdits => capture::edits(runner),
            Self::GraphKinds => graphs::kinds(runner),
            Self::DecodingCompiled => graphs::decoding(runner, "compiled"),
            Self::DecodingByHand => graphs::decoding(runner, "by_hand"),
            Self::CaptureCost => graphs::cost(runner),
            Self::TuneSoftmax => tuning::whole_loop(runner, &tuning::SOFTMAX),
            Self::TuneProduct => tuning::whole_loop(runner, &tuning::PRODUCT),
            Self::Verdicts => capture::verdicts(runner),
            Self::ExplainFlaws => explain::flaws(runner),
            Self::ExplainCounts => explain::counts(runner),
        }
    }
}
