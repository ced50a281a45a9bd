//! What every probe needs inside somebody else's program.
//!
//! This crate is internal to gpulap and has no stable API.

pub mod settings;
