//! Kernels that use images and samplers: their inputs, outputs, verdicts and page.

use serde_json::json;

use crate::page::browse;
use crate::run;
use crate::test_dir::{TestDir, each};

const HEAD: &str = "#version 450
layout(local_size_x = 8, local_size_y = 8) in;
layout(binding = 0, rgba8) readonly uniform image2D source;
layout(binding = 1, rgba8) writeonly uniform image2D result;
#define LOAD(x) imageLoad(source, ivec2(clamp(x, 0, 31), at.y))
void main() {
    ivec2 at = ivec2(gl_GlobalInvocationID.xy);
    vec4 left = LOAD(at.x - 1), middle = LOAD(at.x), right = LOAD(at.x + 1);
";

const BLUR: &str = "imageStore(result, at, (left + middle + right) / 3.0);";
const INPUTS: &str = "--groups 4,4 --input 32x32x4xu8=random --input 32x32x4xu8";

/// Samples a row of texels halfway between each and the next.
const SAMPLE: &str = "#version 450
layout(binding = 0) uniform sampler2D row;
layout(binding = 1) buffer Results { float results[]; };
void main() { results[gl_WorkGroupID.x] = textureLod(row, vec2((gl_WorkGroupID.x + 1) / 4.0, 0.5), 0).x; }";

fn with_edits(edits: &[(&str, &str)]) -> TestDir {
    let all = [("blur", BLUR)].into_iter().chain(edits.iter().copied());
    all.fold(TestDir::new(), |dir, (name, body)| {
        dir.with(&format!("{name}.comp"), format!("{HEAD}{body}}}"))
    })
}

#[test]
fn an_image_is_sampled_as_the_flag_says() {
    let dir = TestDir::new().with("k.comp", SAMPLE);
    let sampled = |flag: &str| {
        let inputs =
            "--groups 4 --input 1x4xu8=0,102,204,0 --input 4xf32 --output 1=@out.bin --force";
        dir.run(&format!("k.comp {inputs} {flag}")).assert_says(0, &[]);
        let floats = Vec::from_iter(
            dir.read("out.bin").as_chunks().0.iter().map(|&it| f32::from_le_bytes(it)),
        );
        Vec::from_iter(floats.iter().map(|it| (it * 10.0).round()))
    };
    assert_eq!(sampled(""), [2.0, 6.0, 4.0, 0.0]);
    assert_eq!(sampled("--sampler 0=border,color=white"), [2.0, 6.0, 4.0, 5.0]);
    dir.run("k.comp --groups 4 --input 1x4xu8 --input 4xf32 --sampler 1=linear")
        .assert_refusal(2, "has no sampler to change");
}

#[test]
fn pictures_go_in_and_out_as_png_and_npy() {
    let dir = with_edits(&[("copy", "imageStore(result, at, middle);")]);
    dir.run(&format!("blur.comp {INPUTS} --output 1=@a.png --output 1=@a.bin")).assert_says(0, &[]);
    assert!(dir.read("a.png").starts_with(b"\x89PNG"));
    for (from, to) in [("a.png", "b.npy"), ("b.npy", "c.bin")] {
        dir.run(&format!(
            "copy.comp --groups 4,4 --input @{from} --input 32x32x4xu8 --output 1=@{to}"
        ))
        .assert_says(0, &[]);
    }
    assert_eq!(dir.read("c.bin"), dir.read("a.bin"));
    assert!(String::from_utf8_lossy(&dir.read("b.npy")).contains("(32,32,4"));
}

#[test]
fn a_value_that_is_no_such_image_is_refused_with_the_form_that_is() {
    let dir = with_edits(&[]).with("text.png", "words");
    for (input, words) in [
        ("4096xu8", "give it as HEIGHTxWIDTHxCHANNELSxTYPE"),
        ("32x32x4xf32", "the kernel's image is of rgba8unorm; give HEIGHTxWIDTHx4xu8"),
        ("@text.png", "cannot be read as a PNG"),
    ] {
        dir.run(&format!("blur.comp --groups 4,4 --input {input} --input 32x32x4xu8"))
            .assert_says(2, &[words]);
    }
}

#[test]
fn other_rounding_is_right_and_a_steady_step_is_wrong() {
    let dir = with_edits(&[
        (
            "halves",
            "imageStore(result, at, vec4(unpackHalf2x16(packHalf2x16((left + middle + right).xy)), (left + middle + right).zw) * 0.3333);",
        ),
        ("brighter", "imageStore(result, at, (left + middle + right) / 3.0 + 1.0 / 255);"),
        (
            "one_texel",
            "imageStore(result, at, (left + middle + right) / 3.0 + (at == ivec2(5, 9) ? 3.0 / 255 : 0));",
        ),
        (
            "tinted",
            "imageStore(result, at, (left + middle + right) / 3.0 + vec4(0, 1, 0, 0) / 255);",
        ),
        ("no_alpha", "imageStore(result, at, vec4((left + middle + right).rgb / 3.0, 1));"),
    ]);
    let against = "--against halves.comp brighter.comp one_texel.comp tinted.comp no_alpha.comp";
    let report = dir.json(&format!("blur.comp {INPUTS} {against}"), 1);
    assert_eq!(each(&report, "outputs_match"), json!([null, true, false, false, false, false]));
    let allowed = dir.json(&format!("blur.comp {INPUTS} --against one_texel.comp --atol 0.02"), 0);
    assert_eq!(each(&allowed, "outputs_match"), json!([null, true]));
}

#[test]
fn a_relative_tolerance_adds_to_the_step() {
    let dir = with_edits(&[(
        "down",
        "imageStore(result, at, floor((left + middle + right) * 85.0) / 255);",
    )]);
    for flag in ["", "--rtol 0.001"] {
        dir.bench(&format!("blur.comp {INPUTS} --against down.comp {flag}")).assert_says(0, &[]);
    }
}

#[test]
fn a_mask_of_single_steps_must_be_exact() {
    let dir = with_edits(&[
        ("mask", "imageStore(result, at, vec4(greaterThan(left, right)) / 255);"),
        ("empty", "imageStore(result, at, 1e-9 * left);"),
    ]);
    dir.bench(&format!("mask.comp {INPUTS} --against empty.comp")).assert_says(1, &["steps"]);
}

#[test]
fn floats_from_a_normalized_image_have_its_rounding_noise() {
    let edit = |body: &str| {
        format!(
            "{}imageStore(result, at, {body});}}",
            HEAD.replace("rgba8) writeonly", "rgba32f) writeonly")
        )
    };
    let ramp = Vec::from_iter((0..4096).map(|at| (100 + at / 4 % 32 * 3 + at / 128) as u8));
    let dir = TestDir::new()
        .with("ramp.bin", ramp)
        .with("sum.comp", edit("left + right - 2 * middle"))
        .with("slopes.comp", edit("(right - middle) - (middle - left)"))
        .with("off.comp", edit("left + right - 2.001 * middle"));
    let inputs = "--groups 3,4 --input 32x32x4xu8=@ramp.bin --input 32x32x4xf32";
    let report = dir.json(&format!("sum.comp {inputs} --against slopes.comp off.comp"), 1);
    assert_eq!(each(&report, "outputs_match"), json!([null, true, false]));
}

#[test]
fn what_does_not_suit_an_image_is_refused() {
    let dir = with_edits(&[]).with(
        "wide.comp",
        format!("{}{BLUR}}}", HEAD.replace("rgba8) writeonly", "rgba16f) writeonly")),
    );
    dir.bench(&format!("blur.comp {INPUTS} --against wide.comp"))
        .assert_says(2, &["a 2D image of rgba16float"]);
    dir.run(&format!("blur.comp {INPUTS} --expect 1=16x64x4xu8"))
        .assert_says(2, &["give 32x32x4xu8"]);
    dir.run(&format!("blur.comp {INPUTS} --type 1=f32")).assert_says(2, &["saved as u8"]);
}

#[test]
fn the_checks_hold_for_images() {
    let dir = with_edits(&[
        ("lazy", &format!("if (left + middle + right != vec4(0)) {BLUR}")),
        (
            "beyond",
            "imageStore(result, at, (left + middle + right) / 3.0 + 1e-9 * imageLoad(source, at + 1));",
        ),
    ]);
    let zeros = "--groups 4,4 --input 32x32x4xu8 --input 32x32x4xu8";
    dir.bench(&format!("blur.comp {zeros} --against lazy.comp")).assert_says(1, &["unwritten"]);
    dir.bench(&format!("blur.comp {INPUTS} --against beyond.comp"))
        .assert_says(1, &["reads source", "outside its edges"]);
}

#[test]
fn a_captured_image_is_described_explained_and_shown_when_it_is_wrong() {
    let dir = with_edits(&[("dark", "imageStore(result, at, (left + right) / 3.0);")]);
    let mut capture = dir.command("capture --kernel blur.comp -o c.lapcap --");
    capture
        .arg(env!("CARGO_BIN_EXE_gpulap"))
        .args(format!("run blur.comp {INPUTS} --checks differs").split(' '));
    run(capture).assert_says(0, &["replays exactly"]);
    dir.bench("c.lapcap --describe").assert_says(0, &["storage image", "rgba8unorm 32x32"]);

    let counts = &dir.gpulap("explain c.lapcap --format json").json(0)["counts"];
    let bytes = ["loaded_bytes", "stored_bytes", "unique_bytes"].map(|it| counts[it].as_u64());
    assert_eq!(bytes, [3 * 4096, 4096, 2 * 4096].map(Some));

    dir.bench("c.lapcap --against dark.comp --html images.html").assert_says(1, &[]);
    browse(&dir, "images");
}
