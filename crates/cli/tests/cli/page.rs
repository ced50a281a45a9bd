//! The pages of `export`, `diff`, `bench` and `explain`. The scripts in `../browser` try them in
//! Chromium.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use gpulap_synthetic::{
    Producer, START_NS, dispatch, from_stack, process, pytorch_names, reshaped,
};
use gpulap_trace::record::{Direction, Memory, MemoryAction, Process};
use gpulap_trace::write::{self, DispatchShape, ShapeRef, Submission};

use crate::test_dir::{TestDir, wgsl};
use crate::{make_recording, run};

/// Runs `NAME.test.js` on the pages in `dir`.
pub fn browse(dir: &TestDir, name: &str) {
    let folders = env::var_os("PATH").unwrap_or_default();
    let chromium = env::split_paths(&folders).map(|it| it.join("chromium")).find(|it| it.exists());
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let Some(chromium) = chromium.filter(|_| root.join("../../node_modules").exists()) else {
        let reason = "this needs Chromium and node_modules, which `cargo xtask test` installs";
        assert!(env::var_os("CI").is_none(), "{reason}");
        return eprintln!("skipped: {reason}");
    };
    let mut node = Command::new("node");
    node.arg(root.join(format!("tests/browser/{name}.test.js")));
    let ran = run(node.env("CHROMIUM", chromium).env("PAGES", dir.as_ref()));
    assert!(ran.status == 0, "{}{}", ran.stdout, ran.stderr);
}

/// A hundred steps of 100 µs: matmul in one of two shapes, softmax, add and a copy.
fn model(folder: &Path) {
    let command = vec![b"model".into(), b"two words".into()];
    let process = Process { command, ..process(1) };
    let mut producer = Producer::new(folder, &process, &["add", "matmul", "softmax"]);
    let changes =
        [(MemoryAction::Allocate, 1), (MemoryAction::Allocate, 2), (MemoryAction::Free, 1)];
    for (at, (action, allocation)) in (0..).zip(changes) {
        let action = action.into();
        let at_ns = START_NS + at * 1000;
        let bytes = allocation << 20;
        producer.encoder.host(&Memory { action, at_ns, allocation, bytes, ..Memory::default() });
    }
    for step in 0..100 {
        let at = step * 100_000;
        let (groups, columns, ns) = [(32, 1024, 30_000), (64, 4096, 50_000)][step as usize % 2];
        let constants = [7_u32, columns].map(u32::to_le_bytes);
        let matmul = dispatch(1, at + 4000, at + 4000 + ns);
        let copy = ShapeRef::Copy { direction: Direction::DeviceToHost, bytes: 4096 };
        let commands = [
            reshaped(matmul, Some([groups, 1, 1]), constants.as_flattened()),
            dispatch(2, at + 54_000, at + 62_000),
            dispatch(0, at + 62_000, at + 64_000),
            write::Command { shape: copy, ..dispatch(0, at + 64_000, at + 66_000) },
        ];
        producer.run(0, at, &commands);
    }
    producer.close();
}

/// Each kernel runs twice, with long gaps that no record of a submit explains. All twelve of the
/// first kernel's constants vary.
fn pytorch(folder: &Path) {
    let names: Vec<_> = pytorch_names().into_iter().map(|(name, _)| name).collect();
    let mut producer = Producer::new(folder, &process(1), &names);
    for (number, constants) in (1..).zip([[200; 48], [100; 48]]) {
        let at = number * 1_000_000;
        let run = |n: u64| dispatch(n as u32, at + n * 1000, at + n * 990 + 900);
        let mut commands: Vec<_> = (0..names.len() as u64).map(run).collect();
        let constants = &constants;
        commands[0].shape = ShapeRef::Dispatch(DispatchShape {
            indirect: false,
            constants,
            ..DispatchShape::new(0, None)
        });
        let collected_ns = START_NS + at + 100_000;
        let submission = Submission { number, collected_ns, ..Submission::default() };
        let mut batch = producer.encoder.submission(submission);
        (number * 100..).zip(&commands).for_each(|(n, it)| batch.submitted(n, None, it));
    }
    producer.close();
}

fn hostile(folder: &Path) {
    let markup = br#"</script><img src=x onerror="alert('&amp;')">"#;
    let long = format!("{}int{}", "pair<".repeat(20_000), ">".repeat(20_000));
    let names = [markup, &b"<!--<script>"[..], long.as_bytes(), b"a\xe2\x80\xaeb\nc\xff"];
    let process = Process { command: vec![markup.into()], ..process(1) };
    let mut producer = Producer::new(folder, &process, &names);
    producer.encoder.open_label(0, markup);
    let commands = [0, 1, 2, 3].map(|n| dispatch(n, u64::from(n) * 1000, u64::from(n) * 900 + 800));
    producer.run(0, 0, &commands);
    producer.close();
}

/// `submits` of a thousand dispatches, each 8 ns in 10.
fn steady(folder: &Path, submits: u64) -> Producer {
    let mut producer = Producer::new(folder, &process(1), &["saxpy"]);
    for at in (0..submits).map(|submit| submit * 10_000) {
        let commands = (0..1000).map(|n| dispatch(0, at + n * 10, at + n * 10 + 8));
        producer.run(0, at, &Vec::from_iter(commands));
    }
    producer
}

#[test]
fn a_recordings_page_works_in_a_browser() {
    let dir = TestDir::new();
    model(&dir.path("model.lap"));
    pytorch(&dir.path("pytorch.lap"));
    hostile(&dir.path("hostile.lap"));
    steady(&dir.path("empty.lap"), 0).close();
    steady(&dir.path("killed.lap"), 1).abandon();
    steady(&dir.path("long.lap"), 501).close();
    let whole = ["model", "pytorch", "hostile", "empty", "killed", "long"]
        .map(|it| format!("{it}.lap --to html"));
    for arguments in
        whole.into_iter().chain(["model.lap --from 5ms --until 6ms -o part.html".into()])
    {
        dir.gpulap(&format!("export {arguments}")).assert_says(0, &["wrote"]);
    }
    browse(&dir, "recording");
}

/// More stacks than the page has room for, which take 40 ms in all. Their names are markup.
fn many_stacks(folder: &Path) {
    let mut producer = Producer::new(folder, &process(1), &["saxpy"]);
    let commands = Vec::from_iter((0..20_000).map(|n| {
        let outer = ("</script><img src=x onerror=alert(1)>", "a.py", n % 4 + 1);
        let stack = producer.stack(&[outer, ("step", "b.py", n + 1)]);
        from_stack(stack, dispatch(0, u64::from(n) * 2000, u64::from(n + 1) * 2000))
    }));
    producer.run(0, 0, &commands);
    producer.close();
}

#[test]
fn the_flame_graph_works_in_a_browser() {
    let dir = TestDir::new();
    crate::stacks::training(&dir.path("training.lap"));
    many_stacks(&dir.path("many.lap"));
    for name in ["training", "many"] {
        dir.gpulap(&format!("export {name}.lap --to html")).assert_says(0, &["wrote"]);
    }
    assert!(dir.read("many.html").len() < 2 << 20);
    browse(&dir, "flame");
}

#[test]
fn a_diffs_page_works_in_a_browser() {
    let dir = TestDir::new();
    for (name, matmul_ns) in [("old.lap", 10_000), ("new.lap", 15_000)] {
        let mut producer = Producer::new(&dir.path(name), &process(1), &["add", "<b>matmul"]);
        for at in (0..100).map(|step| step * 20_000) {
            let commands =
                [dispatch(0, at, at + 1000), dispatch(1, at + 1000, at + 1000 + matmul_ns)];
            producer.run(0, at, &commands);
        }
        producer.close();
    }
    dir.gpulap("diff old.lap new.lap --html diff.html").assert_says(0, &["slower", "wrote"]);
    browse(&dir, "diff");
}

#[test]
fn a_benchmarks_page_works_in_a_browser() {
    let dir = TestDir::new()
        .with("copy.wgsl", wgsl("u32", "b[i] = a[i];"))
        .with("same.wgsl", wgsl("u32", "b[i] = a[i] + 0u;"))
        .with("wrong.wgsl", wgsl("u32", "b[i] = a[i] + 1u;"));
    let arguments = "copy.wgsl --groups 4 --input 4xu32=1 --input 4xu32 --html bench.html";
    dir.bench(&format!("{arguments} --against same.wgsl wrong.wgsl")).assert_says(1, &["wrote"]);
    browse(&dir, "bench");
    dir.bench(arguments).assert_refusal(2, "bench.html already exists");
}

/// Line 7 loads one word of each 128 bytes.
const STRIDED: &str = "#version 450
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer A { float a[]; };
layout(binding = 1) writeonly buffer B { float b[]; };
void main() {
    uint i = gl_GlobalInvocationID.x; // </script><img src=x onerror=alert(1)>
    b[i] = 2.0 * a[i % 2048u * 32u + i / 2048u];
}
";

#[test]
fn an_explanations_page_works_in_a_browser() {
    let dir = TestDir::new().with("k.comp", STRIDED);
    let inputs = "--input 65536xf32=1 --input 65536xf32";
    dir.gpulap(&format!("explain k.comp --groups 1024 {inputs} --html explain.html"))
        .assert_says(0, &["uncoalesced", "wrote"]);
    browse(&dir, "explain");
}

#[test]
fn open_hands_the_page_to_the_browser_as_an_address() {
    let dir = TestDir::new().with("browser", "#!/bin/sh\nprintf %s \"$1\" > opened\n");
    fs::set_permissions(dir.path("browser"), fs::Permissions::from_mode(0o755)).unwrap();
    make_recording(&dir, 3);
    let mut export = dir.command("export made.lap --open");
    export.arg("-o").arg("a #1.html").env("BROWSER", dir.path("browser"));
    run(export).assert_says(0, &["wrote"]);
    let opened = String::from_utf8(dir.read("opened")).unwrap();
    assert!(opened.starts_with("file:///") && opened.ends_with("/a%20%231.html"), "{opened}");

    run(dir.command("export made.lap --open").env("BROWSER", "false"))
        .assert_says(0, &["wrote made.html", "cannot open"]);
    dir.gpulap("export made.lap --to parquet --open").assert_refusal(2, "--open is for");
}
