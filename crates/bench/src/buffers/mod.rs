//! A workload's memories on the device.

mod copies;
mod placement;

use std::ops::Range;

pub(crate) use copies::Originals;
use gpulap::{Argument, Buffer, Commands, Image, Queue, Result};
use gpulap_capture::{Relocation, address_at};
use gpulap_image::View;
pub(crate) use placement::{Overrun, Placement};

use self::placement::Guards;
use crate::blob::{Blob, windows};
use crate::descriptors::Descriptors;
use crate::inputs::Inputs;
use crate::instrumented::{Instrumented, Log};
use crate::variant::Fitted;
use crate::{Workload, about};

/// This alignment is enough for any binding.
const COPY_ALIGNMENT: u64 = 256;

/// How much is read back at a time.
const READ_BYTES: u64 = 16 << 20;

/// One of a workload's memories.
struct Region {
    /// Its copies, one after another.
    all: Buffer,
    bytes: u64,
    copies: u64,
    guards: Option<Guards>,
    /// What the first copy holds, if that is known. Only what differs from it is uploaded.
    holds: Option<Blob>,
    /// If the memory is an image, one for each copy. Kernels get these, and `all` only stages them.
    images: Vec<Image>,
}

impl Region {
    fn new(all: Buffer, bytes: u64, copies: u64) -> Self {
        Self { all, bytes, copies, guards: None, holds: None, images: Vec::new() }
    }

    /// Gives each copy an image, if the memory is one.
    fn with_images(self, queue: &Queue, whole: Option<View>) -> Result<Self> {
        let image = |whole: View| queue.device().image(whole.format, whole.whole);
        let images = (0..self.copies).filter_map(|_| whole).map(image).collect::<Result<_>>()?;
        Ok(Self { images, ..self })
    }

    /// The image that the dispatch with this number uses.
    fn image(&self, number: u64) -> Option<&Image> {
        self.images.get((number % self.copies) as usize)
    }

    /// Records commands that set these images from their copies.
    fn write_images(&self, commands: &mut Commands, numbers: Range<u64>) -> Result<()> {
        let mut images = numbers.filter_map(|number| Some((number, self.image(number)?)));
        images.try_for_each(|(number, image)| commands.copy_to_image(&self.copy(number)?, image))
    }

    fn stride(&self) -> u64 {
        self.bytes.next_multiple_of(COPY_ALIGNMENT)
    }

    /// The copy that the dispatch with this number uses.
    fn copy(&self, number: u64) -> Result<Buffer> {
        let start = number % self.copies * self.stride();
        self.all.slice(start..start + self.bytes)
    }
}

/// The inputs on the device. All variants use the same memory, so none gains from its placement.
pub(crate) struct DeviceBuffers<'a> {
    pub queue: Queue,
    pub workload: &'a Workload,
    pub descriptors: Descriptors,
    regions: Vec<Region>,
}

/// Commands that run each dispatch once, even on a device in batch mode.
pub(crate) fn commands(queue: &Queue) -> Commands {
    let mut commands = queue.device().commands();
    commands.set_batch(std::num::NonZeroU32::MIN);
    commands
}

impl<'a> DeviceBuffers<'a> {
    /// Allocates one copy of each memory. Returns `None` if the device lacks the placement.
    pub fn new(
        queue: Queue,
        workload: &'a Workload,
        descriptors: &Descriptors,
        placement: Placement,
    ) -> Result<Option<Self>> {
        let regions = placement.allocate(&queue, workload)?;
        regions.map(|regions| Self::of_regions(queue, workload, descriptors, regions)).transpose()
    }

    /// Allocates one copy of each memory, placed as a program would place it.
    pub fn usual(queue: Queue, workload: &'a Workload, descriptors: &Descriptors) -> Result<Self> {
        let regions = placement::usual(queue.device(), workload)?;
        Self::of_regions(queue, workload, descriptors, regions)
    }

    fn of_regions(
        queue: Queue,
        workload: &'a Workload,
        descriptors: &Descriptors,
        regions: Vec<Region>,
    ) -> Result<Self> {
        let regions = regions.into_iter().zip(descriptors.images(workload));
        let regions = regions
            .map(|(region, image)| region.with_images(&queue, image))
            .collect::<Result<_>>()?;
        Ok(Self { queue, workload, descriptors: descriptors.clone(), regions })
    }

    /// Puts inputs into the first copy.
    pub fn load(&mut self, inputs: &Inputs) -> Result<()> {
        for (memory, contents) in inputs.memories.iter().enumerate() {
            let moved = self.with_pointers_moved(memory, contents, 0)?;
            let region = &mut self.regions[memory];
            let held = region.holds.take();
            upload(&self.queue, &region.copy(0)?, &moved, held.as_ref())?;
            if !region.images.is_empty()
                && !held.is_some_and(|it| it.shares(&moved, 0..region.bytes))
            {
                let mut commands = commands(&self.queue);
                region.write_images(&mut commands, 0..1)?;
                self.queue.run(commands).submit()?;
            }
            region.holds = Some(moved);
        }
        Ok(())
    }

    /// The first copy of each memory. Call [`Self::forget_written`] after changing one.
    pub fn memories(&self) -> Result<Vec<Buffer>> {
        self.regions.iter().map(|region| region.copy(0)).collect()
    }

    /// Where the memories of one dispatch are, if its kernel follows a capture's addresses.
    fn relocation(&self, number: u64) -> Result<Option<Relocation<'a>>> {
        let captured = self.workload.captured.as_deref();
        let Some(captured) = captured.filter(|it| !it.manifest.pointers.is_empty()) else {
            return Ok(None);
        };
        let bases = self.regions.iter().map(|region| region.copy(number)?.address());
        Ok(Some(Relocation { manifest: &captured.manifest, bases: bases.collect::<Result<_>>()? }))
    }

    /// The contents of a memory, with its pointers leading to the copies of one dispatch.
    fn with_pointers_moved(&self, memory: usize, contents: &Blob, number: u64) -> Result<Blob> {
        let mut moved = contents.clone();
        let captured = self.workload.captured.as_deref().filter(|it| it.holds_pointers(memory));
        let Some(captured) = captured else { return Ok(moved) };
        let Some(relocation) = self.relocation(number)? else { return Ok(moved) };
        for pointer in captured.pointers.iter().filter(|it| it.memory == Some(memory)) {
            let address = address_at(&contents.read(pointer.offset..pointer.offset + 8)?, 0);
            if let Some(address) = address.and_then(|address| relocation.moved(address)) {
                moved.write(pointer.offset, &address.to_le_bytes())?;
            }
        }
        Ok(moved)
    }

    fn constants(&self, fitted: &Fitted, inputs: &Inputs, number: u64) -> Result<Vec<u8>> {
        let mut constants = inputs.constants.clone();
        if let Some(relocation) = self.relocation(number)? {
            relocation.apply(None, &mut constants);
        }
        if let Some(packing) = &fitted.variant.packing {
            return Ok(packing.apply(&constants));
        }
        constants.truncate(fitted.variant.kernel.constant_bytes());
        Ok(constants)
    }

    /// Each captured CUDA variable that a variant has too, with its memory.
    fn variables_of(&self, fitted: &Fitted) -> Result<Vec<(usize, Buffer)>> {
        let Some(captured) = &self.workload.captured else { return Ok(Vec::new()) };
        captured.api().global_variables(self.queue.device(), &captured.manifest, &fitted.variant)
    }

    /// Records commands that set a variant's CUDA variables to their captured values.
    pub fn set_variables(&self, commands: &mut Commands, fitted: &Fitted) -> Result<()> {
        for (memory, variable) in self.variables_of(fitted)? {
            commands.copy(&self.regions[memory].copy(0)?, &variable)?;
        }
        // No barrier is placed for memory that a kernel reaches through pointers.
        commands.barrier();
        Ok(())
    }

    /// A variant's arguments, apart from any log, among the copies of the dispatch with this number.
    fn arguments(&self, fitted: &Fitted, number: u64) -> Result<Vec<Box<dyn Argument>>> {
        let arguments = fitted.parameters().map(|(index, parameter)| {
            let (memory, range) = self.workload.locate(index);
            let region = &self.regions[memory];
            match self.descriptors.get(index) {
                Some(descriptor) => descriptor.argument(parameter.kind, region.image(number)),
                None => Ok(Box::new(region.copy(number)?.slice(range)?) as _),
            }
        });
        arguments.collect()
    }

    /// Records a variant's dispatch on the copies that go with its number.
    pub fn dispatch(
        &self,
        commands: &mut Commands,
        fitted: &Fitted,
        inputs: &Inputs,
        number: u64,
    ) -> Result<()> {
        let mut arguments = self.arguments(fitted, number)?;
        if let Some((position, log)) = &fitted.log {
            arguments.insert(*position, Box::new(log.clone()));
        }
        let arguments = Vec::from_iter(arguments.iter().map(Box::as_ref));
        self.regions.iter().try_for_each(|region| commands.retain(&region.all))?;
        let constants = self.constants(fitted, inputs, number)?;
        commands.dispatch(&fitted.variant.kernel, fitted.variant.grid, &arguments, &constants[..])
    }

    /// Records a dispatch of a variant's instrumented code on the first copy.
    pub fn dispatch_instrumented(
        &mut self,
        commands: &mut Commands,
        fitted: &Fitted,
        instrumented: &Instrumented,
        inputs: &Inputs,
    ) -> Result<Log> {
        self.forget_written(fitted);
        let memories = self.memories()?;
        let constants = self.constants(fitted, inputs, 0)?;
        commands.barrier();
        instrumented.record(
            commands,
            fitted.variant.grid,
            (&memories, self.arguments(fitted, 0)?),
            &constants,
        )
    }

    /// Marks the memories that a variant may have written as unknown, to be uploaded again.
    pub fn forget_written(&mut self, fitted: &Fitted) {
        for (region, is_written) in
            self.regions.iter_mut().zip(fitted.written_memories(self.workload))
        {
            if is_written {
                region.holds = None;
            }
        }
    }

    /// Downloads each memory after the dispatch with this number, which was given `inputs`.
    /// Pointers are converted back to the captured program's addresses.
    pub fn read(&mut self, fitted: &Fitted, inputs: &Inputs, number: u64) -> Result<Vec<Blob>> {
        let mut outputs = inputs.memories.clone();
        let is_written = fitted.written_memories(self.workload);
        let variables = self.variables_of(fitted)?;
        for memory in (0..outputs.len()).filter(|&memory| is_written[memory]) {
            let given = self.with_pointers_moved(memory, &inputs.memories[memory], number)?;
            let region = &mut self.regions[memory];
            if let Some(image) = region.image(number) {
                let mut commands = commands(&self.queue);
                commands.copy_from_image(image, &region.copy(number)?)?;
                self.queue.run(commands).submit()?;
            }
            let mut found = download(&self.queue, &region.copy(number)?, &given)?;
            if number.is_multiple_of(region.copies) {
                region.holds = Some(found.clone());
            }
            // A variable may be written by its name, or through a pointer to the memory.
            for (_, variable) in variables.iter().filter(|(own, _)| *own == memory) {
                let named = download(&self.queue, variable, &given)?;
                if !named.shares(&given, 0..given.bytes()) {
                    found = named;
                }
            }
            outputs[memory] = self.with_pointers_restored(memory, found, inputs, number)?;
        }
        Ok(outputs)
    }

    fn with_pointers_restored(
        &self,
        memory: usize,
        mut found: Blob,
        inputs: &Inputs,
        number: u64,
    ) -> Result<Blob> {
        let Some((relocation, captured)) =
            self.relocation(number)?.zip(self.workload.captured.as_ref())
        else {
            return Ok(found);
        };
        for window in windows(0..found.bytes()) {
            if found.shares(&inputs.memories[memory], window.clone()) {
                continue;
            }
            // An address may lie across either edge.
            let wide = window.start.saturating_sub(4)..found.bytes().min(window.end + 4);
            let mut replayed = found.read(wide.clone())?.into_owned();
            relocation.undo(&captured.after[memory].read(wide.clone())?, &mut replayed);
            found.write(wide.start, &replayed)?;
        }
        Ok(found)
    }
}

/// Writes the parts of `contents` that the buffer is not known to hold.
fn upload(queue: &Queue, target: &Buffer, contents: &Blob, holds: Option<&Blob>) -> Result<()> {
    let is_stale = |it: &Range<u64>| !holds.is_some_and(|holds| holds.shares(contents, it.clone()));
    for window in windows(0..contents.bytes()).filter(is_stale) {
        let written =
            queue.write(&target.slice(window.clone())?, &contents.read(window.clone())?)?;
        // Otherwise the staging memory could grow as large as the contents.
        if window.end.is_multiple_of(READ_BYTES) {
            written.wait()?;
        }
    }
    Ok(())
}

/// Downloads a buffer. The result shares every chunk with `like` that is equal.
fn download(queue: &Queue, source: &Buffer, like: &Blob) -> Result<Blob> {
    let mut found = like.clone();
    for start in (0..source.bytes()).step_by(READ_BYTES as usize) {
        let piece = source.slice(start..source.bytes().min(start + READ_BYTES))?;
        found.write(start, &queue.read::<u8>(&piece)?)?;
    }
    Ok(found)
}

/// Allocates a buffer for one of a workload's memories, and names it for errors and debuggers.
fn allocate(
    device: &gpulap::Device,
    workload: &Workload,
    memory: usize,
    bytes: u64,
) -> Result<Buffer> {
    let kind = if workload.captured.is_some() { "memory" } else { "input" };
    let name = format!("{kind} {memory}");
    let buffer = device.buffer(bytes).map_err(about(&name))?;
    buffer.set_name(name);
    Ok(buffer)
}
