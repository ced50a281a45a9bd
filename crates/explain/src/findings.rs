//! Decides which suspected flaws are worth the user's time, and ranks them.

use gpulap_spirv::analysis::Operation;

use crate::peaks::name;
use crate::{Bound, Explanation, Finding, Kind, Location};

/// A flaw that the counts show plainly is reported from this gain on.
const MIN_EVIDENT_GAIN: f64 = 1.05;

/// Any other needs this gain, which is beyond what recompiling a kernel changes by chance.
const MIN_GAIN: f64 = 1.1;

/// With a flaw of this gain, advice on arithmetic or waiting in general is left out. Most such costs
/// are the flaw's own, seen from another side.
const SPECIFIC_GAIN: f64 = 1.3;

/// A finding of this gain says more about what limits a kernel than its share of the peaks does.
const DECISIVE_GAIN: f64 = 1.5;

/// A possible flaw.
#[derive(Clone, Debug)]
pub(crate) struct Candidate {
    pub kind: Kind,
    pub location: Location,
    pub text: String,
    /// The counts alone show it, whatever the device.
    pub is_evident: bool,
    /// The time that the kernel would take without it, if that is known.
    pub fixed_ns: Option<f64>,
    /// A real fix would take longer than that.
    pub is_bound: bool,
}

/// Sets the findings. Where times say nothing of a GPU, only the evident ones count, and all of them.
pub(crate) fn fill_in(
    explanation: &mut Explanation,
    candidates: Vec<Candidate>,
    trusts_times: bool,
) {
    let mut findings = Vec::new();
    let mut general = Vec::new();
    for Candidate { kind, location, text, is_evident, fixed_ns, is_bound } in candidates {
        // Evident arithmetic is that in 64 bits, and its fix lowers the floor too.
        let best_ns = match kind {
            Kind::Arithmetic if is_evident => explanation.best_ns_without(name(Operation::F64)),
            _ => explanation.best_ns(),
        };
        let gain = fixed_ns.map(|ns| explanation.time_ns / ns.clamp(best_ns, explanation.time_ns));
        let gain = gain.filter(|gain| gain.is_finite());
        let is_reported = match gain {
            _ if !trusts_times => is_evident,
            // Near the floor, any what-if reaches it, whether or not a fix could.
            _ if explanation.at_floor => is_evident && gain.is_some_and(|gain| gain >= MIN_GAIN),
            Some(gain) => gain >= if is_evident { MIN_EVIDENT_GAIN } else { MIN_GAIN },
            None => is_evident,
        };
        if is_reported {
            let is_general = !is_evident && matches!(kind, Kind::Arithmetic | Kind::MemoryLatency);
            let list = if is_general { &mut general } else { &mut findings };
            list.push(Finding {
                kind,
                location,
                gain,
                gain_is_bound: is_bound && gain.is_some(),
                text,
            });
        }
    }

    let reaches = |finding: &Finding, least: f64| finding.gain.is_some_and(|gain| gain >= least);
    if !findings.iter().any(|it| reaches(it, SPECIFIC_GAIN)) {
        findings.extend(general);
    }
    // A strided load also fetches each sector many times, and coalescing it fixes both.
    let strided =
        findings.iter().filter(|it| it.kind == Kind::Uncoalesced && reaches(it, SPECIFIC_GAIN));
    let strided: Vec<_> = strided.map(|it| it.location.clone()).collect();
    findings.retain(|it| {
        it.kind != Kind::RedundantLoads || !trusts_times || !strided.contains(&it.location)
    });
    findings.sort_by(|a, b| b.gain.unwrap_or(0.0).total_cmp(&a.gain.unwrap_or(0.0)));

    explanation.at_floor &= findings.is_empty();
    let decisive = findings.first().filter(|it| trusts_times && reaches(it, DECISIVE_GAIN));
    if explanation.bound == Some(Bound::Latency) {
        explanation.bound = Some(match decisive.map(|it| it.kind) {
            Some(
                Kind::Uncoalesced | Kind::RedundantLoads | Kind::NarrowLoads | Kind::BankConflicts,
            ) => Bound::Memory,
            Some(Kind::Arithmetic | Kind::Divergence) => Bound::Compute,
            _ => Bound::Latency,
        });
    }
    explanation.findings = findings;
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Limit;

    /// The findings of a kernel of 100 ns, from each candidate's kind, evidence and fixed time.
    fn found(
        floor_ns: f64,
        trusts_times: bool,
        given: &[(Kind, bool, Option<f64>)],
    ) -> Vec<(Kind, Option<f64>)> {
        let at_floor = floor_ns > 90.0;
        let mut explanation = Explanation {
            time_ns: 100.0,
            floor_ns: Some(floor_ns),
            at_floor,
            limits: vec![Limit::new("f64", floor_ns as u64, 1e9, 100.0)],
            ..Default::default()
        };
        let candidate = |&(kind, is_evident, fixed_ns)| Candidate {
            kind,
            location: Location::default(),
            text: String::new(),
            is_evident,
            fixed_ns,
            is_bound: false,
        };
        fill_in(&mut explanation, given.iter().map(candidate).collect(), trusts_times);
        explanation.findings.iter().map(|finding| (finding.kind, finding.gain)).collect()
    }

    #[test]
    fn findings_are_ranked_by_gain_and_none_beats_the_floor() {
        let given = [
            (Kind::Spills, true, None),
            (Kind::Barriers, false, Some(50.0)),
            (Kind::Atomics, true, Some(1.0)),
        ];
        let expected =
            [(Kind::Atomics, Some(4.0)), (Kind::Barriers, Some(2.0)), (Kind::Spills, None)];
        assert_eq!(found(25.0, true, &given), expected);
    }

    #[test]
    fn a_flaw_that_costs_nothing_is_reported_only_where_times_mean_nothing() {
        let given = [(Kind::BankConflicts, true, Some(120.0)), (Kind::Barriers, false, Some(95.0))];
        assert_eq!(found(10.0, true, &given), []);
        assert_eq!(found(10.0, false, &given), [(Kind::BankConflicts, Some(1.0))]);
    }

    #[test]
    fn a_kernel_at_its_floor_gets_no_advice() {
        let given = [(Kind::Uncoalesced, true, None), (Kind::NarrowLoads, true, Some(1.0))];
        assert_eq!(found(95.0, true, &given), []);
    }

    #[test]
    fn needless_64_bit_arithmetic_is_a_flaw_even_at_its_peak() {
        let doubles = (Kind::Arithmetic, true, Some(10.0));
        assert_eq!(found(95.0, true, &[doubles]), [(Kind::Arithmetic, Some(10.0))]);
        assert_eq!(found(95.0, true, &[(Kind::Arithmetic, false, Some(10.0))]), []);
    }

    #[test]
    fn general_advice_gives_way_to_a_specific_flaw() {
        let arithmetic = (Kind::Arithmetic, false, Some(20.0));
        assert_eq!(found(10.0, true, &[arithmetic]), [(Kind::Arithmetic, Some(5.0))]);
        let divergence = (Kind::Divergence, true, Some(50.0));
        assert_eq!(found(10.0, true, &[arithmetic, divergence]), [(Kind::Divergence, Some(2.0))]);
    }
}
