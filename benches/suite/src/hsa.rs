//! What the HSA probe costs the host, on the simulated runtime.

use anyhow::Result;
use gpulap_harness::{Recording, Scenarios};
use gpulap_hsa_tests::{Flood, SYSTEM_HEADERS, Simulator};
use gpulap_tools::system;

use super::figure::Figure;
use super::samples::Samples;
use super::session::{MAX_PROBE_MEGABYTES, Session};

const TITLE: &str = "A million HSA dispatches (simulated runtime: not a result on AMD hardware)";
/// A run yields one sample here, whereas a run of another benchmark yields many.
const RUNS_A_ROUND: usize = 5;
const MAX_US: f64 = 1.0;

pub fn run(session: &mut Session) -> Result<()> {
    system::install(system::FOR_HSA)?;
    let simulator = Simulator::build(SYSTEM_HEADERS.as_ref())?;
    session.log.heading(TITLE);
    let mut plain = Vec::new();
    let mut recorded = Vec::new();
    let mut untimed = 0;
    for _ in 0..session.rounds * RUNS_A_ROUND {
        let mut program = simulator.scenario("flood");
        plain.push(serde_json::from_value::<Flood>(session.run_alone(TITLE, &mut program)?)?);

        let recording = Recording::new(&session.products)?;
        let mut gpulap = recording.record(&["--quiet"], &program);
        recorded.push(serde_json::from_value::<Flood>(session.run_alone(TITLE, &mut gpulap)?)?);
        let summary = recording.summary()?;
        untimed += Flood::DISPATCHES - (summary.dispatches - summary.untimed);
    }

    let mut compare = |what: &str, most, unit, pick: fn(&Flood) -> f64| {
        let samples = |runs: &[Flood]| {
            Samples(
                runs.chunks(RUNS_A_ROUND).map(|round| round.iter().map(pick).collect()).collect(),
            )
        };
        let plain = samples(&plain);
        let recorded = samples(&recorded);
        let without = plain.median();
        let with = recorded.median();
        let spread = recorded.spread();
        session.log.line(format!("  {what}: {without:.3} plain, {with:.3} recorded ({spread})"));
        let figure = Figure::new(what, with, unit).baseline("plain", without);
        session.log.figure(figure.with_extra(recorded.less(&plain).median(), most, "plain"));
    };
    compare("CPU time of the submitting thread", MAX_US, "µs", |it| us(it.thread_ns));
    compare("CPU time of all threads", MAX_US, "µs", |it| us(it.process_ns));
    let most = MAX_PROBE_MEGABYTES;
    compare("Peak memory after 100,000", most, "MB", |it| it.early_peak_bytes as f64 / 1e6);
    compare("Peak memory after 1,000,000", most, "MB", |it| it.peak_bytes as f64 / 1e6);
    session.log.figure(Figure::new("Left untimed", untimed as f64, "dispatches").at_most(0.0));
    Ok(())
}

fn us(total_ns: u64) -> f64 {
    total_ns as f64 / 1e3 / Flood::DISPATCHES as f64
}
