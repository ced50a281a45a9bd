//! NVTX ranges.

use std::collections::BTreeMap;

use anyhow::Result;
use gpulap_cuda_tests::Mocks;
use gpulap_harness::{Outcome, Program, cases, expect_equal};
use serde_json::json;

cases![
    nested,
    opened_before_cuda_and_never_closed,
    domains,
    threads,
    ended_thread,
    first_on_two_threads
];

const NESTED: [(&str, usize); 4] = [("", 2), ("step", 2), ("step > layer", 8), ("step > graph", 2)];

/// Checks how many dispatches lie directly inside each path.
fn expect_paths(program: Program, expected: &[(&str, usize)]) -> Result<Outcome> {
    let outcome = program.record(&[])?;
    let (dispatches, mut found) = (outcome.dispatches()?, BTreeMap::new());
    for row in &dispatches {
        *found.entry(row.label.as_str()).or_default() += 1;
    }
    expect_equal(found, expected.iter().copied().collect())?;
    Ok(outcome)
}

fn nested(mocks: &Mocks) -> Result<()> {
    let rows = expect_paths(Program::new(mocks, "nested_ranges"), &NESTED)?.rows("labels", &[])?;
    let figures = |path: &str| {
        let row = rows.iter().find(|row| row["path"] == path)?;
        Some([&row["count"], &row["dispatches"]])
    };
    expect_equal(json!(["step", "step > layer"].map(figures)), json!([[1, 12], [2, 8]]))
}

fn opened_before_cuda_and_never_closed(mocks: &Mocks) -> Result<()> {
    expect_paths(Program::new(mocks, "range_before_cuda"), &[("main", 3)]).map(drop)
}

fn domains(mocks: &Mocks) -> Result<()> {
    expect_paths(Program::new(mocks, "domain_ranges"), &[("registered", 2), ("plain", 3)]).map(drop)
}

fn threads(mocks: &Mocks) -> Result<()> {
    let expected = [("", 1), ("worker", 4), ("main", 2)];
    expect_paths(Program::new(mocks, "ranges_of_threads"), &expected).map(drop)
}

fn ended_thread(mocks: &Mocks) -> Result<()> {
    let expected = [("left open", 1), ("", 2)];
    expect_paths(Program::new(mocks, "range_of_an_ended_thread"), &expected).map(drop)
}

fn first_on_two_threads(mocks: &Mocks) -> Result<()> {
    expect_paths(Program::new(mocks, "first_ranges_at_once"), &[("left open", 2)]).map(drop)
}
