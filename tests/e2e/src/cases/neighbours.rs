//! Sharing the device: with a program's draws, copies and queries, and with other layers.

use super::prelude::*;
use crate::scenario::validation_errors;

cases! {
    EVERY_TIMING => [draws_between_dispatches, own_timestamps],
    BOTH_CLOCKS => [fill_is_not_billed_to_a_kernel, own_statistics_query, another_layer],
    &["shader"] => [validation_checks_synchronization, validation_sees_our_calls],
}

/// Both stages share a layout and one range of constants, which is pushed once.
fn draws_between_dispatches(test: &Test) -> Result<()> {
    const VERTEX: &str = "#version 450
    layout(push_constant) uniform Constants { uint amount; };
    layout(binding = 0) buffer Total { uint total; };
    void main() { gl_PointSize = 1; atomicOr(total, amount << 16); }";
    let scenario = test.scenario(|| {
        let gpu = open_needing(&[Need::VertexStores])?;
        let stage_flags = vk::ShaderStageFlags::COMPUTE | vk::ShaderStageFlags::VERTEX;
        let range = vk::PushConstantRange { stage_flags, offset: 0, size: 4 };
        let tally = Tally::with_layout(&gpu, gpu.layout_with_ranges(1, &[range])?)?;
        let kernel = tally.kernel("kernel")?;
        let drawing = tally.layout.drawing(&Spirv::glsl("points.vert", VERTEX, &[])?)?;
        gpu.queue().run(|commands| {
            tally.add(commands, &kernel, 2);
            commands.draw(&drawing, &tally.bindings, 3).barrier().dispatch([5, 1, 1]).barrier();
        })?;
        tally.expect(1 << 16 | 7)
    })?;
    scenario.record()?.expect_sequence(&[("kernel", 2), ("kernel", 5)])
}

/// A tiny kernel follows each large fill. Were it billed for the fill, even its best run would be
/// longer than the usual gap before it.
fn fill_is_not_billed_to_a_kernel(test: &Test) -> Result<()> {
    const ROUNDS: usize = 15;
    let scenario = test.tallying(|gpu, tally| {
        let large = gpu.device_buffer(16 << 20)?;
        let kernel = tally.kernel("tiny")?;
        gpu.queue().run(|commands| {
            for _ in 0..ROUNDS {
                tally.add(commands.fill(&large, 7).barrier(), &kernel, 1);
            }
        })?;
        tally.expect(ROUNDS as u32)
    })?;
    let outcome = scenario.record()?;
    outcome.expect_sequence(&[("tiny", 1); ROUNDS])?;
    let times: Vec<_> = outcome.dispatches()?.iter().flat_map(|it| it.interval()).collect();
    let mut gaps: Vec<_> = times.array_windows().map(|[a, b]| b.start - a.end).collect();
    gaps.sort();
    let best = outcome.summary.kernel("tiny")?.min_ns.context("it has no time")? as i64;
    assert!(best < gaps[gaps.len() / 2], "the best run took {best} ns; the gaps are {gaps:?}");
    Ok(())
}

/// The program's own readings enclose the kernel, so they bound ours.
fn own_timestamps(test: &Test) -> Result<()> {
    let scenario = test.tallying(|gpu, tally| {
        let stamps = gpu.timestamps(2)?;
        let kernel = tally.kernel("kernel")?;
        gpu.queue().run(|commands| {
            commands.reset_queries(&stamps).timestamp(&stamps, 0).barrier();
            tally.add(commands, &kernel, 5000);
            commands.timestamp(&stamps, 1);
        })?;
        let (ticks, tick_ns) = (stamps.read()?, gpu.properties().limits.timestamp_period);
        print!("{}", ((ticks[1] - ticks[0]) as f32 * tick_ns) as u64);
        tally.expect(5000)
    })?;
    let outcome = scenario.record()?;
    outcome.expect_sequence(&[("kernel", 5000)])?;
    let (ours, theirs) = (outcome.summary.busy_ns, outcome.stdout.parse::<u64>()?);
    // The margin is for the calibration of the clock's rate.
    assert!(ours <= theirs * 105 / 100, "we read {ours} ns inside the program's {theirs}");
    Ok(())
}

/// Two such queries cannot be active at once, and the program's must count none of our work.
fn own_statistics_query(test: &Test) -> Result<()> {
    let mut scenario = test.tallying_with(&[Need::PipelineStatistics], |gpu, tally| {
        let counter = gpu.invocation_counter()?;
        let (inside, outside) = (tally.kernel("inside")?, tally.kernel("outside")?);
        gpu.queue().run(|commands| {
            tally.add(commands, &outside, 1);
            commands.reset_queries(&counter).begin_counting(&counter);
            tally.add(commands, &inside, 10);
            tally.add(commands.end_counting(&counter), &outside, 2);
        })?;
        print!("{:?}", counter.read()?);
        tally.expect(13)
    })?;
    let alone = scenario.run_alone()?;
    let outcome = scenario.flags(&["--counters", "invocations"]).record()?;
    assert_eq!(outcome.stdout, alone.stdout);
    outcome.expect_sequence(&[("outside", 1), ("inside", 10), ("outside", 2)])
}

/// The user's own choice of layers stays in force.
fn another_layer(test: &Test) -> Result<()> {
    const LAYER: &str = "VK_LAYER_GPULAP_bystander";
    let scenario = test.scenario(|| {
        let gpu = open()?;
        let loaded = std::fs::read_to_string("/proc/self/maps")?;
        ensure!(loaded.contains("gpulap_fault_layer"), "the user's layer is not loaded");
        count_to_three(&gpu, "kernel")
    })?;
    let scenario = scenario.with_fault_layer(LAYER)?.variable("VK_INSTANCE_LAYERS", LAYER);
    scenario.record()?.expect_sequence(&[("kernel", 3)])
}

/// Every other case relies on silence from validation. This shows that it can speak.
fn validation_checks_synchronization(test: &Test) -> Result<()> {
    let scenario = test.tallying(|gpu, tally| {
        let kernel = tally.kernel("racer")?;
        gpu.queue().run(|commands| tally.add(commands.fill(&tally.total, 0), &kernel, 1))
    })?;
    let error = scenario.record().err().context("a missing barrier went unnoticed")?;
    if error.to_string().contains("SYNC-HAZARD") { Ok(()) } else { Err(error) }
}

/// The program reads the clock without asking for it. Validation objects, unless what it sees is
/// the device that gpulap asked for.
fn validation_sees_our_calls(test: &Test) -> Result<()> {
    const UNDECLARED: &str = "#extension GL_EXT_shader_realtime_clock : require
    void main() { total = clockRealtime2x32EXT().x; }";
    let mut scenario = test.scenario(|| {
        let gpu = open()?;
        Tally::new(&gpu)?.custom_kernel("undeclared", UNDECLARED).map(drop)
    })?;
    let alone = scenario.run_alone()?.stderr;
    assert!(validation_errors(&alone).any(|error| error.contains("shader_clock")), "{alone}");
    scenario.record().map(drop)
}
