//! Who is using a buffer's memory. This is what keeps safe code sound.

use std::fmt;
use std::sync::Arc;
use std::task::Waker;

use parking_lot::{Mutex, MutexGuard};
use smallvec::SmallVec;

use super::Backing;
use super::pool::Spares;
use crate::sync::{Timeline, Turn};
use crate::{Memory, Result, Timepoint};

/// What all the slices and clones of a buffer share.
pub(crate) struct Allocation {
    pub device_id: u64,
    pub memory: Memory,
    pub bytes: u64,
    /// 0 if it has none.
    pub address: u64,
    pool: Option<Arc<Spares>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Kept after it is freed only until its pool can have it.
    backing: Option<Arc<Backing>>,
    freed: bool,
    name: Option<String>,
    /// Until then, the backing's previous owner may be using it. Only for device memory.
    ready: Option<Timepoint>,
    /// Operations that have been submitted and have not ended.
    uses: u32,
    /// The one queue that has all of those, if there is one.
    queue: Option<u64>,
    /// Those of them that have started. Counted only where the memory can be mapped.
    running: u32,
    readers: u32,
    writer: bool,
    /// The mappings that host functions hold. Operations wait for these.
    lent: u32,
    waiting: Vec<Waker>,
}

/// The queue that an operation is submitted to.
#[derive(Clone, Copy)]
pub(crate) struct QueueRef<'a> {
    pub id: u64,
    pub timeline: &'a Arc<Timeline>,
}

/// How a mapping is held.
#[derive(Clone, Copy)]
pub(crate) struct Hold {
    pub writes: bool,
    /// It is a host function's, so operations that are queued behind that one may exist.
    pub lent: bool,
}

impl State {
    fn is_mapped(&self) -> bool {
        self.writer || self.readers > 0
    }

    fn is_mapped_by_caller(&self) -> bool {
        self.readers + u32::from(self.writer) > self.lent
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
    /// The first `bytes` of `backing`, which is free once `ready` has come.
    pub fn new(
        backing: Arc<Backing>,
        bytes: u64,
        pool: Option<Arc<Spares>>,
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

    /// Holds it for an operation on a queue, which may have to wait for something more.
    pub fn acquire(
        self: &Arc<Self>,
        queue: QueueRef<'_>,
        waits: &mut SmallVec<[Timepoint; 2]>,
    ) -> Result<Use> {
        self.acquire_locked(&mut self.state.lock(), queue, waits)
    }

    /// The same, as its last use.
    pub fn acquire_to_free(
        self: &Arc<Self>,
        queue: QueueRef<'_>,
        waits: &mut SmallVec<[Timepoint; 2]>,
    ) -> Result<Use> {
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
    ) -> Result<Use> {
        let backing = Arc::clone(state.live()?);
        state.ensure_unmapped()?;
        waits.extend(state.ready.as_ref().filter(|it| !it.is_on(queue.timeline)).cloned());
        state.queue = Some(queue.id).filter(|&id| state.uses == 0 || state.queue == Some(id));
        state.uses += 1;
        Ok(Use { allocation: Arc::clone(self), backing, running: false })
    }

    /// Frees it without an operation. Its memory stays for the work that is pending.
    pub fn free(&self) -> Result<()> {
        let mut state = self.state.lock();
        state.live()?;
        state.ensure_unmapped()?;
        state.freed = true;
        self.release_if_idle(state);
        Ok(())
    }

    /// Once it has been freed, lets a queue reuse its memory at once if no other is using it.
    pub fn hand_on(&self, queue_id: u64, tail: impl FnOnce() -> Option<Timepoint>) {
        // A host function that comes before the free may yet map other memory.
        let Some(pool) = self.pool.as_ref().filter(|_| self.memory == Memory::Device) else {
            return;
        };
        // No use can begin any more, so this tail follows all that are on this queue.
        let Some(tail) = tail() else { return };
        let mut state = self.state.lock();
        let is_alone = state.queue == Some(queue_id);
        if let Some(backing) = state.backing.take_if(|_| is_alone) {
            drop(state);
            pool.put(backing, self.bytes, Some(tail));
        }
    }

    /// Frees it, if nothing is using it at all.
    pub fn detach(&self) -> Result<Arc<Backing>> {
        let backing = self.backing()?;
        backing.heap.poll();
        let mut state = self.state.lock();
        state.live()?;
        ensure!(state.uses == 0, Busy, "{state} has work pending; wait for that first");
        (state.freed, state.backing) = (true, None);
        Ok(backing)
    }

    /// Keeps the device from it, and other mappings too if either writes.
    pub fn map(&self, hold: Hold) -> Result<Arc<Backing>> {
        let is_used = |state: &State| if hold.lent { state.running > 0 } else { state.uses > 0 };
        let mut state = self.state.lock();
        // A host function may come before a free that has been submitted.
        let backing = state.backing.clone().filter(|_| hold.lent);
        let backing = backing.map_or_else(|| state.live().cloned(), Ok)?;
        if is_used(&state) {
            MutexGuard::unlocked(&mut state, || backing.heap.poll());
        }
        if state.backing.is_none() || !hold.lent {
            state.live()?;
        }
        ensure!(
            !is_used(&state),
            Busy,
            "{state} has work pending; wait for that before mapping it"
        );
        let conflicts = state.writer || hold.writes && state.readers > 0;
        ensure!(!conflicts, Busy, "{state} is mapped already; drop that mapping first");
        state.writer = hold.writes;
        state.readers += u32::from(!hold.writes);
        state.lent += u32::from(hold.lent);
        Ok(backing)
    }

    pub fn unmap(&self, hold: Hold) {
        let turn = Turn::begin();
        let mut state = self.state.lock();
        state.writer = false;
        state.readers -= u32::from(!hold.writes);
        state.lent -= u32::from(hold.lent);
        state.waiting.drain(..).for_each(|waker| turn.wake(waker));
        self.release_if_idle(state);
    }

    fn release_if_idle(&self, mut state: MutexGuard<'_, State>) {
        if state.freed && state.uses == 0 && !state.is_mapped() {
            let (backing, ready) = (state.backing.take(), state.ready.take());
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
        let (backing, ready) = (state.backing.take(), state.ready.take());
        self.release(backing, ready);
    }
}

/// One operation's hold on a buffer. The memory lives, and the caller cannot map it.
pub(crate) struct Use {
    allocation: Arc<Allocation>,
    pub backing: Arc<Backing>,
    running: bool,
}

impl Use {
    /// Lets the operation touch the memory. If a host function has it, wakes `waker` later instead.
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

    /// The same memory for the operation's own steps, which go on even if the buffer is freed.
    pub fn alias(&self) -> Arc<Allocation> {
        Allocation::new(Arc::clone(&self.backing), self.allocation.bytes, None, None)
    }
}

impl Drop for Use {
    fn drop(&mut self) {
        let mut state = self.allocation.state.lock();
        state.uses -= 1;
        state.running -= u32::from(self.running);
        self.allocation.release_if_idle(state);
    }
}
