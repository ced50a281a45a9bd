//! The resources that an entry point takes by descriptor.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fmt;

use spirv::{Decoration, Dim, ImageFormat, Op, StorageClass};

use super::{Number, Reflector, Variable};
use crate::module::{Id, Instruction, instructions};
use crate::{Error, Result};

const DEPTH_COMPARISONS: [Op; 3] =
    [Op::ImageSampleDrefExplicitLod, Op::ImageSampleProjDrefExplicitLod, Op::ImageDrefGather];

/// One binding. Variables that alias it are merged.
#[derive(Clone, Debug, PartialEq)]
pub struct Binding {
    /// Its descriptor set.
    pub set: u32,
    /// Its number in that set.
    pub binding: u32,
    /// Its length, if it is an array.
    pub length: Option<u32>,
    /// It is an array whose code gives no length. `length` is then 1.
    pub is_unsized: bool,
    /// What its variable or else its block is called; empty if neither has a name.
    pub name: String,
    /// Its type of descriptor.
    pub kind: BindingKind,
    /// The kernel cannot write it.
    pub read_only: bool,
    /// Its size with one element of a runtime array; 0 for texels, images and samplers.
    pub least_bytes: u64,
    /// The type of its numbers, if all have the same. For texels and images, the type that they are read as.
    pub element: Option<Number>,
}

/// A type of descriptor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BindingKind {
    /// A storage buffer.
    Storage,
    /// A uniform buffer.
    Uniform,
    /// A `samplerBuffer` or `textureBuffer`.
    UniformTexel,
    /// An `imageBuffer`, with the format that it declares.
    StorageTexel(ImageFormat),
    /// An image.
    Image(ImageType),
    /// A sampler without an image.
    Sampler,
}

/// How a kernel declares an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ImageType {
    /// Its type of descriptor.
    pub usage: ImageUsage,
    /// 1, 2 or 3.
    pub dimensions: u32,
    /// It has layers.
    pub is_arrayed: bool,
    /// The format of a storage image, unless that is `Unknown`.
    pub format: ImageFormat,
}

/// How a kernel uses an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ImageUsage {
    /// It fetches texels, or samples with a sampler from another binding.
    Sampled,
    /// It samples with a sampler that is bound with the image.
    Combined,
    /// It loads and stores texels.
    Storage,
}

impl fmt::Display for BindingKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Storage => "storage buffer",
            Self::Uniform => "uniform buffer",
            Self::UniformTexel => "uniform texel buffer",
            Self::StorageTexel(_) => "storage texel buffer",
            Self::Sampler => "sampler",
            Self::Image(ImageType { usage, dimensions, is_arrayed, .. }) => {
                let usage = format!("{usage:?}").to_lowercase();
                let layered = if *is_arrayed { "layered " } else { "" };
                return write!(formatter, "{dimensions}D {layered}{usage} image");
            }
        })
    }
}

impl Binding {
    fn merge(&mut self, mut alias: Self) -> Result<()> {
        // HLSL declares a combined descriptor as an image and a sampler at one binding.
        if self.kind == BindingKind::Sampler {
            std::mem::swap(self, &mut alias);
        }
        if let (BindingKind::Image(image), BindingKind::Sampler) = (&mut self.kind, alias.kind)
            && image.usage != ImageUsage::Storage
        {
            image.usage = ImageUsage::Combined;
            return Ok(());
        }
        if self.kind != alias.kind {
            let (set, binding) = (self.set, self.binding);
            return Err(Error::Unsupported(format!(
                "uses binding {binding} of set {set} both as a {} and as a {}",
                self.kind, alias.kind
            )));
        }
        self.is_unsized |= alias.is_unsized;
        self.length = self.length.max(alias.length);
        self.read_only &= alias.read_only;
        self.least_bytes = self.least_bytes.max(alias.least_bytes);
        self.element = self.element.filter(|&element| alias.element == Some(element));
        if self.name.is_empty() {
            self.name = alias.name;
        }
        Ok(())
    }
}

impl Reflector<'_> {
    pub(super) fn bindings(&self) -> Result<Vec<Binding>> {
        let classes =
            [StorageClass::StorageBuffer, StorageClass::Uniform, StorageClass::UniformConstant];
        let mut code = self.functions.iter().flat_map(|function| instructions(function));
        if code.any(|instruction| DEPTH_COMPARISONS.iter().any(|&op| instruction.is(op))) {
            return Err(Error::Unsupported("samples with a depth comparison".into()));
        }
        let mut bindings = BTreeMap::new();
        for &variable in self.variables.iter().filter(|it| classes.contains(&it.class)) {
            let binding = self.binding(variable)?;
            match bindings.entry((binding.set, binding.binding)) {
                Entry::Vacant(place) => drop(place.insert(binding)),
                Entry::Occupied(first) => first.into_mut().merge(binding)?,
            }
        }
        Ok(bindings.into_values().collect())
    }

    fn binding(&self, variable: Variable) -> Result<Binding> {
        let Variable { id, class, pointee } = variable;
        let decoration = |kind| self.module.decoration(id, kind);
        let unplaced = || Error::Malformed(format!("the resource %{id} has no binding"));
        let binding = decoration(Decoration::Binding).ok_or_else(unplaced)?;
        let set = decoration(Decoration::DescriptorSet).unwrap_or(0);
        let refuse = |what: &str| {
            let name = self.name(id, None).map(|name| format!(" {name:?}")).unwrap_or_default();
            Error::Unsupported(format!("takes {what}{name} at binding {binding} of set {set}"))
        };

        let outer = self.module.definition(pointee)?;
        let (type_id, length) = match (outer.op(), outer.operands_from(1)) {
            (Some(Op::TypeArray), &[element, length]) => {
                let length = self.types.length(length).filter(|&length| length > 0);
                (element, Some(length.ok_or_else(|| refuse("an empty or unknown array"))?))
            }
            (Some(Op::TypeRuntimeArray), &[element]) => (element, Some(1)),
            _ => (pointee, None),
        };
        let (kind, least_bytes, numbers) = match class {
            StorageClass::UniformConstant => {
                let (kind, numbers) =
                    self.opaque(self.module.definition(type_id)?).map_err(refuse)?;
                (kind, 0, numbers)
            }
            _ => (
                self.buffer_kind(class, type_id),
                self.types.explicit_bytes(type_id)?,
                Some(type_id),
            ),
        };
        Ok(Binding {
            set,
            binding,
            length,
            is_unsized: outer.is(Op::TypeRuntimeArray),
            name: self.name(id, None).or_else(|| self.name(type_id, None)).unwrap_or_default(),
            kind,
            read_only: !matches!(
                kind,
                BindingKind::Storage
                    | BindingKind::StorageTexel(_)
                    | BindingKind::Image(ImageType { usage: ImageUsage::Storage, .. })
            ) || self.module.is_decorated(id, Decoration::NonWritable)
                || self.types.is_read_only(type_id),
            least_bytes,
            element: numbers.map(|it| self.types.shape(it)).transpose()?.and_then(|it| it.element),
        })
    }

    fn buffer_kind(&self, class: StorageClass, block: Id) -> BindingKind {
        // Before SPIR-V 1.3, a storage buffer was a uniform one with this decoration.
        if class == StorageClass::Uniform
            && !self.module.is_decorated(block, Decoration::BufferBlock)
        {
            BindingKind::Uniform
        } else {
            BindingKind::Storage
        }
    }

    /// The kind of a resource that is no plain buffer, and the type that it is read as. The error
    /// says what the resource is instead.
    fn opaque(&self, resource: Instruction<'_>) -> Result<(BindingKind, Option<Id>), &'static str> {
        const FOR_STORAGE: u32 = 2;
        let image = match (resource.op(), resource.operands()) {
            (Some(Op::TypeSampledImage), &[_, image]) => {
                self.module.definition(image).unwrap_or(resource)
            }
            (Some(Op::TypeSampler), _) => return Ok((BindingKind::Sampler, None)),
            (Some(Op::TypeAccelerationStructureKHR), _) => return Err("an acceleration structure"),
            _ => resource,
        };
        let (Some(Op::TypeImage), &[numbers, dim, _, arrayed, multisampled, sampled, format, ..]) =
            (image.op(), image.operands_from(1))
        else {
            return Err("an unknown resource");
        };
        let format = ImageFormat::from_u32(format).ok_or("texels of an unknown format")?;
        let usage = match sampled {
            FOR_STORAGE => ImageUsage::Storage,
            _ if resource.is(Op::TypeSampledImage) => ImageUsage::Combined,
            _ => ImageUsage::Sampled,
        };
        let image = |dimensions| {
            let format = if usage == ImageUsage::Storage { format } else { ImageFormat::Unknown };
            BindingKind::Image(ImageType { usage, dimensions, is_arrayed: arrayed != 0, format })
        };
        let kind = match Dim::from_u32(dim) {
            _ if multisampled != 0 => return Err("a multisampled image"),
            Some(Dim::DimBuffer) if usage == ImageUsage::Storage => {
                BindingKind::StorageTexel(format)
            }
            Some(Dim::DimBuffer) => BindingKind::UniformTexel,
            Some(Dim::Dim1D) => image(1),
            Some(Dim::Dim2D) => image(2),
            Some(Dim::Dim3D) => image(3),
            Some(Dim::DimCube) => return Err("a cube map"),
            _ => return Err("an unknown kind of image"),
        };
        Ok((kind, Some(numbers)))
    }
}
