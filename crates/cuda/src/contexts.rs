//! The primary contexts of this process, which the frameworks share.

use crate::driver::{Driver, driver};
use crate::{Error, Result, ask};

/// Whether something in this process has initialized the driver.
pub fn is_initialized() -> bool {
    device_count().is_some()
}

fn device_count() -> Option<u32> {
    let driver = driver().ok()?;
    // SAFETY: the answer is a number.
    ask(|out| unsafe { driver.cuDeviceGetCount(out) }).ok()
}

/// The ordinals of the devices whose primary context is in use.
pub fn active() -> Vec<u32> {
    let Ok(driver) = driver() else { return Vec::new() };
    let is_active = |&ordinal: &u32| {
        // SAFETY: the answers are numbers.
        let state = unsafe {
            ask(|out| driver.cuDeviceGet(out, ordinal)).and_then(|device| {
                ask(|out| driver.cuDevicePrimaryCtxGetState(device, &mut 0, out))
            })
        };
        state.is_ok_and(|is_active| is_active != 0)
    };
    (0..device_count().unwrap_or(0)).filter(is_active).collect()
}

/// Does some work with a device's primary context as the thread's current one.
pub fn within<T>(ordinal: u32, work: impl FnOnce(&Driver) -> Result<T>) -> Result<T> {
    let driver = driver().map_err(|reason| Error {
        function: "cuInit",
        code: None,
        reason: reason.into(),
    })?;
    // SAFETY: the context is retained for as long as it is current.
    unsafe {
        let device = ask(|out| driver.cuDeviceGet(out, ordinal))?;
        let context = ask(|out| driver.cuDevicePrimaryCtxRetain(out, device))?;
        let done = driver.cuCtxPushCurrent_v2(context).and_then(|()| {
            let done = work(driver);
            ask(|out| driver.cuCtxPopCurrent_v2(out)).and(done)
        });
        driver.cuDevicePrimaryCtxRelease_v2(device).and(done)
    }
}

/// Waits for all streams of all active contexts.
pub fn synchronize_all() -> Result<()> {
    // SAFETY: a context is current.
    active()
        .into_iter()
        .try_for_each(|ordinal| within(ordinal, |driver| unsafe { driver.cuCtxSynchronize() }))
}
