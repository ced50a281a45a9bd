//! What the layer keeps for each command buffer, and how a hook finds it in a few nanoseconds.

use std::cell::UnsafeCell;
use std::mem;
use std::sync::Arc;

use ash::vk;
use foldhash::HashSet;
use gpulap_producer::guard;
use gpulap_vulkan_timing::{CommandLog, LogBuilder, TimedKernel};
use parking_lot::Mutex;

use crate::capture::{Recorded, Runnable};
use crate::device::Device;
use crate::hooks::Next;
use crate::kernel::EditedGrid;
use crate::push_constants::PushConstants;
use crate::registry::Registry;
use crate::shortcuts::Shortcuts;

static COMMAND_BUFFERS: Registry<Box<CommandBuffer>> = Registry::new();

/// Those that are being recorded.
static RECORDING: Shortcuts<CommandBuffer> = Shortcuts::new();

pub struct CommandPool {
    pub family: u32,
    pub protected: bool,
    pub buffers: HashSet<vk::CommandBuffer>,
}

/// The kernel that the next dispatch would run.
#[derive(Clone, Copy)]
pub struct Bound {
    pub kernel: TimedKernel,
    pub constant_bytes: u32,
    pub twins: Option<Twins>,
    /// Under `--replace`, the edit's own grid.
    pub grid: Option<&'static EditedGrid>,
}

impl Bound {
    /// With VK_NV_command_buffer_inheritance, an earlier command buffer may have bound a kernel.
    pub const UNKNOWN: Self =
        Self { kernel: TimedKernel::UNKNOWN, constant_bytes: 0, twins: None, grid: None };

    /// Notes that the kernel exists in both forms.
    pub fn set_twins(&mut self, twins: Twins) {
        self.twins = Some(twins);
        self.kernel.has_plain_twin = true;
    }

    /// The second pipeline that the layer has made for this kernel, if any.
    pub fn own_pipeline(&self) -> Option<vk::Pipeline> {
        let unedited = self.grid.and_then(|grid| grid.kernels.get()).map(|[original, _]| *original);
        match unedited.or(self.twins.map(|twins| twins.clocked))? {
            Runnable::Pipeline(pipeline) => Some(pipeline),
            Runnable::Shader(_) => None,
        }
    }
}

/// A kernel without the clock readings, and with them.
#[derive(Clone, Copy)]
pub struct Twins {
    pub plain: Runnable,
    pub clocked: Runnable,
}

/// Everything that recording changes.
#[derive(Default)]
#[repr(C)]
pub struct State {
    pub bound: Option<Bound>,
    /// Which of its twins is bound, if it has them.
    is_clocked: bool,
    pub constants: PushConstants,
    /// Present between begin and end.
    pub builder: Option<LogBuilder>,
    /// Present from the end until a reset.
    pub log: Option<Arc<CommandLog>>,
}

impl State {
    pub fn reset(&mut self) {
        (self.builder, self.log, self.bound) = (None, None, None);
        self.constants.clear();
    }

    /// Notes a kernel that is being bound. If it has twins, returns the one that is likely to run.
    #[inline]
    pub fn bind(&mut self, bound: Option<&Bound>) -> Option<Runnable> {
        let Some(bound @ Bound { kernel, twins, .. }) = bound else {
            self.bound = None;
            return None;
        };
        // Copying the `Option` instead goes through the stack, and stalls on its own stores.
        self.bound = Some(*bound);
        let Twins { plain, clocked } = (*twins)?;
        self.is_clocked = self.builder.as_ref().is_some_and(|log| log.expects_to_clock(kernel));
        Some(if self.is_clocked { clocked } else { plain })
    }

    /// Returns the twin to bind for the next dispatch, if the other one is bound.
    #[inline]
    pub fn switch_twin(&mut self, is_clocked: bool) -> Option<Runnable> {
        (mem::replace(&mut self.is_clocked, is_clocked) != is_clocked).then_some(())?;
        let Twins { plain, clocked } = self.bound.as_ref()?.twins?;
        Some(if is_clocked { clocked } else { plain })
    }
}

/// What every dispatch uses comes first.
#[repr(C, align(64))]
pub struct CommandBuffer {
    pub device: Arc<Device>,
    state: UnsafeCell<State>,
    pub family: u32,
    pub protected: bool,
    pub secondary: bool,
    pub capture: Box<Mutex<Recorded>>,
}

// SAFETY: `state` is reached only by unsafe methods, whose callers rule out races.
unsafe impl Sync for CommandBuffer {}

impl CommandBuffer {
    pub fn register(
        handle: vk::CommandBuffer,
        device: &Arc<Device>,
        pool: &CommandPool,
        secondary: bool,
    ) {
        // A command buffer whose allocation we missed may have had this handle.
        Self::unregister(handle);
        COMMAND_BUFFERS.insert(handle, Self::new(Arc::clone(device), pool, secondary));
    }

    fn new(device: Arc<Device>, pool: &CommandPool, secondary: bool) -> Box<Self> {
        let CommandPool { family, protected, .. } = *pool;
        let constants = PushConstants::new(device.timer.handle_offset());
        Box::new(Self {
            device,
            family,
            protected,
            secondary,
            capture: Box::default(),
            state: UnsafeCell::new(State { constants, ..State::default() }),
        })
    }

    pub fn unregister(handle: vk::CommandBuffer) {
        RECORDING.remove(handle);
        COMMAND_BUFFERS.remove(handle);
    }

    /// Makes it quick to find, or with `false` gives its shortcut up. The caller is recording it.
    pub fn set_recording(&self, handle: vk::CommandBuffer, is_recording: bool) {
        if is_recording { RECORDING.add(handle, self) } else { RECORDING.remove(handle) }
    }

    /// # Safety
    ///
    /// The command buffer is live, and is not freed during the borrow.
    #[inline]
    pub unsafe fn of<'a>(handle: vk::CommandBuffer) -> &'a Self {
        // SAFETY: the caller promises that it is live.
        let found = RECORDING.get(handle).unwrap_or_else(|| unsafe { Self::look_up(handle) });
        // SAFETY: the box stays where it is until the command buffer is freed.
        unsafe { &*found }
    }

    /// # Safety
    ///
    /// The command buffer is live.
    #[cold]
    unsafe fn look_up(handle: vk::CommandBuffer) -> *const Self {
        // If its allocation was not seen, its pool is unknown. Treating it as protected means that
        // it is not timed, and gets only the null handles that instrumented kernels need.
        let unseen = || {
            let pool = CommandPool { family: 0, protected: true, buffers: HashSet::default() };
            // SAFETY: the caller promises that it is live.
            Self::new(unsafe { Device::of(handle) }, &pool, false)
        };
        COMMAND_BUFFERS.read_or_insert(handle, unseen, |boxed| &raw const **boxed)
    }

    pub fn next(&self) -> &Next {
        &self.device.next
    }

    /// Changes the state. A panic in `change` ends the recording, not the program.
    ///
    /// # Safety
    ///
    /// The caller has the command buffer to itself, as Vulkan requires of whoever records into,
    /// resets or frees it.
    #[inline(always)]
    pub unsafe fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> Option<T> {
        // SAFETY: the caller promises that nothing else reaches the state.
        guard(|| change(unsafe { &mut *self.state.get() }))
    }

    /// [`Self::update`], for the log that is being built.
    ///
    /// # Safety
    ///
    /// As for [`Self::update`].
    pub unsafe fn log<T>(&self, change: impl FnOnce(&mut LogBuilder) -> T) -> Option<T> {
        // SAFETY: the caller upholds the same contract.
        unsafe { self.update(|state| state.builder.as_mut().map(change)) }.flatten()
    }

    /// The log of its last recording.
    ///
    /// # Safety
    ///
    /// Nothing changes the command buffer meanwhile, as Vulkan requires of whoever submits it.
    pub unsafe fn finished_log(&self) -> Arc<CommandLog> {
        // SAFETY: other threads at most read, as this one does.
        unsafe { &*self.state.get() }.log.clone().unwrap_or_default()
    }
}
