//! The names that a grid's expression may use.

use gpulap_capture::variables::{Variables, of_grid, of_pushed, of_specialization};
use gpulap_spirv::reflect::SpecConstant;
use gpulap_spirv::{EntryPoint, Module};

use super::Recipe;
use crate::Compiled;

impl Recipe {
    /// Each macro and constant that the user has set to a whole number.
    pub(super) fn setting_variables(&self, code: &Compiled) -> Variables {
        let declared = self.declared_constants(code);
        let mut variables = Vec::new();
        for setting in &self.options.settings {
            let Some((name, value)) = setting.grid_variable() else { continue };
            let constant = declared.iter().find(|it| !setting.is_macro && setting.is_for(it));
            variables.extend(constant.into_iter().flat_map(|it| names(&declared, it.id, value)));
            variables.push((name, value));
        }
        variables
    }

    /// The grid of a captured Vulkan dispatch, and its integer constants.
    pub(super) fn dispatch_variables(&self, code: &Compiled) -> Variables {
        let Some(capture) = self.capture().filter(|it| !it.is_cuda()) else { return Vec::new() };
        let places = self.of_each_kernel(code, |entry| entry.integer_constants());
        let mut variables =
            [of_pushed(&places, capture.constants()), of_grid(capture.grid())].concat();
        let declared = self.declared_constants(code);
        variables
            .extend(capture.specialization().flat_map(|(id, bits)| names(&declared, id, bits)));
        variables
    }

    fn declared_constants(&self, code: &Compiled) -> Vec<SpecConstant> {
        self.of_each_kernel(code, |it| it.settings().map(|it| it.constants).unwrap_or_default())
    }

    /// Reads the edit and the captured kernel, since a program's code may have lost its names.
    fn of_each_kernel<T>(
        &self,
        code: &Compiled,
        read: impl Fn(&EntryPoint<'_>) -> Vec<T>,
    ) -> Vec<T> {
        if self.options.grid.is_none() {
            return Vec::new();
        }
        let captured = self.capture().and_then(|capture| capture.code().ok());
        let modules = [code].into_iter().chain(&captured).filter_map(Compiled::spirv_words);
        let of_module = |words: Vec<u32>| {
            let module = Module::parse(&words).ok()?;
            let named = |name: &String| module.entry_point(name.as_bytes()).ok();
            let entry = self.options.entry.as_ref().and_then(named);
            Some(read(&entry.or_else(|| module.entry_points().next())?))
        };
        modules.filter_map(of_module).flatten().collect()
    }
}

fn names(declared: &[SpecConstant], id: u32, value: u64) -> Variables {
    of_specialization(declared.iter().map(|it| (it.id, &*it.name)), id, value)
}
