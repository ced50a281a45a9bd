//! Queues and their operations.

mod affinity;
mod file;
mod mirror;
mod operation;
mod staging;
mod submitter;

use std::fmt;
use std::sync::Arc;

pub use affinity::Affinity;
use bytemuck::NoUninit;
pub use file::File;
pub use mirror::Mirrored;
pub use operation::Operation;
use parking_lot::Mutex;
pub(crate) use staging::zeroed;

use self::file::{Direction, FileTransfer};
use self::operation::Request;
use self::submitter::Submitter;
use crate::schedule::Job;
use crate::{
    Argument, AsBytes, Buffer, CommandBuffer, Commands, Device, Grid, Host, Kernel, Pattern, Pool,
    Result, Timepoint,
};

/// Runs operations in submission order. Each operation sees the writes of all earlier ones.
///
/// One exception lets a wait be submitted before its signal. An operation that waits for a value
/// which no submitted operation will signal is *parked*: later operations pass it, and it joins the
/// order once the signal is submitted. Different queues are ordered only by
/// [waits](Operation::after).
///
/// If an operation fails after it has been submitted, all that follow it on its queue fail with the
/// same cause. Create a new queue to continue. Clones share the queue, and dropping the last one
/// lets its operations finish.
///
/// ```
/// # let device = gpulap::Device::open("default")?;
/// let queue = device.queue();
/// let (source, target) = (queue.upload(&[1_u32, 2, 3])?, device.buffer(12)?);
/// queue.copy(&source, &target).submit()?;
/// queue.fill(&target.slice(..4)?, 9_u32).submit()?;
/// assert_eq!(queue.read::<u32>(&target)?, [9, 2, 3]);
/// # Ok::<(), gpulap::Error>(())
/// ```
#[derive(Clone)]
pub struct Queue(Arc<Shared>);

struct Shared {
    submitter: Submitter,
    /// The queue's name, if it has one, followed by its open labels.
    labels: Mutex<Labels>,
    /// Declared last, so that the queue closes before the device does.
    device: Device,
}

#[derive(Default)]
struct Labels {
    named: bool,
    texts: Option<Arc<[String]>>,
}

impl Labels {
    fn edit(&mut self, edit: impl FnOnce(&mut Vec<String>)) {
        let mut texts = self.texts.as_deref().unwrap_or_default().to_vec();
        edit(&mut texts);
        self.texts = (!texts.is_empty()).then(|| texts.into());
    }
}

/// Identifies a queue. An id is never reused within a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct QueueId(pub(crate) u64);

impl Queue {
    pub(crate) fn new(device: &Device, affinity: Affinity) -> Self {
        let submitter = Submitter::new(device, affinity);
        Self(Arc::new(Shared { submitter, labels: Mutex::default(), device: device.clone() }))
    }

    /// Returns the device that the queue belongs to.
    pub fn device(&self) -> &Device {
        &self.0.device
    }

    /// Returns an id that differs from every other queue's.
    pub fn id(&self) -> QueueId {
        QueueId(self.submitter().pending.id)
    }

    /// Returns the [lane](crate::Capabilities::lanes) that the queue runs on.
    ///
    /// On a transfer queue, work that needs a built-in kernel runs on a compute lane instead.
    pub fn lane(&self) -> usize {
        self.submitter().lane
    }

    /// Returns the queue's name, if it has been given one.
    pub fn name(&self) -> Option<String> {
        let labels = self.0.labels.lock();
        labels.texts.as_ref().filter(|_| labels.named).map(|texts| texts[0].clone())
    }

    /// Names the queue. Debuggers and profiles show the name as the outermost label of its work.
    pub fn set_name(&self, name: impl Into<String>) {
        let mut labels = self.0.labels.lock();
        let old = usize::from(std::mem::replace(&mut labels.named, true));
        labels.edit(|texts| drop(texts.splice(..old, [name.into()])));
    }

    /// Opens a label around the operations that follow, for debuggers and profiles.
    pub fn begin_label(&self, text: impl Into<String>) {
        self.0.labels.lock().edit(|texts| texts.push(text.into()));
    }

    /// Closes the innermost label.
    pub fn end_label(&self) -> Result<()> {
        let mut labels = self.0.labels.lock();
        let is_open = labels.texts.as_ref().is_some_and(|texts| texts.len() > labels.named.into());
        ensure!(is_open, InvalidArgument, "there is no open label to end");
        labels.edit(|texts| drop(texts.pop()));
        Ok(())
    }

    /// Allocates from a pool, which may reuse memory that this queue's earlier work still uses.
    pub fn allocate<'a>(&'a self, pool: &'a Pool, bytes: u64) -> Operation<'a, Buffer> {
        Operation::new(self, Ok(Request::Allocate(pool, bytes)))
    }

    /// Frees a whole buffer once the operations that use it, on any queue, have ended.
    ///
    /// After the submission, any other use of the buffer, its clones or its slices is an error.
    pub fn free<'a>(&'a self, buffer: &'a Buffer) -> Operation<'a> {
        Operation::new(self, Ok(Request::Free(buffer)))
    }

    /// Runs [`Commands::fill`] as one operation.
    pub fn fill(&self, target: &Buffer, pattern: impl Pattern) -> Operation<'_> {
        self.record(|commands| commands.fill(target, pattern))
    }

    /// Runs [`Commands::update`] as one operation.
    pub fn update<T: NoUninit>(&self, target: &Buffer, data: &[T]) -> Operation<'_> {
        self.record(|commands| commands.update(target, data))
    }

    /// Runs [`Commands::copy`] as one operation.
    pub fn copy(&self, source: &Buffer, target: &Buffer) -> Operation<'_> {
        self.record(|commands| commands.copy(source, target))
    }

    /// Runs [`Commands::dispatch`] as one operation.
    pub fn dispatch<'a>(
        &self,
        kernel: &Kernel,
        grid: impl Into<Grid<'a>>,
        arguments: &[&dyn Argument],
        constants: &(impl AsBytes + ?Sized),
    ) -> Operation<'_> {
        self.record(|commands| commands.dispatch(kernel, grid, arguments, constants))
    }

    /// Runs commands once.
    pub fn run(&self, commands: Commands) -> Operation<'_> {
        Operation::new(self, Ok(Request::Run(commands.into_list())))
    }

    /// Runs a command buffer, with one buffer of `table` for each of its [slots](Commands::slot).
    pub fn execute<'a>(
        &'a self,
        commands: &'a CommandBuffer,
        table: &[&'a Buffer],
    ) -> Operation<'a> {
        Operation::new(self, Ok(Request::Execute(commands, table.into())))
    }

    /// Fills `target` from a file, beginning at `offset` there. Reading and copying overlap.
    pub fn read_file<'a>(
        &'a self,
        file: &'a File,
        offset: u64,
        target: &'a Buffer,
    ) -> Operation<'a> {
        let transfer = FileTransfer { direction: Direction::Read, file, offset, buffer: target };
        Operation::new(self, Ok(Request::File(transfer)))
    }

    /// Writes `source` to a file, beginning at `offset` there. The file grows if it must.
    pub fn write_file<'a>(
        &'a self,
        source: &'a Buffer,
        file: &'a File,
        offset: u64,
    ) -> Operation<'a> {
        let transfer = FileTransfer { direction: Direction::Write, file, offset, buffer: source };
        Operation::new(self, Ok(Request::File(transfer)))
    }

    /// Calls a function on one of the runtime's threads. An error or panic fails the operation.
    ///
    /// Later operations on this queue wait for the function, so it must not wait for them.
    pub fn call(
        &self,
        function: impl FnOnce(&Host) -> Result<()> + Send + 'static,
    ) -> Operation<'_> {
        Operation::new(self, Ok(Request::Call(Box::new(move || function(&Host)))))
    }

    /// An empty operation, which passes its waits on to its signals and to later operations.
    pub fn barrier(&self) -> Operation<'_> {
        Operation::new(self, Ok(Request::Barrier))
    }

    /// Returns the timepoint at which everything submitted so far ends, except parked operations.
    pub fn tail(&self) -> Timepoint {
        self.submitter().pending.tail()
    }

    /// Blocks until every submitted operation, except parked ones, has reached the driver or ended.
    ///
    /// Operations go to the driver as soon as they can, but some are held behind work on the host
    /// or on another device. Call this before native code submits to the same hardware queue.
    pub fn flush(&self) -> Result<()> {
        self.tail().wait_until_started()
    }

    pub(crate) fn record(&self, record: impl FnOnce(&mut Commands) -> Result<()>) -> Operation<'_> {
        let mut commands = self.device().commands();
        Operation::new(self, record(&mut commands).map(|()| Request::Run(commands.into_list())))
    }

    fn submitter(&self) -> &Submitter {
        &self.0.submitter
    }

    fn labelled(&self, mut job: Box<Job>) -> Box<Job> {
        job.labels = self.0.labels.lock().texts.clone();
        job
    }
}

impl fmt::Debug for Queue {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.name().map(|name| format!("{name:?}, ")).unwrap_or_default();
        write!(formatter, "Queue({name}lane {} of {})", self.lane(), self.device().name())
    }
}
