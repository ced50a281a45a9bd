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
    pub templates: Registry<Arc<Template>>,
    /// Shared with the sites that use them, which read them only at submit.
    pub sets: HashMap<vk::DescriptorSet, Arc<Mutex<Set>>>,
    pools: HashMap<vk::DescriptorPool, HashSet<vk::DescriptorSet>>,
}

/// The type and length of each binding.
#[derive(Default)]
pub struct SetLayout(BTreeMap<u32, (Type, u32)>);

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
    /// Vulkan counts each byte of an inline uniform block as an element.
    Inline(u8),
}

#[derive(Clone, Default)]
pub struct Set {
    pub layout: Arc<SetLayout>,
    /// By binding and element. Images and the like are left out.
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
        self.sets.insert(set, Arc::new(Mutex::new(Set { layout, ..Set::default() })));
        self.pools.entry(pool).or_default().insert(set);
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
    pub fn new(bindings: &[vk::DescriptorSetLayoutBinding<'_>]) -> Self {
        let entries =
            bindings.iter().map(|it| (it.binding, (it.descriptor_type, it.descriptor_count)));
        Self(entries.collect())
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
        self.0.get(&binding).filter(|it| it.0 == Type::INLINE_UNIFORM_BLOCK).map(|it| it.1)
    }

    fn dynamic_elements(&self) -> impl Iterator<Item = (u32, u32)> {
        let kinds = [Type::STORAGE_BUFFER_DYNAMIC, Type::UNIFORM_BUFFER_DYNAMIC];
        let dynamic = self.0.iter().filter(move |(_, (kind, _))| kinds.contains(kind));
        dynamic.flat_map(|(&binding, &(_, length))| (0..length).map(move |it| (binding, it)))
    }

    /// The elements from this one on. An update overflows from each binding into the next.
    fn elements_from(&self, binding: u32, element: u32) -> impl Iterator<Item = (u32, u32)> {
        let mut to_skip = element;
        self.0.range(binding..).flat_map(move |(&binding, &(_, length))| {
            let first = to_skip.min(length);
            to_skip -= first;
            (first..length).map(move |element| (binding, element))
        })
    }
}

impl Set {
    pub fn get(&self, binding: u32, element: u32) -> Option<Descriptor> {
        self.elements.get(&(binding, element)).copied()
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
    /// `data` holds the buffers, views and bytes that the entries describe.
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
                        _ => return None,
                    })
                }
            };
            let descriptors = (0..entry.descriptor_count as usize).map(read);
            self.store(entry.dst_binding, entry.dst_array_element, descriptors);
        }
    }

    fn store(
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
