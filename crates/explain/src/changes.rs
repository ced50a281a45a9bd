//! A kernel's explanation with those of its edits, and what each edit has changed.

use std::io::{self, Write};

use gpulap_report::output::{SCHEMA, units};
use serde::Serialize;
use serde_json::{Value, json};

use crate::Explanation;
use crate::summary::{count, figure, kind_name};

/// Counts that differ by less than this share are not worth a sentence.
const NOTABLE: f64 = 0.02;

/// All that `gpulap explain` has found.
#[derive(Debug)]
pub struct Explained {
    /// The kernel itself.
    pub baseline: Explanation,
    /// Its edits.
    pub edits: Vec<Edit>,
}

/// An edit of the kernel.
#[derive(Debug, Serialize)]
pub struct Edit {
    /// Its file, as it was given.
    pub name: String,
    /// Its verdict, as `bench` names it.
    pub verdict: String,
    /// The same with its ratio, or with what is wrong.
    pub verdict_text: String,
    /// How many times faster than the kernel it is.
    pub speedup: Option<f64>,
    /// Its explanation. A wrong edit has none.
    #[serde(flatten)]
    pub explanation: Option<Explanation>,
}

impl Explained {
    /// The command's JSON.
    pub fn json(&self) -> Value {
        let mut json = json!({ "schema": SCHEMA });
        merge(&mut json, json!(self.baseline));
        let edit = |edit: &Edit| {
            let mut json = json!(edit);
            json["changes"] = self.changes(edit).into();
            json
        };
        json["against"] = self.edits.iter().map(edit).collect();
        json
    }

    /// Writes a page that needs nothing else.
    pub fn write_page(&self, title: &str, out: &mut dyn Write) -> io::Result<()> {
        let kernel = |explanation: &Explanation| {
            let mut json = json!(explanation);
            json["headline"] = explanation.headline().into();
            json["sources"] = json!(explanation.sources);
            json["workgroups"]["spans"] = json!(explanation.workgroups.spans);
            json
        };
        let edit = |edit: &Edit| {
            let explanation = edit.explanation.as_ref().map(kernel);
            json!({ "name": edit.name, "verdict": edit.verdict, "verdict_text": edit.verdict_text, "changes": self.changes(edit), "explanation": explanation })
        };
        let edits: Value = self.edits.iter().map(edit).collect();
        let page = json!({ "kind": "explanation", "title": title, "baseline": kernel(&self.baseline), "edits": edits });
        gpulap_report::page::write_data(&page, out)
    }

    /// How an edit differs from the kernel, in short phrases.
    pub(crate) fn changes(&self, edit: &Edit) -> Vec<String> {
        let (old, Some(new)) = (&self.baseline, &edit.explanation) else { return Vec::new() };
        let mut changes = Vec::new();
        let mut compare = |name: &str,
                           pick: &dyn Fn(&Explanation) -> Option<f64>,
                           show: &dyn Fn(f64) -> String| {
            if let Some((old, new)) = pick(old).zip(pick(new))
                && (new - old).abs() > NOTABLE * old
            {
                changes.push(format!("{name}: {} → {}", show(old), show(new)));
            }
        };
        let amount = |count: Option<u64>| count.map(|count| count as f64);
        let size = |bytes: f64| units::size(bytes as u64);
        let worst =
            |ratios: &mut dyn Iterator<Item = Option<f64>>| ratios.flatten().reduce(f64::max);
        compare("invocations", &|it| Some(it.counts.invocations as f64), &count);
        compare("loaded", &|it| amount(it.counts.loaded_bytes), &size);
        compare("stored", &|it| amount(it.counts.stored_bytes), &size);
        compare("unique bytes", &|it| amount(it.counts.unique_bytes), &size);
        compare("loaded from shared memory", &|it| amount(it.counts.shared_loaded_bytes), &size);
        compare("flops", &|it| amount(it.counts.flops), &count);
        for operation in ["conversion", "integer", "integer_division", "transcendental"] {
            let pick = |it: &Explanation| {
                Some(it.counts.operations.as_ref()?.get(operation).copied().unwrap_or(0) as f64)
            };
            compare(&format!("{} operations", operation.replace('_', " ")), &pick, &count);
        }
        compare("atomics", &|it| amount(it.counts.atomics), &count);
        compare("barriers", &|it| amount(it.counts.barriers), &count);
        compare("active lanes", &|it| it.counts.active_lanes, &figure);
        compare(
            "most sectors over the ideal",
            &|it| worst(&mut it.bindings.iter().map(|it| it.sector_ratio)),
            &figure,
        );
        compare(
            "worst bank conflict",
            &|it| worst(&mut it.lines.iter().map(|it| it.bank_conflict_ratio)),
            &figure,
        );
        compare("registers", &|it| it.registers.map(f64::from), &figure);
        compare("scratch memory", &|it| it.scratch_bytes.map(f64::from), &size);
        for (verb, from, to) in [("gone", old, new), ("new", new, old)] {
            let own = from
                .findings
                .iter()
                .filter(|finding| to.findings.iter().all(|other| other.kind != finding.kind));
            changes.extend(own.map(|finding| {
                format!("{verb}: {} at {}", kind_name(finding.kind), finding.location)
            }));
        }
        changes
    }
}

fn merge(object: &mut Value, more: Value) {
    if let (Value::Object(object), Value::Object(more)) = (object, more) {
        object.extend(more);
    }
}
