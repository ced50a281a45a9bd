//! What an executable graph holds, as a flat list of nodes in an order in which they can run.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use gpulap_cuda::ask;
use gpulap_cuda::driver::{Handle, KernelNode, LaunchAttribute, driver};
use gpulap_cuda::graph::{Graphs, Setter, graphs, kind};
use gpulap_probe_common::capture::Refusal;
use gpulap_probe_common::kernels::Compiled;

use super::gates::{self, Slots};
use super::{Capturer, Chosen};
use crate::capture::snapshot::Subject;
use crate::kernel_call::{KernelCall, launch_of};
use crate::{Probe, builds};

/// A graph of our own.
pub struct OwnedGraph(pub Handle);

impl OwnedGraph {
    /// # Safety
    ///
    /// The graph is alive.
    pub unsafe fn clone_of(graphs: &Graphs, graph: Handle) -> gpulap_cuda::Result<Self> {
        // SAFETY: the caller promises the graph.
        ask(|out| unsafe { graphs.cuGraphClone(out, graph) }).map(Self)
    }
}

impl Drop for OwnedGraph {
    fn drop(&mut self) {
        // SAFETY: the graph is ours.
        let _ = driver().map(|driver| unsafe { driver.cuGraphDestroy(self.0) });
    }
}

/// A node that is not a child graph.
pub struct Node {
    pub kernel: Option<NodeKernel>,
    pub is_enabled: bool,
    /// The number of the stack that made it.
    pub stack: u32,
    /// Its twin in our clone of the graph that it is directly in, if that can be cloned.
    pub twin: Option<(Arc<OwnedGraph>, Handle)>,
    pub gates: Option<Slots>,
}

pub struct NodeKernel {
    pub groups: [u32; 3],
    pub call: Result<KernelCall, Refusal>,
    pub context: Handle,
    function: Handle,
    block: [u32; 3],
    attributes: [LaunchAttribute; 2],
}

impl Node {
    /// The stream must be idle.
    pub fn subject(&self, capturer: &Capturer, chosen: &Chosen) -> Result<Subject, Refusal> {
        let kernel = self.kernel.as_ref().ok_or("it is no kernel")?;
        Subject::new(capturer, chosen, kernel.call.as_ref()?, self.stack).map(Subject::in_graph)
    }
}

impl NodeKernel {
    /// # Safety
    ///
    /// The parameters are valid.
    unsafe fn new(context: Handle, node: &KernelNode, attributes: [LaunchAttribute; 2]) -> Self {
        let launch = launch_of(node, &attributes);
        Self {
            groups: node.grid,
            // SAFETY: the caller promises the parameters.
            call: unsafe { KernelCall::read(&launch) },
            context: if node.context == Handle(0) { context } else { node.context },
            function: launch.function,
            block: node.block,
            attributes,
        }
    }

    /// # Safety
    ///
    /// Its function is still loaded.
    pub unsafe fn identify(&self, probe: &Probe) -> Option<Compiled<'_>> {
        // SAFETY: the caller promises the function.
        unsafe { builds::of_node(probe, self.context, self.function, self.block) }
    }
}

/// The program's graph, or a child graph in it. The handles last only during the program's call.
pub struct Level {
    pub graph: Handle,
    /// Its own nodes in order, each with its position in [`Contents::nodes`] unless it is a graph.
    pub nodes: Vec<(Handle, Option<usize>)>,
}

/// What one of the program's graphs holds.
#[derive(Default)]
pub struct Contents {
    pub nodes: Vec<Node>,
    pub levels: Vec<Level>,
    /// The positions in `nodes` that each of the program's nodes stands for.
    places: HashMap<Handle, Range<usize>>,
    allocations: Vec<Range<u64>>,
    has_conditional: bool,
}

impl Contents {
    /// # Safety
    ///
    /// The graph is alive, and no other thread uses it.
    pub unsafe fn read(capturer: &Capturer, context: Handle, graph: Handle) -> Option<Self> {
        let mut contents = Self::default();
        // SAFETY: the caller promises the graph.
        unsafe { contents.add(capturer, graphs().ok()?, context, graph) }.ok()?;
        if contents.nodes.iter().any(|node| node.twin.is_none()) {
            contents.nodes.iter_mut().for_each(|node| node.twin = None);
        }
        Some(contents)
    }

    /// # Safety
    ///
    /// As for [`Self::read`].
    unsafe fn add(
        &mut self,
        capturer: &Capturer,
        graphs: &Graphs,
        context: Handle,
        graph: Handle,
    ) -> gpulap_cuda::Result<()> {
        // SAFETY: the caller promises the graph, and each node is asked only what its kind has.
        unsafe {
            let clone = OwnedGraph::clone_of(graphs, graph).ok().map(Arc::new);
            let mut own = Vec::new();
            for handle in graphs.nodes_in_order(graph)? {
                let start = self.nodes.len();
                let mut kernel = None;
                match ask(|out| graphs.cuGraphNodeGetType(handle, out))? {
                    kind::CHILD => {
                        let child = ask(|out| graphs.cuGraphChildGraphNodeGetGraph(handle, out))?;
                        self.add(capturer, graphs, context, child)?;
                        // An empty one counts as a node, since edges may pass through it.
                        if self.nodes.len() > start {
                            self.places.insert(handle, start..self.nodes.len());
                            own.push((handle, None));
                            continue;
                        }
                    }
                    kind::KERNEL => {
                        let node = ask(|out| graphs.cuGraphKernelNodeGetParams_v2(handle, out))?;
                        if gates::is_gate(capturer.probe, node.function) {
                            continue;
                        }
                        kernel = Some(NodeKernel::new(context, &node, graphs.attributes(handle)));
                    }
                    kind::ALLOCATION => self.allocations.push(graphs.allocation(handle)?),
                    other => self.has_conditional |= other == kind::CONDITIONAL,
                }
                let twin = clone.clone().and_then(|clone| {
                    let twin = ask(|out| graphs.cuGraphNodeFindInClone(out, handle, clone.0));
                    Some((clone, twin.ok()?))
                });
                let stack = capturer.stack_of(handle);
                self.nodes.push(Node { kernel, is_enabled: true, stack, twin, gates: None });
                self.places.insert(handle, start..start + 1);
                own.push((handle, Some(start)));
            }
            self.levels.push(Level { graph, nodes: own });
        }
        Ok(())
    }
}

pub struct Executable {
    pub nodes: Vec<Node>,
    /// The memory that its own nodes allocate, which the driver tells nothing of.
    pub allocations: Vec<Range<u64>>,
    pub has_conditional: bool,
    /// By the nodes of the graph that was instantiated. A program names those even after an update.
    places: HashMap<Handle, Range<usize>>,
    /// An event that follows its last launch.
    last_launch: Option<Handle>,
}

impl Executable {
    pub fn new(Contents { nodes, places, allocations, has_conditional, .. }: Contents) -> Self {
        Self { nodes, allocations, has_conditional, places, last_launch: None }
    }

    /// The positions of a child graph's nodes, or of all.
    pub fn positions(&self, child: Option<Handle>) -> Option<Range<usize>> {
        child.map_or(Some(0..self.nodes.len()), |child| self.places.get(&child).cloned())
    }

    /// The nodes at these positions have taken the parameters of others.
    pub fn update(&mut self, positions: Range<usize>, contents: Contents) {
        for (old, new) in self.nodes[positions].iter_mut().zip(contents.nodes) {
            let twin = new.twin.filter(|_| old.twin.is_some());
            *old = Node { is_enabled: old.is_enabled, twin, ..new };
        }
        if !contents.allocations.is_empty() {
            self.allocations = contents.allocations;
        }
    }

    fn node(&mut self, handle: Handle) -> Option<&mut Node> {
        self.nodes.get_mut(self.places.get(&handle)?.start)
    }

    pub fn enable(&mut self, node: Handle, is_enabled: bool) {
        self.node(node).into_iter().for_each(|node| node.is_enabled = is_enabled);
    }

    /// Repeats a change that the program has made to a node.
    ///
    /// # Safety
    ///
    /// The driver has just accepted `value`, and `kernel`, for that node.
    pub unsafe fn set(
        &mut self,
        node: Handle,
        setter: Setter,
        value: usize,
        kernel: Option<KernelNode>,
    ) {
        let is_repeated = self.node(node).is_some_and(|node| {
            if let (Some(old), Some(new)) = (&mut node.kernel, kernel) {
                // SAFETY: the caller promises the parameters.
                *old = unsafe { NodeKernel::new(old.context, &new, old.attributes) };
            }
            let twin = node.twin.as_ref().zip(graphs().ok());
            // SAFETY: the twin is of the same kind as the program's node.
            twin.is_some_and(|((_, twin), graphs)| unsafe { setter(graphs, *twin, value) }.is_ok())
        });
        // A clone that differs from the executable must never run in its place.
        if !is_repeated {
            self.nodes.iter_mut().for_each(|node| node.twin = None);
        }
    }

    /// # Safety
    ///
    /// The stream is alive.
    pub unsafe fn note_launch(&mut self, Probe { driver, .. }: &Probe, stream: Handle) {
        const WITHOUT_TIMING: u32 = 2;
        // SAFETY: the caller promises the stream, and the event is ours.
        unsafe {
            let create = || ask(|out| driver.cuEventCreate(out, WITHOUT_TIMING)).ok();
            self.last_launch = self.last_launch.or_else(create);
            let _ = self.last_launch.map(|event| driver.cuEventRecord(event, stream));
        }
    }

    /// Makes a stream wait for the last launch. The driver orders the launches of one executable,
    /// even on several streams, but it cannot know that ours belong to them.
    ///
    /// # Safety
    ///
    /// The stream is alive.
    pub unsafe fn follow_last_launch(&self, probe: &Probe, stream: Handle) -> Result<(), Refusal> {
        // SAFETY: the caller promises the stream, and the event is ours.
        let wait = |event| unsafe { probe.driver.cuStreamWaitEvent(stream, event, 0) };
        self.last_launch.map_or(Ok(()), wait).map_err(|error| error.to_string())
    }
}

impl Drop for Executable {
    fn drop(&mut self) {
        if let Some((driver, event)) = driver().ok().zip(self.last_launch) {
            // SAFETY: the event is ours.
            let _ = unsafe { driver.cuEventDestroy_v2(event) };
        }
    }
}
