//! Kernels in HLSL, as Direct3D 12 takes them.

use gpulap::{Access, KernelBuilder, Scalar, Takes, TexelFormat};

use super::prelude::*;

cases![
    sizes_are_macros_and_kernels_are_cached_by_them,
    typed_buffers_convert_their_texels,
    structured_buffers_may_be_any_slices,
    structured_dispatches_are_ordered_repeated_and_timed,
    a_callers_new_buffer_keeps_what_a_typed_view_wrote,
    wrong_views_are_refused,
];

const READ: Takes = Takes::Buffer(Access::Read);
const WRITE: Takes = Takes::Buffer(Access::Write);

fn hlsl<'a>(test: &'a Test, source: &'a str, takes: &[Takes]) -> Result<KernelBuilder<'a>> {
    test.needs_format(KernelFormat::Hlsl)?;
    // SAFETY: each kernel here stays inside its buffers, and its builder is told what it takes.
    Ok(test.device.kernel(unsafe { Code::hlsl(source) }).workgroup_size([1; 3]).takes(takes))
}

fn sizes_are_macros_and_kernels_are_cached_by_them(test: &Test) -> Result<()> {
    let source = "
        RWByteAddressBuffer counts : register(u0);
        groupshared uint tile[GPULAP_SHARED_BYTES / 4];
        [numthreads(GPULAP_WORKGROUP_SIZE_X, GPULAP_WORKGROUP_SIZE_Y, GPULAP_WORKGROUP_SIZE_Z)]
        void main(uint index : SV_GroupIndex) {
            const uint last = GPULAP_SHARED_BYTES / 4 - 1;
            if (index == 0) tile[last] = last;
            GroupMemoryBarrierWithGroupSync();
            counts.InterlockedAdd(0, 1);
            if (index == 0) counts.Store(4, tile[last]);
        }";
    let builder = hlsl(test, source, &[WRITE])?;
    let build = |size, bytes| builder.clone().workgroup_size(size).shared_bytes(bytes).build();
    let run = |size, bytes| {
        let kernel = build(size, bytes)?;
        let counts = test.buffer(&[0_u32; 2])?;
        assert_eq!(kernel.shared_bytes(), bytes);
        test.queue.dispatch(&kernel, 1, &[&counts], &()).submit()?;
        anyhow::Ok(test.queue.read::<u32>(&counts)?)
    };
    assert_eq!(run([4, 1, 1], 64)?, [4, 15]);
    assert_eq!(run([4, 3, 2], 64)?, [24, 15]);
    assert_eq!(run([4, 1, 1], 256)?, [4, 63]);
    let compiled = test.device.statistics().kernels.compiled;
    assert_ne!(build([4, 1, 1], 64)?.id(), build([4, 1, 1], 256)?.id());
    assert_eq!(test.device.statistics().kernels.compiled, compiled);
    assert_fails(build([4, 1, 1], 1 << 20), Unsupported, &["shared memory"]);
    assert_fails(builder.build(), InvalidKernel, &["GPULAP_SHARED_BYTES", "(3,"]);
    Ok(())
}

fn typed_buffers_convert_their_texels(test: &Test) -> Result<()> {
    let source = "
        cbuffer Constants : register(b0) { float factor; };
        Buffer<float4> colors : register(t0);
        RWByteAddressBuffer lengths : register(u0);
        Buffer<int> shifts : register(t1);
        RWBuffer<float2> sums : register(u1);
        [numthreads(1, 1, 1)] void main(uint3 id : SV_DispatchThreadID) {
            sums[id.x] = (colors[id.x].xy + colors[id.x].zw) * factor + shifts[id.x];
            uint length;
            shifts.GetDimensions(length);
            lengths.Store(0, length);
        }";
    let kernel = hlsl(test, source, &[READ, WRITE, READ, WRITE, Takes::Bytes(4)])?
        .texel_format(0, 0, TexelFormat::normalized(Scalar::U8, 4))
        .texel_format(0, 2, TexelFormat::new(Scalar::I16, 1))
        .texel_format(0, 3, TexelFormat::new(Scalar::F32, 2))
        .build()?;
    let queue = test.device.queue();
    let lengths = test.buffer(&[0_u32])?;
    let colors = test.buffer(&[[255_u8, 0, 255, 0], [0, 255, 0, 0]])?;
    let shifts = test.buffer(&[9_i16, -1, 100, 7])?.slice(2..)?;
    let sums = test.device.buffer_in(Memory::Readback, 16)?;
    queue.dispatch(&kernel, 2, &[&colors, &lengths, &shifts, &sums], &10_f32).submit()?.wait()?;
    assert_eq!(*sums.map::<f32>()?, [19.0, -1.0, 100.0, 110.0]);
    assert_eq!(queue.read::<u32>(&lengths)?, [3]);
    Ok(())
}

const ACCUMULATE: &str = "
    struct Particle { uint2 place; uint mass; };
    StructuredBuffer<Particle> steps : register(t0);
    RWStructuredBuffer<Particle> totals : register(u0);
    [numthreads(1, 1, 1)] void main(uint3 id : SV_DispatchThreadID) {
        totals[id.x].place += steps[id.x].place;
        totals[id.x].mass += steps[id.x].mass;
    }";

fn accumulate(test: &Test) -> Result<KernelBuilder<'_>> {
    Ok(hlsl(test, ACCUMULATE, &[READ, WRITE])?.structure_stride(0, 12).structure_stride(1, 12))
}

fn structured_buffers_may_be_any_slices(test: &Test) -> Result<()> {
    let kernel = accumulate(test)?.build()?;
    let queue = test.device.queue();
    let words = Vec::from_iter(0..20_u32);
    // In words: at whole structures or between them, in two buffers or in one.
    for (from, to, is_shared) in [(3, 12, false), (1, 11, false), (0, 9, true), (13, 2, true)] {
        let target = test.buffer(&words)?;
        let source = if is_shared { target.clone() } else { test.buffer(&words)? };
        let part = |buffer: &Buffer, at: u64| buffer.slice(4 * at..4 * at + 24);
        queue.dispatch(&kernel, 2, &[&part(&source, from)?, &part(&target, to)?], &()).submit()?;
        let mut expected = words.clone();
        (0..6).for_each(|word| expected[(to + word) as usize] += (from + word) as u32);
        assert_eq!(queue.read::<u32>(&target)?, expected, "from {from} to {to}");
    }
    Ok(())
}

fn structured_dispatches_are_ordered_repeated_and_timed(test: &Test) -> Result<()> {
    let kernel = accumulate(test)?.name("accumulate").build()?;
    test.needs(Features::TIMESTAMPS)?;
    let steps = test.buffer(&[1_u32, 2, 3, 4, 5, 6])?;
    let totals = test.device.buffer(24)?;
    let grid = test.buffer(&[1_u32; 3])?;
    let append = test.wgsl(APPEND)?;
    let mut commands = test.device.commands();
    commands.fill(&totals, 1_u32)?;
    commands.begin_label("both");
    commands.dispatch(&kernel, 2, &[&steps, &totals], &())?;
    commands.dispatch(&append, 1, &[&totals], &0_u32)?;
    commands.end_label()?;
    commands.set_batch(3.try_into()?);
    commands.dispatch(&kernel, Grid::indirect(&grid), &[&steps, &totals], &())?;
    let commands = commands.finish();
    let profile = test.device.profile(ProfileOptions::statistics().kernel("accumulate"))?;
    for _ in 0..2 {
        test.queue.execute(&commands, &[]).submit()?;
        assert_eq!(test.queue.read::<u32>(&totals)?, [23, 36, 49, 50, 60, 70]);
    }
    let statistics = profile.finish()?.statistics;
    let own = statistics.iter().find(|it| it.name == "accumulate").context("it is missing")?;
    assert_eq!((own.count, own.timed), (4, 4));
    Ok(())
}

/// wgpu clears a buffer when it first sees it used.
fn a_callers_new_buffer_keeps_what_a_typed_view_wrote(test: &Test) -> Result<()> {
    use gpulap::wgpu::wgpu::{BufferDescriptor, BufferUsages as Usage};
    use gpulap::wgpu::{native_device, wrap_buffer};
    let source = "RWBuffer<uint> words; [numthreads(1, 1, 1)] void main() { words[1] = 7; }";
    let builder = hlsl(test, source, &[WRITE])?;
    let kernel = builder.texel_format(0, 0, TexelFormat::new(Scalar::U32, 1)).build()?;
    let usage = Usage::STORAGE | Usage::COPY_SRC | Usage::COPY_DST;
    let descriptor = BufferDescriptor { label: None, size: 8, usage, mapped_at_creation: false };
    let own = native_device(&test.device)?.create_buffer(&descriptor);
    // SAFETY: the buffer is this device's, and is wrapped once.
    let words = unsafe { wrap_buffer(&test.device, &own) }?;
    test.queue.dispatch(&kernel, 1, &[&words], &()).submit()?;
    assert_eq!(test.queue.read::<u32>(&words)?, [0, 7]);
    Ok(())
}

fn wrong_views_are_refused(test: &Test) -> Result<()> {
    let with_stride =
        |binding, stride| anyhow::Ok(accumulate(test)?.structure_stride(binding, stride));
    for stride in [0, 6, 4096] {
        assert_fails(with_stride(0, stride)?.build(), InvalidArgument, &["multiple of 4"]);
    }
    assert_fails(with_stride(2, 4)?.build(), InvalidArgument, &["binding 2", "2 buffers"]);
    let triple = TexelFormat::new(Scalar::F32, 3);
    assert_fails(accumulate(test)?.texel_format(0, 0, triple).build(), InvalidArgument, &["both"]);
    let typed = hlsl(test, ACCUMULATE, &[READ, WRITE])?.texel_format(0, 0, triple);
    assert_fails(typed.build(), Unsupported, &["channels"]);
    assert_fails(accumulate(test)?.entry_point("absent").build(), InvalidKernel, &["absent"]);
    let wgsl = test.device.kernel(Code::wgsl(COUNT)).structure_stride(0, 4);
    assert_fails(wgsl.build(), InvalidArgument, &["HLSL"]);

    let kernel = accumulate(test)?.build()?;
    let ragged = test.device.buffer(16)?;
    let dispatched = test.device.commands().dispatch(&kernel, 1, &[&ragged, &ragged], &());
    assert_fails(dispatched, InvalidArgument, &["structures of 12 bytes"]);
    Ok(())
}
