//! `gpulap record`: statuses, the output folder, and what it says when nothing was recorded.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use gpulap_synthetic::{Producer, dispatch, process, write_stream};
use gpulap_trace::record::Process;

use crate::test_dir::TestDir;
use crate::{FAKE_PROBE, make_recording, names_in, record, run};

#[test]
fn the_program_keeps_its_output_and_status_and_the_table_goes_to_standard_error() {
    let dir = TestDir::with_recording(3);
    let script = format!("{FAKE_PROBE}; echo hello; exit 3");
    let ran = dir.record("", &script);
    assert_eq!((ran.status, &*ran.stdout), (3, "hello\n"));
    assert!(ran.stderr.contains("\nsaxpy   100.0%      3"), "{ran:?}");

    let quiet = dir.record("--quiet", &script);
    assert_eq!((quiet.status, &*quiet.stderr), (3, ""));
    assert_eq!(names_in(&dir), ["made.lap", "sh-1.lap", "sh-2.lap"]);
}

#[test]
fn the_table_ends_with_a_capture_command_that_a_shell_can_take() {
    let dir = TestDir::with_recording(3);
    let script = format!("{FAKE_PROBE} # it's $HOME");
    let ran = dir.record("", &script);
    let (_, command) = ran.stderr.split_once("To capture the top kernel: ").unwrap();
    let words = "gpulap capture --kernel saxpy --nth 1 -- sh -c".split(' ').chain([&*script]);
    assert_eq!(shlex::split(command).unwrap(), Vec::from_iter(words));
}

#[test]
fn a_bad_edit_is_refused_before_the_program_runs() {
    let dir = TestDir::new().with("a.wgsl", "").with("a.spv", "text");
    for (edit, words) in [
        ("a.spv", "as in 9f3a61c2=faster.comp"),
        ("saxpy.lapcap=a.spv", "the capture \"saxpy.lapcap\""),
        ("9f3a61c2=missing.spv", "missing.spv"),
        ("9f3a61c2=a.wgsl", "a.wgsl has no compute entry point"),
        ("9f3a61c2=a.spv?block=32", "a.spv is no CUDA kernel"),
        ("9f3a61c2=a.spv", "a.spv: "),
    ] {
        dir.record(&format!("--replace {edit}"), "touch ran").assert_says(125, &[words]);
    }
    assert_eq!(names_in(&dir), ["a.spv", "a.wgsl"]);
}

#[test]
fn flags_reach_the_probe() {
    let dir = TestDir::new();
    let flags =
        "--timing isolated --kernel mul* --sample 4 --data device,dispatch --counters invocations";
    let script =
        r#"echo "$GPULAP_TIMING $GPULAP_KERNEL $GPULAP_SAMPLE $GPULAP_DATA $GPULAP_COUNTERS""#;
    assert_eq!(dir.record(flags, script).stdout, "isolated mul* 4 dispatch,device invocations\n");
}

#[test]
fn a_bad_flag_exits_with_gpulaps_own_failure_status() {
    let dir = TestDir::new();
    let options = ["--timing fast", "--sample 0", "--data disk", "--kernel [", "--counters cache"];
    for flags in options.into_iter().chain(["--duration 0", "--delay soon", "--what"]) {
        let ran = dir.record(flags, "echo ran");
        assert_eq!((ran.status, &*ran.stdout), (125, ""), "{flags}");
    }
    dir.record("-o missing/run.lap", "echo ran")
        .assert_refusal(125, "cannot create missing/run.lap");
    assert!(names_in(&dir).is_empty());
}

#[test]
fn a_program_that_cannot_start_leaves_nothing_and_destroys_nothing() {
    let dir = TestDir::with_recording(1).with("text", "");
    dir.gpulap("record -- ./missing").assert_refusal(127, "cannot run ./missing");
    dir.gpulap("record -o new.lap -- ./text").assert_refusal(126, "Permission denied");
    dir.gpulap("record -o made.lap --force -- ./missing").assert_refusal(127, "./missing");
    assert_eq!(names_in(&dir), ["made.lap", "text"]);
    assert_eq!(names_in(dir.path("made.lap")), ["1.stream"]);
}

#[test]
fn a_missing_interpreter_is_not_called_a_wrong_name() {
    let dir = TestDir::new();
    // A child writes it, since a file that another test's fork has open for writing cannot be run.
    dir.record("", "echo '#!/missing' > script && chmod +x script");
    dir.gpulap("record -- ./script").assert_refusal(127, "its interpreter");
}

#[test]
fn the_command_that_it_suggests_can_be_pasted() {
    let dir = TestDir::with_recording(1);
    let mut command = dir.command("record");
    command.args(["--output=-my run.lap", "--", "sh", "-c", FAKE_PROBE]).env("COLUMNS", "30");
    let ran = run(command);
    assert!(ran.stderr.contains(" gpulap report './-my run.lap'\n"), "{ran:?}");
}

#[test]
fn only_force_replaces_a_recording_and_it_keeps_other_files() {
    let dir = TestDir::with_recording(1);
    let made = dir.path("made.lap");
    for name in ["1.stopped", "host-7-1910a0b0c0d0e0f0.stopped", "server.stopped", "video.stream"] {
        fs::write(made.join(name), "text").unwrap();
    }
    fs::write(made.join("empty.stream"), "").unwrap();
    dir.record("-o made.lap", "echo ran").assert_refusal(125, "pass --force");
    dir.record("-o made.lap/video.stream --force", "echo ran").assert_refusal(125, "not a folder");
    assert_eq!(names_in(&made).len(), 6);

    let script = "cp made.lap/1.stream made.lap/2.stream";
    assert_eq!(dir.record("-o made.lap --force", script).status, 0);
    assert_eq!(names_in(&made), ["2.stream", "empty.stream", "server.stopped", "video.stream"]);
}

#[test]
fn force_keeps_the_old_recording_until_the_new_one_has_a_dispatch() {
    let dir = TestDir::with_recording(3);
    let kept = dir.path("keep.lap");
    fs::rename(dir.path("made.lap"), &kept).unwrap();
    make_recording(&dir, 0);
    for (script, status) in [("exit 2", 2), (FAKE_PROBE, 125)] {
        let ran = dir.record("-o keep.lap --force", script);
        ran.assert_refusal(status, "keep.lap still holds the old recording");
        assert_eq!(names_in(&kept), ["1.stream"]);
    }
    dir.gpulap("report keep.lap").assert_says(0, &["3 dispatches"]);

    // The old recording is moved away while the program still runs.
    fs::remove_dir_all(dir.path("made.lap")).unwrap();
    make_recording(&dir, 5);
    let script = format!(
        "{FAKE_PROBE}; timeout 20 sh -c 'while test -e keep.lap/1.stream; do sleep 0.02; done'"
    );
    dir.record("-o keep.lap --force", &script).assert_says(0, &["5 dispatches"]);
}

#[test]
fn force_keeps_a_backup_of_the_old_recording_if_the_program_fails() {
    let dir = TestDir::with_recording(3);
    fs::rename(dir.path("made.lap"), dir.path("keep.lap")).unwrap();
    make_recording(&dir, 1);
    let ran = dir.record("-o keep.lap --force", &format!("{FAKE_PROBE}; exit 3"));
    ran.assert_says(3, &["1 dispatch", "the old recording is kept as", "keep.lap/old-"]);
    let backup = names_in(dir.path("keep.lap")).into_iter().find(|it| it.ends_with(".lap"));
    let report = dir.gpulap(&format!("report keep.lap/{}", backup.unwrap()));
    report.assert_says(0, &["3 dispatches"]);
}

#[test]
fn force_does_not_let_one_rank_delete_anothers_stream() {
    let dir = TestDir::new();
    Producer::bare(&dir.path("job.lap"), &gpulap_synthetic::rank(0)).close();
    let mut second = record(&dir, "-o job.lap --force", "echo ran");
    second.envs([("RANK", "1"), ("LOCAL_RANK", "1"), ("WORLD_SIZE", "2")]);
    run(second).assert_refusal(125, "pass --append");
}

#[test]
fn secrets_in_a_command_reach_no_stream_and_no_hint() {
    let dir = TestDir::new();
    let mut command = dir.command("record -o run.lap -- env HF_TOKEN=hunter1");
    // The program is a gpulap whose own command line holds a secret.
    fs::write(dir.path("k.wgsl"), "@compute @workgroup_size(1) fn main() {}").unwrap();
    let ran =
        run(command.args([env!("CARGO_BIN_EXE_gpulap"), "run", "k.wgsl", "-I", "token=hunter2"]));
    ran.assert_says(0, &["-- env 'HF_TOKEN=***'", "*** stands for a secret"]);
    for name in names_in(dir.path("run.lap")) {
        let stream = fs::read(dir.path("run.lap").join(name)).unwrap();
        let text = String::from_utf8_lossy(&stream);
        assert!(text.contains("token=***") && !text.contains("hunter"));
    }
    dir.gpulap("record -- HF_TOKEN=hunter1 true").assert_refusal(127, "HF_TOKEN=***:");
}

#[test]
fn secrets_in_an_older_recording_are_masked_as_it_is_read() {
    let dir = TestDir::new();
    let command = "prog --api-key hunter1 --max-tokens 128".split(' ').map(Vec::from).collect();
    let process = Process { command, ..process(1) };
    write_stream(&dir.path("old.lap"), &process, &["saxpy"], &[dispatch(0, 10, 18)]);
    let mut texts = vec![dir.gpulap("report old.lap --format json").stdout];
    for file in ["old.html", "old.parquet"] {
        assert_eq!(dir.gpulap(&format!("export old.lap -o {file}")).status, 0);
        texts.push(String::from_utf8_lossy(&dir.read(file)).into());
    }
    assert!(texts.iter().all(|text| text.contains("--max-tokens") && !text.contains("hunter1")));
}

#[test]
fn it_says_how_far_a_run_without_dispatches_got() {
    let dir = TestDir::new();
    dir.record("", "true").assert_refusal(0, "OpenCL, OpenGL and Level Zero are not");
    assert!(names_in(&dir).is_empty());
    dir.record("-o none.lap", "true").assert_refusal(0, "layer never loaded");
    assert_eq!(dir.gpulap("report none.lap").stdout.trim(), "No dispatch was recorded.");

    Producer::bare(&dir.path("made.lap"), &process(1)).close();
    dir.record("--quiet", FAKE_PROBE).assert_refusal(0, "opened no device");
    make_recording(&dir, 0);
    dir.record("--quiet", FAKE_PROBE).assert_refusal(0, "ran no dispatch");
}

#[test]
fn the_probe_is_unpacked_privately_repaired_and_kept_out_of_a_cache_that_others_can_write() {
    let dir = TestDir::new();
    let (cache, runtime) = (dir.path("cache"), dir.path("runtime"));
    let unpacked = || {
        let mut command = record(&dir, "", r#"printf %s "${VK_ADD_LAYER_PATH%%:*}""#);
        run(command.env("XDG_CACHE_HOME", &cache).env("XDG_RUNTIME_DIR", &runtime)).stdout
    };
    let first = unpacked();
    let library = Path::new(&first).join("libgpulap_probe.so");
    assert!(library.starts_with(&cache));
    assert_eq!(fs::metadata(&first).unwrap().permissions().mode() & 0o777, 0o700);

    fs::write(&library, "damaged").unwrap();
    assert_eq!(unpacked(), first);
    assert!(fs::read(&library).unwrap().starts_with(b"\x7fELF"));

    fs::set_permissions(cache.join("gpulap"), Permissions::from_mode(0o777)).unwrap();
    assert!(Path::new(&unpacked()).starts_with(&runtime));
}
