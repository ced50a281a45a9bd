//! Where the types of a kernel's memory say that addresses are.

use foldhash::HashMap;
use spirv::{Decoration, Op, StorageClass};

use super::Reflector;
use crate::module::Id;

/// A type of the module.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TypeId(Id);

/// The types that hold addresses, and where the entry point takes them.
#[derive(Debug, Default)]
pub struct PointerTypes {
    /// The type of its push constants.
    pub block: Option<TypeId>,
    /// The type of each binding, by set and number.
    pub bindings: Vec<((u32, u32), TypeId)>,
    layouts: HashMap<TypeId, Layout>,
}

#[derive(Debug)]
enum Layout {
    Pointer { to: Option<TypeId> },
    Members(Vec<(u64, TypeId)>),
    Array { element: TypeId, stride: u64, length: u64 },
}

impl PointerTypes {
    /// The offset of each address in a value of which `bytes` exist, with the type that it points
    /// to. Each part that is looked at takes one from `budget`, and at 0 the search ends.
    pub fn addresses(
        &self,
        value: TypeId,
        bytes: u64,
        budget: &mut u64,
    ) -> Vec<(u64, Option<TypeId>)> {
        let mut found = Vec::new();
        let mut pending = vec![(0, value)];
        while let Some((offset, part)) = pending.pop() {
            let room = bytes.saturating_sub(offset);
            let before = pending.len();
            match self.layouts.get(&part).filter(|_| room >= 8 && *budget > 0) {
                None => {}
                Some(&Layout::Pointer { to }) => found.push((offset, to)),
                Some(Layout::Members(members)) => {
                    pending.extend(members.iter().map(|&(at, member)| (offset + at, member)));
                }
                Some(&Layout::Array { element, stride, length }) => {
                    let indices = 0..length.min(room.div_ceil(stride)).min(*budget);
                    pending.extend(indices.map(|index| (offset + index * stride, element)));
                }
            }
            *budget = budget.saturating_sub((pending.len() - before) as u64);
        }
        found
    }
}

impl Reflector<'_> {
    pub(super) fn pointer_types(&self) -> PointerTypes {
        let mut types = PointerTypes::default();
        let ids = self.module.globals.iter().filter_map(|it| it.operand(0).ok());
        types.layouts = ids.filter_map(|id| Some((TypeId(id), self.layout(id)?))).collect();
        for variable in &self.variables {
            let decoration = |kind| self.module.decoration(variable.id, kind);
            if variable.class == StorageClass::PushConstant {
                types.block = Some(TypeId(variable.pointee));
            } else if let Some(binding) = decoration(Decoration::Binding) {
                let array =
                    self.module.definition(variable.pointee).ok().filter(|it| it.is(Op::TypeArray));
                let each = array.and_then(|it| it.operand(1).ok()).unwrap_or(variable.pointee);
                let set = decoration(Decoration::DescriptorSet).unwrap_or(0);
                types.bindings.push(((set, binding), TypeId(each)));
            }
        }
        types
    }

    fn layout(&self, id: Id) -> Option<Layout> {
        self.types.shape(id).ok().filter(|shape| shape.holds_addresses)?;
        let definition = self.module.definition(id).ok()?;
        let array = |element, length| {
            let stride =
                self.module.decoration(id, Decoration::ArrayStride).filter(|&it| it > 0)?;
            Some(Layout::Array { element: TypeId(element), stride: stride.into(), length })
        };
        match (definition.op()?, definition.operands_from(1)) {
            (Op::TypePointer | Op::TypeUntypedPointerKHR, [_, to @ ..]) => {
                Some(Layout::Pointer { to: to.first().copied().map(TypeId) })
            }
            (Op::TypeArray, &[element, length]) => {
                array(element, self.types.length(length)?.into())
            }
            (Op::TypeRuntimeArray, &[element]) => array(element, u64::MAX),
            (Op::TypeStruct, members) => {
                let placed = (0..).zip(members).filter_map(|(index, &member)| {
                    let offset = self.types.member_decoration(id, index, Decoration::Offset)?;
                    Some((offset.into(), TypeId(member)))
                });
                Some(Layout::Members(placed.collect()))
            }
            _ => None,
        }
    }
}
