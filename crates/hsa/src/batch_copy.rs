//! `hsa_amd_memory_async_batch_copy`, which starts several copies with one completion signal.

use std::{ptr, slice};

use crate::runtime::{Handle, Pointer, SUCCESS, Signal, Status};
use crate::{Agent, Interceptor};

const VERSION: u16 = 1;
const BROADCAST: u16 = 1;
const SWAP: u16 = 2;
const LAST_KIND: u16 = 5;

/// `hsa_amd_memory_copy_op_t`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct CopyOperation {
    version: u16,
    kind: u16,
    /// Unless it is 0, some fields point to lists of this length.
    entries: u16,
    traffic_class: u16,
    signal: Option<Signal>,
    from: Pointer,
    from_agent: Handle,
    to_agent: Handle,
    to: Pointer,
    /// The size, or the address of a list of sizes.
    bytes: usize,
    /// The size of a swap's other side.
    other_bytes: usize,
    waits_and_signals: [u64; 8],
}

const _: () = assert!(size_of::<CopyOperation>() == 128);

impl CopyOperation {
    /// Returns the operation's GPU, and how many bytes it moves.
    ///
    /// # Safety
    ///
    /// Its lists are null or have its number of entries.
    unsafe fn describe(&self, context: &'static Interceptor) -> (Option<&'static Agent>, u64) {
        let list = |address: usize| match ptr::with_exposed_provenance::<u64>(address) {
            start if start.is_null() => &[][..],
            // SAFETY: the caller promises it. Agents and sizes both have 64 bits.
            start => unsafe { slice::from_raw_parts(start, self.entries.into()) },
        };
        let sum = |sizes: &[u64]| sizes.iter().copied().fold(0, u64::saturating_add);
        let bytes = match (self.kind, self.entries) {
            (_, 0) => sum(&[self.bytes as u64, self.other_bytes as u64]),
            (BROADCAST, entries) => (self.bytes as u64).saturating_mul(entries.into()),
            (SWAP, _) => sum(list(self.bytes)).saturating_mul(2),
            _ => sum(list(self.bytes)),
        };
        let to_agent = match self.entries {
            0 => self.to_agent,
            _ => list(self.to_agent as usize).first().copied().unwrap_or_default(),
        };
        (context.first_gpu(&[self.from_agent, to_agent]), bytes)
    }
}

/// # Safety
///
/// As for `hsa_amd_memory_async_batch_copy`.
pub(crate) unsafe fn copy(
    context: &'static Interceptor,
    operations: *const CopyOperation,
    count: u32,
    waits: u32,
    wait_list: Pointer,
) -> Status {
    // SAFETY: the arguments are the program's. Every version begins with its number, and the next
    // operation is looked at only after one that is known.
    unsafe {
        let start =
            |operations| (context.runtime.async_batch_copy)(operations, count, waits, wait_list);
        let is_known = |position| {
            let [version, kind] = operations.add(position).cast::<[u16; 2]>().read();
            version == VERSION && kind <= LAST_KIND
        };
        let can_read = context.release.has_known_batches() && !operations.is_null();
        if !can_read || !(0..count as usize).all(is_known) {
            return start(operations);
        }
        let all = slice::from_raw_parts(operations, count as usize);
        if let [only] = all {
            let (gpu, bytes) = only.describe(context);
            let start = |signal| start(&CopyOperation { signal, ..*only });
            return context.copies.copy(context, gpu, bytes, only.signal, start);
        }
        // The copies share one signal, which can hold the times of only one.
        all.iter().for_each(|operation| context.program_times.forget(operation.signal));
        let status = start(operations);
        for (gpu, bytes) in all.iter().filter(|_| status == SUCCESS).map(|it| it.describe(context))
        {
            gpu.inspect(|gpu| context.copies.add_untimed(context, gpu, bytes));
        }
        status
    }
}
