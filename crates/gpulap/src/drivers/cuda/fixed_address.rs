//! Memory at an address of the caller's choice.
//!
//! The driver honours a requested address only for a range of 32 MiB or more that is aligned to 32
//! MiB. So a whole region around the memory is reserved, and shared with its neighbours.

use std::ops::Range;
use std::sync::{Arc, Weak};

use gpulap_cuda::ask;
use gpulap_cuda::driver::{MemoryAccess, MemoryProperties};
use parking_lot::Mutex;

use super::gpu::Gpu;
use crate::Result;

/// The granularity with which the driver maps memory.
const GRANULE_BYTES: u64 = 2 << 20;
/// The region sizes to try. The largest comes first, because no buffer can span two regions.
const REGION_BYTES: [u64; 3] = [64 << 30, 1 << 30, 32 << 20];

#[derive(Default)]
pub(super) struct Reservations(Mutex<Vec<Weak<Region>>>);

/// A reserved range of addresses.
struct Region {
    gpu: Arc<Gpu>,
    addresses: Range<u64>,
    taken: Mutex<Vec<Range<u64>>>,
}

/// Memory that is mapped at a fixed address. It is unmapped when dropped.
pub(super) struct FixedMapping {
    region: Arc<Region>,
    addresses: Range<u64>,
}

impl Reservations {
    /// Maps memory at `address`. Returns `None` if the range is in use, or the driver rejects it.
    pub fn map_at(&self, gpu: &Arc<Gpu>, address: u64, bytes: u64) -> Result<Option<FixedMapping>> {
        ensure!(
            address != 0 && bytes != 0 && (address | bytes).is_multiple_of(GRANULE_BYTES),
            InvalidArgument,
            "cannot place {bytes} bytes at {address:#x}: both must be multiples of 2 MiB, and not 0"
        );
        let Some(end) = address.checked_add(bytes) else { return Ok(None) };
        let wanted = address..end;
        let mut regions = self.0.lock();
        regions.retain(|region| region.strong_count() > 0);
        let holds = |it: &Arc<Region>| it.addresses.start <= address && end <= it.addresses.end;
        let known = regions.iter().filter_map(Weak::upgrade).find(holds);
        let region = known.or_else(|| {
            let region =
                enclosing_regions(&wanted).find_map(|addresses| Region::reserve(gpu, addresses))?;
            regions.push(Arc::downgrade(&region));
            Some(region)
        });
        let is_free = |region: &Arc<Region>| {
            region.taken.lock().iter().all(|it| it.end <= address || end <= it.start)
        };
        region.filter(is_free).map(|region| FixedMapping::map(region, wanted)).transpose()
    }
}

/// Returns the candidate regions that enclose `wanted`, the largest first.
fn enclosing_regions(wanted: &Range<u64>) -> impl Iterator<Item = Range<u64>> {
    let enclosing_regions =
        |unit| Some(wanted.start / unit * unit..wanted.end.checked_next_multiple_of(unit)?);
    // The driver treats an address of 0 as any address.
    REGION_BYTES.into_iter().filter_map(enclosing_regions).filter(|region| region.start != 0)
}

impl Region {
    fn reserve(gpu: &Arc<Gpu>, wanted: Range<u64>) -> Option<Arc<Self>> {
        let bytes = wanted.end - wanted.start;
        // SAFETY: the output pointer is valid. The address is only a hint.
        let start = gpu.create("reserve addresses", 0, |driver, out| unsafe {
            driver.cuMemAddressReserve(out, bytes as usize, 0, wanted.start, 0)
        });
        let addresses = start.map(|start| start..start + bytes).ok()?;
        let region = Self { gpu: Arc::clone(gpu), addresses, taken: Mutex::default() };
        (region.addresses == wanted).then(|| Arc::new(region))
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        let Range { start, end } = self.addresses;
        // SAFETY: the range is ours, and every mapping in it kept the region alive.
        self.gpu
            .destroy(0, |driver| unsafe { driver.cuMemAddressFree(start, (end - start) as usize) });
    }
}

impl FixedMapping {
    /// The addresses must be free, and within the region.
    fn map(region: Arc<Region>, addresses: Range<u64>) -> Result<Self> {
        let gpu = &region.gpu;
        let address = addresses.start;
        let bytes = addresses.end - addresses.start;
        let doing = format_args!("place {bytes} bytes at {address:#x}");
        let size = bytes as usize;
        // SAFETY: the range is ours, and empty. The mapping keeps the memory once it is released.
        gpu.create::<()>(doing, bytes, |driver, _| unsafe {
            let properties = MemoryProperties::on(gpu.device);
            let memory = ask(|out| driver.cuMemCreate(out, size, &properties, 0))?;
            let mapped = driver.cuMemMap(address, size, 0, memory, 0);
            let _ = driver.cuMemRelease(memory);
            mapped?;
            let opened = driver.cuMemSetAccess(address, size, &MemoryAccess::full(gpu.device), 1);
            opened.inspect_err(|_| _ = driver.cuMemUnmap(address, size))
        })?;
        region.taken.lock().push(addresses.clone());
        Ok(Self { region, addresses })
    }
}

impl Drop for FixedMapping {
    fn drop(&mut self) {
        let start = self.addresses.start;
        let bytes = self.addresses.end - self.addresses.start;
        // SAFETY: the mapping is ours, and no work uses it any more.
        self.region
            .gpu
            .destroy(bytes, |driver| unsafe { driver.cuMemUnmap(start, bytes as usize) });
        self.region.taken.lock().retain(|taken| *taken != self.addresses);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn regions_narrow_and_neither_begin_at_zero_nor_overflow() {
        let mebibytes = |start: u64, end: u64| {
            Vec::from_iter(
                enclosing_regions(&(start << 20..end << 20)).map(|it| it.start >> 20..it.end >> 20),
            )
        };
        assert_eq!(mebibytes(66_590, 66_594), [65_536..131_072, 66_560..67_584, 66_560..66_624]);
        assert_eq!(mebibytes(1026, 1028), [1024..2048, 1024..1056]);
        assert_eq!(enclosing_regions(&(u64::MAX - 9..u64::MAX)).count(), 0);
    }
}
