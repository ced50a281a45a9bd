//! Restores the global variables of a CUDA kernel's module, where it could cache earlier results.

use gpulap::{Buffer, Commands, Queue, Result, cuda};

use crate::Workload;
use crate::variant::Fitted;

/// Each variable, with a copy of what it held at first.
#[derive(Default)]
pub(super) struct Variables(Vec<[Buffer; 2]>);

impl Variables {
    /// Saves a variant's variables. Those that a capture sets are left out, since they are its
    /// memories.
    pub fn of(queue: &Queue, workload: &Workload, fitted: &Fitted) -> Result<Self> {
        let device = queue.device();
        let kernel = &fitted.variant.kernel;
        let is_captured = |symbol: &String| {
            let mut memories = workload.captured.iter().flat_map(|it| &it.manifest.memory);
            memories.any(|memory| memory.global.as_ref() == Some(symbol))
        };
        let mut kept = Vec::new();
        for symbol in
            cuda::variables(kernel).unwrap_or_default().iter().filter(|it| !is_captured(it))
        {
            // The driver hides the compiler's own variables, such as the strings of `printf`.
            let Ok(variable) = cuda::global(device, kernel, symbol) else { continue };
            let first = device.buffer(variable.bytes())?;
            queue.copy(&variable, &first).submit()?;
            kept.push([variable, first]);
        }
        Ok(Self(kept))
    }

    /// Drops the variables that the kernel's runs have not changed.
    pub fn keep_changed(&mut self, queue: &Queue) -> Result<()> {
        for [variable, first] in std::mem::take(&mut self.0) {
            if queue.read::<u8>(&variable)? != queue.read::<u8>(&first)? {
                self.0.push([variable, first]);
            }
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Records commands that restore the variables' initial contents.
    pub fn restore(&self, commands: &mut Commands) -> Result<()> {
        self.0.iter().try_for_each(|[variable, first]| commands.copy(first, variable))
    }
}
