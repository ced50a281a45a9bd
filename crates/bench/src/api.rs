//! What differs between replaying and timing a kernel on Vulkan and on CUDA.

use std::path::PathBuf;

use gpulap::{Buffer, Device, KernelFormat, Result};
use gpulap_capture::{Kernel, Manifest};

use crate::capture::{cuda, invalid_capture};
use crate::check::TypeHints;
use crate::{Compiled, Variant};

/// The API that a device, a capture or a kernel belongs to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Api {
    /// Vulkan, and also Direct3D 12 and Metal, which the runtime gives the same kinds of code.
    Vulkan,
    Cuda,
}

impl Api {
    pub fn of_device(device: &Device) -> Self {
        let takes_ptx = device.capabilities().kernel_formats.contains(&KernelFormat::Ptx);
        if takes_ptx { Self::Cuda } else { Self::Vulkan }
    }

    pub fn of_capture(manifest: &Manifest) -> Self {
        if manifest.cuda.is_some() { Self::Cuda } else { Self::Vulkan }
    }

    pub fn of_driver(name: &str) -> Self {
        if name == "cuda" { Self::Cuda } else { Self::Vulkan }
    }

    /// Completes the device URI that a user gave. For CUDA, `default` and `0` mean CUDA devices.
    pub fn device_uri(self, given: &str) -> String {
        match (self, given.strip_prefix("default")) {
            (Self::Cuda, Some(options)) => format!("cuda{options}"),
            (Self::Cuda, None) if given.starts_with(|c: char| c.is_ascii_digit()) => {
                format!("cuda://{given}")
            }
            _ => given.into(),
        }
    }

    /// Whether captured code is SPIR-V, which can be reflected, specialized, instrumented and
    /// decompiled. A cubin allows none of that.
    pub fn captures_spirv(self) -> bool {
        self == Self::Vulkan
    }

    /// Wraps the bytes of a capture's code.
    pub fn captured_code(self, path: PathBuf, code: Vec<u8>) -> Compiled {
        match self {
            Self::Vulkan => Compiled::spirv(path, code),
            Self::Cuda => Compiled::cubin(path, code),
        }
    }

    /// The name under which `code` declares the captured kernel, if it does.
    pub fn entry_point<'a>(self, kernel: &'a Kernel, code: &Compiled) -> Result<Option<&'a str>> {
        Ok(match self {
            Self::Vulkan => {
                code.entry_points()?.contains(&kernel.entry_point).then_some(&*kernel.entry_point)
            }
            Self::Cuda => cuda::entry_point(kernel, code.bytes()),
        })
    }

    /// Hints at the element types of a capture's memory. SPIR-V needs none, as it declares them.
    pub fn type_hints(self, capture: &gpulap_capture::Capture) -> Result<TypeHints> {
        Ok(match self {
            Self::Vulkan => TypeHints::default(),
            Self::Cuda => {
                let code = capture.code().map_err(invalid_capture)?;
                TypeHints::of_cuda(&capture.manifest.kernel.name, &code)
            }
        })
    }

    /// The alignment of a constant whose elements have this size. CUDA's parameters are passed
    /// packed, and the runtime moves each to its offset.
    pub fn constant_alignment(self, element_bytes: usize) -> usize {
        match self {
            Self::Vulkan => element_bytes,
            Self::Cuda => 1,
        }
    }

    /// The largest buffer that every device of the API allows.
    pub fn max_buffer_bytes(self) -> u64 {
        match self {
            Self::Vulkan => 1 << 30,
            Self::Cuda => u64::MAX,
        }
    }

    /// Allocates a buffer at a chosen device address. Returns `None` if that is not possible.
    pub fn buffer_at(self, device: &Device, address: u64, bytes: u64) -> Result<Option<Buffer>> {
        match self {
            Self::Vulkan => Ok(None),
            Self::Cuda => gpulap::cuda::buffer_at(device, address, bytes),
        }
    }

    /// For each of a capture's memories, a buffer at its original address if one can be had.
    pub fn buffers_at_original_addresses(
        self,
        device: &Device,
        manifest: &Manifest,
    ) -> Result<Vec<Option<Buffer>>> {
        match self {
            Self::Vulkan => Ok(Vec::new()),
            Self::Cuda => cuda::buffers_at_original_addresses(device, manifest),
        }
    }

    /// Each captured global variable that `variant` also has, with the index of its memory.
    pub fn global_variables(
        self,
        device: &Device,
        manifest: &Manifest,
        variant: &Variant,
    ) -> Result<Vec<(usize, Buffer)>> {
        match self {
            Self::Vulkan => Ok(Vec::new()),
            Self::Cuda => cuda::globals(device, manifest, variant),
        }
    }

    /// Whether identical command buffers can take different times. On NVIDIA's Vulkan driver they
    /// differ by up to 0.12 µs a dispatch, depending on where in memory they lie. Identical CUDA
    /// graphs take the same time.
    pub fn has_command_buffer_bias(self) -> bool {
        self == Self::Vulkan
    }

    /// Whether the built-in kernels are PTX, so that replaying a cubin needs no NVRTC.
    pub fn has_ptx_built_ins(self) -> bool {
        self == Self::Cuda
    }
}
