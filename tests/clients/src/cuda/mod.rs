//! CUDA programs on a real NVIDIA GPU: the checks of the CUDA probe that no mock can give.

mod capture;
mod counters;
mod native;
mod place;
mod python;

use std::path::PathBuf;
use std::thread;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use gpulap_harness::{Products, Profile};
use gpulap_tools::cuda::Cuda;

use self::place::Place;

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
    /// GPT-2's counts and times, beside torch.profiler's.
    Gpt2,
    /// A copy's DRAM bytes, beside Nsight Compute's.
    MemoryCounters,
    /// The DRAM bytes of a copy that fits the L2 cache, beside Nsight Compute's.
    CachedCounters,
    /// A kernel that arithmetic bounds.
    ComputeCounters,
    /// `gpulap devices --counters`.
    Metrics,
    /// Captures of C++ kernels: pointers, variables and attributes; a graph and a texture are refused.
    Capture,
    /// A capture of an elementwise kernel of PyTorch.
    CaptureElementwise,
    /// Captures of cuBLAS's matrix products.
    CaptureMatmul,
    /// A capture of a Triton kernel.
    CaptureTriton,
    /// A capture against a faster edit, a broken one and a sweep.
    CaptureEdits,
    /// Edits that are right, idle, stray or faulting, against a capture of a steady loop and a file.
    Verdicts,
}

pub fn run(options: &Options) -> Result<()> {
    let products = Products::build(Profile::Debug)?;
    let cuda = Cuda::new(&products)?;
    let passes = |check: Check| {
        let name = check.to_possible_value().map(|it| it.get_name().to_owned()).unwrap_or_default();
        let started = Instant::now();
        let place = Place::new(&products, &cuda, options.output.join(&name));
        let outcome = place.and_then(|place| check.run(&place));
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
    /// Whether another process on the GPU would spoil it.
    fn measures(self) -> bool {
        matches!(
            self,
            Self::DependentLaunch
                | Self::Gpt2
                | Self::MemoryCounters
                | Self::CachedCounters
                | Self::ComputeCounters
                | Self::CaptureEdits
        )
    }

    /// Gives the figures to print.
    fn run(self, place: &Place) -> Result<String> {
        match self {
            Self::Streams => native::streams(place),
            Self::WithVulkan => native::with_vulkan(place),
            Self::DependentLaunch => native::dependent_launch(place),
            Self::Builds => capture::builds(place),
            Self::Eager => python::eager(place),
            Self::Compiled => python::torch(place, "compiled", "triton_poi_fused"),
            Self::Graphs => python::torch(place, "graphs", python::SINE),
            Self::Loader => python::torch(place, "loader", python::SINE),
            Self::Triton => python::script(place, "triton_client.py", "double_and_add"),
            Self::Jax => python::script(place, "jax_client.py", "fusion"),
            Self::Cupy => python::script(place, "cupy_client.py", "double_and_add"),
            Self::Profiled => python::profiled(place),
            Self::Gpt2 => python::gpt2(place),
            Self::MemoryCounters => counters::memory(place),
            Self::CachedCounters => counters::cached(place),
            Self::ComputeCounters => counters::compute(place),
            Self::Metrics => counters::listed(place),
            Self::Capture => capture::native(place),
            Self::CaptureElementwise => capture::elementwise(place),
            Self::CaptureMatmul => capture::matmul(place),
            Self::CaptureTriton => capture::triton(place),
            Self::CaptureEdits => capture::edits(place),
            Self::Verdicts => capture::verdicts(place),
        }
    }
}
