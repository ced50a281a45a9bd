//! `gpulap record --append`.

use std::process::Stdio;

use crate::test_dir::TestDir;
use crate::{FAKE_PROBE, Ran, names_in, record};

#[test]
fn ranks_that_start_at_once_share_a_new_folder_and_cache_and_only_one_prints() {
    let dir = TestDir::with_recording(3);
    let start = |rank: u32| {
        let mut command = record(&dir, "--append -o job.lap", FAKE_PROBE);
        command.env("PMI_RANK", rank.to_string()).env("XDG_CACHE_HOME", dir.as_ref());
        command.stderr(Stdio::piped()).spawn().unwrap()
    };
    for (rank, recorder) in Vec::from_iter((0..12).map(start)).into_iter().enumerate() {
        let ran = Ran::from(recorder.wait_with_output().unwrap());
        let hint = "gpulap: when all ranks have ended: gpulap report job.lap\n";
        assert_eq!((ran.status, &*ran.stderr), (0, if rank == 0 { hint } else { "" }));
    }
    dir.gpulap("report job.lap").assert_says(0, &["36 dispatches in 12 processes"]);
}

#[test]
fn without_a_rank_it_shows_all_that_the_folder_now_holds() {
    let dir = TestDir::with_recording(3);
    dir.record("-o made.lap", "true").assert_refusal(125, "--append to add to it");
    dir.record("--append -o made.lap", FAKE_PROBE).assert_says(0, &["6 dispatches"]);
}

#[test]
fn a_recorder_that_fails_leaves_the_folder_to_the_others() {
    let dir = TestDir::new();
    dir.gpulap("record --append -o job.lap -- ./missing").assert_refusal(127, "missing");
    assert_eq!(names_in(&dir), ["job.lap"]);
    for _ in 0..2 {
        dir.record("--append -o job.lap", "true").assert_refusal(0, "never loaded");
    }
    for flags in ["--append", "--append --force -o job.lap"] {
        assert_eq!(dir.record(flags, "true").status, 125, "{flags}");
    }
}
