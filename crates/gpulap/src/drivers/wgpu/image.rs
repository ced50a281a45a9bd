//! Images and samplers.

use std::ptr::NonNull;
use std::sync::Arc;

use gpulap_image::View;
use wgpu::{TextureFormat, TextureFormatFeatureFlags, TextureUsages, TextureViewDimension};

use super::commands::Raw;
use super::gpu::{Gpu, UsageGuard};
use super::transfer::BufferOffset;
use crate::drivers::{ImageSupport, NativeBuffer};
use crate::{
    AddressMode, BorderColor, ErrorKind, Filter, ImageFormat, ImageParameter, ImageUse, Result,
    Sampler, Swizzle,
};

pub(super) struct WgpuImage {
    raw: wgpu::Texture,
    _usage: UsageGuard,
}

/// A copy between a buffer and some of an image's texels.
pub(super) struct TexelCopy {
    pub buffer: wgpu::TexelCopyBufferInfoBase<wgpu::Buffer>,
    pub texture: wgpu::TexelCopyTextureInfoBase<wgpu::Texture>,
    pub size: wgpu::Extent3d,
    pub is_upload: bool,
}

impl WgpuImage {
    /// wgpu sets a new texture to zeros by itself.
    pub fn new(
        gpu: &Arc<Gpu>,
        adapter: &wgpu::Adapter,
        whole: &View,
    ) -> Result<(Self, ImageSupport)> {
        let format = format_of(whole.format)?;
        let features = if gpu.has(wgpu::Features::TEXTURE_ADAPTER_SPECIFIC_FORMAT_FEATURES) {
            adapter.get_texture_format_features(format)
        } else {
            format.guaranteed_format_features(gpu.raw.features())
        };
        let bindings = features.allowed_usages
            & (TextureUsages::TEXTURE_BINDING | TextureUsages::STORAGE_BINDING);
        let shape = whole.whole;
        let [width, height, depth] = shape.extent;
        let descriptor = wgpu::TextureDescriptor {
            label: None,
            size: wgpu::Extent3d { width, height, depth_or_array_layers: depth * shape.layers },
            mip_level_count: shape.levels,
            sample_count: 1,
            dimension: match shape.dimensions {
                1 => wgpu::TextureDimension::D1,
                2 => wgpu::TextureDimension::D2,
                _ => wgpu::TextureDimension::D3,
            },
            format,
            usage: bindings | TextureUsages::COPY_SRC | TextureUsages::COPY_DST,
            view_formats: &[],
            texture_binding_view_dimension: None,
        };
        let raw = gpu
            .try_call("allocate it", ErrorKind::Unsupported, |it| it.create_texture(&descriptor))?;
        let support = ImageSupport {
            sampling: bindings.contains(TextureUsages::TEXTURE_BINDING),
            interpolation: features.flags.contains(TextureFormatFeatureFlags::FILTERABLE),
            storage: bindings.contains(TextureUsages::STORAGE_BINDING),
        };
        Ok((Self { raw, _usage: gpu.count(whole.bytes()) }, support))
    }

    pub fn view(
        &self,
        gpu: &Gpu,
        view: &View,
        declared: ImageParameter,
    ) -> Result<wgpu::TextureView> {
        ensure!(view.swizzle == Swizzle::IDENTITY, Unsupported, "only Vulkan has swizzled images");
        let shape = view.shape();
        let is_storage = declared.usage == ImageUse::Storage;
        let descriptor = wgpu::TextureViewDescriptor {
            dimension: Some(match (shape.dimensions, declared.is_arrayed) {
                (1, _) => TextureViewDimension::D1,
                (2, false) => TextureViewDimension::D2,
                (2, true) => TextureViewDimension::D2Array,
                _ => TextureViewDimension::D3,
            }),
            usage: Some(if is_storage {
                TextureUsages::STORAGE_BINDING
            } else {
                TextureUsages::TEXTURE_BINDING
            }),
            base_mip_level: view.levels[0],
            mip_level_count: Some(shape.levels),
            base_array_layer: view.layers[0],
            array_layer_count: Some(shape.layers),
            ..Default::default()
        };
        gpu.try_call("view an image", ErrorKind::Unsupported, |_| self.raw.create_view(&descriptor))
    }

    /// Copies a view to or from its packed texels. wgpu wants rows to be far better aligned than
    /// those may be, unless it is given one row at a time.
    pub fn copies(
        &self,
        view: &View,
        (buffer, offset): BufferOffset<'_>,
        is_upload: bool,
    ) -> Vec<Raw> {
        let mut copies = Vec::new();
        for level in view.each_level() {
            let [width, height, depth] = level.extent;
            let slices = depth * view.shape().layers;
            let row_bytes = width * view.format.bytes() as u32;
            let mut add = |[y, z]: [u32; 2], [rows, slices]: [u32; 2], bytes_per_row| {
                let skipped_rows = u64::from(z) * u64::from(height) + u64::from(y);
                let offset = offset + level.in_view.start + skipped_rows * u64::from(row_bytes);
                let layout = wgpu::TexelCopyBufferLayout {
                    offset,
                    bytes_per_row,
                    rows_per_image: Some(rows),
                };
                copies.push(Raw::Texels(TexelCopy {
                    buffer: wgpu::TexelCopyBufferInfoBase { buffer: buffer.clone(), layout },
                    texture: wgpu::TexelCopyTextureInfoBase {
                        texture: self.raw.clone(),
                        mip_level: level.number,
                        origin: wgpu::Origin3d { x: 0, y, z: view.layers[0] + z },
                        aspect: wgpu::TextureAspect::All,
                    },
                    size: wgpu::Extent3d { width, height: rows, depth_or_array_layers: slices },
                    is_upload,
                }));
            };
            if row_bytes.is_multiple_of(wgpu::COPY_BYTES_PER_ROW_ALIGNMENT) {
                add([0, 0], [height, slices], Some(row_bytes));
            } else {
                (0..slices).for_each(|z| (0..height).for_each(|y| add([y, z], [1, 1], None)));
            }
        }
        copies
    }
}

impl TexelCopy {
    pub fn encode(&self, encoder: &mut wgpu::CommandEncoder) {
        let wgpu::TexelCopyTextureInfoBase { ref texture, mip_level, origin, aspect } =
            self.texture;
        let texture = wgpu::TexelCopyTextureInfo { texture, mip_level, origin, aspect };
        let buffer =
            wgpu::TexelCopyBufferInfo { buffer: &self.buffer.buffer, layout: self.buffer.layout };
        if self.is_upload {
            encoder.copy_buffer_to_texture(buffer, texture, self.size);
        } else {
            encoder.copy_texture_to_buffer(texture, buffer, self.size);
        }
    }
}

impl NativeBuffer for WgpuImage {
    fn address(&self) -> u64 {
        0
    }

    fn mapping(&self) -> Option<NonNull<u8>> {
        None
    }

    fn heap(&self) -> u32 {
        0
    }
}

pub(super) fn sampler(gpu: &Gpu, sampler: &Sampler) -> Result<wgpu::Sampler> {
    let is_plain = !sampler.unnormalized && sampler.lod_bias == 0.0;
    ensure!(
        is_plain,
        Unsupported,
        "only Vulkan has biased or unnormalized samplers, such as {sampler}"
    );
    let [mag_filter, min_filter] =
        [sampler.mag_filter, sampler.min_filter].map(|filter| match filter {
            Filter::Linear => wgpu::FilterMode::Linear,
            _ => wgpu::FilterMode::Nearest,
        });
    let [address_mode_u, address_mode_v, address_mode_w] =
        sampler.address_modes.map(|mode| match mode {
            AddressMode::Repeat => wgpu::AddressMode::Repeat,
            AddressMode::Mirror => wgpu::AddressMode::MirrorRepeat,
            AddressMode::Border => wgpu::AddressMode::ClampToBorder,
            _ => wgpu::AddressMode::ClampToEdge,
        });
    let descriptor = wgpu::SamplerDescriptor {
        address_mode_u,
        address_mode_v,
        address_mode_w,
        mag_filter,
        min_filter,
        mipmap_filter: match sampler.mip_filter {
            Filter::Linear => wgpu::MipmapFilterMode::Linear,
            _ => wgpu::MipmapFilterMode::Nearest,
        },
        lod_min_clamp: sampler.lod_range[0],
        lod_max_clamp: sampler.lod_range[1],
        anisotropy_clamp: sampler.anisotropy as u16,
        border_color: sampler.address_modes.contains(&AddressMode::Border).then_some(match sampler
            .border
        {
            BorderColor::Black => wgpu::SamplerBorderColor::OpaqueBlack,
            BorderColor::White => wgpu::SamplerBorderColor::OpaqueWhite,
            _ => wgpu::SamplerBorderColor::TransparentBlack,
        }),
        ..Default::default()
    };
    gpu.try_call("create a sampler", ErrorKind::Unsupported, |device| {
        device.create_sampler(&descriptor)
    })
}

fn format_of(format: ImageFormat) -> Result<TextureFormat> {
    macro_rules! with_the_same_name {
        ($($name:ident)+) => {
            match format {
                $(ImageFormat::$name => Ok(TextureFormat::$name),)+
                ImageFormat::Rgba8Srgb => Ok(TextureFormat::Rgba8UnormSrgb),
                ImageFormat::Bgra8Srgb => Ok(TextureFormat::Bgra8UnormSrgb),
                ImageFormat::Rg11b10Float => Ok(TextureFormat::Rg11b10Ufloat),
                _ => Err(error!(Unsupported, "only Vulkan has {format}")),
            }
        };
    }
    with_the_same_name! {
        R8Unorm Rg8Unorm Rgba8Unorm R8Snorm Rg8Snorm Rgba8Snorm
        R8Uint Rg8Uint Rgba8Uint R8Sint Rg8Sint Rgba8Sint
        R16Unorm Rg16Unorm Rgba16Unorm R16Snorm Rg16Snorm Rgba16Snorm
        R16Uint Rg16Uint Rgba16Uint R16Sint Rg16Sint Rgba16Sint
        R16Float Rg16Float Rgba16Float R32Uint Rg32Uint Rgba32Uint
        R32Sint Rg32Sint Rgba32Sint R32Float Rg32Float Rgba32Float
        Bgra8Unorm Rgb10a2Unorm
    }
}
