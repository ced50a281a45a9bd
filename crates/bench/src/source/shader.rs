//! GLSL, HLSL and Slang to SPIR-V, through a compiler that is installed.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;
use std::process::Stdio;

use gpulap::{Error, Result};
use gpulap_spirv::Module;

use super::compiler::{Compiler, Request};
use super::hlsl::Tokens;
use super::{Language, Source};
use crate::error::{failed, replace};
use crate::text;

/// Returns SPIR-V.
pub(super) fn compile(source: &Source, language: Language) -> Result<Vec<u8>> {
    let stored = text::read_bytes(&source.path)?;
    let text = text::decode(&stored);
    if language == Language::Glsl {
        check_version(&text)?;
    }
    let tokens = Tokens::of(if language == Language::Glsl { "" } else { &text });
    let entry_point =
        source.entry_point.as_deref().map_or_else(|| tokens.default_entry_point(), Ok)?;
    let job = Job { source, language, stored: &stored, text: &text, tokens: &tokens, entry_point };

    // Each compiler has its own dialect of HLSL, and some builds of dxc cannot write SPIR-V.
    let mut first_failure = None;
    for &compiler in Compiler::all_for(language) {
        let failure = match job.compile_with(compiler) {
            Ok(Some(code)) => return Ok(code),
            Ok(None) => continue,
            Err(failure) if language == Language::Hlsl && compiler != Compiler::Dxc => failure
                .with_remedy(format!(
                    "{} knows only part of HLSL. If the code is right, put the Vulkan SDK's dxc on \
                     the path",
                    compiler.name()
                )),
            Err(failure) => failure,
        };
        first_failure.get_or_insert(failure);
        if compiler.is_glslang() {
            break;
        }
    }
    Err(first_failure.unwrap_or_else(|| no_compiler(language)))
}

/// Requires a `#version` line. Without it, compilers assume GLSL 1.10 and print many errors.
fn check_version(text: &str) -> Result<()> {
    let is_version = |after_hash: &str| after_hash.trim_start().starts_with("version");
    if text.split('#').skip(1).any(is_version) {
        return Ok(());
    }
    Err(error!(InvalidKernel, "it is taken for GLSL, and has no #version line").with_remedy(
        if text.contains("numthreads") {
            "It looks like HLSL: pass --language hlsl, or name it .hlsl"
        } else {
            "Begin it with #version 450"
        },
    ))
}

/// glslc takes `#include` as it is, and so most sources do not ask for the extension that glslang wants.
fn with_includes_enabled(text: &str) -> Option<String> {
    const EXTENSION: &str = "GL_GOOGLE_include_directive";
    let version =
        text.find("#version").filter(|_| text.contains("#include") && !text.contains(EXTENSION))?;
    let (head, rest) = text.split_at(version + text[version..].find('\n')? + 1);
    let next_line = head.lines().count() + 1;
    Some(format!("{head}#extension {EXTENSION} : enable\n#line {next_line}\n{rest}"))
}

fn no_compiler(language: Language) -> Error {
    if language == Language::Slang {
        return error!(Unavailable, "Slang needs slangc on the path")
            .with_remedy("Install the Vulkan SDK or a release of Slang, or give SPIR-V");
    }
    error!(Unavailable, "GLSL and HLSL need glslc or glslangValidator on the path").with_remedy(
        "Install one (Debian, Ubuntu: apt install glslc; conda: shaderc; or the Vulkan SDK, whose \
         dxc is best for HLSL), or give SPIR-V or WGSL",
    )
}

struct Job<'a> {
    source: &'a Source,
    language: Language,
    /// The file's bytes.
    stored: &'a [u8],
    text: &'a str,
    /// Empty for GLSL.
    tokens: &'a Tokens<'a>,
    entry_point: &'a str,
}

impl Job<'_> {
    /// `None` if that compiler is not installed.
    fn compile_with(&self, compiler: Compiler) -> Result<Option<Vec<u8>>> {
        let Source { path, defines, includes, .. } = self.source;
        let folder = tempfile::tempdir().map_err(failed("make a folder for", path))?;
        let mut text = self.tokens.without_unsigned(self.text);
        if self.language == Language::Glsl && matches!(compiler, Compiler::Glslang(_)) {
            text = with_includes_enabled(&text).map_or(text, Into::into);
        }
        // In this form it cannot be taken for a flag.
        let relative = Path::new(".").join(path);
        let is_like_a_flag = path.as_os_str().as_encoded_bytes().starts_with(b"-");
        let mut input = if is_like_a_flag { relative.clone() } else { path.clone() };
        let mut includes = includes.clone();
        // Compilers take only plain UTF-8, so they get a copy of anything else.
        if text.as_bytes() != self.stored {
            input = folder.path().join(path.file_name().unwrap_or_default());
            fs::write(&input, text).map_err(failed("write", &input))?;
            includes.insert(0, relative.with_file_name(""));
        }
        let request = Request {
            language: self.language,
            input: &input,
            output: &folder.path().join("compiled.spv"),
            entry_point: self.entry_point,
            defines,
            includes: &includes,
            line_info: self.source.line_info,
            shifts_registers: self.tokens.has_colliding_registers(),
        };
        let mut code = run(compiler, &request);
        // Headers, macros and resources without a register show only in the result.
        if self.language != Language::Glsl
            && !request.shifts_registers
            && !self.tokens.has_vulkan_bindings()
            && matches!(&code, Ok(Some(code)) if has_aliased_bindings(code))
        {
            code = run(compiler, &Request { shifts_registers: true, ..request });
        }
        code.map_err(|error| replace(&error, &input.to_string_lossy(), &path.to_string_lossy()))
    }
}

fn run(compiler: Compiler, request: &Request<'_>) -> Result<Option<Vec<u8>>> {
    let ran = match compiler.command(request).stdin(Stdio::null()).output() {
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(None),
        ran => ran.map_err(failed("run", Path::new(compiler.name())))?,
    };
    let output_text =
        String::from_utf8_lossy(&[&ran.stdout[..], &ran.stderr].concat()).into_owned();
    ensure!(
        ran.status.success(),
        InvalidKernel,
        "{}",
        compiler.explain_failure(&ran, &output_text)
    );
    // To glslang that is only a warning, and the kernel that comes with it does nothing.
    ensure!(
        !output_text.contains("Entry point not found"),
        InvalidKernel,
        "it has no function {:?} to be the entry point",
        request.entry_point
    );
    fs::read(request.output).map(Some).map_err(failed("read what was compiled from", request.input))
}

fn has_aliased_bindings(code: &[u8]) -> bool {
    let words: Vec<_> = code.as_chunks().0.iter().copied().map(u32::from_ne_bytes).collect();
    Module::parse(&words).is_ok_and(|module| module.has_aliased_bindings())
}
