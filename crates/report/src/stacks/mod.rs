//! Call stacks as reports show them: named, merged over all processes, and weighted by GPU time.
//! `docs/stacks.md` specifies them.

mod frame;
mod ledger;
mod names;
mod origin;
mod profile;
mod site;
mod tree;

pub(crate) use frame::Frame;
pub use frame::Stack;
pub(crate) use ledger::{Amount, Entry, Ledger};
pub use names::{NamedStack, StackNames};
pub(crate) use profile::{Leaf, Profile};
pub(crate) use site::{Site, SiteId, caller_columns, via_columns};
pub(crate) use tree::{CallTree, NodeId};

/// Stands where a stack would, for work that has none.
pub(crate) const NO_STACK: &str = "(no stack)";
