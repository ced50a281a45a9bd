//! Intercepted queues, and the path of a packet through one.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;
use gpulap_os::now_ns;
use parking_lot::Mutex;
use smallvec::SmallVec;

use crate::interceptor::drain_with;
use crate::plain::{PlainQueues, Reason};
use crate::runtime::{Handle, Pointer, RawQueue, SUCCESS, Status, Writer};
use crate::tracker::{Take, Tracker};
use crate::{Dispatch, DispatchPacket, Inserted, Interceptor, Packet, Queue, Record, Untimed};

type Batch = SmallVec<[Packet; 4]>;

pub(crate) struct Intercepted {
    context: &'static Interceptor,
    queue: Queue,
    tracker: Tracker,
    /// The addresses of the packets that the program writes.
    ring: Range<usize>,
    /// A barrier packet has come since the last dispatch.
    after_barrier: AtomicBool,
}

#[derive(Default)]
pub(crate) struct Queues {
    intercepted: Mutex<HashMap<RawQueue, Arc<Intercepted>>>,
    pub(crate) plain: PlainQueues,
    has_adopted: AtomicBool,
}

impl Queues {
    /// Intercepts the packets of a new intercepting queue, or else counts it as plain.
    ///
    /// # Safety
    ///
    /// The queue is live, and nobody has written to it.
    pub(crate) unsafe fn adopt(&self, context: &'static Interceptor, agent: Handle, raw: RawQueue) {
        let runtime = &context.runtime;
        // SAFETY: the queue is live.
        let is_profiled = unsafe { (runtime.set_profiler_enabled)(raw, 1) } == SUCCESS;
        let Some(agent) = context.agents_by_handle().get(agent).filter(|_| is_profiled) else {
            // SAFETY: the queue is live.
            return unsafe { self.plain.add(runtime, raw, Reason::Refused) };
        };
        let note = context.call_tool(|tool| tool.queue_created(agent)).unwrap_or(0);
        let intercepted = Arc::new(Intercepted {
            context,
            queue: Queue { address: raw.0 as u64, agent: agent.clone(), note },
            tracker: Tracker::default(),
            // SAFETY: the queue is live.
            ring: unsafe { raw.ring() },
            after_barrier: AtomicBool::new(false),
        });
        let data = Arc::as_ptr(&intercepted).cast_mut().cast();
        // SAFETY: `data` is kept below until the queue has been destroyed.
        if unsafe { (runtime.intercept_register)(raw, on_packets, data) } == SUCCESS {
            self.intercepted.lock().insert(raw, intercepted);
            self.has_adopted.store(true, Relaxed);
        } else {
            context.call_tool(|tool| tool.queue_destroyed(&intercepted.queue));
            // SAFETY: the queue is live.
            unsafe { self.plain.add(runtime, raw, Reason::Refused) };
        }
    }

    pub(crate) fn has_adopted_any(&self) -> bool {
        self.has_adopted.load(Relaxed)
    }

    /// Notes that the program writes to a queue.
    pub(crate) fn notice(&self, raw: RawQueue) {
        if !self.is_intercepted(raw) {
            self.plain.notice(raw);
        }
    }

    pub(crate) fn is_intercepted(&self, raw: RawQueue) -> bool {
        self.intercepted.lock().contains_key(&raw)
    }

    /// Drains a queue, lets `destroy` destroy it, and frees what was held for it.
    pub(crate) fn destroy(
        &self,
        context: &Interceptor,
        raw: RawQueue,
        destroy: impl FnOnce() -> Status,
    ) -> Status {
        let found = self.intercepted.lock().get(&raw).cloned();
        let Some(intercepted) = found else {
            self.plain.remove(&context.runtime, raw);
            return destroy();
        };
        intercepted.collect(Take::Ended);
        if let Some(Err(status)) =
            context.call_tool(|tool| tool.may_destroy_queue(&intercepted.queue))
        {
            return status.get();
        }
        drain_with(context.exit_wait(), |take| intercepted.collect(take));
        // Taken out first, since another thread may be given the same address at once.
        self.intercepted.lock().remove(&raw);
        let status = destroy();
        if status == SUCCESS {
            // The runtime's own thread passes on packets that had to wait, up to the last moment.
            intercepted.collect(Take::All);
            intercepted.tracker.release(context, true);
            context.call_tool(|tool| tool.queue_destroyed(&intercepted.queue));
        } else {
            self.intercepted.lock().insert(raw, intercepted);
        }
        status
    }

    /// Returns when the oldest dispatch that is left was submitted.
    pub(crate) fn collect(&self, take: Take) -> Option<u64> {
        self.all().iter().filter_map(|queue| queue.collect(take)).min()
    }

    pub(crate) fn for_each_oldest(&self, mut visit: impl FnMut(&Queue, &Record)) {
        for intercepted in self.all() {
            intercepted.tracker.oldest().inspect(|record| visit(&intercepted.queue, record));
        }
    }

    /// For the queues that outlive the runtime's tools.
    pub(crate) fn release(&self, context: &Interceptor) {
        self.all().iter().for_each(|queue| queue.tracker.release(context, false));
    }

    fn all(&self) -> Vec<Arc<Intercepted>> {
        self.intercepted.lock().values().cloned().collect()
    }
}

impl Intercepted {
    fn collect(&self, take: Take) -> Option<u64> {
        self.tracker.collect(self.context, &self.queue, take)
    }

    /// Adds what to write in place of a packet.
    fn rewrite(&self, packet: &Packet, index: u64, batch: &mut Batch) {
        if let Some(dispatch) = packet.as_dispatch(self.queue.agent.is_gpu) {
            return self.rewrite_dispatch(dispatch, index, batch);
        }
        if packet.is_unknown() {
            self.context.vendor_packets.fetch_add(1, Relaxed);
        }
        if packet.blocks_later_packets() {
            self.after_barrier.store(true, Relaxed);
        }
        self.context.program_times.forget(packet.completion_signal());
        batch.push(*packet);
    }

    fn rewrite_dispatch(&self, packet: DispatchPacket, index: u64, batch: &mut Batch) {
        let Self { context, queue, .. } = self;
        let kernel = context.kernels.at(packet.kernel_object());
        let mut record = Record {
            notes: [0; 2],
            kernel: Arc::clone(&kernel),
            packet,
            after_barrier: self.after_barrier.load(Relaxed) || packet.has_barrier(),
            submitted_ns: now_ns(),
            time: Err(if context.is_timing() { Untimed::Unfinished } else { Untimed::Skipped }),
        };
        self.after_barrier.store(false, Relaxed);
        let agent = &queue.agent;
        let original = packet.packet();
        let dispatch = Dispatch { agent, queue, index, packet: &packet, kernel: &kernel };
        let inserted = context.call_tool(|tool| tool.dispatch(&dispatch, &mut record));
        let mut inserted = inserted.unwrap_or_else(|| {
            record.skip();
            Inserted::default()
        });
        let has_completion = inserted.completion.is_some();
        let signals = self.tracker.add(context, queue, record, inserted.completion.take());
        if has_completion && signals.closing.is_none() {
            inserted = Inserted::default();
        }

        batch.extend_from_slice(&inserted.before);
        batch.push(signals.timing.map_or(*original, |ours| original.completing(ours)));
        batch.extend_from_slice(&inserted.after);
        batch.extend(signals.closing.map(|ours| Packet::fence().completing(ours)));
        batch.extend(signals.timing.and_then(|_| original.signal_barrier()));
    }

    /// The address of the packet at this position in a batch. ROCm 7.1 and 7.2.0 point into the
    /// ring, with a count that may wrap to its start.
    fn locate(&self, first: *const Packet, position: usize) -> *const Packet {
        let packet = first.wrapping_add(position);
        let has_wrapped = self.ring.contains(&first.addr()) && packet.addr() >= self.ring.end;
        if has_wrapped { packet.wrapping_byte_sub(self.ring.len()) } else { packet }
    }
}

/// The runtime calls this with what the program has written, on one thread at a time.
unsafe extern "C" fn on_packets(
    packets: *const Packet,
    count: u64,
    first_index: u64,
    data: Pointer,
    write: Writer,
) {
    // SAFETY: `data` is what was registered for a live queue.
    let queue = unsafe { &*data.cast::<Intercepted>() };
    let mut batch = Batch::new();
    for position in 0..count {
        // SAFETY: the batch has so many packets.
        let packet = unsafe { &*queue.locate(packets, position as usize) };
        queue.rewrite(packet, first_index + position, &mut batch);
    }
    // One write for all: older runtimes lose their place among the handlers at a second.
    // SAFETY: the batch is whole packets. No lock is held, as this waits if the queue is full.
    unsafe { write(batch.as_ptr(), batch.len() as u64) };
}
