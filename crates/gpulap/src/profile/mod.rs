//! The built-in profiler.

mod observers;
mod options;

use std::sync::Arc;
use std::{fmt, fs, io};

use gpulap_producer::{Producer, Writer};
use gpulap_trace::record::Process;
use gpulap_trace::write::Sink;
pub(crate) use observers::Observers;
pub use options::ProfileOptions;

use self::options::Output;
use crate::commands::Timer;
use crate::recording::{KernelStatistics, Recording};
use crate::sync::DeviceProgress;
use crate::{Device, Error, Families, Result};

/// A running profile. A device has at most one at a time.
///
/// It covers the operations that are submitted while it runs and that end before it does. Dropping
/// it ends it too.
///
/// ```
/// # use gpulap::{Code, Device, ProfileOptions};
/// # fn main() -> gpulap::Result<()> {
/// # let device = Device::open("default")?;
/// # let kernel = device.kernel(Code::wgsl("@compute @workgroup_size(1) fn idle() {}")).build()?;
/// let profile = device.profile(ProfileOptions::statistics())?;
/// device.queue().dispatch(&kernel, 1, &[], &()).submit()?;
/// let statistics = profile.finish()?.statistics;
/// assert_eq!((statistics[0].name.as_str(), statistics[0].count), ("idle", 1));
/// # Ok(())
/// # }
/// ```
pub struct Profile {
    device: Device,
    output: Output,
    producer: Arc<Producer>,
    timer: Arc<Timer>,
    writer: Option<Writer>,
    has_ended: bool,
}

/// The results of a profile.
#[derive(Debug)]
#[non_exhaustive]
pub struct Profiled {
    /// Each kernel's times, sorted by descending total.
    pub statistics: Vec<KernelStatistics>,
    /// All that was recorded, unless only [statistics](ProfileOptions::statistics) were kept.
    pub recording: Option<Recording>,
}

impl Profile {
    pub(crate) fn begin(device: &Device, options: ProfileOptions) -> Result<Self> {
        let core = device.core();
        let (output, options) = options.resolve(device)?;
        let (timer, producer) = device.observers().begin_profile(core, || {
            let sink = match &output {
                Output::Folder(folder) => {
                    prepare(folder)?;
                    Sink::new(folder, &Process::current(&options))
                }
                Output::Memory => Sink::in_memory(&Process::current(&options)),
                Output::Statistics => Sink::discarding(),
            };
            let producer = Arc::new(Producer::new(sink, options));
            Ok((core.native.profile(Arc::clone(&producer))?, producer))
        })?;
        if producer.records(Families::MEMORY.in_trace()) {
            core.source.heap.set_recording(Some((&producer, timer.native.device_number())));
        }
        let mut profile = Self {
            device: device.clone(),
            output,
            producer,
            timer,
            writer: None,
            has_ended: false,
        };
        if !matches!(profile.output, Output::Statistics) {
            profile.write(false)?;
            let producer = Arc::clone(&profile.producer);
            let writer = Writer::spawn(move || producer.sink.flush(false));
            profile.writer = Some(writer.map_err(|cause| Error::io("start a thread", cause))?);
        }
        Ok(profile)
    }

    /// Waits for the device's work, and writes everything that has been recorded.
    ///
    /// A profile also writes by itself, every 100 ms.
    pub fn flush(&self) -> Result<()> {
        // A lost device is in the recording, which is still worth having.
        let _ = self.device.wait_idle();
        self.write(false)
    }

    /// Returns the times of the dispatches that have ended so far, sorted by descending total.
    pub fn statistics(&self) -> Vec<KernelStatistics> {
        self.device.core().scheduler.poll();
        self.timer.statistics()
    }

    /// Waits for the device's work, and ends the profile.
    pub fn finish(mut self) -> Result<Profiled> {
        self.close()?;
        let recording = match &self.output {
            Output::Folder(folder) => Some(Recording::open(folder)?),
            Output::Memory => Some(Recording::from_stream(self.producer.sink.take_bytes())?),
            Output::Statistics => None,
        };
        Ok(Profiled { statistics: self.statistics(), recording })
    }

    fn close(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.has_ended, true) {
            return Ok(());
        }
        let core = self.device.core();
        core.source.heap.set_recording(None);
        self.device.observers().end_profile();
        let _ = self.device.wait_idle();
        self.timer.native.end();
        if let Some(writer) = self.writer.take() {
            writer.join();
        }
        self.write(true)
    }

    fn write(&self, close: bool) -> Result<()> {
        self.producer.sink.flush(close);
        match self.producer.sink.fault() {
            Some(reason) => Err(error!(Io, "the profile has stopped recording: {reason}")),
            None => Ok(()),
        }
    }
}

impl Drop for Profile {
    fn drop(&mut self) {
        // Only `finish` can report a failure. The recording notes it too.
        let _ = self.close();
    }
}

impl fmt::Debug for Profile {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Profile").field(&self.device).field(&self.output).finish()
    }
}

/// Creates a recording's folder. An existing folder must be a recording or be empty.
fn prepare(folder: &std::path::Path) -> Result<()> {
    let failed = |cause: io::Error| Error::io(format_args!("record into {folder:?}"), cause);
    fs::create_dir_all(folder).map_err(failed)?;
    let is_empty = fs::read_dir(folder).map_err(failed)?.next().is_none();
    ensure!(
        is_empty || Recording::open(folder).is_ok(),
        InvalidArgument,
        "{folder:?} holds something other than a recording; name a new folder"
    );
    Ok(())
}
