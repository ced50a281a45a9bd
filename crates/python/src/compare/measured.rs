//! The GPU work of each call, and the reasons not to trust a speedup.

use gpulap_bench::unstable::{Purpose, Side};
use gpulap_bench::{Outcome, Times, Verdict};
use gpulap_report::busy::{self, Busy};
use gpulap_trace::read::Recording;

use super::calls::Logged;

pub const SIDES: [Side; 2] = [Side::Reference, Side::Candidate];

/// A time that is this many times another is no noise.
const MAX_SLOWDOWN: f64 = 1.25;

/// A speedup may surely be this much larger than the best one on values that are all new.
const MAX_GAIN_FROM_OLD_VALUES: f64 = 1.1;

/// The host may lose this share of what the GPU gains.
const MAX_SHARE_ON_HOST: f64 = 0.25;

pub struct Measured<'a>(Vec<(&'a Logged, Busy)>);

impl<'a> Measured<'a> {
    pub fn new(recording: &Recording, log: &'a [Logged]) -> Self {
        let calls = Vec::from_iter(log.iter().map(|logged| logged.call.clone()));
        Self(log.iter().zip(busy::of_calls(recording, &calls)).collect())
    }

    fn calls(&self, side: Side, purpose: Purpose) -> impl Iterator<Item = &(&'a Logged, Busy)> {
        self.0.iter().filter(move |(it, _)| (it.side, it.purpose) == (side, purpose))
    }

    /// Whether each timed call has work, all of which has a time.
    pub fn is_known(&self, side: Side) -> bool {
        self.calls(side, Purpose::Time).all(|(_, busy)| busy.commands > 0 && busy.untimed == 0)
    }

    /// The most commands in one timed call.
    pub fn commands(&self, side: Side) -> Option<usize> {
        self.calls(side, Purpose::Time).map(|(_, busy)| busy.commands).max()
    }

    /// The GPU's and the host's time for each timed call.
    pub fn samples(&self, side: Side) -> (Vec<f64>, Vec<f64>) {
        let times = |(it, busy): &(&Logged, Busy)| {
            (busy.ns as f64, (it.call.download_ns - it.call.ns.start) as f64)
        };
        self.calls(side, Purpose::Time).map(times).unzip()
    }

    /// Why the candidate's speedup cannot be trusted, as a sentence.
    pub fn doubt(&self, reference: &Times, candidate: &Outcome) -> Option<String> {
        if !self.is_known(Side::Candidate) {
            return Some("Some of the candidate's calls have no GPU work, or work without a time, so it cannot be timed.".into());
        }
        let (_, undisturbed) =
            self.0.iter().take_while(|(it, _)| it.side == Side::Reference).last()?;
        if self.commands(Side::Reference) > Some(undisturbed.commands)
            && reference.median_ns.value > MAX_SLOWDOWN * undisturbed.ns as f64
        {
            return Some("The reference has done more GPU work since the candidate first ran, so their times cannot be compared.".into());
        }
        let [references, candidates] =
            SIDES.map(|side| self.calls(side, Purpose::Control).map(|(_, busy)| busy.ns as f64));
        let best = references.zip(candidates).map(|(old, new)| old / new).reduce(f64::max)?;
        let speedup =
            candidate.speedup.filter(|it| it.low > (MAX_GAIN_FROM_OLD_VALUES * best).max(1.0))?;
        Some(format!(
            "The candidate is {:.2} times as fast on values that are nearly the given ones, and at most {best:.2} times on new values. \
             It may reuse earlier results, or depend on the data.",
            speedup.value
        ))
    }
}

/// Says so if a gain on the GPU comes with more time on the host, which may be doing the work.
pub fn work_moved_to_host(reference: &Times, candidate: &Outcome) -> Option<String> {
    let candidate = candidate.times.as_ref().filter(|_| candidate.verdict == Verdict::Faster)?;
    let [old_ns, new_ns] =
        [reference, candidate].map(|it| (it.cpu_ns - it.median_ns.value).max(0.0));
    let gain_ns = reference.median_ns.value - candidate.median_ns.value;
    (new_ns > MAX_SLOWDOWN * old_ns && new_ns - old_ns > MAX_SHARE_ON_HOST * gain_ns).then(|| {
        format!(
            "The candidate saves {:.0} µs on the GPU, and spends {:.0} µs more on the host, which has its arguments and may be doing the work.",
            gain_ns / 1e3,
            (new_ns - old_ns) / 1e3
        )
    })
}
