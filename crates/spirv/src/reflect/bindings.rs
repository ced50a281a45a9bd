//! The buffers that an entry point takes by descriptor.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use spirv::{Decoration, Dim, ImageFormat, Op, StorageClass};

use super::{Number, Reflector, Variable};
use crate::module::{Id, Instruction};
use crate::{Error, Result};

/// One binding. Variables that alias it are merged.
#[derive(Clone, Debug, PartialEq)]
pub struct Binding {
    /// Its descriptor set.
    pub set: u32,
    /// Its number in that set.
    pub binding: u32,
    /// Its length, if it is an array.
    pub length: Option<u32>,
    /// What its variable or else its block is called; empty if neither has a name.
    pub name: String,
    /// Its type of descriptor.
    pub kind: BindingKind,
    /// The kernel cannot write it.
    pub read_only: bool,
    /// Its size with one element of a runtime array; 0 for texels.
    pub least_bytes: u64,
    /// The type of its numbers, if all have the same. For texels, the type that they are read as.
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
}

impl Binding {
    fn merge(&mut self, alias: Self) -> Result<()> {
        if self.kind != alias.kind {
            let (set, binding) = (self.set, self.binding);
            return Err(Error::Unsupported(format!(
                "uses binding {binding} of set {set} both as {:?} and as {:?}",
                self.kind, alias.kind
            )));
        }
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
            (Some(Op::TypeRuntimeArray), &[element]) => {
                // If it is an array of images, an error about the images is the more useful one.
                if class == StorageClass::UniformConstant {
                    self.texels(self.module.definition(element)?).map_err(refuse)?;
                }
                return Err(refuse("an unsized array of bindings"));
            }
            _ => (pointee, None),
        };
        let (kind, least_bytes, numbers) = match class {
            StorageClass::UniformConstant => {
                let (kind, numbers) =
                    self.texels(self.module.definition(type_id)?).map_err(refuse)?;
                (kind, 0, numbers)
            }
            _ => (self.buffer_kind(class, type_id), self.types.explicit_bytes(type_id)?, type_id),
        };
        Ok(Binding {
            set,
            binding,
            length,
            name: self.name(id, None).or_else(|| self.name(type_id, None)).unwrap_or_default(),
            kind,
            read_only: matches!(kind, BindingKind::Uniform | BindingKind::UniformTexel)
                || self.module.is_decorated(id, Decoration::NonWritable)
                || self.types.is_read_only(type_id),
            least_bytes,
            element: self.types.shape(numbers)?.element,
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

    /// The kind of a texel buffer and the type that it is read as, or what the resource is instead.
    fn texels(&self, resource: Instruction<'_>) -> Result<(BindingKind, Id), &'static str> {
        const BUFFER: u32 = Dim::DimBuffer as u32;
        const FOR_STORAGE: u32 = 2;
        let image = match (resource.op(), resource.operands()) {
            (Some(Op::TypeSampledImage), &[_, image]) => {
                self.module.definition(image).unwrap_or(resource)
            }
            _ => resource,
        };
        match (image.op(), image.operands_from(1)) {
            (Some(Op::TypeImage), &[numbers, BUFFER, _, _, _, FOR_STORAGE, format, ..]) => {
                let format = ImageFormat::from_u32(format).ok_or("texels of an unknown format")?;
                Ok((BindingKind::StorageTexel(format), numbers))
            }
            (Some(Op::TypeImage), &[numbers, BUFFER, ..]) => {
                Ok((BindingKind::UniformTexel, numbers))
            }
            (Some(Op::TypeImage), _) => Err("an image"),
            (Some(Op::TypeSampler), _) => Err("a sampler"),
            (Some(Op::TypeAccelerationStructureKHR), _) => Err("an acceleration structure"),
            _ => Err("an unknown resource"),
        }
    }
}
