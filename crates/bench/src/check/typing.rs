//! Cuts memory into [parts](Part), and finds the type of each.
//!
//! A type comes from the first of these that gives one: the workload, how the baseline accessed the
//! bytes, what its code declares, and the values themselves.

use std::collections::BTreeMap;
use std::ops::Range;

use fixedbitset::FixedBitSet;
use gpulap::{Access, Result, Scalar};

use super::floats::Float;
use super::parts::{Part, TypeSource};
use super::{TypeHints, infer, signature};
use crate::Workload;
use crate::blob::{Blob, windows};
use crate::descriptors::elements_of;
use crate::instrumented::Footprint;
use crate::value::number::is_float;
use crate::variant::Fitted;

/// An input is cut at this many pointers at most. A list or a tree has one for each node.
const MAX_CUTS: usize = 256;

/// Frameworks place their tensors at multiples of this.
const BLOCK_BYTES: u64 = 512;

/// A type is inferred from a block, or else from this much.
const LARGE_SAMPLE_BYTES: u64 = 4096;

const TRACED_FLOATS: [(u8, Scalar); 4] = [
    (Footprint::F16, Scalar::F16),
    (Footprint::BF16, Scalar::Bf16),
    (Footprint::F32, Scalar::F32),
    (Footprint::F64, Scalar::F64),
];

/// All the sources of type information.
pub(super) struct TypeEvidence<'a> {
    pub workload: &'a Workload,
    pub baseline: &'a Fitted,
    /// Memory before and after the baseline's run on the given inputs.
    pub states: [&'a [Blob]; 2],
    /// What it accessed in each memory, if all its accesses could be followed.
    pub footprints: Option<&'a [Footprint]>,
    /// Its code turns integers into floats, so those that it declares may be packed floats.
    pub reinterprets_floats: bool,
}

/// A range of an input between two of its pointers.
#[derive(Clone)]
struct Piece {
    index: usize,
    memory: usize,
    range: Range<u64>,
    start: Start,
}

/// What is known of the pointer or the binding at which a piece begins.
#[derive(Clone, Copy, Default)]
struct Start {
    given: Option<Scalar>,
    in_signature: Option<Scalar>,
    may_be_output: bool,
}

impl TypeEvidence<'_> {
    pub fn parts(&self) -> Result<Vec<Part>> {
        let pieces = self.pieces();
        let mut hints =
            self.workload.captured.as_ref().map(|it| it.hints.clone()).unwrap_or_default();
        let mut parts = self.type_all(&pieces, &hints)?;
        // A single number reveals little by itself, but usually has the type of the other buffers.
        if hints.0.is_empty() && parts.iter().any(|part| part.source == TypeSource::Unknown) {
            hints.0.extend(parts.iter().map(|part| part.element).filter(|&it| is_float(it)));
            parts = self.type_all(&pieces, &hints)?;
        }
        for part in &mut parts {
            match self.footprints {
                Some(footprints) => {
                    let with = |flag| {
                        elements_with(&footprints[part.memory], part, |cell| cell & flag != 0)
                    };
                    let read = with(Footprint::READ);
                    part.written = with(Footprint::WRITTEN);
                    part.read = Some(read);
                }
                None => part.written = part.changed(self.states)?,
            }
        }
        parts.sort_by_key(|part| (part.index, part.range.start));
        Ok(parts)
    }

    /// Cuts the inputs into pieces. Shared bytes go to the input whose type is best known.
    fn pieces(&self) -> Vec<Piece> {
        let (workload, baseline) = (self.workload, self.baseline);
        let access = |index| baseline.parameters().find(|it| it.0 == index).map(|it| it.1.access);
        let mut order = Vec::from_iter(0..workload.inputs.len());
        order.sort_by_key(|&index| {
            let is_typed = workload.element(index, None) != Scalar::U8;
            let use_rank = [Some(Access::Write), Some(Access::Read)]
                .iter()
                .position(|&it| it == access(index));
            (
                !workload.scratch.contains(&index),
                !is_typed,
                use_rank.unwrap_or(2),
                workload.inputs[index].bytes(),
            )
        });
        let targets = self.pointer_targets();
        let mut taken = vec![Vec::<Range<u64>>::new(); self.states[0].len()];
        let mut pieces = Vec::new();
        for index in order {
            let (memory, whole) = workload.locate(index);
            if workload.scratch.contains(&index) {
                taken[memory].push(whole);
                continue;
            }
            let at_binding = Start {
                given: workload.types.get(&index).copied(),
                may_be_output: access(index) == Some(Access::Write),
                ..Start::default()
            };
            let mut starts = BTreeMap::from([(whole.start, at_binding)]);
            let inside = targets.range((memory, whole.start)..(memory, whole.end)).take(MAX_CUTS);
            starts.extend(
                inside.map(|(&(_, at), &start)| (at, Start { given: at_binding.given, ..start })),
            );
            let replaced = workload.replacements.iter().map(|(at, value)| (at, value.element()));
            let typed = workload.part_types.iter().map(|(at, &element)| (at, element));
            for (&(own, offset), element) in replaced.filter(|it| it.1 != Scalar::U8).chain(typed) {
                if own == index {
                    starts.entry(whole.start + offset).or_insert(at_binding).given = Some(element);
                }
            }
            let ends = starts.keys().skip(1).copied().chain([whole.end]);
            for ((&begin, &start), end) in starts.iter().zip(ends) {
                let free = without(begin..end, &taken[memory]).into_iter();
                pieces.extend(free.map(|range| Piece { index, memory, range, start }));
            }
            taken[memory].push(whole);
        }
        pieces
    }

    /// What is known about each pointer's target, by memory and offset.
    fn pointer_targets(&self) -> BTreeMap<(usize, u64), Start> {
        let mut targets = BTreeMap::<_, Start>::new();
        let Some(captured) = &self.workload.captured else { return targets };
        let declared = declared_parameters(self.workload, self.baseline);
        for pointer in &captured.pointers {
            let parameter = declared.iter().find(|(offset, it)| {
                pointer.memory.is_none() && pointer.offset == *offset as u64 && it.is_pointer
            });
            let start = targets.entry(pointer.target).or_default();
            start.may_be_output |= !parameter.is_some_and(|(_, it)| it.is_const);
            start.in_signature = start.in_signature.or(parameter.and_then(|(_, it)| it.element));
        }
        targets
    }

    fn type_all(&self, pieces: &[Piece], hints: &TypeHints) -> Result<Vec<Part>> {
        let typed = pieces.iter().map(|piece| self.type_piece(piece, hints));
        Ok(typed.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    }

    fn type_piece(&self, piece: &Piece, hints: &TypeHints) -> Result<Vec<Part>> {
        if let Some(view) = self.baseline.descriptors.view(piece.index) {
            let parts = piece.whole(elements_of(view.format).0, TypeSource::Code).into_iter();
            return Ok(parts.map(|part| Part { view: Some(view), ..part }).collect());
        }
        let of_value =
            Some(self.workload.element(piece.index, None)).filter(|&it| it != Scalar::U8);
        if let Some(element) = piece.start.given.or(of_value.filter(|&it| is_float(it))) {
            return Ok(piece.whole(element, TypeSource::Given));
        }
        let footprint = self.footprints.map(|footprints| &footprints[piece.memory]);
        let seen = footprint
            .map_or(0, |it| cells(it, &piece.range).iter().fold(0, |all, cell| all | cell));
        let floats = Vec::from_iter(TRACED_FLOATS.into_iter().filter(|(flag, _)| seen & flag != 0));
        let is_seen_as_integers = seen & Footprint::INTEGER != 0;
        match (&floats[..], footprint) {
            (&[(_, only)], _) if !is_seen_as_integers => {
                return Ok(piece.whole(only, TypeSource::Code));
            }
            ([_, ..], Some(footprint)) => return Ok(piece.interleaved(footprint, &floats)),
            _ => {}
        }
        if let Some(element) = of_value {
            return Ok(piece.whole(element, TypeSource::Given));
        }
        if let Some(element) = piece.start.in_signature {
            return Ok(piece.whole(element, TypeSource::Signature));
        }
        let declared = self.baseline.declared(piece.index);
        let declared = declared.filter(|&it| !(is_float(it) && is_seen_as_integers));
        let is_plain = match declared {
            Some(element) => is_float(element) || element.bytes() == 1 || !self.reinterprets_floats,
            None => footprint.is_some() && (seen == 0 || !self.reinterprets_floats),
        };
        match (is_plain, declared) {
            (true, _) => Ok(piece.whole(declared.unwrap_or(Scalar::U8), TypeSource::Code)),
            (false, Some(element)) => self.infer(piece, hints, (element, TypeSource::Code)),
            (false, None) => self.infer(piece, hints, (Scalar::U8, TypeSource::Unknown)),
        }
    }

    /// The first values of a piece give its type, which holds until integers follow.
    fn infer(
        &self,
        piece: &Piece,
        hints: &TypeHints,
        otherwise: (Scalar, TypeSource),
    ) -> Result<Vec<Part>> {
        let [before, after] = self.states.map(|state| &state[piece.memory]);
        // An output's changed values are a better sample than whatever lies around them.
        let changed = before.changed_extent(after, piece.range.clone())?;
        let sampled = match &changed {
            Some(changed) => Some(changed.start..changed.end + 7),
            None => first_nonzero(after, piece.range.clone())?.map(|start| start..piece.range.end),
        };
        let mut element = None;
        if let Some(sampled) = sampled {
            let start = sampled.start - (sampled.start - piece.range.start) % 8;
            let end = piece
                .range
                .end
                .min(sampled.end - (sampled.end - start) % 8 + 8 * u64::from(changed.is_none()));
            for bytes in [BLOCK_BYTES, LARGE_SAMPLE_BYTES] {
                let sample = after.read(start..end.min(start + bytes))?;
                element = element.or_else(|| infer::float_type(&sample, hints));
            }
        }
        let Some(float) = element.and_then(Float::of) else {
            return Ok(piece.whole(otherwise.0, otherwise.1));
        };
        let end = end_of_floats(after, piece.range.clone(), float)?;
        let floats = Piece { range: piece.range.start..end, ..piece.clone() };
        let rest = Piece { range: end..piece.range.end, start: Start::default(), ..piece.clone() };
        let mut parts = floats.whole(float.scalar, TypeSource::Values);
        parts.extend(rest.whole(otherwise.0, otherwise.1));
        Ok(parts)
    }
}

/// The offset of each parameter that a captured CUDA kernel declares.
pub(super) fn declared_parameters(
    workload: &Workload,
    baseline: &Fitted,
) -> Vec<(usize, signature::Declared)> {
    let Some(captured) = &workload.captured else { return Vec::new() };
    let listed = captured.manifest.cuda.as_ref().map_or(&[][..], |cuda| &cuda.parameters);
    if !listed.is_empty() {
        return listed.iter().flat_map(signature::Declared::in_manifest).collect();
    }
    let places = gpulap::cuda::parameters(&baseline.variant.kernel).unwrap_or_default();
    let declared = signature::parameters(&captured.manifest.kernel.name);
    if declared.len() != places.len() {
        return Vec::new();
    }
    places.iter().map(|place| place.start as usize).zip(declared).collect()
}

impl Piece {
    fn part(&self, range: Range<u64>, element: Scalar, source: TypeSource) -> Part {
        Part {
            index: self.index,
            memory: self.memory,
            range,
            element,
            source,
            view: None,
            members: None,
            read: None,
            written: FixedBitSet::new(),
            poisoned: FixedBitSet::new(),
            may_be_output: self.start.may_be_output,
            is_unstable: false.into(),
        }
    }

    /// Makes the whole piece one part, and any leftover bytes another.
    fn whole(&self, element: Scalar, source: TypeSource) -> Vec<Part> {
        let Range { start, end } = self.range;
        let cut = end - (end - start) % element.bytes() as u64;
        let parts =
            [self.part(start..cut, element, source), self.part(cut..end, Scalar::U8, source)];
        parts.into_iter().filter(|part| !part.range.is_empty()).collect()
    }

    /// A part for each type of float that the baseline accessed, and one of bytes for all else.
    fn interleaved(&self, footprint: &Footprint, floats: &[(u8, Scalar)]) -> Vec<Part> {
        const ACCESSED: u8 = Footprint::READ | Footprint::WRITTEN;
        let mut rest = self.part(self.range.clone(), Scalar::U8, TypeSource::Code);
        let mut others = rest.all();
        let mut parts = Vec::new();
        for &(flag, element) in floats {
            let Some(mut part) =
                self.whole(element, TypeSource::Code).into_iter().find(|it| it.element == element)
            else {
                continue;
            };
            let mut members = elements_with(footprint, &part, |cell| cell & !ACCESSED == flag);
            members
                .difference_with(&elements_with(footprint, &part, |cell| cell & !ACCESSED != flag));
            for member in members.ones() {
                others.remove_range(member * part.size()..(member + 1) * part.size());
            }
            part.members = Some(members);
            parts.push(part);
        }
        rest.members = Some(others);
        parts.push(rest);
        parts.retain(|part| part.members.as_ref().is_some_and(|members| !members.is_clear()));
        parts
    }
}

/// The cells that a range of memory touches.
fn cells<'a>(footprint: &'a Footprint, range: &Range<u64>) -> &'a [u8] {
    let first = range.start / footprint.cell_bytes;
    &footprint.cells[first as usize..range.end.div_ceil(footprint.cell_bytes) as usize]
}

/// The elements of a part that touch a cell which `matches`.
fn elements_with(footprint: &Footprint, part: &Part, matches: impl Fn(u8) -> bool) -> FixedBitSet {
    let mut set = FixedBitSet::new();
    let mut next = part.range.start - part.range.start % footprint.cell_bytes;
    for run in cells(footprint, &part.range).chunk_by(|&a, &b| matches(a) == matches(b)) {
        let start = next.max(part.range.start) - part.range.start;
        next += run.len() as u64 * footprint.cell_bytes;
        let end = next.min(part.range.end) - part.range.start;
        if matches(run[0]) {
            set.grow(part.length());
            set.insert_range(start as usize / part.size()..(end as usize).div_ceil(part.size()));
        }
    }
    if let Some(members) = &part.members {
        set.intersect_with(members);
    }
    set
}

/// What is left of a range when others are taken out of it.
pub(super) fn without(range: Range<u64>, others: &[Range<u64>]) -> Vec<Range<u64>> {
    let mut left = vec![range];
    for other in others {
        let sides =
            |it: Range<u64>| [it.start..it.end.min(other.start), it.start.max(other.end)..it.end];
        left = left.into_iter().flat_map(sides).filter(|side| !side.is_empty()).collect();
    }
    left
}

fn first_nonzero(blob: &Blob, range: Range<u64>) -> Result<Option<u64>> {
    for window in windows(range) {
        if let Some(position) = blob.read(window.clone())?.iter().position(|&byte| byte != 0) {
            return Ok(Some(window.start + position as u64));
        }
    }
    Ok(None)
}

/// Where the first block of integers after the start of a range is, or else its end.
fn end_of_floats(blob: &Blob, range: Range<u64>, float: Float) -> Result<u64> {
    for window in windows(range.start + BLOCK_BYTES..range.end) {
        let bytes = blob.read(window.clone())?;
        let mut blocks = bytes.chunks(BLOCK_BYTES as usize);
        if let Some(block) = blocks.position(|block| infer::holds_integers(block, float)) {
            return Ok(window.start + block as u64 * BLOCK_BYTES);
        }
    }
    Ok(range.end)
}
