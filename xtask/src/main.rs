//! The project's own commands. `docs/development.md` describes them.

#![forbid(unsafe_code)]

mod api;
mod bundle;
mod cross;
mod cuda_headers;
mod dist;
mod faults;
mod lint;
mod python;

use std::env;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;
use gpulap_harness::{Products, Profile, cargo};
use gpulap_hsa_tests::ROCM_6_HEADERS;
use gpulap_tools::cache::Cache;
use gpulap_tools::lavapipe::Lavapipe;
use gpulap_tools::system::{self, Run};

const DEMO_DISPATCHES: u64 = 145;

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about = "Builds, checks and measures gpulap")]
enum Task {
    /// Records a small compute program and prints its table of kernels.
    Demo,
    /// Runs every test.
    Test {
        /// Use this lavapipe, rather than the machine's best device.
        #[arg(long)]
        lavapipe: Option<Lavapipe>,
        /// Passed to the test programs: a filter, for instance.
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Runs only the tests of the Python package.
    Pytest(Forwarded),
    /// Checks formatting, lints and documentation.
    Lint,
    /// Checks that the public crates keep their promised APIs.
    Api,
    /// Runs clippy for Windows and macOS.
    Cross(cross::Options),
    /// Builds for Windows and tests that under Wine. It needs root.
    Wine(cross::wine::Options),
    /// Checks that real programs keep their results and get named kernels.
    Clients(Forwarded),
    /// Measures what recording costs, against the baselines.
    Bench(Forwarded),
    /// Fuzzes the parsers, kills recorded programs, and records for ten minutes.
    Faults(faults::Options),
    /// Builds a tar archive and a Python wheel, and tries each in another folder.
    Dist {
        /// The folder for them [default: target/dist].
        #[arg(short, long)]
        output: Option<PathBuf>,
        /// Instead, try `pip install` of this repository's URL.
        #[arg(long, conflicts_with = "output")]
        from_git: bool,
    },
    /// Packs the tests and benchmarks for a GPU machine that has no Rust and no network.
    GpuBundle {
        /// The folder to fill [default: target/gpu-bundle].
        #[arg(short, long)]
        output: Option<PathBuf>,
    },
}

/// The arguments of a task that another package implements, `--help` included.
#[derive(clap::Args)]
#[command(disable_help_flag = true)]
struct Forwarded {
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

impl Forwarded {
    /// Replaces this process with the package's program, in the caller's working folder.
    fn pass_to(self, package: &str) -> Result<()> {
        let mut cargo = cargo();
        cargo.args(["run", "--quiet", "--package", package, "--bin", package, "--"]);
        Err(cargo.args(self.arguments).current_dir(env::current_dir()?).exec().into())
    }
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Demo => demo(),
        Task::Test { lavapipe, arguments } => test(lavapipe, &arguments),
        Task::Pytest(Forwarded { arguments }) => python::test(&arguments, &[]),
        Task::Lint => lint::run(),
        Task::Api => api::check(),
        Task::Cross(options) => cross::lint(&options),
        Task::Wine(options) => cross::wine::run(&options),
        Task::Clients(arguments) => arguments.pass_to("gpulap-clients"),
        Task::Bench(arguments) => arguments.pass_to("gpulap-benchmarks"),
        Task::Faults(options) => faults::run(&options),
        Task::Dist { from_git: true, .. } => dist::try_git_url(),
        Task::Dist { output, .. } => dist::run(output),
        Task::GpuBundle { output } => bundle::pack(output),
    }
}

fn demo() -> Result<()> {
    system::install(system::TO_RUN)?;
    let products = Products::build(Profile::Debug)?;
    let mut gpulap = products.command("gpulap");
    gpulap.args(["record", "--force", "-o"]).arg(products.folder().with_file_name("demo.lap"));
    gpulap.arg("--").arg(products.folder().join("gpulap")).arg("demo").run()
}

fn test(lavapipe: Option<Lavapipe>, arguments: &[String]) -> Result<()> {
    system::install(&[system::TO_RUN, system::TO_TEST, system::FOR_HSA].concat())?;
    system::node_tools()?;
    let cache = Cache::open()?;
    let mut tests = cargo();
    tests.env("GPULAP_READERS_PYTHON", cache.readers()?);
    let mut provide = |variable, installed: Result<PathBuf>, otherwise: &str| match installed {
        Ok(path) => _ = tests.env(variable, path),
        Err(error) => eprintln!("warning: {otherwise}: {error:#}"),
    };
    provide(ROCM_6_HEADERS, cache.rocm_6_headers(), "the tests on ROCm 6.3's headers cannot run");
    for (version, variable) in gpulap_cuda_tests::RELEASES {
        let headers = cuda_headers::folder(&cache, version);
        provide(variable, headers, &format!("the tests on CUDA {version} cannot run"));
    }
    let triton = cache.python(&["triton==3.6.0", "numpy"]).map(|bin| bin.join("python"));
    provide(gpulap_cuda_tests::TRITON_PYTHON, triton, "the test of Triton cannot run");
    provide("GPULAP_GO", cache.go(), "pprof cannot read the exported profiles");
    let registry = cache.vulkan_registry();
    provide("GPULAP_VULKAN_REGISTRY", registry, "Vulkan's extensions cannot be checked");
    let manifests = Lavapipe::Current.manifests(&cache).map(PathBuf::from);
    provide("GPULAP_CURRENT_LAVAPIPE", manifests, "the tests of newer Vulkan cannot run");
    let device = lavapipe.map(|it| it.variables(&cache)).transpose()?.unwrap_or_default();
    tests.envs(device.iter().cloned());
    let rust = tests.args(["test", "--workspace", "--no-fail-fast", "--"]).args(arguments).run();
    // A filter names tests in Rust.
    let python = if arguments.is_empty() { python::test(&[], &device) } else { Ok(()) };
    rust.and(python)
}
