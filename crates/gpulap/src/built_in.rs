//! The runtime's own kernels. Each is compiled when it is first needed.

use crate::device::Core;
use crate::{Code, Kernel, KernelBuilder, Result};

#[derive(Clone, Copy)]
pub(crate) enum BuiltIn {
    /// Empties an indirect grid that exceeds the limit.
    LimitGrid,
    /// A strided copy of whole words.
    CopyWords,
    /// A strided copy of bytes, or of pairs of them.
    CopyBytes,
}

impl BuiltIn {
    pub const COUNT: usize = 3;

    fn code(self) -> (&'static str, &'static str) {
        const STRIDED_COPY: &str = include_str!("view/strided_copy.wgsl");
        match self {
            Self::LimitGrid => (include_str!("commands/limit_grid.wgsl"), "limit_grid"),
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
        let builder = KernelBuilder::new(&self.compiler, Code::wgsl(source));
        let kernel =
            builder.entry_point(entry_point).name(format!("gpulap::{entry_point}")).build()?;
        Ok(known.get_or_init(|| kernel).clone())
    }
}
