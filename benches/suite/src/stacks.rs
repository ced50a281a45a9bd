//! What call stacks cost the host, and how soon a recording pauses, on the simulated HSA runtime.

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result};
use gpulap_harness::{Recording, Scenarios, Servers, workspace_root};
use gpulap_hsa_tests::{SYSTEM_HEADERS, Simulator};
use gpulap_tools::system;

use super::figure::Figure;
use super::samples::Samples;
use super::session::Session;

pub const MAX_STACK_BYTES: f64 = 4.0;
pub const MAX_PAUSED_OVER_PLAIN: f64 = 1.01;
const MAX_SWITCH_SECONDS: f64 = 0.5;

const TITLE: &str = "Stacks and pauses (simulated runtime: not a result on a GPU)";

/// From 3.12 on, a code object has a version number, which saves hashing its text.
const VERSIONS: [&str; 2] = ["3.11", "3.12"];
const SWITCHES: usize = 10;

pub fn run(session: &mut Session) -> Result<()> {
    system::install(system::FOR_HSA)?;
    let simulator = Simulator::build(SYSTEM_HEADERS.as_ref())?;
    session.log.heading(TITLE);
    for version in VERSIONS {
        let python = session.cache.interpreter(&format!("python={version}"), &[])?;
        launches(session, &simulator, &python, version)?;
    }
    switches(session, &simulator)
}

fn launches(
    session: &mut Session,
    simulator: &Simulator,
    python: &Path,
    version: &str,
) -> Result<()> {
    const KINDS: [&str; 3] = ["none", "auto", "all"];
    let launcher = simulator.launcher();
    let mut program = Command::new(python);
    program.arg(workspace_root().join("benches/suite/deep_launches.py")).arg(&launcher);
    program.env("LD_LIBRARY_PATH", launcher.parent().context("it has no folder")?);
    let mut times = KINDS.map(|_| Samples(Vec::new()));
    let mut bytes = [0.0; KINDS.len()];
    for (kind, name) in KINDS.into_iter().enumerate().cycle().take(KINDS.len() * session.rounds) {
        let recording = Recording::new(&session.products)?;
        let mut gpulap = recording.record(&["--quiet", "--stacks", name], &program);
        times[kind].0.push(serde_json::from_value(session.run_alone(TITLE, &mut gpulap)?)?);
        bytes[kind] = recording.bytes()? as f64 / recording.summary()?.dispatches as f64;
    }
    for kind in 1..KINDS.len() {
        let what = format!("Python {version}, `--stacks {}`", KINDS[kind]);
        let time = Figure::new(format!("CPU time per launch, {what}"), times[kind].median(), "µs");
        session.log.figure(time.baseline("no stacks", times[0].median()));
    }
    let size = Figure::new(format!("Disk space per dispatch, Python {version}"), bytes[1], "bytes");
    session
        .log
        .figure(size.baseline("no stacks", bytes[0]).at_most_over(MAX_STACK_BYTES, "no stacks"));
    Ok(())
}

fn switches(session: &mut Session, simulator: &Simulator) -> Result<()> {
    let recording = Recording::new(&session.products)?;
    let mut servers =
        Servers::start_in(recording, &mut simulator.scenario("server"), 2, &["--paused"])?;
    let mut slowest = [("resume", 0.0_f64), ("pause", 0.0)];
    for _ in 0..SWITCHES {
        for (command, seconds) in &mut slowest {
            let began = Instant::now();
            servers.switch(command, &[])?;
            *seconds = seconds.max(began.elapsed().as_secs_f64());
        }
        servers.step()?;
    }
    for (command, seconds) in slowest {
        let what = format!("`gpulap {command}` of two processes, slowest of {SWITCHES}");
        session.log.figure(Figure::new(what, seconds, "s").at_most(MAX_SWITCH_SECONDS));
    }
    servers.finish().map(drop)
}
