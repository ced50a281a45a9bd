//! The counts of `gpulap explain`, against values that are derived by hand.

use gpulap_spirv::analysis::{BlockCounter, Miscount, Unrolling};
use serde_json::{Value, json};

use super::explain_what_ifs::{analyse, run};
use super::test_dir::{TestDir, number};

/// Unless a case says otherwise, there are `N` invocations, and `x` and `y` have `16 N` elements.
const N: u64 = 256;
const INPUTS: &str = "--groups 4 --input 4096xf32=random --input 4096xf32";

/// GLSL whose `body` begins on line 8.
fn glsl(declarations: &str, body: &str) -> String {
    format!(
        "#version 460
         {declarations}
         layout(local_size_x = 64) in;
         layout(binding = 0) readonly buffer X {{ float x[]; }};
         layout(binding = 1) buffer Y {{ float y[]; }};
         void main() {{
         uint i = gl_GlobalInvocationID.x, own = gl_LocalInvocationID.x;
         {body} }}"
    )
}

#[track_caller]
fn explain(file: &str, source: &str, inputs: &str) -> Value {
    let ran = TestDir::new()
        .with(file, source)
        .gpulap(&format!("explain {file} {inputs} --device vulkan?validate=on --format json"));
    ran.json(0)
}

/// Checks the loaded, stored and unique bytes, the flops, the atomics and the barriers.
#[track_caller]
fn assert_counts(report: &Value, expected: [u64; 6]) {
    let fields = ["loaded_bytes", "stored_bytes", "unique_bytes", "flops", "atomics", "barriers"];
    assert_eq!(json!(fields.map(|field| &report["counts"][field])), json!(expected), "{report:#}");
}

#[track_caller]
fn counted(declarations: &str, body: &str, expected: [u64; 6]) -> Value {
    let report = explain("k.comp", &glsl(declarations, body), INPUTS);
    assert_counts(&report, expected);
    report
}

#[track_caller]
fn line(report: &Value, number: u64) -> &Value {
    let found = report["lines"].as_array().unwrap().iter().find(|it| it["line"] == number);
    found.unwrap_or_else(|| panic!("no line {number} in {report:#}"))
}

#[test]
fn a_copy() {
    let report = counted("", "y[i] = x[i];", [4 * N, 4 * N, 8 * N, 0, 0, 0]);
    let own = line(&report, 8);
    assert_eq!(own["file"], "k.comp");
    assert_eq!((&own["executions"], &own["sector_ratio"]), (&json!(N), &json!(1.0)));
    assert_eq!(own["bytes_by_binding"], json!({ "x": 4 * N, "y": 4 * N }));
    assert_eq!(number(&own["active_lanes"]), number(&report["subgroup_size"]).min(64.0));
    assert_eq!(report["traced_share"], 1.0);
    let shares = report["lines"].as_array().unwrap().iter().map(|it| number(&it["time_share"]));
    assert!((shares.sum::<f64>() - 1.0).abs() < 1e-6, "{report:#}");
}

#[test]
fn a_strided_read_touches_a_sector_for_each_lane() {
    let report = counted("", "float v = x[16 * i];\n y[i] = v;", [4 * N, 4 * N, 8 * N, 0, 0, 0]);
    assert_eq!([&line(&report, 8)["sector_ratio"], &line(&report, 9)["sector_ratio"]], [8.0, 1.0]);
    let expected = json!({ "input": 0, "name": "x", "loaded_bytes": 4 * N, "stored_bytes": 0, "unique_bytes": 4 * N, "sector_ratio": 8.0 });
    assert_eq!(report["bindings"][0], expected);
}

#[test]
fn an_update_in_place_touches_each_byte_once_and_moves_it_twice() {
    let report =
        counted("", "y[i] = fma(x[0], y[i], 1.0);", [8 * N, 4 * N, 4 * N + 4, 2 * N, 0, 0]);
    assert_eq!(report["counts"]["unique_loaded_bytes"], 4 * N + 4);
    let limits = report["limits"].as_array().unwrap();
    assert!(limits.iter().any(|it| it["amount"] == 8 * N + 4), "{report:#}");
}

#[test]
fn each_line_has_its_own_unique_bytes() {
    // Ten lines share `x`, which takes two runs, and the last has `y` to itself.
    let loads = String::from_iter((1..=10).map(|k| format!("v += x[i / {k}] + x[i / {k} + 1];\n")));
    let report =
        explain("k.comp", &glsl("", &format!("float v = 0.0; {loads} y[i] += v;")), INPUTS);
    for k in 1..=10 {
        assert_eq!(line(&report, 7 + k)["unique_bytes"], 4 * (N.div_ceil(k) + 1), "{k}");
    }
    assert_eq!(line(&report, 18)["unique_bytes"], 4 * N);
}

#[test]
fn early_returns() {
    let body = "if (i >= 100) return;\n if (i % 4 == 0) return;\n y[i] = x[i] + 1.0;";
    let report = counted("", body, [300, 300, 600, 75, 0, 0]);
    assert_eq!([8, 9, 10].map(|it| number(&line(&report, it)["executions"])), [256.0, 100.0, 75.0]);
}

#[test]
fn a_loop_of_varying_length() {
    let iterations = 4 * (63 * 64 / 2);
    let body = "float sum = 0.0;\n for (uint k = 0; k < own; k++)\n sum += x[k];\n y[i] = sum;";
    let report = counted("", body, [4 * iterations, 4 * N, 4 * 63 + 4 * N, iterations, 0, 0]);
    assert_eq!(line(&report, 10)["executions"], iterations);
    assert_eq!(
        (&report["loops"][0]["line"], &report["loops"][0]["executions"]),
        (&json!(9), &json!(iterations + N))
    );
}

#[test]
fn a_line_with_no_counted_operation_is_listed() {
    let body = "float v = x[i];\n v = min(v, 0.5);\n y[i] = v;";
    assert_eq!(line(&counted("", body, [4 * N, 4 * N, 8 * N, 0, 0, 0]), 9)["executions"], N);
}

#[test]
fn function_calls() {
    let functions = "float square(float v) { return v * v; } float twice(inout float v) { v = square(v); return square(v) + v; }";
    let report = counted(
        functions,
        "float v = x[i]; if (i < 10) v = twice(v); y[i] = square(v);",
        [4 * N, 4 * N, 8 * N, N + 30, 0, 0],
    );
    assert_eq!(line(&report, 2)["flops"], N + 30);
}

#[test]
fn a_switch_with_a_fall_through() {
    let body = "float v = 1.0; switch (i % 4) { case 0: v = x[i]; case 1: v *= 3.0; break; case 2: return; } y[i] = v;";
    counted("", body, [N, 3 * N, 4 * N, N / 2, 0, 0]);
}

#[test]
fn a_reduction_in_shared_memory() {
    let body = "part[own] = x[i]; barrier();
        for (uint step = 32; step > 0; step /= 2) { if (own < step) part[own] += part[own + step]; barrier(); }
        if (own == 0) y[gl_WorkGroupID.x] = part[0];";
    let report = counted("shared float part[64];", body, [4 * N, 16, 4 * N + 16, 4 * 63, 0, 7 * N]);
    assert_eq!(report["counts"]["shared_loaded_bytes"], 4 * (2 * 63 + 1) * 4);
    assert_eq!(report["counts"]["shared_stored_bytes"], 4 * (64 + 63) * 4);
}

#[test]
fn a_column_of_shared_memory_is_one_bank() {
    let body = "rows[own][0] = x[i];\n padded[own][0] = rows[own][0];\n y[i] = padded[own][0];";
    let report =
        counted("shared float rows[64][32], padded[64][33];", body, [4 * N, 4 * N, 8 * N, 0, 0, 0]);
    let lanes = number(&report["subgroup_size"]).min(32.0);
    assert_eq!([8, 10].map(|it| number(&line(&report, it)["bank_conflict_ratio"])), [lanes, 1.0]);
}

#[test]
fn a_tiled_product() {
    let source = "#version 460
        layout(local_size_x = 8, local_size_y = 8) in;
        layout(binding = 0) readonly buffer A { float a[]; };
        layout(binding = 1) readonly buffer B { float b[]; };
        layout(binding = 2) writeonly buffer C { float c[]; };
        shared float left[8][8], right[8][8];
        void main() {
            uvec2 at = gl_GlobalInvocationID.xy, own = gl_LocalInvocationID.xy;
            float sum = 0.0;
            for (uint tile = 0; tile < 32; tile += 8) {
                left[own.y][own.x] = a[at.y * 32 + tile + own.x];
                right[own.y][own.x] = b[(tile + own.y) * 32 + at.x];
                barrier();
                for (uint k = 0; k < 8; k++) sum += left[own.y][k] * right[k][own.x];
                barrier();
            }
            c[at.y * 32 + at.x] = sum;
        }";
    let report = explain(
        "k.comp",
        source,
        "--groups 4,4 --input 1024xf32=random --input 1024xf32=random --input 1024xf32",
    );
    assert_counts(&report, [1024 * 4 * 8, 4096, 3 * 4096, 2 * 32 * 1024, 0, 8 * 1024]);
    assert_eq!(report["counts"]["shared_loaded_bytes"], 1024 * 32 * 8);
}

#[test]
fn a_histogram() {
    let declarations = "layout(binding = 2) buffer Bins { uint bins[]; }; shared uint near[4];";
    let body = "if (own < 4) near[own] = 0; barrier(); atomicAdd(near[own % 4], 1); atomicAdd(bins[i % 10], uint(x[i] > y[i]));";
    let report = explain("k.comp", &glsl(declarations, body), &format!("{INPUTS} --input 16xu32"));
    assert_counts(&report, [8 * N, 0, 8 * N + 40, 0, N, N]);
    assert_eq!(report["counts"]["shared_atomics"], N);
}

#[test]
fn vectors_matrices_and_built_in_functions() {
    let body = "vec4 v = vec4(x[i]); vec4 w = mat4(v, v, v, v) * (v * 2.0); y[i] = dot(v, w) + exp(v.x) + sqrt(w.y);";
    let report = counted("", body, [4 * N, 4 * N, 8 * N, (4 + 28 + 7 + 2) * N, 0, 0]);
    assert_eq!(report["counts"]["operations"]["transcendental"], 2 * N);
}

#[test]
fn arithmetic_is_counted_by_type() {
    let extension = "#extension GL_EXT_shader_explicit_arithmetic_types : require";
    let body = "float v = x[i]; f16vec2 h = f16vec2(v) * f16vec2(3.0); y[i] = float(double(v) * 3.0lf + 1.0lf) - float(h.y);";
    let operations =
        &counted(extension, body, [4 * N, 4 * N, 8 * N, 5 * N, 0, 0])["counts"]["operations"];
    assert_eq!(["f16", "f32", "f64"].map(|it| number(&operations[it]) as u64), [2 * N, N, 2 * N]);
}

#[test]
fn a_divisor_that_is_constant_after_inlining_is_no_division() {
    let function = "uint over(uint a, uint b) { return a / b; }";
    let report = counted(
        function,
        "y[over(i, 1)] = x[i % (own + 1)] * 2.0;",
        [4 * N, 4 * N, 4 * 64 + 4 * N, N, 0, 0],
    );
    assert_eq!(report["counts"]["operations"]["integer_division"], N);
}

#[test]
fn padding_in_a_structure_is_not_loaded() {
    let declarations = "struct Item { float weight; vec4 value; }; layout(binding = 2) buffer Items { Item items[]; };";
    let source =
        glsl(declarations, "Item item = items[i]; y[i] = item.weight + item.value.w + x[0];");
    assert_counts(
        &explain("k.comp", &source, &format!("{INPUTS} --input 2048xf32")),
        [24 * N, 4 * N, 24 * N + 4, 2 * N, 0, 0],
    );
}

#[test]
fn device_addresses() {
    let source = "#version 460
        #extension GL_EXT_buffer_reference : require
        layout(local_size_x = 64) in;
        layout(buffer_reference, buffer_reference_align = 4) buffer Floats { float at[]; };
        layout(push_constant) uniform Arguments { Floats x, y; };
        void main() { uint i = gl_GlobalInvocationID.x;
            float v = x.at[i / 2 * 16];
            y.at[i] = v + 1.0; }";
    let report = explain("k.comp", source, INPUTS);
    assert_counts(&report, [4 * N, 4 * N, 6 * N, N, 0, 0]);
    assert_eq!(
        (&report["bindings"][0]["input"], &report["bindings"][0]["unique_bytes"]),
        (&Value::Null, &json!(6 * N))
    );
    assert_eq!([7, 8].map(|it| &line(&report, it)["unique_bytes"]), [2 * N, 4 * N]);
    assert!(number(&line(&report, 7)["sector_ratio"]) >= 4.0, "{report:#}");
}

#[test]
fn wgsl_and_hlsl_have_their_own_lines() {
    let wgsl = "@group(0) @binding(0) var<storage, read> x: array<f32>;
        @group(0) @binding(1) var<storage, read_write> y: array<f32>;
        @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3<u32>) {
            let v = x[id.x] * x[id.x + 1];
            y[id.x] = v;
        }";
    let hlsl = "[[vk::binding(0)]] StructuredBuffer<float> x;
        [[vk::binding(1)]] RWStructuredBuffer<float> y;
        [numthreads(64, 1, 1)] void main(uint3 id : SV_DispatchThreadID) {
            float v = x[id.x] * x[id.x + 1];
            y[id.x] = v;
        }";
    for (file, source) in [("k.wgsl", wgsl), ("k.hlsl", hlsl)] {
        let report = explain(file, source, INPUTS);
        assert_counts(&report, [8 * N, 4 * N, 8 * N + 4, N, 0, 0]);
        assert_eq!(
            (&line(&report, 4)["file"], &line(&report, 4)["loaded_bytes"]),
            (&json!(file), &json!(8 * N))
        );
        assert_eq!(line(&report, 5)["stored_bytes"], 4 * N);
    }
}

#[test]
fn arithmetic_that_is_not_known_makes_the_flops_unknown_only_if_it_runs() {
    for (limit, flops) in [(0, json!(N)), (1, Value::Null)] {
        let body = format!(
            "float v = x[i] + 1.0; if (i + 1 <= {limit}) v = determinant(mat3(v)); y[i] = v;"
        );
        let counts = &explain("k.comp", &glsl("", &body), INPUTS)["counts"];
        assert_eq!((&counts["flops"], &counts["loaded_bytes"]), (&flops, &json!(4 * N)));
    }
}

#[test]
fn a_large_kernel_of_which_little_runs() {
    let branch = |number| format!("if (x[i] > {number}.0) y[i + {number}] = 1.0;");
    let unreached = String::from_iter((0..100).map(branch));
    let body = format!("if (i > 1000) {{ {unreached} }} if (own < 16) y[i] = 2.0 * x[i];");
    counted("", &body, [N, N, 2 * N, N / 4, 0, 0]);
}

#[test]
fn loops_that_the_driver_ends_early_give_no_wrong_count() {
    let body = "float v = 0.0; for (uint k = 0; k < 70000 + own; k++) v += 1.0; y[i] = v + x[i];";
    let report = explain("k.comp", &glsl("", body), INPUTS);
    let is_refused = report["notes"].to_string().contains("longer than this driver lets them");
    let flops = if is_refused { Value::Null } else { json!(70_001 * N + 4 * (63 * 64 / 2)) };
    assert_eq!(report["counts"]["flops"], flops, "{report:#}");
}

#[test]
fn loops_that_fit_the_drivers_limit_only_when_unrolled_are_counted() {
    let body = "float v = x[i];
        for (uint k = 0; k < 20000; k++) for (uint step = 0; step < 4; step++) v += 1.0;
        y[i] = v;";
    let report = explain("k.comp", &glsl("", body), &INPUTS.replace("groups 4", "groups 1"));
    assert_eq!(report["counts"]["flops"], 64 * 80_000, "{report:#}");
}

#[test]
fn a_counter_that_wraps_is_noticed() {
    analyse(&glsl("", "y[i] = x[i];"), [1; 3], |dir, _, analysis| {
        let counter = BlockCounter::new(analysis, &[true], Unrolling::Forbidden).unwrap();
        for (start, miscount) in [(u32::MAX - 64, None), (u32::MAX, Some(Miscount::Wrapped))] {
            // The header has six words.
            let mut log = vec![start; counter.log_words()];
            log[..6].fill(0);
            log[..2].copy_from_slice(&BlockCounter::header(None));
            let bytes = Vec::from_iter(log.iter().flat_map(|word| word.to_ne_bytes()));
            std::fs::write(dir.path("log.bin"), bytes).unwrap();
            let inputs =
                format!("--input 64xf32 --input 64xf32 --input {}xu32=@log.bin", log.len());
            assert_eq!(counter.read(&run(dir, &counter.code, [1; 3], &inputs, 2)).err(), miscount);
        }
    });
}

#[test]
fn cooperative_matrices_are_counted_once_for_each_subgroup_and_have_a_peak() {
    let Some(manifest) = std::env::var_os("GPULAP_CURRENT_LAVAPIPE") else {
        let reason = "GPULAP_CURRENT_LAVAPIPE does not name the manifest of a current lavapipe";
        return gpulap_harness::report_missing(reason);
    };
    let dir = TestDir::new().with("k.spvasm", include_str!("../kernels/matrices.spvasm"));
    dir.tool("spirv-as", "--target-env spv1.5 k.spvasm -o k.spv");
    let mut command =
        dir.command("explain k.spv --groups 4 --input 576xf16=1 --input 256xf32 --format json");
    // Its subgroups then have 8 lanes on any CPU.
    command.env("VK_DRIVER_FILES", manifest).env("LP_NATIVE_VECTOR_WIDTH", "256");
    let report = super::run(command).json(0);
    let flops = 4 * 3 * (2 * 8 * 8 * 8);
    assert_counts(&report, [4 * (128 + 128 + 256), 4 * 256, 5 * 128 + 4 * 256, flops, 0, 0]);
    let limits = report["limits"].as_array().unwrap();
    let limit = limits.iter().find(|it| it["resource"] == "matrix_f16").expect("it has a peak");
    assert_eq!(limit["amount"], flops);
}
