//! The languages in which a kernel's file may be.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use gpulap::{Error, Result};

/// What a [`Source`](crate::Source) is written in. As text it is its name in any case, or one of its
/// files' extensions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Language {
    /// `.spv`
    Spirv,
    /// `.wgsl`
    Wgsl,
    /// `.comp` or `.glsl`
    Glsl,
    /// `.hlsl`
    Hlsl,
    /// `.slang`
    Slang,
    /// CUDA C++, `.cu`
    Cuda,
    /// `.ptx`
    Ptx,
    /// `.cubin` or `.fatbin`
    Cubin,
    /// Triton, `.py`. Only gpulap's commands compile it, as an edit of a captured launch.
    Triton,
}

impl Language {
    pub(super) fn of_file(path: &Path) -> Result<Self> {
        path.extension().unwrap_or_default().to_string_lossy().parse().map_err(|_| {
            error!(
                InvalidArgument,
                "cannot tell the language of {path:?}; name it .spv, .wgsl, .comp, .glsl, .hlsl or \
                 .slang, or for CUDA .cu, .ptx, .cubin or .py, or pass --language"
            )
        })
    }
}

impl fmt::Display for Language {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&format!("{self:?}").to_lowercase())
    }
}

impl FromStr for Language {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.trim().to_ascii_lowercase().as_str() {
            "spirv" | "spir-v" | "spv" => Ok(Self::Spirv),
            "wgsl" => Ok(Self::Wgsl),
            "glsl" | "comp" => Ok(Self::Glsl),
            "hlsl" => Ok(Self::Hlsl),
            "slang" => Ok(Self::Slang),
            "cuda" | "cu" => Ok(Self::Cuda),
            "ptx" => Ok(Self::Ptx),
            "cubin" | "fatbin" => Ok(Self::Cubin),
            "triton" | "py" => Ok(Self::Triton),
            _ => Err(error!(
                InvalidArgument,
                "{text:?} is no language; use spirv, wgsl, glsl, hlsl, slang, cuda, ptx, cubin or triton"
            )),
        }
    }
}
