//! Decides whether a variant of a captured kernel can have full subgroups.

use gpulap::Device;
use gpulap_spirv::{Module, Specialization};

use crate::{Capture, Compiled};

/// A variant's settings that can change the size of its workgroup.
#[derive(Clone, Copy, Default)]
pub(crate) struct Overrides<'a> {
    pub entry_point: Option<&'a str>,
    /// Specialization constants by id or name. A later one overrides an earlier one.
    pub constants: &'a [(&'a str, u64)],
    /// For CUDA.
    pub launch: Option<&'a gpulap_capture::CudaEdit>,
}

impl Capture {
    /// A program requires full subgroups only when its workgroup's width is a multiple of their
    /// size. So an edit or a constant that gives another width drops the requirement.
    pub(super) fn requires_full_subgroups(
        &self,
        device: &Device,
        code: &Compiled,
        overrides: Overrides<'_>,
    ) -> bool {
        let kernel = &self.manifest().kernel;
        let subgroups = &device.capabilities().subgroups;
        let largest_size = match kernel.subgroup_size {
            Some(size) => size,
            None if kernel.varying_subgroup_size => *subgroups.sizes.end(),
            None => subgroups.size,
        };
        kernel.full_subgroups
            && self
                .workgroup_width(code, overrides)
                .is_none_or(|it| it.is_multiple_of(largest_size))
    }

    /// Returns `None` if the code is not valid SPIR-V with such an entry point.
    fn workgroup_width(&self, code: &Compiled, overrides: Overrides<'_>) -> Option<u32> {
        let words = code.spirv_words()?;
        let module = Module::parse(&words).ok()?;
        let names = code.entry_points().ok()?;
        let name = overrides.entry_point.or(names.first().map(String::as_str))?;
        let entry = module.entry_point(name.as_bytes()).ok()?;
        let declared = entry.settings().ok()?.constants;
        let given = overrides.constants.iter().rev().filter_map(|&(key, bits)| {
            let named = || Some(declared.iter().find(|constant| constant.name == key)?.id);
            Some((key.parse().ok().or_else(named)?, bits))
        });
        // Reflection uses the first value that it finds for an id.
        let values = given.chain(self.specialization());
        let values =
            values.map(|(id, bits)| Specialization { id, value: bits.to_le_bytes().into() });
        Some(entry.reflect(&values.collect::<Vec<_>>()).ok()?.workgroup_size[0])
    }
}
