//! The environment variables that make each GPU API load the probe.

pub mod cuda;
#[cfg(target_os = "linux")]
pub mod hsa;
pub mod vulkan;
