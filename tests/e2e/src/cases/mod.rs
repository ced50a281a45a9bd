//! The cases, by topic.

mod bounds;
mod capture_bindings;
mod capture_command;
mod capture_dispatches;
mod capture_images;
mod clocks;
mod command_buffers;
mod concurrency;
mod constants;
mod devices;
mod dispatches;
mod faults;
mod kernels;
mod names;
mod neighbours;
mod newer_vulkan;
mod options;
mod other_vendors;
mod pauses;
mod queues;
mod rankings;
mod ranks;
mod renderdoc;
mod replace;
mod spare_queue;
mod stress;
mod surroundings;
mod views;

use crate::case::Case;

pub fn all() -> Vec<Case> {
    [
        bounds::CASES,
        capture_bindings::CASES,
        capture_command::CASES,
        capture_dispatches::CASES,
        capture_images::CASES,
        clocks::CASES,
        command_buffers::CASES,
        concurrency::CASES,
        constants::CASES,
        devices::CASES,
        dispatches::CASES,
        faults::CASES,
        kernels::CASES,
        names::CASES,
        neighbours::CASES,
        newer_vulkan::CASES,
        options::CASES,
        other_vendors::CASES,
        pauses::CASES,
        rankings::CASES,
        queues::CASES,
        ranks::CASES,
        renderdoc::CASES,
        replace::CASES,
        spare_queue::CASES,
        stress::CASES,
        surroundings::CASES,
        views::CASES,
    ]
    .concat()
}

/// What nearly every case uses.
mod prelude {
    pub use anyhow::{Context, Result, ensure};
    pub use gpulap_harness::{is_about, missing};
    pub use gpulap_mock_driver::{Config, GROUP_NS, ITEM_NS};
    pub use gpulap_support::{Batch, Gpu, Need, Setup, Spirv, Usage, vk};
    pub use serde_json::json;

    pub(crate) use crate::case::cases;
    pub use crate::case::{BOTH_CLOCKS, EVERY_TIMING, Test};
    pub use crate::outcome::{Outcome, columns};
    pub use crate::scenario::{Scenario, open, open_needing, open_with};
    pub use crate::tally::{Tally, count_to_three};
}
