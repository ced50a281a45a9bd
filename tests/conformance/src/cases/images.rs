//! Images and samplers.

use gpulap::{AddressMode, Dispatch, Hook, Image, ImageFormat, ImageShape, Kernel, Null, Sampler};

use super::prelude::*;

cases![
    every_format_keeps_its_texels,
    every_shape_keeps_its_texels_and_begins_as_zeros,
    levels_and_layers_share_their_image,
    formats_are_converted_for_a_kernel,
    samplers_filter_and_address,
    kernels_see_rows_volumes_and_layers,
    a_mip_chain_is_built_level_by_level,
    images_pass_between_queues_and_through_hooks,
    combined_samplers_arrays_and_swizzles,
    unsized_arrays_null_descriptors_and_a_base,
    misfits_are_refused,
];

const RGBA: ImageFormat = ImageFormat::Rgba8Unorm;
const UINT: ImageFormat = ImageFormat::R32Uint;

fn wgsl(test: &Test, code: &str) -> Result<Kernel> {
    test.needs(Features::IMAGES)?;
    Ok(test.device.kernel(Code::wgsl(code)).build()?)
}

fn image_of<T: gpulap::bytemuck::NoUninit>(
    test: &Test,
    format: ImageFormat,
    shape: ImageShape,
    texels: &[T],
) -> Result<Image> {
    let image = test.device.image(format, shape)?;
    test.queue.write_image(&image, texels)?;
    Ok(image)
}

/// The bytes are small, so that none is part of a NaN, which a copy need not keep.
fn round_trip(test: &Test, image: &Image) -> Result<()> {
    let texels = Vec::from_iter((0..image.bytes()).map(|at| 8 + (at % 47) as u8));
    test.queue.write_image(image, &texels)?;
    assert_same(&test.queue.read_image::<u8>(image)?, &texels, format!("{image:?}"));
    Ok(())
}

fn every_format_keeps_its_texels(test: &Test) -> Result<()> {
    test.needs(Features::IMAGES)?;
    for &format in ImageFormat::ALL {
        match test.device.image(format, ImageShape::d2(5, 3)) {
            // WebGPU does not require these.
            Err(error)
                if error.kind() == Unsupported
                    && format.to_string().ends_with("norm")
                    && format.to_string().contains("16") => {}
            image => round_trip(test, &image?)?,
        }
    }
    Ok(())
}

fn every_shape_keeps_its_texels_and_begins_as_zeros(test: &Test) -> Result<()> {
    test.needs(Features::IMAGES)?;
    let shapes = [
        ImageShape::d1(7),
        ImageShape::d2(256, 3),
        ImageShape::d2(13, 6).with_layers(3).with_levels(4),
        ImageShape::d3(256, 4, 3).with_levels(2),
    ];
    for (shape, format) in shapes.into_iter().flat_map(|it| [(it, RGBA), (it, ImageFormat::R8Uint)])
    {
        let image = test.device.image(format, shape)?;
        assert!(test.queue.read_image::<u8>(&image)?.iter().all(|&byte| byte == 0), "{image:?}");
        round_trip(test, &image)?;
    }
    Ok(())
}

fn levels_and_layers_share_their_image(test: &Test) -> Result<()> {
    test.needs(Features::IMAGES)?;
    let image = test.device.image(UINT, ImageShape::d2(2, 1).with_layers(3).with_levels(2))?;
    test.queue.write_image(&image.layers(1..)?.layers(..1)?, &[1_u32, 2, 3])?;
    test.queue.write_image(&image.levels(1..)?.layers(2..=2)?, &[4_u32])?;
    assert_eq!(test.queue.read_image::<u32>(&image)?, [0, 0, 1, 2, 0, 0, 0, 3, 4]);
    assert_eq!(image.levels(1..)?.shape(), ImageShape::d2(1, 1).with_layers(3));
    Ok(())
}

fn formats_are_converted_for_a_kernel(test: &Test) -> Result<()> {
    let kernel = wgsl(
        test,
        "@group(0) @binding(0) var picture: texture_2d<f32>;
         @group(0) @binding(1) var<storage, read_write> color: vec4f;
         @compute @workgroup_size(1) fn main() { color = textureLoad(picture, vec2(0), 0); }",
    )?;
    let cases: [(ImageFormat, &[u8], [f32; 4]); 7] = [
        (ImageFormat::R8Unorm, &[51], [0.2, 0.0, 0.0, 1.0]),
        (ImageFormat::Rg8Snorm, &[0x81, 127], [-1.0, 1.0, 0.0, 1.0]),
        (ImageFormat::Bgra8Unorm, &[255, 51, 0, 102], [0.0, 0.2, 1.0, 0.4]),
        (ImageFormat::Rgba8Srgb, &[188, 0, 255, 51], [0.503, 0.0, 1.0, 0.2]),
        (ImageFormat::R16Float, &[0x00, 0xc1], [-2.5, 0.0, 0.0, 1.0]),
        (ImageFormat::Rgb10a2Unorm, &0x4008_03ff_u32.to_le_bytes(), [1.0, 0.5, 0.0, 0.333]),
        (ImageFormat::Rg11b10Float, &0x001c_03c0_u32.to_le_bytes(), [1.0, 0.5, 0.0, 1.0]),
    ];
    let color = test.device.buffer(16)?;
    for (format, texel, expected) in cases {
        let picture = image_of(test, format, ImageShape::d2(1, 1), texel)?;
        test.queue.dispatch(&kernel, 1, &[&picture, &color], &()).submit()?;
        let found = test.queue.read::<f32>(&color)?;
        let is_near =
            found.iter().zip(expected).all(|(found, wanted)| (found - wanted).abs() < 0.005);
        assert!(is_near, "{format} reads as {found:?}");
    }
    Ok(())
}

fn samplers_filter_and_address(test: &Test) -> Result<()> {
    let kernel = wgsl(
        test,
        "var<immediate> at: vec2f;
         @group(0) @binding(0) var picture: texture_2d<f32>;
         @group(0) @binding(1) var how: sampler;
         @group(1) @binding(0) var<storage, read_write> red: f32;
         @compute @workgroup_size(1)
         fn main() { red = round(255 * textureSampleLevel(picture, how, vec2(at.x, 0.5), at.y).r); }",
    )?;
    let shape = ImageShape::d2(2, 1).with_levels(2);
    let picture = image_of(test, ImageFormat::R8Unorm, shape, &[40_u8, 80, 200])?;
    let outside = |mode| Sampler::NEAREST.with_address_mode(mode);
    let cases = [
        (Sampler::NEAREST, [0.6_f32, 0.0], 80.0),
        (Sampler::LINEAR, [0.5, 0.0], 60.0),
        (Sampler::NEAREST, [0.25, 1.0], 200.0),
        (Sampler::LINEAR, [0.25, 0.5], 120.0),
        ("nearest,lod=0..0".parse()?, [0.25, 1.0], 40.0),
        (outside(AddressMode::Clamp), [1.75, 0.0], 80.0),
        (outside(AddressMode::Repeat), [1.25, 0.0], 40.0),
        (outside(AddressMode::Mirror), [1.25, 0.0], 80.0),
        ("nearest,border,color=white".parse()?, [1.25, 0.0], 255.0),
    ];
    let reds = test.device.buffer(256 * cases.len() as u64)?;
    let mut commands = test.device.commands();
    for (number, (sampler, at, _)) in (0..).zip(&cases) {
        commands.dispatch(
            &kernel,
            1,
            &[&picture, sampler, &reds.slice(256 * number..)?.slice(..4)?],
            at,
        )?;
    }
    test.queue.run(commands).submit()?;
    let found = Vec::from_iter(test.queue.read::<f32>(&reds)?.into_iter().step_by(64));
    assert_eq!(found, cases.map(|case| case.2));
    Ok(())
}

fn kernels_see_rows_volumes_and_layers(test: &Test) -> Result<()> {
    let kernel = wgsl(
        test,
        "@group(0) @binding(0) var row: texture_1d<u32>;
         @group(0) @binding(1) var volume: texture_3d<u32>;
         @group(0) @binding(2) var layers: texture_storage_2d_array<r32uint, read_write>;
         @compute @workgroup_size(2, 1, 2) fn main(@builtin(global_invocation_id) id: vec3u) {
             let sum = textureLoad(row, id.x, 0) + textureLoad(volume, id, 0);
             textureStore(layers, id.xy, id.z, textureLoad(layers, id.xy, id.z) + sum);
         }",
    )?;
    let row = image_of(test, ImageFormat::R8Uint, ImageShape::d1(2), &[1_u8, 2])?;
    let volume =
        image_of(test, ImageFormat::R16Uint, ImageShape::d3(2, 1, 2), &[10_u16, 20, 30, 40])?;
    let layers = image_of(test, UINT, ImageShape::d2(2, 1).with_layers(3), &[100_u32; 6])?;
    test.queue.dispatch(&kernel, 1, &[&row, &volume, &layers.layers(1..)?], &()).submit()?;
    assert_eq!(test.queue.read_image::<u32>(&layers)?, [100, 100, 111, 122, 131, 142]);
    Ok(())
}

const HALVE: &str = "
    @group(0) @binding(0) var large: texture_2d<u32>;
    @group(0) @binding(1) var small: texture_storage_2d<r32uint, write>;
    @compute @workgroup_size(1) fn main(@builtin(global_invocation_id) id: vec3u) {
        var sum = vec4(0u);
        for (var n = 0u; n < 4; n++) { sum += textureLoad(large, 2 * id.xy + vec2(n % 2, n / 2), 0); }
        textureStore(small, id.xy, sum);
    }";

/// Each dispatch needs a barrier before it, and nothing but the levels tells so.
fn a_mip_chain_is_built_level_by_level(test: &Test) -> Result<()> {
    const LEVELS: u32 = 9;
    let kernel = wgsl(test, HALVE)?;
    let chain = test.device.image(UINT, ImageShape::d2(256, 256).with_levels(LEVELS))?;
    let mut commands = test.device.commands();
    let first = commands.slot(chain.levels(..1)?.bytes());
    commands.copy_to_image(&first, &chain.levels(..1)?)?;
    for level in 1..LEVELS {
        let [large, small] = [chain.levels(level - 1..level)?, chain.levels(level..=level)?];
        commands.dispatch(&kernel, [256 >> level; 2], &[&large, &small], &())?;
    }
    let commands = commands.finish();
    for value in [1_u32, 3] {
        test.queue.execute(&commands, &[&test.buffer(&vec![value; 256 * 256])?]).submit()?;
        assert_eq!(test.queue.read_image::<u32>(&chain.levels(LEVELS - 1..)?)?, [value << 16]);
    }
    Ok(())
}

fn images_pass_between_queues_and_through_hooks(test: &Test) -> Result<()> {
    #[derive(Default)]
    struct BufferCounts(Mutex<Vec<usize>>);

    impl Hook for BufferCounts {
        fn completed(&self, dispatch: &Dispatch, _: Option<Duration>) {
            self.0.lock().unwrap().push(dispatch.arguments.len());
        }
    }

    let kernel = wgsl(test, HALVE)?;
    let counts = Arc::new(BufferCounts::default());
    let _guard = test.device.add_hook(Arc::clone(&counts))?;
    let transfers = test.device.queue_on(test.device.affinity(LaneKind::Transfer))?;
    let large = test.device.image(UINT, ImageShape::d2(2, 2))?;
    let small = test.device.image(UINT, ImageShape::d2(1, 1))?;
    let written = transfers.write_image(&large, &[1_u32, 2, 3, 4])?;
    let dispatch = test.queue.dispatch(&kernel, 1, &[&large, &small], &());
    drop(large);
    dispatch.after(&written).wait()?;
    assert_eq!(transfers.read_image::<u32>(&small)?, [10]);
    assert_eq!(*counts.0.lock().unwrap(), [0]);
    Ok(())
}

fn combined_samplers_arrays_and_swizzles(test: &Test) -> Result<()> {
    test.needs_vulkan()?;
    let glsl = Glsl::new(
        "#version 460
         layout(set = 1, binding = 3) uniform sampler2D planes[2];
         layout(set = 2, binding = 0, rgba8) uniform writeonly image1DArray result;
         void main() {
             imageStore(result, ivec2(0, 0), textureLod(planes[0], vec2(1.0, 0.5), 0));
             imageStore(result, ivec2(0, 1), textureLod(planes[1], vec2(1.0, 0.5), 0));
         }",
    )?;
    let uri = &test.device.capabilities().uri;
    for device in [
        test.device.clone(),
        gpulap::Device::open(&format!("{uri}?push_descriptors=off&validate"))?,
    ] {
        let queue = device.queue();
        let kernel = device.kernel(glsl.code()).build()?;
        let picture = device.image(RGBA, ImageShape::d2(2, 1))?;
        queue.write_image(&picture, &[10_u8, 20, 30, 40, 30, 40, 50, 60])?;
        let result = device.image(RGBA, ImageShape::d1(1).with_layers(2))?;
        let between = picture.with_sampler("linear,unnormalized".parse()?);
        let last = picture.swizzled("bg01".parse()?).with_sampler(Sampler::NEAREST);
        queue.dispatch(&kernel, 1, &[&between, &last, &result], &()).submit()?;
        assert_eq!(queue.read_image::<u8>(&result)?, [20, 30, 40, 50, 50, 40, 0, 255]);
    }
    Ok(())
}

fn unsized_arrays_null_descriptors_and_a_base(test: &Test) -> Result<()> {
    test.needs_vulkan()?;
    test.needs(Features::NULL_DESCRIPTORS)?;
    let glsl = Glsl::new(
        "#version 460
         #extension GL_EXT_nonuniform_qualifier : require
         layout(local_size_x = 2) in;
         layout(binding = 0) buffer Words { uint words[]; } all[];
         layout(binding = 1, r32ui) uniform readonly uimage2D absent;
         void main() {
             uint at = gl_GlobalInvocationID.x;
             all[gl_WorkGroupID.x].words[at] = at + all[0].words[99] + imageLoad(absent, ivec2(0)).x;
         }",
    )?;
    let builder = test.device.kernel(glsl.code());
    assert_fails(builder.clone().build(), Unsupported, &["binding 0", "unsized"]);
    let kernel = builder.array_length(0, 0, 3).grid_base([1, 0, 0]).build()?;
    let [second, third] = [test.buffer(&[9_u32; 6])?, test.buffer(&[9_u32; 6])?];
    test.queue.dispatch(&kernel, 2, &[&Null, &second, &third, &Null], &()).submit()?;
    assert_eq!(test.queue.read::<u32>(&second)?, [9, 9, 2, 3, 9, 9]);
    assert_eq!(test.queue.read::<u32>(&third)?, [9, 9, 9, 9, 4, 5]);
    Ok(())
}

fn misfits_are_refused(test: &Test) -> Result<()> {
    let device = &test.device;
    let square = ImageShape::d2(2, 2);
    if !device.capabilities().features.contains(Features::IMAGES) {
        assert_fails(device.image(RGBA, square), Unsupported, &["lacks images"]);
        return Ok(());
    }
    assert_fails(device.image(RGBA, ImageShape::d2(0, 1)), InvalidArgument, &["0x1", "from 1"]);
    assert_fails(device.image(RGBA, square.with_levels(3)), InvalidArgument, &["2 levels"]);
    assert_fails(device.image(RGBA, ImageShape::d2(1 << 18, 1)), Unsupported, &["262144x1"]);

    let kernel = wgsl(test, HALVE)?;
    let fitting = device.image(UINT, square)?;
    let buffer = device.buffer(16)?;
    let cases: [(&dyn gpulap::Argument, &str); 7] = [
        (&buffer, "must be an image"),
        (&fitting.with_sampler(Sampler::NEAREST), "must be an image"),
        (&device.image(UINT, ImageShape::d1(2))?, "is not 2D"),
        (&device.image(UINT, square.with_layers(2))?, "takes no layers"),
        (&device.image(UINT, square.with_levels(2))?, "one level"),
        (&device.image(RGBA, square)?, "gives f32"),
        (&device.image(ImageFormat::Rgba8Uint, square)?, "is not of r32uint"),
    ];
    for (argument, cause) in cases {
        let dispatched = test.queue.dispatch(&kernel, 1, &[&fitting, argument], &()).submit();
        assert_fails(dispatched, InvalidArgument, &["small", cause]);
    }
    assert_fails(test.queue.write_image(&fitting, &[0_u32]), InvalidArgument, &["16 bytes, not 4"]);
    assert_fails(fitting.layers(1..2), InvalidArgument, &["1 layers"]);
    let mut commands = device.commands();
    assert_fails(commands.fill(&fitting, 0_u8), InvalidArgument, &["is no buffer"]);
    assert_fails(
        commands.copy_to_image(&buffer.slice(4..)?, &fitting),
        InvalidArgument,
        &["16 bytes"],
    );
    Ok(())
}
