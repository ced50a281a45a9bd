//! The tree of tracks: processes, their devices, and their queues.

use std::collections::BTreeSet;
use std::path::Path;

use gpulap_trace::read::{DeviceEntry, QueueEntry, Recording, Stream};
use gpulap_trace::record::Process;

use super::writer::Writer;

/// Linux gives no process a number this high.
const FIRST_SPARE_PID: u32 = 1 << 22;

/// Each is indexed like the recording's list.
pub(super) struct Tracks {
    pub(super) processes: Vec<u64>,
    pub(super) devices: Vec<u64>,
    pub(super) queues: Vec<u64>,
}

impl Tracks {
    pub(super) fn declare(recording: &Recording, writer: &mut Writer<'_>) -> Self {
        // Perfetto knows a process by its pid alone, but hosts and containers repeat those.
        let mut taken = BTreeSet::from([0]);
        let mut spare = FIRST_SPARE_PID;
        let process = |Stream { process, .. }: &Stream| {
            let is_free = process.pid < FIRST_SPARE_PID && taken.insert(process.pid);
            spare += u32::from(!is_free);
            writer.process(if is_free { process.pid } else { spare }, &process_name(process))
        };
        let processes: Vec<_> = recording.streams.iter().map(process).collect();
        let device = |DeviceEntry { stream, record, .. }: &DeviceEntry| {
            writer.child(processes[*stream], &format!("Device {}: {}", record.index, record.name))
        };
        let devices: Vec<_> = recording.devices.iter().map(device).collect();
        let queue = |QueueEntry { device, record, .. }: &QueueEntry| {
            writer.child(devices[*device], &format!("Queue {}: {}", record.index, record.name))
        };
        let queues = recording.queues.iter().map(queue).collect();
        Self { processes, devices, queues }
    }
}

/// Such as `train (rank 3, pid 4711 on node7)`.
fn process_name(process: &Process) -> String {
    let command = process.command.first().map(|word| String::from_utf8_lossy(word));
    let program = command.as_deref().and_then(|path| Path::new(path).file_name()?.to_str());
    let rank = process.rank.map(|rank| format!("rank {rank}, ")).unwrap_or_default();
    let on = if process.host.is_empty() { "" } else { " on " };
    format!("{} ({rank}pid {}{on}{})", program.unwrap_or("program"), process.pid, process.host)
}
