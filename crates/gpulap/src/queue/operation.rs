//! An operation that has not been submitted yet.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use smallvec::SmallVec;

use super::file::FileTransfer;
use crate::commands::List;
use crate::schedule::{Job, Signal, Task};
use crate::sync::Status;
use crate::{Buffer, CommandBuffer, Memory, Pool, Queue, Result, Semaphore, Timepoint};

pub(super) enum Request<'a> {
    Barrier,
    Run(Arc<List>),
    Execute(&'a CommandBuffer, SmallVec<[&'a Buffer; 8]>),
    Call(Box<dyn FnOnce() -> Result<()> + Send>),
    File(FileTransfer<'a>),
    Allocate(&'a Pool, u64),
    Free(&'a Buffer),
}

/// Something for a queue to do, which can be given waits and signals before it is submitted.
///
/// If [`submit`](Self::submit) returns an error, nothing has been submitted or will be signalled.
/// `T` is what the operation creates, if anything.
///
/// ```
/// # let device = gpulap::Device::open("default")?;
/// let (first, second, count) = (device.queue(), device.queue(), gpulap::Semaphore::new(0));
/// let (source, target) = (device.buffer(4)?, device.buffer(4)?);
/// let filled = first.fill(&source, 7_u32).submit()?;
/// second.copy(&source, &target).after(&filled).signal(&count, 1).submit()?;
/// count.at(1).wait()?;
/// assert_eq!(first.read::<u32>(&target)?, [7]);
/// # Ok::<(), gpulap::Error>(())
/// ```
#[must_use = "an operation does nothing until it is submitted"]
pub struct Operation<'a, T = ()> {
    queue: &'a Queue,
    request: Result<Request<'a>>,
    job: Box<Job>,
    makes: PhantomData<fn() -> T>,
}

impl<'a, T> Operation<'a, T> {
    pub(super) fn new(queue: &'a Queue, request: Result<Request<'a>>) -> Self {
        Self { queue, request, job: Box::default(), makes: PhantomData }
    }

    /// Makes the operation wait for a timepoint of any queue or device, and fail if that fails.
    pub fn after(mut self, timepoint: &Timepoint) -> Self {
        self.job.waits.push(timepoint.clone());
        self
    }

    /// Makes the operation raise a semaphore to `value` when it ends, or fail it if it fails.
    pub fn signal(mut self, semaphore: &Semaphore, value: u64) -> Self {
        if let (Ok(_), Err(error)) = (&self.request, semaphore.check_signal(value)) {
            self.request = Err(error);
        }
        let timepoint = semaphore.at(value);
        let _semaphore = Some(semaphore.clone());
        self.job.signals.push(Signal { timepoint, _semaphore });
        self
    }

    /// Submits the operation. Returns the new buffer, for an allocation, and the end.
    fn enqueue(self) -> Result<(Option<Buffer>, Timepoint)> {
        let Self { queue, request, mut job, .. } = self;
        let submitter = queue.submitter();
        let pending = &*queue.submitter().pending;
        let _span = tracing::trace_span!("submit", queue = pending.id).entered();
        if let Some(cause) = submitter.core.scheduler.lost() {
            return Err(cause.clone());
        }
        // Without waits or signals, an empty job would end together with the previous operation.
        let adds_nothing = job.waits.is_empty() && job.signals.is_empty();
        let pass = |job| if adds_nothing { pending.tail() } else { submitter.submit(job) };
        let end = match request? {
            Request::Barrier => pass(job),
            Request::Run(list) => submitter.execute(queue.labelled(job), &list, &[], None)?,
            Request::Execute(commands, table) => {
                submitter.execute(queue.labelled(job), commands.list(), &table, Some(commands))?
            }
            Request::Call(function) => {
                job.task = Task::Host(function);
                submitter.submit(job)
            }
            Request::File(transfer) => transfer.submit(submitter, job)?,
            Request::Allocate(pool, bytes) => {
                let is_ours = pool.device_id() == submitter.core.id;
                ensure!(is_ours, InvalidArgument, "{pool:?} belongs to another device");
                let buffer = pool.buffer_for(bytes, Some(&pending.timeline))?;
                return Ok((Some(buffer), pass(job)));
            }
            Request::Free(buffer) => {
                buffer.ensure_on(submitter.core.id)?;
                buffer.ensure_whole("freed")?;
                // An earlier host function may still map the buffer, and it registers no use.
                let may_be_mapped = || {
                    buffer.memory() != Memory::Device
                        && !matches!(pending.tail().status(), Status::Ended(_))
                };
                let end = if adds_nothing && !may_be_mapped() {
                    buffer.allocation.free()?;
                    pending.tail()
                } else {
                    let _preparing = pending.prepare();
                    job.uses.push(
                        buffer.allocation.acquire_to_free(pending.queue_ref(), &mut job.waits)?,
                    );
                    submitter.submit(job)
                };
                buffer.allocation.recycle(pending.id, || pending.tail_if_all_sequenced());
                end
            }
        };
        Ok((None, end))
    }
}

impl Operation<'_> {
    /// Submits the operation without blocking, and returns the timepoint at which it ends.
    pub fn submit(self) -> Result<Timepoint> {
        Ok(self.enqueue()?.1)
    }

    /// Submits the operation, and blocks until it has ended.
    pub fn wait(self) -> Result<()> {
        self.submit()?.wait()
    }
}

impl Operation<'_, Buffer> {
    /// Submits the allocation, and returns the buffer and the timepoint of the operation's end.
    ///
    /// The buffer can be given to operations at once, on any queue.
    pub fn submit(self) -> Result<(Buffer, Timepoint)> {
        let (buffer, end) = self.enqueue()?;
        Ok((buffer.expect("only an allocation makes a buffer"), end))
    }
}

impl<T> fmt::Debug for Operation<'_, T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("Operation");
        fields.field("queue", self.queue).field("waits", &self.job.waits).finish_non_exhaustive()
    }
}
