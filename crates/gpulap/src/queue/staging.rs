//! Moves any amount between the host and a buffer, through a few small buffers in turn.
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

/// Each thread has this many chunks on their way at most.
const CHUNKS_AHEAD: usize = 2;

const MAX_THREADS: u64 = 16;

/// A thread is worth starting for this many chunks.
const CHUNKS_PER_THREAD: u64 = 8;

/// Up to this much is written with the command itself.
const INLINE_BYTES: usize = 16 << 10;

/// The chunks of a buffer that no thread has taken yet.
struct Chunks<'a> {
    buffer: &'a Buffer,
    next: AtomicU64,
}

impl Chunks<'_> {
    /// A chunk with its offset.
    fn take(&self) -> Option<(u64, Buffer)> {
        let offset = self.next.fetch_add(CHUNK_BYTES, Relaxed);
        let left = self.buffer.bytes().checked_sub(offset).filter(|&left| left > 0)?;
        Some((offset, self.buffer.part(offset, left.min(CHUNK_BYTES))))
    }
}

/// Runs `work` on as many threads as `buffer` is worth, this one among them.
fn share(buffer: &Buffer, work: impl Fn(&Chunks<'_>) -> Result<()> + Sync) -> Result<()> {
    let chunks = Chunks { buffer, next: AtomicU64::new(0) };
    let work = || work(&chunks).inspect_err(|_| chunks.next.store(buffer.bytes(), Relaxed));
    let wanted = (buffer.bytes() / (CHUNK_BYTES * CHUNKS_PER_THREAD)).min(MAX_THREADS);
    if wanted < 2 {
        return work();
    }
    let cores = thread::available_parallelism().map_or(1, |cores| cores.get() as u64);
    thread::scope(|scope| {
        // Those that start do the work of any that cannot.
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
    /// Submits copies that fill `target` with what `produce` gives for each offset.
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

    /// Gives `consume` all of `source`, in any order of offsets.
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

    /// Refuses, before any chunk has moved, a buffer that some chunk could not be moved for.
    fn ensure_usable(&self, buffer: &Buffer) -> Result<()> {
        self.ensure_can_transfer()?;
        buffer.ensure_on(self.core.id)?;
        buffer.allocation.backing().map(drop)
    }
}

/// Transfers that borrow the host's memory, and so block. They take their place in the queue's
/// order like any operation, and need at most 64 MiB of staging memory each.
impl Queue {
    /// A new buffer in device memory that holds `data`, for the operations that follow here.
    pub fn upload<T: NoUninit>(&self, data: &[T]) -> Result<Buffer> {
        let buffer = self.device().buffer(data.as_bytes().len() as u64)?;
        self.write(&buffer, data)?;
        Ok(buffer)
    }

    /// Sets `target` to `data`, which is as long.
    ///
    /// It blocks until `data` has been taken, and returns the moment when `target` is written.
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

    /// The contents of `source`, once the operations before have ended.
    pub fn read<T: Pod>(&self, source: &Buffer) -> Result<Vec<T>> {
        let mut data = zeroed(source.count::<T>()?)?;
        self.read_into(source, &mut data)?;
        Ok(data)
    }

    /// The same as [`Self::read`], into `data`, which is as long.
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

/// Room for what the device will give, unless the host lacks it.
pub(crate) fn zeroed<T: Pod>(count: usize) -> Result<Vec<T>> {
    let lacking =
        || error!(OutOfMemory, "the host has no room for {count} × {} bytes", size_of::<T>());
    bytemuck::allocation::try_zeroed_vec(count).map_err(|()| lacking())
}
