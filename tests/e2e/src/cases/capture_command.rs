//! `gpulap capture`: its output folder, its processes and its signals.

use std::process::Command;
use std::{env, fs};

use gpulap_capture::MANIFEST_FILE;

use super::prelude::*;
use crate::captured::{Captured, OUTPUT, contents};

cases! {
    &["auto"] => [force_replaces_only_a_capture, picks_a_process, killed_before_the_dispatch_runs],
}

fn force_replaces_only_a_capture(test: &Test) -> Result<()> {
    let scenario = test.scenario(|| count_to_three(&open()?, "add"))?;
    let (plain, forced) = (["--kernel", "add"], ["--kernel", "add", "--force"]);
    let Captured { folder, .. } = scenario.capture(&plain, 0)?;
    let (manifest, notes) = (folder.path().join(OUTPUT).join(MANIFEST_FILE), "notes.txt");
    let first = fs::read(&manifest)?;

    let Captured { folder, stderr } = scenario.capture_in(folder, &plain, 125)?;
    ensure!(stderr.contains("--force"), "{stderr}");
    let Captured { folder, .. } =
        scenario.capture_in(folder, &["--kernel", "no", "--force"], 125)?;
    fs::write(manifest.with_file_name(notes), "mine")?;
    let Captured { folder, stderr } = scenario.capture_in(folder, &forced, 125)?;
    ensure!(stderr.contains(notes), "{stderr}");
    assert_eq!(fs::read(&manifest)?, first);

    fs::remove_file(manifest.with_file_name(notes))?;
    let _second = scenario.capture_in(folder, &forced, 0)?.exact()?;
    assert_ne!(fs::read(&manifest)?, first);
    Ok(())
}

/// Each of three children dispatches as often as its number, with that many groups.
fn picks_a_process(test: &Test) -> Result<()> {
    const CHILD: &str = "SCENARIO_CHILD";
    let scenario = test.scenario(|| {
        if let Ok(number) = env::var(CHILD) {
            let (gpu, number) = (open()?, number.parse()?);
            let tally = Tally::new(&gpu)?;
            let add = tally.kernel("add")?;
            return (0..number).try_for_each(|_| tally.run(&add, number));
        }
        ["1", "2", "3"].into_iter().try_for_each(|number| {
            let mut child = Command::new(env::current_exe()?);
            ensure!(child.args(env::args().skip(1)).env(CHILD, number).status()?.success());
            Ok(())
        })
    })?;
    let first_to_get_there = scenario.capture(&["--kernel", "add", "--nth", "2"], 0)?.exact()?;
    assert_eq!(contents(&first_to_get_there, 0)?, [[2], [4]]);
    let third = scenario.capture(&["--kernel", "add", "--process", "3"], 0)?.exact()?;
    assert_eq!(contents(&third, 0)?, [[0], [3]]);
    scenario.capture(&["--kernel", "add", "--process", "4"], 125)?.expect_refusal("only 3 opened")
}

fn killed_before_the_dispatch_runs(test: &Test) -> Result<()> {
    let scenario = test.tallying_with(&[Need::Timeline], |gpu, tally| {
        let gate = gpu.timeline()?;
        let add = tally.kernel("add")?;
        let recorded = gpu.queue().record(Usage::Once, |it| tally.add(it, &add, 1))?;
        let pending =
            gpu.queue().submit(&[Batch { waits: &[(&gate, 1)], ..Batch::of(&[&recorded]) }])?;
        // SAFETY: it only ends this process.
        unsafe { libc::raise(libc::SIGKILL) };
        pending.wait()
    })?;
    scenario.capture(&["--kernel", "add"], 128 + libc::SIGKILL)?.expect_refusal("ended before")
}
