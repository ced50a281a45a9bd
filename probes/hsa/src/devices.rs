//! Adds agents and their queues to the recording when they are first used.

use foldhash::HashMap;
use gpulap_hsa::{Agent, Clock};
use gpulap_producer::{CLOCK_SAMPLE_PERIOD_NS, Producer};
use gpulap_trace::record::{ClockSample, ClockSource, Device};
use parking_lot::Mutex;

struct DeviceState {
    record: Device,
    queues: u32,
    copy_queue: Option<u32>,
    sampled_ns: Option<u64>,
}

pub struct Devices {
    producer: &'static Producer,
    by_agent: Mutex<HashMap<u64, DeviceState>>,
}

impl Devices {
    pub fn new(producer: &'static Producer) -> Self {
        Self { producer, by_agent: Mutex::default() }
    }

    pub fn number(&self, agent: &Agent) -> u32 {
        self.with(agent, |device| device.record.index)
    }

    /// Returns the number of a new queue.
    pub fn add_queue(&self, agent: &Agent) -> u32 {
        self.with(agent, |device| {
            device.queues += 1;
            self.producer.add_queue(device.record.index, format!("queue {}", device.queues - 1), 64)
        })
    }

    pub fn copy_queue(&self, agent: &Agent) -> u32 {
        self.with(agent, |DeviceState { record, copy_queue, .. }| {
            *copy_queue
                .get_or_insert_with(|| self.producer.add_queue(record.index, "copies".into(), 64))
        })
    }

    /// Records a clock sample if one is due. Call this before writing the work that needs it.
    pub fn offer_clock(&self, agent: &Agent, clock: &Clock) {
        self.with(agent, |device| {
            if device.record.tick_ns != clock.tick_ns {
                device.record.tick_ns = clock.tick_ns;
                self.producer.sink.catalog(&device.record);
            }
            if device
                .sampled_ns
                .is_none_or(|last_ns| clock.after_ns >= last_ns + CLOCK_SAMPLE_PERIOD_NS)
            {
                device.sampled_ns = Some(clock.after_ns);
                let host_ns = [clock.before_ns, clock.after_ns];
                let sample = ClockSample::new(
                    device.record.index,
                    ClockSource::Driver,
                    clock.ticks,
                    64,
                    host_ns,
                );
                self.producer.sink.catalog(&sample);
            }
        });
    }

    fn with<T>(&self, agent: &Agent, work: impl FnOnce(&mut DeviceState) -> T) -> T {
        work(self.by_agent.lock().entry(agent.handle).or_insert_with(|| self.enter(agent)))
    }

    fn enter(&self, agent: &Agent) -> DeviceState {
        let mut record = Device {
            api: "hsa".into(),
            name: agent.name.clone(),
            driver: format!("ROCr {}", agent.architecture),
            uuid: agent.uuid.clone().unwrap_or_default().into(),
            software: !agent.is_gpu,
            ..Device::default()
        };
        record.index = self.producer.add_device(record.clone());
        DeviceState { record, queues: 0, copy_queue: None, sampled_ns: None }
    }
}
