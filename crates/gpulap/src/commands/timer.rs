//! Accumulates each kernel's dispatch times.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;

use super::List;
use crate::drivers::NativeProfiler;
use crate::recording::KernelStatistics;

/// Times dispatches, for one profile or for hooks.
pub(crate) struct Timer {
    pub id: u64,
    pub native: Arc<dyn NativeProfiler>,
    /// Keyed by kernel id. One id may have several names.
    statistics: Mutex<HashMap<u64, Vec<KernelStatistics>>>,
}

impl Timer {
    pub fn new(native: Arc<dyn NativeProfiler>) -> Arc<Self> {
        Arc::new(Self { id: crate::unique_id(), native, statistics: Mutex::default() })
    }

    /// Adds the times of a list's dispatches.
    pub fn count(&self, list: &List, times: &[Option<u64>]) {
        let mut statistics = self.statistics.lock();
        for (kernel, &time) in list.dispatched().zip(times) {
            let kernel = &list.kernels.items[kernel];
            let named = statistics.entry(kernel.id()).or_default();
            let position =
                named.iter().position(|it| it.name == kernel.name()).unwrap_or_else(|| {
                    named.push(KernelStatistics::new(kernel.name(), kernel.id()));
                    named.len() - 1
                });
            named[position].add(time);
        }
    }

    pub fn statistics(&self) -> Vec<KernelStatistics> {
        let mut all: Vec<_> = self.statistics.lock().values().flatten().cloned().collect();
        all.sort_by(|a, b| (Reverse(a.total), &a.name).cmp(&(Reverse(b.total), &b.name)));
        all
    }
}
