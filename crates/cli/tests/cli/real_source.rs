//! Tuning a captured kernel from its real source, and putting the result back into the program.

use serde_json::json;

use crate::test_dir::{TestDir, each};
use crate::{Ran, run};

/// Each workgroup triples `ROWS` of the `count` numbers.
const SOURCE: &str = "#version 450
#include \"factor.glsl\"
layout(constant_id = 1) const uint ROWS = 1;
layout(push_constant) uniform Constants { uint count; float scale; };
layout(binding = 0) buffer Values { TYPE values[]; };
void main() {
    for (uint row = gl_WorkGroupID.x * ROWS; row < min(count, (gl_WorkGroupID.x + 1) * ROWS); row++)
        values[row] *= FACTOR;
}";

const SAVED: &str = "include = ['../headers']\r\ndefine = { TYPE = 'uint' }\r\n";

/// The program is `gpulap run`, which prints what the kernel leaves of `count` ones.
fn under(dir: &TestDir, command: &str, count: u32) -> Ran {
    let program = format!(
        "run src/k.comp --spec 1=2 --groups {count}/2 --input {count}xu32=1 --constant u32={count} \
         --constant f32=0.5 --checks differs"
    );
    let mut gpulap = dir.command(&format!("{command} --"));
    run(gpulap.arg(env!("CARGO_BIN_EXE_gpulap")).args(program.split(' ')))
}

fn captured() -> TestDir {
    let dir = TestDir::new()
        .with("src/k.comp", SOURCE)
        .with("src/k.comp.gpulap.toml", format!("\u{feff}{SAVED}"))
        .with("headers/factor.glsl", "#ifndef FACTOR\n#define FACTOR 3\n#endif\n");
    under(&dir, "capture --kernel k.comp -o c.lapcap", 8).assert_says(0, &["replays exactly"]);
    dir
}

#[test]
fn flags_and_sweeps_reach_the_edit_of_a_capture() {
    let dir = captured().with("plain.comp", SOURCE);
    let typed = "c.lapcap --against plain.comp -I headers -D TYPE=uint";
    assert_eq!(each(&dir.json(typed, 0), "outputs_match"), json!([true, true]));

    let sweep = "--sweep FACTOR=2..4 --sweep 1=1..8*2 --where spec1>2&&FACTOR*spec1!=32";
    let report = dir.json(&format!("c.lapcap --against src/k.comp?groups=count/ROWS {sweep}"), 1);
    let variants = report["variants"].as_array().unwrap().iter().skip(1);
    let point = |it: &serde_json::Value| {
        format!(
            "{} {}",
            it["name"].as_str().unwrap().split_once(' ').unwrap().1,
            it["outputs_match"]
        )
    };
    let mut points = Vec::from_iter(variants.map(point));
    points.sort();
    let expected = [
        "FACTOR=2 1=4 false",
        "FACTOR=2 1=8 false",
        "FACTOR=3 1=4 true",
        "FACTOR=3 1=8 true",
        "FACTOR=4 1=4 false",
    ];
    assert_eq!(points, expected);
}

#[test]
fn the_saved_options_hold_a_sweep_and_give_way_to_typed_ones() {
    let saved = format!("{SAVED}where = ['FACTOR < 4']\n[sweep]\nFACTOR = [3, 4]\n");
    let dir = captured().with("src/k.comp.gpulap.toml", saved);
    let report = dir.json("c.lapcap --against src/k.comp", 0);
    assert_eq!(each(&report, "name"), json!(["baseline", "src/k.comp FACTOR=3"]));
    let inputs = "--input f32=2 --constant u32=1 --constant f32=0";
    dir.run(&format!("src/k.comp -D TYPE=float {inputs}")).assert_prints("0=f32=6");

    let dir = dir.with("src/k.comp.gpulap.toml", "[define]\ngroups = 4");
    dir.run("src/k.comp").assert_says(2, &["groups is inside a table"]);
    let saved =
        "groups = [8, 192]\ninclude = ['../headers']\n[define]\nTYPE = 'uint'\nFACTOR = true";
    let dir = dir.with("src/k.comp.gpulap.toml", saved);
    dir.run("src/k.comp --input u32=7 --constant u32=1 --constant f32=0").assert_prints("0=u32=7");

    let dir = dir.with("src/k.comp.gpulap.toml", "defines = {}");
    dir.run("src/k.comp").assert_says(2, &["k.comp.gpulap.toml", "unknown field `defines`"]);
}

#[test]
fn a_budget_ends_a_sweep_and_says_how_much_was_tried() {
    let report =
        captured().json("c.lapcap --against src/k.comp --sweep UNUSED=1..2000 --budget 1ms", 0);
    assert_eq!(each(&report, "outputs_match"), json!([true, true]));
    assert!(report["warnings"].to_string().contains("after 1 of 2000 points"), "{report}");
}

#[test]
fn a_replacement_takes_what_a_variant_does_and_follows_other_shapes() {
    let wgsl = "override FACTOR = 1u;
        @group(0) @binding(0) var<storage, read_write> values: array<u32>;
        @compute @workgroup_size(1)
        fn scale(@builtin(workgroup_id) id: vec3<u32>) { values[id.x] *= FACTOR; }";
    let dir = captured().with("k.wgsl", wgsl);
    let cases = [
        ("c.lapcap=src/k.comp?D=FACTOR=5&spec=ROWS=1&groups=gx*2/spec1", "5"),
        ("c.lapcap=c.lapcap?spec=1=1&groups=count", "3"),
        ("k.*=src/k.comp?D=FACTOR=7&spec=1=3&groups=count/ROWS", "7"),
        ("k.comp=k.wgsl?spec=FACTOR=9&groups=count", "9"),
    ];
    for (replacement, value) in cases {
        let ran = under(&dir, &format!("record --replace {replacement}"), 12);
        ran.assert_says(0, &["replaced 1 kernel"]);
        let expected = format!("0=12xu32={}\n", [value; 12].join(","));
        assert_eq!(ran.stdout, expected, "{replacement}");
    }
    let unfit =
        under(&dir, "record --replace c.lapcap=src/k.comp?D=FACTOR=5&spec=1=1&groups=8", 12);
    unfit.assert_says(125, &["gx was 6, and groups= does not follow it"]);
    assert_eq!(unfit.stdout, format!("0=12xu32={}\n", ["3"; 12].join(",")));
    under(&dir, "record --replace k.comp=src/k.comp?groups=rows", 12)
        .assert_says(125, &["nothing gives rows in its grid a value"]);
}

#[test]
fn constants_have_their_names_and_types_in_reports_and_descriptions() {
    let dir = captured();
    under(&dir, "record -o run.lap", 8).assert_says(0, &[]);
    let report = dir.gpulap("report run.lap --split --kernel k.comp --format json").json(0);
    assert_eq!(report["kernels"][0]["constants"], json!({"ROWS": 2, "count": 8, "scale": 0.5}));

    let described = dir.run("c.lapcap --describe --format json").json(0);
    let scale = json!({"name": "scale", "offset": 4, "bytes": 4, "type": "f32", "value": "0.5"});
    assert_eq!(described["capture"]["constants"][1], scale);
    let rows = json!([{"id": 1, "name": "ROWS", "type": "u32", "value": "2"}]);
    assert_eq!(described["capture"]["specialization"], rows);
    assert_eq!(described["kernels"][0]["inputs"][0]["bytes"], 32);
}

#[test]
fn a_compile_error_has_its_file_and_line_in_json() {
    let dir = captured().with("headers/factor.glsl", "\nuint broken = missing;\n");
    let typo = SOURCE.replace("#include", "// #include").replace("TYPE", "uint");
    let failure = TestDir::new().with("k.comp", typo).run("k.comp --format json").json(2);
    assert_eq!(failure["error"]["diagnostics"][0]["line"], 8);

    let report = dir.json("c.lapcap --against src/k.comp", 2);
    let failure = dir.run("src/k.comp --format json").json(2);
    for found in [&report["left_out"][0]["diagnostics"][0], &failure["error"]["diagnostics"][0]] {
        assert!(found["file"].as_str().unwrap().ends_with("headers/factor.glsl"), "{found}");
        assert!(found["line"] == 2 && found["message"].to_string().contains("missing"), "{found}");
    }
}
