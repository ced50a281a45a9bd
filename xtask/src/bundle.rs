//! A folder that runs the tests and benchmarks on a machine with nothing but a GPU driver.
//!
//! It holds three archives and the script that unpacks them. `tools` has third-party programs and
//! is slow to compress, so it is kept from one build to the next.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use gpulap_harness::{Products, Profile, workspace_root};
use gpulap_tools::cache::{Cache, LLAMA_TURNS, client_source};
use gpulap_tools::system::{self, Run, on_path};
use gpulap_tools::{cuda, peers};

const TO_PACK: &[&str] = &["binutils", "xz-utils", "libegl1", "libglvnd0"];
const PROGRAMS: [&str; 8] = [
    "gpulap",
    "gpulap-benchmarks",
    "gpulap-clients",
    "gpulap-conformance",
    "gpulap-cuda-bench",
    "gpulap-runtime-bench",
    "gpulap-e2e",
    "gpulap-microbench",
];
const LIBRARIES: [&str; 3] = ["gpulap_bare_layer", "gpulap_fault_layer", "gpulap_mock_driver"];
const VALIDATION_MANIFEST: &str = "VkLayer_khronos_validation.json";

pub fn pack(folder: Option<PathBuf>) -> Result<()> {
    system::install(&[system::TO_RUN, system::TO_TEST, TO_PACK].concat())?;
    let products = Products::build(Profile::Release)?;
    let cache = Cache::open()?;
    let folder = folder.unwrap_or_else(|| products.folder().with_file_name("gpu-bundle"));
    fs::create_dir_all(&folder).with_context(|| format!("cannot make {}", folder.display()))?;

    let ours = tempfile::tempdir()?;
    let programs = PROGRAMS.map(|name| products.folder().join(name));
    let programs = programs.into_iter().chain([peers::wgpu(&products)?]);
    for file in programs.chain(LIBRARIES.map(|name| products.library(name))) {
        copy_stripped(&file, &ours.path().join("products"))?;
    }
    let sources = client_source(cuda::SOURCES);
    Command::new("cp").arg("-R").arg(sources).arg(ours.path().join("products")).run()?;
    copy_python(&products, &ours.path().join("python"))?;
    archive(ours.path(), "xz -3 --threads=0", &folder.join("products.tar.xz"))?;
    pack_egl(&folder.join("egl.tar.gz"))?;
    fs::copy(tools_archive(&cache)?, folder.join("tools.tar.xz"))?;
    fs::copy(workspace_root().join("xtask/run-bundle"), folder.join("run"))?;

    let sizes = fs::read_dir(&folder)?.map(|file| Ok(file?.metadata()?.len()));
    let megabytes = sizes.sum::<Result<u64>>()? as f64 / 1e6;
    println!("{} holds {megabytes:.1} MB. Copy it, then: ./run test bench", folder.display());
    Ok(())
}

/// The Python package, with its tests for an NVIDIA GPU.
fn copy_python(products: &Products, folder: &Path) -> Result<()> {
    let linked = tempfile::tempdir()?;
    products.link_python_package(linked.path())?;
    Command::new("cp").arg("-RL").arg(linked.path()).arg(folder).run()?;
    let tests = workspace_root().join("python/tests/nvidia");
    Command::new("cp").arg("-R").arg(tests).arg(folder.join("tests")).run()?;
    Command::new("strip").arg(folder.join("gpulap/_native.abi3.so")).run()
}

/// NVIDIA's Vulkan driver does not start without libEGL, which headless machines often lack.
fn pack_egl(path: &Path) -> Result<()> {
    const EGL: &str = "libEGL.so.1";
    let found = Command::new("cc").arg(format!("-print-file-name={EGL}")).read();
    // The compiler repeats the bare name of a library that it cannot find.
    let library = found.map(PathBuf::from).filter(|path| path.is_absolute());
    let library = library.with_context(|| format!("{EGL} is not installed"))?;
    let stage = tempfile::tempdir()?;
    let folder = stage.path().join("egl");
    copy_with_libraries(&library, &folder, &folder)?;
    archive(stage.path(), "gzip", path)
}

fn tools_archive(cache: &Cache) -> Result<PathBuf> {
    let stage = tempfile::tempdir()?;
    let llama = stage.path().join("llama");
    let vulkan = stage.path().join("vulkan");
    let llama_bin = cache.llama()?;
    let mesa = cache.mesa()?;
    for program in ["llama-bench", "llama-logits", LLAMA_TURNS].map(|name| llama_bin.join(name)) {
        copy_with_libraries(&program, &llama.join("bin"), &llama.join("lib"))?;
    }
    for program in ["glslangValidator", "spirv-as", "spirv-cross"] {
        copy_with_libraries(&on_path(program)?, &vulkan.join("bin"), &vulkan.join("lib"))?;
    }
    let iree = peers::iree(cache)?;
    let folder = stage.path().join("iree/bin");
    copy_stripped(&iree.program, &folder)?;
    fs::copy(&iree.module, folder.join(iree.module.file_name().context("not a file")?))?;
    // These are copied last, so that their newer C++ library replaces the system's.
    for library in ["libvulkan.so.1", "libVkLayer_khronos_validation.so"] {
        let lib = vulkan.join("lib");
        copy_with_libraries(&mesa.join("lib").join(library), &lib, &lib)?;
    }
    let manifest = mesa.join("share/vulkan/explicit_layer.d").join(VALIDATION_MANIFEST);
    fs::create_dir(vulkan.join("layers"))?;
    fs::copy(manifest, vulkan.join("layers").join(VALIDATION_MANIFEST))?;

    let mut checksum = Command::new("sh");
    checksum.args(["-c", "cat -- */*/* | cksum | cut -d ' ' -f 1"]).current_dir(&stage);
    let checksum = checksum.read().context("cannot run cksum")?;
    let path = cache.folder().join(format!("tools-{checksum}.tar.xz"));
    if !path.exists() {
        eprintln!("Compressing llama.cpp and the Vulkan tools, which takes a minute, once");
        let partial = path.with_extension("partial");
        archive(stage.path(), "xz --threads=0", &partial)?;
        fs::rename(partial, &path)?;
    }
    Ok(path)
}

/// Copies a program and the libraries that it links, except the C library, which every machine has.
fn copy_with_libraries(file: &Path, folder: &Path, libraries: &Path) -> Result<()> {
    const C_LIBRARY: [&str; 5] = ["libc.", "libm.", "libdl.", "librt.", "libpthread."];
    copy_stripped(file, folder)?;
    let listing = Command::new("ldd").arg(file).read().context("cannot run ldd")?;
    for (name, location) in listing.lines().filter_map(|line| line.trim().split_once(" => ")) {
        if !C_LIBRARY.iter().any(|part| name.starts_with(part)) {
            let path = location.rsplit_once(" (").map_or(location, |(path, _address)| path);
            copy_stripped(Path::new(path), libraries)?;
        }
    }
    Ok(())
}

fn copy_stripped(file: &Path, folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)?;
    let copy = folder.join(file.file_name().context("not a file")?);
    Command::new("strip").arg(file).args(["--strip-unneeded", "-o"]).arg(copy).run()
}

fn archive(folder: &Path, compressor: &str, archive: &Path) -> Result<()> {
    let mut tar = Command::new("tar");
    tar.args(["--create", "--use-compress-program", compressor, "--file"]).arg(archive);
    tar.arg("--directory").arg(folder).arg(".").run()
}
