//! A kernel's structure, as plain data that outlives its module.

use spirv::{Op, StorageClass};

use super::flow::{self, Block, Branch, Loop};
use super::lines::{self, SourceFile, SourceLine};
use super::work::{self, Sharing, Work};
use crate::Result;
use crate::access::find::Access;
use crate::access::trace::StepKind;
use crate::access::{Accesses, Site, Target};
use crate::module::Instruction;

/// What a kernel's code holds, and where each part came from.
#[derive(Clone, Debug)]
pub struct Outline {
    /// The source files that its lines refer to.
    pub files: Vec<SourceFile>,
    /// The name of each reachable function, the entry point first.
    pub functions: Vec<String>,
    /// One for each instruction, by position.
    pub statements: Vec<Statement>,
    /// The basic blocks.
    pub blocks: Vec<Block>,
    /// The loops, each after the one that encloses it in its function.
    pub loops: Vec<Loop>,
    /// The `if` and `switch` statements.
    pub branches: Vec<Branch>,
    /// The memory accesses, numbered as [`Accesses::sites`] numbers them.
    pub sites: Vec<MemorySite>,
}

/// One instruction.
#[derive(Clone, Copy, Debug)]
pub struct Statement {
    /// Its block.
    pub block: usize,
    /// Its source line, if the module has one.
    pub line: Option<SourceLine>,
    /// The id of the value that it defines.
    pub result: Option<u32>,
    /// What it costs.
    pub work: Work,
    /// A rough count of the machine instructions that it becomes.
    pub weight: u32,
}

/// A memory access, with what counting it needs.
#[derive(Clone, Debug)]
pub struct MemorySite {
    /// What it accesses, and how.
    pub site: Site,
    /// The bytes that one execution moves, if that is known.
    pub bytes: Option<u64>,
    /// Who moves those bytes.
    pub sharing: Sharing,
    /// A power of two that divides the offset and the size of every piece that it moves.
    pub granule: u32,
    /// Identifies the variable, for an access to shared or local memory.
    pub variable: Option<u32>,
    /// For an array of one invocation that is written at run time, its size.
    pub local_array_bytes: Option<u32>,
    /// An index depends on memory or on the invocation, so no unrolling makes it a constant.
    pub has_index_from_data: bool,
    /// It is an atomic that compilers do once for a whole subgroup, if its lanes share an address.
    pub is_combinable: bool,
}

impl Outline {
    pub(super) fn new(accesses: &Accesses<'_>, code: &[Instruction<'_>]) -> Result<Self> {
        let flow = flow::read(accesses, code)?;
        let (files, lines) = lines::read(accesses, code);
        let mut statements = Vec::with_capacity(code.len());
        let classifier = work::Classifier::new(accesses);
        for (number, block) in flow.blocks.iter().enumerate() {
            for position in block.positions.clone() {
                let result = classifier.result(code[position]).map(|value| value.id);
                let (work, weight) = if classifier.is_counted_by_caller(block.function) {
                    (Work::Other, 0)
                } else {
                    classifier.classify(code[position])
                };
                let line = lines[position];
                statements.push(Statement { block: number, line, result, work, weight });
            }
        }

        let mut sites = Vec::new();
        for (number, site) in accesses.sites().iter().enumerate() {
            let statement = &mut statements[site.position];
            if site.target != Target::Local {
                statement.weight = statement.weight.max(1);
                if statement.work != Work::Unknown {
                    statement.work = Work::Access;
                }
            }
            sites.push(memory_site(accesses, code, site, accesses.of_site(number)));
        }
        let flow::Flow { functions, blocks, loops, branches } = flow;
        Ok(Self { files, functions, statements, blocks, loops, branches, sites })
    }

    /// A loop and those around it, from the innermost outwards.
    pub fn enclosing_loops(&self, innermost: Option<usize>) -> impl Iterator<Item = usize> {
        std::iter::successors(innermost, |&number| self.loops[number].parent).take(self.loops.len())
    }

    /// The innermost loop around an instruction.
    pub fn loop_of(&self, position: usize) -> Option<usize> {
        self.blocks[self.statements[position].block].innermost_loop
    }

    /// The weight of one execution of a block.
    pub fn block_weight(&self, block: usize) -> u32 {
        let statements = &self.statements[self.blocks[block].positions.clone()];
        statements.iter().fold(0, |sum, statement| sum.saturating_add(statement.weight))
    }
}

fn memory_site(
    accesses: &Accesses<'_>,
    code: &[Instruction<'_>],
    site: &Site,
    access: Option<&Access>,
) -> MemorySite {
    let is_variable = matches!(site.target, Target::Shared | Target::Local);
    let sharing = match access.and_then(|access| access.lines) {
        Some(lines) if lines.is_per_subgroup => Sharing::Subgroup,
        Some(_) => Sharing::Workgroup,
        None => Sharing::Invocation,
    };
    let bytes = |access: &Access| {
        let per_line: u64 = access.runs.iter().map(|run| u64::from(run.bytes)).sum();
        per_line * access.lines.map_or(1, |lines| lines.count.into())
    };
    MemorySite {
        site: site.clone(),
        bytes: access
            .filter(|access| !access.runs.is_empty() && !site.is_image)
            .map(bytes)
            .or(site.texel_bytes.map(u64::from)),
        sharing,
        granule: access.map_or(1, granule),
        variable: access.filter(|_| is_variable).map(|access| access.path.root.id),
        local_array_bytes: access.and_then(|access| local_array_bytes(accesses, code, access)),
        has_index_from_data: false,
        // These are the associative operations on integers.
        is_combinable: code[site.position].op().is_some_and(|op| {
            (Op::AtomicIIncrement as u32..=Op::AtomicXor as u32).contains(&(op as u32))
        }),
    }
}

fn granule(access: &Access) -> u32 {
    let mut bits = access.path.fixed_bytes() as u32 | 1 << 31;
    for run in &access.runs {
        bits |= run.offset | run.bytes;
        // An address is known to be aligned only for its scalars.
        if access.path.target == Target::Address {
            bits |= run.scalar_bytes();
        }
    }
    for step in &access.path.steps {
        if let (StepKind::Element { stride, .. }, None) = (step.kind, step.constant) {
            bits |= stride;
        }
    }
    bits |= access.lines.map_or(0, |lines| lines.unit_bytes);
    1 << bits.trailing_zeros()
}

/// A table that only ever holds constants is left out, as compilers keep it in constant memory.
fn local_array_bytes(
    accesses: &Accesses<'_>,
    code: &[Instruction<'_>],
    access: &Access,
) -> Option<u32> {
    let tracer = &accesses.tracer;
    let module = accesses.entry.module;
    let root = access.path.root;
    if !matches!(tracer.storage_class(root.id)?, StorageClass::Function | StorageClass::Private) {
        return None;
    }
    let writes_data = |instruction: &Instruction<'_>| match *instruction.operands() {
        [pointer, value, ..] if instruction.is(Op::Store) => {
            module.definition(value).is_err()
                && tracer.path(pointer).is_some_and(|path| path.root.id == root.id)
        }
        _ => false,
    };
    let pointee = module.definition(root.type_id).ok()?.operand(2).ok()?;
    tracer.layouts.standard_bytes(pointee).filter(|_| code.iter().any(writes_data))
}
