//! `--paused`, `gpulap resume` and `gpulap pause`, which the program runs on its own recording.

use std::env;
use std::process::Command;

use gpulap_harness::{PRODUCTS, Recording, output};

use super::prelude::*;
use crate::scenario::LIMIT;

cases! {
    BOTH_CLOCKS => [command_buffers_and_labels_outlast_a_pause],
    &["shader"] => [
        a_paused_program_runs_its_own_code,
        a_request_may_come_before_the_first_device,
        a_rank_that_starts_late_obeys_an_earlier_resume,
    ],
}

const GPULAP: &str = "GPULAP_FOR_THE_PROGRAM";

fn switch(command: &str) -> Result<()> {
    if let Some(recording) = env::var_os("GPULAP_OUTPUT") {
        ensure!(Command::new(env::var(GPULAP)?).arg(command).arg(recording).status()?.success());
    }
    Ok(())
}

fn paused(scenario: Scenario) -> Scenario {
    scenario.flags(&["--paused"]).variable(GPULAP, PRODUCTS.command("gpulap").get_program())
}

fn command_buffers_and_labels_outlast_a_pause(test: &Test) -> Result<()> {
    let scenario = test.tallying(|gpu, tally| {
        let queue = gpu.queue();
        let (reused, early, fresh) =
            (tally.kernel("reused")?, tally.kernel("early")?, tally.kernel("fresh")?);
        let repeated = queue.record(Usage::Repeated, |commands| tally.add(commands, &reused, 1))?;
        let once = queue.record(Usage::Once, |commands| tally.add(commands, &early, 1))?;
        queue.run(|commands| _ = commands.begin_label(c"serving"))?;
        let run_both = || queue.start(&repeated)?.wait().and_then(|()| tally.run(&fresh, 1));
        run_both()?;
        switch("resume")?;
        queue.start(&once)?.wait()?;
        run_both()?;
        switch("pause")?;
        run_both()?;
        switch("resume")?;
        run_both()?;
        queue.run(|commands| _ = commands.end_label())?;
        tally.expect(9)
    })?;
    let outcome = paused(scenario).record()?;
    outcome.expect_counted(&[("reused", 2), ("early", 1), ("fresh", 2)])?;
    assert_eq!(outcome.summary.more["untimed_reasons"], json!({"paused": 1}));
    ensure!(outcome.dispatches()?.iter().all(|dispatch| dispatch.label == "serving"));
    Ok(())
}

fn a_paused_program_runs_its_own_code(test: &Test) -> Result<()> {
    const LAYER: &std::ffi::CStr = c"VK_LAYER_GPULAP_watcher";
    let scenario = test.scenario(|| {
        let gpu = open_with(Setup { layer: Some(LAYER), ..Setup::default() })?;
        let tally = Tally::new(&gpu)?;
        let kernel = tally.kernel_with_entry_point(c"watched")?;
        for command in ["resume", "pause"] {
            tally.run(&kernel, 1)?;
            switch(command)?;
        }
        tally.run(&kernel, 1)?;
        tally.expect(3)
    })?;
    let outcome = paused(scenario).with_fault_layer(LAYER.to_str()?)?.record()?;
    assert_eq!(outcome.stdout, "plain\nclocked\nplain\n");
    outcome.expect_counts(&[("watched", 1)])
}

/// A shell script in which `$0` is gpulap.
fn script(text: &str) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-c", text]).arg(PRODUCTS.command("gpulap").get_program());
    shell
}

/// The folder holds only the streams of an earlier run until the program opens its device.
fn a_request_may_come_before_the_first_device(test: &Test) -> Result<()> {
    let scenario = test.scenario(|| count_to_three(&open()?, "served"))?;
    let recording = scenario.record()?.recording;
    let resuming = script(r#""$0" resume "$GPULAP_OUTPUT" && exec "$0" demo"#);
    output(&mut recording.record(&["--paused", "--force"], &resuming), LIMIT)?;
    assert_eq!(recording.summary()?.dispatches, 145);
    let pausing = script(r#""$0" pause "$GPULAP_OUTPUT" && exec "$0" demo"#);
    output(&mut recording.record(&["--append"], &pausing), LIMIT)?;
    assert_eq!(recording.summary()?.dispatches, 145);
    Ok(())
}

fn a_rank_that_starts_late_obeys_an_earlier_resume(_: &Test) -> Result<()> {
    let recording = Recording::new(&PRODUCTS)?;
    let first_rank = script(
        r#""$0" resume "$GPULAP_OUTPUT" &&
           exec "$0" record --paused --append -o "$GPULAP_OUTPUT" -- "$0" demo"#,
    );
    output(&mut recording.record(&["--paused", "--append"], &first_rank), LIMIT)?;
    assert_eq!(recording.summary()?.dispatches, 145);
    Ok(())
}
