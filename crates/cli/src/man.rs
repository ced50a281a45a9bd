//! `gpulap man`.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Command, CommandFactory};
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};

use crate::console;
use crate::output_file::OutputFile;

/// Write a manual page for gpulap, and one for each of its commands
#[derive(clap::Args)]
#[command(after_help = "Example:\n  gpulap man -o ~/.local/share/man/man1")]
pub struct Arguments {
    /// The folder for the pages
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,

    /// Replace pages that are there
    #[arg(long)]
    force: bool,
}

pub fn run(Arguments { output, force }: Arguments) -> Result<()> {
    fs::create_dir_all(&output).with_context(|| format!("cannot make {}", output.display()))?;
    let mut gpulap = crate::Arguments::command().disable_help_subcommand(true);
    gpulap.build();
    let commands = Vec::from_iter([&gpulap].into_iter().chain(gpulap.get_subcommands()));
    let file = |it: &&Command| OutputFile::new(&output.join(page(it).get_filename()), force);
    let files = commands.iter().map(file).collect::<Result<Vec<_>>>()?;
    for (command, file) in commands.iter().zip(&files) {
        file.write(|out| write_page(command, out))?;
    }
    console::say(&format!("wrote {} pages into {}", files.len(), output.display()));
    Ok(())
}

/// A command's page without its examples, which the generator would join into one paragraph.
fn page(command: &Command) -> Man {
    let source = concat!("gpulap ", env!("CARGO_PKG_VERSION"));
    Man::new(command.clone().after_help(None)).source(source)
}

fn write_page(command: &Command, out: &mut dyn Write) -> io::Result<()> {
    page(command).render(out)?;
    let examples = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    let mut section = Roff::new();
    section.control("SH", ["EXAMPLES"]).control("nf", []);
    for line in examples.lines().skip(1) {
        section.text([roman(line.strip_prefix("  ").unwrap_or(line))]);
    }
    section.control("fi", []).to_writer(out)
}
