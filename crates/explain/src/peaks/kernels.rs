//! The kernels that measure a device's peaks, in WGSL and in PTX.
//!
//! They have no loops, since WGSL's come with a counter that would take a share of the time.

use std::time::{Duration, Instant};

use gpulap::{
    Access, Argument, Buffer, Code, Device, DeviceKind, Kernel, KernelFormat, Result, Scalar, Takes,
};
use gpulap_bench::unstable::{assumed_cache_bytes, fastest_dispatch_ns};
use gpulap_spirv::analysis::Operation;
use gpulap_spirv::peak::{MATRIX_BUFFER_BYTES, MATRIX_PRODUCTS, matrix_kernel};

const INVOCATIONS: u32 = 256;

/// Each invocation of the reading kernel loads four vectors of 16 bytes.
const GROUP_BYTES: u64 = INVOCATIONS as u64 * 64;

/// Every device allows a grid this wide.
const MAX_WORKGROUPS: u32 = 65_535;

/// A dispatch that takes this long is not held back by its launch or its tail.
const LONG_ENOUGH_NS: f64 = 2e6;

/// A GPU is measured for this long, so that its clocks have risen.
const GPU_TIME: Duration = Duration::from_millis(60);

/// Independent chains of arithmetic hide each other's latency.
const CHAINS: u32 = 8;
const ROUNDS: u32 = 64;

const READ_WGSL: &str = "
var<immediate> mask: u32;
@group(0) @binding(0) var<storage, read> source: array<vec4<u32>>;
@group(0) @binding(1) var<storage, read_write> sink: array<u32>;

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let at = (group.x * 1024u + lane) & mask;
    let bits = source[at] | source[at + 256u] | source[at + 512u] | source[at + 768u];
    if any(bits != vec4(0u)) { sink[0] = 1u; }
}";

const PTX_HEAD: &str = ".version 7.0\n.target sm_60\n.address_size 64\n";

const READ_PTX: &str = "
.visible .entry peak_read(.param .u64 source, .param .u64 sink, .param .u32 mask) {
    .reg .pred is_set;
    .reg .b32 group, lane, index, limit;
    .reg .b64 at, to, bits<8>;
    mov.u32 group, %ctaid.x;
    mov.u32 lane, %tid.x;
    mad.lo.u32 index, group, 1024, lane;
    ld.param.u32 limit, [mask];
    and.b32 index, index, limit;
    ld.param.u64 at, [source];
    mad.wide.u32 at, index, 16, at;
    ld.global.v2.u64 {bits0, bits1}, [at];
    ld.global.v2.u64 {bits2, bits3}, [at + 4096];
    ld.global.v2.u64 {bits4, bits5}, [at + 8192];
    ld.global.v2.u64 {bits6, bits7}, [at + 12288];
    or.b64 bits0, bits0, bits1;
    or.b64 bits2, bits2, bits3;
    or.b64 bits4, bits4, bits5;
    or.b64 bits6, bits6, bits7;
    or.b64 bits0, bits0, bits2;
    or.b64 bits4, bits4, bits6;
    or.b64 bits0, bits0, bits4;
    setp.ne.u64 is_set, bits0, 0;
    ld.param.u64 to, [sink];
    @is_set st.global.u64 [to], bits0;
    ret;
}";

fn takes_ptx(device: &Device) -> bool {
    device.capabilities().kernel_formats.contains(&KernelFormat::Ptx)
}

fn zeros(device: &Device, bytes: u64) -> Result<Buffer> {
    let buffer = device.buffer(bytes)?;
    device.queue().fill(&buffer, 0_u32).submit()?.wait()?;
    Ok(buffer)
}

fn from_ptx(device: &Device, body: &str, takes: &[Takes]) -> Result<Kernel> {
    let text = format!("{PTX_HEAD}{body}");
    // SAFETY: our kernels stay within the buffers that this module gives them.
    let code = unsafe { Code::ptx(&text) };
    device
        .kernel(code)
        .workgroup_size([INVOCATIONS, 1, 1])
        .takes(takes)
        .name("gpulap::peak")
        .build()
}

/// Returns the workgroups that a kernel runs per second, on a grid of at least `workgroups`.
fn workgroups_per_second(
    device: &Device,
    kernel: &Kernel,
    mut workgroups: u32,
    arguments: &[&dyn Argument],
    constants: &[u8],
) -> Result<f64> {
    let queue = device.queue();
    let is_software = device.capabilities().kind == DeviceKind::Software;
    let began = Instant::now();
    let mut best: f64 = 0.0;
    loop {
        let ns = fastest_dispatch_ns(&queue, kernel, workgroups, arguments, constants)?;
        best = best.max(f64::from(workgroups) * 1e9 / ns);
        if ns < LONG_ENOUGH_NS && workgroups < MAX_WORKGROUPS {
            workgroups = MAX_WORKGROUPS.min(4 * workgroups);
        } else if is_software || began.elapsed() > GPU_TIME {
            return Ok(best);
        }
    }
}

/// Bytes per second in reading `cached_bytes` over and over, or else far more than the cache holds.
pub(super) fn read(device: &Device, cached_bytes: Option<u64>) -> Result<f64> {
    let capabilities = device.capabilities();
    let limits = &capabilities.limits;
    let room = limits.storage.size.min(limits.buffer_bytes).min(limits.memory_bytes / 4);
    let bytes = cached_bytes.unwrap_or(4 * assumed_cache_bytes(capabilities.kind));
    let bytes: u64 = 1 << bytes.min(room).max(GROUP_BYTES).ilog2();
    let kernel = if takes_ptx(device) {
        from_ptx(
            device,
            READ_PTX,
            &[Takes::Buffer(Access::Read), Takes::Buffer(Access::Write), Takes::Bytes(4)],
        )?
    } else {
        device.kernel(Code::wgsl(READ_WGSL)).name("gpulap::peak").build()?
    };
    let mask = (bytes / 16 - 1) as u32;
    let arguments: [&dyn Argument; 2] = [&zeros(device, bytes)?, &zeros(device, 16)?];
    let workgroups = (bytes / GROUP_BYTES) as u32;
    Ok(workgroups_per_second(device, &kernel, workgroups, &arguments, &mask.to_le_bytes())?
        * GROUP_BYTES as f64)
}

/// Operations per second, for those kinds of arithmetic that have a kernel which this device takes.
///
/// Plain integer arithmetic has none. Compilers remove too much of it for its count to be a floor.
pub(super) fn compute(device: &Device, operation: Operation) -> Option<f64> {
    if operation == Operation::MatrixF16 {
        return multiply_matrices(device);
    }
    let (kernel, operations) = if takes_ptx(device) {
        let (text, operations) = arithmetic_ptx(operation)?;
        (from_ptx(device, &text, &[Takes::Buffer(Access::Write)]), operations)
    } else {
        let (text, operations) = arithmetic_wgsl(operation)?;
        (device.kernel(Code::wgsl(&text)).name("gpulap::peak").build(), operations)
    };
    let values = zeros(device, 4096).ok()?;
    let rate = workgroups_per_second(device, &kernel.ok()?, 16, &[&values], &[]).ok()?;
    Some(rate * f64::from(INVOCATIONS * CHAINS * ROUNDS * operations))
}

/// Returns a kernel, and the operations in each of its steps. `X` stands for a chain's value.
fn arithmetic_wgsl(operation: Operation) -> Option<(String, u32)> {
    let (enable, element, step, operations) = match operation {
        Operation::F16 => ("enable f16;", "vec2<f16>", "fma(X, a, b)", 4),
        Operation::F32 => ("", "f32", "fma(X, a, b)", 2),
        Operation::F64 => ("", "f64", "fma(X, a, b)", 2),
        Operation::Transcendental => ("", "f32", "exp2(-X)", 1),
        Operation::IntegerDot => ("", "u32", "X + dot4U8Packed(X, a)", 8),
        _ => return None,
    };
    let mut body = String::new();
    for chain in 0..CHAINS {
        body += &format!("var x{chain} = values[lane + {chain}u];\n");
    }
    for chain in (0..CHAINS).cycle().take((CHAINS * ROUNDS) as usize) {
        body += &format!("x{chain} = {};\n", step.replace('X', &format!("x{chain}")));
    }
    let sum: Vec<_> = (0..CHAINS).map(|chain| format!("x{chain}")).collect();
    let text = format!(
        "{enable}
        @group(0) @binding(0) var<storage, read_write> values: array<{element}, 512>;
        @compute @workgroup_size(256)
        fn main(@builtin(local_invocation_index) lane: u32) {{
            let a = values[0];
            let b = values[1];
            {body}
            if all({} == {element}(77)) {{ values[511] = a; }}
        }}",
        sum.join(" + ")
    );
    Some((text, operations))
}

fn arithmetic_ptx(operation: Operation) -> Option<(String, u32)> {
    let (bits, suffix, operations) = match operation {
        Operation::F16 => (32, "f16x2", 4),
        Operation::F32 => (32, "f32", 2),
        Operation::F64 => (64, "f64", 2),
        _ => return None,
    };
    let mut body = String::new();
    for chain in 0..CHAINS {
        body += &format!("ld.global.b{bits} x{chain}, [own + {}];\n", 8 * chain);
    }
    for chain in (0..CHAINS).cycle().take((CHAINS * ROUNDS) as usize) {
        body += &format!("fma.rn.{suffix} x{chain}, x{chain}, a, b;\n");
    }
    for chain in 1..CHAINS {
        body += &format!("xor.b{bits} x0, x0, x{chain};\n");
    }
    let text = format!(
        ".visible .entry peak_{suffix}(.param .u64 values) {{
            .reg .pred is_set;
            .reg .b32 lane;
            .reg .b64 at, own;
            .reg .b{bits} a, b, x<{CHAINS}>;
            mov.u32 lane, %tid.x;
            ld.param.u64 at, [values];
            mad.wide.u32 own, lane, 8, at;
            ld.global.b{bits} a, [at];
            ld.global.b{bits} b, [at + 8];
            {body}
            setp.eq.b{bits} is_set, x0, 77;
            @is_set st.global.b{bits} [at], x0;
            ret;
        }}"
    );
    Some((text, operations))
}

/// The best rate of the largest shape, with sums of either width.
fn multiply_matrices(device: &Device) -> Option<f64> {
    let capabilities = device.capabilities();
    let rate = |sum: Scalar| {
        let shapes = capabilities.matrix_shapes.iter();
        let shapes = shapes
            .filter(|it| [it.a, it.b, it.c, it.result] == [Scalar::F16, Scalar::F16, sum, sum]);
        let sizes = shapes
            .map(|it| [it.m, it.n, it.k])
            .filter(|sizes| sizes.iter().all(|&size| size <= 64));
        let sizes = sizes.max_by_key(|sizes| sizes.iter().product::<u32>())?;
        let code = matrix_kernel(sizes, 8 * sum.bytes() as u32, INVOCATIONS);
        // SAFETY: the kernel stays within a buffer of the size that it is given.
        let kernel =
            device.kernel(unsafe { Code::spirv(&code) }).name("gpulap::peak").build().ok()?;
        let values = zeros(device, MATRIX_BUFFER_BYTES).ok()?;
        let workgroups = workgroups_per_second(device, &kernel, 16, &[&values], &[]).ok()?;
        let products =
            f64::from(MATRIX_PRODUCTS * (INVOCATIONS / capabilities.subgroups.size.max(1)));
        Some(workgroups * products * 2.0 * f64::from(sizes.iter().product::<u32>()))
    };
    [Scalar::F16, Scalar::F32].into_iter().filter_map(rate).reduce(f64::max)
}
