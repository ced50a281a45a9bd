//! Captures nodes of CUDA graphs.
//!
//! An executable graph cannot be read, so we keep [what it holds](executable) from its
//! instantiation on. A launch that has a wanted node is [split] around that node, and no
//! other launch is touched. That needs a clone of the graph. A graph that the driver will not clone
//! gets [gates] instead.
//!
//! Stopping the graph at a host node does not work. The launch of a large graph then keeps a lock of
//! the driver's, which any copy of memory needs.

mod executable;
mod gates;
mod split;
mod staging;

use std::fs::File;
use std::num::NonZeroU64;
use std::sync::Arc;

use foldhash::HashMap;
use gpulap_cuda::driver::Handle;
use gpulap_probe_common::capture::Refusal;
use parking_lot::Mutex;

use self::executable::{Contents, Executable, NodeKernel};
use self::gates::Gates;
use super::{Capturer, Chosen};
use crate::graph_calls::GraphCall;
use crate::returning::on_return;

/// Past this many, the stacks of nodes are forgotten.
const MAX_NODES: usize = 1 << 20;

#[derive(Default)]
pub struct Graphs {
    executables: Mutex<HashMap<Handle, Arc<Mutex<Executable>>>>,
    /// The number of the stack that made each node, by its id.
    stacks: Mutex<HashMap<NonZeroU64, u32>>,
    pub(super) gates: Gates,
}

/// The wanted executions in one launch, each with its position among the graph's nodes.
type ChosenNodes = Vec<(usize, Chosen)>;

impl Capturer {
    /// # Safety
    ///
    /// The nodes are alive.
    pub(super) unsafe fn note_node(&self, node: Handle, original: Option<Handle>) {
        // SAFETY: the caller promises the nodes.
        let (id, inherited) =
            unsafe { (self.probe.node_id(node), original.map(|it| self.stack_of(it))) };
        let Some(id) = id else { return };
        let own = || self.probe.calls.stacks.current_for_capture();
        let mut stacks = self.graphs.stacks.lock();
        if stacks.len() >= MAX_NODES {
            stacks.clear();
        }
        // A clone is also announced as created, before or after.
        match inherited {
            Some(stack) => _ = stacks.insert(id, stack),
            None => _ = stacks.entry(id).or_insert_with(own),
        }
    }

    /// # Safety
    ///
    /// The node is alive.
    unsafe fn stack_of(&self, node: Handle) -> u32 {
        // SAFETY: the caller promises the node.
        let id = unsafe { self.probe.node_id(node) };
        id.and_then(|id| self.graphs.stacks.lock().get(&id).copied()).unwrap_or(0)
    }

    /// # Safety
    ///
    /// The call has been entered, in this context.
    pub(super) unsafe fn on_graph_call(
        &'static self,
        context: Handle,
        call: GraphCall,
    ) -> Option<()> {
        let executables = &self.graphs.executables;
        let known = |executable| executables.lock().get(&executable).cloned();
        let change = |executable, change: Box<dyn FnOnce(&mut Executable)>| {
            let executable = known(executable)?;
            on_return(move |has_succeeded| {
                _ = has_succeeded.then(|| change(&mut executable.lock()))
            });
            Some(())
        };
        // SAFETY: the caller promises the call, whose arguments are valid until it has returned.
        unsafe {
            match call {
                GraphCall::Instantiate { result, graph } => {
                    let mut contents = Contents::read(self, context, graph)?;
                    let is_named = |_, kernel: &NodeKernel| {
                        kernel.identify(self.probe).is_some_and(|it| self.name_of(&it).is_some())
                    };
                    let added = self.graphs.gates.add(self.probe, &mut contents, is_named);
                    on_return(move |has_succeeded| {
                        drop(added);
                        if has_succeeded {
                            let executable = Arc::new(Executable::new(contents).into());
                            executables.lock().insert(*result, executable);
                        }
                    });
                }
                GraphCall::Update { executable, graph } => {
                    self.update(context, known(executable)?, None, graph)?
                }
                GraphCall::SetChild { executable, node, graph } => {
                    self.update(context, known(executable)?, Some(node), graph)?;
                }
                GraphCall::SetEnabled { executable, node, is_enabled } => {
                    change(executable, Box::new(move |it| it.enable(node, is_enabled)))?;
                }
                GraphCall::SetNode { executable, node, setter, value, kernel } => {
                    let kernel = kernel.map(|(kernel, _)| kernel);
                    change(executable, Box::new(move |it| it.set(node, setter, *value, kernel)))?;
                }
                GraphCall::Launch { executable, stream } if self.probe.is_live(stream) => {
                    self.launch(known(*executable)?, executable, stream);
                }
                GraphCall::Destroy { executable } => {
                    let removed = executables.lock().remove(&executable);
                    drop(removed);
                }
                GraphCall::Launch { .. } | GraphCall::AddNode { .. } => {}
            }
        }
        Some(())
    }

    /// The executable, or one of its child graphs, is about to take the parameters of `graph`.
    ///
    /// # Safety
    ///
    /// The graph is alive until the call has returned.
    unsafe fn update(
        &'static self,
        context: Handle,
        executable: Arc<Mutex<Executable>>,
        child: Option<Handle>,
        graph: Handle,
    ) -> Option<()> {
        let positions = executable.lock().positions(child)?;
        // SAFETY: the caller promises the graph.
        let (contents, added) = unsafe {
            let mut contents = Contents::read(self, context, graph)?;
            // The update would fail unless both graphs have their gates in the same places.
            let old = &executable.lock().nodes[positions.clone()];
            let had_gates = |position: usize, _: &NodeKernel| {
                old.get(position).is_some_and(|it| it.gates.is_some())
            };
            let added = self.graphs.gates.add_anyway(self.probe, &mut contents, had_gates);
            (contents, added)
        };
        on_return(move |has_succeeded| {
            drop(added);
            if has_succeeded {
                executable.lock().update(positions, contents);
            }
        });
        Some(())
    }

    /// # Safety
    ///
    /// `argument` is that of a launch of the executable on this stream, which has been entered.
    unsafe fn launch(
        &self,
        executable: Arc<Mutex<Executable>>,
        argument: *mut Handle,
        stream: Handle,
    ) {
        let graph = executable.lock();
        if graph.has_conditional {
            let _ = File::create(self.request.conditional_marker());
        }
        let mut chosen = ChosenNodes::new();
        for (position, node) in graph.nodes.iter().enumerate().filter(|(_, it)| it.is_enabled) {
            let count = |kernel: &NodeKernel| {
                // SAFETY: the program is about to launch that function.
                self.count(&unsafe { kernel.identify(self.probe) }?, kernel.groups)
            };
            chosen.extend(node.kernel.as_ref().and_then(count).map(|it| (position, it)));
        }
        let begin = || -> Result<Box<dyn FnOnce(bool)>, Refusal> {
            // SAFETY: the caller promises the launch.
            unsafe {
                graph.follow_last_launch(self.probe, stream)?;
                if chosen.iter().all(|(position, _)| graph.nodes[*position].twin.is_some()) {
                    Ok(Box::new(split::launch(self, &graph, &chosen, argument, stream)?))
                } else {
                    Ok(Box::new(staging::arm(self, &graph, &chosen, stream)?))
                }
            }
        };
        let refuse = |refusal: Refusal| chosen.iter().for_each(|(_, it)| it.refuse(&refusal));
        let end = (!chosen.is_empty()).then(|| begin().map_err(refuse).ok()).flatten();
        drop(graph);
        let probe = self.probe;
        on_return(move |was_launched| {
            end.into_iter().for_each(|end| end(was_launched));
            // SAFETY: the program has just used the stream.
            unsafe { executable.lock().note_launch(probe, stream) };
        });
    }
}
