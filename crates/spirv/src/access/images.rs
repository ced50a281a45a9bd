//! Locates a texel of an image, as if the image were an array of tightly packed texels.

use spirv::{Capability, Dim, Op};

use super::emitter::Emitter;
use super::find::Access;
use super::layout::Run;
use super::locate::Location;
use super::trace::{Path, Step, StepKind, Tracer};
use super::{Target, Texel};
use crate::builder::Value;
use crate::module::Id;

/// The texels of the images that a path may lead to. The planes of a video frame differ in theirs.
#[derive(Clone)]
pub(crate) struct TexelFormats {
    /// Each texel, smallest first. If there are several, a bit marks each element that has it.
    texels: Vec<(Run, u32)>,
    has_levels: bool,
}

impl TexelFormats {
    /// Returns `None` unless all are known.
    pub fn of(path: &Path, known: &[Texel]) -> Option<Self> {
        let Target::Descriptors(all) = &path.target else { return None };
        path.pointee?;
        let fixed = path.steps.first().and_then(|step| step.constant).map(|it| it as usize);
        let elements = fixed.map_or(0..all.len(), |element| element..element + 1);
        let mut formats = Self { texels: Vec::new(), has_levels: false };
        for element in elements.clone() {
            let texel = known.iter().find(|it| it.descriptor == all.start + element)?;
            let run = Run {
                offset: 0,
                bytes: texel.number.bits / 8 * texel.channels,
                number: texel.number,
            };
            let bit = 1_u32.unbounded_shl(element as u32);
            formats.has_levels |= texel.has_levels;
            match formats
                .texels
                .iter_mut()
                .find(|(it, _)| (it.bytes, it.number) == (run.bytes, run.number))
            {
                Some((_, elements)) => *elements |= bit,
                None => formats.texels.push((run, bit)),
            }
        }
        formats.texels.sort_by_key(|(run, _)| run.bytes);
        let most = if elements.end <= u32::BITS as usize { usize::MAX } else { 1 };
        (1..=most).contains(&formats.texels.len()).then_some(formats)
    }

    /// The size of a texel, if all have the same.
    pub fn common_bytes(&self) -> Option<u32> {
        let bytes = self.texels[0].0.bytes;
        self.texels.iter().all(|(run, _)| run.bytes == bytes).then_some(bytes)
    }
}

/// The operands of an access to one texel.
#[derive(Clone)]
pub(crate) struct ImageAccess {
    image: Id,
    coordinate: Value,
    /// How many axes the image has, with one for any layers.
    axes: u32,
    is_storage: bool,
    formats: TexelFormats,
}

impl ImageAccess {
    /// Returns `None` unless the coordinate is of 32-bit integers, and the images have one level.
    pub fn new(
        tracer: &Tracer<'_>,
        image: Id,
        coordinate: Id,
        formats: TexelFormats,
    ) -> Option<Self> {
        const FOR_STORAGE: u32 = 2;
        let declared = tracer.layouts.module.definition(tracer.value(image)?.type_id).ok()?;
        let &[_, _, dim, _, arrayed, _, sampled, ..] = declared.operands() else { return None };
        let dimensions =
            [Dim::Dim1D, Dim::Dim2D, Dim::Dim3D].iter().position(|&it| it as u32 == dim)?;
        let axes = dimensions as u32 + 1 + arrayed;
        let coordinate = tracer.value(coordinate)?;
        let is_vector = tracer.integer(coordinate.id).is_none();
        let is_plain = tracer.integer_format(coordinate).0 == 32 && is_vector == (axes > 1);
        let is_storage = sampled == FOR_STORAGE;
        (is_plain && !formats.has_levels).then_some(Self {
            image,
            coordinate,
            axes,
            is_storage,
            formats,
        })
    }

    /// Extends an access that ends at the image to one of its texels.
    pub fn of_smallest_texels(self, mut access: Access) -> Access {
        let run = self.formats.texels[0].0;
        access.path.steps.push(Step {
            terms: vec![self.coordinate],
            constant: None,
            kind: StepKind::Element { stride: run.bytes, length: None },
            name: access.path.name.clone(),
        });
        Access { runs: vec![run], is_texel: true, image: Some(self), ..access }
    }

    /// The access for each format, with the mask of the elements that have it if there are several.
    pub fn by_format(&self, access: &Access) -> Vec<(Access, Option<u32>)> {
        let with = |&(run, elements): &(Run, u32)| {
            let mut access = Access { runs: vec![run], ..access.clone() };
            let last = access.path.steps.last_mut().into_iter();
            last.for_each(|step| step.kind = StepKind::Element { stride: run.bytes, length: None });
            (access, (self.formats.texels.len() > 1).then_some(elements))
        };
        self.formats.texels.iter().map(with).collect()
    }

    /// The number of its texel, or `u32::MAX` if that is outside the image.
    pub fn index(&self, emitter: &mut Emitter<'_>, tracer: &Tracer<'_>) -> Value {
        emitter.require(Capability::ImageQuery);
        let uint = emitter.uint;
        let builder = &mut emitter.builder;
        let size_type =
            if self.axes > 1 { builder.type_id(Op::TypeVector, &[uint, self.axes]) } else { uint };
        let first_level = builder.u32(0);
        let size = if self.is_storage {
            builder.op(Op::ImageQuerySize, size_type, &[self.image])
        } else {
            builder.op(Op::ImageQuerySizeLod, size_type, &[self.image, first_level.id])
        };
        let is_signed = tracer.integer_format(self.coordinate).1;
        let component = builder.type_id(Op::TypeInt, &[32, is_signed.into()]);
        let mut index = first_level;
        let mut is_inside = None;
        for axis in (0..self.axes).rev() {
            let mut part = |whole: Value, type_id| match self.axes {
                1 => whole,
                _ => emitter.builder.op(Op::CompositeExtract, type_id, &[whole.id, axis]),
            };
            let length = part(size, uint);
            let at = part(self.coordinate, component);
            let at = emitter.unsigned(at);
            let fits = emitter.less(at, length);
            is_inside = Some(emitter.also(is_inside, fits));
            let outer = emitter.multiply(index, length);
            index = emitter.add(outer, at);
        }
        is_inside.map_or(index, |is_inside| emitter.select(is_inside, index, u32::MAX))
    }
}

/// Makes an access neither happen nor fail, unless it goes to one of these elements of its array.
pub(crate) fn confine(emitter: &mut Emitter<'_>, location: &mut Location, elements: u32) {
    let one = emitter.builder.u32(1);
    let own = emitter.shift_left(one, location.which);
    let common = emitter.and(own, elements);
    let applies = emitter.less(0, common);
    location.is_valid = Some(emitter.also(location.is_valid, applies));
    for comparison in &mut location.comparisons {
        comparison.excess = emitter.select(applies, comparison.excess, 0);
    }
}
