//! Kernels: what the program asks to have compiled, and what the layer compiles in its place.

mod name;
mod pipelines;
mod statistics;
mod symbols;

use std::sync::Arc;

use ash::vk;
use gpulap_spirv::clock::{self, HANDLE_BYTES};
use gpulap_spirv::{Module, Specialization, kernel_id};
use gpulap_trace::host::now_ns;
use gpulap_trace::record::{self, NameSource, Statistic};
use gpulap_trace::write::cut;
use gpulap_vulkan_timing::{HandleTarget, PushRanges, TimedKernel};
pub use pipelines::Pipelines;
pub use statistics::statistics;

use crate::command_buffer::Bound;
use crate::device::Device;
use crate::raw;

/// A shader module.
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
    /// For a shader object, the instrumented one that is bound in its place.
    pub twin: Option<vk::ShaderEXT>,
    id: u64,
    first_name: Vec<u8>,
}

impl Kernel {
    /// Records the name that the program has given it. An empty one removes that.
    pub fn rename(&mut self, device: &Device, name: &[u8]) {
        let name = cut(name);
        let current = if name.is_empty() { &self.first_name } else { name };
        self.bound.kernel.selected = is_selected(device, current, self.id);
        let kernel = self.bound.kernel.index;
        device.session.sink.catalog(&record::Rename {
            kernel,
            name: name.to_vec(),
            at_ns: now_ns(),
        });
    }
}

fn is_selected(device: &Device, name: &[u8], id: u64) -> bool {
    let filter = device.session.options.kernel.as_ref();
    filter.is_none_or(|filter| filter.matches(&String::from_utf8_lossy(name), id))
}

/// What a pipeline or shader object is made from.
pub struct Source {
    code: ShaderCode,
    entry_point: Vec<u8>,
    specialization: Vec<Specialization>,
    /// `None` with descriptor heaps, which have none.
    layout: Option<Layout>,
}

/// Code that times itself, and where it takes its slot's handle.
pub struct Instrumented {
    pub code: Vec<u32>,
    pub handle: HandleTarget,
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
        Self { code, entry_point: entry_point.to_bytes().to_vec(), specialization, layout }
    }

    /// The code to compile instead. Otherwise why there is none, which is empty where no kernel
    /// is instrumented.
    pub fn instrument(&self, device: &Device) -> Result<Instrumented, String> {
        let offset = device.timer.handle_offset().filter(|_| !device.session.sink.is_stopped());
        let offset = offset.ok_or("")?;
        let layout = self.layout.as_ref().ok_or("it has no pipeline layout")?;
        let stages = layout.handle_stages?;
        if self.code.words.first().is_none_or(|&magic| magic != gpulap_spirv::MAGIC_NUMBER) {
            return Err("the program did not give its code as SPIR-V".into());
        }
        let instrumented = Module::parse(&self.code.words).and_then(|module| {
            let entry = module.entry_point(&self.entry_point)?;
            let free = offset..offset + HANDLE_BYTES;
            clock::instrument(&entry, &self.specialization, free, device.timer.clock_width())
        });
        let code = instrumented.map_err(|error| error.to_string())?.code;
        // SAFETY: the driver has accepted these ranges, or is about to be given them.
        let layout = unsafe { device.timer.push_layout(&layout.ranges) };
        let layout = layout.map_err(|error| format!("a layout could not be created: {error}"))?;
        Ok(Instrumented { code, handle: HandleTarget { layout, stages, offset } })
    }

    /// Enters the compiled kernel in the recording. `handle` is its target, or why it has none.
    pub fn register(
        self,
        device: &Device,
        handle: Result<HandleTarget, String>,
        statistics: Vec<Statistic>,
    ) -> Kernel {
        let Self { code, entry_point, specialization, layout } = self;
        let id = kernel_id(&code.words, &entry_point, &specialization);
        let module = Module::parse(&code.words).ok();
        let entry = module.as_ref().and_then(|module| module.entry_point(&entry_point).ok());
        let workgroup_size = entry.as_ref().and_then(|entry| entry.workgroup_size(&specialization));
        let declared_bytes =
            entry.and_then(|entry| entry.push_constant_bytes(&specialization).ok());
        let (mut name, name_source): (Vec<u8>, NameSource) = match device.session.sink.is_stopped()
        {
            true => Default::default(),
            false => name::choose(&code, module.as_ref(), &entry_point, id),
        };
        name.truncate(cut(&name).len());

        let invocations = workgroup_size.iter().flatten().fold(1, |n: u32, &a| n.saturating_mul(a));
        let kernel = TimedKernel {
            index: device.session.sink.numbers.kernel(),
            selected: is_selected(device, &name, id),
            subgroups: invocations.div_ceil(device.timer.capabilities().subgroup_size),
            handle: handle.as_ref().ok().copied(),
        };
        let to_record = |Specialization { id, value }| record::Specialization { id, value };
        device.session.sink.catalog(&record::Kernel {
            index: kernel.index,
            id,
            name: name.clone(),
            name_source: name_source.into(),
            entry_point,
            workgroup_size: workgroup_size.map(Vec::from).unwrap_or_default(),
            specialization: specialization.into_iter().map(to_record).collect(),
            fallback: handle.err().unwrap_or_default(),
            statistics,
        });

        // Beyond what the kernel declares lie other kernels' leftovers.
        let range_bytes = layout.map_or(0, |layout| layout.compute_bytes);
        let constant_bytes = declared_bytes.map_or(range_bytes, |bytes| bytes.min(range_bytes));
        Kernel { bound: Bound { kernel, constant_bytes }, twin: None, id, first_name: name }
    }
}

/// Why a kernel has timestamps after the driver has refused its instrumented code.
pub fn refused(error: vk::Result) -> String {
    format!("the driver could not build it with the clock readings added ({error:?})")
}
