//! Unwinds the calling thread's native frames, by the tables that exceptions use.
//!
//! A frame is only an address here. Its name is looked up after the run.

mod modules;

use std::arch::asm;
use std::hash::{Hash, Hasher};
use std::mem::MaybeUninit;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::{env, fs, ptr};

use framehop::{
    CacheNative, FrameAddress, MayAllocateDuringUnwind, UnwindRegsNative, Unwinder as _,
    UnwinderNative,
};
use gpulap_producer::StackBuilder;
use gpulap_trace::record::Stack;

use self::modules::{Mapped, Module};

pub struct NativeFrame {
    /// Within its call instruction.
    address: u64,
    /// A position in [`Unwinder::modules`].
    module: usize,
    /// Tells its file from an earlier one at the same address.
    generation: u64,
    /// Where on the stack the frame ends, and its caller's begins.
    pub stack_end: usize,
}

impl Hash for NativeFrame {
    /// Where a frame lies on the stack differs between threads, and is no part of what it says.
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        (self.address, self.generation).hash(hasher);
    }
}

/// Each thread has its own.
pub struct Unwinder {
    stack: Range<u64>,
    /// That of the list of modules.
    generation: Option<u64>,
    modules: Vec<Module>,
    tables: UnwinderNative<Mapped, MayAllocateDuringUnwind>,
    cache: CacheNative<MayAllocateDuringUnwind>,
}

impl Unwinder {
    pub fn new() -> Self {
        Self {
            stack: thread_stack().unwrap_or_default(),
            generation: None,
            modules: Vec::new(),
            tables: UnwinderNative::new(),
            cache: CacheNative::new(),
        }
    }

    /// Returns the generation of the modules, which are up to date afterwards.
    fn refresh(&mut self) -> u64 {
        let generation = modules::generation();
        if self.generation.replace(generation) != Some(generation) {
            self.modules = modules::loaded();
            self.tables = UnwinderNative::new();
            for Module { addresses, bias, unwind_tables, .. } in &self.modules {
                let tables = unwind_tables.clone();
                self.tables.add_module(framehop::Module::new(
                    String::new(),
                    addresses.clone(),
                    *bias,
                    tables,
                ));
            }
        }
        generation
    }

    fn module_at(&self, address: u64) -> Option<usize> {
        let position = self.modules.partition_point(|module| module.addresses.end <= address);
        self.modules.get(position)?.addresses.contains(&address).then_some(position)
    }

    /// Fills `frames` with this thread's, innermost first, from the one that called into gpulap.
    /// They end early at code that no file holds, and on a stack that is not the thread's own.
    #[inline(never)]
    pub fn walk(&mut self, frames: &mut Vec<NativeFrame>) {
        let generation = self.refresh();
        let (start, mut registers) = registers();
        if !self.stack.contains(&registers.sp()) {
            return;
        }
        let in_use = registers.sp()..=self.stack.end - 8;
        let mut read_stack = |address: u64| {
            let word = ptr::with_exposed_provenance::<u64>(address as usize);
            let is_valid = in_use.contains(&address) && word.is_aligned();
            // SAFETY: it is in the part of this thread's stack that its callers use.
            is_valid.then(|| unsafe { word.read_volatile() }).ok_or(())
        };
        let own_module = self.module_at(start);
        let mut next = Some(FrameAddress::from_instruction_pointer(start));
        while let Some(frame) = next.filter(|_| frames.len() <= Stack::MAX_DEPTH) {
            let address = frame.address_for_lookup();
            let Some(module) = self.module_at(address) else { break };
            let stack_start = registers.sp();
            let caller =
                self.tables.unwind_frame(frame, &mut registers, &mut self.cache, &mut read_stack);
            next = caller.ok().flatten().and_then(FrameAddress::from_return_address);
            next = next.filter(|_| registers.sp() > stack_start);
            let is_ours = Some(module) == own_module || frames.is_empty() && self.is_cupti(module);
            if !is_ours {
                frames.push(NativeFrame {
                    address,
                    module,
                    generation,
                    stack_end: registers.sp() as usize,
                });
            }
        }
    }

    /// CUPTI is on the stack only because we have asked it to call us.
    fn is_cupti(&self, module: usize) -> bool {
        self.modules[module]
            .path
            .file_name()
            .is_some_and(|name| name.as_bytes().starts_with(b"libcupti."))
    }

    /// Adds a frame of the last walk.
    pub fn describe(&self, frame: &NativeFrame, stack: &mut StackBuilder<'_>) {
        let Module { path, build_id, bias, .. } = &self.modules[frame.module];
        let absolute = match path {
            _ if path.as_os_str().is_empty() => env::current_exe().ok(),
            _ if path.is_relative() => fs::canonicalize(path).ok(),
            _ => None,
        };
        let path = absolute.as_ref().unwrap_or(path);
        stack.native(path.as_os_str().as_bytes(), build_id, frame.address.wrapping_sub(*bias));
    }
}

/// The caller's program counter, and the registers that unwinding starts from.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn registers() -> (u64, UnwindRegsNative) {
    let (counter, stack, frame): (u64, u64, u64);
    // SAFETY: the instructions only copy registers.
    unsafe {
        asm!(
            "mov rax, rbp", "mov rcx, rsp", "lea rdx, [rip]",
            out("rax") frame, out("rcx") stack, out("rdx") counter,
            options(nomem, nostack, preserves_flags),
        );
    }
    (counter, UnwindRegsNative::new(counter, stack, frame))
}

#[cfg(target_arch = "aarch64")]
#[inline(always)]
fn registers() -> (u64, UnwindRegsNative) {
    let (counter, stack, frame, link): (u64, u64, u64, u64);
    // SAFETY: the instructions only copy registers.
    unsafe {
        asm!(
            "mov x0, x29", "mov x1, sp", "mov x2, x30", "adr x3, .",
            out("x0") frame, out("x1") stack, out("x2") link, out("x3") counter,
            options(nomem, nostack, preserves_flags),
        );
    }
    // Return addresses may be signed in their upper bits.
    let mask = framehop::aarch64::PtrAuthMask::from_max_known_address((1 << 48) - 1);
    (counter, UnwindRegsNative::new_with_ptr_auth_mask(mask, link, stack, frame))
}

/// The addresses of this thread's stack.
fn thread_stack() -> Option<Range<u64>> {
    let mut attributes = MaybeUninit::uninit();
    let mut start = ptr::null_mut();
    let mut bytes = 0;
    // SAFETY: the attributes are read and freed only once the first call has filled them.
    unsafe {
        (libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) == 0)
            .then_some(())?;
        libc::pthread_attr_getstack(attributes.as_ptr(), &mut start, &mut bytes);
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
    }
    Some(start.addr() as u64..(start.addr() + bytes) as u64)
}
