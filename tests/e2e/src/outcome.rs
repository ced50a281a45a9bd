//! What a recorded program left, and the checks that most cases make of it.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use gpulap_harness::{Dispatch, Recording, Summary};
use serde_json::Value;

pub struct Outcome {
    pub timing: &'static str,
    /// No honest time can exceed this.
    pub lifetime: Duration,
    pub recording: Recording,
    pub summary: Summary,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// Checks that exactly these kernels ran, and that the chosen method timed every dispatch.
    pub fn expect_counts(&self, counts: &[(&str, u64)]) -> Result<()> {
        self.expect_counted(counts)?;
        self.summary.ensure_all_timed_by(self.timing)?;
        let Summary { busy_ns, span_ns, .. } = self.summary;
        let lifetime_ns = self.lifetime.as_nanos() as u64;
        ensure!(
            0 < busy_ns && busy_ns <= span_ns && span_ns <= lifetime_ns,
            "busy for {busy_ns} ns of {span_ns}, in a process that lived for {lifetime_ns}"
        );
        Ok(())
    }

    /// Checks that exactly these kernels ran, whether or not they were timed.
    pub fn expect_counted(&self, counts: &[(&str, u64)]) -> Result<()> {
        let (seen, expected) = (self.summary.counts(), BTreeMap::from_iter(counts.to_vec()));
        ensure!(seen == expected, "counted {seen:?}, not {expected:?}\n{}", self.stderr);
        ensure!(self.summary.dispatches == expected.values().sum::<u64>());
        Ok(())
    }

    /// Checks that exactly these dispatches ran, each a kernel and its groups on the first axis,
    /// and that their times put them one after another.
    pub fn expect_sequence(&self, sequence: &[(&str, u32)]) -> Result<()> {
        let dispatches = self.dispatches()?;
        let seen: Vec<_> = dispatches.iter().map(|it| (&*it.kernel, it.groups_x)).collect();
        let expected: Vec<_> =
            sequence.iter().map(|&(name, groups)| (name, Some(groups))).collect();
        ensure!(seen == expected, "ran {seen:?}, not {expected:?}");
        self.expect_counts(&self.summary.counts().into_iter().collect::<Vec<_>>())?;
        for [earlier, later] in dispatches.array_windows() {
            let (end, start) = (earlier.interval().map(|it| it.end), later.start_ns);
            // Each end is rounded to a nanosecond.
            ensure!(end <= start.map(|ns| ns + 1), "{earlier:?} overlaps {later:?}");
        }
        Ok(())
    }

    /// Checks that one kernel has timestamps and is marked, while another keeps the shader clock.
    pub fn expect_lone_fallback(&self, fell_back: &str, other: &str) -> Result<()> {
        self.summary.ensure_all_timed_by("mixed")?;
        assert_eq!(self.fact(fell_back, "timing")?, "timestamp");
        assert_eq!(self.fact(other, "timing")?, "shader");
        ensure!(self.fact(fell_back, "fallback")?.is_string(), "no reason is given");
        ensure!(self.fact(other, "fallback")?.is_null(), "{other} is marked too");
        ensure!(self.stderr.contains("fell back"), "the table has no mark:\n{}", self.stderr);
        Ok(())
    }

    pub fn expect_warning(&self, words: &str) -> Result<()> {
        let warnings = &self.summary.warnings;
        ensure!(warnings.iter().any(|it| it.contains(words)), "no {words:?} in {warnings:?}");
        Ok(())
    }

    pub fn dispatches(&self) -> Result<Vec<Dispatch>> {
        self.recording.csv("dispatches")
    }

    /// The rows of a view, as JSON.
    pub fn view(&self, view: &str) -> Result<Vec<Value>> {
        let report: Value = self.recording.json(&["--view", view])?;
        let rows = if view == "dispatches" { "executions" } else { view };
        report[rows].as_array().cloned().with_context(|| format!("no {view} in {report}"))
    }

    /// One field of a kernel's row, beyond those that every report has.
    pub fn fact(&self, kernel: &str, field: &str) -> Result<&Value> {
        self.summary.kernel(kernel)?.more.get(field).with_context(|| format!("no field {field}"))
    }
}

/// Some fields of each row, as an array of arrays.
pub fn columns(rows: &[Value], fields: &[&str]) -> Value {
    rows.iter().map(|row| Value::from_iter(fields.iter().map(|field| row[field].clone()))).collect()
}
