//! `gpulap capture`: picking an execution, and refusing one.

use gpulap_capture::Capture;
use gpulap_support::Kernel;

use super::prelude::*;
use crate::captured::{OUTPUT, contents};

cases! {
    &["auto"] => [
        middle_of_a_command_buffer, third_run_of_a_resubmitted_buffer, one_run_of_a_secondary,
        indirect_grid, shader_object, specialized, several_in_a_row, program_for_vulkan_1_0,
        exit_without_waiting, flags_that_no_dispatch_meets, non_zero_base,
        named_after_recording, all_constant_space_used, subgroup_flags_of_a_pipeline,
        subgroup_flags_of_a_shader_object,
    ],
}

/// A case whose program has a tally and a kernel named `add`, and must get to this total.
fn adding_up_to(
    test: &Test,
    total: u32,
    program: impl FnOnce(&Gpu, &Tally, &Kernel) -> Result<()>,
) -> Result<Scenario> {
    test.tallying(|gpu, tally| {
        program(gpu, tally, &tally.kernel("add")?)?;
        tally.expect(total)
    })
}

fn expect_step(capture: &Capture, before: u32, groups: u32, after: u32) -> Result<()> {
    assert_eq!(capture.manifest.dispatch.groups, [groups, 1, 1]);
    assert_eq!(contents(capture, 0)?, [[before], [after]]);
    Ok(())
}

/// The dispatches after it rely on the pipeline, set and constants that were bound before.
fn middle_of_a_command_buffer(test: &Test) -> Result<()> {
    let scenario = adding_up_to(test, 100 + 5 * 6, |gpu, tally, add| {
        let other = tally.kernel("other")?;
        gpu.queue().run(|commands| {
            tally.add(commands, &other, 100);
            commands.bind(add).push(&tally.layout, &[5]);
            (1..=3).for_each(|groups| _ = commands.dispatch([groups, 1, 1]).barrier());
        })
    })?;
    let capture = scenario.capture(&["--kernel", "a*", "--nth", "2"], 0)?.exact()?;
    let manifest = &capture.manifest;
    assert_eq!((&*manifest.kernel.name, manifest.origin.nth), ("add", 2));
    assert_eq!(manifest.dispatch.constants.0, [5, 0, 0, 0]);
    let original = Spirv::compute(crate::tally::SOURCE)?.0;
    assert_eq!(capture.code()?, Vec::from_iter(original.iter().flat_map(|it| it.to_le_bytes())));
    expect_step(&capture, 105, 2, 115)
}

/// The clock borrows some of these constants, and the capture must have the program's.
fn all_constant_space_used(test: &Test) -> Result<()> {
    let scenario = test.scenario(|| {
        let gpu = open()?;
        let words = gpu.properties().limits.max_push_constants_size / 4;
        let tally = Tally::with_layout(&gpu, gpu.layout(1, 4 * words)?)?;
        let source = format!(
            "layout(push_constant) uniform Constants {{ uint words[{words}]; }};
            void main() {{ total += words[{words} - 1]; }}"
        );
        let kernel = tally.custom_kernel("full", &source)?;
        gpu.queue().run(|commands| {
            tally.prepare(commands, &kernel).push(&tally.layout, &vec![7; words as usize]);
            commands.dispatch([1; 3]).barrier();
        })?;
        tally.expect(7)
    })?;
    expect_step(&*scenario.capture(&["--kernel", "full"], 0)?.exact()?, 0, 1, 7)
}

/// All five are pending at once, behind a signal that comes after the submit.
fn third_run_of_a_resubmitted_buffer(test: &Test) -> Result<()> {
    let scenario = test.tallying_with(&[Need::HostSignals], |gpu, tally| {
        let gate = gpu.timeline()?;
        let queue = gpu.queue();
        let add = tally.kernel("add")?;
        let recorded = queue.record(Usage::Simultaneous, |it| tally.add(it, &add, 3))?;
        let (run, waits) = ([&recorded], [(&gate, 1)]);
        let pending = (0..5).map(|_| queue.submit(&[Batch { waits: &waits, ..Batch::of(&run) }]));
        let pending = pending.collect::<Result<Vec<_>>>()?;
        gate.signal(1)?;
        pending.into_iter().try_for_each(|it| it.wait())?;
        tally.expect(15)
    })?;
    expect_step(&*scenario.capture(&["--kernel", "add", "--nth", "3"], 0)?.exact()?, 6, 3, 9)
}

fn one_run_of_a_secondary(test: &Test) -> Result<()> {
    let scenario = adding_up_to(test, 8, |gpu, tally, add| {
        let inner =
            gpu.queue().record_secondary(Usage::Simultaneous, |it| tally.add(it, add, 2))?;
        gpu.queue().run(|commands| _ = commands.execute(&[&inner, &inner]).execute(&[&inner; 2]))
    })?;
    expect_step(&*scenario.capture(&["--kernel", "add", "--nth", "3"], 0)?.exact()?, 4, 2, 6)
}

fn indirect_grid(test: &Test) -> Result<()> {
    let scenario = adding_up_to(test, 7, |gpu, tally, add| {
        let (grid, source) = (gpu.buffer(&[0; 3])?, gpu.buffer(&[7, 1, 1])?);
        gpu.queue().run(|commands| {
            tally.prepare(commands.copy(&source, &grid).barrier(), add).dispatch_indirect(&grid);
            commands.barrier().fill(&grid, 9).barrier();
        })
    })?;
    let capture = scenario.capture(&["--kernel", "add"], 0)?.exact()?;
    assert!(capture.manifest.origin.indirect);
    expect_step(&capture, 0, 7, 7)
}

fn shader_object(test: &Test) -> Result<()> {
    let scenario = test.tallying_with(&[Need::ShaderObject], |gpu, tally| {
        let add = tally.layout.kernel(&tally.code).name("add").build_object()?;
        gpu.queue().run(|commands| {
            tally.add(commands, &add, 1);
            commands.dispatch([2, 1, 1]).barrier().dispatch([4, 1, 1]).barrier();
        })?;
        tally.expect(7)
    })?;
    expect_step(&*scenario.capture(&["--kernel", "add", "--nth", "2"], 0)?.exact()?, 1, 2, 3)
}

fn subgroup_flags_of_a_pipeline(test: &Test) -> Result<()> {
    subgroup_flags(test, false)
}

fn subgroup_flags_of_a_shader_object(test: &Test) -> Result<()> {
    subgroup_flags(test, true)
}

fn subgroup_flags(test: &Test, is_object: bool) -> Result<()> {
    const BODY: &str = "layout(local_size_x = 128) in; void main() { atomicAdd(total, 1); }";
    let scenario = test.scenario(|| {
        let mut needs = vec![Need::SubgroupSizeControl, Need::FullSubgroups];
        needs.extend(is_object.then_some(Need::ShaderObject));
        let gpu = open_needing(&needs)?;
        let tally = Tally::new(&gpu)?;
        let code = crate::tally::with_total(BODY)?;
        let kernel = tally.layout.kernel(&code).name("wide").with_full_subgroups_of_any_size();
        tally.run(&if is_object { kernel.build_object() } else { kernel.build() }?, 1)?;
        tally.expect(128)
    })?;
    let capture = scenario.capture(&["--kernel", "wide"], 0)?.exact()?;
    let kernel = &capture.manifest.kernel;
    assert_eq!((kernel.full_subgroups, kernel.varying_subgroup_size), (true, true));
    Ok(())
}

fn specialized(test: &Test) -> Result<()> {
    const BODY: &str =
        "layout(constant_id = 3) const uint STEP = 1; void main() { total += STEP; }";
    let scenario = adding_up_to(test, 40, |_, tally, _| {
        let code = crate::tally::with_total(BODY)?;
        tally.run(&tally.layout.kernel(&code).name("step").specialize(3, 40).build()?, 1)
    })?;
    let capture = scenario.capture(&["--kernel", "step"], 0)?.exact()?;
    let constant = &capture.manifest.kernel.specialization[0];
    assert_eq!((constant.id, &*constant.value.0), (3, &[40, 0, 0, 0][..]));
    expect_step(&capture, 0, 1, 40)
}

fn several_in_a_row(test: &Test) -> Result<()> {
    let scenario =
        adding_up_to(test, 10, |_, tally, add| (1..=4).try_for_each(|it| tally.run(add, it)))?;
    let captured = scenario.capture(&["--kernel", "add", "--nth", "2", "--count", "2"], 0)?;
    assert_eq!(captured.entries()?, ["out-2.lapcap", "out-3.lapcap"]);
    expect_step(&captured.open("out-2.lapcap")?, 1, 2, 3)?;
    expect_step(&captured.open("out-3.lapcap")?, 3, 3, 6)
}

fn program_for_vulkan_1_0(test: &Test) -> Result<()> {
    let scenario = test.scenario(|| {
        let style = gpulap_support::FeatureStyle::Plain;
        let setup = Setup { version: vk::API_VERSION_1_0, style, ..Setup::default() };
        count_to_three(&open_with(setup)?, "add")
    })?;
    expect_step(&*scenario.capture(&["--kernel", "add"], 0)?.exact()?, 0, 3, 3)
}

/// The status is the program's too.
fn exit_without_waiting(test: &Test) -> Result<()> {
    let scenario = adding_up_to(test, 3, |gpu, tally, add| {
        let recorded = gpu.queue().record(Usage::Once, |it| tally.add(it, add, 3))?;
        let _pending = gpu.queue().start(&recorded)?;
        std::process::exit(9)
    })?;
    let captured = scenario.unvalidated().capture(&["--kernel", "add"], 9)?;
    expect_step(&captured.open(OUTPUT)?, 0, 3, 3)
}

fn flags_that_no_dispatch_meets(test: &Test) -> Result<()> {
    let scenario = test.scenario(|| count_to_three(&open()?, "seen"))?;
    let refusal = |flags: &[&str], words| scenario.capture(flags, 125)?.expect_refusal(words);
    refusal(&["--kernel", "absent"], "1  seen")?;
    refusal(&["--kernel", "seen", "--nth", "2"], "fewer than 2 times")?;
    refusal(&["--kernel", "seen", "--max-size", "3"], "4 bytes, and --max-size is 3")
}

fn non_zero_base(test: &Test) -> Result<()> {
    const CODE: &str = "#version 450
    layout(binding = 0) buffer Marks { uint marks[]; };
    void main() { marks[gl_GlobalInvocationID.x] = gl_WorkGroupID.x; }";
    let scenario = test.scenario(|| {
        let (gpu, code) = (open()?, Spirv::compute(CODE)?);
        let (marks, layout) = (gpu.buffer(&[9; 5])?, gpu.layout(1, 0)?);
        let (based, set) =
            (layout.kernel(&code).name("based").with_base().build()?, layout.bind(&[&marks])?);
        gpu.queue().run(|it| {
            _ = it.bind(&based).bind_buffers(&set).dispatch_from([2, 0, 0], [2, 1, 1]).barrier()
        })
    })?;
    let capture = scenario.capture(&["--kernel", "based", "--all-memory"], 0)?.exact()?;
    assert_eq!(capture.manifest.dispatch.base, Some([2, 0, 0]));
    assert_eq!(contents(&capture, 0)?[1], [9, 9, 2, 3, 9]);
    Ok(())
}

fn named_after_recording(test: &Test) -> Result<()> {
    let scenario = adding_up_to(test, 1, |gpu, tally, add| {
        let recorded = gpu.queue().record(Usage::Once, |it| tally.add(it, add, 1))?;
        add.rename("late")?;
        gpu.queue().start(&recorded)?.wait()
    })?;
    scenario.capture(&["--kernel", "late"], 125)?.expect_refusal("pass its id")
}
