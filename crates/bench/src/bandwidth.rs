//! Evicts the device's cache and measures its bandwidth, with buffers larger than the cache.

use gpulap::{Buffer, Commands, Device, DeviceKind, Kernel, Queue, Result};

use crate::built_in;
use crate::runner::Watchdog;
use crate::stopwatch::Stopwatch;

/// The bytes that one workgroup of the built-in kernels covers.
const GROUP_BYTES: u64 = 256 * 16;

/// Every device can bind this much, and run a grid that covers it.
const PART_BYTES: u64 = 128 << 20;

/// No driver reports its cache size. These sizes exceed those of nearly all devices of each kind.
pub fn assumed_cache_bytes(kind: DeviceKind) -> u64 {
    match kind {
        DeviceKind::Software => 4 << 20,
        DeviceKind::Integrated => 32 << 20,
        _ => 128 << 20,
    }
}

/// Allocates zeros of twice the cache's size, in parts that are small enough to bind.
fn zeros(queue: &Queue, cache_bytes: u64) -> Result<Vec<Buffer>> {
    let bytes = cache_bytes.saturating_mul(2).clamp(1, u64::MAX / 2).next_multiple_of(GROUP_BYTES);
    let whole = queue.device().buffer(bytes).map_err(crate::about("twice the cache's size"))?;
    queue.fill(&whole, 0_u32).submit()?;
    let starts = (0..bytes).step_by(PART_BYTES as usize);
    starts.map(|start| whole.slice(start..bytes.min(start + PART_BYTES))).collect()
}

fn dispatch(
    commands: &mut Commands,
    kernel: &Kernel,
    source: &Buffer,
    target: &Buffer,
) -> Result<()> {
    commands.dispatch(kernel, (source.bytes() / GROUP_BYTES) as u32, &[source, target], &())
}

/// Empties the cache, by reading more than it holds.
pub(crate) struct Evictor {
    kernel: Kernel,
    zeros: Vec<Buffer>,
    unwritten: Buffer,
}

impl Evictor {
    pub fn new(queue: &Queue, cache_bytes: u64) -> Result<Self> {
        let device = queue.device();
        let kernel = built_in::over_memory(device, "evict")?;
        Ok(Self { kernel, zeros: zeros(queue, cache_bytes)?, unwritten: device.buffer(16)? })
    }

    /// Records commands that evict all earlier data from the cache.
    pub fn evict(&self, commands: &mut Commands) -> Result<()> {
        commands.barrier();
        self.zeros
            .iter()
            .try_for_each(|part| dispatch(commands, &self.kernel, part, &self.unwritten))
    }
}

/// Measures the bytes read and written per second by a copy kernel or the device's own copy,
/// whichever is faster.
pub(crate) fn measure(queue: &Queue, stopwatch: &Stopwatch<'_>, cache_bytes: u64) -> Result<f64> {
    let (sources, targets) = (zeros(queue, cache_bytes)?, zeros(queue, cache_bytes)?);
    let kernel = built_in::over_memory(queue.device(), "copy")?;
    let time = |copy: &dyn Fn(&mut Commands, &Buffer, &Buffer) -> Result<()>| {
        let mut pairs = sources.iter().zip(&targets);
        let timed = stopwatch.record("a copy", 1, |recorder| {
            recorder.span(|commands| pairs.try_for_each(|(from, to)| copy(commands, from, to)))
        });
        stopwatch.fastest_ns(&timed?)
    };
    let own = time(&|commands, from, to| commands.copy(from, to))?;
    let by_kernel = time(&|commands, from, to| dispatch(commands, &kernel, from, to))?;
    let bytes: u64 = sources.iter().map(Buffer::bytes).sum();
    Ok(2e9 * bytes as f64 / own.min(by_kernel))
}

/// Measures the bytes that a device reads and writes per second in a copy.
pub fn copy_bandwidth(device: &Device) -> Result<f64> {
    let queue = device.queue();
    let stopwatch = Stopwatch::new(&queue, Watchdog::for_built_ins(), 1)?;
    measure(&queue, &stopwatch, assumed_cache_bytes(device.capabilities().kind))
}
