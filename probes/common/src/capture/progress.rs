//! Counts this process's executions of each target, and the bytes of its snapshots, over all its
//! devices.

use parking_lot::Mutex;

use super::{CaptureRequest, Refusal, Wanted};

struct Progress {
    /// The process that the counts belong to. A forked child starts from zero.
    pid: u32,
    /// For each target, its executions so far, or `None` once this process wants no more of them.
    executions: Vec<Option<u64>>,
    bytes: u64,
}

static PROGRESS: Mutex<Progress> =
    Mutex::new(Progress { pid: 0, executions: Vec::new(), bytes: 0 });

/// Notes that this process has opened a device.
pub fn note_device(request: &CaptureRequest) {
    let mut progress = PROGRESS.lock();
    let pid = std::process::id();
    if progress.pid != pid {
        let number = request.take_process_number();
        let processes = request.targets.iter().map(|target| target.process);
        let executions =
            processes.map(|chosen| (chosen.is_none() || chosen == number).then_some(0));
        *progress = Progress { pid, executions: executions.collect(), bytes: 0 };
    }
}

/// Whether this process will capture nothing more.
pub fn is_over() -> bool {
    PROGRESS.lock().executions.iter().all(Option::is_none)
}

/// Counts an execution for each target that it matches. Returns which it is, if it is wanted.
pub fn count(
    request: &CaptureRequest,
    name: &str,
    id: u64,
    groups: Option<[u32; 3]>,
) -> Option<Wanted> {
    let mut saved = None;
    for (target, executions) in PROGRESS.lock().executions.iter_mut().enumerate() {
        let is_match = |_: &u64| request.targets[target].matches(name, id, groups);
        let Some(nth) = executions.filter(is_match).map(|earlier| earlier + 1) else { continue };
        let wanted = request.executions(target);
        let is_ours = nth != wanted.start || request.claim(target);
        *executions = (is_ours && nth + 1 < wanted.end).then_some(nth);
        if is_ours && wanted.contains(&nth) {
            match saved {
                Some(saved) => request.note_alias(Wanted { target, nth }, saved),
                None => saved = Some(Wanted { target, nth }),
            }
        }
    }
    saved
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
            targets: Vec::new(),
            count: 2,
            max_bytes: 2 * LARGE_SNAPSHOT_BYTES,
            external: false,
        };
        reserve(&request, LARGE_SNAPSHOT_BYTES, 0).unwrap();
        reserve(&request, LARGE_SNAPSHOT_BYTES + 1, 0).unwrap_err();
        assert_eq!(request.large_sizes(), [LARGE_SNAPSHOT_BYTES]);
    }
}
