//! A device's peak rates. Each is measured when it is first needed, and then kept on disk.

mod kernels;

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use gpulap::{Device, DeviceKind};
use gpulap_bench::unstable::{assumed_cache_bytes, copy_bandwidth};
use gpulap_spirv::analysis::Operation;
use tempfile::NamedTempFile;

/// This changes with the kernels that measure, so that older figures are not used.
const METHOD: u32 = 2;

/// Smaller data would stay in each multiprocessor's own cache, which does not outlast a dispatch.
const MIN_CACHED_BYTES: u64 = 4 << 20;

/// A peak that is measured again replaces the old one only if it is this much higher.
const NOTABLY_HIGHER: f64 = 1.1;

/// A rate that can be measured.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rate {
    /// Reading data that is too large for the cache.
    Memory,
    /// Reading this many bytes over and over. It is a power of two.
    Cache(u64),
    /// Copying, with the bytes that are read and written both counted.
    Copy,
    Arithmetic(Operation),
}

impl Rate {
    /// The rate for reading data of this size that was read just before.
    pub fn warm(device: &Device, bytes: u64) -> Self {
        // Rounding down can only make the peak higher, and so the floor lower.
        let size = 1 << bytes.max(MIN_CACHED_BYTES).ilog2();
        if size <= assumed_cache_bytes(device.capabilities().kind) {
            Self::Cache(size)
        } else {
            Self::Memory
        }
    }

    fn key(self) -> String {
        match self {
            Self::Memory => "memory".into(),
            Self::Cache(bytes) => format!("cache of {bytes} bytes"),
            Self::Copy => "copy".into(),
            Self::Arithmetic(operation) => name(operation).into(),
        }
    }
}

/// What the report calls a kind of arithmetic.
pub(crate) fn name(operation: Operation) -> &'static str {
    match operation {
        Operation::F16 => "f16",
        Operation::F32 => "f32",
        Operation::F64 => "f64",
        Operation::Transcendental => "transcendental",
        Operation::Integer => "integer",
        Operation::IntegerDivision => "integer_division",
        Operation::IntegerDot => "integer_dot",
        Operation::Conversion => "conversion",
        Operation::MatrixF16 => "matrix_f16",
        Operation::MatrixFloat => "matrix_float",
        Operation::MatrixInteger => "matrix_integer",
    }
}

pub(crate) struct Peaks<'a> {
    device: &'a Device,
    file: Option<PathBuf>,
    known: BTreeMap<String, f64>,
    /// The rates that this process has measured, and those of them that a kernel had beaten.
    fresh: Vec<Rate>,
    doubted: Vec<Rate>,
}

impl<'a> Peaks<'a> {
    /// Reads the peaks that are kept for this device and driver. A damaged file counts as none.
    pub fn of(device: &'a Device) -> Self {
        let capabilities = device.capabilities();
        let api = capabilities.uri.split(':').next().unwrap_or_default();
        let driver: String =
            capabilities.driver.chars().filter(char::is_ascii_alphanumeric).take(100).collect();
        let name = format!("{api}-{}-{driver}-{METHOD}.json", capabilities.uuid);
        let file = gpulap_os::cache_folder().map(|folder| folder.join("gpulap/peaks").join(name));
        let text = file.as_ref().and_then(|file| fs::read(file).ok()).unwrap_or_default();
        let mut known: BTreeMap<String, f64> = serde_json::from_slice(&text).unwrap_or_default();
        known.retain(|_, rate| *rate > 0.0);
        Self { device, file, known, fresh: Vec::new(), doubted: Vec::new() }
    }

    /// The peak per second, unless there is no way to measure it on this device.
    pub fn get(&mut self, rate: Rate) -> Option<f64> {
        if !self.known.contains_key(&rate.key()) {
            self.measure(rate);
        }
        self.known.get(&rate.key()).copied()
    }

    /// Measures a peak that came from disk again, and returns whether it has risen. One that was
    /// taken while the GPU was busy would otherwise make slow kernels look perfect for ever.
    pub fn confirm(&mut self, rate: Rate) -> bool {
        let is_steady = self.device.capabilities().kind != DeviceKind::Software;
        is_steady && !self.fresh.contains(&rate) && self.measure(rate)
    }

    /// Measures a peak that a kernel has beaten, once at most, and returns whether it has risen.
    pub fn measure_again(&mut self, rate: Rate) -> bool {
        if self.doubted.contains(&rate) {
            return false;
        }
        self.doubted.push(rate);
        self.measure(rate)
    }

    /// Returns whether the known peak has changed.
    fn measure(&mut self, rate: Rate) -> bool {
        self.fresh.push(rate);
        let device = self.device;
        let measured = match rate {
            Rate::Memory => kernels::read(device, None).ok(),
            Rate::Cache(bytes) => kernels::read(device, Some(bytes)).ok(),
            Rate::Copy => copy_bandwidth(device).ok(),
            Rate::Arithmetic(operation) => kernels::compute(device, operation),
        };
        let old = self.known.get(&rate.key()).copied().unwrap_or(0.0);
        let Some(measured) = measured.filter(|it| it.is_finite() && *it > NOTABLY_HIGHER * old)
        else {
            return false;
        };
        self.known.insert(rate.key(), measured.round());
        // Without a cache, peaks are only measured more often.
        let _ = self.save();
        true
    }

    fn save(&self) -> Option<()> {
        let file = self.file.as_ref()?;
        let folder = file.parent()?;
        fs::create_dir_all(folder).ok()?;
        let draft = NamedTempFile::new_in(folder).ok()?;
        serde_json::to_writer_pretty(&draft, &self.known).ok()?;
        draft.persist(file).ok().map(drop)
    }
}
