//! Maps device ticks to the recording's timeline.
//!
//! A duration depends only on two readings and the length of a tick. Calibration decides where on
//! the timeline it lies, so a bad calibration can misplace work but never stretch it.

mod counter;
mod drift;
mod place;
mod shader;

pub use place::Interval;
pub(crate) use place::{Bounds, Placer, Track};

use crate::record::{ClockSample, ClockSource, ShaderClockSample};
use counter::{Counter, is_zero};
use drift::{Bracket, Drift, Segment};
use shader::ShaderClock;

/// No time lies further from the recording's start (36 years), so that differences cannot overflow.
const HORIZON_NS: i64 = 1 << 60;

/// Two readings of one moment that differ by more than this must come from different clocks.
const TOLERANCE_NS: f64 = 5e6;

/// What one host's monotonic clock read at the recording's start.
#[derive(Clone, Copy, Debug, Default)]
pub struct Epoch(pub(crate) u64);

impl Epoch {
    /// What that clock read at a moment of the recording.
    pub fn host_ns(self, ns: i64) -> u64 {
        self.0.wrapping_add_signed(ns)
    }

    /// A reading of that clock as nanoseconds since the recording's start.
    pub fn rebase(self, host_ns: u64) -> i64 {
        (host_ns.wrapping_sub(self.0) as i64).clamp(-HORIZON_NS, HORIZON_NS)
    }
}

/// How a device's clock is related to the host's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Placement {
    /// The driver's calibration, which is good to microseconds.
    Calibrated,
    /// Timestamps that a queue wrote while the host waited.
    Bracketed,
    /// Timestamps that a queue wrote, because the driver's calibration reads another clock.
    Disagreeing {
        /// How far apart the two are.
        by_ns: f64,
    },
    /// Only the host times of the submits.
    Anchored,
}

/// All that is known of one device's clocks.
#[derive(Debug)]
pub struct DeviceClock {
    /// How the clocks are related to the host's.
    pub placement: Placement,
    tick_ns: Option<f64>,
    calibration: Option<Calibration>,
    shader: Option<ShaderClock>,
}

impl DeviceClock {
    /// How far before its submit, or after its collection, work may be placed. Returns `None` if
    /// the clock is not calibrated.
    pub(crate) fn slack_ns(&self) -> Option<i64> {
        let trusted =
            self.calibration.as_ref().filter(|_| self.placement != Placement::Anchored)?;
        Some(((TOLERANCE_NS + trusted.uncertainty_ns) as i64).clamp(0, HORIZON_NS))
    }

    /// Calibrates a device from its own samples.
    pub(crate) fn new(
        tick_ns: f64,
        samples: &[ClockSample],
        shader_samples: &[ShaderClockSample],
        epoch: Epoch,
    ) -> Self {
        if !is_plausible_tick(tick_ns) {
            let placement = Placement::Anchored;
            return Self { placement, tick_ns: None, calibration: None, shader: None };
        }
        let readings = |source: ClockSource| -> Vec<Reading> {
            let of_source = samples.iter().filter(|sample| sample.source == source as i32);
            of_source.filter_map(|sample| Reading::of(sample, epoch)).collect()
        };
        let by_command = readings(ClockSource::Command);
        let by_driver = Calibration::new(&readings(ClockSource::Driver), tick_ns);
        let (placement, calibration) = match by_driver {
            Some(driver) => match driver.largest_miss_ns(&by_command) {
                by_ns if by_ns > TOLERANCE_NS => {
                    (Placement::Disagreeing { by_ns }, Calibration::new(&by_command, tick_ns))
                }
                _ => (Placement::Calibrated, Some(driver)),
            },
            None if by_command.is_empty() => (Placement::Anchored, None),
            None => (Placement::Bracketed, Calibration::new(&by_command, tick_ns)),
        };

        let shader_samples: Vec<_> =
            shader_samples.iter().filter(|sample| shader::is_usable(sample)).collect();
        let calibration = calibration.or_else(|| {
            Calibration::new(&[Reading::at_collection(shader_samples.first()?, epoch)], tick_ns)
        });
        let shader = calibration
            .as_ref()
            .and_then(|calibration| ShaderClock::fit(&shader_samples, &calibration.counter, epoch));
        Self { placement, tick_ns: Some(tick_ns), calibration, shader }
    }

    /// Nanoseconds in a tick of the shader clock, if its samples tell.
    pub fn shader_tick_ns(&self) -> Option<f64> {
        self.shader.as_ref().map(|shader| shader.tick_ns)
    }
}

/// From a femtosecond to a second; never NaN.
fn is_plausible_tick(tick_ns: f64) -> bool {
    (1e-6..=1e9).contains(&tick_ns)
}

fn valid_bits(bits: u32) -> u32 {
    if (1..=64).contains(&bits) { bits } else { 64 }
}

/// A timestamp that was read between two times on the recording's timeline.
struct Reading {
    ticks: u64,
    bits: u32,
    before_ns: f64,
    after_ns: f64,
}

impl Reading {
    fn of(sample: &ClockSample, epoch: Epoch) -> Option<Self> {
        let [before_ns, after_ns] =
            [sample.before_ns, sample.after_ns].map(|host_ns| epoch.rebase(host_ns) as f64);
        let ticks = sample.ticks;
        let bits = valid_bits(sample.bits);
        let usable = !is_zero(ticks, bits) && before_ns <= after_ns;
        usable.then_some(Self { ticks, bits, before_ns, after_ns })
    }

    /// A rough reading, which is only good enough to count how often the counter has wrapped.
    fn at_collection(sample: &ShaderClockSample, epoch: Epoch) -> Self {
        let at_ns = epoch.rebase(sample.collected_ns) as f64;
        let ticks = sample.after_ticks;
        let bits = valid_bits(sample.bits);
        Self { ticks, bits, before_ns: at_ns, after_ns: at_ns }
    }

    fn width_ns(&self) -> f64 {
        self.after_ns - self.before_ns
    }

    fn middle_ns(&self) -> f64 {
        self.before_ns.midpoint(self.after_ns)
    }

    fn bracket(&self, counter: &Counter) -> Bracket {
        let at = counter.nominal_ns(self.ticks, self.bits, self.middle_ns());
        Bracket { at, low: self.before_ns, high: self.after_ns }
    }
}

/// Turns timestamps into host times.
#[derive(Debug)]
struct Calibration {
    counter: Counter,
    drift: Drift,
    /// The width of the tightest bracket.
    uncertainty_ns: f64,
}

impl Calibration {
    fn new(readings: &[Reading], tick_ns: f64) -> Option<Self> {
        let pin = readings.iter().min_by(|a, b| a.width_ns().total_cmp(&b.width_ns()))?;
        let counter =
            Counter { ticks: pin.ticks, bits: pin.bits, host_ns: pin.middle_ns(), tick_ns };
        let brackets = readings.iter().map(|reading| reading.bracket(&counter)).collect();
        Some(Self { counter, drift: Drift::through(brackets), uncertainty_ns: pin.width_ns() })
    }

    /// The furthest that this calibration puts any of `readings` outside its bracket, beyond its
    /// own uncertainty.
    fn largest_miss_ns(&self, readings: &[Reading]) -> f64 {
        let miss = |reading: &Reading| {
            let bracket = reading.bracket(&self.counter);
            let host_ns = self.drift.apply(bracket.at, &mut Segment::default());
            (bracket.low - host_ns).max(host_ns - bracket.high) - self.uncertainty_ns
        };
        readings.iter().map(miss).fold(0.0, f64::max)
    }
}
