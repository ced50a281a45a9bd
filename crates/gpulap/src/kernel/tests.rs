//! Builds kernels for a mock device, whose compiler only stores the source.

use std::any::Any;
use std::fs;
use std::process::Command;
use std::sync::Arc;

use super::backend::CompileTarget;
use super::compiler::MAX_UNUSED;
use super::*;
use crate::drivers::{Compiled, KernelSource, NativeKernel};
use crate::types::*;
use crate::{ErrorKind, Result};

struct MockDevice(Capabilities);

impl NativeKernel for Arc<KernelSource> {}

impl CompileTarget for MockDevice {
    fn capabilities(&self) -> &Capabilities {
        &self.0
    }

    unsafe fn compile(
        &self,
        source: &Arc<KernelSource>,
        cached: Option<&[u8]>,
        keep: bool,
    ) -> Result<Compiled> {
        assert!(cached.is_none_or(|bytes| bytes == b"machine code"));
        Ok((Box::new(source.clone()), keep.then(|| b"machine code".into())))
    }
}

fn compiler_with(options: &DeviceOptions) -> Arc<Compiler> {
    let bindings = BindingLimits { count: 4, size: 1 << 16, alignment: 16 };
    let capabilities = Capabilities {
        uri: "made-up://0".into(),
        name: "Made-up GPU".into(),
        kind: DeviceKind::Other,
        uuid: Uuid::default(),
        driver: String::new(),
        api_version: String::new(),
        features: Features::all() - options.unwanted,
        extensions: Vec::new(),
        limits: Limits {
            grid: [65535; 3],
            workgroup_size: [256, 256, 64],
            workgroup_invocations: 256,
            shared_bytes: 16384,
            constant_bytes: 128,
            memory_bytes: 1 << 30,
            allocation_bytes: 1 << 30,
            buffer_bytes: 1 << 30,
            storage: bindings,
            uniform: bindings,
            texel: bindings,
            sampled_images: 8,
            storage_images: 8,
            samplers: 8,
        },
        subgroups: Subgroups { size: 32, sizes: 16..=32, per_workgroup: 8 },
        matrix_shapes: Vec::new(),
        clock: None,
        kernel_formats: vec![KernelFormat::Wgsl, KernelFormat::Spirv],
        lanes: Vec::new(),
        timing: Vec::new(),
    };
    Compiler::for_target(1, Box::new(MockDevice(capabilities)), options)
}

fn options() -> DeviceOptions {
    DeviceOptions::default().kernel_cache(None)
}

fn compiler() -> Arc<Compiler> {
    compiler_with(&options())
}

fn wgsl<'a>(compiler: &'a Arc<Compiler>, source: &'a str) -> KernelBuilder<'a> {
    KernelBuilder::new(compiler, Code::wgsl(source))
}

fn spirv<'a>(compiler: &'a Arc<Compiler>, bytes: &'a [u8]) -> KernelBuilder<'a> {
    // SAFETY: the mock device never looks at the code.
    KernelBuilder::new(compiler, unsafe { Code::spirv_bytes(bytes) })
}

/// Runs a program on `input`, stored as `file`. Returns what it wrote to `out`.
fn run(program: &str, arguments: &[&str], file: &str, input: &[u8]) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(file), input).unwrap();
    let output = Command::new(program).args(arguments).arg(file).current_dir(&folder).output();
    let output =
        output.unwrap_or_else(|e| panic!("{program}: {e}; `cargo xtask test` installs it"));
    assert!(output.status.success(), "{output:?}");
    fs::read(folder.path().join("out")).unwrap_or_default()
}

fn glsl(source: &str) -> Vec<u8> {
    let source = format!("#version 450\n{source}");
    run("glslangValidator", &["-V", "-g", "-o", "out"], "blur.comp", source.as_bytes())
}

/// Checks the source that the driver received with Khronos's validator, and returns it.
fn validated(kernel: &Kernel) -> &KernelSource {
    let source: &Arc<KernelSource> = (kernel.native() as &dyn Any).downcast_ref().unwrap();
    run("spirv-val", &["--target-env", "vulkan1.1"], "k.spv", bytemuck::cast_slice(source.spirv()));
    source
}

#[track_caller]
fn assert_fails(builder: KernelBuilder<'_>, kind: ErrorKind, words: &str) {
    let error = builder.build().unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(words), "{error:?}");
}

const SCALE: &str = "
    struct Constants { factor: f32, count: u32 }
    struct Output { total: atomic<u32>, values: array<vec3f> }
    var<immediate> constants: Constants;
    @group(1) @binding(0) var<storage, read_write> output: Output;
    @group(0) @binding(5) var<storage> input: array<f32>;
    @group(0) @binding(6) var<uniform> bias: vec4f;
    @group(0) @binding(7) var<storage> unused: array<f32>;
    override width = 64;
    override length: u32 = 8;
    @id(3) override negate = false;
    var<workgroup> tile: array<f32, length>;
    var<workgroup> corner: vec4f;
    @compute @workgroup_size(width, 2)
    fn main(@builtin(global_invocation_id) id: vec3u) {
        tile[id.x] = input[id.x] * constants.factor + corner.x;
        output.values[id.x] = select(bias.xyz, -bias.xyz, negate) * tile[3];
        atomicAdd(&output.total, 1);
    }";

const EMPTY: &str = "@compute @workgroup_size(1) fn empty() {}";

#[test]
fn wgsl_is_reflected_and_moved_to_one_set() {
    let kernel = wgsl(&compiler(), SCALE).build().unwrap();
    let seen = kernel
        .parameters()
        .iter()
        .map(|it| (&*it.name, it.kind, it.access, it.least_bytes, it.element));
    let expected = [
        ("input", ParameterKind::Storage, Access::Read, 4, Some(Scalar::F32)),
        ("bias", ParameterKind::Uniform, Access::Read, 16, Some(Scalar::F32)),
        ("output", ParameterKind::Storage, Access::Write, 32, None),
    ];
    assert_eq!(Vec::from_iter(seen), expected);
    assert_eq!(kernel.parameters()[2].place, Place::Binding { set: 1, binding: 0, element: 0 });
    assert_eq!(
        (kernel.workgroup_size(), kernel.shared_bytes(), kernel.constant_bytes()),
        ([64, 2, 1], 48, 8)
    );
    assert_eq!(kernel.name(), format!("input+bias+output@{:08x}", kernel.id() >> 32));
    assert!(kernel.is_checked() && kernel.relocatable().unwrap().key() == kernel.key());
    assert!(validated(&kernel).bindings.is_sorted_by(|low, high| low.binding < high.binding));
}

#[test]
fn wgsl_is_clamped_and_keeps_its_source_only_if_asked() {
    for debug_info in [false, true] {
        let kernel =
            wgsl(&compiler_with(&options().shader_debug_info(debug_info)), SCALE).build().unwrap();
        let code = bytemuck::cast_slice(validated(&kernel).spirv());
        let text = String::from_utf8(run("spirv-dis", &["-o", "out"], "k.spv", code)).unwrap();
        assert_eq!(text.matches("OpArrayLength").count(), 2);
        assert!(text.matches("UMin").count() >= 3 && text.contains("OpConstantNull"));
        assert_eq!([text.contains("OpLine"), text.contains("override width")], [debug_info; 2]);
    }
}

#[test]
fn wgsl_becomes_valid_spirv_or_an_error() {
    let compiler = compiler();
    let build = |statement: &str| {
        let source = format!(
            "enable wgpu_int16;
            @group(0) @binding(0) var<storage, read_write> x: array<u32>;
            @group(0) @binding(1) var<storage, read_write> counts: array<atomic<u64>>;
            @group(0) @binding(2) var<uniform> turns: array<mat4x2f, 2>;
            @compute @workgroup_size(1) fn main() {{ {statement} }}"
        );
        wgsl(&compiler, &source).build().map(|kernel| validated(&kernel).spirv().len())
    };
    for statement in [
        "x[1000] = x[i32(x[0])] / x[1];",
        "atomicAdd(&counts[x[0]], 1lu);",
        "x[0] = subgroupAdd(x[1]) + subgroupShuffle(x[1], 1u);",
        "x[0] = pack2x16float(turns[x[0]][x[1]]) + u32(quantizeToF16(f32(x[2])));",
        "loop { x[0]++; }",
    ] {
        build(statement).unwrap();
    }
    for statement in ["x[u64(x[0])] = 1;", "x[i16(x[0])] = 1;"] {
        assert_eq!(build(statement).unwrap_err().kind(), ErrorKind::InvalidKernel);
    }
}

#[test]
fn sizes_are_set_through_constants() {
    let code = glsl(
        "layout(local_size_x_id = 0, local_size_y = 2) in;
        layout(constant_id = 3) const bool negate = false;
        layout(constant_id = 1) const uint length = 8;
        shared float tile[length];
        shared vec4 corner;
        void main() { tile[0] = negate ? corner.x : 0; }",
    );
    let compiler = compiler();
    for builder in [wgsl(&compiler, SCALE), spirv(&compiler, &code)] {
        let builder = || builder.clone();
        let kernel = builder().workgroup_size([32, 2, 1]).shared_bytes(1024).constant(3, true);
        let kernel = kernel.build().unwrap();
        assert_eq!((kernel.workgroup_size(), kernel.shared_bytes()), ([32, 2, 1], 1024));
        assert!(validated(&kernel).specialization.is_sorted());
        assert_eq!(builder().named_constant("length", 4).build().unwrap().shared_bytes(), 32);

        let wrong = ErrorKind::InvalidArgument;
        let over = ErrorKind::Unsupported;
        assert_fails(builder().workgroup_size([8, 4, 1]), wrong, "make it [8, 2, 1]");
        assert_fails(builder().workgroup_size([0, 2, 1]), wrong, "workgroup");
        assert_fails(builder().shared_bytes(1023), wrong, "it is 16, and 4 for each");
        assert_fails(builder().named_constant("length", 4).shared_bytes(64), wrong, "make it 32");
        assert_fails(builder().constant(9, 1), wrong, "3 (negate)");
        assert_fails(builder().named_constant("length", -1), wrong, "u32, and cannot be -1");
        assert_fails(builder().workgroup_size([512, 2, 1]), over, "allows [256, 256, 64]");
        assert_fails(builder().workgroup_size([256, 2, 1]), over, "512 invocations");
        assert_fails(builder().shared_bytes(1 << 20), over, "1048576 bytes of shared memory");
        assert_fails(builder().subgroup_size(8), over, "powers of two in 16..=32");
        assert_fails(builder().workgroup_size([128, 2, 1]).subgroup_size(16), over, "16 subgroups");
    }
}

#[test]
fn subgroups_are_full_on_request_and_for_cooperative_matrices_below_spirv_1_6() {
    let assemble = |version: &str, capability: &str, width: u32| {
        let text = format!(
            "OpCapability Shader\n{capability}\nOpMemoryModel Logical GLSL450
            OpEntryPoint GLCompute %main \"main\"\nOpExecutionMode %main LocalSize {width} 1 1
            %void = OpTypeVoid\n%type = OpTypeFunction %void
            %main = OpFunction %void None %type\n%start = OpLabel\nOpReturn\nOpFunctionEnd"
        );
        run("spirv-as", &["--target-env", version, "-o", "out"], "k.spvasm", text.as_bytes())
    };
    let compiler = compiler();
    let flags = |builder: KernelBuilder<'_>| {
        let flags = builder.build().unwrap().source().subgroup_flags;
        (flags.full, flags.varying_size)
    };
    // The capability is given by number, since older assemblers do not know CooperativeMatrixKHR.
    let matrices = "OpCapability !6022";
    assert_eq!(flags(spirv(&compiler, &assemble("spv1.5", matrices, 32))), (true, false));
    assert_eq!(flags(spirv(&compiler, &assemble("spv1.6", matrices, 32))), (false, false));

    let narrow = assemble("spv1.3", "OpCapability GroupNonUniform", 16);
    let both = |code| spirv(&compiler, code).full_subgroups(true).varying_subgroup_size(true);
    assert_fails(both(&narrow), ErrorKind::InvalidArgument, "a multiple of 32 on Made-up GPU");
    assert_eq!(flags(both(&narrow).subgroup_size(16)), (true, false));
    let wide = assemble("spv1.3", "", 64);
    let without_subgroups = assemble("spv1.3", "", 1);
    assert_eq!(flags(both(&without_subgroups)), (false, true));
    assert_eq!(flags(spirv(&compiler, &wide)), (false, false));
    assert_eq!(flags(spirv(&compiler, &wide).like(&both(&wide).build().unwrap())), (true, true));
}

#[test]
fn only_the_types_of_buffers_have_a_layout() {
    let source = "
        struct Tile { cells: array<u32, 8>, scale: mat2x2<f32> }
        var<workgroup> tiles: array<Tile, 2>;
        @group(0) @binding(0) var<storage, read_write> values: array<u32>;
        @compute @workgroup_size(1) fn main() { values[0] = tiles[1].cells[values[0]]; }";
    let kernel = wgsl(&compiler(), source).build().unwrap();
    // `OpDecorate`, in four words, with `ArrayStride`.
    let is_stride = |words: &&[u32]| words[0] == (4 << 16 | 71) && words[2] == 6;
    assert_eq!(validated(&kernel).spirv().windows(3).filter(is_stride).count(), 1);
    assert_eq!(kernel.shared_bytes(), 96);
}

#[test]
fn an_entry_point_is_chosen_or_the_choices_are_listed() {
    let compiler = compiler();
    let two = format!("{EMPTY} @compute @workgroup_size(2) fn other() {{}}");
    assert_eq!(Code::wgsl(&two).entry_points().unwrap(), ["empty", "other"]);
    assert_eq!(wgsl(&compiler, EMPTY).build().unwrap().name(), "empty");
    assert_eq!(
        wgsl(&compiler, &two).entry_point("other").build().unwrap().workgroup_size(),
        [2, 1, 1]
    );
    assert_fails(wgsl(&compiler, &two), ErrorKind::InvalidArgument, "use one of: empty, other");
}

#[test]
fn bad_code_is_explained() {
    let compiler = compiler();
    let invalid = ErrorKind::InvalidKernel;
    assert_fails(wgsl(&compiler, "\nfn main() { nothing(); }"), invalid, ":2:13");
    assert_fails(wgsl(&compiler, "\n@group(0) @binding(0) var<storage> b: bool;"), invalid, ":2:");
    let image = "@group(0) @binding(0) var photo: texture_cube<f32>;
        @compute @workgroup_size(1) fn main() { _ = textureDimensions(photo); }";
    assert_fails(wgsl(&compiler, image), ErrorKind::Unsupported, "a cube map \"photo\"");
    let code = glsl("void main() {}");
    for length in 0..code.len() {
        assert_fails(spirv(&compiler, &code[..length]), invalid, "");
    }
}

#[test]
fn a_missing_feature_is_named_unless_wgsl_can_do_without() {
    let compiler = compiler_with(&options().without(Features::all()));
    let kernel = |enable: &str, element: &str, value: &str| {
        format!(
            "{enable} @group(0) @binding(0) var<storage, read_write> x: {element};
        @compute @workgroup_size(1) fn main() {{ x = {value}; }}"
        )
    };
    let halves = kernel("enable f16;", "f16", "x * x");
    assert_fails(wgsl(&compiler, &halves), ErrorKind::Unsupported, "it needs f16, storage_16bit");
    let packed = kernel("", "u32", "dot4U8Packed(x, pack4xU8(vec4u(x)))");
    for compiler in [compiler, self::compiler()] {
        validated(&wgsl(&compiler, &packed).build().unwrap());
    }
}

#[test]
fn addresses_are_cut_out_of_the_constants_and_merged_back() {
    let mut code = glsl(
        "#extension GL_EXT_buffer_reference : require
        layout(buffer_reference, buffer_reference_align = 4) buffer Floats { float at[]; };
        layout(push_constant) uniform Constants { uint n; Floats x; float a; Floats y; };
        void main() { y.at[n] = a * x.at[n]; }",
    );
    code.chunks_mut(4).for_each(<[u8]>::reverse);
    let kernel = spirv(&compiler(), &code).build().unwrap();
    assert_eq!(
        (kernel.name(), kernel.binding_count(), kernel.is_checked()),
        ("blur.comp", 0, false)
    );
    assert_eq!((kernel.constant_bytes(), kernel.block_bytes()), (12, 32));
    let mut block = [u32::MAX; 8];
    kernel.write_block(
        bytemuck::cast_slice(&[1, 2, 3]),
        &[4, 5],
        bytemuck::cast_slice_mut(&mut block),
    );
    assert_eq!(block, [1, 2, 4, 0, 3, 0, 5, 0]);

    let relocatable = kernel.relocatable().unwrap();
    assert_eq!(
        (relocatable.name(), relocatable.parameters()),
        (kernel.name(), kernel.parameters())
    );
    assert!(validated(&relocatable).spirv().len() > validated(&kernel).spirv().len());
    assert_eq!(kernel.relocatable().unwrap().key(), relocatable.key());
}

#[test]
fn texel_formats_are_declared_given_or_assumed() {
    let code = glsl(
        "layout(binding = 0) uniform samplerBuffer table;
        layout(binding = 1, rgba8) uniform imageBuffer pixels;
        void main() { imageStore(pixels, 0, texelFetch(table, 0)); }",
    );
    let compiler = compiler();
    let halves = TexelFormat::new(Scalar::F16, 2);
    let builder = || spirv(&compiler, &code);
    let kinds = |it: KernelBuilder<'_>| {
        Vec::from_iter(it.build().unwrap().parameters().iter().map(|it| it.kind))
    };
    let pixels = ParameterKind::StorageTexel(TexelFormat::normalized(Scalar::U8, 4));
    assert_eq!(
        kinds(builder()),
        [ParameterKind::UniformTexel(TexelFormat::new(Scalar::F32, 1)), pixels]
    );
    assert_eq!(
        kinds(builder().texel_format(0, 0, halves)),
        [ParameterKind::UniformTexel(halves), pixels]
    );
    let wrong = ErrorKind::InvalidArgument;
    assert_fails(builder().texel_format(0, 1, halves), wrong, "is declared as");
    assert_fails(builder().texel_format(0, 2, halves), wrong, "no texel buffer");
    assert_fails(
        builder().texel_format(0, 0, TexelFormat::new(Scalar::U8, 1)),
        wrong,
        "read as f32",
    );
}

#[test]
fn a_huge_array_of_bindings_is_over_the_limit() {
    let code = glsl(
        "layout(constant_id = 0) const uint N = 2;
        layout(binding = 0) buffer B { uint n; } all[N]; void main() { all[0].n = 1; }",
    );
    let compiler = compiler();
    assert_eq!(spirv(&compiler, &code).build().unwrap().parameters()[1].name, "all[1]");
    let huge = spirv(&compiler, &code).constant(0, u32::MAX);
    assert_fails(
        huge,
        ErrorKind::Unsupported,
        "4294967295 storage buffers, and Made-up GPU allows 4",
    );
}

#[test]
fn kernels_come_from_memory_then_disk_then_the_driver() {
    let folder = tempfile::tempdir().unwrap();
    let build_twice = |path: &str| {
        let compiler = compiler_with(&options().kernel_cache(Some(folder.path().join(path))));
        let [first, second] = [(); 2].map(|()| wgsl(&compiler, EMPTY).build().unwrap());
        assert_eq!(first.key(), second.key());
        let CacheStatistics { memory_hits, disk_hits, compiled } = compiler.statistics();
        [memory_hits, disk_hits, compiled]
    };
    assert_eq!([build_twice("new/cache"), build_twice("new/cache")], [[1, 0, 1], [1, 1, 0]]);
    fs::write(folder.path().join("file"), "").unwrap();
    assert_eq!([build_twice("file/cache"), build_twice("file/cache")], [[1, 0, 1]; 2]);
}

#[test]
fn only_unused_kernels_are_evicted() {
    let compiler = compiler();
    let build = |number: usize| wgsl(&compiler, EMPTY).name(number.to_string()).build().unwrap();
    let is_kept = |number| {
        let before = compiler.statistics().compiled;
        build(number);
        compiler.statistics().compiled == before
    };
    let _held = build(0);
    (1..=MAX_UNUSED + 1).for_each(|number| drop(build(number)));
    assert_eq!([0, 2, 1].map(is_kept), [true, true, false]);
    compiler.trim();
    assert_eq!([0, 2].map(is_kept), [true, false]);
}
