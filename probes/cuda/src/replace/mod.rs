//! Runs the user's code in place of the program's, for `gpulap record --replace`.
//!
//! A launch's arguments are changed as the call is entered. A graph keeps the program's own
//! kernels, and only [its executables](graphs) get the edits.

mod edit;
mod graphs;

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use gpulap_capture::Replacements;
use gpulap_cuda::Pointer;
use gpulap_cuda::cupti::activity::Kernel;
use gpulap_cuda::cupti::callback::{self, CallData, Launch};
use gpulap_cuda::driver::Handle;
use gpulap_probe_common::kernels::Compiled;
use gpulap_probe_common::replace::wanted;
use gpulap_producer::guard;
use parking_lot::Mutex;

pub use self::edit::Edit;
use crate::graph_calls::GraphCalls;
use crate::returning::{has_returned, on_return};
use crate::{Probe, builds};

/// The driver's queues hold a few thousand launches, so the records of older ones have been seen.
const MAX_CORRELATIONS: usize = 1 << 17;

/// By context and the id of the program's kernel. `None` if that is not replaced.
type Edits = HashMap<(Handle, u64), Option<Arc<Edit>>>;

struct Replacer {
    probe: &'static Probe,
    wanted: &'static Replacements,
    graph_calls: GraphCalls,
    bodies: graphs::Bodies,
    edits: Mutex<Edits>,
    /// Those of the latest launches that were replaced.
    correlations: Mutex<VecDeque<u32>>,
}

static REPLACER: OnceLock<Replacer> = OnceLock::new();

pub fn subscribe(probe: &'static Probe) {
    let Some(wanted) = wanted().filter(|wanted| wanted.has_cuda_edits()) else { return };
    let warn =
        |problem| probe.session.sink.warn(format!("No CUDA kernel was replaced: {problem}."));
    if probe.subscription.has_client() {
        return warn("--replace does not work together with --counters".to_owned());
    }
    let replacer = REPLACER.get_or_init(|| Replacer {
        probe,
        wanted,
        graph_calls: GraphCalls::new(&probe.cupti),
        bodies: Default::default(),
        edits: Default::default(),
        correlations: Default::default(),
    });
    let launches = callback::LAUNCHES.as_flattened().iter().map(|&id| (callback::DRIVER, id));
    let events = launches.chain(replacer.graph_calls.events());
    let events = events.chain([(callback::RESOURCE, callback::CONTEXT_DESTROY_STARTING)]);
    // SAFETY: those are the events that it expects.
    if let Err(error) = unsafe { probe.subscription.take_for(probe, on_event, events) } {
        warn(format!("{error}; switch off any other profiler of the program"));
    }
}

pub fn is_wanted() -> bool {
    REPLACER.get().is_some()
}

/// The edit that an activity record is of, if any. `launch` is the correlation of the kernel's
/// first launch, unless a graph made that.
///
/// An edit often has the symbol of the program's kernel, and may have the registers of some other
/// build of that. Only the correlation tells them apart for sure.
pub fn edit_in(kernel: &Kernel, symbol: &[u8], launch: Option<u32>) -> Option<Arc<Edit>> {
    let replacer = REPLACER.get()?;
    let edits = replacer.edits.lock();
    let edit = edits.values().flatten().find(|edit| edit.looks_like(kernel, symbol))?;
    launch.is_none_or(|it| replacer.correlations.lock().contains(&it)).then(|| Arc::clone(edit))
}

unsafe extern "C" fn on_event(_: Pointer, domain: u32, id: u32, data: Pointer) {
    // SAFETY: a resource's event begins with its context. Any other is a call with this id.
    guard(|| unsafe {
        if domain == callback::RESOURCE {
            REPLACER.get()?.forget(*data.cast::<Handle>().as_ref()?);
            return None;
        }
        let (replacer, call) = REPLACER.get().zip(data.cast::<CallData>().as_ref())?;
        if !call.is_entering() {
            has_returned(call.has_succeeded());
        } else if let Some(launch) = call.launch(id) {
            replacer.on_launch(id, call, &launch);
        } else {
            replacer.on_graph_call(call.context, replacer.graph_calls.parse(id, call)?);
        }
        Some(())
    });
}

impl Replacer {
    /// A context takes its modules with it, and another may get its handle. Records of its edits
    /// may still come, so those are kept under no context.
    fn forget(&self, context: Handle) {
        let mut edits = self.edits.lock();
        let dead = Vec::from_iter(edits.extract_if(|&(owner, _), _| owner == context));
        edits.extend(dead.into_iter().map(|((_, id), edit)| ((Handle(0), id), edit)));
    }

    /// Loads the edit of a kernel, when that is first met. If it does not fit, the user is told why.
    fn edit_of(
        &self,
        context: Handle,
        kernel: &Compiled<'_>,
        function: Handle,
    ) -> Option<Arc<Edit>> {
        let id = kernel.id();
        let load = || {
            let number = self.wanted.find(&kernel.name(), id)?;
            let (plan, image) = self.wanted.cuda(number)?;
            let edit =
                Edit::load(self.probe, (self.wanted, number), (kernel, function), plan, &image);
            edit.map_err(|reason| self.wanted.note(number, &Err(reason))).ok().map(Arc::new)
        };
        self.edits.lock().entry((context, id)).or_insert_with(load).clone()
    }

    /// # Safety
    ///
    /// The launch has been entered, and `id` is the callback id that came with it.
    unsafe fn on_launch(&self, id: u32, call: &CallData, launch: &Launch) -> Option<()> {
        let kernel = builds::launched(self.probe, call, launch);
        let edit = self.edit_of(call.context, &kernel, launch.function)?;
        if !self.probe.is_live(launch.config.stream) {
            return None;
        }
        // SAFETY: the caller promises the launch. The new one lives until the call has returned.
        unsafe {
            let adapted = edit.adapt(launch).and_then(|adapted| {
                if !CallData::takes_attributes(id) && !adapted.keeps_attributes {
                    return Err(
                        "the program's call cannot be given its cluster or cooperation".into()
                    );
                }
                edit.copy_constants(self.probe, launch.config.stream).map(|()| adapted)
            });
            let adapted = adapted.map_err(|reason| edit.note(Err(reason))).ok()?;
            call.redirect(id, &adapted.launch);
            on_return(move |has_succeeded| {
                drop(adapted);
                edit.note(if has_succeeded { Ok(()) } else { Err(edit::REFUSED.into()) });
            });
        }
        let mut correlations = self.correlations.lock();
        if correlations.len() == MAX_CORRELATIONS {
            correlations.pop_front();
        }
        correlations.push_back(call.correlation);
        Some(())
    }
}
