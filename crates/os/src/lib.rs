//! What gpulap's libraries ask of the operating system, under the same names on each.
//!
//! This crate is internal to gpulap and has no stable API.

mod exchange;
mod host_program;
#[cfg(unix)]
mod private;
mod process;
#[cfg(unix)]
mod unix;
pub use exchange::exchange_folders;
pub use host_program::{are_other_threads_killed, at_exit, with_signals_blocked};
#[cfg(unix)]
pub use private::private_folder;
pub use process::{exit_at_once, has_crashed};
#[cfg(unix)]
pub use unix::{cpu_time, host_name, read_at, write_at};

#[cfg_attr(all(unix, not(target_vendor = "apple")), path = "linux.rs")]
#[cfg_attr(target_vendor = "apple", path = "macos.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;
pub use system::*;

use std::env;
use std::path::PathBuf;

/// Where this user's programs keep their caches. `XDG_CACHE_HOME` overrides it on every system.
pub fn cache_folder() -> Option<PathBuf> {
    let configured = env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    configured.into_iter().chain(usual_cache_folder()).find(|folder| folder.is_absolute())
}

#[cfg(test)]
mod tests {
    use std::io::ErrorKind;
    use std::time::Duration;
    use std::{process, thread};

    use super::*;

    #[test]
    fn the_clock_counts_nanoseconds() {
        let before = now_ns();
        thread::sleep(Duration::from_millis(50));
        assert!((30_000_000..30_000_000_000).contains(&(now_ns() - before)));
    }

    #[test]
    fn only_a_live_process_has_a_start() {
        assert!(own_start().is_some());
        assert_eq!(start_of(process::id()), own_start());
        assert_eq!(start_of(i32::MAX.cast_unsigned() - 3), None);
    }

    #[test]
    fn a_file_is_read_and_written_at_offsets() {
        let (file, mut read) = (tempfile::tempfile().unwrap(), [9; 4]);
        write_at(&file, &[1, 2], 3).unwrap();
        write_at(&file, &[7], 1).unwrap();
        read_at(&file, &mut read, 1).unwrap();
        assert_eq!(read, [7, 0, 1, 2]);
        assert_eq!(read_at(&file, &mut read, 2).unwrap_err().kind(), ErrorKind::UnexpectedEof);
    }
}
