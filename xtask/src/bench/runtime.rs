//! What the runtime costs, beside raw Vulkan, wgpu and IREE.

use std::collections::BTreeMap;
use std::process::Command;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::Value;

use super::samples::Samples;
use super::session::Session;
use crate::peers::{self, IREE_DISPATCHES};

const MOST_RECORDING_OVER_RAW: f64 = 1.15;
const MOST_RESUBMIT_US: f64 = 0.1;
const MOST_RERUN_OVER_RAW: f64 = 1.05;
const MOST_ROUND_TRIP_EXTRA_US: f64 = 2.0;
const MOST_POOL_US: f64 = 1.0;
/// That is 90% of its rate.
const MOST_UPLOAD_OVER_RAW: f64 = 1.111;

/// Nanoseconds, by measurement and then by way.
type Printed = BTreeMap<String, BTreeMap<String, Vec<f64>>>;

pub fn run(session: &mut Session) -> Result<()> {
    let (dispatches, repeats, upload_bytes) = match session.software {
        true => (200, 8, 1 << 25),
        false => (2000, 40, 1 << 30),
    };
    let (wgpu, iree) = (peers::wgpu(&session.products)?, peers::iree(&session.cache)?);
    let title =
        format!("The runtime, in µs: chains of {dispatches}, uploads of {upload_bytes} bytes");
    session.log.heading(&title);

    let mut all = BTreeMap::<(String, String), Samples>::new();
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
            for (what, ways) in
                printed.inspect_err(|it| session.log.failure(program, it)).unwrap_or_default()
            {
                for (way, nanoseconds) in ways {
                    let micros = nanoseconds.iter().map(|ns| ns / 1e3).collect();
                    all.entry((what.clone(), way)).or_default().0.push(micros);
                }
            }
        }
    }

    let log = &mut session.log;
    for ((what, way), samples) in &all {
        log.line(format!(
            "    {what:20} {way:22} {:10.3} ({})",
            samples.median(),
            samples.spread()
        ));
    }
    let median = |what: &str, way: &str| {
        all.get(&(what.into(), way.into())).map_or(f64::NAN, Samples::median)
    };
    let ratio = |what, way, baseline| median(what, way) / median(what, baseline);
    log.target(
        "record, against raw",
        ratio("record", "gpulap", "raw"),
        MOST_RECORDING_OVER_RAW,
        "times",
    );
    log.target("record, against wgpu", ratio("record", "gpulap", "wgpu"), 1.0, "times");
    for way in ["gpulap", "gpulap, new addresses"] {
        log.target(
            &format!("submit again, {way}"),
            median("submit again", way),
            MOST_RESUBMIT_US,
            "µs",
        );
        let against_raw = ratio("run again", way, "raw");
        log.target(
            &format!("run again, {way}, against raw"),
            against_raw,
            MOST_RERUN_OVER_RAW,
            "times",
        );
    }
    for what in ["round trip", "one-shot round trip"] {
        // The two take turns, and a wait's length drifts by more than they differ.
        let [ours, raw] = ["gpulap", "raw"].map(|way| all.get(&(what.into(), way.into())));
        let extra = ours.zip(raw).map_or(f64::NAN, |(ours, raw)| ours.less(raw).median());
        log.target(&format!("{what}, over raw"), extra, MOST_ROUND_TRIP_EXTRA_US, "µs");
    }
    log.target("allocate and free", median("allocate and free", "gpulap"), MOST_POOL_US, "µs");
    for way in ["gpulap", "gpulap, from a slice"] {
        let what = format!("upload, {way}, against a bare copy");
        log.target(&what, ratio("upload", way, "raw"), MOST_UPLOAD_OVER_RAW, "times");
    }
    Ok(())
}

fn parse(printed: Value) -> Result<Printed> {
    serde_json::from_value(printed).context("the program's output is odd")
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
