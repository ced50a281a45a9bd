//! Compute entry points and what can be read from them.

use foldhash::{HashMap, HashSet};
use spirv::{BuiltIn, Decoration, ExecutionMode, ExecutionModel, Op};

use crate::constant::{Evaluator, Specialization};
use crate::module::{Id, Instruction, Module, instructions};
use crate::{Error, Result};

/// A compute entry point of a [`Module`].
pub struct EntryPoint<'a> {
    pub(crate) module: &'a Module<'a>,
    pub(crate) function: Id,
    pub(crate) interface: &'a [Id],
    name: Vec<u8>,
}

impl<'a> Module<'a> {
    /// The compute entry points, in the module's order.
    pub fn entry_points(&'a self) -> impl Iterator<Item = EntryPoint<'a>> {
        let compute =
            self.all(Op::EntryPoint).filter(|i| i.has(0, ExecutionModel::GLCompute as u32));
        compute.filter_map(|declaration| {
            let name = declaration.string(2);
            Some(EntryPoint {
                module: self,
                function: declaration.operand(1).ok()?,
                interface: declaration.operands_from(2 + name.len() / 4 + 1),
                name,
            })
        })
    }

    /// The compute entry point with this name.
    pub fn entry_point(&'a self, name: &[u8]) -> Result<EntryPoint<'a>> {
        let found = self.entry_points().find(|entry| entry.name == name);
        found.ok_or_else(|| Error::NoEntryPoint(String::from_utf8_lossy(name).into_owned()))
    }
}

impl<'a> EntryPoint<'a> {
    /// Its name, which need not be UTF-8.
    pub fn name(&self) -> &[u8] {
        &self.name
    }

    /// Invocations in a workgroup, unless that depends on an expression which is not understood.
    pub fn workgroup_size(&self, specialization: &[Specialization]) -> Option<[u32; 3]> {
        let mut evaluator = Evaluator::new(self.module, specialization);
        match self.workgroup_size_constants() {
            Some(&[x, y, z]) => {
                Some([evaluator.value(x)?, evaluator.value(y)?, evaluator.value(z)?])
            }
            Some(_) => None,
            None => self.execution_mode(ExecutionMode::LocalSize)?.try_into().ok(),
        }
    }

    /// The constants that give the workgroup's size, unless literals do.
    pub(crate) fn workgroup_size_constants(&self) -> Option<&'a [Id]> {
        // A constant with this decoration overrides the execution modes.
        let built_in = self.built_ins(BuiltIn::WorkgroupSize).find(|i| !i.is(Op::Variable));
        let parts = built_in.map(|constant| constant.operands_from(2));
        parts.or_else(|| self.execution_mode(ExecutionMode::LocalSizeId))
    }

    /// The variables and constants of the whole module that stand for a built-in.
    pub(crate) fn built_ins(&self, built_in: BuiltIn) -> impl Iterator<Item = Instruction<'a>> {
        let decorations = self.module.all(Op::Decorate).filter(move |decoration| {
            decoration.has(1, Decoration::BuiltIn as u32) && decoration.has(2, built_in as u32)
        });
        decorations.filter_map(|decoration| self.module.definition(decoration.0[1]).ok())
    }

    fn execution_mode(&self, mode: ExecutionMode) -> Option<&'a [u32]> {
        let found = self.module.globals.iter().find(|instruction| {
            (instruction.is(Op::ExecutionMode) || instruction.is(Op::ExecutionModeId))
                && instruction.has(0, self.function)
                && instruction.has(1, mode as u32)
        });
        found.map(|instruction| instruction.operands_from(2))
    }

    /// The code of the entry point's function, and of all that it may call.
    pub(crate) fn reachable_functions(&self) -> Result<Vec<&'a [u32]>> {
        let code = self.module.functions;
        let mut functions = HashMap::default();
        let (mut at, mut open) = (0, None);
        for instruction in instructions(code) {
            if instruction.is(Op::Function) {
                open = Some((instruction.operand(1)?, at));
            }
            at += instruction.0.len();
            if instruction.is(Op::FunctionEnd)
                && let Some((id, start)) = open.take()
            {
                functions.insert(id, &code[start..at]);
            }
        }

        let mut reached = Vec::new();
        let mut seen = HashSet::from_iter([self.function]);
        let mut pending = vec![self.function];
        while let Some(id) = pending.pop() {
            let missing = || Error::Malformed(format!("function %{id} is not defined"));
            let function = *functions.get(&id).ok_or_else(missing)?;
            for instruction in instructions(function) {
                let callees = callees(instruction).iter();
                pending
                    .extend(callees.filter(|id| functions.contains_key(id) && seen.insert(**id)));
            }
            reached.push(function);
        }
        Ok(reached)
    }
}

/// The operands of an instruction that may name a function.
pub(crate) fn callees(instruction: Instruction<'_>) -> &[u32] {
    match instruction.op() {
        Some(Op::FunctionCall) => instruction.operands().get(2..3).unwrap_or_default(),
        // These take callbacks, and so may an instruction that is not known.
        None
        | Some(
            Op::CooperativeMatrixLoadTensorNV
            | Op::CooperativeMatrixPerElementOpNV
            | Op::CooperativeMatrixReduceNV,
        ) => instruction.operands(),
        _ => &[],
    }
}
