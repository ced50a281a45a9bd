//! Tracks the ranges that the program opens with `libroctx64`.

use std::cell::RefCell;
use std::ffi::{CStr, c_char, c_int};
use std::mem;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use gpulap_probe_common::labels::{Label, Labels, MAX_DEPTH};
use gpulap_producer::guard;
use libloading::os::unix::{Library, RTLD_NOW};

/// AMD's file name, and that of the copy in PyTorch's wheels.
const LIBRARIES: [&str; 2] = ["libroctx64.so.4", "libroctx64.so"];

const RANGE_PUSH: u32 = 1;
const RANGE_POP: u32 = 2;

/// It takes a domain, an operation, and data that begins with the message.
type Callback = unsafe extern "C" fn(u32, u32, *const *const c_char) -> c_int;

static IS_LISTENING: AtomicBool = AtomicBool::new(false);

#[derive(Default)]
struct Ranges {
    open: Labels,
    /// How many ranges are open beyond the greatest depth.
    hidden: usize,
}

thread_local! {
    static RANGES: RefCell<Ranges> = RefCell::default();
}

/// Takes the library's one callback, if the program has loaded it. That is done only once, so
/// that a profiler of the program's own keeps the callback if it takes it later.
pub fn listen() {
    for name in LIBRARIES.into_iter().filter(|_| !IS_LISTENING.load(Relaxed)) {
        // SAFETY: nothing is loaded again, and the function has had this type since it was added.
        unsafe {
            let Ok(library) = Library::open(Some(name), RTLD_NOW | libc::RTLD_NOLOAD) else {
                continue;
            };
            let symbol = b"roctxRegisterTracerCallback";
            if let Ok(register) = library.get::<unsafe extern "C" fn(Callback)>(symbol) {
                register(on_call);
                IS_LISTENING.store(true, Relaxed);
            }
            // If the library were unloaded and loaded again, it would lose the callback.
            mem::forget(library);
        }
    }
}

/// The ranges that this thread has open, if ranges are being tracked.
pub fn open_ranges() -> Option<Labels> {
    let open = || RANGES.try_with(|ranges| ranges.borrow().open.clone()).ok();
    IS_LISTENING.load(Relaxed).then(open)?
}

unsafe extern "C" fn on_call(_: u32, operation: u32, data: *const *const c_char) -> c_int {
    guard(|| {
        RANGES.try_with(|ranges| match operation {
            // SAFETY: the data of a push begins with null or the program's string.
            RANGE_PUSH => ranges
                .borrow_mut()
                .push(unsafe { data.read().as_ref().map_or(c"", |start| CStr::from_ptr(start)) }),
            RANGE_POP => ranges.borrow_mut().pop(),
            _ => {}
        })
    });
    0
}

impl Ranges {
    fn push(&mut self, text: &CStr) {
        if self.open.len() == MAX_DEPTH {
            self.hidden += 1;
        } else {
            self.open = self.open.iter().cloned().chain([Label::new(0, text.to_bytes())]).collect();
        }
    }

    /// The range may have been opened before anybody listened.
    fn pop(&mut self) {
        if self.hidden > 0 {
            self.hidden -= 1;
        } else if let Some((_, outer)) = self.open.split_last() {
            self.open = outer.into();
        }
    }
}
