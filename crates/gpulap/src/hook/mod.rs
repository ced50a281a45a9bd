//! Callbacks that see every dispatch.

mod expand;

use std::fmt;
use std::sync::{Arc, Weak};
use std::time::Duration;

pub(crate) use expand::{Hooked, Hooks};

use crate::profile::Observers;
use crate::{Buffer, Commands, DeviceId, Kernel, QueueId, Result};

/// Sees each dispatch that is submitted to a device. [`Device::add_hook`](crate::Device::add_hook)
/// installs one.
///
/// It does not see the runtime's built-in kernels, nor the dispatches that hooks add. While a device
/// has a hook, its dispatches are timed, and command buffers are recorded anew at each execution.
///
/// ```
/// use std::sync::{Arc, Mutex};
/// use std::time::Duration;
///
/// use gpulap::{Dispatch, Hook};
///
/// #[derive(Default)]
/// struct Names(Mutex<Vec<String>>);
///
/// impl Hook for Names {
///     fn completed(&self, dispatch: &Dispatch, _: Option<Duration>) {
///         self.0.lock().unwrap().push(dispatch.kernel.name().into());
///     }
/// }
///
/// # let device = gpulap::Device::open("default")?;
/// # let queue = device.queue();
/// # let idle = gpulap::Code::wgsl("@compute @workgroup_size(1) fn idle() {}");
/// # let kernel = device.kernel(idle).build()?;
/// let names = Arc::new(Names::default());
/// let _guard = device.add_hook(Arc::clone(&names))?;
/// queue.dispatch(&kernel, 1, &[], &()).wait()?;
/// assert_eq!(*names.0.lock().unwrap(), ["idle"]);
/// # Ok::<(), gpulap::Error>(())
/// ```
pub trait Hook: Send + Sync + 'static {
    /// Records what goes before a dispatch, on the thread that submits it.
    ///
    /// An error refuses the whole submission.
    fn before(&self, dispatch: &Dispatch, commands: &mut Commands) -> Result<()> {
        let _ = (dispatch, commands);
        Ok(())
    }

    /// Records what goes after it.
    fn after(&self, dispatch: &Dispatch, commands: &mut Commands) -> Result<()> {
        let _ = (dispatch, commands);
        Ok(())
    }

    /// Is told how long a dispatch took, before its operation counts as ended.
    ///
    /// There is no time if the grid was empty, the device cannot time it or has been lost, or a
    /// running profile has passed it over. This runs on any thread, and must not wait for the device.
    fn completed(&self, dispatch: &Dispatch, time: Option<Duration>) {
        let _ = (dispatch, time);
    }

    /// Is told that a queue has been dropped, and that its last operation has ended.
    fn queue_destroyed(&self, queue: QueueId) {
        let _ = queue;
    }
}

impl<H: Hook + ?Sized> Hook for Arc<H> {
    fn before(&self, dispatch: &Dispatch, commands: &mut Commands) -> Result<()> {
        H::before(self, dispatch, commands)
    }

    fn after(&self, dispatch: &Dispatch, commands: &mut Commands) -> Result<()> {
        H::after(self, dispatch, commands)
    }

    fn completed(&self, dispatch: &Dispatch, time: Option<Duration>) {
        H::completed(self, dispatch, time);
    }

    fn queue_destroyed(&self, queue: QueueId) {
        H::queue_destroyed(self, queue);
    }
}

/// One execution of a kernel, as a [`Hook`] sees it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Dispatch {
    /// The device that runs it.
    pub device: DeviceId,
    /// The queue that it was submitted to.
    pub queue: QueueId,
    /// The lane that runs it.
    pub lane: usize,
    /// How many dispatches were submitted to that queue before it.
    pub index: u64,
    /// What it runs.
    pub kernel: Kernel,
    /// Its workgroups, unless it is indirect.
    pub grid: Option<[u32; 3]>,
    /// Its buffers, one for each of the kernel's parameters.
    pub arguments: Vec<Buffer>,
    /// Its constants.
    pub constants: Vec<u8>,
}

/// Keeps a hook installed, until it is dropped. Work that was submitted by then still reaches it.
#[must_use = "dropping this removes the hook"]
pub struct HookGuard {
    pub(crate) observers: Weak<Observers>,
    pub(crate) id: u64,
}

impl Drop for HookGuard {
    fn drop(&mut self) {
        if let Some(observers) = self.observers.upgrade() {
            observers.remove_hook(self.id);
        }
    }
}

impl fmt::Debug for HookGuard {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("HookGuard").finish_non_exhaustive()
    }
}
