//! Creates the program's queues, as intercepting ones wherever that is safe.
//!
//! Where the runtime's interception is unsafe, a queue is left alone. AMD's own tools hook write
//! indices and doorbells instead, but a mistake in that hangs the program, and it cannot be tested
//! without an AMD GPU.

use std::{ptr, slice};

use crate::plain::Reason;
use crate::runtime::{Handle, Pointer, RawQueue, SUCCESS, Status};
use crate::{Interceptor, Packet};

const COOPERATIVE: u32 = 2;
const NORMAL_PRIORITY: u32 = 1;
const HIGH_PRIORITY: u32 = 2;
const COMPUTE_ENGINE: u8 = 0;
const DESCRIPTOR_VERSION: u16 = 1;

/// An intercepting queue has its ring in the host's memory, whatever this flag asks for.
const RING_ON_DEVICE: u16 = 1;

/// `HSA_STATUS_CU_MASK_REDUCED`, which is a success.
const MASK_REDUCED: Status = 44;

/// The arguments of `hsa_queue_create`.
#[derive(Clone, Copy)]
pub(crate) struct Request {
    pub(crate) agent: Handle,
    pub(crate) size: u32,
    pub(crate) kind: u32,
    pub(crate) on_error: Pointer,
    pub(crate) data: Pointer,
    pub(crate) private: u32,
    pub(crate) group: u32,
}

/// `hsa_amd_queue_create_desc_t`, with the parameters of a compute queue.
#[repr(C)]
pub(crate) struct Descriptor {
    version: u16,
    flags: u16,
    engine: u8,
    reserved_header: [u8; 3],
    bytes: u32,
    priority: u32,
    on_error: Pointer,
    data: Pointer,
    queue: RawQueue,
    cu_mask: *const u32,
    kind: u32,
    private: u32,
    cu_mask_bits: u32,
    /// With the traffic class, which is reserved too.
    reserved: [u32; 9],
}

const _: () = assert!(size_of::<Descriptor>() == 96);

impl Request {
    /// Creates an intercepting queue that is not tracked yet, or says why the queue must be plain.
    unsafe fn intercepting(self, context: &Interceptor) -> Result<RawQueue, Reason> {
        // The agent has one cooperative queue for all users, and the wrapper would delete it.
        if self.kind == COOPERATIVE {
            return Err(Reason::Shared);
        }
        if !context.release.can_intercept(self.size) {
            return Err(Reason::Overflow);
        }
        let Self { agent, size, kind, on_error, data, private, group } = self;
        let mut queue = RawQueue(0);
        let create = context.runtime.intercept_create;
        // SAFETY: the arguments are the program's.
        let status =
            unsafe { create(agent, size, kind, on_error, data, private, group, &mut queue) };
        if status == SUCCESS { Ok(queue) } else { Err(Reason::Refused) }
    }

    /// Does the work of `hsa_queue_create`.
    ///
    /// # Safety
    ///
    /// As for `hsa_queue_create`.
    pub(crate) unsafe fn create(self, context: &'static Interceptor, out: *mut RawQueue) -> Status {
        let Self { agent, size, kind, on_error, data, private, group } = self;
        // SAFETY: the arguments are the program's, and `out` is read only after success.
        unsafe {
            let queue =
                if out.is_null() { Err(Reason::Refused) } else { self.intercepting(context) };
            match queue {
                Ok(queue) => {
                    context.queues.adopt(context, agent, queue);
                    *out = queue;
                    SUCCESS
                }
                Err(reason) => {
                    let create = context.runtime.queue_create;
                    let status = create(agent, size, kind, on_error, data, private, group, out);
                    if status == SUCCESS {
                        context.queues.plain.add(&context.runtime, *out, reason);
                    }
                    status
                }
            }
        }
    }
}

impl Descriptor {
    /// Returns `None` if it asks for what an intercepting queue lacks, or what the runtime would
    /// refuse.
    fn request(&self, agent: Handle) -> Option<Request> {
        let is_ordinary = self.flags & !RING_ON_DEVICE == 0
            && self.reserved_header == [0; 3]
            && self.reserved == [0; 9]
            && self.bytes.is_power_of_two()
            && self.priority <= HIGH_PRIORITY;
        is_ordinary.then_some(Request {
            agent,
            size: self.bytes / size_of::<Packet>() as u32,
            kind: self.kind,
            on_error: self.on_error,
            data: self.data,
            private: self.private,
            group: u32::MAX,
        })
    }

    /// As [`Request::intercepting`], with its priority and its compute units.
    unsafe fn intercepting(
        &self,
        context: &Interceptor,
        agent: Handle,
    ) -> Result<RawQueue, Reason> {
        if self.engine != COMPUTE_ENGINE {
            return Err(Reason::NoKernels);
        }
        let runtime = &context.runtime;
        // SAFETY: the arguments are the program's, and the queue is ours until it is returned.
        unsafe {
            let queue = self.request(agent).ok_or(Reason::Refused)?.intercepting(context)?;
            let set_priority = || (runtime.queue_set_priority)(queue, self.priority);
            let set_mask = || (runtime.queue_set_cu_mask)(queue, self.cu_mask_bits, self.cu_mask);
            if (self.priority == NORMAL_PRIORITY || set_priority() == SUCCESS)
                && (self.cu_mask_bits == 0 || matches!(set_mask(), SUCCESS | MASK_REDUCED))
            {
                return Ok(queue);
            }
            (runtime.queue_destroy)(queue);
        }
        Err(Reason::Refused)
    }

    unsafe fn create(&mut self, context: &'static Interceptor, agent: Handle) -> Status {
        // SAFETY: the descriptor is the program's, and its queue is read only after success.
        unsafe {
            match self.intercepting(context, agent) {
                Ok(queue) => {
                    context.queues.adopt(context, agent, queue);
                    self.queue = queue;
                    SUCCESS
                }
                Err(reason) => {
                    let status = (context.runtime.described_queue_create)(agent, self, 1);
                    if status == SUCCESS {
                        context.queues.plain.add(&context.runtime, self.queue, reason);
                    }
                    status
                }
            }
        }
    }
}

/// Does the work of `hsa_amd_queue_create`: each queue fails or succeeds alone, and the first error
/// is returned.
///
/// # Safety
///
/// As for `hsa_amd_queue_create`.
pub(crate) unsafe fn create_described(
    context: &'static Interceptor,
    agent: Handle,
    descriptors: *mut Descriptor,
    count: u32,
) -> Status {
    // SAFETY: every version begins with its number. Another may have another size, so the next is
    // looked at only after one that is known.
    unsafe {
        let is_known =
            |position| ptr::read(descriptors.add(position).cast::<u16>()) == DESCRIPTOR_VERSION;
        if descriptors.is_null() || count == 0 || !(0..count as usize).all(is_known) {
            let status = (context.runtime.described_queue_create)(agent, descriptors, count);
            if status == SUCCESS {
                context.queues.plain.suspect_unknown();
            }
            return status;
        }
        let all = slice::from_raw_parts_mut(descriptors, count as usize);
        let statuses = all.iter_mut().map(|descriptor| descriptor.create(context, agent));
        statuses.fold(SUCCESS, |first, status| if first == SUCCESS { status } else { first })
    }
}
