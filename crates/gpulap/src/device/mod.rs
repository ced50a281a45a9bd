//! Finding and opening devices.

mod group;
mod handle;
mod list;

pub use group::{DeviceGroup, Link, Route};
pub use handle::{Device, DeviceId, DeviceStatistics};
pub use list::{Driver, drivers};
