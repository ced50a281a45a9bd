//! Finds what a change to some of a kernel's values can reach.
//!
//! A what-if makes the kernel compute wrong values. That is harmless unless they reach an address
//! or the condition of a loop, where they could overrun a buffer or hang the device. The analysis
//! ignores the order of instructions, and treats each variable or binding as one value, so it errs
//! towards finding too much. That also covers what one dispatch leaves for the next.

use foldhash::{HashMap, HashSet};
use spirv::{Op, StorageClass};

use super::flow::called_from;
use super::work::divisor_operand;
use super::{Operation, Outline, Statement, Work};
use crate::access::{Accesses, Target};
use crate::module::{Id, Instruction};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Node {
    Value(Id),
    /// The contents of a variable, or what a function's pointer parameter points to.
    Variable(Id),
    /// The contents of the binding with this first descriptor.
    Binding(usize),
    /// Any buffer's contents.
    Buffers,
    /// Anything that is not known when the kernel is compiled.
    Data,
    /// An address, or a condition on which an access, a barrier or a loop depends.
    Control,
}

#[derive(Default)]
pub(super) struct Dependences {
    /// For each node, those that depend on it.
    edges: HashMap<Node, Vec<Node>>,
    /// By position, what an instruction defines or writes.
    effects: Vec<Vec<Node>>,
}

impl Dependences {
    pub fn new(
        accesses: &Accesses<'_>,
        code: &[Instruction<'_>],
        outline: &Outline,
        overlapping: &[(usize, usize)],
    ) -> Self {
        let mut graph = Self { edges: HashMap::default(), effects: vec![Vec::new(); code.len()] };
        let mut reader =
            Reader { accesses, graph: &mut graph, parameters: HashMap::default(), function: 0 };
        reader.find_parameters(code);
        for (position, &instruction) in code.iter().enumerate() {
            reader.instruction(position, instruction, outline.statements[position]);
        }
        graph.link_buffers(accesses, overlapping);
        graph.link_conditions(accesses, code, outline);
        graph
    }

    fn link(&mut self, from: Node, to: Node) {
        self.edges.entry(from).or_default().push(to);
    }

    fn link_buffers(&mut self, accesses: &Accesses<'_>, overlapping: &[(usize, usize)]) {
        let bindings = accesses.sites().iter().filter_map(|site| match &site.target {
            Target::Descriptors(range) => Some(range.clone()),
            _ => None,
        });
        let bindings: HashSet<_> = bindings.collect();
        let node = |descriptor| {
            bindings.iter().find(|it| it.contains(descriptor)).map(|it| Node::Binding(it.start))
        };
        let mut pairs: Vec<_> =
            overlapping.iter().filter_map(|(a, b)| node(a).zip(node(b))).collect();
        if accesses
            .sites()
            .iter()
            .any(|site| matches!(site.target, Target::Address | Target::Unknown))
        {
            pairs.extend(bindings.iter().map(|it| (Node::Binding(it.start), Node::Buffers)));
        }
        for (a, b) in pairs {
            self.link(a, b);
            self.link(b, a);
        }
    }

    /// A branch that only chooses between values passes its condition on to them. Any other
    /// condition is control.
    fn link_conditions(
        &mut self,
        accesses: &Accesses<'_>,
        code: &[Instruction<'_>],
        outline: &Outline,
    ) {
        let has_site: HashSet<usize> = accesses.sites().iter().map(|site| site.position).collect();
        let is_plain = |position: usize| {
            !has_site.contains(&position)
                && !matches!(
                    code[position].op(),
                    None | Some(Op::LoopMerge | Op::FunctionCall | Op::ControlBarrier)
                )
        };
        let choices = outline.branches.iter().filter(|branch| {
            let mut positions =
                branch.blocks.iter().flat_map(|&it| outline.blocks[it].positions.clone());
            !branch.has_other_exits && positions.all(is_plain)
        });
        let choices: HashMap<_, _> = choices.map(|branch| (branch.position, branch)).collect();
        for (position, statement) in outline.statements.iter().enumerate() {
            let (Work::Branch, Ok(condition)) = (statement.work, code[position].operand(0)) else {
                continue;
            };
            let targets = match choices.get(&position) {
                Some(branch) => self.effects_of(outline, &branch.blocks, branch.merge),
                None => vec![Node::Control],
            };
            self.edges.entry(Node::Value(condition)).or_default().extend(targets);
        }
    }

    /// What an instruction defines or writes.
    pub fn effects(&self, position: usize) -> &[Node] {
        &self.effects[position]
    }

    /// All that some blocks and their callees define or write, with the phis where they merge.
    fn effects_of(&self, outline: &Outline, blocks: &[usize], merge: usize) -> Vec<Node> {
        let merge = &outline.blocks[merge];
        let positions = positions_within(outline, blocks).chain(merge.positions.start..merge.body);
        positions.flat_map(|position| self.effects[position].clone()).collect()
    }

    /// All that may change when these do.
    pub fn followers(&self, changed: impl IntoIterator<Item = Node>) -> HashSet<Node> {
        self.reach(changed, |_| true)
    }

    /// Whether control stays the same when these change.
    pub fn is_harmless(&self, changed: impl IntoIterator<Item = Node>) -> bool {
        !self.followers(changed).contains(&Node::Control)
    }

    /// Whether some invocations can safely leave out these blocks, or their later iterations.
    ///
    /// What still runs within them runs as it did, so only the code outside them is followed. That
    /// does not hold if they are entered again, with what they have left behind.
    pub fn may_skip(
        &self,
        outline: &Outline,
        code: &[Instruction<'_>],
        blocks: &[usize],
        merge: usize,
    ) -> bool {
        let inside: HashSet<usize> = positions_within(outline, blocks).collect();
        if inside.iter().any(|&position| code[position].is(Op::ControlBarrier)) {
            return false;
        }
        let own_values = inside.iter().filter_map(|&position| outline.statements[position].result);
        let own_values: HashSet<Id> = own_values.collect();
        let outside = (0..code.len()).filter(|position| !inside.contains(position));
        let used_outside: HashSet<Id> =
            outside.flat_map(|position| code[position].operands()).copied().collect();
        let escapes = |node: &Node| !matches!(node, Node::Value(id) if own_values.contains(id) && !used_outside.contains(id));
        let changed = self.effects_of(outline, blocks, merge).into_iter().filter(escapes);

        let merge = &outline.blocks[merge];
        let runs_once = merge.function == 0 && merge.innermost_loop.is_none();
        let is_memory = |node: &Node| matches!(node, Node::Binding(_) | Node::Buffers);
        let reached = self.reach(changed, |node| !runs_once || escapes(node));
        !reached.contains(&Node::Control) && self.is_harmless(reached.into_iter().filter(is_memory))
    }

    /// Notes which indices and divisors a compiler cannot know, even after inlining and unrolling.
    pub fn mark_data(
        &self,
        accesses: &Accesses<'_>,
        code: &[Instruction<'_>],
        outline: &mut Outline,
    ) {
        let from_data = self.followers([Node::Data]);
        let is_data = |id| from_data.contains(&Node::Value(id));
        for access in &accesses.checked {
            let mut terms = access.path.steps.iter().flat_map(|step| &step.terms);
            outline.sites[access.site].has_index_from_data = terms.any(|term| is_data(term.id));
        }
        for (statement, instruction) in outline.statements.iter_mut().zip(code) {
            if let Work::Arithmetic(Operation::IntegerDivision, count, sharing) = statement.work
                && !instruction.operand(divisor_operand(*instruction)).is_ok_and(is_data)
            {
                statement.work = Work::Arithmetic(Operation::Integer, count, sharing);
                statement.weight = count as u32;
            }
        }
    }

    fn reach(
        &self,
        from: impl IntoIterator<Item = Node>,
        follows: impl Fn(&Node) -> bool,
    ) -> HashSet<Node> {
        let mut reached = HashSet::default();
        let mut pending: Vec<Node> = from.into_iter().collect();
        while let Some(node) = pending.pop() {
            if follows(&node) && reached.insert(node) {
                pending.extend(self.edges.get(&node).into_iter().flatten());
            }
        }
        reached
    }
}

/// The positions of some blocks, and of the functions that they call.
fn positions_within(outline: &Outline, blocks: &[usize]) -> impl Iterator<Item = usize> {
    let callees = blocks.iter().flat_map(|&block| outline.blocks[block].callees.clone());
    let functions = called_from(&outline.blocks, callees.collect());
    let own = blocks.iter().map(|&block| &outline.blocks[block]);
    let called = outline.blocks.iter().filter(move |block| functions.contains(&block.function));
    own.chain(called).flat_map(|block| block.positions.clone())
}

/// Adds the edges of each instruction.
struct Reader<'a, 'b> {
    accesses: &'a Accesses<'a>,
    graph: &'b mut Dependences,
    /// The parameters of each function.
    parameters: HashMap<Id, Vec<Id>>,
    /// The function that is being read. Its id also stands for what it returns.
    function: Id,
}

impl Reader<'_, '_> {
    fn find_parameters(&mut self, code: &[Instruction<'_>]) {
        for instruction in code {
            match (instruction.op(), instruction.operands()) {
                (Some(Op::Function), &[_, id, ..]) => self.function = id,
                (Some(Op::FunctionParameter), &[_, id]) => {
                    self.parameters.entry(self.function).or_default().push(id)
                }
                _ => {}
            }
        }
    }

    /// What a pointer or a texel buffer refers to. An input is data that nothing can change.
    fn memory(&self, pointer: Id) -> Option<Node> {
        let tracer = &self.accesses.tracer;
        let Some(path) = tracer.path(pointer) else {
            return tracer.storage_class(pointer).map(|_| Node::Data);
        };
        Some(match path.target {
            Target::Descriptors(range) => Node::Binding(range.start),
            Target::Address | Target::Unknown => Node::Buffers,
            Target::Shared | Target::Local => Node::Variable(path.root.id),
        })
    }

    fn read(&mut self, pointer: Id, result: Node) {
        let Some(memory) = self.memory(pointer) else { return };
        self.graph.link(memory, result);
        self.graph.link(Node::Value(pointer), result);
        let class = self.accesses.tracer.storage_class(pointer);
        if !matches!(class, Some(StorageClass::Function | StorageClass::Private)) {
            self.graph.link(Node::Data, result);
        }
    }

    fn write(&mut self, position: usize, pointer: Id, values: &[Id]) {
        let memory = self.memory(pointer).unwrap_or(Node::Buffers);
        self.graph.effects[position].push(memory);
        values.iter().for_each(|&value| self.graph.link(Node::Value(value), memory));
    }

    fn control(&mut self, values: &[Id]) {
        values.iter().for_each(|&value| self.graph.link(Node::Value(value), Node::Control));
    }

    fn instruction(&mut self, position: usize, instruction: Instruction<'_>, statement: Statement) {
        use Op::*;
        let Statement { result, work, .. } = statement;
        let operands = instruction.operands();
        let node = Node::Value(result.unwrap_or(0));
        let inputs = match (instruction.op(), operands) {
            (Some(Function), &[_, id, ..]) => {
                self.function = id;
                return;
            }
            (
                Some(
                    Line | Label | Branch | BranchConditional | Switch | LoopMerge | SelectionMerge
                    | FunctionParameter,
                ),
                _,
            ) => return,
            (Some(ReturnValue), &[value]) => {
                return self.graph.link(Node::Value(value), Node::Value(self.function));
            }
            (Some(Store), &[pointer, value, ..]) => {
                self.control(&[pointer]);
                return self.write(position, pointer, &[value]);
            }
            (Some(CooperativeMatrixStoreKHR), &[pointer, value, ref layout @ ..]) => {
                self.control(&[pointer]);
                self.control(layout.get(..2).unwrap_or(layout));
                return self.write(position, pointer, &[value]);
            }
            (Some(ImageWrite), &[image, coordinate, value, ..]) => {
                self.control(&[image, coordinate]);
                return self.write(position, image, &[value]);
            }
            (
                Some(Load | ImageFetch | ImageRead | CooperativeMatrixLoadKHR),
                &[_, _, pointer, ref rest @ ..],
            ) => {
                self.control(&[pointer]);
                if !instruction.is(Load) {
                    self.control(rest.get(..2).unwrap_or(rest));
                }
                self.read(pointer, node);
                &[][..]
            }
            // Through the function that they share, every quotient would depend on every other.
            (Some(FunctionCall), _) if matches!(work, Work::Arithmetic(..)) => {
                instruction.operands_from(3)
            }
            (Some(FunctionCall), &[_, _, function, ref arguments @ ..]) => {
                self.call(function, arguments);
                &operands[2..3]
            }
            (
                Some(
                    AccessChain
                    | InBoundsAccessChain
                    | PtrAccessChain
                    | InBoundsPtrAccessChain
                    | ImageTexelPointer,
                ),
                _,
            ) => instruction.operands_from(2),
            (Some(Variable), &[_, id, _, initial]) => return self.write(position, id, &[initial]),
            (Some(Variable), _) => return,
            (Some(CompositeExtract), [_, _, _, ..]) => &operands[2..3],
            (Some(CompositeInsert | VectorShuffle), [_, _, _, _, ..]) => &operands[2..4],
            (op, _) => {
                let skipped = if op == Some(ExtInst) {
                    4
                } else if result.is_some() {
                    2
                } else {
                    0
                };
                let inputs = instruction.operands_from(skipped);
                if !instruction.possible_pointers().is_empty() {
                    self.any_access(position, instruction, inputs, result.map(Node::Value));
                }
                inputs
            }
        };
        if result.is_some() {
            self.graph.effects[position].push(node);
            inputs.iter().for_each(|&input| self.graph.link(Node::Value(input), node));
        }
    }

    fn call(&mut self, function: Id, arguments: &[Id]) {
        let parameters = self.parameters.get(&function).cloned().unwrap_or_default();
        for (&argument, parameter) in arguments.iter().zip(parameters) {
            self.graph.link(Node::Value(argument), Node::Value(parameter));
            if let Some((given, own)) = self.memory(argument).zip(self.memory(parameter)) {
                self.graph.link(given, own);
                self.graph.link(own, given);
            }
        }
    }

    /// Any other instruction may read and write through each of its pointers. Unless it is an
    /// atomic, any of its operands may also be part of an address.
    fn any_access(
        &mut self,
        position: usize,
        instruction: Instruction<'_>,
        inputs: &[Id],
        result: Option<Node>,
    ) {
        let sites = self.accesses.sites();
        let first = sites.partition_point(|site| site.position < position);
        let site = sites.get(first).filter(|site| site.position == position);
        let is_atomic = site.is_some_and(|site| site.is_atomic);
        let pointers: Vec<Id> =
            inputs.iter().copied().filter(|&id| self.memory(id).is_some()).collect();
        let may_access =
            site.is_some() || matches!(instruction.op(), None | Some(Op::CopyMemory | Op::ExtInst));
        if !may_access {
            // A pointer that is chosen or copied may be either of its sources.
            let own = instruction
                .operand(1)
                .ok()
                .filter(|_| result.is_some())
                .and_then(|id| self.memory(id));
            for (source, own) in
                pointers.iter().filter_map(|&it| self.memory(it).zip(own)).collect::<Vec<_>>()
            {
                self.graph.link(source, own);
                self.graph.link(own, source);
            }
            return;
        }
        for &pointer in &pointers {
            self.control(if is_atomic { std::slice::from_ref(&pointer) } else { inputs });
            self.write(position, pointer, inputs);
            let others = pointers.iter().filter_map(|&other| self.memory(other));
            for target in others.chain(result).collect::<Vec<_>>() {
                self.read(pointer, target);
            }
        }
    }
}
