//! Static analysis of how a kernel uses floats and how it synchronizes.

use spirv::{Decoration, GlslStd450Op, MemoryAccess, MemorySemantics, Op, Scope};

use super::layout::LaidOutType;
use super::{Accesses, Target};
use crate::module::{Id, Instruction, instructions};
use crate::reflect::{Number, NumberKind};

const ORDERING: MemorySemantics = MemorySemantics::ACQUIRE
    .union(MemorySemantics::RELEASE)
    .union(MemorySemantics::ACQUIRE_RELEASE)
    .union(MemorySemantics::SEQUENTIALLY_CONSISTENT);
const BUFFER_MEMORY: MemorySemantics =
    MemorySemantics::UNIFORM_MEMORY.union(MemorySemantics::IMAGE_MEMORY);

/// Far above any device's limit on push constants.
const MAX_CONSTANT_BYTES: u32 = 64 << 10;

fn is_float(number: Number) -> bool {
    matches!(number.kind, NumberKind::Float | NumberKind::BFloat | NumberKind::OtherFloat)
}

impl<'a> Accesses<'a> {
    pub(crate) fn code(&self) -> impl Iterator<Item = Instruction<'a>> {
        self.functions.iter().flat_map(|function| instructions(function))
    }

    /// Whether the kernel packs or unpacks halves, or casts bits between integers and floats.
    pub fn reinterprets_floats(&self) -> bool {
        let glsl = self.entry.module.instruction_sets(b"GLSL.std.450");
        let packing = [GlslStd450Op::PackHalf2x16 as u32, GlslStd450Op::UnpackHalf2x16 as u32];
        let holds_floats = |type_id| self.tracer.layouts.number(type_id).is_some_and(is_float);
        self.code().any(|instruction| match (instruction.op(), instruction.operands()) {
            (Some(Op::ExtInst), [_, _, set, number, ..]) => {
                glsl.contains(set) && packing.contains(number)
            }
            (Some(Op::Bitcast), &[type_id, _, from]) => {
                let from = self.tracer.value(from);
                from.is_some_and(|from| holds_floats(from.type_id) != holds_floats(type_id))
            }
            _ => false,
        })
    }

    /// The offset and type of each float in its push constants, by offset.
    pub fn float_constants(&self) -> Vec<(u32, Number)> {
        let Ok(Some(variable)) = self.entry.push_constant_variable() else { return Vec::new() };
        let Ok(block) = self.entry.module.pointee(variable) else { return Vec::new() };
        let runs = self.tracer.layouts.runs(LaidOutType::new(block, true)).unwrap_or_default();
        let runs =
            runs.iter().filter(|run| is_float(run.number) && run.end() <= MAX_CONSTANT_BYTES);
        let floats = runs.flat_map(|run| run.scalars().map(|offset| (offset, run.number)));
        let mut floats: Vec<_> = floats.take(MAX_CONSTANT_BYTES as usize).collect();
        floats.sort_by_key(|&(offset, _)| offset);
        floats
    }

    /// Whether all the invocations of a workgroup wait for each other at this instruction.
    pub(crate) fn is_workgroup_barrier(&self, instruction: Instruction<'_>) -> bool {
        let scope = instruction.operand(0).ok();
        (instruction.is(Op::ControlBarrier) || instruction.is(Op::ControlBarrierWaitINTEL))
            && scope.and_then(|id| self.tracer.constant(id)) != Some(Scope::Subgroup as u32)
    }

    /// Whether the kernel may order accesses to buffers by a protocol of its own, such as a lock.
    pub(super) fn may_synchronize_buffers(&self) -> bool {
        let is_buffer = |target: &Target| !matches!(target, Target::Shared | Target::Local);
        let has_atomics = self.sites.iter().any(|site| site.is_atomic && is_buffer(&site.target));
        let has_fences = self.code().any(|it| match (it.op(), it.operands()) {
            (Some(Op::MemoryBarrier | Op::ControlBarrier), &[.., semantics]) => {
                self.may_have(semantics, BUFFER_MEMORY)
            }
            _ => false,
        });
        let is_coherent = self.has_coherent_accesses();
        if has_atomics {
            has_fences || is_coherent || self.has_ordered_atomics()
        } else {
            is_coherent && self.has_lone_fences()
        }
    }

    /// Whether the kernel may order accesses to shared memory by a protocol of its own.
    pub(super) fn may_synchronize_shared(&self) -> bool {
        let has_atomics = self.sites.iter().any(|it| it.is_atomic && it.target == Target::Shared);
        has_atomics && (self.has_lone_fences() || self.has_ordered_atomics())
    }

    fn may_have(&self, semantics: Id, bits: MemorySemantics) -> bool {
        self.tracer.constant(semantics).is_none_or(|value| value & bits.bits() != 0)
    }

    fn has_ordered_atomics(&self) -> bool {
        let code = Vec::from_iter(self.code());
        let mut atomics = self.checked.iter().filter(|access| self.sites[access.site].is_atomic);
        atomics.any(|access| {
            // The pointer is followed by the scope, and then by the semantics.
            let semantics = code[access.position].operand(access.operand + 2);
            semantics.is_ok_and(|semantics| self.may_have(semantics, ORDERING))
        })
    }

    /// Whether it has a memory barrier that is not next to a control barrier.
    fn has_lone_fences(&self) -> bool {
        let is_barrier =
            |it: &Instruction<'_>| it.is(Op::MemoryBarrier) || it.is(Op::ControlBarrier);
        let code: Vec<_> = self.code().filter(|it| !it.is(Op::Line)).collect();
        let mut groups = code.chunk_by(|left, right| is_barrier(left) && is_barrier(right));
        groups.any(|group| group.iter().all(|it| it.is(Op::MemoryBarrier)))
    }

    fn has_coherent_accesses(&self) -> bool {
        let kinds = [Decoration::Coherent as u32, Decoration::Volatile as u32];
        let is_decorated =
            self.entry.module.globals.iter().any(|it| match (it.op(), it.operands()) {
                (Some(Op::Decorate), [_, kind]) | (Some(Op::MemberDecorate), [_, _, kind]) => {
                    kinds.contains(kind)
                }
                _ => false,
            });
        // Under Vulkan's memory model, each access has flags instead, as does shared memory.
        let flags = MemoryAccess::VOLATILE | MemoryAccess::NON_PRIVATE_POINTER;
        let is_buffer = |id| self.tracer.path(id).is_some_and(|it| it.target != Target::Shared);
        is_decorated
            || self.code().any(|it| match (it.op(), it.operands()) {
                (Some(Op::Load), &[_, _, pointer, given, ..])
                | (Some(Op::Store), &[pointer, _, given, ..]) => {
                    given & flags.bits() != 0 && is_buffer(pointer)
                }
                _ => false,
            })
    }
}
