//! Counts dispatches, and the readings that timing them took.

use std::collections::BTreeMap;

use gpulap_trace::read::{Action, Recording, Work};
use gpulap_trace::record::{Clock, Overhead, Untimed};

use super::Methods;

#[derive(Default)]
pub(super) struct Counts {
    pub(super) dispatches: u64,
    pub(super) untimed: BTreeMap<Untimed, u64>,
    /// The most times that a dispatch was repeated.
    pub(super) batch: u32,
    pub(super) methods: Methods,
    pub(super) kernel_ns: u64,
    pub(super) transfer_ns: u64,
    /// What measuring added on the devices whose overhead is known.
    pub(super) overhead_ns: Option<f64>,
    /// How much of the time between timestamps a barrier and an empty dispatch would take.
    pub(super) barriers_in_kernels_ns: u64,
}

/// What the probe did on the device for one batch.
#[derive(Default)]
struct Readings {
    shader: u32,
    timestamps: u32,
}

impl Counts {
    pub(super) fn add(&mut self, recording: &Recording, work: &Work) {
        let overhead = recording.devices[recording.queues[work.queue].device].overhead.as_ref();
        let barrier_ns = overhead.map_or(0, |overhead| overhead.barrier_ns as u64);
        let mut readings = Readings { timestamps: 2 * u32::from(work.span.is_some()), shader: 0 };
        let mut last_timestamp_ns = None;
        for execution in &work.executions {
            let is_dispatch = matches!(execution.action, Action::Dispatch(_));
            self.dispatches += u64::from(is_dispatch);
            self.batch = self.batch.max(execution.repeats);
            let interval = match execution.time {
                Ok(interval) => interval,
                Err(reason) if is_dispatch => {
                    *self.untimed.entry(reason).or_default() += 1;
                    continue;
                }
                Err(_) => continue,
            };
            let flags = execution.flags;
            let duration_ns = interval.duration_ns();
            if is_dispatch {
                self.methods.insert(Methods::of(flags));
                self.kernel_ns = self.kernel_ns.saturating_add(duration_ns);
            } else {
                self.transfer_ns = self.transfer_ns.saturating_add(duration_ns);
            }
            if flags.clock != Ok(Clock::Timestamp) {
                readings.shader += u32::from(flags.clock == Ok(Clock::Shader));
                continue;
            }
            let shares_start =
                last_timestamp_ns.replace(interval.end_ns) == Some(interval.start_ns);
            readings.timestamps += if shares_start { 1 } else { 2 };
            if is_dispatch && shares_start && flags.after_barrier {
                let inside_ns = barrier_ns.min(duration_ns);
                self.barriers_in_kernels_ns = self.barriers_in_kernels_ns.saturating_add(inside_ns);
            }
        }
        if let Some(overhead) = overhead {
            *self.overhead_ns.get_or_insert(0.0) += readings.cost_ns(overhead, work);
        }
    }
}

impl Readings {
    fn cost_ns(&self, overhead: &Overhead, work: &Work) -> f64 {
        let resolves = u32::from(self.shader > 0 && !work.continued);
        // A cost that is lost in noise can be measured as negative.
        f64::from(self.shader) * overhead.shader_ns.max(0.0)
            + f64::from(self.timestamps) * overhead.timestamp_ns.max(0.0)
            + f64::from(resolves) * overhead.harvest_ns.max(0.0)
    }
}
