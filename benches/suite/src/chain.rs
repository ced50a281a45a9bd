//! What recording adds to one small dispatch.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Deserialize;

use super::config::{BARE, Config, LOGGER, PLAIN, SAMPLED};
use super::figure::Figure;
use super::samples::Samples;
use super::session::{Session, Sharing};

const CHAINS: [(&str, &str); 3] = [
    ("tiny", "1 workgroup, with barriers"),
    ("wide", "Many workgroups, with barriers"),
    ("overlapping", "1 workgroup, no barriers"),
];
const MAX_DEVICE_US: f64 = 0.6;
const MAX_HOST_US: f64 = 0.3;
pub const MAX_OVER_BARE: f64 = 1.05;

#[derive(Deserialize)]
struct Times {
    device_ns: Vec<f64>,
    host_ns: Vec<f64>,
}

type Printed = BTreeMap<String, Times>;

pub fn run(session: &mut Session) -> Result<()> {
    let products = session.products.clone();
    let rounds = session.rounds;
    let (title, size): (_, &[_]) = if session.software {
        ("Chains of 200 dispatches", &["--dispatches=200", "--wide=16", "--repeats=8"])
    } else {
        ("Chains of 2,000 dispatches; many is 16,384", &[])
    };
    let rounds =
        |config: &Config| if [LOGGER, SAMPLED].contains(&&*config.name) { 0 } else { rounds };
    let runs = session.measure::<Printed>(title, Sharing::OneAfterAnother, rounds, || {
        let mut program = products.command("gpulap-microbench");
        program.arg("chain").args(size);
        program
    })?;

    let micros = |config: &str, chain: &str, pick: fn(&Times) -> &[f64]| {
        runs.samples(config, |printed| {
            printed.get(chain).into_iter().flat_map(pick).map(|ns| ns / 1e3).collect()
        })
    };
    let device = |config: &str, chain| micros(config, chain, |times| &times.device_ns);
    let host = |config: &str, chain| micros(config, chain, |times| &times.host_ns);
    let log = &mut session.log;
    for (chain, description) in CHAINS {
        log.line(format!("  {description}, in µs a dispatch"));
        for (Config { name, .. }, _) in &runs.0 {
            let cell = |own: Samples, plain: Samples| {
                let median = own.median();
                let spread = own.spread();
                format!("{median:7.3} {:+7.3} ({spread})", median - plain.median())
            };
            let device = cell(device(name, chain), device(PLAIN, chain));
            let host = cell(host(name, chain), host(PLAIN, chain));
            log.line(format!("    {name:10} device {device}  host {host}"));
        }
    }
    for name in runs.timed_by("shader", PLAIN).chain(runs.timed_by("timestamp", PLAIN)) {
        let by_shader = runs.timed_by("shader", PLAIN).any(|other| other == name);
        let figure = |what: &str, time: &dyn Fn(&str) -> Samples| {
            let figure = Figure::new(format!("{what}, {name} timing"), time(name).median(), "µs");
            figure.baseline(PLAIN, time(PLAIN).median()).peer(BARE, time(BARE).median())
        };
        for (chain, description) in CHAINS {
            let figure = figure(description, &|config| device(config, chain));
            log.figure(match chain {
                "tiny" if by_shader => figure.at_most_over(MAX_DEVICE_US, PLAIN),
                "tiny" => figure.at_most_times(MAX_OVER_BARE, BARE),
                _ => figure,
            });
        }
        let figure = figure("Host time, 1 workgroup with barriers", &|config| host(config, "tiny"));
        log.figure(if by_shader { figure.at_most_over(MAX_HOST_US, PLAIN) } else { figure });
    }
    runs.judge_memory(log);
    Ok(())
}
