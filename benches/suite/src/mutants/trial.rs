//! One kernel's mutants and rewrites, from their files to what became of each.

use std::fs;
use std::path::Path;

use anyhow::Result;

use super::judge::{Answer, BRIEFLY, Verdict, judge};
use super::operators::{self, Mutation, Operator};
use super::oracle::Difference;
use super::source::Source;
use super::subject::Subject;
use super::{Tools, written};

const MUTANTS_PER_KERNEL: usize = 22;

pub struct Trial {
    pub mutants: Vec<Mutant>,
    /// Each as `--against` takes it.
    pub rewrites: Vec<(String, Verdict)>,
}

pub struct Mutant {
    pub file: String,
    pub mutation: Mutation,
    pub fate: Fate,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Fate {
    /// With gpulap's `reason`.
    Caught(String),
    Survived,
    NotCompiled,
    /// It was not caught, and the oracle found the same bytes.
    SameBytes,
    /// Likewise, but for the last places.
    SameButForRounding,
    /// `equivalent.txt` has it. It counts for nothing, even if it was called wrong.
    Listed,
}

/// `kernel` is the name under which `equivalent.txt` knows it.
pub fn run(tools: &Tools, kernel: &str, subject: &Subject, folder: &Path) -> Result<Trial> {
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
    let flags = format!("{} {}", subject.baseline.join(" "), BRIEFLY.join(" "));
    let script = format!(
        "cd \"$(dirname \"$0\")\" && \"${{GPULAP:-gpulap}}\" bench {flags} --against \"$@\"\n"
    );
    fs::write(folder.join("bench.sh"), script)?;

    let verdicts = judge(tools, folder, &subject.baseline, &edits)?;
    let mut judged = edits.into_iter().zip(verdicts);
    let mut mutants = Vec::new();
    for (mutation, (file, verdict)) in mutations.into_iter().zip(&mut judged) {
        let fate = match verdict.answer {
            _ if written::is_listed_as_equivalent(kernel, &mutation.after) => Fate::Listed,
            Answer::Wrong(reason) => Fate::Caught(reason),
            Answer::NotCompiled => Fate::NotCompiled,
            Answer::Undecided => Fate::Survived,
            Answer::Right => fate_of_accepted(tools, subject, &mutation, &source)?,
        };
        mutants.push(Mutant { file, mutation, fate, message: verdict.message });
    }
    Ok(Trial { mutants, rewrites: judged.collect() })
}

fn fate_of_accepted(
    tools: &Tools,
    subject: &Subject,
    mutation: &Mutation,
    source: &Source,
) -> Result<Fate> {
    // Equal outputs do not show that there is no race.
    let may_race = matches!(mutation.operator, Operator::MissingBarrier | Operator::MissingAtomic);
    let Some(oracle) = subject.oracle.as_ref().filter(|_| !may_race) else {
        return Ok(Fate::Survived);
    };
    Ok(match oracle.compare(tools, &mutation.apply(source))? {
        Difference::None => Fate::SameBytes,
        Difference::Rounding => Fate::SameButForRounding,
        Difference::Real => Fate::Survived,
    })
}
