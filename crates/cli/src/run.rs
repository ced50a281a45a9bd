//! `gpulap run`.

use std::io::{self, Write};

use anyhow::Result;
use gpulap_bench::{Benchmark, Run};
use gpulap_report::Format;
use gpulap_report::output::{SCHEMA, write_json};
use serde_json::{Value, json};

use crate::bench::print::mismatch;
use crate::{Checks, console, devices, kernel};

/// Run a kernel once, and print, save or check what it writes
#[derive(clap::Args)]
#[command(after_help = "Examples:
  gpulap run scale.wgsl --input 4xf32=1,2,3,4 --constant f32=10 --expect 0=4xf32=10,20,30,40
  gpulap run matmul.comp -D TILE=16 --groups 512/TILE,512/TILE \\
      --input @a.npy --input @b.npy --input 512x512xf32 --output 2=@c.npy
  gpulap run matvec.lapcap --emit-source matvec.comp")]
pub struct Arguments {
    #[command(flatten)]
    kernel: kernel::Arguments,

    /// The output format
    #[arg(long, value_enum, default_value_t)]
    format: devices::Format,
}

pub fn run(arguments: Arguments) -> Result<Checks> {
    let format = arguments.format.into();
    kernel::with_error_as_json(format, || run_once(&arguments.kernel, format))
}

fn run_once(arguments: &kernel::Arguments, format: Format) -> Result<Checks> {
    let recipe = arguments.recipe()?;
    if let Some(checks) = arguments.inspect(&recipe, format)? {
        return Ok(checks);
    }
    let code = recipe.compile()?;
    let files = arguments.outputs(&recipe)?;
    let workload = arguments.workload(&recipe)?;
    let device = recipe.open_device(&arguments.device)?;
    let variant = recipe.build("the kernel", &device, &code)?;
    let mut benchmark = Benchmark::new(&device, &workload, variant)?;
    let ran = benchmark.timeout(arguments.timeout).checks(arguments.checks()).run()?;
    files.save(&ran.outputs)?;
    console::warn_of(&ran.warnings);
    for mismatch in ran.mismatches.chunks(1) {
        console::say(&format!("{}.{}", mismatch[0], kernel::advice(&[], mismatch)));
    }
    if ran.is_compared_with_program && ran.mismatches.is_empty() {
        console::say("the outputs match the program's");
    } else if recipe.capture().is_some() && !ran.is_compared_with_program {
        console::say("the inputs are not the program's, so its outputs are not expected");
    }

    let out = &mut io::stdout().lock();
    if format == Format::Json {
        let is_compared = ran.is_compared_with_program || arguments.has_expectations();
        return Checks::of(ran.mismatches.is_empty(), write_json(&as_json(&ran, is_compared), out));
    }
    let mut printed = ran.written.iter().filter(|&&index| !files.has(index));
    let written = printed.try_for_each(|&index| writeln!(out, "{index}={}", ran.outputs[index]));
    Checks::of(ran.mismatches.is_empty(), written)
}

fn as_json(ran: &Run, is_compared: bool) -> Value {
    let output = |&index: &usize| {
        let value = &ran.outputs[index];
        json!({
            "index": index,
            "type": value.element().to_string(),
            "shape": value.shape(),
            "text": value.to_string(),
        })
    };
    json!({
        "schema": SCHEMA,
        "outputs_match": is_compared.then_some(ran.mismatches.is_empty()),
        "outputs": Value::from_iter(ran.written.iter().map(output)),
        "mismatches": Value::from_iter(ran.mismatches.iter().map(mismatch)),
        "warnings": ran.warnings,
    })
}
