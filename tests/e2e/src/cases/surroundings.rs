//! Programs that clear their environment, and gpulap inside gpulap.

use std::fs;

use gpulap_harness::{PRODUCTS, Recording};

use super::prelude::*;
use crate::{os, tally};

cases! {
    &["shader"] => [environment_cleared_at_once, environment_cleared_later],
    &["shader"] => [record_in_record, capture_in_record, record_in_capture],
}

const INNER_WARNS: &str = "will see nothing of the program";

fn environment_cleared_at_once(test: &Test) -> Result<()> {
    let scenario = test.scenario(|| {
        os::clear_environment();
        gpulap_support::Gpu::open_with(Setup::default()).map(drop)
    })?;
    let outcome = scenario.record()?;
    ensure!(outcome.stderr.contains("env -i"), "no cause is given:\n{}", outcome.stderr);
    outcome.expect_counted(&[])
}

fn environment_cleared_later(test: &Test) -> Result<()> {
    let scenario = test.tallying(|_, tally| {
        os::clear_environment();
        tally.run(&tally.kernel("clé à molette")?, 3)?;
        tally.expect(3)
    })?;
    let outcome = scenario.record()?;
    outcome.expect_counts(&[("clé à molette", 1)])?;
    scenario.capture(&["--kernel", "clé à *"], 0)?.exact()?;

    let (id, folder) = (&outcome.summary.kernels[0].id, tempfile::tempdir()?);
    let edit = folder.path().join("clé usée.comp");
    fs::write(&edit, tally::SOURCE.replace("amount", "step"))?;
    let flag = format!("--replace={id}={}", edit.display()).leak();
    let replaced = scenario.flags(&[flag]).record()?;
    ensure!(replaced.summary.kernels[0].id != *id, "it was not replaced:\n{}", replaced.stderr);
    Ok(())
}

/// The program, run by another gpulap with these arguments and an output at this path.
fn nested(test: &Test, arguments: &[&str]) -> Result<(Scenario, Recording)> {
    let scenario = test.scenario(|| count_to_three(&open()?, "kernel"))?;
    let inner = Recording::new(&PRODUCTS)?;
    let [gpulap, output] =
        [PRODUCTS.folder().join("gpulap"), inner.path()].map(|it| it.display().to_string());
    Ok((scenario.launched_by(&[&[&*gpulap], arguments, &["-o", &output]].concat()), inner))
}

fn record_in_record(test: &Test) -> Result<()> {
    let (scenario, inner) = nested(test, &["record"])?;
    let outer = scenario.record()?;
    ensure!(outer.stderr.contains(INNER_WARNS), "{}", outer.stderr);
    assert_eq!(inner.summary()?.counts(), [("kernel", 1)].into());
    outer.expect_counted(&[])
}

/// The replay that checks the capture is not the program's work.
fn capture_in_record(test: &Test) -> Result<()> {
    let (scenario, _inner) = nested(test, &["capture", "--kernel=kernel"])?;
    let outer = scenario.record()?;
    ensure!(outer.stderr.contains("replays exactly"), "{}", outer.stderr);
    outer.expect_counted(&[])
}

fn record_in_capture(test: &Test) -> Result<()> {
    let (scenario, inner) = nested(test, &["record"])?;
    scenario.capture(&["--kernel=kernel"], 125)?.expect_refusal(INNER_WARNS)?;
    assert_eq!(inner.summary()?.counts(), [("kernel", 1)].into());
    Ok(())
}
