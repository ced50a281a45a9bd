//! GPU time by call stack: the view of stacks, and each kernel's costliest line.

use std::collections::BTreeMap;
use std::fs;

use gpulap_report::{Format, Request, Screen, View};
use gpulap_synthetic::{Producer, dispatch, flagged, from_stack, process, rank, reshaped, untimed};
use gpulap_trace::read::{Recording, Window};
use gpulap_trace::record::{Operation, Process, Untimed};
use gpulap_trace::write::{Command, ShapeRef};
use serde_json::{Value, json};
use tempfile::TempDir;
use unicode_width::UnicodeWidthStr;

use crate::{assert_says, json, pick_each, record, table, view, written};

const MAIN: (&str, &str, u32) = ("<module>", "/src/train.py", 9);
const CALL: (&str, &str, u32) =
    ("Module._call_impl", "/env/site-packages/torch/nn/module.py", 1750);
const CALLER: &str = "name caller_function caller_line caller_share via_function via_share";

/// Two ranks, which number their stacks differently. Each spends 1000 ns.
fn model() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for number in 0..2 {
        let mut producer = Producer::new(folder.path(), &rank(number), &["gemm", "copy"]);
        if number == 1 {
            producer.stack(&[("unused", "/src/other.py", 1)]);
        }
        let attention =
            producer.stack(&[MAIN, CALL, ("Attention.forward", "/src/net.py", 20), CALL]);
        let mlp = producer.stack(&[MAIN, CALL, ("Mlp.forward", "/src/net.py", 40), CALL]);
        let main = producer.stack(&[MAIN]);
        let shape = ShapeRef::Transfer { operation: Operation::Copy, bytes: 8 };
        let commands = [
            from_stack(attention, dispatch(0, 0, 200)),
            from_stack(mlp, dispatch(0, 200, 700)),
            from_stack(mlp, dispatch(1, 700, 820)),
            from_stack(mlp, untimed(1, Untimed::NoRoom)),
            from_stack(main, Command { shape, ..dispatch(0, 820, 900) }),
            dispatch(0, 900, 1000),
        ];
        producer.run(0, 0, &commands);
        producer.close();
    }
    folder
}

#[test]
fn equal_stacks_of_all_ranks_are_one_row() {
    let report = json(model(), &view(View::Stacks));
    let fields = "kernel transfer count untimed total_ns share caller_line";
    let rows = json!([
        ["gemm", false, 2, 0, 1000, 0.5, 40],
        ["gemm", false, 2, 0, 400, 0.2, 20],
        ["copy", false, 4, 2, 240, 0.12, 40],
        ["gemm", false, 2, 0, 200, 0.1, null],
        ["copy", true, 2, 0, 160, 0.08, 9],
    ]);
    assert_eq!(pick_each(&report["stacks"], fields), rows);
    let frames = [MAIN, CALL, ("Mlp.forward", "/src/net.py", 40), CALL];
    assert_eq!(pick_each(&report["stacks"][0]["frames"], "function file line"), json!(frames));
    assert_eq!(report["stacks"][3]["frames"], json!([]));
}

#[test]
fn the_table_is_a_tree_of_the_users_frames() {
    let tree = "\
 Share    Total  Count  Call
 90.0%  1.80 µs     10  ├ train.py:9 in <module>
 62.0%  1.24 µs      6  │ ├ net.py:40 in Mlp.forward
 50.0%  1.00 µs      2  │ │ ├ ▸ gemm
 12.0%   240 ns      4  │ │ └ ▸ copy
 20.0%   400 ns      2  │ ├ net.py:20 in Attention.forward
 20.0%   400 ns      2  │ │ ▸ gemm
  8.0%   160 ns      2  │ └ ▸ [copy]
 10.0%   200 ns      2  └ (no stack)
 10.0%   200 ns      2    ▸ gemm";
    let folder = model();
    let printed = table(&folder, &view(View::Stacks));
    let trimmed =
        |text: &'_ str| Vec::from_iter(text.lines().take(10).map(|it| it.trim().to_owned()));
    assert_eq!(trimmed(&printed), trimmed(tree));
    let all = table(&folder, &Request { all_frames: true, ..view(View::Stacks) });
    assert_says(&all, "torch/…/module.py:1750 in Module._call_impl");
    let top = table(&folder, &Request { top: Some(1), ..view(View::Stacks) });
    assert_says(&top, "gemm    net.py:40 in Mlp.forward      2  1.00 µs  50.0%\n… and 4 more rows");
    let csv = written(&folder, &view(View::Stacks), Format::Csv, Screen::default());
    assert_says(&csv, "\n<module> (/src/train.py:9),copy,2,160,");
}

#[test]
fn the_tree_shows_that_a_stack_lacks_its_outer_frames() {
    let folder = record(&["gemm"], |producer| {
        let stack = producer.stack(&[("(truncated)", "", 0), CALL, MAIN]);
        producer.run(0, 0, &[from_stack(stack, dispatch(0, 0, 10))]);
    });
    assert_says(
        &table(&folder, &view(View::Stacks)),
        "(truncated)\n100.0%  10 ns      1  train.py:9",
    );
}

#[test]
fn cheap_branches_are_folded_and_a_deep_tree_fits_the_screen() {
    let name = format!("void at::native::kernel<{}>(int)", "Functor, ".repeat(40));
    let folder = record(&[name], |producer| {
        let mut frames = Vec::new();
        let mut commands = Vec::new();
        for line in 1..=100 {
            frames.push(("a_function_with_a_long_name_that_calls_itself", "/src/net.py", line));
            commands.push(from_stack(producer.stack(&frames), dispatch(0, 0, 1000)));
            let cheap = producer.stack(&[("cheap", "/src/net.py", line)]);
            commands.push(from_stack(cheap, dispatch(0, 0, 1)));
        }
        producer.run(0, 0, &commands);
    });
    for request in [view(View::Stacks), Request::default()] {
        let screen = Screen { width: Some(80), is_terminal: true };
        let printed = written(&folder, &request, Format::Table, screen);
        assert!(printed.lines().all(|line| line.width() <= 80), "{printed}");
    }
    assert_says(&table(&folder, &view(View::Stacks)), "100 ns    100  └ … 100 cheaper branches");
}

#[test]
fn a_kernel_has_its_costliest_line() {
    let folder = model();
    let report = json(&folder, &Request::default());
    let rows = json!([
        ["gemm", "Mlp.forward", 40, 0.625, null, null],
        ["copy", "Mlp.forward", 40, 1.0, null, null],
    ]);
    assert_eq!(pick_each(&report["kernels"], CALLER), rows);
    assert_says(&table(&folder, &Request::default()), "gemm     62.5%  net.py:40 in Mlp.forward");
}

#[test]
fn a_line_that_only_calls_a_package_also_gets_the_packages_line() {
    let layer = |name, line| (name, "/env/site-packages/transformers/models/gpt2.py", line);
    let worker = ("Thread.run", "/usr/lib/python3.12/threading.py", 1000);
    let folder = record(&["gemm", "norm", "fill", "fused"], |producer| {
        let stacks = [
            (0, &[MAIN, layer("generate", 5), CALL, layer("Mlp.forward", 7), CALL][..], 600),
            (0, &[MAIN, layer("generate", 5), CALL, layer("Attention.forward", 8), CALL], 400),
            (1, &[worker, layer("Norm.forward", 3), CALL], 200),
            (2, &[worker, CALL], 100),
            (3, &[CALL, ("call", "/tmp/torchinductor_ann/ab/cabc.py", 120), CALL], 50),
        ];
        let commands = stacks.map(|(kernel, frames, ns)| {
            from_stack(producer.stack(frames), dispatch(kernel, 0, ns))
        });
        producer.run(0, 0, &commands);
    });
    let rows = json!([
        ["gemm", "<module>", 9, 1.0, "Mlp.forward", 0.6],
        ["norm", "Norm.forward", 3, 1.0, null, null],
        ["fill", "Module._call_impl", 1750, 1.0, null, null],
        ["fused", "call", 120, 1.0, null, null],
    ]);
    assert_eq!(pick_each(&json(&folder, &Request::default())["kernels"], CALLER), rows);
    let printed = table(&folder, &Request::default());
    assert_says(&printed, "60.0%    via transformers/…/gpt2.py:7 in Mlp.forward");
}

/// The row of a kernel that these native frames launched. Each is a binary, a function and a line.
fn launched_by(frames: &[(&str, Option<&str>, Option<u32>)]) -> Value {
    let folder = record(&["gemm"], |producer| {
        let stack = (0x10..).zip(frames).fold(0, |caller, (address, (binary, ..))| {
            producer.native_stack(caller, binary.as_bytes(), &[0xab], address)
        });
        producer.run(0, 0, &[from_stack(stack, dispatch(0, 0, 10))]);
    });
    let files = (0x10..).zip(frames).filter_map(|(address, &(path, function, line))| {
        let frame = json!({"function": function?, "file": line.map(|_| "/src/a.cu"), "line": line});
        let addresses = json!([{"address": address, "frames": [frame]}]);
        Some(json!({"path": path, "build_id": "ab", "addresses": addresses}))
    });
    let saved = json!({"files": Value::from_iter(files)}).to_string();
    fs::write(folder.path().join("0123456789abcdef.symbols"), saved).unwrap();
    pick_each(&json(&folder, &Request::default())["kernels"], "caller_function caller_line")[0]
        .take()
}

#[test]
fn a_native_stack_is_named_by_its_operator_its_line_or_its_address() {
    let torch = "/env/site-packages/torch/lib/libtorch_cpu.so";
    let driver = ("/usr/lib/libcuda.so.1", None, None);
    let backward = [
        (torch, Some("torch::autograd::Engine::thread_main(int)"), None),
        (torch, Some("torch::autograd::generated::MmBackward0::apply(int)"), None),
        (torch, Some("at::mm(at::Tensor const&)"), None),
        driver,
    ];
    assert_eq!(launched_by(&backward), json!(["MmBackward0", null]));
    let nvcc = [
        ("/src/app", Some("main"), Some(30)),
        ("/src/app", Some("gemm(float*)"), Some(4)),
        ("/src/app", Some("__device_stub__Z4gemmPf(float*)"), Some(13)),
        ("/src/app", Some("cudaLaunchKernel"), None),
        ("/src/app", None, None),
        driver,
    ];
    assert_eq!(launched_by(&nvcc), json!(["main", 30]));
    assert_eq!(
        launched_by(&[("/src/libfoo.so", None, None), driver]),
        json!(["libfoo.so+0x10", null])
    );
    assert_eq!(launched_by(&[driver]), json!([null, null]));
}

#[test]
fn estimates_add_up_to_the_kernel_tables_in_any_window() {
    let folder = tempfile::tempdir().unwrap();
    let process = Process { sample: 10, ..process(1) };
    let mut producer = Producer::new(folder.path(), &process, &["a", "b"]);
    let stacks = [1, 2, 3].map(|line| producer.stack(&[("step", "/src/net.py", line)]));
    let mut random = fastrand::Rng::with_seed(3);
    let mut true_ns = [0; 4];
    for at in (0..6000_u64).map(|step| step * 100_000) {
        // The third line is rare, and the fourth has no stack.
        let line = [0, 1, 3, if at.is_multiple_of(90_000_000) { 2 } else { 0 }][random.usize(..4)];
        let ns = [1000, 20_000, 5000, 3000][line] + random.u64(..100);
        true_ns[line] += ns;
        let kernel = random.u32(..2);
        let command = match random.u8(..10) {
            0 => flagged(dispatch(kernel, at, at + ns), |flags| flags.sampled = true),
            _ => untimed(kernel, Untimed::NotSampled),
        };
        let command = reshaped(command, Some([1 << (4 * random.u32(..3)), 1, 1]), &[]);
        producer.run(0, at, &[from_stack(*stacks.get(line).unwrap_or(&0), command)]);
    }
    producer.close();

    let totals = |view, rows: &str, name: &str, window| {
        let recording = Recording::open(&[&folder]).unwrap().cut(window);
        let request = Request { view, format: Format::Json, ..Request::default() };
        let mut out = Vec::new();
        gpulap_report::write(&recording, &request, Screen::default(), &mut out).unwrap();
        let mut totals = BTreeMap::<String, [u64; 2]>::new();
        for row in serde_json::from_slice::<Value>(&out).unwrap()[rows].as_array().unwrap() {
            let [count, total_ns] = totals.entry(row[name].to_string()).or_default();
            *count += row["count"].as_u64().unwrap();
            *total_ns += row["total_ns"].as_u64().unwrap();
        }
        totals
    };
    for until_ns in [None, Some(300_000_000), Some(4_000_000)] {
        let window = Window { from_ns: until_ns.and(Some(1_000_000)), until_ns };
        let kernels = totals(View::Kernels, "kernels", "name", window);
        assert_eq!((kernels.len(), totals(View::Stacks, "stacks", "kernel", window)), (2, kernels));
    }
    // Shared out by counts, the first line would get seven times its time.
    let lines = totals(View::Stacks, "stacks", "caller_line", Window::default());
    for (line, true_ns) in [("1", true_ns[0]), ("2", true_ns[1]), ("null", true_ns[3])] {
        let ratio = lines[line][1] as f64 / true_ns as f64;
        assert!((0.85..1.15).contains(&ratio), "{line}: {ratio}");
    }
}

#[test]
fn a_filter_keeps_the_shares_and_a_recording_without_stacks_says_so() {
    let request = Request { kernel: Some("copy".parse().unwrap()), ..view(View::Stacks) };
    let rows = pick_each(&json(model(), &request)["stacks"], "kernel transfer share");
    assert_eq!(rows, json!([["copy", false, 0.12]]));

    let plain = record(&["gemm"], |producer| producer.run(0, 0, &[dispatch(0, 0, 10)]));
    let report = json(&plain, &view(View::Stacks));
    assert_eq!(pick_each(&report["stacks"], "frames total_ns"), json!([[[], 10]]));
    assert_says(&report["warnings"].to_string(), "holds no call stacks");
    assert!(!table(&plain, &Request::default()).contains("line"));
}
