//! Watches the program's calls to the driver, on the threads that make them.
//!
//! The runtime's functions call the driver's, with the same correlation id, so these are all.

use std::cell::Cell;
use std::mem;

use gpulap_cuda::Pointer;
use gpulap_cuda::cupti::Cupti;
use gpulap_cuda::cupti::callback::{self, CallData, NodeEvent};
use gpulap_cuda::driver::Handle;
use gpulap_probe_common::stacks::Stacks;
use gpulap_trace::host::now_ns;
use gpulap_trace::record::{Families, WaitReason};
use parking_lot::Mutex;

use crate::origins::{Note, Origin};
use crate::subscription::Event;
use crate::{Probe, labels};

/// Notes beyond this many are dropped if the collector has not taken them.
const MAX_WAITING: usize = 1 << 19;

/// What a function of the driver means to a recording.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Role {
    /// It launches a kernel, a graph or a memset.
    Launch,
    /// It launches a copy, and may wait for it.
    Copy,
    Wait(WaitReason),
    /// The program asks its profiler to pause, or with `false` to resume.
    Pause(bool),
}

impl Role {
    /// By the start of the function's name. The first match holds.
    const PREFIXES: [(&str, Self); 23] = [
        ("cuLaunch", Self::Launch),
        ("cuGraphLaunch", Self::Launch),
        ("cuMemset", Self::Launch),
        ("cuMemcpy", Self::Copy),
        ("cuCtxSynchronize", Self::Wait(WaitReason::Synchronize)),
        ("cuStreamSynchronize", Self::Wait(WaitReason::Synchronize)),
        ("cuEventSynchronize", Self::Wait(WaitReason::Synchronize)),
        ("cuModuleLoad", Self::Wait(WaitReason::Compile)),
        ("cuModuleGetFunction", Self::Wait(WaitReason::Compile)),
        ("cuLibraryLoad", Self::Wait(WaitReason::Compile)),
        ("cuLibraryGetModule", Self::Wait(WaitReason::Compile)),
        ("cuKernelGetFunction", Self::Wait(WaitReason::Compile)),
        ("cuFuncLoad", Self::Wait(WaitReason::Compile)),
        ("cuLink", Self::Wait(WaitReason::Compile)),
        ("cuGraphInstantiate", Self::Wait(WaitReason::Compile)),
        ("cuMemAlloc", Self::Wait(WaitReason::Allocate)),
        ("cuMemFree", Self::Wait(WaitReason::Allocate)),
        ("cuMemHostAlloc", Self::Wait(WaitReason::Allocate)),
        ("cuMemHostRegister", Self::Wait(WaitReason::Allocate)),
        ("cuMemCreate", Self::Wait(WaitReason::Allocate)),
        ("cuMemSetAccess", Self::Wait(WaitReason::Allocate)),
        ("cuProfilerStart", Self::Pause(false)),
        ("cuProfilerStop", Self::Pause(true)),
    ];

    fn of(function: &str) -> Option<Self> {
        Self::PREFIXES.iter().find(|(prefix, _)| function.starts_with(prefix)).map(|it| it.1)
    }
}

struct Function {
    /// Without an ending such as `_v2`, as programs write it.
    name: String,
    role: Role,
}

/// A thread's latest call of those that are watched.
#[derive(Clone, Copy)]
struct Entered {
    correlation: u32,
    /// The driver loads a kernel's module during its first launch.
    has_loaded: bool,
}

thread_local! {
    static ENTERED: Cell<Entered> = const { Cell::new(Entered { correlation: 0, has_loaded: false }) };
}

pub struct Calls {
    /// By callback id.
    functions: Vec<Option<Function>>,
    pub stacks: Stacks,
    notes: Mutex<Vec<Note>>,
}

impl Calls {
    pub fn new(cupti: &Cupti, stacks: Stacks) -> Self {
        let mut functions = Vec::new();
        for (id, name) in cupti.driver_functions() {
            let name = name.split('_').next().unwrap_or_default();
            functions.resize_with(id as usize, || None);
            functions.push(Role::of(name).map(|role| Function { name: name.into(), role }));
        }
        Self { functions, stacks, notes: Mutex::default() }
    }

    fn events(&self, is_wanted: impl Fn(Role) -> bool) -> impl Iterator<Item = Event> {
        let roles = (0..).zip(&self.functions).filter_map(|(id, it)| Some((id, it.as_ref()?.role)));
        roles.filter_map(move |(id, role)| is_wanted(role).then_some((callback::DRIVER, id)))
    }

    /// The events that are needed even during a pause, since a graph that is built then runs later.
    pub fn lasting_events(&self, obeys_program: bool) -> impl Iterator<Item = Event> {
        let nodes =
            [callback::NODE_CREATED, callback::NODE_CLONED].map(|id| (callback::RESOURCE, id));
        self.events(move |role| obeys_program && matches!(role, Role::Pause(_))).chain(nodes)
    }

    /// The events that are needed only while recording.
    pub fn recorded_events(&self) -> impl Iterator<Item = Event> {
        let loads = (callback::RESOURCE, callback::MODULE_LOADED);
        self.events(|role| !matches!(role, Role::Pause(_))).chain([loads])
    }

    /// Swaps the notes that have been made for `empty`, whose capacity is reused.
    pub fn exchange(&self, empty: &mut Vec<Note>) {
        mem::swap(&mut *self.notes.lock(), empty);
    }

    /// # Safety
    ///
    /// `data` is what CUPTI passes with that event.
    pub unsafe fn on_event(&self, probe: &Probe, event: Event, data: Pointer) {
        match event {
            (callback::DRIVER, id) => {
                // SAFETY: every event of this domain has such data.
                let call = unsafe { data.cast::<CallData>().as_ref() };
                if let (Some(Some(function)), Some(call)) = (self.functions.get(id as usize), call)
                {
                    if call.is_entering() {
                        self.enter(probe, function, call)
                    } else {
                        self.leave(probe, function, call)
                    }
                }
            }
            (callback::RESOURCE, callback::MODULE_LOADED) => {
                ENTERED.set(Entered { has_loaded: true, ..ENTERED.get() });
            }
            (callback::RESOURCE, id @ (callback::NODE_CREATED | callback::NODE_CLONED)) => {
                // SAFETY: both events have such data.
                let nodes = unsafe { data.cast::<NodeEvent>().as_ref() }.and_then(NodeEvent::nodes);
                nodes.and_then(|nodes| self.note_node(probe, nodes, id == callback::NODE_CLONED));
            }
            _ => {}
        }
    }

    fn origin(&self) -> Origin {
        Origin { stack: self.stacks.current(), labels: labels::current() }
    }

    /// A launch is noted before it is made, so that its work can never be collected first.
    fn enter(&self, probe: &Probe, function: &Function, call: &CallData) {
        if probe.session.is_paused() && !matches!(function.role, Role::Pause(_)) {
            return;
        }
        let at_ns = now_ns();
        call.keep(at_ns);
        ENTERED.set(Entered { correlation: call.correlation, has_loaded: false });
        match function.role {
            Role::Launch | Role::Copy => {
                Stacks::note_submit();
                self.add(Note::Launch {
                    correlation: call.correlation,
                    at_ns,
                    origin: self.origin(),
                });
            }
            Role::Pause(is_paused) => probe.session.set_paused(is_paused),
            Role::Wait(_) => {}
        }
    }

    fn leave(&self, probe: &Probe, function: &Function, call: &CallData) {
        let Entered { correlation, has_loaded } = ENTERED.get();
        // Recording was resumed during this call.
        if correlation != call.correlation {
            return;
        }
        if matches!(function.role, Role::Launch | Role::Copy)
            && probe.session.options.names(Families::QUEUE)
        {
            self.add(Note::Returned { correlation, at_ns: now_ns() });
        }
        let reason = match function.role {
            Role::Launch if has_loaded => WaitReason::Compile,
            Role::Copy => WaitReason::Copy,
            Role::Wait(reason) => reason,
            Role::Launch | Role::Pause(_) => return,
        };
        self.stacks.note_wait(
            reason,
            &function.name,
            call.kept(),
            reason == WaitReason::Synchronize,
        );
    }

    fn note_node(
        &self,
        probe: &Probe,
        [node, original]: [Handle; 2],
        is_clone: bool,
    ) -> Option<()> {
        // SAFETY: CUPTI has just named the node.
        let id = |node| unsafe { probe.node_id(node) };
        self.add(if is_clone {
            Note::NodeCloned { node: id(node)?, original: id(original)? }
        } else {
            Note::NodeCreated { node: id(node)?, origin: self.origin() }
        });
        Some(())
    }

    fn add(&self, note: Note) {
        let mut notes = self.notes.lock();
        if notes.len() < MAX_WAITING {
            notes.push(note);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn editing_a_graph_or_polling_is_neither_a_launch_nor_a_wait() {
        for name in [
            "cuGraphAddMemcpyNode",
            "cuGraphExecMemsetNodeSetParams",
            "cuStreamQuery",
            "cuMemGetInfo",
        ] {
            assert_eq!(Role::of(name), None, "{name}");
        }
        assert_eq!(Role::of("cuLaunchKernelEx"), Some(Role::Launch));
        assert_eq!(Role::of("cuMemcpyDtoHAsync"), Some(Role::Copy));
    }
}
