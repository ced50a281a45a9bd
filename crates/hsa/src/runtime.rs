//! The runtime's functions as they were before we replaced any, with the types of `hsa.h` and
//! `hsa_ext_amd.h`.

use std::ffi::c_void;
use std::mem;
use std::num::NonZeroU64;
use std::ops::Range;

use crate::Packet;
use crate::batch_copy::CopyOperation;
use crate::creation::Descriptor;
use crate::table::{Declined, Slot, Tables};

pub(crate) type Status = u32;
pub(crate) const SUCCESS: Status = 0;

/// An agent, executable, symbol or memory pool.
pub(crate) type Handle = u64;
pub(crate) type Signal = NonZeroU64;
pub(crate) type Pointer = *mut c_void;

pub(crate) type Visitor = unsafe extern "C" fn(Handle, Pointer) -> Status;
pub(crate) type SymbolVisitor = unsafe extern "C" fn(Handle, Handle, Pointer) -> Status;
pub(crate) type SignalHandler = unsafe extern "C" fn(i64, Pointer) -> bool;
pub(crate) type Writer = unsafe extern "C" fn(*const Packet, u64);
pub(crate) type PacketHandler = unsafe extern "C" fn(*const Packet, u64, u64, Pointer, Writer);

/// The address of an `hsa_queue_t`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub(crate) struct RawQueue(pub(crate) usize);

impl RawQueue {
    /// The addresses of the packets that the program writes.
    ///
    /// # Safety
    ///
    /// The queue is live.
    pub(crate) unsafe fn ring(self) -> Range<usize> {
        #[repr(C)]
        struct Public {
            kind: u32,
            features: u32,
            base_address: usize,
            doorbell: Handle,
            size: u32,
        }
        // SAFETY: every `hsa_queue_t` begins with those fields.
        let queue = unsafe { &*std::ptr::with_exposed_provenance::<Public>(self.0) };
        queue.base_address..queue.base_address + queue.size as usize * size_of::<Packet>()
    }
}

/// Defines [`Runtime`], and for each function a module with its type and slot.
macro_rules! functions {
    ($($slot:ident($number:literal) $name:ident($($parameter:ty),*) $(-> $result:ty)?;)*) => {
        $(pub(crate) mod $name {
            use super::*;
            pub(crate) type Function = unsafe extern "C" fn($($parameter),*) $(-> $result)?;
            pub(crate) const SLOT: Slot = Slot::$slot($number);
        })*

        pub(crate) struct Runtime {
            $(pub(crate) $name: $name::Function,)*
        }

        impl Runtime {
            pub(crate) fn read(tables: &Tables) -> Result<Self, Declined> {
                Ok(Self {$(
                    $name: match tables.entry($name::SLOT) {
                        // SAFETY: the slot is in the table, and holds null or such a function.
                        Some(entry) => unsafe { entry.cast::<Option<$name::Function>>().read() }
                            .ok_or_else(|| Declined::lacks(stringify!($name)))?,
                        // SAFETY: it is never called, since only its own hook would do so.
                        None => unsafe { mem::transmute::<fn(), $name::Function>(absent) },
                    },
                )*})
            }
        }
    };
}

fn absent() {}

functions! {
    Core(2) system_get_info(u32, Pointer) -> Status;
    Core(5) iterate_agents(Visitor, Pointer) -> Status;
    Core(6) agent_get_info(Handle, u32, Pointer) -> Status;
    Core(7) queue_create(Handle, u32, u32, Pointer, Pointer, u32, u32, *mut RawQueue) -> Status;
    Core(9) queue_destroy(RawQueue) -> Status;
    Core(14) queue_load_write_index(RawQueue) -> u64;
    Core(21) add_write_index_acquire_release(RawQueue, u64) -> u64;
    Core(22) add_write_index_acquire(RawQueue, u64) -> u64;
    Core(23) add_write_index_relaxed(RawQueue, u64) -> u64;
    Core(24) add_write_index_release(RawQueue, u64) -> u64;
    Core(34) memory_free(Pointer) -> Status;
    Core(35) memory_copy(Pointer, Pointer, usize) -> Status;
    Core(38) signal_destroy(Option<Signal>) -> Status;
    Core(40) signal_load(Signal) -> i64;
    Core(42) signal_store(Signal, i64);
    Core(43) signal_wait_relaxed(Option<Signal>, u32, i64, u64, u32) -> i64;
    Core(44) signal_wait_acquire(Option<Signal>, u32, i64, u64, u32) -> i64;
    Core(67) signal_subtract(Signal, i64);
    Core(84) executable_destroy(Handle) -> Status;
    Core(86) executable_freeze(Handle, Pointer) -> Status;
    Core(93) symbol_get_info(Handle, u32, Pointer) -> Status;
    Core(94) iterate_symbols(Handle, SymbolVisitor, Pointer) -> Status;
    Core(120) load_code_object(Handle, Handle, Handle, Pointer, Pointer) -> Status;
    Amd(2) set_profiler_enabled(RawQueue, i32) -> Status;
    Amd(3) async_copy_enable(bool) -> Status;
    Amd(4) get_dispatch_time(Handle, Option<Signal>, *mut [u64; 2]) -> Status;
    Amd(5) get_async_copy_time(Option<Signal>, *mut [u64; 2]) -> Status;
    Amd(7) signal_async_handler(Signal, u32, i64, SignalHandler, Pointer) -> Status;
    Amd(10) queue_set_cu_mask(RawQueue, u32, *const u32) -> Status;
    Amd(12) iterate_pools(Handle, Visitor, Pointer) -> Status;
    Amd(13) pool_allocate(Handle, usize, u32, *mut Pointer) -> Status;
    Amd(14) pool_free(Pointer) -> Status;
    Amd(15) async_copy(
        Pointer, Handle, Pointer, Handle, usize, u32, Pointer, Option<Signal>
    ) -> Status;
    Amd(16) async_copy_on_engine(
        Pointer, Handle, Pointer, Handle, usize, u32, Pointer, Option<Signal>, u32, bool
    ) -> Status;
    Amd(33) signal_create(i64, u32, *const Handle, u64, *mut Option<Signal>) -> Status;
    Amd(37) intercept_create(Handle, u32, u32, Pointer, Pointer, u32, u32, *mut RawQueue) -> Status;
    Amd(38) intercept_register(RawQueue, PacketHandler, Pointer) -> Status;
    Amd(39) queue_set_priority(RawQueue, u32) -> Status;
    Amd(40) async_copy_rect(
        Pointer, Pointer, Pointer, Pointer, *const [u32; 3], Handle, u32, u32, Pointer,
        Option<Signal>
    ) -> Status;
    Amd(76) counted_queue_acquire(Handle, u32, u32, Pointer, Pointer, u64, *mut RawQueue) -> Status;
    Amd(77) counted_queue_release(RawQueue) -> Status;
    Amd(78) async_batch_copy(*const CopyOperation, u32, u32, Pointer) -> Status;
    Amd(86) described_queue_create(Handle, *mut Descriptor, u32) -> Status;
}

/// Makes a query that has an output parameter, and returns that if it succeeds.
pub(crate) fn ask<T>(mut answer: T, query: impl FnOnce(Pointer) -> Status) -> Option<T> {
    (query((&raw mut answer).cast()) == SUCCESS).then_some(answer)
}

/// The handles that an iteration visits.
pub(crate) fn list(iterate: impl FnOnce(Visitor, Pointer) -> Status) -> Vec<Handle> {
    ask(Vec::new(), |all| iterate(push_handle, all)).unwrap_or_default()
}

/// # Safety
///
/// `all` points to a `Vec<Handle>` that nothing else uses.
pub(crate) unsafe extern "C" fn push_handle(handle: Handle, all: Pointer) -> Status {
    // SAFETY: the caller promises it.
    unsafe { (*all.cast::<Vec<Handle>>()).push(handle) };
    SUCCESS
}

/// Who will wait for a signal.
#[derive(Clone, Copy)]
pub(crate) enum Waiter {
    /// A handler, which an interrupt wakes. A process has only a few thousand interrupts.
    Handler = 0,
    /// Nobody: it is polled.
    Nobody = 1,
}

impl Runtime {
    /// A signal with the value 1.
    pub(crate) fn new_signal(&self, waiter: Waiter) -> Option<Signal> {
        // SAFETY: no consumer is listed, and the answer is a signal's handle.
        ask(None, |out| unsafe {
            (self.signal_create)(1, 0, std::ptr::null(), waiter as u64, out.cast())
        })?
    }
}
