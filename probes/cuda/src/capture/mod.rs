//! Capturing launches for `gpulap capture`. Nothing here runs in an ordinary recording.
//!
//! When a wanted launch is entered, its thread waits for the stream and saves all memory that the
//! kernel can reach. When the launch returns, the thread waits again, and saves what has changed.
//! Memory passes through the host in small pieces: once to find pointers and the total size, once
//! into the snapshot's files, and after the launch to be compared with those.
//!
//! [`graphs`] does the same for a node of a graph.

mod frees;
mod graphs;
mod maps;
mod memory;
mod modules;
mod python;
mod reach;
mod snapshot;
mod tensor_maps;

use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use frees::FREES;
use gpulap_cuda::Pointer;
use gpulap_cuda::cupti::callback::{self, CallData, Launch, ModuleEvent, NodeEvent};
use gpulap_cuda::driver::Handle;
use gpulap_probe_common::capture::{
    CaptureRequest, Refusal, UNFINISHED, Wanted, progress, record_failure, request,
};
use gpulap_probe_common::kernels::Compiled;
use gpulap_producer::guard;
use memory::Memory;
use parking_lot::Mutex;
use snapshot::Subject;

use crate::graph_calls::GraphCalls;
use crate::kernel_call::KernelCall;
use crate::returning::{has_returned, on_return};
use crate::{Probe, builds};

struct Capturer {
    probe: &'static Probe,
    request: &'static CaptureRequest,
    graph_calls: GraphCalls,
    graphs: graphs::Graphs,
    /// By id, each kernel's name if some target counts it. Demangling takes longer than a launch.
    names: Mutex<HashMap<u64, Option<Arc<str>>>>,
}

/// An execution that is to be captured.
#[derive(Clone)]
struct Chosen {
    wanted: Wanted,
    name: Arc<str>,
    id: u64,
    symbol: Vec<u8>,
}

impl Chosen {
    fn refuse(&self, reason: &str) {
        record_failure(self.wanted, &self.name, reason);
    }
}

static CAPTURER: OnceLock<Capturer> = OnceLock::new();

pub fn subscribe(probe: &'static Probe) {
    let Some(request) = request().filter(|request| !request.external) else { return };
    progress::note_device(request);
    let capturer = CAPTURER.get_or_init(|| Capturer {
        probe,
        request,
        graph_calls: GraphCalls::new(&probe.cupti),
        graphs: Default::default(),
        names: Default::default(),
    });
    let is_known = |id: &u32| probe.cupti.has_driver_function(*id);
    let encodings = Vec::from_iter(callback::TENSOR_MAP_ENCODINGS.into_iter().filter(is_known));
    let calls =
        [callback::LAUNCHES.as_flattened(), &callback::MODULE_LOADS, &frees::CALLS, &encodings];
    let calls = calls.into_iter().flatten().map(|&id| (callback::DRIVER, id));
    let modules = [callback::MODULE_LOADED, callback::MODULE_UNLOAD_STARTING];
    let resources = modules.into_iter().chain([
        callback::NODE_CREATED,
        callback::NODE_CLONED,
        callback::CONTEXT_DESTROY_STARTING,
    ]);
    let resources = resources.map(|id| (callback::RESOURCE, id));
    let events = calls.chain(capturer.graph_calls.events()).chain(resources);
    // SAFETY: those are the events that it expects.
    if let Err(error) = unsafe { probe.subscription.take_for(probe, on_event, events) } {
        let reason = format!("{error}; switch off any other profiler of the program");
        record_failure(request.first(0), "a CUDA kernel", &reason);
    }
}

unsafe extern "C" fn on_event(_: Pointer, domain: u32, id: u32, data: Pointer) {
    let Some(capturer) = CAPTURER.get() else { return };
    // SAFETY: the domain and the id tell what the data is.
    guard(|| unsafe {
        match (domain, id) {
            (callback::DRIVER, _) => capturer.on_call(id, data.cast::<CallData>().as_ref()?),
            (_, callback::CONTEXT_DESTROY_STARTING) => capturer.graphs.gates.forget(),
            (_, callback::NODE_CREATED | callback::NODE_CLONED) => {
                let [node, original] = data.cast::<NodeEvent>().as_ref()?.nodes()?;
                capturer.note_node(node, (id == callback::NODE_CLONED).then_some(original));
            }
            _ => match data.cast::<ModuleEvent>().as_ref()?.module()? {
                (number, _) if id == callback::MODULE_UNLOAD_STARTING => modules::remove(number),
                // The last wanted launch may itself load its module, so modules are tracked to the end.
                (number, cubin) => modules::add(number, cubin),
            },
        }
        Some(())
    });
}

impl Capturer {
    /// # Safety
    ///
    /// `id` is the callback id that came with the call.
    unsafe fn on_call(&'static self, id: u32, call: &CallData) {
        if frees::CALLS.contains(&id) {
            return if call.is_entering() { FREES.enter() } else { FREES.leave() };
        }
        if callback::MODULE_LOADS.contains(&id) {
            // SAFETY: it has written the module through its first argument.
            let module =
                call.has_succeeded().then(|| unsafe { **call.arguments.cast::<*const Handle>() });
            let is_needed = module.is_some() && !progress::is_over();
            return modules::identify(module, || {
                is_needed.then(|| python::triton_kernel(self.probe))?
            });
        }
        if !call.is_entering() {
            return has_returned(call.has_succeeded());
        }
        if progress::is_over() {
            return;
        }
        // SAFETY: the caller promises the id, and the call has been entered.
        unsafe {
            if let Some(launch) = call.launch(id) {
                self.on_launch(call, &launch);
            } else if let Some(graph_call) = self.graph_calls.parse(id, call) {
                self.on_graph_call(call.context, graph_call);
            } else if callback::TENSOR_MAP_ENCODINGS.contains(&id) {
                tensor_maps::note(call);
            }
        }
    }

    /// The kernel's name, if some target counts it.
    fn name_of(&self, kernel: &Compiled<'_>) -> Option<Arc<str>> {
        let id = kernel.id();
        let name = || Some(kernel.name()).filter(|it| self.request.names(it, id)).map(Arc::from);
        self.names.lock().entry(id).or_insert_with(name).clone()
    }

    /// Counts an execution, and returns it if it is wanted.
    fn count(&self, kernel: &Compiled<'_>, groups: [u32; 3]) -> Option<Chosen> {
        let name = self.name_of(kernel)?;
        let id = kernel.id();
        let wanted = progress::count(self.request, &name, id, Some(groups))?;
        record_failure(wanted, &name, UNFINISHED);
        Some(Chosen { wanted, name, id, symbol: kernel.symbol.into() })
    }

    /// # Safety
    ///
    /// The launch has been entered, and so its arguments are valid.
    unsafe fn on_launch(&self, call: &CallData, launch: &Launch) {
        let stream = launch.config.stream;
        let kernel = builds::launched(self.probe, call, launch);
        // A launch that is recorded into a graph counts when that runs.
        let runs = self.name_of(&kernel).is_some() && self.probe.is_live(stream);
        let Some(chosen) = runs.then(|| self.count(&kernel, launch.config.grid)).flatten() else {
            return;
        };
        let begin = || -> Result<_, Refusal> {
            let memory = Memory::after(stream)?;
            // SAFETY: the caller promises the launch.
            let call = unsafe { KernelCall::read(launch) }?;
            let stack = self.probe.calls.stacks.current_for_capture();
            Subject::new(self, &chosen, &call, stack)?.save(&memory)
        };
        match begin() {
            Ok(snapshot) => on_return(move |was_launched| snapshot.end_on(stream, was_launched)),
            Err(refusal) => chosen.refuse(&refusal),
        }
    }
}
