//! How long the work that one call of a function has caused keeps the GPUs busy.

use std::convert::Infallible;
use std::ops::Range;

use gpulap_trace::clock::Interval;
use gpulap_trace::read::Recording;
use gpulap_trace::record::Direction;

/// The host times of one call. The caller then downloads the results, and only those copies are
/// not the function's: a thread of its own may still be launching work.
#[derive(Clone, Debug)]
pub struct Call {
    /// From the call until its results have been downloaded.
    pub ns: Range<u64>,
    /// When the download began.
    pub download_ns: u64,
}

/// The work of one call.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Busy {
    /// The time in which any of it ran, on any queue. Where more work follows a copy to the host,
    /// the wait for the host counts too, so that computing there is no gain.
    pub ns: u64,
    /// How many kernels, copies and fills there were.
    pub commands: usize,
    /// How many of those have no time.
    pub untimed: usize,
}

/// The work of each of these calls of one process, which are in order.
pub fn of_calls(recording: &Recording, calls: &[Call]) -> Vec<Busy> {
    let mut work = vec![Vec::new(); calls.len()];
    let Ok(_) = recording.for_each_work(|batch| {
        let epoch = recording.streams[recording.queues[batch.queue].stream].epoch;
        for execution in &batch.executions {
            let time = execution.time.ok();
            let at_ns =
                execution.submitted_ns.or(time.map(|it| it.start_ns)).unwrap_or(batch.start_ns);
            let at_ns = epoch.host_ns(at_ns);
            let position = calls.partition_point(|call| call.ns.end <= at_ns);
            let is_download = batch.shape(execution).direction() == Direction::DeviceToHost;
            let is_own =
                |call: &Call| call.ns.start <= at_ns && (at_ns < call.download_ns || !is_download);
            if calls.get(position).is_some_and(is_own) {
                work[position].push((time, is_download));
            }
        }
        Ok::<_, Infallible>(())
    });
    work.iter().map(|commands| busy(commands)).collect()
}

/// Each command has its time, and whether it is a copy to the host.
fn busy(commands: &[(Option<Interval>, bool)]) -> Busy {
    let mut timed = Vec::from_iter(
        commands.iter().filter_map(|&(time, is_download)| Some((time?, is_download))),
    );
    timed.sort_by_key(|(time, _)| time.start_ns);
    let mut ns = 0;
    let mut covered_until = i64::MIN;
    let mut awaits_host = false;
    for &(time, is_download) in &timed {
        let from = if awaits_host { covered_until } else { covered_until.max(time.start_ns) };
        covered_until = covered_until.max(time.end_ns);
        ns += covered_until.abs_diff(from);
        // A token kernel after the copy must not end the wait.
        awaits_host |= is_download;
    }
    Busy { ns, commands: commands.len(), untimed: commands.len() - timed.len() }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ns(commands: &[(i64, i64, bool)]) -> u64 {
        let command =
            |&(start_ns, end_ns, is_download)| (Some(Interval { start_ns, end_ns }), is_download);
        busy(&Vec::from_iter(commands.iter().map(command))).ns
    }

    #[test]
    fn overlaps_count_once_and_only_gaps_after_a_download_count() {
        assert_eq!(ns(&[(100, 110, false), (0, 10, false), (5, 30, false), (6, 8, false)]), 40);
        assert_eq!(ns(&[(0, 10, false), (20, 25, true), (26, 27, false), (90, 100, false)]), 90);
        assert_eq!(ns(&[(0, 10, false), (20, 25, true)]), 15);
    }
}
