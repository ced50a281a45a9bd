//! What the runtime costs, beside raw Vulkan, wgpu and IREE.

use std::process::Command;

use anyhow::{Context, Result};
use gpulap_tools::peers::{self, IREE_DISPATCHES};
use serde::Deserialize;
use serde_json::Value;

use super::session::Session;
use super::ways::{Printed, Ways, parse};

const MOST_RECORDING_OVER_RAW: f64 = 1.15;
const MOST_RESUBMIT_US: f64 = 0.1;
const MOST_RERUN_OVER_RAW: f64 = 1.05;
const MOST_ROUND_TRIP_EXTRA_US: f64 = 2.0;
const MOST_POOL_US: f64 = 1.0;
/// That is 90% of its rate.
const MOST_UPLOAD_OVER_RAW: f64 = 1.111;

pub fn run(session: &mut Session) -> Result<()> {
    let (dispatches, repeats, upload_bytes) = match session.software {
        true => (200, 8, 1 << 25),
        false => (2000, 40, 1 << 30),
    };
    let (wgpu, iree) = (peers::wgpu(&session.products)?, peers::iree(&session.cache)?);
    let title =
        format!("The runtime, in µs: chains of {dispatches}, uploads of {upload_bytes} bytes");
    session.log.heading(&title);

    let mut all = Ways::default();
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
    let figure = |what, way| all.figure(what, way);
    let record = figure("record", "gpulap").at_most_times(MOST_RECORDING_OVER_RAW, "raw");
    log.figure(record.at_most_times(1.0, "wgpu"));
    log.figure(figure("record and run", "gpulap"));
    for way in ["gpulap", "gpulap, new addresses"] {
        log.figure(figure("submit again", way).at_most(MOST_RESUBMIT_US));
        log.figure(figure("run again", way).at_most_times(MOST_RERUN_OVER_RAW, "raw"));
    }
    for what in ["round trip", "one-shot round trip"] {
        // The two take turns, and a wait's length drifts by more than they differ.
        let both = all.samples(what, "gpulap").zip(all.samples(what, "raw"));
        let extra = both.map_or(f64::NAN, |(ours, raw)| ours.less(raw).median());
        log.figure(figure(what, "gpulap").with_extra(extra, MOST_ROUND_TRIP_EXTRA_US, "raw"));
    }
    log.figure(figure("allocate and free", "gpulap").at_most(MOST_POOL_US));
    for way in ["gpulap", "gpulap, from a slice"] {
        log.figure(figure("upload", way).at_most_times(MOST_UPLOAD_OVER_RAW, "raw"));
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
        /// In nanoseconds, as asked for.
        real_time: f64,
    }

    let Report { benchmarks } = serde_json::from_value(printed).context("IREE's output is odd")?;
    let runs = benchmarks.iter().filter(|it| it.run_type == "iteration");
    let each = runs.map(|it| it.real_time / f64::from(IREE_DISPATCHES)).collect();
    Ok([("record and run".into(), [("IREE".into(), each)].into())].into())
}
