//! Plain data that every layer uses, the drivers included.

#[macro_use]
mod set;

mod capabilities;
mod features;
mod memory;
mod options;
mod parameter;
mod profiling;
mod resources;
mod scalar;

pub use capabilities::*;
pub use features::Features;
pub use memory::{ExternalHandle, ExternalMemory, Memory};
pub(crate) use options::{CacheFolder, Selector};
pub use options::{CaptureTo, DeviceOptions};
pub use parameter::{
    Access, ImageParameter, ImageUse, KernelFormat, Parameter, ParameterKind, Place, Takes,
    TexelFormat,
};
pub use profiling::{Families, Timing};
pub use resources::KernelResources;
pub use scalar::Scalar;
