//! Writes a recording. The probes, the Vulkan timer and the runtime's profiler all use this crate.
//!
//! A [`Producer`] owns one stream. It numbers devices, queues and kernels, decides which dispatches
//! to time, and builds submissions. A [`Session`] is the producer that `gpulap record` asks for
//! through the environment. It adds the threads that collect and write, and handles exit and fork.
//!
//! This crate is internal to gpulap and has no stable API.

#![deny(unsafe_code)]

mod collector;
mod kernels;
mod pause;
mod producer;
#[expect(unsafe_code, reason = "a forked child must find its session without a lock")]
mod session;
mod stacks;
mod submission;
mod worker;
mod writer;

pub use collector::{Collector, Source};
pub use kernels::{KernelEntry, KernelTable};
pub use producer::{CLOCK_SAMPLE_PERIOD_NS, Producer};
pub use session::{Session, guard};
pub use stacks::{STACK_NUMBER_BITS, StackBuilder};
pub use submission::{StreamedCommand, SubmissionWriter};
pub use worker::Worker;
pub use writer::Writer;
