//! Runs a GPU kernel in batches, and says whether an edit is faster and still right.
//!
//! This is what `gpulap run` and `gpulap bench` do, for use in `cargo bench` or in a tuner.
//!
//! ```
//! use gpulap::{Code, Device, Scalar};
//! use gpulap_bench::{Benchmark, Value, Variant, Verdict, Workload};
//!
//! let device = Device::open("default")?;
//! let variant = |name: &str, expression: &str| {
//!     let source = format!(
//!         "@group(0) @binding(0) var<storage, read_write> v: array<f32>;
//!          @compute @workgroup_size(64)
//!          fn main(@builtin(global_invocation_id) i: vec3<u32>) {{ v[i.x] = {expression}; }}"
//!     );
//!     device.kernel(Code::wgsl(&source)).build().map(|it| Variant::new(name, it, [16, 1, 1]))
//! };
//! let workload = Workload::new().input(Value::random(Scalar::F32, &[1024])?);
//! let mut benchmark = Benchmark::new(&device, &workload, variant("multiply", "v[i.x] * 2")?)?;
//! benchmark.against(variant("add", "v[i.x] + v[i.x]")?)?;
//! benchmark.against(variant("square", "v[i.x] * v[i.x]")?)?;
//!
//! let report = benchmark.measure()?;
//! println!("{report}");
//! assert_eq!(report.variants[1].outputs_match, Some(true));
//! assert_eq!(report.variants[2].verdict, Verdict::Wrong);
//! # Ok::<(), gpulap::Error>(())
//! ```
//!
//! | To | Start at |
//! |---|---|
//! | describe the inputs and the expected outputs | [`Workload`], [`Value`] |
//! | load a kernel from a file | [`Source`] |
//! | replay what `gpulap capture` has saved | [`Capture`] |
//! | check and time | [`Benchmark`], [`Variant`], [`Check`], [`Report`] |
//! | survive a variant that crashes or hangs | [`supervise`], [`Worker`] |

#![warn(missing_debug_implementations)]

#[macro_use]
mod error;

mod api;
mod bandwidth;
mod benchmark;
mod blob;
mod buffers;
mod built_in;
mod capture;
mod check;
mod decompile;
mod descriptors;
mod diagnostics;
mod finish;
mod inputs;
mod instrumented;
mod isolation;
mod mismatch;
mod pictures;
mod ptx;
mod recipe;
mod report;
mod runner;
mod source;
mod stopwatch;
mod text;
mod triton;
mod value;
mod variant;
mod workload;

pub use benchmark::{Benchmark, Mode, Progress, Run, Stage};
pub use capture::{Capture, CapturedInput};
pub use check::{BufferPart, Check, TypeSource};
use error::about;
pub use gpulap;
pub use isolation::{Worker, supervise};
pub use mismatch::{Difference, Mismatch, Tolerance};
pub use pictures::Pictures;
pub use report::{Estimate, Outcome, Report, Times, Verdict};
pub use source::{Compiled, Language, Source};
pub use text::parse_count;
pub use value::{Number, Value};
pub use variant::Variant;
pub use workload::Workload;

/// The steps of `gpulap run`, `bench`, `explain` and `capture`, for gpulap's own front ends.
///
/// Unlike the rest of this crate, this module may change in any release.
#[doc(hidden)]
pub mod unstable {
    pub use gpulap_capture::GridExpression;

    pub use crate::bandwidth::{assumed_cache_bytes, copy_bandwidth};
    pub use crate::benchmark::replay::{Replay, Rewritten, Timings};
    pub use crate::benchmark::touched::Touched;
    pub use crate::capture::arrays::{CapturedArray, captured_arrays};
    pub use crate::capture::call::{InputFacts, describe_inputs, describe_origin};
    pub use crate::capture::describe::{
        capture_as_json, describe_constants, describe_cuda_launch, describe_descriptors,
    };
    pub use crate::capture::fidelity::Fidelity;
    pub use crate::check::functions::{
        CallFailure, FunctionOptions, FunctionVerdict, Functions, Purpose, Side, check_functions,
    };
    pub use crate::decompile::EmittedSource;
    pub use crate::diagnostics::Diagnostic;
    pub use crate::finish::replay::serve_replay_request;
    pub use crate::finish::{FinishOptions, FinishedCapture, finish_snapshot};
    pub use crate::instrumented::with_accesses;
    pub use crate::ptx::perturb as perturb_ptx;
    pub use crate::recipe::combined::Combined;
    pub use crate::recipe::cuda_launch::CudaLaunch;
    pub use crate::recipe::replacement::ReplacementCode;
    pub use crate::recipe::setting::Setting;
    pub use crate::recipe::sweep::{Selection, Shard, Sweep, SweepAxis};
    pub use crate::recipe::variant_set::{BenchOptions, LeftOut, Measurement, VariantSet};
    pub use crate::recipe::{KernelOptions, Recipe};
    pub use crate::stopwatch::fastest_dispatch_ns;
    pub use crate::text::decode as decode_text;
}
