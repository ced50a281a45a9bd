//! Hardware counters, through the range profiler of CUPTI 12.6 and later.

use std::ffi::{CStr, CString, c_char};
use std::{iter, ptr, slice};

use super::Cupti;
use crate::driver::Handle;
use crate::{Error, Result, text};

const AUTO_RANGE: u32 = 1;
const KERNEL_REPLAY: u32 = 2;
const USER_REPLAY: u32 = 3;

/// `CUPTI_CACHE_CONTROL_MODE_ALL`, and the first version that has it.
const RESET_CACHES: u32 = 1;
const CACHE_CONTROL_VERSION: u32 = 130_400;

/// Metrics that the GB20x chips of the RTX 50 series have under other names.
const RENAMED: [(&str, &str); 2] = [
    ("dram__bytes_read.", "dram__bytes_op_read."),
    ("dram__bytes_write.", "dram__bytes_op_write."),
];

/// Each kind of metric, with a suffix that turns a base metric of that kind into one number.
const KINDS: [(&str, &str); 3] = [
    ("counter", ".sum"),
    ("ratio", ".ratio"),
    ("throughput", ".avg.pct_of_peak_sustained_elapsed"),
];

/// A metric that a chip has.
#[derive(Clone, Debug)]
pub struct Metric {
    /// The name with a suffix, ready to be passed to `--counters`.
    pub name: String,
    /// `counter`, `ratio` or `throughput`.
    pub kind: &'static str,
    /// NVIDIA's description.
    pub description: String,
}

/// Knows the metrics of one chip.
pub struct Chip<'a> {
    cupti: &'a Cupti,
    object: Handle,
    /// CUPTI keeps a pointer to this.
    _available: Vec<u8>,
}

impl<'a> Chip<'a> {
    /// The chip of the device with this ordinal. With a context, it offers only the metrics that
    /// can be read there.
    pub fn of(cupti: &'a Cupti, ordinal: usize, context: Option<Handle>) -> Result<Self> {
        call!(cupti, cuptiProfilerInitialize {})?;
        let chip = call!(cupti, cuptiDeviceGetChipName { device: usize = ordinal, name: *const c_char = ptr::null() })?;
        let availability = |context, bytes, image| {
            let asked = call!(cupti, cuptiProfilerGetCounterAvailability {
                context: Handle = context, image_bytes: usize = bytes, image: *mut u8 = image,
            });
            asked.map(|asked| asked.image_bytes)
        };
        let mut available = Vec::new();
        if let Some(context) = context {
            available.resize(availability(context, 0, ptr::null_mut())?, 0);
            availability(context, available.len(), available.as_mut_ptr())?;
        }
        let host = call!(cupti, cuptiProfilerHostInitialize {
            profiler: u32 = 0,
            chip: *const c_char = chip.name,
            available: *const u8 = context.map_or(ptr::null(), |_| available.as_ptr()),
            object: Handle = Handle(0),
        })?;
        Ok(Self { cupti, object: host.object, _available: available })
    }

    /// Lists all of the chip's metrics.
    pub fn metrics(&self) -> Result<Vec<Metric>> {
        let mut metrics = Vec::new();
        for (number, (kind, suffix)) in (0..).zip(KINDS) {
            let listed = call!(self.cupti, cuptiProfilerHostGetBaseMetrics {
                object: Handle = self.object, kind: u32 = number,
                names: *const *const c_char = ptr::dangling(), count: usize = 0,
            })?;
            // SAFETY: CUPTI keeps the list and its strings while the object lives.
            for &name in unsafe { slice::from_raw_parts(listed.names, listed.count) } {
                // SAFETY: as above.
                let name = unsafe { CStr::from_ptr(name) };
                let description = self.description(name).unwrap_or_default();
                let name = name.to_string_lossy().into_owned();
                metrics.push(Metric { name: name + suffix, kind, description });
            }
        }
        Ok(metrics)
    }

    /// Describes a metric, or fails if the chip does not have it.
    fn description(&self, name: &CStr) -> Result<String> {
        let properties = call!(self.cupti, cuptiProfilerHostGetMetricProperties {
            object: Handle = self.object, name: *const c_char = name.as_ptr(),
            texts: [*const c_char; 3] = [ptr::null(); 3], kind: u32 = 0,
        })?;
        // SAFETY: CUPTI keeps the string while the object lives.
        Ok(unsafe { text(properties.texts[0]) })
    }

    /// The chip's own name for a metric, if it has it. CUPTI crashes on a name without a suffix.
    fn name_of(&self, metric: &str) -> Option<CString> {
        let renamed =
            |(usual, own): &(&str, &str)| Some(format!("{own}{}", metric.strip_prefix(usual)?));
        let names = iter::once(metric.to_owned()).chain(RENAMED.iter().filter_map(renamed));
        let names = names.filter(|name| name.contains('.'));
        names.filter_map(|name| CString::new(name).ok()).find(|name| self.description(name).is_ok())
    }

    /// Builds the configuration for metrics that the chip has; after refusing one, CUPTI refuses
    /// every other. They are added in one call, since those of different calls never share a pass.
    fn configuration(&self, names: &[CString]) -> Result<Vec<u8>> {
        let names = pointers(names);
        call!(self.cupti, cuptiProfilerHostConfigAddMetrics {
            object: Handle = self.object, names: *const *const c_char = names.as_ptr(), count: usize = names.len(),
        })?;
        let size = call!(
            self.cupti,
            cuptiProfilerHostGetConfigImageSize {
                object: Handle = self.object,
                image_bytes: usize = 0
            }
        )?;
        let mut image = vec![0; size.image_bytes];
        call!(self.cupti, cuptiProfilerHostGetConfigImage {
            object: Handle = self.object, image_bytes: usize = image.len(), image: *mut u8 = image.as_mut_ptr(),
        })?;
        Ok(image)
    }
}

impl Drop for Chip<'_> {
    fn drop(&mut self) {
        let _ = call!(self.cupti, cuptiProfilerHostDeinitialize { object: Handle = self.object });
    }
}

/// What a [`Reader`]'s kernel finds in the L2 cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cache {
    /// Nothing: CUPTI empties it before each pass, as Nsight Compute does.
    Emptied,
    /// What was there before the launch, since the kernel runs only once.
    AsFound,
    /// What its earlier passes left.
    Warm,
}

/// Reads metrics around one launch at a time, in one context. CUPTI repeats the kernel as often as
/// that takes, and restores memory in between.
pub struct Reader<'a> {
    chip: Chip<'a>,
    metrics: Vec<String>,
    /// The chip's name for each of the metrics.
    names: Vec<CString>,
    configuration: Vec<u8>,
    cache: Cache,
    data: Vec<u8>,
    /// The range profiler exists only between a start and its stop, because it slows every launch
    /// in the context.
    profiler: Option<Handle>,
}

impl<'a> Reader<'a> {
    /// Creates a reader for those of the metrics that the chip has, or `None` if it has none.
    pub fn new(chip: Chip<'a>, wanted: &[&str]) -> Result<Option<Self>> {
        let known =
            wanted.iter().filter_map(|&metric| Some((metric.to_owned(), chip.name_of(metric)?)));
        let (metrics, names): (Vec<_>, Vec<_>) = known.unzip();
        if metrics.is_empty() {
            return Ok(None);
        }
        let mut configuration = chip.configuration(&names)?;
        let counted = call!(chip.cupti, cuptiProfilerHostGetNumOfPasses {
            image_bytes: usize = configuration.len(), image: *mut u8 = configuration.as_mut_ptr(),
            passes: usize = 0,
        });
        let cache = if chip.cupti.version()? >= CACHE_CONTROL_VERSION {
            Cache::Emptied
        } else if counted.is_ok_and(|counted| counted.passes == 1) {
            Cache::AsFound
        } else {
            Cache::Warm
        };
        Ok(Some(Self {
            chip,
            metrics,
            names,
            configuration,
            cache,
            data: Vec::new(),
            profiler: None,
        }))
    }

    /// The metrics as they were asked for, in the order of their values.
    pub fn metrics(&self) -> &[String] {
        &self.metrics
    }

    /// What its kernels find in the L2 cache.
    pub fn cache(&self) -> Cache {
        self.cache
    }

    /// Call this just before a launch in `context`, which must be current.
    pub fn start(&mut self, context: Handle) -> Result<()> {
        let cupti = self.chip.cupti;
        let object = if self.cache == Cache::Emptied {
            call!(
                cupti,
                cuptiRangeProfilerEnable {
                    context: Handle = context,
                    object: Handle = Handle(0),
                    cache_control: u32 = RESET_CACHES,
                }
            )?
            .object
        } else {
            call!(
                cupti,
                cuptiRangeProfilerEnable { context: Handle = context, object: Handle = Handle(0) }
            )?
            .object
        };
        self.profiler = Some(object);
        self.configure(object).inspect_err(|_| self.disable())
    }

    fn configure(&mut self, object: Handle) -> Result<()> {
        let cupti = self.chip.cupti;
        let names = pointers(&self.names);
        let size = call!(cupti, cuptiRangeProfilerGetCounterDataSize {
            object: Handle = object, names: *const *const c_char = names.as_ptr(), count: usize = names.len(),
            ranges: usize = 1, nodes: u32 = 1, data_bytes: usize = 0,
        })?;
        self.data.resize(size.data_bytes, 0);
        let data_bytes = self.data.len();
        let data = self.data.as_mut_ptr();
        call!(cupti, cuptiRangeProfilerCounterDataImageInitialize {
            object: Handle = object, data_bytes: usize = data_bytes, data: *mut u8 = data,
        })?;
        // To replay a kernel CUPTI first saves memory, which would pass through the cache.
        let replay = if self.cache == Cache::AsFound { USER_REPLAY } else { KERNEL_REPLAY };
        call!(cupti, cuptiRangeProfilerSetConfig {
            object: Handle = object,
            configuration_bytes: usize = self.configuration.len(), configuration: *const u8 = self.configuration.as_ptr(),
            data_bytes: usize = data_bytes, data: *mut u8 = data,
            range: u32 = AUTO_RANGE, replay: u32 = replay, ranges_in_pass: usize = 1,
            nesting_levels: u16 = 1, least_level: u16 = 1, pass: usize = 0, target_level: u16 = 1,
        })?;
        call!(cupti, cuptiRangeProfilerStart { object: Handle = object }).map(drop)
    }

    /// Call this just after that launch. Returns the values of [`Self::metrics`].
    pub fn stop(&mut self) -> Result<Vec<f64>> {
        let values = self.evaluate();
        self.disable();
        values
    }

    fn evaluate(&self) -> Result<Vec<f64>> {
        let cupti = self.chip.cupti;
        let object = self.profiler.unwrap_or_default();
        call!(
            cupti,
            cuptiRangeProfilerStop {
                object: Handle = object,
                pass: usize = 0,
                level: usize = 0,
                is_done: u8 = 0
            }
        )?;
        call!(cupti, cuptiRangeProfilerDecodeData { object: Handle = object, dropped: usize = 0 })?;
        let names = pointers(&self.names);
        let mut values = vec![0.0; self.names.len()];
        call!(cupti, cuptiProfilerHostEvaluateToGpuValues {
            object: Handle = self.chip.object, data: *const u8 = self.data.as_ptr(), data_bytes: usize = self.data.len(),
            range: usize = 0, names: *const *const c_char = names.as_ptr(), count: usize = names.len(),
            values: *mut f64 = values.as_mut_ptr(),
        })?;
        Ok(values)
    }

    fn disable(&mut self) {
        if let Some(object) = self.profiler.take() {
            let _ = call!(self.chip.cupti, cuptiRangeProfilerDisable { object: Handle = object });
        }
    }
}

fn pointers(names: &[CString]) -> Vec<*const c_char> {
    names.iter().map(|name| name.as_ptr()).collect()
}

/// What to do about a failure to read counters.
pub fn remedy(error: &Error) -> &'static str {
    match error.code {
        None => "They need the CUPTI of CUDA 12.6 or later",
        Some(35 | 40) => {
            "They need root, CAP_PERFMON or CAP_SYS_ADMIN, or the nvidia module's option \
             NVreg_RestrictProfilingToAdminUsers=0"
        }
        Some(26) => "Another profiler has them, such as DCGM; pause it",
        Some(super::MULTIPLE_SUBSCRIBERS) => "Another profiler is in the program; run without it",
        Some(_) => "Check that Nsight Compute can read them on this GPU",
    }
}
