//! Timeline semaphores. They live on the host, which is how they work across devices and drivers,
//! and carry the cause of a failure.

mod defer;
mod future;
mod semaphore;
mod timeline;
mod wait;

pub(crate) use defer::DeferScope;
pub use future::Reached;
pub use semaphore::{Semaphore, Timepoint};
pub(crate) use timeline::{DeviceProgress, DeviceSignal, Status, Timeline};
pub use wait::{wait_all, wait_any};
