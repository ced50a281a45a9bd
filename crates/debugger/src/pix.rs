//! PIX, through the two functions of its capturer that `pix3_win.h` calls.

use std::os::windows::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::time::SystemTime;
use std::{env, fs, mem, process};

use libloading::os::windows::{
    LOAD_LIBRARY_SEARCH_DEFAULT_DIRS, LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR, Library,
};

use crate::{Debugger, Error, file};

const CAPTURER: &str = "WinPixGpuCapturer.dll";
const EXTENSION: &str = "wpix";

const REMEDY: &str = "Start the program from RenderDoc or PIX, or install PIX and open the \
                      process's first Direct3D 12 device with capture=FILE.wpix";

/// PIX cannot be asked whether it is capturing, so only our own captures are known.
static IS_CAPTURING: AtomicBool = AtomicBool::new(false);

/// `PIXCaptureParameters`, a union of which a GPU capture uses the first pointer.
#[repr(C)]
struct Parameters {
    file_name: *const u16,
    /// Padding, which is larger than the union's largest member.
    rest: [u64; 15],
}

/// This function and `End` return an `HRESULT`.
type Begin = unsafe extern "system" fn(*const Parameters) -> i32;
type End = unsafe extern "system" fn() -> i32;

pub struct Pix {
    begin: Begin,
    end: End,
    /// The file, and the name that PIX was given and may still refer to.
    in_progress: Option<(PathBuf, Vec<u16>)>,
    _library: Library,
}

/// Loads the newest installed capturer permanently, unless one is loaded already.
pub fn load() {
    if Library::open_already_loaded(CAPTURER).is_err()
        && let Some(path) = newest_capturer()
    {
        let flags = LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR | LOAD_LIBRARY_SEARCH_DEFAULT_DIRS;
        // SAFETY: this is PIX's documented use. It is never unloaded, since its hooks stay.
        mem::forget(unsafe { Library::load_with_flags(path, flags) });
    }
}

/// Each version has a folder with a name such as `2405.15.002`.
fn newest_capturer() -> Option<PathBuf> {
    let installed = Path::new(&env::var_os("ProgramFiles")?).join("Microsoft PIX");
    let folders = fs::read_dir(installed).ok()?.flatten();
    let newest = folders.filter(|folder| folder.path().join(CAPTURER).is_file()).max_by_key(|it| {
        let name = it.file_name().to_string_lossy().into_owned();
        Vec::from_iter(name.split(['.', '-']).map_while(|part| part.parse::<u32>().ok()))
    });
    Some(newest?.path().join(CAPTURER))
}

pub fn connect() -> Result<Pix, Error> {
    let absent = |reason| Error::Absent { reason, remedy: REMEDY };
    let library = Library::open_already_loaded(CAPTURER)
        .map_err(|_| absent("neither RenderDoc nor PIX is in this process"))?;
    let too_old = |_| absent("this PIX is too old to take captures on request");
    // SAFETY: the signatures are those of `pix3_win.h`, and the library is kept with them.
    let (begin, end) = unsafe {
        let begin = *library.get(b"BeginProgrammaticGpuCapture").map_err(too_old)?;
        (begin, *library.get(b"EndProgrammaticGpuCapture").map_err(too_old)?)
    };
    Ok(Pix { begin, end, in_progress: None, _library: library })
}

/// PIX needs a file even when it is attached.
fn temporary_file() -> PathBuf {
    let now_ns = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
    env::temp_dir().join(format!("gpulap-{}-{now_ns:x}.{EXTENSION}", process::id()))
}

fn ensure_success(result: i32, action: &str) -> Result<(), Error> {
    let reason = || format!("PIX could not {action} the capture ({result:#010X})");
    if result < 0 { Err(Error::Refused { reason: reason(), remedy: REMEDY }) } else { Ok(()) }
}

impl Debugger for Pix {
    fn start(&mut self, file: Option<&Path>) -> Result<(), Error> {
        let path = file::check(&file.map_or_else(temporary_file, Into::into), Some(EXTENSION))?;
        if IS_CAPTURING.swap(true, AcqRel) {
            return Err(Error::Busy);
        }
        let name: Vec<_> = path.as_os_str().encode_wide().chain([0]).collect();
        // SAFETY: the name ends in zero, and lives until the capture ends.
        let result =
            unsafe { (self.begin)(&Parameters { file_name: name.as_ptr(), rest: [0; _] }) };
        ensure_success(result, "begin").inspect_err(|_| IS_CAPTURING.store(false, Release))?;
        self.in_progress = Some((path, name));
        Ok(())
    }

    fn stop(&mut self) -> Result<Option<PathBuf>, Error> {
        let (path, _name) = self.in_progress.take().ok_or(Error::Failed)?;
        // SAFETY: the function takes no arguments.
        let result = unsafe { (self.end)() };
        IS_CAPTURING.store(false, Release);
        ensure_success(result, "end").map(|()| Some(path))
    }

    fn is_capturing(&self) -> bool {
        IS_CAPTURING.load(Acquire)
    }
}
