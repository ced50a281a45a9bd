//! Reports the size of each large snapshot as the probe starts to write it.

use std::io;
use std::time::Duration;

use gpulap_capture::CaptureRequest;
use gpulap_report::output::units;

use crate::{BackgroundThread, Caller};

const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Polls for new sizes until the result is dropped, and then once more.
pub fn report(request: CaptureRequest, caller: Caller) -> io::Result<BackgroundThread> {
    BackgroundThread::spawn(move |stop| {
        let mut reported = 0;
        let mut is_running = true;
        while is_running {
            is_running = stop.sleep(POLL_INTERVAL);
            for size in request.large_sizes().into_iter().skip(reported).map(units::size) {
                caller.say(&format!("saving the {size} of memory that the kernel may reach"));
                reported += 1;
            }
        }
    })
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, mpsc};

    use gpulap_capture::LARGE_SNAPSHOT_BYTES;

    use super::*;

    #[test]
    fn each_large_snapshot_is_reported_once_while_the_program_runs() {
        let folder = tempfile::tempdir().unwrap();
        let request = CaptureRequest {
            folder: folder.path().into(),
            targets: Vec::new(),
            count: 4,
            max_bytes: u64::MAX,
            external: false,
        };
        let (sender, messages) = mpsc::channel();
        let notify = Arc::new(move |message: &str| sender.send(message.to_owned()).unwrap());
        let caller = Caller { helper: "unused".into(), relays_signals: false, notify };
        let reporter = report(request.clone(), caller).unwrap();
        request.note_size(LARGE_SNAPSHOT_BYTES - 1);
        request.note_size(LARGE_SNAPSHOT_BYTES);
        assert!(messages.recv_timeout(Duration::from_secs(60)).unwrap().contains("256 MiB"));
        request.note_size(2 * LARGE_SNAPSHOT_BYTES);
        drop(reporter);
        let rest: Vec<String> = messages.into_iter().collect();
        assert!(matches!(&rest[..], [only] if only.contains("512 MiB")), "{rest:?}");
    }
}
