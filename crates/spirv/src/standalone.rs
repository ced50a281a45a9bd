//! Makes a whole module of a kernel that is built here.

use spirv::{AddressingModel, Capability, ExecutionMode, ExecutionModel, MemoryModel, Op};

use crate::builder::{Builder, emit, string};
use crate::module::{Id, Instruction, instructions};

pub(crate) struct Kernel<'a> {
    pub main: Id,
    pub interface: &'a [Id],
    pub invocations: u32,
}

impl Kernel<'_> {
    /// `needs` holds capabilities, then extensions.
    pub fn assemble(
        &self,
        builder: Builder,
        version: u32,
        needs: &[u32],
        addressing: AddressingModel,
    ) -> Vec<u32> {
        let mut out = vec![spirv::MAGIC_NUMBER, version, 0, builder.bound, 0];
        emit(&mut out, Op::Capability, &[Capability::Shader as u32]);
        out.extend(needs);
        let needs_vulkan = |it: Instruction<'_>| {
            it.is(Op::Capability) && it.has(0, Capability::VulkanMemoryModel as u32)
        };
        let model = if instructions(needs).any(needs_vulkan) {
            MemoryModel::Vulkan
        } else {
            MemoryModel::GLSL450
        };
        emit(&mut out, Op::MemoryModel, &[addressing as u32, model as u32]);
        let head = [ExecutionModel::GLCompute as u32, self.main];
        emit(&mut out, Op::EntryPoint, &[&head[..], &string(b"main"), self.interface].concat());
        let size = [self.main, ExecutionMode::LocalSize as u32, self.invocations, 1, 1];
        emit(&mut out, Op::ExecutionMode, &size);
        [out, builder.decorations, builder.globals, builder.code].concat()
    }
}
