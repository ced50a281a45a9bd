//! A workload's buffers on the device.

use std::time::Duration;

use gpulap::{Argument, Buffer, Commands, ErrorKind, Queue, Result, Timepoint};

use crate::workload::Fitted;
use crate::{Workload, about};

/// Enough for any binding.
const COPY_ALIGNMENT: u64 = 256;

struct Input {
    /// Its copies, one after another.
    working: Buffer,
    bytes: u64,
    /// What it is restored from, if any variant writes it.
    original: Option<Buffer>,
}

impl Input {
    fn stride(&self) -> u64 {
        self.bytes.next_multiple_of(COPY_ALIGNMENT)
    }

    fn copy(&self, number: u64) -> Result<Buffer> {
        let start = number * self.stride();
        self.working.slice(start..start + self.bytes)
    }

    /// Records making every copy like the first, in steps that double.
    fn spread(&self, commands: &mut Commands) -> Result<()> {
        let (mut done, all) = (self.stride(), self.working.bytes());
        while done < all {
            let step = done.min(all - done);
            commands.copy(&self.working.slice(..step)?, &self.working.slice(done..done + step)?)?;
            done += step;
        }
        Ok(())
    }
}

/// The inputs on the device. Every variant uses the same memory, so none gains from its place.
pub(crate) struct Rig<'a> {
    pub queue: Queue,
    pub copies: u64,
    inputs: Vec<Input>,
    constants: &'a [u8],
    timeout: Duration,
}

impl<'a> Rig<'a> {
    pub fn new(
        queue: Queue,
        workload: &'a Workload,
        variants: &[&Fitted],
        timeout: Duration,
    ) -> Result<Self> {
        let upload = |index: usize| {
            let (contents, device) = (workload.inputs[index].contents_at(index)?, queue.device());
            let (working, bytes) = (queue.upload(&contents)?, contents.len() as u64);
            working.set_name(format!("input {index}"));
            let is_written = variants.iter().any(|variant| variant.writes(index));
            let original = is_written.then(|| device.buffer(bytes)).transpose()?;
            original
                .iter()
                .try_for_each(|original| queue.copy(&working, original).submit().map(drop))?;
            Ok(Input { working, bytes, original })
        };
        let inputs = (0..workload.inputs.len())
            .map(|index| upload(index).map_err(about(format_args!("input {index}"))));
        let inputs = inputs.collect::<Result<_>>()?;
        Ok(Self { queue, copies: 1, inputs, constants: &workload.constants, timeout })
    }

    /// The size of one copy of the inputs.
    pub fn bytes(&self) -> u64 {
        self.inputs.iter().map(|input| input.bytes).sum()
    }

    /// Gives each input this many copies.
    pub fn multiply(&mut self, copies: u64) -> Result<()> {
        let mut commands = self.queue.device().commands();
        for input in &mut self.inputs {
            let first = input.copy(0)?;
            input.working = self.queue.device().buffer(input.stride() * copies)?;
            commands.copy(&first, &input.copy(0)?)?;
            input.spread(&mut commands)?;
        }
        self.copies = copies;
        self.queue.run(commands).submit().map(drop)
    }

    /// Records putting back all that a variant may have written.
    pub fn restore(&self, commands: &mut Commands) -> Result<()> {
        for input in &self.inputs {
            if let Some(original) = &input.original {
                commands.copy(original, &input.copy(0)?)?;
                input.spread(commands)?;
            }
        }
        Ok(())
    }

    /// Records a variant's dispatch on one copy of the inputs.
    pub fn dispatch(&self, commands: &mut Commands, fitted: &Fitted, copy: u64) -> Result<()> {
        let buffers = fitted.inputs.iter().map(|&index| self.inputs[index].copy(copy));
        let buffers: Vec<Buffer> = buffers.collect::<Result<_>>()?;
        let arguments: Vec<&dyn Argument> = buffers.iter().map(|buffer| buffer as _).collect();
        let (kernel, groups) = (&fitted.variant.kernel, fitted.variant.groups);
        commands.dispatch(kernel, groups, &arguments, &self.constants[..kernel.constant_bytes()])
    }

    /// Runs a variant once, from fresh inputs.
    pub fn run(&self, fitted: &Fitted) -> Result<()> {
        let mut commands = self.commands();
        self.restore(&mut commands)?;
        self.dispatch(&mut commands, fitted, 0)?;
        self.wait(&self.queue.run(commands).submit()?, &fitted.variant.name)
    }

    /// Commands that run each dispatch once, even on a device in batch mode.
    pub fn commands(&self) -> Commands {
        let mut commands = self.queue.device().commands();
        commands.set_batch(std::num::NonZeroU32::MIN);
        commands
    }

    pub fn read(&self, index: usize) -> Result<Vec<u8>> {
        self.queue.read(&self.inputs[index].copy(0)?)
    }

    /// Waits for work that runs the variant with this name.
    pub fn wait(&self, end: &Timepoint, name: &str) -> Result<()> {
        end.wait_timeout(self.timeout).map_err(|error| match error.kind() {
            ErrorKind::TimedOut => {
                // Closing the device would wait for the kernel.
                std::mem::forget(self.queue.clone());
                error!(
                    TimedOut,
                    "{name} has not ended after {:?}, and may never; if it is only slow, raise the \
                     timeout",
                    self.timeout
                )
            }
            _ => about(format_args!("while {name} ran"))(error),
        })
    }
}
