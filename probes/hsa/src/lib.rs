//! Records ROCm programs, as a tool on [`gpulap_hsa`].
//!
//! This crate is internal to gpulap and has no stable API.

#![deny(unsafe_code)]

mod devices;
mod labels;
mod recorder;
#[expect(unsafe_code, reason = "it calls a C library, and is called by it")]
mod roctx;
mod source;
mod warnings;

use std::sync::Arc;

pub use gpulap_hsa::ApiTable;
use gpulap_hsa::Interceptor;
use gpulap_producer::{Collector, Session, guard};
use parking_lot::Mutex;

use recorder::Recorder;
use source::Finished;

/// From one `hsa_init` to its `hsa_shut_down`.
static WATCH: Mutex<Option<(&Session, Arc<Collector>)>> = Mutex::new(None);

/// Starts recording, if that is wanted and possible.
///
/// # Safety
///
/// It is called from `OnLoad` with its table, and `OnUnload` calls [`unload`].
#[expect(unsafe_code, reason = "the runtime's table is a raw pointer")]
pub unsafe fn load(table: *mut ApiTable) {
    guard(|| {
        let session = gpulap_probe_common::session();
        if session.sink.is_stopped() {
            return;
        }
        roctx::listen();
        let recorder = Arc::new(Recorder::new(session));
        // SAFETY: the caller upholds the same contract.
        match unsafe { Interceptor::load(table, recorder.clone()) } {
            Ok(interceptor) => {
                let collector = session.add_source(Arc::new(Finished::new(interceptor, recorder)));
                *WATCH.lock() = collector.map(|collector| (session, collector));
            }
            Err(declined) => session.sink.warn(format!("Nothing was intercepted, as {declined}.")),
        }
    });
}

/// Records what is left, before the runtime shuts down.
pub fn unload() {
    guard(|| {
        let watch = WATCH.lock().take();
        watch.inspect(|(session, collector)| session.remove_source(collector, || {}));
        Interceptor::current().inspect(|interceptor| interceptor.unload());
    });
}
