//! Reads the Python frames of the calling thread, without the interpreter's lock.
//!
//! Frames are private to CPython, so its layout is confirmed twice before it is trusted. Its types
//! must have the sizes that its version implies. Then walks read by way of the operating system,
//! where a wrong address does no harm, until one has found frames that all lead to code objects.

mod layout;
mod memory;
mod objects;

use std::ffi::{CStr, c_char, c_int};
use std::sync::LazyLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicU8, fence};

use gpulap_producer::StackBuilder;

use self::layout::{LAYOUTS, Layout, OBJECT_TYPE, TYPE_BASIC_SIZE};
use self::memory::{Checked, Direct, Memory};
use self::objects::Objects;
pub use self::objects::PythonFrame;
use crate::exported::{function, symbol};

/// The values of [`Interpreter::trust`].
const UNCONFIRMED: u8 = 0;
const CONFIRMED: u8 = 1;
const REFUSED: u8 = 2;

/// The functions of CPython that we call. None of them takes its lock, or changes anything.
struct Functions {
    this_thread: unsafe extern "C" fn() -> usize,
    is_finalizing: unsafe extern "C" fn() -> c_int,
    line_of: unsafe extern "C" fn(usize, c_int) -> c_int,
}

pub struct Interpreter {
    functions: Functions,
    layout: &'static Layout,
    code_type: usize,
    bytes_type: usize,
    trust: AtomicU8,
}

impl Interpreter {
    /// The program's interpreter, if it has one, or why that cannot be read.
    pub fn find() -> Result<Option<&'static Self>, String> {
        static FOUND: LazyLock<Result<Option<Interpreter>, String>> = LazyLock::new(|| {
            // SAFETY: it returns a constant string, and may be called at any time.
            let version = unsafe {
                function::<unsafe extern "C" fn() -> *const c_char>(c"Py_GetVersion")
                    .map(|get| CStr::from_ptr(get()).to_string_lossy().into_owned())
            };
            version.map(|version| Interpreter::of_version(&version)).transpose()
        });
        FOUND.as_ref().map(Option::as_ref).map_err(String::clone)
    }

    fn of_version(version: &str) -> Result<Self, String> {
        let number = version.split(' ').next().unwrap_or_default();
        let is_its = |layout: &&Layout| number.starts_with(&format!("3.{}.", layout.minor_version));
        let layout = LAYOUTS.iter().find(is_its);
        let layout = layout.ok_or_else(|| format!("the program runs Python {number}"))?;
        Self::with_layout(layout).ok_or_else(|| {
            format!("this build of Python {number} has other types than the usual one")
        })
    }

    fn with_layout(layout: &'static Layout) -> Option<Self> {
        let [type_type, code_type, bytes_type] = [c"PyType_Type", c"PyCode_Type", c"PyBytes_Type"]
            .map(|name| Some(symbol(name)?.addr()));
        let code_type = code_type?;
        // Free-threaded builds, and those that trace references, have a longer header on each object.
        let fits = Checked.read(code_type + OBJECT_TYPE) == Some(type_type?)
            && Checked.read(code_type + TYPE_BASIC_SIZE) == Some(layout.code.basic_size);
        // SAFETY: these are their types in every version that has a layout.
        let functions = unsafe {
            Functions {
                this_thread: function(c"PyGILState_GetThisThreadState")?,
                is_finalizing: function(c"Py_IsFinalizing")
                    .or_else(|| function(c"_Py_IsFinalizing"))?,
                line_of: function(c"PyCode_Addr2Line")?,
            }
        };
        let trust = AtomicU8::new(UNCONFIRMED);
        fits.then_some(Self { functions, layout, code_type, bytes_type: bytes_type?, trust })
    }

    fn objects<M>(&self, memory: M) -> Objects<M> {
        Objects {
            memory,
            layout: self.layout,
            code_type: self.code_type,
            bytes_type: self.bytes_type,
        }
    }

    /// Fills `frames` with this thread's, innermost first. It fails only once.
    pub fn walk(&self, frames: &mut Vec<PythonFrame>) -> Result<(), String> {
        // SAFETY: it may be called at any time, on any thread.
        let thread = unsafe { (self.functions.this_thread)() };
        if thread == 0 || self.is_finalizing() {
            return Ok(());
        }
        let walked = match self.trust.load(Relaxed) {
            // SAFETY: the layout is confirmed. Only this thread changes its frames, and they keep
            // their code objects alive, whose fields that we read never change.
            CONFIRMED => self.read_frames(&self.objects(unsafe { Direct::new() }), thread, frames),
            UNCONFIRMED => self.confirm(thread, frames),
            _ => return Ok(()),
        };
        if walked.is_none() {
            frames.clear();
            self.trust.store(REFUSED, Relaxed);
            return Err("the interpreter's frames do not have the layout of its version".into());
        }
        Ok(())
    }

    fn is_finalizing(&self) -> bool {
        // SAFETY: it may be called at any time, on any thread.
        unsafe { (self.functions.is_finalizing)() != 0 }
    }

    /// An interpreter that is ending frees the states of threads that still run, and leaks their
    /// frames. It may have begun that since we last asked, and then the roots are garbage.
    fn read_frames<M: Memory>(
        &self,
        objects: &Objects<M>,
        thread: usize,
        frames: &mut Vec<PythonFrame>,
    ) -> Option<()> {
        let roots = objects.roots(thread);
        fence(Acquire);
        if self.is_finalizing() { Some(()) } else { objects.frames(roots?, frames) }
    }

    /// Reads all that a walk and its description would.
    fn confirm(&self, thread: usize, frames: &mut Vec<PythonFrame>) -> Option<()> {
        let objects = self.objects(Checked);
        self.read_frames(&objects, thread, frames)?;
        for frame in frames.iter() {
            objects.names(frame.code)?;
            objects.with_line_table(frame.code, |_| ())?;
        }
        if !frames.is_empty() {
            let _ = self.trust.compare_exchange(UNCONFIRMED, CONFIRMED, Relaxed, Relaxed);
        }
        Some(())
    }

    /// The function and the file of a frame that this thread has just walked.
    pub fn names(&self, frame: &PythonFrame) -> [Vec<u8>; 2] {
        // SAFETY: a walk that found frames has confirmed the layout, and the frame is still running.
        self.objects(unsafe { Direct::new() }).names(frame.code).unwrap_or_default()
    }

    /// Adds a frame that this thread has just walked.
    pub fn describe(&self, frame: &PythonFrame, stack: &mut StackBuilder<'_>) {
        let [function, path] = self.names(frame);
        // SAFETY: the frame is still running, and keeps its code alive.
        let line = unsafe { (self.functions.line_of)(frame.code, frame.offset) };
        stack.source(
            String::from_utf8_lossy(&function).into(),
            &path,
            line.try_into().unwrap_or(0),
        );
    }
}
