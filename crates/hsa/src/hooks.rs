//! The functions that replace the runtime's. Each has the safety rules of the function that it
//! replaces, and passes on the program's own arguments.

use std::cell::Cell;

use gpulap_os::now_ns;

use crate::batch_copy::{self, CopyOperation};
use crate::creation::{self, Descriptor, Request};
use crate::plain::Reason;
use crate::runtime::{self, Handle, Pointer, RawQueue, SUCCESS, Signal, Status};
use crate::table::Tables;
use crate::{Allocation, Interceptor, Wait, WaitCause};

/// `HSA_STATUS_ERROR_NOT_INITIALIZED`. No hook is installed before there is an interceptor.
const NOT_INITIALIZED: Status = 0x100B;

/// Puts the hook of this name into its slot, if the table has that.
macro_rules! install {
    ($tables:ident, $name:ident) => {
        if let Some(entry) = $tables.entry(runtime::$name::SLOT) {
            // SAFETY: the slot is in the table, and is for a function of this type.
            unsafe { entry.cast::<runtime::$name::Function>().write($name) };
        }
    };
}

/// Defines each hook, with the interceptor under the given name, and a function that installs them.
///
/// A forked child's calls go straight to the runtime, as it may have inherited our locks held.
macro_rules! hooks {
    ($(fn $name:ident($context:ident $(, $parameter:ident: $type:ty)*) $body:block)*) => {
        $(unsafe extern "C" fn $name($($parameter: $type),*) -> Status {
            let Some($context) = Interceptor::current() else { return NOT_INITIALIZED };
            // SAFETY: the arguments are the program's, and results are read only after success.
            unsafe {
                if $context.is_inherited() {
                    return ($context.runtime.$name)($($parameter),*);
                }
                $body
            }
        })*

        fn install_most(tables: &Tables) {
            $(install!(tables, $name);)*
        }
    };
}

hooks! {
    fn queue_create(
        context, agent: Handle, size: u32, kind: u32, on_error: Pointer, data: Pointer,
        private: u32, group: u32, out: *mut RawQueue
    ) {
        Request { agent, size, kind, on_error, data, private, group }.create(context, out)
    }

    fn described_queue_create(context, agent: Handle, descriptors: *mut Descriptor, count: u32) {
        creation::create_described(context, agent, descriptors, count)
    }

    fn counted_queue_acquire(
        context, agent: Handle, kind: u32, priority: u32, on_error: Pointer, data: Pointer,
        flags: u64, out: *mut RawQueue
    ) {
        let acquire = context.runtime.counted_queue_acquire;
        let status = acquire(agent, kind, priority, on_error, data, flags, out);
        if status == SUCCESS {
            context.queues.plain.add(&context.runtime, *out, Reason::Shared);
        }
        status
    }

    fn counted_queue_release(context, queue: RawQueue) {
        context.queues.plain.remove(&context.runtime, queue);
        (context.runtime.counted_queue_release)(queue)
    }

    // A later tool makes its queues with this, and not through the hook above.
    fn intercept_create(
        context, agent: Handle, size: u32, kind: u32, on_error: Pointer, data: Pointer,
        private: u32, group: u32, out: *mut RawQueue
    ) {
        let create = context.runtime.intercept_create;
        let status = create(agent, size, kind, on_error, data, private, group, out);
        if status == SUCCESS {
            context.queues.adopt(context, agent, *out);
        }
        status
    }

    fn queue_destroy(context, queue: RawQueue) {
        context.queues.destroy(context, queue, || (context.runtime.queue_destroy)(queue))
    }

    fn set_profiler_enabled(context, queue: RawQueue, enable: i32) {
        let enable = if context.queues.is_intercepted(queue) { 1 } else { enable };
        (context.runtime.set_profiler_enabled)(queue, enable)
    }

    fn async_copy_enable(context, enable: bool) {
        (context.runtime.async_copy_enable)(enable || context.copies.are_timed(context))
    }

    fn get_dispatch_time(context, agent: Handle, signal: Option<Signal>, out: *mut [u64; 2]) {
        let read = |signal, out| (context.runtime.get_dispatch_time)(agent, signal, out);
        context.program_times.answer(signal, out.as_mut(), read)
    }

    fn get_async_copy_time(context, signal: Option<Signal>, out: *mut [u64; 2]) {
        let read = |signal, out| (context.runtime.get_async_copy_time)(signal, out);
        context.program_times.answer(signal, out.as_mut(), read)
    }

    fn signal_destroy(context, signal: Option<Signal>) {
        context.program_times.forget(signal);
        (context.runtime.signal_destroy)(signal)
    }

    fn executable_freeze(context, executable: Handle, options: Pointer) {
        let freeze = || (context.runtime.executable_freeze)(executable, options);
        let status = waiting(context, "hsa_executable_freeze", WaitCause::Load, freeze);
        if status == SUCCESS {
            context.kernels.learn(&context.runtime, executable);
        }
        status
    }

    fn load_code_object(
        context, executable: Handle, agent: Handle, reader: Handle, options: Pointer, out: Pointer
    ) {
        let load = || (context.runtime.load_code_object)(executable, agent, reader, options, out);
        waiting(context, "hsa_executable_load_agent_code_object", WaitCause::Load, load)
    }

    fn memory_copy(context, to: Pointer, from: Pointer, bytes: usize) {
        let copy = || (context.runtime.memory_copy)(to, from, bytes);
        waiting(context, "hsa_memory_copy", WaitCause::Copy, copy)
    }

    fn executable_destroy(context, executable: Handle) {
        context.kernels.forget(executable);
        (context.runtime.executable_destroy)(executable)
    }

    fn pool_allocate(context, pool: Handle, bytes: usize, flags: u32, out: *mut Pointer) {
        let allocate = || (context.runtime.pool_allocate)(pool, bytes, flags, out);
        let status = waiting(context, "hsa_amd_memory_pool_allocate", WaitCause::Allocation, allocate);
        if let (SUCCESS, Some((pool, agent))) = (status, context.agents_by_handle().pool(pool)) {
            let address = (*out).addr() as u64;
            let bytes = bytes as u64;
            context.call_tool(|tool| tool.allocated(&Allocation { agent, pool, address, bytes }));
        }
        status
    }

    // The tool is told first, since another thread may be given the same address at once.
    fn pool_free(context, address: Pointer) {
        context.call_tool(|tool| tool.freed(address.addr() as u64));
        (context.runtime.pool_free)(address)
    }

    fn memory_free(context, address: Pointer) {
        context.call_tool(|tool| tool.freed(address.addr() as u64));
        (context.runtime.memory_free)(address)
    }

    fn async_copy(
        context, to: Pointer, to_agent: Handle, from: Pointer, from_agent: Handle, bytes: usize,
        waits: u32, wait_list: Pointer, signal: Option<Signal>
    ) {
        let copy = context.runtime.async_copy;
        let start = |signal| copy(to, to_agent, from, from_agent, bytes, waits, wait_list, signal);
        let gpu = context.first_gpu(&[from_agent, to_agent]);
        context.copies.copy(context, gpu, bytes as u64, signal, start)
    }

    fn async_copy_on_engine(
        context, to: Pointer, to_agent: Handle, from: Pointer, from_agent: Handle, bytes: usize,
        waits: u32, wait_list: Pointer, signal: Option<Signal>, engine: u32, force: bool
    ) {
        let copy = context.runtime.async_copy_on_engine;
        let start = |signal| {
            copy(to, to_agent, from, from_agent, bytes, waits, wait_list, signal, engine, force)
        };
        let gpu = context.first_gpu(&[from_agent, to_agent]);
        context.copies.copy(context, gpu, bytes as u64, signal, start)
    }

    fn async_copy_rect(
        context, to: Pointer, to_offset: Pointer, from: Pointer, from_offset: Pointer,
        range: *const [u32; 3], agent: Handle, direction: u32, waits: u32, wait_list: Pointer,
        signal: Option<Signal>
    ) {
        let copy = context.runtime.async_copy_rect;
        let start = |signal| {
            copy(to, to_offset, from, from_offset, range, agent, direction, waits, wait_list, signal)
        };
        let sides = range.as_ref().copied().unwrap_or_default().map(u64::from);
        let bytes = sides.into_iter().fold(1, u64::saturating_mul);
        context.copies.copy(context, context.first_gpu(&[agent]), bytes, signal, start)
    }

    fn async_batch_copy(
        context, operations: *const CopyOperation, count: u32, waits: u32, wait_list: Pointer
    ) {
        batch_copy::copy(context, operations, count, waits, wait_list)
    }
}

/// Makes a call that may take long, and tells the tool of it.
fn waiting(
    context: &Interceptor,
    function: &'static str,
    cause: WaitCause,
    call: impl FnOnce() -> Status,
) -> Status {
    let began_ns = now_ns();
    let status = call();
    context.call_tool(|tool| tool.waited(&Wait { function, cause, began_ns }));
    status
}

/// Whether a signal's value meets an `hsa_signal_condition_t`.
fn meets(value: i64, condition: u32, compared: i64) -> bool {
    match condition {
        0 => value == compared,
        1 => value != compared,
        2 => value < compared,
        _ => value >= compared,
    }
}

/// Defines the hooks of the functions that wait for a signal. With a timeout of 0 they only poll.
macro_rules! signal_wait_hooks {
    ($($name:ident = $function:literal),*) => {$(
        unsafe extern "C" fn $name(
            signal: Option<Signal>, condition: u32, compared: i64, timeout: u64, state: u32,
        ) -> i64 {
            let Some(context) = Interceptor::current() else { return 0 };
            let began_ns = now_ns();
            // SAFETY: the arguments are the program's.
            let value = unsafe { (context.runtime.$name)(signal, condition, compared, timeout, state) };
            if timeout > 0 && !context.is_inherited() {
                let is_met = meets(value, condition, compared);
                let cause = if is_met { WaitCause::Signal } else { WaitCause::SignalTimeout };
                context.call_tool(|tool| tool.waited(&Wait { function: $function, cause, began_ns }));
            }
            value
        }
    )*};
}

signal_wait_hooks!(
    signal_wait_relaxed = "hsa_signal_wait_relaxed",
    signal_wait_acquire = "hsa_signal_wait_scacquire"
);

thread_local! {
    /// The queue that this thread wrote to last, which need not be looked up again.
    static LAST_WRITTEN: Cell<RawQueue> = const { Cell::new(RawQueue(0)) };
}

/// Defines the hooks that see the program reserve packets, and so find queues that were created in
/// a way that is not known. They run for each dispatch, so they seldom ask for the process's id.
macro_rules! write_index_hooks {
    ($($name:ident),*) => {
        $(unsafe extern "C" fn $name(queue: RawQueue, packets: u64) -> u64 {
            let Some(context) = Interceptor::current() else { return 0 };
            if LAST_WRITTEN.replace(queue) != queue && !context.is_inherited() {
                context.queues.notice(queue);
            }
            // SAFETY: the arguments are the program's.
            unsafe { (context.runtime.$name)(queue, packets) }
        })*

        pub(crate) fn install(tables: &Tables) {
            install_most(tables);
            install!(tables, signal_wait_relaxed);
            install!(tables, signal_wait_acquire);
            $(install!(tables, $name);)*
        }
    };
}

write_index_hooks!(
    add_write_index_acquire_release,
    add_write_index_acquire,
    add_write_index_relaxed,
    add_write_index_release
);
