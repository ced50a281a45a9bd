//! Puts edits into executable graphs.
//!
//! A program may read its graph's nodes back and change them, so it must find its own kernels
//! there. The graph holds the edits only during a call that makes or updates an executable.

use std::num::NonZeroU64;
use std::slice;
use std::sync::Arc;

use foldhash::HashMap;
use gpulap_cuda::cupti::callback::Launch;
use gpulap_cuda::driver::{Handle, KernelNode, LaunchAttribute};
use gpulap_cuda::graph::{AnyNode, Graphs, graphs, kind};
use gpulap_cuda::{Result, ask};
use parking_lot::Mutex;

use super::Replacer;
use super::edit::{Adapted, Edit, REFUSED};
use crate::builds;
use crate::graph_calls::{Form, GraphCall};
use crate::kernel_call::{KernelCall, launch_of};
use crate::returning::on_return;

/// The bodies of each conditional node, by its id. The driver tells them only when it makes them.
pub type Bodies = Mutex<HashMap<NonZeroU64, Vec<Handle>>>;

/// A node that holds an edit for now.
struct Swapped {
    edit: Arc<Edit>,
    node: Handle,
    original: KernelCall,
    parameters: KernelNode,
    /// Its attributes, if the edit has others.
    attributes: Option<[LaunchAttribute; 2]>,
    /// An empty node that makes it wait for the kernels before it.
    barrier: Option<Handle>,
}

impl Replacer {
    /// # Safety
    ///
    /// The call has been entered, in this context.
    pub(super) unsafe fn on_graph_call(
        &'static self,
        context: Handle,
        call: GraphCall,
    ) -> Option<()> {
        let graphs = graphs().ok()?;
        // SAFETY: the caller promises the call, whose arguments are valid until it has returned.
        unsafe {
            match call {
                GraphCall::Instantiate { graph, .. }
                | GraphCall::Update { graph, .. }
                | GraphCall::SetChild { graph, .. } => {
                    let mut swapped = Vec::new();
                    // The program's call fails too if its graph cannot be read.
                    let _ = self.swap_all(graphs, context, graph, &mut swapped);
                    on_return(move |has_succeeded| {
                        for node in swapped {
                            has_succeeded.then(|| node.edit.note(Ok(())));
                            node.restore(graphs);
                        }
                    });
                }
                GraphCall::SetNode { node, value, kernel: Some((given, form)), .. } => {
                    self.swap_argument(graphs, context, node, (&given, form), value)?;
                }
                GraphCall::AddNode { result, node } if node.as_ref()?.kind == kind::CONDITIONAL => {
                    on_return(move |has_succeeded| {
                        let conditional = (*node).contents.conditional;
                        if let Some(id) =
                            has_succeeded.then(|| self.probe.node_id(*result)).flatten()
                        {
                            let bodies = slice::from_raw_parts(
                                conditional.bodies,
                                conditional.count as usize,
                            );
                            self.bodies.lock().insert(id, bodies.into());
                        }
                    });
                }
                _ => {}
            }
        }
        Some(())
    }

    /// The edit for a node with this launch, and what it is to launch instead.
    ///
    /// # Safety
    ///
    /// The launch's function and pointers are valid.
    unsafe fn adapt(&self, context: Handle, launch: &Launch) -> Option<(Arc<Edit>, Box<Adapted>)> {
        // SAFETY: the caller promises the launch.
        let kernel =
            unsafe { builds::of_node(self.probe, context, launch.function, launch.config.block) }?;
        let edit = self.edit_of(context, &kernel, launch.function)?;
        let adapted = match edit.has_constants() {
            true => {
                Err("in a graph, its __constant__ variables cannot follow the program's".into())
            }
            // SAFETY: as above.
            false => unsafe { edit.adapt(launch) },
        };
        let adapted = adapted.map_err(|reason| edit.note(Err(reason))).ok()?;
        Some((edit, adapted))
    }

    /// # Safety
    ///
    /// The graph is alive, and no other thread uses it.
    unsafe fn swap_all(
        &self,
        graphs: &Graphs,
        context: Handle,
        graph: Handle,
        swapped: &mut Vec<Swapped>,
    ) -> Result<()> {
        // SAFETY: the caller promises the graph, and each node is asked only what its kind has.
        unsafe {
            for node in graphs.nodes_in_order(graph)? {
                let inner = match ask(|out| graphs.cuGraphNodeGetType(node, out))? {
                    kind::CHILD => {
                        vec![ask(|out| graphs.cuGraphChildGraphNodeGetGraph(node, out))?]
                    }
                    kind::CONDITIONAL => {
                        let id = self.probe.node_id(node);
                        id.and_then(|id| self.bodies.lock().get(&id).cloned()).unwrap_or_default()
                    }
                    kind::KERNEL => {
                        swapped.extend(self.swap(graphs, context, graph, node));
                        continue;
                    }
                    _ => continue,
                };
                inner.into_iter().try_for_each(|it| self.swap_all(graphs, context, it, swapped))?;
            }
        }
        Ok(())
    }

    /// # Safety
    ///
    /// The node is a kernel in that graph.
    unsafe fn swap(
        &self,
        graphs: &Graphs,
        context: Handle,
        graph: Handle,
        node: Handle,
    ) -> Option<Swapped> {
        let driver = self.probe.driver;
        // SAFETY: the caller promises the node. Its parameters are copied before they are changed.
        unsafe {
            let parameters = ask(|out| graphs.cuGraphKernelNodeGetParams_v2(node, out)).ok()?;
            let attributes = graphs.attributes(node);
            let launch = launch_of(&parameters, &attributes);
            let context =
                if parameters.context == Handle(0) { context } else { parameters.context };
            let (edit, adapted) = self.adapt(context, &launch)?;
            let original = KernelCall::read(&launch).ok()?;
            let attributes = (!adapted.keeps_attributes).then_some(attributes);
            let mut swapped =
                Swapped { edit, node, original, parameters, attributes, barrier: None };
            let mut change = || {
                // The edit may not wait for the kernels that let the program's start early.
                let (earlier, edges) = graphs.dependencies(node)?;
                if edges.iter().any(|&edge| edge != 0) {
                    let add = |out| {
                        driver.cuGraphAddEmptyNode(out, graph, earlier.as_ptr(), earlier.len())
                    };
                    graphs.cuGraphAddDependencies(
                        graph,
                        swapped.barrier.insert(ask(add)?),
                        &node,
                        1,
                    )?;
                }
                let config = adapted.launch.config;
                let own = |old: LaunchAttribute| {
                    let all =
                        slice::from_raw_parts(config.attributes, config.attribute_count as usize);
                    all.iter()
                        .copied()
                        .find(|it| it.id == old.id)
                        .unwrap_or(LaunchAttribute::new(old.id, &[]))
                };
                set(graphs, node, &as_node(&adapted.launch), attributes.map(|all| all.map(own)))
            };
            if change().is_ok() {
                return Some(swapped);
            }
            swapped.edit.note(Err(REFUSED.into()));
            swapped.restore(graphs);
            None
        }
    }

    /// Changes the parameters that the program is giving to one node of an executable.
    ///
    /// # Safety
    ///
    /// The call has been entered, and `value` points to its argument that holds `given` in that form.
    unsafe fn swap_argument(
        &self,
        graphs: &Graphs,
        context: Handle,
        node: Handle,
        (given, form): (&KernelNode, Form),
        value: *mut usize,
    ) -> Option<()> {
        // SAFETY: the caller promises the call. The new argument lives until that has returned.
        unsafe {
            let attributes = graphs.attributes(node);
            let (edit, adapted) = self.adapt(context, &launch_of(given, &attributes))?;
            // Edges and attributes were set to suit the edit only if the node had this kernel then.
            let first = ask(|out| graphs.cuGraphKernelNodeGetParams_v2(node, out)).ok()?;
            let was_swapped =
                [first.function, first.kernel].contains(&launch_of(given, &[]).function);
            let starts_early = graphs.dependencies(node).ok()?.1.iter().any(|&edge| edge != 0);
            if !was_swapped && (starts_early || !adapted.keeps_attributes) {
                edit.note(Err(
                    "the program put it into a node that was made for another kernel".into()
                ));
                return None;
            }
            let tagged = Box::new(AnyNode::of_kernel(as_node(&adapted.launch)));
            let kernel = &raw const tagged.contents.kernel;
            let whole = &raw const *tagged;
            *value = if form == Form::Tagged {
                whole.expose_provenance()
            } else {
                kernel.expose_provenance()
            };
            on_return(move |has_succeeded| {
                drop((tagged, adapted));
                edit.note(if has_succeeded { Ok(()) } else { Err(REFUSED.into()) });
            });
        }
        Some(())
    }
}

impl Swapped {
    /// # Safety
    ///
    /// The node is alive.
    unsafe fn restore(self, graphs: &Graphs) {
        let KernelCall { launch, constants, .. } = &self.original;
        let pointers =
            Vec::from_iter(launch.parameters.iter().map(|it| constants[it.range()].as_ptr()));
        let extra = std::ptr::null_mut();
        let parameters = KernelNode { parameters: pointers.as_ptr(), extra, ..self.parameters };
        // SAFETY: the caller promises the node, and these are the values that it had.
        unsafe {
            let _ = set(graphs, self.node, &parameters, self.attributes);
            // A graph that allocates keeps the node, which does no harm.
            let _ = self.barrier.map(|barrier| graphs.cuGraphDestroyNode(barrier));
        }
    }
}

fn as_node(&Launch { function, config, arguments, .. }: &Launch) -> KernelNode {
    KernelNode {
        function,
        grid: config.grid,
        block: config.block,
        shared_bytes: config.shared_bytes,
        parameters: arguments.cast(),
        ..KernelNode::default()
    }
}

/// # Safety
///
/// The node is a kernel's, and the parameters are valid.
unsafe fn set(
    graphs: &Graphs,
    node: Handle,
    parameters: &KernelNode,
    attributes: Option<[LaunchAttribute; 2]>,
) -> Result<()> {
    let driver = gpulap_cuda::driver::driver();
    let set_attribute = |attribute: &LaunchAttribute| {
        // SAFETY: the caller promises the node.
        driver.iter().try_for_each(|it| unsafe {
            it.cuGraphKernelNodeSetAttribute(node, attribute.id, &attribute.value)
        })
    };
    // The driver checks a grid against the cluster, so the old cluster goes first.
    attributes
        .iter()
        .flatten()
        .try_for_each(|it| set_attribute(&LaunchAttribute::new(it.id, &[])))?;
    // SAFETY: the caller promises the node and the parameters.
    unsafe {
        graphs
            .cuGraphKernelNodeSetParams_v2(node, std::ptr::from_ref(parameters).expose_provenance())
    }?;
    attributes.iter().flatten().try_for_each(set_attribute)
}
