//! Activity records: what CUPTI reports about kernels, copies and allocations.

use std::ffi::c_char;
use std::num::NonZeroU64;
use std::{iter, ptr};

use super::{Cupti, records};

/// The kinds of record.
#[expect(missing_docs, reason = "the header names them")]
pub mod kind {
    pub const MEMCPY: u32 = 1;
    pub const MEMSET: u32 = 2;
    /// Enabling this kind keeps kernels from overlapping.
    pub const KERNEL: u32 = 3;
    pub const CONCURRENT_KERNEL: u32 = 10;
    pub const MEMCPY_BETWEEN_PEERS: u32 = 22;
    pub const MEMORY: u32 = 49;
}

/// The contents of one record.
#[derive(Clone, Copy, Debug)]
pub enum Activity {
    /// Something ran on a stream.
    Work(Work),
    /// The program allocated or freed memory.
    Memory(Memory),
}

/// A kernel, a copy or a memset.
#[derive(Clone, Copy, Debug)]
pub struct Work {
    /// Which of the three it is.
    pub what: WorkKind,
    /// Its start and end; zeros if they are unknown.
    pub ns: [u64; 2],
    /// The device's ordinal.
    pub device: u32,
    /// The stream's id, which no other in the process has.
    pub stream: u32,
    /// The correlation id of the call that launched it. A graph's nodes share one.
    pub correlation: u32,
    /// The id of its node, if a graph launched it.
    pub node: Option<NonZeroU64>,
}

/// What ran.
#[derive(Clone, Copy, Debug)]
pub enum WorkKind {
    /// A kernel, with its grid.
    Kernel(Kernel, [u32; 3]),
    /// A copy of this many bytes, with its `CUpti_ActivityMemcpyKind`.
    Copy(u64, u8),
    /// A memset of this many bytes.
    Fill(u64),
}

/// What the launches of one kernel share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Kernel {
    /// The symbol, which may be null. CUPTI's own string lasts only until CUPTI is finalized.
    pub symbol: *const c_char,
    /// The address of CUPTI's string, which differs between modules that define the same symbol.
    pub symbol_address: usize,
    /// Threads in a block.
    pub block: [u32; 3],
    /// Registers for each thread.
    pub registers: u16,
    /// Static and dynamic shared memory together.
    pub shared_bytes: u32,
    /// Local memory for each thread.
    pub local_bytes: u32,
}

// SAFETY: the symbol is never written.
unsafe impl Send for Kernel {}

/// An allocation or a free.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "the header names them")]
pub struct Memory {
    pub is_allocation: bool,
    /// A `CUpti_ActivityMemoryKind`.
    pub kind: u32,
    pub address: u64,
    pub bytes: u64,
    pub ns: u64,
    pub device: u32,
}

impl Cupti {
    /// Iterates over a buffer's records, and skips those of other kinds.
    ///
    /// # Safety
    ///
    /// CUPTI has filled `bytes` of the buffer, which lives as long as the result.
    pub unsafe fn activities(
        &self,
        buffer: *mut u8,
        bytes: usize,
    ) -> impl Iterator<Item = Activity> {
        let mut record = ptr::null();
        let step = self.cuptiActivityGetNextRecord;
        // SAFETY: the caller promises the buffer. CUPTI reports its end as an error.
        let pointers = iter::from_fn(move || unsafe {
            (step?(buffer, bytes, &mut record) == 0).then_some(record)
        });
        // SAFETY: CUPTI gave the record.
        pointers.filter_map(|record| unsafe { records::read(record) })
    }
}
