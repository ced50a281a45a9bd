//! The least that counts as drawing: a vertex shader that runs on points, with nothing to draw on.

use anyhow::Result;
use ash::vk;

use crate::commands::command;
use crate::owned::Owned;
use crate::{Bindings, Commands, Layout, Spirv};

/// A graphics pipeline and its render pass.
pub struct Drawing<'g> {
    pipeline: Owned<'g, vk::Pipeline>,
    framebuffer: Owned<'g, vk::Framebuffer>,
    pass: Owned<'g, vk::RenderPass>,
}

impl<'g> Layout<'g> {
    /// Builds a pipeline that has only this vertex shader.
    pub fn drawing(&self, vertex_shader: &Spirv) -> Result<Drawing<'g>> {
        let gpu = self.handle.gpu;
        let subpasses = [vk::SubpassDescription::default()];
        let info = vk::RenderPassCreateInfo::default().subpasses(&subpasses);
        // SAFETY: everything that `info` points to outlives the call.
        let pass = unsafe { gpu.device.create_render_pass(&info, None) }?;
        let pass = gpu.own(pass, ash::Device::destroy_render_pass);

        let info =
            vk::FramebufferCreateInfo::default().render_pass(*pass).width(1).height(1).layers(1);
        // SAFETY: the render pass is live.
        let framebuffer = unsafe { gpu.device.create_framebuffer(&info, None) }?;
        let framebuffer = gpu.own(framebuffer, ash::Device::destroy_framebuffer);

        let module = gpu.module(vertex_shader)?;
        let stages = [vk::PipelineShaderStageCreateInfo::default()
            .stage(vk::ShaderStageFlags::VERTEX)
            .module(*module)
            .name(c"main")];
        let (no_inputs, points) = Default::default();
        let discard = vk::PipelineRasterizationStateCreateInfo::default()
            .rasterizer_discard_enable(true)
            .line_width(1.0);
        let info = vk::GraphicsPipelineCreateInfo::default()
            .stages(&stages)
            .vertex_input_state(&no_inputs)
            .input_assembly_state(&points)
            .rasterization_state(&discard)
            .layout(**self.handle)
            .render_pass(*pass);
        let cache = vk::PipelineCache::null();
        // SAFETY: the module, layout and render pass are live.
        let built = unsafe { gpu.device.create_graphics_pipelines(cache, &[info], None) };
        let pipeline =
            gpu.own(built.map_err(|(_, error)| error)?[0], ash::Device::destroy_pipeline);
        Ok(Drawing { pipeline, framebuffer, pass })
    }
}

impl Commands<'_> {
    /// Runs the vertex shader on this many points, in a render pass of its own.
    pub fn draw(&self, drawing: &Drawing, bindings: &Bindings, points: u32) -> &Self {
        let begin = vk::RenderPassBeginInfo::default()
            .render_pass(*drawing.pass)
            .framebuffer(*drawing.framebuffer)
            .render_area(vk::Extent2D { width: 1, height: 1 }.into());
        let (point, layout) = (vk::PipelineBindPoint::GRAPHICS, **bindings.layout);
        command!(self.cmd_begin_render_pass(&begin, vk::SubpassContents::INLINE));
        command!(self.cmd_bind_pipeline(point, *drawing.pipeline));
        command!(self.cmd_bind_descriptor_sets(point, layout, 0, &[bindings.set], &[]));
        command!(self.cmd_draw(points, 1, 0, 0));
        command!(self.cmd_end_render_pass())
    }
}
