//! Traces each pointer back to where it came from.

use std::ops::Range;

use foldhash::HashMap;
use spirv::{Decoration, Dim, Op, StorageClass};

use super::Target;
use super::layout::{Elements, LaidOutType, Layouts};
use crate::builder::Value;
use crate::module::{Id, Instruction, Module, instructions};
use crate::reflect::{Binding, NumberKind, Types};
use crate::{Error, Result};

/// A longer chain is not traced, so that a malformed module cannot make paths grow without end.
const MAX_STEPS: usize = 32;
const MAX_NAME_BYTES: usize = 128;

/// One index of an access chain.
#[derive(Clone)]
pub(crate) struct Step {
    /// The index is the sum of these terms. There are several after `OpPtrAccessChain`.
    pub terms: Vec<Value>,
    /// The index, if it is a constant that is in bounds.
    pub constant: Option<u32>,
    pub kind: StepKind,
    /// What the user calls the thing that is indexed.
    pub name: String,
}

#[derive(Clone, Copy)]
pub(crate) enum StepKind {
    Member { offset: u32 },
    Element { stride: u32, length: Option<u32> },
    Descriptor { length: u32 },
}

impl Step {
    /// What it adds to the byte offset whatever the invocation.
    pub fn fixed_bytes(&self) -> u64 {
        match (self.kind, self.constant) {
            (StepKind::Member { offset }, _) => offset.into(),
            (StepKind::Element { stride, .. }, Some(index)) => u64::from(stride) * u64::from(index),
            _ => 0,
        }
    }
}

/// The chain of indices that leads from a variable or an address to a pointer.
#[derive(Clone)]
pub(crate) struct Path {
    pub target: Target,
    pub root: Value,
    pub steps: Vec<Step>,
    /// The type that it points to, or `None` if the chain could not be followed.
    pub pointee: Option<LaidOutType>,
    pub name: String,
    /// Whether the root is an address from the push constants, which names the intended memory.
    pub is_argument: bool,
}

impl Path {
    pub fn is_dynamic(&self) -> bool {
        self.steps.iter().any(|step| step.constant.is_none())
    }

    /// Its byte offset when every dynamic index is 0.
    pub fn fixed_bytes(&self) -> u64 {
        self.steps.iter().map(Step::fixed_bytes).fold(0, u64::saturating_add)
    }
}

pub(crate) struct Tracer<'a> {
    pub layouts: Layouts<'a>,
    pub descriptor_count: usize,
    module: &'a Module<'a>,
    /// The descriptors of each binding, by set and binding.
    descriptors: HashMap<(u32, u32), Range<usize>>,
    /// Debug names, by id and, for a structure's member, by its index.
    names: HashMap<(Id, Option<u32>), String>,
    value_types: HashMap<Id, Id>,
    /// The paths of derived pointers, and of texel buffers and images that have been loaded.
    paths: HashMap<Id, Path>,
}

impl<'a> Tracer<'a> {
    pub fn new(
        module: &'a Module<'a>,
        types: Types<'a>,
        bindings: &[Binding],
        functions: &[&'a [u32]],
    ) -> Result<Self> {
        let mut descriptors = HashMap::default();
        let mut descriptor_count = 0;
        for binding in bindings {
            let end = descriptor_count + binding.length.unwrap_or(1) as usize;
            if end > super::record::MAX_VIEWS {
                return Err(Error::Unsupported("has too many descriptors to check".into()));
            }
            descriptors.insert((binding.set, binding.binding), descriptor_count..end);
            descriptor_count = end;
        }

        let code = || functions.iter().flat_map(|function| instructions(function));
        let is_type = |id| module.definition(id).is_ok_and(|it| it.op().is_some_and(Op::is_type));
        let values = module.globals.iter().copied().filter(|it| !it.precedes_types());
        let values = values.filter(|it| !it.op().is_some_and(Op::is_type)).chain(code());
        let value_types = values.filter_map(|instruction| match *instruction.operands() {
            [type_id, id, ..] if is_type(type_id) => Some((id, type_id)),
            _ => None,
        });
        let mut tracer = Self {
            layouts: Layouts { module, types },
            descriptor_count,
            module,
            descriptors,
            names: module.globals.iter().copied().filter_map(name).collect(),
            value_types: value_types.collect(),
            paths: HashMap::default(),
        };
        for instruction in code() {
            if let Some(path) = tracer.derive(instruction) {
                tracer.paths.insert(instruction.0[2], path);
            }
        }
        Ok(tracer)
    }

    pub fn value(&self, id: Id) -> Option<Value> {
        Some(Value { id, type_id: *self.value_types.get(&id)? })
    }

    /// `id`, if it is one integer.
    pub fn integer(&self, id: Id) -> Option<Value> {
        let value = self.value(id)?;
        self.layouts.number(value.type_id)?;
        self.module.definition(value.type_id).ok()?.is(Op::TypeInt).then_some(value)
    }

    /// An integer's width, and whether its type has a sign.
    pub fn integer_format(&self, value: Value) -> (u32, bool) {
        let number = self.layouts.number(value.type_id);
        number.map_or((32, false), |it| (it.bits, it.kind == NumberKind::Signed))
    }

    pub fn constant(&self, id: Id) -> Option<u32> {
        let is_narrow = self.integer_format(self.integer(id)?).0 == 32;
        match *self.module.definition(id).ok()?.operands() {
            _ if is_narrow => self.layouts.types.length(id),
            [_, _, low, 0] if !self.module.is_decorated(id, Decoration::SpecId) => Some(low),
            _ => None,
        }
    }

    pub fn storage_class(&self, pointer: Id) -> Option<StorageClass> {
        let definition = self.module.definition(self.value(pointer)?.type_id).ok()?;
        let is_pointer = definition.is(Op::TypePointer) || definition.is(Op::TypeUntypedPointerKHR);
        StorageClass::from_u32(definition.operand(1).ok().filter(|_| is_pointer)?)
    }

    /// The size of the shared variable at which a path begins, if that is known.
    pub fn shared_bytes(&self, path: &Path) -> Option<u32> {
        let variable = self.module.definition(path.root.id).ok()?;
        self.layouts.standard_bytes(self.module.pointee(variable).ok()?)
    }

    /// The path of a pointer. Returns `None` for any other value, and for a pointer to a built-in.
    pub fn path(&self, id: Id) -> Option<Path> {
        self.paths.get(&id).cloned().or_else(|| self.root(id))
    }

    fn root(&self, id: Id) -> Option<Path> {
        use StorageClass::*;
        let target = match self.storage_class(id)? {
            Input | Output => return None,
            Function | Private | PushConstant => Target::Local,
            Workgroup => Target::Shared,
            PhysicalStorageBuffer => Target::Address,
            _ => self.descriptors_of(id).map_or(Target::Unknown, Target::Descriptors),
        };
        let root = self.value(id)?;
        let is_explicit = matches!(target, Target::Address | Target::Descriptors(_));
        let pointee = self.module.definition(root.type_id).ok()?.operand(2).ok();
        let pointee = pointee.filter(|_| target != Target::Unknown);
        Some(Path {
            pointee: pointee.map(|type_id| LaidOutType::new(type_id, is_explicit)),
            target,
            root,
            steps: Vec::new(),
            name: self.names.get(&(id, None)).cloned().unwrap_or_default(),
            is_argument: false,
        })
    }

    fn descriptors_of(&self, variable: Id) -> Option<Range<usize>> {
        let set = self.module.decoration(variable, Decoration::DescriptorSet).unwrap_or(0);
        let binding = self.module.decoration(variable, Decoration::Binding)?;
        self.descriptors.get(&(set, binding)).cloned()
    }

    /// The path of an instruction's result, if that continues another.
    fn derive(&self, instruction: Instruction<'_>) -> Option<Path> {
        let &[_, id, base, ref indices @ ..] = instruction.operands() else { return None };
        match instruction.op()? {
            Op::CopyObject | Op::Image | Op::SampledImage | Op::ImageTexelPointer => {
                self.path(base)
            }
            Op::Load if self.storage_class(base)? == StorageClass::UniformConstant => {
                self.path(base)
            }
            Op::Load if self.storage_class(base)? == StorageClass::PushConstant => {
                Some(Path { name: self.path(base)?.name, is_argument: true, ..self.root(id)? })
            }
            Op::AccessChain | Op::InBoundsAccessChain => {
                Some(self.follow(self.path(base)?, indices))
            }
            Op::PtrAccessChain | Op::InBoundsPtrAccessChain => {
                // A device address needs no history: the result is a root of its own.
                let mut path = self.path(base).filter(|path| path.target != Target::Address)?;
                let (&element, indices) = indices.split_first()?;
                if self.move_along_array(&mut path, element).is_none() {
                    path.pointee = None;
                }
                Some(self.follow(path, indices))
            }
            _ => None,
        }
        .map(|path| self.with_texel_index(path, instruction))
    }

    /// Keeps the coordinate of `OpImageTexelPointer`. Its stride is filled in at the site.
    fn with_texel_index(&self, mut path: Path, instruction: Instruction<'_>) -> Path {
        if instruction.is(Op::ImageTexelPointer) && self.is_image(instruction.0[3]) {
            path.pointee = None;
        } else if instruction.is(Op::ImageTexelPointer) {
            self.index_texel(&mut path, instruction.operand(3).unwrap_or(0));
        }
        path
    }

    /// Adds a texel's coordinate, with a stride of 0.
    pub fn index_texel(&self, path: &mut Path, coordinate: Id) {
        // The descriptor is loaded before the access, where no check would guard it.
        let is_followed = !path.is_dynamic() && path.steps.len() < MAX_STEPS;
        match self.integer(coordinate) {
            Some(index) if is_followed => path.steps.push(Step {
                terms: vec![index],
                constant: None,
                kind: StepKind::Element { stride: 0, length: None },
                name: path.name.clone(),
            }),
            _ => path.pointee = None,
        }
    }

    /// Whether a value is an image, or points to one, and is no texel buffer.
    pub fn is_image(&self, id: Id) -> bool {
        let inner = |type_id: Id, op: Op| {
            let outer = self.module.definition(type_id).ok().filter(|it| it.is(op));
            outer.and_then(|it| it.operands().last().copied()).unwrap_or(type_id)
        };
        let Some(value) = self.value(id) else { return false };
        let image = self
            .module
            .definition(inner(inner(value.type_id, Op::TypePointer), Op::TypeSampledImage));
        image.is_ok_and(|it| it.is(Op::TypeImage) && !it.has(2, Dim::DimBuffer as u32))
    }

    /// Adds `element` to the last index.
    fn move_along_array(&self, path: &mut Path, element: Id) -> Option<()> {
        if self.constant(element) == Some(0) {
            return Some(());
        }
        let step = path.steps.last_mut()?;
        step.terms.push(self.integer(element)?);
        step.constant = None;
        let are_narrow = step.terms.iter().all(|&term| self.integer_format(term).0 == 32);
        let is_array = matches!(step.kind, StepKind::Element { .. });
        (is_array && are_narrow && step.terms.len() <= MAX_STEPS).then_some(())
    }

    fn follow(&self, mut path: Path, indices: &[Id]) -> Path {
        for &index in indices {
            path.pointee = self.step(&mut path, index);
        }
        path
    }

    /// Adds one index, and returns what it leads to.
    fn step(&self, path: &mut Path, index: Id) -> Option<LaidOutType> {
        let whole = path.pointee.filter(|_| path.steps.len() < MAX_STEPS)?;
        let definition = self.module.definition(whole.type_id).ok()?;
        let terms = vec![self.integer(index)?];
        let constant = self.constant(index);
        let name = path.name.clone();
        if definition.is(Op::TypeStruct) {
            let (offset, member) = self.layouts.member(whole, constant?)?;
            path.steps.push(Step { terms, constant, kind: StepKind::Member { offset }, name });
            if let Some(member_name) = self.names.get(&(whole.type_id, constant)) {
                let dot = if path.name.is_empty() { "" } else { "." };
                path.name = format!("{}{dot}{member_name}", path.name);
            }
            return Some(member);
        }

        let (kind, least_length, element) = match &path.target {
            Target::Descriptors(range) if path.steps.is_empty() => {
                let length = self.layouts.types.length(definition.operand(2).ok()?)?;
                let length = length.min(range.len() as u32);
                let block = LaidOutType::new(definition.operand(1).ok()?, true);
                (StepKind::Descriptor { length }, length, block)
            }
            _ => {
                let Elements { element, stride, length } = self.layouts.elements(whole)?;
                (StepKind::Element { stride, length }, length.unwrap_or(1), element)
            }
        };
        let constant = constant.filter(|&index| index < least_length);
        path.steps.push(Step { terms, constant, kind, name });
        if !path.name.is_empty() {
            path.name += &constant.map_or("[]".into(), |index| format!("[{index}]"));
        }
        Some(element)
    }
}

/// The name that an instruction gives. HLSL's compilers make up some that begin with `@`.
fn name(instruction: Instruction<'_>) -> Option<((Id, Option<u32>), String)> {
    let (key, mut text) = match (instruction.op()?, instruction.operands()) {
        (Op::Name, &[id, ..]) => ((id, None), instruction.string(1)),
        (Op::MemberName, &[id, member, ..]) => ((id, Some(member)), instruction.string(2)),
        _ => return None,
    };
    text.truncate(MAX_NAME_BYTES);
    (*text.first()? != b'@').then(|| (key, String::from_utf8_lossy(&text).into_owned()))
}
