//! What gpulap's threads and exit hooks need when they run inside somebody else's program.

pub use system::{are_other_threads_killed, at_exit, with_signals_blocked};

#[cfg(unix)]
mod system {
    use std::mem::MaybeUninit;
    use std::ptr;

    /// Runs `spawn` with all signals blocked, so that a thread which it starts inherits that.
    ///
    /// The program's signals are then never delivered to our threads, and a file size limit makes
    /// our writes fail instead of killing the program.
    pub fn with_signals_blocked<T>(spawn: impl FnOnce() -> T) -> T {
        let mut all = MaybeUninit::uninit();
        let mut before = MaybeUninit::uninit();
        // SAFETY: the first call fills `all`, and the second fills `before`.
        unsafe {
            libc::sigfillset(all.as_mut_ptr());
            libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
        }
        let result = spawn();
        // SAFETY: `before` was filled above.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), ptr::null_mut()) };
        result
    }

    /// Always false, because threads keep running while exit handlers run.
    pub fn are_other_threads_killed() -> bool {
        false
    }

    /// Runs `hook` at exit, before all hooks that were registered earlier.
    pub fn at_exit(hook: extern "C" fn()) {
        // SAFETY: `hook` is a plain function, and the C library runs it before unloading its code.
        unsafe { libc::atexit(hook) };
    }
}

#[cfg(windows)]
mod system {
    use std::ffi::c_int;
    use std::ptr;
    use std::sync::{LazyLock, Mutex, PoisonError};

    use libloading::os::windows::Library;
    use windows_sys::Win32::System::LibraryLoader::{
        GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, GET_MODULE_HANDLE_EX_FLAG_PIN, GetModuleHandleExW,
    };

    /// The C libraries that programs share, each with its function for adding an exit hook.
    const C_LIBRARIES: [(&str, &[u8]); 2] =
        [("ucrtbase.dll", b"_crt_atexit"), ("msvcrt.dll", b"atexit")];

    static EXIT_HOOKS: Mutex<Vec<extern "C" fn()>> = Mutex::new(Vec::new());

    /// Runs `spawn`. Windows delivers no signals to existing threads.
    pub fn with_signals_blocked<T>(spawn: impl FnOnce() -> T) -> T {
        spawn()
    }

    /// Whether `ExitProcess` has killed every other thread, and is now notifying the libraries.
    pub fn are_other_threads_killed() -> bool {
        type Query = unsafe extern "system" fn() -> u8;
        static QUERY: LazyLock<Option<Query>> = LazyLock::new(|| {
            let ntdll = Library::open_already_loaded("ntdll.dll").ok()?;
            // SAFETY: that is the function's signature, and ntdll is never unloaded.
            unsafe { ntdll.get(b"RtlDllShutdownInProgress") }.ok().map(|query| *query)
        });
        // SAFETY: the function only reads a flag.
        QUERY.is_some_and(|query| unsafe { query() } != 0)
    }

    /// Runs `hook` at exit, before all hooks that were registered earlier.
    ///
    /// A DLL's own `atexit` runs after our threads have been killed, so the hook also goes to the
    /// program's C library. It never runs in a program that calls `ExitProcess` itself.
    pub fn at_exit(hook: extern "C" fn()) {
        extern "C" fn run_newest() {
            if !are_other_threads_killed() {
                let newest = EXIT_HOOKS.lock().unwrap_or_else(PoisonError::into_inner).pop();
                newest.inspect(|hook| hook());
            }
        }
        stay_loaded();
        EXIT_HOOKS.lock().unwrap_or_else(PoisonError::into_inner).push(hook);
        // SAFETY: `run_newest` is a plain function. This serves a statically linked program.
        unsafe { libc::atexit(run_newest) };
        for (library, function) in C_LIBRARIES {
            let Ok(library) = Library::open_already_loaded(library) else { continue };
            // SAFETY: both functions have the signature of `atexit`, and our code stays loaded.
            unsafe {
                let register =
                    library.get::<unsafe extern "C" fn(extern "C" fn()) -> c_int>(function);
                let _ = register.map(|register| register(run_newest));
            }
        }
    }

    /// The Vulkan loader would otherwise unload a layer with its instance.
    fn stay_loaded() {
        let flags = GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN;
        // SAFETY: with these flags the name is any address in the library, and is not read.
        unsafe { GetModuleHandleExW(flags, (&raw const EXIT_HOOKS).cast(), &mut ptr::null_mut()) };
    }
}
