//! Kernels that are awkward to instrument, run for real.

use gpulap_support::Unsupported;

use super::prelude::*;
use crate::tally::with_total;

cases! {
    BOTH_CLOCKS => [
        early_returns, workgroup_barriers, several_entry_points, specialized_workgroups,
        vulkan_memory_model, uneven_work, unsized_descriptor_array,
    ],
    &["shader"] => [refused_pipeline_falls_back_alone],
}

/// One kernel returns from loops and from a callee. In the other, every invocation leaves at once.
fn early_returns(test: &Test) -> Result<()> {
    const LEAVERS: &str = "layout(local_size_x = 64) in;
    uint weight(uint i) { if (i % 4 == 1) return 0; return 1; }
    void main() {
        uint i = gl_LocalInvocationIndex;
        if (i % 2 == 0) return;
        for (uint step = 0; step < 64; step++) {
            if (step == i) { atomicAdd(total, weight(i)); return; }
        }
        atomicAdd(total, 1000);
    }";
    const IDLERS: &str = "void main() { if (total < 1000) return; total = 0; }";
    let scenario = test.tallying(|_, tally| {
        tally.run(&tally.custom_kernel("leavers", LEAVERS)?, 5)?;
        tally.run(&tally.custom_kernel("idlers", IDLERS)?, 2)?;
        tally.expect(5 * 16)
    })?;
    scenario.record()?.expect_sequence(&[("leavers", 5), ("idlers", 2)])
}

fn workgroup_barriers(test: &Test) -> Result<()> {
    const REDUCTION: &str = "layout(local_size_x = 128) in;
    shared uint sums[128];
    void main() {
        uint i = gl_LocalInvocationIndex;
        sums[i] = i;
        for (uint width = 64; width > 0; width /= 2) {
            barrier();
            if (i < width) sums[i] += sums[i + width];
        }
        if (i == 0) atomicAdd(total, sums[0]);
    }";
    let scenario = test.tallying(|_, tally| {
        tally.run(&tally.custom_kernel("reduce", REDUCTION)?, 3)?;
        tally.expect(3 * (0..128).sum::<u32>())
    })?;
    scenario.record()?.expect_sequence(&[("reduce", 3)])
}

fn several_entry_points(test: &Test) -> Result<()> {
    let scenario = test.tallying_with(&[Need::WorkgroupSizeId], |_, tally| {
        let code =
            Spirv::assemble("vulkan1.3", include_str!("../../kernels/two_entry_points.spvasm"))?;
        tally.run(&tally.layout.kernel(&code).entry_point(c"add_one").build()?, 4)?;
        tally.run(&tally.layout.kernel(&code).entry_point(c"add_ten").build()?, 5)?;
        tally.expect(4 * 2 + 5 * 30)
    })?;
    let outcome = scenario.record()?;
    outcome.expect_sequence(&[("add_one", 4), ("add_ten", 5)])?;
    assert_eq!(outcome.fact("add_one", "workgroup_x")?, 2);
    assert_eq!(outcome.fact("add_ten", "workgroup_x")?, 3);
    Ok(())
}

fn specialized_workgroups(test: &Test) -> Result<()> {
    const SIZED: &str = "layout(local_size_x_id = 0, local_size_y_id = 1) in;
    layout(constant_id = 7) const uint amount = 1;
    void main() { atomicAdd(total, amount); }";
    let scenario = test.tallying(|_, tally| {
        let code = with_total(SIZED)?;
        let kernel = |name| tally.layout.kernel(&code).name(name);
        tally.run(&kernel("default").build()?, 2)?;
        tally
            .run(&kernel("odd").specialize(7, 5).specialize(1, 3).specialize(0, 11).build()?, 2)?;
        tally.expect(2 + 2 * 5 * 3 * 11)
    })?;
    let outcome = scenario.record()?;
    outcome.expect_sequence(&[("default", 2), ("odd", 2)])?;
    let mut rows = outcome.view("kernels")?;
    rows.sort_by_key(|row| row["name"].to_string());
    assert_eq!(
        columns(&rows, &["workgroup_x", "workgroup_y", "specialization"]),
        json!([[1, 1, {}], [11, 3, { "0": 11, "1": 3, "7": 5 }]])
    );
    assert_ne!(rows[0]["id"], rows[1]["id"]);
    Ok(())
}

/// The program does without device scope, so the added atomics must too. The other cases use
/// GLSL's model.
fn vulkan_memory_model(test: &Test) -> Result<()> {
    const SCOPED: &str = "#version 450
    #pragma use_vulkan_memory_model
    #extension GL_KHR_memory_scope_semantics : require
    layout(binding = 0) buffer Total { uint total; };
    void main() { atomicAdd(total, 1u, gl_ScopeQueueFamily, gl_StorageSemanticsNone, 0); }";
    let scenario = test.tallying_with(&[Need::MemoryModel], |_, tally| {
        let code = Spirv::glsl("scoped.comp", SCOPED, &["--target-env", "vulkan1.2"])?;
        tally.run(&tally.layout.kernel(&code).name("scoped").build()?, 9)?;
        tally.expect(9)
    })?;
    scenario.record()?.expect_sequence(&[("scoped", 9)])
}

/// One invocation spins while the rest return, and stores how long it spun. Wherever in the grid
/// that one is, the kernel cannot have taken less.
fn uneven_work(test: &Test) -> Result<()> {
    const GROUPS: u32 = 300;
    const STRAGGLER: &str = "#extension GL_EXT_shader_realtime_clock : require
    layout(local_size_x = 64) in;
    layout(push_constant) uniform Constants { uint straggler; };
    void main() {
        if (gl_GlobalInvocationID.x != straggler) return;
        uint start = clockRealtime2x32EXT().x, now = start;
        while (now - start < 3000000) now = clockRealtime2x32EXT().x;
        total = now - start;
    }";
    const STRAGGLERS: [u32; 5] = [0, 63, 64 * 20 + 37, 64 * GROUPS / 2, 64 * GROUPS - 1];
    /// NVIDIA and Mesa's software drivers.
    const VENDORS_WITH_NANOSECOND_CLOCKS: [u32; 2] = [0x10de, 0x1_0005];
    let scenario = test.scenario(|| {
        let gpu = open_needing(&[Need::ShaderClock])?;
        if !VENDORS_WITH_NANOSECOND_CLOCKS.contains(&gpu.properties().vendor_id) {
            return Err(Unsupported::Ability("a shader clock of known rate".into()).into());
        }
        let tally = Tally::new(&gpu)?;
        let kernel = tally.custom_kernel("uneven", STRAGGLER)?;
        for straggler in STRAGGLERS {
            gpu.queue().run(|commands| {
                let commands = tally.prepare(commands, &kernel).push(&tally.layout, &[straggler]);
                commands.dispatch([GROUPS, 1, 1]).barrier();
            })?;
            println!("{}", tally.total.read()[0]);
        }
        Ok(())
    })?;
    let outcome = scenario.record()?;
    outcome.expect_sequence(&[("uneven", GROUPS); STRAGGLERS.len()])?;
    let spins: Vec<i64> = outcome.stdout.lines().map(str::parse).collect::<Result<_, _>>()?;
    assert_eq!(spins.len(), STRAGGLERS.len());
    for (dispatch, spun_ns) in outcome.dispatches()?.iter().zip(spins) {
        // The margin is for the calibration of the clock's rate.
        let covers_spin = dispatch.duration_ns >= Some(spun_ns * 95 / 100);
        assert!(spun_ns > 0 && covers_spin, "{dispatch:?} spun for {spun_ns} ns");
    }
    Ok(())
}

fn refused_pipeline_falls_back_alone(test: &Test) -> Result<()> {
    const LAYER: &std::ffi::CStr = c"VK_LAYER_GPULAP_faulty_compiler";
    let scenario = test.scenario(|| {
        let gpu = open_with(Setup { layer: Some(LAYER), ..Setup::default() })?;
        let tally = Tally::new(&gpu)?;
        let fragile = tally.kernel_with_entry_point(c"fragile")?;
        let sturdy = tally.kernel("sturdy")?;
        gpu.queue().run(|commands| {
            for kernel in [&sturdy, &fragile, &sturdy, &fragile] {
                tally.add(commands, kernel, 2);
            }
        })?;
        tally.expect(8)
    })?;
    let outcome = scenario.with_fault_layer(LAYER.to_str()?)?.record()?;
    outcome.expect_counted(&[("sturdy", 2), ("fragile", 2)])?;
    outcome.expect_lone_fallback("fragile", "sturdy")
}

/// The form of ffmpeg's kernels, on a device that has the features which it needs.
fn unsized_descriptor_array(test: &Test) -> Result<()> {
    const PICKER: &str = "#version 450
    #extension GL_EXT_nonuniform_qualifier : require
    layout(binding = 0) buffer Total { uint total; } totals[];
    void main() {
        if (gl_WorkGroupID.x == 0) return;
        atomicAdd(totals[gl_WorkGroupID.z].total, 1);
    }";
    let scenario = test.tallying_with(
        &[Need::UnsizedDescriptorArrays, Need::BufferArrayIndexing],
        |_, tally| {
            tally.run(&tally.layout.kernel(&Spirv::compute(PICKER)?).name("picker").build()?, 6)?;
            tally.expect(5)
        },
    )?;
    scenario.record()?.expect_sequence(&[("picker", 6)])
}
