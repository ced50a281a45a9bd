//! `gpulap explain`: its findings, its what-ifs, and its other outputs.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::test_dir::{TestDir, number};

pub const INPUTS: &str = "--groups 64 --input 65536xf32=random --input 4096xf32";

pub fn strided(body: &str) -> String {
    format!(
        "#version 460
         layout(local_size_x = 64) in;
         layout(binding = 0) readonly buffer X {{ float x[]; }};
         layout(binding = 1) buffer Y {{ float y[]; }};
         void main() {{ uint i = gl_GlobalInvocationID.x;
             {body}
         }}"
    )
}

pub fn findings<'a>(report: &'a Value, kind: &str) -> Vec<&'a Value> {
    report["findings"].as_array().unwrap().iter().filter(|it| it["kind"] == kind).collect()
}

/// Explains a kernel that has the flaw which it is named after, and its twin that has not.
fn finds(kind: &str) {
    let file = format!("{kind}.comp");
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/clients/programs/flaws");
    let source = fs::read_to_string(folder.join(&file)).unwrap();
    let header = |name: &str| source.lines().find_map(|line| line.strip_prefix(name)).unwrap();
    let arguments = format!(
        "explain {file} {} --against {file}?{} --format json",
        header("// small: "),
        header("// fixed: ")
    );
    let report = TestDir::new().with(&file, &source).gpulap(&arguments).json(0);

    let line = source.lines().position(|line| line.ends_with("// flaw")).map(|index| index + 1);
    let lines: Vec<_> = findings(&report, kind).iter().map(|it| &it["line"]).collect();
    assert_eq!(lines, [&json!(line)], "{report:#}");
    let twin = &report["against"][0];
    assert!(findings(twin, kind).is_empty(), "{twin:#}");
    let gone = format!("gone: {} at", kind.replace('_', " "));
    assert!(twin["changes"].to_string().contains(&gone), "{twin:#}");
    if !["tail", "memory_latency"].contains(&kind) {
        assert!(findings(&report, kind)[0]["gain"].is_f64(), "its what-if has not run: {report:#}");
    }
}

macro_rules! flaws {
    ($($kind:ident),*) => {$(
        #[test]
        fn $kind() {
            finds(stringify!($kind));
        }
    )*};
}

flaws!(
    uncoalesced,
    bank_conflicts,
    divergence,
    small_grid,
    small_workgroup,
    tail,
    atomics,
    barriers,
    spills,
    redundant_loads,
    narrow_loads,
    integer_division,
    memory_latency,
    arithmetic
);

#[test]
fn a_gather_is_no_chain_and_sums_of_doubles_are_no_flaw() {
    let gather = strided(
        "float sum = 0.0; uint at;
         for (uint k = 0; k < 16; k++) { at = k * 4096 + i; at = uint(x[at]) + i; sum += x[at]; }
         y[i] = sum;",
    );
    let doubles = strided(
        "double v = x[i]; for (uint k = 0; k < 32; k++) v = (v * v + v) * v + v; y[i] = v;",
    )
    .replace("float y", "double y");
    let zeros = "--groups 64 --input 65536xf32 --input";
    for (kind, source, output) in
        [("memory_latency", gather, "4096xf32"), ("arithmetic", doubles, "4096xf64")]
    {
        let dir = TestDir::new().with("k.comp", source);
        let report = dir.gpulap(&format!("explain k.comp {zeros} {output} --format json")).json(0);
        assert!(findings(&report, kind).is_empty(), "{report:#}");
    }
}

#[test]
fn a_what_if_that_could_change_an_address_or_a_loop_is_not_run() {
    for body in [
        "y[uint(abs(x[16 * i]) * 63.0) + i / 64 * 64] = 1.0;",
        "float v = abs(x[16 * i]) + 0.1; while (v < 9.0) v *= 2.0; y[i] = v;",
    ] {
        let report = TestDir::new()
            .with("k.comp", strided(body))
            .gpulap(&format!("explain k.comp {INPUTS} --format json"))
            .json(0);
        let what_ifs = report["what_ifs"].as_array().unwrap();
        let of_loads: Vec<_> =
            what_ifs.iter().filter(|it| it["text"].as_str().unwrap().contains("`x`")).collect();
        assert!(!of_loads.is_empty(), "{report:#}");
        for what_if in of_loads {
            assert!(what_if["time_ns"].is_null(), "{what_if}");
        }
        assert_eq!(findings(&report, "uncoalesced")[0]["gain"], Value::Null);
    }
}

#[test]
fn without_line_information_the_lines_are_those_of_the_decompiled_source() {
    let dir = TestDir::new().with("k.comp", strided("y[i] = x[16 * i];"));
    dir.tool("glslangValidator", "-V --target-env vulkan1.2 k.comp -o k.spv");
    let ran = dir.gpulap(&format!("explain k.spv {INPUTS}"));
    ran.assert_says(0, &[". decompiled.comp:", "uncoalesced", "has no line information", "8.0x"]);
    let row = ran.stdout.lines().find(|line| line.contains(" 8.0x ")).unwrap();
    assert!(row.contains(".x[_"), "{ran:?}");
}

#[test]
fn bad_input_gets_the_errors_of_run_and_a_wrong_edit_is_not_explained() {
    let dir = TestDir::new()
        .with("k.comp", strided("y[i] = x[16 * i];"))
        .with("wrong.comp", strided("y[i] = x[i];"));
    for inputs in ["--groups 65 --input 65536xf32 --input 4096xf32", "--input 4xf32", "--groups 0"]
    {
        let [ran, explained] =
            ["run", "explain"].map(|command| dir.gpulap(&format!("{command} k.comp {inputs}")));
        // `explain` compiles with line information, so it can name the line too.
        assert_eq!((explained.status, explained.stderr.replace("k.comp:6, ", "")), (2, ran.stderr));
    }
    let report =
        dir.gpulap(&format!("explain k.comp {INPUTS} --against wrong.comp --format json")).json(1);
    assert_eq!(
        (&report["against"][0]["verdict"], &report["against"][0]["counts"]),
        (&json!("wrong"), &Value::Null)
    );
}

/// Runs a command on `k.comp`, with a cache of peaks that is the folder's own.
fn with_own_peaks(dir: &TestDir, command: &str) -> Value {
    let mut command = dir.command(&format!("{command} k.comp {INPUTS} --format json"));
    super::run(command.env("XDG_CACHE_HOME", dir.path("cache"))).json(0)
}

/// Overwrites every peak in that cache.
fn set_peaks(dir: &TestDir, rate: f64) {
    let folder = dir.path("cache/gpulap/peaks");
    let file = folder.join(&super::names_in(&folder)[0]);
    let mut peaks: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
    peaks.as_object_mut().unwrap().values_mut().for_each(|peak| *peak = json!(rate));
    peaks["copy"] = json!(rate);
    fs::write(file, peaks.to_string()).unwrap();
}

#[test]
fn a_beaten_peak_is_measured_again_and_is_no_floor_if_it_stays_beaten() {
    // Nothing uses these 4.6e11 flops, so the kernel is thousands of times faster than they allow.
    let products = "m = m * m * m * m * m * m * m * m * m * m * m;".repeat(100);
    let body = format!(
        "mat4 m = mat4(x[i]); for (uint k = 0; k < 1000; k++) {{ {products} }} y[i] = x[i];"
    );
    let dir = TestDir::new().with("k.comp", strided("y[i] = x[i] * 2.0;"));
    with_own_peaks(&dir, "explain");
    set_peaks(&dir, 1.0);
    let report = with_own_peaks(&dir.with("k.comp", strided(&body)), "explain");
    let [flops, memory] = [0, 1].map(|index| &report["limits"][index]);
    assert!(number(&flops["peak_per_second"]) > 1.0 && number(&memory["peak_per_second"]) > 1.0);
    assert_eq!((&flops["resource"], &flops["beaten"]), (&json!("f32"), &json!(true)), "{report:#}");
    assert!(report["notes"].to_string().contains("f32 peak, which was measured again"));
    assert_ne!(report["bound"], "compute");
}

#[test]
fn peaks_are_kept_and_bench_shows_rates_by_itself() {
    let dir = TestDir::new().with("k.comp", strided("y[i] = x[16 * i] * 2.0;"));
    with_own_peaks(&dir, "explain");
    // No run can beat these, however the machine's load changes.
    set_peaks(&dir, 1e15);
    let peaks = json!({ "bytes_per_second": 1e15, "flops_per_second": 1e15 });
    assert_eq!(with_own_peaks(&dir, "explain")["peak"], peaks);
    let baseline = &with_own_peaks(&dir, "bench --max-time 30ms")["variants"][0];
    let amount = |rate: &str| {
        baseline[rate].as_f64().unwrap() * baseline["median_ns"].as_f64().unwrap() / 1e9
    };
    assert!((amount("bytes_per_second") / 32768.0 - 1.0).abs() < 0.01, "{baseline:#}");
    assert!((amount("flops_per_second") / 4096.0 - 1.0).abs() < 0.01, "{baseline:#}");
    assert!(
        baseline["bandwidth_share"].is_f64() && baseline["compute_share"].is_f64(),
        "{baseline:#}"
    );
}

#[test]
fn a_jump_that_every_lane_takes_is_not_divergence() {
    // This is how spirv-opt writes a return from an inlined function.
    let source = strided(
        "switch (0) { default: if (i < 100000) break; y[i] = 1.0; }
         y[i] = sin(x[i]) * cos(x[i]) + exp(x[i]);",
    );
    let dir = TestDir::new().with("k.comp", &source);
    let report = dir.gpulap(&format!("explain k.comp {INPUTS} --format json")).json(0);
    assert!(findings(&report, "divergence").is_empty(), "{report:#}");
}

#[test]
fn outputs_are_saved_and_checked_without_compiling_the_kernel_again() {
    let counting = "#!/bin/sh\necho >> compiled\nPATH=$OWN_PATH exec glslangValidator \"$@\"\n";
    let dir = TestDir::new().with("k.comp", strided("y[i] = 2.0;")).with("bin/glslang", counting);
    dir.tool("chmod", "+x bin/glslang");
    let mut command =
        dir.command(&format!("explain k.comp {INPUTS} --output 1=@y.bin --expect 1=4096xf32=3"));
    command.env("PATH", dir.path("bin")).env("OWN_PATH", std::env::var_os("PATH").unwrap());
    super::run(command).assert_says(1, &["its floor is", "4096 of 4096"]);
    assert_eq!(dir.read("y.bin"), 2_f32.to_le_bytes().repeat(4096));
    assert_eq!(dir.read("compiled"), b"\n");
}

#[test]
fn barriers_and_stores_are_found_in_the_decompiled_source() {
    let source = strided(
        "float v = x[i];
         if (i < 9) v = 1.0;
         barrier();
         v *= 2.0;
         y[i] = v;
         y[i] = 3.0;",
    );
    let dir = TestDir::new().with("k.comp", source);
    dir.tool("glslangValidator", "-V --target-env vulkan1.2 k.comp -o k.spv");
    let report = dir.gpulap(&format!("explain k.spv {INPUTS} --format json")).json(0);
    let numbers = |field: &str| -> Vec<u64> {
        let lines = report["lines"].as_array().unwrap().iter().filter(|it| it[field] != 0);
        lines.map(|it| it["line"].as_u64().unwrap()).collect()
    };
    assert!(numbers("barriers")[0] < numbers("flops")[0], "{report:#}");
    assert_eq!(numbers("stored_bytes").len(), 2, "{report:#}");
}

#[test]
fn included_files_and_bindings_have_the_names_that_the_source_gives_them() {
    let source = "#version 460
        #extension GL_GOOGLE_include_directive : require
        layout(binding = 0) uniform Named { float first, second; } named;
        layout(binding = 1) buffer Unnamed { float third, fourth; };
        #include \"sum.glsl\"
        void main() { fourth = sum(); }";
    let dir = TestDir::new()
        .with("k.comp", source)
        .with("sum.glsl", "float sum() { return named.first + named.second + third; }\n");
    let report = dir.gpulap("explain k.comp --input 2xf32 --input 2xf32 --format json").json(0);
    let line = report["lines"].as_array().unwrap().iter().find(|it| it["flops"] == 2).unwrap();
    assert_eq!(line["file"], "sum.glsl", "{report:#}");
    assert_eq!(line["bytes_by_binding"], json!({ "named": 8, "Unnamed": 4 }));
}

#[test]
fn a_counter_before_an_array_is_one_address_and_misalignment_is_no_flaw() {
    let source = strided("atomicAdd(count, 1); y[i] = 1.0 + x[0];")
        .replace("float y", "uint count; float y");
    let dir = TestDir::new().with("k.comp", source);
    let report =
        dir.gpulap("explain k.comp --groups 4 --input 4xu8 --input 1028xu8 --format json").json(0);
    assert!(findings(&report, "uncoalesced").is_empty(), "{report:#}");
    let text = findings(&report, "atomics")[0]["text"].to_string();
    assert!(text.contains("lanes of a subgroup share") && text.contains("about 4."), "{text}");
}

#[test]
fn an_error_calls_a_captured_kernel_by_its_programs_name() {
    let captures = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../promises/format-1");
    super::run(super::gpulap(captures, "explain specialized.lapcap --spec 99=1"))
        .assert_refusal(2, "cannot build the kernel \"step\"");
}
