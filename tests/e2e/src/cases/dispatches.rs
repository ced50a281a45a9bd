//! Every way to dispatch and to submit.

use super::prelude::*;

cases! {
    EVERY_TIMING => [
        direct, three_dimensional, from_a_base, indirect, empty_grid, shader_objects, inline_code,
        both_submit_calls,
    ],
}

/// Adds a number that depends on every axis of the workgroup's id.
const ADD_POSITION: &str = "layout(local_size_x = 2, local_size_y = 3, local_size_z = 2) in;
void main() {
    uvec3 at = gl_WorkGroupID;
    if (gl_LocalInvocationIndex == 11) atomicAdd(total, 1 + at.x + 100 * at.y + 10000 * at.z);
}";

fn sum_of_positions(base: [u32; 3], [x, y, z]: [u32; 3]) -> u32 {
    let position =
        |i| 1 + base[0] + i % x + 100 * (base[1] + i / x % y) + 10000 * (base[2] + i / x / y);
    (0..x * y * z).map(position).sum()
}

fn direct(test: &Test) -> Result<()> {
    let scenario = test.tallying(|gpu, tally| {
        let (first, second) = (tally.kernel("first")?, tally.kernel("second")?);
        gpu.queue().run(|commands| {
            tally.add(commands, &first, 1);
            tally.add(commands, &second, 700);
            commands.dispatch([20, 1, 1]).barrier();
        })?;
        tally.expect(721)
    })?;
    scenario.record()?.expect_sequence(&[("first", 1), ("second", 700), ("second", 20)])
}

fn three_dimensional(test: &Test) -> Result<()> {
    let scenario = test.tallying(|gpu, tally| {
        let kernel = tally.custom_kernel("cube", ADD_POSITION)?;
        gpu.queue().run(|commands| {
            tally.prepare(commands, &kernel).dispatch([5, 7, 3]).barrier();
        })?;
        tally.expect(sum_of_positions([0; 3], [5, 7, 3]))
    })?;
    let outcome = scenario.record()?;
    outcome.expect_counts(&[("cube", 1)])?;
    assert_eq!(outcome.dispatches()?[0].groups(), Some([5, 7, 3]));
    let sizes = ["workgroup_x", "workgroup_y", "workgroup_z"];
    assert_eq!(columns(&outcome.view("kernels")?, &sizes), json!([[2, 3, 2]]));
    Ok(())
}

/// No workgroup is number 0, so a start that only that one reads would be missing.
fn from_a_base(test: &Test) -> Result<()> {
    const OWN_START: &str = "void main() { if (gl_WorkGroupID.x > 60000) return;";
    assert!(ADD_POSITION.contains("void main() {"));
    let scenario = test.tallying(|gpu, tally| {
        // NVIDIA's disk cache ignores the flag for a base, so no other case may have this code.
        let code = crate::tally::with_total(&ADD_POSITION.replace("void main() {", OWN_START))?;
        let kernel = tally.layout.kernel(&code).name("offset").with_base().build()?;
        gpu.queue().run(|commands| {
            tally.prepare(commands, &kernel).dispatch_from([5000, 4, 1], [3, 2, 2]).barrier();
        })?;
        tally.expect(sum_of_positions([5000, 4, 1], [3, 2, 2]))
    })?;
    let outcome = scenario.record()?;
    outcome.expect_counts(&[("offset", 1)])?;
    assert_eq!(outcome.dispatches()?[0].groups(), Some([3, 2, 2]));
    Ok(())
}

/// The grid is written on the device, and differs between two runs of one command buffer.
fn indirect(test: &Test) -> Result<()> {
    let scenario = test.tallying(|gpu, tally| {
        let queue = gpu.queue();
        let grid = gpu.device_buffer(3)?;
        let kernel = tally.kernel("indirect")?;
        let reader = queue.record(Usage::Repeated, |commands| {
            tally.prepare(commands, &kernel).dispatch_indirect(&grid).barrier();
        })?;
        for groups in [[4, 3, 2], [9, 1, 1]] {
            let source = gpu.buffer(&groups)?;
            queue.run(|commands| _ = commands.copy(&source, &grid).barrier())?;
            queue.start(&reader)?.wait()?;
        }
        tally.expect(24 + 9)
    })?;
    let outcome = scenario.record()?;
    outcome.expect_counts(&[("indirect", 2)])?;
    let grids: Vec<_> = outcome.dispatches()?.iter().map(|it| it.groups()).collect();
    let (known, unknown) = ([Some([4, 3, 2]), Some([9, 1, 1])], [None; 2]);
    // Only a kernel that reads the clock also reports its grid.
    assert!(grids == known || (grids == unknown && outcome.timing != "shader"), "{grids:?}");
    Ok(())
}

fn empty_grid(test: &Test) -> Result<()> {
    let scenario = test.tallying(|gpu, tally| {
        let (real, empty) = (tally.kernel("real")?, tally.kernel("empty")?);
        gpu.queue().run(|commands| {
            tally.add(commands, &real, 2);
            tally.add(commands, &empty, 0);
            commands.dispatch([8, 8, 0]).barrier();
            tally.add(commands, &real, 3);
        })?;
        tally.expect(5)
    })?;
    let outcome = scenario.record()?;
    outcome.expect_counted(&[("real", 2), ("empty", 2)])?;
    assert_eq!(outcome.summary.more["untimed_reasons"], json!({ "empty": 2 }));
    assert_eq!(outcome.summary.kernel("empty")?.max_ns, None);
    Ok(())
}

/// Binding either kind of kernel replaces the other.
fn shader_objects(test: &Test) -> Result<()> {
    let scenario = test.tallying_with(&[Need::ShaderObject], |gpu, tally| {
        let object = tally.layout.kernel(&tally.code).name("object").build_object()?;
        let pipeline = tally.kernel("pipeline")?;
        gpu.queue().run(|commands| {
            tally.add(commands, &object, 1);
            tally.add(commands, &pipeline, 2);
            tally.add(commands, &object, 4);
        })?;
        tally.expect(7)
    })?;
    scenario.record()?.expect_sequence(&[("object", 1), ("pipeline", 2), ("object", 4)])
}

fn inline_code(test: &Test) -> Result<()> {
    let scenario = test.tallying_with(&[Need::InlineCode], |_, tally| {
        tally.run(&tally.layout.kernel(&tally.code).name("inline").build_inline()?, 3)?;
        tally.expect(3)
    })?;
    scenario.record()?.expect_sequence(&[("inline", 3)])
}

/// Each call has several batches, one of them empty, tied by semaphores that validation checks
/// are signalled once and waited for once.
fn both_submit_calls(test: &Test) -> Result<()> {
    let scenario = test.tallying_with(&[Need::Synchronization2], |gpu, tally| {
        let queue = gpu.queue();
        let semaphore = gpu.semaphore()?;
        let kernel = tally.kernel("step")?;
        let adding = |groups| queue.record(Usage::Repeated, |it| tally.add(it, &kernel, groups));
        let one = adding(1)?;
        let two = adding(2)?;
        let four = adding(4)?;
        let batches = [
            Batch { run: &[&one, &two], signals: &[(&semaphore, 0)], ..Batch::default() },
            Batch::default(),
            Batch { waits: &[(&semaphore, 0)], run: &[&four], ..Batch::default() },
        ];
        queue.submit(&batches)?.wait()?;
        queue.submit(&[])?.wait()?;
        queue.submit2(&batches)?.wait()?;
        queue.submit2(&[])?.wait()?;
        tally.expect(14)
    })?;
    scenario.record()?.expect_sequence(&[1, 2, 4, 1, 2, 4].map(|groups| ("step", groups)))
}
