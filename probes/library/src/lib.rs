//! Every probe in one shared library, which the `gpulap` binary carries.
//!
//! This crate is internal to gpulap. It holds only the symbols that loaders look up.

#[cfg(target_os = "linux")]
mod cuda;
#[cfg(target_os = "linux")]
mod hsa;
mod own;
mod vulkan;
