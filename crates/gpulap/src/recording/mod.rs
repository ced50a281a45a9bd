//! Reads recordings: those of `gpulap record`, and those of the built-in profiler.
//!
//! ```
//! use gpulap::recording::Recording;
//!
//! # let device = gpulap::Device::open("default")?;
//! # let queue = device.queue();
//! # let idle = gpulap::Code::wgsl("@compute @workgroup_size(1) fn idle() {}");
//! # let kernel = device.kernel(idle).build()?;
//! # let temporary = tempfile::tempdir().unwrap();
//! # let folder = temporary.path().join("run.lap");
//! let profile = device.profile(gpulap::ProfileOptions::folder(&folder))?;
//! queue.dispatch(&kernel, [4, 2], &[], &()).submit()?;
//! profile.finish()?;
//!
//! let recording = Recording::open(&folder)?;
//! assert!(recording.is_complete());
//! assert_eq!(recording.statistics()[0].name, "idle");
//! assert_eq!(recording.dispatches()[0].grid, Some([4, 2, 1]));
//! # Ok::<(), gpulap::Error>(())
//! ```

mod event;
mod statistics;
#[cfg(test)]
mod tests;
mod translate;

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::convert::Infallible;
use std::fmt;
use std::path::Path;
use std::sync::OnceLock;

pub use event::*;
use gpulap_trace::read::{self, Action, Findings, Health, OpenError};
pub use statistics::KernelStatistics;
use translate::Translator;

use crate::Result;

/// What one or more processes ran on their devices.
///
/// Opening reads only its definitions. The rest is streamed in bounded memory each time that it is
/// needed, so its files must stay in place.
pub struct Recording {
    inner: read::Recording,
    /// Computed by the first full pass over the recording.
    health: OnceLock<Health>,
}

/// A kernel that a recorded process built.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RecordedKernel {
    /// The kernel's name.
    pub name: String,
    /// A hash of the code and specialization, as [`Kernel::id`](crate::Kernel::id) returns it.
    pub id: u64,
    /// Invocations in a workgroup, on each axis, if that is known.
    pub workgroup_size: Option<[u32; 3]>,
    /// The compiler's statistics, under the driver's own names, such as `Register Count`.
    pub compiler_statistics: Vec<(String, f64)>,
}

impl Recording {
    /// Opens a recording's folder.
    ///
    /// Corruption is an error only if it leaves nothing to read; see [`Self::is_complete`].
    pub fn open(folder: impl AsRef<Path>) -> Result<Self> {
        read::Recording::open(&[folder]).map(Self::new).map_err(|problem| match problem {
            OpenError::Unreadable { path, reason } => {
                crate::Error::io(format_args!("read the recording {}", path.display()), reason)
            }
            _ => error!(Io, "{problem}"),
        })
    }

    pub(crate) fn from_stream(bytes: Vec<u8>) -> Result<Self> {
        let opened = read::Recording::from_stream(bytes);
        opened.map(Self::new).map_err(|problem| error!(Io, "the recording in memory {problem}"))
    }

    fn new(inner: read::Recording) -> Self {
        Self { inner, health: OnceLock::new() }
    }

    /// Calls `visit` with every event: first the devices' events, and then the host's.
    ///
    /// Each queue's events are in order, and queues are merged by time. The host's events are in
    /// order within each process.
    pub fn for_each(&self, mut visit: impl FnMut(Event)) {
        let translator = Translator::new(&self.inner);
        let mut findings = self.for_each_work(|work| translator.work(work, &mut visit));
        findings.absorb(self.inner.for_each_call(|call| translator.call(call, &mut visit)));
        self.health.get_or_init(|| self.inner.health(&findings));
    }

    /// Returns every dispatch. For a long recording, [`Self::for_each`] needs less memory.
    pub fn dispatches(&self) -> Vec<Dispatch> {
        let mut dispatches = Vec::new();
        self.for_each(|event| {
            if let Event::Dispatch(dispatch) = event {
                dispatches.push(dispatch);
            }
        });
        dispatches
    }

    /// Returns the kernels, whether or not they ran, once for each pair of name and id.
    pub fn kernels(&self) -> Vec<RecordedKernel> {
        let mut seen = HashSet::new();
        let kernels = self.inner.recorded_kernels();
        let distinct = kernels.filter(|kernel| seen.insert((&kernel.name, kernel.record.id)));
        let describe =
            |read::KernelEntry { name, record, .. }: &read::KernelEntry| RecordedKernel {
                name: name.clone(),
                id: record.id,
                workgroup_size: record.workgroup_size[..].try_into().ok(),
                compiler_statistics: record
                    .statistics
                    .iter()
                    .map(|it| (it.name.clone(), it.value))
                    .collect(),
            };
        distinct.map(describe).collect()
    }

    /// The times of each pair of name and id that ran, the largest total first.
    pub fn statistics(&self) -> Vec<KernelStatistics> {
        let mut rows = BTreeMap::new();
        let mut ranked = Vec::new();
        let row = |kernel: &read::KernelEntry| {
            *rows.entry((kernel.name.clone(), kernel.record.id)).or_insert_with(|| {
                ranked.push(KernelStatistics::new(&kernel.name, kernel.record.id));
                ranked.len() - 1
            })
        };
        let row_of_kernel: Vec<_> = self.inner.kernels.iter().map(row).collect();
        self.for_each_work(|work| {
            for execution in &work.executions {
                if let Action::Dispatch(kernel) = execution.action {
                    ranked[row_of_kernel[kernel]].add(execution.duration_ns().ok());
                }
            }
        });
        ranked.retain(|kernel| kernel.count > 0);
        ranked.sort_by_key(|kernel| Reverse((kernel.total, kernel.count)));
        ranked
    }

    /// Whether every process closed its stream and nothing is corrupt. Otherwise an unknown amount
    /// is missing. This reads the whole recording, unless [`Self::for_each`] already has.
    pub fn is_complete(&self) -> bool {
        self.health().complete
    }

    /// How many dispatches were counted but left out, because writing did not keep up.
    pub fn dropped(&self) -> u64 {
        self.health().dropped
    }

    /// Returns warnings for the user, as sentences. They may quote names from the recorded program.
    pub fn warnings(&self) -> &[String] {
        &self.health().warnings
    }

    fn health(&self) -> &Health {
        self.health.get_or_init(|| {
            let mut findings = self.for_each_work(|_| {});
            findings.absorb(self.inner.for_each_call(|_| {}));
            self.inner.health(&findings)
        })
    }

    fn for_each_work(&self, mut visit: impl FnMut(&read::Work)) -> Findings {
        let Ok(findings) = self.inner.for_each_work(|work| {
            visit(work);
            Ok::<_, Infallible>(())
        });
        findings
    }
}

impl fmt::Debug for Recording {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pids: Vec<_> = self.inner.streams.iter().map(|stream| stream.process.pid).collect();
        formatter.debug_struct("Recording").field("pids", &pids).finish_non_exhaustive()
    }
}
