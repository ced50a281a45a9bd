//! Builds for Windows, and runs the result under Wine.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use gpulap_harness::{Finished, Products, Profile, Summary, cargo, output};
use gpulap_tools::cache::Cache;
use gpulap_tools::system::{self, Run};

use super::WINDOWS;
use super::sysroot::{Need, Sysroot};
use super::wine_root::Wine;
use crate::DEMO_DISPATCHES;

const PROGRAMS: [&str; 2] = ["--package=gpulap-cli", "--package=gpulap-conformance"];

/// The first run also makes Wine's own folders.
const LIMIT: Duration = Duration::from_secs(300);

const DOUBLE: &str = "
    @group(0) @binding(0) var<storage> given: array<f32>;
    @group(0) @binding(1) var<storage, read_write> doubled: array<f32>;
    @compute @workgroup_size(4)
    fn main(@builtin(global_invocation_id) id: vec3<u32>) { doubled[id.x] = 2 * given[id.x]; }";

#[derive(clap::Args)]
pub struct Options {
    /// The device to test.
    #[arg(long, value_name = "URI", default_value = "d3d12")]
    device: String,
    /// Passed to the conformance suite: a filter, for instance.
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<String>,
}

struct Checks<'a> {
    options: &'a Options,
    wine: Wine,
    /// The programs that were built for Linux.
    native: Products,
    programs: PathBuf,
    scratch: &'a Path,
}

pub fn run(options: &Options) -> Result<()> {
    ensure!(system::is_root(), "Wine runs in a chroot, so this needs root");
    system::install(&[system::TO_RUN, &["gcc-mingw-w64-x86-64-win32"]].concat())?;
    let sysroot = Sysroot::new(Cache::for_cross()?)?;
    let mut build = cargo();
    sysroot.install(&[WINDOWS], Need::Link)?;
    sysroot.add_target(build.arg("build").args(PROGRAMS), WINDOWS, Need::Link);
    build.run()?;

    let native = Products::build(Profile::Debug)?;
    let programs = native.folder().with_file_name(WINDOWS).join("debug");
    let wine = Wine::install(&Cache::for_cross()?, &programs)?;
    let scratch = tempfile::tempdir_in(&programs)?;
    let checks = Checks { options, wine, native, programs, scratch: scratch.path() };
    let all = [
        ("the conformance suite", Checks::conformance as fn(_) -> _),
        ("bench on a WGSL kernel", Checks::bench_kernel),
        ("bench on a capture from Linux", Checks::bench_capture),
        ("record on Direct3D 12", Checks::record_d3d12),
        ("record on Vulkan", Checks::record_vulkan),
    ];
    let mut failed = Vec::new();
    for (name, check) in all {
        match check(&checks) {
            Ok(()) => println!("{name}: passed"),
            Err(error) => {
                println!("{name}: {error:#}");
                failed.push(name);
            }
        }
    }
    ensure!(failed.is_empty(), "these failed under Wine: {}", failed.join(", "));
    Ok(())
}

impl Checks<'_> {
    fn conformance(&self) -> Result<()> {
        let mut suite = self.wine.command("gpulap-conformance");
        // A device that does not open must fail, and not skip every case.
        suite.env("CI", "true").env("GPULAP_DEVICES", &self.options.device);
        suite.env(Products::PREBUILT, &self.programs).args(&self.options.arguments).run()
    }

    fn bench_kernel(&self) -> Result<()> {
        let kernel = self.scratch.join("double.wgsl");
        fs::write(&kernel, DOUBLE)?;
        let inputs = ["--input", "4xf32=1,2,3,4", "--input", "4xf32=0"];
        self.bench(&kernel).args(inputs).args(["--expect", "1=4xf32=2,4,6,8"]).run()
    }

    /// `bench` checks the result against what the program got.
    fn bench_capture(&self) -> Result<()> {
        let capture = self.scratch.join("rule.lapcap");
        let mut gpulap = self.native.command("gpulap");
        gpulap.args(["capture", "--kernel", "apply_rule", "-o"]).arg(&capture).arg("--");
        gpulap.arg(self.native.folder().join("gpulap"));
        gpulap.args(["demo", "--device=vulkan?without=device_addresses"]);
        output(&mut gpulap, LIMIT)?;
        self.bench(&capture).run()
    }

    fn bench(&self, kernel: &Path) -> Command {
        let mut gpulap = self.wine.command("gpulap");
        gpulap.arg("bench").arg(kernel).args(["--device", &self.options.device]);
        gpulap
    }

    fn record_d3d12(&self) -> Result<()> {
        eprint!("{}", self.record_demo("d3d12")?.stderr);
        let mut report = self.wine.command("gpulap");
        report.args(["report", "--format=json"]).arg(self.scratch.join("d3d12"));
        let summary: Summary = serde_json::from_str(&output(&mut report, LIMIT)?.stdout)?;
        let is_whole = summary.complete && summary.untimed == 0;
        ensure!(is_whole && summary.dispatches == DEMO_DISPATCHES, "it recorded {summary:?}");
        Ok(())
    }

    /// Wine's Vulkan loader takes no layers. The demo must still be right, and gpulap must say so.
    fn record_vulkan(&self) -> Result<()> {
        let stderr = self.record_demo("vulkan")?.stderr;
        ensure!(stderr.contains("the Vulkan layer never loaded"), "gpulap said: {stderr}");
        Ok(())
    }

    fn record_demo(&self, driver: &str) -> Result<Finished> {
        let mut gpulap = self.wine.command("gpulap");
        gpulap.args(["record", "-o"]).arg(self.scratch.join(driver));
        output(gpulap.args(["--", "gpulap.exe", "demo", "--device", driver]), LIMIT)
    }
}
