//! The copy kernel on one device, and the control block through which it is armed.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use ash::prelude::VkResult;
use ash::vk::{self, AccessFlags as Access, PipelineStageFlags as Stage};
use gpulap_spirv::Capability;
use gpulap_spirv::copy::images::{self, Read};
use gpulap_spirv::copy::{self, FIRST_JOB, FIRST_SITE, JOB_NUMBERS, Phase, Piece, SITES};
use gpulap_spirv::reflect::BindingKind;
use gpulap_vulkan_timing::compute_pipeline;
use parking_lot::Mutex;

use super::host_memory::{HostMemory, Suballocation};
use super::{Original, Refusal};

/// lavapipe ends a kernel's loops after 65,535 turns in all.
const SOFTWARE_LOOP_TURNS: u64 = 60_000;

pub struct Copier {
    pub memory: HostMemory,
    is_software: bool,
    control: Suballocation,
    layout: vk::PipelineLayout,
    pipeline: vk::Pipeline,
    image_readers: Mutex<Vec<vk::Pipeline>>,
    free_sites: Arc<Mutex<Vec<u32>>>,
}

/// The number of a site, which is free again once this is dropped.
pub struct SiteNumber {
    number: u32,
    free: Arc<Mutex<Vec<u32>>>,
}

/// The copies for one run of a site. Dropping it disarms that.
pub struct Job {
    copier: Arc<Copier>,
    position: usize,
    _lists: Suballocation,
}

impl Copier {
    /// Has room for this many jobs.
    pub fn new(memory: HostMemory, jobs: u32, is_software: bool) -> VkResult<Self> {
        let control = memory.numbers(FIRST_JOB + jobs as usize * JOB_NUMBERS)?;
        control.numbers().iter().for_each(|number| number.store(0, Relaxed));
        let code = copy::kernel(control.address());
        let free_sites = Arc::new(Mutex::new((0..SITES).rev().collect()));
        let (layout, pipeline, image_readers) = Default::default();
        let mut copier =
            Self { memory, is_software, control, layout, pipeline, image_readers, free_sites };
        let device = &copier.memory.device;
        // The kernel has no constants. But lavapipe 22.3 forgets those that the program has just
        // pushed when a pipeline without any is bound. Every device allows this many.
        let ranges =
            [vk::PushConstantRange::default().stage_flags(vk::ShaderStageFlags::COMPUTE).size(128)];
        // SAFETY: the code is ours and valid, and needs only what the device has enabled.
        unsafe {
            let info = vk::PipelineLayoutCreateInfo::default().push_constant_ranges(&ranges);
            copier.layout = device.create_pipeline_layout(&info, None)?;
            let flags = vk::PipelineCreateFlags::DISPATCH_BASE;
            copier.pipeline = compute_pipeline(device, &code, copier.layout, flags)?;
        }
        Ok(copier)
    }

    /// A site that has never run, unless all are in use.
    pub fn take_site(&self) -> Option<SiteNumber> {
        let number = self.free_sites.lock().pop()?;
        self.control.numbers()[FIRST_SITE + number as usize].store(0, Release);
        Some(SiteNumber { number, free: Arc::clone(&self.free_sites) })
    }

    /// The pipeline that reads a kernel's images, if it has any, on a device with these capabilities.
    pub fn image_reader(
        &self,
        kernel: &Original,
        enabled: &[Capability],
    ) -> Result<Option<vk::Pipeline>, Refusal> {
        let create = || {
            let bindings = kernel.reflect()?.bindings;
            if !bindings.iter().any(|binding| matches!(binding.kind, BindingKind::Image(_))) {
                return Ok(None);
            }
            let layout = kernel
                .image_layout
                .get()
                .ok_or("there is no layout with which to read its images")?;
            let code = images::kernel(self.control.address(), &bindings, enabled)
                .map_err(|it| it.to_string())?;
            let mut flags = vk::PipelineCreateFlags::DISPATCH_BASE;
            if layout.has_descriptor_buffers {
                flags |= vk::PipelineCreateFlags::DESCRIPTOR_BUFFER_EXT;
            }
            // SAFETY: the code is ours, and declares its images as the layout's own kernel does.
            let reader =
                unsafe { compute_pipeline(&self.memory.device, &code, layout.handle, flags) }
                    .map_err(|error| {
                        format!("the kernel that reads its images could not be built ({error:?})")
                    })?;
            self.image_readers.lock().push(reader);
            Ok(Some(reader))
        };
        kernel.image_reader.get_or_init(create).clone()
    }

    /// Records phases of a site between full barriers, and leaves our pipeline bound. Any reader of
    /// images runs first.
    ///
    /// # Safety
    ///
    /// The caller is recording the command buffer, at a place where a dispatch is valid.
    pub unsafe fn record(
        &self,
        buffer: vk::CommandBuffer,
        site: &SiteNumber,
        image_reader: Option<vk::Pipeline>,
        phases: &[Phase],
    ) {
        let device = &self.memory.device;
        let access = Access::MEMORY_READ | Access::MEMORY_WRITE;
        let memory = [vk::MemoryBarrier::default()
            .src_access_mask(access)
            .dst_access_mask(access | Access::HOST_READ)];
        let before = Stage::ALL_COMMANDS;
        let after = Stage::ALL_COMMANDS | Stage::HOST;
        // SAFETY: the caller promises the place, and our pipelines need no state but the program's.
        unsafe {
            let barrier = || {
                let flags = vk::DependencyFlags::empty();
                device.cmd_pipeline_barrier(buffer, before, after, flags, &memory, &[], &[]);
            };
            barrier();
            let readers = image_reader.map(|reader| (reader, &phases[..1]));
            for (pipeline, phases) in readers.into_iter().chain([(self.pipeline, phases)]) {
                device.cmd_bind_pipeline(buffer, vk::PipelineBindPoint::COMPUTE, pipeline);
                for phase in phases {
                    let ([x, y, z], groups) = phase.grid(site.number);
                    device.cmd_dispatch_base(buffer, x, y, z, groups, 1, 1);
                    barrier();
                }
            }
        }
    }

    /// Whether the copy kernel can copy all this within a software device's loop limit.
    pub fn can_copy(&self, pieces: &[Piece], reads: &[Read]) -> bool {
        !self.is_software
            || copy::loop_turns(pieces).max(images::loop_turns(reads)) <= SOFTWARE_LOOP_TURNS
    }

    /// Arms a run of a site that is about to be submitted. Each job needs its own `position`.
    pub fn arm(
        self: &Arc<Self>,
        position: usize,
        (site, run): (&SiteNumber, u64),
        pieces: [&[Piece]; 2],
        reads: [&[Read]; 2],
    ) -> VkResult<Job> {
        let pieces =
            pieces.map(|list| (list.len(), Vec::from_iter(list.iter().flat_map(Piece::numbers))));
        let reads =
            reads.map(|list| (list.len(), Vec::from_iter(list.iter().flat_map(Read::numbers))));
        let lists = self
            .memory
            .numbers(pieces.iter().chain(&reads).map(|(_, numbers)| 1 + numbers.len()).sum())?;
        let [key, _, addresses @ ..] = self.job(position);
        let mut stored = 0;
        for (address, (length, numbers)) in addresses.iter().zip(pieces.into_iter().chain(reads)) {
            address.store(lists.address() + (stored * size_of::<u64>()) as u64, Relaxed);
            for number in [length as u64].into_iter().chain(numbers) {
                lists.numbers()[stored].store(number, Relaxed);
                stored += 1;
            }
        }
        key.store(copy::key(site.number, run), Release);
        self.control.numbers()[0].fetch_max(position as u64 + 1, Release);
        Ok(Job { copier: Arc::clone(self), position, _lists: lists })
    }

    fn job(&self, position: usize) -> &[AtomicU64; JOB_NUMBERS] {
        &self.control.numbers()[FIRST_JOB..].as_chunks().0[position]
    }
}

impl Job {
    /// Whether both lists have been copied, and the host can read the copies.
    pub fn is_done(&self) -> bool {
        let [_, done, ..] = self.copier.job(self.position);
        done.load(Acquire) != 0
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        let [key, ..] = self.copier.job(self.position);
        key.store(0, Release);
    }
}

impl Drop for SiteNumber {
    fn drop(&mut self) {
        self.free.lock().push(self.number);
    }
}

impl Drop for Copier {
    fn drop(&mut self) {
        // SAFETY: these objects are ours, and a copier is kept until its device is idle for the last
        // time.
        unsafe {
            for &pipeline in self.image_readers.get_mut().iter().chain([&self.pipeline]) {
                self.memory.device.destroy_pipeline(pipeline, None);
            }
            self.memory.device.destroy_pipeline_layout(self.layout, None);
        }
    }
}
