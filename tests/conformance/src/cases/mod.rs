//! The cases, by topic.

mod bad_input;
mod batches;
mod commands;
mod cuda;
#[cfg(windows)]
mod d3d12;
mod devices;
mod failures;
mod files;
mod futures;
mod graphs;
mod hlsl;
mod hooks;
mod images;
mod kernels;
mod leaks;
mod lifetimes;
mod loss;
mod mapping;
mod memory;
mod names;
mod native;
mod profiles;
mod queues;
mod recorded;
mod semaphores;
mod sharing;
mod timestamps;
mod transfers;
mod views;
mod wgpu;

use crate::case::Case;

pub fn all() -> Vec<Case> {
    [
        bad_input::CASES,
        batches::CASES,
        commands::CASES,
        cuda::CASES,
        #[cfg(windows)]
        d3d12::CASES,
        devices::CASES,
        failures::CASES,
        files::CASES,
        futures::CASES,
        graphs::CASES,
        hlsl::CASES,
        hooks::CASES,
        images::CASES,
        kernels::CASES,
        leaks::CASES,
        lifetimes::CASES,
        loss::CASES,
        mapping::CASES,
        memory::CASES,
        names::CASES,
        native::CASES,
        profiles::CASES,
        queues::CASES,
        recorded::CASES,
        semaphores::CASES,
        sharing::CASES,
        timestamps::CASES,
        transfers::CASES,
        views::CASES,
        wgpu::CASES,
        wgpu::recorded::CASES,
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
        Buffer, Code, Features, Grid, KernelFormat, LaneKind, Memory, ProfileOptions, Queue,
        Semaphore,
    };

    pub(crate) use crate::case::cases;
    pub use crate::checks::{Gate, assert_fails, assert_same, cause, noise};
    pub use crate::kernels::{APPEND, COUNT, Glsl, MIX, build, builder, mix_by_address, mixed};
    pub use crate::test::Test;
}
