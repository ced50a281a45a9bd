//! Transfers any amount between the host and a buffer, through a few small staging buffers.
//!
//! While the device copies one chunk, the host fills or empties the next. One core cannot keep up
//! with the bus, so a large transfer is shared among threads.

use std::collections::VecDeque;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use bytemuck::{NoUninit, Pod};
use parking_lot::Mutex;

use super::Submitter;
use crate::memory::ensure_same_length;
use crate::{AsBytes, Buffer, Queue, Result, Timepoint};

const CHUNK_BYTES: u64 = 2 << 20;

/// The most chunks that each thread has in flight.
const CHUNKS_AHEAD: usize = 2;

const MAX_THREADS: u64 = 16;

/// A thread is worth starting for this many chunks.
const CHUNKS_PER_THREAD: u64 = 8;

/// Writes of up to this size are recorded inline, as an update command.
const INLINE_BYTES: usize = 16 << 10;

/// The chunks of a buffer that no thread has taken yet.
struct Chunks<'a> {
    buffer: &'a Buffer,
    next: AtomicU64,
}

impl Chunks<'_> {
    /// Takes the next chunk, and returns it with its offset.
    fn take(&self) -> Option<(u64, Buffer)> {
        let offset = self.next.fetch_add(CHUNK_BYTES, Relaxed);
        let left = self.buffer.bytes().checked_sub(offset).filter(|&left| left > 0)?;
        Some((offset, self.buffer.part(offset, left.min(CHUNK_BYTES))))
    }
}

/// Runs `work` on a number of threads that suits the size of `buffer`, including this one.
fn share(buffer: &Buffer, work: impl Fn(&Chunks<'_>) -> Result<()> + Sync) -> Result<()> {
    let chunks = Chunks { buffer, next: AtomicU64::new(0) };
    let work = || work(&chunks).inspect_err(|_| chunks.next.store(buffer.bytes(), Relaxed));
    let wanted = (buffer.bytes() / (CHUNK_BYTES * CHUNKS_PER_THREAD)).min(MAX_THREADS);
    if wanted < 2 {
        return work();
    }
    let cores = thread::available_parallelism().map_or(1, |cores| cores.get() as u64);
    thread::scope(|scope| {
        // If a thread fails to start, the others take its chunks.
        let spawn =
            |_| thread::Builder::new().name("gpulap-stage".into()).spawn_scoped(scope, work).ok();
        let helpers: Vec<_> = (1..wanted.min(cores)).filter_map(spawn).collect();
        let join = |helper: thread::ScopedJoinHandle<'_, _>| {
            helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        };
        helpers.into_iter().map(join).fold(work(), Result::and)
    })
}

impl Submitter {
    /// Submits copies that fill `target` with the bytes that `produce` writes for each offset.
    pub(super) fn upload(
        &self,
        target: &Buffer,
        produce: impl Fn(u64, &mut [u8]) -> Result<()> + Sync,
    ) -> Result<()> {
        share(target, |chunks| {
            let mut copies = VecDeque::<Timepoint>::new();
            while let Some((offset, chunk)) = chunks.take() {
                if copies.len() == CHUNKS_AHEAD {
                    copies.pop_front().map_or(Ok(()), |oldest| oldest.wait())?;
                }
                let staged = self.core.upload_staging.buffer(chunk.bytes())?;
                produce(offset, &mut staged.map_mut()?)?;
                copies.push_back(self.copy(&staged, &chunk)?);
            }
            Ok(())
        })
    }

    /// Passes every chunk of `source` to `consume`, in any order.
    pub(super) fn download(
        &self,
        source: &Buffer,
        consume: impl Fn(u64, &[u8]) -> Result<()> + Sync,
    ) -> Result<()> {
        share(source, |chunks| {
            let mut copies = VecDeque::new();
            loop {
                while copies.len() < CHUNKS_AHEAD
                    && let Some((offset, chunk)) = chunks.take()
                {
                    let staged = self.core.readback_staging.buffer(chunk.bytes())?;
                    copies.push_back((offset, self.copy(&chunk, &staged)?, staged));
                }
                let Some((offset, copied, staged)) = copies.pop_front() else { return Ok(()) };
                copied.wait()?;
                consume(offset, &staged.map()?)?;
            }
        })
    }

    /// Checks up front for the errors that would otherwise stop a transfer halfway.
    fn ensure_usable(&self, buffer: &Buffer) -> Result<()> {
        self.ensure_can_transfer()?;
        buffer.ensure_on(self.core.id)?;
        buffer.allocation.backing().map(drop)
    }
}

/// Transfers that borrow the host's memory, and so block. They are ordered in the queue like any
/// operation, and need at most 64 MiB of staging memory each.
impl Queue {
    /// Allocates a buffer in device memory, and writes `data` to it in this queue's order.
    pub fn upload<T: NoUninit>(&self, data: &[T]) -> Result<Buffer> {
        let buffer = self.device().buffer(data.as_bytes().len() as u64)?;
        self.write(&buffer, data)?;
        Ok(buffer)
    }

    /// Writes `data` to `target`, which must have the same size.
    ///
    /// This blocks until `data` is staged, and returns the timepoint when `target` is written.
    pub fn write<T: NoUninit>(&self, target: &Buffer, data: &[T]) -> Result<Timepoint> {
        let data = data.as_bytes();
        if data.len() <= INLINE_BYTES {
            return self.update(target, data).submit();
        }
        let _span = tracing::trace_span!("write", bytes = data.len()).entered();
        self.submitter().ensure_usable(target)?;
        target.ensure_takes(format_args!("{} bytes", data.len()), data.len() as u64)?;
        self.submitter().upload(target, |offset, chunk| {
            chunk.copy_from_slice(&data[offset as usize..][..chunk.len()]);
            Ok(())
        })?;
        Ok(self.tail())
    }

    /// Returns the contents of `source`, once the earlier operations have ended.
    pub fn read<T: Pod>(&self, source: &Buffer) -> Result<Vec<T>> {
        let mut data = zeroed(source.count::<T>()?)?;
        self.read_into(source, &mut data)?;
        Ok(data)
    }

    /// Like [`Self::read`], but reads into `data`, which must have the same size.
    pub fn read_into<T: Pod>(&self, source: &Buffer, data: &mut [T]) -> Result<()> {
        let _span = tracing::trace_span!("read", bytes = source.bytes()).entered();
        let bytes = size_of_val(data);
        self.submitter().ensure_usable(source)?;
        let target = format_args!("{bytes} bytes");
        ensure_same_length(format_args!("{source:?}"), source.bytes(), &target, bytes as u64)?;
        if bytes == 0 {
            return self.tail().wait();
        }
        let parts = bytemuck::cast_slice_mut::<T, u8>(data).chunks_mut(CHUNK_BYTES as usize);
        let parts: Vec<_> = parts.map(Mutex::new).collect();
        self.submitter().download(source, |offset, chunk| {
            parts[(offset / CHUNK_BYTES) as usize].lock().copy_from_slice(chunk);
            Ok(())
        })
    }
}

/// Allocates a zeroed vector, and returns an error if the host is out of memory.
pub(crate) fn zeroed<T: Pod>(count: usize) -> Result<Vec<T>> {
    let lacking =
        || error!(OutOfMemory, "the host has no room for {count} × {} bytes", size_of::<T>());
    bytemuck::allocation::try_zeroed_vec(count).map_err(|()| lacking())
}
