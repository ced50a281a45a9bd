//! `gpulap doctor`.

use std::io::{self, Write};
use std::{env, mem};

use anyhow::{Context, Result};
use gpulap_launch::doctor::{Finding, Status, examine};
use gpulap_report::Screen;
use gpulap_report::output::text::{printable, wrap};
use gpulap_report::output::{SCHEMA, write_json};
use serde::Serialize;

use crate::devices::Format;
use crate::{Checks, console};

/// The width of the columns for a finding's status and check, with their gutters.
const MARGIN: usize = 28;

/// Check this machine by running, recording and capturing a kernel on each device
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  gpulap doctor\n  gpulap doctor --format json")]
pub struct Arguments {
    /// The output format
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

#[derive(Serialize)]
struct Findings {
    schema: u32,
    checks: Vec<Finding>,
}

pub fn run(Arguments { format }: Arguments) -> Result<Checks> {
    let gpulap = env::current_exe().context("cannot find gpulap's own file")?;
    let out = &mut io::stdout().lock();
    let screen = console::screen(io::stdout());
    let mut checks = Vec::new();
    let mut printed = Ok(());
    examine(&gpulap, &mut |finding| {
        if format == Format::Table && printed.is_ok() {
            printed = write_finding(&finding, screen, out);
        }
        checks.push(finding);
    })?;
    let passed = checks.iter().all(|finding| finding.status != Status::Failed);
    if format == Format::Json {
        printed = write_json(&Findings { schema: SCHEMA, checks }, out);
    }
    Checks::of(passed, printed)
}

fn write_finding(finding: &Finding, screen: Screen, out: &mut dyn Write) -> io::Result<()> {
    let status = match finding.status {
        Status::Ok => "ok",
        Status::Absent => "absent",
        Status::Failed => "FAILED",
    };
    let mut margin = format!("{status:7} {} ", finding.check);
    let width = screen.width.map_or(usize::MAX, |it| it.saturating_sub(MARGIN).max(MARGIN));
    for paragraph in [&finding.detail].into_iter().chain(&finding.remedy) {
        for line in wrap(&printable(paragraph), width).lines() {
            writeln!(out, "{:MARGIN$}{}", mem::take(&mut margin), line.trim_start())?;
        }
    }
    Ok(())
}
