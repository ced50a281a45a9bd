//! A diff by line.

use gpulap_report::Screen;
use gpulap_report::diff::{By, Diff, Format, Request};
use gpulap_synthetic::{dispatch, from_stack};
use gpulap_trace::read::Recording;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{assert_says, pick_each, record};

/// A hundred steps of a function in this checkout. Each launch has a line, a kernel and a time.
fn run(checkout: &str, launches: &[(u32, u32, u64)]) -> TempDir {
    record(&["gemm", "add", "gelu", "fused", "norm"], |producer| {
        let path = format!("/{checkout}/net.py");
        for at in (0..100).map(|step| step * 100_000) {
            let commands = Vec::from_iter(launches.iter().map(|&(line, kernel, ns)| {
                let stack = if line > 0 { producer.stack(&[("forward", &path, line)]) } else { 0 };
                from_stack(stack, dispatch(kernel, at, at + ns))
            }));
            producer.run(0, at, &commands);
        }
    })
}

fn diff(old: &[TempDir], new: &[TempDir]) -> Value {
    let open =
        |runs: &[TempDir]| Vec::from_iter(runs.iter().map(|it| Recording::open(&[it]).unwrap()));
    let request = Request { by: By::Line, ..Request::default() };
    let mut out = Vec::new();
    let diff = Diff::of(&open(old), &open(new), &request).unwrap();
    diff.write(Format::Json, Screen::default(), &mut out).unwrap();
    serde_json::from_slice(&out).unwrap()
}

const FIELDS: &str = "old_caller_line caller_line verdict old_total_ns new_total_ns";

#[test]
fn lines_are_matched_after_they_have_moved() {
    let old = || run("main", &[(10, 0, 5000), (11, 0, 1000), (12, 1, 500), (12, 2, 500)]);
    // A comment has moved every line by one. The second is slower, and the third is fused.
    let new = || run("branch", &[(11, 0, 5000), (12, 0, 2000), (13, 3, 700)]);
    let rows = json!([
        [11, 12, "slower", 100_000, 200_000],
        [12, 13, "faster", 100_000, 70_000],
        [10, 11, "same", 500_000, 500_000],
    ]);
    assert_eq!(pick_each(&diff(&[old()], &[new()])["lines"], FIELDS), rows);
    assert_eq!(pick_each(&diff(&[old(), old()], &[new(), new()])["lines"], FIELDS), rows);
}

#[test]
fn an_inserted_line_is_not_taken_for_the_one_whose_number_it_has() {
    let old = run("main", &[(10, 0, 5000), (11, 1, 500)]);
    let new = run("main", &[(10, 4, 300), (11, 0, 5000), (12, 1, 500)]);
    let rows = json!([
        [null, 10, "appeared", null, 30_000],
        [10, 11, "same", 500_000, 500_000],
        [11, 12, "same", 50_000, 50_000],
    ]);
    assert_eq!(pick_each(&diff(&[old], &[new])["lines"], FIELDS), rows);
}

#[test]
fn a_version_without_stacks_is_pointed_out() {
    let report = diff(&[run("main", &[(0, 0, 5000)])], &[run("main", &[(10, 0, 5000)])]);
    let rows = json!([["net.py:10 in forward", "appeared"], ["(no stack)", "vanished"]]);
    assert_eq!(pick_each(&report["lines"], "name verdict"), rows);
    assert_says(&report["warnings"].to_string(), "old version was recorded without call stacks");
}
