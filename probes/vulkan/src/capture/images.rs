//! The program's images, their views and its samplers.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use ash::vk::{self, Format, Handle};
use foldhash::HashMap;
use gpulap_image::{FormatInfo, ImageFormat, ImageShape, Sampler, View};

use super::samplers;

#[derive(Default)]
pub struct Images {
    images: HashMap<vk::Image, Image>,
    swapchains: HashMap<vk::SwapchainKHR, Image>,
    views: HashMap<vk::ImageView, ProgramView>,
    samplers: HashMap<vk::Sampler, Result<Sampler, &'static str>>,
}

#[derive(Clone)]
struct Image {
    /// Unlike its handle, this is never used again.
    number: u64,
    format: Format,
    shape: ImageShape,
    memories: Vec<vk::DeviceMemory>,
    swapchain: vk::SwapchainKHR,
}

struct ProgramView {
    image: (vk::Image, u64),
    aspect: vk::ImageAspectFlags,
    /// What it shows, or what it is instead of a view that a capture can hold.
    view: Result<View, String>,
}

/// A live view.
pub struct Viewed<'a> {
    /// Views with the same value show the same texels.
    pub texels: (u64, vk::ImageAspectFlags),
    pub view: &'a Result<View, String>,
    /// The view, its image and that image's memory.
    pub objects: Vec<u64>,
}

impl Image {
    fn new(format: Format, shape: ImageShape) -> Self {
        static LAST: AtomicU64 = AtomicU64::new(0);
        let number = LAST.fetch_add(1, Relaxed);
        Self { number, format, shape, memories: Vec::new(), swapchain: vk::SwapchainKHR::null() }
    }
}

impl Images {
    pub fn add_image(&mut self, handle: vk::Image, info: &vk::ImageCreateInfo<'_>) {
        let vk::Extent3D { width, height, depth } = info.extent;
        let shape = match info.image_type {
            vk::ImageType::TYPE_1D => ImageShape::d1(width),
            vk::ImageType::TYPE_2D => ImageShape::d2(width, height),
            _ => ImageShape::d3(width, height, depth),
        };
        let shape = shape.with_layers(info.array_layers).with_levels(info.mip_levels);
        self.images.insert(handle, Image::new(info.format, shape));
    }

    pub fn bind(&mut self, handle: vk::Image, memory: vk::DeviceMemory) {
        self.images.get_mut(&handle).into_iter().for_each(|image| image.memories.push(memory));
    }

    pub fn remove_image(&mut self, handle: vk::Image) {
        self.images.remove(&handle);
    }

    /// Images may outlive their memory.
    pub fn remove_memory(&mut self, memory: vk::DeviceMemory) {
        self.images.retain(|_, image| memory.is_null() || !image.memories.contains(&memory));
    }

    pub fn add_swapchain(
        &mut self,
        handle: vk::SwapchainKHR,
        info: &vk::SwapchainCreateInfoKHR<'_>,
    ) {
        let shape = ImageShape::d2(info.image_extent.width, info.image_extent.height);
        let image = Image::new(info.image_format, shape.with_layers(info.image_array_layers));
        self.swapchains.insert(handle, image);
    }

    pub fn add_swapchain_images(&mut self, swapchain: vk::SwapchainKHR, handles: &[vk::Image]) {
        let Some(like) = self.swapchains.get(&swapchain) else { return };
        for &handle in handles {
            self.images
                .entry(handle)
                .or_insert_with(|| Image { swapchain, ..Image::new(like.format, like.shape) });
        }
    }

    pub fn remove_swapchain(&mut self, handle: vk::SwapchainKHR) {
        if self.swapchains.remove(&handle).is_some() {
            self.images.retain(|_, image| image.swapchain != handle);
        }
    }

    pub fn add_view(&mut self, handle: vk::ImageView, info: &vk::ImageViewCreateInfo<'_>) {
        let Some(image) = self.images.get(&info.image) else { return };
        let view = ProgramView {
            image: (info.image, image.number),
            aspect: info.subresource_range.aspect_mask,
            view: view_of(image, info),
        };
        self.views.insert(handle, view);
    }

    pub fn remove_view(&mut self, handle: vk::ImageView) {
        self.views.remove(&handle);
    }

    /// Returns `None` if the view, its image or that image's memory is gone.
    pub fn view(&self, handle: vk::ImageView) -> Option<Viewed<'_>> {
        let ProgramView { image: (image, number), aspect, view } = self.views.get(&handle)?;
        let memories = &self.images.get(image).filter(|it| it.number == *number)?.memories;
        let objects =
            memories.iter().map(|memory| memory.as_raw()).chain([handle.as_raw(), image.as_raw()]);
        Some(Viewed { texels: (*number, *aspect), view, objects: objects.collect() })
    }

    /// # Safety
    ///
    /// `info` is valid.
    pub unsafe fn add_sampler(&mut self, handle: vk::Sampler, info: &vk::SamplerCreateInfo<'_>) {
        // SAFETY: the caller promises this.
        self.samplers.insert(handle, unsafe { samplers::describe(info) });
    }

    pub fn remove_sampler(&mut self, handle: vk::Sampler) {
        self.samplers.remove(&handle);
    }

    pub fn sampler(&self, handle: vk::Sampler) -> Result<Option<Sampler>, &'static str> {
        self.samplers.get(&handle).copied().transpose()
    }
}

fn view_of(image: &Image, info: &vk::ImageViewCreateInfo<'_>) -> Result<View, String> {
    let range = info.subresource_range;
    let format =
        stored_as(info.format).filter(|_| range.aspect_mask != vk::ImageAspectFlags::STENCIL);
    let format = format.ok_or_else(|| format!("an image of the format {:?}", info.format))?;
    let is_plane =
        !range.aspect_mask.intersects(vk::ImageAspectFlags::COLOR | vk::ImageAspectFlags::DEPTH);
    if !is_plane && format!("{:?}", image.format).contains("BLOCK") {
        return Err(format!("an image of the format {:?}", image.format));
    }
    let mut whole = image.shape;
    if is_plane && range.aspect_mask != vk::ImageAspectFlags::PLANE_0 {
        let [across, down] = chroma_divisors(image.format);
        whole.extent = [whole.extent[0].div_ceil(across), whole.extent[1].div_ceil(down), 1];
    }
    let mut first_level = range.base_mip_level;
    if whole.dimensions == 3 && info.view_type != vk::ImageViewType::TYPE_3D {
        // Such a view shows the slices of one level as layers.
        let [width, height, depth] = whole.extent_at(std::mem::take(&mut first_level));
        whole = ImageShape::d2(width, height).with_layers(depth);
    }
    let vk::ComponentMapping { r, g, b, a } = info.components;
    let letter = |(swizzle, own): (vk::ComponentSwizzle, char)| {
        // Vulkan numbers them in this order.
        [own, '0', '1', 'r', 'g', 'b', 'a'].get(swizzle.as_raw() as usize).copied().unwrap_or(own)
    };
    let swizzle = String::from_iter([r, g, b, a].into_iter().zip("rgba".chars()).map(letter));
    let view = View {
        format,
        whole,
        levels: [first_level, first_level.saturating_add(range.level_count).min(whole.levels)],
        layers: [
            range.base_array_layer,
            range.base_array_layer.saturating_add(range.layer_count).min(whole.layers),
        ],
        swizzle: swizzle.parse().map_err(|_| "an image with an unknown swizzle")?,
    };
    view.check()
        .map(|()| view)
        .map_err(|problem| format!("a view that gpulap cannot follow ({problem})"))
}

/// The format in which a capture holds the texels that a kernel reads from this one. Channels are
/// put in the usual order, and depths become colours.
fn stored_as(format: Format) -> Option<ImageFormat> {
    Some(match format {
        Format::B8G8R8A8_UNORM | Format::A8B8G8R8_UNORM_PACK32 => ImageFormat::Rgba8Unorm,
        Format::B8G8R8A8_SRGB | Format::A8B8G8R8_SRGB_PACK32 => ImageFormat::Rgba8Srgb,
        Format::A2R10G10B10_UNORM_PACK32 => ImageFormat::Rgb10a2Unorm,
        Format::D16_UNORM => ImageFormat::R16Unorm,
        Format::D32_SFLOAT
        | Format::D32_SFLOAT_S8_UINT
        | Format::D24_UNORM_S8_UINT
        | Format::X8_D24_UNORM_PACK32 => ImageFormat::R32Float,
        _ => FormatInfo::from_vulkan(format.as_raw())?.format,
    })
}

/// How many times narrower and lower the chroma planes of a video format are than the image.
fn chroma_divisors(format: Format) -> [u32; 2] {
    // Vulkan has this in the name alone, as in `G8_B8R8_2PLANE_420_UNORM`.
    match format!("{format:?}") {
        name if name.contains("_420_") => [2, 2],
        name if name.contains("_422_") => [2, 1],
        _ => [1, 1],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_chroma_planes_of_a_video_frame_are_smaller() {
        let plane = |format, aspect_mask| {
            let range = vk::ImageSubresourceRange {
                aspect_mask,
                level_count: 1,
                layer_count: vk::REMAINING_ARRAY_LAYERS,
                ..Default::default()
            };
            let info = vk::ImageViewCreateInfo::default()
                .format(Format::R8_UNORM)
                .subresource_range(range);
            view_of(&Image::new(format, ImageShape::d2(64, 48)), &info).unwrap().to_string()
        };
        assert_eq!(
            plane(Format::G8_B8_R8_3PLANE_420_UNORM, vk::ImageAspectFlags::PLANE_0),
            "r8unorm 64x48"
        );
        assert_eq!(
            plane(Format::G8_B8_R8_3PLANE_420_UNORM, vk::ImageAspectFlags::PLANE_2),
            "r8unorm 32x24"
        );
        assert_eq!(
            plane(Format::G8_B8_R8_3PLANE_422_UNORM, vk::ImageAspectFlags::PLANE_1),
            "r8unorm 32x48"
        );
    }
}
