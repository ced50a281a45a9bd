//! Locates a texel of an image, as if the image were an array of tightly packed texels.
//!
//! Sizes are constants of the code. A query would be a new use of the descriptor, and that crashes
//! some drivers where a program picks descriptors by an index that it has not marked as non-uniform.

use spirv::{Dim, Op};

use super::emitter::Emitter;
use super::find::Access;
use super::layout::Run;
use super::locate::Location;
use super::trace::{Path, Step, StepKind, Tracer};
use super::{Target, Texel};
use crate::builder::Value;
use crate::module::Id;

/// What locating a texel needs to know of an image.
#[derive(Clone, Copy)]
struct TexelGrid {
    texel: Run,
    size: Option<[u32; 3]>,
    /// A bit for each element of the array that is such an image.
    elements: u32,
}

/// Those of the images that a path may lead to, with the smallest texels first. The planes of a
/// video frame differ in theirs.
#[derive(Clone)]
pub(crate) struct TexelGrids(Vec<TexelGrid>);

impl TexelGrids {
    /// Returns `None` unless all are known.
    pub fn of(path: &Path, known: &[Texel]) -> Option<Self> {
        let Target::Descriptors(all) = &path.target else { return None };
        path.pointee?;
        let fixed = path.steps.first().and_then(|step| step.constant).map(|it| it as usize);
        let elements = fixed.map_or(0..all.len(), |element| element..element + 1);
        let most = if elements.end <= u32::BITS as usize { usize::MAX } else { 1 };
        let mut grids: Vec<TexelGrid> = Vec::new();
        for element in elements {
            let &Texel { number, channels, size, .. } =
                known.iter().find(|it| it.descriptor == all.start + element)?;
            let texel = Run { offset: 0, bytes: number.bits / 8 * channels, number };
            let elements = 1_u32.unbounded_shl(element as u32);
            let is_same = |it: &&mut TexelGrid| {
                (it.texel.bytes, it.texel.number, it.size) == (texel.bytes, number, size)
            };
            match grids.iter_mut().find(is_same) {
                Some(grid) => grid.elements |= elements,
                None => grids.push(TexelGrid { texel, size, elements }),
            }
            if grids.len() > most {
                return None;
            }
        }
        grids.sort_by_key(|grid| grid.texel.bytes);
        (!grids.is_empty()).then_some(Self(grids))
    }

    /// The size of a texel, if all have the same.
    pub fn common_bytes(&self) -> Option<u32> {
        let bytes = self.0[0].texel.bytes;
        self.0.iter().all(|grid| grid.texel.bytes == bytes).then_some(bytes)
    }
}

/// An access to one texel.
#[derive(Clone)]
pub(crate) struct ImageAccess {
    coordinate: Value,
    /// How many axes the image has, with one for any layers.
    axes: u32,
    grids: TexelGrids,
}

impl ImageAccess {
    /// Returns `None` unless the coordinate is of 32-bit integers, and the images have one level.
    pub fn new(tracer: &Tracer<'_>, image: Id, coordinate: Id, grids: TexelGrids) -> Option<Self> {
        let declared = tracer.layouts.module.definition(tracer.value(image)?.type_id).ok()?;
        let &[_, _, dim, _, arrayed, ..] = declared.operands() else { return None };
        let dimensions =
            [Dim::Dim1D, Dim::Dim2D, Dim::Dim3D].iter().position(|&it| it as u32 == dim)?;
        let axes = dimensions as u32 + 1 + arrayed;
        let coordinate = tracer.value(coordinate)?;
        let is_vector = tracer.integer(coordinate.id).is_none();
        let is_plain = tracer.integer_format(coordinate).0 == 32 && is_vector == (axes > 1);
        let have_sizes = axes <= 3 && grids.0.iter().all(|grid| grid.size.is_some());
        (is_plain && have_sizes).then_some(Self { coordinate, axes, grids })
    }

    /// Extends an access that ends at the image to one of its texels, in the first grid.
    pub fn extend(self, mut access: Access) -> Access {
        let texel = self.grids.0[0].texel;
        access.path.steps.push(Step {
            terms: vec![self.coordinate],
            constant: None,
            kind: StepKind::Element { stride: texel.bytes, length: None },
            name: access.path.name.clone(),
        });
        Access { runs: vec![texel], is_texel: true, image: Some(self), ..access }
    }

    /// The access for each grid, with the mask of the elements that have it if there are several.
    pub fn by_grid(&self, access: &Access) -> Vec<(Access, Option<u32>)> {
        let with = |&grid: &TexelGrid| {
            let mut to_image = access.clone();
            to_image.path.steps.pop();
            let own = Self { grids: TexelGrids(vec![grid]), ..*self };
            (own.extend(to_image), (self.grids.0.len() > 1).then_some(grid.elements))
        };
        self.grids.0.iter().map(with).collect()
    }

    /// The number of its texel, or `u32::MAX` if that is outside the image.
    pub fn index(&self, emitter: &mut Emitter<'_>, tracer: &Tracer<'_>) -> Value {
        let size = self.grids.0[0].size.unwrap_or_default();
        let is_signed = tracer.integer_format(self.coordinate).1;
        let component = emitter.builder.type_id(Op::TypeInt, &[32, is_signed.into()]);
        let mut index = emitter.builder.u32(0);
        let mut is_inside = None;
        for axis in (0..self.axes).rev() {
            let at = match self.axes {
                1 => self.coordinate,
                _ => {
                    emitter.builder.op(Op::CompositeExtract, component, &[self.coordinate.id, axis])
                }
            };
            let at = emitter.unsigned(at);
            let fits = emitter.less(at, size[axis as usize]);
            is_inside = Some(emitter.also(is_inside, fits));
            let outer = emitter.multiply(index, size[axis as usize]);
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
