//! Turns the start and end of each workgroup into concurrency, waves and a tail.

use std::ops::Range;

use crate::Workgroups;

/// The number of moments at which the running workgroups are reported.
const MOMENTS: u64 = 100;

/// The page draws at most this many workgroups.
const MAX_SPANS: usize = 2000;

/// Fills in what a timeline shows, from one workgroup in each `period`. Returns the share of the
/// dispatch's time that would remain if the tail's work filled the device.
pub(crate) fn fill_in(
    workgroups: &mut Workgroups,
    spans: &[Range<u32>],
    period: u32,
) -> Option<f64> {
    let end = u64::from(spans.iter().map(|span| span.end).max().filter(|&end| end > 0)?);
    // At one tick, ends come before starts. A span that is shorter than a tick counts as one tick.
    let mut events = Vec::new();
    for span in spans {
        events.extend([
            (u64::from(span.start), 1_i64),
            (u64::from(span.end.max(span.start + 1)), -1),
        ]);
    }
    events.sort_unstable();
    // Each level holds from its tick until the next one's.
    let mut levels = Vec::new();
    let mut running = 0;
    for (tick, change) in events {
        running += change;
        levels.push((tick, running as u64));
    }
    let peak = levels.iter().map(|&(_, level)| level).max()?;
    let last_full = levels.iter().rposition(|&(_, level)| 2 * level > peak)?;
    // While workgroups still start, few run only because they are short or start slowly.
    let last_start = u64::from(spans.iter().map(|span| span.start).max()?);
    let all_started = levels.partition_point(|&(tick, _)| tick < last_start);
    let tail = &levels[all_started.max(last_full + 1)..];
    let tail_ticks = end.saturating_sub(tail.first()?.0) as f64;
    let tail_area: u64 = tail.windows(2).map(|pair| (pair[1].0 - pair[0].0) * pair[0].1).sum();

    let concurrent = (peak * u64::from(period)).min(workgroups.count);
    workgroups.concurrent = Some(concurrent);
    workgroups.waves = Some(workgroups.count as f64 / concurrent as f64);
    workgroups.tail_share = Some(tail_ticks / end as f64);
    let level_at = |moment: u64| {
        let tick = (2 * moment + 1) * end / (2 * MOMENTS);
        let passed = levels.partition_point(|&(own, _)| own <= tick);
        passed.checked_sub(1).map_or(0, |last| levels[last].1) * u64::from(period)
    };
    workgroups.running = (0..MOMENTS).map(level_at).collect();

    // The last to end is always drawn, since it may be the whole story.
    let step = spans.len().div_ceil(MAX_SPANS);
    let last = spans.iter().position(|span| u64::from(span.end) == end);
    let drawn =
        spans.iter().enumerate().filter(|&(index, _)| index % step == 0 || Some(index) == last);
    let share = |tick: u32| tick as f32 / end as f32;
    workgroups.spans = drawn
        .map(|(index, span)| (index as u64 * u64::from(period), share(span.start), share(span.end)))
        .collect();
    Some((1.0 - (tail_ticks - tail_area as f64 / peak as f64) / end as f64).min(1.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(spans: &[Range<u32>], period: u32) -> (Workgroups, Option<f64>) {
        let mut workgroups =
            Workgroups { count: spans.len() as u64 * u64::from(period), ..Default::default() };
        let remaining = fill_in(&mut workgroups, spans, period);
        (workgroups, remaining)
    }

    #[test]
    fn full_waves_have_no_tail() {
        let (workgroups, remaining) = read(&[0..100, 0..100, 100..200, 100..200], 3);
        assert_eq!((workgroups.concurrent, workgroups.waves), (Some(6), Some(2.0)));
        assert_eq!((workgroups.tail_share, remaining), (Some(0.0), Some(1.0)));
        assert_eq!(workgroups.running, [6; 100]);
    }

    #[test]
    fn one_long_workgroup_is_a_tail_whose_work_could_be_shared() {
        let (workgroups, remaining) = read(&[0..100, 0..100, 0..100, 0..500], 1);
        assert_eq!(workgroups.tail_share, Some(0.8));
        assert!((remaining.unwrap() - 0.4).abs() < 1e-9);
        assert_eq!([workgroups.running[19], workgroups.running[20]], [4, 1]);
    }

    #[test]
    fn a_burst_at_the_start_does_not_make_the_rest_a_tail() {
        let trickle = (1..100).map(|turn| 10 * turn..10 * turn + 10);
        let spans: Vec<_> = std::iter::repeat_n(0..10, 8).chain(trickle).collect();
        assert_eq!(read(&spans, 1).0.tail_share, Some(0.01));
    }

    #[test]
    fn a_clock_that_stands_still_shows_nothing() {
        assert_eq!(read(&[0..0, 0..0], 1).0.concurrent, None);
    }
}
