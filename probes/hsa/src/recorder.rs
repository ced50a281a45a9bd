//! Turns the interceptor's events into records. Each dispatch and each copy is a submission.

use foldhash::HashMap;
use gpulap_hsa::{
    self as hsa, Agent, Allocation, Clock, Dispatch, Inserted, Interceptor, Missed, Packet, Queue,
    Record, Ticks, Tool, Transfer, Wait, WaitCause,
};
use gpulap_probe_common::allocations::{Allocations, Location};
use gpulap_probe_common::kernels::Compiled;
use gpulap_probe_common::stacks::Stacks;
use gpulap_producer::{
    KernelEntry, KernelTable, STACK_NUMBER_BITS, Session, StreamedCommand, guard,
};
use gpulap_trace::host::now_ns;
use gpulap_trace::options::Timing;
use gpulap_trace::record::{self, Families, Flags, Operation, Submit, Untimed, WaitReason};
use gpulap_trace::sampler::Chosen;
use gpulap_trace::write::{Command, DispatchShape, ShapeRef};
use parking_lot::Mutex;

use crate::devices::Devices;
use crate::labels::LabelsByQueue;
use crate::{roctx, warnings};

/// A kernel may be dispatched with any workgroup, but a recording's kernel has one.
type KernelKey = (u64, [u32; 3]);

pub struct Recorder {
    session: &'static Session,
    stacks: Stacks,
    devices: Devices,
    kernels: KernelTable<KernelKey>,
    allocations: Allocations,
    labels: LabelsByQueue,
    /// By queue, the notes of the last dispatch that was announced.
    announced: Mutex<HashMap<u64, [u64; 2]>>,
}

impl Recorder {
    pub fn new(session: &'static Session) -> Self {
        if session.options.timing == Timing::Shader || session.options.timing == Timing::Timestamp {
            session.sink.warn("HSA dispatches are timed by the runtime, whatever --timing says.");
        }
        Self {
            session,
            stacks: Stacks::new(session),
            devices: Devices::new(session),
            kernels: KernelTable::default(),
            allocations: Allocations::new(&session.sink),
            labels: LabelsByQueue::default(),
            announced: Mutex::default(),
        }
    }

    fn kernel(&self, record: &Record) -> KernelEntry {
        let kernel = record.kernel();
        let packet = record.packet();
        let describe = || Compiled {
            symbol: kernel.name().as_bytes(),
            is_named: kernel.has_symbol(),
            workgroup_size: packet.workgroup_size(),
            code_id: 0,
            statistics: vec![
                ("LDS size", packet.group_bytes().into()),
                ("Scratch size", packet.private_bytes().into()),
            ],
        };
        let key = (kernel.serial(), packet.workgroup_size());
        self.kernels.entry(self.session, key, || describe().to_record(self.session))
    }

    /// Numbers a dispatch's submission. Returns its flags, or `None` if it is not to be timed.
    fn submit(&self, queue: &Queue, record: &mut Record) -> Option<Flags> {
        let session = self.session;
        Stacks::note_submit();
        if session.sink.is_stopped() || session.is_paused() || !session.accepts_work() {
            return None;
        }
        let kernel = self.kernel(record);
        let choice = session.choose(kernel, Some(record.packet().groups()), false);
        let mut flags = Flags::new(choice.map(|_| record::Clock::Driver));
        flags.sampled = choice == Ok(Chosen::AtRandom);
        flags.isolated = choice.is_ok() && session.options.timing == Timing::Isolated;
        let submission = session.sink.numbers.submission();
        let stack = self.stacks.current();
        record.notes = Notes { submission, stack, kernel: kernel.index, flags }.into();
        if session.options.names(Families::QUEUE) {
            self.write_submit(queue, record);
        }
        if !session.records(Families::DISPATCH) {
            return None;
        }
        if let Some(labels) = roctx::open_ranges() {
            self.labels.of(queue.note).lock().submit(submission, labels);
        }
        choice.is_ok().then_some(flags)
    }

    fn write_submit(&self, queue: &Queue, record: &Record) {
        let Some(Notes { submission, kernel, .. }) = Notes::of(record) else { return };
        let mut submit = Submit::new(submission, queue.note as u32, record.submitted_ns());
        submit.command_buffers = 1;
        submit.add_dispatch(kernel);
        self.session.write_submit(submit);
    }

    /// Records the submit of a dispatch that is taking long, in case the program is killed while it
    /// hangs.
    pub fn announce(&self, queue: &Queue, record: &Record) {
        let is_new = self.announced.lock().insert(queue.note, record.notes) != Some(record.notes);
        if is_new && !self.session.options.names(Families::QUEUE) {
            self.write_submit(queue, record);
        }
    }

    fn streamed(&self, record: &Record) -> Option<StreamedCommand<'static>> {
        let Notes { submission, stack, kernel, flags } = Notes::of(record)?;
        let shape = DispatchShape::new(kernel, Some(record.packet().groups()));
        let mut command = command(shape.into(), stack, record.time());
        let clock = flags.clock.and(command.flags.clock);
        command.flags = Flags { clock, after_barrier: record.is_after_barrier(), ..flags };
        Some(StreamedCommand { number: submission, at_ns: record.submitted_ns(), command })
    }
}

/// What we keep in a dispatch's record from its submission to its end.
struct Notes {
    submission: u64,
    stack: u32,
    kernel: u32,
    /// How the dispatch was chosen for timing.
    flags: Flags,
}

impl Notes {
    /// The submission's number has the low bits of the first word, and the stack's the others.
    const SUBMISSION_BITS: u32 = u64::BITS - STACK_NUMBER_BITS;

    /// Returns `None` if the dispatch is left out of the recording.
    fn of(record: &Record) -> Option<Self> {
        let [first, second] = record.notes;
        (first != 0).then(|| Self {
            submission: first % (1 << Self::SUBMISSION_BITS),
            stack: (first >> Self::SUBMISSION_BITS) as u32,
            kernel: (second >> 32) as u32,
            flags: Flags::from_bits(second as u32),
        })
    }
}

impl From<Notes> for [u64; 2] {
    fn from(Notes { submission, stack, kernel, flags }: Notes) -> Self {
        [
            u64::from(stack) << Notes::SUBMISSION_BITS | submission,
            u64::from(kernel) << 32 | u64::from(flags.to_bits()),
        ]
    }
}

fn command(
    shape: ShapeRef<'static>,
    stack: u32,
    time: Result<Ticks, hsa::Untimed>,
) -> Command<'static> {
    let ticks = time.map(|ticks| [ticks.start, ticks.end]).map_err(|reason| match reason {
        hsa::Untimed::Skipped => Untimed::Filtered,
        hsa::Untimed::Unfinished => Untimed::Unfinished,
        hsa::Untimed::NoSignal => Untimed::NoRoom,
        hsa::Untimed::Unreadable => Untimed::BadReading,
        hsa::Untimed::SharedSignal => Untimed::Unsupported,
        _ => Untimed::Unknown,
    });
    Command { stack, ..Command::new(shape, record::Clock::Driver, ticks) }
}

impl Tool for Recorder {
    fn queue_created(&self, agent: &Agent) -> u64 {
        // The program may have loaded the library since it opened the runtime.
        guard(roctx::listen);
        guard(|| self.devices.add_queue(agent)).unwrap_or(0).into()
    }

    fn dispatch(&self, dispatch: &Dispatch<'_>, record: &mut Record) -> Inserted {
        match guard(|| self.submit(dispatch.queue, record)).flatten() {
            Some(flags) if flags.isolated => {
                return Inserted::default().before(Packet::barrier()).after(Packet::barrier());
            }
            Some(_) => {}
            None => record.skip(),
        }
        Inserted::default()
    }

    fn finished(&self, queue: &Queue, records: &[Record], clock: &Clock) {
        if self.session.records(Families::DISPATCH) {
            guard(|| {
                self.devices.offer_clock(&queue.agent, clock);
                let mut commands = Vec::with_capacity(records.len());
                commands.extend(records.iter().filter_map(|record| self.streamed(record)));
                let labels = self.labels.of(queue.note);
                self.session.write_streamed(
                    queue.note as u32,
                    clock.after_ns,
                    &commands,
                    true,
                    |position, batches| labels.lock().write(commands[position].number, batches),
                );
            });
        }
    }

    fn queue_destroyed(&self, queue: &Queue) {
        self.announced.lock().remove(&queue.note);
        self.labels.remove(queue.note);
    }

    fn times_transfers(&self) -> bool {
        self.session.records(Families::DEVICE)
    }

    fn transfer_started(&self) -> u64 {
        Stacks::note_submit();
        let stack = || if self.session.is_paused() { 0 } else { self.stacks.current() };
        guard(stack).unwrap_or(0).into()
    }

    fn transferred(&self, agent: &Agent, transfers: &[Transfer], clock: &Clock) {
        guard(|| {
            self.devices.offer_clock(agent, clock);
            let streamed = |&Transfer { bytes, submitted_ns, time, note, .. }| StreamedCommand {
                number: self.session.sink.numbers.submission(),
                at_ns: submitted_ns,
                command: command(
                    ShapeRef::Transfer { operation: Operation::Copy, bytes },
                    note as u32,
                    time,
                ),
            };
            let commands: Vec<_> = transfers.iter().map(streamed).collect();
            let queue = self.devices.copy_queue(agent);
            self.session.write_streamed(queue, clock.after_ns, &commands, true, |_, _| {});
        });
    }

    fn allocated(&self, allocation: &Allocation<'_>) {
        let device_local = allocation.agent.is_gpu;
        // Pinned host memory belongs to no GPU, and is listed with the first.
        let first_gpu = || Interceptor::current()?.agents().iter().find(|agent| agent.is_gpu);
        let gpu = if device_local { Some(allocation.agent) } else { first_gpu() };
        if let Some(gpu) = gpu.filter(|_| self.session.records(Families::MEMORY)) {
            guard(|| {
                let device = self.devices.number(gpu);
                let heap = allocation.pool as u32;
                let location = Location { device, heap, device_local, host_visible: !device_local };
                self.allocations.allocate(allocation.address, allocation.bytes, location, now_ns());
            });
        }
    }

    fn freed(&self, address: u64) {
        guard(|| self.allocations.free(address, now_ns()));
    }

    fn waited(&self, &Wait { function, cause, began_ns, .. }: &Wait) {
        let reason = match cause {
            WaitCause::Signal | WaitCause::SignalTimeout => WaitReason::Synchronize,
            WaitCause::Copy => WaitReason::Copy,
            WaitCause::Load => WaitReason::Compile,
            WaitCause::Allocation => WaitReason::Allocate,
            _ => WaitReason::Unknown,
        };
        guard(|| self.stacks.note_wait(reason, function, began_ns, cause == WaitCause::Signal));
    }

    fn missed(&self, missed: &Missed) {
        for (topic, text) in warnings::of(missed) {
            self.session.sink.warn_of(topic, text);
        }
    }
}
