//! Memory on the host or on a CUDA device.

use std::alloc;
use std::ptr::{self, with_exposed_provenance, with_exposed_provenance_mut};

use anyhow::{Context, Result, ensure};
use gpulap_cuda::driver::Handle;
use gpulap_cuda::{ask, contexts};

/// Frameworks align their own arrays to at most this.
const ALIGNMENT: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Host,
    /// The device with this ordinal.
    Cuda(u32),
}

impl Place {
    /// # Safety
    ///
    /// Both ranges are valid, and each is here or on the host.
    unsafe fn copy(self, to: u64, from: u64, bytes: usize) -> Result<()> {
        // SAFETY: the caller promises the ranges, and the copy has ended when this returns.
        unsafe {
            match self {
                _ if bytes == 0 => {}
                Self::Host => ptr::copy(
                    with_exposed_provenance::<u8>(from as usize),
                    with_exposed_provenance_mut(to as usize),
                    bytes,
                ),
                Self::Cuda(ordinal) => contexts::within(ordinal, |driver| {
                    driver.cuMemcpyAsync(to, from, bytes, Handle(0))?;
                    driver.cuStreamSynchronize(Handle(0))
                })?,
            }
        }
        Ok(())
    }

    /// # Safety
    ///
    /// The range is valid memory of this place.
    pub unsafe fn read(self, address: u64, bytes: usize) -> Result<Vec<u8>> {
        let mut contents = vec![0; bytes];
        // SAFETY: the caller promises the source.
        unsafe { self.copy(contents.as_mut_ptr().expose_provenance() as u64, address, bytes) }?;
        Ok(contents)
    }
}

/// An allocation of our own, which frameworks may read and write through its address.
#[derive(Debug)]
pub struct Memory {
    pub place: Place,
    pub address: u64,
    pub bytes: usize,
}

impl Memory {
    /// Its contents are undefined.
    pub fn reserve(place: Place, bytes: usize) -> Result<Self> {
        let address = match place {
            // SAFETY: the layout is not empty.
            Place::Host => unsafe { alloc::alloc_zeroed(host_layout(bytes)?) }.expose_provenance() as u64,
            // SAFETY: the answer is a number.
            Place::Cuda(ordinal) => contexts::within(ordinal, |driver| ask(|out| unsafe { driver.cuMemAlloc_v2(out, bytes.max(1)) }))
                .with_context(|| format!("cannot allocate {bytes} bytes on the device; free some memory, as with torch.cuda.empty_cache()"))?,
        };
        ensure!(address != 0, "there is no memory for an array of {bytes} bytes");
        Ok(Self { place, address, bytes })
    }

    pub fn holding(place: Place, contents: &[u8]) -> Result<Self> {
        let memory = Self::reserve(place, contents.len())?;
        // SAFETY: the memory is new, and as long as the contents.
        unsafe {
            place.copy(memory.address, contents.as_ptr().expose_provenance() as u64, contents.len())
        }?;
        Ok(memory)
    }

    pub fn read(&self) -> Result<Vec<u8>> {
        // SAFETY: this is the whole allocation.
        unsafe { self.place.read(self.address, self.bytes) }
    }
}

fn host_layout(bytes: usize) -> Result<alloc::Layout> {
    Ok(alloc::Layout::from_size_align(bytes.max(1), ALIGNMENT)?)
}

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: `reserve` has allocated it in this way, and nothing refers to it any more. A
        // context that has failed has no memory left to free.
        unsafe {
            match (self.place, host_layout(self.bytes)) {
                (Place::Cuda(ordinal), _) => {
                    _ = contexts::within(ordinal, |driver| driver.cuMemFree_v2(self.address))
                }
                (Place::Host, Ok(layout)) => {
                    alloc::dealloc(with_exposed_provenance_mut(self.address as usize), layout)
                }
                (Place::Host, Err(_)) => {}
            }
        }
    }
}
