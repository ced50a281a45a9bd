//! Just enough Vulkan for gpulap's tests and benchmarks.
//!
//! ```no_run
//! use gpulap_support::{Gpu, Spirv};
//!
//! # fn main() -> anyhow::Result<()> {
//! let gpu = Gpu::open()?;
//! let layout = gpu.layout(1, 0)?;
//! let code = Spirv::compute(
//!     "#version 450
//!      layout(binding = 0) buffer Data { uint count; };
//!      void main() { atomicAdd(count, 1); }",
//! )?;
//! let kernel = layout.kernel(&code).name("count").build()?;
//! let count = gpu.buffer(&[0])?;
//! let bindings = layout.bind(&[&count])?;
//! gpu.queue().run(|commands| {
//!     commands.bind(&kernel).bind_buffers(&bindings).dispatch([7, 1, 1]).barrier();
//! })?;
//! assert_eq!(count.read(), [7]);
//! # Ok(())
//! # }
//! ```
//!
//! # Safety
//!
//! Each method makes the Vulkan calls that its name says and no others, because the tests count
//! them. Objects borrow their [`Gpu`] and destroy themselves, so every handle that is passed is
//! alive: that is what the safety comments here mean by "live". Vulkan's rules on order, such as
//! not dropping what the device still uses, are left to the caller and checked by the validation
//! layer. That is too little for a public library, and enough for programs that we test.

mod buffer;
mod commands;
mod descriptors;
mod draw;
mod gpu;
mod image;
mod instance;
mod kernel;
mod layout;
mod newer;
mod owned;
mod query;
mod queue;
mod setup;
mod spirv;

pub use ash::vk;

pub use crate::buffer::Buffer;
pub use crate::commands::{CommandBuffer, Commands, Usage};
pub use crate::descriptors::{Range, SetKind, Template, TexelView};
pub use crate::draw::Drawing;
pub use crate::gpu::Gpu;
pub use crate::image::{Image, ImageView, Sampler, WHOLE_IMAGE};
pub use crate::instance::VALIDATION_PREFIX;
pub use crate::kernel::{Kernel, KernelBuilder};
pub use crate::layout::{Bindings, Layout};
pub use crate::newer::Chained;
pub use crate::query::Queries;
pub use crate::queue::{Batch, Pending, Queue, Semaphore};
pub use crate::setup::{FeatureStyle, Need, Setup, UnknownStructure, Unsupported};
pub use crate::spirv::Spirv;
