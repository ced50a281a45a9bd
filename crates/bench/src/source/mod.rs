//! Kernels from files.

mod compiled;
mod compiler;
mod hlsl;
mod language;
mod shader;

use std::fs;
use std::path::PathBuf;

pub use compiled::Compiled;
use gpulap::Result;
pub use language::Language;

use self::compiled::Text;
use crate::error::failed;
use crate::{about, text};

/// A file of kernel code, and how to compile it.
///
/// Its extension gives the [`Language`]. GLSL needs `glslc` or `glslangValidator` on the path, and
/// Slang `slangc`. HLSL takes `dxc`, `slangc` or one for GLSL, in that order.
///
/// ```
/// # let device = gpulap::Device::open("default")?;
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("idle.wgsl");
/// std::fs::write(&path, "@compute @workgroup_size(8) fn idle() {}")?;
/// let compiled = gpulap_bench::Source::new(&path).compile()?;
/// assert_eq!(compiled.entry_points()?, ["idle"]);
/// // SAFETY: it is WGSL.
/// let kernel = unsafe { compiled.build(&device, |builder| builder.name("rest")) }?;
/// assert_eq!((kernel.name(), kernel.workgroup_size()), ("rest", [8, 1, 1]));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Source {
    path: PathBuf,
    language: Option<Language>,
    entry_point: Option<String>,
    defines: Vec<(String, String)>,
    includes: Vec<PathBuf>,
    line_info: bool,
}

impl Source {
    /// The file at `path`, which is not read yet.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self {
            path: path.into(),
            language: None,
            entry_point: None,
            defines: Vec::new(),
            includes: Vec::new(),
            line_info: false,
        }
    }

    /// Says what it is written in, whatever its extension.
    #[must_use]
    pub fn language(self, language: Language) -> Self {
        Self { language: Some(language), ..self }
    }

    /// For HLSL and Slang, the function to compile. The default is `main`, or else the only one.
    #[must_use]
    pub fn entry_point(self, name: impl Into<String>) -> Self {
        Self { entry_point: Some(name.into()), ..self }
    }

    /// Defines a macro, or replaces its value. GLSL, HLSL, Slang and CUDA C++
    /// [have them](Self::has_macros).
    #[must_use]
    pub fn define(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        let name = name.into();
        self.defines.retain(|(earlier, _)| *earlier != name);
        self.defines.push((name, value.into()));
        self
    }

    /// Adds a folder in which `#include` looks.
    #[must_use]
    pub fn include(mut self, folder: impl Into<PathBuf>) -> Self {
        self.includes.push(folder.into());
        self
    }

    /// Makes the compiler keep source lines. For WGSL, the device's
    /// [options](gpulap::DeviceOptions::shader_debug_info) decide that.
    #[must_use]
    pub fn line_info(self, line_info: bool) -> Self {
        Self { line_info, ..self }
    }

    /// Whether its language has a preprocessor.
    pub fn has_macros(&self) -> bool {
        matches!(
            self.chosen_language(),
            Ok(Language::Glsl
                | Language::Hlsl
                | Language::Slang
                | Language::Cuda
                | Language::Triton)
        )
    }

    /// Whether it is for the driver `cuda`.
    pub fn is_cuda(&self) -> bool {
        matches!(
            self.chosen_language(),
            Ok(Language::Cuda | Language::Ptx | Language::Cubin | Language::Triton)
        )
    }

    pub(crate) fn is_triton(&self) -> bool {
        matches!(self.chosen_language(), Ok(Language::Triton))
    }

    /// Reads it and, if need be, compiles it to SPIR-V. A compiler's errors show file and line.
    pub fn compile(&self) -> Result<Compiled> {
        let Self { path, defines, .. } = self;
        let found = fs::metadata(path).map_err(failed("read", path))?;
        let language = self.chosen_language()?;
        ensure!(found.is_file(), InvalidKernel, "{path:?} is not a plain file; name one that is");
        if let Some((name, _)) = defines.first()
            && !self.has_macros()
        {
            return Err(error!(
                InvalidArgument,
                "cannot define {name} in {path:?}, whose language has no macros; set a \
                 specialization constant or an override instead"
            ));
        }
        let read = || text::read_bytes(path);
        let text = match language {
            Language::Spirv => Text::Spirv(read()?),
            Language::Wgsl => Text::Wgsl(text::decode(&read()?)),
            Language::Cuda => {
                let text = text::decode(&read()?);
                Text::Cuda { options: self.nvrtc_options(&text), text }
            }
            Language::Ptx => Text::Ptx(text::decode(&read()?)),
            Language::Cubin => Text::Cubin(read()?),
            Language::Triton => {
                return Err(error!(
                    InvalidArgument,
                    "{path:?} is Triton, whose arguments come from a launch; capture one, and pass \
                     the file to --against"
                ));
            }
            Language::Glsl | Language::Hlsl | Language::Slang => {
                let compiled = shader::compile(self, language);
                Text::Spirv(compiled.map_err(about(format_args!("cannot compile {path:?}")))?)
            }
        };
        Ok(Compiled { path: path.clone(), text, launch: None })
    }

    fn nvrtc_options(&self, text: &str) -> Vec<String> {
        // An include folder keeps a kernel out of the disk cache, so it is added only when needed.
        let beside = text.contains("include").then(|| self.path.with_file_name("."));
        let folders = beside.iter().chain(&self.includes).map(|it| format!("-I{}", it.display()));
        self.defines
            .iter()
            .map(|(name, value)| format!("-D{name}={value}"))
            .chain(folders)
            .chain(self.line_info.then(|| "-lineinfo".into()))
            .collect()
    }

    fn chosen_language(&self) -> Result<Language> {
        self.language.map_or_else(|| Language::of_file(&self.path), Ok)
    }
}
