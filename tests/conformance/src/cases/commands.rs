//! Command buffers, their barriers and their binding tables.

use gpulap::{CommandBuffer, Commands, Kernel};

use super::prelude::*;
use crate::kernels::{CHASE, by_address};

cases![
    barriers_are_placed_only_between_conflicts,
    an_aliased_table_gets_its_own_barriers,
    recordings_are_cached_within_their_bound,
    addresses_need_no_recording_for_a_new_table,
    random_tables_with_aliases,
    one_command_buffer_runs_on_all_lanes_at_once,
    transfers_take_slots_and_their_slices,
    an_explicit_barrier_covers_a_chased_pointer,
    an_indirect_grid_is_read_when_it_runs,
    a_kernel_writes_the_next_ones_grid,
];

/// For each dispatch that `work` submits, whether a barrier comes before it.
fn barriers(test: &Test, work: impl FnOnce(&Queue) -> gpulap::Result<()>) -> Result<Vec<bool>> {
    test.needs(Features::TIMESTAMPS)?;
    let profile = test.device.profile(ProfileOptions::memory())?;
    work(&test.device.queue())?;
    let dispatches = profile.finish()?.recording.context("no recording")?.dispatches();
    // Skip the first dispatch, which follows the barrier at the end of the previous submission.
    Ok(dispatches.iter().skip(1).map(|dispatch| dispatch.after_barrier).collect())
}

fn barriers_are_placed_only_between_conflicts(test: &Test) -> Result<()> {
    let mix = test.wgsl(MIX)?;
    let all = test.buffer(&[1_u32; 256])?;
    let mut commands = test.device.commands();
    let part = |number: u64| all.slice(number * 256..(number + 1) * 256);
    let steps = [
        (0, 1, false),
        (0, 2, false), // Both only read 0.
        (1, 3, true),  // It reads what was written.
        (0, 2, false), // The barrier has covered the last write of 2.
        (1, 2, true),  // It writes what was written.
        (3, 1, true),  // It writes what was read.
    ];
    let mut model = [1; 4];
    for (input, output, _) in steps {
        commands.dispatch(&mix, 1, &[&part(input)?, &part(output)?], &0_u32)?;
        model[output as usize] = mixed(model[output as usize], model[input as usize], 0);
    }
    let placed = barriers(test, |queue| queue.run(commands).wait())?;
    assert_eq!(placed, steps.map(|step| step.2)[1..]);
    assert_eq!(test.device.queue().read::<u32>(&all)?, model.map(|word| [word; 64]).concat());
    Ok(())
}

/// Mixes slot 0 into slot 1, and slot 2 into slot 3.
fn two_mixes(test: &Test, mix: &Kernel) -> Result<CommandBuffer> {
    let mut commands = test.device.commands();
    let slots = [(); 4].map(|()| commands.slot(4));
    commands.dispatch(mix, 1, &[&slots[0], &slots[1]], &1_u32)?;
    commands.dispatch(mix, 1, &[&slots[2], &slots[3]], &2_u32)?;
    Ok(commands.finish())
}

fn an_aliased_table_gets_its_own_barriers(test: &Test) -> Result<()> {
    let reusable = two_mixes(test, &test.wgsl(MIX)?)?;
    let [a, b, c, d] = [1_u32, 2, 3, 4].map(|word| test.buffer(&[word]).unwrap());
    for (third, expected) in [(&c, false), (&b, true), (&a, false), (&b, true)] {
        let placed = barriers(test, |queue| queue.execute(&reusable, &[&a, &b, third, &d]).wait())?;
        assert_eq!(placed, [expected]);
    }
    Ok(())
}

/// Executes [`two_mixes`] with each table of positions among some words, and checks those.
fn execute_all(test: &Test, reusable: &CommandBuffer, tables: &[[usize; 4]]) -> Result<()> {
    const WORDS_APART: usize = 64;
    let mut model =
        Vec::from_iter(0..=tables.as_flattened().iter().max().map_or(0, |&it| it as u32));
    let spaced: Vec<_> = model.iter().map(|&word| [word; WORDS_APART]).collect();
    let queue = test.device.queue_on(gpulap::Affinity::lane(0))?;
    let all = test.buffer(&spaced)?;
    // All executions are pending at once, which rewriting the table of addresses must allow.
    let gate = Gate::on(&queue)?;
    for &table in tables {
        let buffers = table.map(|at| all.slice((at * WORDS_APART * 4) as u64..).unwrap());
        queue.execute(reusable, &buffers.each_ref()).submit()?;
        model[table[1]] = mixed(model[table[1]], model[table[0]], 1);
        model[table[3]] = mixed(model[table[3]], model[table[2]], 2);
    }
    gate.open()?;
    let found: Vec<_> = queue.read::<u32>(&all)?.into_iter().step_by(WORDS_APART).collect();
    assert_same(&found, &model, "the words");
    Ok(())
}

fn sliding_tables(count: usize) -> Vec<[usize; 4]> {
    (0..count).map(|at| [at, at + 1, at + 2, at + 3]).collect()
}

fn recordings_are_cached_within_their_bound(test: &Test) -> Result<()> {
    let reusable = two_mixes(test, &test.wgsl(MIX)?)?;
    assert_eq!((reusable.slots(), reusable.cached()), (4, 0));
    execute_all(test, &reusable, &sliding_tables(3).repeat(10))?;
    assert_eq!(reusable.cached(), 3);
    execute_all(test, &reusable, &sliding_tables(100))?;
    assert_eq!(reusable.cached(), 16);
    Ok(())
}

fn addresses_need_no_recording_for_a_new_table(test: &Test) -> Result<()> {
    let reusable = two_mixes(test, &mix_by_address(test)?)?;
    execute_all(test, &reusable, &sliding_tables(300))?;
    assert_eq!(reusable.cached(), 2);
    Ok(())
}

fn random_tables_with_aliases(test: &Test) -> Result<()> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut table = || {
        let [first, second] = [(); 2].map(|()| random.usize(..6));
        [first, (first + random.usize(1..6)) % 6, second, (second + random.usize(1..6)) % 6]
    };
    let tables: Vec<_> = (0..200).map(|_| table()).collect();
    execute_all(test, &two_mixes(test, &test.wgsl(MIX)?)?, &tables)?;
    if test.has(Features::DEVICE_ADDRESSES) {
        execute_all(test, &two_mixes(test, &mix_by_address(test)?)?, &tables)?;
    }
    Ok(())
}

fn one_command_buffer_runs_on_all_lanes_at_once(test: &Test) -> Result<()> {
    let reusable = two_mixes(test, &mix_by_address(test)?)?;
    let work = |queue: Queue| -> Result<()> {
        let words = queue.upload(&[1_u32; 100])?;
        let mut model = [1; 100];
        for at in 0..97 {
            let table = [0, 1, 2, 3].map(|slot| words.slice((at + slot) as u64 * 4..).unwrap());
            queue.execute(&reusable, &table.each_ref()).submit()?;
            model[at + 1] = mixed(model[at + 1], model[at], 1);
            model[at + 3] = mixed(model[at + 3], model[at + 2], 2);
        }
        assert_same(&queue.read::<u32>(&words)?, &model, &queue);
        Ok(())
    };
    thread::scope(|scope| {
        let queues = test.queues(&[LaneKind::Compute])?.into_iter();
        let threads: Vec<_> = queues.map(|queue| scope.spawn(move || work(queue))).collect();
        threads.into_iter().try_for_each(|thread| thread.join().unwrap())
    })
}

fn transfers_take_slots_and_their_slices(test: &Test) -> Result<()> {
    let mut commands = test.device.commands();
    let slot = commands.slot(6);
    commands.fill(&slot, 9_u8)?;
    commands.update(&slot.slice(1..3)?, &[1_u8, 2])?;
    commands.copy(&slot.slice(..2)?, &slot.slice(4..)?)?;
    let reusable = commands.finish();
    for queue in test.copying_queues()? {
        let buffer = queue.upload(&[0_u8; 14])?;
        for start in [1, 7] {
            queue.execute(&reusable, &[&buffer.slice(start..)?]).submit()?;
        }
        assert_eq!(queue.read::<u8>(&buffer)?, [0, 9, 1, 2, 9, 9, 1, 9, 1, 2, 9, 9, 1, 0]);
    }
    Ok(())
}

fn an_explicit_barrier_covers_a_chased_pointer(test: &Test) -> Result<()> {
    let chase = by_address(test, CHASE, "chase")?;
    let value = test.device.buffer_in(Memory::Readback, 4)?;
    value.map_mut::<u32>()?[0] = 0;
    let table = test.buffer(&[value.address()?])?;
    let mut commands = test.device.commands();
    commands.retain(&value)?;
    for digit in 1..=3_u32 {
        commands.dispatch(&chase, 1, &[&table], &digit)?;
        commands.barrier();
    }
    let placed = barriers(test, |queue| {
        let gate = Gate::on(queue)?;
        queue.run(commands).submit()?;
        assert_fails(value.map::<u32>(), Busy, &["pending"]);
        gate.open()
    })?;
    assert_eq!((placed, value.map::<u32>()?[0]), (vec![true, true], 123));
    Ok(())
}

fn an_indirect_grid_is_read_when_it_runs(test: &Test) -> Result<()> {
    test.needs(Features::INDIRECT_DISPATCH)?;
    let count = test.wgsl(COUNT)?;
    let counts = test.device.buffer(16)?.slice(4..)?;
    let total = test.device.buffer(4)?;
    let record = |commands: &mut Commands| -> gpulap::Result<()> {
        commands.fill(&total, 0_u32)?;
        commands.dispatch(&count, Grid::indirect(&counts), &[&total], &())
    };
    let mut commands = test.device.commands();
    record(&mut commands)?;
    let reusable = commands.finish();
    let limit = test.device.capabilities().limits.grid;
    let over = (0..3)
        .filter(|&axis| limit[axis] < u32::MAX)
        .map(|axis| (std::array::from_fn(|it| if it == axis { limit[axis] + 1 } else { 1 }), 0));
    for (grid, expected) in over.chain([([2_u32, 3, 4], 24), ([5, 0, 1], 0), ([7, 1, 1], 7)]) {
        test.queue.update(&counts, &grid).submit()?;
        test.queue.execute(&reusable, &[]).submit()?;
        assert_eq!(test.queue.read::<u32>(&total)?, [expected], "{grid:?}");
    }
    Ok(())
}

fn a_kernel_writes_the_next_ones_grid(test: &Test) -> Result<()> {
    test.needs(Features::INDIRECT_DISPATCH)?;
    let glsl = Glsl::new(
        "#version 460
         layout(binding = 0) buffer Total { uint total; };
         void main() { atomicAdd(total, 1); }",
    )?;
    for count in [test.wgsl(COUNT)?, test.device.kernel(glsl.code()).build()?] {
        let counts = test.buffer(&[0_u32, 2, 1])?;
        let total = test.buffer(&[0_u32])?;
        let queue = test.device.queue();
        let mut commands = test.device.commands();
        commands.dispatch(&count, 5, &[&counts], &())?;
        commands.dispatch(&count, Grid::indirect(&counts), &[&total], &())?;
        commands.dispatch(&count, [9, 0], &[&total], &())?;
        queue.run(commands).submit()?;
        assert_eq!(queue.read::<u32>(&total)?, [10]);
    }
    Ok(())
}
