//! Metal's capture manager, which sends its captures to Xcode or writes a document.

use std::ffi::c_void;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use objc2::rc::{Retained, autoreleasepool};
use objc2::runtime::ProtocolObject;
use objc2_foundation::{NSString, NSURL};
use objc2_metal::{
    MTLCaptureDescriptor, MTLCaptureDestination, MTLCaptureError, MTLCaptureManager, MTLDevice,
};

use crate::destination::Destination;
use crate::{Debugger, Error, file};

pub struct Metal {
    device: Retained<ProtocolObject<dyn MTLDevice>>,
    in_progress: Option<ActiveCapture>,
}

struct ActiveCapture {
    document: Option<PathBuf>,
}

/// # Safety
///
/// `device` is a live `id<MTLDevice>`.
pub unsafe fn connect(device: *const c_void) -> Result<Metal, Error> {
    // SAFETY: the caller upholds this function's contract.
    let device = unsafe { Retained::retain(device.cast_mut().cast()) };
    Ok(Metal { device: device.ok_or(Error::Failed)?, in_progress: None })
}

fn manager() -> Retained<MTLCaptureManager> {
    // SAFETY: the call takes no arguments, and any thread may make it.
    unsafe { MTLCaptureManager::sharedCaptureManager() }
}

fn native(destination: Destination) -> MTLCaptureDestination {
    match destination {
        Destination::Document => MTLCaptureDestination::GPUTraceDocument,
        Destination::Xcode => MTLCaptureDestination::DeveloperTools,
    }
}

impl Metal {
    fn start_to(&self, destination: Destination, document: Option<&Path>) -> Result<(), Error> {
        let url =
            |path: &Path| NSURL::fileURLWithPath(&NSString::from_str(&path.to_string_lossy()));
        let descriptor = MTLCaptureDescriptor::new();
        descriptor.setDestination(native(destination));
        descriptor.setOutputURL(document.map(url).as_deref());
        // SAFETY: a device is a valid capture object.
        unsafe { descriptor.setCaptureObject(Some((*self.device).as_ref())) };
        manager().startCaptureWithDescriptor_error(&descriptor).map_err(|error| {
            match MTLCaptureError(error.code()) {
                MTLCaptureError::AlreadyCapturing => Error::Busy,
                _ => Error::Refused {
                    reason: format!("Metal made no capture: {}", error.localizedDescription()),
                    remedy: "Check that Xcode is installed, and that MTL_CAPTURE_ENABLED is 1",
                },
            }
        })
    }
}

impl Debugger for Metal {
    fn start(&mut self, file: Option<&Path>) -> Result<(), Error> {
        if self.is_capturing() {
            return Err(Error::Busy);
        }
        let document = file.map(|path| file::check(path, Some("gputrace"))).transpose()?;
        let wanted = file.map_or(Destination::Xcode, |_| Destination::Document);
        let destination = wanted.or_fallback(|it| manager().supportsDestination(native(it)))?;
        let document = document.filter(|_| destination == Destination::Document);
        autoreleasepool(|_| self.start_to(destination, document.as_deref()))?;
        if let Some(file) = file.filter(|_| destination != wanted) {
            // Print this, since a capture of a device's whole lifetime has no caller to report to.
            let _ = writeln!(
                io::stderr(),
                "gpulap: Metal cannot write {} in this process, so the capture goes to Xcode. \
                 Export it from there.",
                file.display()
            );
        }
        self.in_progress = Some(ActiveCapture { document });
        Ok(())
    }

    fn stop(&mut self) -> Result<Option<PathBuf>, Error> {
        let ActiveCapture { document } = self.in_progress.take().ok_or(Error::Failed)?;
        autoreleasepool(|_| manager().stopCapture());
        match document {
            Some(path) if !path.exists() => Err(Error::Failed),
            document => Ok(document),
        }
    }

    fn is_capturing(&self) -> bool {
        manager().isCapturing()
    }
}
