//! The program's memory, as one of its streams sees it.

use std::ops::Range;
use std::thread;
use std::time::{Duration, Instant};

use gpulap_cuda::ask;
use gpulap_cuda::driver::{Driver, Handle, NOT_READY, driver};
use gpulap_cuda::inspect::{Inspector, RANGE_START, inspector};
use gpulap_probe_common::capture::Refusal;

use super::maps::Maps;
use super::reach::AddressSpace;
use crate::relaxed::Relaxed;

/// A stream may be waiting for something that the launching thread has yet to do.
const STREAM_TIMEOUT: Duration = Duration::from_secs(60);

const POLL_INTERVAL: Duration = Duration::from_millis(1);

/// Reads memory on the launch's own stream. The default stream would invalidate a graph that some
/// other stream is recording.
pub struct Memory {
    driver: &'static Driver,
    inspector: &'static Inspector,
    stream: Handle,
    _relaxed: Relaxed,
}

impl Memory {
    /// Waits for a stream, which is not being recorded into a graph.
    pub fn after(stream: Handle) -> Result<Self, Refusal> {
        let driver = driver()?;
        let inspector = inspector()?;
        let memory = Self { driver, inspector, stream, _relaxed: Relaxed::enter()? };
        let began = Instant::now();
        while began.elapsed() < STREAM_TIMEOUT {
            // SAFETY: the stream is the launch's.
            match unsafe { inspector.cuStreamQuery(stream) } {
                Ok(()) => return Ok(memory),
                Err(error) if error.code == Some(NOT_READY) => thread::sleep(POLL_INTERVAL),
                Err(error) => return Err(format!("work on its stream has failed ({error})")),
            }
        }
        Err(format!("its stream was still busy after {STREAM_TIMEOUT:?}; try another --nth"))
    }
}

impl AddressSpace for Memory {
    fn maps(&self) -> Option<Maps> {
        Maps::own()
    }

    fn mapping(&self, address: u64) -> Option<(Range<u64>, u64)> {
        let mut start = 0;
        let mut bytes = 0;
        let inspector = self.inspector;
        // SAFETY: both take any number, and their answers have 8 bytes.
        let owner = unsafe {
            inspector.cuMemGetAddressRange_v2(&mut start, &mut bytes, address).ok()?;
            ask::<u64>(|out| inspector.cuPointerGetAttribute(out.cast(), RANGE_START, address))
        };
        Some((start..start + bytes as u64, owner.unwrap_or(start)))
    }

    fn read(&self, start: u64, contents: &mut [u8]) -> Result<(), Refusal> {
        let bytes = contents.len();
        let to = contents.as_mut_ptr().expose_provenance() as u64;
        // SAFETY: there is room for the copy, which is over once the stream is idle.
        let copied = unsafe {
            let copied = self.driver.cuMemcpyAsync(to, start, bytes, self.stream);
            copied.and_then(|()| self.driver.cuStreamSynchronize(self.stream))
        };
        copied.map_err(|it| format!("its {bytes} bytes at {start:#x} cannot be read ({it})"))
    }
}
