//! Statistics of measured times.
//!
//! This crate is internal to gpulap and has no stable API.

#![forbid(unsafe_code)]

mod distribution;

pub use distribution::{Distribution, Spread};
