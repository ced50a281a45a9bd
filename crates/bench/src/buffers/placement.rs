//! Places buffers so that stray accesses show, in code that cannot be instrumented.

use gpulap::{Buffer, Device, Queue, Result};

use super::{DeviceBuffers, Region, allocate};
use crate::Workload;
use crate::api::Api;
use crate::capture::cuda::GRANULE;

/// A guard region has at least this much.
const GUARD_BYTES: u64 = 256 << 10;

/// Memory at a chosen address goes above this, where CUDA puts nothing of its own.
const FIRST_ADDRESS: u64 = 0x2000_0000_0000;

/// Each such memory has this many addresses to itself, which no 32-bit index leaves.
const SPACING: u64 = 128 << 30;

/// A capture with more memories than this keeps the rest in ordinary buffers.
const MAX_SPACED: u64 = 64;

/// The alignment of the widest load.
const MAPPING_END_ALIGNMENT: u64 = 32;

/// How the memories lie on the device.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Placement {
    /// Each memory lies between guard regions, which reveal a write and return NaN to a read. On
    /// CUDA nothing is mapped beyond them, so a wild access faults and harms no other buffer.
    Guarded,
    /// Each memory ends where its mapping does, so that a read past it faults. This needs CUDA.
    AtMappingEnd,
}

/// The regions before and after a memory.
pub(super) struct Guards([Buffer; 2]);

/// A write into a guard region.
pub(crate) struct Overrun {
    pub memory: usize,
    /// The first byte that changed, counted from the start of the memory.
    pub offset: i64,
}

/// Allocates ordinary buffers. A CUDA capture gets the program's own addresses where possible.
pub(super) fn usual(device: &Device, workload: &Workload) -> Result<Vec<Region>> {
    let at_original_addresses = match &workload.captured {
        Some(it) => it.api().buffers_at_original_addresses(device, &it.manifest)?,
        None => Vec::new(),
    };
    let region = |(memory, bytes): (usize, u64)| {
        let buffer = match at_original_addresses.get(memory).cloned().flatten() {
            Some(buffer) => buffer,
            None => allocate(device, workload, memory, bytes)?,
        };
        Ok(Region::new(buffer, bytes, 1))
    };
    workload.memories().into_iter().enumerate().map(region).collect()
}

impl Placement {
    /// Returns `None` if the device cannot place any memory in this way.
    pub(super) fn allocate(
        self,
        queue: &Queue,
        workload: &Workload,
    ) -> Result<Option<Vec<Region>>> {
        let device = queue.device();
        let mut regions = Vec::new();
        let mut is_placed = self == Self::Guarded;
        for (memory, bytes) in workload.memories().into_iter().enumerate() {
            let needed = if self == Self::Guarded { bytes + 2 * GUARD_BYTES } else { bytes };
            let spaced = spaced(device, memory, needed)?;
            is_placed |= spaced.is_some();
            let outer = match spaced {
                Some(buffer) => buffer,
                None => allocate(device, workload, memory, needed)?,
            };
            let start = match self {
                Self::Guarded => GUARD_BYTES,
                Self::AtMappingEnd => {
                    (outer.bytes() - bytes) / MAPPING_END_ALIGNMENT * MAPPING_END_ALIGNMENT
                }
            };
            let mut region = Region::new(outer.slice(start..start + bytes)?, bytes, 1);
            if self == Self::Guarded {
                let guards = [outer.slice(..start)?, outer.slice(start + bytes..)?];
                for guard in &guards {
                    queue.write(guard, &pattern(memory, guard.bytes()))?;
                }
                region.guards = Some(Guards(guards));
            }
            regions.push(region);
        }
        Ok(is_placed.then_some(regions))
    }
}

/// Allocates at least `bytes` with nothing mapped nearby, if the device can do that.
fn spaced(device: &Device, memory: usize, bytes: u64) -> Result<Option<Buffer>> {
    if memory as u64 >= MAX_SPACED {
        return Ok(None);
    }
    let address = FIRST_ADDRESS + memory as u64 * SPACING + GRANULE;
    Api::of_device(device).buffer_at(device, address, bytes.max(1).next_multiple_of(GRANULE))
}

/// Bytes that are NaN in every float type. They differ between memories, so that a copy from one
/// guard region to another shows.
fn pattern(memory: usize, bytes: u64) -> Vec<u8> {
    let pair = [0xf0 + (memory % 15) as u8, 0xff];
    let mut pattern = pair.repeat(bytes.div_ceil(2) as usize);
    pattern.truncate(bytes as usize);
    pattern
}

impl DeviceBuffers<'_> {
    /// Returns the writes into guard regions since the last call, and restores the regions.
    pub fn overruns(&self) -> Result<Vec<Overrun>> {
        let mut overruns = Vec::new();
        for (memory, region) in self.regions.iter().enumerate() {
            let Some(Guards([before, after])) = &region.guards else { continue };
            for (guard, start) in [(before, -(before.bytes() as i64)), (after, region.bytes as i64)]
            {
                let expected = pattern(memory, guard.bytes());
                let found = self.queue.read::<u8>(guard)?;
                if found != expected {
                    let same = found.iter().zip(&expected).take_while(|(a, b)| a == b).count();
                    overruns.push(Overrun { memory, offset: start + same as i64 });
                    self.queue.write(guard, &expected)?;
                }
            }
        }
        Ok(overruns)
    }
}

#[cfg(test)]
mod tests {
    use gpulap::Scalar;

    use super::*;
    use crate::Number;

    #[test]
    fn a_guard_region_reads_as_nan_in_every_type() {
        for element in [Scalar::F16, Scalar::Bf16, Scalar::F32, Scalar::F64] {
            for memory in 0..20 {
                let bytes = pattern(memory, element.bytes() as u64);
                assert!(Number::read(element, &bytes).to_f64().is_nan(), "{element} in {memory}");
            }
        }
    }

    #[test]
    fn a_write_on_either_side_is_found_once() {
        let device = Device::open("default").unwrap();
        let workload = Workload::new().input("3xu8".parse().unwrap());
        let buffers =
            DeviceBuffers::new(device.queue(), &workload, &Default::default(), Placement::Guarded);
        let buffers = buffers.unwrap().unwrap();
        let Some(Guards([before, after])) = &buffers.regions[0].guards else { panic!() };
        buffers.queue.write(&before.slice(GUARD_BYTES - 4..).unwrap(), &[0_u32]).unwrap();
        buffers.queue.write(&after.slice(5..6).unwrap(), &[0_u8]).unwrap();
        let offsets = || Vec::from_iter(buffers.overruns().unwrap().iter().map(|it| it.offset));
        assert_eq!([offsets(), offsets()], [vec![-4, 8], vec![]]);
    }
}
