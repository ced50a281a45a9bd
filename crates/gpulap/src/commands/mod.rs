//! Command buffers.
//!
//! [`Commands`] validates each command as it is recorded, and stores it in a [`List`] that is
//! independent of the driver. At submission the list is *bound* to its buffers and *translated*.
//! Barriers are placed only then, because only then is it known which slots are the same memory.

mod argument;
mod bind;
mod dispatch;
mod hazards;
mod images;
mod list;
mod reusable;
mod target;
mod timer;
mod translate;

use std::fmt;
use std::num::NonZeroU32;
use std::sync::Arc;

pub use argument::{Argument, AsBytes, Grid, Null, Pattern, Slot};
use bytemuck::NoUninit;
pub(crate) use list::{Action, List, Range, Resource};
pub use reusable::CommandBuffer;
pub(crate) use target::SubmitTarget;
pub(crate) use timer::Timer;

use self::argument::{Opaque, Reference};
use self::list::SlotRequirements;
use crate::device_core::Core;
use crate::drivers::Work;
use crate::memory::ensure_same_length;
use crate::{Access, Buffer, Result};

/// A list of commands that is being recorded.
///
/// Commands take effect in order. Barriers are placed from what each command reads and writes, so
/// independent commands overlap. A command that returns an error is left out, and recording can
/// continue.
///
/// [Run](crate::Queue::run) them once, or [finish](Self::finish) them to execute many times.
///
/// ```
/// # let device = gpulap::Device::open("default")?;
/// # let queue = device.queue();
/// let (source, target) = (device.buffer(8)?, device.buffer(8)?);
/// let mut commands = device.commands();
/// commands.update(&source, &[1_u32, 2])?;
/// commands.copy(&source, &target)?;
/// queue.run(commands).submit()?;
/// assert_eq!(queue.read::<u32>(&target)?, [1, 2]);
/// # Ok::<(), gpulap::Error>(())
/// ```
pub struct Commands {
    pub(crate) core: Arc<Core>,
    pub(crate) list: List,
    pub(crate) batch: NonZeroU32,
    open_labels: u32,
}

impl Commands {
    pub(crate) fn new(core: &Arc<Core>) -> Self {
        Self { core: Arc::clone(core), list: List::new(core.id), batch: core.batch, open_labels: 0 }
    }

    /// Names the commands for debuggers.
    pub fn set_name(&mut self, name: impl Into<String>) {
        self.list.name = Some(name.into());
    }

    /// Makes each dispatch that follows run this many times in a row, with a barrier between.
    ///
    /// Use this to time a kernel that is too short to be timed alone. Profiles, hooks and `gpulap
    /// record` see one dispatch, and report the time of one repeat with its barrier.
    ///
    /// **A kernel that updates its buffers in place then computes different results.**
    pub fn set_batch(&mut self, repeats: NonZeroU32) {
        self.batch = repeats;
    }

    /// Adds a slot: the first `bytes` of a buffer given at each [execution](crate::Queue::execute).
    ///
    /// The binding table has one buffer for each slot, in the order in which the slots were added.
    pub fn slot(&mut self, bytes: u64) -> Slot {
        self.list.slots.push(SlotRequirements {
            bytes,
            alignment: 1,
            by_address: false,
            by_handle: false,
        });
        Slot { list: self.list.id, index: self.list.slots.len() as u32 - 1, offset: 0, bytes }
    }

    /// Fills `target` with a pattern of 1, 2 or 4 bytes. `target` needs no alignment.
    pub fn fill<P: Pattern>(&mut self, target: &dyn Argument, pattern: P) -> Result<()> {
        let target = self.check(target)?;
        let size = size_of::<P>() as u64;
        ensure!(
            target.bytes().is_multiple_of(size),
            InvalidArgument,
            "cannot fill {target:?} with a pattern of {size} bytes, which does not divide it"
        );
        let bytes = bytemuck::bytes_of(&pattern);
        let mut pattern = [0; 4];
        pattern.chunks_exact_mut(bytes.len()).for_each(|chunk| chunk.copy_from_slice(bytes));
        self.transfer(Action::Fill(pattern), &[(target, Access::Write)]);
        Ok(())
    }

    /// Writes `data` to `target`, which must have the same size. `data` is copied by this call.
    ///
    /// For megabytes, [`Queue::write`](crate::Queue::write) is faster.
    pub fn update<T: NoUninit>(&mut self, target: &dyn Argument, data: &[T]) -> Result<()> {
        let target = self.check(target)?;
        let data = data.as_bytes();
        ensure_same_length(
            format_args!("{} bytes", data.len()),
            data.len() as u64,
            &target,
            target.bytes(),
        )?;
        let at = self.list.store(data)?;
        self.transfer(Action::Update { at }, &[(target, Access::Write)]);
        Ok(())
    }

    /// Copies between two ranges that have the same size and do not overlap.
    pub fn copy(&mut self, source: &dyn Argument, target: &dyn Argument) -> Result<()> {
        let source = self.check(source)?;
        let target = self.check(target)?;
        ensure_same_length(format_args!("{source:?}"), source.bytes(), &target, target.bytes())?;
        ensure!(
            !source.overlaps(&target),
            InvalidArgument,
            "cannot copy {source:?} to {target:?}, as they overlap; copy through another buffer"
        );
        self.transfer(Action::Copy, &[(source, Access::Read), (target, Access::Write)]);
        Ok(())
    }

    /// Makes all later commands wait for all earlier ones.
    ///
    /// Only memory that a kernel reaches by an address stored in other memory needs this.
    pub fn barrier(&mut self) {
        self.list.push(Action::Barrier, &[]);
    }

    /// Reads the [device's clock](crate::Capabilities::clock) once all earlier commands have ended.
    ///
    /// `target` is one aligned `u64`. The ticks are written to it after the list's last command.
    pub fn timestamp(&mut self, target: &dyn Argument) -> Result<()> {
        let target = self.check(target)?;
        let name = &self.core.name;
        let has_clock = self.core.capabilities.clock.is_some();
        ensure!(has_clock, Unsupported, "cannot take a timestamp: {name} lacks timestamps");
        ensure!(
            target.bytes() == 8 && target.offset().is_multiple_of(8),
            InvalidArgument,
            "a timestamp is 8 bytes at a multiple of 8, not {target:?}"
        );
        let range = self.range(target, Access::Write);
        self.list.require(range.resource, 8, false);
        self.list.work |= Work::TIMESTAMPS;
        self.list.push(Action::Timestamp, &[range]);
        Ok(())
    }

    /// Keeps a buffer alive and unmapped while the commands run, even if no command refers to it.
    ///
    /// Use this for a buffer whose [address](Buffer::address) a kernel reads from memory.
    pub fn retain(&mut self, buffer: &Buffer) -> Result<()> {
        buffer.ensure_on(self.core.id)?;
        self.list.resource(&buffer.allocation);
        Ok(())
    }

    /// Opens a label around the commands that follow, for debuggers and profiles.
    pub fn begin_label(&mut self, text: impl Into<String>) {
        self.list.labels.push(text.into());
        self.list.push(Action::BeginLabel(self.list.labels.len() - 1), &[]);
        self.open_labels += 1;
    }

    /// Closes the innermost label. Labels that are left open are closed at the end of the list.
    pub fn end_label(&mut self) -> Result<()> {
        ensure!(self.open_labels > 0, InvalidArgument, "there is no open label to end");
        self.open_labels -= 1;
        self.list.push(Action::EndLabel, &[]);
        Ok(())
    }

    /// Ends the recording, and returns a command buffer that can be executed many times.
    pub fn finish(self) -> CommandBuffer {
        CommandBuffer::new(self.into_list())
    }

    pub(crate) fn into_list(mut self) -> Arc<List> {
        (0..self.open_labels).for_each(|_| self.list.push(Action::EndLabel, &[]));
        Arc::new(self.list)
    }

    /// Resolves an argument, and checks that it belongs to this device or list.
    #[inline]
    fn check<'a>(&self, argument: &'a dyn Argument) -> Result<Reference<'a>> {
        self.check_buffer(argument.reference())
    }

    #[inline]
    fn check_buffer<'a>(
        &self,
        argument: Result<Reference<'a>, Opaque<'_>>,
    ) -> Result<Reference<'a>> {
        let reference =
            argument.map_err(|other| error!(InvalidArgument, "{other:?} is no buffer"))?;
        match reference {
            Reference::Buffer(buffer) => buffer.ensure_on(self.core.id)?,
            Reference::Slot(slot) => {
                let is_ours = slot.list == self.list.id;
                ensure!(is_ours, InvalidArgument, "{slot:?} was made by other commands");
            }
        }
        Ok(reference)
    }

    /// Adds a checked argument to the list.
    #[inline]
    fn range(&mut self, reference: Reference<'_>, access: Access) -> Range {
        let resource = match reference {
            Reference::Buffer(buffer) => self.list.resource(&buffer.allocation),
            Reference::Slot(slot) => Resource::Slot(slot.index),
        };
        Range {
            resource,
            access,
            descriptor: None,
            offset: reference.offset(),
            bytes: reference.bytes(),
        }
    }

    fn transfer(&mut self, action: Action, arguments: &[(Reference<'_>, Access)]) {
        let ranges = arguments.iter().map(|&(argument, access)| self.range(argument, access));
        let ranges: smallvec::SmallVec<[Range; 2]> = ranges.collect();
        self.list.push_transfer(action, &ranges);
    }
}

impl List {
    /// Adds a fill, update or copy, unless it is empty.
    pub(crate) fn push_transfer(&mut self, action: Action, ranges: &[Range]) {
        if ranges.iter().all(|range| range.bytes > 0) {
            for range in ranges {
                self.require(range.resource, 1, false);
            }
            self.work |= Work::TRANSFERS;
            if matches!(action, Action::TransferImage) {
                self.work |= Work::IMAGES;
            }
            self.push(action, ranges);
        }
    }
}

impl fmt::Debug for Commands {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Commands").field(&self.list).finish()
    }
}
