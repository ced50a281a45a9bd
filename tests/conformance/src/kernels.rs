//! Kernels that cases share. Their results depend on the order in which they run.

use std::process::Command;

use anyhow::{Result, ensure};
use gpulap::{Code, Device, Features, Kernel, KernelBuilder, KernelFormat};
use gpulap_harness::Skip;
use gpulap_support::Spirv;

use crate::cuda_kernels;
use crate::test::Test;

/// Appends a decimal digit to each word, up to 64 for each workgroup.
pub const APPEND: &str = "
    var<immediate> digit: u32;
    @group(0) @binding(0) var<storage, read_write> values: array<u32>;
    @compute @workgroup_size(64)
    fn append(@builtin(global_invocation_id) id: vec3<u32>) {
        if id.x < arrayLength(&values) { values[id.x] = values[id.x] * 10 + digit; }
    }";

/// Computes [`mixed`] for each word.
pub const MIX: &str = "
    var<immediate> extra: u32;
    @group(0) @binding(0) var<storage, read> input: array<u32>;
    @group(0) @binding(1) var<storage, read_write> output: array<u32>;
    @compute @workgroup_size(64)
    fn mix(@builtin(global_invocation_id) id: vec3<u32>) {
        if id.x < arrayLength(&output) { output[id.x] = output[id.x] * 31 + input[id.x] + extra; }
    }";

/// Adds 1 for each workgroup.
pub const COUNT: &str = "
    @group(0) @binding(0) var<storage, read_write> total: atomic<u32>;
    @compute @workgroup_size(1) fn count() { atomicAdd(&total, 1); }";

/// [`COUNT`] under another name.
pub const TALLY: &str = "
@group(0) @binding(0) var<storage, read_write> total: atomic<u32>;
@compute @workgroup_size(1) fn tally() { atomicAdd(&total, 1); }";

/// Appends a digit to the word whose address is in its buffer.
pub const CHASE: &str = "#version 460
#extension GL_EXT_buffer_reference : require
layout(buffer_reference, buffer_reference_align = 4) buffer Word { uint word; };
layout(binding = 0) readonly buffer Table { Word pointer; };
layout(push_constant) uniform Constants { uint digit; };
void main() { Word found = pointer; found.word = found.word * 10 + digit; }";

/// [`MIX`] by address, on one word for each workgroup.
pub const MIX_BY_ADDRESS: &str = "#version 460
    #extension GL_EXT_buffer_reference : require
    layout(buffer_reference, buffer_reference_align = 4) readonly buffer Input { uint words[]; };
    layout(buffer_reference, buffer_reference_align = 4) buffer Output { uint words[]; };
    layout(push_constant) uniform Constants { Input source; Output target; uint extra; };
    void main() {
        uint at = gl_GlobalInvocationID.x;
        target.words[at] = target.words[at] * 31 + source.words[at] + extra;
    }";

/// What [`MIX`] makes of one word.
pub fn mixed(output: u32, input: u32, extra: u32) -> u32 {
    output.wrapping_mul(31).wrapping_add(input).wrapping_add(extra)
}

/// One of the suite's own GLSL kernels, compiled.
pub struct Glsl(pub Spirv);

impl Glsl {
    pub fn new(source: &str) -> Result<Self> {
        // Wine cannot start the Linux build of glslangValidator.
        let is_absent = || Command::new("glslangValidator").arg("--version").output().is_err();
        ensure!(!(cfg!(windows) && is_absent()), Skip("glslangValidator is not installed".into()));
        Ok(Self(Spirv::glsl("kernel.comp", source, &["--target-env", "vulkan1.2"])?))
    }

    pub fn code(&self) -> Code<'_> {
        // SAFETY: glslang's code is valid, and each case keeps its kernels inside their buffers.
        unsafe { Code::spirv(&self.0.0) }
    }
}

/// Builds WGSL, or its CUDA equivalent on a device without WGSL. With neither, skips the case.
pub fn builder<'a>(device: &'a Device, wgsl: &'a str) -> Result<KernelBuilder<'a>> {
    if device.capabilities().kernel_formats.contains(&KernelFormat::Wgsl) {
        return Ok(device.kernel(Code::wgsl(wgsl)));
    }
    let skip = || Skip(format!("{} lacks the kernel format wgsl", device.name()));
    Ok(cuda_kernels::of(device, wgsl).ok_or_else(skip)?)
}

pub fn build(device: &Device, wgsl: &str) -> Result<Kernel> {
    Ok(builder(device, wgsl)?.build()?)
}

/// Builds GLSL that uses addresses, or its CUDA equivalent. Skips the case without addresses.
pub fn by_address(test: &Test, glsl: &str, name: &str) -> Result<Kernel> {
    test.needs(Features::DEVICE_ADDRESSES)?;
    Ok(match cuda_kernels::of(&test.device, glsl).filter(|_| !test.takes(KernelFormat::Spirv)) {
        Some(version) => version.name(name).build(),
        None => test.device.kernel(Glsl::new(glsl)?.code()).name(name).build(),
    }?)
}

pub fn mix_by_address(test: &Test) -> Result<Kernel> {
    by_address(test, MIX_BY_ADDRESS, "mix_by_address")
}
