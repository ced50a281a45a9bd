//! Statistics of measured times.
//!
//! This crate is internal to gpulap and has no stable API.

#![forbid(unsafe_code)]

mod block_means;
pub mod compare;
mod distribution;
mod median;

mod runs;

pub use block_means::{BlockMeans, SumNoise};
pub use distribution::{Distribution, Spread};
pub use median::{Estimate, Sorted, drift};
pub use runs::ratio_between_runs;
