//! `gpulap report`.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use gpulap_synthetic::{dispatch, rank, write_stream};
use gpulap_trace::record::Process;

use crate::test_dir::TestDir;
use crate::{Ran, run};

#[test]
fn bad_input_gets_one_message_and_status_2() {
    let dir = TestDir::with_recording(1);
    let refusal = |arguments, words| dir.gpulap(arguments).assert_refusal(2, words);
    refusal("report missing.lap", "cannot read the recording missing.lap");
    refusal("report \x1b[2J", r"recording \u{1b}[2J");
    refusal("report .", "is not a recording");
    refusal(
        "report made.lap --format json --sort speed",
        "use one of: name, id, share, count, total",
    );
    assert_eq!(dir.gpulap("report made.lap --view frames").status, 2);
    fs::write(dir.path("made.lap/1.stream"), [0x55; 100]).unwrap();
    refusal("report made.lap", "it is damaged");
}

#[test]
fn csv_leaves_its_warnings_to_standard_error() {
    let dir = TestDir::with_recording(3);
    let stream = dir.path("made.lap/1.stream");
    let bytes = fs::read(&stream).unwrap();
    fs::write(stream, &bytes[..bytes.len() - 1]).unwrap();

    let ran = dir.gpulap("report made.lap --view dispatches --format csv");
    assert_eq!((ran.status, ran.stdout.lines().count()), (0, 4));
    assert!(ran.stderr.contains("incomplete"), "{ran:?}");
}

#[test]
fn a_closed_pipe_ends_the_report_quietly() {
    let dir = TestDir::with_recording(20_000);
    for format in ["table", "json", "csv"] {
        let mut report =
            dir.command(&format!("report made.lap --view dispatches --format {format}"));
        let mut child = report.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
        let ran = Ran::from(child.wait_with_output().unwrap());
        assert_eq!((ran.status, &*ran.stderr), (0, ""), "{format}");
    }
}

#[test]
fn a_full_disk_on_standard_output_is_an_error() {
    let dir = TestDir::with_recording(1);
    let full = fs::File::options().write(true).open("/dev/full").unwrap();
    run(dir.command("report made.lap").stdout(full)).assert_refusal(2, "No space left");
}

#[test]
fn a_flag_that_the_view_does_not_use_gets_a_warning() {
    let dir = TestDir::with_recording(1);
    let stderr = |flags| dir.gpulap(&format!("report made.lap {flags}")).stderr;
    assert!(stderr("--view queues --kernel x").contains("--kernel changes only"));
    assert!(stderr("--view labels --split").contains("--split changes only"));
    assert_eq!(stderr("--kernel x --split"), "");
}

#[test]
fn from_and_until_limit_a_view() {
    let dir = TestDir::with_recording(300);
    let report = |flags| dir.gpulap(&format!("report made.lap {flags}"));
    let rows = report("--view dispatches --format csv --from 500ns --until 1.5us").stdout;
    assert_eq!(rows.lines().count(), 1 + 100);
    assert!(report("--from 1us").stdout.contains("from 1µs is counted.\n200 dispatches"));
    assert!(report("--from 1h").stdout.contains("No dispatch started between"));
    report("--from 2s --until 2000ms").assert_refusal(2, "pass a later --until");
}

#[test]
fn a_copy_of_a_recording_counts_once_and_a_repeated_job_is_pointed_out() {
    let dir = TestDir::new();
    for (name, pid) in [("first", 1), ("copy", 1), ("again", 2)] {
        let process = Process { pid, ..rank(0) };
        write_stream(&dir.path(name), &process, &["saxpy"], &[dispatch(0, 0, 8)]);
    }
    let copied = dir.gpulap("report first copy");
    assert!(
        copied.stdout.contains("1 dispatch on") && !copied.stdout.contains("Warning"),
        "{copied:?}"
    );
    dir.gpulap("report first again").assert_says(0, &["ran its command 2 times"]);
}
