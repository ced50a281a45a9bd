//! Wrapping, drifting, disagreeing and missing clocks.

use gpulap_synthetic::{Producer, START_NS, dispatch, process, raw_dispatch, write_stream};
use gpulap_trace::read::Health;
use gpulap_trace::record::{Clock, ClockSource, Untimed};
use gpulap_trace::write::Command;
use tempfile::tempdir;

use crate::{Seen, assert_only_warning, read, times};

const MS: u64 = 1_000_000;
const SECOND: u64 = 1000 * MS;

/// The counter of the devices below is this far ahead of the recording's timeline.
const AHEAD: u64 = 777 * SECOND;

/// Reads the recording of a device that has no clock samples but those that `fill` adds.
fn on_device(tick_ns: f64, bits: u32, fill: impl FnOnce(&mut Producer)) -> (Vec<Seen>, Health) {
    let folder = tempdir().unwrap();
    let mut producer = Producer::bare(folder.path(), &process(1));
    producer.device(tick_ns, bits);
    fill(&mut producer);
    producer.close();
    read(&folder)
}

fn stamped(start: u64, end: u64) -> Command<'static> {
    raw_dispatch(0, Ok(Clock::Timestamp), [start, end])
}

#[test]
fn a_36_bit_counter_wraps_and_the_timeline_keeps_rising() {
    const TICK_NS: f64 = 52.08;
    let ticks_at = |ns: u64| ((1 << 36) - 19_300 + (ns as f64 / TICK_NS) as u64) % (1 << 36);
    // The first straddles a wrap, and the counter wraps once an hour.
    let starts = [MS, 2000 * SECOND, 4000 * SECOND, 20_000 * SECOND];
    let (seen, health) = on_device(TICK_NS, 36, |producer| {
        producer.sample(ClockSource::Driver, ticks_at(0), 36, [START_NS, START_NS]);
        for start in starts {
            let ticks = ticks_at(start);
            producer.run(0, start - 1000, &[stamped(ticks, (ticks + 1000) % (1 << 36))]);
        }
    });

    assert_eq!((seen.len(), health.warnings), (starts.len(), vec![]));
    for ((start, duration), expected) in times(&seen).into_iter().zip(starts) {
        assert_eq!(duration, 52_080);
        assert!(start.abs_diff(expected as i64) <= 53, "{start} is not {expected}");
    }
}

#[test]
fn intervals_that_share_a_reading_touch_even_across_batches() {
    let (seen, _) = on_device(52.08, 64, |producer| {
        producer.sample(ClockSource::Driver, 1000, 64, [START_NS, START_NS]);
        let chain: Vec<_> = (0..10_000).map(|n| stamped(2000 + 7 * n, 2007 + 7 * n)).collect();
        producer.run(0, 0, &chain);
    });

    let times = times(&seen);
    assert_eq!(times.len(), 10_000);
    assert!(times.windows(2).all(|pair| pair[0].1 == 365 && pair[0].0 + 365 == pair[1].0));
}

#[test]
fn drift_moves_work_but_never_stretches_it() {
    let (seen, _) = on_device(1.0, 64, |producer| {
        producer.sample(ClockSource::Driver, AHEAD, 64, [START_NS; 2]);
        producer.sample(ClockSource::Driver, AHEAD + SECOND, 64, [START_NS + SECOND + MS; 2]);
        producer.run(0, 490 * MS, &[stamped(AHEAD + 500 * MS, AHEAD + 510 * MS)]);
    });
    assert_eq!(times(&seen), [(500_500_000, 10 * MS)]);
}

#[test]
fn a_calibration_12_seconds_off_is_ignored_with_a_warning() {
    let (seen, health) = on_device(1.0, 64, |producer| {
        producer.sample(ClockSource::Command, AHEAD + 50, 64, [START_NS, START_NS + 100]);
        producer.sample(ClockSource::Driver, AHEAD + 12 * SECOND, 64, [START_NS; 2]);
        producer.run(0, MS, &[stamped(AHEAD + 2 * MS, AHEAD + 3 * MS)]);
    });

    assert_eq!(times(&seen), [(2_000_000, MS)]);
    assert_only_warning(&health, "disagree: the driver's calibration is 12.000 s away");
    assert!(health.complete);
}

#[test]
fn submit_times_expose_a_wrong_calibration_that_nothing_else_contradicts() {
    let (seen, health) = on_device(1.0, 64, |producer| {
        producer.sample(ClockSource::Driver, AHEAD - 12 * SECOND, 64, [START_NS; 2]);
        producer.run(0, MS, &[stamped(AHEAD + MS, AHEAD + 2 * MS)]);
        producer.run(0, MS, &[stamped(AHEAD + 5 * MS, AHEAD + 7 * MS)]);
    });

    assert_eq!(times(&seen), [(1_000_000, MS), (5_000_000, 2 * MS)]);
    assert_only_warning(&health, "disagree");
}

#[test]
fn without_the_drivers_calibration_placement_is_called_approximate() {
    for (bracketed, first_start) in [(true, 1_200_000), (false, 1_000_000)] {
        let (seen, health) = on_device(1.0, 64, |producer| {
            if bracketed {
                producer.sample(ClockSource::Command, AHEAD + 50, 64, [START_NS, START_NS + 100]);
            }
            producer.run(0, MS, &[stamped(AHEAD + 1_200_000, AHEAD + 1_200_400)]);
            producer.run(1, MS, &[stamped(AHEAD + 1_300_000, AHEAD + 1_300_700)]);
        });

        assert_eq!(times(&seen), [(first_start, 400), (first_start + 100_000, 700)]);
        assert_only_warning(&health, "start times are approximate");
    }
}

#[test]
fn zero_and_reversed_readings_are_untimed_and_leave_their_neighbours_alone() {
    let folder = tempdir().unwrap();
    let mut producer = Producer::new(folder.path(), &process(1), &["k"]);
    let shader = |ticks| raw_dispatch(0, Ok(Clock::Shader), ticks);
    let bad = [shader([0, START_NS]), stamped(START_NS, 0), dispatch(0, 900, 800)];
    producer.run(0, 0, &[&[dispatch(0, 100, 200)], &bad[..], &[dispatch(0, 300, 450)]].concat());
    producer.close();

    let bad = Err(Untimed::BadReading);
    let times: Vec<_> = read(&folder).0.into_iter().map(|(_, time)| time).collect();
    assert_eq!(times, [Ok((100, 100)), bad, bad, bad, Ok((300, 150))]);
}

#[test]
fn a_rejected_timestamp_spoils_both_commands_that_share_it() {
    const COMMANDS: usize = 4100;
    // A batch holds 4,096 commands, so the last two places lie at a cut and just past it.
    for place in [2, 4096, 4097] {
        for bad in [0, START_NS - SECOND] {
            let mut stamps: Vec<_> = (0..=COMMANDS as u64).map(|n| START_NS + 100 * n).collect();
            stamps[place] = bad;
            let chain: Vec<_> = stamps.windows(2).map(|pair| stamped(pair[0], pair[1])).collect();
            let folder = tempdir().unwrap();
            write_stream(folder.path(), &process(1), &["k"], &chain);

            let seen = read(&folder).0;
            assert_eq!(seen.len(), COMMANDS);
            for (n, (_, time)) in seen.into_iter().enumerate() {
                let shares = n == place || n + 1 == place;
                let expected =
                    if shares { Err(Untimed::BadReading) } else { Ok((100 * n as i64, 100)) };
                assert_eq!(time, expected, "command {n}, with {bad} as timestamp {place}");
            }
        }
    }
}

#[test]
fn the_shader_clocks_rate_is_fitted_despite_a_wide_outlier() {
    // 2.5 ticks a nanosecond, from an origin of its own.
    let shader_at = |ns: u64| 123_456_789 + ns * 5 / 2;
    let (seen, _) = on_device(1.0, 64, |producer| {
        producer.sample(ClockSource::Driver, AHEAD, 64, [START_NS; 2]);
        for (at, late) in [(MS, 1500), (2 * MS, 1500), (3 * MS, 40 * MS), (4 * MS, 1500)] {
            let bracket = [AHEAD + at - 1500, AHEAD + at + late];
            producer.shader_sample(shader_at(at), bracket, 64, START_NS + at + late);
        }
        let ticks = [shader_at(5 * MS), shader_at(5 * MS + 200_000)];
        producer.run(0, 4 * MS, &[raw_dispatch(0, Ok(Clock::Shader), ticks)]);
    });

    let [(start, duration)] = times(&seen)[..] else { panic!("one dispatch") };
    assert!(start.abs_diff(5_000_000) < 10 && duration.abs_diff(200_000) < 2, "{start} {duration}");
}

#[test]
fn a_clock_of_unknown_rate_times_nothing() {
    for (tick_ns, clock) in
        [(1.0, Clock::Shader), (f64::NAN, Clock::Timestamp), (0.0, Clock::Timestamp)]
    {
        let (seen, _) = on_device(tick_ns, 64, |producer| {
            producer.shader_sample(500, [400, 600], 64, START_NS);
            producer.run(0, 0, &[raw_dispatch(0, Ok(clock), [700, 800])]);
        });
        assert_eq!(seen[0].1, Err(Untimed::Uncalibrated));
    }
}
