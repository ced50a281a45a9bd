//! The programs that compile GLSL, HLSL and Slang: their flags and their error messages.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use super::Language;

/// The oldest Vulkan version that the runtime supports.
const TARGET: &str = "vulkan1.2";

/// glslang marks HLSL's buffers in a way that later versions of SPIR-V forbid.
const GLSLANG_HLSL_TARGET: &str = "vulkan1.1";

/// The first binding of each class of register, when the classes are kept apart.
const B_SHIFT: &str = "0";
const T_SHIFT: &str = "1000";
const U_SHIFT: &str = "2000";
const S_SHIFT: &str = "3000";

/// An error quotes this much of a compiler's output.
const MAX_LINES: usize = 12;
const MAX_LINE_CHARS: usize = 240;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Compiler {
    Dxc,
    Slangc,
    Glslc,
    /// glslang, with the name of its executable.
    Glslang(&'static str),
}

/// What a compiler is asked to do.
#[derive(Clone, Copy)]
pub(super) struct Request<'a> {
    pub language: Language,
    pub input: &'a Path,
    pub output: &'a Path,
    /// GLSL's is always `main`.
    pub entry_point: &'a str,
    pub defines: &'a [(String, String)],
    pub includes: &'a [PathBuf],
    /// Each class of register gets bindings of its own.
    pub shifts_registers: bool,
    /// The code is to carry its source and its lines.
    pub line_info: bool,
}

impl Compiler {
    /// The compilers for a language, in order of preference.
    pub fn all_for(language: Language) -> &'static [Self] {
        use Compiler::*;
        const ALL: [Compiler; 5] =
            [Dxc, Slangc, Glslc, Glslang("glslangValidator"), Glslang("glslang")];
        match language {
            Language::Hlsl => &ALL,
            Language::Slang => &ALL[1..2],
            _ => &ALL[2..],
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Dxc => "dxc",
            Self::Slangc => "slangc",
            Self::Glslc => "glslc",
            Self::Glslang(name) => name,
        }
    }

    /// glslc is glslang with other flags.
    pub fn is_glslang(self) -> bool {
        matches!(self, Self::Glslc | Self::Glslang(_))
    }

    pub fn command(self, request: &Request<'_>) -> Command {
        let Request { language, entry_point, .. } = *request;
        let is_hlsl = language == Language::Hlsl;
        let glslang_target = if is_hlsl { GLSLANG_HLSL_TARGET } else { TARGET };
        let mut command = Command::new(self.name());
        match self {
            Self::Dxc => {
                command.args(["-spirv", "-T", "cs_6_6", "-E", entry_point]);
                command.arg(format!("-fspv-target-env={TARGET}")).arg("-Fo");
            }
            Self::Slangc => {
                command.args([
                    "-target",
                    "spirv",
                    "-profile",
                    "spirv_1_5",
                    "-fvk-use-entrypoint-name",
                ]);
                // The driver optimizes, and not every slangc comes with the library to do so.
                command.args(["-O0", "-entry", entry_point, "-stage", "compute"]);
                command.args(["-lang", &language.to_string(), "-o"]);
            }
            Self::Glslc => {
                command.args(["-fshader-stage=compute", &format!("--target-env={glslang_target}")]);
                if is_hlsl {
                    command.arg(format!("-fentry-point={entry_point}"));
                }
                command.args(["-x", &language.to_string(), "-o"]);
            }
            Self::Glslang(_) => {
                command.args(["-V", "-S", "comp", "--target-env", glslang_target]);
                if is_hlsl {
                    command.args(["-D", "-e", entry_point]);
                }
                command.arg("-o");
            }
        }
        command.arg(request.output);
        if request.line_info {
            command.arg(if self == Self::Dxc { "-Zi" } else { "-g" });
        }
        if request.shifts_registers {
            command.args(self.shift_flags().split_whitespace());
        }
        command.args(request.defines.iter().map(|(name, value)| format!("-D{name}={value}")));
        let flag = |folder: &PathBuf| OsString::from_iter(["-I".as_ref(), folder.as_os_str()]);
        command.args(request.includes.iter().map(flag)).arg(request.input);
        command
    }

    fn shift_flags(self) -> String {
        match self {
            Self::Dxc | Self::Slangc => format!(
                "-fvk-b-shift {B_SHIFT} all -fvk-t-shift {T_SHIFT} all -fvk-u-shift {U_SHIFT} all \
                 -fvk-s-shift {S_SHIFT} all"
            ),
            Self::Glslc => format!(
                "-fhlsl-iomap -fauto-bind-uniforms -fubo-binding-base {B_SHIFT} \
                 -ftexture-binding-base {T_SHIFT} -fuav-binding-base {U_SHIFT} \
                 -fsampler-binding-base {S_SHIFT}"
            ),
            Self::Glslang(_) => format!(
                "--hlsl-iomap --auto-map-bindings --shift-UBO-binding {B_SHIFT} \
                 --shift-texture-binding {T_SHIFT} --shift-uav-binding {U_SHIFT} \
                 --shift-sampler-binding {S_SHIFT}"
            ),
        }
    }

    /// Explains a failure, quoting a few lines from the compiler's first error on.
    pub fn explain_failure(self, ran: &Output, output_text: &str) -> String {
        let lines: Vec<_> = output_text.lines().filter(|line| !line.trim().is_empty()).collect();
        let is_error = |line: &&str| {
            let line = line.to_ascii_lowercase();
            line.starts_with("error") || line.contains("error:") || line.contains(": error")
        };
        let lines = &lines[lines.iter().position(is_error).unwrap_or(0)..];
        let mut text = if gpulap_os::has_crashed(ran.status) {
            format!("{} has crashed ({}); try a newer one", self.name(), ran.status)
        } else if lines.is_empty() {
            format!("{} has failed ({}), and has not said why", self.name(), ran.status)
        } else {
            format!("{} has refused it:", self.name())
        };
        for line in lines.iter().take(MAX_LINES) {
            text.extend("\n".chars().chain(line.chars().take(MAX_LINE_CHARS)));
        }
        if lines.len() > MAX_LINES {
            text += &format!("\n… and {} more lines", lines.len() - MAX_LINES);
        }
        text
    }
}
