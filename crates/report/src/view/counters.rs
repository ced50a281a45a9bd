//! What a kernel's hardware counters say.

use gpulap_trace::metrics::{COMPUTE_THROUGHPUT, MEMORY_THROUGHPUT};
use serde_json::Value;

use super::kernel_facts::number;

/// Below this share of both peaks, neither is the limit. NVIDIA's own rule uses the same figure.
const BUSY_PERCENT: f64 = 60.0;

pub(super) struct Counters {
    pub(super) all: Vec<(String, Value)>,
    pub(super) memory_percent: Option<f64>,
    pub(super) compute_percent: Option<f64>,
}

impl Counters {
    pub(super) fn of(means: &[(String, f64)]) -> Self {
        let find = |wanted| means.iter().find(|(name, _)| name == wanted).map(|&(_, mean)| mean);
        Self {
            all: means.iter().map(|(name, mean)| (name.clone(), number(*mean))).collect(),
            memory_percent: find(MEMORY_THROUGHPUT),
            compute_percent: find(COMPUTE_THROUGHPUT),
        }
    }

    pub(super) fn limiter(&self) -> Option<&'static str> {
        Some(match (self.memory_percent?, self.compute_percent?) {
            (memory, compute) if memory.max(compute) < BUSY_PERCENT => "latency",
            (memory, compute) if memory >= compute => "memory",
            _ => "compute",
        })
    }
}
