//! Windows.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::windows::fs::FileExt;
use std::os::windows::io::{AsRawHandle, HandleOrNull, OwnedHandle};
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;
use std::{env, process, ptr};

use windows_sys::Win32::Foundation::{ERROR_SUCCESS, FILETIME, WAIT_TIMEOUT};
use windows_sys::Win32::System::Performance::{QueryPerformanceCounter, QueryPerformanceFrequency};
use windows_sys::Win32::System::Registry::{HKEY_LOCAL_MACHINE, RRF_RT_REG_DWORD, RegGetValueW};
use windows_sys::Win32::System::Threading::{
    GetProcessTimes, OpenProcess, PROCESS_QUERY_LIMITED_INFORMATION, PROCESS_SYNCHRONIZE,
    WaitForSingleObject,
};
use windows_sys::w;

/// Nanoseconds on a monotonic clock that all processes of a host share: the performance counter.
#[inline]
pub fn now_ns() -> u64 {
    let mut ticks = 0;
    // SAFETY: the pointer is to a local.
    unsafe { QueryPerformanceCounter(&mut ticks) };
    counter_ns(ticks.cast_unsigned())
}

/// What [`now_ns`] gave when the performance counter read `ticks`.
pub fn counter_ns(ticks: u64) -> u64 {
    static HERTZ: LazyLock<u64> = LazyLock::new(|| {
        let mut hertz = 0;
        // SAFETY: the pointer is to a local.
        unsafe { QueryPerformanceFrequency(&mut hertz) };
        hertz.cast_unsigned().max(1)
    });
    (u128::from(ticks) * 1_000_000_000 / u128::from(*HERTZ)) as u64
}

/// The processor time that all of this process's threads have used, in the scheduler's steps.
pub fn cpu_time() -> Duration {
    Times::of(process::id()).map_or(Duration::ZERO, |times| Duration::from_nanos(times.used * 100))
}

/// This machine's name.
pub fn host_name() -> String {
    env::var("COMPUTERNAME").unwrap_or_default()
}

/// Differs between hosts, and whenever [`now_ns`] restarts. Empty if it is unknown.
pub fn boot_id() -> String {
    let key = w!(
        r"SYSTEM\CurrentControlSet\Control\Session Manager\Memory Management\PrefetchParameters"
    );
    let mut boots = 0_u32;
    let mut length = size_of::<u32>() as u32;
    // SAFETY: both names end in zero, and `length` is the size of `boots`.
    let status = unsafe {
        let name = w!("BootId");
        let kind = RRF_RT_REG_DWORD;
        let value = (&raw mut boots).cast();
        RegGetValueW(HKEY_LOCAL_MACHINE, key, name, kind, ptr::null_mut(), value, &mut length)
    };
    let host = host_name();
    let is_known = status == ERROR_SUCCESS && !host.is_empty();
    if is_known { format!("{host}-{boots}") } else { String::new() }
}

/// When this process was started, in the system's own unit.
pub fn own_start() -> Option<u64> {
    start_of(process::id())
}

/// When a process of this host was started, unless it has ended.
pub fn start_of(pid: u32) -> Option<u64> {
    Some(Times::of(pid)?.started)
}

/// Fills `target` from this offset. It moves the file's cursor.
pub fn read_at(file: &File, target: &mut [u8], offset: u64) -> io::Result<()> {
    in_steps(target.len(), ErrorKind::UnexpectedEof, |done| {
        file.seek_read(&mut target[done..], offset + done as u64)
    })
}

/// Writes all of `source` at this offset. It moves the file's cursor.
pub fn write_at(file: &File, source: &[u8], offset: u64) -> io::Result<()> {
    in_steps(source.len(), ErrorKind::WriteZero, |done| {
        file.seek_write(&source[done..], offset + done as u64)
    })
}

fn in_steps(
    bytes: usize,
    stalled: ErrorKind,
    mut step: impl FnMut(usize) -> io::Result<usize>,
) -> io::Result<()> {
    let mut done = 0;
    while done < bytes {
        done += Some(step(done)?).filter(|&moved| moved > 0).ok_or(stalled)?;
    }
    Ok(())
}

/// Creates a folder if need be. It inherits its permissions, and a user's profile is private.
pub fn private_folder(folder: &std::path::Path) -> std::io::Result<PathBuf> {
    std::fs::create_dir_all(folder).map(|()| folder.into())
}

pub(crate) fn usual_cache_folder() -> Option<PathBuf> {
    env::var_os("LOCALAPPDATA").map(PathBuf::from)
}

/// The times of a running process, in units of 100 ns.
struct Times {
    started: u64,
    used: u64,
}

impl Times {
    fn of(pid: u32) -> Option<Self> {
        let access = PROCESS_QUERY_LIMITED_INFORMATION | PROCESS_SYNCHRONIZE;
        // SAFETY: the call gives a new handle or null.
        let process = unsafe { HandleOrNull::from_raw_handle(OpenProcess(access, 0, pid)) };
        let process = OwnedHandle::try_from(process).ok()?;
        let mut times = [FILETIME::default(); 4];
        let [started, ended, kernel, user] = &mut times;
        // SAFETY: the handle is open, and the pointers are to locals.
        let is_live = unsafe {
            WaitForSingleObject(process.as_raw_handle(), 0) == WAIT_TIMEOUT
                && GetProcessTimes(process.as_raw_handle(), started, ended, kernel, user) != 0
        };
        let [started, _, kernel, user] =
            times.map(|time| u64::from(time.dwHighDateTime) << 32 | u64::from(time.dwLowDateTime));
        is_live.then_some(Self { started, used: kernel + user })
    }
}
