//! Reflection, and the passes that change how a kernel takes its arguments.

mod tools;

use gpulap_spirv::reflect::{BindingKind, Number, NumberKind, Reflection, SharedArray};
use gpulap_spirv::{
    Capability, Error, ImageFormat, Module, OneSet, Specialization, indirect_addresses,
};
use tools::{ADDRESSES, assemble, disassemble, glsl, glsl_with, validate};

const F32: Option<Number> = Some(Number { kind: NumberKind::Float, bits: 32 });
const VERSIONS: [&str; 4] = ["vulkan1.0", "vulkan1.1", "vulkan1.2", "vulkan1.3"];

fn reflect_with(code: &[u32], values: &[(u32, u32)]) -> Result<Reflection, Error> {
    let set = |&(id, value): &(u32, u32)| Specialization { id, value: value.to_le_bytes().into() };
    Module::parse(code)?.entry_point(b"main")?.reflect(&Vec::from_iter(values.iter().map(set)))
}

fn problem(code: &[u32]) -> String {
    reflect_with(code, &[]).unwrap_err().to_string()
}

fn indirect(code: &[u32]) -> Result<Vec<u32>, Error> {
    indirect_addresses(&Module::parse(code)?.entry_point(b"main")?)
}

const BINDINGS: &str = "
    layout(constant_id = 7) const int COUNT = 2;
    layout(set = 2, binding = 0) buffer Out { uint n; vec3 y[]; } result;
    layout(binding = 1) readonly buffer In { float x[]; } inputs[COUNT];
    layout(binding = 2) readonly buffer Narrow { float narrow[]; };
    layout(binding = 2) buffer Wide { uvec4 wide[]; };
    layout(binding = 3) uniform Camera { layout(row_major) mat2x3 view; };
    layout(binding = 4) uniform samplerBuffer table;
    layout(binding = 5, rgba8) writeonly uniform imageBuffer pixels;
    layout(binding = 6) buffer Unused { float unused[]; };
    layout(binding = 7) uniform sampler2D unused_image;
    void main() {
        result.y[wide[0].x] = view[0] * inputs[1].x[0] * narrow[0];
        imageStore(pixels, 0, texelFetch(table, 0));
    }";

#[test]
fn bindings_are_the_same_in_every_version() {
    for version in VERSIONS {
        let code = glsl_with(&["--target-env", version], BINDINGS);
        let bindings = reflect_with(&code, &[(7, 3)]).unwrap().bindings;
        let seen = bindings.iter().map(|it| {
            (
                it.set,
                it.binding,
                &*it.name,
                it.kind,
                it.length,
                it.read_only,
                it.least_bytes,
                it.element,
            )
        });
        let pixels = BindingKind::StorageTexel(ImageFormat::Rgba8);
        let expected = [
            (0, 1, "inputs", BindingKind::Storage, Some(3), true, 4, F32),
            (0, 2, "Wide", BindingKind::Storage, None, false, 16, None),
            (0, 3, "Camera", BindingKind::Uniform, None, true, 48, F32),
            (0, 4, "table", BindingKind::UniformTexel, None, true, 0, F32),
            (0, 5, "pixels", pixels, None, false, 0, F32),
            (2, 0, "result", BindingKind::Storage, None, false, 32, None),
        ];
        assert_eq!(Vec::from_iter(seen), expected, "{version}");
    }
}

#[test]
fn constants_shape_the_workgroup() {
    let source = "
        layout(local_size_x_id = 0, local_size_y = 2) in;
        layout(constant_id = 1) const uint LENGTH = 4;
        layout(constant_id = 2) const double SCALE = 0.5;
        shared vec3 tile[LENGTH];
        shared bool flags[gl_WorkGroupSize.x];
        shared float unused[1000];
        void main() { tile[0].x = float(SCALE); flags[0] = true; }";
    for version in VERSIONS {
        let code = glsl_with(&["--target-env", version], source);
        let module = Module::parse(&code).unwrap();
        assert!(module.capabilities().any(|it| it == Capability::Float64));
        let settings = module.entry_point(b"main").unwrap().settings().unwrap();
        let constants = settings.constants.iter().map(|it| (it.id, &*it.name, it.default));
        assert_eq!(
            Vec::from_iter(constants),
            [(0, "", 1), (1, "LENGTH", 4), (2, "SCALE", 0.5_f64.to_bits())]
        );
        assert_eq!(settings.workgroup_size, [Some(0), None, None]);
        assert_eq!(settings.shared_arrays, [SharedArray { length_id: 1, stride: 16 }]);
        let reflection = reflect_with(&code, &[(0, 8), (1, 10)]).unwrap();
        assert_eq!((reflection.workgroup_size, reflection.shared_bytes), ([8, 2, 1], 192));
    }
}

#[test]
fn a_length_can_be_an_expression() {
    let code = glsl(
        "layout(constant_id = 0) const int N = 1;
        shared float tile[!(N % 5 <= 2) ? N >> 1 : -N + 20];
        void main() { tile[0] = 0; }",
    );
    let bytes = |n| reflect_with(&code, &[(0, n)]).unwrap().shared_bytes;
    assert_eq!([2, 8, 10].map(bytes), [72, 16, 40]);
}

#[test]
fn addresses_are_found_at_any_depth() {
    let block = reflect_with(&glsl(ADDRESSES), &[]).unwrap().block;
    let seen = block
        .addresses
        .iter()
        .map(|it| (it.offset, &*it.name, it.read_only, it.alignment, it.least_bytes, it.element));
    let expected = [
        (8, "layers[0].weights", true, 16, 16, F32),
        (24, "layers[1].weights", true, 16, 16, F32),
        (40, "result", false, 4, 8, None),
    ];
    assert_eq!(Vec::from_iter(seen), expected);
    assert_eq!((block.bytes, block.plain_bytes), (48, 36));
}

#[test]
fn an_image_that_cannot_be_replayed_is_refused_by_name() {
    let cube = "layout(binding = 3, r32f) uniform imageCube sky; void main() { imageSize(sky); }";
    assert!(problem(&glsl(cube)).contains("a cube map \"sky\" at binding 3 of set 0"));
    let shadow = "layout(binding = 0) uniform sampler2DShadow depths;
        layout(binding = 1) buffer B { float lit; };
        void main() { lit = textureLod(depths, vec3(0), 0); }";
    assert!(problem(&glsl(shadow)).contains("a depth comparison"));
}

#[test]
fn damage_is_an_error() {
    let code = glsl(ADDRESSES);
    for length in 0..code.len() {
        assert!(reflect_with(&code[..length], &[]).is_err(), "{length} words");
    }
    assert!(problem(&code[..code.len() - 1]).contains("has no end"));
    let with_bound = |bound| [&code[..3], &[bound], &code[4..]].concat();
    assert!(problem(&with_bound(20)).contains("outside its bound, 20"));
    assert!(problem(&with_bound(1 << 22)).contains("is over 4194303"));
    assert!(problem(&with_bound(u32::MAX)).contains("is over"));
}

#[test]
fn a_type_that_doubles_seventy_times_is_measured_at_once() {
    let double = |n: u32| format!("%t{} = OpTypeStruct %t{n} %t{n}\n", n + 1);
    let types = |levels| (0..levels).map(double).collect::<String>();
    let mut code = assemble(&format!(
        r#"OpCapability Shader
        OpMemoryModel Logical GLSL450
        OpEntryPoint GLCompute %main "main"
        OpExecutionMode %main LocalSize 1 1 1
        %void = OpTypeVoid
        %signature = OpTypeFunction %void
        %t0 = OpTypeFloat 32
        {}
        %main = OpFunction %void None %signature
        %label = OpLabel
        OpReturn
        OpFunctionEnd"#,
        types(1)
    ));
    // The validator itself would not finish, so the other levels are added afterwards.
    let at = code.iter().position(|&word| word == 4 << 16 | 30).unwrap();
    let first = code[at + 1];
    let bound = code[3];
    let level = |id| {
        let inner = if id == bound { first } else { id - 1 };
        [4 << 16 | 30, id, inner, inner]
    };
    code.splice(at + 4..at + 4, (bound..bound + 70).flat_map(level));
    code[3] += 70;
    reflect_with(&code, &[]).unwrap();
}

#[test]
fn bindings_move_to_one_set_only_if_they_must() {
    let code = glsl(BINDINGS);
    let moved = OneSet::of(&Module::parse(&code).unwrap()).unwrap();
    validate(&moved.code);
    let mut expected = reflect_with(&code, &[]).unwrap();
    for binding in &mut expected.bindings {
        (binding.set, binding.binding) = (0, moved.binding(binding.set, binding.binding).unwrap());
    }
    assert_eq!(reflect_with(&moved.code, &[]).unwrap(), expected);
    assert!(OneSet::of(&Module::parse(&moved.code).unwrap()).is_none());
}

#[test]
fn each_address_is_loaded_once_more() {
    for flags in [&["-g"][..], &["--target-env", "vulkan1.3"]] {
        let code = glsl_with(flags, ADDRESSES);
        let changed = indirect(&code).unwrap();
        validate(&changed);
        let loads = |code| disassemble(code).matches("OpLoad").count();
        assert_eq!(loads(&changed), loads(&code) + 2);
    }
}

#[test]
fn addresses_that_are_loaded_together_are_refused() {
    let whole = ADDRESSES.replace("void main() {", "void main() { Layer copy = layers[0];");
    assert!(matches!(indirect(&glsl(&whole)), Err(Error::Unsupported(_))));
}

#[test]
fn freezing_leaves_plain_constants_with_the_values_given() {
    let code = glsl(
        "layout(local_size_x_id = 0) in;
        layout(constant_id = 1) const uint GIVEN = 3;
        layout(constant_id = 2) const float KEPT = 2.5;
        layout(constant_id = 3) const bool FLAG = false;
        layout(binding = 0) buffer Out { float y[]; };
        shared float tile[GIVEN * 7];
        void main() { y[0] = FLAG ? tile[gl_WorkGroupSize.x] : KEPT; }",
    );
    let set = |(id, value): (u32, u32)| Specialization { id, value: value.to_le_bytes().into() };
    let values = [(0, 9), (1, 11), (3, 1)].map(set);
    let frozen = Module::parse(&code).unwrap().frozen(&values).unwrap();
    validate(&frozen);
    let text = disassemble(&frozen);
    for gone in ["OpSpecConstant", "SpecId", "BuiltIn WorkgroupSize", "OpConstantFalse"] {
        assert!(!text.contains(gone), "{gone} is in {text}");
    }
    for plain in [" %uint 9\n", " %uint 11\n", " %uint 77\n", " %float 2.5\n", "True %bool\n"] {
        assert!(text.contains(&format!("OpConstant{plain}")), "{plain} is not in {text}");
    }
}

#[test]
fn freezing_refuses_a_constant_that_it_cannot_compute() {
    let code = glsl(
        "#extension GL_ARB_gpu_shader_int64 : require
        layout(constant_id = 0) const uint64_t WIDE = 1;
        layout(binding = 0) buffer Out { uint64_t y; };
        void main() { y = WIDE * WIDE; }",
    );
    let problem = Module::parse(&code).unwrap().frozen(&[]).unwrap_err();
    assert!(problem.to_string().contains("in an uncommon way"), "{problem}");
}
