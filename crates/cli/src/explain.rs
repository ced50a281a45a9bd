//! `gpulap explain`.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use gpulap_bench::unstable::{BenchOptions, VariantSet};
use gpulap_bench::{Check, Mode, Worker};
use gpulap_explain::Explained;
use gpulap_report::output::write_json;

use crate::devices::Format;
use crate::kernel::measuring::{ModeName, run_supervised};
use crate::launch::CuptiChoice;
use crate::output_file::OutputFile;
use crate::{Checks, console, kernel};

/// Say why a kernel is slow, and how fast it could be
#[derive(clap::Args)]
#[command(after_help = "Examples:
  gpulap explain matvec.lapcap
  gpulap explain matvec.lapcap --against matvec.comp --html matvec.html
  gpulap explain transpose.comp --groups 128,128 --input 4096x4096xf32=random --input 4096x4096xf32")]
pub struct Arguments {
    #[command(flatten)]
    kernel: kernel::Arguments,

    /// Edits to check, explain and compare with the kernel, written as for `gpulap bench`
    #[arg(long, value_name = "FILE", num_args = 1..)]
    against: Vec<String>,

    /// Where the inputs are when the kernel begins [default: batch, or rotate for a capture]
    #[arg(long, value_enum)]
    mode: Option<ModeName>,

    #[command(flatten)]
    cupti: CuptiChoice,

    /// The output format
    #[arg(long, value_enum, default_value_t)]
    format: Format,

    /// Also write a page with the roofline, the source as a heat map, and the workgroups over time
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

pub fn run(arguments: &Arguments) -> Result<Checks> {
    kernel::with_error_as_json(arguments.format.into(), || explain(arguments))
}

fn explain(arguments: &Arguments) -> Result<Checks> {
    let kernel = &arguments.kernel;
    let worker = Worker::current()?;
    if worker.is_none() && kernel.checks().contains(&Check::Fault) && !kernel.only_inspects() {
        return run_supervised();
    }
    let recipe = kernel.recipe_with_lines()?;
    if let Some(checks) = kernel.inspect(&recipe, arguments.format.into())? {
        return Ok(checks);
    }
    let options = BenchOptions {
        against: arguments.against.clone(),
        sweep: None,
        selection: Default::default(),
        budget: None,
        checks: kernel.checks().into(),
        mode: arguments.mode.map(Mode::from),
        batch: None,
        min_time: Duration::from_millis(300),
        max_time: None,
        timeout: kernel.timeout,
        cache_bytes: None,
        copy_bandwidth: false,
    };
    let variants = VariantSet::new(recipe.clone(), options)?;
    let files = kernel.outputs(&recipe)?;
    let workload = kernel.workload(&recipe)?;
    let page =
        arguments.html.as_ref().map(|path| OutputFile::new(path, kernel.force)).transpose()?;
    let device = recipe.open_device(&kernel.device)?;

    let (explained, benchmark) = Explained::measure(
        &variants,
        &device,
        &workload,
        worker.as_ref(),
        arguments.cupti.path.as_deref(),
    )?;
    // The files are written last, since a restarted worker would refuse to overwrite them.
    let mut is_as_expected = true;
    if !files.is_empty() || kernel.has_expectations() {
        let ran = benchmark.run()?;
        files.save(&ran.outputs)?;
        ran.mismatches.iter().for_each(|mismatch| console::say(&format!("{mismatch}.")));
        is_as_expected = ran.mismatches.is_empty();
    }
    let out = &mut io::stdout().lock();
    let printed = match arguments.format {
        Format::Table => explained.write_summary(console::screen(io::stdout()), out),
        Format::Json => write_json(&explained.json(), out),
    };
    if let Some(page) = page {
        page.write(|out| explained.write_page(&kernel.kernel.to_string_lossy(), out))?;
        page.announce();
    }
    Checks::of(
        is_as_expected && explained.edits.iter().all(|edit| edit.explanation.is_some()),
        printed,
    )
}
