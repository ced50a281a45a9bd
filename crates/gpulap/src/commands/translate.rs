//! Turns a bound list into a driver's commands, with the barriers that it needs.

use std::sync::Arc;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::bind::BoundList;
use super::hazards::Hazards;
use super::{Action, List, Range, Resource, SubmitTarget, Timer};
use crate::drivers::{
    CommandsInfo, Encoder, ImageTransfer, Launch, NativeCommands, NativeGrid, Span,
};
use crate::memory::{Backing, BufferUse};
use crate::schedule::Completion;
use crate::{Buffer, Kernel, Result};

const ADDRESS_BYTES: u64 = size_of::<u64>() as u64;

/// A driver's commands, and everything that they use except the caller's buffers.
pub(super) struct Translation {
    pub native: Arc<dyn NativeCommands>,
    pub list: Arc<List>,
    pub scratch: Option<(Buffer, Arc<Backing>)>,
    _relocation: Option<Arc<Relocation>>,
    timer: Option<Arc<Timer>>,
}

impl Translation {
    /// Whether its commands need nothing else of it while they run, or when they end.
    pub fn is_needless(&self) -> bool {
        self.native.are_self_contained() && self.scratch.is_none() && self.timer.is_none()
    }
}

impl Completion for Translation {
    fn complete(&self, times: &[Option<u64>]) -> Result<()> {
        if let Some(timer) = &self.timer {
            timer.count(&self.list, times);
        }
        Ok(())
    }
}

/// Lets one translation serve any binding table. Its kernels fetch their addresses from a table in
/// scratch memory, which is rewritten before each execution.
pub(super) struct Relocation {
    /// The relocatable variants of the list's kernels.
    kernels: Vec<Kernel>,
    /// What each entry of the table points to.
    pub entries: Vec<Range>,
    numbers: HashMap<(Resource, u64), u64>,
    /// The table's offset in scratch memory.
    pub offset: u64,
}

impl Relocation {
    /// Returns `None` unless all slots are passed by address, to kernels that are relocatable.
    pub fn plan(list: &List) -> Option<Self> {
        if list.slots.iter().any(|slot| slot.by_handle) {
            return None;
        }
        let kernels: Vec<_> =
            list.kernels.items.iter().map(Kernel::relocatable).collect::<Option<_>>()?;
        let mut entries = Vec::new();
        let mut numbers = HashMap::default();
        for (action, ranges) in list.commands() {
            let Action::Dispatch { kernel, .. } = action else { continue };
            for range in addressed(&kernels[kernel as usize], ranges) {
                numbers.entry((range.resource, range.offset)).or_insert_with(|| {
                    entries.push(*range);
                    entries.len() as u64 - 1
                });
            }
        }
        let offset = list.scratch_bytes.next_multiple_of(ADDRESS_BYTES);
        (!entries.is_empty()).then_some(Self { kernels, entries, numbers, offset })
    }

    pub fn bytes(&self) -> u64 {
        self.entries.len() as u64 * ADDRESS_BYTES
    }
}

/// The ranges of a dispatch that its kernel takes by address.
#[inline]
fn addressed<'a>(kernel: &Kernel, ranges: &'a [Range]) -> &'a [Range] {
    &ranges[kernel.binding_count()..kernel.parameters().len()]
}

#[derive(Clone, Copy, Default)]
pub(super) struct TranslateOptions<'a> {
    pub reusable: bool,
    pub relocation: Option<&'a Arc<Relocation>>,
    pub timer: Option<&'a Arc<Timer>>,
}

/// Translates a list. `uses` holds [the list's allocations](BoundList::allocations).
pub(super) fn translate(
    target: &SubmitTarget<'_>,
    bound: &BoundList<'_>,
    uses: &[BufferUse],
    options: TranslateOptions<'_>,
) -> Result<Translation> {
    let list = bound.list;
    let core = target.core;
    let _span = tracing::trace_span!("translate", commands = list.len()).entered();
    let scratch_bytes = options.relocation.map_or(list.scratch_bytes, |it| it.offset + it.bytes());
    let scratch = (scratch_bytes > 0).then(|| {
        let buffer = core.scratch.buffer(scratch_bytes)?;
        buffer.allocation.backing().map(|backing| (buffer, backing))
    });
    let scratch = scratch.transpose()?;

    let backings = uses.iter().map(|it| &it.backing).chain(scratch.iter().map(|(_, it)| it));
    let buffers: SmallVec<[_; 8]> = backings.map(|backing| &*backing.native).collect();
    let kernels = options.relocation.map_or(&list.kernels.items, |relocation| &relocation.kernels);
    let natives: SmallVec<[_; 4]> = kernels.iter().map(Kernel::native).collect();
    let info = CommandsInfo {
        hardware_queue: target.hardware_queue,
        work: list.work,
        reusable: options.reusable,
        name: list.name.as_deref(),
        buffers: &buffers,
        kernels: &natives,
        profiler: options.timer.map(|timer| &timer.native),
    };
    // SAFETY: each command was checked as it was recorded, and the binding table by `BoundList`.
    // The target's lane was chosen for the list's work.
    let encoder = unsafe { core.native.encode(&info) }?;
    let addresses = buffers.iter().map(|buffer| buffer.address()).collect();
    let relocation = options.relocation.map(Arc::as_ref);
    let native = Translator { bound, kernels, addresses, relocation, encoder }.run()?;
    drop(buffers);
    Ok(Translation {
        native,
        list: Arc::clone(list),
        scratch,
        _relocation: options.relocation.cloned(),
        timer: options.timer.cloned(),
    })
}

struct Translator<'a> {
    bound: &'a BoundList<'a>,
    kernels: &'a [Kernel],
    /// The address of each buffer. Scratch memory comes last.
    addresses: SmallVec<[u64; 8]>,
    relocation: Option<&'a Relocation>,
    encoder: Box<dyn Encoder + 'a>,
}

impl Translator<'_> {
    fn run(mut self) -> Result<Arc<dyn NativeCommands>> {
        let list = self.bound.list;
        let mut hazards = Hazards::new(self.addresses.len());
        let mut spans = SmallVec::<[Span; 8]>::new();
        let mut block = Vec::new();
        let mut descriptors = Vec::new();
        for (action, ranges) in list.commands() {
            spans.clear();
            ranges.iter().for_each(|range| spans.push(self.bound.span(range)));
            let touches = !matches!(action, Action::Timestamp);
            if touches
                && hazards.add(spans.iter().copied().zip(ranges.iter().map(|range| range.access)))
            {
                self.encoder.barrier();
            }
            match action {
                Action::Dispatch { kernel, groups, at, repeats, .. } => {
                    let position = kernel as usize;
                    let kernel = &self.kernels[kernel as usize];
                    let mut constants = list.stored(at, kernel.constant_bytes());
                    if constants.len() != kernel.block_bytes() {
                        self.write_block(kernel, constants, ranges, &mut block);
                        constants = &block;
                    }
                    let indirect = || NativeGrid::Indirect(spans[spans.len() - 1]);
                    let grid = groups.map_or_else(indirect, NativeGrid::Direct);
                    let bindings = &spans[..kernel.binding_count()];
                    if !list.descriptors.is_empty() {
                        descriptors.clear();
                        descriptors
                            .extend(ranges[..bindings.len()].iter().map(|it| list.descriptor(it)));
                    }
                    self.encoder.dispatch(&Launch {
                        kernel: position,
                        grid,
                        bindings,
                        descriptors: &descriptors,
                        constants,
                        repeats: repeats.get(),
                    })?;
                }
                Action::Fill(pattern) => self.encoder.fill(spans[0], pattern)?,
                Action::Update { at } => {
                    self.encoder.update(spans[0], list.stored(at, spans[0].bytes as usize))?;
                }
                Action::Copy => self.encoder.copy(spans[0], spans[1]),
                Action::TransferImage => self.transfer_image(ranges, &spans)?,
                Action::Timestamp => self.encoder.timestamp(spans[0])?,
                Action::Barrier => {
                    hazards.barrier();
                    self.encoder.barrier();
                }
                Action::BeginLabel(label) => self.encoder.begin_label(&list.labels[label]),
                Action::EndLabel => self.encoder.end_label(),
            }
        }
        self.encoder.finish()
    }

    fn transfer_image(&mut self, ranges: &[Range], spans: &[Span]) -> Result<()> {
        let view = |position: usize| self.bound.list.descriptor(ranges.get(position)?)?.view;
        let (image, view, transfer) = match (view(0), view(1), spans) {
            (Some(view), _, &[image]) => (image, view, ImageTransfer::Initialize),
            (Some(view), _, &[image, target]) => (image, view, ImageTransfer::To(target)),
            (_, Some(view), &[source, image]) => (image, view, ImageTransfer::From(source)),
            _ => unreachable!("one of the ranges was recorded as an image"),
        };
        self.encoder.transfer_image(image.buffer, &view, transfer)
    }

    /// Merges a dispatch's buffer addresses into its constants.
    fn write_block(
        &self,
        kernel: &Kernel,
        constants: &[u8],
        ranges: &[Range],
        block: &mut Vec<u8>,
    ) {
        let address = |range: &Range| match (self.relocation, self.addresses.last()) {
            (Some(Relocation { numbers, offset, .. }), Some(scratch)) => {
                scratch + offset + numbers[&(range.resource, range.offset)] * ADDRESS_BYTES
            }
            _ => {
                let span = self.bound.span(range);
                self.addresses[span.buffer] + span.offset
            }
        };
        let addresses: SmallVec<[u64; 8]> = addressed(kernel, ranges).iter().map(address).collect();
        block.resize(kernel.block_bytes(), 0);
        kernel.write_block(constants, &addresses, block);
    }
}
