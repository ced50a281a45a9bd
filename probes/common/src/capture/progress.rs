//! Counts this process's executions of the requested kernel, and the bytes of its snapshots, over
//! all its devices.

use parking_lot::Mutex;

use super::{CaptureRequest, Refusal};

struct Progress {
    /// The process that the counts belong to. A forked child starts from zero.
    pid: u32,
    executions: u64,
    bytes: u64,
    is_over: bool,
}

static PROGRESS: Mutex<Progress> =
    Mutex::new(Progress { pid: 0, executions: 0, bytes: 0, is_over: false });

/// Notes that this process has opened a device.
pub fn note_device(request: &CaptureRequest) {
    let mut progress = PROGRESS.lock();
    let pid = std::process::id();
    if progress.pid != pid {
        let number = request.take_process_number();
        let is_over = request.process.is_some_and(|chosen| number != Some(chosen));
        *progress = Progress { pid, executions: 0, bytes: 0, is_over };
    }
}

/// Whether this process will capture nothing more.
pub fn is_over() -> bool {
    PROGRESS.lock().is_over
}

/// Counts an execution of a matching kernel. Returns its number if it is to be captured.
pub fn count(request: &CaptureRequest) -> Option<u64> {
    let mut progress = PROGRESS.lock();
    progress.executions += 1;
    let nth = progress.executions;
    progress.is_over = progress.is_over || (nth == request.nth && !request.claim());
    let is_wanted = !progress.is_over && request.executions().contains(&nth);
    progress.is_over |= nth + 1 >= request.executions().end;
    is_wanted.then_some(nth)
}

/// Refuses a snapshot that reaches more than is left of `--max-size`.
pub fn check_size(request: &CaptureRequest, bytes: u64) -> Result<(), Refusal> {
    PROGRESS.lock().check_size(request, bytes)
}

/// Counts a snapshot towards `--max-size`, checks that the disk has room, and reports a large size.
/// `reachable` is the size of its memory, and `copied` the most that its files can take.
pub fn reserve(request: &CaptureRequest, reachable: u64, copied: u64) -> Result<(), Refusal> {
    let mut progress = PROGRESS.lock();
    progress.check_size(request, reachable)?;
    progress.bytes += reachable;
    drop(progress);
    // The finished capture is written while its snapshot still exists.
    let needed = 2 * copied;
    // Some network file systems report a size of zero.
    let disk = fs4::statvfs(&request.folder).ok().filter(|disk| disk.total_space() > 0);
    if let Some(free) = disk.map(|disk| disk.available_space()).filter(|&free| free < needed) {
        return Err(format!(
            "it may need {needed} bytes of disk, and {free} are free; pass -o on another disk"
        ));
    }
    request.note_size(reachable);
    Ok(())
}

impl Progress {
    fn check_size(&self, request: &CaptureRequest, bytes: u64) -> Result<(), Refusal> {
        let earlier = self.bytes;
        let limit = request.max_bytes;
        if earlier.saturating_add(bytes) <= limit {
            return Ok(());
        }
        let others = match earlier {
            0 => String::new(),
            _ => format!(", the captures before it hold {earlier}"),
        };
        Err(format!("it can reach {bytes} bytes{others}, and --max-size is {limit}; raise that"))
    }
}

#[cfg(test)]
mod tests {
    use gpulap_capture::LARGE_SNAPSHOT_BYTES;

    use super::*;

    #[test]
    fn a_snapshot_beyond_the_limit_is_refused_and_its_size_is_not_reported() {
        let folder = tempfile::tempdir().unwrap();
        let request = CaptureRequest {
            folder: folder.path().into(),
            kernel: "*".parse().unwrap(),
            nth: 1,
            count: 2,
            process: None,
            max_bytes: 2 * LARGE_SNAPSHOT_BYTES,
            external: false,
        };
        reserve(&request, LARGE_SNAPSHOT_BYTES, 0).unwrap();
        reserve(&request, LARGE_SNAPSHOT_BYTES + 1, 0).unwrap_err();
        assert_eq!(request.large_sizes(), [LARGE_SNAPSHOT_BYTES]);
    }
}
