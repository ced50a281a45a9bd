//! Writes new instructions, for a module of our own or to be spliced into another.

use foldhash::HashMap;
use spirv::{BuiltIn, Decoration, MemoryAccess, Op, StorageClass};

use crate::module::{Id, Module};

/// Appends one instruction.
pub(crate) fn emit(words: &mut Vec<u32>, op: Op, operands: &[u32]) {
    words.push((operands.len() as u32 + 1) << 16 | op as u32);
    words.extend_from_slice(operands);
}

/// A string as operands: terminated, and padded to whole words.
pub(crate) fn string(text: &[u8]) -> Vec<u32> {
    let mut bytes = text.to_vec();
    bytes.resize((text.len() / 4 + 1) * 4, 0);
    bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect()
}

/// A result with its type, so that arithmetic need not repeat the type.
#[derive(Clone, Copy)]
pub(crate) struct Value {
    pub id: Id,
    pub type_id: Id,
}

/// New instructions, by the section of a module that they belong to.
pub(crate) struct Builder {
    /// The next unused id.
    pub bound: Id,
    pub decorations: Vec<u32>,
    pub globals: Vec<u32>,
    pub code: Vec<u32>,
    declared: HashMap<(Op, Vec<u32>), Id>,
}

impl Builder {
    pub fn new() -> Self {
        Self {
            bound: 1,
            decorations: Vec::new(),
            globals: Vec::new(),
            code: Vec::new(),
            declared: HashMap::default(),
        }
    }

    /// Continues a module, reusing the types that may not be declared twice.
    pub fn extending(module: &Module<'_>) -> Self {
        let unique = [
            Op::TypeVoid,
            Op::TypeBool,
            Op::TypeInt,
            Op::TypeFloat,
            Op::TypeVector,
            Op::TypeFunction,
        ];
        let declared = module.globals.iter().filter_map(|instruction| {
            let op = unique.into_iter().find(|&op| instruction.is(op))?;
            let (&id, operands) = instruction.operands().split_first()?;
            Some(((op, operands.to_vec()), id))
        });
        Self { bound: module.header[3], declared: declared.collect(), ..Self::new() }
    }

    /// Assembles the extended module. The builder's code replaces the module's functions.
    pub fn extended(self, module: &Module<'_>) -> Vec<u32> {
        let (preamble, declarations) = module.split_globals();
        let mut out = module.header.to_vec();
        out[3] = self.bound;
        out.extend(preamble.iter().flat_map(|instruction| instruction.0));
        out.extend(self.decorations);
        out.extend(declarations.iter().flat_map(|instruction| instruction.0));
        out.extend(self.globals);
        out.extend(self.code);
        out
    }

    pub fn id(&mut self) -> Id {
        self.bound += 1;
        self.bound - 1
    }

    /// Declares a type or constant once. Its id goes before the operand at `result_at`.
    fn declare(&mut self, op: Op, operands: &[u32], result_at: usize) -> Id {
        let key = (op, operands.to_vec());
        if let Some(&id) = self.declared.get(&key) {
            return id;
        }
        let id = self.id();
        let (before, after) = operands.split_at(result_at);
        emit(&mut self.globals, op, &[before, &[id], after].concat());
        self.declared.insert(key, id);
        id
    }

    pub fn type_id(&mut self, op: Op, operands: &[u32]) -> Id {
        self.declare(op, operands, 0)
    }

    pub fn uint_type(&mut self, bits: u32) -> Id {
        self.type_id(Op::TypeInt, &[bits, 0])
    }

    pub fn pointer_type(&mut self, class: StorageClass, pointee: Id) -> Id {
        self.type_id(Op::TypePointer, &[class as u32, pointee])
    }

    pub fn u32(&mut self, value: u32) -> Value {
        let type_id = self.uint_type(32);
        self.constant(type_id, value)
    }

    /// Declares a constant of any type that has at most 32 bits.
    pub fn constant(&mut self, type_id: Id, bits: u32) -> Value {
        Value { id: self.declare(Op::Constant, &[type_id, bits], 1), type_id }
    }

    pub fn u64(&mut self, value: u64) -> Value {
        let type_id = self.uint_type(64);
        let operands = [type_id, value as u32, (value >> 32) as u32];
        Value { id: self.declare(Op::Constant, &operands, 1), type_id }
    }

    pub fn variable(&mut self, class: StorageClass, pointee: Id) -> Id {
        let pointer = self.pointer_type(class, pointee);
        let id = self.id();
        emit(&mut self.globals, Op::Variable, &[pointer, id, class as u32]);
        id
    }

    /// Declares the input variable for a built-in that is a vector of three integers.
    pub fn built_in(&mut self, built_in: BuiltIn) -> Value {
        let component = self.uint_type(32);
        let type_id = self.type_id(Op::TypeVector, &[component, 3]);
        let id = self.variable(StorageClass::Input, type_id);
        emit(
            &mut self.decorations,
            Op::Decorate,
            &[id, Decoration::BuiltIn as u32, built_in as u32],
        );
        Value { id, type_id }
    }

    /// Declares a push-constant block that holds one 64-bit integer at `offset`.
    pub fn push_constant(&mut self, offset: u32) -> Id {
        let member = self.uint_type(64);
        let block = self.id();
        emit(&mut self.globals, Op::TypeStruct, &[block, member]);
        emit(&mut self.decorations, Op::Decorate, &[block, Decoration::Block as u32]);
        self.place_member(block, 0, offset);
        self.variable(StorageClass::PushConstant, block)
    }

    pub fn place_member(&mut self, structure: Id, member: u32, offset: u32) {
        let operands = [structure, member, Decoration::Offset as u32, offset];
        emit(&mut self.decorations, Op::MemberDecorate, &operands);
    }

    /// Defines `void f()`.
    pub fn function(&mut self, body: impl FnOnce(&mut Self)) -> Id {
        let void = self.type_id(Op::TypeVoid, &[]);
        let signature = self.type_id(Op::TypeFunction, &[void]);
        let function = self.op(Op::Function, void, &[0, signature]);
        let label = self.id();
        self.statement(Op::Label, &[label]);
        body(self);
        self.statement(Op::Return, &[]);
        self.statement(Op::FunctionEnd, &[]);
        function.id
    }

    /// `if (condition) { body }`
    pub fn when(&mut self, condition: Value, body: impl FnOnce(&mut Self)) {
        let (then, merge) = (self.id(), self.id());
        self.statement(Op::SelectionMerge, &[merge, 0]);
        self.statement(Op::BranchConditional, &[condition.id, then, merge]);
        self.statement(Op::Label, &[then]);
        body(self);
        self.statement(Op::Branch, &[merge]);
        self.statement(Op::Label, &[merge]);
    }

    /// An instruction without a result.
    pub fn statement(&mut self, op: Op, operands: &[u32]) {
        emit(&mut self.code, op, operands);
    }

    /// An instruction with a result.
    pub fn op(&mut self, op: Op, type_id: Id, operands: &[u32]) -> Value {
        let id = self.id();
        self.statement(op, &[&[type_id, id], operands].concat());
        Value { id, type_id }
    }

    /// Arithmetic or logic whose result has the type of `left`.
    pub fn binary(&mut self, op: Op, left: Value, right: Value) -> Value {
        self.op(op, left.type_id, &[left.id, right.id])
    }

    /// [`Self::binary`] with a constant of the same width.
    pub fn with_constant(&mut self, op: Op, left: Value, right: u64) -> Value {
        let right = self.constant_like(left, right);
        self.binary(op, left, right)
    }

    pub fn compare(&mut self, op: Op, left: Value, right: u64) -> Value {
        let boolean = self.type_id(Op::TypeBool, &[]);
        let right = self.constant_like(left, right);
        self.op(op, boolean, &[left.id, right.id])
    }

    fn constant_like(&mut self, like: Value, value: u64) -> Value {
        if like.type_id == self.uint_type(64) { self.u64(value) } else { self.u32(value as u32) }
    }

    /// Widens or narrows an unsigned integer.
    pub fn convert(&mut self, value: Value, bits: u32) -> Value {
        let type_id = self.uint_type(bits);
        self.op(Op::UConvert, type_id, &[value.id])
    }

    /// Loads a built-in's three components. `variable` has the type that the variable holds.
    pub fn load_vector(&mut self, variable: Value) -> [Value; 3] {
        let component = self.uint_type(32);
        let unsigned = self.type_id(Op::TypeVector, &[component, 3]);
        let mut vector = self.op(Op::Load, variable.type_id, &[variable.id]);
        if vector.type_id != unsigned {
            vector = self.op(Op::Bitcast, unsigned, &[vector.id]);
        }
        [0, 1, 2].map(|axis| self.op(Op::CompositeExtract, component, &[vector.id, axis]))
    }

    /// Loads a 64-bit member of a push-constant block.
    pub fn load_push_constant(&mut self, variable: Id, member: u32) -> Value {
        let (type_id, member) = (self.uint_type(64), self.u32(member));
        let pointer_type = self.pointer_type(StorageClass::PushConstant, type_id);
        let pointer = self.op(Op::AccessChain, pointer_type, &[variable, member.id]);
        self.op(Op::Load, type_id, &[pointer.id])
    }

    /// A pointer to the 64-bit integer that is `offset` bytes from a device address.
    pub fn pointer(&mut self, address: Value, offset: i64) -> Value {
        let address = self.with_constant(Op::IAdd, address, offset.cast_unsigned());
        let type_id = self.pointer_type(StorageClass::PhysicalStorageBuffer, address.type_id);
        self.op(Op::ConvertUToPtr, type_id, &[address.id])
    }

    pub fn load(&mut self, pointer: Value) -> Value {
        let type_id = self.uint_type(64);
        self.op(Op::Load, type_id, &[pointer.id, MemoryAccess::ALIGNED.bits(), 8])
    }

    pub fn store(&mut self, pointer: Value, value: Value) {
        self.statement(Op::Store, &[pointer.id, value.id, MemoryAccess::ALIGNED.bits(), 8]);
    }

    /// A relaxed read-modify-write, which returns the old value.
    pub fn atomic(&mut self, op: Op, scope: spirv::Scope, pointer: Value, value: Value) -> Value {
        let scope = self.u32(scope as u32);
        let relaxed = self.u32(0);
        self.op(op, value.type_id, &[pointer.id, scope.id, relaxed.id, value.id])
    }
}
