//! Images, and views of their parts.

use std::fmt;
use std::ops::RangeBounds;
use std::sync::Arc;

use gpulap_image::View;

use crate::drivers::ImageSupport;
use crate::memory::{Allocation, subrange};
use crate::{ImageFormat, ImageShape, Result, Sampler, Swizzle};

/// Texels on a device, in the layout that suits it best.
///
/// Clones, [levels](Self::levels) and [layers](Self::layers) share the memory, which is freed when
/// they have all been dropped and no work is using it. Barriers are placed as they are for buffers.
///
/// ```
/// use gpulap::{Code, ImageFormat, ImageShape, Sampler};
///
/// const AVERAGE: &str = "
///     @group(0) @binding(0) var picture: texture_2d<f32>;
///     @group(0) @binding(1) var filtering: sampler;
///     @group(0) @binding(2) var average: texture_storage_2d<rgba8unorm, write>;
///     @compute @workgroup_size(1) fn main() {
///         textureStore(average, vec2(0), textureSampleLevel(picture, filtering, vec2(0.5), 0));
///     }";
///
/// # let device = gpulap::Device::open("default")?;
/// # let queue = device.queue();
/// let kernel = device.kernel(Code::wgsl(AVERAGE)).build()?;
/// let picture = device.image(ImageFormat::R8Unorm, ImageShape::d2(2, 1))?;
/// let average = device.image(ImageFormat::Rgba8Unorm, ImageShape::d2(1, 1))?;
/// queue.write_image(&picture, &[10_u8, 30])?;
/// queue.dispatch(&kernel, 1, &[&picture, &Sampler::LINEAR, &average], &()).submit()?;
/// assert_eq!(queue.read_image::<u8>(&average)?, [20, 0, 0, 255]);
/// # Ok::<(), gpulap::Error>(())
/// ```
#[derive(Clone)]
pub struct Image {
    /// Its bytes stand for the tightly packed texels of the whole image.
    pub(crate) allocation: Arc<Allocation>,
    pub(crate) view: View,
    pub(crate) support: ImageSupport,
}

/// An image with its sampler, for a parameter such as GLSL's `sampler2D`.
#[derive(Clone, Debug)]
pub struct SampledImage {
    pub(crate) image: Image,
    pub(crate) sampler: Sampler,
}

impl Image {
    /// Returns the format of its texels.
    pub fn format(&self) -> ImageFormat {
        self.view.format
    }

    /// Returns its size, layers and levels.
    pub fn shape(&self) -> ImageShape {
        self.view.shape()
    }

    /// Returns the size of its texels when they are tightly packed, as in a copy.
    pub fn bytes(&self) -> u64 {
        self.view.bytes()
    }

    /// Returns some of its mip levels, which share its memory.
    pub fn levels(&self, range: impl RangeBounds<u32>) -> Result<Self> {
        self.viewed(View { levels: narrowed(self.view.levels, range, "levels")?, ..self.view })
    }

    /// Returns some of its layers, which share its memory.
    pub fn layers(&self, range: impl RangeBounds<u32>) -> Result<Self> {
        self.viewed(View { layers: narrowed(self.view.layers, range, "layers")?, ..self.view })
    }

    /// Returns the image with its channels rearranged for sampling. Copies ignore the swizzle.
    #[must_use]
    pub fn swizzled(&self, swizzle: Swizzle) -> Self {
        Self { view: View { swizzle, ..self.view }, ..self.clone() }
    }

    /// Combines it with a sampler into one argument.
    pub fn with_sampler(&self, sampler: Sampler) -> SampledImage {
        SampledImage { image: self.clone(), sampler }
    }

    /// Names the whole image, for debuggers and in errors.
    pub fn set_name(&self, name: impl Into<String>) {
        self.allocation.set_name(name.into());
    }

    fn viewed(&self, view: View) -> Result<Self> {
        view.check().map_err(|problem| error!(InvalidArgument, "{self:?}: {problem}"))?;
        Ok(Self { view, ..self.clone() })
    }
}

fn narrowed([first, end]: [u32; 2], range: impl RangeBounds<u32>, noun: &str) -> Result<[u32; 2]> {
    let count = end - first;
    let bounds = [range.start_bound(), range.end_bound()].map(|it| it.map(|&at| u64::from(at)));
    let range = subrange((bounds[0], bounds[1]), count.into()).map_err(|_| {
        error!(InvalidArgument, "the range does not lie within the image's {count} {noun}")
    })?;
    Ok([range.start, range.end].map(|at| first + at as u32))
}

impl fmt::Debug for Image {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.allocation.name().map(|name| format!("{name:?}, ")).unwrap_or_default();
        write!(formatter, "Image({name}{})", self.view)
    }
}
