//! Call stacks in what `export` writes, as other people's readers see them.

use std::path::Path;

use gpulap_synthetic::{Producer, dispatch, from_stack, process};
use gpulap_trace::record::{Operation, WaitReason};
use gpulap_trace::write::{Command, ShapeRef};
use serde_json::json;

use crate::readers::{Readers, pprof};
use crate::test_dir::TestDir;

/// Ten steps of 100 µs each in 200, after a pause. `gemm<float>` takes 60 µs from line 20 and 10
/// from line 40, `add` 15 from line 40, a copy 10, and a kernel without a stack 5.
pub fn training(folder: &Path) {
    let mut producer = Producer::new(folder, &process(1), &["gemm<float>", "add", "a;b\nc"]);
    let main = ("<module>", "/src/train.py", 9);
    let call = ("Module.call", "/env/site-packages/torch/module.py", 70);
    let attention = producer.stack(&[main, call, ("attention", "/src/net.py", 20)]);
    let mlp = producer.stack(&[main, call, ("mlp", "/src/net.py", 40)]);
    let item = producer.stack(&[("<module>", "/src/train.py", 10)]);
    producer.pause(0, Some(200_000));
    for at in (1..=10).map(|step| step * 200_000) {
        let run = |kernel, from_us: u64, to_us: u64| {
            dispatch(kernel, at + from_us * 1000, at + to_us * 1000)
        };
        let shape = ShapeRef::Transfer { operation: Operation::Copy, bytes: 4 };
        let commands = [
            from_stack(attention, run(0, 0, 60)),
            from_stack(mlp, run(0, 60, 70)),
            from_stack(mlp, run(1, 70, 85)),
            run(2, 85, 90),
            from_stack(item, Command { shape, ..run(0, 90, 100) }),
        ];
        producer.launch(0, &commands.map(|command| (at, command)));
        producer.wait(WaitReason::Synchronize, "cuCtxSynchronize", item, [at + 1000, at + 101_000]);
    }
    producer.pause(3_000_000, None);
    producer.close();
}

fn exported(arguments: &str) -> TestDir {
    let dir = TestDir::new();
    training(&dir.path("run.lap"));
    dir.gpulap(&format!("export run.lap {arguments}")).assert_says(0, &["wrote"]);
    dir
}

const OUTER: &str =
    "<module> (/src/train.py:9);Module.call (/env/site-packages/torch/module.py:70)";

#[test]
fn folded_stacks_end_in_their_kernel_and_its_time() {
    let expected = format!(
        "{OUTER};attention (/src/net.py:20);gemm<float> 600000
{OUTER};mlp (/src/net.py:40);add 150000
{OUTER};mlp (/src/net.py:40);gemm<float> 100000
<module> (/src/train.py:10);[copy] 100000
(no stack);a,b\\nc 50000
"
    );
    assert_eq!(String::from_utf8(exported("--to folded").read("run.folded")).unwrap(), expected);
    let part = exported("-o part.folded --until 250us").read("part.folded");
    assert!(part.ends_with(b";gemm<float> 60000\n") && part.starts_with(b"<module>"));
}

#[test]
fn pprof_reads_the_time_and_the_count_of_each_line() {
    let dir = exported("--to pprof");
    let cumulative = |flags: &[&str]| {
        let printed = pprof(&dir.path("run.pprof"), &[&["-top", "-lines"], flags].concat())?;
        let rows = printed.lines().map(|line| Vec::from_iter(line.split_whitespace()));
        let rows = rows.filter(|words| words.len() > 5 && words[4].ends_with('%'));
        Some(Vec::from_iter(rows.map(|words| format!("{} {}", words[3], words[5..].join(" ")))))
    };
    let Some(times) = cumulative(&["-unit=us"]) else { return };
    for row in [
        "700us gemm<float>",
        "100us [copy]",
        "50us (no stack)",
        "850us <module> /src/train.py:9",
        "600us attention /src/net.py:20",
        "250us mlp /src/net.py:40",
    ] {
        assert!(times.iter().any(|it| it == row), "{row} in {times:#?}");
    }
    let counts = cumulative(&["-sample_index=commands"]).unwrap();
    assert!(counts.iter().any(|it| it == "20 mlp /src/net.py:40"), "{counts:#?}");
}

#[test]
fn perfetto_gets_stacks_waits_and_pauses() {
    let Some(readers) = Readers::find() else { return };
    let dir = exported("--to perfetto");
    let [callers, stacks, pauses] = readers.perfetto(
        &dir.path("run.pftrace"),
        [
            "select category, extract_arg(arg_set_id, 'debug.caller'),
                    extract_arg(arg_set_id, 'debug.reason'), sum(dur)
             from slice where category != 'pause' group by 1, 2, 3 order by 1, 2",
            "select distinct extract_arg(arg_set_id, 'debug.stack') from slice where name = 'add'",
            "select name, ts, dur from slice where category = 'pause' order by ts",
        ],
    );
    let expected = json!([
        ["dispatch", null, null, 50_000],
        ["dispatch", "net.py:20 in attention", null, 600_000],
        ["dispatch", "net.py:40 in mlp", null, 250_000],
        ["transfer", "train.py:10 in <module>", null, 100_000],
        ["wait", "train.py:10 in <module>", "synchronize", 1_000_000],
    ]);
    assert_eq!(callers, expected);
    assert_eq!(stacks, json!([[format!("{OUTER};mlp (/src/net.py:40)").replace(';', "\n")]]));
    assert_eq!(pauses, json!([["paused", 0, 200_000], ["paused from here on", 3_000_000, 0]]));
}

#[test]
fn duckdb_gets_each_dispatchs_stack() {
    let Some(readers) = Readers::find() else { return };
    let dir = exported("--to parquet");
    let query = "select caller_function, caller_file, caller_line, stack, sum(duration_ns)
                 from 'run.parquet' group by all order by 5 desc";
    let expected = json!([
        ["attention", "/src/net.py", 20, format!("{OUTER};attention (/src/net.py:20)"), 600_000],
        ["mlp", "/src/net.py", 40, format!("{OUTER};mlp (/src/net.py:40)"), 250_000],
        [null, null, null, null, 50_000],
    ]);
    assert_eq!(readers.duckdb(dir.as_ref(), [query]), [expected]);
}
