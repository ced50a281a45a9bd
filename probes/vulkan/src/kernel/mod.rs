//! Kernels: what the program asks to have compiled, and what the layer compiles in its place.

mod capabilities;
mod edited_grid;
mod name;
mod pipelines;
mod precompiled;
mod replace;
mod symbols;

use std::sync::Arc;

use ash::vk;
pub use capabilities::{enable_for_kernels, enabled_capabilities};
pub use edited_grid::EditedGrid;
use gpulap_spirv::Specialization;
use gpulap_trace::host::now_ns;
use gpulap_trace::record::{self, NameSource, Statistic};
use gpulap_trace::write::cut;
use gpulap_vulkan_timing::{
    Fallback, HandleTarget, Instrumented, KernelCode, KernelFacts, PushRanges,
};
pub use name::without_dawn_prefix;
pub use pipelines::Pipelines;
pub use precompiled::precompiled_identity;
pub use replace::Edit;

use crate::capture::{self, Original};
use crate::command_buffer::Bound;
use crate::device::Device;
use crate::raw;

#[derive(Clone, Default)]
pub struct ShaderCode {
    pub words: Arc<[u32]>,
    /// What the program calls the module; empty if nothing.
    pub name: Vec<u8>,
}

/// The push-constant ranges of a layout, as the driver was given them.
pub type Layout = Arc<PushRanges>;

/// A pipeline or shader object that runs a kernel.
pub struct Kernel {
    pub bound: Bound,
    /// For a shader object, the edit that is bound in its place, unless a twin is.
    pub substitute: Option<vk::ShaderEXT>,
    /// Present under `gpulap capture`.
    pub original: Option<Arc<Original>>,
    ids: [u64; 2],
    first_name: Vec<u8>,
}

impl Kernel {
    /// Records the name that the program has given it. An empty one removes that.
    pub fn rename(&mut self, device: &Device, name: &[u8]) {
        let name = cut(name);
        let current = if name.is_empty() { &self.first_name } else { name };
        self.bound.kernel.entry.selected = device.session.selects(current, self.ids);
        self.original.iter().for_each(|original| original.rename(current));
        let kernel = self.bound.kernel.entry.index;
        device.session.sink.catalog(&record::Rename {
            kernel,
            name: name.to_vec(),
            at_ns: now_ns(),
        });
    }
}

/// What a pipeline or shader object is made from.
pub struct Source {
    code: ShaderCode,
    entry_point: Vec<u8>,
    specialization: Vec<Specialization>,
    /// `None` with descriptor heaps, which have none.
    layout: Option<Layout>,
    /// Present if this is an edit.
    replaced: Option<Replaced>,
}

/// The program's kernel, in whose place an edit runs.
#[derive(Clone)]
struct Replaced {
    name: (Vec<u8>, NameSource),
    id: u64,
    code_id: u64,
    grid: Option<&'static EditedGrid>,
}

/// A kernel that has not been added to the recording yet.
pub struct Unregistered {
    facts: KernelFacts,
    /// Where its layout's constants for compute end, if it has a layout.
    range_bytes: Option<u32>,
    grid: Option<&'static EditedGrid>,
    original: Option<Arc<Original>>,
}

impl Source {
    /// # Safety
    ///
    /// `entry_point` and `specialization` are as in a valid shader stage.
    pub unsafe fn new(
        code: ShaderCode,
        entry_point: *const std::ffi::c_char,
        specialization: *const vk::SpecializationInfo<'_>,
        layout: Option<Layout>,
    ) -> Self {
        // SAFETY: the caller promises a string, and null or an info with valid arrays.
        let (entry_point, entries, data) = unsafe {
            let info = specialization.as_ref().copied().unwrap_or_default();
            let entries = raw::array(info.p_map_entries, info.map_entry_count);
            (raw::text(entry_point), entries, raw::array(info.p_data.cast::<u8>(), info.data_size))
        };
        let value = |entry: &vk::SpecializationMapEntry| {
            let value = data.get(entry.offset as usize..)?.get(..entry.size.min(8))?.to_vec();
            Some(Specialization { id: entry.constant_id, value })
        };
        let mut specialization: Vec<_> = entries.iter().filter_map(value).collect();
        specialization.sort();
        let entry_point = entry_point.to_bytes().to_vec();
        Self { code, entry_point, specialization, layout, replaced: None }
    }

    /// Reads the code. Returns its description, and the code to compile instead if there is any.
    pub fn prepare(self, device: &Device) -> (Unregistered, Result<Instrumented, Fallback>) {
        let Self { code, entry_point, specialization, layout, replaced } = self;
        let parsed = KernelCode::new(&code.words, &entry_point, &specialization);
        let name = replaced.as_ref().map(|replaced| replaced.name.clone());
        let (name, name_source) = name.unwrap_or_else(|| {
            if device.session.sink.is_stopped() {
                Default::default()
            } else {
                name::choose(&code, parsed.module(), &entry_point, parsed.id())
            }
        });
        // An edit with a grid of its own already has the program's kernel as its other form.
        let grid = replaced.as_ref().and_then(|replaced| replaced.grid);
        // SAFETY: the driver has accepted these ranges, or is about to be given them.
        let instrumented =
            unsafe { device.timer.instrument(&parsed, layout.as_deref(), grid.is_none()) };
        let range_bytes = layout.as_ref().map(|layout| layout.compute_bytes);
        let mut facts = parsed.facts(&name, name_source);
        let reflection =
            capture::reflect(&code.words, &entry_point, &specialization, layout.is_some());
        reflection.err().into_iter().for_each(|obstacle| facts.set_capture_obstacle(obstacle));
        if let Some(Replaced { id, code_id, .. }) = replaced {
            facts.replace(id, code_id);
        }
        let original = device.capturer.is_some().then(|| {
            let original = Original::new(
                code.words,
                entry_point,
                specialization,
                facts.id(),
                layout.is_some(),
            );
            original.rename(facts.name());
            Arc::new(original)
        });
        (Unregistered { facts, range_bytes, grid, original }, instrumented)
    }
}

impl Unregistered {
    /// Adds the compiled kernel to the recording. `handle` is where it takes its handle, or why it
    /// is not instrumented.
    pub fn register(
        self,
        device: &Device,
        handle: Result<HandleTarget, Fallback>,
        statistics: Vec<Statistic>,
    ) -> Kernel {
        let Self { facts, range_bytes, grid, original } = self;
        let ids = facts.ids();
        let first_name = facts.name().to_vec();
        // Bytes beyond what the kernel declares are left over from other kernels.
        let constant_bytes = facts.constant_bytes.into_iter().chain(range_bytes).min().unwrap_or(0);
        let kernel = device.timer.register(facts, handle, statistics);
        Kernel {
            bound: Bound { kernel, constant_bytes, twins: None, grid },
            substitute: None,
            original,
            ids,
            first_name,
        }
    }
}
