//! The buffers that CUPTI fills with activity records.

use std::ffi::CStr;
use std::{mem, ptr};

use foldhash::HashMap;
use gpulap_cuda::cupti::activity::{Activity, Work, WorkKind};
use gpulap_cuda::driver::Handle;
use gpulap_producer::guard;
use gpulap_trace::host::now_ns;
use parking_lot::Mutex;

use crate::Probe;
use crate::interner::Interner;

/// Room for some 4,500 kernels.
const BUFFER_WORDS: usize = 1 << 17;

/// With this many buffers lent, CUPTI gets no more, so it drops records and counts them.
const MAX_LENT: usize = 256;
const MAX_IDLE: usize = 8;

/// Records beyond this many, about 40 MB, are dropped if the collector has not taken them.
const MAX_WAITING: usize = 1 << 19;

/// A buffer is made of words, for their alignment.
type Buffer = Box<[u64]>;

#[derive(Default)]
struct Pool {
    idle: Vec<Buffer>,
    /// By address, each with when it was lent.
    lent: HashMap<usize, (Buffer, u64)>,
}

#[derive(Default)]
pub struct Delivered {
    pub activities: Vec<Activity>,
    pub dropped: u64,
}

#[derive(Default)]
pub struct Buffers {
    pool: Mutex<Pool>,
    delivered: Mutex<Delivered>,
    symbols: Interner,
}

impl Buffers {
    /// Swaps the delivered records for `empty`, whose capacity is reused.
    pub fn exchange(&self, empty: &mut Delivered) {
        mem::swap(&mut *self.delivered.lock(), empty);
    }

    /// When the oldest buffer that CUPTI still has was lent.
    pub fn oldest_lent_ns(&self) -> Option<u64> {
        self.pool.lock().lent.values().map(|&(_, ns)| ns).min()
    }

    fn lend(&self) -> Option<*mut u8> {
        let Pool { idle, lent } = &mut *self.pool.lock();
        let new = || vec![0; BUFFER_WORDS].into();
        let mut buffer = (lent.len() < MAX_LENT).then(|| idle.pop().unwrap_or_else(new))?;
        let start = buffer.as_mut_ptr().cast::<u8>();
        lent.insert(start.addr(), (buffer, now_ns()));
        Some(start)
    }

    /// Kernels get our own copies of their symbols: CUPTI frees its own if the program finalizes it.
    ///
    /// # Safety
    ///
    /// The activities are those of a buffer that CUPTI is handing over.
    unsafe fn deliver(&self, activities: impl Iterator<Item = Activity>) {
        let delivered = &mut *self.delivered.lock();
        let mut copies = HashMap::default();
        for mut activity in activities {
            if let Activity::Work(Work { what: WorkKind::Kernel(kernel, ..), .. }) = &mut activity
                && !kernel.symbol.is_null()
            {
                // SAFETY: it is a C string for as long as the handing over lasts.
                let intern = || self.symbols.intern(unsafe { CStr::from_ptr(kernel.symbol) });
                let copy = *copies.entry(kernel.symbol).or_insert_with(intern);
                kernel.symbol = copy.map_or(ptr::null(), CStr::as_ptr);
            }
            if delivered.activities.len() < MAX_WAITING {
                delivered.activities.push(activity);
            } else if matches!(activity, Activity::Work(Work { what: WorkKind::Kernel(..), .. })) {
                delivered.dropped += 1;
            }
        }
    }
}

pub unsafe extern "C" fn requested(
    buffer: *mut *mut u8,
    bytes: *mut usize,
    most_records: *mut usize,
) {
    let lent = Probe::get().and_then(|probe| guard(|| probe.buffers.lend())?);
    // SAFETY: CUPTI gives a place for each answer.
    unsafe {
        *buffer = lent.unwrap_or_default();
        *bytes = lent.map_or(0, |_| BUFFER_WORDS * size_of::<u64>());
        *most_records = 0;
    }
}

pub unsafe extern "C" fn completed(
    _: Handle,
    _: u32,
    start: *mut u8,
    _: usize,
    filled_bytes: usize,
) {
    let Some(Probe { buffers, cupti, .. }) = Probe::get() else { return };
    guard(|| {
        // The buffer counts as lent until its records are delivered, because a drain waits for
        // that.
        if buffers.pool.lock().lent.contains_key(&start.addr()) {
            // SAFETY: the buffer is one of ours, which CUPTI has filled that far.
            unsafe { buffers.deliver(cupti.activities(start, filled_bytes)) };
        }
        let Pool { idle, lent } = &mut *buffers.pool.lock();
        let back = lent.remove(&start.addr()).filter(|_| idle.len() < MAX_IDLE);
        idle.extend(back.map(|(buffer, _)| buffer));
    });
}

#[cfg(test)]
mod tests {
    use std::iter;

    use gpulap_cuda::cupti::activity::Kernel;

    use super::*;

    #[test]
    fn no_more_than_256_mib_are_lent() {
        let buffers = Buffers::default();
        let lent = iter::from_fn(|| buffers.lend()).take(2 * MAX_LENT).count();
        assert_eq!(lent * BUFFER_WORDS * size_of::<u64>(), 256 << 20);
    }

    #[test]
    fn kernels_that_find_no_room_are_counted_and_copies_are_not() {
        let (symbol, block) = (ptr::null(), [1; 3]);
        let kernel = Kernel {
            symbol,
            symbol_address: 0,
            block,
            registers: 0,
            shared_bytes: 0,
            local_bytes: 0,
        };
        let ran = |what| {
            Activity::Work(Work {
                what,
                ns: [1, 2],
                device: 0,
                stream: 0,
                correlation: 0,
                node: None,
            })
        };
        let kernels = iter::repeat_n(ran(WorkKind::Kernel(kernel, [1; 3])), 524_288 + 3);
        let (buffers, mut taken) = (Buffers::default(), Delivered::default());
        // SAFETY: none has a symbol.
        unsafe { buffers.deliver(kernels.chain([ran(WorkKind::Copy(4, 0))])) };
        buffers.exchange(&mut taken);
        assert_eq!((taken.activities.len(), taken.dropped), (524_288, 3));
    }
}
