//! Writes 32-bit arithmetic, helper functions, private variables and accesses to the log.

use std::collections::BTreeMap;
use std::mem;

use foldhash::HashMap;
use spirv::{BuiltIn, Capability, Decoration, MemoryModel, Op, Scope, StorageClass};

use super::footprint::Piece;
use crate::builder::{Builder, Value, emit};
use crate::module::Id;
use crate::{EntryPoint, Error, Result};

/// A value, or a constant that is declared when it is used.
pub(crate) trait Operand: Copy {
    fn value(self, emitter: &mut Emitter<'_>) -> Value;
}

impl Operand for Value {
    fn value(self, _: &mut Emitter<'_>) -> Value {
        self
    }
}

impl Operand for u32 {
    fn value(self, emitter: &mut Emitter<'_>) -> Value {
        emitter.builder.u32(self)
    }
}

/// A function that is defined on its first call.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Helper {
    FindMemory,
    Note { record: usize },
    MarkPieces(Vec<Piece>),
    MarkLines(Piece),
    RaceWithinWorkgroup { record: usize },
    RaceBetweenWorkgroups { record: usize },
    AddWide,
    CountBlock,
    LogRequest,
}

pub(crate) struct Emitter<'a> {
    pub builder: Builder,
    pub uint: Id,
    pub boolean: Id,
    /// The code of the helpers.
    pub functions: Vec<u32>,
    /// The built-in variables that new code reads.
    pub inputs: Vec<Id>,
    /// The other global variables that new code uses.
    pub variables: Vec<Id>,
    /// Words of the log, each with the private variable into which the wrapper loads it.
    pub preloaded: BTreeMap<u32, Id>,
    /// The capabilities that new code needs.
    pub capabilities: Vec<Capability>,
    /// A global variable of the module that the builder declares again, with another type.
    pub redeclared: Option<Id>,
    entry: &'a EntryPoint<'a>,
    log: Id,
    scope: Scope,
    helpers: HashMap<Helper, Id>,
    built_ins: HashMap<BuiltIn, Value>,
    nulls: HashMap<Id, Id>,
}

macro_rules! binary_operations {
    ($type_field:ident: $($name:ident = $op:ident),*) => {$(
        pub fn $name(&mut self, left: impl Operand, right: impl Operand) -> Value {
            let operands = [left.value(self).id, right.value(self).id];
            self.builder.op(Op::$op, self.$type_field, &operands)
        }
    )*};
}

impl<'a> Emitter<'a> {
    pub fn new(entry: &'a EntryPoint<'a>) -> Result<Self> {
        let module = entry.module;
        let bindings = module.declared_bindings();
        let last = bindings.iter().rfind(|(set, _)| *set == 0);
        let binding = last.map_or(Some(0), |(_, binding)| binding.checked_add(1));
        let binding =
            binding.ok_or_else(|| Error::Unsupported("has no binding to spare".into()))?;
        // Under Vulkan's memory model the scope of the device is a feature of its own.
        let is_vulkan = module.memory_model()? == MemoryModel::Vulkan;

        let mut builder = Builder::extending(module);
        let log = declare_log(&mut builder, binding);
        Ok(Self {
            uint: builder.uint_type(32),
            boolean: builder.type_id(Op::TypeBool, &[]),
            builder,
            functions: Vec::new(),
            inputs: Vec::new(),
            variables: vec![log],
            preloaded: BTreeMap::new(),
            capabilities: Vec::new(),
            redeclared: None,
            entry,
            log,
            scope: if is_vulkan { Scope::QueueFamily } else { Scope::Device },
            helpers: HashMap::default(),
            built_ins: HashMap::default(),
            nulls: HashMap::default(),
        })
    }

    binary_operations!(uint: add = IAdd, subtract = ISub, multiply = IMul, divide = UDiv,
        remainder = UMod, and = BitwiseAnd, or = BitwiseOr, xor = BitwiseXor,
        shift_left = ShiftLeftLogical, shift_right = ShiftRightLogical);
    binary_operations!(boolean: equal = IEqual, differ = INotEqual, less = ULessThan,
        at_most = ULessThanEqual, both = LogicalAnd);

    pub fn require(&mut self, capability: Capability) {
        if !self.capabilities.contains(&capability) {
            self.capabilities.push(capability);
        }
    }

    pub fn not(&mut self, condition: Value) -> Value {
        self.builder.op(Op::LogicalNot, self.boolean, &[condition.id])
    }

    /// Emits `earlier && condition`, or just `condition` if there is no `earlier`.
    pub fn also(&mut self, earlier: Option<Value>, condition: Value) -> Value {
        earlier.map_or(condition, |earlier| self.both(earlier, condition))
    }

    pub fn select(&mut self, condition: Value, yes: impl Operand, no: impl Operand) -> Value {
        let yes = yes.value(self);
        let no = no.value(self);
        self.builder.op(Op::Select, yes.type_id, &[condition.id, yes.id, no.id])
    }

    pub fn max(&mut self, left: Value, right: impl Operand) -> Value {
        let is_less = self.less(left, right);
        self.select(is_less, right, left)
    }

    pub fn null(&mut self, type_id: Id) -> Value {
        let id = *self.nulls.entry(type_id).or_insert_with(|| {
            let id = self.builder.id();
            emit(&mut self.builder.globals, Op::ConstantNull, &[type_id, id]);
            id
        });
        Value { id, type_id }
    }

    /// Declares a 32-bit variable of each invocation.
    pub fn private(&mut self, initial: u32) -> Id {
        let class = StorageClass::Private;
        let pointer_type = self.builder.pointer_type(class, self.uint);
        let initial = self.builder.u32(initial);
        let id = self.builder.id();
        emit(
            &mut self.builder.globals,
            Op::Variable,
            &[pointer_type, id, class as u32, initial.id],
        );
        self.variables.push(id);
        id
    }

    pub fn get(&mut self, variable: Id) -> Value {
        self.builder.op(Op::Load, self.uint, &[variable])
    }

    pub fn set(&mut self, variable: Id, value: Value) {
        self.builder.statement(Op::Store, &[variable, value.id]);
    }

    fn log_pointer(&mut self, word: impl Operand) -> Id {
        let pointer_type = self.builder.pointer_type(StorageClass::StorageBuffer, self.uint);
        let operands = [self.log, self.builder.u32(0).id, word.value(self).id];
        self.builder.op(Op::AccessChain, pointer_type, &operands).id
    }

    pub fn load(&mut self, word: impl Operand) -> Value {
        let pointer = self.log_pointer(word);
        self.get(pointer)
    }

    pub fn store(&mut self, word: impl Operand, value: Value) {
        let pointer = self.log_pointer(word);
        self.set(pointer, value);
    }

    /// Loads a constant word of the log through a private variable. A compiler would otherwise load
    /// it again after every store.
    pub fn load_once(&mut self, word: u32) -> Value {
        if !self.preloaded.contains_key(&word) {
            let variable = self.private(0);
            self.preloaded.insert(word, variable);
        }
        self.get(self.preloaded[&word])
    }

    pub fn atomic_load(&mut self, word: Value) -> Value {
        let pointer = self.log_pointer(word);
        let scope = self.builder.u32(self.scope as u32);
        let relaxed = self.builder.u32(0);
        self.builder.op(Op::AtomicLoad, self.uint, &[pointer, scope.id, relaxed.id])
    }

    /// Updates a word of the log, and returns its old value.
    pub fn atomic(&mut self, op: Op, word: impl Operand, value: impl Operand) -> Value {
        let pointer = Value { id: self.log_pointer(word), type_id: self.uint };
        let value = value.value(self);
        self.builder.atomic(op, self.scope, pointer, value)
    }

    /// `if (condition) { body }`. It ends the current block, so it is only for new functions.
    pub fn when(&mut self, condition: Value, body: impl FnOnce(&mut Self)) {
        let [then, merge] = [(); 2].map(|()| self.builder.id());
        self.builder.statement(Op::SelectionMerge, &[merge, 0]);
        self.builder.statement(Op::BranchConditional, &[condition.id, then, merge]);
        self.builder.statement(Op::Label, &[then]);
        body(self);
        self.builder.statement(Op::Branch, &[merge]);
        self.builder.statement(Op::Label, &[merge]);
    }

    /// `for (i = first; i < end; i += step) { body(i) }`. It too is only for new functions.
    pub fn repeat(&mut self, [first, end, step]: [Value; 3], body: impl FnOnce(&mut Self, Value)) {
        let [before, header, inside, again, merge, next] = [(); 6].map(|()| self.builder.id());
        for label in [before, header] {
            self.builder.statement(Op::Branch, &[label]);
            self.builder.statement(Op::Label, &[label]);
        }
        let counter = self.builder.op(Op::Phi, self.uint, &[first.id, before, next, again]);
        let continues = self.less(counter, end);
        self.builder
            .statement(Op::LoopMerge, &[merge, again, spirv::LoopControl::DONT_UNROLL.bits()]);
        self.builder.statement(Op::BranchConditional, &[continues.id, inside, merge]);
        self.builder.statement(Op::Label, &[inside]);
        body(self, counter);
        self.builder.statement(Op::Branch, &[again]);
        self.builder.statement(Op::Label, &[again]);
        self.builder.statement(Op::IAdd, &[self.uint, next, counter.id, step.id]);
        self.builder.statement(Op::Branch, &[header]);
        self.builder.statement(Op::Label, &[merge]);
    }

    /// Calls a helper that returns nothing. The first call defines it by `body`.
    pub fn call<const N: usize>(
        &mut self,
        helper: Helper,
        arguments: [Value; N],
        body: impl FnOnce(&mut Self, [Value; N]),
    ) {
        let void = self.builder.type_id(Op::TypeVoid, &[]);
        self.call_returning(void, helper, arguments, |emitter, parameters| {
            body(emitter, parameters);
            emitter.builder.statement(Op::Return, &[]);
        });
    }

    /// Like [`Self::call`], for any type of result. `body` must write its own return.
    pub fn call_returning<const N: usize>(
        &mut self,
        result_type: Id,
        helper: Helper,
        arguments: [Value; N],
        body: impl FnOnce(&mut Self, [Value; N]),
    ) -> Value {
        if !self.helpers.contains_key(&helper) {
            let caller = mem::take(&mut self.builder.code);
            let types = arguments.map(|argument| argument.type_id);
            let signature = [&[result_type], &types[..]].concat();
            let signature = self.builder.type_id(Op::TypeFunction, &signature);
            let function = self.builder.op(Op::Function, result_type, &[0, signature]);
            let parameters = types.map(|it| self.builder.op(Op::FunctionParameter, it, &[]));
            let label = self.builder.id();
            self.builder.statement(Op::Label, &[label]);
            body(self, parameters);
            self.builder.statement(Op::FunctionEnd, &[]);
            self.functions.extend(mem::replace(&mut self.builder.code, caller));
            self.helpers.insert(helper.clone(), function.id);
        }
        let operands = [&[self.helpers[&helper]], &arguments.map(|it| it.id)[..]].concat();
        self.builder.op(Op::FunctionCall, result_type, &operands)
    }

    pub fn vector_built_in(&mut self, built_in: BuiltIn) -> [Value; 3] {
        let vector = self.builder.type_id(Op::TypeVector, &[self.uint, 3]);
        let variable = self.built_in_variable(built_in, vector);
        self.builder.load_vector(variable)
    }

    pub fn scalar_built_in(&mut self, built_in: BuiltIn) -> Value {
        if built_in != BuiltIn::LocalInvocationIndex {
            self.require(Capability::GroupNonUniform);
        }
        let variable = self.built_in_variable(built_in, self.uint);
        let value = self.builder.op(Op::Load, variable.type_id, &[variable.id]);
        self.unsigned(value)
    }

    /// The bits of a 32-bit integer, without a sign.
    pub fn unsigned(&mut self, value: Value) -> Value {
        if value.type_id == self.uint {
            return value;
        }
        self.builder.op(Op::Bitcast, self.uint, &[value.id])
    }

    /// Finds or declares a built-in's variable. An entry point may have only one for each built-in.
    fn built_in_variable(&mut self, built_in: BuiltIn, type_id: Id) -> Value {
        if let Some(&variable) = self.built_ins.get(&built_in) {
            return variable;
        }
        let entry = self.entry;
        let own = entry.built_ins(built_in).find_map(|variable| {
            let id = variable.operand(1).ok().filter(|id| entry.interface.contains(id))?;
            Some(Value { id, type_id: entry.module.pointee(variable).ok()? })
        });
        let variable = own.unwrap_or_else(|| {
            let id = self.builder.variable(StorageClass::Input, type_id);
            let decoration = [id, Decoration::BuiltIn as u32, built_in as u32];
            emit(&mut self.builder.decorations, Op::Decorate, &decoration);
            self.inputs.push(id);
            Value { id, type_id }
        });
        self.built_ins.insert(built_in, variable);
        variable
    }
}

/// `layout(set = 0, binding = binding) buffer Log { uint words[]; }`
fn declare_log(builder: &mut Builder, binding: u32) -> Id {
    let uint = builder.uint_type(32);
    let words = builder.type_id(Op::TypeRuntimeArray, &[uint]);
    let block = builder.type_id(Op::TypeStruct, &[words]);
    let log = builder.variable(StorageClass::StorageBuffer, block);
    builder.place_member(block, 0, 0);
    let decorations: [&[u32]; 4] = [
        &[words, Decoration::ArrayStride as u32, 4],
        &[block, Decoration::Block as u32],
        &[log, Decoration::DescriptorSet as u32, 0],
        &[log, Decoration::Binding as u32, binding],
    ];
    for operands in decorations {
        emit(&mut builder.decorations, Op::Decorate, operands);
    }
    log
}
