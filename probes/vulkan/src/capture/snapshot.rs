//! One wanted execution: what to copy for it, and how to save the copies.

use std::sync::Arc;

use ash::vk::{self, Handle};
use foldhash::HashSet;
use gpulap_capture::{self as capture, Binding, Hex, HexBytes, Manifest, Origin, Texels, Writer};
use gpulap_probe_common::capture::{CaptureRequest, Wanted};
use gpulap_spirv::copy::Piece;
use gpulap_spirv::{Capability, MAGIC_NUMBER, Module, reflect};

use super::bracket::{BoundSet, Launch, Site};
use super::copier::Job;
use super::copies::{self, Copied, Moment};
use super::descriptors::{Descriptor, Set};
use super::ranges::{self, MemoryAccess, Merged};
use super::resources::{Resources, Span};
use super::{Capturer, Original, Refusal, progress, texels};

const GRID_BYTES: u64 = size_of::<[u32; 3]>() as u64;

pub struct Snapshot {
    /// This field is first, so that the job is disarmed before its memory and site are freed.
    job: Job,
    request: &'static CaptureRequest,
    pub wanted: Wanted,
    kernel: Arc<Original>,
    _site: Arc<Site>,
    manifest: Manifest,
    copies: Vec<Copied>,
    inline_blocks: Vec<Vec<u8>>,
    /// The groups of an indirect dispatch.
    grid: Option<Copied>,
    /// The program's buffers and allocations that are read.
    sources: HashSet<u64>,
}

/// What a dispatch can reach.
#[derive(Default)]
struct Reachable {
    accesses: Vec<MemoryAccess>,
    /// One for each of the first reaches, with no memory yet.
    bindings: Vec<Binding>,
    inline_blocks: Vec<(Binding, Vec<u8>)>,
}

impl Snapshot {
    /// Makes one run of a site copy all that its kernel can reach.
    pub fn arm(
        capturer: &Capturer,
        resources: &Resources,
        kernel: &Arc<Original>,
        site: &Arc<Site>,
        run: u64,
        wanted: Wanted,
    ) -> Result<Self, Refusal> {
        site.obstacle().map_or(Ok(()), Err)?;
        let request = capturer.request;
        let copier = capturer.copier.lock().clone()?;
        let (groups, grid) = grid(site.launch, resources)?;
        let reachable = Reachable::of(kernel, site, resources)?;
        let mut merged = ranges::merge(&reachable.accesses)?;
        let mut manifest = describe(capturer, kernel, site, wanted.nth, groups);
        manifest.bindings = reachable.place_bindings(&merged);

        let disk_bytes = merged.iter().map(|it| it.bytes() * (1 + u64::from(it.may_write))).sum();
        progress::reserve(request, merged.iter().map(Merged::bytes).sum(), disk_bytes)?;

        let Reachable { mut accesses, inline_blocks, .. } = reachable;
        // The grid is copied as one more range, which is no part of the capture's memory.
        if let Some(span) = grid {
            merged.push(Merged::alone(accesses.len(), span));
            accesses.push(MemoryAccess { span, may_write: false, by_address: false });
        }
        let mut copies = copies::allocate(&copier.memory, merged, &accesses)?;
        let first: Vec<Piece> = copies.iter().flat_map(|it| it.pieces(&accesses)).collect();
        let writable = copies.iter().filter(|it| it.may_change());
        let second: Vec<Piece> = writable.flat_map(|it| it.pieces(&accesses)).collect();
        let grid = grid.and_then(|_| copies.pop());
        if !copier.can_copy(&first) {
            return Err("it can reach more than a software device can copy at once".into());
        }
        let job = copier.arm(request.position(wanted), (&site.number, run), [&first, &second]);
        let spans = accesses.iter().map(|reach| reach.span);
        Ok(Self {
            job: job.map_err(|error| format!("there is no memory for its lists ({error:?})"))?,
            request,
            wanted,
            kernel: Arc::clone(kernel),
            _site: Arc::clone(site),
            manifest,
            copies,
            inline_blocks: inline_blocks.into_iter().map(|(_, bytes)| bytes).collect(),
            grid,
            sources: spans.flat_map(|it| [it.buffer.as_raw(), it.memory.as_raw()]).collect(),
        })
    }

    pub fn is_copied(&self) -> bool {
        self.job.is_done()
    }

    /// Whether the device has yet to read this buffer or allocation for it.
    pub fn will_read(&self, object: u64) -> bool {
        self.sources.contains(&object) && !self.is_copied()
    }

    pub fn abandon(&self, reason: &str) {
        super::record_failure(self.wanted, &self.manifest.kernel.name, reason);
    }

    /// Writes the snapshot, if the device has made its copies.
    pub fn write(self) {
        if self.is_copied()
            // SAFETY: the device has finished with the copies.
            && let Err(error) = unsafe { self.write_copies() }
        {
            self.abandon(&format!("its snapshot failed: {}", error.problem));
        }
    }

    /// # Safety
    ///
    /// The job is done.
    unsafe fn write_copies(&self) -> capture::Result<()> {
        let mut manifest = self.manifest.clone();
        if let Some(grid) = &self.grid {
            let mut bytes = [0; GRID_BYTES as usize];
            // SAFETY: the caller promises this.
            unsafe { grid.read(Moment::Before, 0, &mut bytes) };
            let (words, _) = bytes.as_chunks();
            manifest.dispatch.groups = [0, 1, 2].map(|axis| u32::from_ne_bytes(words[axis]));
        }
        let code: Vec<u8> = self.kernel.words.iter().flat_map(|word| word.to_le_bytes()).collect();
        let mut writer =
            Writer::create(&self.request.snapshot(self.wanted), manifest, &code, false)?;
        for copied in &self.copies {
            // SAFETY: the caller promises this.
            unsafe { copied.write(&mut writer) }?;
        }
        self.inline_blocks.iter().try_for_each(|block| writer.add_memory(None, block, block))?;
        writer.finish().map(drop)
    }
}

/// The groups of a direct dispatch, or where those of an indirect one lie.
fn grid(launch: Launch, resources: &Resources) -> Result<([u32; 3], Option<Span>), Refusal> {
    match launch {
        Launch::Direct { base: [0, 0, 0], groups } => Ok((groups, None)),
        Launch::Direct { base, .. } => Err(format!("its grid has a non-zero base, {base:?}")),
        Launch::IndirectAt(address) => {
            let location = resources.locate(address, GRID_BYTES);
            let (buffer, offset) = location.ok_or("its grid is in no buffer that has memory")?;
            grid(Launch::Indirect(buffer, offset), resources)
        }
        Launch::Indirect(buffer, offset) => {
            let span =
                resources.span(vk::DescriptorBufferInfo { buffer, offset, range: GRID_BYTES });
            Ok(([0; 3], Some(span.map_err(|what| format!("its grid is in {what}"))?)))
        }
    }
}

/// The manifest, without bindings and memory.
fn describe(
    capturer: &Capturer,
    kernel: &Original,
    site: &Site,
    nth: u64,
    groups: [u32; 3],
) -> Manifest {
    let specialization = kernel.specialization.iter().filter(|it| it.value.len().is_power_of_two());
    let specialization = specialization
        .map(|it| capture::Specialization { id: it.id, value: HexBytes(it.value.clone()) });
    let subgroups = kernel.subgroups.get().copied().unwrap_or_default();
    let indirect = !matches!(site.launch, Launch::Direct { .. });
    Manifest {
        kernel: capture::Kernel {
            name: kernel.name(),
            id: Hex(kernel.id),
            entry_point: String::from_utf8_lossy(&kernel.entry_point).into(),
            subgroup_size: subgroups.required_size,
            full_subgroups: subgroups.are_full,
            varying_subgroup_size: subgroups.may_vary_in_size,
            extensions: capturer.extensions.clone(),
            specialization: specialization.collect(),
            ..Default::default()
        },
        dispatch: capture::Dispatch { groups, constants: HexBytes(site.constants.clone()) },
        origin: Origin { nth, indirect, stack_number: site.stack, ..capturer.origin.clone() },
        ..Manifest::default()
    }
}

impl Reachable {
    fn of(kernel: &Original, site: &Site, resources: &Resources) -> Result<Self, Refusal> {
        if kernel.words.first() != Some(&MAGIC_NUMBER) {
            return Err("its code is not SPIR-V, but a driver's binary or identifier".into());
        }
        if !kernel.has_layout {
            return Err("it takes its resources from descriptor heaps".into());
        }
        let module = Module::parse(&kernel.words).map_err(|error| error.to_string())?;
        let reflection = (module.entry_point(&kernel.entry_point))
            .and_then(|entry| entry.reflect(&kernel.specialization))
            .map_err(|error| error.to_string())?;
        let mut all = Self::default();
        for used in &reflection.bindings {
            let added = match site.sets.get(&used.set) {
                Some(BoundSet::Allocated(set, offsets)) => {
                    all.add(used, &set.lock(), offsets, resources)
                }
                Some(BoundSet::Pushed(set)) => all.add(used, set, &[], resources),
                Some(BoundSet::InDescriptorBuffer) => Err("in a descriptor buffer".into()),
                None => Err("not bound in a way that gpulap knows".into()),
            };
            added.map_err(|it| format!("binding {} of set {} is {it}", used.binding, used.set))?;
        }
        if module.capabilities().any(|it| it == Capability::PhysicalStorageBufferAddresses) {
            let spans = resources.addressable()?.into_iter();
            all.accesses.extend(spans.map(|span| MemoryAccess {
                span,
                may_write: true,
                by_address: true,
            }));
        }
        Ok(all)
    }

    /// Adds every element of a binding. An error describes why it cannot be captured.
    fn add(
        &mut self,
        used: &reflect::Binding,
        set: &Set,
        offsets: &[u32],
        resources: &Resources,
    ) -> Result<(), String> {
        let binding = used.binding;
        let entry = |element, bytes, texels| Binding {
            set: used.set,
            binding,
            element,
            memory: 0,
            offset: 0,
            bytes,
            texels,
        };
        if let Some(bytes) = set.layout.inline_bytes(binding) {
            let block = (0..bytes).map(|at| match set.get(binding, at) {
                Some(Descriptor::Inline(byte)) => byte,
                _ => 0,
            });
            self.inline_blocks.push((entry(0, bytes.into(), None), block.collect()));
            return Ok(());
        }
        for element in 0..used.length.unwrap_or(1) {
            let (span, texels) = match set.get(binding, element) {
                Some(Descriptor::Buffer(mut range)) => {
                    let dynamic = set.layout.dynamic_position(binding, element);
                    range.offset +=
                        dynamic.and_then(|at| offsets.get(at)).map_or(0, |&it| it.into());
                    (resources.span(range)?, None)
                }
                Some(Descriptor::Texels(view)) => {
                    texel_span(view, resources).map(|(span, texels)| (span, Some(texels)))?
                }
                _ => return Err(format!("partly bound: element {element} holds no buffer")),
            };
            self.bindings.push(entry(element, span.end - span.start, texels));
            self.accesses.push(MemoryAccess {
                span,
                may_write: !used.read_only,
                by_address: false,
            });
        }
        Ok(())
    }

    /// The bindings in order, each in its memory. Inline blocks follow the merged ranges.
    fn place_bindings(&self, merged: &[Merged]) -> Vec<Binding> {
        let mut bindings = self.bindings.clone();
        for (memory, range) in merged.iter().enumerate() {
            for &member in range.members.iter().filter(|&&member| member < self.bindings.len()) {
                let offset = self.accesses[member].span.start - range.start;
                (bindings[member].memory, bindings[member].offset) = (memory, offset);
            }
        }
        let inline = (merged.len()..).zip(&self.inline_blocks);
        bindings.extend(inline.map(|(memory, (binding, _))| Binding { memory, ..binding.clone() }));
        bindings.sort_by_key(|it| (it.set, it.binding, it.element));
        bindings
    }
}

fn texel_span(view: vk::BufferView, resources: &Resources) -> Result<(Span, Texels), String> {
    let missing = if view.is_null() { "a null descriptor" } else { "a view that is destroyed" };
    let view = resources.views.get(&view).ok_or(missing)?;
    let (texels, texel_bytes) = texels::describe(view.format)
        .ok_or_else(|| format!("a texel buffer of the format {:?}", view.format))?;
    let mut span = resources.span(view.range)?;
    span.end -= (span.end - span.start) % texel_bytes;
    Ok((span, texels))
}
