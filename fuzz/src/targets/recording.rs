//! Recordings, through every view and export. Checksums are recomputed after each mutation.
//!
//! An input's first byte picks the output, and its second the options.

use std::path::Path;
use std::time::Duration;
use std::{fs, io};

use clap::ValueEnum;
use gpulap_report::diff::{self, Diff};
use gpulap_report::export::{folded, parquet, perfetto, pprof};
use gpulap_report::{Format, Leaderboard, Request, Screen, Typical, View, page};
use gpulap_synthetic::{
    Producer, START_NS, dispatch, from_stack, kernel, rank, raw_dispatch, untimed,
};
use gpulap_trace::frame::{BlockHeader, Channel, STREAM_HEADER_BYTES, stream_header};
use gpulap_trace::read::{Follower, Recording, Window};
use gpulap_trace::record::{
    Clock, ClockSource, Counters, DeviceLost, Dropped, Kernel, Memory, Operation, Overhead, Rename,
    Statistic, Untimed, WaitReason,
};
use gpulap_trace::write::{Command, ShapeRef};

use super::parts;

/// A part's tag is a position here, or one of the next three.
const CHANNELS: [Channel; 4] =
    [Channel::Catalog, Channel::Host, Channel::Queue(0), Channel::Queue(1)];
const UNFRAMED: u8 = 4;
const NEXT_STREAM: u8 = 5;
const SYMBOLS: u8 = 6;

const SAVED_SYMBOLS: &str = r#"{"files": [{"path": "/missing/libd.so", "build_id": "0102",
    "addresses": [{"address": 64, "frames": [{"function": "f", "file": "d.c", "line": 9}]}]}]}"#;

const SCREEN: Screen = Screen { width: Some(60), is_terminal: true };

/// The outputs besides the views.
const OTHERS: [fn(Recording, &Path); 7] = [
    |recording, _| _ = page::write(recording, "title", &mut io::sink()).unwrap(),
    |recording, _| _ = perfetto::write(&recording, &mut io::sink()).unwrap(),
    |recording, _| _ = parquet::write(&recording, &mut io::sink()).unwrap(),
    |recording, _| _ = folded::write(&recording, &mut io::sink()).unwrap(),
    |recording, _| _ = pprof::write(&recording, &mut io::sink()).unwrap(),
    compare,
    live_table_and_hints,
];

pub fn seeds() -> Vec<Vec<u8>> {
    let mut blocks = blocks_of(&stream(0));
    blocks.extend([(SYMBOLS, SAVED_SYMBOLS.into()), (NEXT_STREAM, Vec::new())]);
    blocks.extend(blocks_of(&stream(1)));
    let outputs = 0..(View::value_variants().len() + OTHERS.len()) as u8;
    outputs
        .map(|output| [vec![output, output.wrapping_mul(37)], parts::join(blocks.clone())].concat())
        .collect()
}

/// A stream with every kind of record.
fn stream(number: u32) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let mut producer = Producer::new(folder.path(), &rank(number), &["a", "_Z1bIfEvPT_"]);
    let figure = |name: &str| vec![Statistic { name: name.into(), value: 32.0 }];
    producer.sample(ClockSource::Driver, START_NS, 36, [START_NS, START_NS + 9]);
    let encoder = &mut producer.encoder;
    encoder.catalog(&Kernel { statistics: figure("Register Count"), ..kernel(2, "c") });
    encoder.catalog(&Counters { id: 1 << 32, values: figure("dram__bytes.sum") });
    encoder.catalog(&Rename { kernel: 1, name: "d".into(), at_ns: START_NS + 1500 });
    let shader_ns = 1.0;
    let timestamp_ns = 2.0;
    let harvest_ns = 3.0;
    let barrier_ns = 4.0;
    encoder.catalog(&Overhead { device: 0, shader_ns, timestamp_ns, harvest_ns, barrier_ns });
    for action in [0, 2, 1] {
        let at_ns = START_NS + 5;
        encoder.host(&Memory { action, allocation: 1, bytes: 64, at_ns, ..Memory::default() });
    }
    encoder.open_label(0, b"frame");
    let python = producer.stack(&[("main", "a.py", 3), ("run", "/site-packages/b/c.py", 7)]);
    let native = producer.native_stack(python, b"/missing/libd.so", &[1, 2], 0x40);
    producer.pause(2800, Some(2900));
    for at in [0, 1000, 2000] {
        producer.wait(WaitReason::Synchronize, "wait", native, [at + 50, at + 750]);
        let shape = ShapeRef::Transfer { operation: Operation::Copy, bytes: 64 };
        let ticks = [START_NS + at + 600, START_NS + at + 700];
        let copy = Command { shape, ..raw_dispatch(0, Ok(Clock::Timestamp), ticks) };
        let counted =
            Command { invocations: Some(7), stack: native, ..dispatch(1, at + 150, at + 500) };
        let first = from_stack(python, dispatch(0, at + 100, at + 200));
        producer.run(0, at, &[first, counted, copy, untimed(2, Untimed::NotSampled)]);
    }
    producer.flush();
    producer.run(1, 3000, &[dispatch(2, 3100, 3200)]);
    producer.submit(0, 4000, &[0]);
    producer.encoder.catalog(&Dropped { dispatches: 1, blocks: 1 });
    producer.encoder.catalog(&DeviceLost { device: 0, at_ns: START_NS + 5000 });
    fs::read(producer.close()).unwrap()
}

fn blocks_of(stream: &[u8]) -> Vec<(u8, Vec<u8>)> {
    let mut rest = &stream[STREAM_HEADER_BYTES..];
    let mut blocks = Vec::new();
    while let Some(header) = rest.first_chunk().and_then(BlockHeader::decode) {
        let payload;
        (payload, rest) = rest[BlockHeader::BYTES..].split_at(header.payload_bytes as usize);
        let tag = CHANNELS.iter().position(|&channel| header.channel == Some(channel)).unwrap();
        blocks.push((tag as u8, payload.into()));
    }
    blocks
}

fn write_streams(input: &[u8], folder: &Path) {
    let mut streams = vec![stream_header().to_vec()];
    for (tag, part) in parts::split(input) {
        let stream = streams.last_mut().unwrap();
        match tag {
            UNFRAMED => stream.extend(part),
            SYMBOLS => fs::write(folder.join("0123456789abcdef.symbols"), part).unwrap(),
            NEXT_STREAM => streams.push(stream_header().into()),
            _ => {
                stream
                    .extend(BlockHeader::encode(CHANNELS[usize::from(tag) % CHANNELS.len()], part));
                stream.extend(part);
            }
        }
    }
    for (number, stream) in streams.iter().enumerate().take(4) {
        fs::write(folder.join(format!("{number}.stream")), stream).unwrap();
    }
}

pub fn check(input: &[u8]) -> Option<()> {
    let (&[output, options], input) = input.split_first_chunk()?;
    let folder = tempfile::tempdir().unwrap();
    write_streams(input, folder.path());
    let is_on = |bit: u8| options >> bit & 1 == 1;
    let window = Window { from_ns: is_on(0).then_some(900), until_ns: is_on(1).then_some(3150) };
    let recording = Recording::open(&[&folder]).ok()?.cut(window);

    let views = View::value_variants();
    let output = usize::from(output) % (views.len() + OTHERS.len());
    let Some(&view) = views.get(output) else {
        OTHERS[output - views.len()](recording, folder.path());
        return Some(());
    };
    let formats = Format::value_variants();
    let format = formats[usize::from(options >> 4) % formats.len()];
    let split = is_on(2);
    let top = is_on(3).then_some(2);
    let request = Request { view, format, split, top, all_frames: split, ..Request::default() };
    let mut out = Vec::new();
    gpulap_report::write(&recording, &request, SCREEN, &mut out).unwrap();
    if format == Format::Json {
        let report: serde_json::Value = serde_json::from_slice(&out).unwrap();
        let number = |field: &str| report[field].as_u64().unwrap();
        assert!(number("untimed") <= number("dispatches"));
        assert!(number("busy_ns") <= number("span_ns"));
    }
    Some(())
}

/// Diffs the whole recording against its part.
fn compare(recording: Recording, folder: &Path) {
    let sides = [Recording::open(&[folder]).unwrap(), recording];
    for &by in diff::By::value_variants() {
        let request = diff::Request { by, kernel: None, fail_above_percent: Some(5.0) };
        let diff = Diff::of(&sides[..1], &sides[1..], &request).unwrap();
        for &format in diff::Format::value_variants() {
            diff.write(format, SCREEN, &mut io::sink()).unwrap();
        }
        diff.page("title".into()).write(&mut io::sink()).unwrap();
    }
}

/// Produces the live table and the hints that `record` prints.
fn live_table_and_hints(recording: Recording, folder: &Path) {
    let mut board = Leaderboard::default();
    board.add(&recording);
    board.add(&Follower::from_now(folder).news());
    board.write(Duration::from_secs(1), 10, SCREEN, &mut io::sink()).unwrap();
    for kernel in 0..recording.kernels.len().min(4) {
        Typical::of(&recording, kernel).map(|typical| typical.command(&["program"]));
    }
}
