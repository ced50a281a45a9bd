//! `gpulap export`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use gpulap_report::export::{folded, parquet, perfetto, pprof};
use gpulap_report::page;

use crate::output_file::OutputFile;
use crate::window::WindowArguments;
use crate::{browser, console};

/// Write a recording as a page for a browser, or a file for other tools
#[derive(clap::Args)]
#[command(after_help = "Examples:
  gpulap export run.lap --open
  gpulap export run.lap --to perfetto
  gpulap export run.lap --to pprof
  gpulap export run.lap -o dispatches.parquet")]
pub struct Arguments {
    /// Recording folders; several are merged
    #[arg(value_name = "RUN", required = true)]
    recordings: Vec<PathBuf>,

    /// The format [default: by the extension of FILE]
    #[arg(long, value_enum, value_name = "FORMAT")]
    to: Option<Target>,

    /// The file to write [default: a new name, from the recording's]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Replace FILE if it exists
    #[arg(long)]
    force: bool,

    /// Show the page in a browser
    #[arg(long)]
    open: bool,

    #[command(flatten)]
    window: WindowArguments,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Target {
    /// A self-contained page
    Html,
    /// A timeline, for ui.perfetto.dev
    Perfetto,
    /// One row for each dispatch, for pandas, Polars, DuckDB or Spark
    Parquet,
    /// GPU time by call stack, as text for flamegraph.pl, inferno or speedscope
    Folded,
    /// GPU time by call stack, for pprof
    Pprof,
}

impl Target {
    /// The format's file extensions, with the default first.
    fn extensions(self) -> &'static [&'static str] {
        match self {
            Self::Html => &["html", "htm"],
            Self::Perfetto => &["pftrace", "perfetto-trace", "perfetto"],
            Self::Parquet => &["parquet", "pq"],
            Self::Folded => &["folded"],
            Self::Pprof => &["pprof"],
        }
    }

    fn of_file(path: &Path) -> Option<Self> {
        let extension = path.extension()?.to_str()?.to_ascii_lowercase();
        let mut targets = Self::value_variants().iter().copied();
        targets.find(|target| target.extensions().contains(&&*extension))
    }
}

pub fn run(arguments: Arguments) -> Result<()> {
    let Arguments { recordings, to, output, force, open, window } = arguments;
    let target = to.or_else(|| Target::of_file(output.as_ref()?)).or(open.then_some(Target::Html));
    let target = target.with_context(no_format)?;
    ensure!(
        !open || target == Target::Html,
        "--open is for a page; add --to html, or leave it out"
    );
    let recording = window.open(&recordings)?;
    let file = match output {
        Some(path) => OutputFile::new(&path, force)?,
        None => OutputFile::unused(&stem(&recordings[0]), target.extensions()[0])?,
    };
    file.ensure_outside(&recording)?;
    let title = Vec::from_iter(recordings.iter().map(|it| stem(it).to_string_lossy().into_owned()));
    let summary = file.write(|out| {
        anyhow::Ok(match target {
            Target::Html => page::write(recording, &title.join(" + "), out)?,
            Target::Perfetto => perfetto::write(&recording, out)?,
            Target::Parquet => parquet::write(&recording, out)?,
            Target::Folded => folded::write(&recording, out)?,
            Target::Pprof => pprof::write(&recording, out)?,
        })
    })?;
    console::warn_of(&summary.warnings);
    file.announce();
    if open {
        browser::show(file.path());
    }
    Ok(())
}

fn no_format() -> String {
    let endings = Target::value_variants().iter().map(|target| target.extensions()[0]);
    let endings = Vec::from_iter(endings).join(" or .");
    format!("which format? Pass --to FORMAT, or -o with a name that ends in .{endings}")
}

/// The recording's name without `.lap`, even if it is given as `.`.
fn stem(recording: &Path) -> OsString {
    let named = recording.file_name().map(|_| recording.into());
    let folder: PathBuf = named.or_else(|| recording.canonicalize().ok()).unwrap_or_default();
    let is_lap = folder.extension().is_some_and(|extension| extension == "lap");
    if is_lap { folder.file_stem() } else { folder.file_name() }.unwrap_or("run".as_ref()).into()
}
