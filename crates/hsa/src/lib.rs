//! Build a tool that sees, times and wraps every kernel dispatch of a ROCm program.
//!
//! AMD's HSA runtime loads the libraries that `HSA_TOOLS_LIB` names, and hands each its table of
//! functions. Given that table and a [`Tool`], an [`Interceptor`] turns every queue that the
//! program creates into one whose packets pass through the tool. `gpulap record` is such a tool.
//!
//! ```no_run
//! use std::sync::Arc;
//! use gpulap_hsa::{ApiTable, Clock, Interceptor, Queue, Record, Tool};
//!
//! struct Print;
//!
//! impl Tool for Print {
//!     fn finished(&self, _: &Queue, records: &[Record], clock: &Clock) {
//!         for record in records {
//!             let duration = record.time().map(|ticks| clock.duration(ticks));
//!             eprintln!("{}: {duration:?}", record.kernel().name());
//!         }
//!     }
//! }
//!
//! #[unsafe(no_mangle)]
//! unsafe extern "C" fn OnLoad(table: *mut ApiTable) -> bool {
//!     unsafe { Interceptor::load(table, Arc::new(Print)) }.is_ok()
//! }
//!
//! #[unsafe(no_mangle)]
//! extern "C" fn OnUnload() {
//!     Interceptor::current().inspect(|interceptor| interceptor.unload());
//! }
//! ```
//!
//! Build it as a `cdylib`. `examples/slowest.rs` also puts packets around each dispatch, and
//! `examples/counters.rs` waits for them and changes its callbacks while the program runs.
//!
//! # What the program sees
//!
//! Its packets reach the device in order. A timed dispatch gets a completion signal of ours. If it
//! had its own, a barrier packet that follows it completes that one, so later packets do not
//! overlap it. Asking the runtime for the times of that signal still gives the dispatch's.
//!
//! Nothing here ends the program. A queue that cannot be intercepted is created as a plain queue, a
//! packet whose callback panics is passed on unchanged, and [`Tool::missed`] reports what was not
//! seen. A forked child's calls go straight to the runtime.
//!
//! # Limits
//!
//! - This is tested against a simulated HSA runtime, and has not yet run on AMD hardware.
//! - It knows the tables of ROCm 5.2 and later, up to version 1.31 of AMD's interface, and takes
//!   longer ones of the same major version.
//! - Cooperative and counted queues are not intercepted, nor is a queue of over 256 packets on a
//!   runtime that may be ROCm 7.2.1, a later 7.2 or a preview of that time. [`Missed`] counts
//!   them.
//! - An earlier tool in `HSA_TOOLS_LIB` sees queues made by `hsa_amd_queue_intercept_create`, and
//!   not by `hsa_queue_create`. List yours before one that hooks only the latter.
//! - If rocprofiler-sdk is active, the runtime loads no tool unless
//!   `HSA_TOOLS_ROCPROFILER_V1_TOOLS=1`.

mod agents;
mod batch_copy;
mod clock;
mod copies;
mod creation;
mod hooks;
mod interceptor;
mod kernels;
mod packet;
mod plain;
mod program_times;
mod queues;
mod release;
mod runtime;
mod table;
mod tool;
mod tracker;

pub use agents::Agent;
pub use clock::{Clock, Ticks};
pub use interceptor::Interceptor;
pub use kernels::Kernel;
pub use packet::{DispatchPacket, Packet};
pub use release::TRUST_VARIABLE;
pub use table::{ApiTable, Declined};
pub use tool::{
    Allocation, Dispatch, Inserted, Missed, Queue, Record, Tool, Transfer, Untimed, Wait, WaitCause,
};
