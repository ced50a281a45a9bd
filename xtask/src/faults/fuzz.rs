//! Runs the fuzzer in `fuzz/` on one parser after another.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result};
use gpulap_harness::workspace_root;
use gpulap_tools::system::Run;

const PARSERS: &str =
    "recording capture value npy arrays uri grid spirv analysis cubin ptx options";

/// An input that takes longer counts as a hang.
const HANG_SECONDS: u64 = 5;

pub fn run(only: &[String], seconds: u64) -> Result<()> {
    let remedy = "run `rustup toolchain install nightly` and `cargo install --locked cargo-fuzz`";
    cargo_fuzz().arg("--version").read().context(remedy)?;
    let folder = workspace_root().join("fuzz");
    // So that it has the same versions of everything.
    fs::copy(workspace_root().join("Cargo.lock"), folder.join("Cargo.lock"))?;

    let named = only.join(" ");
    for parser in if named.is_empty() { PARSERS } else { &named }.split(' ') {
        eprintln!("Fuzzing {parser} for {seconds} s");
        let corpus = folder.join("corpus").join(parser);
        fs::create_dir_all(&corpus)?;
        let mut fuzz = cargo_fuzz();
        fuzz.env("GPULAP_TARGET", parser).env("GPULAP_CORPUS", &corpus);
        // The parsers are safe code, so a sanitizer would only slow them. Overflows panic.
        fuzz.args(["run", "--sanitizer=none", "--release", "--debug-assertions"]);
        fuzz.args(["--codegen-units=4", "parsers"]).arg(corpus).arg("--");
        fuzz.args([format!("-max_total_time={seconds}"), format!("-timeout={HANG_SECONDS}")]);
        fuzz.args(["-rss_limit_mb=1024", "-verbosity=0", "-print_final_stats=1"]).run()?;
    }
    Ok(())
}

fn cargo_fuzz() -> Command {
    let mut command = Command::new("rustup");
    command.current_dir(workspace_root()).env_remove("CARGO");
    command.args(["run", "nightly", "cargo", "fuzz"]);
    command
}
