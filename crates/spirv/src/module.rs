//! Splits a module into instructions, and finds them again.

use std::iter;

use foldhash::HashMap;
use spirv::{Decoration, Op};

use crate::{Error, Result};

pub(crate) type Id = u32;

pub(crate) const HEADER_WORDS: usize = 5;

/// Far more ids than any driver takes, and few enough that a pass can add its own.
const MAX_PARSED_BOUND: u32 = 1 << 30;

/// One instruction, its first word included.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Instruction<'a>(pub &'a [u32]);

impl<'a> Instruction<'a> {
    /// `None` for an instruction newer than this crate.
    pub fn op(self) -> Option<Op> {
        Op::from_u32(self.0[0] & 0xffff)
    }

    pub fn is(self, op: Op) -> bool {
        self.0[0] & 0xffff == op as u32
    }

    pub fn operands(self) -> &'a [u32] {
        &self.0[1..]
    }

    /// The operands from `index` on; none if there are fewer.
    pub fn operands_from(self, index: usize) -> &'a [u32] {
        self.operands().get(index..).unwrap_or_default()
    }

    pub fn operand(self, index: usize) -> Result<u32> {
        self.operands().get(index).copied().ok_or_else(|| {
            Error::Malformed(format!(
                "an instruction of opcode {} is too short",
                self.0[0] & 0xffff
            ))
        })
    }

    pub fn has(self, index: usize, value: u32) -> bool {
        self.operands().get(index) == Some(&value)
    }

    /// The string that begins at operand `index`, without its terminator.
    pub fn string(self, index: usize) -> Vec<u8> {
        let bytes = self.operands_from(index).iter().flat_map(|word| word.to_le_bytes());
        bytes.take_while(|&byte| byte != 0).collect()
    }

    /// Whether it is known to belong to a section before that of the types.
    pub fn precedes_types(self) -> bool {
        match self.op() {
            Some(Op::Line | Op::NoLine) | None => false,
            Some(
                Op::Extension
                | Op::ExtInstImport
                | Op::MemoryModel
                | Op::EntryPoint
                | Op::ExecutionMode
                | Op::ExecutionModeId,
            ) => true,
            Some(op) => op.is_debug() || op.is_annotation(),
        }
    }

    /// The id that a global instruction defines, for the kinds that this crate looks up.
    pub fn result(self) -> Option<Id> {
        let index = match self.op()? {
            Op::TypeForwardPointer => return None,
            Op::String => 0,
            Op::Variable | Op::UntypedVariableKHR => 1,
            op if op.is_type() => 0,
            op if op.is_constant() => 1,
            _ => return None,
        };
        self.operands().get(index).copied()
    }
}

/// The instructions of `words`, up to the first whose length is impossible.
pub(crate) fn instructions(mut words: &[u32]) -> impl Iterator<Item = Instruction<'_>> {
    iter::from_fn(move || {
        let length = (words.first()? >> 16) as usize;
        let (instruction, rest) = words.split_at_checked(length).filter(|_| length > 0)?;
        words = rest;
        Some(Instruction(instruction))
    })
}

/// A module whose instructions all have possible lengths. Nothing else about it is checked.
pub struct Module<'a> {
    pub(crate) header: &'a [u32; HEADER_WORDS],
    /// Everything before the first function.
    pub(crate) globals: Vec<Instruction<'a>>,
    pub(crate) functions: &'a [u32],
    definitions: HashMap<Id, Instruction<'a>>,
    decorations: HashMap<Id, Vec<Instruction<'a>>>,
}

impl<'a> Module<'a> {
    /// Reads a module in the host's byte order, which is how Vulkan takes it.
    pub fn parse(words: &'a [u32]) -> Result<Self> {
        let (header, body) = words
            .split_first_chunk()
            .filter(|(header, _)| header[0] == spirv::MAGIC_NUMBER)
            .ok_or_else(|| Error::Malformed("it does not begin with a header".into()))?;
        let bound = header[3];
        if bound > MAX_PARSED_BOUND {
            return Err(Error::Malformed(format!(
                "its bound, {bound}, is over {MAX_PARSED_BOUND}"
            )));
        }
        let whole: usize = instructions(body).map(|instruction| instruction.0.len()).sum();
        if whole < body.len() {
            let at = HEADER_WORDS + whole;
            return Err(Error::Malformed(format!("the instruction at word {at} has a bad length")));
        }

        let globals: Vec<_> = instructions(body).take_while(|i| !i.is(Op::Function)).collect();
        let mut definitions = HashMap::default();
        let mut decorations = HashMap::<_, Vec<_>>::default();
        for &instruction in &globals {
            if let Some(id) = instruction.result() {
                definitions.insert(id, instruction);
            } else if instruction.op().is_some_and(|op| op.is_annotation()) {
                decorations.entry(instruction.operand(0)?).or_default().push(instruction);
            }
        }
        let functions = &body[globals.iter().map(|instruction| instruction.0.len()).sum()..];
        Ok(Self { header, globals, functions, definitions, decorations })
    }

    /// Major and minor.
    pub fn version(&self) -> (u8, u8) {
        let [_, minor, major, _] = self.header[1].to_le_bytes();
        (major, minor)
    }

    /// Cuts the globals after the last instruction that is known to precede the types.
    pub(crate) fn split_globals(&self) -> (&[Instruction<'a>], &[Instruction<'a>]) {
        let last = self.globals.iter().rposition(|instruction| instruction.precedes_types());
        self.globals.split_at(last.map_or(0, |at| at + 1))
    }

    /// The global instructions of one kind.
    pub(crate) fn all(&self, op: Op) -> impl Iterator<Item = Instruction<'a>> {
        self.globals.iter().copied().filter(move |instruction| instruction.is(op))
    }

    /// The ids under which it imports the instruction sets whose names begin with `prefix`.
    pub(crate) fn instruction_sets(&self, prefix: &[u8]) -> Vec<Id> {
        let imports = self.all(Op::ExtInstImport).filter(|it| it.string(1).starts_with(prefix));
        imports.filter_map(|import| import.operand(0).ok()).collect()
    }

    /// The type, constant, global variable or string with this id.
    pub(crate) fn definition(&self, id: Id) -> Result<Instruction<'a>> {
        let definition = self.definitions.get(&id).copied();
        definition.ok_or_else(|| Error::Unsupported(format!("defines %{id} in an unknown way")))
    }

    /// Every instruction that decorates `id` or its members.
    pub(crate) fn decorations(&self, id: Id) -> &[Instruction<'a>] {
        self.decorations.get(&id).map_or(&[], Vec::as_slice)
    }

    /// The first literal of one of `id`'s decorations.
    pub(crate) fn decoration(&self, id: Id, decoration: Decoration) -> Option<u32> {
        self.decorations(id).iter().find_map(|instruction| match *instruction.operands() {
            [_, kind, value, ..] if instruction.is(Op::Decorate) && kind == decoration as u32 => {
                Some(value)
            }
            _ => None,
        })
    }

    pub(crate) fn is_decorated(&self, id: Id, decoration: Decoration) -> bool {
        self.decorations(id).iter().any(|it| it.is(Op::Decorate) && it.has(1, decoration as u32))
    }

    /// The literals of a decoration on one member of a structure.
    pub(crate) fn member_decoration(
        &self,
        structure: Id,
        member: u32,
        decoration: Decoration,
    ) -> Option<&'a [u32]> {
        let found = self.decorations(structure).iter().find(|instruction| {
            instruction.is(Op::MemberDecorate)
                && instruction.has(1, member)
                && instruction.has(2, decoration as u32)
        });
        found.map(|instruction| instruction.operands_from(3))
    }

    /// The type that a variable holds, or that an access chain leads to.
    pub(crate) fn pointee(&self, variable: Instruction<'_>) -> Result<Id> {
        self.definition(variable.operand(0)?)?.operand(2)
    }

    /// What `OpName` calls `id`, unless that is empty.
    pub(crate) fn name(&self, id: Id) -> Option<Vec<u8>> {
        let name = self.all(Op::Name).find(|name| name.has(0, id))?.string(1);
        (!name.is_empty()).then_some(name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bound_that_leaves_no_ids_for_a_pass_is_refused() {
        let header = |bound| [spirv::MAGIC_NUMBER, 0x1_0000, 0, bound, 0];
        assert!(Module::parse(&header(1)).is_ok());
        let error = Module::parse(&header(u32::MAX)).err().unwrap().to_string();
        assert!(error.contains("its bound, 4294967295, is over"), "{error}");
    }
}
