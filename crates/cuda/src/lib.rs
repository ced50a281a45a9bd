//! NVIDIA's libraries, loaded at run time: the driver, NVRTC, NVTX and CUPTI.
//!
//! The declarations are our own. cudarc's are fixed to one release of CUDA, find a library only by
//! its name and panic on a missing symbol. None of that is acceptable inside someone else's
//! program.
//!
//! This crate is internal to gpulap and has no stable API.

#[macro_use]
mod library;

pub mod contexts;
pub mod cubin;
pub mod cupti;
pub mod driver;
pub mod eviction;
pub mod graph;
pub mod inspect;
pub mod nvrtc;
pub mod nvtx;
pub mod search;

pub use library::{Error, Pointer, Result, ask, text};
