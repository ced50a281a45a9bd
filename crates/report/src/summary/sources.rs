//! The processes and devices that a report is about.

use gpulap_trace::clock::Placement;
use gpulap_trace::read::{Ending, Findings, Recording, Stream, Window};
use serde::Serialize;

#[derive(Debug, Serialize)]
pub(super) struct Process {
    pid: u32,
    host: String,
    rank: Option<u32>,
    job_size: Option<u32>,
    command: Vec<String>,
    producer: String,
    start_ns: i64,
    start_unix_ns: u64,
    pub(super) recorded_from_ns: Option<i64>,
    pub(super) recorded_until_ns: Option<i64>,
    pauses: Vec<Pause>,
    data: Vec<String>,
    sample: u32,
    kernel_filter: Option<String>,
    closed: bool,
    running: bool,
}

#[derive(Debug, Serialize)]
struct Pause {
    from_ns: Option<i64>,
    until_ns: Option<i64>,
}

impl Process {
    pub(super) fn of(stream: &Stream) -> Self {
        let process = &stream.process;
        let pause = |&Window { from_ns, until_ns }: &Window| Pause { from_ns, until_ns };
        Self {
            pid: process.pid,
            host: process.host.clone(),
            rank: process.rank,
            job_size: Some(process.job_size).filter(|&size| size > 0),
            command: process
                .command
                .iter()
                .map(|word| String::from_utf8_lossy(word).into())
                .collect(),
            producer: process.producer.clone(),
            start_ns: stream.epoch.rebase(process.opened_ns),
            start_unix_ns: process.opened_unix_ns,
            recorded_from_ns: process.recorded_from_ns.map(|ns| stream.epoch.rebase(ns)),
            recorded_until_ns: process.recorded_until_ns.map(|ns| stream.epoch.rebase(ns)),
            pauses: stream.pauses.iter().map(pause).collect(),
            data: stream.families().iter().map(|family| family.to_string()).collect(),
            sample: process.sample.max(1),
            kernel_filter: Some(process.kernel_filter.clone()).filter(|glob| !glob.is_empty()),
            closed: matches!(stream.ending, Ending::Closed),
            running: matches!(stream.ending, Ending::Growing { .. }),
        }
    }
}

#[derive(Debug, Serialize)]
pub(super) struct Device {
    pid: u32,
    device: u32,
    api: String,
    pub(super) name: String,
    driver: String,
    pub(super) software: bool,
    clock: &'static str,
    pub(super) lost: bool,
}

impl Device {
    pub(super) fn of(recording: &Recording, position: usize, findings: &Findings) -> Self {
        let entry = &recording.devices[position];
        Self {
            pid: recording.streams[entry.stream].process.pid,
            device: entry.record.index,
            api: entry.record.api.clone(),
            name: entry.record.name.clone(),
            driver: entry.record.driver.clone(),
            software: entry.record.software,
            clock: match entry.clock.placement {
                _ if findings.overruled(position) => "disagreeing",
                Placement::Calibrated => "calibrated",
                Placement::Bracketed => "approximate",
                Placement::Disagreeing { .. } => "disagreeing",
                Placement::Anchored => "uncalibrated",
            },
            lost: entry.lost,
        }
    }
}
