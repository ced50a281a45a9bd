//! The checks of `gpulap bench` on files: what each catches, and what none may refuse.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::test_dir::{TestDir, each, number, wgsl};

const PAIR: &str = "--groups 64 --input 4096xf32=random --input 4096xf32";
const DOT: &str = "--input 65536xf32=random --input 1024xf32=random --input 64xf32";

/// A folder with a copy of every kernel in `tests/kernels`.
pub fn dir() -> TestDir {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/kernels");
    fs::read_dir(folder).unwrap().map(Result::unwrap).fold(TestDir::new(), |dir, file| {
        dir.with(file.file_name().to_str().unwrap(), fs::read(file.path()).unwrap())
    })
}

/// GLSL with 64 invocations in a workgroup, of which each has an `i`.
fn glsl(declarations: &str, body: &str) -> String {
    format!(
        "#version 450
         layout(local_size_x = 64) in;
         layout(binding = 0) readonly buffer X {{ float x[]; }};
         layout(binding = 1) buffer Y {{ float y[]; }};
         {declarations}
         void main() {{ uint i = gl_GlobalInvocationID.x; {body} }}"
    )
}

/// For each variant but the baseline, the check that caught it, or else `right` or `unchecked`.
pub fn reasons(report: &Value) -> Vec<&str> {
    let reason = |variant: &'_ Value| match variant["outputs_match"].as_bool() {
        Some(true) => "right",
        Some(false) => ["differs", "unwritten", "other_inputs", "repeat", "out_of_bounds", "fault"]
            .into_iter()
            .find(|&reason| variant["reason"] == reason && variant["verdict"] == "wrong")
            .unwrap(),
        None => "unchecked",
    };
    report["variants"].as_array().unwrap()[1..].iter().map(reason).collect()
}

/// Benchmarks edits of a kernel's body against it. Each edit comes with its expected [`reasons`].
#[track_caller]
fn assert_edits(flags: &str, declarations: &str, baseline: &str, edits: &[(&str, &str)]) -> Value {
    let mut dir = TestDir::new().with("k.comp", glsl(declarations, baseline));
    let mut arguments = format!("k.comp {flags} --against");
    for (number, (body, _)) in edits.iter().enumerate() {
        dir = dir.with(&format!("{number}.comp"), glsl(declarations, body));
        arguments += &format!(" {number}.comp");
    }
    let expected: Vec<_> = edits.iter().map(|edit| edit.1).collect();
    let is_any_wrong = expected.iter().any(|it| !["right", "unchecked"].contains(it));
    let report = dir.json(&arguments, is_any_wrong.into());
    assert_eq!(reasons(&report), expected, "{report:#}");
    report
}

#[test]
fn skipped_stores_and_sums_into_the_output_are_wrong() {
    let dir = dir();
    let arguments =
        format!("relu.comp {PAIR} --against relu_skips_zeros.comp relu_adds.comp relu.comp");
    let report = dir.json(&arguments, 1);
    assert_eq!(reasons(&report), ["unwritten", "unwritten", "right"]);
    let all = ["differs", "unwritten", "other_inputs", "repeat", "out_of_bounds", "fault"];
    assert_eq!(report["variants"][3]["checks"], json!(all));
    let said = [
        "(unwritten)",
        "prefilled with garbage",
        "skips stores",
        "relu.comp is right on the given",
    ];
    dir.bench(&arguments).assert_says(1, &said);
}

#[test]
fn a_variant_that_skips_finished_work_is_wrong() {
    let report = dir().json(&format!("lazy.comp -D LAZY=0 {PAIR} --against lazy.comp?D=LAZY=1"), 1);
    assert_eq!(reasons(&report), ["unwritten"]);
}

#[test]
fn tiny_outputs_are_not_within_tolerance_of_zero() {
    let arguments = "tiny.comp --groups 8 --input 512xf32=random --input 512xf16";
    let report = dir().json(&format!("{arguments} --against tiny_idle.comp tiny.comp"), 1);
    assert_eq!(reasons(&report), ["differs", "right"]);
    let tail = "y[i] = x[i] * (i % 2 == 0 ? 1 : 1e-9);";
    assert_edits(PAIR, "", tail, &[("y[i] = i % 2 == 0 ? x[i] : 0;", "differs"), (tail, "right")]);
}

#[test]
fn outputs_that_are_all_nan_are_compared_on_inputs_that_give_numbers() {
    let report =
        dir().json(&format!("entropy.comp {PAIR} --against entropy_half.comp entropy.comp"), 1);
    assert_eq!(reasons(&report), ["other_inputs", "right"]);
}

#[test]
fn a_missing_guard_is_named_with_its_binding_and_index() {
    let arguments = "guarded.comp --groups 16 --input 1000xf32=random --input 1000xf32";
    let report = dir().json(&format!("{arguments} --against unguarded.comp"), 1);
    assert_eq!(reasons(&report), ["out_of_bounds"]);
    let explanation = report["variants"][1]["explanation"].as_str().unwrap();
    assert!(explanation.contains("y[1000] at set 0, binding 1"), "{explanation}");
}

#[test]
fn races_are_wrong_whatever_the_schedule() {
    let arguments = "count.comp --groups 4096 --input 1xu32 --against count_racy.comp count.comp";
    assert_eq!(reasons(&dir().json(arguments, 1)), ["repeat", "right"]);
    // Each invocation reads what an earlier one wrote, which works as long as they run in order.
    let shift = "uint t = i % 64; s[t] = x[i]; barrier(); y[i] = s[t / 2];";
    assert_edits(
        PAIR,
        "shared float s[64];",
        shift,
        &[(&shift.replace("barrier();", ""), "repeat")],
    );
}

#[test]
fn a_sum_in_another_order_is_right_and_one_that_lacks_a_term_or_digits_is_not() {
    let dir = dir();
    let dot = String::from_utf8(dir.read("dot.comp")).unwrap();
    let dir = dir
        .with("dropped.comp", dot.replace("k<K;", "k<K-1;"))
        .with("half.comp", dot.replace("*b[k]", "*unpackHalf2x16(packHalf2x16(vec2(b[k]))).x"));
    let report =
        dir.json(&format!("dot.comp {DOT} --against dot_reordered.comp dropped.comp half.comp"), 1);
    assert_eq!(reasons(&report), ["right", "differs", "differs"]);
    let [error, allowed] = ["max_error", "allowed_error"].map(|field| each(&report, field));
    assert!(0.0 < number(&error[1]) && number(&error[1]) <= number(&allowed[1]), "{report}");
    assert!(number(&error[3]) > number(&allowed[3]), "{report}");
    let strict =
        dir.json(&format!("dot.comp {DOT} --against dot_reordered.comp --atol 0 --rtol 0"), 1);
    assert_eq!(reasons(&strict), ["differs"]);
}

#[test]
fn fused_operations_reciprocals_and_other_forms_of_a_function_are_right() {
    let gelu = "float v = 4 * x[i], u = 0.7978846 * (v + 0.044715 * v * v * v);";
    let by_tanh = format!("{gelu} y[i] = 0.5 * v * (1 + tanh(clamp(u, -15, 15))) / 3;");
    let by_sigmoid =
        format!("{gelu} y[i] = v * (1.0 / 3) * (1 / (1 + exp2(fma(u, -2.88539, 0))));");
    assert_edits(PAIR, "", &by_tanh, &[(&by_sigmoid, "right")]);
    assert_edits(PAIR, "", &by_sigmoid, &[(&by_tanh, "right")]);
}

#[test]
fn an_integer_on_a_threshold_may_round_either_way() {
    let dir = TestDir::new()
        .with("k.comp", glsl("", "y[i] = uintBitsToFloat(uint(abs(x[i]) / 3e-5));"))
        .with("right.comp", glsl("", "y[i] = uintBitsToFloat(uint(abs(x[i]) * 1e5 / 3));"))
        .with("wrong.comp", glsl("", "y[i] = uintBitsToFloat(uint(abs(x[i]) / 3e-5 + 0.1));"));
    let arguments =
        format!("k.comp {PAIR} --type 1=u32 --checks differs --against right.comp wrong.comp");
    assert_eq!(reasons(&dir.json(&arguments, 1)), ["right", "differs"]);
    assert_eq!(reasons(&dir.json(&format!("{arguments} --rtol 0"), 1)), ["differs", "differs"]);
}

#[test]
fn shortcuts_for_the_given_data_are_wrong_unless_that_check_is_left_out() {
    let flags = "--input 64xf32=2 --input 64xf32 --constant f32=1";
    let constants = "layout(push_constant) uniform C { float a; };";
    let scaled = "y[i] = a * x[i] / sqrt(x[i] * x[i] + 1e-6);";
    let shortcuts = [
        "y[i] = a;",
        "y[i] = a * x[0] / sqrt(x[i] * x[i] + 1e-6);",
        "y[i] = a * abs(x[i]) / sqrt(x[i] * x[i] + 1e-6);",
        "y[i] = a * x[i] / sqrt(x[i] * x[i]);",
        "y[i] = x[i] / sqrt(x[i] * x[i] + 1e-6);",
    ];
    assert_edits(flags, constants, scaled, &shortcuts.map(|it| (it, "other_inputs")));
    let narrowed = format!("{flags} --checks differs,unwritten");
    let report = assert_edits(&narrowed, constants, scaled, &shortcuts.map(|it| (it, "right")));
    assert_eq!(report["variants"][1]["checks"], json!(["differs", "unwritten"]));
}

#[test]
fn a_softmax_that_overflows_is_wrong_and_masks_stay() {
    let softmax = |maximum: &str| {
        format!(
            "float m = x[0], s = 0; for (uint k = 0; k < 64; k++) m = {maximum};
             for (uint k = 0; k < 64; k++) s += exp(x[k] - m); y[i] = exp(x[i] - m) / s;"
        )
    };
    let edits = [(&*softmax("0"), "other_inputs")];
    assert_edits("--input 64xf32=random --input 64xf32", "", &softmax("max(m, x[k])"), &edits);
    let masked = "--input 64xf32=-inf,".to_owned() + &["0.5"; 63].join(",") + " --input 64xf32";
    assert_edits(
        &masked,
        "",
        "y[i] = exp(x[i] / 64);",
        &[("y[i] = i == 0 ? 0 : exp(x[i] / 64);", "right")],
    );
}

#[test]
fn values_on_which_the_baseline_leaves_its_buffers_are_dropped() {
    let gather = "y[i] = x[uint(x[i])] + 0.5;";
    let report = assert_edits("--input 64xf32=7 --input 64xf32", "", gather, &[(gather, "right")]);
    assert!((1..8).contains(&report["other_inputs"].as_u64().unwrap()), "{report}");
}

#[test]
fn where_nothing_can_be_checked_nothing_is_called_right() {
    let dir = TestDir::new()
        .with("k.wgsl", wgsl("u32", "a[i] = min(a[i], 9);"))
        .with("idle.wgsl", wgsl("u32", ""));
    let report = dir.json("k.wgsl --input u32=1 --against idle.wgsl", 0);
    assert_eq!(reasons(&report), ["unchecked"]);
    assert_eq!(report["variants"][1]["verdict"], "inconclusive");
    assert!(report["warnings"][0].as_str().unwrap().contains("nothing could be checked"));
}

#[test]
fn every_timed_dispatch_sees_the_given_inputs() {
    // A second dispatch on the same memory would last for hours.
    for mode in ["batch", "rotate", "batch --batch 100 --cache-size 8Ki"] {
        let report = dir().json(
            &format!("grow.comp --groups 32 --input 32xu32=3 --timeout 20s --mode {mode}"),
            0,
        );
        assert!(number(&report["variants"][0]["samples"]) > 0.0);
    }
    // Each dispatch has a copy to itself, so the quick exit for settled values is never taken.
    let arguments = "relax.comp --input 64xf32=random --against relax.comp?D=EXTRA=1 --batch 16";
    let report = dir().json(arguments, 0);
    assert_eq!((reasons(&report), &report["copies"]), (vec!["right"], &json!(16)));
}

#[test]
fn inputs_that_are_too_small_for_the_grid_are_refused() {
    let dir = dir();
    let arguments = "relu.comp --groups 65535 --input 1024xf32 --input 1024xf32";
    for ran in [dir.run(arguments), dir.bench(arguments)] {
        ran.assert_refusal(2, "too small");
        ran.assert_says(2, &["y[1024] at set 0, binding 1"]);
    }
}

#[test]
fn the_result_says_how_much_was_written() {
    let dir = dir();
    let arguments = "relu.comp --input 65536xf32=random --input 65536xf32";
    for flags in ["", "--against relu.comp"] {
        dir.bench(&format!("{arguments} {flags}"))
            .assert_says(0, &["writes 64 of 65536 f32 elements"]);
    }
    let part = json!({ "index": 1, "offset": 0, "type": "f32", "type_source": "given", "elements": 65536, "written": 64 });
    assert_eq!(dir.json(arguments, 0)["parts"][1], part);
}

#[test]
fn a_variant_that_does_not_compile_does_not_stop_the_others() {
    let dir = dir().with("typo.comp", glsl("", "y[i] = mux(x[i], 0.0);"));
    let ran = dir.bench(&format!("relu.comp {PAIR} --against typo.comp relu.comp --format json"));
    let report = ran.json(2);
    assert_eq!(
        (reasons(&report), &report["left_out"][0]["name"]),
        (vec!["right"], &json!("typo.comp"))
    );
    assert!(ran.stderr.contains("typo.comp:6"), "{ran:?}");
}

/// With `FAULT`, 1 writes to an address at which nothing is, and 2 lasts for hours.
const FAULTY: &str = "#version 450
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_buffer_reference_uvec2 : require
layout(buffer_reference) buffer Word { uint value; };
layout(binding = 0) buffer A { uint a[]; };
void main() {
    uint i = gl_WorkGroupID.x, h = a[i];
    if (FAULT == 1) Word(uvec2(h * 64, 0)).value = 1;
    for (uint n = 0; FAULT == 2 && n < 60000; n++) { STEPS }
    a[i] = h + 1;
}";

#[test]
fn a_variant_that_crashes_or_hangs_does_not_stop_the_others() {
    let steps = "h = h * 3 + a[h & 1];".repeat(64);
    let dir = TestDir::new().with("k.comp", FAULTY.replace("STEPS", &steps));
    let arguments = "k.comp -D FAULT=0 --groups 60000 --input 60000xu32=1 --timeout 5s";
    // With its bounds checked, the first would never get as far as crashing.
    let against = "--checks differs,fault --against k.comp?D=FAULT=1 k.comp k.comp?D=FAULT=2 k.comp?D=FAULT=3";
    let report = dir.json(&format!("{arguments} {against} --output 0=@a.bin"), 1);
    assert_eq!(reasons(&report), ["fault", "right", "fault", "right"]);
    assert!(
        report["variants"][3]["explanation"].as_str().unwrap().contains("has not ended after 5s")
    );
    assert!(number(&report["variants"][4]["samples"]) > 0.0 && dir.read("a.bin").len() == 240_000);
    let checked = dir.json(&format!("{arguments} --against k.comp?D=FAULT=1"), 1);
    assert_eq!(reasons(&checked), ["out_of_bounds"]);
}

#[test]
fn a_sweep_goes_on_after_each_point_that_crashes() {
    let source = FAULTY.replace("STEPS", "").replace("FAULT == 1", "FAULT % 4 == 1");
    let dir = TestDir::new().with("k.comp", source);
    let arguments =
        "k.comp -D FAULT=0 --input u32=1 --checks differs,fault --sweep FAULT=1,3,4,5,6,7,8,9,10";
    let report = dir.json(arguments, 1);
    assert_eq!(reasons(&report), [["right"; 6].as_slice(), &["fault"; 3]].concat());
}

#[test]
fn a_check_that_does_not_exist_is_refused_with_those_that_do() {
    let ran = dir().gpulap("bench relu.comp --checks differs,bounds");
    ran.assert_says(2, &["\"bounds\" is no check", "out_of_bounds"]);
}

#[test]
fn an_update_below_the_rounding_of_the_given_values_is_still_checked() {
    let state = "--groups 64 --input 4096xf32=random --input 4096xf32=random";
    let step = "y[i] -= rate * (x[i] + decay * y[i]);";
    let edits = [
        ("y[i] -= rate * x[i];", "other_inputs"),
        ("y[i] = y[i] * (1 - rate * decay) - rate * x[i];", "right"),
    ];
    let constants = "layout(push_constant) uniform C { float rate, decay; };";
    assert_edits(&format!("{state} --constant 2xf32=3e-4,0.01"), constants, step, &edits);
    let edits = [("", "other_inputs"), ("y[i] = fma(-1e-7, x[i], y[i]);", "right")];
    assert_edits(state, "", "y[i] -= 1e-7 * x[i];", &edits);
}

#[test]
fn a_small_field_is_not_judged_by_the_scale_of_a_large_one() {
    let sums = |step: &str, divisor: u32| {
        format!(
            "float energy = 0, mean = 0;
             for (int k = 0; k < 1024; k++) {{ float v = x[i * 1024 + {step}]; energy += abs(v); mean += v; }}
             y[2 * i] = energy; y[2 * i + 1] = mean / {divisor};"
        )
    };
    let edits = [(&*sums("k", 1023), "differs"), (&*sums("1023 - k", 1024), "right")];
    assert_edits("--input 65536xf32=random --input 128xf32", "", &sums("k", 1024), &edits);
}

#[test]
fn an_edit_that_never_reads_its_indices_is_wrong() {
    let labels = "layout(binding = 2) readonly buffer L { uint labels[]; };";
    let (flags, gather) = (format!("{PAIR} --input 4096xu32"), "y[i] = x[labels[i]];");
    assert_edits(&flags, labels, gather, &[("y[i] = x[0];", "other_inputs"), (gather, "right")]);
}

#[test]
fn an_angle_may_be_rounded_differently() {
    let turn = |frequency| format!("y[i] = x[i] * cos(float(i / 8) * {frequency});");
    let edits = [
        (&*turn("(1 / pow(100.0, float(i % 8) / 8))"), "right"),
        (&*turn("pow(100.1, -float(i % 8) / 8)"), "differs"),
    ];
    assert_edits(PAIR, "", &turn("pow(100.0, -float(i % 8) / 8)"), &edits);
}
