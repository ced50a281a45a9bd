//! Commands and extensions that are newer than the layer's Vulkan, or than the layer itself.

use std::ffi::CStr;

use gpulap_mock_driver::ShaderClock;
use gpulap_support::Buffer;

use super::prelude::*;

cases! {
    BOTH_CLOCKS => [dispatch_by_address],
    &["auto"] => [
        dispatch_by_address_is_captured, descriptor_heaps, unreviewed_extension,
        inherited_pipeline, tile_shading, unseen_command_buffer, pipelines_from_identifiers,
        pipelines_from_binaries,
    ],
}

/// The last word of 256 bytes of push constants is where a kernel's handle would go.
const LAST_AMOUNT: usize = 62;

/// A kernel with no descriptors, which adds the constant at a byte offset to a total.
fn add_from(offset: usize) -> Result<Spirv> {
    let source = format!(
        "#version 460
        #extension GL_EXT_buffer_reference : require
        layout(buffer_reference) buffer Total {{ uint total; }};
        layout(push_constant) uniform Constants {{ Total to; layout(offset = {offset}) uint amount; }};
        void main() {{ atomicAdd(to.total, amount); }}"
    );
    Spirv::glsl("add.comp", &source, &[])
}

fn addressable<'g>(gpu: &'g Gpu, words: &[u32]) -> Result<Buffer<'g>> {
    use vk::BufferUsageFlags as For;
    gpu.buffer_for(For::SHADER_DEVICE_ADDRESS | For::INDIRECT_BUFFER | For::TRANSFER_DST, words)
}

/// Without a handle of its own, the second dispatch would take the program's leftovers for one.
fn dispatching_by_address(test: &Test) -> Result<Scenario> {
    let scenario = test.scenario(|| {
        let gpu = open_needing(&[Need::Addresses, Need::AddressCommands])?;
        let (layout, whole) = (gpu.layout(0, 12)?, gpu.layout(0, 256)?);
        let kernel = layout.kernel(&add_from(8)?).name("add").build()?;
        let (total, grid) = (addressable(&gpu, &[0])?, addressable(&gpu, &[0; 3])?);
        let [low, high] = total.address();
        gpu.queue().run(|commands| {
            commands.fill_by_address(&grid, 2).barrier().bind(&kernel);
            commands.push(&layout, &[low, high, 1]).dispatch([1, 1, 1]).barrier();
            commands.push(&whole, &[1.0_f32.to_bits(); 64]);
            commands.push(&layout, &[low, high, 10]).dispatch_by_address(&grid).barrier();
        })?;
        ensure!(total.read() == [81], "the total is {:?}", total.read());
        Ok(())
    })?;
    scenario.on_current_lavapipe()
}

fn dispatch_by_address(test: &Test) -> Result<()> {
    let outcome = dispatching_by_address(test)?.flags(&["--data", "all"]).record()?;
    outcome.expect_counts(&[("add", 2)])?;
    let groups = (outcome.timing == "shader").then_some([2; 3]);
    assert_eq!(outcome.dispatches()?[1].groups(), groups);
    assert_eq!(columns(&outcome.view("transfers")?, &["bytes"]), json!([[12]]));
    Ok(())
}

fn dispatch_by_address_is_captured(test: &Test) -> Result<()> {
    let captured = dispatching_by_address(test)?.capture(&["--kernel", "add", "--nth", "2"], 0)?;
    ensure!(captured.stderr.contains("replays exactly"), "{}", captured.stderr);
    Ok(())
}

/// Push data outlives the binding of another shader, so a handle would overwrite the last amount.
fn descriptor_heaps(test: &Test) -> Result<()> {
    let scenario = test.scenario(|| {
        let gpu = open_needing(&[
            Need::Addresses,
            Need::DescriptorHeaps,
            Need::InlineCode,
            Need::ShaderObject,
        ])?;
        let (layout, total) = (gpu.layout(0, 0)?, addressable(&gpu, &[0])?);
        let near = layout.kernel(&add_from(8)?).name("near").build_object_for_heaps()?;
        let far =
            layout.kernel(&add_from(4 * LAST_AMOUNT)?).name("far").build_object_for_heaps()?;
        let mut data = [0; 64];
        [data[0], data[1]] = total.address();
        (data[2], data[LAST_AMOUNT]) = (1, 100);
        gpu.queue().run(|commands| {
            commands.push_data(&data).bind(&near).dispatch([3, 1, 1]).barrier();
            commands.bind(&far).dispatch([1, 1, 1]).barrier();
        })?;
        ensure!(total.read() == [103], "the total is {:?}", total.read());
        Ok(())
    })?;
    let outcome = scenario.on_current_lavapipe()?.record()?;
    outcome.expect_counted(&[("near", 1), ("far", 1)])?;
    outcome.summary.ensure_all_timed_by("timestamp")?;
    assert!(outcome.dispatches()?[0].push_constants.ends_with("01000000"));
    Ok(())
}

/// Runs a program with one extension on the mock, which complains if a kernel of gpulap's runs
/// without its push constant.
fn with_extension(
    test: &Test,
    name: &'static CStr,
    program: impl FnOnce(&Gpu, &Tally) -> Result<()>,
) -> Result<Scenario> {
    let scenario = test.tallying_with(&[Need::Extension(name)], program)?;
    let extensions = vec![name.into()];
    scenario.on_mock(Config { shader_clock: ShaderClock::Steady, extensions, ..Config::default() })
}

fn unreviewed_extension(test: &Test) -> Result<()> {
    let scenario = with_extension(test, c"VK_EXT_from_the_future", |gpu, tally| {
        let kernel = tally.kernel("seen")?;
        gpu.queue().run(|commands| {
            tally.add(commands, &kernel, 1);
            commands.dispatch_unseen([5000, 1, 1]);
            tally.add(commands, &kernel, 1);
        })
    })?;
    let outcome = scenario.record()?;
    outcome.expect_counted(&[("seen", 2)])?;
    assert!(outcome.summary.kernel("seen")?.max_ns < Some(20_000), "it is billed for the unseen");
    assert!(outcome.summary.more["idle"]["other_work_ns"].as_u64() > Some(49_000_000));
    outcome.expect_warning("does not know VK_EXT_from_the_future")
}

/// A long command buffer would end with gpulap's own kernel bound.
fn inherited_pipeline(test: &Test) -> Result<()> {
    let scenario = with_extension(test, c"VK_NV_command_buffer_inheritance", |gpu, tally| {
        let (kernel, queue) = (tally.kernel("bound")?, gpu.queue());
        let first =
            queue.record(Usage::Once, |it| (0..10).for_each(|_| tally.add(it, &kernel, 1)))?;
        let second = queue.record(Usage::Once, |commands| _ = commands.dispatch([1, 1, 1]))?;
        let started = [queue.start(&first)?, queue.start(&second)?];
        started.into_iter().try_for_each(|pending| pending.wait())
    })?;
    let outcome = scenario.record()?;
    outcome.expect_counted(&[("bound", 10), ("(unknown kernel)", 1)])?;
    outcome.summary.ensure_all_timed_by("timestamp")
}

fn tile_shading(test: &Test) -> Result<()> {
    let run = |_: &Gpu, tally: &Tally| tally.run(&tally.kernel("tile")?, 1);
    let outcome = with_extension(test, c"VK_QCOM_tile_shading", run)?.record()?;
    assert_eq!(outcome.summary.more["untimed_reasons"], json!({ "unsupported": 1 }));
    outcome.expect_warning("can only be counted")
}

fn unseen_command_buffer(test: &Test) -> Result<()> {
    let scenario = with_extension(test, c"VK_KHR_maintenance1", |gpu, tally| {
        let kernel = tally.kernel("stranger")?;
        let mut buffer = gpu.queue().record(Usage::Once, |_| {})?;
        buffer.reallocate_unseen();
        buffer.record(Usage::Once, |commands| tally.add(commands, &kernel, 1))?;
        gpu.queue().start(&buffer)?.wait()
    })?;
    scenario.record()?.expect_counted(&[("stranger", 1)])
}

fn expect_two_kernels(scenario: &Scenario) -> Result<()> {
    let counts = Vec::from_iter(scenario.record()?.summary.kernels.iter().map(|row| row.count));
    ensure!(counts == [2, 1], "the rows have {counts:?} dispatches");
    Ok(())
}

fn pipelines_from_identifiers(test: &Test) -> Result<()> {
    expect_two_kernels(&with_extension(test, c"VK_EXT_shader_module_identifier", |_, tally| {
        [b"one", b"two", b"one"].into_iter().try_for_each(|identifier| {
            tally.run(&tally.layout.kernel(&tally.code).build_from_identifier(identifier)?, 1)
        })
    })?)
}

fn pipelines_from_binaries(test: &Test) -> Result<()> {
    expect_two_kernels(&with_extension(test, c"VK_KHR_pipeline_binary", |_, tally| {
        [1, 2, 1].into_iter().try_for_each(|binary| {
            tally.run(&tally.layout.kernel(&tally.code).build_from_binary(binary)?, 1)
        })
    })?)
}
