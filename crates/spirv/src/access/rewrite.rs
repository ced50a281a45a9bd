//! Copies the kernel's functions, and adds checks around each access.

use foldhash::{HashMap, HashSet};
use spirv::{Decoration, LoopControl, Op};

use super::emitter::Emitter;
use super::find::{Access, is_redirected};
use super::locate::Locator;
use super::log::{Program, Tables};
use super::races::{Plan, Races};
use super::record::{CHECK_BITS, Recorder};
use super::split::Splitter;
use super::{Accesses, Options, Target, footprint, images, wrapper};
use crate::builder::{Value, emit};
use crate::module::{Id, Instruction, instructions};
use crate::{Error, Result};

pub(super) fn instrument<'a>(accesses: &Accesses<'a>, options: &Options) -> Result<Program> {
    let by_address = || accesses.checked.iter().filter(|it| it.path.target == Target::Address);
    let memories = if by_address().next().is_some() { Some(options.memories) } else { None };
    let tables = Tables::new(accesses.tracer.descriptor_count, memories)?;
    let plan = Plan::new(accesses, options);
    let mut emitter = Emitter::new(accesses.entry)?;
    let mut rewriter = Rewriter {
        races: Races::new(&mut emitter, &plan),
        recorder: Recorder::new(accesses.checked.len()),
        emitter,
        accesses,
        options,
        tables,
        pending: &accesses.checked,
        position: 0,
        splitter: Splitter::default(),
        last_tracked: 0,
    };
    for function in &accesses.functions {
        rewriter.function(function);
    }

    let Rewriter { mut emitter, recorder, races, .. } = rewriter;
    if recorder.checks.len() > 1 << CHECK_BITS {
        return Err(Error::Unsupported("has too many memory accesses to check".into()));
    }
    copy_unreachable_functions(accesses, &mut emitter.builder.code);
    let function = wrapper::define(
        &mut emitter,
        accesses.entry,
        |emitter| races.iter().for_each(|races| races.begin(emitter, options.subgroups)),
        |emitter| recorder.flush(emitter, tables.end()),
    );
    Ok(Program {
        code: wrapper::assemble(emitter, accesses.entry, function)?,
        sites: accesses.sites.clone(),
        record_count: recorder.records.len(),
        checks: recorder.checks,
        tables,
        zero_bytes: by_address().map(Access::reach).max().unwrap_or(0),
        has_footprint: options.footprint,
        max_footprint_bytes: 64 << 20,
        group_page: 0,
        races: plan.clone(),
    })
}

/// Unreachable functions are kept, because names and decorations may refer to them.
pub(crate) fn copy_unreachable_functions(accesses: &Accesses<'_>, code: &mut Vec<u32>) {
    let reached = HashSet::from_iter(accesses.functions.iter().map(|function| function[2]));
    let mut is_reached = false;
    for instruction in instructions(accesses.entry.module.functions) {
        if instruction.is(Op::Function) {
            is_reached = reached.contains(&instruction.0[2]);
        }
        if !is_reached {
            code.extend(instruction.0);
        }
    }
}

/// Marks the first loop in `code` as not to be unrolled, unless it has hints other than `Unroll`.
fn forbid_unrolling(code: &mut [u32]) {
    let before = instructions(code).take_while(|it| !it.is(Op::LoopMerge));
    let start: usize = before.map(|instruction| instruction.0.len()).sum();
    let Some(merge) = instructions(&code[start..]).next() else { return };
    if merge.has(2, LoopControl::NONE.bits()) || merge.has(2, LoopControl::UNROLL.bits()) {
        code[start + 3] = LoopControl::DONT_UNROLL.bits();
    }
}

struct Rewriter<'a, 'b> {
    accesses: &'b Accesses<'a>,
    options: &'b Options,
    tables: Tables,
    emitter: Emitter<'a>,
    recorder: Recorder,
    races: Option<Races<'b>>,
    /// The accesses that are still to come.
    pending: &'b [Access],
    position: usize,
    splitter: Splitter,
    /// Where in the new code a footprint or a race was last recorded.
    last_tracked: usize,
}

impl Rewriter<'_, '_> {
    fn function(&mut self, function: &[u32]) {
        let code = Vec::from_iter(instructions(function));
        // By its merge block, where each loop begins in the new code.
        let mut loops = HashMap::default();
        for block in code.chunk_by(|_, next| !next.is(Op::Label)) {
            let first_label = block[0].operand(0).unwrap_or(0);
            self.splitter.begin_block(block);
            if let Some(start) = loops.remove(&first_label)
                && self.options.keeps_loops_rolled
                && self.last_tracked > start
            {
                forbid_unrolling(&mut self.emitter.builder.code[start..]);
            }
            let loop_merge = block.iter().find(|it| it.is(Op::LoopMerge));
            if let Some(&[merge, ..]) = loop_merge.map(|it| it.operands()) {
                loops.insert(merge, self.emitter.builder.code.len());
            }
            for &instruction in block {
                if self.splitter.admits(&self.emitter, instruction) {
                    self.instruction(instruction);
                }
                self.position += 1;
            }
        }
        self.splitter.end_function(&mut self.emitter);
    }

    fn instruction(&mut self, instruction: Instruction<'_>) {
        if let Some(races) = &self.races
            && self.accesses.is_workgroup_barrier(instruction)
        {
            races.barrier(&mut self.emitter);
        }

        let count = self.pending.iter().take_while(|it| it.position == self.position).count();
        let (own, later) = self.pending.split_at(count);
        self.pending = later;
        let mut words = instruction.0.to_vec();
        let mut guard = None;
        for access in own {
            if let Some(image) = &access.image {
                // Devices keep an access to an image within it, so it needs no guard.
                for (access, elements) in image.by_grid(access) {
                    self.observe(&access, elements);
                }
                continue;
            }
            let Some(is_valid) = self.observe(access, None) else { continue };
            if is_redirected(instruction, access) {
                let operand = &mut words[1 + access.operand];
                *operand = self.redirect(access, *operand, is_valid);
            } else {
                guard = Some(self.emitter.also(guard, is_valid));
            }
        }
        match guard {
            Some(is_valid) => {
                self.splitter.guarded(&mut self.emitter, &self.accesses.tracer, is_valid, words)
            }
            None => self.emitter.builder.code.extend(words),
        }
    }

    /// Emits all checks for one site. Returns its in-bounds condition, if the access needs one.
    /// A mask of `elements` confines the checks to part of an array of images.
    fn observe(&mut self, access: &Access, elements: Option<u32>) -> Option<Value> {
        let site = &self.accesses.sites[access.site];
        let emitter = &mut self.emitter;
        let mut locator = Locator { emitter, tracer: &self.accesses.tracer, tables: self.tables };
        let mut location = locator.locate(access);
        elements.into_iter().for_each(|it| images::confine(emitter, &mut location, it));
        if !(site.is_image && site.writes) {
            self.recorder.bounds(emitter, access.site, site, &location);
        }
        let located = emitter.builder.code.len();
        match self.options.groups.get(access.site) {
            _ if !self.options.footprint => {}
            None => footprint::mark(emitter, site, access, &location, None),
            Some(&Some(group)) => footprint::mark(emitter, site, access, &location, Some(group)),
            Some(None) => {}
        }
        if let Some(races) = &self.races {
            races.follow(emitter, &mut self.recorder, site, access, &location);
        }
        if emitter.builder.code.len() > located {
            self.last_tracked = located;
        }
        location.is_valid
    }

    /// Emits the replacement for a pointer or a texel coordinate, which is always in bounds.
    fn redirect(&mut self, access: &Access, original: Id, is_valid: Value) -> Id {
        let tracer = &self.accesses.tracer;
        let mut locator = Locator { emitter: &mut self.emitter, tracer, tables: self.tables };
        let operands = locator.redirect(access, is_valid);
        if access.is_texel || operands.len() == 1 {
            return operands[operands.len() - 1];
        }
        let type_id = tracer.value(original).map_or(0, |pointer| pointer.type_id);
        let builder = &mut self.emitter.builder;
        let pointer = builder.op(Op::AccessChain, type_id, &operands).id;
        let module = self.accesses.entry.module;
        let indices = access.path.steps.iter().map(|step| step.terms[0].id);
        let pairs = indices.zip(operands[1..].iter().copied()).chain([(original, pointer)]);
        for (old, new) in pairs {
            if old != new && module.is_decorated(old, Decoration::NonUniform) {
                emit(&mut builder.decorations, Op::Decorate, &[new, Decoration::NonUniform as u32]);
            }
        }
        pointer
    }
}
