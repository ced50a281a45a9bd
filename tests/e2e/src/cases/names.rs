//! What kernels are called, and how names travel.

use std::collections::HashMap;
use std::fs;
use std::process::Command;

use gpulap_support::Unsupported;

use super::prelude::*;
use crate::os;
use crate::tally::{SOURCE, with_total};

cases! {
    BOTH_CLOCKS => [each_source_in_order, as_at_submit],
    &["shader"] => [
        symbol_in_a_library, made_up_names_differ, ids_are_stable, hostile_names_stay_text,
        naming_switch_is_set_unless_the_user_did,
    ],
}

/// Each kernel has every source of a name that the next has, and a better one.
fn each_source_in_order(test: &Test) -> Result<()> {
    let scenario = test.tallying(|_, tally| {
        let with_file = Spirv::glsl("from_file.comp", SOURCE, &["-g"])?;
        let renamed = ["-g", "--source-entrypoint", "main", "-e", "from_entry"];
        let with_entry = Spirv::glsl("from_file.comp", SOURCE, &renamed)?;
        let entry = || tally.layout.kernel(&with_entry).entry_point(c"from_entry");
        tally.run(&entry().module_name("from_module").name("from_pipeline").build()?, 1)?;
        tally.run(&entry().module_name("from_module").build()?, 2)?;
        tally.run(&entry().build()?, 3)?;
        tally.run(&tally.layout.kernel(&with_file).build()?, 4)?;
        tally.expect(10)
    })?;
    let names = ["from_pipeline", "from_module", "from_entry", "from_file.comp"];
    scenario.record()?.expect_sequence(&Vec::from_iter(names.into_iter().zip(1..)))
}

fn as_at_submit(test: &Test) -> Result<()> {
    let scenario = test.tallying(|gpu, tally| {
        let queue = gpu.queue();
        let kernel = tally.kernel("when_recorded")?;
        let buffer = queue.record(Usage::Repeated, |commands| tally.add(commands, &kernel, 1))?;
        kernel.rename("first")?;
        let pending = queue.start(&buffer)?;
        kernel.rename("second")?;
        pending.wait()?;
        queue.start(&buffer)?.wait()?;
        kernel.rename("too_late")?;
        tally.expect(2)
    })?;
    scenario.record()?.expect_sequence(&[("first", 1), ("second", 1)])
}

/// As llama.cpp does, the program passes a copy with one more capability.
fn symbol_in_a_library(test: &Test) -> Result<()> {
    const CAPABILITY_MATRIX: [u32; 2] = [2 << 16 | 17, 0];
    let scenario = test.scenario(|| {
        let (gpu, folder) = (open()?, tempfile::tempdir()?);
        let tally = Tally::new(&gpu)?;
        let words: Vec<_> = tally.code.0.iter().map(u32::to_string).collect();
        let source = format!("const unsigned saxpy_f32[] = {{{}}};", words.join(","));
        fs::write(folder.path().join("kernels.c"), source)?;
        let mut compiler = Command::new("cc");
        compiler.args(["-shared", "kernels.c", "-o", "libkernels.so"]).current_dir(&folder);
        let compiled =
            compiler.status().map_err(|_| Unsupported::Ability("a C compiler".into()))?;
        ensure!(compiled.success());
        os::load_library(&folder.path().join("libkernels.so"))?;

        let (header, rest) = tally.code.0.split_at(5);
        let patched = Spirv([header, &CAPABILITY_MATRIX, rest].concat());
        tally.run(&tally.layout.kernel(&patched).build()?, 3)?;
        tally.expect(3)
    })?;
    scenario.record()?.expect_sequence(&[("saxpy_f32", 3)])
}

fn made_up_names_differ(test: &Test) -> Result<()> {
    let scenario = test.tallying(|_, tally| {
        for amount in [1, 10, 1] {
            let code = with_total(&format!("void main() {{ total += {amount}; }}"))?;
            tally.run(&tally.layout.kernel(&code).build()?, 1)?;
        }
        tally.expect(12)
    })?;
    let dispatches = scenario.record()?.dispatches()?;
    let names: Vec<_> = dispatches.iter().map(|dispatch| &*dispatch.kernel).collect();
    assert!(names[0] == names[2] && names[0] != names[1], "{names:?}");
    assert!(!names.contains(&"main") && !names.contains(&""), "{names:?}");
    Ok(())
}

/// The id is of the original code, so the timing method cannot change it.
fn ids_are_stable(test: &Test) -> Result<()> {
    let scenario = test.scenario(|| count_to_three(&open()?, "steady"))?;
    let id = |scenario: &Scenario| -> Result<String> {
        Ok(scenario.record()?.summary.kernel("steady")?.id.clone())
    };
    let first = id(&scenario)?;
    assert_eq!(first.len(), 8);
    assert_eq!(id(&scenario)?, first);
    assert_eq!(id(&scenario.timed_by("timestamp"))?, first);
    Ok(())
}

fn hostile_names_stay_text(test: &Test) -> Result<()> {
    let long = "very_long_".repeat(500);
    let names: [&[u8]; 6] = [
        b"quote\" comma, back\\slash",
        b"two\nlines\r",
        b"\x1b[2J\x1b]0;title\x07",
        b"bad \xff\xfe bytes",
        b"=1+1",
        long.as_bytes(),
    ];
    let scenario = test.tallying(|_, tally| {
        names.iter().try_for_each(|name| tally.run(&tally.kernel(name)?, 1))?;
        tally.expect(6)
    })?;
    // Validation objects to names that are not UTF-8.
    let outcome = scenario.unvalidated().record()?;
    let mut names = names.map(|name| String::from_utf8_lossy(name).into_owned());
    outcome.expect_counts(&names.each_ref().map(|name| (&**name, 1)))?;

    names[4].insert(0, '\'');
    let rows: Vec<HashMap<String, String>> = outcome.recording.csv("dispatches")?;
    assert_eq!(Vec::from_iter(rows.iter().map(|row| &row["kernel"])), names.each_ref());
    for table in [&outcome.stderr, &outcome.recording.report(&[])?] {
        assert!(!table.contains(|it: char| it.is_control() && it != '\n'), "{table:?}");
        assert!(!table.lines().any(|line| line.starts_with("lines")), "{table}");
    }
    Ok(())
}

fn naming_switch_is_set_unless_the_user_did(test: &Test) -> Result<()> {
    const SWITCH: &str = "GGML_VK_DEBUG_MARKERS";
    let scenario = test.scenario(|| count_to_three(&open()?, &std::env::var(SWITCH)?))?;
    scenario.record()?.expect_counts(&[("1", 1)])?;
    scenario.variable(SWITCH, "mine").record()?.expect_counts(&[("mine", 1)])
}
