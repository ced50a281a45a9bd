//! `run` and `bench` on captures, which are written here without a program.

use std::fs;

use gpulap_bench::Source;
use gpulap_capture::{
    Binding, Capture, CudaLaunch, HexBytes, Manifest, Pointers, Specialization, Writer,
};
use serde_json::json;

use super::test_dir::{TestDir, each};

const SCALE: &str = "#version 450
layout(constant_id = 3) const float FACTOR = 1.0;
layout(push_constant) uniform Constants { float bias; };
layout(binding = 0) readonly buffer Source { float source[]; };
layout(binding = 1) writeonly buffer Target { float target[]; };
void main() { target[gl_WorkGroupID.x] = source[gl_WorkGroupID.x] * FACTOR + bias; }";

/// A kernel that walks a list of two nodes, and makes the second point back at the first.
const LIST: &str = "#version 450
#extension GL_EXT_buffer_reference : require
layout(buffer_reference) buffer Node;
layout(buffer_reference, buffer_reference_align = 8) buffer Node { Node next; uint value; };
layout(push_constant) uniform Constants { Node head; };
void main() { head.next.value += head.value; head.next.next = head; }";

/// A kernel that counts the words between two pointers, and writes the count through the second.
const SPAN: &str = "#version 450
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_buffer_reference_uvec2 : require
layout(buffer_reference, buffer_reference_align = 8) buffer Word { uint value; };
layout(push_constant) uniform Constants { Word begin, end; };
void main() { end.value = (uvec2(end).x - uvec2(begin).x) / 8; }";

fn floats(numbers: &[f32]) -> Vec<u8> {
    numbers.iter().flat_map(|it| it.to_le_bytes()).collect()
}

fn words(numbers: &[u64]) -> Vec<u8> {
    numbers.iter().flat_map(|it| it.to_le_bytes()).collect()
}

fn begin(source: &str, groups: u32, constants: Vec<u8>) -> (TestDir, Writer) {
    let dir = TestDir::new().with("k.comp", source);
    let code = Source::new(dir.path("k.comp")).compile().unwrap();
    let mut manifest = Manifest::default();
    (manifest.kernel.name, manifest.kernel.entry_point) = ("captured".into(), "main".into());
    (manifest.dispatch.groups, manifest.dispatch.constants) = ([groups, 1, 1], HexBytes(constants));
    let writer = Writer::create(&dir.path("c.lapcap"), manifest, code.as_spirv().unwrap(), true);
    (dir, writer.unwrap())
}

/// Two bindings of one memory, 256 bytes apart.
pub fn scaled() -> TestDir {
    let (dir, mut writer) = begin(SCALE, 2, floats(&[0.5]));
    let mut before = [0.0; 66];
    before[..2].copy_from_slice(&[1.0, 2.0]);
    let mut after = before;
    after[64..].copy_from_slice(&[10.5, 20.5]);
    writer.add_memory(None, &floats(&before), &floats(&after)).unwrap();
    let bind = |binding, offset, bytes| Binding {
        set: 0,
        binding,
        element: 0,
        memory: 0,
        offset,
        bytes,
        ..Binding::default()
    };
    writer.manifest().bindings = vec![bind(1, 256, 8), bind(0, 0, 264)];
    // Vulkan ignores constant 9, which the code lacks.
    let constant = |id| Specialization { id, value: HexBytes(floats(&[10.0])) };
    writer.manifest().kernel.specialization = vec![constant(3), constant(9)];
    writer.finish().unwrap();
    dir
}

fn linked_list() -> TestDir {
    let (first, second) = (0x7000_0000_1000, 0x7000_0000_9000);
    let (dir, mut writer) = begin(LIST, 1, words(&[first]));
    writer.add_memory(Some(first), &words(&[second, 5]), &words(&[second, 5])).unwrap();
    writer.add_memory(Some(second), &words(&[0, 7]), &words(&[first, 12])).unwrap();
    let at_start = |memory| Pointers { memory, declared: vec![0], guessed: vec![] };
    writer.manifest().pointers = vec![at_start(None), at_start(Some(0))];
    writer.finish().unwrap();
    dir
}

/// Two adjacent allocations, with the later one listed first. Only 1 byte of that one changes.
fn adjacent() -> TestDir {
    let (first, second) = (0x7000_0000_1000, 0x7000_0000_2000);
    let (dir, mut writer) = begin(SPAN, 1, words(&[first, second]));
    writer.add_memory(Some(second), &words(&[0]), &words(&[512])).unwrap();
    writer.add_memory(Some(first), &[7; 4096], &[7; 4096]).unwrap();
    let both = Pointers { memory: None, declared: vec![0, 8], guessed: vec![] };
    writer.manifest().pointers = vec![both];
    writer.finish().unwrap();
    dir
}

#[test]
fn a_pointer_to_the_end_of_one_memory_and_the_start_of_another_stays_both() {
    let dir = adjacent();
    dir.run("c.lapcap --output 0=@count.bin").assert_says(0, &["match"]);
    assert_eq!(dir.read("count.bin"), words(&[512]));
}

#[test]
fn copies_of_a_block_that_is_barely_touched_are_many_but_capped() {
    let dir = adjacent();
    // Sixteen times this cache holds seven copies.
    let plan = |flags: &str| {
        let report = dir.json(&format!("c.lapcap --cache-size 2Ki {flags}"), 0);
        let [copies, batch] = ["copies", "batch"].map(|field| report[field].as_u64().unwrap());
        (copies, batch, report["warnings"].to_string())
    };
    let given = plan("--batch 32");
    assert!(matches!(&given, (7, 32, said) if said.contains("a batch of 7")), "{given:?}");
    // The batch is a power of two that depends on the device's speed, capped at the copies.
    let (copies, batch, said) = plan("");
    assert!(copies == batch && [1, 2, 4, 7].contains(&batch), "{copies}, {batch}");
    assert!(!said.contains("room for only"), "{said}");
}

#[test]
fn a_replay_has_the_programs_constants_and_overlapping_bindings() {
    let dir = scaled();
    dir.run("c.lapcap --output 0=@all.bin").assert_says(0, &["1=2xf32=10.5,20.5", "match"]);
    assert_eq!(dir.read("all.bin")[256..], floats(&[10.5, 20.5]));
}

#[test]
fn a_replay_that_computes_something_else_fails() {
    scaled().run("c.lapcap --spec 3=2").assert_says(1, &["output 1", "is 2.5, not 10.5"]);
}

#[test]
fn a_range_that_is_bound_twice_is_reported_once() {
    let dir = scaled();
    let mut capture = Capture::open(dir.path("c.lapcap")).unwrap();
    let spare = Binding { binding: 2, ..capture.manifest.bindings[0].clone() };
    capture.manifest.bindings.push(spare);
    capture.save().unwrap();
    let ran = dir.run("c.lapcap --spec 3=2");
    assert!(ran.stderr.contains("output 1") && !ran.stderr.contains("output 2"), "{ran:?}");
}

#[test]
fn pointers_are_relocated_for_a_replay_and_restored_in_its_outputs() {
    let dir = linked_list();
    dir.run("c.lapcap --output 1=@node.bin").assert_says(0, &["match"]);
    assert_eq!(dir.read("node.bin"), words(&[0x7000_0000_1000, 12]));
    let report = dir.json("c.lapcap --against k.comp --batch 4", 0);
    assert_eq!((&report["mode"], &report["copies"]), (&json!("rotate"), &json!(4)));
    assert_eq!(each(&report, "outputs_match"), json!([true, true]));
}

#[test]
fn edits_are_checked_against_the_programs_outputs() {
    let dir = scaled().with("wrong.comp", SCALE.replace("+ bias", "- bias"));
    let report = dir.json("c.lapcap --against k.comp wrong.comp", 1);
    assert_eq!(each(&report, "outputs_match"), json!([true, true, false]));
    let report = dir.json("c.lapcap --sweep 3=10,11", 1);
    assert_eq!(each(&report, "outputs_match"), json!([true, true, false]));
}

#[test]
fn an_edit_that_does_not_fit_is_explained() {
    let dir = scaled()
        .with("moved.comp", SCALE.replace("binding = 1", "binding = 5"))
        .with("longer.comp", SCALE.replace("float bias;", "float more, bias;"));
    dir.bench("c.lapcap --against moved.comp").assert_says(2, &["binding 5", "does not have"]);
    dir.bench("c.lapcap --against longer.comp").assert_says(2, &["8 bytes of constants", "has 4"]);
    dir.run("c.lapcap --input 4xf32").assert_refusal(2, "its own inputs");
}

#[test]
fn a_capture_describes_itself() {
    let said = [
        "captured: a grid of 2x1x1",
        "set 0, binding 1",
        "f32",
        "264",
        "0+256",
        "3=10.0 (FACTOR)",
        "bias=0.5",
    ];
    scaled().run("c.lapcap/capture.toml --describe").assert_says(0, &said);
}

#[test]
fn emitted_source_is_checked_and_replaces_no_file() {
    let dir = scaled();
    dir.run("c.lapcap --emit-source out.comp").assert_says(0, &["spirv-cross", "exactly"]);
    dir.run("c.lapcap --emit-source out.comp").assert_refusal(2, "--force");
}

#[test]
fn source_that_a_kernel_carries_is_preferred() {
    let dir = scaled();
    dir.tool("glslangValidator", "-V -g k.comp -o c.lapcap/kernel.spv");
    dir.run("c.lapcap --emit-source out.comp").assert_says(0, &["own source", "exactly"]);
    assert_eq!(dir.read("out.comp").trim_ascii(), SCALE.as_bytes());
}

#[test]
fn a_manifest_from_a_windows_editor_reads_the_same() {
    let dir = scaled();
    let path = dir.path("c.lapcap/capture.toml");
    let read = || Capture::open(dir.path("c.lapcap")).map(|it| it.manifest);
    let expected = read().unwrap();
    let text = fs::read_to_string(&path).unwrap();
    let saved = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    fs::write(&path, &saved).unwrap();
    assert_eq!(read().unwrap(), expected);

    fs::write(&path, Vec::from_iter(saved.encode_utf16().flat_map(u16::to_le_bytes))).unwrap();
    dir.run("c.lapcap").assert_refusal(2, "capture.toml: it is not UTF-8; save it so");
}

#[test]
fn a_wrong_manifest_is_refused_by_its_field() {
    let dir = scaled();
    let path = dir.path("c.lapcap/capture.toml");
    let good = fs::read_to_string(&path).unwrap();
    let edits = [
        ("version = 4", "version = 5", "version is 5"),
        ("\"kernel.spv\"", "\"../k.comp\"", "kernel.file"),
        ("\"kernel.spv\"", "\"/etc/hostname\"", "kernel.file"),
        ("bytes = 264\nbefore", "bytes = 4000000000000\nbefore", "memory[0].bytes"),
        ("bytes = 264\nbefore", "bytes = 268\nbefore", "memory[0].bytes"),
        ("offset = 256", "offset = 260", "bindings[0].offset"),
        ("memory = 0", "memory = 1", "bindings[0].memory"),
        ("groups =", "grups =", "grups"),
        ("bytes = 264\nbefore", "global = \"g\"\nbytes = 264\nbefore", "memory[0].global"),
        ("[dispatch]", "[cuda]\nblock = [1, 1, 1]\n[dispatch]", "has no bindings"),
        ("features = []", "features = [\"warp\"]", "kernel.features"),
    ];
    for (old, new, field) in edits {
        assert!(good.contains(old), "{old} in {good}");
        fs::write(&path, good.replacen(old, new, 1)).unwrap();
        dir.run("c.lapcap").assert_says(2, &[field]);
    }
    fs::remove_file(path).unwrap();
    dir.run("c.lapcap").assert_refusal(2, "unfinished");
}

#[test]
fn a_cuda_capture_is_swept_only_through_its_source() {
    let dir = TestDir::new();
    let manifest = Manifest { cuda: Some(CudaLaunch::default()), ..Manifest::default() };
    Writer::create(&dir.path("c.lapcap"), manifest, b"", true).unwrap().finish().unwrap();
    dir.bench("c.lapcap --sweep TILE=1,2").assert_refusal(2, "--against FILE.cu");
}

#[test]
fn damaged_memory_is_refused() {
    let dir = scaled();
    let name = Capture::open(dir.path("c.lapcap")).unwrap().manifest.memory.remove(0).before;
    let path = dir.path("c.lapcap").join(name);
    let good = fs::read(&path).unwrap();
    let mut flipped = good.clone();
    flipped[14] ^= 1;
    for bad in [&good[..good.len() / 2], &flipped] {
        fs::write(&path, bad).unwrap();
        dir.run("c.lapcap").assert_refusal(2, "memory[0]");
    }
    fs::write(dir.path("outside"), good).unwrap();
    fs::remove_file(&path).unwrap();
    std::os::unix::fs::symlink(dir.path("outside"), &path).unwrap();
    dir.run("c.lapcap").assert_refusal(2, "memory[0]");
}
