//! The recording and the captures in `promises/format-*`, which every later version must open.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use gpulap_capture::{Capture, address_at};
use gpulap_harness::{keep_promise, workspace_root};
use serde_json::{Value, json};

use super::test_dir::TestDir;
use super::{Ran, gpulap, names_in, run};

pub const VIEWS: [&str; 7] =
    ["kernels", "dispatches", "queues", "transfers", "memory", "labels", "ranks"];

pub fn fixture(name: &str) -> PathBuf {
    workspace_root().join("promises/format-1").join(name)
}

/// The folder of `added.lap`, which has the fields that version 1.2 adds.
pub fn version_1_2() -> PathBuf {
    workspace_root().join("promises/format-1.2")
}

/// The folder of `stacks.lap`, which has the records that version 1.3 adds.
pub fn version_1_3() -> PathBuf {
    workspace_root().join("promises/format-1.3")
}

/// The capture of version 2, which is trimmed and has both flags for subgroups.
fn trimmed_capture() -> PathBuf {
    workspace_root().join("promises/format-2/trimmed.lapcap")
}

/// The capture of version 3, which is of a Triton kernel in a CUDA graph.
pub fn triton_capture() -> PathBuf {
    workspace_root().join("promises/format-3/triton.lapcap")
}

/// The capture of version 4, which has two images and a sampler.
pub fn image_capture() -> PathBuf {
    workspace_root().join("promises/format-4/image.lapcap")
}

/// Lists the files in and below a folder, relative to that folder.
fn files_in(folder: &Path) -> Vec<String> {
    let below = |name: String| match folder.join(&name) {
        path if path.is_dir() => files_in(&path).iter().map(|it| format!("{name}/{it}")).collect(),
        _ => vec![name],
    };
    names_in(folder).into_iter().flat_map(below).collect()
}

/// Creates a test folder with a copy of a fixture's folder in it.
fn copy_of(name: &str) -> TestDir {
    let paths = files_in(&fixture(name)).into_iter().map(|file| format!("{name}/{file}"));
    paths.fold(TestDir::new(), |dir, path| dir.with(&path, fs::read(fixture(&path)).unwrap()))
}

fn report(folder: impl AsRef<Path>, view: &str) -> Value {
    run(gpulap(folder, &format!("report run.lap --view {view} --format json"))).json(0)
}

fn expected(name: &str) -> Value {
    let text = fs::read(fixture(&format!("expected/{name}.json"))).unwrap();
    let mut expected: Value = serde_json::from_slice(&text).unwrap();
    // The first release called a gap of 500 ns idle at a barrier, although it holds a draw.
    let barriers = [("summary", "/idle/barrier_ns"), ("queues", "/queues/0/barrier_ns")];
    if let Some((_, pointer)) = barriers.iter().find(|(view, _)| *view == name) {
        let barrier_ns = expected.pointer_mut(pointer).unwrap();
        *barrier_ns = json!(barrier_ns.as_u64().unwrap() - 500);
    }
    expected
}

/// Runs `read.py`, an independent reader that was written from the format's specification.
fn second_reader(path: &Path) -> Ran {
    run(Command::new("python3").arg(fixture("read.py")).arg(path))
}

/// Like `assert_eq`, but objects may have gained fields.
#[track_caller]
fn assert_matches(found: &Value, expected: &Value, path: &str) {
    match (found, expected) {
        (Value::Object(found), Value::Object(expected)) => {
            for (name, expected) in expected {
                let path = format!("{path}.{name}");
                assert_matches(found.get(name).expect(&path), expected, &path);
            }
        }
        (Value::Array(found), Value::Array(expected)) if found.len() == expected.len() => {
            for (position, (found, expected)) in found.iter().zip(expected).enumerate() {
                assert_matches(found, expected, &format!("{path}[{position}]"));
            }
        }
        _ => assert_eq!(found, expected, "at {path}"),
    }
}

#[test]
fn no_fixture_is_edited_or_regenerated() {
    // This is FNV-1a, because the standard library's hash may change with its version.
    let step = |hash: u64, &byte: &u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    for format in [
        "format-1",
        "format-1.2",
        "format-1.3",
        "format-1.4",
        "format-1.5",
        "format-2",
        "format-3",
        "format-4",
    ] {
        let folder = workspace_root().join("promises").join(format);
        let line = |name: String| {
            let contents = fs::read(folder.join(&name)).unwrap();
            format!("{name} {:016x}", contents.iter().fold(0xcbf2_9ce4_8422_2325, step))
        };
        let is_fixture = |name: &String| name != "README.md" && !name.contains(".py");
        keep_promise(format, files_in(&folder).into_iter().filter(is_fixture).map(line)).unwrap();
    }
}

#[test]
fn the_recording_opens_whole_in_every_view() {
    for view in VIEWS {
        let report = report(fixture(""), view);
        assert_matches(&report, &expected(view), view);
        assert_matches(&report, &expected("summary"), view);
        let warnings = report["warnings"].to_string();
        let said = ["It replaces another.", "It has no topic.", "Replaced."];
        assert_eq!(said.map(|it| warnings.contains(it)), [true, true, false], "{warnings}");
    }
}

#[test]
fn the_fields_of_version_1_2_are_read() {
    let view = |view: &str| {
        run(gpulap(version_1_2(), &format!("report added.lap --format json --view {view}"))).json(0)
    };
    let kernels = json!([
        {"name": "scale", "replaced_id": "00000009", "count": 41},
        {"name": "main@00000001", "total_ns": 3000},
        {"name": "main@00000002", "total_ns": 2000},
    ]);
    // The last kernel of the first submission ends at 7.5 µs, and its other work by 9 µs.
    let idle = json!({"other_work_ns": 1500});
    assert_matches(&view("kernels"), &json!({"kernels": kernels, "idle": idle}), "kernels");
    assert_matches(&view("kernels --kernel 00000009"), &json!({"kernels": [kernels[0]]}), "edit");
    let copy = json!({"direction": "host_to_device", "bytes": 4096});
    assert_matches(&view("transfers --split"), &json!({"transfers": [copy]}), "transfers");
}

#[test]
fn the_declarations_of_version_1_4_are_read() {
    let folder = workspace_root().join("promises/format-1.4");
    let report = run(gpulap(&folder, "report named.lap --split --format json")).json(0);
    let constants = json!({"TILE": 16, "IS_FAST": true, "rows": 4096, "scale": 0.5});
    assert_eq!(report["kernels"][0]["constants"], constants);
    run(gpulap(&folder, "report named.lap --split")).assert_says(0, &["rows=4096", "rows=-1"]);
}

#[test]
fn the_records_of_version_1_3_are_read() {
    let view = |view: &str| {
        run(gpulap(version_1_3(), &format!("report stacks.lap --format json --view {view}")))
            .json(0)
    };
    let frame =
        |function, file, line: u32| json!({"function": function, "file": file, "line": line});
    let backward = json!([{"line": null}, {"function": "libcuda.so.1+0x1234"}]);
    let mixed = [
        frame("<module>", "/src/train.py", 11),
        frame("scale_all", "/src/scale.c", 20),
        frame("scale_one", "/src/scale.c", 5),
    ];
    let stacks = json!([
        {"total_ns": 60_000, "caller_function": "MmBackward0", "frames": backward},
        {"total_ns": 40_000, "caller_line": 9, "via_function": "Mlp.forward"},
        {"total_ns": 10_000, "frames": mixed},
        {"total_ns": 6000, "kernel": "copy", "caller_line": 10},
        {"total_ns": 2000, "frames": []},
    ]);
    // Each of the two recorded periods has ten steps of 5.9 µs, and nine gaps of 4.1 µs.
    let expected =
        json!({"stacks": stacks, "span_ns": 191_800, "paused_ns": 1_010_000, "complete": true});
    assert_matches(&view("stacks"), &expected, "stacks");
    let gap = json!({
        "synchronize_ns": 100, "copy_ns": 200, "compile_ns": 2000, "allocate_ns": 300,
        "other_call_ns": 400, "own_code_ns": 1100, "call": "cuModuleLoadData",
    });
    assert_matches(&view("gaps")["gaps"][0], &gap, "gaps");
}

fn with_a_later_minor_version() -> TestDir {
    let later = fs::read(fixture("later-minor.stream")).unwrap();
    copy_of("run.lap").with("run.lap/made-up-batches.stream", later)
}

#[test]
fn what_a_later_minor_version_adds_is_skipped() {
    let dir = with_a_later_minor_version();
    for view in ["kernels", "dispatches", "memory", "labels", "ranks"] {
        let report = report(&dir, view);
        assert_matches(&report, &expected(view), view);
        assert_matches(
            &report,
            &json!({"complete": true, "devices": expected("summary")["devices"]}),
            view,
        );
    }
    // Its one update has an operation that is not known.
    let mut transfers = expected("transfers");
    transfers["transfers"].as_array_mut().unwrap().retain(|row| row["name"] != "update");
    assert_matches(&report(&dir, "transfers"), &transfers, "transfers");
}

#[test]
fn a_later_major_version_is_refused_by_name() {
    let mut stream = fs::read(fixture("later-minor.stream")).unwrap();
    stream[8] = 200;
    let dir = copy_of("run.lap").with("run.lap/new.stream", stream);
    dir.gpulap("report run.lap").assert_refusal(2, "new.stream has format version 200");
}

#[test]
fn the_second_reader_finds_the_same_dispatches() {
    let stopped = copy_of("run.lap").with("run.lap/gone.stopped", "");
    for (dir, complete) in
        [(copy_of("run.lap"), true), (with_a_later_minor_version(), true), (stopped, false)]
    {
        let mut reports = [report(&dir, "dispatches"), second_reader(&dir.path("run.lap")).json(0)];
        for report in &mut reports {
            let rows = report["executions"].as_array_mut().unwrap();
            rows.sort_by_key(|row| (row["pid"].as_u64(), row["queue"].as_u64()));
            assert_eq!((rows.len(), &report["complete"]), (31, &json!(complete)));
        }
        assert_matches(&reports[0], &reports[1], "");
    }
}

#[test]
fn the_second_reader_finds_the_same_memory_and_pointers() {
    let hex = |bytes: &[u8]| String::from_iter(bytes.iter().map(|byte| format!("{byte:02x}")));
    let names = ["bindings", "texels", "specialized", "pointers", "cuda"];
    let folders = names.map(|name| fixture(&format!("{name}.lapcap")));
    for folder in folders.into_iter().chain([trimmed_capture(), triton_capture(), image_capture()])
    {
        let capture = Capture::open(folder).unwrap();
        let manifest = &capture.manifest;
        let memory = (0..manifest.memory.len()).map(|position| {
            let mut contents = capture.before(position).unwrap();
            let before = hex(&contents);
            capture.apply_change(position, &mut contents).unwrap();
            json!({"before": before, "after": hex(&contents)})
        });
        let pointers = manifest.pointers.iter().flat_map(|list| {
            let constants = || manifest.dispatch.constants.0.clone();
            let holder = list.memory.map_or_else(constants, |it| capture.before(it).unwrap());
            list.offsets().map(move |offset| {
                let to = manifest.locate(address_at(&holder, offset).unwrap());
                json!({"memory": list.memory, "offset": offset, "to": to})
            })
        });
        let (memory, pointers) = (Value::from_iter(memory), Value::from_iter(pointers));
        let ours = json!({"name": manifest.kernel.name, "memory": memory, "pointers": pointers});
        assert_matches(&second_reader(capture.folder()).json(0), &ours, "");
    }
}

#[test]
fn the_captures_replay_to_their_programs_outputs() {
    let outputs: [(&str, u32, &[u32]); 4] = [
        ("bindings", 1, &[64, 66, 2]),
        ("texels", 1, &[11, 22]),
        ("specialized", 0, &[40]),
        ("pointers", 0, &[11, 22]),
    ];
    for (name, index, words) in outputs {
        let dir = copy_of(&format!("{name}.lapcap"));
        dir.run(&format!("{name}.lapcap --output {index}=@out.bin")).assert_says(0, &["match"]);
        let expected: Vec<_> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        assert_eq!(dir.read("out.bin")[..expected.len()], expected, "{name}");
    }
}

#[test]
fn the_trimmed_capture_replays_and_its_replay_has_its_subgroup_flags() {
    let second = second_reader(&trimmed_capture()).json(0);
    assert_eq!(second["touched"], json!({"0": [[512, 1024]]}));

    let dir = TestDir::new();
    let mut command = dir.command("capture --kernel kernel.spv -o again.lapcap --");
    command.args([env!("CARGO_BIN_EXE_gpulap"), "run", "--output=1=@out.bin"]);
    run(command.arg(trimmed_capture())).assert_says(0, &["match"]);
    assert_eq!(dir.read("out.bin"), 14_u32.to_le_bytes().repeat(128));
    let kernel = Capture::open(dir.path("again.lapcap")).unwrap().manifest.kernel;
    assert_eq!((kernel.full_subgroups, kernel.varying_subgroup_size), (true, true));
}

#[test]
fn the_image_capture_replays_with_its_sampler() {
    let halved = "1=2x2x4xu8=20,0,0,255,36,0,0,255,84,0,0,255,100,0,0,255";
    run(gpulap(image_capture(), "run .")).assert_says(0, &["match", halved]);
    run(gpulap(image_capture(), "run . --describe"))
        .assert_says(0, &["r8unorm 4x4, sampled linear,repeat"]);
}

#[test]
fn the_obstacle_of_version_1_5_is_read() {
    let folder = workspace_root().join("promises/format-1.5");
    let report = run(gpulap(&folder, "report cube.lap --format json")).json(0);
    let is_suggested = |at: usize| !report["kernels"][at]["capture_args"].is_null();
    assert_eq!([0, 1].map(is_suggested), [false, true]);
}

#[test]
fn the_triton_capture_reads_like_its_call() {
    let described = [
        "Put into a graph at scale.py:17",
        "with BLOCK=128 num_warps=4 num_stages=3",
        "x: *f32 = input1",
        "factor: f32 = 3.0",
        "n: i32 = 1008",
    ];
    run(gpulap(triton_capture(), "run . --describe")).assert_says(0, &described);
    let capture = Capture::open(triton_capture()).unwrap();
    let mut output = capture.before(1).unwrap();
    capture.apply_change(1, &mut output).unwrap();
    assert_eq!(output, Vec::from_iter((0..1008).flat_map(|it| (3.0 * it as f32).to_le_bytes())));
}

#[test]
fn the_cuda_capture_describes_itself() {
    let capture = gpulap_bench::Capture::open(fixture("cuda.lapcap")).unwrap();
    assert_eq!((capture.name(), capture.entry_point()), ("scale(float*)", "_Z5scalePf"));
    assert_eq!((capture.is_cuda(), capture.grid()), (true, [4, 3, 2]));
    assert_eq!(capture.constants(), 0x7f3a_0000_1008_u64.to_le_bytes());
    let inputs = capture.inputs().into_iter().map(|input| (input.bytes, input.changed));
    assert_eq!(Vec::from_iter(inputs), [(1024, true), (4, false)]);
    capture.workload().unwrap();
    run(gpulap(fixture(""), "run cuda.lapcap --describe --device cuda://99"))
        .assert_says(0, &["workgroups of 64x2x1, 4096 bytes of dynamic shared", "1024  0+0"]);

    let manifest = Capture::open(capture.folder()).unwrap().manifest;
    let launch = json!({"block": [64, 2, 1], "shared_bytes": 4096, "cluster": [2, 1, 1], "cooperative": true});
    assert_matches(&json!(manifest.cuda), &launch, "cuda");
    assert_eq!(manifest.memory[1].global.as_deref(), Some("factor"));
}

#[test]
fn only_the_origin_of_a_manifest_may_gain_keys() {
    let manifest = fs::read_to_string(fixture("texels.lapcap/capture.toml")).unwrap();
    let edited = |old, new| {
        let text = manifest.replacen(old, new, 1);
        copy_of("texels.lapcap").with("texels.lapcap/capture.toml", text).run("texels.lapcap")
    };
    edited("[origin]", "[origin]\nlater = [1]").assert_says(0, &["match"]);
    edited("[dispatch]", "[dispatch]\nlater = 1").assert_says(2, &["unknown field `later`"]);
    edited("version = 1", "version = 200\nlater = 1").assert_says(2, &["version is 200"]);
}
