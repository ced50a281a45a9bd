//! Catches the damage that would mislead reflection or a pass. It is not a validator.

use foldhash::HashSet;
use spirv::{AddressingModel, MemoryModel, Op};

use crate::module::{Id, Module, instructions};
use crate::{Error, Result};

const NEWEST_KNOWN_VERSION: (u8, u8) = (1, 6);

/// SPIR-V's own limit.
const MAX_BOUND: Id = 0x3f_ffff;

impl Module<'_> {
    /// Checks the header, the memory model, the ids that are defined and the ends of functions.
    pub fn check(&self) -> Result<()> {
        self.memory_model()?;
        self.check_ids()?;
        self.check_functions()
    }

    /// Refuses a module whose rules may differ from those that this crate assumes.
    pub(crate) fn memory_model(&self) -> Result<MemoryModel> {
        let version @ (major, minor) = self.version();
        if version > NEWEST_KNOWN_VERSION {
            let problem = format!("is of version {major}.{minor}, which is too new");
            return Err(Error::Unsupported(problem));
        }
        let declaration = self.all(Op::MemoryModel).next();
        let declaration =
            declaration.ok_or_else(|| Error::Malformed("it has no memory model".into()))?;
        let (addressing, memory) = (declaration.operand(0)?, declaration.operand(1)?);
        match (AddressingModel::from_u32(addressing), MemoryModel::from_u32(memory)) {
            (
                Some(AddressingModel::Logical | AddressingModel::PhysicalStorageBuffer64),
                Some(model @ (MemoryModel::Simple | MemoryModel::GLSL450 | MemoryModel::Vulkan)),
            ) => Ok(model),
            _ => Err(Error::Unsupported(format!(
                "has addressing model {addressing} with memory model {memory}"
            ))),
        }
    }

    fn check_ids(&self) -> Result<()> {
        let bound = self.header[3];
        if bound > MAX_BOUND {
            return Err(Error::Malformed(format!("its bound, {bound}, is over {MAX_BOUND}")));
        }
        let (mut types, mut defined) = (HashSet::default(), HashSet::default());
        for instruction in self.globals.iter().copied().chain(instructions(self.functions)) {
            // An instruction whose first operand is a type has its result second, even if it is
            // unknown.
            let result = match (instruction.op(), instruction.operands()) {
                (Some(Op::Label), &[id]) => Some(id),
                (Some(Op::TypeForwardPointer), _) => None,
                (Some(op), &[id, ..]) if op.is_type() => {
                    types.insert(id);
                    Some(id)
                }
                _ if instruction.precedes_types() => instruction.result(),
                (_, &[type_id, id, ..]) if types.contains(&type_id) => Some(id),
                _ => instruction.result(),
            };
            let mut ids = result.into_iter().chain(instruction.accessed_pointer());
            if let Some(id) = ids.find(|id| !(1..bound).contains(id)) {
                return Err(Error::Malformed(format!("%{id} is outside its bound, {bound}")));
            }
            if let Some(id) = result.filter(|&id| !defined.insert(id)) {
                return Err(Error::Malformed(format!("%{id} is defined twice")));
            }
        }
        Ok(())
    }

    fn check_functions(&self) -> Result<()> {
        let unended = |id| Error::Malformed(format!("function %{id} has no end"));
        let mut open = None;
        let mut defined = HashSet::default();
        let mut called = Vec::new();
        for instruction in instructions(self.functions) {
            match instruction.op() {
                Some(Op::Function) => {
                    if let Some(outer) = open.replace(instruction.operand(1)?) {
                        return Err(unended(outer));
                    }
                }
                Some(Op::FunctionEnd) => defined.extend(open.take()),
                Some(Op::FunctionCall) => called.push(instruction.operand(2)?),
                _ => {}
            }
        }
        match (open, called.iter().find(|id| !defined.contains(*id))) {
            (Some(id), _) => Err(unended(id)),
            (_, Some(id)) => Err(Error::Malformed(format!("function %{id} is not defined"))),
            _ => Ok(()),
        }
    }
}
