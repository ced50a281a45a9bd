//! The recording format: record types, writing, reading and clock mapping.
//!
//! This crate is internal to gpulap. The format is promised to users, and `docs/formats.md`
//! specifies it; this API is not.

#![forbid(unsafe_code)]

pub mod clock;
pub mod control;
pub mod excerpt;
pub mod frame;
pub mod host;
pub mod metrics;
pub mod options;
pub mod period;
pub mod rank;
pub mod read;
pub mod record;
pub mod resources;
pub mod sampler;
pub mod secrets;
pub mod settings;
mod text;
pub mod write;
