//! Adds devices and streams to the recording when they are first used.

use foldhash::HashMap;
use gpulap_cuda::driver::Identity;
use gpulap_producer::Producer;
use gpulap_trace::host::now_ns;
use gpulap_trace::record::{ClockSample, ClockSource, Device, Queue};

use crate::Probe;

/// The most queues for each device. A program may create a stream for every request, and CUPTI's
/// records do not say when one is destroyed. Each queue takes memory here, in the encoder and in
/// every reader, so further streams share queues.
const MAX_QUEUES: usize = 1024;

#[derive(Clone, Copy)]
struct AssignedQueue {
    index: u32,
    last_use: u64,
    /// Another stream had it before.
    is_shared: bool,
}

pub struct Devices {
    probe: &'static Probe,
    /// By ordinal.
    identities: Option<Vec<Identity>>,
    numbers: HashMap<u32, u32>,
    /// By ordinal, then stream.
    queues: HashMap<u32, HashMap<u32, AssignedQueue>>,
    uses: u64,
}

impl Devices {
    pub fn new(probe: &'static Probe) -> Self {
        Self {
            probe,
            identities: None,
            numbers: HashMap::default(),
            queues: HashMap::default(),
            uses: 0,
        }
    }

    /// Asks for the devices' names. The driver answers only between the end of `cuInit` and the
    /// exit.
    pub fn identify(&mut self) {
        if self.identities.is_none() {
            self.identities = self.probe.driver.identities().ok();
        }
    }

    pub fn number(&mut self, ordinal: u32) -> u32 {
        let Probe { session, driver, .. } = self.probe;
        *self.numbers.entry(ordinal).or_insert_with(|| {
            let identity = self.identities.as_ref().and_then(|all| all.get(ordinal as usize));
            let version = driver.version().map(|(major, minor)| format!("CUDA {major}.{minor}"));
            let index = session.add_device(Device {
                api: "cuda".into(),
                name: identity
                    .map_or_else(|| format!("CUDA device {ordinal}"), |it| it.name.clone()),
                driver: version.unwrap_or_default(),
                uuid: identity.map(|it| it.uuid.into()).unwrap_or_default(),
                tick_ns: 1.0,
                ..Device::default()
            });
            // CUPTI has already put its times on the host's clock.
            let ns = now_ns();
            session.sink.catalog(&ClockSample::new(index, ClockSource::Driver, ns, 64, [ns, ns]));
            index
        })
    }

    pub fn queue(&mut self, ordinal: u32, stream: u32) -> u32 {
        let device = self.number(ordinal);
        let queues = self.queues.entry(ordinal).or_default();
        let assigned = queues
            .remove(&stream)
            .unwrap_or_else(|| assign_queue(self.probe.session, device, stream, queues));
        self.uses += 1;
        queues.insert(stream, AssignedQueue { last_use: self.uses, ..assigned });
        assigned.index
    }
}

/// Finds a queue for a stream that has none: a new one, or else the one that has idled longest.
fn assign_queue(
    producer: &Producer,
    device: u32,
    stream: u32,
    queues: &mut HashMap<u32, AssignedQueue>,
) -> AssignedQueue {
    if queues.len() < MAX_QUEUES {
        let index = producer.add_queue(device, format!("stream {stream}"), 64);
        return AssignedQueue { index, last_use: 0, is_shared: false };
    }
    let (&owner, &assigned) = queues.iter().min_by_key(|(_, it)| it.last_use).expect("it is full");
    queues.remove(&owner);
    if !assigned.is_shared {
        let name = format!("stream {owner} and others");
        producer.sink.catalog(&Queue { index: assigned.index, device, name, timestamp_bits: 64 });
        let text = format!(
            "The program used more than {MAX_QUEUES} CUDA streams on one device, so some share a \
             queue here. Every kernel still has its own times."
        );
        producer.sink.warn_of("cuda streams", text);
    }
    AssignedQueue { is_shared: true, ..assigned }
}
