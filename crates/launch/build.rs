//! Builds the probe library for embedding, since `cargo install` installs no libraries.

use std::collections::BTreeSet;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

/// These variables of the outer build are removed, so that the probe is the same in every build.
const OUTER_SETTINGS: [&str; 8] = [
    "CARGO_BUILD_BUILD_DIR",
    "CARGO_BUILD_TARGET",
    "CARGO_ENCODED_RUSTFLAGS",
    "CARGO_INCREMENTAL",
    "CLIPPY_ARGS",
    "RUSTC_WORKSPACE_WRAPPER",
    "RUSTC_WRAPPER",
    "RUSTFLAGS",
];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or("Cargo did not set OUT_DIR")?);
    let is_enabled = env::var_os("CARGO_FEATURE_EMBED_PROBE").is_some();
    let library = match env::var("CARGO_CFG_TARGET_OS")?.as_str() {
        // The loader unloads layers with their instance, but the probe's thread and exit hook live
        // on. On Windows it pins itself.
        "linux" if is_enabled => {
            build_probe(&out, "libgpulap_probe.so", &["-Clink-arg=-Wl,-z,nodelete"])?
        }
        "windows" if is_enabled => build_probe(&out, "gpulap_probe.dll", &[])?,
        _ => Vec::new(),
    };
    let hash = xxhash_rust::xxh3::xxh3_64(&library);
    println!("cargo::rustc-env=GPULAP_PROBE_HASH={hash:016x}");
    Ok(fs::write(out.join("probe"), library)?)
}

fn build_probe(out: &Path, file: &str, flags: &[&str]) -> Result<Vec<u8>, Box<dyn Error>> {
    // Cargo starts a build script in its package's folder.
    let package = env::current_dir()?;
    let workspace = package.ancestors().nth(2).ok_or("the package is outside its workspace")?;
    let target_folder = target_folder(out);
    let mut built = target_folder.clone();

    let mut cargo = Command::new(env::var_os("CARGO").ok_or("Cargo did not set CARGO")?);
    cargo.current_dir(workspace).stdout(io::stderr());
    cargo.args(["rustc", "--package", "gpulap-probe", "--lib", "--profile", "probe", "--locked"]);
    cargo.arg("--target-dir").arg(&target_folder);
    let target = env::var("TARGET")?;
    if target != env::var("HOST")? {
        cargo.args(["--target", &target]);
        built.push(target);
    }
    cargo.arg("--").args(flags);
    for variable in OUTER_SETTINGS {
        cargo.env_remove(variable);
    }
    if !cargo.status()?.success() {
        return Err("the probe library did not build; its errors are above".into());
    }

    let built = built.join("probe").join(file);
    for input in inputs(&fs::read_to_string(built.with_extension("d"))?, workspace) {
        println!("cargo::rerun-if-changed={}", input.display());
    }
    Ok(fs::read(built)?)
}

/// Returns a target folder beside the outer build's profile folders, so that they share one probe.
/// The outer build's own folder cannot be used, because Cargo keeps it locked.
fn target_folder(out: &Path) -> PathBuf {
    let scripts = out.ancestors().take(4).find(|folder| folder.ends_with("build"));
    scripts.and_then(|scripts| scripts.ancestors().nth(2)).unwrap_or(out).join("embedded-probe")
}

/// Returns the sources in Cargo's dependency file, their packages' manifests, and the lock file.
fn inputs(rule: &str, workspace: &Path) -> BTreeSet<PathBuf> {
    let sources = rule.split_once(": ").map_or("", |(_, sources)| sources).replace("\\ ", "\0");
    let mut inputs = BTreeSet::from([workspace.join("Cargo.lock")]);
    for source in sources.split_whitespace().map(|word| workspace.join(word.replace('\0', " "))) {
        let folders = source.ancestors().take_while(|folder| folder.starts_with(workspace));
        inputs.extend(folders.map(|folder| folder.join("Cargo.toml")).filter(|path| path.exists()));
        inputs.insert(source);
    }
    inputs
}
