//! Kernels from SPIR-V.

use gpulap_spirv::{Module, Specialization};

use super::Constant;
use super::builder::Request;
use super::code::choose_entry_point;
use super::specialize::{Declared, Frontend, Lowered, Tunables};
use crate::{Error, Result};

pub(super) struct Spirv<'a> {
    words: &'a [u32],
    entry_point: String,
}

impl<'a> Spirv<'a> {
    pub fn new(words: &'a [u32], entry_point: Option<&str>) -> Result<Self> {
        Ok(Self { words, entry_point: choose_entry_point(&entry_points(words)?, entry_point)? })
    }
}

impl Frontend for Spirv<'_> {
    fn tunables(&self) -> Result<Tunables> {
        let read =
            || Module::parse(self.words)?.entry_point(self.entry_point.as_bytes())?.settings();
        let settings = read().map_err(to_error)?;
        let position = |id| settings.constants.binary_search_by_key(&id, |it| it.id).ok();
        let workgroup_size = settings.workgroup_size.map(|id| position(id?));
        let arrays = settings.shared_arrays.iter();
        let shared_arrays =
            arrays.filter_map(|it| Some((position(it.length_id)?, it.stride))).collect();
        let constants = settings.constants.into_iter();
        let constants =
            constants.map(|it| Declared { id: Some(it.id), name: it.name, number: it.number });
        Ok(Tunables { constants: constants.collect(), workgroup_size, shared_arrays })
    }

    fn lower(&self, values: &[(&Declared, Constant)]) -> Result<Lowered> {
        let mut specialization = Vec::new();
        for &(constant, value) in values {
            let bytes = constant.bits(value)?.to_le_bytes();
            let value = bytes[..constant.number.bits as usize / 8].to_vec();
            specialization.extend(constant.id.map(|id| Specialization { id, value }));
        }
        Lowered::new(self.words.to_vec(), &self.entry_point, specialization)
    }
}

/// Builds the request's array lengths and grid base into the code.
pub(super) fn adapt(mut lowered: Lowered, request: &Request<'_>) -> Result<Lowered> {
    let length_of = |set, binding| request.array_lengths.get(&(set, binding)).copied();
    let mut has_unsized = false;
    for array in lowered.reflection.bindings.iter().filter(|binding| binding.is_unsized) {
        has_unsized = true;
        ensure!(
            length_of(array.set, array.binding).is_some_and(|length| length > 0),
            Unsupported,
            "binding {} of its set {} is an unsized array of bindings; give it a length",
            array.binding,
            array.set
        );
    }
    if request.grid_base != [0; 3] {
        let size = lowered.reflection.workgroup_size;
        let moved =
            Module::parse(&lowered.code).and_then(|it| it.with_grid_base(request.grid_base, size));
        lowered.code = moved.map_err(to_error)?;
    }
    if !has_unsized {
        return Ok(lowered);
    }
    // An array that the entry point does not use may have any length.
    let length_of = |set, binding| length_of(set, binding).unwrap_or(1).max(1);
    let code = Module::parse(&lowered.code).map_err(to_error)?.with_array_lengths(length_of);
    Lowered::new(code, &lowered.entry_point, lowered.specialization)
}

pub(super) fn entry_points(words: &[u32]) -> Result<Vec<String>> {
    let module = Module::parse(words).map_err(to_error)?;
    module.check().map_err(to_error)?;
    Ok(module.entry_points().map(|entry| String::from_utf8_lossy(entry.name()).into()).collect())
}

pub(super) fn to_error(problem: gpulap_spirv::Error) -> Error {
    match problem {
        gpulap_spirv::Error::Unsupported(_) => {
            error!(Unsupported, "{problem}, which is not supported")
        }
        _ => error!(InvalidKernel, "{problem}"),
    }
}
