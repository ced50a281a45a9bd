//! Compiling kernels when a program runs, so that building it needs no shader compiler.

use std::fs::{self, File};
use std::process::Command;

use anyhow::{Context, Result, ensure};

/// The words of a SPIR-V module.
#[derive(Clone)]
pub struct Spirv(pub Vec<u32>);

impl Spirv {
    /// Compiles a GLSL compute shader for Vulkan 1.0.
    pub fn compute(source: &str) -> Result<Self> {
        Self::glsl("kernel.comp", source, &[])
    }

    /// Compiles GLSL with more arguments for glslang. The file's extension gives the stage.
    pub fn glsl(file: &str, source: &str, arguments: &[&str]) -> Result<Self> {
        let mut compiler = Command::new("glslangValidator");
        compile(compiler.arg("-V").args(arguments), "glslang-tools", file, source)
    }

    /// Assembles SPIR-V text for an environment such as `vulkan1.3`.
    pub fn assemble(environment: &str, source: &str) -> Result<Self> {
        let mut assembler = Command::new("spirv-as");
        compile(assembler.args(["--target-env", environment]), "spirv-tools", "in.spvasm", source)
    }
}

fn compile(tool: &mut Command, package: &str, file: &str, source: &str) -> Result<Spirv> {
    let folder = tempfile::tempdir()?;
    fs::write(folder.path().join(file), source)?;
    let name = tool.get_program().display().to_string();
    let output = (tool.args([file, "-o", "out.spv"]).current_dir(&folder).output())
        .with_context(|| format!("cannot run {name}; install {package}"))?;
    let complaints = [output.stdout, output.stderr].concat();
    ensure!(output.status.success(), "{name} failed:\n{}", String::from_utf8_lossy(&complaints));
    Ok(Spirv(ash::util::read_spv(&mut File::open(folder.path().join("out.spv"))?)?))
}
