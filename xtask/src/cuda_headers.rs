//! NVIDIA's headers for the mock CUPTI, taken out of its wheels on PyPI.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, bail};
use gpulap_cuda_tests::Version;
use gpulap_tools::cache::Cache;
use gpulap_tools::system::Run;

const CUDA_12_0: [&str; 4] = [
    "nvidia-cuda-cupti-cu12==12.0.146",
    "nvidia-cuda-runtime-cu12==12.0.146",
    "nvidia-cuda-nvcc-cu12==12.0.140",
    "nvidia-nvtx-cu12==12.0.140",
];
const CUDA_12_9: [&str; 4] = [
    "nvidia-cuda-cupti-cu12==12.9.79",
    "nvidia-cuda-runtime-cu12==12.9.79",
    "nvidia-cuda-nvcc-cu12==12.9.86",
    "nvidia-nvtx-cu12==12.9.79",
];
const CUDA_13_0: [&str; 4] = [
    "nvidia-cuda-cupti==13.0.85",
    "nvidia-cuda-runtime==13.0.96",
    "nvidia-cuda-crt==13.0.88",
    "nvidia-nvtx==13.0.85",
];
const CUDA_13_5: [&str; 4] = [
    "nvidia-cuda-cupti==13.5.76",
    "nvidia-cuda-runtime==13.5.76",
    "nvidia-cuda-crt==13.5.79",
    "nvidia-nvtx==13.5.76",
];

/// Returns one folder with all the headers of a version.
pub fn folder(cache: &Cache, version: Version) -> Result<PathBuf> {
    let wheels = match version {
        Version(12, 0) => CUDA_12_0,
        Version(12, 9) => CUDA_12_9,
        Version(13, 0) => CUDA_13_0,
        Version(13, 5) => CUDA_13_5,
        _ => bail!("no wheels are listed for CUDA {version}"),
    };
    let folder = cache.folder().join(wheels[0].replace("==", "-headers-"));
    if folder.exists() {
        return Ok(folder);
    }
    eprintln!("Unpacking the headers of {} into {}", wheels.join(" "), folder.display());
    let stage = tempfile::tempdir_in(cache.folder())?;
    let mut pip = Command::new(cache.python(&["pip"])?.join("pip"));
    pip.args(["install", "--quiet", "--disable-pip-version-check", "--no-deps", "--no-compile"]);
    pip.arg("--target").arg(stage.path()).args(wheels).run()?;
    let mut merge = Command::new("sh");
    merge.args(["-c", "mkdir merged && cp -R nvidia/*/include/. merged"]);
    merge.current_dir(&stage).run()?;
    // Another task may have created the folder meanwhile.
    match fs::rename(stage.path().join("merged"), &folder) {
        Err(error) if !folder.exists() => Err(error.into()),
        _ => Ok(folder),
    }
}
