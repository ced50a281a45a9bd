//! `gpulap capture`.

mod targets;

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Result;
use gpulap_launch::{CaptureOptions, MAX_CAPTURES};

use self::targets::Targets;
use crate::console;
use crate::launch::{OWN_FAILURE, as_argument, caller};
use crate::quantity::amount;

/// Run a program, and save one dispatch with its code and memory
#[derive(clap::Args)]
#[command(after_help = "Examples:
  gpulap capture --kernel 'mul_mat_vec_q4*' -o mv.lapcap -- llama-bench -m model.gguf
  gpulap capture --kernel 9f3a61c2 --nth 40 --count 3 -- ./solver
  gpulap capture --kernel softmax --groups 4096 --groups 64 --kernel 'gemm*' -- python serve.py
  gpulap capture --kernel 9f3a61c2 --tool renderdoc -o step.rdc -- ./solver")]
pub struct Arguments {
    #[command(flatten)]
    targets: Targets,

    /// Capture this many consecutive executions, each as NAME-NTH.lapcap
    #[arg(long, value_name = "N", default_value = "1")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=MAX_CAPTURES as i64))]
    count: u32,

    /// The capture's folder; with several kernels or shapes NAME-1.lapcap and so on [default: a new name, from the kernel's]
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,

    /// Replace the capture in that folder
    #[arg(long)]
    force: bool,

    /// Refuse to save more memory than this, such as 500M or 2Gi
    #[arg(long, value_name = "BYTES", default_value = "8G", value_parser = amount)]
    max_size: f64,

    /// Keep all the memory that the kernel can reach, and not only what it touches
    #[arg(long, conflicts_with = "tool")]
    all_memory: bool,

    /// Have this debugger capture the whole submissions instead, into one file of its own format
    #[arg(long, value_enum, conflicts_with = "max_size")]
    tool: Option<Tool>,

    /// Leave out the hint of what to do next
    #[arg(short, long)]
    quiet: bool,

    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Tool {
    Renderdoc,
}

/// Returns the program's status, unless a capture failed.
pub fn run(arguments: Arguments) -> Result<u32> {
    let options = CaptureOptions {
        command: arguments.command,
        targets: arguments.targets.0,
        count: arguments.count,
        output: arguments.output,
        force: arguments.force,
        max_bytes: arguments.max_size as u64,
        all_memory: arguments.all_memory,
        with_renderdoc: arguments.tool.is_some(),
    };
    let captured = gpulap_launch::capture(&caller()?, &options)?;
    if let Some(path) = captured.paths.last().filter(|_| !arguments.quiet) {
        let hints: &[&str] = match arguments.tool {
            Some(Tool::Renderdoc) => &["captured; to open it: qrenderdoc"],
            None => &["to see why it is slow: gpulap explain", "to time it: gpulap bench"],
        };
        hints.iter().for_each(|hint| console::say(&format!("{hint} {}", as_argument(path))));
    }
    let is_own_failure = captured.has_failed && !captured.was_signalled();
    Ok(if is_own_failure { OWN_FAILURE.into() } else { captured.status })
}
