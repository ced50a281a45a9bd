//! Timeline semaphores. They live on the host, so they work across devices and drivers.

mod future;
mod semaphore;
mod timeline;
mod turn;
mod wait;

pub use future::Reached;
pub use semaphore::{Semaphore, Timepoint};
pub(crate) use timeline::{DeviceProgress, Promise, Status, Timeline};
pub(crate) use turn::Turn;
pub use wait::{wait_all, wait_any};
