//! External GPU debuggers behind one interface, for the runtime and the layer alike.
//!
//! A debugger captures whole frames, and a compute program presents none. So the program, or the
//! layer on its behalf, says where a capture starts and stops.
//!
//! This crate is internal to gpulap and has no stable API.

#[cfg(any(target_vendor = "apple", test))]
mod destination;
mod file;
#[cfg(target_vendor = "apple")]
mod metal;
#[cfg(windows)]
mod pix;
mod renderdoc;

use std::ffi::c_void;
use std::io;
use std::path::{Path, PathBuf};

/// A debugger's view of one device. A process has at most one capture in progress.
pub trait Debugger: Send + Sync {
    /// Starts capturing later submissions. Without a file, the debugger keeps the capture.
    fn start(&mut self, file: Option<&Path>) -> Result<(), Error>;

    /// Ends the capture that [`Self::start`] began, and returns its file if it has one.
    fn stop(&mut self) -> Result<Option<PathBuf>, Error>;

    /// Whether a capture is in progress, no matter who started it.
    fn is_capturing(&self) -> bool;
}

/// Identifies a device to its API's debugger.
#[derive(Clone, Copy, Debug)]
pub struct Target(Api);

#[derive(Clone, Copy, Debug)]
enum Api {
    /// An instance's dispatch table, which is the same above and below every layer.
    Vulkan {
        dispatch_table: usize,
    },
    #[cfg(windows)]
    D3d12 {
        device: usize,
    },
    #[cfg(target_vendor = "apple")]
    Metal {
        device: usize,
    },
    None,
}

impl Target {
    /// The devices of a Vulkan instance.
    ///
    /// # Safety
    ///
    /// `instance` is a live `VkInstance`.
    pub unsafe fn vulkan(instance: *const c_void) -> Self {
        // SAFETY: every dispatchable object begins with a pointer.
        Self(Api::Vulkan { dispatch_table: unsafe { *instance.cast::<usize>() } })
    }

    /// A Direct3D 12 device. Its debugger is RenderDoc if that is loaded, or else PIX.
    ///
    /// # Safety
    ///
    /// `device` is an `ID3D12Device` that is live whenever this is connected or captured.
    #[cfg(windows)]
    pub unsafe fn d3d12(device: *const c_void) -> Self {
        Self(Api::D3d12 { device: device.addr() })
    }

    /// A Metal device.
    ///
    /// # Safety
    ///
    /// `device` is an `id<MTLDevice>` that is live whenever this is connected.
    #[cfg(target_vendor = "apple")]
    pub unsafe fn metal(device: *const c_void) -> Self {
        Self(Api::Metal { device: device.expose_provenance() })
    }

    /// A device whose API has no debugger.
    pub fn none() -> Self {
        Self(Api::None)
    }

    /// Connects to the debugger that the program runs under.
    pub fn connect(self) -> Result<Box<dyn Debugger>, Error> {
        match self.0 {
            Api::Vulkan { dispatch_table } => Ok(Box::new(renderdoc::connect(dispatch_table)?)),
            #[cfg(windows)]
            Api::D3d12 { device } if renderdoc::is_loaded() => {
                Ok(Box::new(renderdoc::connect(device)?))
            }
            #[cfg(windows)]
            Api::D3d12 { .. } => Ok(Box::new(pix::connect()?)),
            #[cfg(target_vendor = "apple")]
            Api::Metal { device } => {
                // SAFETY: the caller of `Target::metal` promised a live device.
                Ok(Box::new(unsafe { metal::connect(std::ptr::with_exposed_provenance(device)) }?))
            }
            Api::None => Err(Error::Absent {
                reason: "no debugger can capture this device",
                remedy: "Open one on Vulkan, Direct3D 12 or Metal",
            }),
        }
    }
}

/// Loads PIX into the process, if it is installed and no debugger is loaded already.
///
/// PIX sees only devices that are created afterwards, so call this before any Direct3D 12 call.
#[cfg(windows)]
pub fn prepare_d3d12() {
    if !renderdoc::is_loaded() {
        pix::load();
    }
}

/// The reason why a capture could not be made.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The debugger is not in this process, or cannot see the device.
    #[error("{reason}. {remedy}")]
    Absent {
        /// What is missing.
        reason: &'static str,
        /// What to install or set.
        remedy: &'static str,
    },
    /// Captures must not overlap.
    #[error("the debugger is capturing already; end that capture first")]
    Busy,
    /// The debugger failed without giving a reason.
    #[error("the debugger made no capture; its log may say why")]
    Failed,
    /// The debugger failed, and gave a reason.
    #[error("{reason}. {remedy}")]
    Refused {
        /// The debugger's message.
        reason: String,
        /// What to try.
        remedy: &'static str,
    },
    /// The debugger does not accept the file's extension.
    #[error("the name of this debugger's capture must end in .{extension}, unlike {}", path.display())]
    Extension {
        /// The file that was asked for.
        path: PathBuf,
        /// The extension that the debugger requires.
        extension: &'static str,
    },
    /// The capture's file cannot be created.
    #[error("cannot create {}: {cause}", path.display())]
    File {
        /// The file that was asked for.
        path: PathBuf,
        /// The operating system's error.
        cause: io::Error,
    },
}
