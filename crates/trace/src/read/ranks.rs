//! Which ranks of a parallel job a recording holds.

use std::collections::{BTreeMap, BTreeSet};

use super::Recording;

/// A warning lists at most this many ranges of missing ranks.
const RUNS_LISTED: usize = 8;

impl Recording {
    /// The ranks that its processes had.
    pub fn ranks(&self) -> BTreeSet<u32> {
        self.streams.iter().filter_map(|stream| stream.process.rank).collect()
    }

    /// Warns of a job that ran twice, because `--append` cannot tell another rank from another job.
    pub(super) fn repeated_job_warning(&self) -> Option<String> {
        let used = self.queues.iter().filter(|queue| !queue.blocks.is_empty());
        let streams = BTreeSet::from_iter(used.map(|queue| queue.stream));
        let mut runs = BTreeMap::<_, u32>::new();
        for process in streams.into_iter().map(|stream| &self.streams[stream].process) {
            *runs.entry((process.rank?, &process.command)).or_default() += 1;
        }
        let times = runs.into_values().min().filter(|&times| times > 1)?;
        Some(format!(
            "Every rank ran its command {times} times, and the runs are added up. If the job was \
             started again, record each start into a folder of its own."
        ))
    }

    /// Warns of missing ranks. It is easy to leave a launcher's remote hosts unrecorded, and the
    /// recording would then look complete.
    pub(super) fn missing_ranks_warning(&self) -> Option<String> {
        // A stream in memory is one process's view of itself.
        let on_disk = self.streams.iter().filter(|stream| !stream.path.as_os_str().is_empty());
        let size = on_disk.map(|stream| stream.process.job_size).max()?;
        let mut runs = Vec::new();
        let mut next = 0;
        for rank in self.ranks().range(..size).copied().chain([size]) {
            match rank - next {
                0 => {}
                1 => runs.push(next.to_string()),
                _ => runs.push(format!("{next}-{}", rank - 1)),
            }
            next = rank.saturating_add(1);
        }
        if runs.len() > RUNS_LISTED {
            runs.splice(RUNS_LISTED.., ["…".into()]);
        }
        (!runs.is_empty()).then(|| {
            format!(
                "Of the job's {size} ranks, these are not in the recording: {}. If they use a GPU, \
                 have the launcher start `gpulap record --append -o DIR` for each rank, with a DIR \
                 that all hosts share.",
                runs.join(", ")
            )
        })
    }
}
