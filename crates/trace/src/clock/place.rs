//! Turns pairs of readings into intervals on the recording's timeline.

use super::counter::{Counter, is_zero, signed_difference};
use super::drift::Segment;
use super::{DeviceClock, HORIZON_NS, Placement, TOLERANCE_NS};
use crate::record::{Clock, Untimed};

/// When something ran, in nanoseconds since the recording's start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interval {
    /// When it began.
    pub start_ns: i64,
    /// When it ended; never earlier.
    pub end_ns: i64,
}

impl Interval {
    /// How long it took.
    pub fn duration_ns(self) -> u64 {
        self.end_ns.abs_diff(self.start_ns)
    }

    /// The shortest interval that holds both.
    #[must_use]
    pub fn hull(self, other: Self) -> Self {
        Self { start_ns: self.start_ns.min(other.start_ns), end_ns: self.end_ns.max(other.end_ns) }
    }
}

/// The host times between which a submission ran.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Bounds {
    pub(crate) submitted_ns: i64,
    /// 0 if unknown.
    pub(crate) length_ns: u64,
}

/// Finds the host times of one device's readings, during one pass over a recording.
pub(crate) struct Placer<'a> {
    clock: &'a DeviceClock,
    /// Replaces a missing calibration. It is anchored at the first reading.
    own_counter: Option<Counter>,
    /// What has been added to keep work inside its bounds.
    correction_ns: Option<f64>,
    /// The segments of the shader clock's drift and of the timestamps' drift that were last used.
    shader_segment: Segment,
    segment: Segment,
    /// Whether the calibration put some work at a time when it cannot have run.
    pub(crate) overruled: bool,
}

impl<'a> Placer<'a> {
    pub(crate) fn new(clock: &'a DeviceClock) -> Self {
        Self {
            clock,
            own_counter: None,
            correction_ns: None,
            shader_segment: Segment::default(),
            segment: Segment::default(),
            overruled: false,
        }
    }

    fn place(&mut self, ticks: u64, scale: Scale, bounds: Bounds) -> i64 {
        let earliest = bounds.submitted_ns as f64;
        let length = bounds.length_ns as f64;
        let latest = if bounds.length_ns == 0 { f64::INFINITY } else { earliest + length };
        let estimate = self.estimate(ticks, scale, earliest, earliest + length / 2.0);

        let calibration = self.clock.calibration.as_ref();
        if let Some(trusted) = calibration.filter(|_| self.clock.placement != Placement::Anchored) {
            let slack = TOLERANCE_NS + trusted.uncertainty_ns;
            if (earliest - slack..=latest + slack).contains(&estimate) {
                return to_time(estimate);
            }
            self.overruled = true;
        }
        // Keeping the last correction for as long as it fits keeps the gaps between submissions.
        let corrected = self.correction_ns.map_or(earliest, |correction| estimate + correction);
        let placed = corrected.max(earliest).min(latest);
        self.correction_ns = Some(placed - estimate);
        to_time(placed)
    }

    fn estimate(&mut self, ticks: u64, scale: Scale, submitted_ns: f64, near_ns: f64) -> f64 {
        let Scale { clock, bits, tick_ns } = scale;
        let Some(calibration) = &self.clock.calibration else {
            let pin = Counter { ticks, bits, host_ns: submitted_ns, tick_ns };
            return self.own_counter.get_or_insert(pin).nominal_ns(ticks, bits, near_ns);
        };
        let nominal_ns = match (clock, &self.clock.shader) {
            (Clock::Shader, Some(shader)) => shader.nominal_ns(ticks, &mut self.shader_segment),
            _ => calibration.counter.nominal_ns(ticks, bits, near_ns),
        };
        calibration.drift.apply(nominal_ns, &mut self.segment)
    }
}

#[derive(Clone, Copy)]
struct Scale {
    clock: Clock,
    bits: u32,
    tick_ns: f64,
}

/// One clock's readings on one queue.
///
/// Only a batch's first reading is placed by calibration. Each other one is measured from the end
/// before it, so that intervals which share a reading touch exactly.
pub(crate) struct Track {
    scale: Result<Scale, Untimed>,
    /// The last good interval's end, raw and placed.
    last_end: Option<(u64, i64)>,
    /// Whether that interval is in the current batch.
    in_batch: bool,
    /// The last timestamp that was rejected as an end. The next command may have it as its start.
    rejected: Option<u64>,
}

impl Track {
    pub(crate) fn new(device: &DeviceClock, clock: Clock, timestamp_bits: u32) -> Self {
        let (tick_ns, bits) = match clock {
            Clock::Timestamp | Clock::Driver => (device.tick_ns, timestamp_bits.min(64)),
            Clock::Shader => (device.shader_tick_ns(), 64),
        };
        let scale = match tick_ns {
            None => Err(Untimed::Uncalibrated),
            Some(_) if bits == 0 => Err(Untimed::Unsupported),
            Some(tick_ns) => Ok(Scale { clock, bits, tick_ns }),
        };
        Self { scale, last_end: None, in_batch: false, rejected: None }
    }

    pub(crate) fn begin_batch(&mut self) {
        self.in_batch = false;
    }

    #[inline]
    pub(crate) fn interval(
        &mut self,
        [start, end]: [u64; 2],
        placer: &mut Placer<'_>,
        bounds: Bounds,
    ) -> Result<Interval, Untimed> {
        let scale = self.scale?;
        let elapsed_ns = |later, earlier| {
            to_time(signed_difference(later, earlier, scale.bits) as f64 * scale.tick_ns)
        };
        let duration_ns = elapsed_ns(end, start);
        let reversed = signed_difference(end, start, scale.bits) < 0;
        // A bad start does not make the end suspect, so one bad reading affects two commands at
        // most.
        if is_zero(start, scale.bits) || self.rejected == Some(start) {
            return Err(Untimed::BadReading);
        }
        if reversed || is_zero(end, scale.bits) || duration_ns == HORIZON_NS {
            // On the other clocks each command has its own readings, so equal ones are not shared.
            self.rejected = (scale.clock == Clock::Timestamp).then_some(end);
            return Err(Untimed::BadReading);
        }
        let start_ns = match self.last_end {
            Some((ticks, ns)) if self.in_batch || ticks == start => {
                (ns + elapsed_ns(start, ticks)).clamp(-HORIZON_NS, HORIZON_NS)
            }
            _ => placer.place(start, scale, bounds),
        };
        let end_ns = start_ns + duration_ns;
        self.last_end = Some((end, end_ns));
        self.in_batch = true;
        Ok(Interval { start_ns, end_ns })
    }
}

/// Rounds to the nearest nanosecond within the horizon. `f64::round` is a library call on x86-64.
fn to_time(ns: f64) -> i64 {
    ((ns + 0.5_f64.copysign(ns)) as i64).clamp(-HORIZON_NS, HORIZON_NS)
}
