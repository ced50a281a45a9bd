//! Push constants, which the shader clock borrows eight bytes of.

use gpulap_harness::Skip;

use super::prelude::*;

cases! {
    BOTH_CLOCKS => [
        recorded_for_each_dispatch, none_at_all, loaded_as_a_whole, range_at_an_offset,
        survive_a_kernel_that_has_none, compatible_layouts_stay_compatible,
    ],
    &["shader"] => [
        all_space_used, borrowed_words_keep_their_values, full_range_of_a_small_block,
        range_hemmed_in, borrowed_from_a_hemmed_in_range, timestamps_once_envelopes_run_out,
        constants_of_a_draw_are_not_borrowed,
    ],
}

/// Constants persist between dispatches, and can be changed in part.
fn recorded_for_each_dispatch(test: &Test) -> Result<()> {
    const PRODUCT: &str = "layout(push_constant) uniform Constants { uint a, b, c; };
    void main() { total += a * b * c; }";
    let scenario = test.scenario(|| {
        let gpu = open()?;
        let tally = Tally::with_layout(&gpu, gpu.layout(1, 12)?)?;
        let kernel = tally.custom_kernel("product", PRODUCT)?;
        gpu.queue().run(|commands| {
            tally.prepare(commands, &kernel).push(&tally.layout, &[2, 3, 5]);
            commands.dispatch([1; 3]).barrier().dispatch([1; 3]).barrier();
            commands.push_at(&tally.layout, 4, &[0xff]).dispatch([1; 3]).barrier();
        })?;
        tally.expect(30 + 30 + 2550)
    })?;
    let outcome = scenario.record()?;
    outcome.expect_counts(&[("product", 3)])?;
    let seen: Vec<_> = outcome.dispatches()?.into_iter().map(|it| it.push_constants).collect();
    let (before, after) = ("020000000300000005000000", "02000000ff00000005000000");
    assert_eq!(seen, [before, before, after]);
    Ok(())
}

fn none_at_all(test: &Test) -> Result<()> {
    let scenario = test.scenario(|| {
        let gpu = open()?;
        let tally = Tally::with_layout(&gpu, gpu.layout(1, 0)?)?;
        let kernel = tally.custom_kernel("plain", "void main() { atomicAdd(total, 1); }")?;
        gpu.queue().run(|commands| {
            commands.bind(&kernel).bind_buffers(&tally.bindings).dispatch([6, 1, 1]).barrier();
        })?;
        tally.expect(6)
    })?;
    let outcome = scenario.record()?;
    assert_eq!(outcome.dispatches()?[0].push_constants, "");
    outcome.expect_sequence(&[("plain", 6)])
}

fn loaded_as_a_whole(test: &Test) -> Result<()> {
    let scenario = test.scenario(|| {
        let gpu = open()?;
        let tally = Tally::with_layout(&gpu, gpu.layout(1, 8)?)?;
        let code = Spirv::assemble("vulkan1.1", include_str!("../../kernels/whole_block.spvasm"))?;
        let kernel = tally.layout.kernel(&code).name("whole").build()?;
        gpu.queue().run(|commands| {
            tally
                .prepare(commands, &kernel)
                .push(&tally.layout, &[6, 7])
                .dispatch([1; 3])
                .barrier();
        })?;
        tally.expect(42)
    })?;
    scenario.record()?.expect_sequence(&[("whole", 1)])
}

/// The kernel's four bytes lie at offset 20, and a vertex shader's elsewhere.
fn add_beside_another_stage(gpu: &Gpu, name: &str, vertex_offset: u32) -> Result<()> {
    const LATE: &str = "layout(push_constant) uniform C { layout(offset = 20) uint amount; };
    void main() { atomicAdd(total, amount); }";
    let range = |stage_flags, offset| vk::PushConstantRange { stage_flags, offset, size: 4 };
    let ranges = [
        range(vk::ShaderStageFlags::VERTEX, vertex_offset),
        range(vk::ShaderStageFlags::COMPUTE, 20),
    ];
    let tally = Tally::with_layout(gpu, gpu.layout_with_ranges(1, &ranges)?)?;
    let kernel = tally.custom_kernel(name, LATE)?;
    gpu.queue().run(|commands| {
        commands.bind(&kernel).bind_buffers(&tally.bindings).push_at(&tally.layout, 20, &[7]);
        commands.push_at(&tally.layout, vertex_offset, &[9]).dispatch([3, 1, 1]).barrier();
    })?;
    tally.expect(21)
}

fn range_at_an_offset(test: &Test) -> Result<()> {
    let scenario = test.scenario(|| add_beside_another_stage(&open()?, "last", 0))?;
    scenario.record()?.expect_sequence(&[("last", 3)])
}

/// Growing the kernel's range over the next one would make the program's own pushes illegal.
fn range_hemmed_in(test: &Test) -> Result<()> {
    let scenario = test.scenario(|| {
        let gpu = open()?;
        add_beside_another_stage(&gpu, "hemmed_in", 24)?;
        add_beside_another_stage(&gpu, "last", 0)
    })?;
    scenario.record()?.expect_lone_fallback("hemmed_in", "last")
}

/// The address pushed for the kernel in between lands where the program's constants are.
fn survive_a_kernel_that_has_none(test: &Test) -> Result<()> {
    let mut scenario = test.tallying(|gpu, tally| {
        let bare_layout = gpu.layout(0, 0)?;
        let with = tally.kernel("with")?;
        let nothing = Spirv::compute("#version 450\nvoid main() {}")?;
        let without = bare_layout.kernel(&nothing).name("without").build()?;
        gpu.queue().run(|commands| {
            commands.push(&tally.layout, &[5]).bind(&without).dispatch([1; 3]).barrier();
            commands.bind(&with).bind_buffers(&tally.bindings).dispatch([2, 1, 1]).barrier();
        })?;
        print!("{}", tally.total.read()[0]);
        Ok(())
    })?;
    // Mesa 22.3 does: its kernel then reads through a stale pointer, and may crash.
    let reason = "the driver loses these constants by itself".into();
    ensure!(scenario.try_alone()?.stdout == "10", Skip(reason));
    let outcome = scenario.record()?;
    assert_eq!(outcome.stdout, "10");
    outcome.expect_sequence(&[("without", 1), ("with", 2)])?;
    assert_eq!(outcome.dispatches()?[1].push_constants, "05000000");
    Ok(())
}

/// Buffers and constants are set through one layout, for a kernel that was built with its twin.
fn compatible_layouts_stay_compatible(test: &Test) -> Result<()> {
    let scenario = test.tallying(|gpu, tally| {
        let twin = Tally::new(gpu)?;
        let kernel = twin.kernel("twin")?;
        gpu.queue().run(|commands| tally.add(commands, &kernel, 3))?;
        tally.expect(3)
    })?;
    scenario.record()?.expect_sequence(&[("twin", 3)])
}

/// One layout leaves just room for an address, and the others less.
fn all_space_used(test: &Test) -> Result<()> {
    let scenario = test.scenario(|| {
        let gpu = open()?;
        let most = gpu.properties().limits.max_push_constants_size / 4;
        for (name, words) in
            [("full", most), ("one_word_left", most - 1), ("nearly_full", most - 2)]
        {
            let tally = Tally::with_layout(&gpu, gpu.layout(1, 4 * words)?)?;
            let source = format!(
                "layout(push_constant) uniform Constants {{ uint words[{words}]; }};
                void main() {{ for (uint i = 0; i < {words}; i++) total += words[i]; }}"
            );
            let (kernel, values) = (tally.custom_kernel(name, &source)?, Vec::from_iter(1..=words));
            gpu.queue().run(|commands| {
                tally.prepare(commands, &kernel).push(&tally.layout, &values);
                commands.dispatch([1; 3]).barrier().dispatch([1; 3]).barrier();
            })?;
            tally.expect(2 * values.iter().sum::<u32>())?;
        }
        Ok(())
    })?;
    scenario.record()?.expect_counts(&[("full", 2), ("one_word_left", 2), ("nearly_full", 2)])
}

/// Each kernel's last 8 bytes are the two floats 3 and 5, which it reads in a way of its own. They
/// are pushed once, so every dispatch but the first needs them to have been put back.
fn borrowed_words_keep_their_values(test: &Test) -> Result<()> {
    const KERNELS: [(&str, &str, &str); 4] = [
        ("scalars", "float a, b;", "a * 10 + b"),
        ("vector", "vec2 v;", "dot(v, vec2(10, 1))"),
        ("indexed", "float f[2];", "f[int(zeros[0])] * 10 + f[int(zeros[1]) + 1]"),
        ("integers", "ivec2 i;", "intBitsToFloat(i[int(zeros[2])]) * 10 + intBitsToFloat(i.y)"),
    ];
    let scenario = test.scenario(|| {
        let gpu = open()?;
        let words = gpu.properties().limits.max_push_constants_size as usize / 4;
        let tally = Tally::with_layout(&gpu, gpu.layout(1, 4 * words as u32)?)?;
        let build = |(name, last, value)| {
            let source = format!(
                "layout(push_constant) uniform Constants {{ float zeros[{words} - 2]; {last} }};
                void main() {{ atomicAdd(total, uint({value})); }}"
            );
            tally.custom_kernel(name, &source)
        };
        let kernels = KERNELS.into_iter().map(build).collect::<Result<Vec<_>>>()?;
        let mut values = vec![0; words - 2];
        values.extend([3.0, 5.0].map(f32::to_bits));
        let fill = |commands: &gpulap_support::Commands| {
            tally.prepare(commands, &kernels[0]).push(&tally.layout, &values);
            // An empty grid gets no slot, and so needs the program's own code.
            for (kernel, groups) in kernels.iter().flat_map(|it| [(it, 1), (it, 0), (it, 2)]) {
                commands.bind(kernel).dispatch([groups, 1, 1]).barrier();
            }
        };
        let queue = gpu.queue();
        queue.run(fill)?;
        let reused = queue.record(Usage::Repeated, fill)?;
        (0..2).try_for_each(|_| queue.start(&reused)?.wait())?;
        tally.expect(35 * 3 * 4 * 3)
    })?;
    let outcome = scenario.record()?;
    assert_eq!(outcome.summary.timing, "shader");
    assert_eq!(outcome.summary.more["untimed_reasons"], json!({"empty": 12}));
    outcome.expect_counted(&KERNELS.map(|(name, ..)| (name, 9)))
}

/// Each live command buffer takes one of 4,096 pages for its envelopes.
fn timestamps_once_envelopes_run_out(test: &Test) -> Result<()> {
    const BUFFERS: u32 = 4100;
    let scenario = test.scenario(|| {
        let gpu = open()?;
        let words = gpu.properties().limits.max_push_constants_size / 4;
        let tally = Tally::with_layout(&gpu, gpu.layout(1, 4 * words)?)?;
        let source = format!(
            "layout(push_constant) uniform Constants {{ uint words[{words}]; }};
            void main() {{ total += words[{words} - 1]; }}"
        );
        let (kernel, queue) = (tally.custom_kernel("full", &source)?, gpu.queue());
        let record = |_| {
            queue.record(Usage::Once, |commands| {
                tally.prepare(commands, &kernel).push(&tally.layout, &vec![3; words as usize]);
                commands.dispatch([1; 3]).barrier();
            })
        };
        let buffers = (0..BUFFERS).map(record).collect::<Result<Vec<_>>>()?;
        queue.submit(&[Batch::of(&Vec::from_iter(&buffers))])?.wait()?;
        tally.expect(3 * BUFFERS)
    })?;
    let outcome = scenario.unvalidated().record()?;
    assert_eq!((&*outcome.summary.timing, outcome.summary.untimed), ("mixed", 0));
    outcome.expect_counted(&[("full", BUFFERS.into())])
}

/// Many runtimes give every layout the whole space.
fn full_range_of_a_small_block(test: &Test) -> Result<()> {
    let scenario = test.scenario(|| {
        let gpu = open()?;
        let words = gpu.properties().limits.max_push_constants_size / 4;
        let tally = Tally::with_layout(&gpu, gpu.layout(1, 4 * words)?)?;
        let source = format!(
            "layout(push_constant) uniform Constants {{ uint words[{words}]; }};
            void main() {{ total += words[{words} - 1]; }}"
        );
        let (small, full) = (tally.kernel("small")?, tally.custom_kernel("full", &source)?);
        gpu.queue().run(|commands| {
            tally.prepare(commands, &small).push(&tally.layout, &Vec::from_iter(1..=words));
            commands.dispatch([1; 3]).barrier().bind(&full).dispatch([1; 3]).barrier();
        })?;
        tally.expect(1 + words)
    })?;
    scenario.record()?.expect_counts(&[("small", 1), ("full", 1)])
}

fn borrowed_from_a_hemmed_in_range(test: &Test) -> Result<()> {
    let scenario = test.scenario(|| {
        let gpu = open()?;
        let range = |stage_flags, offset| vk::PushConstantRange { stage_flags, offset, size: 8 };
        let ranges =
            [range(vk::ShaderStageFlags::COMPUTE, 0), range(vk::ShaderStageFlags::VERTEX, 8)];
        let tally = Tally::with_layout(&gpu, gpu.layout_with_ranges(1, &ranges)?)?;
        let code = Spirv::assemble("vulkan1.1", include_str!("../../kernels/whole_block.spvasm"))?;
        let kernel = tally.layout.kernel(&code).name("whole").build()?;
        gpu.queue().run(|commands| {
            tally.prepare(commands, &kernel).push(&tally.layout, &[6, 7]);
            commands.dispatch([1; 3]).barrier();
        })?;
        tally.expect(42)
    })?;
    scenario.record()?.expect_sequence(&[("whole", 1)])
}

/// The kernel declares all the space and reads one word. The last word is pushed for a draw, and
/// many drivers keep one copy of it for all stages.
fn constants_of_a_draw_are_not_borrowed(test: &Test) -> Result<()> {
    let scenario = test.scenario(|| {
        let gpu = open_needing(&[Need::VertexStores])?;
        let bytes = gpu.properties().limits.max_push_constants_size;
        let (words, offset) = (bytes / 4, bytes - 4);
        let tally = Tally::with_layout(&gpu, gpu.layout(1, bytes)?)?;
        let source = format!(
            "layout(push_constant) uniform Constants {{ uint words[{words}]; }};
            void main() {{ atomicAdd(total, words[0]); }}"
        );
        let kernel = tally.custom_kernel("full", &source)?;

        let stage_flags = vk::ShaderStageFlags::VERTEX;
        let range = vk::PushConstantRange { stage_flags, offset, size: 4 };
        let drawn = Tally::with_layout(&gpu, gpu.layout_with_ranges(1, &[range])?)?;
        let source = format!(
            "#version 450
            layout(push_constant) uniform Constants {{ layout(offset = {offset}) uint amount; }};
            layout(binding = 0) buffer Total {{ uint total; }};
            void main() {{ gl_PointSize = 1; atomicOr(total, amount); }}"
        );
        let drawing = drawn.layout.drawing(&Spirv::glsl("points.vert", &source, &[])?)?;
        gpu.queue().run(|commands| {
            tally.prepare(commands, &kernel).push(&tally.layout, &vec![1; words as usize]);
            commands.dispatch([2, 1, 1]).barrier().push_at(&drawn.layout, offset, &[6]);
            commands.dispatch([3, 1, 1]).barrier().draw(&drawing, &drawn.bindings, 1).barrier();
        })?;
        tally.expect(5)?;
        drawn.expect(6)
    })?;
    let outcome = scenario.record()?;
    assert_eq!((&*outcome.summary.timing, outcome.summary.untimed), ("mixed", 0));
    outcome.expect_counted(&[("full", 2)])
}
