//! What the clock readings cost in registers, according to AMD's compiler.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Result;
use gpulap_spirv::{Capability, Module, clock, for_each_embedded_module};
use gpulap_support::{Gpu, Spirv};
use serde_json::{Value, json};

const BINDINGS: u32 = 12;
const CONSTANT_BYTES: u32 = 256;

/// RADV aborts on a capability that it lacks, and Debian 12's has no cooperative matrices.
const TOO_NEW: [Capability; 2] = [Capability::CooperativeMatrixKHR, Capability::BFloat16TypeKHR];

#[derive(clap::Args)]
pub struct Options {
    /// A library that embeds SPIR-V, such as libggml-vulkan.so.
    library: PathBuf,
    /// Use only every Nth module.
    #[arg(long, default_value = "10")]
    step: NonZeroUsize,
}

/// For each module, the compiler's statistics without the readings and with them.
pub fn run(gpu: &Gpu, options: &Options) -> Result<Value> {
    let mut modules = Vec::new();
    for_each_embedded_module(&options.library, |symbol, code| {
        let is_too_new = |module: Module<'_>| module.capabilities().any(|it| TOO_NEW.contains(&it));
        if !Module::parse(code).is_ok_and(is_too_new) {
            modules.push((String::from_utf8_lossy(symbol).into_owned(), code.to_vec()));
        }
    })?;
    modules.sort();
    let layout = gpu.layout(BINDINGS, CONSTANT_BYTES)?;
    let compile = |(name, code): (String, Vec<u32>)| {
        let module = Module::parse(&code)?;
        let free = CONSTANT_BYTES - clock::HANDLE_BYTES..CONSTANT_BYTES;
        let timed =
            clock::instrument(&module.entry_point(b"main")?, &[], free, clock::Width::Full)?;
        let statistics = |code: &[u32]| layout.kernel(&Spirv(code.into())).statistics();
        Ok(json!({ "name": name, "plain": statistics(&code)?, "timed": statistics(&timed.code)? }))
    };
    let modules: Result<Vec<_>> =
        modules.into_iter().step_by(options.step.get()).map(compile).collect();
    Ok(json!({ "device": gpu.name(), "modules": modules? }))
}
