//! The push-constant block, and the addresses in it.

use std::ops::Range;

use foldhash::HashMap;
use spirv::{Decoration, Op, StorageClass};

use super::types::unknown_size;
use super::{Number, Reflector};
use crate::module::{Id, instructions};
use crate::{Error, Result};

/// Far above any device's limit. It bounds the search for addresses.
const MAX_BYTES: u64 = 64 << 10;
const MAX_PARTS: usize = 64 << 10;

/// Names grow with each level, so this bounds their length.
const MAX_NAME_CHARS: usize = 256;

const MIN_ALIGNMENT: u32 = 4;

/// An entry point's push constants. All is zero if it uses none.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Block {
    /// Where its last member ends.
    pub bytes: u32,
    /// The end of the last member that is not an address.
    pub plain_bytes: u32,
    /// The device addresses, sorted by offset. They lie within the block and do not overlap.
    pub addresses: Vec<Address>,
}

/// A pointer to a physical storage buffer, among the push constants.
#[derive(Clone, Debug, PartialEq)]
pub struct Address {
    /// Where its eight bytes are.
    pub offset: u32,
    /// The path to it, such as `layers[1].weights`. It is empty if the members have no names.
    pub name: String,
    /// No member of what it points to can be written.
    pub read_only: bool,
    /// The power of two of which it must be a multiple.
    pub alignment: u32,
    /// The size of what it points to, with one element of a runtime array; 0 if unknown.
    pub least_bytes: u64,
    /// The type of the numbers there, if all have the same.
    pub element: Option<Number>,
}

/// One member of the push-constant block.
#[derive(Clone, Debug, PartialEq)]
pub struct Member {
    /// The member's name, which is empty if it has none.
    pub name: String,
    /// Where it is in the block.
    pub bytes: Range<u64>,
    /// The type of its numbers, if all have the same. An address is none.
    pub element: Option<Number>,
}

/// A member or element of the block, at any depth.
struct Part {
    type_id: Id,
    offset: u64,
    bytes: u64,
    name: String,
}

impl Reflector<'_> {
    pub(super) fn block(&self) -> Result<Block> {
        let mut variables = self.variables_in(StorageClass::PushConstant);
        let type_id = match (variables.next(), variables.next()) {
            (None, _) => return Ok(Block::default()),
            (Some(variable), None) => variable.pointee,
            _ => return Err(Error::Unsupported("has several push-constant blocks".into())),
        };
        let bytes = self.types.explicit_bytes(type_id)?;
        if bytes > MAX_BYTES {
            return Err(Error::Unsupported(format!("has {bytes} bytes of push constants")));
        }

        let overlap = || Error::Malformed("its push constants overlap".into());
        let alignments = self.promised_alignments();
        let mut block = Block { bytes: bytes as u32, ..Block::default() };
        let mut pending = vec![Part { type_id, offset: 0, bytes, name: String::new() }];
        let mut visited = 0;
        while let Some(part) = pending.pop() {
            visited += 1;
            let end = part.offset.saturating_add(part.bytes);
            if end > bytes || visited + pending.len() > MAX_PARTS {
                return Err(overlap());
            } else if !self.types.shape(part.type_id)?.holds_addresses {
                block.plain_bytes = block.plain_bytes.max(end as u32);
            } else if let Some(parts) = self.parts_of(&part)? {
                pending.extend(parts);
            } else {
                block.addresses.push(self.address(part, &alignments)?);
            }
        }
        block.addresses.sort_by_key(|address| address.offset);
        let are_apart = block.addresses.is_sorted_by(|low, high| low.offset + 8 <= high.offset);
        if are_apart { Ok(block) } else { Err(overlap()) }
    }

    pub(super) fn members(&self) -> Result<Vec<Member>> {
        let Some(variable) = self.variables_in(StorageClass::PushConstant).next() else {
            return Ok(Vec::new());
        };
        let bytes = self.block()?.bytes.into();
        let block = Part { type_id: variable.pointee, offset: 0, bytes, name: String::new() };
        let member = |part: Part| {
            let element = self.types.shape(part.type_id)?.element;
            Ok(Member { name: part.name, bytes: part.offset..part.offset + part.bytes, element })
        };
        self.parts_of(&block)?.into_iter().flatten().map(member).collect()
    }

    /// The members or elements of a structure or an array, or `None` if it is an address.
    fn parts_of(&self, whole: &Part) -> Result<Option<Vec<Part>>> {
        let id = whole.type_id;
        let definition = self.module.definition(whole.type_id)?;
        let part = |type_id, (offset, bytes): (u64, u64), name: String| {
            let name = name.trim_matches('.').chars().take(MAX_NAME_CHARS).collect();
            Part { type_id, offset: whole.offset.saturating_add(offset), bytes, name }
        };
        let parts = match (definition.op(), definition.operands_from(1)) {
            (Some(Op::TypePointer | Op::TypeUntypedPointerKHR), _) if whole.bytes == 8 => {
                return Ok(None);
            }
            (Some(Op::TypeStruct), members) => {
                let member = |(index, &type_id)| {
                    let name = self.name(id, Some(index)).unwrap_or_default();
                    let span = self.types.member_span(id, index, type_id)?;
                    Some(part(type_id, span, format!("{}.{name}", whole.name)))
                };
                (0..).zip(members).map(member).collect()
            }
            (Some(Op::TypeArray), &[element, _]) => {
                let bytes = self.types.explicit_bytes(element)?;
                let stride = self.module.decoration(id, Decoration::ArrayStride);
                stride.filter(|&stride| stride > 0).map(|stride| {
                    let offsets = (0..whole.bytes).step_by(stride as usize).enumerate();
                    let name = |index| format!("{}[{index}]", whole.name);
                    offsets.map(|(index, at)| part(element, (at, bytes), name(index))).collect()
                })
            }
            _ => None,
        };
        parts.map(Some).ok_or_else(|| unknown_size(id))
    }

    fn address(&self, part: Part, alignments: &HashMap<Id, u32>) -> Result<Address> {
        let pointee = self.module.definition(part.type_id)?.operand(2).ok();
        let shape = pointee.and_then(|pointee| self.types.shape(pointee).ok());
        let promised = alignments.get(&part.type_id).copied();
        let alignment = promised.or(shape.map(|shape| shape.scalar_bytes)).unwrap_or(0);
        Ok(Address {
            offset: part.offset as u32,
            name: part.name,
            read_only: pointee.is_some_and(|pointee| self.types.is_read_only(pointee)),
            alignment: alignment.max(MIN_ALIGNMENT),
            least_bytes: shape.and_then(|shape| shape.explicit_bytes).unwrap_or(0),
            element: shape.and_then(|shape| shape.element),
        })
    }

    /// For each type of pointer, the most that a load or store through one promises.
    fn promised_alignments(&self) -> HashMap<Id, u32> {
        let is_address = |id| self.types.shape(id).is_ok_and(|shape| shape.holds_addresses);
        let (mut origins, mut alignments) = (HashMap::default(), HashMap::default());
        for instruction in self.functions.iter().flat_map(|function| instructions(function)) {
            let origin = instruction.accessed_pointer().and_then(|pointer| origins.get(&pointer));
            if let Some((&origin, bytes)) = origin.zip(instruction.alignment())
                && bytes.is_power_of_two()
            {
                let most = alignments.entry(origin).or_insert(bytes);
                *most = bytes.max(*most);
            }
            if let Some((id, base)) = instruction.chain() {
                origins.extend(origins.get(&base).map(|&origin| (id, origin)));
            } else if let &[type_id, id, ..] = instruction.operands()
                && is_address(type_id)
            {
                origins.insert(id, type_id);
            }
        }
        alignments
    }
}
