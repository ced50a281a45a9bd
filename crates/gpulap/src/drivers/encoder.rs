//! The interface through which commands reach a driver.

use std::sync::Arc;

use gpulap_image::View;

use super::{NativeBuffer, NativeCommands, NativeKernel, NativeProfiler};
use crate::{Result, Sampler};

bitflags::bitflags! {
    /// The kinds of work in a command list. Its barriers need to cover only these.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub(crate) struct Work: u8 {
        /// Fills, updates and copies.
        const TRANSFERS = 1;
        /// Dispatches.
        const KERNELS = 1 << 1;
        /// Dispatches that read uniform buffers.
        const UNIFORMS = 1 << 2;
        /// Dispatches whose grid is in a buffer.
        const INDIRECT = 1 << 3;
        /// Timestamp writes, which need a compute lane.
        const TIMESTAMPS = 1 << 4;
        /// Transfers of images, which need a compute lane.
        const IMAGES = 1 << 5;
    }
}

/// What a driver knows about a command list before the first command is encoded.
pub(crate) struct CommandsInfo<'a> {
    pub hardware_queue: usize,
    pub work: Work,
    /// Whether the commands may be submitted many times, and be pending several times at once.
    pub reusable: bool,
    pub name: Option<&'a str>,
    /// The buffers that [`Span::buffer`] indexes.
    pub buffers: &'a [&'a dyn NativeBuffer],
    /// The kernels that [`Launch::kernel`] indexes.
    pub kernels: &'a [&'a dyn NativeKernel],
    pub profiler: Option<&'a Arc<dyn NativeProfiler>>,
}

/// A non-empty byte range of a buffer, at any alignment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Span {
    pub buffer: usize,
    pub offset: u64,
    pub bytes: u64,
}

impl Span {
    /// The span of a sampler or of an empty binding. Its number is that of no buffer.
    pub const NOTHING: Self = Self { buffer: usize::MAX, offset: 0, bytes: 0 };
}

/// What is bound in place of a buffer. With neither part, it is a null descriptor.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Descriptor {
    /// A view of the image that the binding's span numbers.
    pub view: Option<View>,
    pub sampler: Option<Sampler>,
}

/// A transfer of all of a view's texels. A span holds them tightly packed, and begins at a
/// multiple of a texel's size.
#[derive(Clone, Copy, Debug)]
pub(crate) enum ImageTransfer {
    /// Prepares a new image for use, and sets it to zeros.
    Initialize,
    From(Span),
    To(Span),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum NativeGrid {
    /// Any axis may be 0.
    Direct([u32; 3]),
    /// Three aligned `u32` in a buffer.
    Indirect(Span),
}

/// One dispatch.
pub(crate) struct Launch<'a> {
    pub kernel: usize,
    pub grid: NativeGrid,
    /// One span for each element of each of the kernel's bindings, aligned and within the limits.
    pub bindings: &'a [Span],
    /// For each binding, what it is instead of a buffer. This is empty if all are buffers.
    pub descriptors: &'a [Option<&'a Descriptor>],
    /// The kernel's whole block of constants.
    pub constants: &'a [u8],
    /// How many times the kernel runs, with barriers between. A profile counts one dispatch.
    pub repeats: u32,
}

/// Translates commands for a driver. Commands may overlap each other, except across a barrier.
///
/// [`NativeDevice::encode`](super::NativeDevice::encode) has the contract.
pub(crate) trait Encoder {
    /// Repeats `pattern` from the span's first byte. The last repeat may be cut short.
    fn fill(&mut self, target: Span, pattern: [u8; 4]) -> Result<()>;

    /// `bytes` has the size of the span, which may be any size.
    fn update(&mut self, target: Span, bytes: &[u8]) -> Result<()>;

    /// The spans are equally long, and do not overlap.
    fn copy(&mut self, source: Span, target: Span);

    /// `image` is the number of the image among the buffers.
    fn transfer_image(
        &mut self,
        _image: usize,
        _view: &View,
        _transfer: ImageTransfer,
    ) -> Result<()> {
        unreachable!("a driver is given only the images that it has allocated")
    }

    fn dispatch(&mut self, launch: &Launch<'_>) -> Result<()>;

    /// Reads the clock after all earlier commands. The 8 bytes are written after the last command.
    fn timestamp(&mut self, target: Span) -> Result<()>;

    /// All later commands wait for all earlier ones, and see their writes.
    fn barrier(&mut self);

    /// Every call is matched by one of [`Self::end_label`].
    fn begin_label(&mut self, text: &str);

    fn end_label(&mut self);

    fn finish(self: Box<Self>) -> Result<Arc<dyn NativeCommands>>;
}
