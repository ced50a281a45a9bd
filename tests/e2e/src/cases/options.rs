//! The flags of `record` that choose what is timed and kept.

use gpulap_mock_driver::STATISTICS;

use super::prelude::*;
use crate::tally::GROUP_SIZE;

cases! {
    EVERY_TIMING => [kernel_filter, sampling, sampling_spares_reusable_buffers],
    BOTH_CLOCKS => [filter_follows_a_new_name, invocation_counts, data_families],
    &["isolated"] => [isolation_parts_independent_dispatches],
    &["timestamp"] => [compiler_statistics],
}

fn kernel_filter(test: &Test) -> Result<()> {
    let scenario = test.tallying(|gpu, tally| {
        let kernels = [tally.kernel("mul_a")?, tally.kernel("add")?, tally.kernel("mul_b")?];
        gpu.queue().run(|commands| {
            kernels.iter().cycle().take(9).for_each(|kernel| tally.add(commands, kernel, 1));
        })?;
        tally.expect(9)
    })?;
    let outcome = scenario.flags(&["--kernel", "mul_*"]).record()?;
    outcome.expect_counted(&[("mul_a", 3), ("add", 3), ("mul_b", 3)])?;
    assert_eq!(outcome.summary.more["untimed_reasons"], json!({ "filtered": 3 }));
    assert_eq!(outcome.fact("add", "untimed")?, 3);
    Ok(())
}

fn filter_follows_a_new_name(test: &Test) -> Result<()> {
    let scenario = test.tallying(|_, tally| {
        let kernel = tally.kernel("before")?;
        tally.run(&kernel, 1)?;
        kernel.rename("wanted")?;
        (0..2).try_for_each(|_| tally.run(&kernel, 1))?;
        kernel.rename("after")?;
        (0..4).try_for_each(|_| tally.run(&kernel, 1))?;
        tally.expect(7)
    })?;
    let outcome = scenario.flags(&["--kernel", "wanted"]).record()?;
    assert_eq!(outcome.summary.more["untimed_reasons"], json!({ "filtered": 5 }));
    Ok(())
}

/// Two kernels alternate 1,000 times in a command buffer.
fn alternate(usage: Usage) -> Result<()> {
    let gpu = open()?;
    let tally = Tally::new(&gpu)?;
    let kernels = [tally.kernel("even")?, tally.kernel("odd")?];
    let buffer = gpu.queue().record(usage, |commands| {
        kernels.iter().cycle().take(2000).for_each(|kernel| tally.add(commands, kernel, 1));
    })?;
    gpu.queue().start(&buffer)?.wait()?;
    tally.expect(2000)
}

/// Timing every fourth dispatch, rather than a random one in four, would miss a kernel.
fn sampling(test: &Test) -> Result<()> {
    let outcome = test.scenario(|| alternate(Usage::Once))?.flags(&["--sample", "4"]).record()?;
    outcome.expect_counted(&[("even", 1000), ("odd", 1000)])?;
    let dispatches = outcome.dispatches()?;
    for name in ["even", "odd"] {
        let own = dispatches.iter().filter(|dispatch| dispatch.kernel == name);
        let times = |is_sampled| {
            let alike = own.clone().filter(move |dispatch| dispatch.sampled == is_sampled);
            Vec::from_iter(alike.filter_map(|dispatch| dispatch.duration_ns))
        };
        let (first, sample) = (times(false), times(true));
        assert_eq!(first.len(), 16 + [32, 64, 128, 256, 512].len());
        // Seven standard deviations on either side.
        assert!((151..341).contains(&sample.len()), "{} of {name} were sampled", sample.len());
        assert_eq!(outcome.fact(name, "estimated")?, true);
        let scaled =
            first.iter().sum::<i64>() + sample.iter().sum::<i64>() * 979 / sample.len() as i64;
        let total = outcome.summary.kernel(name)?.total_ns.context("there is no total")?;
        assert!(total.abs_diff(scaled as u64) <= 1, "{total} is not {scaled}");
    }
    Ok(())
}

fn sampling_spares_reusable_buffers(test: &Test) -> Result<()> {
    let scenario = test.scenario(|| alternate(Usage::Repeated))?;
    let outcome = scenario.flags(&["--sample", "4"]).record()?;
    assert_eq!(outcome.summary.more["estimated"], false);
    outcome.expect_counts(&[("even", 1000), ("odd", 1000)])
}

/// The program has no barrier between them, so only ours keep them apart.
fn isolation_parts_independent_dispatches(test: &Test) -> Result<()> {
    let scenario = test.scenario(|| {
        let gpu = open()?;
        let tallies = [Tally::new(&gpu)?, Tally::new(&gpu)?, Tally::new(&gpu)?];
        let kernel = tallies[0].kernel("independent")?;
        gpu.queue().run(|commands| {
            for tally in &tallies {
                tally.prepare(commands, &kernel).dispatch([4000, 1, 1]);
            }
            commands.barrier();
        })?;
        tallies.iter().try_for_each(|tally| tally.expect(4000))
    })?;
    scenario.record()?.expect_sequence(&[("independent", 4000); 3])
}

fn invocation_counts(test: &Test) -> Result<()> {
    let scenario = test.tallying(|gpu, tally| {
        let (few, many) = (tally.kernel("few")?, tally.kernel("many")?);
        gpu.queue().run(|commands| {
            tally.add(commands, &many, 100);
            tally.add(commands, &few, 3);
            tally.add(commands, &many, 200);
        })?;
        tally.expect(303)
    })?;
    let outcome = scenario.flags(&["--counters", "invocations"]).record()?;
    outcome.expect_sequence(&[("many", 100), ("few", 3), ("many", 200)])?;
    assert_eq!(outcome.fact("few", "invocations")?, 3 * GROUP_SIZE);
    assert_eq!(outcome.fact("many", "invocations")?, 300 * GROUP_SIZE);
    Ok(())
}

/// Each family, asked for alone, gives its own view and none of the others.
fn data_families(test: &Test) -> Result<()> {
    for family in ["dispatch", "queue", "device", "memory"] {
        let scenario = test.tallying(|gpu, tally| {
            let kernel = tally.kernel("kernel")?;
            gpu.queue().run(|it| tally.add(it.fill(&tally.total, 4).barrier(), &kernel, 3))?;
            tally.expect(7)
        })?;
        let outcome = scenario.flags(&["--data", family]).record()?;
        let present = [
            ("dispatch", outcome.summary.dispatches == 1),
            ("queue", outcome.view("queues")?.iter().any(|row| !row["call_ns"].is_null())),
            ("device", !outcome.view("transfers")?.is_empty()),
            ("memory", !outcome.view("memory")?.is_empty()),
        ];
        assert_eq!(present, present.map(|(name, _)| (name, name == family)));
    }
    Ok(())
}

fn compiler_statistics(test: &Test) -> Result<()> {
    let scenario = test.tallying(|_, tally| tally.run(&tally.kernel("kernel")?, 1))?;
    let scenario = scenario.on_mock(Config::default())?;
    let facts = ["registers", "shared_bytes", "spills"];
    let known = columns(&scenario.record()?.view("kernels")?, &facts);
    assert_eq!(known, json!([STATISTICS.map(|(_, value)| value)]));

    let without_metadata = scenario.flags(&["--data", "dispatch"]).record()?;
    assert_eq!(columns(&without_metadata.view("kernels")?, &facts), json!([[null, null, null]]));
    Ok(())
}
