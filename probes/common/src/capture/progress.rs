//! How far this process has got towards the executions that are wanted, over all its devices.

use parking_lot::Mutex;

use super::{Refusal, Wanted};

struct Progress {
    /// A forked child starts afresh.
    pid: u32,
    executions: u64,
    bytes: u64,
    is_over: bool,
}

static PROGRESS: Mutex<Progress> =
    Mutex::new(Progress { pid: 0, executions: 0, bytes: 0, is_over: false });

/// Notes that this process has opened a device.
pub fn note_device(wanted: &Wanted) {
    let (mut progress, pid) = (PROGRESS.lock(), std::process::id());
    if progress.pid != pid {
        let number = wanted.take_process_number();
        let is_over = wanted.process.is_some_and(|chosen| number != Some(chosen));
        *progress = Progress { pid, executions: 0, bytes: 0, is_over };
    }
}

/// Whether this process will capture nothing more.
pub fn is_over() -> bool {
    PROGRESS.lock().is_over
}

/// Counts an execution of a matching kernel. Returns its number if it is to be captured.
pub fn count(wanted: &Wanted) -> Option<u64> {
    let mut progress = PROGRESS.lock();
    progress.executions += 1;
    let nth = progress.executions;
    progress.is_over = progress.is_over || (nth == wanted.nth && !wanted.claim());
    let is_wanted = !progress.is_over && wanted.executions().contains(&nth);
    progress.is_over |= nth + 1 >= wanted.executions().end;
    is_wanted.then_some(nth)
}

/// Refuses a snapshot that reaches more than is left of `--max-size`.
pub fn check_size(wanted: &Wanted, bytes: u64) -> Result<(), Refusal> {
    PROGRESS.lock().check_size(wanted, bytes)
}

/// Takes a snapshot's share of `--max-size`, sees that the disk has room, and has a large size stated.
/// `reachable` is the size of its memory, and `copied` the most that its files can take.
pub fn reserve(wanted: &Wanted, reachable: u64, copied: u64) -> Result<(), Refusal> {
    let mut progress = PROGRESS.lock();
    progress.check_size(wanted, reachable)?;
    progress.bytes += reachable;
    drop(progress);
    // The capture is made beside its snapshot.
    let needed = 2 * copied;
    // Some network file systems report a size of zero.
    let disk = fs4::statvfs(&wanted.folder).ok().filter(|disk| disk.total_space() > 0);
    if let Some(free) = disk.map(|disk| disk.available_space()).filter(|&free| free < needed) {
        return Err(format!(
            "it may need {needed} bytes of disk, and {free} are free; pass -o on another disk"
        ));
    }
    wanted.note_size(reachable);
    Ok(())
}

impl Progress {
    fn check_size(&self, wanted: &Wanted, bytes: u64) -> Result<(), Refusal> {
        let (earlier, limit) = (self.bytes, wanted.max_bytes);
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
