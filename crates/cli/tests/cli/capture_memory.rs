//! Captures of 384 MiB, with too little memory to hold them several times over.

use std::process::Command;
use std::time::Duration;

use gpulap_capture::Capture;
use gpulap_harness::output;

use crate::test_dir::TestDir;
use crate::{run, under};

const BUFFER_BYTES: u64 = 128 << 20;
const ALL_BYTES: u64 = 3 * BUFFER_BYTES;

/// A kernel that changes two words, which lie in different blocks of the layer's copies.
const KERNEL: &str = "#version 450
#extension GL_EXT_buffer_reference : require
layout(buffer_reference) buffer Words { uint at[]; };
layout(push_constant) uniform C { Words a, b, c, sum; };
void main() { sum.at[0] = a.at[1] + b.at[2] + c.at[3]; b.at[5000] = 0; b.at[70001] = 9; }";

const PROGRAM: &str = "run k.comp --checks=differs --input=33554432xu32=1 \
    --input=33554432xu32=2 --input=33554432xu32=0 --input=u32";

/// `gpulap ARGUMENTS`, in which each process may have this much data.
fn capped(dir: &TestDir, bytes: u64, arguments: &str) -> Command {
    let mut command = dir.command(arguments);
    if arguments.ends_with("--") {
        command.arg(env!("CARGO_BIN_EXE_gpulap")).args(PROGRAM.split_whitespace());
    }
    // The stacks of lavapipe's threads count as data.
    command.env("LP_NUM_THREADS", "2");
    under(&["sh", "-c"], &format!("ulimit -d {}", bytes >> 10), &command)
}

#[test]
fn a_capture_takes_little_more_than_one_copy_of_its_memory() {
    let dir = TestDir::new().with("k.comp", KERNEL);
    let limit = Duration::from_secs(600);
    let plain = output(&mut dir.command(PROGRAM), limit).unwrap();
    // The limit counts the pages of the layer's copies that are never touched.
    let mut capture = capped(&dir, 6 * ALL_BYTES, "capture --kernel * -o c.lapcap --");
    let captured = output(&mut capture, limit).unwrap();
    assert!(captured.stderr.contains("replays exactly"), "{captured:?}");

    let manifest = Capture::open(dir.path("c.lapcap")).unwrap().manifest;
    let changes = manifest.memory.iter().filter_map(|memory| memory.after.as_ref());
    assert!(changes.clone().any(|it| it.bytes == 4 * (70001 - 5000) + 1), "{manifest:?}");
    // Other drivers may commit host-visible memory as it is allocated.
    if manifest.origin.device.starts_with("llvmpipe") {
        let extra = captured.peak_bytes.saturating_sub(plain.peak_bytes);
        assert!(extra < ALL_BYTES * 3 / 2, "it took {extra} bytes more than the program");
    }
}

#[test]
fn short_of_memory_a_capture_is_refused_and_the_program_is_unharmed() {
    let dir = TestDir::new().with("k.comp", KERNEL);
    let expected = run(capped(&dir, 3 * ALL_BYTES, PROGRAM));
    let refused = run(capped(&dir, 3 * ALL_BYTES, "capture --kernel * -o c.lapcap --"));
    refused.assert_says(125, &["there is no memory for its copies"]);
    assert_eq!((expected.status, expected.stdout), (0, refused.stdout));
    assert!(!dir.path("c.lapcap").exists());
}
