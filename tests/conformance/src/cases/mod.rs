//! The cases, by topic.

mod devices;
mod failures;
mod files;
mod futures;
mod graphs;
mod leaks;
mod lifetimes;
mod mapping;
mod memory;
mod queues;
mod semaphores;
mod transfers;

use crate::case::Case;

pub fn all() -> Vec<Case> {
    [
        devices::CASES,
        failures::CASES,
        files::CASES,
        futures::CASES,
        graphs::CASES,
        leaks::CASES,
        lifetimes::CASES,
        mapping::CASES,
        memory::CASES,
        queues::CASES,
        semaphores::CASES,
        transfers::CASES,
    ]
    .concat()
}

/// What nearly every case uses.
mod prelude {
    pub use std::sync::{Arc, Mutex};
    pub use std::thread;
    pub use std::time::Duration;

    pub use anyhow::{Context, Result};
    pub use gpulap::ErrorKind::*;
    pub use gpulap::{
        Buffer, Code, Features, Grid, LaneKind, Memory, ProfileOptions, Queue, Semaphore,
    };

    pub(crate) use crate::case::cases;
    pub use crate::checks::{Gate, assert_fails, assert_same, cause, noise};
    pub use crate::kernels::{APPEND, COUNT, Glsl, MIX, build, mix_by_address, mixed};
    pub use crate::test::Test;
}
