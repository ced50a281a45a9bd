//! The names that a grid's expression may use.

use gpulap_spirv::reflect::SpecConstant;
use gpulap_spirv::{EntryPoint, Module};

use super::Recipe;
use crate::Compiled;

type Variables = Vec<(String, u64)>;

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
        let word =
            |at: usize| Some(u32::from_le_bytes(*capture.constants().get(at..)?.first_chunk()?));
        let pushed =
            self.pushed_names(code).into_iter().filter_map(|(it, at)| Some((it, word(at)?)));
        let grid = ["gx", "gy", "gz"].map(String::from).into_iter().zip(capture.grid());
        let declared = self.declared_constants(code);
        let specialized =
            capture.specialization().flat_map(|(id, bits)| names(&declared, id, bits));
        pushed.chain(grid).map(|(name, value)| (name, value.into())).chain(specialized).collect()
    }

    /// The name and offset of each integer among the push constants.
    fn pushed_names(&self, code: &Compiled) -> Vec<(String, usize)> {
        self.of_each_kernel(code, |entry| entry.integer_constants())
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

/// A specialization constant under its id and under each of its names.
fn names(declared: &[SpecConstant], id: u32, value: u64) -> Variables {
    let own = declared.iter().filter(|it| it.id == id && !it.name.is_empty());
    own.map(|it| it.name.clone()).chain([format!("spec{id}")]).map(|name| (name, value)).collect()
}
