use std::fs;
use std::process::Command;

use gpulap::{KernelBuilder, TexelFormat};

use super::*;

const ALL: Tracking = Tracking { footprint: true, races: true, ..Tracking::BOUNDS };
const READ_F32: u8 = Footprint::READ | Footprint::F32;
const WRITTEN_F32: u8 = Footprint::WRITTEN | Footprint::F32;

/// Two lines, so that a body begins on line 4.
const X_AND_Y: &str =
    "layout(local_size_x = 64) in; layout(binding = 0) readonly buffer X { float x[]; };
    layout(binding = 1) buffer Y { float y[]; };";

const POINTERS: &str = "#extension GL_EXT_buffer_reference : require
    layout(local_size_x = 64) in;
    layout(buffer_reference, buffer_reference_align = 4) buffer Floats { float v[]; };
    layout(push_constant) uniform Constants { Floats x; Floats y; float scale; int shift; };
    void main() { int i = int(gl_GlobalInvocationID.x); y.v[i] = scale * x.v[i + shift]; }";

struct Gpu {
    device: Device,
    queue: Queue,
}

impl Gpu {
    fn open() -> Self {
        let device = Device::open("vulkan").unwrap();
        Self { queue: device.queue().clone(), device }
    }

    fn glsl_with(
        &self,
        source: &str,
        configure: fn(KernelBuilder<'_>) -> KernelBuilder<'_>,
    ) -> Kernel {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("k.comp"), format!("#version 450\n{source}")).unwrap();
        let mut compiler = Command::new("glslangValidator");
        compiler.args(["-V", "-g", "--target-env", "vulkan1.2", "k.comp"]).current_dir(&folder);
        let output = compiler.output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
        let code = fs::read(folder.path().join("comp.spv")).unwrap();
        // SAFETY: glslang has made it, and it runs only with its accesses checked.
        configure(self.device.kernel(unsafe { Code::spirv_bytes(&code) })).build().unwrap()
    }

    fn glsl(&self, source: &str) -> Kernel {
        self.glsl_with(source, |builder| builder)
    }

    /// A kernel on `x` and `y`, in which `i` is the global index and `l` the local one.
    fn kernel(&self, globals: &str, body: &str) -> Kernel {
        let indices = "uint i = gl_GlobalInvocationID.x, l = gl_LocalInvocationID.x;";
        self.glsl(&format!("{X_AND_Y}\n{globals} void main() {{ {indices} {body} }}"))
    }

    /// Memories of these lengths, each holding 0, 1, 2 and so on.
    fn floats(&self, lengths: &[usize]) -> Vec<Buffer> {
        let fill = |&length: &usize| {
            let buffer = self.device.buffer(length as u64 * 4).unwrap();
            self.queue.write(&buffer, &Vec::from_iter((0..length).map(|it| it as f32))).unwrap();
            buffer
        };
        lengths.iter().map(fill).collect()
    }

    fn run_on(
        &self,
        kernel: &Kernel,
        groups: u32,
        memories: &[Buffer],
        arguments: &[Bound],
        constants: &[u8],
    ) -> Log {
        assert_eq!(CodeFacts::of_kernel(kernel, &[]).unwrap().unchecked, 0);
        let checked =
            Instrumented::new(&self.device, kernel, ALL, memories.len(), arguments.into()).unwrap();
        let mut commands = self.device.commands();
        let slice = |it: &Bound| -> Box<dyn Argument> {
            Box::new(memories[it.memory].slice(it.range.clone()).unwrap())
        };
        let given = arguments.iter().map(slice).collect();
        let log = checked.record(&mut commands, [groups, 1, 1], (memories, given), constants);
        self.queue.run(commands).submit().unwrap();
        log.unwrap()
    }

    /// Gives each parameter a whole memory.
    fn run(&self, kernel: &Kernel, groups: u32, memories: &[Buffer], constants: &[u8]) -> Log {
        let whole =
            |memory: usize| Bound { memory, range: 0..memories[memory].bytes(), view: None };
        let arguments: Vec<_> = (0..kernel.parameters().len()).map(whole).collect();
        self.run_on(kernel, groups, memories, &arguments, constants)
    }

    fn findings(&self, kernel: &Kernel, groups: u32, lengths: &[usize]) -> Findings {
        self.run(kernel, groups, &self.floats(lengths), &[]).findings(&self.queue).unwrap()
    }

    fn clauses(&self, log: &Log) -> Vec<String> {
        clauses(&log.findings(&self.queue).unwrap())
    }

    fn cells(&self, log: &Log, memory: usize) -> Vec<u8> {
        log.footprint(&self.queue, memory).unwrap().cells
    }
}

fn clauses(findings: &Findings) -> Vec<String> {
    let races = findings.races.iter().map(Race::to_string);
    findings.out_of_bounds.iter().map(OutOfBounds::to_string).chain(races).collect()
}

fn races(findings: &Findings) -> Vec<(Space, bool)> {
    assert!(findings.out_of_bounds.is_empty(), "{:?}", findings.out_of_bounds);
    findings.races.iter().map(|race| (race.space, race.is_between_workgroups)).collect()
}

/// Each value, as often as its count says.
fn repeated(runs: &[(u8, usize)]) -> Vec<u8> {
    runs.iter().flat_map(|&(value, count)| vec![value; count]).collect()
}

#[test]
fn a_guarded_kernel_computes_the_same_and_leaves_its_footprint() {
    let gpu = Gpu::open();
    let memories = gpu.floats(&[1024, 1000]);
    let log = gpu.run(&gpu.kernel("", "if (i < 1000) y[i] = 2 * x[i];"), 16, &memories, &[]);
    assert_eq!(gpu.clauses(&log), [""; 0]);
    assert_eq!(gpu.queue.read::<f32>(&memories[1]).unwrap()[999], 1998.0);
    assert_eq!(gpu.cells(&log, 0), repeated(&[(READ_F32, 4000), (0, 96)]));
    assert_eq!(gpu.cells(&log, 1), [WRITTEN_F32; 4000]);
}

#[test]
fn an_overrun_is_named_and_dropped() {
    let gpu = Gpu::open();
    let memories = gpu.floats(&[1000, 2048]);
    let arguments =
        [(0, 0..4000), (1, 256..4256)].map(|(memory, range)| Bound { memory, range, view: None });
    let log = gpu.run_on(&gpu.kernel("", "y[i] = 2 * x[i];"), 16, &memories, &arguments, &[]);
    let findings = log.findings(&gpu.queue).unwrap();
    let end = "which has 1000 elements (k.comp:4, invocation [1000, 0, 0])";
    let expected = [
        format!("writes y[1000] at set 0, binding 1, {end}"),
        format!("reads x[1000] at set 0, binding 0, {end}"),
    ];
    assert_eq!(clauses(&findings), expected);
    let OutOfBounds { space, is_write, excess_bytes, .. } = findings.out_of_bounds[0];
    assert_eq!((space, is_write, excess_bytes), (Space::Parameter(1), true, 96));
    let y = gpu.queue.read::<f32>(&memories[1]).unwrap();
    assert_eq!([y[64], y[1063], y[1064]], [0.0, 1998.0, 1064.0]);
    assert_eq!(gpu.cells(&log, 1), repeated(&[(0, 256), (WRITTEN_F32, 4000), (0, 3936)]));
}

#[test]
fn a_grid_that_is_far_too_large_does_no_harm() {
    let gpu = Gpu::open();
    let findings = gpu.findings(&gpu.kernel("", "y[i] = max(x[i], 0.0);"), 65535, &[1024, 1024]);
    assert_eq!(findings.out_of_bounds[0].excess_bytes, (65535 * 64 - 1024) * 4);
    assert!(clauses(&findings)[0].starts_with("writes y[1024] "), "{:?}", clauses(&findings));
}

#[test]
fn an_index_cannot_wrap_into_its_buffer() {
    let gpu = Gpu::open();
    for (index, shown) in [("int(i) - 1", "x[-1]"), ("i == 0 ? 1u << 30 : i", "x[1073741824]")] {
        let findings = gpu.findings(&gpu.kernel("", &format!("y[i] = x[{index}];")), 1, &[64, 64]);
        assert_eq!(findings.out_of_bounds[0].excess_bytes, u64::MAX);
        assert!(clauses(&findings)[0].starts_with(&format!("reads {shown} ")));
    }
}

#[test]
fn sites_that_share_a_record_are_still_told_apart() {
    let gpu = Gpu::open();
    let loads = String::from_iter((0..40).map(|shift| format!("sum += x[i + {shift}];\n")));
    let kernel = gpu.kernel("", &format!("float sum = 0; {loads} y[i] = sum;"));
    let findings = gpu.findings(&kernel, 1, &[102, 64]);
    let expected = "reads x[102] at set 0, binding 0, which has 102 elements \
                    (k.comp:43, invocation [63, 0, 0])";
    assert_eq!(clauses(&findings), [expected]);
}

#[test]
fn each_index_into_shared_and_local_arrays_is_checked() {
    let gpu = Gpu::open();
    let body = "tile[l / 8][l % 8] = x[i]; barrier(); y[i] = tile[0][l == 5 ? 8 : 0];";
    let findings = gpu.findings(&gpu.kernel("shared float tile[8][8];", body), 1, &[64, 64]);
    let expected =
        "reads tile[0][8] in shared memory, which has 8 elements (k.comp:4, invocation [5, 0, 0])";
    assert_eq!(clauses(&findings), [expected]);

    let kernel = gpu.kernel("", "float own[4]; own[l] = x[i]; y[i] = own[0];");
    let findings = gpu.findings(&kernel, 1, &[64, 64]);
    let OutOfBounds { space, is_write, excess_bytes, .. } = findings.out_of_bounds[0];
    assert_eq!((space, is_write, excess_bytes), (Space::Local, true, 60 * 4));
}

#[test]
fn a_structure_marks_each_member_by_its_type_and_no_padding() {
    let gpu = Gpu::open();
    let kernel = gpu.glsl(
        "#extension GL_EXT_shader_explicit_arithmetic_types : require
        struct Item { float16_t scale; uint8_t bits; vec2 point; };
        layout(binding = 0) buffer Items { Item items[]; };
        layout(binding = 1) buffer Table { layout(row_major) mat2 turn; float all[100]; };
        void main() {
            Item item = items[1];
            float copy[100] = all;
            turn[1] = item.point * copy[item.bits % 100];
        }",
    );
    let log = gpu.run(&kernel, 1, &gpu.floats(&[8, 104]), &[]);
    let [half, byte] = [Footprint::F16, Footprint::INTEGER].map(|flag| flag | Footprint::READ);
    assert_eq!(
        gpu.cells(&log, 0),
        repeated(&[(0, 16), (half, 2), (byte, 1), (0, 5), (READ_F32, 8)])
    );
    let column = [(0, 4), (WRITTEN_F32, 4)];
    assert_eq!(gpu.cells(&log, 1), repeated(&[&column[..], &column, &[(READ_F32, 400)]].concat()));
}

#[test]
fn large_memories_have_larger_cells() {
    let gpu = Gpu::open();
    let memories = [gpu.device.buffer(65 << 20).unwrap(), gpu.device.buffer(256).unwrap()];
    let log = gpu.run(&gpu.kernel("", "if (i == 3) y[i] = x[i];"), 1, &memories, &[]);
    let footprint = log.footprint(&gpu.queue, 1).unwrap();
    assert_eq!(footprint.cell_bytes, 2);
    assert_eq!(footprint.cells, repeated(&[(0, 6), (WRITTEN_F32, 2), (0, 120)]));
}

#[test]
fn addresses_are_checked_against_the_memories() {
    let gpu = Gpu::open();
    let kernel = gpu.glsl(POINTERS);
    let constants = |shift: i32| [2_f32.to_le_bytes(), shift.to_le_bytes()].concat();
    // There are more memories than the usual build can search.
    let memories = gpu.floats(&[64; 11]);
    let log = gpu.run(&kernel, 1, &memories, &constants(0));
    assert_eq!(gpu.clauses(&log), [""; 0]);
    assert_eq!(gpu.cells(&log, 0), [READ_F32; 256]);
    assert_eq!(gpu.cells(&log, 1), [WRITTEN_F32; 256]);

    let log = gpu.run(&kernel, 1, &memories[..2], &constants(2));
    let expected = "reads x.v[64] through a device address, up to 8 bytes past the end \
                    (k.comp:6, invocation [62, 0, 0])";
    assert_eq!(gpu.clauses(&log), [expected]);
    assert_eq!(gpu.queue.read::<f32>(&memories[1]).unwrap()[61..], [126.0, 0.0, 0.0]);

    let raw = gpu.glsl_with(POINTERS, |builder| builder.raw_addresses(true));
    let log = gpu.run(&raw, 1, &memories, &[&[0; 16], &constants(-1)[..]].concat());
    let found = log.findings(&gpu.queue).unwrap().out_of_bounds;
    let found: Vec<_> = found.iter().map(|it| (it.space, it.is_write, it.excess_bytes)).collect();
    assert_eq!(found, [(Space::Address, true, u64::MAX), (Space::Address, false, u64::MAX)]);
}

#[test]
fn texel_buffers_constants_and_sets_carry_over() {
    let gpu = Gpu::open();
    let source = "layout(local_size_x_id = 0) in;
        layout(set = 1, binding = 2) uniform samplerBuffer x;
        layout(set = 2, binding = 0, r32f) uniform imageBuffer y;
        void main() { int i = int(gl_GlobalInvocationID.x); imageStore(y, i, texelFetch(x, i)); }";
    let kernel = gpu.glsl_with(source, |builder| {
        builder.constant(0, 9).texel_format(1, 2, TexelFormat::new(Scalar::F16, 4))
    });
    let log = gpu.run(&kernel, 1, &gpu.floats(&[16, 9]), &[]);
    let expected =
        "reads x[8] at set 1, binding 2, which has 8 elements (k.comp:5, invocation [8, 0, 0])";
    assert_eq!(gpu.clauses(&log), [expected]);
    assert_eq!(gpu.cells(&log, 0), [Footprint::READ | Footprint::F16; 64]);
    assert_eq!(gpu.cells(&log, 1), [WRITTEN_F32; 36]);
}

#[test]
fn a_missing_barrier_is_a_race() {
    let gpu = Gpu::open();
    let findings = |body| gpu.findings(&gpu.kernel("shared float tile[64];", body), 3, &[192, 192]);
    let racy = findings("tile[l] = x[i]; y[i] = tile[63 - l];");
    assert_eq!(races(&racy), [(Space::Shared, false)]);
    let clause = &clauses(&racy)[0];
    assert!(clause.contains("s tile[0] in shared memory while another subgroup "), "{clause}");

    let round = "tile[l] = x[i]; barrier(); y[i] += tile[63 - l];";
    let looped = |end| format!("for (int k = 0; k < 3; k++) {{ {round} {end} }}");
    let [unsafe_loop, safe_loop] = ["", "barrier();"].map(looped);
    assert_eq!(races(&findings(&unsafe_loop)), [(Space::Shared, false)]);
    assert_eq!(races(&findings(&safe_loop)), []);
    // Neighbours are in one subgroup, and writes alone are no finding.
    assert_eq!(races(&findings("tile[l] = x[i]; y[i] = tile[l ^ 1];")), []);
    assert_eq!(races(&findings("tile[0] = x[0]; barrier(); y[i] = tile[0];")), []);
}

#[test]
fn a_count_without_atomics_is_a_race() {
    let gpu = Gpu::open();
    let findings = |size: u32, groups, body: &str| {
        let source = format!(
            "layout(local_size_x = {size}) in; layout(binding = 0) buffer Y {{ uint y[]; }};
            void main() {{ {body} }}"
        );
        races(&gpu.findings(&gpu.glsl(&source), groups, &[2]))
    };
    assert_eq!(findings(1, 100, "y[0] += 1u;"), [(Space::Parameter(0), true)]);
    assert_eq!(findings(128, 1, "y[0] += 1u;"), [(Space::Parameter(0), false)]);
    assert_eq!(findings(1, 1, "y[0] += 1u;"), []);
    assert_eq!(findings(1, 100, "atomicAdd(y[0], 1u);"), []);
    let last_reads = "if (gl_WorkGroupID.x == 0) y[1] = 1; memoryBarrierBuffer();
        if (atomicAdd(y[0], 1u) == 99) y[1] += 1;";
    assert_eq!(findings(1, 100, last_reads), []);
}

#[test]
fn neighbouring_bytes_do_not_race() {
    let gpu = Gpu::open();
    let kernel = gpu.glsl(
        "#extension GL_EXT_shader_explicit_arithmetic_types : require
        layout(binding = 0) buffer Y { uint8_t y[]; };
        void main() { y[gl_WorkGroupID.x] += uint8_t(1); }",
    );
    assert_eq!(races(&gpu.findings(&kernel, 64, &[16])), []);
}

#[test]
fn bindings_that_overlap_can_race() {
    let gpu = Gpu::open();
    let memories = gpu.floats(&[128]);
    let arguments = [0, 0].map(|memory| Bound { memory, range: 0..512, view: None });
    let race_count = |body| {
        let log = gpu.run_on(&gpu.kernel("", body), 2, &memories, &arguments, &[]);
        log.findings(&gpu.queue).unwrap().races.len()
    };
    assert_eq!(race_count("y[i] = x[i];"), 0);
    assert_ne!(race_count("y[i] = x[127 - i];"), 0);
}

#[test]
fn wgsl_is_checked_too() {
    let gpu = Gpu::open();
    let findings = |barrier: &str| {
        let source = format!(
            "@group(1) @binding(0) var<storage, read_write> v: array<f32>;
            var<workgroup> tile: array<f32, 64>;
            @compute @workgroup_size(64) fn flip(@builtin(local_invocation_index) l: u32) {{
                tile[l] = v[l]; {barrier} v[l] = tile[63 - l];
            }}"
        );
        let kernel = gpu.device.kernel(Code::wgsl(&source)).build().unwrap();
        races(&gpu.findings(&kernel, 1, &[64]))
    };
    assert_eq!(findings("workgroupBarrier();"), []);
    assert_eq!(findings(""), [(Space::Shared, false)]);
}

#[test]
fn the_code_tells_what_it_loads_and_where_its_floats_are() {
    let gpu = Gpu::open();
    let facts = CodeFacts::of_kernel(&gpu.kernel("", "y[i] = x[i];"), &[]).unwrap();
    assert_eq!(facts.loads, [true, false]);
    assert!(!facts.loads_by_address && !facts.reinterprets_floats);
    let facts =
        CodeFacts::of_kernel(&gpu.kernel("", "y[i] += floatBitsToUint(x[i]);"), &[]).unwrap();
    assert_eq!(facts.loads, [true, true]);
    assert!(facts.reinterprets_floats);

    let facts = CodeFacts::of_kernel(&gpu.glsl(POINTERS), &[]).unwrap();
    assert!(facts.loads_by_address);
    assert_eq!(facts.float_constants, [(0, Scalar::F32)]);
    let raw = gpu.glsl_with(POINTERS, |builder| builder.raw_addresses(true));
    assert_eq!(CodeFacts::of_kernel(&raw, &[]).unwrap().float_constants, [(16, Scalar::F32)]);
}
