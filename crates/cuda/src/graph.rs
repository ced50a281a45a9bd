//! The driver functions that read and edit a program's graphs.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::ptr;
use std::sync::OnceLock;

use crate::driver::{FILE, Handle, KernelNode, LaunchAttribute, driver};
use crate::{Result, ask};

/// Values of `CUgraphNodeType`.
pub mod kind {
    /// A kernel.
    pub const KERNEL: u32 = 0;
    /// A child graph.
    pub const CHILD: u32 = 4;
    /// An allocation, which the graph owns.
    pub const ALLOCATION: u32 = 10;
    /// An `if`, `while` or `switch`, with graphs for its bodies.
    pub const CONDITIONAL: u32 = 13;
}

/// `CUgraphEdgeData`. It is 0 unless the edge is programmatic, and lets a kernel start early.
pub type Edge = u64;

/// `CUgraphNodeParams`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct AnyNode {
    /// One of [`kind`].
    pub kind: u32,
    _reserved: [u32; 3],
    /// What the kind has.
    pub contents: NodeContents,
}

impl AnyNode {
    /// A kernel's node, with zeros in all that is reserved.
    pub fn of_kernel(kernel: KernelNode) -> Self {
        let mut contents = NodeContents { _whole: [0; 30] };
        contents.kernel = kernel;
        Self { kind: kind::KERNEL, _reserved: [0; 3], contents }
    }
}

/// The union in [`AnyNode`].
#[derive(Clone, Copy)]
#[repr(C)]
#[expect(missing_docs, reason = "each is named after its kind")]
pub union NodeContents {
    pub kernel: KernelNode,
    pub child: Handle,
    pub conditional: ConditionalNode,
    _whole: [u64; 30],
}

/// `CUDA_CONDITIONAL_NODE_PARAMS`, without its context.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct ConditionalNode {
    _condition: u64,
    _kind: u32,
    /// How many bodies it has.
    pub count: u32,
    /// The bodies, which the driver makes when the node is added.
    pub bodies: *const Handle,
}

/// `CUDA_MEM_ALLOC_NODE_PARAMS`.
#[derive(Default)]
#[repr(C)]
pub struct AllocationNode {
    _pool_and_access: [u64; 13],
    bytes: u64,
    address: u64,
}

/// A function that changes a node of a graph. It takes a pointer to parameters, or an event.
pub type Setter = unsafe fn(&Graphs, Handle, usize) -> Result<()>;

/// Each function that changes a node of an executable graph, with its twin for a plain graph.
pub const SETTERS: [(&str, Setter); 11] = [
    ("cuGraphExecNodeSetParams", Graphs::cuGraphNodeSetParams),
    ("cuGraphExecKernelNodeSetParams", Graphs::cuGraphKernelNodeSetParams),
    ("cuGraphExecKernelNodeSetParams_v2", Graphs::cuGraphKernelNodeSetParams_v2),
    ("cuGraphExecMemcpyNodeSetParams", Graphs::cuGraphMemcpyNodeSetParams),
    ("cuGraphExecMemsetNodeSetParams", Graphs::cuGraphMemsetNodeSetParams),
    ("cuGraphExecHostNodeSetParams", Graphs::cuGraphHostNodeSetParams),
    ("cuGraphExecEventRecordNodeSetEvent", Graphs::cuGraphEventRecordNodeSetEvent),
    ("cuGraphExecEventWaitNodeSetEvent", Graphs::cuGraphEventWaitNodeSetEvent),
    ("cuGraphExecBatchMemOpNodeSetParams", Graphs::cuGraphBatchMemOpNodeSetParams),
    (
        "cuGraphExecExternalSemaphoresSignalNodeSetParams",
        Graphs::cuGraphExternalSemaphoresSignalNodeSetParams,
    ),
    (
        "cuGraphExecExternalSemaphoresWaitNodeSetParams",
        Graphs::cuGraphExternalSemaphoresWaitNodeSetParams,
    ),
];

functions! {
    /// That part of NVIDIA's driver.
    Graphs {
        cuGraphClone(clone: *mut Handle, graph: Handle);
        cuGraphNodeFindInClone(found: *mut Handle, node: Handle, clone: Handle);
        cuGraphGetNodes(graph: Handle, nodes: *mut Handle, count: *mut usize);
        cuGraphDestroyNode(node: Handle);
        cuGraphAddDependencies(graph: Handle, from: *const Handle, to: *const Handle, count: usize);
        cuGraphNodeGetType(node: Handle, kind: *mut u32);
        cuGraphNodeGetDependencies_v2(
            node: Handle, nodes: *mut Handle, edges: *mut Edge, count: *mut usize
        );
        cuGraphChildGraphNodeGetGraph(node: Handle, graph: *mut Handle);
        cuGraphMemAllocNodeGetParams(node: Handle, allocation: *mut AllocationNode);
        cuGraphKernelNodeGetParams_v2(node: Handle, launch: *mut KernelNode);
        cuGraphKernelNodeGetAttribute(node: Handle, attribute: u32, value: *mut [u32; 16]);

        cuGraphNodeSetParams(node: Handle, parameters: usize);
        cuGraphKernelNodeSetParams(node: Handle, parameters: usize);
        cuGraphKernelNodeSetParams_v2(node: Handle, parameters: usize);
        cuGraphMemcpyNodeSetParams(node: Handle, parameters: usize);
        cuGraphMemsetNodeSetParams(node: Handle, parameters: usize);
        cuGraphHostNodeSetParams(node: Handle, parameters: usize);
        cuGraphEventRecordNodeSetEvent(node: Handle, event: usize);
        cuGraphEventWaitNodeSetEvent(node: Handle, event: usize);
        cuGraphBatchMemOpNodeSetParams(node: Handle, parameters: usize);
        cuGraphExternalSemaphoresSignalNodeSetParams(node: Handle, parameters: usize);
        cuGraphExternalSemaphoresWaitNodeSetParams(node: Handle, parameters: usize);
    }
}

/// The functions, or why the driver cannot be loaded.
pub fn graphs() -> Result<&'static Graphs, &'static str> {
    static TABLE: OnceLock<Result<Graphs, String>> = OnceLock::new();
    // SAFETY: that is the driver's name.
    TABLE.get_or_init(|| unsafe { Graphs::load(FILE.as_ref()) }).as_ref().map_err(|it| &**it)
}

impl Graphs {
    fn describe(&self, code: u32) -> Option<String> {
        driver().ok()?.describe(code)
    }

    /// A graph's nodes, each after those that it depends on.
    ///
    /// The order follows from that of the sinks and of each node's dependencies. An update pairs
    /// the nodes of two graphs by the same, and so pairs those with the same position here.
    ///
    /// # Safety
    ///
    /// The graph is alive, and no other thread uses it.
    pub unsafe fn nodes_in_order(&self, graph: Handle) -> Result<Vec<Handle>> {
        // SAFETY: the caller promises the graph, and the list has the room that is stated.
        unsafe {
            let mut count = ask(|out| self.cuGraphGetNodes(graph, ptr::null_mut(), out))?;
            let mut nodes = vec![Handle(0); count];
            if count > 0 {
                self.cuGraphGetNodes(graph, nodes.as_mut_ptr(), &mut count)?;
            }
            let earlier = |&node: &Handle| Ok((node, self.dependencies(node)?.0));
            Ok(in_order(&nodes, nodes.iter().map(earlier).collect::<Result<_>>()?))
        }
    }

    /// The nodes that a node depends on, and the edge from each.
    ///
    /// # Safety
    ///
    /// The node is alive.
    pub unsafe fn dependencies(&self, node: Handle) -> Result<(Vec<Handle>, Vec<Edge>)> {
        // SAFETY: the caller promises the node, and the lists have the room that is stated.
        let list = |nodes, edges, count| unsafe {
            self.cuGraphNodeGetDependencies_v2(node, nodes, edges, count)
        };
        let mut count = ask(|out| list(ptr::null_mut(), ptr::null_mut(), out))?;
        let mut nodes = vec![Handle(0); count];
        let mut edges = vec![0; count];
        if count > 0 {
            list(nodes.as_mut_ptr(), edges.as_mut_ptr(), &raw mut count)?;
        }
        Ok((nodes, edges))
    }

    /// A kernel node's attributes that affect its result.
    ///
    /// # Safety
    ///
    /// The node is alive.
    pub unsafe fn attributes(&self, node: Handle) -> [LaunchAttribute; 2] {
        [LaunchAttribute::COOPERATIVE, LaunchAttribute::CLUSTER].map(|id| {
            let mut attribute = LaunchAttribute::new(id, &[]);
            // SAFETY: the caller promises the node. A GPU that lacks the attribute leaves zeros.
            let _ = unsafe { self.cuGraphKernelNodeGetAttribute(node, id, &mut attribute.value) };
            attribute
        })
    }

    /// The addresses of an allocation node's memory.
    ///
    /// # Safety
    ///
    /// The node is alive.
    pub unsafe fn allocation(&self, node: Handle) -> Result<Range<u64>> {
        // SAFETY: the caller promises the node.
        let found = ask(|out| unsafe { self.cuGraphMemAllocNodeGetParams(node, out) })?;
        Ok(found.address..found.address + found.bytes)
    }
}

/// Walks back from each sink. It uses no recursion, since a graph may be a very long chain.
fn in_order(nodes: &[Handle], mut dependencies: HashMap<Handle, Vec<Handle>>) -> Vec<Handle> {
    let inner: HashSet<Handle> = dependencies.values().flatten().copied().collect();
    let sinks = nodes.iter().rev().filter(|node| !inner.contains(node));
    let mut pending = Vec::from_iter(sinks.map(|&node| (node, false)));
    let mut order = Vec::with_capacity(nodes.len());
    while let Some((node, is_ready)) = pending.pop() {
        if is_ready {
            order.push(node);
        } else if let Some(earlier) = dependencies.remove(&node) {
            pending.push((node, true));
            pending.extend(earlier.into_iter().rev().map(|node| (node, false)));
        }
    }
    order
}

#[cfg(test)]
mod tests {
    use super::*;

    fn order(graph: &[(usize, &[usize])]) -> Vec<usize> {
        let handles = |numbers: &[usize]| Vec::from_iter(numbers.iter().copied().map(Handle));
        let nodes = Vec::from_iter(graph.iter().map(|it| Handle(it.0)));
        let dependencies = graph.iter().map(|(node, earlier)| (Handle(*node), handles(earlier)));
        in_order(&nodes, dependencies.collect()).into_iter().map(|node| node.0).collect()
    }

    #[test]
    fn the_order_follows_the_edges_and_not_the_creation_of_inner_nodes() {
        let diamond: [(usize, &[usize]); 4] = [(1, &[]), (2, &[1]), (3, &[1]), (4, &[3, 2, 1])];
        assert_eq!(order(&diamond), [1, 3, 2, 4]);
        assert_eq!(order(&[diamond[3], diamond[2], diamond[0], diamond[1]]), [1, 3, 2, 4]);
        assert_eq!(order(&[(1, &[3]), (2, &[]), (3, &[])]), [3, 1, 2]);
    }

    #[test]
    fn structures_have_the_sizes_of_the_header() {
        assert_eq!([size_of::<AnyNode>(), size_of::<AllocationNode>()], [256, 120]);
    }
}
