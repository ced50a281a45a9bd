//! Ranges for profilers. NVTX has no library: a program loads the tool that the environment names,
//! and hands it tables to fill with its functions.

use std::env;
use std::ffi::{CStr, c_char, c_void};
use std::mem::{ManuallyDrop, transmute};
use std::ptr::{from_ref, null};
use std::sync::OnceLock;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Acquire;

/// How many functions each module has, with the invalid number 0. Module 0 is invalid too.
const SIZES: [usize; 7] = [0, 16, 9, 15, 7, 16, 7];
const CORE: usize = 1;
const PUSH: usize = 9;
const POP: usize = 11;

type Slot = AtomicPtr<c_void>;

static SLOTS: [[Slot; 16]; SIZES.len()] =
    [const { [const { Slot::new(std::ptr::null_mut()) }; 16] }; SIZES.len()];

/// `NvtxExportTableCallbacks`.
#[repr(C)]
struct Callbacks(usize, unsafe extern "C" fn(u32, *mut *const &Slot, *mut u32) -> i32);

/// `NvtxExportTableVersionInfo`.
#[repr(C)]
struct Version(usize, [u32; 2], extern "C" fn(u32));

extern "C" fn export_table(id: u32) -> *const c_void {
    extern "C" fn ignore(_: u32) {}
    static CALLBACKS: Callbacks = Callbacks(size_of::<Callbacks>(), module_table);
    static VERSION: Version = Version(size_of::<Version>(), [3, 0], ignore);
    match id {
        1 => from_ref(&CALLBACKS).cast(),
        3 => from_ref(&VERSION).cast(),
        _ => null(),
    }
}

unsafe extern "C" fn module_table(module: u32, table: *mut *const &Slot, size: *mut u32) -> i32 {
    static TABLES: OnceLock<[[&Slot; 16]; SIZES.len()]> = OnceLock::new();
    let Some(&count) = SIZES.get(module as usize).filter(|&&count| count > 0) else { return 0 };
    let tables = TABLES.get_or_init(|| SLOTS.each_ref().map(|slots| slots.each_ref()));
    // SAFETY: the tool gives room for each answer that it wants.
    unsafe {
        table.as_mut().into_iter().for_each(|it| *it = tables[module as usize].as_ptr());
        size.as_mut().into_iter().for_each(|it| *it = count as u32);
    }
    1
}

/// The profiler that the program runs under.
#[derive(Clone, Copy)]
pub struct Tool(());

/// Loads the profiler that the environment names, if there is one.
pub fn tool() -> Option<Tool> {
    type Initialize = unsafe extern "C" fn(extern "C" fn(u32) -> *const c_void) -> i32;
    static TOOL: OnceLock<Option<Tool>> = OnceLock::new();
    // SAFETY: the variable names a tool, whose function has that type. It is never unloaded.
    *TOOL.get_or_init(|| unsafe {
        let library = libloading::Library::new(env::var_os("NVTX_INJECTION64_PATH")?).ok()?;
        let library = ManuallyDrop::new(library);
        let initialize = library.get::<Initialize>(b"InitializeInjectionNvtx2").ok()?;
        (initialize(export_table) != 0).then_some(Tool(()))
    })
}

impl Tool {
    /// Opens a range on this thread.
    pub fn push(self, label: &CStr) {
        type Push = Option<unsafe extern "C" fn(*const c_char) -> i32>;
        // SAFETY: the slot is null, or holds the tool's `nvtxRangePushA`.
        unsafe {
            transmute::<*mut c_void, Push>(SLOTS[CORE][PUSH].load(Acquire))
                .map(|push| push(label.as_ptr()))
        };
    }

    /// Closes the thread's innermost range.
    pub fn pop(self) {
        type Pop = Option<unsafe extern "C" fn() -> i32>;
        // SAFETY: the slot is null, or holds the tool's `nvtxRangePop`.
        unsafe { transmute::<*mut c_void, Pop>(SLOTS[CORE][POP].load(Acquire)).map(|pop| pop()) };
    }
}
