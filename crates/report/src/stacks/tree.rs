//! The stacks of all streams as one tree, in which equal stacks are one node.

use std::iter;
use std::sync::Arc;

use foldhash::HashMap;
use gpulap_trace::read::{Recording, StackId};

use super::origin::{is_from_torch_compile, is_launch_stub, package, parts};
use super::{Frame, Site, SiteId, Stack};
use crate::output::text::shorten;

/// A short path has at most this many parts.
const MAX_SHORT_PARTS: usize = 4;

/// A file that is named after a hash is shortened to this.
const HASHED_NAME_WIDTH: usize = 16;

/// A stack of a [`CallTree`]. It is greater than the stack that called it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct NodeId(u32);

#[derive(Clone, Copy)]
struct Node {
    caller: Option<NodeId>,
    frame: u32,
    site: Option<SiteId>,
}

#[derive(Default)]
pub(crate) struct CallTree {
    frames: Vec<Arc<Frame>>,
    nodes: Vec<Node>,
    /// For each of the recording's stacks.
    node_of: Vec<Option<NodeId>>,
}

impl CallTree {
    pub(crate) fn of(recording: &Recording) -> Self {
        let (frames, expansions) = distinct_frames(recording);
        let mut tree = Self { frames, ..Self::default() };
        let mut known = HashMap::default();
        for entry in &recording.stacks.entries {
            let mut node = tree.node(entry.caller);
            for &frame in &expansions[entry.frame] {
                node = Some(*known.entry((node, frame)).or_insert_with(|| tree.add(node, frame)));
            }
            tree.node_of.push(node);
        }
        tree
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.nodes.is_empty()
    }

    #[inline]
    pub(crate) fn node(&self, stack: Option<StackId>) -> Option<NodeId> {
        self.node_of[stack?.position()]
    }

    #[inline]
    pub(crate) fn site_id(&self, node: Option<NodeId>) -> Option<SiteId> {
        self.at(node?).site
    }

    pub(crate) fn site(&self, site: Option<SiteId>) -> Option<Site> {
        let frame = |number: u32| Arc::clone(&self.frames[number as usize]);
        site.map(|SiteId { caller, via }| Site { caller: frame(caller), via: via.map(frame) })
    }

    /// The stack and each outer part of it, innermost first, with their innermost frames.
    pub(crate) fn path(&self, node: Option<NodeId>) -> impl Iterator<Item = (NodeId, &Arc<Frame>)> {
        let nodes = iter::successors(node, |&node| self.at(node).caller);
        nodes.map(|node| (node, &self.frames[self.at(node).frame as usize]))
    }

    pub(crate) fn stack(&self, node: Option<NodeId>) -> Stack {
        let mut frames = Vec::from_iter(self.path(node).map(|(_, frame)| Arc::clone(frame)));
        frames.reverse();
        Stack { frames, site: self.site(self.site_id(node)) }
    }

    fn at(&self, node: NodeId) -> &Node {
        &self.nodes[node.0 as usize]
    }

    fn add(&mut self, caller: Option<NodeId>, frame: u32) -> NodeId {
        let is_stub = |frame: u32| is_launch_stub(&self.frames[frame as usize].location.function);
        let site = match caller.map(|caller| self.at(caller)) {
            // The stub's caller has the kernel's name and line, so the launch is further out.
            Some(outer) if is_stub(frame) && !is_stub(outer.frame) => self.site_id(outer.caller),
            Some(outer) if is_stub(frame) => outer.site,
            _ => SiteId::after(self.site_id(caller), &self.frames[frame as usize], &self.frames),
        };
        self.nodes.push(Node { caller, frame, site });
        NodeId(self.nodes.len() as u32 - 1)
    }
}

/// The frames, each once, and the numbers of those that each recorded frame stands for.
fn distinct_frames(recording: &Recording) -> (Vec<Arc<Frame>>, Vec<Vec<u32>>) {
    let mut frames: Vec<Frame> = Vec::new();
    let mut numbers = HashMap::default();
    let mut number = |mut frame: Frame| {
        *numbers.entry(frame.location.clone()).or_insert_with(|| {
            frame.number = frames.len();
            frames.push(frame);
            frames.len() as u32 - 1
        })
    };
    let recorded = recording.stacks.frames.iter().zip(gpulap_symbols::symbols(recording));
    let expansions = recorded
        .map(|(entry, symbols)| {
            Frame::all_of(entry, symbols).into_iter().map(&mut number).collect()
        })
        .collect();
    shorten_files(&mut frames);
    (frames.into_iter().map(Arc::new).collect(), expansions)
}

/// Gives each file its base name, after as many folders as tell it from the others. A package's
/// file also gets the package's name, as in `vllm/…/linear.py`.
fn shorten_files(frames: &mut [Frame]) {
    fn endings(path: &str) -> impl Iterator<Item = &str> {
        let starts = path.rmatch_indices(['/', '\\']).map(|(at, _)| at + 1).chain([0]);
        starts.take(MAX_SHORT_PARTS).map(|start| &path[start..])
    }
    let mut paths = Vec::from_iter(frames.iter().filter_map(|it| it.location.file.as_deref()));
    paths.sort_unstable();
    paths.dedup();
    let mut sharers: HashMap<_, usize> = HashMap::default();
    for &path in &paths {
        endings(path).for_each(|ending| *sharers.entry((package(path), ending)).or_default() += 1);
    }
    let short = |path: &str| {
        let package = package(path);
        let ending = endings(path).find(|&it| sharers[&(package, it)] == 1).unwrap_or(path);
        let folder = parts(&path[..path.len() - ending.len()]).nth_back(1);
        match package {
            _ if is_from_torch_compile(path) => {
                format!("torch.compile/{}", shorten(ending, HASHED_NAME_WIDTH))
            }
            Some(package) if folder == Some(package) => format!("{package}/{ending}"),
            Some(package) if !ending.contains(package) => format!("{package}/…/{ending}"),
            _ => ending.to_owned(),
        }
    };
    let short: HashMap<_, _> = paths.iter().map(|&path| (path.to_owned(), short(path))).collect();
    for frame in frames {
        let file = frame.location.file.as_ref();
        frame.short_file = file.map(|file| short[file].clone()).unwrap_or_default();
    }
}
