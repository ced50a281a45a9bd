//! Installs and finds the third-party programs that tests, benchmarks and `cargo xtask` use.

#![forbid(unsafe_code)]

pub mod cache;
pub mod cuda;
pub mod lavapipe;
pub mod model;
pub mod peers;
pub mod system;
