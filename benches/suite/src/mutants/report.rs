//! The lines and figures of the mutation benchmark.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::time::Duration;

use super::judge::Answer;
use super::outcome::{KernelResults, Mutant, Outcome};
use crate::figure::Figure;
use crate::log::Log;

const MIN_PERCENT_CAUGHT: f64 = 99.0;

/// How large the benchmark must be for its figures to count.
pub struct MinimumSize {
    pub kernels: usize,
    pub rewrites: usize,
}

impl Mutant {
    fn is_caught(&self) -> bool {
        matches!(self.outcome, Outcome::Caught(_))
    }

    fn counts(&self) -> bool {
        self.is_caught() || self.outcome == Outcome::Survived
    }

    fn describe(&self, kernel: &str) -> String {
        let mutation = &self.mutation;
        format!(
            "{kernel}/{}, line {}\n      - {}\n      + {}\n      {}",
            self.file,
            mutation.index + 1,
            mutation.before.trim(),
            mutation.after.trim(),
            self.message
        )
    }
}

impl KernelResults {
    /// Returns one line of totals, and then each surviving mutant and each rejected rewrite.
    pub fn summary(&self, kernel: &str, elapsed: Duration) -> String {
        let caught = self.mutants.iter().filter(|it| it.is_caught()).count();
        let counted = self.mutants.iter().filter(|it| it.counts()).count();
        let refused: Vec<_> =
            self.rewrites.iter().filter(|it| it.1.answer != Answer::Right).collect();
        let mut lines = vec![format!(
            "  {kernel}: {caught} of {counted} mutants caught, {} excluded; \
             {} of {} rewrites rejected ({:.0} s)",
            self.mutants.len() - counted,
            refused.len(),
            self.rewrites.len(),
            elapsed.as_secs_f64()
        )];
        for mutant in self.mutants.iter().filter(|it| it.outcome == Outcome::Survived) {
            lines.push(format!("    SURVIVED {}", mutant.describe(kernel)));
        }
        for (edit, verdict) in refused {
            lines.push(format!("    REJECTED {kernel}/{edit}\n      {}", verdict.message));
        }
        lines.join("\n")
    }

    /// Lists every mutant with its outcome.
    pub fn listing(&self, kernel: &str) -> String {
        let mut text = String::new();
        for mutant in &self.mutants {
            _ = writeln!(text, "{:?} {}", mutant.outcome, mutant.describe(kernel));
        }
        text
    }
}

/// Logs the figures. `minimum` is `None` if only a subset of the kernels ran.
pub fn figures(log: &mut Log, all_results: &[KernelResults], minimum: Option<MinimumSize>) {
    let count = |what: &str, count: usize| Figure::new(what, count as f64, "");
    let mutants: Vec<_> = all_results.iter().flat_map(|results| &results.mutants).collect();
    let rewrites: Vec<_> = all_results.iter().flat_map(|results| &results.rewrites).collect();
    let mut kernels = count("Kernels", all_results.len());
    let mut correct = count("Correct rewrites", rewrites.len());
    if let Some(minimum) = minimum {
        kernels = kernels.at_least(minimum.kernels as f64);
        correct = correct.at_least(minimum.rewrites as f64);
    }
    log.figure(kernels);
    log.figure(correct);
    let refused = rewrites.iter().filter(|(_, verdict)| verdict.answer != Answer::Right);
    log.figure(count("Correct rewrites called wrong", refused.count()).at_most(0.0));

    log.figure(count("Mutants made", mutants.len()));
    for (what, outcome) in [
        ("Excluded: they do not compile", Outcome::NotCompiled),
        ("Excluded: the same bytes in plain runs", Outcome::SameBytes),
        ("Excluded: the same but for rounding", Outcome::SameButForRounding),
        ("Excluded: listed as equivalent", Outcome::Listed),
    ] {
        log.figure(count(what, mutants.iter().filter(|it| it.outcome == outcome).count()));
    }

    let counted: Vec<_> = mutants.into_iter().filter(|it| it.counts()).collect();
    let caught = counted.iter().filter(|it| it.is_caught()).count();
    log.figure(count("Mutants that count", counted.len()));
    log.figure(count("Mutants missed", counted.len() - caught));
    let percent = 100.0 * caught as f64 / counted.len() as f64;
    log.figure(Figure::new("Caught", percent, "%").at_least(MIN_PERCENT_CAUGHT));

    let mut by_operator = BTreeMap::<_, Vec<&Mutant>>::new();
    let mut by_reason = BTreeMap::<&str, usize>::new();
    for mutant in counted {
        by_operator.entry(mutant.mutation.operator).or_default().push(mutant);
        if let Outcome::Caught(reason) = &mutant.outcome {
            *by_reason.entry(reason).or_default() += 1;
        }
    }
    for (operator, mutants) in by_operator {
        let what = format!("Caught: {}, out of {}", operator.name(), mutants.len());
        log.figure(count(&what, mutants.iter().filter(|it| it.is_caught()).count()));
    }
    for (reason, caught) in by_reason {
        log.figure(count(&format!("Caught with the reason `{reason}`"), caught));
    }
}
