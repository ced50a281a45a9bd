//! The probe is also the NVTX injection library, and turns pushed ranges into labels.
//!
//! CUPTI could do that, but would have to be named in the environment before it is known which
//! copy the program will load.

use std::ffi::{CStr, CString, c_char, c_void};
use std::sync::LazyLock;
use std::{ptr, slice};

use gpulap_producer::guard;

use crate::interner::Interner;
use crate::{fork, labels};

/// Returns one of NVTX's tables.
pub type GetTable = unsafe extern "C" fn(u32) -> *const c_void;

type Function = *const ();

const CALLBACKS: u32 = 1;
const CORE: u32 = 1;
const DOMAINS: u32 = 5;

#[repr(C)]
struct Callbacks {
    bytes: usize,
    /// Returns a module's function slots, and the number of the last.
    get_module: unsafe extern "C" fn(u32, *mut *const *mut Function, *mut u32) -> i32,
}

/// The start of `nvtxEventAttributes_t`.
#[repr(C)]
struct Attributes {
    _before: [u64; 4],
    message_type: u32,
    message: *const c_void,
}

/// Puts our functions into one copy of NVTX. Each library of the program may have its own.
///
/// # Safety
///
/// `get_table` is NVTX's.
pub unsafe fn attach(get_table: GetTable) -> bool {
    fork::watch();
    let core = [
        (8, push_attributes as Function),
        (9, push_text as _),
        (10, push_wide as _),
        (11, pop as _),
    ];
    let domains = [
        (4, push_in_domain as Function),
        (5, pop_in_domain as _),
        (10, register_text as _),
        (11, register_wide as _),
        (12, create_domain as _),
        (13, create_wide_domain as _),
    ];
    // SAFETY: the tables are laid out as in `nvtxTypes.h`, and each function has its slot's type.
    unsafe {
        let callbacks = get_table(CALLBACKS).cast::<Callbacks>().as_ref();
        let Some(callbacks) = callbacks.filter(|it| it.bytes >= size_of::<Callbacks>()) else {
            return false;
        };
        for (module, functions) in [(CORE, &core[..]), (DOMAINS, &domains)] {
            let mut places = ptr::null();
            let mut last = 0;
            if (callbacks.get_module)(module, &mut places, &mut last) != 0 {
                for &(number, function) in
                    functions.iter().filter(|&&(number, _)| number < last as usize)
                {
                    (*places.add(number)).as_mut().into_iter().for_each(|place| *place = function);
                }
            }
        }
    }
    true
}

/// A forked child may have inherited our locks held.
fn carefully<T>(otherwise: T, work: impl FnOnce() -> T) -> T {
    (!fork::is_child()).then(|| guard(work)).flatten().unwrap_or(otherwise)
}

/// # Safety
///
/// Here and below, a text is null or terminated.
unsafe fn narrow<'a>(text: *const c_char) -> &'a [u8] {
    // SAFETY: the caller promises it.
    if text.is_null() { b"" } else { unsafe { CStr::from_ptr(text) }.to_bytes() }
}

unsafe fn wide(text: *const libc::wchar_t) -> Vec<u8> {
    let units = if text.is_null() {
        &[]
    } else {
        // SAFETY: the caller promises it.
        unsafe { slice::from_raw_parts(text, libc::wcslen(text)) }
    };
    let character =
        |&unit: &libc::wchar_t| char::from_u32(unit as u32).unwrap_or(char::REPLACEMENT_CHARACTER);
    String::from_iter(units.iter().map(character)).into()
}

/// Interns a string, whose address is then its handle. If there is no room, it reads as empty.
fn intern(text: &[u8]) -> *const c_char {
    static TEXTS: LazyLock<Interner> = LazyLock::new(Interner::default);
    carefully(None, || TEXTS.intern(&CString::new(text).ok()?)).unwrap_or_default().as_ptr()
}

fn push(domain: usize, text: &[u8]) -> i32 {
    close_at_thread_end();
    labels::open(domain, text)
}

/// A later thread may get this one's id, and would have what it left open.
///
/// A key's destructor, unlike a `thread_local`'s, does not run in `exit`, whose handlers may launch.
fn close_at_thread_end() {
    extern "C" fn on_end(_: *mut c_void) {
        carefully((), labels::close_all);
    }
    static KEY: LazyLock<Option<libc::pthread_key_t>> = LazyLock::new(|| {
        let mut key = 0;
        // SAFETY: the destructor is a plain function of a library that is never unloaded.
        (unsafe { libc::pthread_key_create(&mut key, Some(on_end)) } == 0).then_some(key)
    });
    if let Some(key) = *KEY {
        // SAFETY: the key is live. Its value is never read, but must not be null.
        unsafe { libc::pthread_setspecific(key, ptr::dangling()) };
    }
}

unsafe extern "C" fn push_in_domain(domain: usize, attributes: *const Attributes) -> i32 {
    // SAFETY: the attributes are the program's, and a registered text is one of ours.
    carefully(-1, || unsafe {
        match attributes.as_ref().map(|it| (it.message_type, it.message)) {
            Some((1 | 3, text)) => push(domain, narrow(text.cast())),
            Some((2, text)) => push(domain, &wide(text.cast())),
            _ => push(domain, b""),
        }
    })
}

unsafe extern "C" fn push_attributes(attributes: *const Attributes) -> i32 {
    // SAFETY: the argument is the program's.
    unsafe { push_in_domain(0, attributes) }
}

unsafe extern "C" fn push_text(text: *const c_char) -> i32 {
    // SAFETY: the argument is the program's.
    carefully(-1, || push(0, unsafe { narrow(text) }))
}

unsafe extern "C" fn push_wide(text: *const libc::wchar_t) -> i32 {
    // SAFETY: the argument is the program's.
    carefully(-1, || push(0, &unsafe { wide(text) }))
}

extern "C" fn pop_in_domain(domain: usize) -> i32 {
    carefully(-1, || labels::close(domain))
}

extern "C" fn pop() -> i32 {
    pop_in_domain(0)
}

unsafe extern "C" fn register_text(_domain: usize, text: *const c_char) -> *const c_char {
    // SAFETY: the argument is the program's.
    intern(unsafe { narrow(text) })
}

unsafe extern "C" fn register_wide(_domain: usize, text: *const libc::wchar_t) -> *const c_char {
    // SAFETY: the argument is the program's.
    intern(&unsafe { wide(text) })
}

unsafe extern "C" fn create_domain(name: *const c_char) -> *const c_char {
    // SAFETY: the argument is the program's.
    unsafe { register_text(0, name) }
}

unsafe extern "C" fn create_wide_domain(name: *const libc::wchar_t) -> *const c_char {
    // SAFETY: the argument is the program's.
    unsafe { register_wide(0, name) }
}
