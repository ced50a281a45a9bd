//! What every probe needs inside somebody else's program.
//!
//! This crate is internal to gpulap and has no stable API.

mod collector;
mod process;
mod session;
pub mod settings;
mod worker;

pub use collector::{Collector, Source};
pub use process::{copy_readable, loaded_files};
pub use session::{Session, guard};
