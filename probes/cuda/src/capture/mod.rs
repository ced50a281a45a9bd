//! Capturing launches for `gpulap capture`. Nothing here runs in an ordinary recording.
//!
//! When a wanted launch is entered, its thread waits for the stream and saves all memory that the
//! kernel can reach. When the launch returns, the thread waits again, and saves what has changed.
//! Memory passes through the host in small pieces: once to find pointers and the total size, once
//! into the snapshot's files, and after the launch to be compared with those.

mod arguments;
mod frees;
mod maps;
mod memory;
mod modules;
mod reach;
mod snapshot;

use std::cell::Cell;
use std::fs::File;
use std::sync::Once;

use frees::FREES;
use gpulap_cuda::Pointer;
use gpulap_cuda::cupti::callback::{self, CallData, Launch, ModuleEvent};
use gpulap_cuda::driver::Handle;
use gpulap_probe_common::capture::{CaptureRequest, UNFINISHED, progress, record_failure, wanted};
use gpulap_producer::guard;
use snapshot::Snapshot;

use crate::{Probe, builds};

thread_local! {
    /// From a wanted launch's entry to its exit.
    static BEGUN: Cell<Option<Snapshot>> = const { Cell::new(None) };
}

pub fn subscribe(probe: &Probe) {
    let Some(wanted) = wanted().filter(|wanted| !wanted.external) else { return };
    progress::note_device(wanted);
    let calls =
        [callback::LAUNCHES.as_flattened(), &callback::MODULE_LOADS, &callback::GRAPH_LAUNCHES];
    let calls = calls.into_iter().flatten().chain(&frees::CALLS).map(|&id| (callback::DRIVER, id));
    let modules = [callback::MODULE_LOADED, callback::MODULE_UNLOAD_STARTING];
    let events = calls.chain(modules.map(|id| (callback::RESOURCE, id)));
    // SAFETY: those are the events that it expects.
    if let Err(error) = unsafe { probe.subscription.take_for(probe, on_event, events) } {
        let reason = format!("{error}; switch off any other profiler of the program");
        record_failure(wanted.nth, "a CUDA kernel", &reason);
    }
}

unsafe extern "C" fn on_event(_: Pointer, domain: u32, id: u32, data: Pointer) {
    let Some((probe, wanted)) = Probe::get().zip(wanted()) else { return };
    // SAFETY: the domain and the id tell what the data is.
    guard(|| unsafe {
        if domain != callback::RESOURCE {
            data.cast::<CallData>().as_ref().inspect(|call| on_call(probe, wanted, id, call));
            return;
        }
        match data.cast::<ModuleEvent>().as_ref().and_then(ModuleEvent::module) {
            Some((number, _)) if id == callback::MODULE_UNLOAD_STARTING => modules::remove(number),
            // The last wanted launch may itself load its module, so modules are tracked to the end.
            Some((number, cubin)) => modules::add(number, cubin),
            None => {}
        }
    });
}

/// # Safety
///
/// `id` is the callback id that came with the call.
unsafe fn on_call(probe: &Probe, wanted: &'static CaptureRequest, id: u32, call: &CallData) {
    static GRAPH_IS_NOTED: Once = Once::new();
    if callback::GRAPH_LAUNCHES.contains(&id) {
        GRAPH_IS_NOTED.call_once(|| _ = File::create(wanted.graph_marker()));
    } else if frees::CALLS.contains(&id) {
        if call.is_entering() { FREES.enter() } else { FREES.leave() }
    } else if callback::MODULE_LOADS.contains(&id) {
        // SAFETY: it has written the module through its first argument.
        modules::identify(
            call.has_succeeded().then(|| unsafe { **call.arguments.cast::<*const Handle>() }),
        );
    } else if !call.is_entering() {
        // The thread's storage is gone if it launches from a destructor.
        if let Ok(Some(snapshot)) = BEGUN.try_with(Cell::take) {
            snapshot.end(call.has_succeeded());
        }
    // SAFETY: the caller promises the id.
    } else if let Some(launch) = unsafe { call.launch(id) }.filter(|_| !progress::is_over()) {
        enter(probe, wanted, call, &launch);
    }
}

fn enter(probe: &Probe, wanted: &'static CaptureRequest, call: &CallData, launch: &Launch) {
    let kernel = builds::launched(probe, call, launch);
    let name = kernel.name();
    // A launch that is recorded into a graph does not run now, and waiting for it would invalidate
    // the graph.
    let runs = wanted.kernel.matches(&name, kernel.id()) && probe.is_live(launch.config.stream);
    let Some(nth) = runs.then(|| progress::count(wanted)).flatten() else { return };
    record_failure(nth, &name, UNFINISHED);
    // SAFETY: the launch has been entered, and so its arguments are valid.
    match unsafe { Snapshot::begin(probe, wanted, nth, &kernel, launch) } {
        Ok(snapshot) => _ = BEGUN.try_with(|begun| begun.set(Some(snapshot))),
        Err(refusal) => record_failure(nth, &name, &refusal),
    }
}
