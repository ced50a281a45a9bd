//! The user's code in place of the program's, for `gpulap record --replace`.

use std::ffi::CString;
use std::io::Cursor;
use std::sync::Arc;

use gpulap_capture::SpirvEdit;
use gpulap_probe_common::replace::{Outcome, wanted};
use gpulap_spirv::reflect::{Binding, BindingKind, ImageType, ImageUsage};
use gpulap_spirv::{ImageFormat, Module, kernel_id};

use super::{EditedGrid, Replaced, Source, name};
use crate::device::Device;

/// The user's code, checked against what the program provides to one of its kernels.
pub struct Edit {
    pub words: Arc<[u32]>,
    pub entry_point: CString,
    /// Its workgroup's width is no multiple of the program's, so its subgroups may not be full.
    pub has_odd_width: bool,
    number: usize,
    replaced: Replaced,
}

impl Edit {
    pub fn grid(&self) -> Option<&'static EditedGrid> {
        self.replaced.grid
    }

    /// Tells the user that the driver has compiled it.
    pub fn accepted(&self) {
        note(self.number, &Ok(()));
    }

    /// Tells the user that the driver has refused it.
    pub fn refused(&self) {
        note(self.number, &Err("the driver refused it".into()));
    }
}

pub(super) fn note(number: usize, outcome: &Outcome) {
    if let Some(replacements) = wanted() {
        // The folder is gone if this process has outlived gpulap.
        let _ = replacements.note(number, outcome);
    }
}

pub(super) fn words_of(bytes: Vec<u8>) -> Vec<u32> {
    ash::util::read_spv(&mut Cursor::new(bytes)).unwrap_or_default()
}

impl Source {
    /// The user's edit of this kernel. If there is one that does not fit, the user is told why.
    pub fn edit(&self, device: &Device) -> Option<Edit> {
        let replacements = wanted()?;
        let id = kernel_id(&self.code.words, &self.entry_point, &self.specialization);
        let module = Module::parse(&self.code.words).ok();
        let name = name::choose(&self.code, module.as_ref(), &self.entry_point, id);
        let number = replacements.find(&String::from_utf8_lossy(&name.0), id)?;
        let (plan, bytes) = replacements.spirv(number)?;
        let code_id = kernel_id(&self.code.words, &self.entry_point, &[]);
        let replaced = Replaced { name, id, code_id, grid: None };
        let edit = self.fit(device, number, &plan, words_of(bytes).into(), replaced);
        edit.map_err(|reason| note(number, &Err(reason))).ok()
    }

    /// Switches to the edit's code. The name stays, because recordings are compared by name.
    pub fn adopt(&mut self, edit: &Edit) {
        self.replaced = Some(edit.replaced.clone());
        self.code.words = Arc::clone(&edit.words);
        self.entry_point = edit.entry_point.as_bytes().into();
    }

    /// Checks that the edit needs nothing that the program does not give this kernel.
    fn fit(
        &self,
        device: &Device,
        number: usize,
        plan: &SpirvEdit,
        words: Arc<[u32]>,
        replaced: Replaced,
    ) -> Result<Edit, String> {
        let unreadable = |error| format!("the program's kernel cannot be read, as {error}");
        let own_module = Module::parse(&self.code.words).map_err(unreadable)?;
        let own = own_module.entry_point(&self.entry_point).map_err(unreadable)?;
        let given = own.reflect(&self.specialization).map_err(unreadable)?;

        let module = Module::parse(&words).map_err(|error| error.to_string())?;
        let entry = match &plan.entry_point {
            Some(name) => module.entry_point(name.as_bytes()),
            None => module.entry_point(&self.entry_point).or_else(|missing| {
                module.entry_point(b"main").ok().or(module.entry_points().next()).ok_or(missing)
            }),
        };
        let entry = entry.map_err(|error| error.to_string())?;
        let needed = entry.reflect(&self.specialization).map_err(|error| error.to_string())?;
        let pushed = self.layout.as_ref().map_or(given.block.bytes, |it| it.compute_bytes);
        if needed.block.bytes > pushed {
            return Err(format!(
                "it has {} bytes of push constants, and the program gives {pushed}",
                needed.block.bytes
            ));
        }
        needed.bindings.iter().try_for_each(|binding| fit_binding(binding, &given.bindings))?;
        self.fit_capabilities(device, &words)?;

        let grid = EditedGrid::new(number, plan, [&own, &entry], &self.specialization, &needed)?;
        let [width, own_width] = [&needed, &given].map(|it| it.workgroup_size[0]);
        Ok(Edit {
            entry_point: CString::new(entry.name()).unwrap_or_default(),
            words: Arc::clone(&words),
            has_odd_width: !width.is_multiple_of(own_width),
            number,
            replaced: Replaced { grid, ..replaced },
        })
    }

    /// Drivers need not check this, and what they make of such code is undefined.
    fn fit_capabilities(&self, device: &Device, words: &[u32]) -> Outcome {
        let declared =
            |words| Vec::from_iter(Module::parse(words).iter().flat_map(Module::capabilities));
        let own = declared(&self.code.words);
        let mut lacking = declared(words);
        lacking.retain(|it| !own.contains(it) && !device.shader_capabilities.contains(it));
        if lacking.is_empty() {
            Ok(())
        } else {
            Err(format!(
                "it needs the capabilities {lacking:?}, which the device lacks or gpulap cannot enable"
            ))
        }
    }
}

/// A program need bind only what its kernel uses, so an edit may count on nothing else.
fn fit_binding(needed: &Binding, given: &[Binding]) -> Outcome {
    let location = format!("binding {} of set {}", needed.binding, needed.set);
    let given = given.iter().find(|it| (it.set, it.binding) == (needed.set, needed.binding));
    let given =
        given.ok_or_else(|| format!("it uses {location}, and the program's kernel does not"))?;
    let count = |binding: &Binding| binding.length.unwrap_or(1);
    let is_long_enough = given.is_unsized || !needed.is_unsized && count(needed) <= count(given);
    if !fits(needed.kind, given.kind) || !is_long_enough {
        let describe = |binding: &Binding| match count(binding) {
            _ if binding.is_unsized => format!("any number of {}s", binding.kind),
            1 => format!("a {}", binding.kind),
            count => format!("{count} {}s", binding.kind),
        };
        let needed = describe(needed);
        let given = describe(given);
        return Err(format!("it takes {needed} at {location}, and the program binds {given}"));
    }
    if let (BindingKind::Image(own), BindingKind::Image(programs)) = (needed.kind, given.kind) {
        let formats = [own.format, programs.format];
        let numbers = [needed, given].map(|binding| binding.element.map(|number| number.kind));
        if numbers[0] != numbers[1]
            || formats[0] != formats[1] && !formats.contains(&ImageFormat::Unknown)
        {
            return Err(format!(
                "its image at {location} has another format or type of texels than the program's"
            ));
        }
    }
    Ok(())
}

/// Whether a descriptor that suits the `given` declaration suits the `needed` one.
fn fits(needed: BindingKind, given: BindingKind) -> bool {
    match (needed, given) {
        (BindingKind::StorageTexel(_), BindingKind::StorageTexel(_)) => true,
        (BindingKind::Image(needed), BindingKind::Image(given)) => {
            let is_part =
                (needed.usage, given.usage) == (ImageUsage::Sampled, ImageUsage::Combined);
            let usage = if is_part { given.usage } else { needed.usage };
            ImageType { usage, format: given.format, ..needed } == given
        }
        _ => needed == given,
    }
}
