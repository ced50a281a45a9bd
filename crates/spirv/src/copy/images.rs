//! The kernel that reads a captured dispatch's images, through the program's own descriptors.
//!
//! So it needs no change to an image's usage or layout, and writes nothing of the program's. It runs
//! on the grids of [`Phase::FlagBefore`](super::Phase) and `FlagAfter`. A list holds its length,
//! then the numbers of each [`Read`].

use spirv::{
    Capability, Decoration, Dim, ImageFormat, ImageOperands, MemoryAccess, Op, StorageClass,
};

use super::{
    GROUPS, INVOCATIONS, Invocation, NUMBER_BYTES, element, number, repeat, with_job, with_sites,
};
use crate::builder::{Builder, Value, emit};
use crate::module::Id;
use crate::reflect::{Binding, BindingKind, ImageType, ImageUsage, NumberKind};
use crate::{Error, Result};

/// Each texel is stored as the kernel reads it: four channels of 32 bits.
pub const TEXEL_BYTES: u64 = 16;

/// Where a job's lists of images begin among its numbers.
const FIRST_LIST: usize = 4;
const READ_NUMBERS: usize = 7;
const THREADS: u64 = GROUPS as u64 * INVOCATIONS as u64;

/// One mip level of one descriptor's view.
#[derive(Clone, Copy)]
pub struct Read {
    /// The position of its binding among those that the kernel was made for.
    pub binding: usize,
    /// Its position in that binding's array.
    pub element: u32,
    /// The level, counted from the view's first.
    pub level: u32,
    /// Its width, its height, and its depth or layers.
    pub extent: [u32; 3],
    /// Where its texels are stored.
    pub address: u64,
}

impl Read {
    /// What a list holds for it.
    pub fn numbers(&self) -> [u64; READ_NUMBERS] {
        let [width, height, depth] = self.extent.map(u64::from);
        let texels = width * height * depth;
        [
            self.binding as u64,
            self.element.into(),
            self.level.into(),
            width,
            height,
            texels,
            self.address,
        ]
    }
}

/// The most loop iterations that one invocation runs for a list.
pub fn loop_turns(reads: &[Read]) -> u64 {
    let texels = |read: &Read| read.extent.map(u64::from).iter().product::<u64>();
    reads.iter().map(|read| texels(read).div_ceil(THREADS) + 2).sum()
}

/// The variable through which one binding is read.
struct Source {
    position: usize,
    declared: ImageType,
    variable: Id,
    /// The types of the image, of its descriptor and of a texel.
    types: [Id; 3],
    elements: Elements,
}

enum Elements {
    One,
    /// The device takes only constant indices, so each element has code of its own.
    Unrolled(u32),
    Indexed,
}

/// The code that reads the images among `bindings`, on a device with the `enabled` capabilities.
pub fn kernel(control: u64, bindings: &[Binding], enabled: &[Capability]) -> Result<Vec<u32>> {
    let mut builder = Builder::new();
    let mut capabilities = vec![Capability::Image1D, Capability::StorageImageExtendedFormats];
    let mut sources = Vec::new();
    for (position, binding) in bindings.iter().enumerate() {
        if let BindingKind::Image(declared) = binding.kind {
            let mut has = |capability| {
                let is_enabled = enabled.contains(&capability);
                capabilities.extend(is_enabled.then_some(capability));
                is_enabled
            };
            sources.push(Source::declare(&mut builder, position, binding, declared, &mut has)?);
            capabilities.extend(binding.is_unsized.then_some(Capability::RuntimeDescriptorArray));
        }
    }
    capabilities.sort_unstable();
    capabilities.dedup();
    Ok(with_sites(builder, control, &capabilities, |builder, invocation| {
        let Invocation { control, site, counter, phase, thread } = invocation;
        with_job(builder, control, site, counter, |builder, job| {
            let which = builder.with_constant(Op::ShiftRightLogical, phase, 1);
            let lists = element(builder, job, which, NUMBER_BYTES);
            let list = number(builder, lists, FIRST_LIST);
            let first = builder.u64(0);
            let reads = number(builder, list, 0);
            repeat(builder, first, reads, |builder, position| {
                let read = element(builder, list, position, READ_NUMBERS as u64 * NUMBER_BYTES);
                let [binding, numbers @ ..] =
                    [1, 2, 3, 4, 5, 6, 7].map(|it| number(builder, read, it));
                for source in &sources {
                    let is_this = builder.compare(Op::IEqual, binding, source.position as u64);
                    builder.when(is_this, |builder| source.read(builder, thread, numbers));
                }
                builder.with_constant(Op::IAdd, position, 1)
            });
        });
    }))
}

impl Source {
    /// `has` says whether the device has a capability, and declares it if so.
    fn declare(
        builder: &mut Builder,
        position: usize,
        binding: &Binding,
        declared: ImageType,
        has: &mut impl FnMut(Capability) -> bool,
    ) -> Result<Self> {
        let lacks = |what: &str| {
            let Binding { set, binding, .. } = binding;
            Error::Unsupported(format!(
                "takes {what} at binding {binding} of set {set}, which gpulap cannot read on this device"
            ))
        };
        let is_storage = declared.usage == ImageUsage::Storage;
        // A program may declare another format than its image has.
        let format = match declared.format {
            _ if !is_storage || has(Capability::StorageImageReadWithoutFormat) => {
                ImageFormat::Unknown
            }
            ImageFormat::Unknown => return Err(lacks("a storage image without a format")),
            format => format,
        };
        let indexing = if is_storage {
            Capability::StorageImageArrayDynamicIndexing
        } else {
            Capability::SampledImageArrayDynamicIndexing
        };
        let elements = match binding.length {
            None => Elements::One,
            Some(_) if has(indexing) => Elements::Indexed,
            Some(_) if binding.is_unsized => return Err(lacks("an unsized array of images")),
            Some(length) => Elements::Unrolled(length),
        };

        let channel = match binding.element.map(|number| number.kind) {
            Some(NumberKind::Signed) => builder.type_id(Op::TypeInt, &[32, 1]),
            Some(NumberKind::Unsigned) => builder.uint_type(32),
            _ => builder.type_id(Op::TypeFloat, &[32]),
        };
        let dim = [Dim::Dim1D, Dim::Dim2D, Dim::Dim3D][declared.dimensions as usize - 1];
        let usage = 1 + u32::from(is_storage);
        let operands =
            [channel, dim as u32, 0, declared.is_arrayed.into(), 0, usage, format as u32];
        let image = builder.type_id(Op::TypeImage, &operands);
        let descriptor = match declared.usage {
            ImageUsage::Combined => builder.type_id(Op::TypeSampledImage, &[image]),
            _ => image,
        };
        let whole = match binding.length {
            None => descriptor,
            Some(_) if binding.is_unsized => builder.type_id(Op::TypeRuntimeArray, &[descriptor]),
            Some(length) => {
                let length = builder.u32(length);
                builder.type_id(Op::TypeArray, &[descriptor, length.id])
            }
        };
        let variable = builder.variable(StorageClass::UniformConstant, whole);
        let mut decorate = |operands: &[u32]| {
            emit(&mut builder.decorations, Op::Decorate, &[&[variable], operands].concat())
        };
        decorate(&[Decoration::DescriptorSet as u32, binding.set]);
        decorate(&[Decoration::Binding as u32, binding.binding]);
        if is_storage {
            decorate(&[Decoration::NonWritable as u32]);
        }
        let texel = builder.type_id(Op::TypeVector, &[channel, 4]);
        Ok(Self { position, declared, variable, types: [image, descriptor, texel], elements })
    }

    fn read(&self, builder: &mut Builder, thread: Value, [index, numbers @ ..]: [Value; 6]) {
        let read_element = |builder: &mut Builder, index: Value| {
            let pointer = builder.pointer_type(StorageClass::UniformConstant, self.types[1]);
            let pointer = builder.op(Op::AccessChain, pointer, &[self.variable, index.id]);
            self.store_texels(builder, pointer.id, thread, numbers);
        };
        match self.elements {
            Elements::One => self.store_texels(builder, self.variable, thread, numbers),
            Elements::Indexed => {
                let index = builder.convert(index, 32);
                read_element(builder, index);
            }
            Elements::Unrolled(length) => {
                for own in 0..length {
                    let is_this = builder.compare(Op::IEqual, index, own.into());
                    let own = builder.u32(own);
                    builder.when(is_this, |builder| read_element(builder, own));
                }
            }
        }
    }

    fn store_texels(
        &self,
        builder: &mut Builder,
        descriptor: Id,
        thread: Value,
        numbers: [Value; 5],
    ) {
        let [level, width, height, texels, address] = numbers;
        let [image_type, descriptor_type, texel_type] = self.types;
        repeat(builder, thread, texels, |builder, texel| {
            let row = builder.binary(Op::UDiv, texel, width);
            let x = builder.binary(Op::UMod, texel, width);
            let y = builder.binary(Op::UMod, row, height);
            let z = builder.binary(Op::UDiv, row, height);
            let layer = self.declared.is_arrayed.then_some(z);
            let axes = [x, y, z].into_iter().take(self.declared.dimensions as usize).chain(layer);
            let axes = Vec::from_iter(axes.map(|axis| builder.convert(axis, 32).id));
            let coordinate = if let [only] = axes[..] {
                only
            } else {
                let uint = builder.uint_type(32);
                let vector = builder.type_id(Op::TypeVector, &[uint, axes.len() as u32]);
                builder.op(Op::CompositeConstruct, vector, &axes).id
            };
            let mut image = builder.op(Op::Load, descriptor_type, &[descriptor]);
            if self.declared.usage == ImageUsage::Combined {
                image = builder.op(Op::Image, image_type, &[image.id]);
            }
            let value = if self.declared.usage == ImageUsage::Storage {
                builder.op(Op::ImageRead, texel_type, &[image.id, coordinate])
            } else {
                let level = builder.convert(level, 32);
                builder.op(
                    Op::ImageFetch,
                    texel_type,
                    &[image.id, coordinate, ImageOperands::LOD.bits(), level.id],
                )
            };
            let target = element(builder, address, texel, TEXEL_BYTES);
            let pointer = builder.pointer_type(StorageClass::PhysicalStorageBuffer, texel_type);
            let pointer = builder.op(Op::ConvertUToPtr, pointer, &[target.id]);
            builder.statement(
                Op::Store,
                &[pointer.id, value.id, MemoryAccess::ALIGNED.bits(), NUMBER_BYTES as u32],
            );
            builder.with_constant(Op::IAdd, texel, THREADS)
        });
    }
}
