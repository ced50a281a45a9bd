//! Sends the next call of one of CUPTI's functions to one of ours.
//!
//! Programs reach CUPTI by linking, by `dlsym`, and from libraries that they load later. The one
//! place that all of those pass is the function itself, so its first instructions are replaced by a
//! jump. They are put back before it runs, and so need not be understood or moved.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::{io, ptr};

type Code = [u8; 16];

/// The flag with which `dladdr1` gives a symbol's entry.
const RTLD_DL_SYMENT: c_int = 1;

pub struct Redirect {
    function: usize,
    original: Code,
}

impl Redirect {
    /// # Safety
    ///
    /// Both are addresses of functions of one type, in libraries that are never unloaded. No thread
    /// is entering `function` now, or will be when the result is undone.
    pub unsafe fn new(function: usize, ours: usize) -> io::Result<Self> {
        let jump = jump_to(ours).filter(|_| length_of(function) >= size_of::<Code>());
        let jump = jump.ok_or(io::ErrorKind::Unsupported)?;
        // SAFETY: the function is long enough, and the caller promises the rest.
        unsafe {
            let original = ptr::with_exposed_provenance::<Code>(function).read();
            overwrite(function, jump).map(|()| Self { function, original })
        }
    }

    pub fn undo(self) -> io::Result<()> {
        // SAFETY: see `new`.
        unsafe { overwrite(self.function, self.original) }
    }
}

/// A jump that changes only a register which no call preserves, and that holds no argument.
fn jump_to(target: usize) -> Option<Code> {
    let target = target.to_le_bytes();
    let parts: [&[u8]; 3] = if cfg!(target_arch = "x86_64") {
        // endbr64; movabs rax, target; jmp rax
        [&[0xf3, 0x0f, 0x1e, 0xfa, 0x48, 0xb8], &target, &[0xff, 0xe0]]
    } else if cfg!(target_arch = "aarch64") {
        // ldr x16, target; br x16
        [&0x5800_0050_u32.to_le_bytes(), &0xd61f_0200_u32.to_le_bytes(), &target]
    } else {
        return None;
    };
    parts.concat().try_into().ok()
}

/// The bytes of the exported function that begins at this address, or 0.
fn length_of(function: usize) -> usize {
    let mut info = MaybeUninit::<libc::Dl_info>::zeroed();
    let mut symbol: *mut c_void = ptr::null_mut();
    // SAFETY: any address may be asked about. With that flag the answer is a symbol's entry, or null.
    unsafe {
        libc::dladdr1(
            ptr::without_provenance(function),
            info.as_mut_ptr(),
            &mut symbol,
            RTLD_DL_SYMENT,
        );
        let is_its_start = info.assume_init().dli_saddr.addr() == function;
        symbol
            .cast::<libc::Elf64_Sym>()
            .as_ref()
            .filter(|_| is_its_start)
            .map_or(0, |it| it.st_size as usize)
    }
}

/// # Safety
///
/// `code` is valid at the start of that function, which is at least as long.
unsafe fn overwrite(function: usize, code: Code) -> io::Result<()> {
    let start = ptr::with_exposed_provenance_mut::<Code>(function);
    // SAFETY: the pages are private to this process, and stay executable for other threads.
    unsafe {
        let offset = function % libc::sysconf(libc::_SC_PAGESIZE) as usize;
        let protect = |access| {
            libc::mprotect(start.byte_sub(offset).cast(), offset + size_of::<Code>(), access)
        };
        if protect(libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC) != 0 {
            return Err(io::Error::last_os_error());
        }
        start.write_volatile(code);
        protect(libc::PROT_READ | libc::PROT_EXEC);
        #[cfg(target_arch = "aarch64")]
        {
            unsafe extern "C" {
                fn __clear_cache(start: *mut Code, end: *mut Code);
            }
            __clear_cache(start, start.add(1));
        }
    }
    Ok(())
}
