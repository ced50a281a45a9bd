//! RenderDoc, through its in-application API.

use std::ffi::{CStr, CString, c_void};
use std::path::{Path, PathBuf};
use std::{fs, mem, ptr};

use libloading::Library;
use renderdoc_sys::{RENDERDOC_API_1_1_2 as Api, eRENDERDOC_API_Version_1_1_2 as VERSION};

use crate::{Debugger, Error, file};

const REMEDY: &str = if cfg!(windows) {
    "Start the program from RenderDoc"
} else {
    "Start the program from RenderDoc, or install it (Debian: renderdoccmd) and set \
     ENABLE_VULKAN_RENDERDOC_CAPTURE=1"
};

type GetApi = unsafe extern "C" fn(version: u32, api: *mut *const Api) -> i32;

macro_rules! function {
    ($self:ident.$($field:ident).+) => {
        $self.api.$($field).+.expect("RenderDoc fills its whole table")
    };
}

pub struct RenderDoc {
    api: Api,
    /// RenderDoc uses this only as a key, and never dereferences it.
    device: usize,
    in_progress: Option<ActiveCapture>,
    _library: Library,
}

struct ActiveCapture {
    /// The file that was asked for, and RenderDoc's previous file name template to restore.
    redirected: Option<(PathBuf, CString)>,
}

pub fn connect(device: usize) -> Result<RenderDoc, Error> {
    let absent = |reason| Error::Absent { reason, remedy: REMEDY };
    let library = loaded_library().ok_or_else(|| absent("RenderDoc is not in this process"))?;
    // SAFETY: the signature is that of `renderdoc_app.h`, and the table is read only after success.
    let api = unsafe {
        let get_api = library.get::<GetApi>(b"RENDERDOC_GetAPI").ok();
        let mut api = ptr::null();
        get_api.and_then(|get_api| (get_api(VERSION, &mut api) == 1).then(|| read_table(api)))
    };
    let api = api.ok_or_else(|| absent("this RenderDoc is older than 1.1"))?;
    Ok(RenderDoc { api, device, in_progress: None, _library: library })
}

/// Copies the part of the table that [`VERSION`] has. The type has newer functions too.
///
/// # Safety
///
/// `table` is a function table of [`VERSION`] or later.
unsafe fn read_table(table: *const Api) -> Api {
    let bytes = mem::offset_of!(Api, SetCaptureFileComments);
    // SAFETY: any function may be null, and the caller promises that many bytes.
    unsafe {
        let mut copy = mem::zeroed::<Api>();
        ptr::copy_nonoverlapping(table.cast::<u8>(), (&raw mut copy).cast(), bytes);
        copy
    }
}

/// Finds RenderDoc without loading it, since it must have seen the device being created.
#[cfg(unix)]
fn loaded_library() -> Option<Library> {
    let flags = libc::RTLD_NOW | libc::RTLD_NOLOAD;
    // SAFETY: nothing is loaded, so no initializer runs.
    unsafe { libloading::os::unix::Library::open(Some("librenderdoc.so"), flags) }
        .ok()
        .map(Library::from)
}

#[cfg(windows)]
fn loaded_library() -> Option<Library> {
    libloading::os::windows::Library::open_already_loaded("renderdoc.dll").ok().map(Library::from)
}

#[cfg(windows)]
pub fn is_loaded() -> bool {
    loaded_library().is_some()
}

impl RenderDoc {
    fn device(&self) -> *mut c_void {
        ptr::without_provenance_mut(self.device)
    }

    /// Sets the template for RenderDoc's file names, and returns the previous one.
    fn swap_template(&self, template: &CStr) -> CString {
        // SAFETY: each union has one function under two names. The old string is copied at once.
        unsafe {
            let old = function!(self.__bindgen_anon_3.GetCaptureFilePathTemplate)();
            let old = CStr::from_ptr(old).to_owned();
            function!(self.__bindgen_anon_2.SetCaptureFilePathTemplate)(template.as_ptr());
            old
        }
    }

    fn last_capture(&self) -> Option<PathBuf> {
        let get = function!(self.GetCapture);
        let mut length = 0;
        // SAFETY: any of the results may be null, and the buffer has the length that it asked for.
        let path = unsafe {
            let last = function!(self.GetNumCaptures)().checked_sub(1)?;
            get(last, ptr::null_mut(), &mut length, ptr::null_mut());
            let mut path = vec![0_u8; length as usize];
            get(last, path.as_mut_ptr().cast(), &mut length, ptr::null_mut());
            path
        };
        Some(CStr::from_bytes_until_nul(&path).ok()?.to_str().ok()?.into())
    }

    /// Makes RenderDoc write into the folder of `file`, so that a rename is enough.
    fn redirect(&self, file: &Path) -> Result<(PathBuf, CString), Error> {
        let file = file::check(file, None)?;
        match CString::new(format!("{}.part", file.display())) {
            Ok(template) => Ok((file, self.swap_template(&template))),
            Err(cause) => Err(Error::File { path: file, cause: cause.into() }),
        }
    }

    fn restore(&self, capture: ActiveCapture) -> Option<PathBuf> {
        let (file, template) = capture.redirected?;
        self.swap_template(&template);
        Some(file)
    }
}

impl Debugger for RenderDoc {
    fn start(&mut self, file: Option<&Path>) -> Result<(), Error> {
        if self.is_capturing() {
            return Err(Error::Busy);
        }
        let capture =
            ActiveCapture { redirected: file.map(|file| self.redirect(file)).transpose()? };
        // SAFETY: RenderDoc ignores a device that it does not know, and needs no window.
        unsafe { function!(self.StartFrameCapture)(self.device(), ptr::null_mut()) };
        if !self.is_capturing() {
            self.restore(capture);
            return Err(Error::Absent {
                reason: "RenderDoc cannot see the device",
                remedy: REMEDY,
            });
        }
        self.in_progress = Some(capture);
        Ok(())
    }

    fn stop(&mut self) -> Result<Option<PathBuf>, Error> {
        let capture = self.in_progress.take().ok_or(Error::Failed)?;
        // SAFETY: as for `StartFrameCapture`.
        let ended = unsafe { function!(self.EndFrameCapture)(self.device(), ptr::null_mut()) };
        let wanted = self.restore(capture);
        let written = self.last_capture().filter(|_| ended == 1).ok_or(Error::Failed)?;
        let Some(path) = wanted else { return Ok(Some(written)) };
        match fs::rename(written, &path) {
            Ok(()) => Ok(Some(path)),
            Err(cause) => Err(Error::File { path, cause }),
        }
    }

    fn is_capturing(&self) -> bool {
        // SAFETY: the function may be called at any time.
        unsafe { function!(self.IsFrameCapturing)() == 1 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_version_that_was_asked_for_is_read() {
        let table = [usize::MAX; size_of::<Api>() / size_of::<usize>()];
        // SAFETY: the table is long enough, and none of its functions is called.
        let api = unsafe { read_table(table.as_ptr().cast()) };
        assert!(api.TriggerMultiFrameCapture.is_some() && api.SetCaptureFileComments.is_none());
    }
}
