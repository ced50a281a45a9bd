//! Tracks what a command buffer has bound, and records copies before and after a matching dispatch.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use ash::vk;
use gpulap_producer::guard;
use gpulap_spirv::copy::Phase;
use parking_lot::Mutex;

use super::copier::{Copier, SiteNumber};
use super::descriptors::{Set, SetLayout};
use super::{Capturer, Descriptors, Original, progress};
use crate::command_buffer::CommandBuffer;

const NAMED_LATE: &str = "it was named after it was recorded; pass its id as --kernel";
const CONDITIONAL: &str = "it is under conditional rendering";

/// The capture state of one command buffer. It lasts until the command buffer is begun again or
/// freed, since the device may be running its sites until then.
#[derive(Default)]
pub struct Recorded {
    pub kernel: Option<(Runnable, Arc<Original>)>,
    pub is_conditional: bool,
    sets: BTreeMap<u32, BoundSet>,
    /// The address of each descriptor buffer that is bound.
    pub descriptor_buffers: Vec<u64>,
    /// Every dispatch in order, including those of secondaries. Any may still match once it is
    /// renamed.
    pub executions: Vec<Execution>,
}

#[derive(Clone, Copy)]
pub enum Runnable {
    Pipeline(vk::Pipeline),
    Shader(vk::ShaderEXT),
}

#[derive(Clone)]
pub enum BoundSet {
    /// A set from a pool, with its dynamic offsets.
    Allocated(Arc<Mutex<Set>>, Vec<u32>),
    Pushed(Arc<Set>),
    /// A set at this device address, in a descriptor buffer.
    InBuffer(Arc<SetLayout>, u64),
}

#[derive(Clone, Copy)]
pub enum Launch {
    Direct {
        base: [u32; 3],
        groups: [u32; 3],
    },
    Indirect(vk::Buffer, u64),
    /// The grid is at this device address.
    IndirectAt(u64),
}

#[derive(Clone)]
pub struct Execution {
    pub kernel: Arc<Original>,
    /// Unknown for an indirect dispatch.
    pub groups: Option<[u32; 3]>,
    /// The dispatch's site, or why it has none.
    pub site: Result<Arc<Site>, Cow<'static, str>>,
}

/// A dispatch with our copies around it.
pub struct Site {
    pub number: SiteNumber,
    pub launch: Launch,
    pub constants: Vec<u8>,
    pub sets: BTreeMap<u32, BoundSet>,
    image_reader: Option<vk::Pipeline>,
    /// The number of the call stack that recorded it.
    pub stack: u32,
    /// Why the device's count of this site's runs may differ from ours.
    miscounted: OnceLock<&'static str>,
    submitted_runs: AtomicU64,
}

impl Execution {
    /// Notes that a run which is counted at submit may not happen.
    pub fn may_be_skipped(&self, reason: &'static str) {
        self.site.iter().for_each(|site| _ = site.miscounted.set(reason));
    }
}

impl Site {
    /// Returns which run is about to be submitted, from 0.
    pub fn count_run(&self) -> u64 {
        self.submitted_runs.fetch_add(1, Relaxed)
    }

    pub fn obstacle(&self) -> Option<&'static str> {
        self.miscounted.get().copied()
    }
}

impl Recorded {
    pub fn bind_sets(
        &mut self,
        known: &Descriptors,
        first: u32,
        sets: &[vk::DescriptorSet],
        mut offsets: &[u32],
    ) {
        for (number, handle) in (first..).zip(sets) {
            self.sets.remove(&number);
            if let Some(set) = known.sets.get(handle) {
                let own;
                (own, offsets) =
                    offsets.split_at(set.lock().layout.dynamic_count().min(offsets.len()));
                self.sets.insert(number, BoundSet::Allocated(Arc::clone(set), own.to_vec()));
            }
        }
    }

    /// Binds sets from `first` on, each at an offset in one of the bound descriptor buffers.
    pub fn bind_in_buffers(
        &mut self,
        known: &Descriptors,
        (layout, first): (vk::PipelineLayout, u32),
        buffers: &[u32],
        offsets: &[u64],
    ) {
        for ((number, &buffer), offset) in (first..).zip(buffers).zip(offsets) {
            self.sets.remove(&number);
            let address = self.descriptor_buffers.get(buffer as usize);
            if let Some((layout, address)) = known.set_layout(layout, number).zip(address) {
                self.sets.insert(number, BoundSet::InBuffer(layout, address + offset));
            }
        }
    }

    /// Changes a pushed set. Earlier sites keep what they had.
    pub fn push(
        &mut self,
        known: &Descriptors,
        layout: vk::PipelineLayout,
        number: u32,
        change: impl FnOnce(&mut Set),
    ) {
        let mut set = match self.sets.remove(&number) {
            Some(BoundSet::Pushed(set)) => set,
            _ => Arc::default(),
        };
        if let Some(layout) = known.set_layout(layout, number) {
            Arc::make_mut(&mut set).layout = layout;
            change(Arc::make_mut(&mut set));
            self.sets.insert(number, BoundSet::Pushed(set));
        }
    }

    /// Notes a run of a secondary.
    pub fn call(&mut self, executions: &[Execution]) {
        if self.is_conditional {
            executions.iter().for_each(|execution| execution.may_be_skipped(CONDITIONAL));
        }
        self.executions.extend_from_slice(executions);
    }
}

/// Puts our copies around the dispatch that `dispatch` records, if its kernel matches.
///
/// # Safety
///
/// The caller is recording the command buffer, at a place where this dispatch is valid.
pub unsafe fn bracket(handle: vk::CommandBuffer, launch: Launch, dispatch: impl FnOnce(&Capturer)) {
    // SAFETY: the caller promises this. The program's kernel is bound again just as it was.
    unsafe {
        let buffer = CommandBuffer::of(handle);
        let capturer = buffer.device.capturer();
        let Some((copier, site, runnable)) = guard(|| note(buffer, launch)).flatten() else {
            return dispatch(capturer);
        };
        let copy = |phases: &[Phase]| {
            copier.record(handle, &site.number, site.image_reader, phases);
            buffer.log(|log| log.other_work());
            match runnable {
                Runnable::Pipeline(pipeline) => {
                    let point = vk::PipelineBindPoint::COMPUTE;
                    (capturer.next.cmd_bind_pipeline)(handle, point, pipeline);
                }
                Runnable::Shader(shader) => {
                    let stage = vk::ShaderStageFlags::COMPUTE;
                    (capturer.next.cmd_bind_shaders)(handle, 1, &stage, &shader);
                }
            }
        };
        copy(&[Phase::FlagBefore, Phase::StoreBefore]);
        dispatch(capturer);
        copy(&[Phase::FlagAfter, Phase::StoreAfter, Phase::Finish]);
    }
}

/// Lists a dispatch. If it needs copies, returns what is needed to record them.
///
/// # Safety
///
/// The caller is recording the command buffer.
unsafe fn note(
    buffer: &CommandBuffer,
    launch: Launch,
) -> Option<(Arc<Copier>, Arc<Site>, Runnable)> {
    let mut recorded = buffer.capture.lock();
    let (runnable, kernel) = recorded.kernel.clone().filter(|_| !progress::is_over())?;
    let site = if kernel.matches() {
        // SAFETY: the caller promises this.
        unsafe { new_site(buffer, &recorded, &kernel, launch) }
    } else {
        // This is reported only if a later name makes the kernel match.
        Err(NAMED_LATE.into())
    };
    let listed = site.as_ref().map(|(_, site)| Arc::clone(site)).map_err(Cow::clone);
    let groups = if let Launch::Direct { groups, .. } = launch { Some(groups) } else { None };
    recorded.executions.push(Execution { kernel, groups, site: listed });
    site.ok().map(|(copier, site)| (copier, site, runnable))
}

/// # Safety
///
/// The caller is recording the command buffer.
unsafe fn new_site(
    buffer: &CommandBuffer,
    recorded: &Recorded,
    kernel: &Original,
    launch: Launch,
) -> Result<(Arc<Copier>, Arc<Site>), Cow<'static, str>> {
    let copier = buffer.device.capturer().copier.lock().clone()?;
    // SAFETY: the caller promises this.
    let seen = unsafe {
        buffer.update(|state| {
            let is_in_query = state.builder.as_ref()?.is_in_program_statistics();
            Some((is_in_query, state.constants.compute(state.bound?.constant_bytes).to_vec()))
        })
    };
    let (is_in_query, constants) = seen.flatten().ok_or("its command buffer was not followed")?;
    let obstacles = [
        (buffer.protected, "its command buffer is protected"),
        (recorded.is_conditional, CONDITIONAL),
        (
            is_in_query,
            "it is in a pipeline statistics query, which would count gpulap's copies too",
        ),
    ];
    if let Some((_, obstacle)) = obstacles.into_iter().find(|(applies, _)| *applies) {
        return Err(obstacle.into());
    }
    let image_reader = copier.image_reader(kernel, &buffer.device.shader_capabilities)?;
    let too_many = "too many matching dispatches are recorded at once; narrow --kernel";
    let number = copier.take_site().ok_or(too_many)?;
    let sets = recorded.sets.clone();
    let (miscounted, submitted_runs) = Default::default();
    let stack = buffer.device.stacks.current_for_capture();
    let site =
        Site { number, launch, constants, sets, image_reader, stack, miscounted, submitted_runs };
    Ok((copier, Arc::new(site)))
}
