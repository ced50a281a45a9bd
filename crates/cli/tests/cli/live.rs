//! `gpulap record --live`, in a log and on a terminal.

use std::fs::File;
use std::io::Read;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use nix::pty::{Winsize, openpty};
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;

use crate::test_dir::TestDir;
use crate::{FAKE_PROBE, record};

const ONLY_THE_TOP_SCROLLS: &str = "\x1b[1;14r";
const ALL_SCROLLS: &str = "\x1b[r";

/// A server that runs three dispatches and writes half a line. It ends when its input is closed.
fn server() -> (TestDir, Command) {
    let dir = TestDir::with_recording(3);
    let script = format!("{FAKE_PROBE}; printf half; timeout --foreground 60 cat; echo ' a line'");
    let mut command = record(&dir, "--live", &script);
    command.stdin(Stdio::piped());
    (dir, command)
}

/// Reads up to and including `words`.
#[track_caller]
fn read_until(stream: &mut impl Read, words: &str) -> String {
    let mut seen = Vec::new();
    let mut byte = [0];
    while !seen.ends_with(words.as_bytes()) {
        let read = stream.read_exact(&mut byte);
        assert!(read.is_ok(), "no {words:?} in {:?}", String::from_utf8_lossy(&seen));
        seen.extend(byte);
    }
    String::from_utf8(seen).unwrap()
}

fn end(mut gpulap: Child) {
    drop(gpulap.stdin.take());
    assert!(gpulap.wait().unwrap().success());
}

#[test]
fn a_log_gets_a_plain_table_while_the_program_runs() {
    let (_dir, mut command) = server();
    let mut gpulap = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let mut log = gpulap.stderr.take().unwrap();
    let table = read_until(&mut log, "saxpy") + &read_until(&mut log, "\n");
    assert!(table.starts_with("gpulap: 3 dispatches took 24 ns in the last"), "{table}");
    let row: Vec<_> = table.lines().last().unwrap().split_whitespace().collect();
    assert_eq!([&row[..2], &row[3..]].concat(), ["saxpy", "100.0%", "8", "ns", "3", "24", "ns"]);
    assert!(!table.contains('\x1b') && gpulap.try_wait().unwrap().is_none());
    end(gpulap);
}

#[test]
fn the_terminals_last_lines_are_reserved_and_are_released_at_ctrl_z_and_at_exit() {
    let size = Winsize { ws_row: 24, ws_col: 80, ws_xpixel: 0, ws_ypixel: 0 };
    let terminal = openpty(&size, None).unwrap();
    let (_dir, mut command) = server();
    command.stdout(terminal.slave.try_clone().unwrap()).stderr(terminal.slave);
    // The system does not suspend a group whose parent is outside its session.
    let gpulap = command.env("TERM", "xterm").process_group(0).spawn().unwrap();
    drop(command);
    let mut screen = File::from(terminal.master);
    let pid = Pid::from_raw(gpulap.id() as i32);

    let drawn = read_until(&mut screen, "saxpy");
    assert!(drawn.contains(ONLY_THE_TOP_SCROLLS) && !drawn.contains('\n'), "{drawn:?}");

    kill(pid, Signal::SIGTSTP).unwrap();
    read_until(&mut screen, ALL_SCROLLS);
    let stopped = WaitStatus::Stopped(pid, Signal::SIGTSTP);
    assert_eq!(waitpid(pid, Some(WaitPidFlag::WUNTRACED)), Ok(stopped));
    kill(pid, Signal::SIGCONT).unwrap();
    read_until(&mut screen, ONLY_THE_TOP_SCROLLS);

    end(gpulap);
    read_until(&mut screen, ALL_SCROLLS);
    assert!(!read_until(&mut screen, "Recorded.").contains(ONLY_THE_TOP_SCROLLS));
}
