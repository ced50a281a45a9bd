//! The what-ifs that move a memory access, or take it away.

use foldhash::HashMap;
use spirv::{BuiltIn, Decoration, Op, StorageClass};

use super::values::{Numeric, Sink};
use super::{CoalescedSite, unsuitable};
use crate::Result;
use crate::access::Target;
use crate::access::emitter::Emitter;
use crate::access::find::Access;
use crate::access::locate::Locator;
use crate::access::trace::StepKind;
use crate::analysis::Analysis;
use crate::analysis::rewrite::Pass;
use crate::builder::{Value, emit};
use crate::module::{Id, Instruction};

/// Every GPU's first cache holds this much.
const CACHED_BYTES: u32 = 8 << 10;

/// What becomes of one access.
#[derive(Clone, Copy)]
enum Change {
    /// It goes to the next element of this stream.
    Stream(usize),
    /// The index of this step is masked. That only lowers it, so it stays in bounds.
    Mask { step: usize, mask: u32 },
    /// Its dynamic indices are 0.
    ZeroIndices,
    /// Its result is made up from its address.
    MakeUp(Numeric),
    /// It does not run. Its address goes into the sink, and so does its value if it has one.
    Skip(Option<(Numeric, Id)>),
}

/// A range of a binding that all invocations go through in order, and then start over.
struct Stream {
    /// An alias of the binding, as an array of the accessed type.
    variable: Id,
    first: u32,
    length: u32,
    /// A private variable with this invocation's next element, counted from `first`.
    next: Id,
}

struct Changing<'a> {
    analysis: &'a Analysis<'a>,
    /// By position.
    changes: HashMap<usize, (&'a Access, Change)>,
    streams: Vec<Stream>,
    sink: Sink,
}

/// Rewrites a kernel with the change that `plan` chooses for each site.
fn change<'a>(
    analysis: &'a Analysis<'a>,
    sites: impl IntoIterator<Item = usize>,
    mut plan: impl FnMut(&mut Emitter<'a>, &mut Vec<Stream>, &'a Access) -> Result<Change>,
) -> Result<Vec<u32>> {
    let mut emitter = analysis.emitter()?;
    let sink = Sink::new(&mut emitter);
    let mut pass = Changing { analysis, changes: HashMap::default(), streams: Vec::new(), sink };
    for site in sites {
        let access = analysis.access(site).filter(|it| !it.is_texel && it.lines.is_none());
        let access = access.filter(|it| it.path.steps.iter().all(|step| step.terms.len() == 1));
        let access = access.ok_or_else(unsuitable)?;
        pass.changes
            .insert(access.position, (access, plan(&mut emitter, &mut pass.streams, access)?));
    }
    analysis.ensure_harmless(pass.changes.keys().copied())?;
    analysis.rewrite(emitter, &pass)
}

/// The type of a plain load or store.
fn moved_type(analysis: &Analysis<'_>, access: &Access) -> Result<Numeric> {
    let instruction = analysis.code[access.position];
    let pointee = access.path.pointee.filter(|_| instruction.accessed_pointer().is_some());
    Numeric::of(analysis, pointee.ok_or_else(unsuitable)?.type_id)
}

pub(super) fn coalesce<'a>(
    analysis: &'a Analysis<'a>,
    sites: &[CoalescedSite],
) -> Result<Vec<u32>> {
    let module = analysis.accesses.entry.module;
    let mut ranges = sites.iter().map(|site| &site.bytes);
    let mut numbers = HashMap::default();
    change(analysis, sites.iter().map(|it| it.site), |emitter, streams, access| {
        let numeric = moved_type(analysis, access)?;
        let size = numeric.bytes();
        let bytes = ranges.next().ok_or_else(unsuitable)?;
        let first = bytes.start.div_ceil(size);
        let length = (bytes.end / size).saturating_sub(first);
        let is_one_binding =
            matches!(&access.path.target, Target::Descriptors(range) if range.len() == 1);
        let binding = module.decoration(access.path.root.id, Decoration::Binding);
        let binding = binding
            .filter(|_| is_one_binding && size.is_power_of_two() && (1..1 << 31).contains(&length));
        let binding = binding.ok_or_else(unsuitable)?;
        let is_load = analysis.code[access.position].is(Op::Load);
        let number = numbers
            .entry((binding, numeric.type_id, first, length, is_load))
            .or_insert_with(|| {
                let variable = declare_alias(emitter, binding, numeric, is_load);
                streams.push(Stream { variable, first, length, next: emitter.private(0) });
                streams.len() - 1
            });
        Ok(Change::Stream(*number))
    })
}

fn declare_alias(
    emitter: &mut Emitter<'_>,
    binding: u32,
    element: Numeric,
    is_read_only: bool,
) -> Id {
    let builder = &mut emitter.builder;
    let [array, block] = [(); 2].map(|()| builder.id());
    emit(&mut builder.globals, Op::TypeRuntimeArray, &[array, element.type_id]);
    emit(&mut builder.globals, Op::TypeStruct, &[block, array]);
    let variable = builder.variable(StorageClass::StorageBuffer, block);
    builder.place_member(block, 0, 0);
    let decorations: [&[u32]; 4] = [
        &[array, Decoration::ArrayStride as u32, element.bytes()],
        &[block, Decoration::Block as u32],
        &[variable, Decoration::DescriptorSet as u32, 0],
        &[variable, Decoration::Binding as u32, binding],
    ];
    for operands in decorations {
        emit(&mut builder.decorations, Op::Decorate, operands);
    }
    if is_read_only {
        emit(
            &mut builder.decorations,
            Op::MemberDecorate,
            &[block, 0, Decoration::NonWritable as u32],
        );
    }
    emitter.variables.push(variable);
    variable
}

pub(super) fn cache_loads<'a>(analysis: &'a Analysis<'a>, sites: &[usize]) -> Result<Vec<u32>> {
    change(analysis, sites.iter().copied(), |_, _, access| {
        // Elsewhere, the elements before the accessed one need not exist.
        let has_start =
            matches!(access.path.target, Target::Descriptors(_)) || access.path.is_argument;
        let mut steps =
            access.path.steps.iter().enumerate().filter(|(_, step)| step.constant.is_none());
        match steps.next().map(|(number, step)| {
            (number, step.kind, analysis.accesses.tracer.integer_format(step.terms[0]))
        }) {
            Some((step, StepKind::Element { stride, .. }, (32, is_signed)))
                if has_start && !(is_signed && access.path.is_argument) =>
            {
                let elements = (CACHED_BYTES / stride.max(1)).max(1);
                Ok(Change::Mask { step, mask: (1 << elements.ilog2()) - 1 })
            }
            _ => Err(unsuitable()),
        }
    })
}

pub(super) fn drop_loads<'a>(analysis: &'a Analysis<'a>, sites: &[usize]) -> Result<Vec<u32>> {
    change(analysis, sites.iter().copied(), |_, _, access| {
        let is_load = analysis.code[access.position].is(Op::Load);
        if is_load { moved_type(analysis, access).map(Change::MakeUp) } else { Err(unsuitable()) }
    })
}

pub(super) fn drop_atomics<'a>(analysis: &'a Analysis<'a>, sites: &[usize]) -> Result<Vec<u32>> {
    change(analysis, sites.iter().copied(), |_, _, access| {
        // The pointer is followed by the scope, the semantics, and for most atomics the value.
        let value = analysis.code[access.position].operand(access.operand + 3).ok();
        let value = value.and_then(|id| analysis.accesses.tracer.value(id));
        Ok(Change::Skip(
            value.and_then(|it| Some((Numeric::of(analysis, it.type_id).ok()?, it.id))),
        ))
    })
}

pub(super) fn fix_indices<'a>(analysis: &'a Analysis<'a>, sites: &[usize]) -> Result<Vec<u32>> {
    change(analysis, sites.iter().copied(), |_, _, access| {
        let is_plain = analysis.code[access.position].accessed_pointer().is_some();
        if is_plain && access.path.target == Target::Local {
            Ok(Change::ZeroIndices)
        } else {
            Err(unsuitable())
        }
    })
}

impl<'a> Changing<'a> {
    /// How far a stream moves on when every invocation has taken one element.
    fn step(&self, stream: &Stream) -> u32 {
        let launch = &self.analysis.launch;
        (launch.workgroups() * u64::from(launch.workgroup_invocations()) % u64::from(stream.length))
            as u32
    }

    fn next_element(&self, emitter: &mut Emitter<'a>, stream: &Stream, access: &Access) -> Id {
        let own = emitter.get(stream.next);
        let ahead = emitter.add(own, self.step(stream));
        let wrapped = emitter.subtract(ahead, stream.length);
        let is_inside = emitter.less(ahead, stream.length);
        let next = emitter.select(is_inside, ahead, wrapped);
        emitter.set(stream.next, next);

        let element = access.path.pointee.map_or(0, |pointee| pointee.type_id);
        let pointer_type = emitter.builder.pointer_type(StorageClass::StorageBuffer, element);
        let operands =
            [stream.variable, emitter.builder.u32(0).id, emitter.add(own, stream.first).id];
        emitter.builder.op(Op::AccessChain, pointer_type, &operands).id
    }

    /// The access's pointer again, with each dynamic index as `index` returns it for its step.
    fn reindexed(
        &self,
        emitter: &mut Emitter<'a>,
        access: &Access,
        pointer: Id,
        mut index: impl FnMut(&mut Emitter<'a>, usize, Value) -> Value,
    ) -> Id {
        let mut operands = vec![access.path.root.id];
        for (number, step) in access.path.steps.iter().enumerate() {
            let term = step.terms[0];
            operands.push(if step.constant.is_some() {
                term.id
            } else {
                index(emitter, number, term).id
            });
        }
        let type_id = self.analysis.accesses.tracer.value(pointer).map_or(0, |it| it.type_id);
        emitter.builder.op(Op::AccessChain, type_id, &operands).id
    }
}

impl<'a> Pass<'a> for Changing<'a> {
    fn instruction(
        &self,
        emitter: &mut Emitter<'a>,
        position: usize,
        instruction: Instruction<'_>,
    ) {
        let Some(&(access, change)) = self.changes.get(&position) else {
            return emitter.copy(instruction);
        };
        let tracer = &self.analysis.accesses.tracer;
        let mut words = instruction.0.to_vec();
        let pointer = &mut words[1 + access.operand];
        let offset = |emitter: &mut Emitter<'a>| {
            Locator::without_tables(emitter, tracer).position(access).low
        };
        match change {
            Change::Stream(number) => {
                *pointer = self.next_element(emitter, &self.streams[number], access)
            }
            Change::Mask { step, mask } => {
                *pointer = self.reindexed(emitter, access, *pointer, |emitter, number, index| {
                    if number == step { emitter.and(index, mask) } else { index }
                });
            }
            Change::ZeroIndices => {
                let bits = offset(emitter);
                self.sink.add(emitter, bits);
                *pointer = self
                    .reindexed(emitter, access, *pointer, |emitter, _, _| emitter.builder.u32(0));
            }
            Change::MakeUp(numeric) => {
                let bits = offset(emitter);
                return numeric.make_up(emitter, words[2], bits);
            }
            Change::Skip(value) => {
                let mut bits = offset(emitter);
                if let Some((numeric, value)) = value {
                    let value = numeric.fold(emitter, value);
                    bits = emitter.xor(bits, value);
                }
                self.sink.add(emitter, bits);
                if let Some(result) = self.analysis.outline.statements[position].result {
                    let zero = emitter.null(words[1]);
                    emitter.builder.statement(Op::CopyObject, &[zero.type_id, result, zero.id]);
                }
                return;
            }
        }
        emitter.builder.code.extend(words);
    }

    fn prologue(&self, emitter: &mut Emitter<'a>) {
        let launch = &self.analysis.launch;
        for stream in &self.streams {
            let workgroup = emitter.workgroup_number(launch);
            let earlier = emitter.multiply(workgroup, launch.workgroup_invocations());
            let local = emitter.scalar_built_in(BuiltIn::LocalInvocationIndex);
            let invocation = emitter.add(earlier, local);
            let first = emitter.remainder(invocation, stream.length);
            emitter.set(stream.next, first);
        }
    }

    fn epilogue(&self, emitter: &mut Emitter<'a>) {
        if self
            .changes
            .values()
            .any(|(_, change)| matches!(change, Change::ZeroIndices | Change::Skip(_)))
        {
            self.sink.finish(emitter);
        }
    }
}
