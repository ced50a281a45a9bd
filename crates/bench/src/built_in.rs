//! The kernels that the benchmark itself runs, in WGSL and in PTX.

use gpulap::{Access, Buffer, Code, Commands, Device, Kernel, KernelBuilder, Result, Takes};

use crate::api::Api;

const KERNELS: &str = "
@group(0) @binding(0) var<storage, read> source: array<vec4<u32>>;
@group(0) @binding(1) var<storage, read_write> copied: array<vec4<u32>>;

// It reads, since what it wrote would leave the cache only while the next kernel is timed.
@compute @workgroup_size(256)
fn evict(@builtin(global_invocation_id) id: vec3<u32>) {
    if any(source[id.x] != vec4(0)) { copied[0] = vec4(0); }
}

@compute @workgroup_size(256)
fn copy(@builtin(global_invocation_id) id: vec3<u32>) { copied[id.x] = source[id.x]; }";

/// Builds the kernel `evict` or `copy`. The caller's grid must not cover more than the source.
pub(crate) fn over_memory(device: &Device, entry_point: &str) -> Result<Kernel> {
    let takes = [Access::Read, Access::Write].map(Takes::Buffer);
    let builder = in_ptx(device).map(|it| it.workgroup_size([256, 1, 1]).takes(&takes));
    let builder = builder.unwrap_or_else(|| device.kernel(Code::wgsl(KERNELS)));
    builder.entry_point(entry_point).name(format!("gpulap::{entry_point}")).build()
}

/// What the kernel `pattern` does with some bytes.
#[derive(Clone, Copy)]
pub(crate) enum PatternTask<'a> {
    /// Fills them with these 8 bytes, repeated from address 0 on.
    Stamp(u64),
    /// Sets the flag unless they hold that.
    Verify(u64),
    /// Sets the flag unless they equal these.
    Compare(&'a Buffer),
}

/// Fills and compares CUDA memory where it is, in ranges of any alignment.
pub(crate) struct Patterns {
    kernel: Kernel,
    pub flag: Buffer,
}

impl Patterns {
    const GROUP_BYTES: u64 = 4096;

    pub fn new(device: &Device) -> Result<Self> {
        let buffers = [Access::Write, Access::Read, Access::Write].map(Takes::Buffer);
        let takes = [&buffers[..], &[Takes::Bytes(8); 3]].concat();
        let builder =
            in_ptx(device).ok_or_else(|| error!(Unsupported, "that needs a CUDA device"))?;
        let builder = builder.entry_point("pattern").name("gpulap::pattern");
        let kernel = builder.workgroup_size([256, 1, 1]).takes(&takes).build()?;
        Ok(Self { kernel, flag: device.buffer(4)? })
    }

    pub fn record(
        &self,
        commands: &mut Commands,
        bytes: &Buffer,
        task: PatternTask<'_>,
    ) -> Result<()> {
        let (mode, pattern, other) = match task {
            PatternTask::Stamp(pattern) => (0, pattern, bytes),
            PatternTask::Verify(pattern) => (1, pattern, bytes),
            PatternTask::Compare(other) => (2, 0, other),
        };
        let groups = bytes.bytes().div_ceil(Self::GROUP_BYTES) as u32;
        let constants = [bytes.bytes(), pattern, mode].map(u64::to_le_bytes).concat();
        commands.dispatch(&self.kernel, groups, &[bytes, other, &self.flag], &constants[..])
    }
}

pub(crate) fn empty(device: &Device) -> Result<Kernel> {
    let wgsl = Code::wgsl("@compute @workgroup_size(1) fn main() {}");
    let builder =
        in_ptx(device).map(|it| it.entry_point("empty").workgroup_size([1; 3]).takes(&[]));
    builder.unwrap_or_else(|| device.kernel(wgsl)).name("gpulap::empty").build()
}

/// Records filling shared memory with NaN. A CUDA kernel that reads it too early would otherwise
/// find what the last kernel left there, which is often the right value.
pub(crate) fn poison_shared_memory(device: &Device, commands: &mut Commands) -> Result<()> {
    /// No GPU has this many multiprocessors, and each has room for only one such block.
    const BLOCKS: u32 = 512;
    let Some(builder) = in_ptx(device) else { return Ok(()) };
    let builder = builder.entry_point("spoil").name("gpulap::spoil").workgroup_size([256, 1, 1]);
    let kernel =
        builder.shared_bytes(device.capabilities().limits.shared_bytes).takes(&[]).build()?;
    commands.dispatch(&kernel, BLOCKS, &[], &())
}

/// A builder for the PTX kernels, or `None` if the device takes the WGSL ones.
fn in_ptx(device: &Device) -> Option<KernelBuilder<'_>> {
    // SAFETY: each kernel stays within the memory that its grid covers, and we choose the grids.
    let code = unsafe { Code::ptx(include_str!("built_in.ptx")) };
    Api::of_device(device).has_ptx_built_ins().then(|| device.kernel(code))
}
