//! Gates, for a graph that cannot be cloned: one with conditional nodes or allocations.
//!
//! A gate is a kernel of ours that runs alone, just before or after a node that may be wanted. It
//! makes the copies that its slot lists, and in most launches there are none. Gates are added to the
//! program's graph while that is instantiated, and then taken out again where the driver allows it.

use std::ffi::CStr;
use std::num::NonZeroU64;
use std::ptr::{self, null, null_mut};
use std::slice;
use std::sync::atomic::AtomicU64;

use foldhash::HashMap;
use gpulap_cuda::driver::{Driver, Handle, KernelNode};
use gpulap_cuda::graph::graphs;
use gpulap_cuda::{Result, ask};
use parking_lot::Mutex;

use super::executable::{Contents, Level, NodeKernel};
use crate::Probe;
use crate::relaxed::Relaxed;

const PTX: &str = concat!(include_str!("gate.ptx"), "\0");
const SYMBOL: &CStr = c"gpulap_gate";

/// Slots are allocated for this many nodes at a time, and never freed.
const NODES_IN_A_PAGE: usize = 256;

/// `CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP`.
pub const FOR_EVERY_DEVICE: u32 = 3;

/// The slots of the gates before and after a node. Each holds the address of a list, or 0.
pub type Slots = &'static [AtomicU64; 2];

#[derive(Default)]
pub struct Gates(Mutex<State>);

#[derive(Default)]
struct State {
    /// Our kernel, by context.
    functions: HashMap<Handle, Handle>,
    free: Vec<Slots>,
    /// By the id of a node whose gates could not be taken out again.
    lasting: HashMap<NonZeroU64, Slots>,
}

/// The gates that are in a program's graph. Dropping this takes them out.
pub struct Added<'a> {
    gates: &'a Gates,
    /// The id of each node, its slots, and its gates.
    nodes: Vec<(Option<NonZeroU64>, Slots, Vec<Handle>)>,
}

impl Drop for Added<'_> {
    fn drop(&mut self) {
        let Ok(graphs) = graphs() else { return };
        for &(id, slots, ref gates) in &self.nodes {
            // SAFETY: the nodes are ours, and the program's call has not yet returned.
            if gates.iter().any(|&gate| unsafe { graphs.cuGraphDestroyNode(gate) }.is_err()) {
                self.gates.0.lock().lasting.extend(id.map(|id| (id, slots)));
            }
        }
    }
}

/// # Safety
///
/// The function is loaded.
pub unsafe fn is_gate(probe: &Probe, function: Handle) -> bool {
    // SAFETY: the caller promises the function, whose name is a C string.
    unsafe {
        let name = ask(|out| probe.driver.cuFuncGetName(out, function));
        name.is_ok_and(|name| CStr::from_ptr(name) == SYMBOL)
    }
}

impl Gates {
    /// A context is being destroyed, and may take our kernel and our unused slots with it.
    pub fn forget(&self) {
        let mut state = self.0.lock();
        state.functions.clear();
        state.free.clear();
    }

    /// Like [`Self::add_anyway`], unless the graph can be split.
    ///
    /// # Safety
    ///
    /// As for that.
    pub unsafe fn add(
        &self,
        probe: &Probe,
        contents: &mut Contents,
        is_chosen: impl Fn(usize, &NodeKernel) -> bool,
    ) -> Added<'_> {
        let has_clone = contents.nodes.iter().all(|node| node.twin.is_some());
        // SAFETY: the caller promises the same.
        unsafe {
            self.add_anyway(probe, contents, |position, it| !has_clone && is_chosen(position, it))
        }
    }

    /// Puts gates around each kernel that `is_chosen`, given its position. One that cannot have
    /// them is refused if it is ever wanted.
    ///
    /// # Safety
    ///
    /// The contents are those of a graph in a call that has been entered.
    pub unsafe fn add_anyway(
        &self,
        probe: &Probe,
        contents: &mut Contents,
        is_chosen: impl Fn(usize, &NodeKernel) -> bool,
    ) -> Added<'_> {
        let mut added = Added { gates: self, nodes: Vec::new() };
        let (Ok(graphs), Ok(_relaxed)) = (graphs(), Relaxed::enter()) else { return added };
        let mut state = self.0.lock();
        // SAFETY: the caller promises the graph and its nodes.
        let mut add_to = |&Level { graph, ref nodes }: &Level| unsafe {
            // A gate follows all earlier nodes and precedes all later ones, so no branch runs beside it.
            let mut last_gate = None;
            let mut since_gate = Vec::new();
            for &(handle, position) in nodes {
                let node = position.map(|position| (position, &mut contents.nodes[position]));
                let chosen = node.and_then(|(position, node)| {
                    let kernel = node.kernel.as_ref().filter(|it| is_chosen(position, it))?;
                    Some((kernel.context, &mut node.gates))
                });
                let id = probe.node_id(handle);
                match (chosen, id.and_then(|id| state.lasting.get(&id))) {
                    (Some((_, gates)), Some(&slots)) => *gates = Some(slots),
                    (Some((context, gates)), None) => {
                        let function = state.function(probe.driver, context)?;
                        let slots = state.slots(probe.driver)?;
                        let gate = |slot, earlier: &[Handle]| {
                            add_gate(probe.driver, graph, function, slot, earlier)
                        };
                        since_gate.extend(last_gate);
                        let before = gate(&slots[0], &since_gate)?;
                        let (_, _, own) = added.nodes.push_mut((id, slots, vec![before]));
                        graphs.cuGraphAddDependencies(graph, &before, &handle, 1)?;
                        last_gate = Some(*own.push_mut(gate(&slots[1], &[handle])?));
                        since_gate.clear();
                        *gates = Some(slots);
                    }
                    (None, _) => {
                        last_gate.iter().try_for_each(|gate| {
                            graphs.cuGraphAddDependencies(graph, gate, &handle, 1)
                        })?;
                        since_gate.push(handle);
                    }
                }
            }
            Result::<()>::Ok(())
        };
        let _ = contents.levels.iter().try_for_each(&mut add_to);
        drop(state);
        added
    }
}

impl State {
    fn function(&mut self, driver: &Driver, context: Handle) -> Result<Handle> {
        if let Some(&function) = self.functions.get(&context) {
            return Ok(function);
        }
        // SAFETY: the context is that of a node, and the code is terminated and never unloaded.
        let function = unsafe {
            driver.cuCtxPushCurrent_v2(context)?;
            let module =
                ask(|out| driver.cuModuleLoadDataEx(out, PTX.as_ptr(), 0, null(), null_mut()));
            let function = module
                .and_then(|it| ask(|out| driver.cuModuleGetFunction(out, it, SYMBOL.as_ptr())));
            ask(|out| driver.cuCtxPopCurrent_v2(out)).and(function)?
        };
        Ok(*self.functions.entry(context).or_insert(function))
    }

    fn slots(&mut self, driver: &Driver) -> Result<Slots> {
        loop {
            if let Some(slots) = self.free.pop() {
                return Ok(slots);
            }
            let bytes = NODES_IN_A_PAGE * size_of::<[AtomicU64; 2]>();
            // SAFETY: the memory is aligned, is cleared before use, and is never freed.
            let page = unsafe {
                let address = ask(|out| driver.cuMemHostAlloc(out, bytes, FOR_EVERY_DEVICE))?;
                let page = ptr::with_exposed_provenance_mut::<[AtomicU64; 2]>(address as usize);
                page.write_bytes(0, NODES_IN_A_PAGE);
                slice::from_raw_parts(page, NODES_IN_A_PAGE)
            };
            self.free.extend(page);
        }
    }
}

/// # Safety
///
/// The graph and the earlier nodes are alive, and the function is our kernel.
unsafe fn add_gate(
    driver: &Driver,
    graph: Handle,
    function: Handle,
    slot: &'static AtomicU64,
    earlier: &[Handle],
) -> Result<Handle> {
    let parameters = [(&raw const slot).cast::<u8>()];
    let node = KernelNode {
        function,
        grid: [32, 1, 1],
        block: [256, 1, 1],
        parameters: parameters.as_ptr(),
        ..KernelNode::default()
    };
    // SAFETY: the caller promises the handles, and the driver copies the parameter.
    ask(|out| unsafe {
        driver.cuGraphAddKernelNode_v2(out, graph, earlier.as_ptr(), earlier.len(), &node)
    })
}
