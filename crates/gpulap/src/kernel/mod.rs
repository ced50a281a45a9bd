//! Kernels: from code, through reflection and checks, to what a driver has compiled.
//!
//! WGSL becomes SPIR-V first, so that both languages share all that follows.

mod backend;
mod block;
mod builder;
mod code;
mod compiler;
mod constant;
mod cuda;
mod disk_cache;
mod handle;
mod image;
mod native;
mod plan;
mod requirements;
mod specialize;
mod spirv;
mod subgroups;
#[cfg(test)]
mod tests;
mod texel;
mod wgsl;

pub use builder::KernelBuilder;
pub use code::Code;
pub use compiler::CacheStatistics;
pub(crate) use compiler::Compiler;
pub use constant::Constant;
pub use handle::Kernel;
