//! Makes copies of the memories for timing, and restores what dispatches have changed.

use std::ops::Range;

use gpulap::{Buffer, Commands, Result};

use super::{COPY_ALIGNMENT, DeviceBuffers, Region, allocate, commands, upload};
use crate::inputs::Inputs;

/// The original contents of the bytes that dispatches change.
pub(crate) struct Originals(Vec<Original>);

struct Original {
    memory: usize,
    /// The range that it restores, within all of the region's copies.
    range: Range<u64>,
    contents: Buffer,
    /// Whether it holds only the first copy, from which all the others are then restored.
    is_repeated: bool,
}

impl Region {
    /// Records commands that duplicate the first copy into all the others, doubling at each step.
    fn spread(&self, commands: &mut Commands) -> Result<()> {
        let mut done = self.stride();
        while done < self.all.bytes() {
            let step = done.min(self.all.bytes() - done);
            commands.copy(&self.all.slice(..step)?, &self.all.slice(done..done + step)?)?;
            done += step;
        }
        Ok(())
    }
}

impl DeviceBuffers<'_> {
    /// The room that one copy of a memory takes.
    pub fn stride(&self, memory: usize) -> u64 {
        self.regions[memory].stride()
    }

    /// Whether a memory holds pointers. They are relocated for each copy, so all copies differ.
    pub fn holds_pointers(&self, memory: usize) -> bool {
        self.workload.captured.as_ref().is_some_and(|captured| captured.holds_pointers(memory))
    }

    /// Makes this many copies of each memory, and fills them all with `inputs`.
    pub fn multiply(&mut self, copies: &[u64], inputs: &Inputs) -> Result<()> {
        let images = self.descriptors.images(self.workload);
        for (memory, region) in self.regions.iter_mut().enumerate() {
            if region.copies != copies[memory] {
                let stride = region.bytes.next_multiple_of(COPY_ALIGNMENT);
                let bytes = stride * (copies[memory] - 1) + region.bytes;
                let all = allocate(self.queue.device(), self.workload, memory, bytes)?;
                *region = Region::new(all, region.bytes, copies[memory])
                    .with_images(&self.queue, images[memory])?;
            }
        }
        self.load(inputs)?;
        let mut commands = commands(&self.queue);
        for (memory, region) in self.regions.iter().enumerate() {
            if !self.holds_pointers(memory) {
                region.spread(&mut commands)?;
                region.write_images(&mut commands, 0..region.copies)?;
                continue;
            }
            for number in 1..region.copies {
                let contents =
                    self.with_pointers_moved(memory, &inputs.memories[memory], number)?;
                upload(&self.queue, &region.copy(number)?, &contents, None)?;
            }
        }
        self.queue.run(commands).submit().map(drop)
    }

    /// Saves as much of the memories' contents as is needed to undo changes within `changed`.
    pub fn originals(&self, changed: &[Option<Range<u64>>]) -> Result<Originals> {
        let mut commands = commands(&self.queue);
        let mut originals = Vec::new();
        for (memory, region) in self.regions.iter().enumerate() {
            let Some(changed) = changed[memory].clone() else { continue };
            let is_repeated = region.copies > 1 && !self.holds_pointers(memory);
            let range = match region.copies {
                1 => changed,
                _ if is_repeated => 0..region.bytes,
                _ => 0..region.all.bytes(),
            };
            let contents =
                allocate(self.queue.device(), self.workload, memory, range.end - range.start)?;
            commands.copy(&region.all.slice(range.clone())?, &contents)?;
            originals.push(Original { memory, range, contents, is_repeated });
        }
        self.queue.run(commands).submit()?;
        Ok(Originals(originals))
    }

    /// Records commands that restore all that dispatches have changed.
    pub fn restore(&self, commands: &mut Commands, originals: &Originals) -> Result<()> {
        // No barrier is placed for memory that a kernel reaches through pointers.
        commands.barrier();
        for Original { memory, range, contents, is_repeated } in &originals.0 {
            let region = &self.regions[*memory];
            commands.copy(contents, &region.all.slice(range.clone())?)?;
            if *is_repeated {
                region.spread(commands)?;
            }
            region.write_images(commands, 0..region.copies)?;
        }
        commands.barrier();
        Ok(())
    }
}
