//! Turns the runtime's commands into the driver's calls.

use std::ptr;
use std::sync::Arc;

use gpulap_cuda::nvtx;
use gpulap_trace::record::Operation;
use smallvec::SmallVec;

use super::buffer::CudaBuffer;
use super::commands::{self, Call, CudaCommands, label};
use super::device::CudaDevice;
use super::graph::Graph;
use super::kernel::CudaKernel;
use crate::Result;
use crate::drivers::journal::LoggedCommand;
use crate::drivers::{CommandsInfo, Encoder, Launch, NativeCommands, NativeGrid, Span, downcast};

pub(super) struct CudaEncoder<'a> {
    device: &'a CudaDevice,
    addresses: SmallVec<[u64; 8]>,
    commands: CudaCommands,
    /// The copies of timestamps to their targets, which run after the last command.
    readings: Vec<Call>,
}

impl<'a> CudaEncoder<'a> {
    pub fn begin(device: &'a CudaDevice, info: &CommandsInfo<'a>) -> Self {
        let functions = info.kernels.iter().map(|&it| Arc::clone(&downcast::<CudaKernel>(it).0));
        let commands = CudaCommands {
            name: nvtx::tool().and(info.name).map(label),
            is_reusable: info.reusable,
            functions: functions.collect(),
            profiler: info.profiler.cloned(),
            ..CudaCommands::default()
        };
        let addresses = info.buffers.iter().map(|&it| downcast::<CudaBuffer>(it).pointer).collect();
        Self { device, addresses, commands, readings: Vec::new() }
    }

    fn address(&self, span: Span) -> u64 {
        self.addresses[span.buffer] + span.offset
    }

    #[inline]
    fn push(
        &mut self,
        logged: impl FnOnce() -> LoggedCommand,
        calls: impl IntoIterator<Item = Call>,
    ) {
        let first = self.commands.calls.len();
        let commands = &mut self.commands;
        commands.calls.extend(calls);
        if commands.profiler.is_some() {
            commands.log.push((logged(), first..commands.calls.len()));
        }
    }
}

impl Encoder for CudaEncoder<'_> {
    fn fill(&mut self, target: Span, pattern: [u8; 4]) -> Result<()> {
        let calls = fills(self.address(target), target.bytes, pattern);
        self.push(|| LoggedCommand::Transfer(Operation::Fill, target.bytes), calls);
        Ok(())
    }

    fn update(&mut self, target: Span, bytes: &[u8]) -> Result<()> {
        let memory = self.device.host_heap.allocate(target.bytes)?;
        let staging = ptr::with_exposed_provenance_mut::<u8>(memory.address as usize);
        // SAFETY: the staging memory is new host memory, and is large enough.
        unsafe { staging.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        let copy =
            Call::Copy { source: memory.address, target: self.address(target), bytes: bytes.len() };
        self.commands.own.push(memory);
        self.push(|| LoggedCommand::Transfer(Operation::Update, target.bytes), [copy]);
        Ok(())
    }

    fn copy(&mut self, source: Span, target: Span) {
        let source = self.address(source);
        let bytes = target.bytes;
        let target = self.address(target);
        let copy = Call::Copy { source, target, bytes: bytes as usize };
        self.push(|| LoggedCommand::Transfer(Operation::Copy, bytes), [copy]);
    }

    fn dispatch(&mut self, launch: &Launch<'_>) -> Result<()> {
        let NativeGrid::Direct(grid) = launch.grid else {
            return Err(error!(Unsupported, "CUDA cannot take a grid from a buffer"));
        };
        let CudaCommands { functions, blocks, profiler, .. } = &mut self.commands;
        let function = &functions[launch.kernel];
        let at = blocks.len();
        let repeats = launch.repeats;
        function.check_grid(grid)?;
        blocks.extend_from_slice(launch.constants);
        for (range, span) in function.buffers.iter().zip(launch.bindings) {
            let words = [self.addresses[span.buffer] + span.offset, span.bytes];
            blocks[at + range.start as usize..][..range.len()]
                .copy_from_slice(&bytemuck::bytes_of(&words)[..range.len()]);
        }
        let source = profiler.as_ref().map(|_| Arc::clone(&function.interface.source));
        let call = commands::Launch { function: launch.kernel, grid, at, repeats };
        // CUDA rejects an empty grid.
        let call = (!grid.contains(&0)).then_some(Call::Launch(call));
        match source {
            Some(kernel) => {
                let groups = Some(grid);
                let constants = launch.constants.into();
                self.push(|| LoggedCommand::Dispatch { kernel, groups, constants, repeats }, call);
            }
            None => call.into_iter().for_each(|call| self.commands.calls.push(call)),
        }
        Ok(())
    }

    fn timestamp(&mut self, target: Span) -> Result<()> {
        let memory = self.device.device_heap.allocate(8)?;
        let target = self.address(target);
        let CudaCommands { functions, blocks, own, .. } = &mut self.commands;
        let function = functions.len();
        let at = blocks.len();
        functions.push(self.device.clock_reader()?);
        blocks.extend(memory.address.to_le_bytes());
        self.readings
            .extend([Call::Barrier, Call::Copy { source: memory.address, target, bytes: 8 }]);
        own.push(memory);
        let launch = commands::Launch { function, grid: [1; 3], at, repeats: 1 };
        self.push(
            || LoggedCommand::Timestamp,
            [Call::Barrier, Call::Launch(launch), Call::Barrier],
        );
        Ok(())
    }

    /// A stream orders all its calls, so only a graph needs barriers.
    fn barrier(&mut self) {
        self.push(|| LoggedCommand::Barrier, self.commands.is_reusable.then_some(Call::Barrier));
    }

    fn begin_label(&mut self, text: &str) {
        let call = nvtx::tool().map(|_| Call::BeginLabel(label(text)));
        self.push(|| LoggedCommand::BeginLabel(text.into()), call);
    }

    fn end_label(&mut self) {
        self.push(|| LoggedCommand::EndLabel, nvtx::tool().map(|_| Call::EndLabel));
    }

    fn finish(mut self: Box<Self>) -> Result<Arc<dyn NativeCommands>> {
        if !self.readings.is_empty() {
            let readings = std::mem::take(&mut self.readings);
            self.push(|| LoggedCommand::Timestamp, readings);
        }
        let Self { device, mut commands, .. } = *self;
        // A profile puts fresh events between the calls at each execution.
        if commands.is_reusable && commands.profiler.is_none() {
            commands.graph = Some(Graph::new(&device.gpu, &commands)?);
        }
        Ok(Arc::new(commands))
    }
}

/// CUDA fills with a pattern only in aligned words, so bytes at either end are filled one by one.
fn fills(start: u64, bytes: u64, pattern: [u8; 4]) -> SmallVec<[Call; 2]> {
    let end = start + bytes;
    let byte_at = |address: u64| pattern[((address - start) % 4) as usize];
    let bytewise =
        |target, count| Call::Fill { target, unit: 1, count, value: byte_at(target).into() };
    if pattern == [pattern[0]; 4] {
        return [bytewise(start, bytes as usize)].into_iter().collect();
    }
    let first = start.next_multiple_of(4).min(end);
    let count = (end - first) / 4;
    let value = u32::from_le_bytes([0, 1, 2, 3].map(|at| byte_at(first + at)));
    let words =
        (count > 0).then_some(Call::Fill { target: first, unit: 4, count: count as usize, value });
    (start..first).chain(first + 4 * count..end).map(|at| bytewise(at, 1)).chain(words).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fill_covers_exactly_its_bytes_with_aligned_units() {
        let cases = (0..8).flat_map(|start| (1..14).map(move |bytes| (start, bytes)));
        for ((start, bytes), pattern) in cases.flat_map(|it| [(it, [1, 2, 3, 4]), (it, [7; 4])]) {
            let mut memory = [0_u8; 24];
            let mut expected = [0_u8; 24];
            (0..bytes).for_each(|at| expected[start + at] = pattern[at % 4]);
            for call in fills(start as u64, bytes as u64, pattern) {
                let Call::Fill { target, unit, count, value } = call else { panic!("{call:?}") };
                assert!(target.is_multiple_of(unit.into()));
                let data = value.to_le_bytes()[..unit as usize].repeat(count);
                memory[target as usize..][..data.len()].copy_from_slice(&data);
            }
            assert_eq!(memory, expected);
        }
    }
}
