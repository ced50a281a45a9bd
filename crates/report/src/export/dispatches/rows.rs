//! Gathers dispatches into row groups, with each text stored once.

use std::{io, mem};

use foldhash::HashMap;
use gpulap_trace::read::{Action, Execution, QueueEntry, Recording, Stream, Work};
use gpulap_trace::record;
use parquet::data_type::ByteArray;

use crate::output::Cell;
use crate::output::text::hex;
use crate::stacks::{CallTree, Frame, NodeId};
use crate::view::kernel_facts::{KernelFacts, once_each, triple};
use crate::view::label_tree::{LabelTree, Step};

/// Readers distribute and skip whole groups. Two groups are in memory here at once.
const GROUP_ROWS: usize = 1 << 17;

/// A group ends early once its constants, labels and stacks are this long.
pub const GROUP_TEXT_BYTES: usize = 32 << 20;

pub struct QueueInfo<'a> {
    pub stream: &'a Stream,
    pub queue: &'a QueueEntry,
    pub recording: ByteArray,
    pub host: ByteArray,
    pub device_name: ByteArray,
}

impl<'a> QueueInfo<'a> {
    fn of(recording: &'a Recording, queue: &'a QueueEntry) -> Self {
        let stream = &recording.streams[queue.stream];
        let folder = stream.path.parent().map(|folder| match folder.file_name() {
            Some(_) => folder.into(),
            None => folder.canonicalize().unwrap_or_default(),
        });
        let name = folder.as_deref().and_then(|folder| folder.file_name()).unwrap_or_default();
        Self {
            stream,
            queue,
            recording: (&*name.to_string_lossy()).into(),
            host: stream.process.host.as_str().into(),
            device_name: recording.devices[queue.device].record.name.as_str().into(),
        }
    }

    /// A moment of the recording in microseconds since 1970, by this host's clock.
    pub fn unix_us(&self, moment_ns: i64) -> Option<i64> {
        let process = &self.stream.process;
        let opened_unix_ns = i64::try_from(process.opened_unix_ns).ok().filter(|&ns| ns > 0)?;
        let since_ns = moment_ns.checked_sub(self.stream.epoch.rebase(process.opened_ns))?;
        Some(opened_unix_ns.checked_add(since_ns)?.div_euclid(1000))
    }
}

#[derive(Clone)]
pub struct Kernel {
    pub name: ByteArray,
    pub id: ByteArray,
    pub workgroup_size: Option<[u32; 3]>,
    pub specialization: ByteArray,
}

impl Kernel {
    fn unnamed(record: &record::Kernel) -> Self {
        let facts = KernelFacts::of(record);
        Self {
            name: ByteArray::new(),
            id: facts.id.as_str().into(),
            workgroup_size: facts.workgroup_size,
            specialization: (&*Cell::Pairs(&facts.specialization).exact()).into(),
        }
    }
}

/// By their positions in the recording.
pub struct Catalog<'a> {
    queues_info: Vec<QueueInfo<'a>>,
    kernels: Vec<Kernel>,
    pub stacks: CallTree,
}

impl<'a> Catalog<'a> {
    pub fn of(recording: &'a Recording) -> Self {
        let mut kernels = once_each(recording, |it| &it.record, Kernel::unnamed);
        for (kernel, entry) in kernels.iter_mut().zip(&recording.kernels) {
            kernel.name = entry.name.as_str().into();
        }
        Self {
            queues_info: recording
                .queues
                .iter()
                .map(|queue| QueueInfo::of(recording, queue))
                .collect(),
            kernels,
            stacks: CallTree::of(recording),
        }
    }
}

pub struct Row<'a> {
    pub queue_info: &'a QueueInfo<'a>,
    pub kernel: &'a Kernel,
    pub execution: Execution,
    pub groups: Option<[u32; 3]>,
    pub indirect: bool,
    pub submission: u64,
    pub submitted_ns: Option<i64>,
    pub invocations: Option<u64>,
    /// Positions in [`Group::texts`].
    pub constants: u32,
    pub label: Option<u32>,
    pub stack: StackTexts,
}

/// What a row says of its stack. The texts are positions in [`Group::texts`].
#[derive(Clone, Copy, Default)]
pub struct StackTexts {
    pub frames: Option<u32>,
    pub caller_function: Option<u32>,
    pub caller_file: Option<u32>,
    pub caller_line: Option<u32>,
}

#[derive(Default)]
pub struct Group<'a> {
    pub rows: Vec<Row<'a>>,
    pub texts: Vec<ByteArray>,
    text_bytes: usize,
}

impl Group<'_> {
    /// The position of the text that `key` stands for, which is made if `known` lacks it.
    fn text(&mut self, known: &mut Known, key: &[u8], make: impl FnOnce() -> String) -> u32 {
        if let Some(&position) = known.get(key) {
            return position;
        }
        let position = self.push(make());
        known.insert(key.into(), position);
        position
    }

    fn push(&mut self, text: String) -> u32 {
        self.text_bytes += text.len();
        self.texts.push(text.into_bytes().into());
        self.texts.len() as u32 - 1
    }

    fn push_stack(&mut self, tree: &CallTree, node: NodeId) -> StackTexts {
        let stack = tree.stack(Some(node));
        let caller: Option<&Frame> = stack.site.as_ref().map(|site| &*site.caller);
        StackTexts {
            frames: Some(self.push(stack.to_string())),
            caller_function: caller.map(|frame| self.push(frame.name().into())),
            caller_file: caller.and_then(|frame| Some(self.push(frame.location.file.clone()?))),
            caller_line: caller.and_then(|frame| frame.location.line),
        }
    }
}

type Known = HashMap<Box<[u8]>, u32>;

pub struct Gatherer<'a> {
    catalog: &'a Catalog<'a>,
    pub tree: LabelTree,
    group: Group<'a>,
    constants: Known,
    labels: Known,
    stacks: HashMap<NodeId, StackTexts>,
}

impl<'a> Gatherer<'a> {
    pub fn new(catalog: &'a Catalog<'a>) -> Self {
        let tree = LabelTree::new(catalog.queues_info.len());
        let (constants, labels, stacks) = Default::default();
        Self { catalog, tree, group: Group::default(), constants, labels, stacks }
    }

    /// Adds the dispatches of `work`, and passes on each group that they fill.
    pub fn add(
        &mut self,
        work: &Work,
        on_full: impl Fn(Group<'a>) -> io::Result<()>,
    ) -> io::Result<()> {
        let Self { catalog, tree, group, constants, labels, stacks } = self;
        tree.walk(work, |step| {
            let Step::Run { position, execution: &execution, path } = step else { return Ok(()) };
            let Action::Dispatch(kernel) = execution.action else { return Ok(()) };
            let shape = work.shape(&execution);
            let stack = catalog.stacks.node(execution.stack).map(|node| {
                *stacks.entry(node).or_insert_with(|| group.push_stack(&catalog.stacks, node))
            });
            let row = Row {
                queue_info: &catalog.queues_info[work.queue],
                kernel: &catalog.kernels[kernel],
                execution,
                groups: triple(&shape.groups),
                indirect: shape.indirect,
                submission: execution.submission,
                submitted_ns: execution.submitted_ns,
                invocations: work.invocations(position),
                constants: group.text(constants, &shape.constants, || hex(&shape.constants)),
                label: (path.depth > 0)
                    .then(|| group.text(labels, path.text.as_bytes(), || path.text.to_string())),
                stack: stack.unwrap_or_default(),
            };
            group.rows.push(row);
            if group.rows.len() < GROUP_ROWS && group.text_bytes < GROUP_TEXT_BYTES {
                return Ok(());
            }
            constants.clear();
            labels.clear();
            stacks.clear();
            let next = Group { rows: Vec::with_capacity(GROUP_ROWS), ..Group::default() };
            on_full(mem::replace(group, next))
        })
    }

    /// The last group, unless it is empty.
    pub fn finish(self) -> Option<Group<'a>> {
        Some(self.group).filter(|group| !group.rows.is_empty())
    }
}
