//! The files of code that are loaded in this process, as the dynamic linker lists them.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Once;
use std::{ptr, slice};

use framehop::ExplicitModuleSectionInfo;
use libc::{Elf64_Phdr, PT_GNU_EH_FRAME, PT_LOAD, PT_NOTE, dl_phdr_info};
use object::NativeEndian;
use object::elf::{ELF_NOTE_GNU, FileHeader64, NT_GNU_BUILD_ID};
use object::read::elf::NoteIterator;

/// The start of every linker's `.eh_frame_hdr`: version 1, and then a 32-bit relative pointer.
const USUAL_HEADER: [u8; 2] = [1, 0x1b];

/// The bytes of a loaded file. They are valid while it stays loaded, as one on our own stack does.
pub type Mapped = &'static [u8];

pub struct Module {
    /// Empty for the program itself.
    pub path: PathBuf,
    pub build_id: Vec<u8>,
    /// What the linker has added to the file's addresses.
    pub bias: u64,
    pub addresses: Range<u64>,
    pub unwind_tables: ExplicitModuleSectionInfo<Mapped>,
}

/// A number that changes whenever a file is loaded or unloaded.
pub fn generation() -> u64 {
    let mut generation = 0;
    for_each(&mut |info| {
        generation = info.dlpi_adds + info.dlpi_subs;
        false
    });
    generation
}

/// The loaded files, in the order of their addresses.
pub fn loaded() -> Vec<Module> {
    let mut modules = Vec::new();
    for_each(&mut |info| {
        // SAFETY: the linker describes a file that it keeps loaded during the visit.
        modules.extend(unsafe { Module::of(info) });
        true
    });
    modules.sort_by_key(|module| module.addresses.start);
    modules
}

/// Calls `visit` for as long as it returns true.
fn for_each(mut visit: &mut dyn FnMut(&dl_phdr_info) -> bool) {
    unsafe extern "C" fn call(info: *mut dl_phdr_info, _: usize, visit: *mut c_void) -> c_int {
        // SAFETY: the C library passes a valid description, and our own pointer.
        let goes_on = unsafe { (*visit.cast::<&mut dyn FnMut(&dl_phdr_info) -> bool>())(&*info) };
        (!goes_on).into()
    }

    // A child that is forked while another thread holds the linker's lock would hang in its next
    // `dlopen`. So a fork waits for us.
    static mut FORK_LOCK: libc::pthread_mutex_t = libc::PTHREAD_MUTEX_INITIALIZER;
    extern "C" fn lock() {
        // SAFETY: it is a mutex that only these two functions touch.
        unsafe { libc::pthread_mutex_lock(&raw mut FORK_LOCK) };
    }
    extern "C" fn unlock() {
        // SAFETY: this thread has locked it, or is the child's copy of the one that has.
        unsafe { libc::pthread_mutex_unlock(&raw mut FORK_LOCK) };
    }
    static REGISTER: Once = Once::new();
    REGISTER.call_once(|| {
        // SAFETY: they are plain functions of a library that is never unloaded.
        unsafe { libc::pthread_atfork(Some(lock), Some(unlock), Some(unlock)) };
    });

    lock();
    // SAFETY: `call` is given the type that it expects.
    unsafe { libc::dl_iterate_phdr(Some(call), (&raw mut visit).cast()) };
    unlock();
}

impl Module {
    /// # Safety
    ///
    /// `info` describes a file that is loaded.
    unsafe fn of(info: &dl_phdr_info) -> Option<Self> {
        let bias = info.dlpi_addr;
        // SAFETY: the caller promises the headers, and a name that is null or a C string.
        let (headers, name) = unsafe {
            let name = if info.dlpi_name.is_null() { c"" } else { CStr::from_ptr(info.dlpi_name) };
            (slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()), name)
        };
        let of_type = |wanted: u32| headers.iter().filter(move |header| header.p_type == wanted);
        let range = |header: &Elf64_Phdr| header.p_vaddr..header.p_vaddr + header.p_memsz;
        let segment_at =
            |address: u64| of_type(PT_LOAD).map(range).find(|it| it.contains(&address));
        let bytes = |range: &Range<u64>| -> Option<Mapped> {
            segment_at(range.start).filter(|segment| range.end <= segment.end)?;
            let start = ptr::with_exposed_provenance(bias.wrapping_add(range.start) as usize);
            // SAFETY: the range lies within a segment that is mapped.
            Some(unsafe { slice::from_raw_parts(start, (range.end - range.start) as usize) })
        };

        let mut unwind_tables = ExplicitModuleSectionInfo::default();
        if let Some(index_range) = of_type(PT_GNU_EH_FRAME).map(range).next()
            && let Some(index) =
                bytes(&index_range).filter(|index| index.starts_with(&USUAL_HEADER))
            && let Some(distance) = index.get(4..8).map(bytemuck::pod_read_unaligned::<i32>)
        {
            // Nothing that is loaded says where the table ends, and the index makes that needless.
            let start = (index_range.start + 4).wrapping_add_signed(distance.into());
            unwind_tables.eh_frame_svma = segment_at(start).map(|segment| start..segment.end);
            unwind_tables.eh_frame = unwind_tables.eh_frame_svma.as_ref().and_then(bytes);
            unwind_tables.eh_frame_hdr_svma = Some(index_range);
            unwind_tables.eh_frame_hdr = Some(index);
        }
        let build_id =
            of_type(PT_NOTE).find_map(|notes| build_id(bytes(&range(notes))?, notes.p_align));
        let start = of_type(PT_LOAD).map(|header| range(header).start).min()?;
        let end = of_type(PT_LOAD).map(|header| range(header).end).max()?;
        Some(Self {
            path: OsStr::from_bytes(name.to_bytes()).into(),
            build_id: build_id.unwrap_or_default().into(),
            bias,
            addresses: bias.wrapping_add(start)..bias.wrapping_add(end),
            unwind_tables,
        })
    }
}

fn build_id(notes: &[u8], alignment: u64) -> Option<&[u8]> {
    let notes =
        NoteIterator::<FileHeader64<NativeEndian>>::new(NativeEndian, alignment, notes).ok()?;
    let mut notes = notes.map_while(Result::ok);
    let note =
        notes.find(|it| it.name() == ELF_NOTE_GNU && it.n_type(NativeEndian) == NT_GNU_BUILD_ID)?;
    Some(note.desc())
}
