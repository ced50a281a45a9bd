//! Compiles llama.cpp's kernels with the clock readings in RADV, which needs no AMD GPU.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use gpulap_harness::output;
use serde::Deserialize;

use super::figure::Figure;
use super::samples::Samples;
use super::session::Session;

/// With this, RADV opens a device that only compiles.
const CHIP: (&str, &str) = ("RADV_FORCE_FAMILY", "navi21");

#[derive(Deserialize)]
struct Printed {
    device: String,
    modules: Vec<Compiled>,
}

#[derive(Deserialize)]
struct Compiled {
    plain: BTreeMap<String, f64>,
    timed: BTreeMap<String, f64>,
}

pub fn manifest() -> String {
    format!("/usr/share/vulkan/icd.d/radeon_icd.{}.json", std::env::consts::ARCH)
}

pub fn run(session: &mut Session) -> Result<()> {
    session.log.heading("What the clock readings add to llama.cpp's kernels on RADV");
    let mut compiler = session.products.command("gpulap-microbench");
    compiler.arg("registers").arg(session.cache.llama()?.join("../lib/libggml-vulkan.so"));
    compiler.envs([CHIP, ("VK_DRIVER_FILES", &manifest())]);
    let Printed { device, modules } =
        serde_json::from_str(&output(&mut compiler, 10 * session.limit)?.stdout)?;
    let log = &mut session.log;
    log.figure(Figure::new("Modules that compile with the readings", modules.len() as f64, ""));
    let changes = |name: &str| {
        let change = |it: &Compiled| Some(it.timed.get(name)? - it.plain.get(name)?);
        let changes: Vec<_> = modules.iter().filter_map(change).collect();
        ensure!(!changes.is_empty(), "{device} does not report {name}");
        Ok(changes)
    };
    for name in ["VGPRs", "Pre-Sched VGPRs", "Pre-Sched SGPRs", "Spilled VGPRs"] {
        let added = changes(name)?;
        let most = added.iter().copied().fold(f64::MIN, f64::max);
        let raised = added.iter().filter(|&&added| added > 0.0).count();
        log.figure(Figure::new(format!("Modules with more {name}"), raised as f64, ""));
        log.figure(Figure::new(
            format!("{name} added, at the median"),
            Samples(vec![added]).median(),
            "",
        ));
        log.figure(Figure::new(format!("{name} added, at most"), most, ""));
    }
    let lowered = changes("Subgroups per SIMD")?.into_iter().filter(|&change| change < 0.0).count();
    log.figure(Figure::new("Modules with a lower occupancy", lowered as f64, ""));
    Ok(())
}
