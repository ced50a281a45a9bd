//! Kernels of real programs, captured at their last execution and decompiled.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use gpulap_capture::{Capture, Manifest, Memory, Writer};
use gpulap_harness::{Recording, Summary, output};
use gpulap_tools::cache::client_source;
use gpulap_tools::lavapipe::Lavapipe;
use gpulap_tools::model::Model;
use gpulap_tools::peers::{IREE_PACKAGES, iree_inputs};

use super::oracle::{Float, Oracle};
use super::source::{Language, Source};
use super::subject::Subject;
use super::{LIMIT, Tools, rewrites};

#[derive(Clone, Copy, PartialEq)]
pub enum Program {
    Llama,
    Iree,
    IreeByAddress,
    Ncnn,
}

pub struct Captured {
    pub name: &'static str,
    pub program: Program,
    /// The start of the kernel's name. The end depends on the device.
    prefix: &'static str,
    /// The type of the kernel's buffers, except for the bindings in `not_floats`.
    float: Float,
    not_floats: &'static [u32],
}

pub const ALL: &[Captured] = &[
    Captured::new("llama_matvec", Program::Llama, "mul_mat_vec_q4_0", Float::F32, &[0]),
    Captured::new("llama_rope", Program::Llama, "rope_norm_f32", Float::F32, &[1, 4]),
    Captured::new("llama_swiglu", Program::Llama, "swiglu", Float::F32, &[]),
    Captured::new("iree_matmul", Program::Iree, "main_dispatch_1_matmul", Float::F32, &[]),
    Captured::new("iree_softmax", Program::Iree, "main_dispatch_2_softmax", Float::F32, &[]),
    Captured::new("iree_addresses", Program::IreeByAddress, "main_dispatch_0", Float::F32, &[]),
    Captured::new("ncnn_convolution", Program::Ncnn, "bottom_blob_1+top_blob_1", Float::F16, &[]),
    Captured::new("ncnn_winograd", Program::Ncnn, "bottom_tm_blob+top_tm_blob", Float::F16, &[]),
];

impl Captured {
    const fn new(
        name: &'static str,
        program: Program,
        prefix: &'static str,
        float: Float,
        not_floats: &'static [u32],
    ) -> Self {
        Self { name, program, prefix, float, not_floats }
    }

    pub fn prepare(&self, tools: &Tools, folder: &Path) -> Result<Subject> {
        let program = self.program.command(tools, folder)?;
        let recording = Recording::new(tools.products)?;
        output(&mut recording.record(&["--quiet", "--timing=timestamp"], &program), LIMIT)?;
        let summary: Summary = recording.json(&["--split"])?;
        // The order of a report depends on times, and the choice must not.
        let matching = summary.kernels.iter().filter(|row| row.name.starts_with(self.prefix));
        let kernel = matching.min_by_key(|row| (&row.name, &row.id));
        let id =
            &kernel.with_context(|| format!("no kernel's name starts with {}", self.prefix))?.id;
        let count = summary.kernels.iter().filter(|row| row.id == *id).map(|row| row.count).sum();
        let capture = tools.capture(&program, id, count, folder)?;
        trim_pools(&folder.join(capture))?;

        let text = decompile(tools, folder, capture)?;
        fs::write(folder.join("original.comp"), &text)?;
        let source = Source::new(&text, Language::Glsl);
        let capture_folder = folder.join(capture);
        let oracle = Oracle::new(tools, &capture_folder, &text, self.float, self.not_floats)?;
        let reached = oracle.reached_lines(tools, &source)?;
        Ok(Subject {
            language: Language::Glsl,
            baseline: vec![capture.into()],
            rewrites: rewrites::mechanical(&source, &reached),
            reached: Some(reached),
            oracle: Some(oracle),
            text,
        })
    }
}

impl Program {
    /// Installs the program, in one thread at a time, and returns its `bin` folder.
    fn install(self, tools: &Tools) -> Result<PathBuf> {
        let _alone = tools.installing.lock();
        match self {
            Self::Llama => Model::TINY.file(tools.cache).and_then(|_| tools.cache.llama()),
            Self::Iree | Self::IreeByAddress => tools.cache.python(IREE_PACKAGES),
            Self::Ncnn => tools.cache.python(&["ncnn", "numpy"]),
        }
    }

    fn command(self, tools: &Tools, folder: &Path) -> Result<Command> {
        let bin = self.install(tools)?;
        let mut command = match self {
            Self::Llama => {
                let mut llama = Command::new(bin.join("llama-bench"));
                llama.args(["-p", "0", "-n", "8", "-r", "1", "-fa", "0", "-t", "1", "-m"]);
                llama.arg(Model::TINY.file(tools.cache)?);
                // spirv-cross cannot write the integer dot products of the other matrix kernel.
                llama.env("GGML_VK_DISABLE_MMVQ", "1");
                llama
            }
            Self::Iree => {
                iree(&bin, folder, "network.mlir", &[], &[[64, 128], [128, 128], [128, 32]])?
            }
            Self::IreeByAddress => {
                let flags = ["--iree-vulkan-dispatch-abi=bda"];
                iree(&bin, folder, "product.mlir", &flags, &[[32, 64], [64, 32]])?
            }
            Self::Ncnn => {
                let mut python = Command::new(bin.join("python"));
                python.arg(client_source("ncnn_client.py"));
                python
            }
        };
        if tools.software {
            // llama.cpp skips a software device unless it is named.
            command.env("GGML_VK_VISIBLE_DEVICES", "0");
            command.envs(Lavapipe::System.variables(tools.cache)?);
        }
        Ok(command)
    }
}

/// Compiles a module, and returns a command that calls it repeatedly on random matrices.
fn iree(
    bin: &Path,
    folder: &Path,
    source: &str,
    flags: &[&str],
    shapes: &[[usize; 2]],
) -> Result<Command> {
    let module = folder.join("module.vmfb");
    let mut compiler = Command::new(bin.join("iree-compile"));
    compiler.arg(client_source(source)).arg("--iree-hal-target-device=vulkan").args(flags);
    output(compiler.arg("-o").arg(&module), LIMIT)?;

    let mut runner = Command::new(bin.join("iree-benchmark-module"));
    runner.args(["--device=vulkan", "--function=main", "--benchmark_min_time=4x"]);
    runner.arg(format!("--module={}", module.display()));
    runner.args(iree_inputs(folder, shapes)?);
    Ok(runner)
}

/// Cuts the unused end off each large range with an address. IREE puts a result of 4 KiB at the
/// start of a pool of 64 MiB, which would take minutes to compare for all the mutants.
fn trim_pools(folder: &Path) -> Result<()> {
    const LARGE_BYTES: u64 = 1 << 20;
    const SPARE_BYTES: usize = 4096;
    let capture = Capture::open(folder)?;
    let is_pool = |range: &Memory| range.address.is_some() && range.bytes > LARGE_BYTES;
    if !capture.manifest.memory.iter().any(is_pool) {
        return Ok(());
    }
    let trimmed = folder.with_extension("trimmed");
    let manifest = Manifest { memory: Vec::new(), ..capture.manifest.clone() };
    let mut writer = Writer::create(&trimmed, manifest, &capture.code()?, false)?;
    for (position, range) in capture.manifest.memory.iter().enumerate() {
        let mut before = capture.before(position)?;
        let mut after = before.clone();
        capture.apply_change(position, &mut after)?;
        if is_pool(range) {
            let last_used = after.chunks(SPARE_BYTES).rposition(|it| it != [0; SPARE_BYTES]);
            let kept = (last_used.unwrap_or(0) + 2) * SPARE_BYTES;
            before.truncate(kept);
            after.truncate(kept);
        }
        writer.add_memory(range.address.map(|address| address.0), &before, &after)?;
    }
    writer.finish()?;
    fs::remove_dir_all(folder)?;
    Ok(fs::rename(trimmed, folder)?)
}

/// The kernel as GLSL.
fn decompile(tools: &Tools, folder: &Path, capture: &str) -> Result<String> {
    output(tools.gpulap(folder).args(["run", capture, "--emit-source=emitted.comp"]), LIMIT)?;
    Ok(fs::read_to_string(folder.join("emitted.comp"))?)
}
