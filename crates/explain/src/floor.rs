//! A kernel's floor: the time that the work which it cannot do without needs at the device's peaks.

use std::collections::BTreeMap;

use gpulap::Device;
use gpulap_bench::Mode;
use gpulap_spirv::analysis::Operation;

use crate::peaks::{Peaks, Rate, name};
use crate::summary::figure;
use crate::{Bound, Explanation, Limit};

/// Even a plain copy is about a tenth slower than the peak, which is that of reading alone.
const AT_FLOOR: f64 = 1.2;

/// A kernel that reaches more than this share of a peak has beaten it by more than noise can.
const BEATEN: f64 = 1.15;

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

        let mut beaten = limits.iter().filter(|(_, limit)| limit.beaten);
        if beaten.any(|(rate, _)| rate.is_some_and(|rate| peaks.measure_again(rate))) {
            continue;
        }
        let limiting = limits.iter().find(|(_, limit)| !limit.beaten).and_then(|(rate, _)| *rate);
        explanation.limits = limits.into_iter().map(|(_, limit)| limit).collect();
        conclude(explanation);
        if !explanation.at_floor || !limiting.is_some_and(|rate| peaks.confirm(rate)) {
            break;
        }
    }
    let beaten = explanation.limits.iter().filter(|limit| limit.beaten);
    explanation.notes.extend(beaten.map(beaten_in_words));
}

fn beaten_in_words(limit: &Limit) -> String {
    let cause = if limit.is_memory() {
        "A cache serves some of its bytes, or the compiler has removed accesses"
    } else {
        "The compiler has probably removed arithmetic"
    };
    format!(
        "The kernel reaches {} times the {} peak, which was measured again, so that limit is not a \
         floor. {cause} that the code states.",
        figure(limit.share),
        limit.resource.replace('_', " ")
    )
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
    Limit::new(resource, amount, peak, explanation.time_ns)
}

impl Limit {
    /// The limit for a kernel that takes `time_ns`.
    pub(crate) fn new(resource: &'static str, amount: u64, peak: f64, time_ns: f64) -> Self {
        let floor_ns = amount as f64 * 1e9 / peak;
        let share = floor_ns / time_ns;
        Self { resource, amount, peak_per_second: peak, floor_ns, share, beaten: share > BEATEN }
    }
}

fn conclude(explanation: &mut Explanation) {
    let Explanation { time_ns, launch_ns, .. } = *explanation;
    let longest = explanation.limits.iter().find(|limit| !limit.beaten);
    // Noise may put a kernel slightly above a peak.
    explanation.floor_ns = longest.map(|limit| limit.floor_ns.min(time_ns));
    // Work that has gone from one limit may have taken some of the others' with it.
    let is_in_doubt = explanation.limits.iter().any(|limit| limit.beaten);
    let best_ns = if is_in_doubt { launch_ns } else { explanation.best_ns() };
    explanation.at_floor = time_ns <= AT_FLOOR * best_ns;
    let limiting = longest.filter(|limit| limit.floor_ns >= LIMITING_SHARE * (time_ns - launch_ns));
    explanation.bound = match limiting {
        _ if 2.0 * launch_ns >= time_ns => Some(Bound::Launch),
        _ if is_in_doubt => None,
        Some(limit) if limit.is_memory() => Some(Bound::Memory),
        Some(_) => Some(Bound::Compute),
        // A kernel whose bytes are unknown may be using all the bandwidth.
        None => explanation.limits.iter().any(Limit::is_memory).then_some(Bound::Latency),
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The bound, the floor, and whether a kernel is at it, with a launch of 2 µs. `floors` are the
    /// resources with their times, the longest first.
    fn concluded(
        time_ns: f64,
        floors: &[(&'static str, f64)],
    ) -> (Option<Bound>, Option<f64>, bool) {
        let limit =
            |&(resource, floor_ns): &(_, f64)| Limit::new(resource, floor_ns as u64, 1e9, time_ns);
        let limits = floors.iter().map(limit).collect();
        let mut explanation = Explanation { time_ns, launch_ns: 2e3, limits, ..Default::default() };
        conclude(&mut explanation);
        (explanation.bound, explanation.floor_ns, explanation.at_floor)
    }

    #[test]
    fn the_bound_is_what_takes_most_of_the_time() {
        assert_eq!(concluded(13e3, &[("memory", 10e3)]), (Some(Bound::Memory), Some(10e3), true));
        assert_eq!(concluded(16e3, &[("f32", 10e3)]), (Some(Bound::Compute), Some(10e3), false));
        assert_eq!(concluded(40e3, &[("cache", 10e3)]), (Some(Bound::Latency), Some(10e3), false));
        assert_eq!(concluded(40e3, &[("f32", 10e3)]), (None, Some(10e3), false));
        assert_eq!(concluded(2.2e3, &[("memory", 10.0)]), (Some(Bound::Launch), Some(10.0), true));
    }

    #[test]
    fn the_floor_is_never_above_the_time() {
        assert_eq!(concluded(9e3, &[("f32", 10e3)]), (Some(Bound::Compute), Some(9e3), true));
    }

    #[test]
    fn a_limit_that_is_clearly_beaten_is_no_floor() {
        assert_eq!(concluded(8e3, &[("f32", 10e3)]), (None, None, false));
        assert_eq!(concluded(8e3, &[("f32", 10e3), ("memory", 1e3)]), (None, Some(1e3), false));
        assert_eq!(concluded(8e3, &[("memory", 10e3), ("f32", 6e3)]), (None, Some(6e3), false));
    }
}
