//! All that one dispatch is given.

use gpulap::Result;

use crate::Workload;
use crate::blob::Blob;

/// The contents of each of a workload's memories, and the constants. Pointers in them have the
/// captured program's own addresses.
#[derive(Clone)]
pub(crate) struct Inputs {
    pub memories: Vec<Blob>,
    pub constants: Vec<u8>,
}

impl Inputs {
    /// Reads or makes what the workload describes.
    pub fn given(workload: &Workload) -> Result<Self> {
        let mut memories = match &workload.captured {
            Some(captured) => captured.before.clone(),
            None => {
                let inputs = workload.inputs.iter().enumerate();
                let load = |(index, input): (usize, &crate::Value)| {
                    input.to_blob(index).map_err(crate::about(format_args!("input {index}")))
                };
                inputs.map(load).collect::<Result<_>>()?
            }
        };
        for (&(index, offset), value) in &workload.replacements {
            let (memory, range) = workload.locate(index);
            memories[memory].copy_from(
                range.start + offset,
                &value.to_blob(index)?,
                0..value.bytes(),
            )?;
        }
        Ok(Self { memories, constants: workload.constants.clone() })
    }

    /// Restores each of a capture's pointers in memory from `original`.
    pub fn keep_pointers(&mut self, original: &Self, workload: &Workload) -> Result<()> {
        for pointer in workload.captured.iter().flat_map(|captured| &captured.pointers) {
            if let Some(memory) = pointer.memory {
                let range = pointer.offset..pointer.offset + 8;
                self.memories[memory].copy_from(
                    pointer.offset,
                    &original.memories[memory],
                    range,
                )?;
            }
        }
        Ok(())
    }
}
