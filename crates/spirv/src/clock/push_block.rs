//! Finds a place for the slot's handle in a kernel's push constants.
//!
//! An entry point may use only one block, so an existing one has to grow. Its type may be used
//! elsewhere too, so the variable gets a new type and the old one stays as it is.

use std::ops::Range;

use spirv::{Op, StorageClass};

use super::{HANDLE_BYTES, HandleSource};
use crate::builder::{Builder, Value, emit};
use crate::module::{Id, Instruction, instructions};
use crate::push_constants::{Usage, usage};
use crate::{EntryPoint, Error, Result, Specialization};

pub(super) struct PushBlock {
    variable: Id,
    handle_member: u32,
    handle_offset: u32,
    /// Set if the variable is the kernel's own.
    retyped: Option<Retyped>,
}

struct Retyped {
    /// The instructions that replace the variable's declaration.
    declaration: Vec<u32>,
    old_type: Id,
    new_type: Id,
    member_types: Vec<Id>,
}

impl PushBlock {
    pub fn extend(
        builder: &mut Builder,
        entry: &EntryPoint<'_>,
        specialization: &[Specialization],
        free: Range<u32>,
    ) -> Result<Self> {
        let module = entry.module;
        let Some(variable) = entry.push_constant_variable()? else {
            let handle_offset = place(0, free)?;
            let variable = builder.push_constant(handle_offset);
            return Ok(Self { variable, handle_member: 0, handle_offset, retyped: None });
        };

        let (id, old_type) = (variable.operand(1)?, module.pointee(variable)?);
        let structure = module.definition(old_type)?;
        let grouped = module.all(Op::DecorationGroup).next().is_some();
        if !variable.is(Op::Variable) || !structure.is(Op::TypeStruct) || grouped {
            return Err(Error::Unsupported("declares its push constants in an unusual way".into()));
        }
        // Validators check the block as declared, and drivers use it as specialized.
        let size = module.size_of(old_type, &[])?.max(module.size_of(old_type, specialization)?);
        let handle_offset = place(size, free)?;
        let member_types = structure.operands_from(1).to_vec();
        let handle_member = member_types.len() as u32;

        let new_type = builder.id();
        let pointer = builder.id();
        let handle_type = builder.uint_type(64);
        let class = StorageClass::PushConstant as u32;
        let mut declaration = Vec::new();
        let members = [&[new_type], &member_types[..], &[handle_type]].concat();
        emit(&mut declaration, Op::TypeStruct, &members);
        emit(&mut declaration, Op::TypePointer, &[pointer, class, new_type]);
        emit(&mut declaration, Op::Variable, &[pointer, id, class]);
        for decoration in module.decorations(old_type) {
            builder.decorations.extend([decoration.0[0], new_type]);
            builder.decorations.extend(decoration.operands_from(1));
        }
        builder.place_member(new_type, handle_member, handle_offset);

        let retyped = Some(Retyped { declaration, old_type, new_type, member_types });
        Ok(Self { variable: id, handle_member, handle_offset, retyped })
    }
}

impl HandleSource for PushBlock {
    fn offset(&self) -> u32 {
        self.handle_offset
    }

    fn variable(&self) -> Id {
        self.variable
    }

    fn declaration(&self) -> Option<&[u32]> {
        self.retyped.as_ref().map(|retyped| &retyped.declaration[..])
    }

    fn load_handle(&self, builder: &mut Builder) -> Value {
        builder.load_push_constant(self.variable, self.handle_member)
    }

    /// Fixes what the variable's new type would break.
    fn copy_functions(
        &self,
        builder: &mut Builder,
        functions: &[u32],
        out: &mut Vec<u32>,
    ) -> Result<()> {
        let Some(retyped) = &self.retyped else {
            out.extend_from_slice(functions);
            return Ok(());
        };
        for instruction in instructions(functions) {
            match usage(instruction, self.variable) {
                Usage::None | Usage::Member => out.extend_from_slice(instruction.0),
                Usage::Load => retyped.load_whole(builder, instruction, out)?,
                Usage::Other => {
                    let problem = "passes on a pointer to all of its push constants";
                    return Err(Error::Unsupported(problem.into()));
                }
            }
        }
        Ok(())
    }
}

impl Retyped {
    /// Loads the new block, and builds the old one from its members.
    fn load_whole(
        &self,
        builder: &mut Builder,
        load: Instruction<'_>,
        out: &mut Vec<u32>,
    ) -> Result<()> {
        let whole = builder.id();
        emit(out, Op::Load, &[&[self.new_type, whole], load.operands_from(2)].concat());
        let mut construct = vec![self.old_type, load.operand(1)?];
        for (member, &type_id) in (0..).zip(&self.member_types) {
            let part = builder.id();
            emit(out, Op::CompositeExtract, &[type_id, part, whole, member]);
            construct.push(part);
        }
        emit(out, Op::CompositeConstruct, &construct);
        Ok(())
    }
}

/// The first aligned offset in `free` that is past the kernel's own `size` bytes.
fn place(size: u32, free: Range<u32>) -> Result<u32> {
    let used = size.max(free.start);
    let offset = used.checked_next_multiple_of(HANDLE_BYTES);
    let fits = |offset: &u32| free.end.saturating_sub(*offset) >= HANDLE_BYTES;
    offset.filter(fits).ok_or(Error::NoRoom { used, limit: free.end })
}
