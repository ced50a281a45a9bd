//! The JSON fields and the columns that each command has promised, with their types.

use gpulap_harness::{Fields, keep_promise};
use serde_json::{Value, json};

use super::formats::{VIEWS, fixture, image_capture, triton_capture, version_1_2, version_1_3};
use super::readers::Readers;
use super::test_dir::{TestDir, wgsl};
use super::{gpulap, run};

#[track_caller]
fn assert_unchanged(name: &str, fields: &Fields) {
    let kept = fields.lines().and_then(|lines| keep_promise(&format!("fields-{name}"), lines));
    kept.unwrap();
}

#[test]
fn report_keeps_its_fields() {
    let mut fields = Fields::default();
    for view in VIEWS.into_iter().chain(["stacks", "gaps", "waits"]) {
        let splits = matches!(view, "kernels" | "transfers").then_some(" --split");
        for split in splits.into_iter().chain([""]) {
            let command = format!("report --view {view}{split}");
            // The summary is listed once, and every view must have all of it.
            let mut alone = Fields::default();
            for (folder, recording) in [(fixture(""), "run.lap"), (version_1_3(), "stacks.lap")] {
                let print = |format| {
                    let part = "--from 1us --until 9s";
                    run(gpulap(&folder, &format!("{command} {recording} {part} --format {format}")))
                };
                let mut summary = print("json").json(0);
                let name = if view == "dispatches" { "executions" } else { view };
                let rows = summary.as_object_mut().unwrap().remove(name).unwrap();
                fields.json(&command, &json!({ name: rows }));
                fields.csv(&command, &print("csv").stdout).unwrap();
                alone.json("report", &summary);
            }
            assert_unchanged("summary", &alone);
        }
    }
    for view in ["kernels", "kernels --split", "transfers --split"] {
        let command = format!("report --view {view}");
        let report = run(gpulap(version_1_2(), &format!("{command} added.lap --format json")));
        let name = view.split(' ').next().unwrap();
        fields.json(&command, &json!({ name: report.json(0)[name] }));
    }
    assert_unchanged("report", &fields);
}

#[test]
fn diff_keeps_its_fields() {
    let mut fields = Fields::default();
    let print = |format| {
        let flags = "--fail-above 5 --from 1us --until 9s";
        run(gpulap(fixture(""), &format!("diff run.lap run.lap {flags} --format {format}")))
    };
    let document: Value = serde_json::from_str(&print("json").stdout).unwrap();
    fields.json("diff", &document);
    fields.csv("diff", &print("csv").stdout).unwrap();
    let with_stacks =
        |flags| run(gpulap(version_1_3(), &format!("diff stacks.lap stacks.lap {flags}")));
    fields.json("diff", &with_stacks("--format json").json(0));
    let lines = with_stacks("--by line --format json").json(0)["lines"].take();
    fields.json("diff --by line", &json!({ "lines": lines }));
    fields.csv("diff --by line", &with_stacks("--by line --format csv").stdout).unwrap();
    assert_unchanged("diff", &fields);
}

#[test]
fn parquet_keeps_its_columns() {
    let (Some(readers), dir) = (Readers::find(), TestDir::new()) else { return };
    run(dir.command("export --to parquet -o run.parquet").arg(fixture("run.lap")))
        .assert_says(0, &[]);
    let columns = "select column_name || ': ' || column_type from (describe from 'run.parquet')";
    let keys = "select 'metadata ' || decode(key) from parquet_kv_metadata('run.parquet')";
    let tables = readers.duckdb(dir.as_ref(), [columns, keys]);
    let rows = tables.iter().flat_map(|rows| rows.as_array().unwrap());
    keep_promise("fields-parquet", rows.map(|row| row[0].as_str().unwrap().into())).unwrap();
}

#[test]
fn bench_keeps_its_fields() {
    let dir = TestDir::new()
        .with("k.wgsl", wgsl("f32", "b[i] = a[i];"))
        .with("wrong.wgsl", wgsl("f32", "b[i] = -a[i];"))
        .with("square.wgsl", wgsl("f32", "b[i] = a[i] * a[i];"))
        .with("bad.wgsl", wgsl("f32", "b[i] = c;"))
        .with("count.wgsl", wgsl("u32", "a[i] += 1;"))
        .with("two.wgsl", wgsl("f32", "b[i] = a[i];") + "@compute @workgroup_size(1) fn idle() {}");
    let inputs = "--input 4xf32=1 --input 4xf32 --groups 4 --batch 2";
    let variants = "--against k.wgsl wrong.wgsl --bytes 32 --flops 4 --cache-size 1Ki";
    let mut fields = Fields::default();
    // Whether any variant is best depends on the machine. The tests on the CUDA mock hold that field.
    let mut add = |mut report: serde_json::Value| {
        report.as_object_mut().unwrap().remove("best").unwrap();
        fields.json("bench", &report);
    };
    add(dir.json(&format!("k.wgsl {inputs} --against bad.wgsl"), 2));
    add(dir.json(&format!("k.wgsl {inputs} {variants}"), 1));
    add(dir.json(&format!("two.wgsl {inputs}"), 0));
    add(dir.json(&format!("square.wgsl {inputs}"), 0));
    add(dir.json("count.wgsl --input u32 --against count.wgsl", 0));
    let mut edited = dir.command("bench --input 0=64xu32=1 --max-time 0.1 --format json");
    add(run(edited.arg(fixture("bindings.lapcap"))).json(0));
    fields.csv("bench", &dir.bench(&format!("k.wgsl {inputs} --format csv")).stdout).unwrap();
    // These depend on how steady the machine is.
    for field in ["drift", "speedup_low", "speedup_high"] {
        fields.may_be_null(&format!("bench json.variants[].{field}"), "number").unwrap();
    }
    fields.may_be_null("bench json.warnings[]", "string").unwrap();
    assert_unchanged("bench", &fields);
}

#[test]
fn run_keeps_its_fields() {
    let dir = TestDir::new().with("k.wgsl", wgsl("f32", "b[i] = a[i];")).with("bad.wgsl", "fn");
    let mut fields = Fields::default();
    let wrong = "k.wgsl --input 4xf32=1 --input 4xf32 --expect 1=4xf32=2 --format json";
    fields.json("run", &dir.run(wrong).json(1));
    fields.json("run", &dir.run("bad.wgsl --format json").json(2));
    fields.may_be_null("run json.warnings[]", "string").unwrap();
    fields.json("run --describe", &dir.run("k.wgsl --describe --format json").json(0));
    for capture in [fixture("specialized.lapcap"), triton_capture(), image_capture()] {
        fields.json(
            "run --describe",
            &run(gpulap(capture, "run . --describe --format json")).json(0),
        );
    }
    assert_unchanged("run", &fields);
}

#[test]
fn explain_keeps_its_fields() {
    let source = include_str!("../../../../tests/clients/programs/flaws/uncoalesced.comp");
    let dir = TestDir::new().with("k.comp", source);
    let arguments =
        "explain k.comp --groups 64 --input 131072xf32=1 --input 131072xf32 --format json";
    let mut report = dir.gpulap(arguments).json(0);
    // These depend on how steady the machine is.
    let workgroups =
        serde_json::json!({ "concurrent": 1, "waves": 0.5, "tail_share": 0.5, "running": [1] });
    for (field, value) in workgroups.as_object().unwrap() {
        *report["workgroups"].get_mut(field).unwrap() = value.clone();
    }
    *report.get_mut("bound").unwrap() = "memory".into();
    let mut fields = Fields::default();
    fields.json("explain", &report);
    // Another device or another kernel gives these.
    let numbers =
        "registers scratch_bytes clocks[].registers counts.dram_bytes lines[].bank_conflict_ratio";
    let strings =
        "notes[] what_ifs[].problem findings[].function lines[].function loops[].function";
    for (names, kind) in [(numbers, "number"), (strings, "string"), ("against[]", "object")] {
        for name in names.split(' ') {
            fields.may_be_null(&format!("explain json.{name}"), kind).unwrap();
        }
    }
    assert_unchanged("explain", &fields);
}

#[test]
fn devices_keeps_its_fields() {
    let mut list =
        run(gpulap(".", "devices --format json").env("CUDA_VISIBLE_DEVICES", "")).json(0);
    // Only some GPUs multiply matrices. Their shapes must have the same fields as this one.
    let shape = json!({"m": 16, "n": 16, "k": 16, "a": "", "b": "", "c": "", "result": ""});
    let devices = list["devices"].as_array_mut().unwrap();
    let mut shapes =
        Vec::from_iter(devices.iter_mut().map(|it| it["matrix_shapes"].as_array_mut().unwrap()));
    if shapes.iter().all(|it| it.is_empty()) {
        shapes[0].push(shape);
    }
    let mut fields = Fields::default();
    fields.json("devices", &list);
    assert_unchanged("devices", &fields);
}

#[test]
fn doctor_keeps_its_fields() {
    let mut doctor = gpulap(".", "doctor --format json");
    doctor.envs(["VK_DRIVER_FILES", "VK_ICD_FILENAMES"].map(|name| (name, "/no/driver.json")));
    let mut fields = Fields::default();
    fields.json("doctor", &run(doctor.env("CUDA_VISIBLE_DEVICES", "")).json(1));
    assert_unchanged("doctor", &fields);
}
