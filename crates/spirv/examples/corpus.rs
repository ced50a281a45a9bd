//! Runs the clock, access and counting passes on every module that a library embeds, and checks
//! each result with `spirv-val`. A number after the library takes only every so many modules.
//!
//! ```text
//! cargo run --release -p gpulap-spirv --example corpus -- libggml-vulkan.so
//! ```

use std::error::Error;
use std::io::Write;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::{Command, ExitCode, Stdio};
use std::time::{Duration, Instant};

use gpulap_spirv::access::{Accesses, Options, Target};
use gpulap_spirv::analysis::{Analysis, BlockCounter, Launch, Unrolling};
use gpulap_spirv::{Module, clock, for_each_embedded_module};

/// The room for push constants on most desktop GPUs.
const PUSH_CONSTANT_BYTES: u32 = 256;

/// Returns the validator's error message, or `None` if the code is valid.
fn validation_error(code: &[u32]) -> Result<Option<String>, Box<dyn Error>> {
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

fn add_clock(code: &[u32]) -> gpulap_spirv::Result<Vec<u32>> {
    let module = Module::parse(code)?;
    let entry = module.entry_point(b"main")?;
    Ok(clock::instrument(&entry, &[], 0..PUSH_CONSTANT_BYTES, clock::Width::Full)?.code)
}

/// Runs the access pass, and prints how many sites it leaves unchecked.
fn check_accesses(symbol: &str, code: &[u32]) -> gpulap_spirv::Result<Vec<u32>> {
    let module = Module::parse(code)?;
    let entry = module.entry_point(b"main")?;
    let accesses = Accesses::find(&entry, &[], &[])?;
    let sites = || accesses.sites().iter().filter(|site| site.target != Target::Local);
    let unchecked = sites().filter(|site| !site.is_checked).count();
    if unchecked > 0 {
        println!("{symbol}: {unchecked} of {} sites are unchecked", sites().count());
    }
    let options = Options {
        footprint: true,
        groups: Vec::new(),
        races: true,
        subgroups: true,
        memories: 8,
        keeps_loops_rolled: true,
        aliased: Vec::new(),
    };
    Ok(accesses.instrument(&options)?.code)
}

fn count_blocks(code: &[u32]) -> gpulap_spirv::Result<Vec<u32>> {
    let module = Module::parse(code)?;
    let entry = module.entry_point(b"main")?;
    let accesses = Accesses::find(&entry, &[], &[])?;
    let workgroup_size = entry.workgroup_size(&[]).unwrap_or([1; 3]);
    let launch = Launch { grid: [8, 8, 2], workgroup_size, overlapping: Vec::new() };
    let analysis = Analysis::new(&accesses, launch)?;
    // Both forms of a block are tried: the counted one and the marked one.
    let counted = Vec::from_iter((0..analysis.outline().blocks.len()).map(|block| block % 4 != 3));
    Ok(BlockCounter::new(&analysis, &counted, Unrolling::Forbidden)?.code)
}

/// Returns how many modules the pass has made invalid.
fn try_pass(
    name: &str,
    modules: &[(String, Vec<u32>)],
    pass: impl Fn(&str, &[u32]) -> gpulap_spirv::Result<Vec<u32>>,
) -> Result<usize, Box<dyn Error>> {
    let mut broken = 0;
    let mut times: Vec<Duration> = Vec::new();
    for (symbol, code) in modules {
        let start = Instant::now();
        match pass(symbol, code) {
            Ok(instrumented) => {
                times.push(start.elapsed());
                if let Some(validation_error) = validation_error(&instrumented)? {
                    broken += 1;
                    println!("{symbol}: invalid after the {name} pass: {validation_error}");
                }
            }
            Err(reason) => println!("{symbol}: left alone by the {name} pass, because {reason}"),
        }
    }

    times.sort();
    let (median, slowest) =
        times.get(times.len() / 2).zip(times.last()).ok_or("no valid module")?;
    println!(
        "{name} pass: {} instrumented, {broken} invalid afterwards; median {median:.2?}, \
         slowest {slowest:.2?}",
        times.len()
    );
    Ok(broken)
}

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let library = PathBuf::from(std::env::args_os().nth(1).ok_or("usage: corpus LIBRARY [STEP]")?);
    let step: NonZeroUsize = std::env::args().nth(2).as_deref().unwrap_or("1").parse()?;
    let mut modules = Vec::new();
    for_each_embedded_module(&library, |symbol, code| {
        modules.push((String::from_utf8_lossy(symbol).into_owned(), code.to_vec()));
    })?;

    let tried = modules.len().div_ceil(step.get());
    let mut valid = Vec::new();
    for module in modules.into_iter().step_by(step.get()) {
        if validation_error(&module.1)?.is_none() {
            valid.push(module);
        }
    }
    println!("{tried} modules, {} valid before", valid.len());

    let broken = try_pass("clock", &valid, |_, code| add_clock(code))?
        + try_pass("access", &valid, check_accesses)?
        + try_pass("counting", &valid, |_, code| count_blocks(code))?;
    Ok(if broken == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
