//! Code that a device can build.

use std::path::{Path, PathBuf};

use gpulap::{Code, Device, KernelBuilder, Result};
use gpulap_capture::CudaEdit;

use crate::error::replace;

/// The code of a [`Source`](crate::Source) or a [`Capture`](crate::Capture), for a device to build.
#[derive(Clone, Debug)]
pub struct Compiled {
    pub(super) path: PathBuf,
    pub(super) text: Text,
    /// How to launch it, if its compiler has said so, as Triton does.
    pub(crate) launch: Option<CudaEdit>,
}

#[derive(Clone, Debug)]
pub(super) enum Text {
    Spirv(Vec<u8>),
    Wgsl(String),
    Cuda { text: String, options: Vec<String> },
    Ptx(String),
    Cubin(Vec<u8>),
}

impl Compiled {
    pub(crate) fn spirv(path: PathBuf, code: Vec<u8>) -> Self {
        Self { path, text: Text::Spirv(code), launch: None }
    }

    pub(crate) fn cubin(path: PathBuf, code: Vec<u8>) -> Self {
        Self { path, text: Text::Cubin(code), launch: None }
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        match &self.text {
            Text::Spirv(code) | Text::Cubin(code) => code,
            Text::Wgsl(text) | Text::Cuda { text, .. } | Text::Ptx(text) => text.as_bytes(),
        }
    }

    /// Its SPIR-V, unless it is WGSL or for CUDA, which are compiled for a device.
    pub fn as_spirv(&self) -> Option<&[u8]> {
        match &self.text {
            Text::Spirv(code) => Some(code),
            _ => None,
        }
    }

    /// The words of its SPIR-V, if it is SPIR-V.
    pub(crate) fn spirv_words(&self) -> Option<Vec<u32>> {
        Some(self.as_spirv()?.as_chunks().0.iter().copied().map(u32::from_ne_bytes).collect())
    }

    /// Whether it is for the driver `cuda`.
    pub fn is_cuda(&self) -> bool {
        matches!(self.text, Text::Cuda { .. } | Text::Ptx(_) | Text::Cubin(_))
    }

    pub(crate) fn is_ptx(&self) -> bool {
        matches!(self.text, Text::Ptx(_))
    }

    /// The file that it came from.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The names of its compute entry points. It is empty for CUDA, where only a device knows.
    pub fn entry_points(&self) -> Result<Vec<String>> {
        if self.is_cuda() {
            return Ok(Vec::new());
        }
        // SAFETY: it is only read, and not run.
        unsafe { self.code() }.entry_points().map_err(|error| self.locate(error))
    }

    /// The set and number of every binding that it declares.
    pub fn bindings(&self) -> Result<Vec<(u32, u32)>> {
        // SAFETY: it is only read, and not run.
        unsafe { self.code() }.bindings().map_err(|error| self.locate(error))
    }

    /// Builds one of its kernels, as `configure` says.
    ///
    /// # Safety
    ///
    /// Unless it is WGSL, as for [`Code::spirv`].
    pub unsafe fn build<'a>(
        &'a self,
        device: &'a Device,
        configure: impl FnOnce(KernelBuilder<'a>) -> KernelBuilder<'a>,
    ) -> Result<gpulap::Kernel> {
        // SAFETY: the caller promises the same.
        let mut builder = device.kernel(unsafe { self.code() });
        if let Text::Cuda { options, .. } = &self.text {
            builder = options.iter().fold(builder, KernelBuilder::nvrtc_option);
        }
        configure(builder).build().map_err(|error| self.locate(error))
    }

    /// # Safety
    ///
    /// As for [`Self::build`], if the result is built.
    unsafe fn code(&self) -> Code<'_> {
        // SAFETY: the caller promises this.
        unsafe {
            match &self.text {
                Text::Spirv(bytes) => Code::spirv_bytes(bytes),
                Text::Wgsl(source) => Code::wgsl(source),
                Text::Cuda { text, .. } => Code::cuda(text),
                Text::Ptx(text) => Code::ptx(text),
                Text::Cubin(bytes) => Code::cubin(bytes),
            }
        }
    }

    /// Names the file in an error. The compilers' own names for it are `wgsl` and `kernel.cu`.
    fn locate(&self, error: gpulap::Error) -> gpulap::Error {
        let path = self.path.display();
        let error = replace(&error, "─ wgsl:", &format!("─ {path}:"));
        replace(&error, "\nkernel.cu(", &format!("\n{path}(")).about(path)
    }
}
