//! Sets a kernel's constants to the values that a request implies, for WGSL and SPIR-V alike.

use std::fmt;

use gpulap_spirv::reflect::{Number, NumberKind, Reflection};
use gpulap_spirv::{Module, Specialization};

use super::Constant;
use super::builder::{ConstantKey, Request};
use super::spirv::to_error;
use crate::{Error, Result};

/// One entry point of some code, before its constants have values.
pub(super) trait Frontend {
    fn tunables(&self) -> Result<Tunables>;

    fn lower(&self, values: &[(&Declared, Constant)]) -> Result<Lowered>;
}

/// What can be set in an entry point. Each `usize` is a position in `constants`.
pub(super) struct Tunables {
    pub constants: Vec<Declared>,
    pub workgroup_size: [Option<usize>; 3],
    /// For each shared array whose length is a constant, that constant and the size of an element.
    pub shared_arrays: Vec<(usize, u64)>,
}

/// A specialization constant or an override.
pub(super) struct Declared {
    pub id: Option<u32>,
    pub name: String,
    pub number: Number,
}

/// A kernel as SPIR-V, with nothing left to set.
pub(super) struct Lowered {
    pub code: Vec<u32>,
    /// The module behind the SPIR-V, for a driver that would otherwise have to translate it back.
    pub wgsl: Option<naga::Module>,
    pub entry_point: String,
    /// Sorted by id.
    pub specialization: Vec<Specialization>,
    pub reflection: Reflection,
}

impl Lowered {
    pub fn new(
        code: Vec<u32>,
        entry_point: &str,
        specialization: Vec<Specialization>,
    ) -> Result<Self> {
        let reflect =
            || Module::parse(&code)?.entry_point(entry_point.as_bytes())?.reflect(&specialization);
        let reflection = reflect().map_err(to_error)?;
        Ok(Self { code, wgsl: None, entry_point: entry_point.into(), specialization, reflection })
    }
}

impl Declared {
    /// The bits of `value` in this constant's type.
    pub fn bits(&self, value: Constant) -> Result<u64> {
        value.bits_as(self.number).ok_or_else(|| self.cannot_hold(value))
    }

    pub fn cannot_hold(&self, value: Constant) -> Error {
        let Number { kind, bits } = self.number;
        let type_name = match kind {
            NumberKind::Bool => "bool".into(),
            NumberKind::Signed => format!("i{bits}"),
            NumberKind::Unsigned => format!("u{bits}"),
            NumberKind::BFloat => format!("bf{bits}"),
            NumberKind::Float | NumberKind::OtherFloat => format!("f{bits}"),
        };
        error!(
            InvalidArgument,
            "the constant {self} is of type {type_name}, and cannot be {value:?}"
        )
    }
}

impl fmt::Display for Declared {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.id, self.name.as_str()) {
            (None, name) => formatter.write_str(name),
            (Some(id), "") => write!(formatter, "{id}"),
            (Some(id), name) => write!(formatter, "{id} ({name})"),
        }
    }
}

impl Tunables {
    fn position(&self, key: &ConstantKey) -> Result<usize> {
        let found = self.constants.iter().position(|constant| match key {
            ConstantKey::Id(id) => constant.id == Some(*id),
            ConstantKey::Name(name) => !name.is_empty() && constant.name == *name,
        });
        found.ok_or_else(|| {
            let key = match key {
                ConstantKey::Id(id) => id.to_string(),
                ConstantKey::Name(name) => format!("{name:?}"),
            };
            let known: Vec<_> = self.constants.iter().map(Declared::to_string).collect();
            let known = if known.is_empty() { "none".into() } else { known.join(", ") };
            error!(InvalidArgument, "its code has no constant {key}; it has {known}")
        })
    }

    /// Returns the one unset constant that sizes shared memory, and the bytes that each unit adds.
    fn shared_length(&self, values: &[Option<Constant>]) -> Result<Option<(usize, u64)>> {
        let mut free = self.shared_arrays.iter().filter(|(length, _)| values[*length].is_none());
        let Some(&(length, stride)) = free.next() else { return Ok(None) };
        free.try_fold(stride, |sum, &(other, stride)| {
            ensure!(
                other == length,
                InvalidArgument,
                "both the constants {} and {} size its shared memory; set one of them",
                self.constants[length],
                self.constants[other]
            );
            Ok(sum.saturating_add(stride))
        })
        .map(|stride| (stride > 0).then_some((length, stride)))
    }
}

pub(super) fn specialize(frontend: &impl Frontend, request: &Request<'_>) -> Result<Lowered> {
    let tunables = frontend.tunables()?;
    let lower = |values: &[Option<Constant>]| {
        let given = tunables.constants.iter().zip(values);
        frontend.lower(&Vec::from_iter(given.filter_map(|(it, value)| Some((it, (*value)?)))))
    };

    let mut values = vec![None; tunables.constants.len()];
    for (value, declared) in values.iter_mut().zip(&tunables.constants) {
        let bits = declared.id.and_then(|id| request.constant_bits.get(&id));
        *value = bits.map(|&bits| Constant::from_bits(bits, declared.number));
    }
    for (key, value) in &request.constants {
        values[tunables.position(key)?] = Some(*value);
    }
    for (size, constant) in
        request.workgroup_size.into_iter().flatten().zip(tunables.workgroup_size)
    {
        if let Some(constant) = constant {
            values[constant].get_or_insert(size.into());
        }
    }
    if let Some(wanted) = request.shared_bytes.map(u64::from)
        && let Some((length, stride)) = tunables.shared_length(&values)?
    {
        // The rest of shared memory can only be measured with some length in place.
        let longest = (wanted / stride).max(1);
        values[length] = Some(longest.into());
        let rest = lower(&values)?.reflection.shared_bytes.saturating_sub(longest * stride);
        ensure!(
            wanted > rest && (wanted - rest).is_multiple_of(stride),
            InvalidArgument,
            "its shared memory cannot be {wanted} bytes: it is {rest}, and {stride} for each of \
             one or more elements"
        );
        values[length] = Some(((wanted - rest) / stride).into());
    }

    let lowered = lower(&values)?;
    let Reflection { workgroup_size, shared_bytes, .. } = lowered.reflection;
    let wanted = request.workgroup_size.unwrap_or(workgroup_size);
    ensure!(
        wanted == workgroup_size,
        InvalidArgument,
        "its workgroup size cannot be {wanted:?}, as its code and constants make it \
         {workgroup_size:?}; give each axis a constant of its own"
    );
    let wanted = request.shared_bytes.map_or(shared_bytes, u64::from);
    ensure!(
        wanted == shared_bytes,
        InvalidArgument,
        "its shared memory cannot be {wanted} bytes, as its code and constants make it \
         {shared_bytes}; give a shared array a constant as its length"
    );
    Ok(lowered)
}
