//! A kernel's work and the peaks that concern it, for the rates of `gpulap bench`.

use gpulap::Result;
use gpulap_bench::unstable::Replay;

use super::profile::Profile;
use super::with_analysis;
use crate::peaks::{Peaks, Rate};

/// The work of one dispatch. Whatever cannot be counted or measured is `None`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Work {
    /// The distinct bytes that it reads, plus those that it writes.
    pub bytes: Option<f64>,
    /// Its floating-point operations, if it has any.
    pub flops: Option<f64>,
    /// The bytes that the device reads and writes per second in a copy.
    pub copy_bytes_per_second: Option<f64>,
    /// The time that its floating-point operations need at the device's peaks.
    pub flops_floor_ns: Option<f64>,
}

impl Work {
    /// Counts the work of a SPIR-V kernel. That of any other is unknown.
    pub fn of(replay: &mut Replay<'_>) -> Result<Self> {
        let counted = with_analysis(replay, |replay, analysis| {
            let profile = Profile::counted(replay, analysis)?;
            Ok(profile.map(|profile| (profile.demand(), profile.all_totals().flops.exact())))
        })?;
        let Ok((demand, flops)) = counted else { return Ok(Self::default()) };
        let mut peaks = Peaks::of(replay.device());
        let bytes = demand.bytes.filter(|&bytes| bytes > 0);
        let flops = flops.filter(|&flops| flops > 0);
        let floats = demand
            .operations
            .iter()
            .filter(|(operation, _)| operation.is_flop() && flops.is_some());
        let floors = floats.filter_map(|(&operation, &count)| {
            Some(count as f64 * 1e9 / peaks.get(Rate::Arithmetic(operation))?)
        });
        Ok(Self {
            bytes: bytes.map(|bytes| bytes as f64),
            flops: flops.map(|flops| flops as f64),
            flops_floor_ns: floors.reduce(f64::max),
            copy_bytes_per_second: bytes.and_then(|_| peaks.get(Rate::Copy)),
        })
    }
}
