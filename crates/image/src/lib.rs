//! The formats, shapes and samplers of images, as the runtime, the Vulkan layer and captures all
//! describe them.
//!
//! This crate is internal to gpulap. Only the types that `gpulap` exports are promised to users.

#![forbid(unsafe_code)]

mod format;
mod sampler;
mod shape;
pub mod texel;
mod view;

use std::fmt;

pub use format::{Encoding, FormatInfo, ImageFormat, ReadAs};
pub use sampler::{AddressMode, BorderColor, Filter, Sampler};
pub use shape::ImageShape;
pub use view::{Level, Swizzle, View};

/// Text that names no format, sampler or swizzle.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParseImageError(String);

impl fmt::Display for ParseImageError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for ParseImageError {}
