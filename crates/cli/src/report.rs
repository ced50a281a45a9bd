//! `gpulap report`.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use gpulap_report::{Format, Request, View};
use gpulap_trace::options::KernelFilter;

use crate::console;
use crate::window::WindowArguments;

/// Show where the time of a recording went
#[derive(clap::Args)]
#[command(after_help = "Examples:
  gpulap report run.lap --split --kernel 'mul_mat*' --top 10
  gpulap report run.lap --view stacks --kernel '*gemm*'
  gpulap report run.lap --view dispatches --format csv > dispatches.csv")]
pub struct Arguments {
    /// Recording folders; several are merged
    #[arg(value_name = "RUN", required = true)]
    recordings: Vec<PathBuf>,

    /// What each row of the report stands for
    #[arg(long, value_enum, default_value_t)]
    view: View,

    /// The output format
    #[arg(long, value_enum, default_value_t)]
    format: Format,

    /// Order by a field of the view's CSV, such as total, count, median, p95, max or name
    #[arg(long, value_name = "FIELD")]
    sort: Option<String>,

    /// List only the first N rows
    #[arg(long, value_name = "N")]
    top: Option<usize>,

    /// Split each kernel's row by id, grid and push constants, and transfers by size and direction
    #[arg(long)]
    split: bool,

    /// List only the kernels whose name matches, or that have this id
    #[arg(long, value_name = "GLOB")]
    kernel: Option<KernelFilter>,

    /// In the tables of stacks and gaps, also show the frames of frameworks and drivers
    #[arg(long)]
    all_frames: bool,

    #[command(flatten)]
    window: WindowArguments,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let Arguments { recordings, view, format, sort, top, split, kernel, all_frames, window } =
        arguments;
    let request = Request { view, format, sort, top, split, kernel, all_frames };
    let recording = window.open(&recordings)?;
    if split && !matches!(view, View::Kernels | View::Transfers) {
        console::say("warning: --split changes only the views kernels and transfers");
    }
    let has_no_kernels = [View::Queues, View::Transfers, View::Memory, View::Gaps, View::Waits];
    if request.kernel.is_some() && has_no_kernels.contains(&view) {
        console::say(
            "warning: --kernel changes only the views kernels, dispatches, labels, ranks and stacks",
        );
    }
    let has_frames = view == View::Gaps || view == View::Stacks && top.is_none();
    if all_frames && format == Format::Table && !(has_frames && request.sort.is_none()) {
        console::say("warning: --all-frames changes only the tree of stacks and the list of gaps");
    }
    let mut out = BufWriter::with_capacity(64 << 10, io::stdout().lock());
    let summary =
        gpulap_report::write(&recording, &request, console::screen(io::stdout()), &mut out)?;
    out.flush().context("cannot write the report")?;
    if format == Format::Csv {
        console::warn_of(&summary.warnings);
    }
    Ok(())
}
