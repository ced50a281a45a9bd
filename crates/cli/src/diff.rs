//! `gpulap diff`.

use std::collections::HashSet;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use gpulap_report::diff::{By, Diff, Format, Outcome, Request};
use gpulap_trace::options::KernelFilter;
use gpulap_trace::read::Recording;

use crate::output_file::OutputFile;
use crate::quantity::percent;
use crate::window::WindowArguments;
use crate::{Checks, console};

/// Compare the kernels of old and new recordings
#[derive(clap::Args)]
#[command(after_help = "Examples:
  gpulap diff before.lap after.lap
  gpulap diff before.lap after.lap --by line
  gpulap diff main.lap branch.lap --fail-above 5 --format markdown
  gpulap diff --old main-*.lap --new branch-*.lap --fail-above 5")]
pub struct Arguments {
    /// The recording to compare with
    #[arg(required_unless_present_any = ["old_runs", "new_runs"])]
    old: Option<PathBuf>,

    /// The recording to judge
    #[arg(required_unless_present_any = ["old_runs", "new_runs"])]
    new: Option<PathBuf>,

    /// In place of OLD, several runs of the same program, between which the noise is measured
    #[arg(long = "old", value_name = "RECORDING", num_args = 1..)]
    #[arg(requires = "new_runs", conflicts_with = "old")]
    old_runs: Vec<PathBuf>,

    /// In place of NEW, several runs of the same program
    #[arg(long = "new", value_name = "RECORDING", num_args = 1..)]
    #[arg(requires = "old_runs", conflicts_with = "old")]
    new_runs: Vec<PathBuf>,

    /// What each row stands for
    #[arg(long, value_enum, value_name = "WHAT", default_value_t)]
    by: By,

    /// The output format
    #[arg(long, value_enum, default_value_t)]
    format: Format,

    /// Exit with 1 if a kernel, or all together, got slower by more than this; with 2 if the noise could hide that
    #[arg(long, value_name = "PERCENT", value_parser = percent, allow_negative_numbers = true)]
    fail_above: Option<f64>,

    /// Compare only the kernels whose name matches, or that have this id
    #[arg(long, value_name = "GLOB")]
    kernel: Option<KernelFilter>,

    /// Also write a page with each kernel's old and new distribution
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,

    /// Replace that page if it exists
    #[arg(long, requires = "html")]
    force: bool,

    #[command(flatten)]
    window: WindowArguments,
}

pub fn run(arguments: Arguments) -> Result<Checks> {
    let Arguments {
        old,
        new,
        old_runs,
        new_runs,
        by,
        format,
        fail_above,
        kernel,
        html,
        force,
        window,
    } = arguments;
    let page = html.map(|path| OutputFile::new(&path, force)).transpose()?;
    let old: Vec<_> = old.into_iter().chain(old_runs).collect();
    let new: Vec<_> = new.into_iter().chain(new_runs).collect();
    let title = format!("{} → {}", side_in_words(&old), side_in_words(&new));
    let old = open_each(&old, window)?;
    let new = open_each(&new, window)?;
    if let Some(page) = &page {
        old.iter().chain(&new).try_for_each(|recording| page.ensure_outside(recording))?;
    }
    let diff = Diff::of(&old, &new, &Request { by, kernel, fail_above_percent: fail_above })?;

    let mut out = BufWriter::new(io::stdout().lock());
    let printed = diff.write(format, console::screen(io::stdout()), &mut out);
    let printed = printed.and_then(|()| out.flush());
    if format == Format::Csv {
        console::warn_of(&diff.warnings);
    }
    if let Some(page) = page {
        page.write(|out| diff.page(title).write(out))?;
        page.announce();
    }
    match &diff.gate {
        Some(gate) if gate.outcome == Outcome::Undecided => {
            bail!("cannot check --fail-above: {}", gate.reason)
        }
        Some(gate) if gate.outcome == Outcome::Failed => {
            // The other formats usually go to a file, and a job's log should say why it failed.
            if format != Format::Table {
                console::say(&gate.reason);
            }
            Checks::of(false, printed)
        }
        _ => Checks::of(true, printed),
    }
}

fn open_each(folders: &[PathBuf], window: WindowArguments) -> Result<Vec<Recording>> {
    let mut seen = HashSet::new();
    let open = |folder: &PathBuf| {
        let recording = window.open(&[folder])?;
        // A run agrees with itself, which would make the noise look smaller than it is.
        ensure!(
            seen.insert(folder.canonicalize()?),
            "{} is given twice on one side; pass each run once",
            folder.display()
        );
        Ok(recording)
    };
    folders.iter().map(open).collect()
}

fn side_in_words(folders: &[PathBuf]) -> String {
    Vec::from_iter(folders.iter().map(|folder| folder.display().to_string())).join(", ")
}
