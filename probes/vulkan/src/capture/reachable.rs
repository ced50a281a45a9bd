//! Finds all that a dispatch can reach: through its descriptors, and by address.

use ash::vk::{self, DescriptorType as Type, Handle};
use foldhash::{HashMap, HashSet};
use gpulap_capture::{AsText, Binding};
use gpulap_image::{FormatInfo, ImageFormat, ImageShape, ReadAs, Sampler, Swizzle, View};
use gpulap_spirv::reflect::{self, BindingKind, ImageType, ImageUsage, NumberKind};
use gpulap_spirv::{Capability, Module};

use super::bracket::{BoundSet, Site};
use super::descriptors::{Descriptor, Set};
use super::image_copies::{ReachedImage, ReachedView};
use super::ranges::{MemoryAccess, Merged};
use super::resources::Resources;
use super::{Capturer, Original, Refusal, texels};

pub struct Reachable<'a> {
    resources: &'a Resources,
    pub accesses: Vec<MemoryAccess>,
    pub inline_blocks: Vec<Vec<u8>>,
    pub images: Vec<ReachedImage>,
    /// The handles of the views, images and allocations that `images` are read from.
    pub image_objects: HashSet<u64>,
    pub uses_addresses: bool,
    /// They have no memory yet.
    bindings: Vec<(Binding, Target)>,
    image_positions: HashMap<ImageKey, usize>,
}

/// Views share an image of the capture if they show the same texels in the same way.
type ImageKey = ((u64, vk::ImageAspectFlags), ImageFormat, ImageShape, Swizzle);

/// What a descriptor refers to, by its position in one of [`Reachable`]'s lists.
#[derive(Clone, Copy, PartialEq)]
enum Target {
    Access(usize),
    Inline(usize),
    Image(usize, View),
    Nothing,
}

/// A descriptor without its place, or `None` for one that the kernel cannot have used, because it
/// is unwritten, stale or of another type. An error says what it is instead.
type Found = Result<Option<(Binding, Target)>, String>;

fn null() -> (Binding, Target) {
    (Binding { null: true, ..Binding::default() }, Target::Nothing)
}

fn sampler_alone(sampler: Sampler) -> (Binding, Target) {
    (Binding { sampler: Some(AsText(sampler)), ..Binding::default() }, Target::Nothing)
}

impl<'a> Reachable<'a> {
    pub fn of(
        capturer: &Capturer,
        kernel: &Original,
        site: &Site,
        resources: &'a Resources,
    ) -> Result<Self, Refusal> {
        let (accesses, inline_blocks, images, image_objects, bindings, image_positions) =
            Default::default();
        let module = Module::parse(&kernel.words);
        let uses_addresses = module
            .iter()
            .flat_map(Module::capabilities)
            .any(|it| it == Capability::PhysicalStorageBufferAddresses);
        let mut all = Self {
            resources,
            accesses,
            inline_blocks,
            images,
            image_objects,
            uses_addresses,
            bindings,
            image_positions,
        };
        for (position, used) in kernel.reflect()?.bindings.iter().enumerate() {
            let added = match site.sets.get(&used.set) {
                Some(BoundSet::Allocated(set, offsets)) => {
                    all.add(position, used, &set.lock(), offsets)
                }
                Some(BoundSet::Pushed(set)) => all.add(position, used, set, &[]),
                Some(BoundSet::InBuffer(layout, address)) => {
                    let set = capturer.descriptor_buffers.lock().read(
                        layout,
                        *address,
                        used.binding,
                        resources,
                    );
                    set.map_err(Into::into).and_then(|set| all.add(position, used, &set, &[]))
                }
                None => Err("not bound in a way that gpulap knows".into()),
            };
            added.map_err(|it| format!("binding {} of set {} is {it}", used.binding, used.set))?;
        }
        if uses_addresses {
            let access = |span| MemoryAccess { span, may_write: true, by_address: true };
            all.accesses.extend(resources.addressable()?.into_iter().map(access));
        }
        Ok(all)
    }

    /// Adds every element of the binding that is at `position` among the kernel's.
    fn add(
        &mut self,
        position: usize,
        used: &reflect::Binding,
        set: &Set,
        offsets: &[u32],
    ) -> Result<(), String> {
        let binding = used.binding;
        let mut elements = Vec::new();
        if let Some(bytes) = set.layout.inline_bytes(binding) {
            let block = (0..bytes).map(|at| match set.get(binding, at) {
                Some(Descriptor::Inline(byte)) => byte,
                _ => 0,
            });
            let target = Target::Inline(self.inline_blocks.len());
            self.inline_blocks.push(block.collect());
            elements.push(Some((Binding { bytes: bytes.into(), ..Binding::default() }, target)));
        } else {
            let length = if used.is_unsized {
                set.written_length(binding).max(1)
            } else {
                used.length.unwrap_or(1)
            };
            for element in 0..length {
                elements.push(match used.kind {
                    BindingKind::Sampler => self.sampler(set, binding, element)?.map(sampler_alone),
                    BindingKind::Image(declared) => {
                        self.image((position, element), used, declared, set)?
                    }
                    _ => self.buffer(used, element, set, offsets)?,
                });
            }
        }
        // A replay must bind something to each element, and it costs nothing to repeat another.
        let spare = elements.iter().flatten().next().cloned().unwrap_or_else(|| match used.kind {
            BindingKind::Sampler => sampler_alone(Sampler::NEAREST),
            _ => null(),
        });
        for (element, found) in (0..).zip(elements) {
            let (found, target) = found.unwrap_or_else(|| spare.clone());
            self.bindings.push((Binding { set: used.set, binding, element, ..found }, target));
        }
        Ok(())
    }

    fn buffer(
        &mut self,
        used: &reflect::Binding,
        element: u32,
        set: &Set,
        offsets: &[u32],
    ) -> Found {
        let (range, format) = match set.get(used.binding, element) {
            Some(Descriptor::Buffer(mut range)) => {
                let dynamic = set.layout.dynamic_position(used.binding, element);
                range.offset += dynamic.and_then(|at| offsets.get(at)).map_or(0, |&it| it.into());
                (range, None)
            }
            Some(Descriptor::Texels(view)) if !view.is_null() => {
                match self.resources.views.get(&view) {
                    Some(view) => (view.range, Some(view.format)),
                    None => return Ok(None),
                }
            }
            Some(Descriptor::Texels(_) | Descriptor::Addressed(0, ..)) => return Ok(Some(null())),
            Some(Descriptor::Addressed(address, range, format)) => {
                match self.resources.locate(address, range) {
                    Some((buffer, offset)) => {
                        (vk::DescriptorBufferInfo { buffer, offset, range }, format)
                    }
                    None => return Ok(None),
                }
            }
            _ => return Ok(None),
        };
        if !self.resources.has_buffer(range.buffer) {
            return Ok(range.buffer.is_null().then(null));
        }
        let mut span = self.resources.span(range)?;
        let mut found = Binding::default();
        if let Some(format) = format {
            let (texels, texel_bytes) = texels::describe(format)
                .ok_or_else(|| format!("a texel buffer of the format {format:?}"))?;
            span.end -= (span.end - span.start) % texel_bytes;
            found.texels = Some(texels);
        }
        found.bytes = span.end - span.start;
        self.accesses.push(MemoryAccess { span, may_write: !used.read_only, by_address: false });
        Ok(Some((found, Target::Access(self.accesses.len() - 1))))
    }

    fn sampler(
        &self,
        set: &Set,
        binding: u32,
        element: u32,
    ) -> Result<Option<Sampler>, &'static str> {
        match (set.layout.immutable_samplers.get(&(binding, element)), set.get(binding, element)) {
            (Some(&sampler), _)
            | (
                _,
                Some(Descriptor::Image(
                    Type::SAMPLER | Type::COMBINED_IMAGE_SAMPLER,
                    vk::DescriptorImageInfo { sampler, .. },
                )),
            ) => self.resources.images.sampler(sampler),
            _ => Ok(None),
        }
    }

    fn image(
        &mut self,
        descriptor: (usize, u32),
        used: &reflect::Binding,
        declared: ImageType,
        set: &Set,
    ) -> Found {
        let Some(Descriptor::Image(kind, info)) = set.get(used.binding, descriptor.1) else {
            return Ok(None);
        };
        if kind == Type::SAMPLER
            || (kind == Type::STORAGE_IMAGE) != (declared.usage == ImageUsage::Storage)
        {
            return Ok(None);
        }
        let Some(viewed) = self.resources.images.view(info.image_view) else {
            return Ok(info.image_view.is_null().then(null));
        };
        let mut found = Binding::default();
        if kind == Type::COMBINED_IMAGE_SAMPLER {
            let Some(sampler) = self.sampler(set, used.binding, descriptor.1)? else {
                return Ok(None);
            };
            found.sampler = Some(AsText(sampler));
        }
        let mut view = viewed.view.clone()?;
        let read_as = match used.element.map(|number| number.kind) {
            Some(NumberKind::Signed) => ReadAs::Sint,
            Some(NumberKind::Unsigned) => ReadAs::Uint,
            _ => ReadAs::Float,
        };
        if view.whole.dimensions != declared.dimensions
            || FormatInfo::of(view.format).read_as() != read_as
        {
            // Only an array can have elements that are meant for other kernels.
            return if used.length.is_some() {
                Ok(None)
            } else {
                Err(format!("an image of {view}, unlike what its kernel declares"))
            };
        }
        if !declared.is_arrayed {
            view.layers[1] = view.layers[0] + 1;
        }
        if declared.usage == ImageUsage::Storage {
            view.levels[1] = view.levels[0] + 1;
        }
        let key = (viewed.texels, view.format, view.whole, view.swizzle);
        let position = *self.image_positions.entry(key).or_insert_with(|| {
            self.images.push(ReachedImage::default());
            self.images.len() - 1
        });
        self.images[position].add(ReachedView { view, descriptor, may_write: !used.read_only });
        self.image_objects.extend(viewed.objects);
        Ok(Some((found, Target::Image(position, view))))
    }

    /// Whether a descriptor refers to no memory.
    pub fn has_empty_binding(&self) -> bool {
        self.bindings.iter().any(|(_, target)| *target == Target::Nothing)
    }

    /// The bindings in order, each in its memory. The merged ranges are followed by the inline
    /// blocks, by the images, and by a memory of no bytes.
    pub fn place_bindings(&self, merged: &[Merged]) -> Vec<Binding> {
        let mut memory_of = vec![0; self.accesses.len()];
        for (memory, range) in merged.iter().enumerate() {
            range.members.iter().for_each(|&member| memory_of[member] = memory);
        }
        let first_image = merged.len() + self.inline_blocks.len();
        let place = |(binding, target): &(Binding, Target)| {
            let mut binding = binding.clone();
            binding.memory = match *target {
                Target::Access(access) => {
                    binding.offset =
                        self.accesses[access].span.start - merged[memory_of[access]].start;
                    memory_of[access]
                }
                Target::Inline(block) => merged.len() + block,
                Target::Image(image, view) => {
                    binding.set_view(&self.images[image].cropped(&view));
                    first_image + image
                }
                Target::Nothing => first_image + self.images.len(),
            };
            binding
        };
        self.bindings.iter().map(place).collect()
    }
}
