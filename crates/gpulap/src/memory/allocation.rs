//! Tracks the users of a buffer's memory. Every use, mapping and free goes through here, which is
//! what keeps safe code sound.

use std::fmt;
use std::sync::Arc;
use std::task::Waker;

use parking_lot::{Mutex, MutexGuard};
use smallvec::SmallVec;

use super::Backing;
use super::pool::FreeList;
use crate::sync::{DeferScope, Timeline};
use crate::{Memory, Result, Timepoint};

/// The state that all slices and clones of a buffer share.
pub(crate) struct Allocation {
    pub device_id: u64,
    pub memory: Memory,
    pub bytes: u64,
    /// The device address, or 0 if there is none.
    pub address: u64,
    pool: Option<Arc<FreeList>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The memory. After a free, it is kept only until it can return to its pool.
    backing: Option<Arc<Backing>>,
    freed: bool,
    name: Option<String>,
    /// The backing's previous owner may use it until this timepoint. Only device memory has one.
    ready: Option<Timepoint>,
    /// The number of operations that have been submitted and have not ended.
    uses: u32,
    /// The queue of those operations, if they are all on one queue.
    queue: Option<u64>,
    /// How many of those operations have started. This is counted only for mappable memory.
    running: u32,
    readers: u32,
    writer: bool,
    /// The number of mappings that host functions hold. Operations wait for these.
    host_mappings: u32,
    waiting: Vec<Waker>,
}

/// The queue that an operation is submitted to.
#[derive(Clone, Copy)]
pub(crate) struct QueueRef<'a> {
    pub id: u64,
    pub timeline: &'a Arc<Timeline>,
}

/// The kind of a mapping.
#[derive(Clone, Copy)]
pub(crate) struct MapMode {
    pub writes: bool,
    /// Whether a host function holds the mapping, in which case later operations may be queued.
    pub by_host_function: bool,
}

impl State {
    fn is_mapped(&self) -> bool {
        self.writer || self.readers > 0
    }

    fn is_mapped_by_caller(&self) -> bool {
        self.readers + u32::from(self.writer) > self.host_mappings
    }

    fn live(&self) -> Result<&Arc<Backing>> {
        let backing = self.backing.as_ref().filter(|_| !self.freed);
        backing.ok_or_else(|| error!(Freed, "{self} has been freed or detached"))
    }

    fn ensure_unmapped(&self) -> Result<()> {
        let is_free = !self.is_mapped_by_caller();
        ensure!(is_free, Busy, "{self} is mapped; drop the mapping before the device uses it");
        Ok(())
    }
}

impl fmt::Display for State {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.name {
            Some(name) => write!(formatter, "the buffer {name:?}"),
            None => formatter.write_str("the buffer"),
        }
    }
}

impl Allocation {
    /// Takes the first `bytes` of `backing`, which is free once `ready` is reached.
    pub fn new(
        backing: Arc<Backing>,
        bytes: u64,
        pool: Option<Arc<FreeList>>,
        ready: Option<Timepoint>,
    ) -> Arc<Self> {
        Arc::new(Self {
            device_id: backing.heap.device_id(),
            memory: backing.memory(),
            bytes,
            address: backing.native.address(),
            pool,
            state: Mutex::new(State { backing: Some(backing), ready, ..State::default() }),
        })
    }

    pub fn backing(&self) -> Result<Arc<Backing>> {
        self.state.lock().live().cloned()
    }

    pub fn name(&self) -> Option<String> {
        self.state.lock().name.clone()
    }

    pub fn set_name(&self, name: String) {
        let mut state = self.state.lock();
        if let Ok(backing) = state.live() {
            backing.native.set_name(&name);
        }
        state.name = Some(name);
    }

    /// Registers a use by an operation on a queue, and adds to `waits` if the memory is still busy.
    pub fn acquire(
        self: &Arc<Self>,
        queue: QueueRef<'_>,
        waits: &mut SmallVec<[Timepoint; 2]>,
    ) -> Result<BufferUse> {
        self.acquire_locked(&mut self.state.lock(), queue, waits)
    }

    /// Like [`Self::acquire`], and marks the allocation as freed, so that this is its last use.
    pub fn acquire_to_free(
        self: &Arc<Self>,
        queue: QueueRef<'_>,
        waits: &mut SmallVec<[Timepoint; 2]>,
    ) -> Result<BufferUse> {
        let mut state = self.state.lock();
        let last = self.acquire_locked(&mut state, queue, waits)?;
        state.freed = true;
        Ok(last)
    }

    fn acquire_locked(
        self: &Arc<Self>,
        state: &mut State,
        queue: QueueRef<'_>,
        waits: &mut SmallVec<[Timepoint; 2]>,
    ) -> Result<BufferUse> {
        let backing = Arc::clone(state.live()?);
        state.ensure_unmapped()?;
        waits.extend(state.ready.as_ref().filter(|it| !it.is_on(queue.timeline)).cloned());
        state.queue = Some(queue.id).filter(|&id| state.uses == 0 || state.queue == Some(id));
        state.uses += 1;
        Ok(BufferUse { allocation: Arc::clone(self), backing, running: false })
    }

    /// Frees the allocation without an operation. The memory stays alive for pending work.
    pub fn free(&self) -> Result<()> {
        let mut state = self.state.lock();
        state.live()?;
        state.ensure_unmapped()?;
        state.freed = true;
        self.release_if_idle(state);
        Ok(())
    }

    /// After a free, lets the queue reuse the memory at once, if no other queue is using it.
    pub fn recycle(&self, queue_id: u64, tail: impl FnOnce() -> Option<Timepoint>) {
        // Mappable memory is excluded, as a host function before the free may still map it.
        let Some(pool) = self.pool.as_ref().filter(|_| self.memory == Memory::Device) else {
            return;
        };
        // No new use can begin, so this tail follows every use on this queue.
        let Some(tail) = tail() else { return };
        let mut state = self.state.lock();
        let is_alone = state.queue == Some(queue_id);
        if let Some(backing) = state.backing.take_if(|_| is_alone) {
            drop(state);
            pool.put(backing, self.bytes, Some(tail));
        }
    }

    /// Marks the allocation as freed and returns its memory. Fails if any work is pending.
    pub fn detach(&self) -> Result<Arc<Backing>> {
        let backing = self.backing()?;
        backing.heap.poll();
        let mut state = self.state.lock();
        state.live()?;
        ensure!(state.uses == 0, Busy, "{state} has work pending; wait for that first");
        (state.freed, state.backing) = (true, None);
        Ok(backing)
    }

    /// Registers a mapping. That excludes the device, and other mappings too if either one writes.
    pub fn map(&self, mode: MapMode) -> Result<Arc<Backing>> {
        let is_used =
            |state: &State| if mode.by_host_function { state.running > 0 } else { state.uses > 0 };
        let mut state = self.state.lock();
        // A host function may run before a free that has already been submitted.
        let backing = state.backing.clone().filter(|_| mode.by_host_function);
        let backing = backing.map_or_else(|| state.live().cloned(), Ok)?;
        if is_used(&state) {
            MutexGuard::unlocked(&mut state, || backing.heap.poll());
        }
        if state.backing.is_none() || !mode.by_host_function {
            state.live()?;
        }
        ensure!(
            !is_used(&state),
            Busy,
            "{state} has work pending; wait for that before mapping it"
        );
        let conflicts = state.writer || mode.writes && state.readers > 0;
        ensure!(!conflicts, Busy, "{state} is mapped already; drop that mapping first");
        state.writer = mode.writes;
        state.readers += u32::from(!mode.writes);
        state.host_mappings += u32::from(mode.by_host_function);
        Ok(backing)
    }

    pub fn unmap(&self, mode: MapMode) {
        let scope = DeferScope::begin();
        let mut state = self.state.lock();
        state.writer = false;
        state.readers -= u32::from(!mode.writes);
        state.host_mappings -= u32::from(mode.by_host_function);
        state.waiting.drain(..).for_each(|waker| scope.wake(waker));
        self.release_if_idle(state);
    }

    fn release_if_idle(&self, mut state: MutexGuard<'_, State>) {
        if state.freed && state.uses == 0 && !state.is_mapped() {
            let backing = state.backing.take();
            let ready = state.ready.take();
            drop(state);
            self.release(backing, ready);
        }
    }

    fn release(&self, backing: Option<Arc<Backing>>, ready: Option<Timepoint>) {
        if let Some((pool, backing)) = self.pool.as_ref().zip(backing) {
            pool.put(backing, self.bytes, ready);
        }
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        let state = self.state.get_mut();
        let backing = state.backing.take();
        let ready = state.ready.take();
        self.release(backing, ready);
    }
}

/// One operation's use of a buffer. It keeps the memory alive, and stops the caller mapping it.
pub(crate) struct BufferUse {
    allocation: Arc<Allocation>,
    pub backing: Arc<Backing>,
    running: bool,
}

impl BufferUse {
    /// Starts the use, or else returns false and wakes `waker` when a host function unmaps.
    pub fn start(&mut self, waker: &Waker) -> bool {
        if self.allocation.memory == Memory::Device || self.running {
            return true;
        }
        let mut state = self.allocation.state.lock();
        self.running = !state.is_mapped();
        if self.running {
            state.running += 1;
        } else {
            state.waiting.push(waker.clone());
        }
        self.running
    }

    /// Returns an alias for the operation's internal steps, which continue even after a free.
    pub fn alias(&self) -> Arc<Allocation> {
        Allocation::new(Arc::clone(&self.backing), self.allocation.bytes, None, None)
    }
}

impl Drop for BufferUse {
    fn drop(&mut self) {
        let mut state = self.allocation.state.lock();
        state.uses -= 1;
        state.running -= u32::from(self.running);
        self.allocation.release_if_idle(state);
    }
}
