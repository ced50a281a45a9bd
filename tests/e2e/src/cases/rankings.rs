//! What could make the ranking wrong: shared names, rare kernels, draws, and options without
//! effect.

use std::thread;
use std::time::Duration;

use super::prelude::*;

cases! {
    &["auto"] => [
        generated_name, labels_from_dawn, rare_kernel_in_a_sample, small_warm_up_in_a_sample,
        draws_are_not_idle, a_pause_after_a_small_draw_is_idle,
        counters_get_a_warning, deep_labels_get_a_warning,
    ],
}

fn from_dawn(amount: u32) -> Result<Spirv> {
    let source = format!(
        "#version 450
        layout(binding = 0) buffer Total {{ uint total; }};
        void main() {{ total += {amount}; }}"
    );
    Spirv::glsl("a.comp", &source, &["--source-entrypoint", "main", "-e", "dawn_entry_point"])
}

/// Runs a kernel for each amount and object name.
fn run_from_dawn(kernels: &[(u32, &str)]) -> Result<()> {
    let gpu = open()?;
    let tally = Tally::new(&gpu)?;
    kernels.iter().try_for_each(|&(amount, name)| {
        let code = from_dawn(amount)?;
        let kernel = tally.layout.kernel(&code).entry_point(c"dawn_entry_point").name(name);
        tally.run(&kernel.build()?, 1)
    })
}

fn generated_name(test: &Test) -> Result<()> {
    let scenario = test.scenario(|| run_from_dawn(&[(1, ""), (2, ""), (1, "")]))?;
    let mut rows = scenario.record()?.summary.kernels;
    rows.sort_by_key(|row| row.count);
    assert_eq!(Vec::from_iter(rows.iter().map(|row| row.count)), [1, 2]);
    assert!(rows.iter().all(|row| row.name == format!("dawn_entry_point@{}", row.id)), "{rows:?}");
    // The name in the table picks that kernel alone.
    let captured = scenario.capture(&["--kernel", &rows[1].name, "--nth", "2"], 0)?;
    ensure!(captured.stderr.contains("replays exactly"), "{}", captured.stderr);
    Ok(())
}

fn labels_from_dawn(test: &Test) -> Result<()> {
    const KERNELS: [(u32, &str); 4] = [
        (1, "DawnDbg=1;Dawn_ComputePipeline_Softmax"),
        (2, "DawnDbg=1;Dawn_ComputePipeline_MatMul"),
        (3, "DawnDbg=1;Dawn_ComputePipeline_MatMul"),
        (4, "DawnDbg=1;Dawn_ComputePipeline"),
    ];
    let summary = test.scenario(|| run_from_dawn(&KERNELS))?.record()?.summary;
    let names = summary.counts().into_keys().flat_map(|name| name.split('@').next());
    assert_eq!(Vec::from_iter(names), ["MatMul", "MatMul", "Softmax", "dawn_entry_point"]);
    Ok(())
}

fn rare_kernel_in_a_sample(test: &Test) -> Result<()> {
    let scenario = test.tallying(|gpu, tally| {
        let (heavy, light) = (tally.kernel("heavy")?, tally.kernel("light")?);
        (0..5).try_for_each(|_| {
            gpu.queue().run(|commands| {
                (0..200).for_each(|_| tally.add(commands, &light, 1));
                tally.add(commands, &heavy, 1000);
            })
        })
    })?;
    let outcome = scenario.on_mock(Config::default())?.flags(&["--sample", "300"]).record()?;
    for (name, groups) in [("heavy", 5000), ("light", 1000)] {
        let total_ns = outcome.summary.kernel(name)?.total_ns.unwrap_or(0);
        ensure!(is_about(total_ns, groups * GROUP_NS), "{name} has {total_ns} ns");
    }
    assert_eq!(outcome.fact("heavy", "estimated")?, false);
    assert_eq!(outcome.fact("light", "estimated")?, true);
    Ok(())
}

fn small_warm_up_in_a_sample(test: &Test) -> Result<()> {
    let scenario = test.tallying(|gpu, tally| {
        let kernel = tally.kernel("kernel")?;
        gpu.queue().run(|commands| {
            (0..20).for_each(|_| tally.add(commands, &kernel, 1));
            (0..100).for_each(|_| tally.add(commands, &kernel, 1000));
        })
    })?;
    let outcome = scenario.on_mock(Config::default())?.flags(&["--sample", "300"]).record()?;
    for field in ["total_low_ns", "total_high_ns"] {
        let total_ns = outcome.fact("kernel", field)?.as_u64().unwrap_or(0);
        ensure!(is_about(total_ns, 100_020 * GROUP_NS), "{field} is {total_ns}");
    }
    let total_ns = outcome.summary.kernel("kernel")?.total_ns.unwrap_or(0);
    ensure!(is_about(total_ns, 100_020 * GROUP_NS), "the total is {total_ns}");
    Ok(())
}

/// Nothing but a timestamp tells of the draw's end, as the program pauses before it waits.
fn a_pause_after_a_small_draw_is_idle(test: &Test) -> Result<()> {
    const POINTS: u32 = 1000;
    let scenario = test.tallying(|gpu, tally| {
        let (kernel, queue) = (tally.kernel("kernel")?, gpu.queue());
        let drawing =
            tally.layout.drawing(&Spirv::glsl("a.vert", "#version 450\nvoid main() {}", &[])?)?;
        (0..3).try_for_each(|_| {
            let buffer = queue.record(Usage::Once, |commands| {
                tally.add(commands, &kernel, 1);
                commands.draw(&drawing, &tally.bindings, POINTS);
            })?;
            let running = queue.start(&buffer)?;
            thread::sleep(Duration::from_millis(20));
            running.wait()
        })
    })?;
    let summary = scenario.on_mock(Config::default())?.record()?.summary;
    let idle = &summary.more["idle"];
    let other_ns = idle["other_work_ns"].as_u64().unwrap_or(0);
    let draws_ns = 2 * u64::from(POINTS) * ITEM_NS;
    ensure!((draws_ns * 9 / 10..draws_ns + 1_000_000).contains(&other_ns), "{idle}");
    Ok(())
}

/// The host's own pause is still called that, since its wait has shown that the draws were over.
fn draws_are_not_idle(test: &Test) -> Result<()> {
    const POINTS: u32 = 50_000_000;
    const PAUSE: Duration = Duration::from_millis(20);
    let mut scenario = test.tallying(|gpu, tally| {
        let (kernel, queue) = (tally.kernel("kernel")?, gpu.queue());
        let drawing =
            tally.layout.drawing(&Spirv::glsl("a.vert", "#version 450\nvoid main() {}", &[])?)?;
        queue.run(|commands| {
            tally.add(commands, &kernel, 1);
            commands.draw(&drawing, &tally.bindings, POINTS);
        })?;
        queue.run(|commands| _ = commands.draw(&drawing, &tally.bindings, POINTS))?;
        thread::sleep(PAUSE);
        queue
            .run(|commands| tally.add(commands.draw(&drawing, &tally.bindings, POINTS), &kernel, 1))
    })?;
    scenario = scenario.on_mock(Config::default())?;
    for flags in [&[][..], &["--data", "all"]] {
        scenario = scenario.flags(flags);
        let summary = scenario.record()?.summary;
        let idle = &summary.more["idle"];
        let [other_ns, host_ns] =
            ["other_work_ns", "host_ns"].map(|it| idle[it].as_u64().unwrap_or(0));
        ensure!(other_ns >= 3 * u64::from(POINTS) * ITEM_NS * 99 / 100, "{flags:?}: {idle}");
        ensure!(other_ns + host_ns <= summary.span_ns, "draws count as the host's time: {idle}");
        ensure!(u128::from(host_ns) >= PAUSE.as_nanos() * 9 / 10, "{flags:?}: {idle}");
    }
    Ok(())
}

fn counters_get_a_warning(test: &Test) -> Result<()> {
    let scenario = test.scenario(|| count_to_three(&open()?, "kernel"))?;
    scenario.flags(&["--counters", "memory"]).record()?.expect_warning("--counters is ignored")
}

fn deep_labels_get_a_warning(test: &Test) -> Result<()> {
    let scenario = test.tallying(|gpu, tally| {
        let kernel = tally.kernel("kernel")?;
        gpu.queue().run(|commands| {
            (0..33).for_each(|_| _ = commands.begin_label(c"level"));
            tally.add(commands, &kernel, 1);
            (0..33).for_each(|_| _ = commands.end_label());
        })
    })?;
    scenario.record()?.expect_warning("nested more than 32 deep")
}
