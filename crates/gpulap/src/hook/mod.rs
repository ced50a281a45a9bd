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
/// A hook does not see the runtime's built-in kernels, nor the dispatches that hooks add. While a
/// device has a hook, its dispatches are timed, and command buffers are recorded again at each
/// execution.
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
    /// Records commands that run before a dispatch. It is called on the submitting thread.
    ///
    /// An error rejects the whole submission.
    fn before(&self, dispatch: &Dispatch, commands: &mut Commands) -> Result<()> {
        let _ = (dispatch, commands);
        Ok(())
    }

    /// Records commands that run after a dispatch.
    fn after(&self, dispatch: &Dispatch, commands: &mut Commands) -> Result<()> {
        let _ = (dispatch, commands);
        Ok(())
    }

    /// Receives a dispatch's time, before its operation counts as ended.
    ///
    /// `time` is `None` if the grid was empty, the device cannot time it or has been lost, or a
    /// running profile skipped it. This runs on any thread, and must not wait for the device.
    fn completed(&self, dispatch: &Dispatch, time: Option<Duration>) {
        let _ = (dispatch, time);
    }

    /// Called when a queue has been dropped and its last operation has ended.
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
    /// The device that runs the dispatch.
    pub device: DeviceId,
    /// The queue that the dispatch was submitted to.
    pub queue: QueueId,
    /// The lane that runs the dispatch.
    pub lane: usize,
    /// The number of earlier dispatches on that queue.
    pub index: u64,
    /// The dispatched kernel.
    pub kernel: Kernel,
    /// The number of workgroups on each axis, or `None` for an indirect dispatch.
    pub grid: Option<[u32; 3]>,
    /// The dispatch's buffers, in the order of the kernel's parameters. Images and samplers are left out.
    pub arguments: Vec<Buffer>,
    /// The dispatch's constants.
    pub constants: Vec<u8>,
}

/// Keeps a hook installed until dropped. The hook still sees work that was submitted before then.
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
