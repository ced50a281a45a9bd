//! The runtime's own kernels. Each is compiled when it is first needed.

use super::Core;
use crate::{Access, Code, Kernel, KernelBuilder, KernelFormat, Result, Takes};

#[derive(Clone, Copy)]
pub(crate) enum BuiltIn {
    /// Zeroes an indirect grid that exceeds the device's limit.
    LimitGrid,
    /// A strided copy of whole words.
    CopyWords,
    /// A strided copy of bytes, or of pairs of them.
    CopyBytes,
}

impl BuiltIn {
    pub const COUNT: usize = 3;

    fn code(self) -> (&'static str, &'static str) {
        const STRIDED_COPY: &str = include_str!("strided_copy.wgsl");
        match self {
            Self::LimitGrid => (include_str!("limit_grid.wgsl"), "limit_grid"),
            Self::CopyWords => (STRIDED_COPY, "copy_words"),
            Self::CopyBytes => (STRIDED_COPY, "copy_bytes"),
        }
    }
}

impl Core {
    pub fn built_in(&self, which: BuiltIn) -> Result<Kernel> {
        let known = &self.built_ins[which as usize];
        if let Some(kernel) = known.get() {
            return Ok(kernel.clone());
        }
        let (source, entry_point) = which.code();
        let has_wgsl = self.capabilities.kernel_formats.contains(&KernelFormat::Wgsl);
        let builder = match which {
            _ if has_wgsl => {
                KernelBuilder::new(&self.compiler, Code::wgsl(source)).entry_point(entry_point)
            }
            BuiltIn::CopyWords | BuiltIn::CopyBytes => self.strided_copy_in_ptx(),
            BuiltIn::LimitGrid => {
                return Err(error!(Unsupported, "{} has no kernel to limit a grid", self.name));
            }
        };
        let kernel = builder.name(format!("gpulap::{entry_point}")).build()?;
        Ok(known.get_or_init(|| kernel).clone())
    }

    fn strided_copy_in_ptx(&self) -> KernelBuilder<'_> {
        // SAFETY: the only caller passes layouts that lie within their buffers.
        let code = unsafe { Code::ptx(include_str!("strided_copy.ptx")) };
        let takes = [Takes::Buffer(Access::Read), Takes::Buffer(Access::Write), Takes::Bytes(112)];
        KernelBuilder::new(&self.compiler, code).workgroup_size([256, 1, 1]).takes(&takes)
    }
}
