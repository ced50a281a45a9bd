//! Makes a kernel behave as if its grid began at another workgroup.

use foldhash::HashMap;
use spirv::{BuiltIn, Decoration, Op};

use crate::builder::Builder;
use crate::module::{Id, Module, instructions};
use crate::{Error, Result};

impl Module<'_> {
    /// The module with `base` added to each workgroup id that it loads, and to each global
    /// invocation id accordingly. Code that is added later still sees ids from 0.
    pub fn with_grid_base(&self, base: [u32; 3], workgroup_size: [u32; 3]) -> Result<Vec<u32>> {
        let first_invocation = [0, 1, 2].map(|axis| base[axis].wrapping_mul(workgroup_size[axis]));
        let offsets_of = |variable: Id| match BuiltIn::from_u32(
            self.decoration(variable, Decoration::BuiltIn)?,
        )? {
            BuiltIn::WorkgroupId => Some(base),
            BuiltIn::GlobalInvocationId => Some(first_invocation),
            _ => None,
        };
        let mut builder = Builder::extending(self);
        // For each pointer to one axis of those ids, the offsets and the axis.
        let mut axes = HashMap::default();
        for instruction in instructions(self.functions) {
            let pointed = |id: Id| axes.get(&id).copied().or(offsets_of(id).map(|it| (it, None)));
            match (instruction.op(), instruction.operands()) {
                (Some(Op::Load), &[type_id, id, pointer, ref rest @ ..])
                    if let Some((offsets, axis)) = pointed(pointer) =>
                {
                    let loaded = builder.op(Op::Load, type_id, &[&[pointer], rest].concat());
                    let offsets = offsets.map(|offset| builder.u32(offset));
                    let vector = builder.type_id(Op::TypeVector, &[offsets[0].type_id, 3]);
                    let mut offset =
                        builder.op(Op::CompositeConstruct, vector, &offsets.map(|it| it.id));
                    if let Some(axis) = axis {
                        offset = builder.op(
                            Op::VectorExtractDynamic,
                            offsets[0].type_id,
                            &[offset.id, axis],
                        );
                    }
                    builder.statement(Op::IAdd, &[type_id, id, loaded.id, offset.id]);
                    continue;
                }
                (Some(Op::AccessChain | Op::InBoundsAccessChain), &[_, id, variable, axis])
                    if let Some(offsets) = offsets_of(variable) =>
                {
                    axes.insert(id, (offsets, Some(axis)));
                }
                (Some(Op::ExtInst), _) => {}
                _ if instruction.possible_pointers().iter().any(|&id| pointed(id).is_some()) => {
                    return Err(Error::Unsupported(
                        "passes on a pointer to its invocation's id".into(),
                    ));
                }
                _ => {}
            }
            builder.code.extend(instruction.0);
        }
        Ok(builder.extended(self))
    }
}
