//! Compiles an edit for `gpulap record --replace`.

use std::path::PathBuf;

use gpulap::{Result, cuda};
use gpulap_capture::{CudaEdit, Requirement};

use super::{KernelOptions, Recipe};
use crate::triton::Grid;

/// Code that a probe can run in place of a program's kernel.
#[derive(Debug)]
pub enum ReplacementCode {
    /// A module of SPIR-V.
    Spirv(Vec<u8>),
    /// How to launch a cubin or PTX, and that.
    Cuda(Box<CudaEdit>, Vec<u8>),
}

impl ReplacementCode {
    /// Compiles `edit`, which is written as for `--against`. A capture of the program's kernel
    /// gives names to its parameters and inputs.
    ///
    /// # Safety
    ///
    /// As for [`Recipe::open`]. The code is loaded, and not run.
    pub unsafe fn compile(
        edit: &str,
        capture: Option<PathBuf>,
        python: Option<PathBuf>,
    ) -> Result<Self> {
        let options =
            KernelOptions { path: capture.unwrap_or_default(), python, ..KernelOptions::default() };
        // SAFETY: the caller promises the same.
        let recipe = unsafe { Recipe::open(options) }?.variant(edit)?;
        if recipe.source().is_cuda() { recipe.for_cuda() } else { recipe.for_vulkan() }
    }
}

impl Recipe {
    fn for_vulkan(&self) -> Result<ReplacementCode> {
        let KernelOptions { path, entry, grid, settings, launch, .. } = &self.options;
        let file = path.display();
        ensure!(
            entry.is_none()
                && grid.is_none()
                && launch.is_unset()
                && settings.iter().all(|it| it.is_macro),
            InvalidArgument,
            "on Vulkan, --replace takes only D=NAME=V after {file}"
        );
        let code = self.compile()?;
        let spirv = code.as_spirv().ok_or_else(|| {
            error!(
                InvalidArgument,
                "{file} is WGSL, and on Vulkan --replace takes .spv, .comp, .glsl or .hlsl"
            )
        })?;
        ensure!(
            !code.entry_points()?.is_empty(),
            InvalidKernel,
            "{file} has no compute entry point"
        );
        Ok(ReplacementCode::Spirv(spirv.into()))
    }

    fn for_cuda(&self) -> Result<ReplacementCode> {
        let code = if self.source().is_triton() {
            self.triton()?.compile(Grid::Any)
        } else {
            self.compile()
        }?;
        let mut edit = self.cuda_edit(&code)?;
        // Building it here finds its symbol, and its mistakes before the program starts.
        let trial = CudaEdit {
            block: edit.block.or(self.capture.is_none().then_some([1; 3])),
            ..edit.clone()
        };
        let kernel = self.kernel_with(&self.open_device("default")?, &code, &trial, &|it| {
            it.raw_addresses(true)
        })?;
        edit.symbol = kernel.entry_point().into();
        if self.options.grid.is_some() {
            edit.requirements.retain(|it| !matches!(it, Requirement::Grid(_)));
        }
        if let Some(call) = self.capture().and_then(|capture| capture.call()) {
            edit.parameters = call.parameters.into();
            edit.requirements
                .insert(0, Requirement::Sizes(call.parameters.iter().map(|it| it.bytes).collect()));
        }
        let image = if code.is_ptx() { code.bytes().into() } else { cuda::cubin(&kernel)? };
        Ok(ReplacementCode::Cuda(edit.into(), image))
    }
}
