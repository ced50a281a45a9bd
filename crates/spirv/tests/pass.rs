//! Checks the clock pass with Khronos's validator. The measured times are tested end to end.

mod tools;

use gpulap_spirv::clock::{self, Instrumented, Width};
use gpulap_spirv::{
    Error, Module, OneSet, Specialization, body_hash, indirect_addresses, kernel_id,
};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tools::{ADDRESSES, assemble, disassemble, glsl, glsl_with, validate, validate_for};

fn try_instrument(code: &[u32], entry: &str) -> Result<Instrumented, Error> {
    clock::instrument(
        &Module::parse(code)?.entry_point(entry.as_bytes())?,
        &[],
        0..128,
        Width::Full,
    )
}

fn instrument(code: &[u32], entry: &str) -> Instrumented {
    let instrumented = try_instrument(code, entry).unwrap();
    validate(&instrumented.code);
    instrumented
}

const SCALE: &str = "
    layout(local_size_x_id = 3, local_size_y = 2) in;
    layout(push_constant) uniform Constants { uint count; float factor; uint unused; };
    layout(binding = 1) buffer Output { float y[]; };
    layout(binding = 0) buffer Input { float x[]; } source;
    void main() {
        barrier();
        uint i = gl_WorkGroupID.x * gl_NumWorkGroups.y + gl_LocalInvocationIndex;
        if (i >= count) return;
        y[i] = source.x[i] * factor;
    }";

/// Two entry points on one function, and a third with push constants of its own.
fn several_entry_points(use_block: &str) -> String {
    format!(
        r#"OpCapability Shader
        OpMemoryModel Logical GLSL450
        OpEntryPoint GLCompute %plain "first" %group
        OpEntryPoint GLCompute %plain "alias" %group
        OpEntryPoint GLCompute %pushed "second"
        OpExecutionMode %plain LocalSize 8 1 1
        OpExecutionMode %pushed LocalSize 1 2 3
        OpDecorate %group BuiltIn WorkgroupId
        OpDecorate %Block Block
        OpMemberDecorate %Block 0 Offset 16
        OpMemberDecorate %Block 1 Offset 0
        %void = OpTypeVoid
        %signature = OpTypeFunction %void
        %int = OpTypeInt 32 1
        %Block = OpTypeStruct %int %int
        %BlockPointer = OpTypePointer PushConstant %Block
        %block = OpVariable %BlockPointer PushConstant
        %int3 = OpTypeVector %int 3
        %Int3Pointer = OpTypePointer Input %int3
        %group = OpVariable %Int3Pointer Input
        %plain = OpFunction %void None %signature
        %1 = OpLabel
        %2 = OpLoad %int3 %group
        OpReturn
        OpFunctionEnd
        %pushed = OpFunction %void None %signature
        %3 = OpLabel
        %4 = OpFunctionCall %void %helper
        OpReturn
        OpFunctionEnd
        %helper = OpFunction %void None %signature
        %5 = OpLabel
        {use_block}
        OpReturn
        OpFunctionEnd"#
    )
}

const LOAD_BLOCK: &str = "%all = OpLoad %Block %block\n%part = OpCompositeExtract %int %all 1";

#[test]
fn every_version_stays_valid_with_and_without_debug_information() {
    for target in ["vulkan1.0", "vulkan1.1", "spirv1.4", "vulkan1.2", "vulkan1.3"] {
        for debug in ["-g0", "-g"] {
            let flags = ["--target-env", target, debug];
            assert_eq!(instrument(&glsl_with(&flags, SCALE), "main").handle_offset, 16);
            assert_eq!(instrument(&glsl_with(&flags, "void main() {}"), "main").handle_offset, 0);
        }
    }
}

#[test]
fn no_barrier_is_added_and_the_clock_is_read_twice() {
    let text = disassemble(&instrument(&glsl(SCALE), "main").code);
    assert_eq!((text.matches("Barrier").count(), text.matches("OpReadClockKHR").count()), (1, 2));
}

#[test]
fn the_form_for_a_32_bit_clock_is_valid() {
    let code = glsl(SCALE);
    let module = Module::parse(&code).unwrap();
    let entry = module.entry_point(b"main").unwrap();
    let instrumented = clock::instrument(&entry, &[], 0..128, Width::Low32).unwrap();
    validate(&instrumented.code);
    assert!(disassemble(&instrumented.code).contains("OpAtomicCompareExchange"));
}

#[test]
fn the_vulkan_memory_model_needs_no_device_scope() {
    let source = format!("#pragma use_vulkan_memory_model\n{SCALE}");
    let code = glsl_with(&["--target-env", "vulkan1.2"], &source);
    let text = disassemble(&instrument(&code, "main").code);
    assert!(text.contains("PhysicalStorageBuffer64 Vulkan") && !text.contains("DeviceScope"));
}

#[test]
fn a_kernel_may_already_use_all_that_the_clock_needs() {
    let code = glsl_with(
        &["--target-env", "vulkan1.2"],
        "#extension GL_EXT_buffer_reference : require
        #extension GL_EXT_shader_realtime_clock : require
        #extension GL_ARB_gpu_shader_int64 : require
        layout(buffer_reference) buffer Node;
        layout(buffer_reference) buffer Node { Node next; uint64_t time; };
        layout(push_constant) uniform Constants { uint pad; Node head; };
        void main() { head.next.time = clockRealtimeEXT(); }",
    );
    assert_eq!(instrument(&code, "main").handle_offset, 16);
}

#[test]
fn each_entry_point_gets_its_own_block_and_size() {
    let code = assemble(&several_entry_points(LOAD_BLOCK));
    for (name, offset, size) in
        [("first", 0, [8, 1, 1]), ("alias", 0, [8, 1, 1]), ("second", 24, [1, 2, 3])]
    {
        let instrumented = instrument(&code, name);
        let module = Module::parse(&instrumented.code).unwrap();
        let entries: Vec<_> =
            module.entry_points().map(|e| (e.name().to_vec(), e.workgroup_size(&[]))).collect();
        assert_eq!(
            (instrumented.handle_offset, entries),
            (offset, vec![(name.into(), Some(size))])
        );
    }
    assert_eq!(try_instrument(&code, "third"), Err(Error::NoEntryPoint("third".into())));
}

#[test]
fn the_handle_follows_the_last_member_whatever_its_type() {
    for (members, offset) in [
        ("vec3 last;", 16),
        ("float last[5];", 24),
        ("mat2x4 last;", 32),
        ("layout(row_major) mat2x3 last;", 24),
        ("Pair last;", 32),
        ("layout(offset = 100) float last;", 104),
    ] {
        let code = glsl(&format!(
            "struct Pair {{ vec4 a; float b; }};
            layout(push_constant) uniform Constants {{ {members} }};
            layout(binding = 0) buffer Output {{ bool y; }};
            void main() {{ y = last == last; }}"
        ));
        assert_eq!(instrument(&code, "main").handle_offset, offset, "{members}");
    }
}

#[test]
fn the_handle_stays_inside_the_free_range() {
    let code = glsl(SCALE);
    let module = Module::parse(&code).unwrap();
    let entry = module.entry_point(b"main").unwrap();
    let offset =
        |free| clock::instrument(&entry, &[], free, Width::Full).map(|done| done.handle_offset);
    assert_eq!(entry.push_constant_bytes(&[]), Ok(12));
    assert_eq!(offset(36..48), Ok(40));
    assert_eq!(offset(8..24), Ok(16));
    assert_eq!(offset(8..20), Err(Error::NoRoom { used: 12, limit: 20 }));
}

#[test]
fn what_is_not_understood_is_refused() {
    let copied = assemble(&several_entry_points("%copy = OpCopyObject %BlockPointer %block"));
    assert!(matches!(try_instrument(&copied, "second"), Err(Error::Unsupported(_))));
    let mut newer = glsl(SCALE);
    newer[1] = 0x0002_0000;
    assert!(try_instrument(&newer, "main").unwrap_err().to_string().contains("version 2.0"));
}

#[test]
fn an_unknown_instruction_passes_through() {
    let unknown = [3 << 16 | 0xfff0, 0x00ab_cdef, 0x00fe_dcba];
    let mut code = glsl(SCALE);
    let before_last_return = code.len() - 2;
    code.splice(before_last_return..before_last_return, unknown);
    assert!(try_instrument(&code, "main").unwrap().code.windows(3).any(|words| words == unknown));
}

#[test]
fn the_output_is_the_same_every_time() {
    let code = glsl(SCALE);
    assert_eq!(try_instrument(&code, "main").unwrap(), try_instrument(&code, "main").unwrap());
}

#[test]
fn our_own_kernels_are_valid() {
    validate(&clock::resolve_kernel());
    validate_for("vulkan1.0", &clock::empty_kernel());
    assert_eq!(instrument(&clock::empty_kernel(), "main").handle_offset, 0);
}

fn constant(id: u32, value: u32) -> Specialization {
    Specialization { id, value: value.to_le_bytes().into() }
}

#[test]
fn the_workgroup_size_follows_the_specialization() {
    for target in ["vulkan1.0", "vulkan1.3"] {
        let code = glsl_with(&["--target-env", target], SCALE);
        let module = Module::parse(&code).unwrap();
        let entry = module.entry_point(b"main").unwrap();
        assert_eq!(entry.workgroup_size(&[constant(0, 9)]), Some([1, 2, 1]));
        assert_eq!(entry.workgroup_size(&[constant(3, 96)]), Some([96, 2, 1]));
    }
}

#[test]
fn names_come_from_the_source_file_bindings_or_helpers() {
    let debug = glsl_with(&["-g"], SCALE);
    let plain = glsl(SCALE);
    assert_eq!(Module::parse(&debug).unwrap().source_file(), Some(b"blur.comp".to_vec()));
    assert_eq!(Module::parse(&plain).unwrap().source_file(), None);
    assert_eq!(Module::parse(&plain).unwrap().hints(), [&b"source"[..], b"Output"]);
    let helper = glsl("void relax(float x) {} void main() { relax(1.0); }");
    assert_eq!(Module::parse(&helper).unwrap().hints(), [b"relax"]);
}

#[test]
fn an_id_depends_on_code_entry_point_and_values_but_not_on_their_order() {
    let id = kernel_id(&[1, 2], b"main", &[constant(0, 1), constant(1, 2)]);
    assert_eq!(id, kernel_id(&[1, 2], b"main", &[constant(1, 2), constant(0, 1)]));
    assert_ne!(id, kernel_id(&[1, 2], b"main", &[constant(0, 2), constant(1, 1)]));
    assert_ne!(id, kernel_id(&[1, 2], b"other", &[constant(0, 1), constant(1, 2)]));
    assert_ne!(id, kernel_id(&[1, 3], b"main", &[constant(0, 1), constant(1, 2)]));
    assert_eq!(id, 0xa0eb_d5de_a93e_8766, "ids are promised to stay the same");
}

#[test]
fn a_patched_preamble_keeps_the_body_hash() {
    let code = glsl(SCALE);
    let mut patched = code.clone();
    patched.splice(5..5, [2 << 16 | 17, 11]);
    assert_eq!(body_hash(&code).unwrap(), body_hash(&patched).unwrap());
    assert_ne!(body_hash(&code), body_hash(&glsl("void main() {}")));
    assert_eq!(body_hash(&code[..5]), None);
}

#[test]
fn damaged_modules_never_panic() {
    let modules =
        [glsl_with(&["-g"], SCALE), assemble(&several_entry_points(LOAD_BLOCK)), glsl(ADDRESSES)];
    let word =
        prop_oneof![0..64u32, any::<u32>(), (1..6u32, 0..90u32).prop_map(|(n, op)| n << 16 | op)];
    let edits = prop::collection::vec((any::<prop::sample::Index>(), word), 1..4);
    let config = ProptestConfig {
        cases: 6000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    proptest!(config, |(which in 0..modules.len(), edits in edits)| {
        let mut code = modules[which].clone();
        for (index, word) in edits {
            *index.get_mut(&mut code) = word;
        }
        body_hash(&code);
        if let Ok(module) = Module::parse(&code) {
            let _ = (module.source_file(), module.hints(), OneSet::of(&module));
            for entry in module.entry_points() {
                let _ = (entry.workgroup_size(&[]), entry.settings(), entry.reflect(&[]));
                if let Ok(indirect) = indirect_addresses(&entry) {
                    prop_assert!(Module::parse(&indirect).is_ok());
                }
                if let Ok(instrumented) = clock::instrument(&entry, &[], 0..128, Width::Full) {
                    prop_assert!(Module::parse(&instrumented.code).is_ok());
                }
            }
        }
    });
}

#[test]
fn a_matrix_kernel_does_not_read_its_group_id_again_at_the_end() {
    let group_loads = |declaration: &str| {
        let code = glsl_with(
            &["--target-env", "vulkan1.1"],
            &format!(
                "#extension GL_NV_cooperative_matrix : require
                #extension GL_KHR_memory_scope_semantics : require
                layout(local_size_x = 32) in;
                void main() {{ {declaration} }}"
            ),
        );
        disassemble(&instrument(&code, "main").code).matches("%gl_WorkGroupID").count()
    };
    let matrix = "fcoopmatNV<32, gl_ScopeSubgroup, 16, 16> m = \
                  fcoopmatNV<32, gl_ScopeSubgroup, 16, 16>(0.0);";
    assert_eq!(group_loads("") - group_loads(matrix), 2);
}

#[test]
fn the_last_suitable_eight_bytes_are_borrowed() {
    let borrow = |members: &str, value: &str| {
        let code = glsl(&format!(
            "#extension GL_EXT_buffer_reference : require
            #extension GL_EXT_shader_explicit_arithmetic_types : require
            layout(buffer_reference) buffer Far {{ float far; }};
            struct Pair {{ float a; int b; }};
            layout(push_constant) uniform Constants {{ {members} }};
            layout(binding = 0) buffer Output {{ float y; uint i; }};
            void main() {{ y = {value}; }}"
        ));
        let module = Module::parse(&code).unwrap();
        let entry = module.entry_point(b"main").unwrap();
        let done = clock::instrument_borrowing(&entry, &[], Width::Full).ok()?;
        validate(&done.code);
        Some(done.handle_offset)
    };
    assert_eq!(borrow("uint n; Far first, second;", "first.far + second.far"), Some(16));
    assert_eq!(borrow("Far all[3];", "all[i].far"), Some(16));
    assert_eq!(borrow("Pair pairs[2][2];", "pairs[i][int(i)].a + pairs[i][1].b"), Some(24));
    assert_eq!(borrow("vec4 rows[2];", "length(rows[i])"), Some(24));
    assert_eq!(borrow("double d; float16_t h;", "float(d) + h"), Some(0));
    assert_eq!(borrow("vec2 v; mat2 m;", "(m * v).x"), Some(0));
    assert_eq!(borrow("uvec2 n; vec2 v;", "n.x + v.x"), Some(0));
    assert_eq!(borrow("ivec2 n; mediump ivec2 m;", "n.x + m.x"), Some(0));
    assert_eq!(borrow("float a; mat2 m; float b;", "a + b"), None);
}
