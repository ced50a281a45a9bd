//! The drivers in this build.

use std::sync::Arc;

use crate::drivers::{DRIVERS, NativeDevice};
use crate::types::Selector;
use crate::{Capabilities, DeviceKind, DeviceOptions, Result};

/// An API through which devices are opened, such as Vulkan or CUDA.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Driver {
    /// The driver's scheme in a URI, such as `vulkan`.
    pub name: &'static str,
    /// The driver's devices by ordinal, or an error that says why there are none and what to do.
    pub devices: Result<Vec<Capabilities>>,
}

/// Lists every driver with its devices, the preferred driver first.
///
/// ```
/// for driver in gpulap::drivers() {
///     match driver.devices {
///         Ok(devices) => devices.iter().for_each(|it| println!("{}: {}", it.uri, it.name)),
///         Err(reason) => println!("{}: {reason}", driver.name),
///     }
/// }
/// assert!(gpulap::drivers().iter().any(|driver| driver.name == "cuda"));
/// ```
pub fn drivers() -> Vec<Driver> {
    DRIVERS.iter().map(|driver| Driver { name: driver.name(), devices: driver.devices() }).collect()
}

pub(super) fn open(options: &DeviceOptions) -> Result<Arc<dyn NativeDevice>> {
    let names = || DRIVERS.iter().map(|driver| driver.name()).collect::<Vec<_>>().join(", ");
    if let Some(name) = &options.driver {
        let driver = DRIVERS.iter().find(|driver| driver.name() == name);
        let unknown =
            || error!(Unavailable, "there is no driver {name:?}; use one of: {}", names());
        return driver.ok_or_else(unknown)?.open(options);
    }
    let mut candidates: Vec<_> = DRIVERS.iter().filter(|driver| driver.is_default()).collect();
    if candidates.len() > 1 {
        // The sort is stable, so only drivers that have no hardware move to the back.
        candidates.sort_by_cached_key(|driver| {
            let devices = driver.devices().unwrap_or_default();
            devices.iter().all(|device| device.kind == DeviceKind::Software)
        });
    }
    // Each driver numbers its devices differently, so an ordinal refers to the preferred driver.
    if matches!(options.selector, Selector::Ordinal(_)) {
        candidates.truncate(1);
    }
    let mut first_error = None;
    for driver in candidates {
        match driver.open(options) {
            Ok(device) => return Ok(device),
            Err(error) => _ = first_error.get_or_insert(error),
        }
    }
    Err(first_error.unwrap_or_else(|| error!(Unavailable, "this build has no driver")))
}
