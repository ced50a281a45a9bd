//! Where each piece of work came from: the call that launched it, or that recorded its graph's node.

use std::collections::VecDeque;
use std::mem;
use std::num::NonZeroU64;

use foldhash::HashMap;

use crate::labels::Labels;

/// The driver's queues hold a few thousand launches, so the work of older calls has been seen.
const MAX_LAUNCHES: usize = 1 << 17;

/// A node is forgotten if it has not run while this many others were made, or twice as many.
const NODES_IN_A_GENERATION: usize = 1 << 19;

/// The place in the program that made a call.
#[derive(Clone, Default)]
pub struct Origin {
    pub stack: u32,
    pub labels: Labels,
}

/// What a thread of the program tells the collector.
pub enum Note {
    Launch { correlation: u32, at_ns: u64, origin: Origin },
    Returned { correlation: u32, at_ns: u64 },
    NodeCreated { node: NonZeroU64, origin: Origin },
    NodeCloned { node: NonZeroU64, original: NonZeroU64 },
}

pub struct Launch {
    pub at_ns: u64,
    /// How long the call took; 0 if unknown.
    pub call_ns: u64,
    pub origin: Origin,
}

#[derive(Default)]
pub struct Origins {
    /// By correlation.
    launches: HashMap<u32, Launch>,
    /// Oldest first.
    order: VecDeque<u32>,
    nodes: HashMap<NonZeroU64, Origin>,
    /// The generation before. A node that runs is moved out of it.
    old_nodes: HashMap<NonZeroU64, Origin>,
}

impl Origins {
    pub fn add(&mut self, note: Note) {
        match note {
            // One call of the runtime may make several of the driver's, and the first is its start.
            Note::Launch { correlation, .. } if self.launches.contains_key(&correlation) => {}
            Note::Launch { correlation, at_ns, origin } => {
                if self.order.len() == MAX_LAUNCHES {
                    self.order.pop_front().map(|oldest| self.launches.remove(&oldest));
                }
                self.order.push_back(correlation);
                self.launches.insert(correlation, Launch { at_ns, call_ns: 0, origin });
            }
            Note::Returned { correlation, at_ns } => {
                let launch = self.launches.entry(correlation);
                launch.and_modify(|launch| launch.call_ns = at_ns.saturating_sub(launch.at_ns));
            }
            // A clone is also announced as created, by the call that instantiates its graph.
            Note::NodeCreated { node, .. } if self.nodes.contains_key(&node) => {}
            Note::NodeCreated { node, origin } => self.set_node(node, origin),
            Note::NodeCloned { node, original } => {
                let origin = self.nodes.get(&original).or(self.old_nodes.get(&original));
                self.set_node(node, origin.cloned().unwrap_or_default());
            }
        }
    }

    fn set_node(&mut self, node: NonZeroU64, origin: Origin) {
        // Some programs build a graph for each step. Without stacks or labels that costs nothing.
        if origin.stack == 0 && origin.labels.is_empty() {
            self.nodes.remove(&node);
            return;
        }
        if self.nodes.len() == NODES_IN_A_GENERATION {
            self.old_nodes = mem::take(&mut self.nodes);
        }
        self.nodes.insert(node, origin);
    }

    /// Notes that a node has run, so that it is not forgotten.
    pub fn keep(&mut self, node: NonZeroU64) {
        if let Some(origin) =
            self.old_nodes.remove(&node).filter(|_| !self.nodes.contains_key(&node))
        {
            self.set_node(node, origin);
        }
    }

    pub fn launch(&self, correlation: u32) -> Option<&Launch> {
        self.launches.get(&correlation)
    }

    pub fn node(&self, node: NonZeroU64) -> Option<&Origin> {
        self.nodes.get(&node).or_else(|| self.old_nodes.get(&node))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(number: usize) -> NonZeroU64 {
        NonZeroU64::new(number as u64).unwrap()
    }

    fn created(node: usize, stack: u32) -> Note {
        Note::NodeCreated { node: id(node), origin: Origin { stack, ..Origin::default() } }
    }

    #[test]
    fn a_clone_has_the_origin_of_its_original_in_either_order_of_events() {
        let cloned = |node, original| Note::NodeCloned { node: id(node), original: id(original) };
        let mut origins = Origins::default();
        for note in [
            created(1, 7),
            created(2, 9),
            cloned(2, 1),
            cloned(3, 2),
            created(3, 9),
            created(4, 9),
            cloned(4, 99),
        ] {
            origins.add(note);
        }
        let stacks = [1, 2, 3, 4].map(|node| origins.node(id(node)).map(|origin| origin.stack));
        assert_eq!(stacks, [Some(7), Some(7), Some(7), None]);
    }

    #[test]
    fn only_nodes_that_do_not_run_are_forgotten() {
        let mut origins = Origins::default();
        for node in 1..=2 * NODES_IN_A_GENERATION + 1 {
            origins.add(created(node, 7));
            if node % 1000 == 0 {
                origins.keep(id(1));
            }
        }
        assert_eq!([1, 2].map(|node| origins.node(id(node)).is_some()), [true, false]);
    }
}
