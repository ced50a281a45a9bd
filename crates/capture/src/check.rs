//! Checks that a manifest is consistent. Each error names its field.

use std::collections::HashSet;
use std::path::{Component, Path};

use crate::{Binding, Input, Manifest, Memory, Pointers, Touched};

/// No device has more memory, and sums of such sizes cannot overflow.
const MAX_BYTES: u64 = 1 << 42;

const POINTER_BYTES: u64 = 8;

fn fits(offset: u64, bytes: u64, whole: u64) -> bool {
    offset.checked_add(bytes).is_some_and(|end| end <= whole)
}

fn check_file(field: &str, name: &str) -> Result<(), String> {
    let is_plain = Path::new(name).components().all(|part| matches!(part, Component::Normal(_)));
    let is_inside = is_plain && !name.is_empty() && !name.contains(['\\', ':']);
    ensure!(is_inside, "{field} is {name:?}, which is not a file within the capture");
    Ok(())
}

impl Manifest {
    pub(crate) fn check(&self) -> Result<(), String> {
        check_file("kernel.file", &self.kernel.file)?;
        for (position, constant) in self.kernel.specialization.iter().enumerate() {
            let bytes = constant.value.0.len();
            ensure!(
                [1, 2, 4, 8].contains(&bytes),
                "kernel.specialization[{position}].value has {bytes} bytes, not 1, 2, 4 or 8"
            );
        }
        self.memory.iter().enumerate().try_for_each(|(position, memory)| memory.check(position))?;
        let is_cuda = self.cuda.is_some();
        ensure!(!is_cuda || self.bindings.is_empty(), "a capture with [cuda] has no bindings");
        for (position, memory) in self.memory.iter().enumerate() {
            ensure!(
                memory.global.is_none() || is_cuda && memory.address.is_some(),
                "memory[{position}].global needs [cuda] and an address"
            );
        }
        self.check_cuda()?;
        let mut places = HashSet::new();
        for (position, binding) in self.bindings.iter().enumerate() {
            let Binding { set, binding: number, element, memory, offset, bytes, .. } = *binding;
            let field = format!("bindings[{position}]");
            ensure!(
                places.insert((set, number, element)),
                "{field} repeats set {set}, binding {number}"
            );
            let whole = self.memory_bytes(&field, memory)?;
            ensure!(
                fits(offset, bytes, whole),
                "{field}.offset and .bytes are {offset} and {bytes}, and memory[{memory}] has {whole} bytes"
            );
        }
        self.check_images()?;
        self.pointers
            .iter()
            .enumerate()
            .try_for_each(|(position, it)| self.check_pointers(position, it))
    }

    fn check_cuda(&self) -> Result<(), String> {
        let has_cuda_fields = self.triton.is_some() || !self.inputs.is_empty();
        ensure!(self.cuda.is_some() || !has_cuda_fields, "[triton] and [[inputs]] need [cuda]");
        let constants = self.dispatch.constants.0.len();
        for (position, parameter) in self.cuda.iter().flat_map(|it| &it.parameters).enumerate() {
            ensure!(
                parameter.range().end <= constants,
                "cuda.parameters[{position}] is not within the {constants} bytes of the constants"
            );
        }
        for (position, &Input { memory, offset, bytes, .. }) in self.inputs.iter().enumerate() {
            let field = format!("inputs[{position}]");
            let whole = self.memory_bytes(&field, memory)?;
            ensure!(
                fits(offset, bytes, whole),
                "{field}.offset and .bytes are {offset} and {bytes}, and memory[{memory}] has {whole} bytes"
            );
        }
        Ok(())
    }

    fn check_pointers(&self, position: usize, pointers: &Pointers) -> Result<(), String> {
        let field = format!("pointers[{position}]");
        let constants = self.dispatch.constants.0.len() as u64;
        let whole =
            pointers.memory.map_or(Ok(constants), |memory| self.memory_bytes(&field, memory))?;
        match pointers.offsets().find(|&offset| !fits(offset, POINTER_BYTES, whole)) {
            Some(offset) => {
                Err(format!("{field} has the offset {offset}, which is not within {whole} bytes"))
            }
            None => Ok(()),
        }
    }

    fn memory_bytes(&self, field: &str, position: usize) -> Result<u64, String> {
        let unknown =
            || format!("{field}.memory is {position}, and there are {}, from 0", self.memory.len());
        self.memory.get(position).map(|memory| memory.bytes).ok_or_else(unknown)
    }
}

impl Memory {
    fn check(&self, position: usize) -> Result<(), String> {
        let field = format!("memory[{position}]");
        let bytes = self.bytes;
        ensure!(bytes <= MAX_BYTES, "{field}.bytes is {bytes}, more than any device has");
        let address = self.address.unwrap_or_default().0;
        ensure!(
            fits(address, bytes, u64::MAX),
            "{field}.address is {address:#x}, too high for its size"
        );
        check_file(&format!("{field}.before"), &self.before)?;
        if let Some(Touched { cell_bytes, file }) = &self.touched {
            ensure!(
                cell_bytes.is_power_of_two() && *cell_bytes <= MAX_BYTES,
                "{field}.touched.cell_bytes is {cell_bytes}, not a power of two up to {MAX_BYTES}"
            );
            check_file(&format!("{field}.touched.file"), file)?;
        }
        let Some(after) = &self.after else { return Ok(()) };
        ensure!(
            fits(after.offset, after.bytes, bytes),
            "{field}.after has {} bytes at {}, and the memory has {bytes}",
            after.bytes,
            after.offset
        );
        check_file(&format!("{field}.after.file"), &after.file)
    }
}
