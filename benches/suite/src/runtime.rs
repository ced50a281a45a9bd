//! What the runtime costs, against raw Vulkan, wgpu and IREE.

use std::process::Command;

use anyhow::{Context, Result};
use gpulap_tools::peers::{self, IREE_DISPATCHES};
use serde::Deserialize;
use serde_json::Value;

use super::session::Session;
use super::timings::{Printed, Timings, parse};

const MAX_RECORDING_OVER_RAW: f64 = 1.15;
const MAX_RESUBMIT_US: f64 = 0.1;
const MAX_RERUN_OVER_RAW: f64 = 1.05;
const MAX_ROUND_TRIP_EXTRA_US: f64 = 2.0;
const MAX_POOL_US: f64 = 1.0;
/// This multiple of the time is 90% of the raw transfer rate.
const MAX_UPLOAD_OVER_RAW: f64 = 1.111;

pub fn run(session: &mut Session) -> Result<()> {
    let (dispatches, repeats, upload_bytes) =
        if session.software { (200, 8, 1 << 25) } else { (2000, 40, 1 << 30) };
    let wgpu = peers::wgpu(&session.products)?;
    let iree = peers::iree(&session.cache)?;
    let title =
        format!("The runtime, in µs: chains of {dispatches}, uploads of {upload_bytes} bytes");
    session.log.heading(&title);

    let mut all = Timings::default();
    for _ in 0..session.rounds {
        let mut ours = session.products.command("gpulap-runtime-bench");
        ours.args([format!("--dispatches={dispatches}"), format!("--repeats={repeats}")]);
        ours.arg(format!("--upload-bytes={upload_bytes}"));
        let mut peer = Command::new(&wgpu);
        peer.args([dispatches, repeats].map(|number| number.to_string()));
        let printed = [
            ("gpulap", session.run_alone(&title, &mut ours).and_then(parse)),
            ("wgpu", session.run_alone(&title, &mut peer).and_then(parse)),
            ("IREE", session.run_alone(&title, &mut iree.command()).and_then(parse_iree)),
        ];
        for (program, printed) in printed {
            printed.map_or_else(|it| session.log.failure(program, &it), |it| all.add(it));
        }
    }

    let log = &mut session.log;
    all.show(log);
    let figure = |what, variant| all.figure(what, variant);
    let record = figure("record", "gpulap").at_most_times(MAX_RECORDING_OVER_RAW, "raw");
    log.figure(record.at_most_times(1.0, "wgpu"));
    log.figure(figure("record and run", "gpulap"));
    for variant in ["gpulap", "gpulap, new addresses"] {
        log.figure(figure("submit again", variant).at_most(MAX_RESUBMIT_US));
        log.figure(figure("run again", variant).at_most_times(MAX_RERUN_OVER_RAW, "raw"));
    }
    for what in ["round trip", "one-shot round trip"] {
        // Subtract samples in pairs, since a wait's length drifts by more than the two differ.
        let both = all.samples(what, "gpulap").zip(all.samples(what, "raw"));
        let extra = both.map_or(f64::NAN, |(ours, raw)| ours.less(raw).median());
        log.figure(figure(what, "gpulap").with_extra(extra, MAX_ROUND_TRIP_EXTRA_US, "raw"));
    }
    log.figure(figure("allocate and free", "gpulap").at_most(MAX_POOL_US));
    for variant in ["gpulap", "gpulap, from a slice"] {
        log.figure(figure("upload", variant).at_most_times(MAX_UPLOAD_OVER_RAW, "raw"));
    }
    Ok(())
}

fn parse_iree(printed: Value) -> Result<Printed> {
    #[derive(Deserialize)]
    struct Report {
        benchmarks: Vec<Repetition>,
    }
    #[derive(Deserialize)]
    struct Repetition {
        run_type: String,
        /// The time in nanoseconds, the unit that the command line requests.
        real_time: f64,
    }

    let Report { benchmarks } =
        serde_json::from_value(printed).context("cannot parse IREE's output")?;
    let runs = benchmarks.iter().filter(|it| it.run_type == "iteration");
    let each = runs.map(|it| it.real_time / f64::from(IREE_DISPATCHES)).collect();
    Ok([("record and run".into(), [("IREE".into(), each)].into())].into())
}
