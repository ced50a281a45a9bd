//! Whether the times of kernels of known length are accurate.

use anyhow::{Context, Result};
use serde::Deserialize;

use super::config::SAMPLED;
use super::figure::Figure;
use super::session::{Session, Sharing};

/// The error allowed is the greater of these.
const ALLOWED_US: f64 = 0.25;
const ALLOWED_FRACTION: f64 = 0.02;

#[derive(Deserialize)]
struct Printed {
    tick_ns: f64,
    kernels: Vec<Kernel>,
}

#[derive(Deserialize)]
struct Kernel {
    name: String,
    meant_ns: f64,
    spun_ns: f64,
    stores_early: bool,
}

pub fn run(session: &mut Session) -> Result<()> {
    let products = session.products.clone();
    let rounds =
        |config: &super::Config| usize::from(config.timing().is_some() && config.name != SAMPLED);
    let title = "Kernels that spin for a known time";
    let runs = session.measure::<Printed>(title, Sharing::OneAfterAnother, rounds, || {
        let mut program = products.command("gpulap-microbench");
        program.arg("spin");
        program
    })?;

    let log = &mut session.log;
    for (config, runs) in &runs.0 {
        let run = runs.first().context("the configuration did not run")?;
        let (summary, _) = run.recorded.as_ref().context("the configuration recorded nothing")?;
        let name = &config.name;
        let tick_ns = run.printed.tick_ns;
        log.line(format!("  {name}: by the host's clock, a shader tick is {tick_ns:.4} ns"));
        for kernel in &run.printed.kernels {
            let read_ns = summary.kernel(&kernel.name)?.median_ns.context("it was not timed")?;
            let [meant, spun, read] =
                [kernel.meant_ns, kernel.spun_ns, read_ns as f64].map(|ns| ns / 1e3);
            log.line(format!("    meant {meant:3} µs, spun {spun:7.3}, read as {read:7.3}"));
            let kind = if kernel.stores_early { " that stores early" } else { "" };
            let title = format!("A kernel of {meant} µs{kind}, {name} timing");
            let figure = Figure::new(title, read, "µs").baseline("true time", meant);
            log.figure(match config.timing() {
                Some("shader") => {
                    figure.within(ALLOWED_FRACTION.max(ALLOWED_US / meant), "true time")
                }
                _ => figure,
            });
        }
    }
    Ok(())
}
