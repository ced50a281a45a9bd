//! Finds a kernel's blocks, loops and branches.

use std::ops::Range;

use foldhash::{HashMap, HashSet};
use spirv::Op;

use crate::access::Accesses;
use crate::module::{Id, Instruction};
use crate::{Error, Result};

/// A basic block. A function's first block includes its parameters, and its last its end.
#[derive(Clone, Debug)]
pub struct Block {
    /// Its instructions.
    pub positions: Range<usize>,
    /// Its function.
    pub function: usize,
    /// The loop around it. A function that is called only in one loop is within that loop.
    pub innermost_loop: Option<usize>,
    /// The driver calls its function, any number of times, so it cannot be counted.
    pub is_callback: bool,
    pub(super) label: Id,
    /// The first position after its phis and variables, where code can be added.
    pub(super) body: usize,
    /// The position of its merge instruction, or else of its terminator.
    pub(super) tail: usize,
    pub(super) terminator: usize,
    pub(super) successors: Vec<usize>,
    pub(super) predecessors: Vec<usize>,
    /// The functions that it calls.
    pub(super) callees: Vec<usize>,
}

/// A loop.
#[derive(Clone, Debug)]
pub struct Loop {
    /// The block that begins each iteration.
    pub header: usize,
    /// The one block that leads into it, unless there are several.
    pub entry: Option<usize>,
    /// The loop around it.
    pub parent: Option<usize>,
    /// The position that best stands for it in the source: its first exit test, or its header.
    pub position: usize,
    /// Its blocks in its own function.
    pub(super) blocks: Vec<usize>,
    pub(super) merge: usize,
    /// The block of its first exit test, and whether the loop goes on if the condition holds.
    pub(super) exit_test: Option<(usize, bool)>,
}

/// An `if` or a `switch`.
#[derive(Clone, Debug)]
pub struct Branch {
    /// The block that ends with it.
    pub header: usize,
    /// The position of the instruction that branches.
    pub position: usize,
    /// The blocks of all its sides, in its own function.
    pub blocks: Vec<usize>,
    /// The blocks of the functions that are called only from those.
    pub called_blocks: Vec<usize>,
    /// The first block of each side that does anything.
    pub sides: Vec<usize>,
    /// The block in which the sides meet again.
    pub merge: usize,
    /// A side may return, or break out of an enclosing construct.
    pub has_other_exits: bool,
}

pub(super) struct Flow {
    pub functions: Vec<String>,
    pub blocks: Vec<Block>,
    pub loops: Vec<Loop>,
    pub branches: Vec<Branch>,
}

pub(super) fn read(accesses: &Accesses<'_>, code: &[Instruction<'_>]) -> Result<Flow> {
    let ids: Vec<Id> = accesses.functions.iter().map(|function| function[2]).collect();
    let name = |(number, &id): (usize, &Id)| {
        let fallback = || match number {
            0 => accesses.entry.name().to_vec(),
            _ => format!("_{id}").into(),
        };
        let name = accesses.entry.module.name(id).unwrap_or_else(fallback);
        // glslang appends the types of the parameters.
        String::from_utf8_lossy(&name).split('(').next().unwrap_or_default().to_owned()
    };
    let functions = ids.iter().enumerate().map(name).collect();
    let mut flow =
        Flow { functions, blocks: split(code)?, loops: Vec::new(), branches: Vec::new() };
    flow.connect(accesses, code, &ids)?;
    flow.find_constructs(code)?;
    flow.nest_functions();
    Ok(flow)
}

fn malformed() -> Error {
    Error::Malformed("its blocks are not well formed".into())
}

fn split(code: &[Instruction<'_>]) -> Result<Vec<Block>> {
    let mut blocks = Vec::new();
    let mut start = 0;
    let functions = code.chunk_by(|_, next| !next.is(Op::Function));
    for (function, instructions) in functions.enumerate() {
        let first_label =
            instructions.iter().position(|it| it.is(Op::Label)).ok_or_else(malformed)?;
        let mut prefix = first_label;
        for own in instructions[first_label..].chunk_by(|_, next| !next.is(Op::Label)) {
            let label_position = start + prefix;
            let positions = start..label_position + own.len();
            let is_filler = |it: &Instruction<'_>| {
                matches!(it.op(), Some(Op::FunctionEnd | Op::Line | Op::NoLine))
            };
            let terminator = own.iter().rposition(|it| !is_filler(it)).filter(|&at| at > 0);
            let terminator = terminator.ok_or_else(malformed)?;
            let is_merge = |it: &Instruction<'_>| it.is(Op::LoopMerge) || it.is(Op::SelectionMerge);
            let is_prologue = |it: &Instruction<'_>| {
                matches!(it.op(), Some(Op::Phi | Op::Variable | Op::UntypedVariableKHR))
            };
            start = positions.end;
            prefix = 0;
            blocks.push(Block {
                positions,
                function,
                innermost_loop: None,
                is_callback: false,
                label: own[0].operand(0)?,
                body: label_position + own.iter().rposition(is_prologue).unwrap_or(0) + 1,
                tail: label_position + own.iter().position(is_merge).unwrap_or(terminator),
                terminator: label_position + terminator,
                successors: Vec::new(),
                predecessors: Vec::new(),
                callees: Vec::new(),
            });
        }
    }
    Ok(blocks)
}

impl Flow {
    fn numbers_by_label(&self) -> HashMap<Id, usize> {
        self.blocks.iter().enumerate().map(|(number, block)| (block.label, number)).collect()
    }

    /// Finds the edges between blocks, and the calls between functions.
    fn connect(
        &mut self,
        accesses: &Accesses<'_>,
        code: &[Instruction<'_>],
        ids: &[Id],
    ) -> Result<()> {
        let numbers = self.numbers_by_label();
        let functions: HashMap<Id, usize> = ids.iter().copied().zip(0..).collect();
        let mut callbacks = Vec::new();
        for number in 0..self.blocks.len() {
            for label in targets(accesses, code[self.blocks[number].terminator]) {
                let target = *numbers.get(&label).ok_or_else(malformed)?;
                self.blocks[number].successors.push(target);
                self.blocks[target].predecessors.push(number);
            }
            let block = &mut self.blocks[number];
            for &instruction in &code[block.positions.clone()] {
                let named = crate::entry::callees(instruction).iter();
                let named = named.filter_map(|id| functions.get(id).copied());
                if instruction.is(Op::FunctionCall) {
                    block.callees.extend(named);
                } else {
                    // A literal may equal the entry point's id, and that is never a callback.
                    callbacks.extend(named.filter(|&function| function > 0));
                }
            }
        }
        let callbacks = called_from(&self.blocks, callbacks);
        for block in &mut self.blocks {
            block.is_callback = callbacks.contains(&block.function);
        }
        Ok(())
    }

    /// Finds the loops and branches. Blocks come after those that dominate them, so a construct is
    /// found after all that enclose it.
    fn find_constructs(&mut self, code: &[Instruction<'_>]) -> Result<()> {
        let numbers = self.numbers_by_label();
        // The merge blocks and continue targets of the constructs around each block.
        let mut exits: Vec<Vec<usize>> = vec![Vec::new(); self.blocks.len()];
        for header in 0..self.blocks.len() {
            let instruction = code[self.blocks[header].tail];
            let is_loop = instruction.is(Op::LoopMerge);
            if !is_loop && !instruction.is(Op::SelectionMerge) {
                continue;
            }
            let operand =
                |index| numbers.get(&instruction.operand(index)?).copied().ok_or_else(malformed);
            let merge = operand(0)?;
            let (blocks, has_other_exits) = self.construct(header, merge, &exits[header]);
            let mut own_exits = vec![merge];
            if is_loop {
                own_exits.extend([operand(1)?, header]);
            }
            blocks.iter().for_each(|&block| exits[block].extend(&own_exits));
            if is_loop {
                self.add_loop(code, header, merge, blocks);
            } else {
                let position = self.blocks[header].terminator;
                let called_blocks = self.called_only_from(&blocks);
                let sides = blocks
                    .iter()
                    .copied()
                    .filter(|it| self.blocks[header].successors.contains(it))
                    .collect();
                self.branches.push(Branch {
                    header,
                    position,
                    blocks,
                    called_blocks,
                    sides,
                    merge,
                    has_other_exits,
                });
            }
        }
        Ok(())
    }

    /// The blocks between a header and its merge block, and whether control leaves them elsewhere.
    fn construct(&self, header: usize, merge: usize, outer_exits: &[usize]) -> (Vec<usize>, bool) {
        let mut seen = HashSet::from_iter([header, merge]);
        let mut blocks = Vec::new();
        let mut has_other_exits = false;
        let mut pending = self.blocks[header].successors.clone();
        while let Some(number) = pending.pop() {
            if number != merge && outer_exits.contains(&number) {
                has_other_exits = true;
            } else if seen.insert(number) {
                blocks.push(number);
                has_other_exits |= self.blocks[number].successors.is_empty();
                pending.extend(&self.blocks[number].successors);
            }
        }
        blocks.sort_unstable();
        (blocks, has_other_exits)
    }

    fn add_loop(
        &mut self,
        code: &[Instruction<'_>],
        header: usize,
        merge: usize,
        mut blocks: Vec<usize>,
    ) {
        blocks.insert(0, header);
        let outside = self.blocks[header].predecessors.iter().filter(|it| !blocks.contains(it));
        // Compilers leave unreachable continue blocks, which branch to the header too.
        let outside: Vec<_> = outside.copied().filter(|&block| block < header).collect();
        let entry = match outside[..] {
            [only] if self.blocks[only].successors.len() == 1 => Some(only),
            _ => None,
        };
        let leaves = |block: usize| block == merge || self.blocks[block].successors == [merge];
        let exit_test = blocks.iter().find_map(|&number| {
            let block = &self.blocks[number];
            match block.successors[..] {
                [yes, no]
                    if code[block.terminator].is(Op::BranchConditional)
                        && leaves(yes) != leaves(no) =>
                {
                    Some((number, leaves(no)))
                }
                _ => None,
            }
        });
        let position = self.blocks[exit_test.map_or(header, |(block, _)| block)].terminator;
        let parent = self.blocks[header].innermost_loop;
        for &block in &blocks {
            self.blocks[block].innermost_loop = Some(self.loops.len());
        }
        self.loops.push(Loop { header, entry, parent, position, blocks, merge, exit_test });
    }

    fn called_only_from(&self, blocks: &[usize]) -> Vec<usize> {
        let callees = blocks.iter().flat_map(|&block| self.blocks[block].callees.clone());
        let mut functions = called_from(&self.blocks, callees.collect());
        if functions.is_empty() {
            return Vec::new();
        }
        let is_outside = |(number, block): &(usize, &Block)| {
            !blocks.contains(number) && !functions.contains(&block.function)
        };
        let others = self.blocks.iter().enumerate().filter(is_outside);
        let shared = others.flat_map(|(_, block)| block.callees.clone()).collect();
        functions = &functions - &called_from(&self.blocks, shared);
        (0..self.blocks.len()).filter(|&it| functions.contains(&self.blocks[it].function)).collect()
    }

    /// Puts each function that is called in only one loop into that loop.
    fn nest_functions(&mut self) {
        for function in 1..self.functions.len() {
            let callers = self.blocks.iter().filter(|block| block.callees.contains(&function));
            let mut loops = callers.map(|block| block.innermost_loop);
            let Some(outer) = loops.next().filter(|first| loops.all(|it| it == *first)) else {
                continue;
            };
            for block in self.blocks.iter_mut().filter(|block| block.function == function) {
                block.innermost_loop = block.innermost_loop.or(outer);
            }
            for own in
                self.loops.iter_mut().filter(|it| self.blocks[it.header].function == function)
            {
                own.parent = own.parent.or(outer);
            }
        }
    }
}

/// These functions, and all that they call.
pub(super) fn called_from(blocks: &[Block], mut pending: Vec<usize>) -> HashSet<usize> {
    let mut found = HashSet::default();
    while let Some(function) = pending.pop() {
        if found.insert(function) {
            let own = blocks.iter().filter(|block| block.function == function);
            pending.extend(own.flat_map(|block| &block.callees));
        }
    }
    found
}

/// The labels that a terminator may branch to.
fn targets(accesses: &Accesses<'_>, terminator: Instruction<'_>) -> Vec<Id> {
    match (terminator.op(), terminator.operands()) {
        (Some(Op::Branch), &[target]) => vec![target],
        (Some(Op::BranchConditional), &[_, yes, no, ..]) => vec![yes, no],
        (Some(Op::Switch), &[selector, default, ref cases @ ..]) => {
            let tracer = &accesses.tracer;
            let is_wide =
                tracer.value(selector).is_some_and(|it| tracer.integer_format(it).0 == 64);
            let labels = cases.chunks(if is_wide { 3 } else { 2 }).filter_map(|case| case.last());
            labels.copied().chain([default]).collect()
        }
        _ => Vec::new(),
    }
}
