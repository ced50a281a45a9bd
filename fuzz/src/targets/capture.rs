//! A capture's manifest and memory, as far as a replay goes without a device.

use std::fs;
use std::path::Path;

use gpulap_bench::unstable;
use gpulap_capture::{
    CUBIN_FILE, Capture, MANIFEST_FILE, Manifest, Reach, Relocation, SPIRV_FILE, Writer,
};

use super::parts;

/// A part's tag is a position here.
const FILES: [&str; 10] = [
    MANIFEST_FILE,
    SPIRV_FILE,
    "a.lz4",
    "b.bin",
    "c.bin",
    CUBIN_FILE,
    "memory/0.before.lz4",
    "memory/0.touched.lz4",
    "memory/1.before.lz4",
    "memory/1.after.lz4",
];

/// A capture of each later format, among the promises.
const FIXTURES: [&str; 3] =
    ["format-2/trimmed.lapcap", "format-3/triton.lapcap", "format-4/image.lapcap"];

const MEMORY: &str = r#"
[[memory]]
bytes = 256
address = "0x1000"
before = "a.lz4"
after = { offset = 8, bytes = 16, file = "b.bin" }
[[memory]]
bytes = 16
address = "0x1100"
before = "b.bin"
[[pointers]]
declared = [0]
[[pointers]]
memory = 1
guessed = [0]
"#;

const VULKAN: &str = r#"version = 1
bindings = [
  { set = 0, binding = 1, memory = 0, offset = 4, bytes = 8 },
  { set = 0, binding = 2, element = 1, memory = 1, offset = 0, bytes = 16, texels = { type = "u8", channels = 4 } },
]
origin = { nth = 1, duration_ns = 5, check = "exact" }
dispatch = { groups = [1, 2, 3], constants = "00100000 00000000" }
[kernel]
name = "k"
id = "0x9f"
file = "kernel.spv"
entry_point = "main"
features = ["f16"]
specialization = [{ id = 1, value = "0100" }]
"#;

const CUDA: &str = r#"version = 1
kernel = { name = "k", file = "kernel.spv", entry_point = "_Z1kPf" }
dispatch = { groups = [1, 1, 1], constants = "08110000 00000000" }
cuda = { block = [32, 1, 1], shared_bytes = 4, cluster = [2, 1, 1] }
[[memory]]
bytes = 8
address = "0x2000"
global = "table"
before = "c.bin"
"#;

/// An LZ4 frame of 256 ones, without a checksum that would reject mutations.
const ONES: &[u8] =
    b"\x04\x22\x4d\x18\x60\x40\x82\x0b\0\0\0\x1f\x01\x01\0\xe7\x50\x01\x01\x01\x01\x01\0\0\0\0";

pub fn seeds() -> Vec<Vec<u8>> {
    let pointers = [0x1008_u64, 0x1110].map(u64::to_le_bytes).concat();
    let seed = |start| {
        let manifest = [start, MEMORY].concat();
        parts::join((0..).zip([manifest.as_bytes(), b"code", ONES, &pointers, &pointers[..8]]))
    };
    let mut above = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().map(|it| it.join("promises"));
    let promises = above.find(|folder| folder.is_dir()).unwrap();
    let fixture = |name| {
        let read = |(tag, file)| Some((tag, fs::read(promises.join(name).join(file)).ok()?));
        parts::join((0..).zip(FILES).filter_map(read))
    };
    [VULKAN, CUDA].map(seed).into_iter().chain(FIXTURES.map(fixture)).collect()
}

pub fn check(input: &[u8]) -> Option<()> {
    let (folder, pruned) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    fs::create_dir(folder.path().join("memory")).unwrap();
    for (tag, part) in parts::split(input).take(FILES.len()) {
        fs::write(folder.path().join(FILES[usize::from(tag) % FILES.len()]), part).unwrap();
    }
    let replay = gpulap_bench::Capture::open(folder.path()).ok()?;
    let _ = (replay.inputs(), replay.specialization().count(), replay.require(Default::default()));
    let _ = replay.code();
    let _ = (unstable::capture_as_json(&replay), unstable::captured_arrays(&replay));
    let _ = (unstable::describe_constants(&replay), unstable::describe_descriptors(&replay));
    let _ = (unstable::describe_inputs(&replay), unstable::describe_origin(&replay));
    replay.workload().ok()?;

    let capture = Capture::open(folder.path()).unwrap();
    let manifest = &capture.manifest;
    let bases: Vec<_> = (1..=manifest.memory.len() as u64).map(|it| it << 44).collect();
    let relocation = Relocation { manifest, bases };
    relocation.apply(None, &mut manifest.dispatch.constants.0.clone());
    // A snapshot's files are not compressed.
    let empty = Manifest { memory: Vec::new(), ..manifest.clone() };
    let mut snapshot = Writer::create(&folder.path().join("snapshot"), empty, b"", false).unwrap();
    for (memory, listed) in manifest.memory.iter().enumerate() {
        let before = capture.before(memory).unwrap();
        let mut after = before.clone();
        capture.apply_change(memory, &mut after).unwrap();
        snapshot.add_memory(listed.address.map(|it| it.0), &before, &after).unwrap();
        snapshot.name_memory(listed.global.clone());
        snapshot.describe_image(listed.image.clone());
        let mut moved = before.clone();
        relocation.apply(Some(memory), &mut moved);
        relocation.undo(&before, &mut moved);
    }
    // Treat the capture as a snapshot, and prune it to the memory that its pointers reach.
    let snapshot = snapshot.finish().unwrap();
    let reach = Reach::find(&snapshot, None, |_| true).unwrap();
    reach.known_changes();
    let _ = reach.write(pruned.path(), snapshot.manifest.clone());

    capture.save().unwrap();
    assert_eq!(&Capture::open(folder.path()).unwrap().manifest, manifest);
    Some(())
}
