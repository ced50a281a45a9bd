//! What the program's descriptor sets hold.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::Arc;

use ash::vk::{self, DescriptorType as Type};
use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;

use crate::registry::Registry;
use crate::{chain, raw};

#[derive(Default)]
pub struct Descriptors {
    pub set_layouts: Registry<Arc<SetLayout>>,
    pub pipeline_layouts: Registry<Vec<Arc<SetLayout>>>,
    /// The layouts that a reader of images may be built with, and that must therefore be kept.
    pub kept_layouts: HashSet<vk::PipelineLayout>,
    pub templates: Registry<Arc<Template>>,
    /// Shared with the sites that use them, which read them only at submit.
    pub sets: HashMap<vk::DescriptorSet, Arc<Mutex<Set>>>,
    pools: HashMap<vk::DescriptorPool, HashSet<vk::DescriptorSet>>,
}

#[derive(Default)]
pub struct SetLayout {
    /// The type and length of each binding.
    bindings: BTreeMap<u32, (Type, u32)>,
    /// By binding and element.
    pub immutable_samplers: HashMap<(u32, u32), vk::Sampler>,
    /// Where each binding begins, if its sets lie in descriptor buffers.
    pub offsets: Option<HashMap<u32, u64>>,
}

pub struct Template {
    pub entries: Vec<vk::DescriptorUpdateTemplateEntry>,
    /// The bind point, if this is a template for push descriptors.
    pub point: vk::PipelineBindPoint,
}

/// One element of a binding.
#[derive(Clone, Copy)]
pub enum Descriptor {
    Buffer(vk::DescriptorBufferInfo),
    Texels(vk::BufferView),
    /// A buffer by its address and size, with the format of any texels.
    Addressed(u64, u64, Option<vk::Format>),
    /// An image, a sampler or both. Only the handles that its type uses are meaningful.
    Image(Type, vk::DescriptorImageInfo),
    /// Vulkan counts each byte of an inline uniform block as an element.
    Inline(u8),
}

#[derive(Clone, Default)]
pub struct Set {
    pub layout: Arc<SetLayout>,
    /// By binding and element.
    elements: HashMap<(u32, u32), Descriptor>,
}

impl Descriptors {
    pub fn allocate(
        &mut self,
        pool: vk::DescriptorPool,
        set: vk::DescriptorSet,
        layout: vk::DescriptorSetLayout,
    ) {
        let layout = self.set_layouts.get(layout).unwrap_or_default();
        self.sets.insert(set, Arc::new(Mutex::new(Set::empty(layout))));
        self.pools.entry(pool).or_default().insert(set);
    }

    pub fn set_layout(&self, layout: vk::PipelineLayout, number: u32) -> Option<Arc<SetLayout>> {
        self.pipeline_layouts.read(layout, |all| all.get(number as usize).cloned()).flatten()
    }

    pub fn free(&mut self, pool: vk::DescriptorPool, set: vk::DescriptorSet) {
        self.sets.remove(&set);
        self.pools.entry(pool).or_default().remove(&set);
    }

    pub fn empty_pool(&mut self, pool: vk::DescriptorPool) {
        for set in self.pools.remove(&pool).unwrap_or_default() {
            self.sets.remove(&set);
        }
    }

    pub fn copy(&self, copy: &vk::CopyDescriptorSet<'_>) -> Option<()> {
        let from = self.sets.get(&copy.src_set)?.lock();
        let elements_from = from.layout.elements_from(copy.src_binding, copy.src_array_element);
        let copied = elements_from.take(copy.descriptor_count as usize);
        let copied: Vec<_> = copied.map(|key| from.elements.get(&key).copied()).collect();
        // The two may be the same set.
        drop(from);
        let mut to = self.sets.get(&copy.dst_set)?.lock();
        to.store(copy.dst_binding, copy.dst_array_element, copied.into_iter());
        Some(())
    }
}

impl SetLayout {
    /// `offset_of` gives the offset of a binding in a descriptor buffer.
    ///
    /// # Safety
    ///
    /// `info` is valid.
    pub unsafe fn new(
        info: &vk::DescriptorSetLayoutCreateInfo<'_>,
        offset_of: impl Fn(u32) -> u64,
    ) -> Self {
        let mut layout = Self::default();
        // SAFETY: the caller promises this.
        for given in unsafe { raw::array(info.p_bindings, info.binding_count) } {
            layout.bindings.insert(given.binding, (given.descriptor_type, given.descriptor_count));
            if [Type::SAMPLER, Type::COMBINED_IMAGE_SAMPLER].contains(&given.descriptor_type) {
                // SAFETY: for these types, the pointer is null or has a sampler for each element.
                let samplers =
                    unsafe { raw::array(given.p_immutable_samplers, given.descriptor_count) };
                let elements = (0..).map(|element| (given.binding, element));
                layout.immutable_samplers.extend(elements.zip(samplers.iter().copied()));
            }
        }
        if info.flags.contains(vk::DescriptorSetLayoutCreateFlags::DESCRIPTOR_BUFFER_EXT) {
            layout.offsets = Some(layout.bindings.keys().map(|&it| (it, offset_of(it))).collect());
        }
        layout
    }

    /// The type and length of a binding.
    pub fn binding(&self, number: u32) -> Option<(Type, u32)> {
        self.bindings.get(&number).copied()
    }

    /// How many dynamic offsets a set takes.
    pub fn dynamic_count(&self) -> usize {
        self.dynamic_elements().count()
    }

    pub fn dynamic_position(&self, binding: u32, element: u32) -> Option<usize> {
        self.dynamic_elements().position(|key| key == (binding, element))
    }

    /// The size of a binding, if it is an inline uniform block.
    pub fn inline_bytes(&self, binding: u32) -> Option<u32> {
        self.bindings.get(&binding).filter(|it| it.0 == Type::INLINE_UNIFORM_BLOCK).map(|it| it.1)
    }

    fn dynamic_elements(&self) -> impl Iterator<Item = (u32, u32)> {
        let kinds = [Type::STORAGE_BUFFER_DYNAMIC, Type::UNIFORM_BUFFER_DYNAMIC];
        let dynamic = self.bindings.iter().filter(move |(_, (kind, _))| kinds.contains(kind));
        dynamic.flat_map(|(&binding, &(_, length))| (0..length).map(move |it| (binding, it)))
    }

    /// The elements from this one on. An update overflows from each binding into the next.
    fn elements_from(&self, binding: u32, element: u32) -> impl Iterator<Item = (u32, u32)> {
        let mut to_skip = element;
        self.bindings.range(binding..).flat_map(move |(&binding, &(_, length))| {
            let first = to_skip.min(length);
            to_skip -= first;
            (first..length).map(move |element| (binding, element))
        })
    }
}

impl Set {
    pub fn empty(layout: Arc<SetLayout>) -> Self {
        Self { layout, elements: HashMap::default() }
    }

    pub fn get(&self, binding: u32, element: u32) -> Option<Descriptor> {
        self.elements.get(&(binding, element)).copied()
    }

    /// How many elements of a binding there are up to the last that has been written.
    pub fn written_length(&self, binding: u32) -> u32 {
        let written = self.elements.keys().chain(self.layout.immutable_samplers.keys());
        written.filter(|key| key.0 == binding).map(|key| key.1 + 1).max().unwrap_or(0)
    }

    /// # Safety
    ///
    /// `write` is valid for this set.
    pub unsafe fn write(&mut self, write: &vk::WriteDescriptorSet<'_>) {
        // SAFETY: the caller promises a valid chain, and the array that the type calls for.
        unsafe {
            let inline = chain::find::<vk::WriteDescriptorSetInlineUniformBlock<'_>>(write.p_next);
            let (data, stride) = match write.descriptor_type {
                Type::INLINE_UNIFORM_BLOCK => match inline {
                    Some(inline) => (inline.p_data, 1),
                    None => return,
                },
                Type::STORAGE_TEXEL_BUFFER | Type::UNIFORM_TEXEL_BUFFER => {
                    (write.p_texel_buffer_view.cast(), size_of::<vk::BufferView>())
                }
                kind if is_image(kind) => {
                    (write.p_image_info.cast(), size_of::<vk::DescriptorImageInfo>())
                }
                _ => (write.p_buffer_info.cast(), size_of::<vk::DescriptorBufferInfo>()),
            };
            let entry = vk::DescriptorUpdateTemplateEntry {
                dst_binding: write.dst_binding,
                dst_array_element: write.dst_array_element,
                descriptor_count: write.descriptor_count,
                descriptor_type: write.descriptor_type,
                offset: 0,
                stride,
            };
            self.apply(&[entry], data);
        }
    }

    /// # Safety
    ///
    /// `data` holds the buffers, views, images and bytes that the entries describe.
    pub unsafe fn apply(
        &mut self,
        entries: &[vk::DescriptorUpdateTemplateEntry],
        data: *const c_void,
    ) {
        for entry in entries {
            let start = data.wrapping_byte_add(entry.offset);
            let read = |position: usize| {
                let item = start.wrapping_byte_add(position.wrapping_mul(entry.stride));
                // SAFETY: the caller promises an item of the entry's type there.
                unsafe {
                    Some(match entry.descriptor_type {
                        Type::STORAGE_BUFFER
                        | Type::UNIFORM_BUFFER
                        | Type::STORAGE_BUFFER_DYNAMIC
                        | Type::UNIFORM_BUFFER_DYNAMIC => Descriptor::Buffer(
                            item.cast::<vk::DescriptorBufferInfo>().read_unaligned(),
                        ),
                        Type::STORAGE_TEXEL_BUFFER | Type::UNIFORM_TEXEL_BUFFER => {
                            Descriptor::Texels(item.cast::<vk::BufferView>().read_unaligned())
                        }
                        Type::INLINE_UNIFORM_BLOCK => Descriptor::Inline(
                            raw::array(start.cast::<u8>(), entry.descriptor_count)[position],
                        ),
                        kind if is_image(kind) => Descriptor::Image(
                            kind,
                            item.cast::<vk::DescriptorImageInfo>().read_unaligned(),
                        ),
                        _ => return None,
                    })
                }
            };
            let descriptors = (0..entry.descriptor_count as usize).map(read);
            self.store(entry.dst_binding, entry.dst_array_element, descriptors);
        }
    }

    pub fn store(
        &mut self,
        binding: u32,
        element: u32,
        descriptors: impl Iterator<Item = Option<Descriptor>>,
    ) {
        for (key, descriptor) in self.layout.elements_from(binding, element).zip(descriptors) {
            match descriptor {
                Some(descriptor) => self.elements.insert(key, descriptor),
                None => self.elements.remove(&key),
            };
        }
    }
}

fn is_image(kind: Type) -> bool {
    matches!(
        kind,
        Type::SAMPLER | Type::COMBINED_IMAGE_SAMPLER | Type::SAMPLED_IMAGE | Type::STORAGE_IMAGE
    )
}
