//! CUPTI, NVIDIA's interface for profilers. Only what versions 12 and 13 share is used, so one
//! build serves both.

/// Calls a function whose one argument is a structure of a size, a null pointer and these fields.
/// Returns the structure. Its size is counted to the end of the last field.
macro_rules! call {
    ($cupti:expr, $function:ident { $($field:ident: $type:ty = $value:expr),* $(,)? }) => {{
        #[repr(C)]
        #[allow(dead_code)]
        struct Arguments {
            bytes: usize,
            private: $crate::Pointer,
            $($field: $type,)*
            end: (),
        }
        let bytes = std::mem::offset_of!(Arguments, end);
        let private = std::ptr::null_mut();
        let mut arguments = Arguments { bytes, private, $($field: $value,)* end: () };
        // SAFETY: each use lists the header's fields, and what they point to outlives the call.
        unsafe { $cupti.$function((&raw mut arguments).cast()) }.map(|()| arguments)
    }};
}

pub mod activity;
pub mod callback;
pub mod counters;
mod records;
pub mod sampling;

use std::ffi::c_char;
use std::ops::Range;
use std::path::{Path, PathBuf};

use crate::driver::{Driver, Handle};
use crate::search::ToolkitLibrary;
use crate::{Error, Pointer, Result, ask, text};

/// `cuptiGetVersion` of CUDA 12.0. Earlier ones have other records.
const OLDEST_VERSION: u32 = 18;

/// The versions, CUDA 12.3 to 12.9, that can give each thread its own buffer but do not by default.
const THREAD_BUFFERS_ARE_OPTIONAL: Range<u32> = 21..130_000;
/// `CUPTI_ACTIVITY_ATTR_PER_THREAD_ACTIVITY_BUFFER`.
const THREAD_BUFFERS: u32 = 9;

/// What CUPTI 12 and 13 answer when they cannot connect to the driver: `NOT_INITIALIZED`, `UNKNOWN`.
const NOT_CONNECTED: [u32; 2] = [15, 999];

const LIBRARY: ToolkitLibrary = ToolkitLibrary { name: "cupti", wheel: "cuda_cupti" };

/// Another client holds CUPTI's one subscription.
pub const MULTIPLE_SUBSCRIBERS: u32 = 39;

/// The callback with which CUPTI asks for a buffer, its size, and the most records to put there.
pub type Requested = unsafe extern "C" fn(*mut *mut u8, *mut usize, *mut usize);
/// The callback with which CUPTI returns a buffer, with its size and how much of it is filled.
pub type Completed = unsafe extern "C" fn(Handle, u32, *mut u8, usize, usize);
/// The callback with which CUPTI tells a subscriber about an event in a domain.
pub type Callback = unsafe extern "C" fn(Pointer, u32, u32, Pointer);

functions! {
    /// One copy of CUPTI. A process may have several.
    Cupti {
        cuptiGetVersion(version: *mut u32);
        cuptiGetResultString(code: u32, text: *mut *const c_char);
        cuptiGetTimestamp(timestamp: *mut u64);
        cuptiActivityRegisterTimestampCallback(clock: extern "C" fn() -> u64);
        cuptiActivityRegisterCallbacks(requested: Requested, completed: Completed);
        cuptiActivitySetAttribute(attribute: u32, bytes: *mut usize, value: *mut u8);
        cuptiActivityEnable(kind: u32);
        cuptiActivityDisable(kind: u32);
        cuptiActivityFlushAll(flags: u32);
        cuptiActivityGetNextRecord(buffer: *mut u8, bytes: usize, record: *mut *const u8);
        cuptiActivityGetNumDroppedRecords(context: Handle, stream: u32, dropped: *mut usize);
        cuptiGetCallbackName(domain: u32, id: u32, name: *mut *const c_char);
        cuptiSubscribe(subscriber: *mut Handle, callback: Callback, data: Pointer);
        cuptiSubscribe_v2(subscriber: *mut Handle, callback: Callback, data: Pointer, options: Pointer);
        cuptiUnsubscribe(subscriber: Handle);
        cuptiEnableCallback(enable: u32, subscriber: Handle, domain: u32, id: u32);
        cuptiGetGraphNodeId(node: Handle, id: *mut u64);
        cuptiProfilerInitialize(call: Pointer);
        cuptiDeviceGetChipName(call: Pointer);
        cuptiProfilerGetCounterAvailability(call: Pointer);
        cuptiProfilerHostInitialize(call: Pointer);
        cuptiProfilerHostDeinitialize(call: Pointer);
        cuptiProfilerHostGetBaseMetrics(call: Pointer);
        cuptiProfilerHostGetMetricProperties(call: Pointer);
        cuptiProfilerHostConfigAddMetrics(call: Pointer);
        cuptiProfilerHostGetConfigImageSize(call: Pointer);
        cuptiProfilerHostGetConfigImage(call: Pointer);
        cuptiProfilerHostGetNumOfPasses(call: Pointer);
        cuptiProfilerHostEvaluateToGpuValues(call: Pointer);
        cuptiRangeProfilerEnable(call: Pointer);
        cuptiRangeProfilerDisable(call: Pointer);
        cuptiRangeProfilerGetCounterDataSize(call: Pointer);
        cuptiRangeProfilerCounterDataImageInitialize(call: Pointer);
        cuptiRangeProfilerSetConfig(call: Pointer);
        cuptiRangeProfilerStart(call: Pointer);
        cuptiRangeProfilerStop(call: Pointer);
        cuptiRangeProfilerDecodeData(call: Pointer);
        cuptiPCSamplingEnable(call: Pointer);
        cuptiPCSamplingDisable(call: Pointer);
        cuptiPCSamplingGetNumStallReasons(call: Pointer);
        cuptiPCSamplingGetStallReasons(call: Pointer);
        cuptiPCSamplingSetConfigurationAttribute(call: Pointer);
        cuptiPCSamplingStart(call: Pointer);
        cuptiPCSamplingStop(call: Pointer);
        cuptiPCSamplingGetData(call: Pointer);
        cuptiGetSassToSourceCorrelation(call: Pointer);
    }
}

impl Cupti {
    /// Loads the best copy, or says why there is none and what to install.
    ///
    /// `given` is the user's choice. `loaded` are the files of the program and its libraries. Only
    /// a call that needs the driver shows whether a copy suits it, so a copy for which `connect`
    /// fails is skipped. The driver must have started, or be starting: CUPTI 13.2 crashes without
    /// one.
    pub fn find(
        driver: &Driver,
        given: Option<&Path>,
        loaded: &[PathBuf],
        connect: impl Fn(&Self) -> Result<()>,
    ) -> Result<Self, String> {
        let (major, _) = driver.version().map_err(|error| error.to_string())?;
        let mut problem = None;
        for file in LIBRARY.candidates(given, loaded, major) {
            match Self::open(&file, major, &connect) {
                Ok(cupti) => return Ok(cupti),
                // It is not worth reporting that the loader does not know a bare name.
                Err(_) if given.is_none() && !file.is_absolute() => {}
                Err(reason) => _ = problem.get_or_insert(reason),
            }
        }
        let problem = problem.unwrap_or_else(|| match given {
            Some(folder) => format!("{} holds no CUPTI for CUDA {major}", folder.display()),
            None => "CUPTI was not found".into(),
        });
        let package = if major >= 13 { "nvidia-cuda-cupti" } else { "nvidia-cuda-cupti-cu12" };
        Err(format!(
            "{problem}. Install the CUDA toolkit, or `pip install {package}` and pass its libcupti to --cupti"
        ))
    }

    fn open(
        file: &Path,
        driver_major: u32,
        connect: impl Fn(&Self) -> Result<()>,
    ) -> Result<Self, String> {
        // SAFETY: the file has CUPTI's name, or is the user's choice.
        let cupti = unsafe { Self::load(file.as_os_str()) }?;
        let unusable = |error: Error| match error.code {
            None => format!("{} is not CUPTI ({error})", file.display()),
            Some(_) => format!("{} cannot be used: {}", file.display(), explain(&error)),
        };
        let version = cupti.version().map_err(unusable)?;
        // From 13.0 on it is the release, as in 130000.
        let is_usable = version >= OLDEST_VERSION && version / 10_000 <= driver_major;
        if !is_usable {
            return Err(format!(
                "{} has version {version}, which does not suit a driver for CUDA {driver_major}",
                file.display()
            ));
        }
        connect(&cupti).map_err(unusable)?;
        Ok(cupti)
    }

    fn version(&self) -> Result<u32> {
        // SAFETY: the answer is a number.
        ask(|out| unsafe { self.cuptiGetVersion(out) })
    }

    /// Keeps threads that launch at once from contending for one buffer, where that is not the
    /// default. Call it before the buffers' callbacks are registered.
    pub fn prefer_thread_buffers(&self) {
        if self.version().is_ok_and(|version| THREAD_BUFFERS_ARE_OPTIONAL.contains(&version)) {
            // SAFETY: the attribute is one byte. A refusal costs only time.
            let _ = unsafe { self.cuptiActivitySetAttribute(THREAD_BUFFERS, &mut 1, &mut 1) };
        }
    }

    fn describe(&self, code: u32) -> Option<String> {
        let mut words = std::ptr::null();
        // SAFETY: the answer is a constant string. It is called directly, as it may fail too.
        unsafe { (self.cuptiGetResultString?(code, &mut words) == 0).then(|| text(words)) }
    }
}

/// A failure to start CUPTI, with its cause where the code tells that.
pub fn explain(error: &Error) -> String {
    match error.code {
        Some(code) if NOT_CONNECTED.contains(&code) => {
            format!("{error}, which means that this CUPTI does not suit the driver")
        }
        Some(MULTIPLE_SUBSCRIBERS) => {
            format!("{error}, which means that another profiler is attached")
        }
        _ => error.to_string(),
    }
}
