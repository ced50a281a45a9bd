//! The calls with which a program makes, changes and launches an executable graph.

use foldhash::HashMap;
use gpulap_cuda::cupti::Cupti;
use gpulap_cuda::cupti::callback::{self, CallData, THREADS_STREAM};
use gpulap_cuda::driver::{Handle, KernelNode};
use gpulap_cuda::graph::{AnyNode, SETTERS, Setter, kind};

use crate::subscription::Event;

/// One call that has been entered. A pointer to an argument may be written to change that.
pub enum GraphCall {
    Instantiate {
        result: *const Handle,
        graph: Handle,
    },
    Update {
        executable: Handle,
        graph: Handle,
    },
    Launch {
        executable: *mut Handle,
        stream: Handle,
    },
    Destroy {
        executable: Handle,
    },
    SetEnabled {
        executable: Handle,
        node: Handle,
        is_enabled: bool,
    },
    SetChild {
        executable: Handle,
        node: Handle,
        graph: Handle,
    },
    /// `setter` does the same to a plain graph, given `*value`. `kernel` is set for a kernel's node.
    SetNode {
        executable: Handle,
        node: Handle,
        setter: Setter,
        value: *mut usize,
        kernel: Option<(KernelNode, Form)>,
    },
    /// The only call that tells a conditional node's bodies.
    AddNode {
        result: *const Handle,
        node: *const AnyNode,
    },
}

/// How a call takes a kernel's parameters.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    /// As a [`KernelNode`] that ends before its `kernel`.
    Short,
    Whole,
    /// Within an [`AnyNode`].
    Tagged,
}

#[derive(Clone, Copy)]
enum Function {
    Instantiate,
    Update,
    Launch { stream_0: Handle },
    Destroy,
    SetEnabled,
    SetChild,
    SetNode(Setter, Option<Form>),
    AddNode { position: usize },
}

impl Function {
    fn named(name: &str) -> Option<Self> {
        let form = match name {
            _ if name.starts_with("cuGraphInstantiate") => return Some(Self::Instantiate),
            "cuGraphExecUpdate" | "cuGraphExecUpdate_v2" => return Some(Self::Update),
            "cuGraphLaunch" => return Some(Self::Launch { stream_0: Handle(0) }),
            "cuGraphLaunch_ptsz" => return Some(Self::Launch { stream_0: THREADS_STREAM }),
            "cuGraphExecDestroy" => return Some(Self::Destroy),
            "cuGraphNodeSetEnabled" => return Some(Self::SetEnabled),
            "cuGraphExecChildGraphNodeSetParams" => return Some(Self::SetChild),
            "cuGraphAddNode" => return Some(Self::AddNode { position: 4 }),
            "cuGraphAddNode_v2" => return Some(Self::AddNode { position: 5 }),
            "cuGraphExecKernelNodeSetParams" => Some(Form::Short),
            "cuGraphExecKernelNodeSetParams_v2" => Some(Form::Whole),
            "cuGraphExecNodeSetParams" => Some(Form::Tagged),
            _ => None,
        };
        SETTERS.iter().find(|it| it.0 == name).map(|&(_, setter)| Self::SetNode(setter, form))
    }
}

/// The functions, by their callback ids.
pub struct GraphCalls(HashMap<u32, Function>);

impl GraphCalls {
    pub fn new(cupti: &Cupti) -> Self {
        let functions = cupti.driver_functions();
        Self(functions.filter_map(|(id, name)| Some((id, Function::named(&name)?))).collect())
    }

    pub fn events(&self) -> impl Iterator<Item = Event> {
        self.0.keys().map(|&id| (callback::DRIVER, id))
    }

    /// The call, if it is one of these.
    ///
    /// # Safety
    ///
    /// `id` is the callback id that came with the call, which is being entered.
    pub unsafe fn parse(&self, id: u32, call: &CallData) -> Option<GraphCall> {
        let function = *self.0.get(&id)?;
        // SAFETY: the id tells what the arguments are. Each that is read takes one word.
        unsafe {
            let place = |position: usize| call.arguments.cast::<usize>().add(position);
            let handle = |position: usize| *place(position).cast::<Handle>();
            let executable = handle(0);
            Some(match function {
                Function::Instantiate => {
                    GraphCall::Instantiate { result: *place(0).cast(), graph: handle(1) }
                }
                Function::Update => GraphCall::Update { executable, graph: handle(1) },
                Function::Launch { stream_0 } => {
                    let stream = if handle(1) == Handle(0) { stream_0 } else { handle(1) };
                    GraphCall::Launch { executable: place(0).cast(), stream }
                }
                Function::Destroy => GraphCall::Destroy { executable },
                Function::SetEnabled => {
                    let is_enabled = *place(2).cast::<u32>() != 0;
                    GraphCall::SetEnabled { executable, node: handle(1), is_enabled }
                }
                Function::SetChild => {
                    GraphCall::SetChild { executable, node: handle(1), graph: handle(2) }
                }
                Function::SetNode(setter, form) => {
                    set_node([executable, handle(1)], setter, form, place(2))?
                }
                Function::AddNode { position } => {
                    GraphCall::AddNode { result: *place(0).cast(), node: *place(position).cast() }
                }
            })
        }
    }
}

/// # Safety
///
/// `value` points to the call's third argument, which has this form.
unsafe fn set_node(
    [executable, node]: [Handle; 2],
    setter: Setter,
    form: Option<Form>,
    value: *mut usize,
) -> Option<GraphCall> {
    // SAFETY: the caller promises the argument, of which no more is read than its form has.
    let kernel = unsafe {
        let given = *value.cast::<*const u8>();
        match form {
            Some(_) if given.is_null() => return None,
            Some(Form::Short) => {
                let mut kernel = KernelNode::default();
                given.copy_to((&raw mut kernel).cast(), std::mem::offset_of!(KernelNode, kernel));
                Some(kernel)
            }
            Some(Form::Whole) => Some(*given.cast()),
            Some(Form::Tagged) => match *given.cast::<AnyNode>() {
                AnyNode { kind: kind::CHILD, contents, .. } => {
                    return Some(GraphCall::SetChild { executable, node, graph: contents.child });
                }
                AnyNode { kind, contents, .. } => (kind == kind::KERNEL).then_some(contents.kernel),
            },
            None => None,
        }
    };
    Some(GraphCall::SetNode { executable, node, setter, value, kernel: kernel.zip(form) })
}
