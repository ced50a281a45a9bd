//! Instruments a kernel's code with clock readings, and adds the kernel to the recording.

use ash::vk;
use gpulap_spirv::clock::{self, HANDLE_BYTES};
use gpulap_spirv::reflect::{Member, Number, SpecConstant};
use gpulap_spirv::{EntryPoint, MAGIC_NUMBER, Module, Specialization, kernel_id};
use gpulap_trace::record::{self, NameSource, Statistic};
use gpulap_trace::write::cut;

use crate::{HandleTarget, PushRanges, TimedKernel, Timer};

/// These bound the size of a kernel's record.
const MAX_DECLARATIONS: usize = 128;
const MAX_NAME_CHARACTERS: usize = 64;

const NO_RANGE: &str =
    "another stage's push constants leave no room for the 8 bytes that the clock needs";

/// What a pipeline or shader object is made from, parsed.
pub struct KernelCode<'a> {
    words: &'a [u32],
    entry_point: &'a [u8],
    specialization: &'a [Specialization],
    module: gpulap_spirv::Result<Module<'a>>,
    id: u64,
}

/// The part of a kernel's record that is known before it is compiled.
#[derive(Clone)]
pub struct KernelFacts {
    record: record::Kernel,
    /// Where its push constants end, if its code declares that.
    pub constant_bytes: Option<u32>,
}

/// Code that times itself, and where it takes its slot's handle.
pub struct Instrumented {
    /// What to compile in place of the original.
    pub code: Vec<u32>,
    /// Valid for as long as the timer.
    pub handle: HandleTarget,
}

/// Why a kernel does not time itself.
#[derive(Clone, Debug)]
pub enum Fallback {
    /// The shader clock is not in use on this device.
    ClockUnused,
    /// The reason, worded to follow "it was not instrumented because".
    Because(String),
}

impl Fallback {
    /// The driver would not compile the instrumented code.
    pub fn refused(error: vk::Result) -> Self {
        format!("the driver could not build it with the clock readings added ({error:?})").into()
    }
}

impl<T: Into<String>> From<T> for Fallback {
    fn from(reason: T) -> Self {
        Self::Because(reason.into())
    }
}

impl<'a> KernelCode<'a> {
    /// The words need not be SPIR-V. `specialization` is sorted.
    pub fn new(
        words: &'a [u32],
        entry_point: &'a [u8],
        specialization: &'a [Specialization],
    ) -> Self {
        let module = Module::parse(words);
        let id = kernel_id(words, entry_point, specialization);
        Self { words, entry_point, specialization, module, id }
    }

    /// Identifies the kernel across runs.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// Identifies the code, regardless of its specialization.
    fn code_id(&self) -> u64 {
        if self.specialization.is_empty() {
            self.id
        } else {
            kernel_id(self.words, self.entry_point, &[])
        }
    }

    /// Its module, if that can be read.
    pub fn module(&self) -> Option<&Module<'a>> {
        self.module.as_ref().ok()
    }

    /// Describes the kernel under this name.
    pub fn facts(&self, name: &[u8], name_source: NameSource) -> KernelFacts {
        let entry = self.entry().ok();
        let specialization = self.specialization;
        let workgroup_size = entry.as_ref().and_then(|entry| entry.workgroup_size(specialization));
        let to_record = |Specialization { id, value }| record::Specialization { id, value };
        KernelFacts {
            record: record::Kernel {
                id: self.id,
                code_id: self.code_id(),
                name: cut(name).to_vec(),
                name_source: name_source.into(),
                entry_point: cut(self.entry_point).to_vec(),
                workgroup_size: workgroup_size.map(Vec::from).unwrap_or_default(),
                specialization: specialization.iter().cloned().map(to_record).collect(),
                declared_constants: entry.iter().flat_map(declared_constants).collect(),
                declared_specialization: entry.iter().flat_map(|it| self.declared(it)).collect(),
                ..record::Kernel::default()
            },
            constant_bytes: entry.and_then(|entry| entry.push_constant_bytes(specialization).ok()),
        }
    }

    fn declared(&self, entry: &EntryPoint<'_>) -> Vec<record::Declaration> {
        let settings = (!self.specialization.is_empty()).then(|| entry.settings().ok()).flatten();
        let constants = settings.into_iter().flat_map(|settings| settings.constants);
        let set = constants.filter(|it| self.specialization.iter().any(|given| given.id == it.id));
        let declare =
            |it: SpecConstant| declaration(it.id, it.number.bits / 8, &it.name, Some(it.number));
        set.take(MAX_DECLARATIONS).map(declare).collect()
    }

    fn entry(&self) -> gpulap_spirv::Result<EntryPoint<'_>> {
        self.module.as_ref().map_err(Clone::clone)?.entry_point(self.entry_point)
    }
}

fn declared_constants(entry: &EntryPoint<'_>) -> Vec<record::Declaration> {
    let declare = |Member { name, bytes, element }: Member| {
        declaration(bytes.start as u32, (bytes.end - bytes.start) as u32, &name, element)
    };
    let members = entry.push_constant_members().unwrap_or_default();
    members.into_iter().take(MAX_DECLARATIONS).map(declare).collect()
}

fn declaration(place: u32, bytes: u32, name: &str, element: Option<Number>) -> record::Declaration {
    let name = name.chars().take(MAX_NAME_CHARACTERS).collect();
    let element = element.map(|number| number.to_string()).unwrap_or_default();
    record::Declaration { place, bytes, name, element }
}

impl KernelFacts {
    /// Records why no execution of it can be captured.
    pub fn set_capture_obstacle(&mut self, obstacle: String) {
        self.record.capture_obstacle = obstacle;
    }

    /// Identifies the kernel across runs.
    pub fn id(&self) -> u64 {
        self.record.id
    }

    /// The ids by which a filter may pick it: its own, and that of the program's kernel.
    pub fn ids(&self) -> [u64; 2] {
        self.record.ids()
    }

    /// Marks the kernel as an edit of the one with these ids, whose row in a report it then shares.
    pub fn replace(&mut self, id: u64, code_id: u64) {
        self.record.replaced_id = id;
        self.record.code_id = code_id;
    }

    /// Its name, cut to the length that a recording keeps.
    pub fn name(&self) -> &[u8] {
        &self.record.name
    }
}

impl Timer {
    /// The code to compile in place of `code`, for a layout with these ranges.
    ///
    /// If the caller `may_have_twin`, a kernel with no room for a handle [lends](HandleTarget::is_borrowed)
    /// it some. It then needs a [plain twin](TimedKernel::has_plain_twin).
    ///
    /// # Safety
    ///
    /// The ranges are valid for a layout on this device.
    pub unsafe fn instrument(
        &self,
        code: &KernelCode<'_>,
        ranges: Option<&PushRanges>,
        may_have_twin: bool,
    ) -> Result<Instrumented, Fallback> {
        let offset = self.handle_offset().filter(|_| !self.producer.sink.is_stopped());
        let offset = offset.ok_or(Fallback::ClockUnused)?;
        let ranges = ranges.ok_or("it has no pipeline layout")?;
        if code.words.first() != Some(&MAGIC_NUMBER) {
            return Err("the program did not give its code as SPIR-V".into());
        }
        let entry = code.entry().map_err(|error| error.to_string())?;
        let (specialization, width) = (code.specialization, self.clock_width());
        let placed = |instrumented: gpulap_spirv::Result<clock::Instrumented>| {
            let instrumented = instrumented.map_err(|error| error.to_string())?;
            let stages = ranges.stages_at(instrumented.handle_offset).ok_or(NO_RANGE)?;
            Ok::<_, String>((instrumented, stages))
        };
        let free = offset..offset + HANDLE_BYTES;
        let mut result = placed(clock::instrument(&entry, specialization, free, width));
        let is_borrowed =
            result.is_err() && may_have_twin && self.envelope_pages.exist_on(&self.gpu);
        if is_borrowed {
            // A block may be declared larger than its range, but only pushed bytes can be lent.
            let is_pushed = |(it, _): &(clock::Instrumented, _)| {
                it.handle_offset + HANDLE_BYTES <= ranges.compute_bytes
            };
            let borrowing = placed(clock::instrument_borrowing(&entry, specialization, width));
            result = borrowing.ok().filter(is_pushed).map_or(result, Ok);
        }
        let (clock::Instrumented { code, handle_offset: offset }, stages) = result?;
        // SAFETY: the caller upholds the same contract.
        let layout = unsafe { self.push_layout(&ranges.ranges) };
        let layout = layout.map_err(|error| format!("a layout could not be created: {error}"))?;
        Ok(Instrumented { code, handle: HandleTarget { layout, stages, offset, is_borrowed } })
    }

    /// Adds a compiled kernel to the recording.
    pub fn register(
        &self,
        facts: KernelFacts,
        handle: Result<HandleTarget, Fallback>,
        statistics: Vec<Statistic>,
    ) -> TimedKernel {
        let axes = facts.record.workgroup_size.iter();
        let invocations = axes.fold(1, |all: u32, &axis| all.saturating_mul(axis));
        let subgroups = invocations.div_ceil(self.gpu.capabilities.subgroup_size);
        let fallback = match &handle {
            Err(Fallback::Because(reason)) => reason.clone(),
            Err(Fallback::ClockUnused) | Ok(_) => String::new(),
        };
        let entry =
            self.producer.add_kernel(record::Kernel { fallback, statistics, ..facts.record });
        TimedKernel { entry, subgroups, handle: handle.ok(), has_plain_twin: false }
    }
}

#[cfg(test)]
mod tests {
    use gpulap_trace::write::MAX_TEXT_BYTES;

    use super::*;

    #[test]
    fn a_long_entry_point_is_cut_like_any_name() {
        let long = vec![b'a'; MAX_TEXT_BYTES + 1];
        let facts = KernelCode::new(&[], &long, &[]).facts(&long, NameSource::EntryPoint);
        assert_eq!([facts.name().len(), facts.record.entry_point.len()], [MAX_TEXT_BYTES; 2]);
    }
}
