//! `gpulap export`, as Perfetto's own reader and DuckDB see its files.

use std::fs;

use gpulap_synthetic::{Producer, START_NS, dispatch, process, reshaped, untimed};
use gpulap_trace::record::{Memory, MemoryAction, Operation, Process, Untimed};
use gpulap_trace::write::{Command, ShapeRef};
use serde_json::{Value, json};

use crate::names_in;
use crate::readers::Readers;
use crate::test_dir::TestDir;

/// `job.lap`: two ranks with the same pid, whose work overlaps in every way on two queues.
fn overlapping_job() -> TestDir {
    let dir = TestDir::new();
    let long = "T<".repeat(9000);
    let names: [&[u8]; 4] = [b"saxpy", b"</script> \"=\n\xff", long.as_bytes(), "行列".as_bytes()];
    let mut random = fastrand::Rng::with_seed(7);
    for (rank, host) in [(0, "north"), (1, "south")] {
        let rank = Some(rank);
        let command = vec![b"/opt/train".into()];
        let process = Process { rank, command, host: host.into(), ..process(41) };
        let mut producer = Producer::new(&dir.path("job.lap"), &process, &names);
        for submission in 0..20 {
            let at_ns = submission * 10_000;
            // The times are coarse, so that many start or end together and some take no time.
            let mut command = |_| {
                let kernel = random.u32(..4);
                let start_ns = at_ns + 100 * random.u64(..30);
                match random.u8(..10) {
                    0 => untimed(kernel, Untimed::NoRoom),
                    _ => dispatch(kernel, start_ns, start_ns + 100 * random.u64(..150)),
                }
            };
            producer.run(submission as u32 % 2, at_ns, &Vec::from_iter((0..100).map(&mut command)));
        }
        let path = producer.close();
        fs::rename(&path, path.with_file_name(format!("{host}.stream"))).unwrap();
    }
    dir
}

#[track_caller]
fn export(dir: &TestDir, arguments: &str) -> String {
    let ran = dir.gpulap(&format!("export {arguments}"));
    assert!(ran.status == 0 && ran.stdout.is_empty(), "{ran:?}");
    ran.stderr
}

/// Runs `gpulap report`, and returns the given fields of each row.
fn reported(dir: &TestDir, arguments: &str, rows: &str, fields: &[&str]) -> Value {
    let report = dir.gpulap(&format!("report {arguments} --format json")).json(0);
    let pick = |row: &Value| fields.iter().map(|&it| row.get(it).expect(it).clone()).collect();
    report[rows].as_array().unwrap().iter().map::<Value, _>(pick).collect()
}

/// Asserts that both have the same rows, in any order, and at least one.
#[track_caller]
fn assert_same_rows(read: &Value, reported: &Value) {
    let [read, reported] = [read, reported].map(|rows| {
        let mut rows: Vec<_> = rows.as_array().unwrap().iter().map(Value::to_string).collect();
        rows.sort();
        rows
    });
    assert_eq!((read.len(), read.is_empty()), (reported.len(), false));
    read.iter().zip(&reported).for_each(|(read, reported)| assert_eq!(read, reported));
}

#[test]
fn perfetto_reads_what_report_says_though_dispatches_overlap() {
    let Some(readers) = Readers::find() else { return };
    let dir = overlapping_job();
    export(&dir, "job.lap --to perfetto");
    let [kernels, dispatches, processes, flows, nested] = readers.perfetto(
        &dir.path("job.pftrace"),
        [
            "select name, count(*), sum(category = 'untimed'), sum(dur) from slice
             where category in ('dispatch', 'untimed') group by name",
            "select extract_arg(arg_set_id, 'debug.id'), extract_arg(arg_set_id, 'debug.submission'),
                    iif(category = 'untimed', null, ts), iif(category = 'untimed', null, dur)
             from slice where category in ('dispatch', 'untimed')",
            "select p.name, count(*) from slice s join process_track t on s.track_id = t.id
             join process p using (upid) where category in ('dispatch', 'untimed')
             group by upid order by 1",
            "select count(*) from flow
             join slice a on a.id = slice_out join process_track ta on ta.id = a.track_id
             join slice b on b.id = slice_in join process_track tb on tb.id = b.track_id
             where a.category = 'submit' and b.category = 'dispatch' and ta.upid = tb.upid and
               extract_arg(a.arg_set_id, 'debug.submission') =
               extract_arg(b.arg_set_id, 'debug.submission')",
            "select category, count(*) from slice where depth > 0 and category != 'untimed' group by 1",
        ],
    );
    let fields = ["name", "count", "untimed", "total_ns"];
    assert_same_rows(&kernels, &reported(&dir, "job.lap", "kernels", &fields));
    let fields = ["id", "submission", "start_ns", "duration_ns"];
    let executions = reported(&dir, "job.lap --view dispatches", "executions", &fields);
    assert_same_rows(&dispatches, &executions);
    let names = ["train (rank 0, pid 41 on north)", "train (rank 1, pid 41 on south)"];
    assert_eq!(processes, json!([[names[0], 2000], [names[1], 2000]]));
    assert_eq!((flows, nested), (json!([[40]]), json!([])));
}

#[test]
fn perfetto_gets_labels_transfers_memory_and_warnings() {
    let Some(readers) = Readers::find() else { return };
    let dir = TestDir::new();
    let mut producer = Producer::new(&dir.path("a.lap"), &process(1), &["blur"]);
    let changes = [(1, 1, 4096), (2, 2, 100), (3, 1, 0)];
    for (at_ns, allocation, bytes) in changes {
        let action = if bytes > 0 { MemoryAction::Allocate } else { MemoryAction::Free }.into();
        let at_ns = START_NS + at_ns;
        let rest = Memory { device_local: true, ..Memory::default() };
        producer.encoder.host(&Memory { at_ns, action, allocation, bytes, ..rest });
    }
    producer.encoder.open_label(0, b"frame");
    let submission = producer.submit(0, 10, &[0]);
    let mut batch = producer.encoder.submission(submission);
    for (label, start_ns) in [("left", 100), ("right", 150)] {
        batch.open_label(label.as_bytes());
        batch.command(&dispatch(0, start_ns, start_ns + 100));
        batch.close_label();
    }
    drop(batch);
    let shape = ShapeRef::Transfer { operation: Operation::Copy, bytes: 64 };
    producer.run(0, 1000, &[Command { shape, ..dispatch(0, 1100, 1200) }]);
    producer.abandon();

    assert!(export(&dir, "a.lap -o a.pftrace").contains("incomplete"));
    let [slices, grids, memory, warnings] = readers.perfetto(
        &dir.path("a.pftrace"),
        [
            "select t.name, s.name, ts, dur, extract_arg(s.arg_set_id, 'debug.bytes')
             from slice s join track t on t.id = track_id where category != 'warning' order by 1, 3",
            "select distinct string_value from args where key = 'debug.groups'",
            "select name, unit, ts, cast(value as int) from counter
             join counter_track t on t.id = track_id order by ts",
            "select count(*) from slice where category = 'warning' and name glob '*incomplete*'",
        ],
    );
    let expected = json!([
        ["Host submits", "submit", 10, 900, null],
        ["Host submits", "submit", 1000, 900, null],
        ["Labels 1", "frame", 100, 1100, null],
        ["Labels 2", "left", 100, 100, null],
        ["Labels 2", "right", 150, 100, null],
        ["Work", "blur", 100, 100, null],
        ["Work", "blur", 150, 100, null],
        ["Work", "copy", 1100, 100, 64],
    ]);
    assert_eq!(slices, expected);
    let level =
        |at_ns: u64, bytes: u64| json!(["Memory in heap 0 (device)", "bytes", at_ns, bytes]);
    assert_eq!(memory, json!([level(1, 4096), level(2, 4196), level(3, 100)]));
    assert_eq!((grids, warnings), (json!([["8x2x1"]]), json!([[1]])));
}

#[test]
fn perfetto_keeps_names_when_constants_never_repeat() {
    const DISPATCHES: u64 = 4200;
    let Some(readers) = Readers::find() else { return };
    let dir = TestDir::new();
    let mut producer = Producer::new(&dir.path("a.lap"), &process(1), &["step"]);
    // Together, the constants are more text than the exporter interns.
    for step in 0..DISPATCHES {
        let constants = &step.to_be_bytes().repeat(512);
        producer.run(0, step, &[reshaped(dispatch(0, step * 10, step * 10 + 5), None, constants)]);
    }
    producer.close();
    export(&dir, "a.lap --to perfetto");
    let query = "select name, count(*) from slice
        where extract_arg(arg_set_id, 'debug.push_constants') glob printf('%016x*', ts / 10) group by 1";
    let [steps] = readers.perfetto(&dir.path("a.pftrace"), [query]);
    assert_eq!(steps, json!([["step", DISPATCHES]]));
}

#[test]
fn duckdb_reads_what_report_says() {
    let Some(readers) = Readers::find() else { return };
    let dir = overlapping_job();
    export(&dir, "job.lap --to parquet");
    let fields = "host, pid, device, queue, kernel, id, start_ns, duration_ns, groups_x, groups_y, \
        groups_z, indirect, workgroup_x, workgroup_y, workgroup_z, push_constants, timing, \
        untimed_reason, repeats, sampled, after_barrier, invocations, submission, submitted_ns, label";
    let [dispatches, kernels, places, types, complete] = readers.duckdb(
        dir.as_ref(),
        [
            &format!("select {fields} from 'job.parquet'"),
            "select kernel, count(*), sum(duration_ns), floor(median(duration_ns))::bigint
             from 'job.parquet' group by 1",
            "select recording, host, rank, device_name, epoch_us(min(time))
             from 'job.parquet' group by all order by rank",
            "select distinct column_type from (describe 'job.parquet') order by 1",
            "select decode(value) like '%\"complete\":true%' from parquet_kv_metadata('job.parquet')
             where decode(key) = 'gpulap.summary'",
        ],
    );
    let fields: Vec<_> = fields.split(", ").collect();
    let executions = reported(&dir, "job.lap --view dispatches", "executions", &fields);
    assert_same_rows(&dispatches, &executions);
    let fields = ["name", "count", "total_ns", "median_ns"];
    assert_same_rows(&kernels, &reported(&dir, "job.lap", "kernels", &fields));
    let start_us = process(1).opened_unix_ns / 1000;
    let place = |host, rank| json!(["job.lap", host, rank, "Made-up GPU", start_us]);
    assert_eq!(places, json!([place("north", 0), place("south", 1)]));
    assert_eq!(types, json!([["BIGINT"], ["BOOLEAN"], ["TIMESTAMP WITH TIME ZONE"], ["VARCHAR"]]));
    assert_eq!(complete, json!([[true]]));
}

#[test]
fn the_manuals_query_covers_long_cut_and_empty_recordings() {
    let Some(readers) = Readers::find() else { return };
    // This is more dispatches than one Parquet row group holds.
    let dir = TestDir::with_recording(140_000);
    Producer::bare(&dir.path("empty.lap"), &process(2)).close();
    export(&dir, "made.lap -o whole.parquet");
    export(&dir, "made.lap -o cut.parquet --from 1us --until 2us");
    export(&dir, "empty.lap -o empty.parquet");
    let manual = include_str!("../../../../docs/export.md");
    let query = manual.split("```sql\n").find(|block| block.contains("*.parquet")).unwrap();
    let [rows] = readers.duckdb(dir.as_ref(), [query.split("```").next().unwrap()]);
    assert_eq!(rows, json!([["saxpy", "made.lap", 140_100, 8.0, 1.1208]]));
}

#[test]
fn a_file_is_replaced_only_on_request() {
    let dir = TestDir::with_recording(3).with("made.parquet", "mine");
    let refusal = |flags, words| {
        dir.gpulap(&format!("export made.lap {flags}")).assert_refusal(2, words);
    };
    refusal("-o made.parquet", "pass --force");
    refusal("-o made.txt", "which format?");
    refusal("--to parquet -o made.lap --force", "is a folder");
    refusal("--to parquet -o made.lap/1.stream --force", "is part of the recording");
    refusal("-o missing/a.pftrace", "cannot write to missing");
    refusal("missing.lap -o made.parquet --force", "cannot read the recording");
    assert!(export(&dir, "made.lap --to parquet").contains("wrote made-2.parquet"));
    assert_eq!(dir.read("made.parquet"), b"mine");

    export(&dir, "made.lap -o made.parquet --force");
    assert!(dir.read("made.parquet").starts_with(b"PAR1"));
    assert_eq!(names_in(&dir), ["made-2.parquet", "made.lap", "made.parquet"]);
}
