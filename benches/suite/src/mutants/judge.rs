//! Runs `gpulap bench` on a kernel's edits, and reads its verdicts.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use gpulap_harness::attempt;
use serde_json::Value;

use super::{LIMIT, Tools};

/// Only the checks matter here, and not the times.
pub const QUICK_TIMING: [&str; 3] = ["--min-time=1ms", "--max-time=1ms", "--timeout=5s"];

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    /// `outputs_match` is true.
    Right,
    /// `outputs_match` is false, for this `reason`.
    Wrong(String),
    NotCompiled,
    /// `outputs_match` is null, or gpulap failed.
    Undecided,
}

#[derive(Clone)]
pub struct Verdict {
    pub answer: Answer,
    /// gpulap's message about this edit.
    pub message: String,
}

/// Returns a verdict for each edit. Edits are named as `--against` takes them.
///
/// All edits go into one call. If that yields no result, they are bisected to find the cause.
pub fn judge(
    tools: &Tools,
    folder: &Path,
    baseline: &[String],
    edits: &[String],
) -> Result<Vec<Verdict>> {
    let mut verdicts = Vec::new();
    let mut pending = vec![edits];
    while let Some(some) = pending.pop() {
        match bench(tools, folder, baseline, some) {
            Ok(result) => {
                let first = &result["variants"][0];
                ensure!(first["outputs_match"] != false, "the baseline is called wrong: {first}");
                verdicts.extend(some.iter().map(|edit| verdict_in(&result, edit)));
            }
            Err(error) if some.len() == 1 => {
                verdicts.push(failure(&some[0], &format!("{error:#}")))
            }
            Err(_) => {
                if some.len() == edits.len() {
                    bench(tools, folder, baseline, &[]).context("the baseline does not run")?;
                }
                let (first, second) = some.split_at(some.len() / 2);
                pending.extend([second, first]);
            }
        }
    }
    Ok(verdicts)
}

/// Returns the JSON of one call, whatever its exit status.
fn bench(tools: &Tools, folder: &Path, baseline: &[String], edits: &[String]) -> Result<Value> {
    let mut gpulap = tools.gpulap(folder);
    gpulap.arg("bench").args(baseline).args(QUICK_TIMING).arg("--format=json");
    if !edits.is_empty() {
        gpulap.arg("--against").args(edits);
    }
    let ended = attempt(&mut gpulap, LIMIT)?;
    let result = serde_json::from_str(&ended.stdout).ok();
    result.with_context(|| format!("{} ({})", ended.stderr.trim(), ended.status))
}

fn verdict_in(result: &Value, edit: &str) -> Verdict {
    let find = |list: &str| result[list].as_array()?.iter().find(|it| it["name"] == edit);
    let Some(variant) = find("variants") else {
        let error = find("left_out").and_then(|it| it["error"].as_str());
        return failure(edit, error.unwrap_or("the result does not mention it"));
    };
    let answer = match variant["outputs_match"].as_bool() {
        Some(true) => Answer::Right,
        Some(false) => Answer::Wrong(variant["reason"].as_str().unwrap_or("none given").into()),
        None => Answer::Undecided,
    };
    let fields = ["verdict", "reason", "checks", "max_error", "allowed_error", "mismatches"];
    let given = fields.iter().filter(|field| !variant[field].is_null());
    let message: Vec<_> = given.map(|field| format!("{field} {}", variant[field])).collect();
    Verdict { answer, message: message.join(", ") }
}

/// Only a message with a line number is a compile error. Any other failure counts against gpulap.
fn failure(edit: &str, message: &str) -> Verdict {
    let file = edit.split('?').next().unwrap_or(edit);
    let has_line_number = |after: &str| {
        let number = after.strip_prefix([':', '(']).unwrap_or_default();
        number.starts_with(|first: char| first.is_ascii_digit())
    };
    let is_compilers = message.split(file).skip(1).any(has_line_number)
        && message.to_lowercase().contains("error");
    let answer = if is_compilers { Answer::NotCompiled } else { Answer::Undecided };
    Verdict { answer, message: message.into() }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_false_match_is_a_catch() {
        let result = json!({
            "variants": [
                {"name": "a.cu", "outputs_match": true},
                {"name": "b.cu", "outputs_match": false, "reason": "repeat"},
                {"name": "c.cu", "outputs_match": null},
            ],
            "left_out": [
                {"name": "d.cu", "error": "d.cu(3): error: expected a \";\""},
                {"name": "e.cu", "error": "e.cu: an error of the device"},
            ],
        });
        let answer = |edit| verdict_in(&result, edit).answer;
        assert_eq!(answer("a.cu"), Answer::Right);
        assert_eq!(answer("b.cu"), Answer::Wrong("repeat".into()));
        assert_eq!(answer("d.cu"), Answer::NotCompiled);
        for edit in ["c.cu", "e.cu", "f.cu"] {
            assert_eq!(answer(edit), Answer::Undecided);
        }
    }
}
