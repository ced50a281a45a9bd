//! What the layer keeps for one device.

use std::ffi::CStr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use ash::khr::pipeline_executable_properties;
use ash::vk::{self, Handle};
use gpulap_probe_common::allocations::Allocations;
use gpulap_probe_common::stacks::Stacks;
use gpulap_producer::{Collector, Session, guard};
use gpulap_spirv::Capability;
use gpulap_vulkan_timing::{TimedQueue, Timer};
use parking_lot::Mutex;

use crate::capture::Capturer;
use crate::command_buffer::CommandPool;
use crate::hooks::Next;
use crate::kernel::{Kernel, Layout, Pipelines, ShaderCode};
use crate::loader::DispatchKey;
use crate::registry::Registry;

pub static DEVICES: Registry<Arc<Device>> = Registry::new();

/// The newest device. It is kept after its destruction, for a call that comes too late.
static NEWEST: Mutex<Option<Arc<Device>>> = Mutex::new(None);

/// What every dispatch uses comes first.
#[repr(C)]
pub struct Device {
    /// The program can record a command that may do work, and that the layer does not hook.
    pub has_unseen_commands: AtomicBool,
    pub stacks: Stacks,
    pub next: Next,
    pub handle: vk::Device,
    pub get_proc_addr: vk::PFN_vkGetDeviceProcAddr,
    pub session: &'static Session,
    pub timer: Arc<Timer>,
    pub collector: Option<Arc<Collector>>,
    /// The program does not know of these, and must not see their commands.
    pub added_extensions: Vec<&'static CStr>,
    /// What an edit may use, beyond what the kernel that it replaces does.
    pub shader_capabilities: Vec<Capability>,
    /// Present if kernel metadata is recorded.
    pub executables: Option<pipeline_executable_properties::DeviceFn>,
    pub memory_types: Vec<vk::MemoryType>,
    /// The program has been told that the device is lost, and the recording has been saved.
    pub loss_saved: AtomicBool,
    pub objects: Objects,
    pub allocations: Allocations,
    /// Present under `gpulap capture`.
    pub capturer: Option<Box<Capturer>>,
}

/// The program's objects, as far as the layer needs them.
#[derive(Default)]
pub struct Objects {
    pub queues: Registry<Arc<TimedQueue>>,
    pub command_pools: Registry<CommandPool>,
    /// Only those with a compute entry point, or that cannot be read.
    pub modules: Registry<ShaderCode>,
    pub layouts: Registry<Layout>,
    pub pipelines: Pipelines,
    pub shaders: Registry<Kernel>,
    pub statistics_pools: Registry<()>,
    pub buffer_sizes: Registry<u64>,
}

impl Device {
    /// Registers a device that has just been created.
    ///
    /// # Safety
    ///
    /// Its handle is live.
    pub unsafe fn register(self) {
        let device = Arc::new(self);
        *NEWEST.lock() = Some(Arc::clone(&device));
        // SAFETY: the caller promises this.
        DEVICES.insert(unsafe { DispatchKey::of(device.handle) }, device);
    }

    /// The device of a device, queue or command buffer.
    ///
    /// An object that another layer has made may lack its device's key. The newest device is then
    /// the best guess, and at least lets the call be passed on.
    ///
    /// # Safety
    ///
    /// `handle` is live.
    pub unsafe fn of(handle: impl Handle) -> Arc<Self> {
        // SAFETY: the caller promises a live dispatchable object.
        let device =
            DEVICES.get(unsafe { DispatchKey::of(handle) }).or_else(|| NEWEST.lock().clone());
        device.expect("there is no object to call a hook on before a device has been created")
    }

    /// The capture state. Only the capture's hooks may call this.
    pub fn capturer(&self) -> &Capturer {
        self.capturer.as_ref().expect("in a process that captures, every device does")
    }

    /// Whether many dispatches will not be timed, so that a kernel is worth building twice.
    pub fn leaves_untimed(&self) -> bool {
        let options = &self.session.options;
        let is_filtered = options.kernel.is_some() && self.capturer.is_none();
        self.session.has_started_paused() || options.samples() || is_filtered
    }

    /// Finds a queue, unless its work would not be collected.
    pub fn queue(&self, handle: vk::Queue) -> Option<Arc<TimedQueue>> {
        let collected = self.collector.is_some() && !self.timer.is_lost();
        (collected && self.session.accepts_work()).then(|| self.objects.queues.get(handle))?
    }

    /// Passes on a call's result. If the device is lost, first writes all that is known: the
    /// program is likely to abort.
    pub fn watch_for_loss(&self, result: vk::Result) -> vk::Result {
        if result == vk::Result::ERROR_DEVICE_LOST && !self.loss_saved.swap(true, Relaxed) {
            guard(|| {
                self.timer.note_lost();
                self.collector.as_ref().map(|collector| self.session.save(collector))
            });
        }
        result
    }
}
