//! The frame of a tool that reads hardware counters around a program's first dispatches, and then
//! gets out of its way.
//!
//! Barriers stand where a real tool puts the packets that AMD's `aqlprofile` makes.
//!
//! ```sh
//! cargo build -p gpulap-hsa --example counters
//! HSA_TOOLS_LIB=target/debug/examples/libcounters.so ./my-hip-program
//! ```

use std::num::NonZeroU32;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use gpulap_hsa::{ApiTable, Clock, Dispatch, Inserted, Interceptor, Packet, Queue, Record, Tool};

const MEASURED_DISPATCHES: u64 = 3;

/// `HSA_STATUS_ERROR_RESOURCE_BUSY`.
const BUSY: NonZeroU32 = NonZeroU32::new(46).unwrap();

static BEGUN: AtomicU64 = AtomicU64::new(0);
static READ: AtomicU64 = AtomicU64::new(0);

struct Measuring;

impl Tool for Measuring {
    fn dispatch(&self, _: &Dispatch<'_>, _: &mut Record) -> Inserted {
        if BEGUN.fetch_add(1, Relaxed) + 1 >= MEASURED_DISPATCHES
            && let Some(interceptor) = Interceptor::current()
        {
            interceptor.set_timing(false);
            interceptor.set_tool(Some(Arc::new(Waiting)));
        }
        let start = Packet::barrier();
        let stop = Packet::barrier();
        Inserted::default().before(start).after(stop).then(|record| {
            READ.fetch_add(1, Relaxed);
            eprintln!("counters: read those of {}", record.kernel().name());
        })
    }

    fn may_destroy_queue(&self, _: &Queue) -> Result<(), NonZeroU32> {
        refuse_while_counting()
    }
}

/// Stays until the last counters have been read.
struct Waiting;

impl Tool for Waiting {
    fn finished(&self, _: &Queue, records: &[Record], _: &Clock) {
        let timed = records.iter().filter(|record| record.time().is_ok()).count();
        eprintln!("counters: {timed} of {} were timed", records.len());
        if refuse_while_counting().is_ok() {
            Interceptor::current().inspect(|interceptor| _ = interceptor.set_tool(None));
        }
    }

    fn may_destroy_queue(&self, _: &Queue) -> Result<(), NonZeroU32> {
        refuse_while_counting()
    }
}

/// Counters that have been started must be stopped, which their queue does.
fn refuse_while_counting() -> Result<(), NonZeroU32> {
    if READ.load(Relaxed) < BEGUN.load(Relaxed) { Err(BUSY) } else { Ok(()) }
}

/// The runtime calls this from `hsa_init`.
///
/// # Safety
///
/// `table` is the runtime's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn OnLoad(table: *mut ApiTable) -> bool {
    // SAFETY: this is `OnLoad`, and `OnUnload` unloads.
    let loaded = unsafe { Interceptor::load(table, Arc::new(Measuring)) };
    loaded
        .inspect(|interceptor| interceptor.set_exit_wait(Duration::from_secs(60)))
        .inspect_err(|declined| eprintln!("counters: {declined}"))
        .is_ok()
}

/// And this from `hsa_shut_down`.
#[unsafe(no_mangle)]
pub extern "C" fn OnUnload() {
    Interceptor::current().inspect(|interceptor| interceptor.unload());
}
