//! IREE, whose own profiler gives an independent count of dispatches.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use gpulap_harness::output;
use gpulap_tools::cache::client_source;
use gpulap_tools::peers::{IREE_PACKAGES, iree_inputs};
use serde_json::Value;

use super::{Client, Environment, Kernels, LIMIT};

/// The arguments of `network.mlir`.
const INPUTS: [[usize; 2]; 3] = [[64, 128], [128, 128], [128, 32]];

pub(super) fn prepare(environment: &Environment, compiler_flags: &[&str]) -> Result<Client> {
    let bin = environment.cache.python(IREE_PACKAGES)?;
    let [module, result, profile] =
        ["network.vmfb", "result.bin", "profile"].map(|it| environment.file(it));
    let mut compiler = Command::new(bin.join("iree-compile"));
    compiler.arg(client_source("network.mlir")).arg("--iree-hal-target-device=vulkan");
    output(compiler.args(compiler_flags).arg("-o").arg(&module), LIMIT)?;

    let mut arguments = vec![
        "--device=vulkan".to_owned(),
        "--function=main".to_owned(),
        format!("--module={}", module.display()),
        format!("--output=@{}", result.display()),
    ];
    arguments.extend(iree_inputs(environment.scratch.path(), &INPUTS)?);
    let runner = || {
        let mut runner = environment.command(bin.join("iree-run-module"));
        runner.args(&arguments);
        runner
    };

    let mut profiled = runner();
    profiled.arg("--device_profiling_mode=dispatch-events,executable-metadata");
    output(profiled.arg(format!("--device_profiling_output={}", profile.display())), LIMIT)?;
    let kernels = Kernels::Counted(counts(&bin, &profile)?);
    Ok(Client { command: runner(), result_file: Some(result), kernels })
}

fn counts(bin: &Path, profile: &Path) -> Result<BTreeMap<String, u64>> {
    let mut reader = Command::new(bin.join("iree-profile"));
    let lines = output(reader.args(["dispatch", "--format=jsonl"]).arg(profile), LIMIT)?.stdout;
    let rows = lines.lines().map(serde_json::from_str).collect::<Result<Vec<Value>, _>>()?;
    let groups = rows.iter().filter(|row| row["type"] == "dispatch_group");
    let counts = groups.map(|row| Some((row["key"].as_str()?.to_owned(), row["count"].as_u64()?)));
    counts.collect::<Option<_>>().context("iree-profile's output has changed")
}
