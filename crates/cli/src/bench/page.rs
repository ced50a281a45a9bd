//! A benchmark's result as a page, with the variants' distributions on one axis.

use gpulap_bench::{Outcome, Verdict};
use gpulap_report::output::units;
use gpulap_report::page::{Chart, Check, Comparison, Series, Tone, WrongImage};

use super::findings;
use super::print::{Results, columns};

/// A chart has room for the baseline and this many others.
const CANDIDATES_IN_CHART: usize = 7;

/// A sweep may have hundreds of wrong variants, which mostly look alike.
const MAX_WRONG_IMAGES: usize = 8;

pub fn of(results: &Results, title: String) -> Comparison {
    let variants = &results.report.variants[..];
    let mut sentences = correctness(variants).into_iter().chain(speed(variants));
    let mut page = Comparison::new(title, sentences.next().unwrap_or_default());
    page.lead = sentences.next();
    let explanations = findings::wrong(&results.report);
    page.warnings.extend(results.problems().filter(|line| !explanations.contains(line)));
    page.checks = checks(variants, explanations);
    page.images = wrong_images(variants);
    page.notes = results.notes();
    let (baseline, candidates) = variants.split_at(variants.len().min(1));
    let chart = |candidates: &[Outcome]| {
        let series = baseline.iter().chain(candidates).filter_map(series);
        Chart::new(Some("One dispatch, in each sample"), series)
    };
    page.charts.extend(candidates.chunks(CANDIDATES_IN_CHART).map(chart));
    if candidates.is_empty() {
        page.charts.push(chart(&[]));
    }
    page.set_table(&columns(), &results.rows(), |at| {
        let tone = match variants[at].verdict {
            Verdict::Faster => Some(Tone::Good),
            Verdict::Slower | Verdict::Wrong => Some(Tone::Bad),
            _ => None,
        };
        (tone, Some(at.saturating_sub(1) / CANDIDATES_IN_CHART))
    });
    page
}

/// Whether a variant's outputs are judged. A baseline's are not, since they are the reference.
fn is_judged(outcome: &Outcome) -> bool {
    outcome.verdict != Verdict::Baseline
}

/// Lists the checks with the wrong variants first. `explanations` has one for each wrong variant.
fn checks(variants: &[Outcome], explanations: Vec<String>) -> Vec<Check> {
    let mut explanations = explanations.into_iter();
    let figure = |error: f64| if error == 0.0 { "0".into() } else { format!("{error:.1e}") };
    let check = |(row, variant): (usize, &Outcome)| {
        let (outcome, tone) = match variant.outputs_match {
            Some(true) => ("match", Some(Tone::Good)),
            Some(false) => ("wrong", Some(Tone::Bad)),
            None => ("not checked", None),
        };
        let is_explained = variant.reason.is_some() && variant.explanation.is_some();
        Check {
            row,
            outcome,
            tone,
            reason: variant.reason.map(|reason| reason.to_string()),
            error: variant.max_error.map(figure),
            allowed: variant.allowed_error.map(figure),
            explanation: if is_explained { explanations.next() } else { None },
        }
    };
    let judged = variants.iter().enumerate().filter(|(_, variant)| is_judged(variant));
    let mut checks: Vec<_> = judged.map(check).collect();
    checks.sort_by_key(|check| variants[check.row].outputs_match);
    checks
}

fn wrong_images(variants: &[Outcome]) -> Vec<WrongImage> {
    let mismatches =
        variants.iter().flat_map(|variant| variant.mismatches.iter().map(move |it| (variant, it)));
    let images = mismatches.filter_map(|(variant, mismatch)| {
        let pictures = mismatch.pictures().ok()??;
        let caption = format!("{}: output {}, {}", variant.name, mismatch.index, pictures.caption);
        Some(WrongImage::new(caption, [&pictures.expected, &pictures.found, &pictures.difference]))
    });
    images.take(MAX_WRONG_IMAGES).collect()
}

/// A sentence on which variants are right, or `None` if no variant was judged.
fn correctness(variants: &[Outcome]) -> Option<String> {
    let judged: Vec<_> = variants.iter().filter(|variant| is_judged(variant)).collect();
    let clause = |(outputs_match, one, many): (Option<bool>, &str, &str)| {
        let alike: Vec<_> = judged.iter().filter(|it| it.outputs_match == outputs_match).collect();
        match alike[..] {
            [] => None,
            [only] => Some(format!("{} {one}", only.name)),
            _ => Some(format!("{} variants {many}", alike.len())),
        }
    };
    let clauses = [
        (Some(false), "is wrong", "are wrong"),
        (None, "could not be checked", "could not be checked"),
        (Some(true), "gives the right outputs", "give the right outputs"),
    ];
    let clauses: Vec<_> = clauses.into_iter().filter_map(clause).collect();
    (!clauses.is_empty()).then(|| clauses.join("; ") + ".")
}

/// A sentence on which variant is fastest, or `None` if no variant was timed.
fn speed(variants: &[Outcome]) -> Option<String> {
    let speedup = |outcome: &&Outcome| outcome.speedup.map_or(0.0, |speedup| speedup.value);
    let faster = variants.iter().filter(|outcome| outcome.verdict == Verdict::Faster);
    if let Some(best) = faster.max_by(|a, b| speedup(a).total_cmp(&speedup(b))) {
        return Some(format!("{} is {}.", best.name, best.verdict_in_words()));
    }
    match variants {
        [Outcome { name, times: Some(times), .. }] => {
            Some(format!("{name} takes {}.", units::time(times.median_ns.value.round() as u64)))
        }
        _ if !variants.iter().any(is_judged) => {
            Some(format!("{} kernels were timed.", variants.len()))
        }
        _ if variants.iter().any(|it| is_judged(it) && it.times.is_some()) => {
            Some("No variant is surely faster.".into())
        }
        _ => None,
    }
}

fn series(outcome: &Outcome) -> Option<Series> {
    let times = outcome.times.as_ref()?;
    Some(Series {
        label: outcome.name.clone(),
        samples: times.samples_ns.iter().map(|ns| (ns.round() as u64, 1)).collect(),
        median_ns: times.median_ns.value.round() as u64,
    })
}
