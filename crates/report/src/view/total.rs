//! The sum of commands' durations, which is an estimate if sampling skipped some.

use gpulap_trace::read::Execution;
use gpulap_trace::record::Untimed;
use gpulap_trace::sampler::GridSize;

use crate::output::Cell;

/// Fewer durations than this do not show their spread.
const LEAST_SAMPLES: u64 = 8;

/// Running sums of durations.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Sums {
    pub(crate) count: u64,
    pub(crate) ns: u64,
    squares: f64,
}

impl Sums {
    #[inline]
    fn add(&mut self, ns: u64) {
        self.absorb(&Self { count: 1, ns, squares: (ns as f64).powi(2) });
    }

    #[inline]
    fn absorb(&mut self, other: &Self) {
        self.count += other.count;
        self.ns = self.ns.saturating_add(other.ns);
        self.squares += other.squares;
    }

    /// What `count` more would take, at the mean of these.
    fn scaled_ns(&self, count: u64) -> u64 {
        let ns = (u128::from(self.ns) * u128::from(count)).checked_div(self.count.into());
        ns.unwrap_or(0).try_into().unwrap_or(u64::MAX)
    }

    /// The standard deviation. There must be two or more durations.
    pub(crate) fn deviation_ns(&self) -> f64 {
        let count = self.count as f64;
        ((self.squares - (self.ns as f64).powi(2) / count).max(0.0) / (count - 1.0)).sqrt()
    }
}

/// Commands of one grid size, among which the sampled ones stand for the skipped ones.
#[derive(Clone, Copy, Debug, Default)]
struct Stratum {
    timed: Sums,
    /// Those of them that were picked at random.
    sampled: Sums,
    shortest_ns: Option<u64>,
    longest_ns: u64,
    passed_over: u64,
}

impl Stratum {
    #[inline]
    fn add_timed(&mut self, ns: u64, is_sampled: bool) {
        self.timed.add(ns);
        if is_sampled {
            self.sampled.add(ns);
        }
        self.shortest_ns = Some(self.shortest_ns.map_or(ns, |shortest| shortest.min(ns)));
        self.longest_ns = self.longest_ns.max(ns);
    }

    fn absorb(&mut self, other: &Self) {
        self.timed.absorb(&other.timed);
        self.sampled.absorb(&other.sampled);
        self.shortest_ns = self.shortest_ns.into_iter().chain(other.shortest_ns).min();
        self.longest_ns = self.longest_ns.max(other.longest_ns);
        self.passed_over += other.passed_over;
    }

    /// The estimated time of the skipped commands.
    fn unseen_ns(&self) -> u64 {
        let Sums { count, ns, .. } = self.timed;
        let basis = if self.sampled.count > 0 {
            self.sampled
        } else if count > LEAST_SAMPLES {
            // The very first execution may have waited for a compiler or for paging.
            Sums { count: count - 1, ns: ns - self.longest_ns, squares: 0.0 }
        } else {
            self.timed
        };
        basis.scaled_ns(self.passed_over)
    }

    /// The half-width of a 95% interval around [`Self::unseen_ns`], if there are enough samples.
    fn reach_ns(&self) -> Option<f64> {
        let samples = Some(self.sampled.count).filter(|&count| count >= LEAST_SAMPLES)? as f64;
        let unseen = self.passed_over as f64;
        // Close to Student's t. The first executions may have shown a spread that the sample missed.
        let factor = 1.96 + 2.8 / (samples - 1.0);
        let deviation_ns = self.sampled.deviation_ns().max(self.timed.deviation_ns());
        Some(factor * deviation_ns * (unseen * (1.0 + unseen / samples)).sqrt())
    }
}

/// A sum of durations in which timed commands stand for those that were skipped.
#[derive(Clone, Debug, Default)]
pub(crate) struct Total {
    pub(crate) count: u64,
    /// Without sampling there is only one.
    strata: Vec<(GridSize, Stratum)>,
}

impl Total {
    #[inline]
    pub(crate) fn add(&mut self, execution: &Execution) {
        self.count += 1;
        let stratum = self.stratum(execution.sampled_size);
        match execution.duration_ns() {
            Ok(duration_ns) => stratum.add_timed(duration_ns, execution.flags.sampled),
            Err(Untimed::NotSampled) => stratum.passed_over += 1,
            Err(_) => {}
        }
    }

    #[inline]
    fn stratum(&mut self, size: GridSize) -> &mut Stratum {
        let position = self.strata.iter().position(|it| it.0 == size).unwrap_or_else(|| {
            self.strata.reserve_exact(1);
            self.strata.push((size, Stratum::default()));
            self.strata.len() - 1
        });
        &mut self.strata[position].1
    }

    pub(crate) fn absorb(&mut self, other: &Self) {
        self.count += other.count;
        other.strata.iter().for_each(|(size, stratum)| self.stratum(*size).absorb(stratum));
    }

    pub(crate) fn is_estimate(&self) -> bool {
        self.strata.iter().any(|(_, stratum)| stratum.passed_over > 0)
    }

    /// Of all the commands that were timed.
    pub(crate) fn timed(&self) -> Sums {
        let mut all = Sums::default();
        self.strata.iter().for_each(|(_, stratum)| all.absorb(&stratum.timed));
        all
    }

    /// For each grid size with skipped commands, the durations that they are estimated from. Within
    /// a label or a window, none of that size may have been timed, and then all other sizes are
    /// used.
    fn bases(&self) -> impl Iterator<Item = Stratum> {
        let strata = || self.strata.iter().map(|(_, stratum)| stratum);
        strata().filter(|stratum| stratum.passed_over > 0).map(move |stratum| {
            if stratum.timed.count > 0 {
                return *stratum;
            }
            let mut all = Stratum::default();
            strata().for_each(|other| all.absorb(other));
            Stratum { passed_over: stratum.passed_over, ..all }
        })
    }

    pub(crate) fn ns(&self) -> u64 {
        self.bases().map(|basis| basis.unseen_ns()).fold(self.timed().ns, u64::saturating_add)
    }

    /// The time of each of `parts`, such that they add up to exactly the time of their whole.
    ///
    /// The whole's estimate for each grid size is shared out by what each part would estimate for
    /// itself, since one kernel may get large inputs from one line and small ones from another.
    pub(crate) fn divide(parts: &[&Self]) -> Vec<u64> {
        let mut whole = Self::default();
        parts.iter().for_each(|part| whole.absorb(part));
        let mut times_ns = Vec::from_iter(parts.iter().map(|part| part.timed().ns));
        let sizes = whole.strata.iter().filter(|(_, stratum)| stratum.passed_over > 0);
        for (&(size, _), basis) in sizes.zip(whole.bases()) {
            let weight = |part: &&Self| match part.strata.iter().find(|it| it.0 == size) {
                Some((_, own)) if own.passed_over > 0 => {
                    let borrowed = Stratum { passed_over: own.passed_over, ..basis };
                    let stratum = if own.timed.count > 0 { own } else { &borrowed };
                    u128::from(stratum.unseen_ns().max(1))
                }
                _ => 0,
            };
            let mut left_ns = u128::from(basis.unseen_ns());
            let mut left_weight: u128 = parts.iter().map(weight).sum();
            for (time_ns, weight) in times_ns.iter_mut().zip(parts.iter().map(weight)) {
                let share_ns = (left_ns * weight).checked_div(left_weight).unwrap_or(0);
                *time_ns = time_ns.saturating_add(share_ns as u64);
                left_ns -= share_ns;
                left_weight -= weight;
            }
        }
        times_ns
    }

    /// The 95% interval of an estimate. For a size with few random samples, it assumes that all
    /// skipped commands took as long as the shortest timed one, or as the longest.
    pub(crate) fn interval_ns(&self) -> Option<[u64; 2]> {
        let mut bounds_ns = self.is_estimate().then(|| [self.timed().ns; 2])?;
        let mut reach_ns = 0.0_f64;
        for basis in self.bases() {
            let unseen_ns = match basis.reach_ns() {
                Some(own_ns) => {
                    reach_ns = reach_ns.hypot(own_ns);
                    [basis.unseen_ns(); 2]
                }
                None => [basis.shortest_ns?, basis.longest_ns]
                    .map(|ns| ns.saturating_mul(basis.passed_over)),
            };
            bounds_ns = [0, 1].map(|end| bounds_ns[end].saturating_add(unseen_ns[end]));
        }
        let [low_ns, high_ns] = bounds_ns;
        let low_ns = low_ns.saturating_sub(reach_ns as u64).max(self.timed().ns);
        Some([low_ns, high_ns.saturating_add(reach_ns as u64)])
    }

    pub(crate) fn cell(&self) -> Cell<'static> {
        if self.is_estimate() { Cell::EstimatedTime(self.ns()) } else { Cell::Time(self.ns()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In how many of 200 runs the interval holds the true total, and its mean relative width.
    fn coverage(executions: u64, one_in: u32) -> (usize, f64) {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut held, mut widths) = (0, 0.0);
        for _ in 0..200 {
            let (mut total, mut true_ns) = (Total::default(), 0);
            for number in 0..executions {
                // One kernel with two kinds of input, of which the rarer costs more in all.
                let ns = if random.u32(..5) == 0 { 90_000 } else { 10_000 } + random.u64(..1000);
                true_ns += ns;
                let stratum = total.stratum(GridSize::default());
                if number < 16 || random.u32(..one_in) == 0 {
                    stratum.add_timed(ns, number >= 16);
                } else {
                    stratum.passed_over += 1;
                }
            }
            let [low_ns, high_ns] = total.interval_ns().unwrap();
            assert!((low_ns..=high_ns).contains(&total.ns()));
            held += usize::from((low_ns..=high_ns).contains(&true_ns));
            widths += (high_ns - low_ns) as f64 / true_ns as f64;
        }
        (held, widths / 200.0)
    }

    #[test]
    fn the_interval_holds_the_true_total_and_narrows_with_more_samples() {
        let [few, some, many] =
            [(300, 300), (3000, 100), (3000, 4)].map(|(all, one_in)| coverage(all, one_in));
        assert!(
            [few, some, many].iter().all(|&(held, _)| held >= 184),
            "{few:?} {some:?} {many:?}"
        );
        assert!(few.1 > some.1 && some.1 > many.1 && many.1 < 0.2, "{few:?} {some:?} {many:?}");
    }
}
