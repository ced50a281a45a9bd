//! A kernel's floor: the time that the work which it cannot do without needs at the device's peaks.

use std::collections::BTreeMap;

use gpulap::Device;
use gpulap_bench::Mode;
use gpulap_spirv::analysis::Operation;

use crate::peaks::{Peaks, Rate, name};
use crate::{Bound, Explanation, Limit};

/// Even a plain copy is about a tenth slower than the peak, which is that of reading alone.
const AT_FLOOR: f64 = 1.2;

/// A resource that is busy for this share of the time limits the kernel.
const LIMITING_SHARE: f64 = 0.6;

/// The work that a kernel cannot do without. Where a count is incomplete, this is the known part.
#[derive(Clone, Debug, Default)]
pub(crate) struct Demand {
    /// The distinct bytes that it reads, plus those that it writes.
    pub bytes: Option<u64>,
    pub operations: BTreeMap<Operation, u64>,
}

impl Demand {
    /// Each amount, with the rate that applies to it.
    pub fn rates(&self, device: &Device, mode: Mode) -> impl Iterator<Item = (Rate, u64)> {
        let memory =
            |bytes| if mode == Mode::Batch { Rate::warm(device, bytes) } else { Rate::Memory };
        let bytes = self.bytes.map(|bytes| (memory(bytes), bytes));
        let operations = self.operations.iter().filter(|(_, count)| **count > 0);
        bytes
            .into_iter()
            .chain(operations.map(|(&operation, &count)| (Rate::Arithmetic(operation), count)))
    }
}

/// Sets the limits, the floor and the bound. `given` are limits that need no measured peak.
pub(crate) fn fill_in(
    explanation: &mut Explanation,
    device: &Device,
    mode: Mode,
    demand: &Demand,
    given: &[Limit],
) {
    let mut peaks = Peaks::of(device);
    loop {
        let mut limits = Vec::new();
        for (rate, amount) in demand.rates(device, mode) {
            limits.extend(
                peaks
                    .get(rate)
                    .map(|peak| (Some(rate), limit(explanation, &mut peaks, rate, amount, peak))),
            );
        }
        limits.extend(given.iter().map(|limit| (None, limit.clone())));
        limits.sort_by(|(_, a), (_, b)| b.floor_ns.total_cmp(&a.floor_ns));
        let is_flop = |rate: &Option<Rate>| {
            matches!(rate, Some(Rate::Arithmetic(it)) if it.is_flop()) || rate.is_none()
        };
        let flops = limits.iter().find(|(rate, limit)| is_flop(rate) && limit.amount > 0);
        explanation.peak.flops_per_second = flops
            .map(|(_, limit)| limit.peak_per_second)
            .or_else(|| peaks.get(Rate::Arithmetic(Operation::F32)));
        let memory = limits.iter().find(|(_, limit)| limit.is_memory());
        explanation.peak.bytes_per_second =
            memory.map(|(_, limit)| limit.peak_per_second).or_else(|| peaks.get(Rate::Memory));

        let limiting = limits.first().and_then(|(rate, _)| *rate);
        explanation.limits = limits.into_iter().map(|(_, limit)| limit).collect();
        conclude(explanation);
        if !explanation.at_floor || !limiting.is_some_and(|rate| peaks.confirm(rate)) {
            return;
        }
    }
}

fn limit(
    explanation: &Explanation,
    peaks: &mut Peaks<'_>,
    rate: Rate,
    amount: u64,
    peak: f64,
) -> Limit {
    let resource = match rate {
        Rate::Arithmetic(operation) => name(operation),
        // The assumed cache is larger than most real ones.
        Rate::Cache(_) if peaks.get(Rate::Memory).is_some_and(|memory| peak > 1.15 * memory) => {
            "cache"
        }
        _ => "memory",
    };
    let floor_ns = amount as f64 * 1e9 / peak;
    Limit {
        resource,
        amount,
        peak_per_second: peak,
        floor_ns,
        share: floor_ns / explanation.time_ns,
    }
}

fn conclude(explanation: &mut Explanation) {
    let Explanation { time_ns, launch_ns, .. } = *explanation;
    // A compiler may remove arithmetic that was counted, and a cache may save traffic.
    let floor_ns = explanation.limits.first().map(|limit| limit.floor_ns.min(time_ns));
    explanation.floor_ns = floor_ns;
    explanation.at_floor = time_ns <= AT_FLOOR * explanation.best_ns();
    let limiting = explanation
        .limits
        .first()
        .filter(|limit| limit.floor_ns >= LIMITING_SHARE * (time_ns - launch_ns));
    explanation.bound = match limiting {
        _ if 2.0 * launch_ns >= time_ns => Some(Bound::Launch),
        Some(limit) if limit.is_memory() => Some(Bound::Memory),
        Some(_) => Some(Bound::Compute),
        // A kernel whose bytes are unknown may be using all the bandwidth.
        None => explanation.limits.iter().any(Limit::is_memory).then_some(Bound::Latency),
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The bound, the floor, and whether a kernel is at it, with a launch of 2 µs.
    fn concluded(
        time_ns: f64,
        resource: &'static str,
        floor_ns: f64,
    ) -> (Option<Bound>, Option<f64>, bool) {
        let limit = Limit { resource, amount: 1, peak_per_second: 1.0, floor_ns, share: 0.0 };
        let mut explanation =
            Explanation { time_ns, launch_ns: 2e3, limits: vec![limit], ..Default::default() };
        conclude(&mut explanation);
        (explanation.bound, explanation.floor_ns, explanation.at_floor)
    }

    #[test]
    fn the_bound_is_what_takes_most_of_the_time() {
        assert_eq!(concluded(13e3, "memory", 10e3), (Some(Bound::Memory), Some(10e3), true));
        assert_eq!(concluded(16e3, "f32", 10e3), (Some(Bound::Compute), Some(10e3), false));
        assert_eq!(concluded(40e3, "cache", 10e3), (Some(Bound::Latency), Some(10e3), false));
        assert_eq!(concluded(40e3, "f32", 10e3), (None, Some(10e3), false));
        assert_eq!(concluded(2.2e3, "memory", 10.0), (Some(Bound::Launch), Some(10.0), true));
    }

    #[test]
    fn the_floor_is_never_above_the_time() {
        assert_eq!(concluded(8e3, "f32", 10e3), (Some(Bound::Compute), Some(8e3), true));
    }
}
