//! Records transfers of images, and checks the images and samplers of a dispatch.

use std::fmt;
use std::num::NonZeroU32;

use gpulap_image::{FormatInfo, ReadAs};

use super::argument::{Opaque, Reference};
use super::{Action, Commands, Range, Resource};
use crate::drivers::Descriptor;
use crate::{
    Access, AddressMode, Argument, Error, Features, Filter, Image, ImageParameter, ImageUse,
    Kernel, Parameter, ParameterKind, Result, Sampler, Scalar, Swizzle,
};

impl Commands {
    /// Sets all the texels of an image from a buffer that holds them [tightly
    /// packed](crate::ImageShape), from a multiple of a texel's size on.
    pub fn copy_to_image(&mut self, source: &dyn Argument, target: &Image) -> Result<()> {
        let source = self.packed_texels(source, target, Access::Read)?;
        let target = self.image_range(target, Access::Write);
        self.list.push_transfer(Action::TransferImage, &[source, target]);
        Ok(())
    }

    /// The reverse of [`Self::copy_to_image`].
    pub fn copy_from_image(&mut self, source: &Image, target: &dyn Argument) -> Result<()> {
        let target = self.packed_texels(target, source, Access::Write)?;
        let source = self.image_range(source, Access::Read);
        self.list.push_transfer(Action::TransferImage, &[source, target]);
        Ok(())
    }

    pub(crate) fn initialize(&mut self, image: &Image) {
        let image = self.image_range(image, Access::Write);
        self.list.push_transfer(Action::TransferImage, &[image]);
    }

    /// Checks and adds the buffer of a copy.
    fn packed_texels(
        &mut self,
        buffer: &dyn Argument,
        image: &Image,
        access: Access,
    ) -> Result<Range> {
        let buffer: Reference<'_> = self.check(buffer)?;
        self.check_device(image)?;
        let bytes = image.bytes();
        let texel = image.format().bytes();
        ensure!(
            buffer.bytes() == bytes && buffer.offset().is_multiple_of(texel),
            InvalidArgument,
            "a copy of {image:?} is {bytes} bytes at a multiple of {texel}, not {buffer:?}"
        );
        let range = self.range(buffer, access);
        self.list.require(range.resource, texel, false);
        Ok(range)
    }

    fn image_range(&mut self, image: &Image, access: Access) -> Range {
        self.opaque_range(Opaque { image: Some(image), sampler: None }, access)
    }

    /// Adds a checked argument to the list.
    pub(super) fn opaque_range(
        &mut self,
        Opaque { image, sampler }: Opaque<'_>,
        access: Access,
    ) -> Range {
        let view = image.map(|image| image.view);
        self.list.descriptors.push(Descriptor { view, sampler: sampler.copied() });
        let extent = view.map_or(0..0, |view| view.extent_in_whole());
        Range {
            resource: image.map_or(Resource::Nothing, |it| self.list.resource(&it.allocation)),
            access,
            descriptor: NonZeroU32::new(self.list.descriptors.len() as u32),
            offset: extent.start,
            bytes: extent.end - extent.start,
        }
    }

    fn check_device(&self, image: &Image) -> Result<()> {
        let is_ours = image.allocation.device_id == self.core.id;
        ensure!(is_ours, InvalidArgument, "{image:?} belongs to another device");
        Ok(())
    }

    /// Checks one of a dispatch's `arguments` that is no buffer.
    pub(super) fn check_opaque(
        &self,
        kernel: &Kernel,
        parameter: &Parameter,
        argument: Opaque<'_>,
        arguments: &[&dyn Argument],
    ) -> Result<()> {
        argument.sampler.into_iter().try_for_each(|sampler| check_sampler(kernel, sampler))?;
        match (parameter.kind, argument.image, argument.sampler) {
            (ParameterKind::Sampler, None, Some(_)) => Ok(()),
            (ParameterKind::Image(declared), Some(image), sampler)
                if sampler.is_some() == (declared.usage == ImageUse::Combined) =>
            {
                self.check_device(image)?;
                check_image(kernel, declared, image)?;
                self.check_use(declared, image, sampler, arguments)
            }
            (ParameterKind::Sampler | ParameterKind::Address { .. }, None, None) => {
                Err(misfit(parameter, &argument))
            }
            (_, None, None) => {
                let feature = Features::NULL_DESCRIPTORS;
                let has_feature = self.core.capabilities.features.contains(feature);
                ensure!(has_feature, Unsupported, "{} lacks {feature}", self.core.name);
                Ok(())
            }
            _ => Err(misfit(parameter, &argument)),
        }
    }

    /// Checks that the device can use an image in this way.
    fn check_use(
        &self,
        declared: ImageParameter,
        image: &Image,
        own_sampler: Option<&Sampler>,
        arguments: &[&dyn Argument],
    ) -> Result<()> {
        let device = &self.core.name;
        let format = image.format();
        if declared.usage == ImageUse::Storage {
            ensure!(
                image.support.storage,
                Unsupported,
                "{device} has no storage images of {format}"
            );
            ensure!(
                image.shape().levels == 1 && image.view.swizzle == Swizzle::IDENTITY,
                InvalidArgument,
                "a storage image has one level and no swizzle, unlike {image:?}"
            );
            return Ok(());
        }
        ensure!(image.support.sampling, Unsupported, "{device} cannot sample {format}");
        // A separate sampler may be meant for any image of floats.
        let others = arguments.iter().filter_map(|it| it.reference().err());
        let mut separate = others.filter_map(|it| it.sampler.filter(|_| it.image.is_none()));
        let may_interpolate = match own_sampler {
            Some(sampler) => sampler.interpolates(),
            None => declared.read_as == Scalar::F32 && separate.any(Sampler::interpolates),
        };
        ensure!(
            image.support.interpolation || !may_interpolate,
            Unsupported,
            "{device} cannot interpolate {format}; use another format, or nearest samplers"
        );
        Ok(())
    }
}

fn check_image(kernel: &Kernel, declared: ImageParameter, image: &Image) -> Result<()> {
    let shape = image.shape();
    let ImageParameter { dimensions, read_as, .. } = declared;
    ensure!(shape.dimensions == dimensions, InvalidArgument, "{image:?} is not {dimensions}D");
    ensure!(
        declared.is_arrayed || shape.layers == 1,
        InvalidArgument,
        "the kernel takes no layers; give it one of those of {image:?}"
    );
    let gives = match FormatInfo::of(image.format()).read_as() {
        ReadAs::Float => Scalar::F32,
        ReadAs::Sint => Scalar::I32,
        ReadAs::Uint => Scalar::U32,
    };
    ensure!(
        gives == read_as,
        InvalidArgument,
        "the kernel reads {read_as}, and {image:?} gives {gives}"
    );
    // Some programs bind another format than their code declares, and drivers convert it.
    if let Some(format) = declared.format.filter(|_| kernel.is_checked()) {
        ensure!(image.format() == format, InvalidArgument, "{image:?} is not of {format}");
    }
    Ok(())
}

fn check_sampler(kernel: &Kernel, sampler: &Sampler) -> Result<()> {
    let [first, last] = sampler.lod_range;
    ensure!(
        first <= last && sampler.anisotropy >= 1.0 && sampler.lod_bias.is_finite(),
        InvalidArgument,
        "the sampler {sampler} needs a rising range of levels, a finite bias and an anisotropy of \
         1 or more"
    );
    if sampler.unnormalized {
        ensure!(!kernel.is_checked(), InvalidArgument, "WGSL takes no unnormalized sampler");
        let clamps = |mode: &AddressMode| matches!(mode, AddressMode::Clamp | AddressMode::Border);
        ensure!(
            sampler.mag_filter == sampler.min_filter
                && sampler.mip_filter == Filter::Nearest
                && sampler.lod_range == [0.0; 2]
                && sampler.anisotropy == 1.0
                && sampler.address_modes[..2].iter().all(clamps),
            InvalidArgument,
            "an unnormalized sampler has one filter, only level 0, no anisotropy and no repeats, \
             unlike {sampler}"
        );
    }
    Ok(())
}

#[cold]
pub(super) fn misfit(parameter: &Parameter, argument: &dyn fmt::Debug) -> Error {
    let wanted = match parameter.kind {
        ParameterKind::Image(image) if image.usage == ImageUse::Combined => {
            "an image with a sampler"
        }
        ParameterKind::Image(_) => "an image",
        ParameterKind::Sampler => "a sampler",
        _ => "a buffer",
    };
    error!(InvalidArgument, "it must be {wanted}, not {argument:?}")
}
