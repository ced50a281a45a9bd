//! One wanted execution: what to copy for it, and how to save the copies.

use std::ops::Range;
use std::sync::Arc;

use ash::vk::{self, Handle};
use foldhash::HashSet;
use gpulap_capture::{self as capture, Hex, HexBytes, Manifest, Origin, Writer};
use gpulap_probe_common::capture::{CaptureRequest, Wanted};
use gpulap_spirv::copy::Piece;

use super::bracket::{Launch, Site};
use super::copier::Job;
use super::copies::{self, Copied, Moment};
use super::image_copies::{CopiedImage, ReachedImage};
use super::ranges::{self, MemoryAccess, Merged};
use super::reachable::Reachable;
use super::resources::{Resources, Span};
use super::{Capturer, Original, Refusal, progress};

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
    images: Vec<CopiedImage>,
    has_empty_binding: bool,
    uses_addresses: bool,
    /// The groups of an indirect dispatch.
    grid: Option<Copied>,
    /// The program's resources and allocations that are read.
    sources: HashSet<u64>,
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
        let reachable = Reachable::of(capturer, kernel, site, resources)?;
        let mut merged = ranges::merge(&reachable.accesses)?;
        let mut manifest = describe(capturer, kernel, site, wanted.nth, groups);
        manifest.bindings = reachable.place_bindings(&merged);

        let image_bytes: u64 = reachable.images.iter().map(ReachedImage::bytes).sum();
        let disk_bytes: u64 =
            merged.iter().map(|it| it.bytes() * (1 + u64::from(it.may_write))).sum();
        let bytes = merged.iter().map(Merged::bytes).sum::<u64>() + image_bytes;
        progress::reserve(request, bytes, disk_bytes + 2 * image_bytes)?;

        let has_empty_binding = reachable.has_empty_binding();
        let Reachable {
            mut accesses, inline_blocks, images, image_objects, uses_addresses, ..
        } = reachable;
        let images = images.iter().map(|image| image.allocate(&copier.memory));
        let images: Vec<_> = images.collect::<Result<_, _>>()?;
        let reads = [Moment::Before, Moment::After]
            .map(|moment| Vec::from_iter(images.iter().flat_map(|it| it.reads(moment))));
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
        if !copier.can_copy(&first, &reads[0]) {
            return Err("it can reach more than a software device can copy at once".into());
        }
        let job = copier.arm(
            request.position(wanted),
            (&site.number, run),
            [&first, &second],
            [&reads[0], &reads[1]],
        );
        let spans = accesses.iter().map(|reach| reach.span);
        Ok(Self {
            job: job.map_err(|error| format!("there is no memory for its lists ({error:?})"))?,
            request,
            wanted,
            kernel: Arc::clone(kernel),
            _site: Arc::clone(site),
            manifest,
            copies,
            inline_blocks,
            images,
            has_empty_binding,
            uses_addresses,
            grid,
            sources: spans
                .flat_map(|it| [it.buffer.as_raw(), it.memory.as_raw()])
                .chain(image_objects)
                .collect(),
        })
    }

    pub fn is_copied(&self) -> bool {
        self.job.is_done()
    }

    /// Whether the device has yet to read this buffer or allocation for it.
    pub fn will_read(&self, object: u64) -> bool {
        self.sources.contains(&object) && !self.is_copied()
    }

    /// Notes the addresses of a buffer that has been created since the submit, and is not copied.
    pub fn note_late_buffer(&mut self, addresses: &Range<u64>) {
        if self.uses_addresses && !self.is_copied() {
            self.manifest.origin.late_buffers.push([addresses.start, addresses.end].map(Hex));
        }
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
        for image in &self.images {
            // SAFETY: the caller promises this.
            unsafe { image.write(&mut writer) }?;
        }
        if self.has_empty_binding {
            writer.add_memory(None, &[], &[])?;
        }
        writer.finish().map(drop)
    }
}

/// The groups of a direct dispatch, or where those of an indirect one lie.
fn grid(launch: Launch, resources: &Resources) -> Result<([u32; 3], Option<Span>), Refusal> {
    match launch {
        Launch::Direct { groups, .. } => Ok((groups, None)),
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
    let base = match site.launch {
        Launch::Direct { base, .. } if base != [0; 3] => Some(base),
        _ => None,
    };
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
        dispatch: capture::Dispatch { groups, base, constants: HexBytes(site.constants.clone()) },
        origin: Origin { nth, indirect, stack_number: site.stack, ..capturer.origin.clone() },
        ..Manifest::default()
    }
}
