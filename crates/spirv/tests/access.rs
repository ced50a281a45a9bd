//! The access pass: which sites it finds, and that what it makes is valid.
//!
//! What instrumented kernels record is tested in `gpulap-bench`, which can run them.

mod tools;

use gpulap_spirv::Module;
use gpulap_spirv::access::{Accesses, Options, Site, Target, Texel};
use gpulap_spirv::reflect::{Number, NumberKind};
use proptest::prelude::*;
use tools::{ADDRESSES, assemble, disassemble, glsl, glsl_with, hlsl, validate, validate_for};

const F32: Number = Number { kind: NumberKind::Float, bits: 32 };

const VARIED: &str = "
    layout(local_size_x = 64) in;
    struct Pair { vec3 point; float weights[3]; };
    layout(binding = 0, r32ui) uniform uimageBuffer counts;
    layout(binding = 1) buffer Pairs { uint n; Pair pairs[]; } many[2];
    layout(binding = 2) buffer Floats { float f[]; };
    layout(binding = 2) buffer Words { uint w[]; };
    layout(binding = 3) uniform Table { layout(row_major) mat3 turns[4]; };
    layout(push_constant) uniform Constants { int k; vec2 scales[2]; };
    shared Pair tile[8];
    float pick(float values[3], int i) { return values[i]; }
    void main() {
        int i = int(gl_LocalInvocationID.x);
        tile[i] = many[k].pairs[i];
        barrier();
        for (int j = 0; j < k && f[j] > 0; j++) f[j] += pick(tile[j].weights, i) * scales[j].x;
        many[1].pairs[i].point = turns[i][k] * modf(f[0], f[i]);
        atomicAdd(w[i], imageAtomicAdd(counts, i, 1u));
    }";

fn options(is_full: bool) -> Options {
    Options {
        footprint: is_full,
        groups: vec![],
        races: is_full,
        subgroups: is_full,
        memories: 4,
        keeps_loops_rolled: is_full,
        aliased: vec![],
    }
}

fn instrument(code: &[u32], options: &Options) -> gpulap_spirv::Result<(Vec<u32>, Vec<Site>)> {
    let module = Module::parse(code)?;
    let entry = module.entry_point(b"main")?;
    let texels = [Texel { descriptor: 0, number: F32, channels: 1, size: None }];
    let program = Accesses::find(&entry, &[], &texels)?.instrument(options)?;
    Ok((program.code, program.sites))
}

/// Validates the result with the fewest and the most checks, and returns the sites.
fn sites(code: &[u32]) -> Vec<Site> {
    validate(&instrument(code, &options(false)).unwrap().0);
    let (instrumented, sites) = instrument(code, &options(true)).unwrap();
    validate(&instrumented);
    sites
}

fn unchecked(code: &[u32]) -> Vec<Target> {
    sites(code).into_iter().filter(|site| !site.is_checked).map(|site| site.target).collect()
}

/// A kernel with `%x`, an array of floats at binding 0, and `%i`, a dynamic index.
fn assembly(body: &str) -> Vec<u32> {
    assemble(&format!(
        r#"OpCapability Shader
        OpCapability VariablePointers
        OpMemoryModel Logical GLSL450
        OpEntryPoint GLCompute %main "main" %index
        OpExecutionMode %main LocalSize 8 1 1
        OpDecorate %index BuiltIn LocalInvocationIndex
        OpDecorate %floats ArrayStride 4
        OpDecorate %pointer ArrayStride 4
        OpDecorate %block Block
        OpMemberDecorate %block 0 Offset 0
        OpDecorate %x DescriptorSet 0
        OpDecorate %x Binding 0
        %void = OpTypeVoid
        %signature = OpTypeFunction %void
        %bool = OpTypeBool
        %uint = OpTypeInt 32 0
        %float = OpTypeFloat 32
        %zero = OpConstant %uint 0
        %one = OpConstant %uint 1
        %half = OpConstant %float 0.5
        %floats = OpTypeRuntimeArray %float
        %block = OpTypeStruct %floats
        %block_pointer = OpTypePointer StorageBuffer %block
        %pointer = OpTypePointer StorageBuffer %float
        %input = OpTypePointer Input %uint
        %x = OpVariable %block_pointer StorageBuffer
        %index = OpVariable %input Input
        %main = OpFunction %void None %signature
        %begin = OpLabel
        %i = OpLoad %uint %index
        %first = OpAccessChain %pointer %x %zero %zero
        %own = OpAccessChain %pointer %x %zero %i
        %is_first = OpIEqual %bool %i %zero
        {body}
        OpReturn
        OpFunctionEnd"#
    ))
}

#[test]
fn every_site_of_varied_glsl_is_checked() {
    for target in ["vulkan1.0", "vulkan1.1", "vulkan1.2", "vulkan1.3"] {
        assert_eq!(unchecked(&glsl_with(&["--target-env", target], VARIED)), []);
        assert_eq!(unchecked(&glsl_with(&["--target-env", target], ADDRESSES)), []);
    }
    let model = "#extension GL_KHR_memory_scope_semantics : require
        #pragma use_vulkan_memory_model
        layout(binding = 0) buffer Y { float y[]; };
        shared float tile[4];
        void main() { tile[gl_LocalInvocationIndex] = y[1]; barrier(); y[2] = tile[0]; }";
    assert_eq!(unchecked(&glsl_with(&["--target-env", "vulkan1.2"], model)), []);
}

#[test]
fn hlsl_is_checked() {
    let source = "RWStructuredBuffer<float4> y : register(u0);
        ByteAddressBuffer x : register(t1);
        [numthreads(8, 1, 1)] void main(uint3 i : SV_DispatchThreadID) { y[i.x].y = x.Load(i.y); }";
    let sites = sites(&hlsl(source));
    let found: Vec<_> = sites.iter().map(|it| (&*it.name, it.writes, it.is_checked)).collect();
    assert_eq!(found, [("x[]", false, true), ("y[][1]", true, true)]);
}

#[test]
fn a_site_has_its_target_name_and_line() {
    let sites = sites(&glsl_with(&["-g"], VARIED));
    let atomic = sites.iter().rfind(|site| site.is_atomic).unwrap();
    assert_eq!((&atomic.target, &*atomic.name), (&Target::Descriptors(3..4), "w[]"));
    assert!(atomic.is_atomic && atomic.reads && atomic.writes);
    assert_eq!(atomic.line, Some(("blur.comp".into(), 19)));
}

#[test]
fn the_log_is_the_one_new_binding_and_needs_no_capability() {
    for source in [VARIED, ADDRESSES, "void main() {}"] {
        let code = glsl(source);
        let (instrumented, _) =
            instrument(&code, &Options { subgroups: false, ..options(true) }).unwrap();
        validate_for("vulkan1.1", &instrumented);
        let [before, after] = [&code, &instrumented].map(|it| Module::parse(it).unwrap());
        assert!(before.capabilities().eq(after.capabilities()));
        let [old, mut new] = [&before, &after]
            .map(|module| module.entry_point(b"main").unwrap().reflect(&[]).unwrap().bindings);
        new.remove(new.iter().rposition(|binding| binding.set == 0).unwrap());
        assert_eq!(old, new);
    }
}

#[test]
fn floats_in_the_push_constants_are_found_at_any_depth() {
    let code = glsl(VARIED);
    let module = Module::parse(&code).unwrap();
    let entry = module.entry_point(b"main").unwrap();
    let floats = Accesses::find(&entry, &[], &[]).unwrap().float_constants();
    assert_eq!(floats, [8, 12, 16, 20].map(|offset| (offset, F32)));
}

#[test]
fn copies_and_pointer_arithmetic_are_followed() {
    let body = "%next = OpPtrAccessChain %pointer %own %one
        %copy = OpCopyObject %pointer %next
        OpCopyMemory %copy %own
        %value = OpLoad %float %copy";
    let sites = sites(&assembly(body));
    let found: Vec<_> = sites.iter().map(|site| (site.writes, site.is_checked)).collect();
    assert_eq!(found, [(false, true), (true, true), (false, true)]);
}

#[test]
fn a_variable_pointer_is_listed_as_unchecked() {
    let body = "%either = OpSelect %pointer %is_first %first %own
        OpStore %either %half";
    let binding = Target::Descriptors(0..1);
    assert_eq!(unchecked(&assembly(body)), [binding.clone(), binding, Target::Unknown]);
}

#[test]
fn a_store_in_a_loop_header_keeps_the_loop_valid() {
    let single_block = "OpBranch %header
        %header = OpLabel
        %count = OpPhi %uint %zero %begin %next %header
        OpStore %own %half
        %next = OpIAdd %uint %count %one
        OpLoopMerge %end %header None
        OpBranchConditional %is_first %header %end
        %end = OpLabel
        %last = OpPhi %uint %next %header";
    assert_eq!(unchecked(&assembly(single_block)), []);

    let forking = "OpBranch %header
        %header = OpLabel
        OpStore %own %half
        OpLoopMerge %end %again None
        OpBranchConditional %is_first %left %right
        %left = OpLabel
        OpBranch %again
        %right = OpLabel
        OpBranch %end
        %again = OpLabel
        OpBranch %header
        %end = OpLabel";
    assert_eq!(unchecked(&assembly(forking)), [Target::Descriptors(0..1)]);
}

#[test]
fn only_loops_that_record_are_kept_rolled() {
    let code = glsl(
        "#extension GL_EXT_control_flow_attributes : require
        layout(binding = 0) buffer Y { float y[]; };
        void main() {
            float own[4];
            [[unroll]] for (int i = 0; i < 4; i++) own[i] = i;
            [[unroll]] for (int i = 0; i < 4; i++) y[i] = own[i];
        }",
    );
    let text = disassemble(&instrument(&code, &options(true)).unwrap().0);
    let merges = text.lines().filter(|line| line.contains("OpLoopMerge"));
    let hints: Vec<_> = merges.filter_map(|line| line.split(' ').next_back()).collect();
    assert_eq!(hints, ["Unroll", "DontUnroll"]);
}

#[test]
fn a_damaged_module_is_refused_or_still_parses() {
    let seeds = [glsl(VARIED), glsl(ADDRESSES)];
    let word = prop_oneof![0..200_u32, any::<u32>(), Just(u32::MAX)];
    let damage = prop::collection::vec((any::<prop::sample::Index>(), word), 1..4);
    proptest!(|(seed in 0..seeds.len(), damage in damage)| {
        let mut code = seeds[seed].clone();
        for (at, word) in damage {
            *at.get_mut(&mut code) = word;
        }
        if let Ok((instrumented, _)) = instrument(&code, &options(true)) {
            prop_assert!(Module::parse(&instrumented).is_ok());
        }
    });
}
