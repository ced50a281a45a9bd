//! Instruments every module that a library embeds, and checks each with `spirv-val`.
//!
//! ```text
//! cargo run --release -p gpulap-spirv --example corpus -- libggml-vulkan.so
//! ```

use std::error::Error;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, ExitCode, Stdio};
use std::time::{Duration, Instant};

use gpulap_spirv::{Module, clock, for_each_embedded_module};

/// The room for push constants on most desktop GPUs.
const PUSH_CONSTANT_BYTES: u32 = 256;

/// What the validator objects to, if anything.
fn objection(code: &[u32]) -> Result<Option<String>, Box<dyn Error>> {
    let mut validator = Command::new("spirv-val")
        .args(["--target-env", "vulkan1.3", "--scalar-block-layout", "-"])
        .stdin(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .map_err(|error| format!("cannot run spirv-val ({error}); install SPIRV-Tools"))?;
    let bytes: Vec<u8> = code.iter().flat_map(|word| word.to_ne_bytes()).collect();
    validator.stdin.take().ok_or("spirv-val has no input")?.write_all(&bytes)?;
    let output = validator.wait_with_output()?;
    Ok((!output.status.success()).then(|| String::from_utf8_lossy(&output.stderr).into_owned()))
}

fn instrument(code: &[u32]) -> gpulap_spirv::Result<Vec<u32>> {
    let module = Module::parse(code)?;
    let entry = module.entry_point(b"main")?;
    Ok(clock::instrument(&entry, &[], 0..PUSH_CONSTANT_BYTES, clock::Width::Full)?.code)
}

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let library = PathBuf::from(std::env::args_os().nth(1).ok_or("usage: corpus LIBRARY")?);
    let mut modules = Vec::new();
    for_each_embedded_module(&library, |symbol, code| {
        modules.push((String::from_utf8_lossy(symbol).into_owned(), code.to_vec()));
    })?;

    let (mut valid, mut broken) = (0, 0);
    let mut times: Vec<Duration> = Vec::new();
    for (symbol, code) in &modules {
        if objection(code)?.is_some() {
            continue;
        }
        valid += 1;
        let start = Instant::now();
        match instrument(code) {
            Ok(instrumented) => {
                times.push(start.elapsed());
                if let Some(objection) = objection(&instrumented)? {
                    broken += 1;
                    println!("{symbol}: invalid afterwards: {objection}");
                }
            }
            Err(reason) => println!("{symbol}: left alone, because {reason}"),
        }
    }

    times.sort();
    let (median, slowest) =
        times.get(times.len() / 2).zip(times.last()).ok_or("no valid module")?;
    println!(
        "{} modules, {valid} valid before, {} instrumented, {broken} invalid afterwards; \
         median {median:.2?}, slowest {slowest:.2?}",
        modules.len(),
        times.len()
    );
    Ok(if broken == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
