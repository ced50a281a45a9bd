//! What a capture holds, who can read it, and how it takes its name.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};

use gpulap_capture::Capture;

use super::checks::reasons;
use super::test_dir::TestDir;
use super::{Ran, names_in, run};

/// Sums 64 words in the middle of a pool. With `EDIT`, 1 adds in another order, 2 adds the next word
/// too, 3 loads that but drops it, and 4 takes an equal word from elsewhere.
const POOL: &str = "#version 450
#extension GL_EXT_buffer_reference : require
layout(buffer_reference) buffer Words { uint at[]; };
layout(push_constant) uniform C { Words pool; Words sums; };
void main() {
    uint first = 1000 + 64 * gl_WorkGroupID.x, sum = 0;
    for (uint k = 0; k < 64; k++) sum += pool.at[first + (EDIT == 1 ? 63 - k : k)];
    if (EDIT == 2) sum += pool.at[first + 64];
    if (EDIT == 3) sum += pool.at[first + 64] * (gl_WorkGroupID.y);
    if (EDIT == 4) sum += pool.at[0] - pool.at[first];
    sums.at[gl_WorkGroupID.x] = sum;
}";

const POOL_PROGRAM: &str = "k.comp -DEDIT=0 --input 262144xu32=7 --input 2xu32";

/// `gpulap capture FLAGS` of `gpulap run ARGUMENTS`.
pub fn capture(dir: &TestDir, flags: &str, arguments: &str) -> Command {
    let mut command = dir.command(&format!("capture --kernel * {flags} --"));
    command.args([env!("CARGO_BIN_EXE_gpulap"), "run", "--checks=differs"]);
    command.args(arguments.split_whitespace());
    command
}

fn captured_pool(flags: &str) -> TestDir {
    let dir = TestDir::new().with("k.comp", POOL);
    run(capture(&dir, &format!("-o c.lapcap {flags}"), POOL_PROGRAM))
        .assert_says(0, &["replays exactly"]);
    dir
}

/// The index of the pool among the capture's inputs, and how many of its words are not zero.
fn pool_in(dir: &TestDir) -> (usize, usize) {
    let capture = Capture::open(dir.path("c.lapcap")).unwrap();
    let index = capture.manifest.memory.iter().position(|memory| memory.bytes >= 1 << 20).unwrap();
    let contents = capture.before(index).unwrap();
    (index, contents.chunks(4).filter(|word| *word != [0; 4]).count())
}

fn assert_private(path: &Path) {
    let mode = fs::metadata(path).unwrap().permissions().mode();
    assert_eq!(mode & 0o077, 0, "{path:?}");
    if path.is_dir() {
        names_in(path).iter().for_each(|name| assert_private(&path.join(name)));
    }
}

#[test]
fn a_capture_holds_only_what_its_kernel_touches_and_only_its_owner_can_read_it() {
    let dir = captured_pool("");
    assert_eq!(pool_in(&dir).1, 64);
    assert_private(&dir.path("c.lapcap"));
    dir.run("c.lapcap --describe").assert_says(0, &["only the memory that its kernel touched"]);
    assert_eq!(pool_in(&captured_pool("--all-memory")).1, 262_144);

    let ran = run(dir.command("capture --kernel * -- sh -c").arg("stat -c %a .gpulap-staging-*"));
    assert_eq!(ran.stdout, "700\n");
}

#[test]
fn a_read_of_memory_that_a_capture_leaves_out_is_judged_correctly_and_reported() {
    let dir = captured_pool("");
    let index = pool_in(&dir).0;
    let edits = [1, 2, 3, 4].map(|edit| format!("k.comp?D=EDIT={edit}")).join(" ");
    let report = dir.json(&format!("c.lapcap --mode batch --against {edits}"), 1);
    assert_eq!(reasons(&report), ["right", "other_inputs", "right", "differs"]);
    let explanation = |variant: usize| report["variants"][variant]["explanation"].to_string();
    assert!(explanation(2).contains("memory that the capture leaves out"), "{report}");
    assert!(explanation(4).contains(&format!("reads byte 0 of input {index}, which")), "{report}");

    let words = format!("reads byte 4256 of input {index}, which the capture leaves out");
    dir.run("c.lapcap --groups 2").assert_says(0, &[&words, "--all-memory"]);
    let replaced = dir.run(&format!("c.lapcap --groups 2 --input {index}+4256=64xu32=1"));
    replaced.assert_says(0, &["=192,1,0,0,64,0,0,0"]);
    assert!(!replaced.stderr.contains("leaves out"), "{replaced:?}");
}

#[test]
fn captures_that_are_made_at_once_get_names_of_their_own() {
    let source = "@group(0) @binding(0) var<storage, read_write> a: u32;
        @compute @workgroup_size(1) fn work() { a += 1; }";
    let dir = TestDir::new().with("k.wgsl", source);
    let start = |_| {
        let mut command = capture(&dir, "", "k.wgsl --entry work --input u32");
        command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap()
    };
    for child in [(); 4].map(start) {
        Ran::from(child.wait_with_output().unwrap()).assert_says(0, &["replays exactly"]);
    }
    let names = ["k.wgsl", "work.2.lapcap", "work.3.lapcap", "work.4.lapcap", "work.lapcap"];
    assert_eq!(names_in(&dir), names);
}

#[test]
fn the_old_capture_keeps_its_name_at_every_moment_of_being_replaced() {
    let dir = captured_pool("--all-memory");
    let mut command = capture(&dir, "-o c.lapcap --force", POOL_PROGRAM);
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    while child.try_wait().unwrap().is_none() {
        assert!(dir.path("c.lapcap").exists());
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    assert_eq!((pool_in(&dir).1, names_in(&dir).len()), (64, 2));
}
