//! Runs one launch of a graph as several smaller graphs, so that each wanted node runs alone.
//!
//! A piece is a run of consecutive nodes, with the edges among them. Pieces run one after another
//! on the program's stream, which keeps every other edge. The program's own call launches the last.

use std::sync::Arc;

use foldhash::HashSet;
use gpulap_cuda::ask;
use gpulap_cuda::driver::{Driver, Handle};
use gpulap_cuda::graph::{Graphs, graphs};
use gpulap_probe_common::capture::Refusal;

use super::executable::{Executable, Node, OwnedGraph};
use super::{Capturer, Chosen, ChosenNodes};
use crate::capture::memory::Memory;
use crate::capture::snapshot::Snapshot;
use crate::relaxed::Relaxed;

struct Piece {
    driver: &'static Driver,
    executable: Handle,
    _graph: OwnedGraph,
}

impl Piece {
    /// # Safety
    ///
    /// The nodes have twins in one graph.
    unsafe fn new(
        driver: &'static Driver,
        graphs: &Graphs,
        nodes: &[(usize, &Node)],
    ) -> Result<Self, Refusal> {
        let twins = Vec::from_iter(nodes.iter().filter_map(|(_, node)| node.twin.as_ref()));
        let (whole, _) = twins.first().ok_or("its graph could not be copied")?;
        // SAFETY: the graphs are ours.
        let build = || unsafe {
            let graph = OwnedGraph::clone_of(graphs, whole.0)?;
            let find = |(_, twin): &&(_, Handle)| {
                ask(|out| graphs.cuGraphNodeFindInClone(out, *twin, graph.0))
            };
            let kept: HashSet<Handle> = twins.iter().map(find).collect::<Result<_, _>>()?;
            let mut others =
                graphs.nodes_in_order(graph.0)?.into_iter().filter(|it| !kept.contains(it));
            others.try_for_each(|node| graphs.cuGraphDestroyNode(node))?;
            let executable = ask(|out| driver.cuGraphInstantiateWithFlags(out, graph.0, 0))?;
            Ok::<_, gpulap_cuda::Error>(Self { driver, executable, _graph: graph })
        };
        build().map_err(|error| format!("its graph could not be split ({error})"))
    }
}

impl Drop for Piece {
    fn drop(&mut self) {
        // SAFETY: it is ours, and the driver lets a launch that is under way finish.
        let _ = unsafe { self.driver.cuGraphExecDestroy(self.executable) };
    }
}

/// Launches all but the last piece, and returns what to do when the program's call has returned.
/// After an error, nothing has been launched or changed.
///
/// # Safety
///
/// `argument` is that of a launch of `graph` on this stream, which has been entered.
pub unsafe fn launch(
    capturer: &Capturer,
    graph: &Executable,
    chosen: &ChosenNodes,
    argument: *mut Handle,
    stream: Handle,
) -> Result<impl FnOnce(bool) + use<>, Refusal> {
    let driver = capturer.probe.driver;
    let graphs = graphs()?;
    let _relaxed = Relaxed::enter()?;
    let wanted_at = |position: usize| chosen.iter().find(|it| it.0 == position).map(|it| &it.1);
    let nodes = Vec::from_iter(graph.nodes.iter().enumerate().filter(|(_, node)| node.is_enabled));
    // A piece ends at a disabled node too, or the edges through that node would be lost.
    let belong_together = |&(position, node): &(usize, &Node),
                           &(next_position, next): &(usize, &Node)| {
        let graphs = node.twin.as_ref().zip(next.twin.as_ref());
        next_position == position + 1
            && wanted_at(position).or(wanted_at(next_position)).is_none()
            && graphs.is_some_and(|(one, other)| Arc::ptr_eq(&one.0, &other.0))
    };
    let mut pieces = Vec::new();
    for run in nodes.chunk_by(belong_together) {
        // SAFETY: that is what a run is.
        pieces.push((run[0], unsafe { Piece::new(driver, graphs, run) }?));
    }

    let mut snapshot = None;
    for (number, &((position, node), ref piece)) in pieces.iter().enumerate() {
        snapshot = wanted_at(position).and_then(|chosen| {
            begin(capturer, chosen, node, stream).map_err(|refusal| chosen.refuse(&refusal)).ok()
        });
        // SAFETY: the caller promises the stream and the argument. The piece outlives the call.
        unsafe {
            if number + 1 == pieces.len() {
                *argument = piece.executable;
                break;
            }
            if driver.cuGraphLaunch(piece.executable, stream).is_err() {
                // The program's call must fail too, or it would take half a launch for a whole one.
                *argument = Handle(0);
                break;
            }
        }
        snapshot.take().into_iter().for_each(|snapshot| snapshot.end_on(stream, true));
    }
    let pieces = Vec::from_iter(pieces.into_iter().map(|(_, piece)| piece));
    Ok(move |was_launched| {
        match snapshot {
            Some(snapshot) => snapshot.end_on(stream, was_launched),
            // The executable's next launch may be on another stream.
            None => drop(Memory::after(stream)),
        }
        drop(pieces);
    })
}

fn begin(
    capturer: &Capturer,
    chosen: &Chosen,
    node: &Node,
    stream: Handle,
) -> Result<Snapshot, Refusal> {
    let memory = Memory::after(stream)?;
    node.subject(capturer, chosen)?.save(&memory)
}
