//! Reusable commands as a graph, in which the calls between two barriers run concurrently.
//!
//! The graph is built node by node. Another thread of the program could invalidate a stream
//! capture, and patching in a new binding table needs the nodes.

use std::mem::take;
use std::ptr::null_mut;
use std::sync::Arc;

use gpulap_cuda::ask;
use gpulap_cuda::driver::{CopyNode, Driver, FillNode, Handle, KernelNode};
use parking_lot::Mutex;
use smallvec::SmallVec;

use super::commands::{Call, CudaCommands, Launch, pointers};
use super::gpu::Gpu;
use super::kernel::Function;
use crate::Result;
use crate::drivers::{NativeCommands, downcast};

pub(super) struct Graph {
    gpu: Arc<Gpu>,
    /// The source graph. It is kept because its nodes identify those of the executable.
    template: Handle,
    pub executable: Handle,
    launches: Vec<(Handle, Launch)>,
    /// The addresses that the executable was last patched with.
    patched: Mutex<Vec<u64>>,
}

impl Graph {
    pub fn new(gpu: &Arc<Gpu>, commands: &CudaCommands) -> Result<Self> {
        // SAFETY: the output pointer is valid.
        let template =
            gpu.create("create a graph", 0, |driver, out| unsafe { driver.cuGraphCreate(out, 0) })?;
        let (executable, launches, patched) = Default::default();
        let mut graph = Self { gpu: Arc::clone(gpu), template, executable, launches, patched };
        // SAFETY: the context is current, and the calls were valid when they were encoded.
        graph.executable = gpu.call("build a graph", |driver| unsafe {
            graph.add_all(driver, commands)?;
            ask(|out| driver.cuGraphInstantiateWithFlags(out, template, 0))
        })?;
        Ok(graph)
    }

    /// # Safety
    ///
    /// The context is current, and the calls are valid.
    unsafe fn add_all(
        &mut self,
        driver: &Driver,
        commands: &CudaCommands,
    ) -> gpulap_cuda::Result<()> {
        let graph = self.template;
        let context = self.gpu.context;
        let mut stages = Stages::default();
        // SAFETY: the caller promises the calls, and the nodes that they follow are the graph's.
        unsafe {
            let join = |all: &[Handle]| {
                ask(|out| driver.cuGraphAddEmptyNode(out, graph, all.as_ptr(), all.len()))
            };
            for call in &commands.calls {
                match *call {
                    Call::Barrier => stages.barrier(join)?,
                    Call::Fill { target, unit, count, value } => stages.add(|after| {
                        let element_bytes = unit;
                        let width = count;
                        let fill =
                            FillNode { target, pitch: 0, value, element_bytes, width, height: 1 };
                        let count = after.len();
                        let after = after.as_ptr();
                        ask(|out| {
                            driver.cuGraphAddMemsetNode(out, graph, after, count, &fill, context)
                        })
                    })?,
                    Call::Copy { source, target, bytes } => stages.add(|after| {
                        let copy = CopyNode::new(source, target, bytes);
                        let count = after.len();
                        let after = after.as_ptr();
                        ask(|out| {
                            driver.cuGraphAddMemcpyNode(out, graph, after, count, &copy, context)
                        })
                    })?,
                    Call::Launch(launch) => {
                        stages.add(|after| self.add_launch(driver, commands, launch, after))?;
                    }
                    Call::BeginLabel(_) | Call::EndLabel => {}
                }
            }
        }
        Ok(())
    }

    /// Adds a chain of nodes, one for each repeat of a launch, and returns the last.
    ///
    /// # Safety
    ///
    /// As for [`Self::add_all`], and the nodes in `after` belong to this graph.
    unsafe fn add_launch(
        &mut self,
        driver: &Driver,
        commands: &CudaCommands,
        launch: Launch,
        after: &[Handle],
    ) -> gpulap_cuda::Result<Handle> {
        let function = &*commands.functions[launch.function];
        let pointers = pointers(function, &commands.blocks[launch.at..]);
        let parameters = kernel_node(function, launch, &pointers);
        let mut last = [Handle::default()];
        for repeat in 0..launch.repeats {
            let after = if repeat == 0 { after } else { &last };
            // SAFETY: the caller promises the launch and the nodes. The driver copies the block.
            unsafe {
                let count = after.len();
                let after = after.as_ptr();
                let graph = self.template;
                last = [ask(|out| {
                    driver.cuGraphAddKernelNode_v2(out, graph, after, count, &parameters)
                })?];
                for attribute in &function.attributes {
                    driver.cuGraphKernelNodeSetAttribute(
                        last[0],
                        attribute.id,
                        &attribute.value,
                    )?;
                }
            }
            self.launches.push((last[0], launch));
        }
        Ok(last[0])
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        // SAFETY: the graph's launches have ended, because each one kept its commands alive.
        self.gpu.destroy(0, |driver| unsafe {
            if self.executable != Handle::default() {
                driver.cuGraphExecDestroy(self.executable)?;
            }
            driver.cuGraphDestroy(self.template)
        });
    }
}

fn kernel_node(function: &Function, launch: Launch, pointers: &[*const u8]) -> KernelNode {
    KernelNode {
        function: function.raw,
        grid: launch.grid,
        block: function.interface.source.workgroup_size,
        shared_bytes: function.dynamic_shared_bytes,
        parameters: pointers.as_ptr(),
        extra: null_mut(),
        kernel: Handle::default(),
        context: Handle::default(),
    }
}

/// Sets a graph's addresses for a new binding table. Pending launches keep their old ones.
pub(super) struct Patch {
    pub commands: Arc<dyn NativeCommands>,
    /// The placeholder address that the commands were encoded with for the first entry.
    pub table: u64,
    pub entries: Vec<u64>,
}

impl NativeCommands for Patch {}

impl Patch {
    /// Updates the nodes whose addresses differ from those of the last execution.
    ///
    /// # Safety
    ///
    /// The context is current, and no other thread is launching the graph.
    pub unsafe fn apply(&self, driver: &Driver) -> gpulap_cuda::Result<()> {
        let commands = downcast::<CudaCommands>(&*self.commands);
        let Some(graph) = &commands.graph else { return Ok(()) };
        // If this fails halfway, the next patch updates every node.
        let before = take(&mut *graph.patched.lock());
        for &(node, launch) in &graph.launches {
            let function = &*commands.functions[launch.function];
            let source = &function.interface.source;
            let given = &commands.blocks[launch.at..][..source.block_bytes as usize];
            let mut block = SmallVec::<[u8; 256]>::from(given);
            let mut has_changed = false;
            for range in function.buffers.iter().filter(|_| source.bindings.is_empty()) {
                let address = &mut block[range.start as usize..range.end as usize];
                let entry =
                    (bytemuck::pod_read_unaligned::<u64>(address) - self.table) as usize / 8;
                has_changed |= before.get(entry) != Some(&self.entries[entry]);
                address.copy_from_slice(&self.entries[entry].to_le_bytes());
            }
            if has_changed {
                let pointers = pointers(function, &block);
                let parameters = kernel_node(function, launch, &pointers);
                // SAFETY: the node is the graph's, and the runtime has checked the table.
                unsafe {
                    driver.cuGraphExecKernelNodeSetParams_v2(graph.executable, node, &parameters)
                }?;
            }
        }
        graph.patched.lock().clone_from(&self.entries);
        Ok(())
    }
}

/// The dependencies of the next node.
#[derive(Default)]
struct Stages {
    /// A node that completes after all the nodes before the last barrier.
    before: Option<Handle>,
    since: Vec<Handle>,
}

impl Stages {
    fn add<E>(&mut self, node: impl FnOnce(&[Handle]) -> Result<Handle, E>) -> Result<(), E> {
        node(self.before.as_slice()).map(|node| self.since.push(node))
    }

    /// `join` makes one node that depends on several, which avoids a quadratic number of edges.
    fn barrier<E>(&mut self, join: impl FnOnce(&[Handle]) -> Result<Handle, E>) -> Result<(), E> {
        self.before = match self.since[..] {
            [] => self.before,
            [only] => Some(only),
            _ => Some(join(&self.since)?),
        };
        self.since.clear();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_barrier_makes_a_node_follow_others() {
        let mut stages = Stages::default();
        let mut edges = Vec::new();
        for step in "n|nn||n".chars() {
            let node = |after: &[Handle]| {
                edges.push(Vec::from_iter(after.iter().map(|it| it.0)));
                Ok::<_, ()>(Handle(edges.len() - 1))
            };
            if step == 'n' { stages.add(node) } else { stages.barrier(node) }.unwrap();
        }
        assert_eq!(edges, [vec![], vec![0], vec![0], vec![1, 2], vec![3]]);
    }
}
