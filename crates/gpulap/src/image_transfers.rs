//! Creates images, and moves their texels to and from the host.

use std::sync::Arc;

use bytemuck::{NoUninit, Pod};
use gpulap_image::View;

use crate::memory::{Allocation, Backing};
use crate::{Device, Features, Image, ImageFormat, ImageShape, Queue, Result, Timepoint};

impl Device {
    /// Creates an image whose texels are all zeros. It does not come from the device's allocator.
    ///
    /// It allows each use that the device has for the format. Any other is refused at the dispatch.
    pub fn image(&self, format: ImageFormat, shape: ImageShape) -> Result<Image> {
        let created = self.try_image(View::of(format, shape));
        created.map_err(|error| {
            error.about(format_args!("cannot create an image of {format} {shape}"))
        })
    }

    fn try_image(&self, view: View) -> Result<Image> {
        let has_images = self.capabilities().features.contains(Features::IMAGES);
        ensure!(has_images, Unsupported, "{} lacks {}", self.name(), Features::IMAGES);
        view.check().map_err(|problem| error!(InvalidArgument, "{problem}"))?;
        let (block, support) = self.core().source.allocate_image(&view)?;
        let backing = Backing::unmanaged(block);
        let image = |ready| {
            let allocation = Allocation::new(Arc::clone(&backing), view.bytes(), None, ready);
            Image { allocation, view, support }
        };
        let mut commands = self.commands();
        commands.initialize(&image(None));
        let ready = self.queue().run(commands).submit()?;
        Ok(image(Some(ready)))
    }
}

impl Queue {
    /// Writes all the texels of an image, from data that is [tightly packed](ImageShape).
    ///
    /// As with [`Self::write`], the data has been taken when this returns.
    pub fn write_image<T: NoUninit>(&self, target: &Image, data: &[T]) -> Result<Timepoint> {
        let bytes = size_of_val(data) as u64;
        let needed = target.bytes();
        ensure!(bytes == needed, InvalidArgument, "{target:?} takes {needed} bytes, not {bytes}");
        let staging = self.upload(data)?;
        self.record(|commands| commands.copy_to_image(&staging, target)).submit()
    }

    /// Waits for the queue, and returns all the texels of an image, [tightly packed](ImageShape).
    pub fn read_image<T: Pod>(&self, source: &Image) -> Result<Vec<T>> {
        let staging = self.device().buffer(source.bytes())?;
        self.record(|commands| commands.copy_from_image(source, &staging)).submit()?;
        self.read(&staging)
    }
}
