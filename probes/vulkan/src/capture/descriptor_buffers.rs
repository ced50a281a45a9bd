//! Reads descriptor sets from the program's descriptor buffers.
//!
//! A descriptor there is opaque, but its bytes came from `vkGetDescriptorEXT`. So they are looked up
//! among all that the call has returned, and read through the program's own mapping.

use std::ops::Range;
use std::sync::Arc;
use std::{ptr, slice};

use ash::vk::{self, DescriptorType as Type};
use foldhash::HashMap;

use super::descriptors::{Descriptor, Set, SetLayout};
use super::resources::Resources;

#[derive(Default)]
pub struct DescriptorBuffers {
    /// For each type, the size of its descriptors, and what each stands for.
    known: HashMap<Type, (usize, HashMap<Vec<u8>, Descriptor>)>,
    /// The range of each allocation that is mapped, and the address at which that begins.
    mappings: HashMap<vk::DeviceMemory, (Range<u64>, usize)>,
}

impl DescriptorBuffers {
    /// # Safety
    ///
    /// `info` is valid.
    pub unsafe fn add(&mut self, info: &vk::DescriptorGetInfoEXT<'_>, bytes: &[u8]) {
        let kind = info.ty;
        // SAFETY: the type says which member of the union is set, and each is null or valid.
        let descriptor = unsafe {
            let image = |info: Option<vk::DescriptorImageInfo>| {
                Descriptor::Image(kind, info.unwrap_or_default())
            };
            let buffer = |has_texels: bool| match info.data.p_storage_buffer.as_ref() {
                Some(it) => {
                    Descriptor::Addressed(it.address, it.range, has_texels.then_some(it.format))
                }
                None => Descriptor::Addressed(0, 0, None),
            };
            match kind {
                Type::SAMPLER => {
                    image(Some(vk::DescriptorImageInfo::default().sampler(*info.data.p_sampler)))
                }
                Type::COMBINED_IMAGE_SAMPLER | Type::SAMPLED_IMAGE | Type::STORAGE_IMAGE => {
                    image(info.data.p_storage_image.as_ref().copied())
                }
                Type::STORAGE_BUFFER | Type::UNIFORM_BUFFER => buffer(false),
                Type::STORAGE_TEXEL_BUFFER | Type::UNIFORM_TEXEL_BUFFER => buffer(true),
                _ => return,
            }
        };
        let (size, descriptors) = self.known.entry(kind).or_default();
        *size = bytes.len();
        descriptors.insert(bytes.into(), descriptor);
    }

    pub fn map(
        &mut self,
        memory: vk::DeviceMemory,
        offset: u64,
        bytes: u64,
        start: *mut std::ffi::c_void,
    ) {
        self.mappings
            .insert(memory, (offset..offset.saturating_add(bytes), start.expose_provenance()));
    }

    /// Call this before the program unmaps or frees the memory.
    pub fn unmap(&mut self, memory: vk::DeviceMemory) {
        self.mappings.remove(&memory);
    }

    /// Reads one binding of the set at `address`. An error says where the binding is instead.
    pub fn read(
        &self,
        layout: &Arc<SetLayout>,
        address: u64,
        binding: u32,
        resources: &Resources,
    ) -> Result<Set, &'static str> {
        let mut set = Set::empty(Arc::clone(layout));
        let offset = layout.offsets.as_ref().and_then(|offsets| offsets.get(&binding));
        let Some((offset, (kind, length))) = offset.zip(layout.binding(binding)) else {
            return Ok(set);
        };
        let bytes = self.bytes_from(address + offset, resources);
        let bytes = bytes.ok_or("in a descriptor buffer that the program does not keep mapped")?;
        if kind == Type::INLINE_UNIFORM_BLOCK {
            set.store(
                binding,
                0,
                bytes.iter().take(length as usize).map(|&it| Some(Descriptor::Inline(it))),
            );
        } else if let Some((size, known)) = self.known.get(&kind).filter(|(size, _)| *size > 0) {
            let elements = bytes.chunks_exact(*size).take(length as usize);
            set.store(binding, 0, elements.map(|element| known.get(element).copied()));
        }
        let is_missing = length == 1 && set.written_length(binding) == 0;
        if is_missing {
            Err("in a descriptor buffer that does not hold it yet at the submit")
        } else {
            Ok(set)
        }
    }

    /// The mapped bytes from a device address to the end of its buffer.
    fn bytes_from(&self, address: u64, resources: &Resources) -> Option<&[u8]> {
        let (buffer, offset) = resources.locate(address, 1)?;
        let span = resources
            .span(vk::DescriptorBufferInfo { buffer, offset, range: vk::WHOLE_SIZE })
            .ok()?;
        let (mapped, start) =
            self.mappings.get(&span.memory).filter(|it| it.0.contains(&span.start))?;
        let first = ptr::with_exposed_provenance(start + (span.start - mapped.start) as usize);
        // SAFETY: the range is mapped, and stays so during this borrow, since `unmap` comes first.
        Some(unsafe {
            slice::from_raw_parts(first, (span.end.min(mapped.end) - span.start) as usize)
        })
    }
}
