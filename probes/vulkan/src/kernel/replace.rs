//! The user's code in location of the program's, for `gpulap record --replace`.

use std::ffi::CString;
use std::fs;
use std::io::Cursor;
use std::sync::Arc;

use gpulap_probe_common::replace::{Outcome, wanted};
use gpulap_spirv::reflect::{Binding, BindingKind, Reflection};
use gpulap_spirv::{Module, kernel_id};
use gpulap_trace::record::short_id;

use super::{Replaced, Source, name};
use crate::device::Device;

/// The user's code, checked against what the program provides to one of its kernels.
pub struct Edit {
    pub words: Arc<[u32]>,
    pub entry_point: CString,
    /// The id of the program's kernel.
    id: u64,
}

impl Edit {
    /// Tells the user that the driver has compiled it.
    pub fn accepted(&self) {
        note(self.id, &Ok(()));
    }

    /// Tells the user that the driver has refused it.
    pub fn refused(&self) {
        note(self.id, &Err("the driver refused it".into()));
    }
}

fn note(id: u64, outcome: &Outcome) {
    if let Some(replacements) = wanted() {
        // The folder is gone if this process has outlived gpulap.
        let _ = replacements.note(&short_id(id), outcome);
    }
}

impl Source {
    /// The user's edit of this kernel. If there is one that does not fit, the user is told why.
    pub fn edit(&self, device: &Device) -> Option<Edit> {
        let replacements = wanted()?;
        let id = kernel_id(&self.code.words, &self.entry_point, &self.specialization);
        let bytes = fs::read(replacements.code(&short_id(id))).ok()?;
        let words: Arc<[u32]> = ash::util::read_spv(&mut Cursor::new(bytes)).ok()?.into();
        let entry_point = self.fit(device, &words).map_err(|reason| note(id, &Err(reason))).ok()?;
        Some(Edit { words, entry_point: CString::new(entry_point).ok()?, id })
    }

    /// Switches to the edit's code. The name stays, because recordings are compared by name.
    pub fn adopt(&mut self, edit: &Edit) {
        let module = Module::parse(&self.code.words).ok();
        self.replaced = Some(Replaced {
            name: name::choose(&self.code, module.as_ref(), &self.entry_point, edit.id),
            id: edit.id,
            code_id: kernel_id(&self.code.words, &self.entry_point, &[]),
        });
        self.code.words = Arc::clone(&edit.words);
        self.entry_point = edit.entry_point.as_bytes().into();
    }

    /// The edit's entry point, if it needs nothing that the program does not give this kernel.
    fn fit(&self, device: &Device, words: &[u32]) -> Result<Vec<u8>, String> {
        let (_, given) = self
            .interface(&self.code.words)
            .map_err(|error| format!("the program's kernel cannot be read, as {error}"))?;
        let (entry_point, needed) = self.interface(words).map_err(|error| error.to_string())?;
        let pushed = self.layout.as_ref().map_or(given.block.bytes, |it| it.compute_bytes);
        if needed.block.bytes > pushed {
            return Err(format!(
                "it has {} bytes of push constants, and the program gives {pushed}",
                needed.block.bytes
            ));
        }
        needed.bindings.iter().try_for_each(|binding| fit_binding(binding, &given.bindings))?;
        self.fit_capabilities(device, words)?;
        Ok(entry_point)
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
                "it needs the capabilities {lacking:?}, for which the program is not known to have \
                 enabled the device's features"
            ))
        }
    }

    /// A module's entry point of this kernel's name, or else `main`, as the program specializes it.
    fn interface(&self, words: &[u32]) -> gpulap_spirv::Result<(Vec<u8>, Reflection)> {
        let module = Module::parse(words)?;
        let entry = module.entry_point(&self.entry_point);
        let entry = entry.or_else(|missing| module.entry_point(b"main").or(Err(missing)))?;
        Ok((entry.name().into(), entry.reflect(&self.specialization)?))
    }
}

/// A program need bind only what its kernel uses, so an edit may count on nothing else.
fn fit_binding(needed: &Binding, given: &[Binding]) -> Outcome {
    let location = format!("binding {} of set {}", needed.binding, needed.set);
    let given = given.iter().find(|it| (it.set, it.binding) == (needed.set, needed.binding));
    let given =
        given.ok_or_else(|| format!("it uses {location}, and the program's kernel does not"))?;
    let count = |binding: &Binding| binding.length.unwrap_or(1);
    if kind(needed) != kind(given) || count(needed) > count(given) {
        let describe = |binding| match count(binding) {
            1 => format!("a {}", kind(binding)),
            count => format!("{count} {}s", kind(binding)),
        };
        let needed = describe(needed);
        let given = describe(given);
        return Err(format!("it takes {needed} at {location}, and the program binds {given}"));
    }
    Ok(())
}

fn kind(binding: &Binding) -> &'static str {
    match binding.kind {
        BindingKind::Storage => "storage buffer",
        BindingKind::Uniform => "uniform buffer",
        BindingKind::UniformTexel => "uniform texel buffer",
        BindingKind::StorageTexel(_) => "storage texel buffer",
    }
}
