//! What the report's views say of a real program.

use gpulap_harness::Summary;

use super::prelude::*;
use crate::tally::SOURCE;

cases! {
    BOTH_CLOCKS => [labels, transfers, submissions, barriers_between_command_buffers],
    &["shader"] => [memory, split_sort_and_top],
}

/// The outer label opens in one submission and closes in the next, around a secondary.
fn labels(test: &Test) -> Result<()> {
    let scenario = test.tallying(|gpu, tally| {
        let queue = gpu.queue();
        let kernel = tally.kernel("kernel")?;
        let layer = queue.record_secondary(Usage::Simultaneous, |commands| {
            tally.add(commands.begin_label(c"layer"), &kernel, 1);
            commands.end_label();
        })?;
        queue.run(|commands| {
            tally.add(commands, &kernel, 1);
            tally.add(commands.begin_label(c"model"), &kernel, 1);
            commands.execute(&[&layer]);
        })?;
        queue.run(|commands| tally.add(commands.execute(&[&layer]).end_label(), &kernel, 1))?;
        tally.expect(5)
    })?;
    let outcome = scenario.record()?;
    let labels: Vec<_> = outcome.dispatches()?.into_iter().map(|it| it.label).collect();
    assert_eq!(labels, ["", "model", "model > layer", "model > layer", ""]);
    assert_eq!(
        columns(&outcome.view("labels")?, &["path", "count", "dispatches"]),
        json!([["model", 1, 3], ["model > layer", 2, 2]])
    );
    Ok(())
}

fn transfers(test: &Test) -> Result<()> {
    let scenario = test.tallying(|gpu, tally| {
        let staging = gpu.device_buffer(1000)?;
        let kernel = tally.kernel("kernel")?;
        gpu.queue().run(|commands| {
            commands.fill(&staging, 1).barrier().fill(&staging, 40).barrier();
            tally.add(commands.copy(&staging, &tally.total).barrier(), &kernel, 2);
        })?;
        tally.expect(42)
    })?;
    let outcome = scenario.flags(&["--data", "all"]).record()?;
    outcome.expect_sequence(&[("kernel", 2)])?;
    let mut rows = outcome.view("transfers")?;
    rows.sort_by_key(|row| row["name"].to_string());
    assert_eq!(
        columns(&rows, &["name", "count", "bytes", "untimed"]),
        json!([["copy", 1, 4, 0], ["fill", 2, 8000, 0]])
    );
    Ok(())
}

fn submissions(test: &Test) -> Result<()> {
    let scenario = test.tallying(|gpu, tally| {
        let kernel = tally.kernel("kernel")?;
        tally.run(&kernel, 1)?;
        gpu.queue().run(|commands| _ = commands.barrier())?;
        gpu.queue().run(|commands| (0..2).for_each(|_| tally.add(commands, &kernel, 1)))?;
        tally.expect(3)
    })?;
    let outcome = scenario.flags(&["--data", "all"]).record()?;
    let queues = outcome.view("queues")?;
    assert_eq!(columns(&queues, &["submissions", "dispatches"]), json!([[3, 3]]));
    assert!(queues[0]["submission_ns"].as_u64() > Some(0), "{queues:?}");
    let numbers: Vec<_> = outcome.dispatches()?.iter().map(|it| it.submission).collect();
    assert_eq!(numbers, [0, 2, 2].map(|later| numbers[0] + later));
    Ok(())
}

/// gpulap's own allocations are not the program's.
fn memory(test: &Test) -> Result<()> {
    const MEGABYTE: usize = 1 << 20;
    let scenario = test.scenario(|| {
        let gpu = open()?;
        let megabytes = |count| gpu.device_buffer(count * MEGABYTE / 4);
        let _kept = megabytes(2)?;
        drop(megabytes(8)?);
        megabytes(4).map(drop)
    })?;
    let fields = ["allocations", "frees", "binds", "allocated_bytes", "peak_bytes", "live_bytes"];
    let heaps = scenario.record()?.view("memory")?;
    assert_eq!(columns(&heaps, &fields), json!([[3, 3, 3, 14 * MEGABYTE, 10 * MEGABYTE, 0]]));
    Ok(())
}

/// One name covers two grids, two sets of constants and two pieces of code.
fn split_sort_and_top(test: &Test) -> Result<()> {
    let scenario = test.tallying(|gpu, tally| {
        let usual = tally.kernel("matmul")?;
        let code = Spirv::compute(&SOURCE.replace("Index == 0", "Index == 1"))?;
        let other = tally.layout.kernel(&code).name("matmul").build()?;
        let shapes = [(&usual, 8, 1), (&usual, 16, 1), (&usual, 8, 2), (&other, 8, 1)];
        gpu.queue().run(|commands| {
            for (count, (kernel, groups, amount)) in (1..).zip(shapes) {
                tally.prepare(commands, kernel).push(&tally.layout, &[amount]);
                (0..count).for_each(|_| _ = commands.dispatch([groups, 1, 1]).barrier());
            }
        })?;
        tally.expect(8 + 2 * 16 + 3 * 16 + 4 * 8)
    })?;
    let outcome = scenario.record()?;
    outcome.expect_counts(&[("matmul", 10)])?;
    let flags = ["--split", "--sort", "count", "--top", "3"];
    let Summary { kernels, .. } = outcome.recording.json(&flags)?;
    let rows =
        kernels.iter().map(|it| json!([it.count, it.more["groups_x"], it.more["push_constants"]]));
    assert_eq!(
        json!(Vec::from_iter(rows)),
        json!([[4, 8, "01000000"], [3, 8, "02000000"], [2, 16, "01000000"]])
    );
    assert!(kernels[0].id != kernels[1].id && kernels[1].id == kernels[2].id);
    Ok(())
}

/// A barrier counts for the next dispatch, whichever command buffers hold the two.
fn barriers_between_command_buffers(test: &Test) -> Result<()> {
    let scenario = test.tallying(|gpu, tally| {
        let queue = gpu.queue();
        let kernel = tally.kernel("kernel")?;
        let secondary = queue.record_secondary(Usage::Once, |it| tally.add(it, &kernel, 1))?;
        let first = queue.record(Usage::Once, |commands| {
            tally.add(commands, &kernel, 1);
            commands.execute(&[&secondary]);
            tally.prepare(commands, &kernel).dispatch([1; 3]);
        })?;
        let between = queue.record(Usage::Once, |commands| _ = commands.barrier())?;
        let last = queue.record(Usage::Once, |it| tally.add(it, &kernel, 1))?;
        queue.submit(&[Batch::of(&[&first, &between, &last])])?.wait()?;
        tally.expect(4)
    })?;
    let rows = scenario.record()?.view("dispatches")?;
    assert_eq!(columns(&rows, &["after_barrier"]), json!([[false], [true], [true], [true]]));
    Ok(())
}
