//! Every life cycle of a command buffer. Each execution must count once.

use super::prelude::*;

cases! {
    EVERY_TIMING => [
        resubmitted, pending_several_times, a_wait_ends_while_later_work_is_blocked, twice_in_one_submit, secondaries, repeated_secondary,
        reset_in_every_way, never_submitted, handles_reused,
    ],
    BOTH_CLOCKS => [very_long, very_many_pending],
}

fn resubmitted(test: &Test) -> Result<()> {
    let scenario = test.tallying(|gpu, tally| {
        let queue = gpu.queue();
        let kernel = tally.kernel("again")?;
        let buffer = queue.record(Usage::Repeated, |commands| tally.add(commands, &kernel, 2))?;
        for _ in 0..5 {
            queue.start(&buffer)?.wait()?;
        }
        tally.expect(10)
    })?;
    scenario.record()?.expect_sequence(&[("again", 2); 5])
}

/// Nothing can run until all are submitted, so a submit that waited would never return.
fn pending_several_times(test: &Test) -> Result<()> {
    let scenario = test.tallying_with(&[Need::HostSignals], |gpu, tally| {
        let queue = gpu.queue();
        let gate = gpu.timeline()?;
        let kernel = tally.kernel("again")?;
        let buffer = queue.record(Usage::Simultaneous, |it| tally.add(it, &kernel, 2))?;
        let gated = [Batch { waits: &[(&gate, 1)], run: &[&buffer], ..Batch::default() }];
        let pending = [queue.submit(&gated)?, queue.submit(&gated)?, queue.submit(&gated)?];
        gate.signal(1)?;
        pending.into_iter().try_for_each(|submit| submit.wait())?;
        tally.expect(6)
    })?;
    scenario.record()?.expect_sequence(&[("again", 2); 3])
}

/// The layer looks at its submissions after a wait, and must not wait for the later ones then.
fn a_wait_ends_while_later_work_is_blocked(test: &Test) -> Result<()> {
    const ROUNDS: u64 = 20;
    let scenario = test.tallying_with(&[Need::HostSignals], |gpu, tally| {
        let (queue, gate, target) = (gpu.queue(), gpu.timeline()?, gpu.buffer(&[0])?);
        let kernel = tally.kernel("add")?;
        for round in 1..=ROUNDS {
            let first = queue.record(Usage::Once, |it| _ = it.fill(&target, 7).barrier())?;
            let second = queue.record(Usage::Once, |it| tally.add(it, &kernel, 1))?;
            let free = queue.start(&first)?;
            let blocked =
                queue.submit(&[Batch { waits: &[(&gate, round)], ..Batch::of(&[&second]) }])?;
            free.wait()?;
            gate.signal(round)?;
            blocked.wait()?;
        }
        tally.expect(ROUNDS as u32)
    })?;
    scenario.record()?.expect_counts(&[("add", ROUNDS)])
}

fn twice_in_one_submit(test: &Test) -> Result<()> {
    let scenario = test.tallying(|gpu, tally| {
        let queue = gpu.queue();
        let kernel = tally.kernel("again")?;
        let buffer = queue.record(Usage::Simultaneous, |it| tally.add(it, &kernel, 2))?;
        queue.submit(&[Batch::of(&[&buffer, &buffer]), Batch::of(&[&buffer])])?.wait()?;
        tally.expect(6)
    })?;
    scenario.record()?.expect_sequence(&[("again", 2); 3])
}

fn secondaries(test: &Test) -> Result<()> {
    let scenario = test.tallying(|gpu, tally| {
        let queue = gpu.queue();
        let (outer, inner) = (tally.kernel("outer")?, tally.kernel("inner")?);
        let adding = |n| queue.record_secondary(Usage::Repeated, |it| tally.add(it, &inner, n));
        let two = adding(2)?;
        let three = adding(3)?;
        let _unused = adding(100)?;
        let primary = queue.record(Usage::Repeated, |commands| {
            tally.add(commands, &outer, 1);
            commands.execute(&[&two, &three]);
            tally.add(commands, &outer, 4);
        })?;
        queue.start(&primary)?.wait()?;
        queue.start(&primary)?.wait()?;
        tally.expect(20)
    })?;
    let once = [("outer", 1), ("inner", 2), ("inner", 3), ("outer", 4)];
    scenario.record()?.expect_sequence(&once.repeat(2))
}

/// Its executions share one set of cells or queries, within a call and across calls.
fn repeated_secondary(test: &Test) -> Result<()> {
    let scenario = test.tallying(|gpu, tally| {
        let queue = gpu.queue();
        let kernel = tally.kernel("inner")?;
        let inner = queue.record_secondary(Usage::Simultaneous, |it| tally.add(it, &kernel, 2))?;
        queue.run(|commands| _ = commands.execute(&[&inner, &inner]).execute(&[&inner]))?;
        queue.run(|commands| _ = commands.execute(&[&inner]))?;
        tally.expect(8)
    })?;
    scenario.record()?.expect_sequence(&[("inner", 2); 4])
}

/// Each reset comes straight after the wait, before gpulap can have collected the times.
fn reset_in_every_way(test: &Test) -> Result<()> {
    let scenario = test.tallying(|gpu, tally| {
        let queue = gpu.queue();
        let kernel = tally.kernel("step")?;
        let mut buffer =
            queue.record(Usage::Once, |commands| tally.add(commands, &kernel, 1000))?;
        for groups in 1..=12 {
            match groups % 4 {
                0 => buffer.reset()?,
                1 => buffer.reset_pool()?,
                2 => buffer.reallocate()?,
                _ => {}
            }
            buffer.record(Usage::Once, |commands| tally.add(commands, &kernel, groups))?;
            queue.start(&buffer)?.wait()?;
        }
        tally.expect((1..=12).sum())
    })?;
    scenario.record()?.expect_sequence(&Vec::from_iter((1..=12).map(|groups| ("step", groups))))
}

fn never_submitted(test: &Test) -> Result<()> {
    let scenario = test.tallying(|gpu, tally| {
        let (idle, used) = (tally.kernel("idle")?, tally.kernel("used")?);
        let _kept = gpu.queue().record(Usage::Once, |commands| tally.add(commands, &idle, 1))?;
        drop(gpu.queue().record(Usage::Once, |commands| tally.add(commands, &idle, 1))?);
        tally.run(&used, 3)?;
        tally.expect(3)
    })?;
    scenario.record()?.expect_sequence(&[("used", 3)])
}

/// Everything is destroyed after each round, so the next gets the same addresses for other things.
fn handles_reused(test: &Test) -> Result<()> {
    const NAMES: [&str; 6] = ["a", "b", "c", "d", "e", "f"];
    let scenario = test.scenario(|| {
        let gpu = open()?;
        for (round, name) in (1..).zip(NAMES) {
            let tally = Tally::with_layout(&gpu, gpu.layout(1, 4 * round)?)?;
            tally.run(&tally.kernel(name)?, round)?;
            tally.expect(round)?;
        }
        Ok(())
    })?;
    // Validation gives every object a handle of its own.
    scenario.unvalidated().record()?.expect_sequence(&Vec::from_iter(NAMES.into_iter().zip(1..)))
}

fn very_long(test: &Test) -> Result<()> {
    const DISPATCHES: u32 = 200_000;
    let scenario = test.tallying(|gpu, tally| {
        let kernel = tally.kernel("tiny")?;
        gpu.queue().run(|commands| {
            tally.prepare(commands, &kernel);
            (0..DISPATCHES).for_each(|_| _ = commands.dispatch([1, 1, 1]));
            commands.barrier();
        })?;
        tally.expect(DISPATCHES)
    })?;
    // Validation would take the atomic additions for races.
    scenario.unvalidated().record()?.expect_counts(&[("tiny", DISPATCHES.into())])
}

/// More dispatches wait at once than a query pool of any usual size holds.
fn very_many_pending(test: &Test) -> Result<()> {
    const SUBMITS: u32 = 100;
    const EACH: u32 = 100;
    let scenario = test.tallying_with(&[Need::HostSignals], |gpu, tally| {
        let queue = gpu.queue();
        let gate = gpu.timeline()?;
        let kernel = tally.kernel("tiny")?;
        let (mut buffers, mut pending) = (Vec::new(), Vec::new());
        for _ in 0..SUBMITS {
            let buffer = queue
                .record(Usage::Once, |it| (0..EACH).for_each(|_| tally.add(it, &kernel, 1)))?;
            let gated = Batch { waits: &[(&gate, 1)], run: &[&buffer], ..Batch::default() };
            pending.push(queue.submit(&[gated])?);
            buffers.push(buffer);
        }
        gate.signal(1)?;
        pending.into_iter().try_for_each(|submit| submit.wait())?;
        tally.expect(SUBMITS * EACH)
    })?;
    scenario.record()?.expect_counts(&[("tiny", (SUBMITS * EACH).into())])
}
