//! `gpulap bench`.

mod findings;
mod page;
pub mod print;
mod several;

use std::io::{self, Write};
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::slice;
use std::time::Duration;

use anyhow::Result;
use gpulap_bench::unstable::{
    BenchOptions, Measurement, Replay, Selection, Shard, Sweep, SweepAxis, VariantSet,
};
use gpulap_bench::{Capture, Check, Mode, Verdict, Worker};
use gpulap_explain::Work;
use gpulap_report::Format;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::json;

use self::print::Results;
use crate::kernel::measuring::{ModeName, run_supervised};
use crate::output_file::OutputFile;
use crate::quantity::{amount, at_least_one, duration};
use crate::{Checks, kernel};

const BAR_STEPS: u64 = 1000;

/// Time a kernel in batches, and say whether its variants are faster and still right
#[derive(clap::Args)]
#[command(after_help = "Examples:
  gpulap bench saxpy.comp --groups 4096 --input 1048576xf32=random --input 1048576xf32=random \\
      --constant f32=2 --bytes 12M --against 'vectorized.comp?groups=1024'
  gpulap bench saxpy.comp --sweep 0=64,128,256 --groups 1048576/wx --input @x.npy --input @y.npy \\
      --constant f32=2
  gpulap bench matvec.lapcap --against matvec.comp
  gpulap bench softmax-*.lapcap --against softmax.py --sweep num_warps=2,4,8")]
pub struct Arguments {
    #[command(flatten)]
    kernel: kernel::Arguments,

    /// More captures of the kernel, such as other shapes. Each variant must be right on all
    #[arg(value_name = "CAPTURES", conflicts_with_all = ["describe", "emit_source", "outputs", "html"])]
    more: Vec<PathBuf>,

    /// Variants to check and time against the kernel. FILE?entry=NAME&groups=X,Y&D=NAME=V&spec=ID=V
    /// gives one its own settings
    #[arg(long, value_name = "FILE", num_args = 1..)]
    against: Vec<String>,

    /// Try each of these values, in every combination. KEY is a constant's id, a macro, or a WGSL
    /// override; spec:NAME is a constant by name. A value may be a range: 1..8, 0..64+16 or 32..256*2
    #[arg(long, value_name = "KEY=V1,V2,...")]
    sweep: Vec<SweepAxis>,

    /// Try only the points of the sweep that meet this condition, such as 'ROWS*COLS <= 1024'
    #[arg(long = "where", value_name = "CONDITION")]
    conditions: Vec<String>,

    /// Spend about this long on the sweep: time its points briefly, in a random order, and then the
    /// best of them fully
    #[arg(long, value_name = "TIME", value_parser = duration)]
    budget: Option<Duration>,

    /// Try only one of N equal parts of the sweep, from 1/N on, so that several machines can share it
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,

    /// Try only this point of the sweep, named as in the results
    #[arg(long = "point", value_name = "NAME")]
    points: Vec<String>,

    /// Where the inputs are when the kernel begins [default: batch, or rotate for a capture]
    #[arg(long, value_enum)]
    mode: Option<ModeName>,

    /// Dispatches in a batch [default: about 2 ms of them]
    #[arg(long, value_name = "N", value_parser = at_least_one)]
    batch: Option<NonZeroU32>,

    /// Sample for this long at least
    #[arg(long, value_name = "TIME", default_value = "300ms", value_parser = duration)]
    min_time: Duration,

    /// Stop after this long even if the confidence intervals are wide [default: 1.5s for each variant]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    max_time: Option<Duration>,

    /// The bytes that one dispatch reads and writes, for its rate and its share of the bandwidth
    /// [default: counted, for SPIR-V]
    #[arg(long, value_name = "N", value_parser = amount)]
    bytes: Option<f64>,

    /// The operations that one dispatch does, for its rate [default: counted, for SPIR-V]
    #[arg(long, value_name = "N", value_parser = amount)]
    flops: Option<f64>,

    /// The size of the device's cache, for the modes rotate and cold [default: 128Mi for a discrete GPU]
    #[arg(long, value_name = "BYTES", value_parser = amount)]
    cache_size: Option<f64>,

    /// The output format
    #[arg(long, value_enum, default_value_t)]
    format: Format,

    /// Write the stage and the fraction that is done to standard error, as lines of JSON
    #[arg(long)]
    progress: bool,

    /// Also write a page with the variants' distributions side by side
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

impl Arguments {
    /// The work of each variant: what the flags say, or else what its baseline is counted to do.
    fn work(&self, measured: &Measurement<'_>) -> Result<Vec<Work>> {
        let mut all: Vec<Work> = Vec::new();
        for (position, outcome) in measured.report.variants.iter().enumerate() {
            let is_given = self.bytes.is_some() && self.flops.is_some();
            let mut work = all.first().copied().unwrap_or_default();
            if outcome.verdict == Verdict::Baseline && outcome.times.is_some() && !is_given {
                work = Work::of(&mut Replay::new(&measured.benchmark, position, true)?)?;
            }
            if self.bytes.is_some() {
                work.bytes = self.bytes;
                work.copy_bytes_per_second = measured.report.copy_bytes_per_second;
            }
            if self.flops.is_some() {
                work.flops = self.flops;
                work.flops_floor_ns = None;
            }
            all.push(work);
        }
        Ok(all)
    }

    /// Checks and times the variants on one kernel or capture, and saves the outputs that are wanted.
    fn measure(
        &self,
        kernel: &kernel::Arguments,
        variants: VariantSet,
        worker: Option<&Worker>,
    ) -> Result<Results> {
        let recipe = &variants.baseline().clone();
        let files = kernel.outputs(recipe)?;
        let workload = kernel.workload(recipe)?;
        let device = recipe.open_device(&kernel.device)?;

        // The bar is drawn only on a terminal.
        let bar = ProgressBar::new(BAR_STEPS).with_finish(ProgressFinish::AndClear);
        bar.set_style(ProgressStyle::with_template("{msg:10} {bar:40} {elapsed}")?);
        let measured = variants.measure(&device, &workload, worker, &mut |stage, done| {
            let position = (done * BAR_STEPS as f64) as u64;
            if self.progress && (bar.message() != stage || bar.position() != position) {
                let _ = writeln!(io::stderr(), "{}", json!({ "stage": stage, "done": done }));
            }
            if bar.message() != stage {
                bar.set_message(stage.to_owned());
            }
            bar.set_position(position);
        })?;
        bar.finish_and_clear();
        // The files are written last, since a restarted worker would refuse to overwrite them.
        if !files.is_empty() {
            files.save(&measured.benchmark.run()?.outputs)?;
        }
        Ok(Results {
            work: self.work(&measured)?,
            best: measured.best().map(|outcome| outcome.name.clone()),
            variants,
            report: measured.report,
            left_out: measured.left_out,
            program_time: recipe.capture().and_then(Capture::duration),
        })
    }

    fn options(&self) -> BenchOptions {
        BenchOptions {
            against: self.against.clone(),
            sweep: Some(Sweep { axes: self.sweep.clone(), conditions: self.conditions.clone() }),
            selection: Selection { shard: self.shard, names: self.points.clone() },
            budget: self.budget,
            checks: self.kernel.checks().into(),
            mode: self.mode.map(Mode::from),
            batch: self.batch,
            min_time: self.min_time,
            max_time: self.max_time,
            timeout: self.kernel.timeout,
            cache_bytes: self.cache_size.map(|bytes| bytes as u64),
            copy_bandwidth: self.bytes.is_some(),
        }
    }
}

pub fn run(arguments: Arguments) -> Result<Checks> {
    kernel::with_error_as_json(arguments.format, || compare(&arguments))
}

fn compare(arguments: &Arguments) -> Result<Checks> {
    let worker = Worker::current()?;
    let is_isolated = arguments.kernel.checks().contains(&Check::Fault);
    if worker.is_none() && is_isolated && !arguments.kernel.only_inspects() {
        return run_supervised();
    }
    let recipe = arguments.kernel.recipe()?;
    if let Some(checks) = arguments.kernel.inspect(&recipe, arguments.format)? {
        return Ok(checks);
    }
    let kernel = &arguments.kernel;
    if !arguments.more.is_empty() {
        return several::run(arguments, worker.as_ref());
    }
    let page =
        arguments.html.as_ref().map(|path| OutputFile::new(path, kernel.force)).transpose()?;
    let results = arguments.measure(
        kernel,
        VariantSet::new(recipe, arguments.options())?,
        worker.as_ref(),
    )?;
    let mut printed = results.print(arguments.format);
    if arguments.format == Format::Table {
        printed = printed.and_then(|()| results.print_replacement(results.best.as_ref()));
    }
    if let Some(page) = page {
        page.write(|out| page::of(&results, kernel.kernel.display().to_string()).write(out))?;
        page.announce();
    }
    status(slice::from_ref(&results), printed)
}

fn status(all: &[Results], printed: io::Result<()>) -> Result<Checks> {
    let mut variants = all.iter().flat_map(|results| &results.report.variants);
    let checks = Checks::of(variants.all(|it| it.verdict != Verdict::Wrong), printed)?;
    let is_incomplete = all.iter().flat_map(|results| &results.left_out).any(|it| it.was_named);
    Ok(if is_incomplete { Checks::Incomplete } else { checks })
}
