//! How a manifest describes images.

use std::fmt::Display;
use std::str::FromStr;

use gpulap_image::{ImageFormat, ImageShape, Swizzle, View};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Binding, Manifest, as_text};

/// A value that a manifest holds as its text.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct AsText<T>(pub T);

impl<T: Display> Serialize for AsText<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        as_text::serialize(&self.0, serializer)
    }
}

impl<'de, T: FromStr<Err: Display>> Deserialize<'de> for AsText<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        as_text::deserialize(deserializer).map(Self)
    }
}

/// An image, whose texels a memory holds tightly packed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Image {
    /// The format of its texels.
    pub format: AsText<ImageFormat>,
    /// Its width, then any height and depth.
    pub size: Vec<u32>,
    /// How many layers it has.
    pub layers: u32,
    /// How many mip levels it has.
    pub levels: u32,
}

/// The part of an image that a descriptor refers to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ImageView {
    /// The first level, and the one after the last.
    pub levels: [u32; 2],
    /// The first layer, and the one after the last.
    pub layers: [u32; 2],
    /// How its channels are read.
    pub swizzle: AsText<Swizzle>,
}

impl Image {
    /// Describes the whole image that a view is of.
    pub fn of(view: &View) -> Self {
        let ImageShape { layers, levels, .. } = view.whole;
        Self { format: AsText(view.format), size: view.whole.size().into(), layers, levels }
    }

    /// A view of all of it. Its shape may still be impossible.
    pub fn whole(&self) -> Option<View> {
        let shape = ImageShape::of(&self.size)?.with_layers(self.layers).with_levels(self.levels);
        Some(View::of(self.format.0, shape))
    }
}

impl Binding {
    /// Makes it refer to a view of its memory's image.
    pub fn set_view(&mut self, view: &View) {
        let extent = view.extent_in_whole();
        self.offset = extent.start;
        self.bytes = extent.end - extent.start;
        self.view = Some(ImageView {
            levels: view.levels,
            layers: view.layers,
            swizzle: AsText(view.swizzle),
        });
    }
}

impl Manifest {
    /// What a binding sees, if it is an image.
    pub fn view_of(&self, binding: &Binding) -> Option<View> {
        let &ImageView { levels, layers, swizzle: AsText(swizzle) } = binding.view.as_ref()?;
        let whole = self.memory.get(binding.memory)?.image.as_ref()?.whole()?;
        Some(View { levels, layers, swizzle, ..whole })
    }

    /// The bindings' memories are known to exist.
    pub(crate) fn check_images(&self) -> Result<(), String> {
        for (position, memory) in self.memory.iter().enumerate() {
            let Some(image) = &memory.image else { continue };
            let field = format!("memory[{position}].image");
            let whole = image.whole().ok_or(format!("{field}.size must have 1, 2 or 3 axes"))?;
            whole.check().map_err(|problem| format!("{field}: {problem}"))?;
            let bytes = whole.bytes();
            ensure!(
                bytes == memory.bytes,
                "{field} takes {bytes} bytes, and the memory has {}",
                memory.bytes
            );
            ensure!(
                memory.address.is_none() && self.cuda.is_none(),
                "{field} goes with neither an address nor [cuda]"
            );
        }
        for (position, binding) in self.bindings.iter().enumerate() {
            let field = format!("bindings[{position}]");
            ensure!(
                binding.view.is_some() == self.memory[binding.memory].image.is_some(),
                "{field} must have a view if its memory is an image, and only then"
            );
            let Some(view) = self.view_of(binding) else { continue };
            view.check().map_err(|problem| format!("{field}.view: {problem}"))?;
            let extent = view.extent_in_whole();
            ensure!(
                extent == (binding.offset..binding.offset + binding.bytes),
                "{field}.offset and .bytes must be {} and {}, where its view lies",
                extent.start,
                extent.end - extent.start
            );
        }
        Ok(())
    }
}
