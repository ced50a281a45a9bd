//! What a tool is told, and what it may answer.

use std::fmt;
use std::num::NonZeroU32;
use std::panic::RefUnwindSafe;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::{Agent, Clock, DispatchPacket, Kernel, Packet, Ticks};

/// The callbacks of a tool. Each may be called on any thread, and does nothing by default.
///
/// Callbacks that are caused by the program's own calls run inside those calls, and so must not
/// wait for the device. No callback may destroy a queue or shut the runtime down. More callbacks
/// may be added, each with a default.
#[expect(unused_variables, reason = "the parameters' names are documentation")]
pub trait Tool: Send + Sync + 'static {
    /// The program has created a queue. The answer becomes its [`Queue::note`].
    fn queue_created(&self, agent: &Agent) -> u64 {
        0
    }

    /// The program has submitted a dispatch, which is about to be passed on.
    ///
    /// The answer is written to the queue in one batch with it.
    fn dispatch(&self, dispatch: &Dispatch<'_>, record: &mut Record) -> Inserted {
        Inserted::default()
    }

    /// These dispatches have ended. Each is reported once, and those of a queue are reported in
    /// order.
    ///
    /// It is called from [`Interceptor::collect`](crate::Interceptor::collect), when a queue is
    /// destroyed, and on the program's thread once some thousands are waiting.
    fn finished(&self, queue: &Queue, records: &[Record], clock: &Clock) {}

    /// The program is about to destroy a queue. What had ended has been reported.
    ///
    /// With an error, the queue stays as it is, and the program gets that `hsa_status_t`.
    fn may_destroy_queue(&self, queue: &Queue) -> Result<(), NonZeroU32> {
        Ok(())
    }

    /// The program has destroyed a queue, and all its dispatches have been reported.
    fn queue_destroyed(&self, queue: &Queue) {}

    /// Whether to time asynchronous copies, and not only report them. It is asked once.
    ///
    /// If so, the program learns of each copy's end through a thread of the runtime, which is
    /// slower.
    fn times_transfers(&self) -> bool {
        false
    }

    /// The program has started an asynchronous copy. The answer becomes its [`Transfer::note`].
    fn transfer_started(&self) -> u64 {
        0
    }

    /// These asynchronous copies of one GPU have ended. They come in the order of their calls.
    fn transferred(&self, agent: &Agent, transfers: &[Transfer], clock: &Clock) {}

    /// The program has allocated from a memory pool.
    fn allocated(&self, allocation: &Allocation<'_>) {}

    /// The program is about to free memory, which need not have come from a pool.
    fn freed(&self, address: u64) {}

    /// A call that may have held the program's thread up is about to return.
    fn waited(&self, wait: &Wait) {}

    /// More work has been missed. The counts are totals since the tool was loaded.
    fn missed(&self, missed: &Missed) {}
}

/// A queue whose packets are intercepted.
#[derive(Debug)]
#[non_exhaustive]
pub struct Queue {
    /// The address of its `hsa_queue_t`.
    pub address: u64,
    /// The agent that runs its packets.
    pub agent: Agent,
    /// What [`Tool::queue_created`] answered.
    pub note: u64,
}

/// A dispatch on its way to the device.
#[derive(Debug)]
#[non_exhaustive]
pub struct Dispatch<'a> {
    /// Its agent.
    pub agent: &'a Agent,
    /// Its queue.
    pub queue: &'a Queue,
    /// Its position among all the packets that the program has written to that queue.
    pub index: u64,
    /// Its packet.
    pub packet: &'a DispatchPacket,
    /// Its kernel.
    pub kernel: &'a Kernel,
}

/// Why something has no time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Untimed {
    /// It had not ended when the wait for it timed out.
    Unfinished,
    /// The tool did not want it timed.
    Skipped,
    /// The runtime had no signal for it.
    NoSignal,
    /// The runtime would not give its times.
    Unreadable,
    /// It is one of a batch of copies, which have one signal between them.
    SharedSignal,
}

/// Follows a dispatch from [`Tool::dispatch`] to [`Tool::finished`].
#[derive(Clone, Debug)]
pub struct Record {
    /// Space for the tool's own data, which is kept from the one callback to the other.
    pub notes: [u64; 2],
    pub(crate) kernel: Arc<Kernel>,
    pub(crate) packet: DispatchPacket,
    pub(crate) after_barrier: bool,
    pub(crate) submitted_ns: u64,
    pub(crate) time: Result<Ticks, Untimed>,
}

impl Record {
    /// Leaves the dispatch untimed: its packet is then passed on unchanged.
    pub fn skip(&mut self) {
        self.time = Err(Untimed::Skipped);
    }

    /// Its kernel, even if that has since been unloaded.
    pub fn kernel(&self) -> &Kernel {
        &self.kernel
    }

    /// Its packet.
    pub fn packet(&self) -> &DispatchPacket {
        &self.packet
    }

    /// Whether the program had it wait for the queue's earlier packets.
    pub fn is_after_barrier(&self) -> bool {
        self.after_barrier
    }

    /// When it was submitted, in nanoseconds of `CLOCK_MONOTONIC`.
    pub fn submitted_ns(&self) -> u64 {
        self.submitted_ns
    }

    /// When it ran.
    pub fn time(&self) -> Result<Ticks, Untimed> {
        self.time
    }
}

/// Packets to put before and after a dispatch. If the dispatch is timed, the program's signal is
/// completed after all of them.
#[derive(Clone, Debug, Default)]
pub struct Inserted {
    pub(crate) before: SmallVec<[Packet; 1]>,
    pub(crate) after: SmallVec<[Packet; 1]>,
    pub(crate) completion: Option<Completion>,
}

/// What to call when a dispatch and the packets around it have completed.
#[derive(Clone)]
pub(crate) struct Completion(pub(crate) Arc<dyn Fn(&Record) + Send + Sync + RefUnwindSafe>);

impl fmt::Debug for Completion {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Completion")
    }
}

impl Inserted {
    /// Adds a packet before the dispatch.
    #[must_use]
    pub fn before(mut self, packet: Packet) -> Self {
        self.before.push(packet);
        self
    }

    /// Adds a packet after the dispatch.
    #[must_use]
    pub fn after(mut self, packet: Packet) -> Self {
        self.after.push(packet);
        self
    }

    /// Calls `completed` once the dispatch and all these packets have completed, and the host can
    /// read what they wrote. This is how hardware counters are read: start, stop, and then read the
    /// results.
    ///
    /// It is called at most once, just before the dispatch is passed to [`Tool::finished`], and
    /// later packets of the queue do not overlap these. Let it own the memory that the packets use:
    /// if the wait for them times out, it is neither called nor dropped. If the runtime has no
    /// signal to spare, nothing is inserted, and it is dropped.
    #[must_use]
    pub fn then(
        mut self,
        completed: impl Fn(&Record) + Send + Sync + RefUnwindSafe + 'static,
    ) -> Self {
        self.completion = Some(Completion(Arc::new(completed)));
        self
    }
}

/// An asynchronous copy.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Transfer {
    /// How much it moves.
    pub bytes: u64,
    /// When it was asked for, in nanoseconds of `CLOCK_MONOTONIC`.
    pub submitted_ns: u64,
    /// When it ran.
    pub time: Result<Ticks, Untimed>,
    /// What [`Tool::transfer_started`] answered.
    pub note: u64,
}

/// A call of the program's that may take long.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Wait {
    /// The runtime's name for the function.
    pub function: &'static str,
    /// What it has waited for.
    pub cause: WaitCause,
    /// When it began, in nanoseconds of `CLOCK_MONOTONIC`.
    pub began_ns: u64,
}

/// What a call has waited for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum WaitCause {
    /// A signal, which has met the condition.
    Signal,
    /// A signal, but it has given up.
    SignalTimeout,
    /// A synchronous copy.
    Copy,
    /// Code to be loaded.
    Load,
    /// Memory to be allocated.
    Allocation,
}

/// Memory from a pool.
#[derive(Debug)]
#[non_exhaustive]
pub struct Allocation<'a> {
    /// The agent whose memory it is.
    pub agent: &'a Agent,
    /// The pool's position among those of all agents.
    pub pool: usize,
    /// Where it starts.
    pub address: u64,
    /// Its size.
    pub bytes: u64,
}

/// Queues and packets that may have held dispatches which the tool was not told about.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Missed {
    /// Packets of AMD's own formats that are neither a barrier nor a dispatch, as far as is known.
    pub vendor_packets: u64,
    /// Queues that could not be intercepted.
    pub plain_queues: u64,
    /// Packets of any kind that were written to those queues.
    pub plain_packets: u64,
    /// How many of those queues have several users, as cooperative and counted queues do.
    pub shared_queues: u64,
    /// How many of those queues could make the runtime's interception overflow a buffer, as that of
    /// ROCm 7.2.1 does. Set [`TRUST_VARIABLE`](crate::TRUST_VARIABLE) to intercept them anyway.
    pub overflowing_queues: u64,
    /// At least this many more queues were created in an unknown way.
    pub unknown_queues: u64,
}
