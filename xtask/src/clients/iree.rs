//! IREE, whose own profiler gives an independent count of dispatches.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use gpulap_harness::output;
use serde_json::Value;

use super::{Client, Kernels, LIMIT, Place};
use crate::cache::client_source;
use crate::peers::IREE_PACKAGES;

/// The arguments of `network.mlir`.
const INPUTS: [(usize, usize); 3] = [(64, 128), (128, 128), (128, 32)];

pub(super) fn prepare(place: &Place, compiler_flags: &[&str]) -> Result<Client> {
    let bin = place.cache.python(IREE_PACKAGES)?;
    let [module, result, profile] =
        ["network.vmfb", "result.bin", "profile"].map(|it| place.file(it));
    let mut compiler = Command::new(bin.join("iree-compile"));
    compiler.arg(client_source("network.mlir")).arg("--iree-hal-target-device=vulkan");
    output(compiler.args(compiler_flags).arg("-o").arg(&module), LIMIT)?;

    let mut arguments = vec![
        "--device=vulkan".to_owned(),
        "--function=main".to_owned(),
        format!("--module={}", module.display()),
        format!("--output=@{}", result.display()),
    ];
    let mut random = fastrand::Rng::with_seed(0);
    for (index, (rows, columns)) in INPUTS.into_iter().enumerate() {
        let file = place.file(&format!("input{index}.bin"));
        let values = (0..rows * columns).flat_map(|_| (0.3 * (random.f32() - 0.5)).to_le_bytes());
        fs::write(&file, values.collect::<Vec<u8>>())?;
        arguments.push(format!("--input={rows}x{columns}xf32=@{}", file.display()));
    }
    let runner = || {
        let mut runner = place.command(bin.join("iree-run-module"));
        runner.args(&arguments);
        runner
    };

    let mut profiled = runner();
    profiled.arg("--device_profiling_mode=dispatch-events,executable-metadata");
    output(profiled.arg(format!("--device_profiling_output={}", profile.display())), LIMIT)?;
    let kernels = Kernels::Counted(counts(&bin, &profile)?);
    Ok(Client { command: runner(), result_file: Some(result), kernels, uses_images: false })
}

fn counts(bin: &Path, profile: &Path) -> Result<BTreeMap<String, u64>> {
    let mut reader = Command::new(bin.join("iree-profile"));
    let lines = output(reader.args(["dispatch", "--format=jsonl"]).arg(profile), LIMIT)?.stdout;
    let rows = lines.lines().map(serde_json::from_str).collect::<Result<Vec<Value>, _>>()?;
    let groups = rows.iter().filter(|row| row["type"] == "dispatch_group");
    let counts = groups.map(|row| Some((row["key"].as_str()?.to_owned(), row["count"].as_u64()?)));
    counts.collect::<Option<_>>().context("iree-profile's output has changed")
}
