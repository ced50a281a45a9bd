//! External GPU debuggers behind one interface, for the runtime and the layer alike.
//!
//! A debugger captures whole frames, and a compute program presents none. So the program, or the
//! layer on its behalf, says where a capture starts and stops.
//!
//! This crate is internal to gpulap and has no stable API.

mod renderdoc;

use std::ffi::c_void;
use std::io;
use std::path::{Path, PathBuf};

/// A debugger's view of one device. A process has at most one capture in progress.
pub trait Debugger: Send + Sync {
    /// Starts a capture of what is submitted from now on. Without a file, the tool keeps it.
    fn start(&mut self, file: Option<&Path>) -> Result<(), Error>;

    /// Ends the capture that this started, and returns its file. It waits for the device.
    fn stop(&mut self) -> Result<PathBuf, Error>;

    /// Whether a capture is in progress, whoever started it.
    fn is_capturing(&self) -> bool;
}

/// A device, as its API's debugger knows it.
#[derive(Clone, Copy, Debug)]
pub struct Target(Api);

#[derive(Clone, Copy, Debug)]
enum Api {
    /// The loader's table for an instance, which is the same above and below every layer.
    Vulkan { dispatch_table: usize },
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

    /// Connects to the debugger that the program runs under.
    pub fn connect(self) -> Result<Box<dyn Debugger>, Error> {
        match self.0 {
            Api::Vulkan { dispatch_table } => Ok(Box::new(renderdoc::connect(dispatch_table)?)),
        }
    }
}

/// Why there is no capture.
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
    /// The debugger gave up.
    #[error("the debugger made no capture; its log may say why")]
    Failed,
    /// The capture's file cannot be made.
    #[error("cannot create {}: {cause}", path.display())]
    File {
        /// The file that was asked for.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
}
