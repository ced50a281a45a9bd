//! A compute runtime.
#![cfg_attr(not(feature = "wip"), allow(dead_code, unused_imports))]

#[macro_use]
mod error;

mod device;
mod drivers;
mod kernel;
mod memory;
pub mod recording;
mod scalar;
mod view;

pub use device::{
    BindingLimits, Capabilities, DeviceKind, DeviceOptions, Features, Lane, LaneKind, Limits,
    MatrixShape, Subgroups, Uuid,
};
pub use error::{Error, ErrorKind, Result};
pub use gpulap_trace::options::Timing;
pub use kernel::{Access, KernelFormat, Parameter, ParameterKind, Place, TexelFormat};
pub use memory::{ExternalMemory, Memory};
pub use scalar::Scalar;
