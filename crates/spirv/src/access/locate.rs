//! Computes where an access goes, and whether that is in bounds. It adds no branch.

use std::ops::Range;

use spirv::{Capability, Op};

use super::Target;
use super::emitter::{Emitter, Helper};
use super::find::Access;
use super::log::{self, Tables, ViewField};
use super::record::CheckKind;
use super::trace::{Step, StepKind, Tracer};
use super::wide::Wide;
use crate::builder::Value;
use crate::module::Id;

/// The entry of the log's tables that describes a bound range or a memory.
#[derive(Clone, Copy)]
pub(crate) enum View {
    /// The entry begins at this word of the log.
    Fixed(u32),
    Computed(Value),
}

impl View {
    pub fn field(self, emitter: &mut Emitter<'_>, field: ViewField) -> Value {
        match self {
            Self::Fixed(word) => emitter.load_once(word + field as u32),
            Self::Computed(word) => {
                let word = emitter.add(word, field as u32);
                emitter.load(word)
            }
        }
    }
}

/// One comparison with a bound.
pub(crate) struct Comparison {
    pub kind: CheckKind,
    pub name: String,
    /// By how many bytes or elements the bound is exceeded; 0 if it is not.
    pub excess: Value,
    /// The array index to show to the user.
    pub index: Value,
}

/// Where an access goes.
pub(crate) struct Location {
    /// Whether it is in bounds. `None` if it always is.
    pub is_valid: Option<Value>,
    /// `None` in shared and local memory.
    pub view: Option<View>,
    /// Which element of an array of descriptors, or which memory in the order of their addresses.
    pub which: Value,
    /// Its first byte within the view or the shared variable, if it is valid.
    pub offset: Value,
    /// The upper 32 bits of the offset, for a device address.
    pub offset_high: Option<Value>,
    /// For a cooperative matrix, the bytes from one row or column to the next.
    pub line_stride: Option<Value>,
    /// The outermost dynamic array index, with the name of the array.
    pub index: Option<(Value, String)>,
    pub comparisons: Vec<Comparison>,
}

pub(crate) struct Locator<'a, 'b> {
    pub emitter: &'b mut Emitter<'a>,
    pub tracer: &'b Tracer<'a>,
    pub tables: Tables,
}

/// A dynamic index.
#[derive(Clone, Copy)]
struct Index {
    /// The index in 32 bits. An index that needs more becomes `u32::MAX`.
    narrow: Value,
    /// The index in its original type.
    original: Value,
    is_signed: bool,
}

impl<'a, 'b> Locator<'a, 'b> {
    /// A locator for [`Self::position`] alone, which reads no table.
    pub fn without_tables(emitter: &'b mut Emitter<'a>, tracer: &'b Tracer<'a>) -> Self {
        Self { emitter, tracer, tables: Tables::default() }
    }

    pub fn locate(&mut self, access: &Access) -> Location {
        let zero = self.emitter.builder.u32(0);
        let mut location = Location {
            is_valid: None,
            view: None,
            which: zero,
            offset: zero,
            offset_high: None,
            line_stride: None,
            index: None,
            comparisons: Vec::new(),
        };
        let mut elements = Vec::new();
        for step in access.path.steps.iter().filter(|step| step.constant.is_none()) {
            if let StepKind::Element { stride, length } = step.kind {
                let index = match &access.image {
                    Some(image) => {
                        let narrow = image.index(self.emitter, self.tracer);
                        Index { narrow, original: narrow, is_signed: false }
                    }
                    None => self.index(&step.terms),
                };
                elements.push((index, stride));
                location.index.get_or_insert_with(|| (index.narrow, step.name.clone()));
                if matches!(access.path.target, Target::Shared | Target::Local) {
                    let length = length.unwrap_or(1);
                    self.check_index(&mut location, step, index, length, stride);
                }
            }
        }
        if let Some(lines) = access.lines {
            let stride = self.index(&[lines.stride]);
            location.line_stride = Some(self.emitter.multiply(stride.narrow, lines.unit_bytes));
        }

        match &access.path.target {
            Target::Descriptors(descriptors) => {
                let view = self.descriptor(&mut location, access, descriptors);
                location.view = Some(view);
                location.offset = self.offset(access, &elements);
                if !elements.is_empty() || access.lines.is_some() {
                    let bytes = view.field(self.emitter, ViewField::Bytes);
                    self.check_bytes(&mut location, access, &elements, bytes);
                }
            }
            Target::Shared => {
                location.offset = self.offset(access, &elements);
                if let Some(bytes) = access.lines.and(self.tracer.shared_bytes(&access.path)) {
                    let bytes = self.emitter.builder.u32(bytes);
                    self.check_bytes(&mut location, access, &elements, bytes);
                }
            }
            Target::Address => self.check_address(&mut location, access, &elements),
            Target::Local | Target::Unknown => {}
        }
        location
    }

    /// Where an access goes, without any check: the byte offset and the element of an array of
    /// descriptors, or the two halves of a device address.
    pub fn position(&mut self, access: &Access) -> Wide {
        let mut element = self.emitter.builder.u32(0);
        let mut elements = Vec::new();
        for step in &access.path.steps {
            match step.kind {
                StepKind::Descriptor { .. } => element = self.index(&step.terms).narrow,
                StepKind::Element { stride, .. } if step.constant.is_none() => {
                    elements.push((self.index(&step.terms), stride));
                }
                _ => {}
            }
        }
        if access.path.target == Target::Address {
            let root = self.address(access.path.root);
            return self.first_byte(root, access, &elements);
        }
        Wide { low: self.offset(access, &elements), high: element }
    }

    /// The root and the indices of a pointer that is the original one if `is_valid`, and
    /// otherwise points to the first element of each array, or to zeros in the log.
    pub fn redirect(&mut self, access: &Access, is_valid: Value) -> Vec<Id> {
        let mut root = access.path.root;
        if access.path.target == Target::Address {
            let address = self.address(root);
            let zeros = [0, 1].map(|half| self.emitter.load_once(log::ZEROS_ADDRESS + half));
            let low = self.emitter.select(is_valid, address.low, zeros[0]);
            let high = self.emitter.select(is_valid, address.high, zeros[1]);
            root = self.pointer(Wide { low, high }, root.type_id);
        }
        let mut operands = vec![root.id];
        for step in &access.path.steps {
            if step.constant.is_some() {
                operands.push(step.terms[0].id);
                continue;
            }
            let index = self.index(&step.terms);
            // A descriptor's index must stay uniform, even if only some invocations fail.
            let keeps = match step.kind {
                StepKind::Descriptor { length } => self.emitter.less(index.narrow, length),
                _ => is_valid,
            };
            let zero = self.emitter.null(index.original.type_id);
            operands.push(self.emitter.select(keeps, index.original, zero).id);
        }
        operands
    }

    fn index(&mut self, terms: &[Value]) -> Index {
        let emitter = &mut *self.emitter;
        let mut original = terms[0];
        let (bits, is_signed) = self.tracer.integer_format(original);
        for &term in &terms[1..] {
            original = emitter.builder.binary(Op::IAdd, original, term);
        }
        let narrow = match bits {
            32 => emitter.unsigned(original),
            64 => {
                let wide = emitter.split(original);
                emitter.saturate(wide)
            }
            _ if is_signed => emitter.builder.op(Op::SConvert, emitter.uint, &[original.id]),
            _ => emitter.builder.convert(original, 32),
        };
        Index { narrow, original, is_signed: is_signed && bits < 64 }
    }

    fn check_index(
        &mut self,
        location: &mut Location,
        step: &Step,
        index: Index,
        length: u32,
        stride: u32,
    ) -> Value {
        let is_valid = self.emitter.less(index.narrow, length);
        let beyond = self.emitter.subtract(index.narrow, length.saturating_sub(1));
        location.comparisons.push(Comparison {
            kind: CheckKind::Index { length, stride },
            name: step.name.clone(),
            excess: self.emitter.select(is_valid, 0, beyond),
            index: index.narrow,
        });
        location.is_valid = Some(self.emitter.also(location.is_valid, is_valid));
        is_valid
    }

    fn descriptor(
        &mut self,
        location: &mut Location,
        access: &Access,
        descriptors: &Range<usize>,
    ) -> View {
        let first = self.tables.descriptor(descriptors.start);
        let Some(step @ &Step { kind: StepKind::Descriptor { length }, .. }) =
            access.path.steps.first()
        else {
            return View::Fixed(first);
        };
        if let Some(element) = step.constant {
            location.which = self.emitter.builder.u32(element);
            return View::Fixed(first + element * log::VIEW_WORDS);
        }
        let index = self.index(&step.terms);
        let is_valid = self.check_index(location, step, index, length, 0);
        location.which = self.emitter.select(is_valid, index.narrow, 0);
        let words = self.emitter.multiply(location.which, log::VIEW_WORDS);
        View::Computed(self.emitter.add(words, first))
    }

    /// The byte offset, which may have wrapped unless the access is valid.
    fn offset(&mut self, access: &Access, elements: &[(Index, u32)]) -> Value {
        let mut offset = self.emitter.builder.u32(access.path.fixed_bytes() as u32);
        for &(index, stride) in elements {
            let bytes = self.emitter.multiply(index.narrow, stride);
            offset = self.emitter.add(offset, bytes);
        }
        offset
    }

    /// What the rows or columns after a cooperative matrix's first add to its end.
    fn later_lines(&mut self, access: &Access) -> Option<(Index, u32)> {
        let lines = access.lines?;
        Some((self.index(&[lines.stride]), (lines.count - 1) * lines.unit_bytes))
    }

    fn check_bytes(
        &mut self,
        location: &mut Location,
        access: &Access,
        elements: &[(Index, u32)],
        bytes: Value,
    ) {
        let later_lines = self.later_lines(access);
        let emitter = &mut *self.emitter;
        // The end saturates, so that no index can wrap back into the buffer.
        let reach = access.reach() as u32;
        let mut end = emitter.builder.u32(reach);
        for (position, (index, stride)) in elements.iter().copied().chain(later_lines).enumerate() {
            let mut most = (u32::MAX - reach) / stride.max(1);
            if index.is_signed {
                most = most.min(i32::MAX as u32);
            }
            let mut fits = emitter.at_most(index.narrow, most);
            let term = emitter.multiply(index.narrow, stride);
            let sum = emitter.add(end, term);
            if position > 0 {
                let has_not_wrapped = emitter.at_most(end, sum);
                fits = emitter.both(fits, has_not_wrapped);
            }
            end = emitter.select(fits, sum, u32::MAX);
        }
        let is_valid = emitter.at_most(end, bytes);
        let beyond = emitter.subtract(end, bytes);
        self.add_byte_comparison(location, access, is_valid, beyond);
    }

    fn add_byte_comparison(
        &mut self,
        location: &mut Location,
        access: &Access,
        is_valid: Value,
        beyond: Value,
    ) {
        let mut array = None;
        let mut offset: u64 = 0;
        for step in &access.path.steps {
            if let (StepKind::Element { stride, .. }, None) = (step.kind, step.constant) {
                array = Some((offset, stride));
                break;
            }
            offset += step.fixed_bytes();
        }
        let zero = self.emitter.builder.u32(0);
        let (index, name) = location.index.clone().unwrap_or((zero, access.path.name.clone()));
        let excess = self.emitter.select(is_valid, 0, beyond);
        location.comparisons.push(Comparison {
            kind: CheckKind::Bytes { array },
            name,
            excess,
            index,
        });
        location.is_valid = Some(self.emitter.also(location.is_valid, is_valid));
    }

    fn check_address(
        &mut self,
        location: &mut Location,
        access: &Access,
        elements: &[(Index, u32)],
    ) {
        let root = self.address(access.path.root);
        let first = self.first_byte(root, access, elements);
        let mut extent = self.emitter.widen(access.bytes());
        if let Some((index, stride)) = self.later_lines(access) {
            let lines = self.emitter.widen(index.narrow);
            let bytes = self.emitter.wide_multiply(lines, stride);
            extent = self.emitter.wide_add(extent, bytes);
        }

        // Looking up the argument's own memory catches an overrun even into the next memory.
        location.which = self.find_memory(if access.path.is_argument { root } else { first });
        let emitter = &mut *self.emitter;
        let words = emitter.multiply(location.which, log::VIEW_WORDS);
        let view = View::Computed(emitter.add(words, self.tables.memory(0)));
        let start = wide_field(emitter, view, ViewField::Address, ViewField::AddressHigh);
        let bytes = wide_field(emitter, view, ViewField::Bytes, ViewField::BytesHigh);
        let offset = emitter.wide_subtract(first, start);
        let end = emitter.wide_add(offset, extent);
        let begins_inside = emitter.wide_at_most(offset, bytes);
        let ends_inside = emitter.wide_at_most(end, bytes);
        let is_valid = emitter.both(begins_inside, ends_inside);
        let beyond = emitter.wide_subtract(end, bytes);
        let beyond = emitter.saturate(beyond);
        location.view = Some(view);
        location.offset = offset.low;
        location.offset_high = Some(offset.high);
        self.add_byte_comparison(location, access, is_valid, beyond);
    }

    fn first_byte(&mut self, root: Wide, access: &Access, elements: &[(Index, u32)]) -> Wide {
        let fixed = self.emitter.widen(access.path.fixed_bytes() as u32);
        let mut first = self.emitter.wide_add(root, fixed);
        for &(index, stride) in elements {
            let bytes = self.wide_bytes(index, stride);
            first = self.emitter.wide_add(first, bytes);
        }
        first
    }

    /// An index times a stride. SPIR-V takes every index as signed.
    fn wide_bytes(&mut self, index: Index, stride: u32) -> Wide {
        let wide = match self.tracer.integer_format(index.original) {
            (64, _) => self.emitter.split(index.original),
            _ => self.emitter.sign_extend(index.narrow),
        };
        self.emitter.wide_multiply(wide, stride)
    }

    /// The last memory that begins at or below an address, by a binary search that is unrolled.
    fn find_memory(&mut self, address: Wide) -> Value {
        let tables = self.tables;
        let uint = self.emitter.uint;
        let arguments = [address.low, address.high];
        self.emitter.call_returning(uint, Helper::FindMemory, arguments, |emitter, [low, high]| {
            let mut found = emitter.builder.u32(0);
            for level in (0..tables.memories.ilog2()).rev() {
                let candidate = emitter.add(found, 1 << level);
                let words = emitter.multiply(candidate, log::VIEW_WORDS);
                let view = View::Computed(emitter.add(words, tables.memory(0)));
                let start = wide_field(emitter, view, ViewField::Address, ViewField::AddressHigh);
                let is_below = emitter.wide_at_most(start, Wide { low, high });
                found = emitter.select(is_below, candidate, found);
            }
            emitter.builder.statement(Op::ReturnValue, &[found.id]);
        })
    }

    /// Older modules may convert an address only to a 64-bit integer, and those all have one.
    fn has_int64(&self) -> bool {
        self.tracer.layouts.module.capabilities().any(|it| it == Capability::Int64)
    }

    fn address(&mut self, mut pointer: Value) -> Wide {
        if self.has_int64() {
            let integer = self.emitter.builder.uint_type(64);
            pointer = self.emitter.builder.op(Op::ConvertPtrToU, integer, &[pointer.id]);
        }
        self.emitter.split(pointer)
    }

    fn pointer(&mut self, address: Wide, type_id: Id) -> Value {
        if !self.has_int64() {
            return self.emitter.join(address, type_id);
        }
        let integer = self.emitter.builder.uint_type(64);
        let integer = self.emitter.join(address, integer);
        self.emitter.builder.op(Op::ConvertUToPtr, type_id, &[integer.id])
    }
}

fn wide_field(emitter: &mut Emitter<'_>, view: View, low: ViewField, high: ViewField) -> Wide {
    Wide { low: view.field(emitter, low), high: view.field(emitter, high) }
}
