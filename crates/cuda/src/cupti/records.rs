//! The layouts of CUPTI's activity records. Each version of CUPTI adds fields at the end, so these
//! structures hold only the start that all versions share.

use std::ffi::c_char;
use std::num::NonZeroU64;

use super::activity::{Activity, Kernel, Memory, Work, WorkKind, kind};

/// `CUpti_ActivityKernel9`.
#[repr(C)]
struct KernelRecord {
    kind: u32,
    cache_and_shared_config: [u8; 2],
    registers: u16,
    partitioned_cache: [u32; 2],
    ns: [u64; 2],
    completed_ns: u64,
    queue: QueueIds,
    grid: [u32; 3],
    block: [u32; 3],
    static_shared_bytes: u32,
    dynamic_shared_bytes: u32,
    local_bytes: u32,
    total_local_bytes: u32,
    correlation: u32,
    grid_id: i64,
    name: *const c_char,
    reserved: usize,
    queued_and_submitted_ns: [u64; 2],
    launch_type_and_carveout: [u32; 2],
    graph_node: Option<NonZeroU64>,
}

/// `CUpti_ActivityMemcpy5` and `CUpti_ActivityMemset4`, which begin alike. In
/// `CUpti_ActivityMemcpyPtoP4`, the ids of `PEERS` devices and contexts precede the correlation,
/// and no `OTHERS` follow it.
#[repr(C)]
struct TransferRecord<const PEERS: usize, const OTHERS: usize> {
    kind: u32,
    /// Not meaningful in a memset.
    copy_kind: u8,
    memory_kinds_and_flags: [u8; 3],
    bytes: u64,
    ns: [u64; 2],
    queue: QueueIds,
    peers: [[u32; 2]; PEERS],
    correlation: u32,
    others: [u32; OTHERS],
    reserved: usize,
    graph_node: Option<NonZeroU64>,
}

#[repr(C)]
struct QueueIds {
    device: u32,
    context: u32,
    stream: u32,
}

/// `CUpti_ActivityMemory3`.
#[repr(C)]
struct MemoryRecord {
    kind: u32,
    operation: u32,
    memory_kind: u32,
    correlation: u32,
    address: u64,
    bytes: u64,
    ns: u64,
    program_counter: u64,
    process: u32,
    device: u32,
}

/// The values of `CUpti_ActivityMemoryOperationType`.
const ALLOCATION: u32 = 1;
const RELEASE: u32 = 2;

/// Converts a record, unless it is of a kind that we do not use.
///
/// # Safety
///
/// `record` points to a whole record.
pub(super) unsafe fn read(record: *const u8) -> Option<Activity> {
    // SAFETY: every record begins with its kind, which says what structure it is.
    unsafe {
        match record.cast::<u32>().read_unaligned() {
            kind::KERNEL | kind::CONCURRENT_KERNEL => {
                Some(kernel(record.cast::<KernelRecord>().read_unaligned()))
            }
            kind::MEMCPY | kind::MEMSET => {
                Some(transfer(record.cast::<TransferRecord<0, 2>>().read_unaligned()))
            }
            kind::MEMCPY_BETWEEN_PEERS => {
                Some(transfer(record.cast::<TransferRecord<2, 0>>().read_unaligned()))
            }
            kind::MEMORY => memory(record.cast::<MemoryRecord>().read_unaligned()),
            _ => None,
        }
    }
}

fn kernel(record: KernelRecord) -> Activity {
    let KernelRecord { ns, queue: QueueIds { device, stream, .. }, correlation, .. } = record;
    let kernel = Kernel {
        symbol: record.name,
        symbol_address: record.name.addr(),
        block: record.block,
        registers: record.registers,
        shared_bytes: record.static_shared_bytes.wrapping_add(record.dynamic_shared_bytes),
        local_bytes: record.local_bytes,
    };
    let what = WorkKind::Kernel(kernel, record.grid);
    Activity::Work(Work { what, ns, device, stream, correlation, node: record.graph_node })
}

fn transfer<const PEERS: usize, const OTHERS: usize>(
    record: TransferRecord<PEERS, OTHERS>,
) -> Activity {
    let TransferRecord { ns, queue: QueueIds { device, stream, .. }, correlation, .. } = record;
    let what = match record.kind {
        kind::MEMSET => WorkKind::Fill(record.bytes),
        _ => WorkKind::Copy(record.bytes, record.copy_kind),
    };
    Activity::Work(Work { what, ns, device, stream, correlation, node: record.graph_node })
}

fn memory(record: MemoryRecord) -> Option<Activity> {
    let MemoryRecord { operation, memory_kind: kind, address, bytes, ns, device, .. } = record;
    let memory =
        Memory { is_allocation: operation == ALLOCATION, kind, address, bytes, ns, device };
    matches!(operation, ALLOCATION | RELEASE).then_some(Activity::Memory(memory))
}
