//! Building kernels, and giving them their arguments.

use std::fs;

use gpulap::{Access, Argument, Device, ParameterKind, Place, Scalar, TexelFormat};

use super::prelude::*;

cases![
    any_set_binding_and_array,
    wgsl_has_groups_overrides_and_entry_points,
    wgsl_stays_inside_its_buffers,
    spirv_is_specialized,
    a_subgroup_size_is_required,
    texel_buffers,
    without_push_descriptors,
    addresses_mix_with_bindings_and_constants,
    each_number_type_works_where_it_is_listed,
    kernels_are_cached_in_memory_and_on_disk,
    debug_information_changes_only_the_code,
];

const SCATTERED: &str = "#version 460
    layout(set = 3, binding = 7) readonly buffer Parts { uint part; } parts[3];
    layout(set = 0, binding = 2) uniform Scale { uint scale; } factor;
    layout(set = 1, binding = 2) buffer Sum { uint sum; } result;
    layout(push_constant) uniform Constants { uint extra; };
    void main() {
        result.sum = factor.scale * (parts[0].part * 100 + parts[1].part * 10 + parts[2].part) + extra;
    }";

fn run_scattered(device: &Device) -> Result<()> {
    let queue = device.queue();
    let kernel = device.kernel(Glsl::new(SCATTERED)?.code()).build()?;
    let word = |value: u32| queue.upload(&[value]);
    let scale = word(2)?;
    let parts = [word(1)?, word(2)?, word(3)?];
    let mut commands = device.commands();
    // This needs more descriptor sets than one pool holds.
    let sums = device.buffer(600 * 256)?;
    for number in 0..600_u32 {
        let sum = sums.slice(u64::from(number) * 256..)?.slice(..4)?;
        commands.dispatch(&kernel, 1, &[&scale, &sum, &parts[0], &parts[1], &parts[2]], &number)?;
    }
    queue.run(commands).submit()?;
    let found: Vec<_> = queue.read::<u32>(&sums)?.into_iter().step_by(64).collect();
    assert_same(&found, &Vec::from_iter(246..846), "the sums");
    Ok(())
}

fn any_set_binding_and_array(test: &Test) -> Result<()> {
    test.needs_format(KernelFormat::Spirv)?;
    let glsl = Glsl::new(SCATTERED)?;
    let arrays = Features::BINDING_ARRAYS;
    let without = test.open(|options| options.without(arrays))?;
    assert_fails(
        without.kernel(glsl.code()).build(),
        Unsupported,
        &["binding 7", "binding_arrays"],
    );
    test.needs(arrays)?;
    let kernel = test.device.kernel(glsl.code()).build()?;
    let found: Vec<_> =
        kernel.parameters().iter().map(|it| (it.place, it.kind, it.access)).collect();
    let place = |set, binding, element| Place::Binding { set, binding, element };
    let part = |element| (place(3, 7, element), ParameterKind::Storage, Access::Read);
    let scale = (place(0, 2, 0), ParameterKind::Uniform, Access::Read);
    let sum = (place(1, 2, 0), ParameterKind::Storage, Access::Write);
    assert_eq!(found, [scale, sum, part(0), part(1), part(2)]);
    assert_eq!(kernel.constant_bytes(), 4);
    run_scattered(&test.device)
}

fn wgsl_has_groups_overrides_and_entry_points(test: &Test) -> Result<()> {
    test.needs_format(KernelFormat::Wgsl)?;
    let code = Code::wgsl(
        "override width: u32 = 1;
         @id(5) override step: u32 = 1;
         @group(2) @binding(9) var<storage, read_write> total: atomic<u32>;
         @group(1) @binding(4) var<uniform> given: u32;
         @compute @workgroup_size(width) fn add() { atomicAdd(&total, step * given); }
         @compute @workgroup_size(1) fn clear() { atomicStore(&total, 0); }",
    );
    assert_eq!(code.entry_points()?, ["add", "clear"]);
    assert_fails(test.device.kernel(code).build(), InvalidArgument, &["add, clear"]);
    let builder = || test.device.kernel(code).entry_point("add");
    assert_fails(builder().constant(6, 1).build(), InvalidArgument, &["6", "5 (step)"]);
    assert_fails(builder().constant(5, -1).build(), InvalidArgument, &["u32", "-1"]);
    let add = builder().constant(5, 3).workgroup_size([7, 1, 1]).build()?;
    let clear = test.device.kernel(code).entry_point("clear").build()?;
    assert_eq!((add.workgroup_size(), clear.parameters().len()), ([7, 1, 1], 1));

    let total = test.buffer(&[9_u32])?;
    let given = test.device.buffer(4)?;
    let mut commands = test.device.commands();
    commands.dispatch(&clear, 1, &[&total], &())?;
    commands.fill(&given, 100_u32)?;
    commands.dispatch(&add, [2, 5], &[&given, &total], &())?;
    test.queue.run(commands).submit()?;
    assert_eq!(test.queue.read::<u32>(&total)?, [21_000]);
    Ok(())
}

fn wgsl_stays_inside_its_buffers(test: &Test) -> Result<()> {
    let kernel = test.wgsl(
        "var<immediate> far: u32;
         var<workgroup> unset: array<u32, 4>;
         @group(0) @binding(0) var<storage, read_write> words: array<u32>;
         @compute @workgroup_size(1) fn stray() { words[far] = words[far] + unset[far] + 1; }",
    )?;
    let buffer = test.buffer(&[5_u32; 192])?;
    for far in [64, 100, u32::MAX] {
        test.queue.dispatch(&kernel, 1, &[&buffer.slice(256..512)?], &far).submit()?;
    }
    let words = test.queue.read::<u32>(&buffer)?;
    assert_eq!([&words[..64], &words[128..]], [[5; 64]; 2]);
    Ok(())
}

fn spirv_is_specialized(test: &Test) -> Result<()> {
    test.needs_format(KernelFormat::Spirv)?;
    let glsl = Glsl::new(
        "#version 460
         layout(local_size_x_id = 0, local_size_y_id = 1) in;
         layout(constant_id = 2) const uint LENGTH = 1;
         layout(constant_id = 3) const float SCALE = 1;
         layout(constant_id = 4) const bool NEGATE = false;
         layout(binding = 0) buffer Result { int result; };
         shared uint cells[LENGTH];
         void main() {
             cells[gl_LocalInvocationIndex] = gl_LocalInvocationIndex;
             barrier();
             if (gl_LocalInvocationIndex != 0) return;
             uint sum = 1000 * LENGTH;
             for (uint at = 0; at < gl_WorkGroupSize.x * gl_WorkGroupSize.y; at++) sum += cells[at];
             result = int(sum * SCALE) * (NEGATE ? -1 : 1);
         }",
    )?;
    let builder = || test.device.kernel(glsl.code()).workgroup_size([4, 2, 1]).shared_bytes(40);
    let kernel = builder().constant(3, 0.5).named_constant("NEGATE", true).build()?;
    assert_eq!((kernel.workgroup_size(), kernel.shared_bytes()), ([4, 2, 1], 40));
    assert_ne!(kernel.id(), builder().build()?.id());
    let result = test.device.buffer(4)?;
    test.queue.dispatch(&kernel, 1, &[&result], &()).submit()?;
    assert_eq!(test.queue.read::<i32>(&result)?, [-5014]);

    let limits = &test.device.capabilities().limits;
    let shared = limits.shared_bytes + 4;
    let wide = limits.workgroup_size[0] + 1;
    assert_fails(builder().shared_bytes(shared).build(), Unsupported, &[&shared.to_string()]);
    assert_fails(builder().workgroup_size([wide, 1, 1]).build(), Unsupported, &[&wide.to_string()]);
    Ok(())
}

fn a_subgroup_size_is_required(test: &Test) -> Result<()> {
    test.needs(Features::SUBGROUP_SIZE_CONTROL)?;
    let glsl = Glsl::new(
        "#version 460
         #extension GL_KHR_shader_subgroup_basic : require
         layout(local_size_x_id = 0) in;
         layout(binding = 0) buffer Result { uint size; };
         void main() { if (gl_LocalInvocationIndex == 0) size = gl_SubgroupSize; }",
    )?;
    let result = test.device.buffer(4)?;
    let build = |size| {
        test.device.kernel(glsl.code()).workgroup_size([size, 1, 1]).subgroup_size(size).build()
    };
    let sizes = test.device.capabilities().subgroups.sizes.clone();
    for size in sizes.clone().filter(|size| size.is_power_of_two()) {
        test.queue.dispatch(&build(size)?, 1, &[&result], &()).submit()?;
        assert_eq!(test.queue.read::<u32>(&result)?, [size]);
    }
    assert_fails(build(sizes.end() * 2), Unsupported, &[&format!("{sizes:?}")]);
    Ok(())
}

fn run_texels(device: &Device) -> Result<()> {
    let glsl = Glsl::new(
        "#version 460
         layout(binding = 0) uniform samplerBuffer colours;
         layout(binding = 1, r32ui) uniform writeonly uimageBuffer sums;
         void main() {
             int at = int(gl_GlobalInvocationID.x);
             imageStore(sums, at, uvec4(round(dot(texelFetch(colours, at), vec4(255)))));
         }",
    )?;
    let format = TexelFormat::normalized(Scalar::U8, 4);
    let queue = device.queue();
    let kernel = device.kernel(glsl.code()).texel_format(0, 0, format).build()?;
    let colours = queue.upload(&[&[0_u8; 256][..], &[1, 2, 3, 4, 255, 255, 0, 1]].concat())?;
    let sums = device.buffer(8)?;
    queue.dispatch(&kernel, 2, &[&colours.slice(256..)?, &sums], &()).submit()?;
    assert_eq!(queue.read::<u32>(&sums)?, [10, 511]);
    let ragged = queue.dispatch(&kernel, 1, &[&colours.slice(..6)?, &sums], &());
    assert_fails(ragged.submit(), InvalidArgument, &["6 bytes", "texels of 4"]);
    Ok(())
}

fn texel_buffers(test: &Test) -> Result<()> {
    test.needs(Features::TEXEL_BUFFERS)?;
    run_texels(&test.device)
}

fn without_push_descriptors(test: &Test) -> Result<()> {
    test.needs_vulkan()?;
    let uri = &test.device.capabilities().uri;
    let device = Device::open(&format!("{uri}?push_descriptors=off&validate&cache=off"))?;
    run_scattered(&device)?;
    run_texels(&device)
}

fn addresses_mix_with_bindings_and_constants(test: &Test) -> Result<()> {
    test.needs_format(KernelFormat::Spirv)?;
    test.needs(Features::DEVICE_ADDRESSES)?;
    let glsl = Glsl::new(
        "#version 460
         #extension GL_EXT_buffer_reference : require
         layout(buffer_reference, buffer_reference_align = 4) readonly buffer Word { uint word; };
         layout(binding = 0) buffer Result { uvec4 result; };
         layout(push_constant) uniform Constants { uvec2 front; Word middle; uint back; };
         void main() { result = uvec4(front, middle.word, back); }",
    )?;
    let queue = test.device.queue();
    let kernel = test.device.kernel(glsl.code()).build()?;
    let words = test.buffer(&[0_u32, 3])?;
    let result = test.device.buffer(16)?;
    let dispatch =
        |word: &dyn Argument| queue.dispatch(&kernel, 1, &[&result, word], &[1_u32, 2, 4]).submit();
    dispatch(&words.slice(4..)?)?;
    assert_eq!(queue.read::<u32>(&result)?, [1, 2, 3, 4]);
    assert_fails(dispatch(&words.slice(2..)?), InvalidArgument, &["middle", "multiple of 4"]);
    Ok(())
}

fn each_number_type_works_where_it_is_listed(test: &Test) -> Result<()> {
    test.needs_format(KernelFormat::Spirv)?;
    let types = [
        ("float16_t", Features::F16 | Features::STORAGE_16BIT, 0x4000_u64, 0x4400, 2),
        ("float64_t", Features::F64, 2_f64.to_bits(), 4_f64.to_bits(), 8),
        ("uint8_t", Features::INT8 | Features::STORAGE_8BIT, 17, 33, 1),
        ("uint16_t", Features::INT16 | Features::STORAGE_16BIT, 257, 513, 2),
        ("uint64_t", Features::INT64, 1 << 20, 1 << 40, 8),
    ];
    for (name, features, given, square, bytes) in types {
        let glsl = Glsl::new(&format!(
            "#version 460
             #extension GL_EXT_shader_explicit_arithmetic_types : require
             layout(binding = 0) buffer Data {{ {name} value; }};
             void main() {{ value *= value; }}"
        ))?;
        let kernel = test.device.kernel(glsl.code()).build();
        if !test.has(features) {
            assert_fails(kernel, Unsupported, &["lacks"]);
            continue;
        }
        let kernel = kernel?;
        let value = test.queue.upload(&[given])?;
        assert_eq!(kernel.parameters()[0].element.map(Scalar::bytes), Some(bytes));
        test.queue.dispatch(&kernel, 1, &[&value], &()).submit()?;
        assert_eq!(test.queue.read::<u64>(&value)?, [square], "{name}");
    }
    Ok(())
}

fn kernels_are_cached_in_memory_and_on_disk(test: &Test) -> Result<()> {
    let build_twice = |device: &Device| -> Result<_> {
        let queue = device.queue();
        let first = build(device, APPEND)?;
        let second = build(device, APPEND)?;
        let value = queue.upload(&[1_u32])?;
        queue.dispatch(&first, 1, &[&value], &2_u32).submit()?;
        queue.dispatch(&second, 1, &[&value], &3_u32).submit()?;
        assert_eq!(queue.read::<u32>(&value)?, [123]);
        let kernels = device.statistics().kernels;
        Ok((kernels.compiled, kernels.disk_hits, kernels.memory_hits))
    };
    assert_eq!(build_twice(&test.device)?, (1, 0, 1));
    test.needs(Features::KERNEL_BINARIES)?;
    assert_eq!(build_twice(&test.other_device()?)?, (0, 1, 1));
    assert_eq!(build_twice(&test.open(|options| options.kernel_cache(None))?)?, (1, 0, 1));
    for file in fs::read_dir(test.path("kernels"))? {
        fs::write(file?.path(), noise(100, 0))?;
    }
    assert_eq!(build_twice(&test.other_device()?)?, (1, 0, 1));
    test.device.trim();
    assert_eq!(build_twice(&test.device)?, (1, 1, 2));
    Ok(())
}

fn debug_information_changes_only_the_code(test: &Test) -> Result<()> {
    test.needs_format(KernelFormat::Wgsl)?;
    let queue = test.open(|options| options.shader_debug_info(true))?.queue();
    let append = build(queue.device(), APPEND)?;
    let value = queue.upload(&[1_u32])?;
    assert_ne!(append.id(), test.wgsl(APPEND)?.id());
    queue.dispatch(&append, 1, &[&value], &2_u32).submit()?;
    assert_eq!(queue.read::<u32>(&value)?, [12]);
    Ok(())
}
