//! `gpulap capture`: each way for a kernel to access memory.

use gpulap_capture::Capture;
use gpulap_support::{Buffer, Commands, Kernel, Layout, SetKind};
use vk::{BufferUsageFlags as Uses, DescriptorType as Type};

use super::prelude::*;
use crate::captured::contents;

cases! {
    &["auto"] => [
        written_set, copied_set, set_from_a_template, updated_after_binding, pushed,
        pushed_with_a_template, dynamic_offsets, array, inline_block, texel_buffers,
        overlapping_ranges, aliased_buffers, pointer_table_that_the_device_wrote,
        integer_that_looks_like_an_address, unused_buffer_destroyed_in_flight,
        bound_by_structure, pushed_by_structure, pushed_with_a_template_by_structure, large_buffer,
        null_descriptor, descriptor_buffer, unsized_and_partly_bound_array, buffer_created_after_the_submit,
    ],
}

const STORAGE: Type = Type::STORAGE_BUFFER;
const TWO: &[(Type, u32)] = &[(STORAGE, 1); 2];
const FLAGS: &[&str] = &["--kernel", "wanted"];
const WHOLE: &[&str] = &["--kernel", "wanted", "--all-memory"];

/// No device asks for more between bindings.
const GAP_BYTES: u64 = 256;
const GAP_WORDS: usize = GAP_BYTES as usize / 4;

const ADD: &str = "layout(binding = 0) readonly buffer A { uint a[]; };
layout(binding = 1) buffer B { uint b[]; };
void main() { b[gl_WorkGroupID.x] += a[gl_WorkGroupID.x]; }";

const REFERENCES: &str = "#extension GL_EXT_buffer_reference : require
#extension GL_EXT_buffer_reference_uvec2 : require
layout(buffer_reference) buffer Words { uint at[]; };
layout(buffer_reference) buffer Table { Words row[2]; };\n";

fn kernel<'g>(layout: &Layout<'g>, name: &str, body: &str) -> Result<Kernel<'g>> {
    let source = format!("#version 450\n{body}");
    let code = Spirv::glsl("kernel.comp", &source, &["--target-env", "vulkan1.2"])?;
    layout.kernel(&code).name(name).build()
}

/// Buffers that cannot be the source of a transfer.
fn operands(gpu: &Gpu) -> Result<[Buffer<'_>; 2]> {
    let buffer = |words: &[u32]| gpu.buffer_for(Uses::STORAGE_BUFFER, words);
    Ok([buffer(&[1, 2])?, buffer(&[10, 20])?])
}

fn run(gpu: &Gpu, layout: &Layout, body: &str, bind: impl FnOnce(&Commands)) -> Result<()> {
    let kernel = kernel(layout, "wanted", body)?;
    gpu.queue().run(|commands| {
        bind(commands.bind(&kernel));
        commands.dispatch([2, 1, 1]).barrier();
    })
}

fn expect_words(buffer: &Buffer, expected: &[u32]) -> Result<()> {
    ensure!(buffer.read().starts_with(expected), "the kernel computed {:?}", buffer.read());
    Ok(())
}

fn expect_sum(capture: &Capture) -> Result<()> {
    assert_eq!(capture.manifest.bindings.len(), 2);
    assert_eq!(contents(capture, 0)?, [[1, 2], [1, 2]]);
    assert_eq!(contents(capture, 1)?, [[10, 20], [11, 22]]);
    Ok(())
}

/// A case whose program adds the first operand to the second.
fn sum(
    test: &Test,
    needs: &[Need],
    kind: SetKind,
    program: impl FnOnce(&Gpu, &Layout, [gpulap_support::Range; 2]) -> Result<()>,
) -> Result<()> {
    let scenario = test.scenario(|| {
        let gpu = open_needing(needs)?;
        let [a, b] = operands(&gpu)?;
        program(&gpu, &gpu.layout_of(kind, TWO)?, [a.whole(), b.whole()])?;
        expect_words(&b, &[11, 22])
    })?;
    expect_sum(&*scenario.capture(FLAGS, 0)?.exact()?)
}

/// One write runs over from the first binding into the second.
fn written_set(test: &Test) -> Result<()> {
    sum(test, &[], SetKind::Plain, |gpu, layout, ranges| {
        let set = layout.empty_set(SetKind::Plain, TWO)?;
        set.write(0, STORAGE, &ranges);
        run(gpu, layout, ADD, |commands| _ = commands.bind_buffers(&set))
    })
}

fn copied_set(test: &Test) -> Result<()> {
    sum(test, &[], SetKind::Plain, |gpu, layout, [a, b]| {
        let empty = || layout.empty_set(SetKind::Plain, TWO);
        let (swapped, set) = (empty()?, empty()?);
        swapped.write(0, STORAGE, &[b, a]);
        set.copy_from(0, &swapped, 1).copy_from(1, &swapped, 0);
        swapped.write(0, STORAGE, &[a, a]);
        run(gpu, layout, ADD, |commands| _ = commands.bind_buffers(&set))
    })
}

fn set_from_a_template(test: &Test) -> Result<()> {
    sum(test, &[], SetKind::Plain, |gpu, layout, ranges| {
        let set = layout.empty_set(SetKind::Plain, TWO)?;
        set.write_through(&layout.template(SetKind::Plain, 2)?, &ranges);
        run(gpu, layout, ADD, |commands| _ = commands.bind_buffers(&set))
    })
}

fn updated_after_binding(test: &Test) -> Result<()> {
    sum(test, &[Need::UpdateAfterBind], SetKind::UpdateAfterBind, |gpu, layout, [a, b]| {
        let set = layout.empty_set(SetKind::UpdateAfterBind, TWO)?;
        let kernel = kernel(layout, "wanted", ADD)?;
        set.write(0, STORAGE, &[b, a]);
        let recorded = gpu.queue().record(Usage::Once, |commands| {
            commands.bind(&kernel).bind_buffers(&set).dispatch([2, 1, 1]).barrier();
        })?;
        set.write(0, STORAGE, &[a, b]);
        gpu.queue().start(&recorded)?.wait()
    })
}

/// Pushes add up, and a later one does not reach back.
fn pushed(test: &Test) -> Result<()> {
    sum(test, &[Need::PushDescriptors], SetKind::Pushed, |gpu, layout, [a, b]| {
        let kernel = kernel(layout, "wanted", ADD)?;
        gpu.queue().run(|commands| {
            commands.bind(&kernel).push_buffer(layout, 0, a).push_buffer(layout, 1, b);
            commands.dispatch([2, 1, 1]).barrier().push_buffer(layout, 1, a);
        })
    })
}

fn pushed_with_a_template(test: &Test) -> Result<()> {
    sum(test, &[Need::PushDescriptors], SetKind::Pushed, |gpu, layout, ranges| {
        let template = layout.template(SetKind::Pushed, 2)?;
        run(gpu, layout, ADD, |commands| _ = commands.push_through(layout, &template, &ranges))
    })
}

fn bound_by_structure(test: &Test) -> Result<()> {
    sum(test, &[Need::BindingByStructure], SetKind::Plain, |gpu, layout, ranges| {
        let set = layout.empty_set(SetKind::Plain, TWO)?;
        set.write(0, STORAGE, &ranges);
        run(gpu, layout, ADD, |commands| _ = commands.bind_buffers2(&set))
    })
}

fn pushed_by_structure(test: &Test) -> Result<()> {
    let needs = [Need::PushDescriptors, Need::BindingByStructure];
    sum(test, &needs, SetKind::Pushed, |gpu, layout, [a, b]| {
        run(gpu, layout, ADD, |it| _ = it.push_buffer2(layout, 0, a).push_buffer2(layout, 1, b))
    })
}

/// The validation layer overlooks this command, so it is shown an ordinary push first.
fn pushed_with_a_template_by_structure(test: &Test) -> Result<()> {
    let needs = [Need::PushDescriptors, Need::BindingByStructure];
    sum(test, &needs, SetKind::Pushed, |gpu, layout, [a, b]| {
        let template = layout.template(SetKind::Pushed, 2)?;
        run(gpu, layout, ADD, |commands| {
            commands.push_through(layout, &template, &[b, a]);
            commands.push_through2(layout, &template, &[a, b]);
        })
    })
}

/// It takes the copy kernel several strides, and ends in the middle of one.
fn large_buffer(test: &Test) -> Result<()> {
    let words = Vec::from_iter(1..=300_001);
    let scenario = test.scenario(|| {
        let gpu = open()?;
        let a = gpu.buffer(&words)?;
        let b = gpu.buffer(&words)?;
        let layout = gpu.layout(2, 0)?;
        let set = layout.bind(&[&a, &b])?;
        run(&gpu, &layout, ADD, |commands| _ = commands.bind_buffers(&set))
    })?;
    let [before, after] = contents(&*scenario.capture(WHOLE, 0)?.exact()?, 1)?;
    ensure!(before == words && after[..2] == [2, 4] && after[2..] == words[2..]);
    Ok(())
}

fn null_descriptor(test: &Test) -> Result<()> {
    let scenario = test.scenario(|| {
        let gpu = open_needing(&[Need::NullDescriptors])?;
        let ([_, b], layout) = (operands(&gpu)?, gpu.layout_of(SetKind::Plain, TWO)?);
        let set = layout.empty_set(SetKind::Plain, TWO)?;
        set.write(0, STORAGE, &[b.whole().buffer(vk::Buffer::null()), b.whole()]);
        let body = ADD.replace("+= a[", "+= 1 + a[");
        run(&gpu, &layout, &body, |commands| _ = commands.bind_buffers(&set))
    })?;
    let capture = scenario.capture(FLAGS, 0)?.exact()?;
    ensure!(capture.manifest.bindings[0].null);
    assert_eq!(contents(&capture, 1)?, [[10, 20], [11, 21]]);
    Ok(())
}

fn descriptor_buffer(test: &Test) -> Result<()> {
    let scenario = test.scenario(|| {
        let gpu = open_needing(&[Need::Addresses, Need::DescriptorBuffers])?;
        let (a, b) = (addressable(&gpu, &[1, 2])?, addressable(&gpu, &[10, 20])?);
        let layout = gpu.layout_of(SetKind::InBuffer, TWO)?;
        let usage = Uses::RESOURCE_DESCRIPTOR_BUFFER_EXT | Uses::SHADER_DEVICE_ADDRESS;
        let heap = gpu.buffer_for(usage, &layout.descriptors_of(&[&a, &b]))?;
        let code = Spirv::compute(&format!("#version 450\n{ADD}"))?;
        let kernel = layout.kernel(&code).name("wanted").with_descriptor_buffers().build()?;
        gpu.queue().run(|commands| {
            commands
                .bind(&kernel)
                .bind_descriptor_buffer(&layout, &heap)
                .dispatch([2, 1, 1])
                .barrier();
        })?;
        expect_words(&b, &[11, 22])
    })?;
    expect_sum(&*scenario.capture(FLAGS, 0)?.exact()?)
}

/// Elements 0, 2 and 4 on are never written.
fn unsized_and_partly_bound_array(test: &Test) -> Result<()> {
    const BODY: &str = "#extension GL_EXT_nonuniform_qualifier : require
    layout(binding = 0) buffer A { uint at[]; } all[];
    layout(push_constant) uniform C { uint from, to; };
    void main() { all[to].at[gl_WorkGroupID.x] += all[from].at[gl_WorkGroupID.x]; }";
    let scenario = test.scenario(|| {
        let gpu = open_needing(&[
            Need::UnsizedDescriptorArrays,
            Need::PartlyBound,
            Need::BufferArrayIndexing,
        ])?;
        let (kind, bindings) = (SetKind::PartlyBound, [(STORAGE, 8)]);
        let ([a, b], layout) = (operands(&gpu)?, gpu.layout_of(kind, &bindings)?);
        let set = layout.empty_set(kind, &bindings)?;
        set.write_element(0, 1, STORAGE, a.whole()).write_element(0, 3, STORAGE, b.whole());
        run(&gpu, &layout, BODY, |commands| {
            _ = commands.bind_buffers(&set).push(&layout, &[1, 3])
        })?;
        expect_words(&b, &[11, 22])
    })?;
    let capture = scenario.capture(FLAGS, 0)?.exact()?;
    assert_eq!(capture.manifest.bindings.len(), 4);
    assert_eq!(
        [contents(&capture, 1)?, contents(&capture, 3)?],
        [[[1, 2]; 2], [[10, 20], [11, 22]]]
    );
    Ok(())
}

/// While the dispatch waits, the host gives it the address of a new buffer.
fn buffer_created_after_the_submit(test: &Test) -> Result<()> {
    const FOLLOW: &str = "layout(push_constant) uniform C { Table table; };
    void main() { table.row[0].at[0] += 1; }";
    let scenario = test.scenario(|| {
        let gpu = open_needing(&[Need::Addresses, Need::HostSignals])?;
        let (mut table, gate) = (addressable(&gpu, &[0; 4])?, gpu.timeline()?);
        let layout = gpu.layout_of(SetKind::Plain, &[])?;
        let kernel = kernel(&layout, "wanted", &[REFERENCES, FOLLOW].concat())?;
        let recorded = gpu.queue().record(Usage::Once, |commands| {
            commands.bind(&kernel).push(&layout, &table.address()).dispatch([1; 3]).barrier();
        })?;
        let pending =
            gpu.queue().submit(&[Batch { waits: &[(&gate, 1)], ..Batch::of(&[&recorded]) }])?;
        let late = addressable(&gpu, &[4])?;
        table.write(&late.address());
        gate.signal(1)?;
        pending.wait()?;
        expect_words(&late, &[5])
    })?;
    scenario
        .unvalidated()
        .capture(FLAGS, 125)?
        .expect_refusal("created after the dispatch was submitted")
}

fn dynamic_offsets(test: &Test) -> Result<()> {
    const DYNAMIC: Type = Type::STORAGE_BUFFER_DYNAMIC;
    let scenario = test.scenario(|| {
        let (gpu, bindings) = (open()?, [(DYNAMIC, 1); 2]);
        let mut words = [0; 3 * GAP_WORDS];
        words[..2].copy_from_slice(&[10, 20]);
        words[2 * GAP_WORDS..][..2].copy_from_slice(&[1, 2]);
        let (buffer, layout) = (gpu.buffer(&words)?, gpu.layout_of(SetKind::Plain, &bindings)?);
        let set = layout.empty_set(SetKind::Plain, &bindings)?;
        set.write(0, DYNAMIC, &[buffer.range(GAP_BYTES, 8), buffer.range(0, 8)]);
        run(&gpu, &layout, ADD, |commands| _ = commands.bind_at(&set, &[GAP_BYTES as u32, 0]))?;
        expect_words(&buffer, &[11, 22])
    })?;
    expect_sum(&*scenario.capture(FLAGS, 0)?.exact()?)
}

/// The second binding is not used, and holds nothing.
fn array(test: &Test) -> Result<()> {
    const BODY: &str = "layout(binding = 0) buffer A { uint at[]; } all[2];
    void main() { all[1].at[gl_WorkGroupID.x] += all[0].at[gl_WorkGroupID.x]; }";
    let scenario = test.scenario(|| {
        let (gpu, bindings) = (open()?, [(STORAGE, 2), (STORAGE, 1)]);
        let ([a, b], layout) = (operands(&gpu)?, gpu.layout_of(SetKind::Plain, &bindings)?);
        let set = layout.empty_set(SetKind::Plain, &bindings)?;
        set.write(0, STORAGE, &[a.whole(), b.whole()]);
        run(&gpu, &layout, BODY, |commands| _ = commands.bind_buffers(&set))?;
        expect_words(&b, &[11, 22])
    })?;
    let capture = scenario.capture(FLAGS, 0)?.exact()?;
    assert_eq!(capture.manifest.bindings[1].element, 1);
    expect_sum(&capture)
}

fn inline_block(test: &Test) -> Result<()> {
    const BODY: &str = "layout(binding = 0) uniform A { uvec2 a; };
    layout(binding = 1) buffer B { uint b[]; };
    void main() { b[gl_WorkGroupID.x] += gl_WorkGroupID.x == 0 ? a.x : a.y; }";
    let scenario = test.scenario(|| {
        let gpu = open_needing(&[Need::InlineBlocks])?;
        let bindings = [(Type::INLINE_UNIFORM_BLOCK, 8), (STORAGE, 1)];
        let ([_, b], layout) = (operands(&gpu)?, gpu.layout_of(SetKind::Plain, &bindings)?);
        let set = layout.empty_set(SetKind::Plain, &bindings)?;
        set.write_inline(0, &[1, 0, 0, 0, 2, 0, 0, 0]).write(1, STORAGE, &[b.whole()]);
        run(&gpu, &layout, BODY, |commands| _ = commands.bind_buffers(&set))?;
        expect_words(&b, &[11, 22])
    })?;
    expect_sum(&*scenario.capture(FLAGS, 0)?.exact()?)
}

fn texel_buffers(test: &Test) -> Result<()> {
    const BODY: &str = "layout(binding = 0) uniform usamplerBuffer a;
    layout(binding = 1, r32ui) uniform uimageBuffer b;
    void main() { int i = int(gl_WorkGroupID.x); imageStore(b, i, imageLoad(b, i) + texelFetch(a, i)); }";
    let scenario = test.scenario(|| {
        let gpu = open()?;
        let bindings = [(Type::UNIFORM_TEXEL_BUFFER, 1), (Type::STORAGE_TEXEL_BUFFER, 1)];
        let a = gpu.buffer_for(Uses::UNIFORM_TEXEL_BUFFER, &[1, 2])?;
        let b = gpu.buffer_for(Uses::STORAGE_TEXEL_BUFFER, &[10, 20])?;
        let views = [a.texels(vk::Format::R8G8B8A8_UINT)?, b.texels(vk::Format::R32_UINT)?];
        let layout = gpu.layout_of(SetKind::Plain, &bindings)?;
        let set = layout.empty_set(SetKind::Plain, &bindings)?;
        set.write_texels(0, bindings[0].0, &views[0]).write_texels(1, bindings[1].0, &views[1]);
        run(&gpu, &layout, BODY, |commands| _ = commands.bind_buffers(&set))?;
        expect_words(&b, &[11, 22])
    })?;
    let capture = scenario.capture(FLAGS, 0)?.exact()?;
    let texels = capture.manifest.bindings.iter().flat_map(|it| &it.texels);
    assert_eq!(
        Vec::from_iter(texels.map(|it| (&*it.scalar, it.channels))),
        [("u8", 4), ("u32", 1)]
    );
    expect_sum(&capture)
}

/// The input is the second half of the output, by way of the same buffer or of another.
fn overlap(test: &Test, through_alias: bool) -> Result<()> {
    let scenario = test.scenario(|| {
        let gpu = open()?;
        let buffer = gpu.buffer(&Vec::from_iter(0..2 * GAP_WORDS as u32))?;
        let (alias, layout) = (buffer.alias(GAP_BYTES)?, gpu.layout_of(SetKind::Plain, TWO)?);
        let input = if through_alias { alias.whole() } else { buffer.range(GAP_BYTES, GAP_BYTES) };
        let set = layout.empty_set(SetKind::Plain, TWO)?;
        set.write(0, STORAGE, &[input, buffer.range(0, GAP_BYTES + 8)]);
        run(&gpu, &layout, ADD, |commands| _ = commands.bind_buffers(&set))?;
        expect_words(&buffer, &[64, 66, 2])
    })?;
    let trimmed = scenario.capture(FLAGS, 0)?.exact()?;
    assert_eq!(contents(&trimmed, 0)?[0][..3], [64, 65, 0]);
    let capture = scenario.capture(WHOLE, 0)?.exact()?;
    let places = capture.manifest.bindings.iter().map(|it| (it.memory, it.offset, it.bytes));
    assert_eq!(Vec::from_iter(places), [(0, GAP_BYTES, GAP_BYTES), (0, 0, GAP_BYTES + 8)]);
    assert_eq!(capture.manifest.memory.len(), 1);
    assert_eq!(contents(&capture, 0)?[0], Vec::from_iter(64..128));
    assert_eq!(contents(&capture, 1)?.map(|words| [words[0], words[1]]), [[0, 1], [64, 66]]);
    Ok(())
}

fn overlapping_ranges(test: &Test) -> Result<()> {
    overlap(test, false)
}

fn aliased_buffers(test: &Test) -> Result<()> {
    overlap(test, true)
}

fn addressable<'g>(gpu: &'g Gpu, words: &[u32]) -> Result<Buffer<'g>> {
    gpu.buffer_for(Uses::STORAGE_BUFFER | Uses::SHADER_DEVICE_ADDRESS, words)
}

fn pointer_table_that_the_device_wrote(test: &Test) -> Result<()> {
    const LINK: &str = "layout(push_constant) uniform C { Table table; Words words; };
    void main() { table.row[gl_NumWorkGroups.x - 1] = words; }";
    const FOLLOW: &str = "layout(push_constant) uniform C { Table table; };
    void main() { table.row[1].at[gl_WorkGroupID.x] += table.row[0].at[gl_WorkGroupID.x]; }";
    let scenario = test.scenario(|| {
        let gpu = open_needing(&[Need::Addresses])?;
        let (a, b) = (addressable(&gpu, &[1, 2])?, addressable(&gpu, &[10, 20])?);
        let (table, _unrelated) = (addressable(&gpu, &[0; 4])?, addressable(&gpu, &[7; 100])?);
        let layout = gpu.layout_of(SetKind::Plain, &[])?;
        let link = kernel(&layout, "link", &[REFERENCES, LINK].concat())?;
        let follow = kernel(&layout, "wanted", &[REFERENCES, FOLLOW].concat())?;
        gpu.queue().run(|commands| {
            for (row, words) in (1..).zip([&a, &b]) {
                commands.bind(&link).push(&layout, &[table.address(), words.address()].concat());
                commands.dispatch([row, 1, 1]).barrier();
            }
            commands.bind(&follow).dispatch([2, 1, 1]).barrier();
        })?;
        expect_words(&b, &[11, 22])
    })?;
    let capture = scenario.capture(FLAGS, 0)?.exact()?;
    let mut sizes = Vec::from_iter(capture.manifest.memory.iter().map(|it| it.bytes));
    sizes.sort_unstable();
    assert_eq!(sizes, [8, 8, 16]);
    Ok(())
}

/// The kernel stores the number, so a replay that moved it would differ.
fn integer_that_looks_like_an_address(test: &Test) -> Result<()> {
    const KEEP: &str = "layout(push_constant) uniform C { Words words; uvec2 number; };
    void main() { words.at[gl_WorkGroupID.x] = (number[gl_WorkGroupID.x] >> 4) + 1; }";
    let scenario = test.scenario(|| {
        let gpu = open_needing(&[Need::Addresses])?;
        let (words, layout) = (addressable(&gpu, &[0; 2])?, gpu.layout_of(SetKind::Plain, &[])?);
        let constants = [words.address(); 2].concat();
        run(&gpu, &layout, &[REFERENCES, KEEP].concat(), |it| _ = it.push(&layout, &constants))?;
        expect_words(&words, &words.address().map(|half| (half >> 4) + 1))
    })?;
    scenario.capture(FLAGS, 0)?.exact().map(drop)
}

/// Every addressable buffer is copied, and the program knows nothing of that.
fn unused_buffer_destroyed_in_flight(test: &Test) -> Result<()> {
    const DOUBLE: &str = "layout(push_constant) uniform C { Words words; };
    void main() { words.at[0] *= 2; }";
    let scenario = test.scenario(|| {
        let gpu = open_needing(&[Need::Addresses, Need::HostSignals])?;
        let (words, unused) = (addressable(&gpu, &[4])?, addressable(&gpu, &vec![0; 1 << 22])?);
        let (layout, gate) = (gpu.layout_of(SetKind::Plain, &[])?, gpu.timeline()?);
        let kernel = kernel(&layout, "wanted", &[REFERENCES, DOUBLE].concat())?;
        let recorded = gpu.queue().record(Usage::Once, |commands| {
            commands.bind(&kernel).push(&layout, &words.address()).dispatch([1; 3]).barrier();
        })?;
        let pending =
            gpu.queue().submit(&[Batch { waits: &[(&gate, 1)], ..Batch::of(&[&recorded]) }])?;
        drop(unused);
        gate.signal(1)?;
        pending.wait()?;
        expect_words(&words, &[8])
    })?;
    assert_eq!(scenario.capture(FLAGS, 0)?.exact()?.before(0)?, [4, 0, 0, 0]);
    Ok(())
}
