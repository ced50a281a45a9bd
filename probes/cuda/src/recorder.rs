//! Turns activities, which come in any order, into records.

use std::cell::RefCell;
use std::ffi::CStr;
use std::mem;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use gpulap_cuda::cupti::activity::{Activity, Kernel, Memory, Work, WorkKind};
use gpulap_probe_common::allocations::{Allocations, Location};
use gpulap_probe_common::kernels::Compiled;
use gpulap_producer::{KernelTable, StreamedCommand};
use gpulap_trace::host::now_ns;
use gpulap_trace::options::Timing;
use gpulap_trace::record::{self, Clock, Direction, Families, Flags, Operation, Submit, Untimed};
use gpulap_trace::sampler::Chosen;
use gpulap_trace::write::{BatchWriter, Command, DispatchShape, ShapeRef, cut};

use crate::Probe;
use crate::builds::{Builds, Loaded};
use crate::devices::Devices;
use crate::labels::{self, Labels};
use crate::origins::{Note, Origins};
use crate::replace::{self, Edit};

/// Work is written this much at a time, which keeps the memory for that small.
const MAX_RUN: usize = 1024;

const UNNAMED: &CStr = c"(unnamed kernel)";

/// Which flush has delivered the records, which decides what happens to incomplete work.
#[derive(Clone, Copy, PartialEq)]
pub enum Flush {
    /// More flushes will follow.
    Periodic,
    /// Work that has no end time is recorded as unfinished.
    Last,
}

#[derive(Default)]
struct Stream {
    open: Labels,
    /// The correlation of the launch whose labels those are.
    labelled: u32,
    /// The correlation and number of its last submission. A graph's nodes are one.
    last: Option<(u32, u64)>,
    /// The latest end of its work.
    end_ns: u64,
}

impl Stream {
    /// Under programmatic dependent launch a kernel starts early, and then waits for the one before
    /// it. That time is the earlier kernel's. One that ends first has not waited.
    fn without_waiting(&mut self, [start_ns, end_ns]: [u64; 2]) -> [u64; 2] {
        if start_ns == 0 || end_ns < self.end_ns {
            return [start_ns, end_ns];
        }
        [start_ns.max(mem::replace(&mut self.end_ns, end_ns)), end_ns]
    }
}

pub struct Recorder {
    probe: &'static Probe,
    devices: Devices,
    /// By device too.
    kernels: KernelTable<(u32, Kernel)>,
    builds: RefCell<Builds>,
    /// By device too, the edit that each kernel is under `--replace`.
    edits: HashMap<(u32, Kernel), Option<Arc<Edit>>>,
    allocations: Allocations,
    origins: Origins,
    /// By queue.
    streams: HashMap<u32, Stream>,
    /// Scratch space. Freeing it would interrupt every thread of the program.
    spare: (Vec<Work>, Vec<Note>),
    began_ns: u64,
    pauses: Vec<Range<u64>>,
}

impl Recorder {
    pub fn new(probe: &'static Probe) -> Self {
        Self {
            probe,
            devices: Devices::new(probe),
            kernels: KernelTable::default(),
            builds: RefCell::default(),
            edits: HashMap::default(),
            allocations: Allocations::new(&probe.session.sink),
            origins: Origins::default(),
            streams: HashMap::default(),
            spare: Default::default(),
            began_ns: now_ns(),
            pauses: Vec::new(),
        }
    }

    pub fn identify_devices(&mut self) {
        self.devices.identify();
    }

    /// If `may_be_foreign`, some times may be on the clock of another client.
    pub fn add(
        &mut self,
        activities: impl Iterator<Item = Activity>,
        flush: Flush,
        may_be_foreign: bool,
    ) {
        let (mut all, mut notes) = mem::take(&mut self.spare);
        self.probe.calls.exchange(&mut notes);
        notes.drain(..).for_each(|note| self.origins.add(note));
        self.pauses = self.probe.pauses.latest();
        let mut memory = Vec::new();
        let collected_ns = now_ns();
        let is_ours = |ns| !may_be_foreign || (self.began_ns..=collected_ns).contains(&ns);
        for activity in activities {
            match activity {
                _ if self.probe.counters.has_caused(&activity) => {}
                Activity::Work(work) if is_ours(work.ns[1]) => all.push(work),
                Activity::Work(work) => all.push(Work { ns: [0; 2], ..work }),
                Activity::Memory(event) if is_ours(event.ns) => memory.push(event),
                Activity::Memory(_) => {}
            }
        }
        memory.sort_by_key(|event| event.ns);
        memory.into_iter().for_each(|event| self.add_memory(event));

        self.number_builds(&all);
        all.iter().filter_map(|work| work.node).for_each(|node| self.origins.keep(node));

        // Work without times goes where it was launched.
        all.sort_unstable_by_key(|work| (work.device, work.stream, work.correlation, work.ns[0]));
        self.probe.counters.fill_in(&mut all);

        let mut submits = Vec::new();
        let has_launch = |work: &Work| self.origins.launch(work.correlation).is_some();
        let runs = all.chunk_by(|a, b| is_on_one_stream(a, b) && has_launch(a) == has_launch(b));
        for run in Vec::from_iter(runs.flat_map(|run| run.chunks(MAX_RUN))) {
            self.write(run, collected_ns, flush, &mut submits);
        }
        submits.sort_by_key(|submit| submit.at_ns);
        submits.into_iter().for_each(|submit| self.probe.session.write_submit(submit));
        all.clear();
        self.spare = (all, notes);
    }

    /// Numbers builds in the order of their launches, as a capture does, and not stream by stream.
    fn number_builds(&mut self, all: &[Work]) {
        let mut first_launches: HashMap<(u32, Kernel), (u32, bool)> = HashMap::default();
        for work in all {
            if let WorkKind::Kernel(kernel, _) = work.what {
                let launch = (work.correlation, work.node.is_some());
                let first = first_launches.entry((work.device, kernel)).or_insert(launch);
                *first = launch.min(*first);
            }
        }
        let mut kernels = Vec::from_iter(first_launches);
        kernels.sort_unstable_by_key(|&((_, kernel), first)| (first, kernel.symbol_address));
        for ((device, kernel), (correlation, in_graph)) in kernels {
            if replace::is_wanted() {
                let find = || {
                    replace::edit_in(&kernel, symbol_of(kernel), (!in_graph).then_some(correlation))
                };
                self.edits.entry((device, kernel)).or_insert_with(find);
            }
            self.describe(device, kernel);
        }
    }

    /// `run` is of one stream, and all or none of its launches are known.
    fn write(&mut self, run: &[Work], collected_ns: u64, flush: Flush, submits: &mut Vec<Submit>) {
        let session = self.probe.session;
        let queue = self.devices.queue(run[0].device, run[0].stream);
        let mut stream = self.streams.remove(&queue).unwrap_or_default();
        let launch = |work: &Work| self.origins.launch(work.correlation);
        let node = |work: &Work| self.origins.node(work.node?);
        let mut commands = Vec::<StreamedCommand<'_>>::with_capacity(run.len());
        for work in run {
            // A measured launch ran alone, and only its duration is exact.
            let is_measured = self.probe.counters.has_reading(work.correlation);
            let mut command = self.command(work, flush);
            let origins = [node(work), launch(work).map(|launch| &launch.origin)];
            command.stack =
                origins.iter().flatten().map(|it| it.stack).find(|&it| it != 0).unwrap_or(0);
            if !is_measured {
                command.ticks = stream.without_waiting(command.ticks);
            }
            let earlier = stream.last.filter(|&(last, _)| last == work.correlation && last != 0);
            let number = earlier.map_or_else(|| session.sink.numbers.submission(), |(_, it)| it);
            stream.last = Some((work.correlation, number));
            let start_ns =
                Some(work.ns[0]).filter(|&ns| ns != 0).or(commands.last().map(|it| it.at_ns));
            let at_ns = launch(work).map(|it| it.at_ns).or(start_ns).unwrap_or(collected_ns);
            if let Some(launch) = launch(work).filter(|_| session.options.names(Families::QUEUE)) {
                if earlier.is_none() {
                    submits.push(Submit {
                        call_ns: launch.call_ns,
                        ..Submit::new(number, queue, at_ns)
                    });
                }
                if let (Some(submit), ShapeRef::Dispatch(dispatch)) =
                    (submits.last_mut(), command.shape)
                    && submit.submission == number
                {
                    submit.add_dispatch(dispatch.kernel);
                }
            }
            commands.push(StreamedCommand { number, at_ns, command });
        }
        let has_launches = launch(&run[0]).is_some();
        let none = Labels::default();
        let write_labels = |position: usize, batches: &mut BatchWriter<'_>| {
            let work = &run[position];
            let launched = launch(work).map_or(&none, |launch| &launch.origin.labels);
            let recorded = node(work).map(|node| &node.labels).filter(|it| !it.is_empty());
            // Each launch of a graph opens its nodes' labels anew.
            let is_new_launch =
                mem::replace(&mut stream.labelled, work.correlation) != work.correlation;
            if is_new_launch || recorded.is_none() {
                labels::follow(&mut stream.open, launched, batches);
            }
            if let Some(recorded) = recorded {
                labels::follow(&mut stream.open, &labels::nested(launched, recorded), batches);
            }
        };
        session.write_streamed(queue, collected_ns, &commands, has_launches, write_labels);
        self.streams.insert(queue, stream);
    }

    fn command(&self, work: &Work, flush: Flush) -> Command<'static> {
        let session = self.probe.session;
        // During a pause, a graph's launches write their times over those of its last recorded one.
        let overlaps = |pause: &Range<u64>| work.ns[0] < pause.end && pause.start < work.ns[1];
        let is_spoiled = work.node.is_some() && self.pauses.iter().any(overlaps);
        let ticks = if is_spoiled { [0; 2] } else { work.ns };
        let mut flags = Flags::new(match ticks {
            _ if is_spoiled => Err(Untimed::Paused),
            [_, 0] if flush == Flush::Last => Err(Untimed::Unfinished),
            [0, _] | [_, 0] => Err(Untimed::BadReading),
            _ => Ok(Clock::Driver),
        });
        // A stream runs its work in order.
        flags.after_barrier = true;
        let shape = match work.what {
            WorkKind::Copy(bytes, kind) => ShapeRef::Copy { direction: direction(kind), bytes },
            WorkKind::Fill(bytes) => ShapeRef::Transfer { operation: Operation::Fill, bytes },
            WorkKind::Kernel(kernel, groups) => {
                let describe = || self.describe(work.device, kernel);
                let key = (work.device, kernel);
                let entry =
                    self.kernels.entry(session, key, || self.record_of(work.device, kernel));
                self.probe.counters.write_reading(self.probe, work.correlation, || describe().id());
                let choice = session.choose(entry, Some(groups), false);
                flags.clock = choice.and(flags.clock);
                flags.sampled = flags.clock.is_ok() && choice == Ok(Chosen::AtRandom);
                flags.isolated = session.options.timing == Timing::Isolated;
                flags.under_counters = self.probe.counters.has_measured();
                flags.in_graph = work.node.is_some();
                DispatchShape::new(entry.index, Some(groups)).into()
            }
        };
        Command { shape, flags, ticks, invocations: None, stack: 0 }
    }

    fn edit(&self, device: u32, kernel: Kernel) -> Option<&Edit> {
        self.edits.get(&(device, kernel))?.as_deref()
    }

    /// An edit keeps the name of the program's kernel, because recordings are compared by name.
    fn record_of(&self, device: u32, kernel: Kernel) -> record::Kernel {
        let compiled = self.describe(device, kernel);
        let record = compiled.to_record(self.probe.session);
        let Some(Edit { original, .. }) = self.edit(device, kernel) else { return record };
        let name = Compiled { symbol: &original.symbol, ..compiled }.name();
        let name = cut(name.as_bytes()).into();
        record::Kernel { name, code_id: original.code_id, replaced_id: original.id, ..record }
    }

    fn describe(&self, device: u32, kernel: Kernel) -> Compiled<'static> {
        let symbol = symbol_of(kernel);
        let number = |symbol, registers| {
            let loaded =
                Loaded { owner: device as usize, symbol, symbol_address: kernel.symbol_address };
            self.builds.borrow_mut().code_id(&loaded, registers)
        };
        let code_id = match self.edit(device, kernel) {
            // The program's build keeps its number, so that later builds keep theirs.
            Some(edit) => edit.code_id ^ number(&edit.original.symbol, edit.original.registers),
            None => number(symbol, kernel.registers.into()),
        };
        Compiled {
            symbol,
            is_named: !kernel.symbol.is_null(),
            workgroup_size: kernel.block,
            code_id,
            statistics: vec![
                ("Register Count", kernel.registers.into()),
                ("Shared Memory Size", kernel.shared_bytes.into()),
                ("Local Memory Size", kernel.local_bytes.into()),
            ],
        }
    }

    fn add_memory(&mut self, Memory { is_allocation, kind, address, bytes, ns, device }: Memory) {
        let (heap, device_local, host_visible) = match kind {
            // Device memory, and arrays.
            3 | 4 => (0, true, false),
            // Pinned.
            2 => (1, false, true),
            // Managed.
            5 => (2, true, true),
            _ => return,
        };
        if is_allocation {
            let location =
                Location { device: self.devices.number(device), heap, device_local, host_visible };
            self.allocations.allocate(address, bytes, location, ns);
        } else {
            self.allocations.free(address, ns);
        }
    }
}

fn symbol_of(kernel: Kernel) -> &'static [u8] {
    // SAFETY: it is our own copy, which lasts.
    if kernel.symbol.is_null() { UNNAMED } else { unsafe { CStr::from_ptr(kernel.symbol) } }
        .to_bytes()
}

fn is_on_one_stream(a: &Work, b: &Work) -> bool {
    (a.device, a.stream) == (b.device, b.stream)
}

/// What a `CUpti_ActivityMemcpyKind` says. A CUDA array is device memory.
fn direction(kind: u8) -> Direction {
    match kind {
        1 | 3 => Direction::HostToDevice,
        2 | 4 => Direction::DeviceToHost,
        5..=8 => Direction::DeviceToDevice,
        9 => Direction::HostToHost,
        10 => Direction::PeerToPeer,
        _ => Direction::Unknown,
    }
}
