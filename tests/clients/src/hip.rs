//! A HIP program on a real AMD GPU: the check of the HSA probe that no simulator can do.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use gpulap_harness::{Finished, Products, Profile, Recording, attempt, output};
use gpulap_tools::cache::client_source;
use gpulap_tools::system::{self, Run};
use serde::Deserialize;

use super::LIMIT;

const SPIN: &str = "spin(unsigned int*, int)";
const KERNELS: [(&str, u64); 3] =
    [("number(unsigned int*)", 1), ("void add<3>(unsigned int*)", 1000), (SPIN, 10)];
/// HIP's own kernels, which fill and copy memory.
const BUILT_IN: &str = "__amd_rocclr_";
/// An event's time includes the launch, so the two cannot be equal.
const MAX_DISAGREEMENT: f64 = 0.05;

const NO_GPU_STATUS: i32 = 77;
const NO_GPU: &str = "this check needs an AMD GPU, and HIP finds none";

#[derive(Deserialize)]
struct Printed {
    spin_ms: Vec<f64>,
    wrong: u32,
}

pub fn check() -> Result<()> {
    ensure!(Path::new("/dev/kfd").exists(), "{NO_GPU}: there is no /dev/kfd");
    let scratch = tempfile::tempdir()?;
    let mut program = Command::new(compile(scratch.path())?);
    let plain = attempt(&mut program, LIMIT)?;
    let has_gpu = plain.status.code() != Some(NO_GPU_STATUS);
    ensure!(has_gpu, "{NO_GPU}; `rocminfo` may say why");
    Printed::checked(&plain.succeeded()?).context("without gpulap")?;

    let products = Products::build(Profile::Debug)?;
    for (flags, timing) in [(&["--data=all"], "driver"), (&["--timing=isolated"], "isolated")] {
        let recording = Recording::new(&products)?;
        let printed = Printed::checked(&output(&mut recording.record(flags, &program), LIMIT)?)?;
        let summary = recording.summary()?;
        summary.ensure_all_timed_by(timing)?;
        let mut counts = summary.counts();
        counts.retain(|name, _| !name.starts_with(BUILT_IN));
        ensure!(counts == BTreeMap::from(KERNELS), "expected {KERNELS:?}, but found {counts:?}");

        let ours = summary.kernel(SPIN)?.median_ns.context("no median")? as f64 / 1e6;
        let events = printed.median_ms()?;
        println!("  {timing:9}  right results and counts; {ours:.3} ms, by events {events:.3} ms");
        ensure!((ours / events - 1.0).abs() <= MAX_DISAGREEMENT, "the times disagree");
        summary.warnings.iter().for_each(|warning| println!("  warning: {warning}"));
    }
    Ok(())
}

fn compile(folder: &Path) -> Result<PathBuf> {
    // An installed hipcc matches the machine's ROCm, which Debian's may not.
    let found = ["hipcc", "/opt/rocm/bin/hipcc"]
        .into_iter()
        .find(|hipcc| Command::new(hipcc).arg("--version").read().is_some());
    if found.is_none() {
        system::install(&["hipcc", "libamdhip64-dev"])?;
    }
    let mut hipcc = Command::new(found.unwrap_or("hipcc"));
    let program = folder.join("hip-client");
    hipcc.arg(client_source("hip_client.hip")).args(["-O2", "-o"]).arg(&program).run()?;
    Ok(program)
}

impl Printed {
    fn checked(finished: &Finished) -> Result<Self> {
        let printed: Self = serde_json::from_str(&finished.stdout)?;
        ensure!(printed.wrong == 0, "{} of the program's results are wrong", printed.wrong);
        Ok(printed)
    }

    fn median_ms(mut self) -> Result<f64> {
        self.spin_ms.sort_by(f64::total_cmp);
        self.spin_ms.get(self.spin_ms.len() / 2).copied().context("the program timed nothing")
    }
}
