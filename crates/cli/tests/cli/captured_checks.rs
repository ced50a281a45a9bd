//! The checks on real captures. The captured program is `gpulap run`, whose inputs a test chooses.

use std::fs;

use gpulap_bench::Value as Array;
use gpulap_capture::Capture;
use serde_json::json;

use super::checks::{dir, reasons};
use super::test_dir::{TestDir, each};
use super::{Ran, run};

const SINE: &str = "@group(0) @binding(0) var<storage, read> x: array<f32>;
    @group(0) @binding(1) var<storage, read_write> y: array<f32>;
    @compute @workgroup_size(64)
    fn work(@builtin(global_invocation_id) g: vec3<u32>) { y[g.x] = sin(x[g.x]); }";

/// Sums rows through device addresses, and finds the largest of each. With `EDIT`, 1 adds in another
/// order, 2 stores no sums, 3 stores no positions, and 4 writes past the sums.
const ROWS: &str = "#version 450
#extension GL_EXT_buffer_reference : require
layout(local_size_x = 64) in;
layout(buffer_reference) buffer Floats { float at[]; };
layout(buffer_reference) buffer Words { uint at[]; };
layout(push_constant) uniform C { Floats x; Floats sums; Words largest; };
void main() {
    uint row = gl_GlobalInvocationID.x, best = 0;
    float sum = 0;
    for (uint k = 0; k < 256; k++) {
        sum += x.at[row * 256 + (EDIT == 1 ? 255 - k : k)];
        if (x.at[row * 256 + k] > x.at[row * 256 + best]) best = k;
    }
    if (EDIT != 2) sums.at[row] = sum;
    if (EDIT != 3) largest.at[row] = best;
    if (EDIT == 4) sums.at[row + 4096] = sum;
}";

/// Captures the one dispatch of `gpulap run ARGUMENTS` as `c.lapcap`.
fn capture(dir: &TestDir, arguments: &str) -> Ran {
    run(super::capture_privacy::capture(dir, "--force -o c.lapcap", arguments))
}

/// A capture of `SINE` whose output holds the answer already, for all but `changed` elements.
fn steady(changed: usize) -> TestDir {
    let dir = dir().with("k.wgsl", SINE);
    let grid = "k.wgsl --groups 16";
    dir.run(&format!(
        "{grid} --input 1024xf32=random --input 1024xf32 --output 0=@x.bin --output 1=@y.bin"
    ))
    .assert_prints("");
    let mut inputs = dir.read("x.bin");
    inputs[..4 * changed].fill(0);
    fs::write(dir.path("x.bin"), inputs).unwrap();
    capture(&dir, &format!("{grid} --input 1024xf32=@x.bin --input 1024xf32=@y.bin"))
        .assert_says(0, &["replays exactly"]);
    dir
}

#[test]
fn an_output_that_was_there_already_must_be_computed_again() {
    for changed in [0, 1] {
        let report = steady(changed).json("c.lapcap --against idle.wgsl?groups=1 k.wgsl", 1);
        assert_eq!(reasons(&report), ["unwritten", "right"]);
        assert_eq!(report["parts"][1]["written"], 1024);
    }
}

#[test]
fn a_capture_or_its_source_that_computes_nothing_is_not_called_exact() {
    let dir = steady(0).with(
        "nothing.wgsl",
        SINE.replace("y[g.x] =", "if g.x > 9999 { y[g.x] =").replace("; }", "; } }"),
    );
    let said = capture(&dir, "nothing.wgsl --input 64xf32=1 --input 64xf32=2").stderr;
    assert!(said.contains("nothing shows that it computes") && !said.contains("exactly"), "{said}");
    assert_eq!(Capture::open(dir.path("c.lapcap")).unwrap().manifest.origin.check, None);

    // The source that this module carries lacks the macro that it was compiled with.
    let source = "#version 450
        layout(binding = 0) buffer Y { float y[]; };
        void main() {\n#ifdef WORK\n y[0] = 5;\n#endif\n }";
    let dir = dir.with("k.comp", source);
    dir.tool("glslangValidator", "-V -g -DWORK k.comp -o k.spv");
    capture(&dir, "k.spv --input f32=5").assert_says(0, &["replays exactly"]);
    dir.run("c.lapcap --emit-source out.comp").assert_says(0, &["spirv-cross", "exactly"]);
}

#[test]
fn emitted_source_keeps_a_specialized_workgroup_size_and_compiles_with_wide_indices() {
    // glslang writes neither a 64-bit index nor, as ncnn's kernels have it, `LocalSizeId`. The
    // module also has a second `main`, of another stage.
    let assembly = r#"OpCapability Shader
        OpCapability Int64
        OpMemoryModel Logical GLSL450
        OpEntryPoint GLCompute %main "main" %index %buffer
        OpEntryPoint Vertex %vertex "main"
        OpExecutionModeId %main LocalSizeId %width %one %one
        OpDecorate %width SpecId 233
        OpDecorate %index BuiltIn LocalInvocationIndex
        OpDecorate %array ArrayStride 4
        OpDecorate %block Block
        OpMemberDecorate %block 0 Offset 0
        OpDecorate %buffer DescriptorSet 0
        OpDecorate %buffer Binding 0
        %void = OpTypeVoid
        %signature = OpTypeFunction %void
        %u32 = OpTypeInt 32 0
        %u64 = OpTypeInt 64 0
        %zero = OpConstant %u32 0
        %one = OpConstant %u32 1
        %width = OpSpecConstant %u32 4
        %array = OpTypeRuntimeArray %u32
        %block = OpTypeStruct %array
        %to_block = OpTypePointer StorageBuffer %block
        %to_element = OpTypePointer StorageBuffer %u32
        %to_input = OpTypePointer Input %u32
        %buffer = OpVariable %to_block StorageBuffer
        %index = OpVariable %to_input Input
        %main = OpFunction %void None %signature
        %start = OpLabel
        %narrow = OpLoad %u32 %index
        %wide = OpUConvert %u64 %narrow
        %element = OpAccessChain %to_element %buffer %zero %wide
        OpStore %element %narrow
        OpReturn
        OpFunctionEnd
        %vertex = OpFunction %void None %signature
        %only = OpLabel
        OpReturn
        OpFunctionEnd"#;
    let dir = TestDir::new().with("k.spvasm", assembly);
    dir.tool("spirv-as", "--target-env vulkan1.3 k.spvasm -o k.spv");
    capture(&dir, "k.spv --input 4xu32=9").assert_says(0, &["replays exactly"]);
    dir.run("c.lapcap --emit-source out.comp").assert_says(0, &["spirv-cross", "exactly"]);
}

#[test]
fn memory_behind_addresses_is_compared_by_the_types_that_the_code_uses() {
    let dir = TestDir::new().with("k.comp", ROWS);
    let inputs = "k.comp -D EDIT=0 --input 16384xf32=random";
    dir.run(&format!(
        "{inputs} --input 64xf32 --input 64xu32 --output 1=@sums.npy --output 2=@largest.npy"
    ))
    .assert_says(0, &[]);
    capture(&dir, &format!("{inputs} --input @sums.npy --input @largest.npy"))
        .assert_says(0, &["replays exactly"]);
    let edits = Vec::from_iter((1..=4).map(|edit| format!("k.comp?D=EDIT={edit}"))).join(" ");
    let report = dir.json(&format!("c.lapcap --against {edits}"), 1);
    assert_eq!(reasons(&report), ["right", "unwritten", "unwritten", "out_of_bounds"]);

    let parts = report["parts"].as_array().unwrap().iter();
    let sums = parts.clone().find(|it| it["type"] == "f32" && it["written"] == 64).unwrap();
    let overruled = format!(
        "c.lapcap --against k.comp?D=EDIT=1 --rtol 0.1 --type {}+{}=u32",
        sums["index"], sums["offset"]
    );
    assert_eq!(reasons(&dir.json(&overruled, 1)), ["differs"]);
}

/// A capture of `quantized.comp`, on weights of both signs and this vector.
fn quantized(vector: &str) -> TestDir {
    let mut random = fastrand::Rng::with_seed(1);
    let scale = "f16=0.05".parse::<Array>().unwrap().contents().unwrap().into_owned();
    let block = |_| [scale.clone(), Vec::from_iter((0..16).map(|_| random.u8(..)))].concat();
    let dir = dir().with("a.bin", Vec::from_iter((0..64 * 8).flat_map(block)));
    let arguments = format!(
        "quantized.comp --groups 8 --input 9216xu8=@a.bin --input 256xf32={vector} --input 64xf32"
    );
    capture(&dir, &arguments).assert_says(0, &["replays exactly"]);
    dir
}

#[test]
fn a_quantized_product_in_another_order_is_right() {
    let report = quantized("random").json("c.lapcap --sweep 0=4,32", 0);
    assert_eq!(reasons(&report), ["right", "right"]);
    let types = report["parts"].as_array().unwrap().iter().filter(|it| it["index"] == 0);
    let types: Vec<_> = types.map(|it| json!([it["type"], it["elements"]])).collect();
    assert_eq!(types, [json!(["f16", 512]), json!(["u8", 8192])]);
}

#[test]
fn a_swept_workgroup_may_be_too_narrow_for_the_programs_full_subgroups() {
    let kernel = "#version 450
        #extension GL_KHR_shader_subgroup_basic : require
        layout(local_size_x = 64, local_size_x_id = 0) in;
        layout(binding = 0) readonly buffer X { float x[]; };
        layout(binding = 1) writeonly buffer Y { float y[]; };
        void main() {
            subgroupBarrier();
            for (uint i = gl_LocalInvocationID.x; i < 64; i += gl_WorkGroupSize.x) y[i] = -x[i];
        }";
    let dir = TestDir::new().with("k.comp", kernel);
    capture(&dir, "k.comp --input 64xf32=random --input 64xf32").assert_says(0, &[]);
    let manifest = String::from_utf8(dir.read("c.lapcap/capture.toml")).unwrap();
    let manifest = manifest.replacen("[kernel]", "[kernel]\nfull_subgroups = true", 1);
    let dir = dir.with("c.lapcap/capture.toml", manifest);
    assert_eq!(reasons(&dir.json("c.lapcap --sweep 0=2,32", 0)), ["right", "right"]);
}

#[test]
fn an_edit_that_skips_the_zeros_of_a_first_token_is_wrong() {
    let vector = [["0.7"; 8].as_slice(), &["0"; 248]].concat().join(",");
    assert_eq!(reasons(&quantized(&vector).json("c.lapcap --sweep 1=16", 1)), ["other_inputs"]);
}

#[test]
fn with_other_inputs_variants_are_compared_with_the_baseline() {
    let dir = steady(0).with("cosine.wgsl", SINE.replace("sin", "cos"));
    let judged = |flags: &str| {
        let report = dir.json(&format!("c.lapcap {flags} --against k.wgsl cosine.wgsl"), 1);
        assert_eq!(each(&report, "outputs_match"), json!([null, true, false]), "{flags}");
        assert_eq!(report["variants"][0]["verdict"], "baseline");
    };
    judged("--input 0=1024xf32=0.25");
    judged("--input 0+8=2xf32=1,2");
    dir.run("c.lapcap --input 0=1024xf32=0")
        .assert_says(0, &["1=1024xf32=0,0,", "not the program's"]);
    dir.run("c.lapcap --input 0=4xf32").assert_refusal(2, "--input 0+0=VALUE");
    dir.run("c.lapcap --input 0+4094=f32").assert_refusal(2, "do not fit at byte 4094");

    let mut capture = Capture::open(dir.path("c.lapcap")).unwrap();
    let memory = capture.manifest.bindings[0].memory;
    let edited = vec![0x3e; capture.manifest.memory[memory].bytes as usize];
    fs::write(dir.path("c.lapcap/edited.bin"), edited).unwrap();
    capture.manifest.memory[memory].before = "edited.bin".into();
    capture.save().unwrap();
    judged("");
    // A capture of the first release has no hash of its inputs.
    capture.manifest.origin.inputs_hash = None;
    capture.save().unwrap();
    judged("");
}
