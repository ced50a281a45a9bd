//! However a program asks for its device, gpulap adds what it needs and hides nothing.

use gpulap_support::FeatureStyle;

use super::prelude::*;

cases! {
    BOTH_CLOCKS => [
        vulkan_1_0, features_in_their_own_structures, features_without_a_chain,
        unknown_structure_is_tolerated, same_extensions_are_seen,
    ],
    &["timestamp"] => [unknown_structure_reaches_the_driver],
    &["auto"] => [auto_reads_the_clock_unless_it_says_why_not, no_dispatch],
}

fn expect_timed_with(test: &Test, setup: Setup) -> Result<()> {
    let mut scenario = test.scenario(|| count_to_three(&open_with(setup)?, "kernel"))?;
    if setup.unknown_structure {
        scenario = scenario.unvalidated();
    }
    scenario.record()?.expect_sequence(&[("kernel", 3)])
}

fn vulkan_1_0(test: &Test) -> Result<()> {
    let (version, style) = (vk::API_VERSION_1_0, FeatureStyle::Plain);
    expect_timed_with(test, Setup { version, style, ..Setup::default() })
}

fn features_in_their_own_structures(test: &Test) -> Result<()> {
    let (version, style) = (vk::API_VERSION_1_2, FeatureStyle::ByFeature);
    expect_timed_with(test, Setup { version, style, needs: &[Need::Timeline], ..Setup::default() })
}

fn features_without_a_chain(test: &Test) -> Result<()> {
    let (style, needs) = (FeatureStyle::Plain, &[Need::VertexStores]);
    expect_timed_with(test, Setup { style, needs, ..Setup::default() })
}

/// The structures that gpulap must change lie behind one that it cannot copy.
fn unknown_structure_is_tolerated(test: &Test) -> Result<()> {
    expect_timed_with(test, Setup { unknown_structure: true, ..Setup::default() })
}

fn unknown_structure_reaches_the_driver(test: &Test) -> Result<()> {
    let scenario = test.scenario(|| {
        let gpu = open_with(Setup { unknown_structure: true, ..Setup::default() })?;
        let tally = Tally::new(&gpu)?;
        tally.run(&tally.kernel("kernel")?, 3)
    })?;
    let config = Config { needs_unknown_structure: true, ..Config::default() };
    scenario.on_mock(config)?.record()?.expect_sequence(&[("kernel", 3)])
}

fn same_extensions_are_seen(test: &Test) -> Result<()> {
    let mut scenario = test.scenario(|| {
        let gpu = open()?;
        println!("{:?}\n{:?}", gpu.extensions(), gpu.properties().limits);
        count_to_three(&gpu, "kernel")
    })?;
    assert_eq!(scenario.record()?.stdout, scenario.run_alone()?.stdout);
    Ok(())
}

fn auto_reads_the_clock_unless_it_says_why_not(test: &Test) -> Result<()> {
    let outcome = test.scenario(|| count_to_three(&open()?, "kernel"))?.record()?;
    match outcome.summary.ensure_all_timed_by("shader") {
        Ok(()) => Ok(()),
        Err(_) => outcome.expect_warning("the shader clock needs"),
    }
}

/// gpulap's own dispatches, which calibrate its clocks, are not the program's.
fn no_dispatch(test: &Test) -> Result<()> {
    let outcome = test.scenario(|| open().map(drop))?.record()?;
    outcome.expect_counted(&[])?;
    assert!(outcome.summary.complete);
    assert!(outcome.stderr.to_lowercase().contains("no dispatch"), "{}", outcome.stderr);
    Ok(())
}
