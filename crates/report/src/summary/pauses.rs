//! The times during which recording was paused.

use gpulap_trace::read::{Recording, Stream, Window};

use crate::output::units::{counted, time};

/// Whether a pause lies between two submits, each given as its stream and time.
///
/// The whole gap between their commands is then left out, and not only the pause: what was
/// submitted during the pause may still run after it. So each recorded period counts from its first
/// start to its last end, as a whole recording does.
#[inline]
pub(super) fn is_paused_between(
    recording: &Recording,
    (last_stream, last_ns): (usize, i64),
    (next_stream, next_ns): (usize, i64),
) -> bool {
    let has_pause = |stream: &Stream, before_ns: i64| {
        let is_over = |pause: &Window| pause.until_ns.is_some_and(|ns| ns <= last_ns);
        let first = stream.pauses.get(stream.pauses.partition_point(is_over));
        first.is_some_and(|pause| pause.from_ns < Some(before_ns))
    };
    let next = &recording.streams[next_stream];
    // A process knows nothing of the pauses before it started.
    let opened_ns = || next.epoch.rebase(next.process.opened_ns);
    has_pause(next, next_ns)
        || last_stream != next_stream && has_pause(&recording.streams[last_stream], opened_ns())
}

/// The pauses of one process, within the recording's window.
#[derive(Debug, Default)]
pub(super) struct Pauses {
    /// Of those that ended.
    count: u64,
    pub(super) total_ns: u64,
    /// The start of the one that never ended.
    last_from_ns: Option<i64>,
}

impl Pauses {
    /// Processes pause and resume together, so the one that was paused longest stands for all.
    pub(super) fn of(recording: &Recording) -> Self {
        let each = recording.streams.iter().map(|it| Self::of_stream(it, recording.window()));
        each.max_by_key(|it| (it.total_ns, it.last_from_ns.is_some())).unwrap_or_default()
    }

    fn of_stream(stream: &Stream, window: Window) -> Self {
        let mut pauses = Self::default();
        let limit_ns = window.until_ns.unwrap_or(i64::MAX);
        for pause in &stream.pauses {
            let from_ns = pause.from_ns.max(window.from_ns).unwrap_or(0);
            match pause.until_ns.map(|until_ns| until_ns.min(limit_ns)) {
                Some(until_ns) if from_ns < until_ns => {
                    pauses.count += 1;
                    pauses.total_ns += until_ns.abs_diff(from_ns);
                }
                None if from_ns < limit_ns => pauses.last_from_ns = pause.from_ns,
                _ => {}
            }
        }
        pauses
    }

    pub(super) fn in_words(&self) -> Option<String> {
        let ended = (self.count > 0).then(|| {
            format!("for {} in {}", time(self.total_ns), counted(self.count, "pause", "pauses"))
        });
        let last =
            self.last_from_ns.map(|ns| format!("from {} on", time(ns.max(0).unsigned_abs())));
        let parts = Vec::from_iter(ended.into_iter().chain(last));
        (!parts.is_empty()).then(|| {
            format!(
                "Recording was paused {}. Pauses count as neither elapsed nor idle time.",
                parts.join(", and ")
            )
        })
    }
}
