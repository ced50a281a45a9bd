//! What a host must know to run an entry point. Only what the entry point uses is reported.

mod bindings;
mod block;
mod constants;
mod pointers;
mod types;
mod workgroup;

pub use bindings::{Binding, BindingKind, ImageType, ImageUsage};
pub use block::{Address, Block, Member};
pub use constants::SpecConstant;
use foldhash::{HashMap, HashSet};
pub use pointers::{PointerTypes, TypeId};
use spirv::{Capability, Op, StorageClass};
pub(crate) use types::Types;
pub use types::{Number, NumberKind};
pub use workgroup::SharedArray;

use crate::module::{Id, Instruction, Module, instructions};
use crate::{EntryPoint, Error, Result, Specialization};

/// An entry point's interface, under one specialization.
#[derive(Clone, Debug, PartialEq)]
pub struct Reflection {
    /// Its bindings, sorted by set and binding.
    pub bindings: Vec<Binding>,
    /// Its push constants.
    pub block: Block,
    /// Invocations in a workgroup.
    pub workgroup_size: [u32; 3],
    /// A workgroup's shared memory, laid out as storage buffers are.
    pub shared_bytes: u64,
}

/// What can be set in an entry point.
#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    /// The specialization constants of the whole module, sorted by id.
    pub constants: Vec<SpecConstant>,
    /// For each axis of the workgroup, the id of the constant that is its size.
    pub workgroup_size: [Option<u32>; 3],
    /// The shared arrays whose length is a constant.
    pub shared_arrays: Vec<SharedArray>,
}

impl Module<'_> {
    /// The extensions of SPIR-V that it declares.
    pub fn extensions(&self) -> impl Iterator<Item = Vec<u8>> {
        self.all(Op::Extension).map(|extension| extension.string(0))
    }

    /// Whether it has a type for images or texel buffers.
    pub fn has_image_types(&self) -> bool {
        self.all(Op::TypeImage).next().is_some()
    }

    /// The capabilities that it declares, less those that are newer than this crate.
    pub fn capabilities(&self) -> impl Iterator<Item = Capability> {
        self.all(Op::Capability).filter_map(|it| Capability::from_u32(it.operand(0).ok()?))
    }
}

impl<'a> EntryPoint<'a> {
    /// What a specialization can set.
    pub fn settings(&self) -> Result<Settings> {
        let reflector = Reflector::new(self, &[])?;
        Ok(Settings {
            constants: reflector.spec_constants()?,
            workgroup_size: reflector.workgroup_size_ids(),
            shared_arrays: reflector.shared_arrays()?,
        })
    }

    /// The members of its push-constant block, in order.
    pub fn push_constant_members(&self) -> Result<Vec<Member>> {
        Reflector::new(self, &[])?.members()
    }

    /// The name and offset of each push constant that is one 32-bit integer.
    pub fn integer_constants(&self) -> Vec<(String, usize)> {
        let is_integer = |number: Number| {
            number.bits == 32 && matches!(number.kind, NumberKind::Signed | NumberKind::Unsigned)
        };
        let members = self.push_constant_members().unwrap_or_default().into_iter();
        let integers = members.filter(|it| {
            !it.name.is_empty()
                && it.bytes.end - it.bytes.start == 4
                && it.element.is_some_and(is_integer)
        });
        integers.map(|member| (member.name, member.bytes.start as usize)).collect()
    }

    /// Where its types say that addresses are.
    pub fn pointer_types(&self, specialization: &[Specialization]) -> Result<PointerTypes> {
        Ok(Reflector::new(self, specialization)?.pointer_types())
    }

    /// Its interface.
    pub fn reflect(&self, specialization: &[Specialization]) -> Result<Reflection> {
        let reflector = Reflector::new(self, specialization)?;
        let unknown =
            || Error::Unsupported("has a workgroup size that cannot be worked out".into());
        Ok(Reflection {
            bindings: reflector.bindings()?,
            block: reflector.block()?,
            workgroup_size: self.workgroup_size(specialization).ok_or_else(unknown)?,
            shared_bytes: reflector.shared_bytes()?,
        })
    }
}

/// A global variable that the entry point uses.
#[derive(Clone, Copy)]
struct Variable {
    id: Id,
    class: StorageClass,
    /// The type that it holds.
    pointee: Id,
}

struct Reflector<'a> {
    entry: &'a EntryPoint<'a>,
    module: &'a Module<'a>,
    types: Types<'a>,
    functions: Vec<&'a [u32]>,
    variables: Vec<Variable>,
    /// Debug names, by id and, for a structure's member, by its index.
    names: HashMap<(Id, Option<u32>), Instruction<'a>>,
}

impl<'a> Reflector<'a> {
    fn new(entry: &'a EntryPoint<'a>, specialization: &'a [Specialization]) -> Result<Self> {
        let module = entry.module;
        module.check()?;
        if module.all(Op::DecorationGroup).next().is_some() {
            return Err(Error::Unsupported("uses decoration groups".into()));
        }
        let functions = entry.reachable_functions()?;
        let names = module.globals.iter().filter_map(|&name| match (name.op()?, name.operands()) {
            (Op::Name, &[id, ..]) => Some(((id, None), name)),
            (Op::MemberName, &[id, member, ..]) => Some(((id, Some(member)), name)),
            _ => None,
        });
        Ok(Self {
            entry,
            module,
            types: Types::new(module, specialization),
            variables: used_variables(module, &functions)?,
            functions,
            names: names.collect(),
        })
    }

    fn variables_in(&self, class: StorageClass) -> impl Iterator<Item = Variable> {
        self.variables.iter().copied().filter(move |variable| variable.class == class)
    }

    fn name(&self, id: Id, member: Option<u32>) -> Option<String> {
        let text = self.names.get(&(id, member))?.string(1 + usize::from(member.is_some()));
        (!text.is_empty()).then(|| String::from_utf8_lossy(&text).into_owned())
    }
}

fn used_variables(module: &Module<'_>, functions: &[&[u32]]) -> Result<Vec<Variable>> {
    let code = functions.iter().flat_map(|function| instructions(function));
    let used: HashSet<Id> = code.flat_map(Instruction::possible_pointers).copied().collect();
    let is_used =
        |variable: &Instruction<'_>| variable.operand(1).is_ok_and(|id| used.contains(&id));
    if module.all(Op::UntypedVariableKHR).any(|variable| is_used(&variable)) {
        return Err(Error::Unsupported("uses untyped variables".into()));
    }
    let describe = |variable: Instruction<'_>| {
        let (id, class) = (variable.operand(1)?, variable.operand(2)?);
        let unknown = || Error::Unsupported(format!("has a variable of storage class {class}"));
        let class = StorageClass::from_u32(class).ok_or_else(unknown)?;
        Ok(Variable { id, class, pointee: module.pointee(variable)? })
    };
    module.all(Op::Variable).filter(is_used).map(describe).collect()
}
