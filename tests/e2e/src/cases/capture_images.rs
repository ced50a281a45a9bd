//! `gpulap capture` and `record --replace`: kernels that use images and samplers.

use gpulap_capture::Capture;
use gpulap_support::{Bindings, Image, ImageView, Layout, SetKind, WHOLE_IMAGE};
use vk::{
    DescriptorType as Type, Format, ImageLayout, ImageUsageFlags as Uses, ImageViewType as Kind,
};

use super::prelude::*;
use crate::captured::contents;

cases! {
    &["auto"] => [
        storage_image, view_of_some_levels_and_layers, one_level_from_another, separate_sampler,
        line_and_volume, formats_that_a_read_converts, array_of_two_formats, unusual_sampler,
        cube_is_not_suggested, replaced_kernel,
    ],
}

const FLAGS: &[&str] = &["--kernel", "wanted"];
const GENERAL: ImageLayout = ImageLayout::GENERAL;
const READ_ONLY: ImageLayout = ImageLayout::SHADER_READ_ONLY_OPTIMAL;
const COMBINED: Type = Type::COMBINED_IMAGE_SAMPLER;

/// Where kernels that only read images leave their results.
const RESULTS: &str = "layout(binding = 0) buffer Results { uint results[]; };\n";

/// The texel at this position among an image's. Each of its bytes differs from its neighbours'.
fn texel(position: u32) -> u32 {
    (position + 1).wrapping_mul(0x9e37_79b1)
}

fn flat(format: Format, [width, height]: [u32; 2], usage: Uses) -> vk::ImageCreateInfo<'static> {
    let info = vk::ImageCreateInfo::default().image_type(vk::ImageType::TYPE_2D).format(format);
    info.extent(vk::Extent3D { width, height, depth: 1 }).mip_levels(1).array_layers(1).usage(usage)
}

/// An image of [`texel`]s, which cannot be the source of a transfer.
fn filled<'g>(
    gpu: &'g Gpu,
    info: vk::ImageCreateInfo<'static>,
    layout: ImageLayout,
) -> Result<Image<'g>> {
    let (image, texels) = (gpu.image(info)?, gpu.buffer(&Vec::from_iter((0..1024).map(texel)))?);
    gpu.queue().run(|commands| _ = commands.upload(&texels, &image, layout))?;
    Ok(image)
}

fn whole<'g>(image: &Image<'g>, kind: Kind) -> Result<ImageView<'g>> {
    image.view(kind, WHOLE_IMAGE, Default::default())
}

fn linear() -> vk::SamplerCreateInfo<'static> {
    let info = vk::SamplerCreateInfo::default()
        .mag_filter(vk::Filter::LINEAR)
        .min_filter(vk::Filter::LINEAR);
    info.mipmap_mode(vk::SamplerMipmapMode::LINEAR).max_lod(vk::LOD_CLAMP_NONE)
}

/// Runs four workgroups with [`RESULTS`] and these further bindings, and prints the results.
fn run(
    gpu: &Gpu,
    bindings: &[(Type, u32)],
    body: &str,
    write: impl FnOnce(&Bindings),
) -> Result<()> {
    let bindings = [&[(Type::STORAGE_BUFFER, 1)], bindings].concat();
    let (layout, results): (Layout, _) =
        (gpu.layout_of(SetKind::Plain, &bindings)?, gpu.buffer(&[0; 4])?);
    let set = layout.empty_set(SetKind::Plain, &bindings)?;
    write(set.write(0, Type::STORAGE_BUFFER, &[results.whole()]));
    let code = Spirv::compute(&source(body))?;
    let kernel = layout.kernel(&code).name("wanted").build()?;
    gpu.queue().run(|commands| {
        _ = commands.bind(&kernel).bind_buffers(&set).dispatch([4, 1, 1]).barrier()
    })?;
    print!("{:?}", results.read());
    Ok(())
}

fn source(body: &str) -> String {
    format!("#version 450\n#define AT int(gl_WorkGroupID.x)\n{RESULTS}{body}")
}

/// The format and the shape of each image.
fn images(capture: &Capture) -> Vec<String> {
    let images = capture.manifest.memory.iter().filter_map(|memory| memory.image.as_ref());
    images
        .map(|it| {
            format!("{} {:?}, {} layers, {} levels", it.format.0, it.size, it.layers, it.levels)
        })
        .collect()
}

const INCREMENT: &str = "layout(binding = 1, r32ui) uniform uimage2D counts;
void main() {
    uint old = imageLoad(counts, ivec2(AT, 1)).x;
    imageStore(counts, ivec2(AT, 1), uvec4(old + 1));
    results[AT] = old >> 28;
}";

fn incrementing(test: &Test) -> Result<Scenario> {
    test.scenario(|| {
        let gpu = open()?;
        let image = filled(&gpu, flat(Format::R32_UINT, [4, 2], Uses::STORAGE), GENERAL)?;
        let view = whole(&image, Kind::TYPE_2D)?;
        run(&gpu, &[(Type::STORAGE_IMAGE, 1)], INCREMENT, |set| {
            set.write_images(1, Type::STORAGE_IMAGE, (&[&view], GENERAL), None);
        })
    })
}

fn storage_image(test: &Test) -> Result<()> {
    let capture = incrementing(test)?.capture(&[FLAGS, &["--all-memory"]].concat(), 0)?.exact()?;
    let [before, after] = contents(&capture, 1)?;
    assert_eq!(before, Vec::from_iter((0..8).map(texel)));
    assert_eq!(after, Vec::from_iter((0..8).map(|at| texel(at) + at / 4)));
    Ok(())
}

fn view_of_some_levels_and_layers(test: &Test) -> Result<()> {
    const BODY: &str = "layout(binding = 1) uniform sampler2DArray picture;
    void main() { results[AT] = packUnorm4x8(textureLod(picture, vec3(0.3 * AT, 0.4, AT & 1), 0.3 * AT)); }";
    let scenario = test.scenario(|| {
        let gpu = open()?;
        let info =
            flat(Format::R8G8B8A8_UNORM, [8, 8], Uses::SAMPLED).mip_levels(4).array_layers(5);
        let (image, sampler) = (filled(&gpu, info, READ_ONLY)?, gpu.sampler(&linear())?);
        let part = WHOLE_IMAGE.base_mip_level(1).level_count(2).base_array_layer(3);
        let swizzle =
            vk::ComponentMapping::default().r(vk::ComponentSwizzle::B).a(vk::ComponentSwizzle::ONE);
        let view = image.view(Kind::TYPE_2D_ARRAY, part, swizzle)?;
        run(&gpu, &[(COMBINED, 1)], BODY, |set| {
            _ = set.write_images(1, COMBINED, (&[&view], READ_ONLY), Some(&sampler))
        })
    })?;
    let capture = scenario.capture(FLAGS, 0)?.exact()?;
    assert_eq!(images(&capture), ["rgba8unorm [4, 4], 2 layers, 2 levels"]);
    // Its green is that of the first texel of layer 3 of level 1.
    let green = |texel: u32| texel >> 8 & 0xff;
    assert_eq!(green(contents(&capture, 1)?[0][0]), green(texel(5 * 64 + 3 * 16)));
    Ok(())
}

fn one_level_from_another(test: &Test) -> Result<()> {
    const BODY: &str = "layout(binding = 1) uniform sampler2D larger;
    layout(binding = 2, rgba8) writeonly uniform image2D smaller;
    void main() { imageStore(smaller, ivec2(AT, 0), textureLod(larger, vec2((AT + 0.5) / 4, 0.5), 0)); }";
    let scenario = test.scenario(|| {
        let gpu = open()?;
        let info =
            flat(Format::R8G8B8A8_UNORM, [8, 2], Uses::SAMPLED | Uses::STORAGE).mip_levels(2);
        let (image, sampler) = (filled(&gpu, info, GENERAL)?, gpu.sampler(&linear())?);
        let level = |it| {
            image.view(
                Kind::TYPE_2D,
                WHOLE_IMAGE.base_mip_level(it).level_count(1),
                Default::default(),
            )
        };
        let (larger, smaller) = (level(0)?, level(1)?);
        run(&gpu, &[(COMBINED, 1), (Type::STORAGE_IMAGE, 1)], BODY, |set| {
            set.write_images(1, COMBINED, (&[&larger], GENERAL), Some(&sampler));
            set.write_images(2, Type::STORAGE_IMAGE, (&[&smaller], GENERAL), None);
        })
    })?;
    let capture = scenario.capture(FLAGS, 0)?.exact()?;
    assert_eq!(images(&capture), ["rgba8unorm [8, 2], 1 layers, 2 levels"]);
    Ok(())
}

/// The last workgroup samples outside the image.
fn separate_sampler(test: &Test) -> Result<()> {
    const BODY: &str = "layout(binding = 1) uniform texture2D picture;
    layout(binding = 2) uniform sampler bordered;
    void main() { results[AT] = packUnorm4x8(textureLod(sampler2D(picture, bordered), vec2(0.4 * AT + 0.1), 0)); }";
    let scenario = test.scenario(|| {
        let gpu = open()?;
        let image = filled(&gpu, flat(Format::R8G8B8A8_UNORM, [4, 4], Uses::SAMPLED), READ_ONLY)?;
        let border = vk::SamplerAddressMode::CLAMP_TO_BORDER;
        let info =
            linear().address_mode_u(border).border_color(vk::BorderColor::FLOAT_OPAQUE_WHITE);
        let (view, sampler) = (whole(&image, Kind::TYPE_2D)?, gpu.sampler(&info)?);
        run(&gpu, &[(Type::SAMPLED_IMAGE, 1), (Type::SAMPLER, 1)], BODY, |set| {
            set.write_images(1, Type::SAMPLED_IMAGE, (&[&view], READ_ONLY), None);
            set.write_images(2, Type::SAMPLER, (&[], READ_ONLY), Some(&sampler));
        })
    })?;
    assert_eq!(contents(&*scenario.capture(FLAGS, 0)?.exact()?, 0)?[1][3], u32::MAX);
    Ok(())
}

fn line_and_volume(test: &Test) -> Result<()> {
    const BODY: &str = "layout(binding = 1, r32ui) readonly uniform uimage1D line;
    layout(binding = 2, r32ui) uniform uimage3D volume;
    void main() { results[AT] = imageAtomicAdd(volume, ivec3(1, 2, AT), imageLoad(line, AT).x); }";
    let scenario = test.scenario(|| {
        let gpu = open()?;
        let line = flat(Format::R32_UINT, [4, 1], Uses::STORAGE).image_type(vk::ImageType::TYPE_1D);
        let volume = line.image_type(vk::ImageType::TYPE_3D).extent(vk::Extent3D {
            width: 2,
            height: 3,
            depth: 4,
        });
        let (line, volume) = (filled(&gpu, line, GENERAL)?, filled(&gpu, volume, GENERAL)?);
        let views = [whole(&line, Kind::TYPE_1D)?, whole(&volume, Kind::TYPE_3D)?];
        run(&gpu, &[(Type::STORAGE_IMAGE, 1); 2], BODY, |set| {
            set.write_images(1, Type::STORAGE_IMAGE, (&[&views[0], &views[1]], GENERAL), None);
        })
    })?;
    let [_, after] = contents(&*scenario.capture(FLAGS, 0)?.exact()?, 2)?;
    assert_eq!(after[22..], [texel(22), texel(23).wrapping_add(texel(3))]);
    Ok(())
}

fn formats_that_a_read_converts(test: &Test) -> Result<()> {
    const FORMATS: [Format; 4] = [
        Format::B8G8R8A8_UNORM,
        Format::R8G8B8A8_SRGB,
        Format::A2B10G10R10_UNORM_PACK32,
        Format::R8G8B8A8_SNORM,
    ];
    const BODY: &str = "layout(binding = 1) uniform sampler2D pictures[4];
    #define READ(i) floatBitsToUint(dot(texelFetch(pictures[i], ivec2(AT), 0), vec4(1, 2, 3, 4)))
    void main() { results[AT] = READ(0) ^ READ(1) ^ READ(2) ^ READ(3); }";
    let scenario = test.scenario(|| {
        let gpu = open()?;
        let images =
            FORMATS.map(|format| filled(&gpu, flat(format, [4, 4], Uses::SAMPLED), READ_ONLY));
        let images = images.into_iter().collect::<Result<Vec<_>>>()?;
        let views = images.iter().map(|it| whole(it, Kind::TYPE_2D)).collect::<Result<Vec<_>>>()?;
        let (views, sampler) = (Vec::from_iter(&views), gpu.sampler(&Default::default())?);
        run(&gpu, &[(COMBINED, 4)], BODY, |set| {
            _ = set.write_images(1, COMBINED, (&views, READ_ONLY), Some(&sampler))
        })
    })?;
    let capture = scenario.capture(&[FLAGS, &["--all-memory"]].concat(), 0)?.exact()?;
    for position in [2, 3] {
        assert_eq!(contents(&capture, position)?[0], Vec::from_iter((0..16).map(texel)));
    }
    Ok(())
}

/// The planes of a video frame are like this.
fn array_of_two_formats(test: &Test) -> Result<()> {
    const BODY: &str = "layout(binding = 1) uniform usampler2D planes[2];
    void main() { results[AT] = texelFetch(planes[AT & 1], ivec2(AT, 0), 0).x; }";
    let scenario = test.scenario(|| {
        let gpu = open_needing(&[Need::ImageArrayIndexing])?;
        let plane = |format| filled(&gpu, flat(format, [8, 8], Uses::SAMPLED), READ_ONLY);
        let images = [plane(Format::R32_UINT)?, plane(Format::R32G32_UINT)?];
        let views = [whole(&images[0], Kind::TYPE_2D)?, whole(&images[1], Kind::TYPE_2D)?];
        let sampler = gpu.sampler(&Default::default())?;
        run(&gpu, &[(COMBINED, 2)], BODY, |set| {
            set.write_images(1, COMBINED, (&[&views[0], &views[1]], READ_ONLY), Some(&sampler));
        })
    })?;
    let captured = scenario.capture(FLAGS, 0)?;
    ensure!(!captured.stderr.contains("can be followed"), captured.stderr);
    assert_eq!(contents(&*captured.exact()?, 2)?[0], Vec::from_iter((0..128).map(texel)));
    Ok(())
}

fn unusual_sampler(test: &Test) -> Result<()> {
    const BODY: &str = "layout(binding = 1) uniform sampler2D picture;
    void main() { results[AT] = packUnorm4x8(textureLod(picture, vec2(-0.2 * AT), 0)); }";
    let scenario = test.scenario(|| {
        let gpu = open_needing(&[Need::Extension(c"VK_KHR_sampler_mirror_clamp_to_edge")])?;
        let image = filled(&gpu, flat(Format::R8G8B8A8_UNORM, [4, 4], Uses::SAMPLED), READ_ONLY)?;
        let info = linear().address_mode_u(vk::SamplerAddressMode::MIRROR_CLAMP_TO_EDGE);
        let (view, sampler) = (whole(&image, Kind::TYPE_2D)?, gpu.sampler(&info)?);
        run(&gpu, &[(COMBINED, 1)], BODY, |set| {
            _ = set.write_images(1, COMBINED, (&[&view], READ_ONLY), Some(&sampler))
        })
    })?;
    let refused = scenario.unvalidated().capture(FLAGS, 125)?;
    refused.expect_refusal("binding 1 of set 0 is a sampler that mirrors only once")
}

fn cube_is_not_suggested(test: &Test) -> Result<()> {
    const BODY: &str = "layout(binding = 1) uniform samplerCube sky;
    void main() { results[AT] = packUnorm4x8(textureLod(sky, vec3(1, AT, 2), 0)); }";
    let scenario = test.scenario(|| {
        let gpu = open()?;
        let info = flat(Format::R8G8B8A8_UNORM, [4, 4], Uses::SAMPLED).array_layers(6);
        let image = filled(&gpu, info.flags(vk::ImageCreateFlags::CUBE_COMPATIBLE), READ_ONLY)?;
        let (view, sampler) = (whole(&image, Kind::CUBE)?, gpu.sampler(&linear())?);
        run(&gpu, &[(COMBINED, 1)], BODY, |set| {
            _ = set.write_images(1, COMBINED, (&[&view], READ_ONLY), Some(&sampler))
        })
    })?;
    let said = scenario.record()?.stderr;
    ensure!(
        said.contains("The top kernel cannot be captured") && !said.contains("gpulap capture"),
        said
    );
    scenario.capture(FLAGS, 125)?.expect_refusal("cube")
}

fn replaced_kernel(test: &Test) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let id = incrementing(test)?.record()?.summary.kernel("wanted")?.id.clone();
    let record_with = |body: String, status| {
        let file = folder.path().join("edit.comp");
        std::fs::write(&file, source(&body))?;
        let flag = format!("--replace={id}={}", file.display()).leak();
        incrementing(test)?.flags(&[flag]).start()?.finish(status)
    };
    let edited = record_with(INCREMENT.replace(">> 28", ">> 24"), 0)?;
    assert_eq!(edited.stdout, format!("{:?}", [4, 5, 6, 7].map(|at| texel(at) >> 24)));
    let refused = record_with(INCREMENT.replace("r32ui", "rgba8ui"), 125)?;
    ensure!(refused.stderr.contains("has another format"), refused.stderr);
    Ok(())
}
