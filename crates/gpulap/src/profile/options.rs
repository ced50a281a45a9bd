//! What a profile records, and where.

use std::num::NonZeroU32;
use std::path::{self, PathBuf};

use gpulap_trace::options::{Options, StackFrames};

use crate::{Device, Error, Families, Features, Result, Timing};

const NEEDS: [(Families, Features); 3] = [
    (Families::DISPATCH, Features::TIMESTAMPS),
    (Families::DEVICE, Features::TIMESTAMPS),
    (Families::METADATA, Features::KERNEL_STATISTICS),
];

#[derive(Clone, Debug)]
pub(super) enum Output {
    Folder(PathBuf),
    Memory,
    Statistics,
}

/// What a [`Profile`](crate::Profile) records, and where. The choices are those of `gpulap record`.
///
/// ```
/// use gpulap::recording::Untimed;
/// use gpulap::{Families, ProfileOptions};
///
/// # let device = gpulap::Device::open("default")?;
/// # let queue = device.queue();
/// # let idle = gpulap::Code::wgsl("@compute @workgroup_size(1) fn idle() {}");
/// # let kernel = device.kernel(idle).build()?;
/// let options = ProfileOptions::memory().families(Families::DISPATCH).kernel("matmul*");
/// let profile = device.profile(options)?;
/// queue.dispatch(&kernel, 1, &[], &()).submit()?;
/// let recording = profile.finish()?.recording.unwrap();
/// assert_eq!(recording.dispatches()[0].time, Err(Untimed::Filtered));
/// # Ok::<(), gpulap::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct ProfileOptions {
    output: Output,
    timing: Timing,
    families: Option<Families>,
    kernel: Option<String>,
    sample: NonZeroU32,
    count_invocations: bool,
}

impl ProfileOptions {
    /// Records into a folder, for `gpulap report`. An existing recording there is extended.
    pub fn folder(path: impl Into<PathBuf>) -> Self {
        Self::new(Output::Folder(path.into()))
    }

    /// Records into memory, up to 1 GiB.
    pub fn memory() -> Self {
        Self::new(Output::Memory)
    }

    /// Keeps only running statistics for each kernel, so it can stay on for ever.
    pub fn statistics() -> Self {
        Self::new(Output::Statistics).families(Families::DISPATCH)
    }

    fn new(output: Output) -> Self {
        let timing = Timing::default();
        let sample = NonZeroU32::MIN;
        Self { output, timing, families: None, kernel: None, sample, count_invocations: false }
    }

    /// Sets how dispatches are timed.
    #[must_use]
    pub fn timing(self, timing: Timing) -> Self {
        Self { timing, ..self }
    }

    /// Sets what is recorded. The default is all that the device supports but [`Families::DEVICE`].
    #[must_use]
    pub fn families(self, families: Families) -> Self {
        Self { families: Some(families), ..self }
    }

    /// Times only the kernels whose name matches a glob, or that have this id. Others are counted.
    #[must_use]
    pub fn kernel(self, glob: impl Into<String>) -> Self {
        Self { kernel: Some(glob.into()), ..self }
    }

    /// Times each kernel's first 16 dispatches and a random one in `n` of the rest, and counts all.
    /// A command buffer is timed whole.
    #[must_use]
    pub fn sample(self, n: NonZeroU32) -> Self {
        Self { sample: n, ..self }
    }

    /// Counts the invocations of each timed dispatch.
    #[must_use]
    pub fn count_invocations(self, count_invocations: bool) -> Self {
        Self { count_invocations, ..self }
    }

    /// Fills in the defaults, and rejects what the device cannot do.
    pub(super) fn resolve(self, device: &Device) -> Result<(Output, Options)> {
        let Self { output, timing, sample, count_invocations, .. } = self;
        let capabilities = device.capabilities();
        let lacking = NEEDS.iter().filter(|(_, needs)| !capabilities.features.contains(*needs));
        let lacking: Families = lacking.map(|(family, _)| *family).collect();
        let families = self.families.unwrap_or(Families::default() - lacking);
        ensure!(!families.is_empty(), InvalidArgument, "a profile needs at least one data family");
        for (family, needs) in NEEDS.into_iter().filter(|(family, _)| families.contains(*family)) {
            device.require(needs, &format!("record the family {family}"))?;
        }
        if count_invocations {
            device.require(Features::INVOCATION_COUNTS, "count invocations")?;
        }
        ensure!(
            timing == Timing::Auto || capabilities.timing.contains(&timing),
            Unsupported,
            "{} cannot be timed by the method {timing}; use auto, or one of {:?}",
            device.name(),
            capabilities.timing
        );
        let kernel = self.kernel.map(|glob| glob.parse()).transpose();
        let kernel = kernel.map_err(|problem| error!(InvalidArgument, "{problem}"))?;
        let output = match output {
            // The program may change directory.
            Output::Folder(folder) => Output::Folder(
                path::absolute(&folder)
                    .map_err(|it| Error::io(format_args!("record into {folder:?}"), it))?,
            ),
            other => other,
        };
        Ok((
            output,
            Options {
                stacks: StackFrames::None,
                timing: timing.in_trace(),
                families: families.in_trace(),
                families_are_named: true,
                kernel,
                sample,
                count_invocations,
                metrics: Vec::new(),
            },
        ))
    }
}
