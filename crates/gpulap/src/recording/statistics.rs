//! Running statistics of a kernel's times.

use std::time::Duration;

/// How long a kernel's dispatches took. The times cover the timed dispatches, or are zero.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct KernelStatistics {
    /// The kernel's name.
    pub name: String,
    /// The kernel's id.
    pub id: u64,
    /// The number of dispatches.
    pub count: u64,
    /// How many of those dispatches have a time.
    pub timed: u64,
    /// The sum of their times.
    pub total: Duration,
    /// The shortest time.
    pub min: Duration,
    /// The longest time.
    pub max: Duration,
    /// Welford's running mean and sum of squared deviations, which lose no precision to long runs.
    mean_ns: f64,
    squares: f64,
}

impl KernelStatistics {
    pub(crate) fn new(name: &str, id: u64) -> Self {
        let [total, min, max] = [Duration::ZERO; 3];
        Self {
            name: name.into(),
            id,
            count: 0,
            timed: 0,
            total,
            min,
            max,
            mean_ns: 0.0,
            squares: 0.0,
        }
    }

    /// Counts one dispatch.
    pub(crate) fn add(&mut self, nanoseconds: Option<u64>) {
        self.count += 1;
        let Some(nanoseconds) = nanoseconds else { return };
        let time = Duration::from_nanos(nanoseconds);
        self.min = if self.timed == 0 { time } else { self.min.min(time) };
        self.max = self.max.max(time);
        self.total = self.total.saturating_add(time);
        self.timed += 1;

        let deviation = nanoseconds as f64 - self.mean_ns;
        self.mean_ns += deviation / self.timed as f64;
        self.squares += deviation * (nanoseconds as f64 - self.mean_ns);
    }

    /// The mean, to the nearest nanosecond.
    pub fn mean(&self) -> Duration {
        Duration::from_nanos(self.mean_ns.round() as u64)
    }

    /// The sample standard deviation, to the nearest nanosecond; zero with fewer than two times.
    pub fn standard_deviation(&self) -> Duration {
        let variance = self.squares / (self.timed.max(2) - 1) as f64;
        Duration::from_nanos(variance.sqrt().round() as u64)
    }
}
