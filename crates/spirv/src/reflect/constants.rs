//! Specialization constants.

use std::collections::BTreeMap;

use spirv::{Decoration, Op};

use super::{Number, Reflector};
use crate::{Error, Result};

/// A constant that a pipeline can set.
#[derive(Clone, Debug, PartialEq)]
pub struct SpecConstant {
    /// Its `SpecId`.
    pub id: u32,
    /// The constant's name, which is empty if it has none.
    pub name: String,
    /// Its type.
    pub number: Number,
    /// The bits of its default value.
    pub default: u64,
}

impl Reflector<'_> {
    pub(super) fn spec_constants(&self) -> Result<Vec<SpecConstant>> {
        let mut constants = BTreeMap::<_, SpecConstant>::new();
        for &constant in &self.module.globals {
            let default = match (constant.op(), constant.operands_from(2)) {
                (Some(Op::SpecConstantFalse), _) => 0,
                (Some(Op::SpecConstantTrue), _) => 1,
                (Some(Op::SpecConstant), &[bits]) => bits.into(),
                (Some(Op::SpecConstant), &[low, high]) => u64::from(high) << 32 | u64::from(low),
                _ => continue,
            };
            let result = constant.operand(1)?;
            let Some(id) = self.module.decoration(result, Decoration::SpecId) else { continue };
            let number = self.types.shape(constant.operand(0)?)?.element;
            let number =
                number.ok_or_else(|| Error::Malformed(format!("constant {id} is no number")))?;
            // GLSL declares an id twice to give a workgroup size a name.
            if constants.get(&id).is_none_or(|first| first.name.is_empty()) {
                let name = self.name(result, None).unwrap_or_default();
                constants.insert(id, SpecConstant { id, name, number, default });
            }
        }
        Ok(constants.into_values().collect())
    }
}
