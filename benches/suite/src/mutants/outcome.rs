//! Writes one kernel's mutants and rewrites to files, and finds the outcome of each.

use std::fs;
use std::path::Path;

use anyhow::Result;

use super::judge::{Answer, QUICK_TIMING, Verdict, judge};
use super::operators::{self, Mutation, Operator};
use super::oracle::Difference;
use super::source::Source;
use super::subject::Subject;
use super::{Tools, source_kernels};

const MUTANTS_PER_KERNEL: usize = 22;

pub struct KernelResults {
    pub mutants: Vec<Mutant>,
    /// Each rewrite's name, as `--against` takes it, and its verdict.
    pub rewrites: Vec<(String, Verdict)>,
}

pub struct Mutant {
    pub file: String,
    pub mutation: Mutation,
    pub outcome: Outcome,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// gpulap called the mutant wrong, with this `reason`.
    Caught(String),
    Survived,
    NotCompiled,
    /// The mutant was not caught, and the oracle found that it produces the same bytes.
    SameBytes,
    /// The mutant was not caught, and the oracle found only differences of rounding.
    SameButForRounding,
    /// `equivalent.txt` lists the mutant. It does not count, even if it was called wrong.
    Listed,
}

/// `kernel` is the kernel's name in `equivalent.txt`.
pub fn run(tools: &Tools, kernel: &str, subject: &Subject, folder: &Path) -> Result<KernelResults> {
    let source = Source::new(&subject.text, subject.language);
    let mut mutations = operators::all(&source);
    if let Some(reached) = &subject.reached {
        mutations.retain(|mutation| reached.contains(&mutation.index));
    }
    let mutations = operators::sample(mutations, MUTANTS_PER_KERNEL, tools.seed);

    let mut edits = Vec::new();
    for (number, mutation) in mutations.iter().enumerate() {
        let operator = mutation.operator.name().replace(' ', "-");
        let file = format!("{number:02}-{operator}.{}", subject.language.extension());
        fs::write(folder.join(&file), mutation.apply(&source))?;
        edits.push(file);
    }
    for rewrite in &subject.rewrites {
        let file = format!("rewrite-{}.{}", rewrite.name, rewrite.extension);
        fs::write(folder.join(&file), &rewrite.text)?;
        edits.push(match &rewrite.launch {
            Some(launch) => format!("{file}?{launch}"),
            None => file,
        });
    }
    let flags = format!("{} {}", subject.baseline.join(" "), QUICK_TIMING.join(" "));
    let script = format!(
        "cd \"$(dirname \"$0\")\" && \"${{GPULAP:-gpulap}}\" bench {flags} --against \"$@\"\n"
    );
    fs::write(folder.join("bench.sh"), script)?;

    let verdicts = judge(tools, folder, &subject.baseline, &edits)?;
    let mut judged = edits.into_iter().zip(verdicts);
    let mut mutants = Vec::new();
    for (mutation, (file, verdict)) in mutations.into_iter().zip(&mut judged) {
        let outcome = match verdict.answer {
            _ if source_kernels::is_listed_as_equivalent(kernel, &mutation.after) => {
                Outcome::Listed
            }
            Answer::Wrong(reason) => Outcome::Caught(reason),
            Answer::NotCompiled => Outcome::NotCompiled,
            Answer::Undecided => Outcome::Survived,
            Answer::Right => outcome_of_accepted(tools, subject, &mutation, &source)?,
        };
        mutants.push(Mutant { file, mutation, outcome, message: verdict.message });
    }
    Ok(KernelResults { mutants, rewrites: judged.collect() })
}

fn outcome_of_accepted(
    tools: &Tools,
    subject: &Subject,
    mutation: &Mutation,
    source: &Source,
) -> Result<Outcome> {
    // Equal outputs do not show that there is no race.
    let may_race = matches!(mutation.operator, Operator::MissingBarrier | Operator::MissingAtomic);
    let Some(oracle) = subject.oracle.as_ref().filter(|_| !may_race) else {
        return Ok(Outcome::Survived);
    };
    Ok(match oracle.compare(tools, &mutation.apply(source))? {
        Difference::None => Outcome::SameBytes,
        Difference::Rounding => Outcome::SameButForRounding,
        Difference::Real => Outcome::Survived,
    })
}
