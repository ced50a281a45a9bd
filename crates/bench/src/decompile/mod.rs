//! Recovers a capture's kernel as source code to edit.

mod array_copies;
mod glsl;

use std::fs;
use std::io::ErrorKind;
use std::path::Path;
use std::process::Command;

use gpulap::{Device, Result};
use gpulap_spirv::Module;

use crate::capture::fidelity::Fidelity;
use crate::error::{failed, invalid_kernel};
use crate::recipe::Recipe;
use crate::{Benchmark, Capture, Compiled, Language, Source, Workload};

/// The source of a captured kernel.
#[derive(Debug)]
pub struct EmittedSource {
    /// The contents for the source file.
    pub text: Vec<u8>,
    /// Whether it comes from spirv-cross, as opposed to the debug information in the SPIR-V.
    pub is_decompiled: bool,
    /// Whether it computes what the program did when it is compiled unedited.
    pub fidelity: Fidelity,
}

impl Recipe {
    /// Returns the GLSL that spirv-cross makes of a capture or of a file of SPIR-V, unchecked.
    pub fn decompile(&self, entry_point: &str) -> Result<String> {
        decompile(entry_point, &self.compile()?)
    }

    /// Returns the source that the captured SPIR-V embeds, or else GLSL from spirv-cross.
    ///
    /// Nothing is written to `path`. Its extension chooses the language, and `#include` looks
    /// in its folder.
    pub fn emit_source(
        &self,
        device: &Device,
        workload: &Workload,
        path: &Path,
    ) -> Result<EmittedSource> {
        let Some(capture) = self.capture() else {
            return Err(error!(InvalidArgument, "--emit-source takes a capture, not a file"));
        };
        if capture.manifest().triton.is_some() {
            return self.emit_triton(device, workload, path);
        }
        let code = capture.code()?;
        let Some(words) = code.spirv_words() else {
            return Err(error!(
                InvalidArgument,
                "of CUDA kernels only Triton's have their source; edit the program's own, or read its cubin \
                 with nvdisasm"
            ));
        };
        ensure!(
            Source::new(path).has_macros(),
            InvalidArgument,
            "name the source .comp, .glsl or .hlsl, not {path:?}, so that its language is known"
        );
        let module = Module::parse(&words).map_err(invalid_kernel)?;
        let folder = tempfile::tempdir().map_err(failed("write in", &std::env::temp_dir()))?;
        let draft = folder.path().join(path.file_name().unwrap_or_default());
        let check = |text: Vec<u8>, is_decompiled| {
            fs::write(&draft, &text).map_err(failed("write", &draft))?;
            let source = Source::new(&draft).include(Path::new(".").join(path).with_file_name(""));
            // SAFETY: the source is that of the captured kernel, which the recipe's maker trusts.
            let checked = unsafe { check_source(capture, device, workload, &source) };
            let fidelity = checked.unwrap_or_else(|error| {
                let draft = draft.to_string_lossy();
                Fidelity::Unknown(error.to_string().replace(&*draft, &path.to_string_lossy()))
            });
            Ok(EmittedSource { text, is_decompiled, fidelity })
        };
        let embedded = match embedded_source(&module) {
            Some(text) => Some(check(text, false)?),
            None => None,
        };
        match embedded {
            Some(embedded) if embedded.fidelity.is_faithful() => Ok(embedded),
            // The embedded source may lack the files and macros that it was compiled with.
            _ => match ensure_glsl(path).and_then(|()| decompile(capture.entry_point(), &code)) {
                Ok(text) => check(text.into(), true),
                Err(error) => embedded.ok_or(error),
            },
        }
    }

    fn emit_triton(
        &self,
        device: &Device,
        workload: &Workload,
        path: &Path,
    ) -> Result<EmittedSource> {
        ensure!(
            Source::new(path).is_triton(),
            InvalidArgument,
            "name the source .py, not {path:?}: it is Triton"
        );
        let text = self.triton()?.emit()?.into_bytes();
        let folder = tempfile::tempdir().map_err(failed("write in", &std::env::temp_dir()))?;
        let draft = folder.path().join("kernel.py");
        fs::write(&draft, &text).map_err(failed("write", &draft))?;
        let check = || {
            let edit = self.variant(&draft.to_string_lossy())?;
            let [baseline, edit] = [(self, "the kernel"), (&edit, "the source")]
                .map(|(recipe, name)| recipe.build(name, device, &recipe.compile()?));
            let report = Benchmark::new(device, workload, baseline?)?.against(edit?)?.check()?;
            Ok(Fidelity::from_outcome(&report.variants[1]))
        };
        let fidelity =
            check().unwrap_or_else(|error: gpulap::Error| Fidelity::Unknown(error.to_string()));
        Ok(EmittedSource { text, is_decompiled: false, fidelity })
    }
}

/// Checks `source` as an edit of the captured kernel, in this process.
///
/// # Safety
///
/// Both kernels must be trusted, as for [`Compiled::build`].
unsafe fn check_source(
    capture: &Capture,
    device: &Device,
    workload: &Workload,
    source: &Source,
) -> Result<Fidelity> {
    let code = source.compile()?;
    // SAFETY: the caller trusts the captured kernel.
    let baseline = unsafe { capture.variant(capture.name(), device, &capture.code()?) }?;
    // SAFETY: the caller trusts the source.
    let edit = unsafe { capture.variant("the source", device, &code) }?;
    let report = Benchmark::new(device, workload, baseline)?.against(edit)?.check()?;
    Ok(Fidelity::from_outcome(&report.variants[1]))
}

fn embedded_source(module: &Module<'_>) -> Option<Vec<u8>> {
    let mut text = module.source_text()?;
    // glslang puts comments and `#line 1` before `#version`, which must come first.
    if text.starts_with(b"// OpModuleProcessed") {
        text.drain(..text.windows(8).position(|word| word == b"#version").unwrap_or(0));
    }
    Some(text)
}

fn ensure_glsl(path: &Path) -> Result<()> {
    let language = path.extension().unwrap_or_default().to_string_lossy().parse::<Language>()?;
    ensure!(
        language == Language::Glsl,
        InvalidArgument,
        "the kernel carries no {}; name the source .comp to get GLSL",
        language.to_string().to_uppercase()
    );
    Ok(())
}

fn decompile(entry_point: &str, code: &Compiled) -> Result<String> {
    let words =
        code.spirv_words().ok_or_else(|| error!(Unsupported, "only SPIR-V can be decompiled"))?;
    let module = Module::parse(&words).map_err(invalid_kernel)?;
    let file = std::path::absolute(code.path()).map_err(failed("find", code.path()))?;
    let mut command = Command::new("spirv-cross");
    // Without temporaries, one load of a vector becomes a load of each part, which is far slower.
    command.arg(&file).args(["--vulkan-semantics", "--version", "460", "--force-temporary"]);
    command.args(["--entry", entry_point, "--stage", "comp"]);
    let output = command.output().map_err(|cause| match cause.kind() {
        ErrorKind::NotFound => error!(
            Unavailable,
            "the kernel carries no source, and spirv-cross is not on the path; install it, as with \
             `apt install spirv-cross`, or from the Vulkan SDK"
        ),
        _ => error!(Io, "cannot run spirv-cross: {cause}"),
    })?;
    ensure!(
        output.status.success(),
        InvalidKernel,
        "spirv-cross cannot read the kernel; try a newer one: {}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    let text = array_copies::expand(&String::from_utf8_lossy(&output.stdout));
    let may_diverge =
        module.capabilities().any(|it| it == gpulap_spirv::Capability::ShaderNonUniform);
    let text = glsl::alias_images(&text, may_diverge);
    // The source needs the default size. A replay then sets the constants that the program set.
    let entry = module.entry_point(entry_point.as_bytes()).map_err(invalid_kernel)?;
    let default_size = entry.reflect(&[]).map_err(invalid_kernel)?.workgroup_size;
    Ok(glsl::state_workgroup_size(&glsl::narrow_indices(&text), default_size))
}
