//! The workload of most cases: kernels that add to a total, which shows that each ran as often as
//! it should have.

use std::ffi::CStr;

use anyhow::{Result, ensure};
use gpulap_support::{Bindings, Buffer, Commands, Gpu, Kernel, Layout, Spirv};

pub const GROUP_SIZE: u32 = 4;

/// Each workgroup adds `amount` to the total.
pub const SOURCE: &str = "#version 450
layout(local_size_x = 4) in;
layout(push_constant) uniform Constants { uint amount; };
layout(binding = 0) buffer Total { uint total; };
void main() { if (gl_LocalInvocationIndex == 0) atomicAdd(total, amount); }";

pub struct Tally<'g> {
    gpu: &'g Gpu,
    pub code: Spirv,
    pub layout: Layout<'g>,
    pub bindings: Bindings<'g>,
    pub total: Buffer<'g>,
}

impl<'g> Tally<'g> {
    pub fn new(gpu: &'g Gpu) -> Result<Self> {
        Self::with_layout(gpu, gpu.layout(1, 4)?)
    }

    pub fn with_layout(gpu: &'g Gpu, layout: Layout<'g>) -> Result<Self> {
        let total = gpu.buffer(&[0])?;
        let bindings = layout.bind(&[&total])?;
        Ok(Self { gpu, code: Spirv::compute(SOURCE)?, layout, bindings, total })
    }

    pub fn kernel(&self, name: impl AsRef<[u8]>) -> Result<Kernel<'g>> {
        self.layout.kernel(&self.code).name(&name).build()
    }

    /// The usual kernel with its entry point renamed, by which the fault layer knows it.
    pub fn kernel_with_entry_point(&self, name: &'static CStr) -> Result<Kernel<'g>> {
        let renamed = ["--source-entrypoint", "main", "-e", name.to_str()?];
        self.layout.kernel(&Spirv::glsl("kernel.comp", SOURCE, &renamed)?).entry_point(name).build()
    }

    /// A kernel of the caller's own GLSL, in which `total` is declared.
    pub fn custom_kernel(&self, name: &str, body: &str) -> Result<Kernel<'g>> {
        self.layout.kernel(&with_total(body)?).name(name).build()
    }

    /// Readies a kernel to add 1 for each workgroup.
    pub fn prepare<'c>(&self, commands: &'c Commands<'c>, kernel: &Kernel) -> &'c Commands<'c> {
        commands.bind(kernel).bind_buffers(&self.bindings).push(&self.layout, &[1])
    }

    /// Records a dispatch that adds `groups`, and a barrier.
    pub fn add(&self, commands: &Commands, kernel: &Kernel, groups: u32) {
        self.prepare(commands, kernel).dispatch([groups, 1, 1]).barrier();
    }

    /// Does that in a submission of its own, and waits.
    pub fn run(&self, kernel: &Kernel, groups: u32) -> Result<()> {
        self.gpu.queue().run(|commands| self.add(commands, kernel, groups))
    }

    pub fn expect(&self, expected: u32) -> Result<()> {
        let total = self.total.read()[0];
        ensure!(total == expected, "the kernels computed {total}, not {expected}");
        Ok(())
    }
}

/// Compiles GLSL in which `total` is declared.
pub fn with_total(body: &str) -> Result<Spirv> {
    const DECLARATION: &str = "#version 450\nlayout(binding = 0) buffer Total { uint total; };\n";
    Spirv::compute(&[DECLARATION, body].concat())
}

/// A whole program: one dispatch of three groups, by a kernel with this name.
pub fn count_to_three(gpu: &Gpu, name: &str) -> Result<()> {
    let tally = Tally::new(gpu)?;
    tally.run(&tally.kernel(name)?, 3)?;
    tally.expect(3)
}
