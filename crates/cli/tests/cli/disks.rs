//! Disks that are full, read-only or `noexec`, and paths with spaces and accents.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;

use gpulap_harness::report_missing;

use crate::test_dir::{TestDir, wgsl};
use crate::{Ran, make_recording, names_in, record, run, under};

const PRINT_PROBE_FOLDER: &str = r#"printf %s "${VK_ADD_LAYER_PATH%%:*}""#;

/// Runs `command` with a tmpfs at `disk`, which only that command can see.
fn with_disk(dir: &TestDir, options: &str, then: &str, command: &Command) -> Option<Ran> {
    fs::create_dir_all(dir.path("disk")).unwrap();
    let unshare = ["unshare", "--map-root-user", "--mount", "sh", "-c"];
    let mount = format!("mount -t tmpfs -o {options} none disk");
    let mut trial = Command::new(unshare[0]);
    trial.args(&unshare[1..]).arg(&mount).current_dir(dir);
    if !trial.output().is_ok_and(|it| it.status.success()) {
        report_missing("this user cannot mount a tmpfs in a namespace");
        return None;
    }
    Some(run(under(&unshare, &format!("{mount}; {then}"), command)))
}

#[test]
fn a_capture_onto_a_full_disk_says_so() {
    let dir = TestDir::new();
    let mut capture = dir.command("capture --kernel seed_board -o disk/c.lapcap --");
    capture.args([env!("CARGO_BIN_EXE_gpulap"), "demo"]);
    let fill = "head -c 4096 /dev/zero > disk/filler";
    // The request to the probe takes the other page.
    if let Some(ran) = with_disk(&dir, "size=8k", fill, &capture) {
        ran.assert_says(125, &["cannot capture execution 1: the disk is full", "as on the CPU"]);
    }
}

#[test]
fn a_failed_write_keeps_the_old_file_and_leaves_no_partial_one() {
    let dir = TestDir::new().with("k.wgsl", wgsl("u32", "a[i] += 1;")).with("old", "old");
    make_recording(&dir, 2000);
    for arguments in [
        "export made.lap --to html -o old",
        "export made.lap --to perfetto -o old",
        "export made.lap --to parquet -o old",
        "run k.wgsl --input 9000xu32 --output 0=@old",
    ] {
        let command = dir.command(&format!("{arguments} --force"));
        run(under(&["sh", "-c"], "ulimit -f 2", &command)).assert_refusal(2, "cannot write old");
        assert_eq!(dir.read("old"), b"old");
        assert_eq!(names_in(&dir), ["k.wgsl", "made.lap", "old"]);
    }
}

#[test]
fn the_program_is_still_killed_by_its_file_size_limit() {
    let script = "ulimit -c 0 && ulimit -f 0 && echo > file";
    let dir = TestDir::new();
    dir.record("", script).assert_says(153, &["ended by SIGXFSZ"]);
}

#[test]
fn the_probe_avoids_a_cache_that_is_full_read_only_or_noexec() {
    let dir = TestDir::new();
    let mut command = record(&dir, "", PRINT_PROBE_FOLDER);
    command.env("XDG_CACHE_HOME", dir.path("disk")).env("XDG_RUNTIME_DIR", dir.path("spare"));
    for (options, home) in
        [("rw", "disk"), ("size=4k", "spare"), ("ro", "spare"), ("noexec", "spare")]
    {
        if let Some(ran) = with_disk(&dir, options, ":", &command) {
            assert!(Path::new(&ran.stdout).starts_with(dir.path(home)), "{options}: {ran:?}");
        }
    }
}

#[test]
fn the_probes_path_has_no_links_and_no_parent_that_others_can_write() {
    let dir = TestDir::new().with("above/cache/file", "");
    symlink("above/cache", dir.path("link")).unwrap();
    let mut command = record(&dir, "", PRINT_PROBE_FOLDER);
    command.env("XDG_CACHE_HOME", dir.path("link")).env("XDG_RUNTIME_DIR", dir.path("spare"));
    for (mode, home) in [(0o755, "above/cache"), (0o777, "spare")] {
        fs::set_permissions(dir.path("above"), Permissions::from_mode(mode)).unwrap();
        let ran = run(&mut command);
        assert!(Path::new(&ran.stdout).starts_with(dir.path(home)), "{ran:?}");
    }
}

#[test]
fn every_path_may_have_spaces_and_accents() {
    let dir = TestDir::new().with("mon été/noyau é.wgsl", wgsl("u32", "a[i] += 1;"));
    symlink(env!("CARGO_BIN_EXE_gpulap"), dir.path("mon été/prög ram")).unwrap();
    let gpulap = |words: &str| {
        let mut command = dir.command("");
        command.current_dir(dir.path("mon été")).args(words.split('|'));
        run(command.env("XDG_CACHE_HOME", dir.path("ca ché")))
    };
    gpulap("record|-o|r ün.lap|--|./prög ram|demo").assert_says(0, &["145 dispatches"]);
    assert!(dir.path("ca ché/gpulap").is_dir());
    gpulap("export|r ün.lap|--to|html").assert_says(0, &["wrote r ün.html"]);
    gpulap("run|noyau é.wgsl|--input|u32=1|--output|0=@sor tie é.npy").assert_prints("");
    gpulap("run|noyau é.wgsl|--input|@sor tie é.npy").assert_prints("0=u32=3");
}
