//! `gpulap bench --against` and `--sweep`.

use serde_json::{Value, json};

use super::run;
use super::test_dir::{TestDir, each, entry_point, number, wgsl};

const DOUBLE: &str = "double.wgsl --groups 4 --input 4xf32=1,2,3,4 --input 4xf32";

/// Each workgroup does `STEP` elements. 3 does not compile, and 8 is wrong.
const TILED: &str = "#version 460
layout(local_size_x_id = 0) in;
layout(binding = 0) buffer Values { uint values[]; };
#if STEP == 3
#error three is odd
#endif
void main() {
    for (uint n = 0; n < min(STEP, 4); n++) values[gl_GlobalInvocationID.x * STEP + n] += 1;
}
";

fn doubling() -> TestDir {
    TestDir::new().with("double.wgsl", wgsl("f32", "b[i] = a[i] * 2;"))
}

fn names(rows: &Value) -> Vec<&str> {
    rows.as_array().unwrap().iter().map(|row| row["name"].as_str().unwrap()).collect()
}

#[test]
fn a_variant_that_writes_half_its_output_is_wrong_and_not_timed() {
    let dir = doubling().with("half.wgsl", wgsl("f32", "if i < 2 { b[i] = a[i] * 2; }"));
    let arguments = format!("{DOUBLE} --against half.wgsl double.wgsl");
    let report = dir.json(&arguments, 1);
    assert_eq!(each(&report, "outputs_match"), json!([null, false, true]));
    let [half, right] = [1, 2].map(|at| &report["variants"][at]);
    assert_eq!(
        json!([half["verdict"], half["samples"], half["median_ns"]]),
        json!(["wrong", 0, null])
    );
    assert_eq!(
        half["mismatches"],
        json!([{
            "index": 1, "type": "f32", "elements": 4, "differing": 2,
            "first": { "position": [2], "expected": "6", "found": "0" },
            "worst": { "position": [3], "expected": "8", "found": "0" },
        }])
    );
    assert_eq!(right["samples"], report["variants"][0]["samples"]);
    dir.bench(&arguments)
        .assert_says(1, &["half.wgsl is wrong on the given inputs: output 1: 2 of 4 f32"]);
}

#[test]
fn a_variant_that_clobbers_an_input_is_wrong_and_harms_no_other() {
    let dir = TestDir::new()
        .with("double.wgsl", wgsl("f32", "b[i] = a[i] * 2;").replacen("read_write", "read", 1))
        .with("clobber.wgsl", wgsl("f32", "a[i] *= 2; b[i] = a[i];"));
    let report = dir.json(&format!("{DOUBLE} --against clobber.wgsl double.wgsl"), 1);
    assert_eq!(each(&report, "outputs_match"), json!([null, false, true]));
    assert_eq!(report["variants"][1]["mismatches"][0]["index"], 0);
}

#[test]
fn a_variant_may_have_its_own_grid_entry_point_and_language() {
    let pairs = entry_point("pairs", "b[2 * i] = a[2 * i] * 2; b[2 * i + 1] = a[2 * i + 1] * 2;");
    let glsl = "#version 460
        layout(local_size_x = 4) in;
        layout(binding = 0) buffer A { float a[]; };
        layout(binding = 1) buffer B { float b[]; };
        void main() { b[gl_LocalInvocationIndex] = a[gl_LocalInvocationIndex] * FACTOR; }";
    let dir = doubling().with("two.wgsl", wgsl("f32", "b[i] = 0;") + &pairs).with("k.comp", glsl);
    let variants = "two.wgsl?entry=pairs&groups=2 two.wgsl?entry=pairs&groups=1 \
                    two.wgsl?entry=main k.comp?D=FACTOR=2&groups=4/wx";
    let report = dir.json(&format!("{DOUBLE} --against {variants}"), 1);
    assert_eq!(each(&report, "outputs_match"), json!([null, true, false, false, true]));
}

#[test]
fn floats_are_compared_within_the_tolerance() {
    let dir = doubling().with("near.wgsl", wgsl("f32", "b[i] = a[i] * 2.002;"));
    let arguments = format!("{DOUBLE} --against near.wgsl");
    dir.bench(&arguments).assert_says(1, &["4 of 4 f32", "raise --rtol or --atol"]);
    let report = dir.json(&format!("{arguments} --rtol 0.002"), 0);
    assert_eq!(each(&report, "outputs_match"), json!([null, true]));
    dir.bench(&format!("{arguments} --rtol 0.002 --type 1=u32")).assert_says(1, &["4 of 4 u32"]);
}

#[test]
fn a_verdict_follows_from_the_interval_of_the_ratio() {
    let arguments = format!("bench {DOUBLE} --against double.wgsl --batch 1 --format json");
    let report = run(doubling().command(&arguments).args(["--max-time", "500ms"])).json(0);
    let variant = &report["variants"][1];
    // A slow machine may fit too few rounds into that time to bound the ratio.
    let is_brief = number(&variant["samples"]) < 12.0;
    let bound = |field: &str, open: f64| match &variant[field] {
        Value::Null if is_brief => open,
        bound => number(bound),
    };
    let low = bound("speedup_low", 0.0);
    let high = bound("speedup_high", f64::INFINITY);
    let ratio = number(&variant["speedup"]);
    let verdict = match (low, high) {
        _ if low >= 1.0 / 1.01 && high <= 1.01 => "same",
        _ if low > 1.005 => "faster",
        _ if high < 1.0 / 1.005 => "slower",
        _ => "inconclusive",
    };
    assert!([low, ratio, high].is_sorted() && variant["verdict"] == verdict, "{variant}");
}

#[test]
fn a_baseline_that_changes_nothing_or_is_not_as_expected_is_reported() {
    let dir = doubling();
    let zeros = "double.wgsl --input f32 --input f32 --against double.wgsl";
    assert_eq!(each(&dir.json(zeros, 0), "outputs_match"), json!([null, true]));
    let report = dir.json(&format!("{zeros} --checks differs"), 0);
    assert!(report["warnings"][0].as_str().unwrap().contains("changes none of its inputs"));
    let report = dir.json(&format!("{DOUBLE} --expect 1=4xf32=2,4,6,9"), 1);
    assert_eq!(each(&report, "verdict"), json!(["wrong"]));
}

#[test]
fn a_variant_that_cannot_run_is_left_out_by_name() {
    let dir = doubling()
        .with("ints.wgsl", wgsl("i32", "b[i] = a[i];"))
        .with("third.wgsl", wgsl("f32", "b[i] = a[i];").replace("binding(1)", "binding(2)"));
    for (variant, words) in [
        ("none.wgsl", "cannot read \"none.wgsl\""),
        ("ints.wgsl", "does not fit ints.wgsl's \"a\""),
        ("third.wgsl", "binding 2, which the baseline does not have"),
        ("double.wgsl?entry=triple", "triple"),
    ] {
        let ran = dir.bench(&format!("{DOUBLE} --against {variant} double.wgsl --format json"));
        assert_eq!(names(&ran.json(2)["left_out"]), [variant]);
        assert_eq!(each(&ran.json(2), "outputs_match"), json!([null, true]));
        assert!(ran.stderr.contains(words), "{ran:?}");
    }
    let mistyped = dir.bench(&format!("{DOUBLE} --against double.wgsl?grid=2"));
    mistyped.assert_refusal(2, "\"grid=2\" is none of");
}

#[test]
fn a_sweep_ranks_correct_variants_and_lists_those_that_are_wrong_or_do_not_build() {
    let dir = TestDir::new().with("k.comp", TILED);
    let arguments = "k.comp --input 64xu32=1 -D STEP=1 --groups 64/STEP/wx --sweep STEP=8,3,2,4";
    let report = dir.json(&format!("{arguments} --sweep 0=1,4"), 1);
    let ranked = names(&report["variants"]);
    let mut right = ranked[1..5].to_vec();
    right.sort_unstable();
    assert_eq!(right, ["STEP=2 0=1", "STEP=2 0=4", "STEP=4 0=1", "STEP=4 0=4"]);
    assert_eq!([ranked[0], ranked[5], ranked[6]], ["baseline", "STEP=8 0=1", "STEP=8 0=4"]);
    assert_eq!(each(&report, "outputs_match"), json!([null, true, true, true, true, false, false]));
    assert_eq!(names(&report["left_out"]), ["STEP=3 0=1", "STEP=3 0=4"]);
    dir.bench(arguments).assert_says(1, &["STEP=8 is wrong", "STEP=3 was left out", "k.comp:5"]);
}

#[test]
fn the_first_point_is_the_baseline_if_the_kernel_needs_its_value() {
    let dir = TestDir::new().with("k.comp", TILED);
    let arguments = "k.comp --input 8xu32=1 --groups 8/STEP --sweep";
    let report = dir.json(&format!("{arguments} STEP=3,2,4"), 0);
    assert_eq!(names(&report["variants"]), ["STEP=2", "STEP=4"]);
    assert_eq!(each(&report, "outputs_match"), json!([null, true]));
    dir.bench(&format!("{arguments} STEP=3")).assert_says(2, &["no point", "three is odd"]);
    dir.bench(&format!("{arguments} STEP=1 --sweep STEP=2")).assert_refusal(2, "swept twice");
}

#[test]
fn a_sweep_sets_overrides_and_leaves_out_what_the_device_cannot_run() {
    let source = "override SIZE = 1u;
        @group(0) @binding(0) var<storage, read_write> a: array<u32>;
        @compute @workgroup_size(SIZE)
        fn main(@builtin(global_invocation_id) id: vec3<u32>) { a[id.x] += 1; }";
    let dir = TestDir::new().with("k.wgsl", source);
    let report = dir.json("k.wgsl --input 8xu32 --groups 8/wx --sweep SIZE=4,65536", 0);
    assert_eq!(names(&report["variants"]), ["baseline", "SIZE=4"]);
    assert_eq!(each(&report, "outputs_match"), json!([null, true]));
    assert_eq!(names(&report["left_out"]), ["SIZE=65536"]);
    dir.bench("k.wgsl --input 8xu32 --sweep SIZES=4,8").assert_says(2, &["no point", "SIZES"]);
}
