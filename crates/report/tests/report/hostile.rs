//! Recordings with right checksums and wrong everything else.

use std::path::Path;

use clap::ValueEnum;
use gpulap_report::{Format, Request, Screen, View};
use gpulap_synthetic::{Producer, START_NS, kernel, process};
use gpulap_trace::frame::{BlockHeader, STREAM_HEADER_BYTES};
use gpulap_trace::record::{
    ClockSource, CodeFile, Dropped, Flags, Frame, Memory, Operation, Overhead, Pause, Process,
    Stack, Submit, Wait,
};
use gpulap_trace::write::{Command, DispatchShape, ShapeRef, Submission};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use crate::{json, view, written};

/// Enough numbers for any one record.
type Numbers = [u64; 6];

fn number() -> impl Strategy<Value = u64> {
    let extremes = select(&[1 << 36, 1 << 59, (1 << 63) - 1, 1 << 63, u64::MAX][..]);
    prop_oneof![0..3_u64, 0..70_u64, START_NS..START_NS + 9000, extremes, any::<u64>()]
}

fn tick_ns() -> impl Strategy<Value = f64> {
    prop_oneof![Just(1.0), select(&[f64::NAN, f64::INFINITY, -1.0, 1e-6, 1e9][..]), any::<f64>()]
}

fn records() -> impl Strategy<Value = Vec<(u8, Numbers)>> {
    vec((0..26_u8, prop::array::uniform6(number())), 0..90)
}

/// Returns how many dispatches it added.
fn add(producer: &mut Producer, kind: u8, [a, b, c, d, e, f]: Numbers) -> u64 {
    let (queue, encoder) = (a as u32 % 3, &mut producer.encoder);
    match kind {
        0 => producer.sample(ClockSource::Command, a, b as u32, [c, d]),
        1 => producer.sample(ClockSource::Driver, a, b as u32, [c, d]),
        2 | 3 => producer.shader_sample(a, [b, c], d as u32, e),
        4 => encoder.catalog(&Dropped { dispatches: a, blocks: b }),
        5 => {
            let [shader_ns, timestamp_ns, harvest_ns, barrier_ns] =
                [a as f64, f64::from_bits(b), -(c as f64), d as f64];
            encoder.catalog(&Overhead {
                device: 0,
                shader_ns,
                timestamp_ns,
                harvest_ns,
                barrier_ns,
            });
        }
        6 => encoder.host(&Submit {
            queue,
            submission: b,
            at_ns: c,
            call_ns: d,
            probe_ns: e,
            command_buffers: 1,
            dispatches: f,
            kernels: vec![f as u32],
        }),
        7 => {
            let (action, allocation) = ((a % 5) as i32, b % 3);
            encoder.host(&Memory { action, allocation, bytes: c, at_ns: d, ..Memory::default() });
        }
        8 => encoder.open_label(queue, &b.to_le_bytes()),
        16 => {
            let paths =
                ["", "/", "/dev/zero", "a/site-packages/", "\u{1b}[2J;\n行/é.py", "<string>"];
            let path = paths[b as usize % paths.len()].into();
            encoder.catalog(&CodeFile { index: queue, path, build_id: vec![1; c as usize % 3] });
        }
        17 | 18 => encoder.catalog(&Frame {
            index: queue,
            file: b as u32 % 3,
            function: ["", "(>(", "=\u{1b}[2J"][c as usize % 3].into(),
            line: d as u32,
            address: (kind == 18).then_some(e),
        }),
        19 | 20 => {
            let index = a as u32 % 4;
            encoder.catalog(&Stack { index, caller: b as u32 % index.max(2), frame: c as u32 % 3 });
        }
        21 => encoder.catalog(&Pause { at_ns: a, ends: b % 2 == 1 }),
        22 | 23 => encoder.host(&Wait {
            at_ns: a,
            duration_ns: b,
            reason: (c % 7) as i32 - 1,
            function: "\u{1b}[2J".repeat(d as usize % 3),
            stack: e as u32 % 4,
        }),
        _ => {
            let (unfinished, span_ticks) = (kind == 9, (kind == 10).then_some([e, f]));
            let submission = Submission {
                queue,
                number: b,
                submitted_ns: c,
                collected_ns: d,
                unfinished,
                span_ticks,
            };
            let mut batch = encoder.submission(submission);
            let (kernel, constants) = (b as u32 % 3, &f.to_le_bytes()[..7]);
            let dispatch = ShapeRef::Dispatch(DispatchShape {
                indirect: false,
                constants,
                ..DispatchShape::new(kernel, None)
            });
            let copy = ShapeRef::Transfer { operation: Operation::Copy, bytes: f };
            for (shape, bits, ticks) in
                [(dispatch, a, [c, d]), (copy, 16, [d, e]), (dispatch, 40, [e, f])]
            {
                let flags = Flags::from_bits(bits as u32);
                let stack = ticks[0] as u32 % 4;
                batch.command(&Command { shape, flags, ticks, invocations: Some(f), stack });
            }
            return 2;
        }
    }
    0
}

fn write_every_report(folder: &Path) {
    for &view in View::value_variants() {
        let request = Request { view, split: true, ..Request::default() };
        let screen = Screen { width: Some(7), is_terminal: true };
        assert!(!written(folder, &request, Format::Table, screen).contains('\u{1b}'));
        assert_eq!(json(folder, &request)["schema"], 1);
    }
}

/// Puts right the checksums of a stream whose payloads have been changed.
fn reseal(original: &[u8], changed: &mut [u8]) {
    changed[..STREAM_HEADER_BYTES].copy_from_slice(&original[..STREAM_HEADER_BYTES]);
    let mut at = STREAM_HEADER_BYTES;
    while let Some(header) = original[at..].first_chunk().and_then(BlockHeader::decode) {
        let (stored, rest) = changed[at..].split_at_mut(BlockHeader::BYTES);
        let payload = &rest[..header.payload_bytes as usize];
        stored.copy_from_slice(&BlockHeader::encode(header.channel.unwrap(), payload));
        at += BlockHeader::BYTES + payload.len();
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 96,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn absurd_values_lose_no_dispatch(
        opened_ns in number(),
        tick_ns in tick_ns(),
        bits in select(&[0, 1, 36, 64, 64, u32::MAX][..]),
        records in records(),
    ) {
        let folder = tempfile::tempdir().unwrap();
        let mut producer = Producer::bare(folder.path(), &Process { opened_ns, ..process(1) });
        producer.device(tick_ns, bits);
        producer.encoder.catalog(&kernel(0, "known"));
        let added: u64 = records.into_iter().map(|(kind, numbers)| add(&mut producer, kind, numbers)).sum();
        producer.close();

        write_every_report(folder.path());
        let report = json(&folder, &Request::default());
        prop_assert_eq!(report["dispatches"].as_u64(), Some(added));
        let stacks = json(&folder, &view(View::Stacks))["stacks"].take();
        let kernels = stacks.as_array().unwrap().iter().filter(|row| row["transfer"] == false);
        prop_assert_eq!(kernels.map(|row| row["count"].as_u64().unwrap()).sum::<u64>(), added);
        prop_assert!(report["busy_ns"].as_u64() <= report["span_ns"].as_u64());
    }

    #[test]
    fn scrambled_payloads_still_give_reports(
        records in records(),
        changes in vec(any::<(Index, u8)>(), 1..6),
    ) {
        let folder = tempfile::tempdir().unwrap();
        let mut producer = Producer::new(folder.path(), &process(1), &["a", "b"]);
        for (kind, numbers) in records {
            add(&mut producer, kind, numbers);
        }
        let path = producer.close();
        let original = std::fs::read(&path).unwrap();
        let mut changed = original.clone();
        changes.into_iter().for_each(|(at, byte)| *at.get_mut(&mut changed) = byte);
        reseal(&original, &mut changed);
        std::fs::write(path, changed).unwrap();
        write_every_report(folder.path());
    }
}
