//! Kernels.

mod parameter;

pub use parameter::{Access, KernelFormat, Parameter, ParameterKind, Place, TexelFormat};
