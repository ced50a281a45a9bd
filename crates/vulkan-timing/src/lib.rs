//! Times Vulkan commands: clock cells, queries and calibration.
//!
//! A [`Timer`] serves one device. While a command buffer is recorded, a [`LogBuilder`] assigns each
//! command a location for its times, and notes that in a [`CommandLog`]. A location is a pair of
//! timestamp queries, or a *slot* of device memory in which an instrumented kernel stores its own
//! clock readings.
//!
//! A *resolve pass* later reduces each slot to a start and an end in fresh host memory, and clears
//! it. If the command buffer may run again, a [`Submission`] puts that pass in the program's own
//! batch, because that batch's semaphores may let another queue run it at once. The slots of a
//! one-time command buffer can wait. Where the device has a spare queue, the collector resolves many
//! of them together there, and the program's queue gets only a *stamp*: a timestamp whose arrival
//! shows that the submission has ended.
//!
//! [`Timer::collect`] writes the times to the recording. A caller that knows when its work has
//! ended uses [`Timer::complete`] instead. The program's threads never wait for the device here,
//! except when a timer starts or stops.
//!
//! This crate is internal to gpulap and has no stable API.

mod buffer;
mod calibrate;
mod capabilities;
mod cells;
mod code;
mod collect;
mod commands;
mod detached;
mod gpu;
mod in_flight;
mod kernels;
mod log;
mod memory;
mod overlap;
mod pool;
mod prefetch;
mod push;
mod queries;
mod queue;
mod readback;
mod run;
mod signal;
mod spare_queue;
mod stamp;
mod statistics;
mod submit;
mod timer;
mod write;

pub use buffer::{BufferInfo, RawBuffer};
pub use capabilities::{Capabilities, Enabled};
pub use code::{Fallback, Instrumented, KernelCode, KernelFacts};
pub use detached::Detached;
pub use gpu::AdoptObject;
pub use kernels::compute_pipeline;
pub use log::{BATCH_LABEL, CommandLog, Grid, LogBuilder, TimedKernel};
pub use push::{HandleTarget, PushRanges};
pub use queue::TimedQueue;
pub use signal::Signal;
pub use statistics::statistics;
pub use submit::{Insertion, Submission};
pub use timer::{Timer, TimerInfo};
