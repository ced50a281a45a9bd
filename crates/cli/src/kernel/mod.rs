//! What `run`, `bench` and `explain` share: the kernel, its grid and its inputs.

mod describe;
pub mod measuring;
mod outputs;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use gpulap::Scalar;
use gpulap_bench::unstable::{
    CudaLaunch, Diagnostic, GridExpression, KernelOptions, Recipe, Setting,
};
use gpulap_bench::{Capture, Check, Language, Value, Workload};
use gpulap_report::Format;
use gpulap_report::output::{SCHEMA, write_json};
pub use outputs::{Outputs, advice, may_be_rounding};
use serde_json::json;

use crate::output_file::OutputFile;
use crate::quantity::duration;
use crate::{Checks, console};

/// The note for a user who looks at a trimmed capture's memory.
const TRIMMED: &str =
    "the capture holds only the memory that its kernel touched, and the rest reads as zeros";

#[derive(Clone, clap::Args)]
#[group(skip)]
pub struct Arguments {
    /// A .spv, .wgsl, .comp, .glsl, .hlsl, .slang, .cu, .ptx or .cubin file, or a capture
    pub kernel: PathBuf,

    /// The kernel's language: spirv, wgsl, glsl, hlsl, slang, cuda, ptx or cubin [default: by its
    /// extension]
    #[arg(long, value_name = "NAME")]
    language: Option<Language>,

    /// The device, as `gpulap devices` lists it. For a CUDA kernel, default means cuda
    #[arg(long, value_name = "URI", default_value = "default")]
    pub device: String,

    /// The entry point
    #[arg(long, value_name = "NAME")]
    entry: Option<String>,

    /// Workgroups on each axis. Each may be an expression over constants' names, such as 4096/TILE
    /// [default: 1, or a capture's]
    #[arg(long, value_name = "X[,Y[,Z]]")]
    groups: Option<GridExpression>,

    /// A buffer or an image, once for each binding in order: 2x3xf32=1,2,3,4,5,6, 1024xf32, 1024xf32=1.5,
    /// 1024xf32=random, @x.npy, @x.npz:NAME, @x.safetensors:NAME, 32x32xf32=@x.csv,
    /// 1024xf32=@x.bin, @x.png, HEIGHTxWIDTHx4xu8 or sampler. For a capture, INDEX=VALUE replaces an input, and INDEX+BYTES=VALUE a part
    /// of one
    #[arg(long = "input", value_name = "VALUE")]
    inputs: Vec<String>,

    /// Change the sampler that an input is, or is combined with, such as 0=nearest,repeat [default: a
    /// capture's, or linear,clamp]
    #[arg(long = "sampler", value_name = "INDEX=SETTINGS")]
    samplers: Vec<Indexed<String>>,

    /// The next push constant, such as u32=1024 or 4xf32=0,0,0,1; for CUDA, the next parameter
    /// that is not a pointer
    #[arg(long = "constant", value_name = "VALUE")]
    constants: Vec<String>,

    /// A specialization constant or WGSL override, by id or name
    #[arg(long = "spec", value_name = "ID=V", value_parser = Setting::constant)]
    specialization: Vec<Setting>,

    /// A macro for GLSL, HLSL, Slang or CUDA C++, or a constant for Triton
    #[arg(short = 'D', value_name = "NAME[=VALUE]", value_parser = Setting::define)]
    defines: Vec<Setting>,

    /// A folder in which #include looks
    #[arg(short = 'I', value_name = "DIR")]
    includes: Vec<PathBuf>,

    /// Save an input's contents after one run: as .npy, .npz, .safetensors, .png, .csv or .tsv if FILE ends
    /// so, else raw
    #[arg(long = "output", value_name = "INDEX=@FILE")]
    outputs: Vec<Indexed<String>>,

    /// Replace output files that exist
    #[arg(long)]
    pub force: bool,

    /// What a buffer must hold after one run; otherwise the exit status is 1
    #[arg(long = "expect", value_name = "INDEX=VALUE")]
    expected: Vec<Indexed<String>>,

    /// The type to compare and write a buffer as. INDEX+BYTES=TYPE is for the part that begins there
    /// [default: its value's, or else the kernel's, or else inferred]
    #[arg(long = "type", value_name = "INDEX=TYPE")]
    types: Vec<IndexedPart<Scalar>>,

    /// An input that is only the baseline's working memory, and is not compared
    #[arg(long, value_name = "INDEX")]
    scratch: Vec<usize>,

    /// The checks to run, of differs, unwritten, other_inputs, repeat, out_of_bounds and fault
    /// [default: all]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    checks: Option<Vec<Check>>,

    /// The absolute tolerance for floats [default: by the output's scale and rounding noise]
    #[arg(long, value_name = "X", allow_negative_numbers = true)]
    atol: Option<f64>,

    /// The relative tolerance for floats [default: by type; 1e-5 for f32]
    #[arg(long, value_name = "X", allow_negative_numbers = true)]
    rtol: Option<f64>,

    /// Give up on a run or batch that takes longer
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = duration)]
    pub timeout: Duration,

    /// List the kernel's parameters, and run nothing
    #[arg(long)]
    describe: bool,

    /// Write a capture's kernel as source to edit, and say whether that computes the same
    #[arg(long, value_name = "FILE", conflicts_with = "describe")]
    emit_source: Option<PathBuf>,

    /// For CUDA, the threads of a block on each axis. Each may be an expression over macros' names
    #[arg(long, value_name = "X[,Y[,Z]]")]
    block: Option<GridExpression>,

    /// For CUDA, the dynamic shared memory of a block. It may be an expression over macros' names
    #[arg(long, value_name = "BYTES")]
    shared: Option<GridExpression>,

    /// For CUDA, the blocks of a cluster on each axis
    #[arg(long, value_name = "X[,Y[,Z]]")]
    cluster: Option<GridExpression>,

    /// For CUDA, use a cooperative launch, whose blocks can wait for each other
    #[arg(long)]
    cooperative: bool,

    /// For CUDA, a letter for each parameter: i for an input, c for a constant [default: by their
    /// sizes]
    #[arg(long, value_name = "LETTERS")]
    order: Option<String>,

    /// The Python that compiles Triton [default: the captured program's, or python3]
    #[arg(long, value_name = "PATH")]
    python: Option<PathBuf>,
}

/// A value for one buffer, written as `INDEX=…`.
#[derive(Clone)]
struct Indexed<T>(usize, T);

impl<T: FromStr<Err: std::error::Error + Send + Sync + 'static>> FromStr for Indexed<T> {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let parts =
            text.split_once('=').and_then(|(index, rest)| Some((index.parse().ok()?, rest)));
        let (index, rest) = parts.context("it must begin with a buffer's index, from 0, and =")?;
        Ok(Self(index, rest.parse()?))
    }
}

/// `INDEX=…` for a whole input, or `INDEX+BYTES=…` for the part that begins there.
#[derive(Clone)]
struct IndexedPart<T> {
    index: usize,
    offset: Option<u64>,
    value: T,
}

impl<T: FromStr<Err: std::error::Error + Send + Sync + 'static>> FromStr for IndexedPart<T> {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (place, rest) = text.split_once('=').unwrap_or((text, ""));
        let (index, offset) =
            place.split_once('+').map_or((place, None), |(it, at)| (it, Some(at)));
        let offset =
            offset.map(str::parse).transpose().context("an offset is a number of bytes")?;
        let Indexed(index, value) = format!("{index}={rest}").parse()?;
        Ok(Self { index, offset, value })
    }
}

impl Arguments {
    pub fn checks(&self) -> &[Check] {
        self.checks.as_deref().unwrap_or(Check::ALL)
    }

    /// Whether `--describe` or `--emit-source` was given, so that the kernel is not run as usual.
    pub fn only_inspects(&self) -> bool {
        self.describe || self.emit_source.is_some()
    }

    /// Whether `--expect` was given.
    pub fn has_expectations(&self) -> bool {
        !self.expected.is_empty()
    }

    /// How to build the baseline.
    pub fn recipe(&self) -> Result<Recipe> {
        self.open_recipe(false)
    }

    /// The same, with compilers that keep source lines.
    pub fn recipe_with_lines(&self) -> Result<Recipe> {
        self.open_recipe(true)
    }

    fn open_recipe(&self, line_info: bool) -> Result<Recipe> {
        let options = KernelOptions {
            line_info,
            path: self.kernel.clone(),
            language: self.language,
            entry: self.entry.clone(),
            grid: self.groups.clone(),
            settings: [&self.specialization[..], &self.defines].concat(),
            includes: self.includes.clone(),
            python: self.python.clone(),
            launch: CudaLaunch {
                block: self.block.clone(),
                shared: self.shared.clone(),
                cluster: self.cluster.clone(),
                cooperative: self.cooperative,
                arguments: None,
                order: self.order.clone(),
                input_count: self.inputs.len(),
                constant_sizes: self
                    .constant_values()?
                    .iter()
                    .map(|it| it.bytes() as u32)
                    .collect(),
            },
        };
        // SAFETY: the user asked to run their own kernels, and this process does nothing else.
        let recipe = unsafe { Recipe::open(options) }?;
        ensure!(
            recipe.capture().is_none() || self.constants.is_empty(),
            "a capture has its own constants; to change them, edit its capture.toml"
        );
        Ok(recipe)
    }

    /// Carries out `--describe` or `--emit-source`. Returns `None` if neither was given.
    pub fn inspect(&self, recipe: &Recipe, format: Format) -> Result<Option<Checks>> {
        if self.describe {
            describe::print(recipe, &self.device, format)?;
            return Ok(Some(Checks::Passed));
        }
        self.emit_source.as_ref().map(|path| self.write_source(recipe, path)).transpose()
    }

    fn write_source(&self, recipe: &Recipe, path: &Path) -> Result<Checks> {
        ensure!(recipe.capture().is_some(), "--emit-source takes a capture, not a file");
        outputs::ensure_may_replace(path, self.force)?;
        let file = OutputFile::new(path, self.force)?;
        let workload = self.workload(recipe)?;
        let source = recipe.emit_source(&recipe.open_device(&self.device)?, &workload, path)?;
        file.write(|out| out.write_all(&source.text))?;
        let origin = if source.is_decompiled {
            "the kernel through spirv-cross"
        } else {
            "the kernel's own source"
        };
        let fidelity = source.fidelity;
        console::say_in_lines(&format!("{} holds {origin}; unedited, {fidelity}", path.display()));
        Checks::of(fidelity.is_faithful(), Ok(()))
    }

    pub fn workload(&self, recipe: &Recipe) -> Result<Workload> {
        let mut workload = recipe.workload(&self.constant_values()?)?;
        for (position, text) in self.inputs.iter().enumerate() {
            workload = match recipe.capture() {
                Some(capture) => replace_input(workload, capture, text)?,
                None => workload.input(text.parse().with_context(|| format!("input {position}"))?),
            };
        }
        for Indexed(index, settings) in &self.samplers {
            workload = workload.sampler(*index, settings);
        }
        if let Some(atol) = self.atol {
            workload = workload.atol(atol);
        }
        if let Some(rtol) = self.rtol {
            workload = workload.rtol(rtol);
        }
        for Indexed(index, text) in &self.expected {
            workload =
                workload.expect(*index, text.parse().with_context(|| format!("--expect {index}"))?);
        }
        for &IndexedPart { index, offset, value: element } in &self.types {
            workload = match offset {
                Some(offset) => workload.part_type(index, offset, element),
                None => workload.output_type(index, element),
            };
        }
        Ok(self.scratch.iter().copied().fold(workload, Workload::scratch))
    }

    fn constant_values(&self) -> Result<Vec<Value>> {
        const MAX_BYTES: u64 = 64 << 10;
        let parse = |text: &String| {
            let value: Value = text.parse().context("--constant")?;
            ensure!(
                value.bytes() <= MAX_BYTES,
                "the constant {} is too large; make it an --input",
                value.kind()
            );
            Ok(value)
        };
        self.constants.iter().map(parse).collect()
    }

    /// The files to write. It fails if one of them would overwrite a file without `--force`.
    pub fn outputs(&self, recipe: &Recipe) -> Result<Outputs> {
        let count = recipe.capture().map_or(self.inputs.len(), |it| it.inputs().len());
        if !self.outputs.is_empty() && recipe.capture().is_some_and(Capture::is_trimmed) {
            console::say(TRIMMED);
        }
        Outputs::new(&self.outputs, count, self.force)
    }
}

/// Applies one `--input INDEX[+BYTES]=VALUE` to a capture's workload.
fn replace_input(workload: Workload, capture: &Capture, text: &str) -> Result<Workload> {
    let usage = "a capture has its own inputs; to replace one, write --input INDEX=VALUE";
    let IndexedPart::<String> { index, offset, value } = text.parse().context(usage)?;
    let value: Value = value.parse().with_context(|| format!("input {index}"))?;
    if let Some(input) = capture.inputs().get(index).filter(|_| offset.is_none()) {
        ensure!(
            input.bytes == value.bytes(),
            "input {index} has {} bytes, and {} has {}; give as many, or write \
             --input {index}+0=VALUE to replace only its start",
            input.bytes,
            value.kind(),
            value.bytes()
        );
    }
    Ok(workload.replace(index, offset.unwrap_or(0), value))
}

/// Runs a command. If that fails and JSON is wanted, the error is also printed as JSON.
pub fn with_error_as_json(format: Format, run: impl FnOnce() -> Result<Checks>) -> Result<Checks> {
    run().inspect_err(|error| {
        let message = format!("{error:#}");
        let error = json!({ "diagnostics": Diagnostic::all_in(&message), "message": message });
        if format == Format::Json {
            // The caller still says what went wrong.
            let _ = write_json(&json!({ "schema": SCHEMA, "error": error }), &mut io::stdout());
        }
    })
}
