//! Compiles an edit for `gpulap record --replace`.

use std::path::PathBuf;

use gpulap::{Place, Result, cuda};
use gpulap_capture::{CudaEdit, GridExpression, Requirement, SpirvEdit};
use gpulap_spirv::{Module, Specialization};

use super::setting::Setting;
use super::{KernelOptions, Recipe};
use crate::capture::describe::scalar_of;
use crate::error::invalid_kernel;
use crate::triton::Grid;
use crate::{Compiled, Value, about, parse_count};

/// Code that a probe can run in place of a program's kernel.
#[derive(Debug)]
pub enum ReplacementCode {
    /// How to run a module of SPIR-V, and that.
    Spirv(SpirvEdit, Vec<u8>),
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
        // The edit may be a capture's own kernel, with other constants.
        let file = PathBuf::from(edit.rsplit_once('?').map_or(edit, |(file, _)| file));
        let path = capture.or(file.is_dir().then_some(file)).unwrap_or_default();
        let options = KernelOptions { path, python, ..KernelOptions::default() };
        // SAFETY: the caller promises the same.
        let recipe = unsafe { Recipe::open(options) }?.variant(edit)?;
        if recipe.source().is_cuda() { recipe.for_cuda() } else { recipe.for_vulkan() }
    }
}

impl Recipe {
    fn for_vulkan(&self) -> Result<ReplacementCode> {
        let KernelOptions { path, entry, launch, .. } = &self.options;
        let file = path.display();
        ensure!(
            launch.is_unset(),
            InvalidArgument,
            "{file} is no CUDA kernel, and sets its own sizes"
        );
        let code = self.compile()?;
        ensure!(
            !code.entry_points()?.is_empty(),
            InvalidKernel,
            "{file} has no compute entry point"
        );
        let words = match code.spirv_words() {
            Some(words) => self.with_constants(&words),
            None => self.lowered(&code),
        };
        let words = words.map_err(about(file))?;
        let edit = SpirvEdit {
            entry_point: entry.clone(),
            groups: self.options.grid.as_ref().map(GridExpression::to_string),
            captured_groups: self.capture().map(|capture| capture.grid()),
            variables: self.setting_variables(&code),
        };
        Ok(ReplacementCode::Spirv(edit, words.iter().flat_map(|it| it.to_ne_bytes()).collect()))
    }

    /// The code with the user's specialization constants, which the program's then cannot override.
    fn with_constants(&self, words: &[u32]) -> Result<Vec<u32>> {
        let module = Module::parse(words).map_err(invalid_kernel)?;
        let settings = module.entry_points().next().map(|entry| entry.settings());
        let declared = settings.transpose().map_err(invalid_kernel)?.map(|it| it.constants);
        let pin = |setting: &Setting| {
            let constant = declared.iter().flatten().find(|it| setting.is_for(it));
            let constant = constant
                .ok_or_else(|| error!(InvalidArgument, "it has no constant {}", setting.key))?;
            let text = match setting.value.trim().to_ascii_lowercase().as_str() {
                "true" => "1".into(),
                "false" => "0".into(),
                other => parse_count(other).map_or(other.into(), |count| count.to_string()),
            };
            let value: Value = format!("{}={text}", scalar_of(constant.number)).parse()?;
            Ok(Specialization { id: constant.id, value: value.contents()?.into() })
        };
        // The first value for an id counts there, and the last here.
        let given = self.options.settings.iter().rev().filter(|setting| !setting.is_macro);
        module.pinned(&given.map(pin).collect::<Result<Vec<_>>>()?).map_err(invalid_kernel)
    }

    /// The SPIR-V of WGSL, with the bindings that its source states.
    fn lowered(&self, code: &Compiled) -> Result<Vec<u32>> {
        let kernel = self.kernel(&self.open_device("vulkan")?, code)?;
        let module = Module::parse(kernel.spirv().unwrap_or_default()).map_err(invalid_kernel)?;
        let entry = module.entry_point(kernel.entry_point().as_bytes()).map_err(invalid_kernel)?;
        let compiled = entry.reflect(&[]).map_err(invalid_kernel)?.bindings;
        let stated = kernel.parameters().iter().filter_map(|parameter| match parameter.place {
            Place::Binding { set, binding, .. } => Some([set, binding]),
            _ => None,
        });
        Ok(module
            .rebound(&Vec::from_iter(compiled.iter().map(|it| [it.set, it.binding]).zip(stated))))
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
