//! Keeps several programs running, and lets one work at a time.
//!
//! The cores of a shared host differ in speed, and change it within seconds. That is more than a
//! profiler costs. So the compared programs take short turns on one core, and each turn is compared
//! with the baseline's next to it.
//!
//! Once it has warmed up, a program moves its main thread to the last core, and connects to the
//! socket that [`VARIABLE`] names. It sends a byte to ask for a turn, and gets a byte when that
//! begins. After its last turn it shuts its side down, and waits until ours is closed.

use std::io::{Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::Command;
use std::{panic, thread};

use anyhow::{Result, ensure};

const VARIABLE: &str = "GPULAP_BENCH_TURNS";

/// A multiple of the usual time limit, since a program also waits for the others.
pub const LIMITS: u32 = 4;

/// Has `run` start all the programs at once, and returns its result for each. They take their turns
/// in the given order.
pub fn take<Key: Send, T: Send>(
    programs: impl IntoIterator<Item = (Key, Command)>,
    run: impl Fn(Key, Command) -> Result<T> + Sync,
) -> Result<Vec<Result<T>>> {
    let folder = tempfile::tempdir()?;
    let programs = Vec::from_iter(programs);
    let paths = Vec::from_iter((0..programs.len()).map(|it| folder.path().join(it.to_string())));
    let listeners = paths.iter().map(UnixListener::bind).collect::<Result<Vec<_>, _>>()?;
    let run = &run;
    thread::scope(|scope| {
        let mut threads = Vec::new();
        for ((key, mut program), path) in programs.into_iter().zip(&paths) {
            program.env(VARIABLE, path);
            threads.push(scope.spawn(move || {
                let result = run(key, program);
                // If the program never connected, this ends the wait for it.
                let _ = UnixStream::connect(path);
                result
            }));
        }
        let have_asked = hand_out(listeners)?;
        let results = threads.into_iter().zip(have_asked).map(|(thread, has_asked)| {
            let result = thread.join().unwrap_or_else(|cause| panic::resume_unwind(cause))?;
            ensure!(has_asked, "the program took no turn");
            Ok(result)
        });
        Ok(results.collect())
    })
}

/// Hands out turns until no program asks for more. Returns whether each asked for any.
fn hand_out(listeners: Vec<UnixListener>) -> Result<Vec<bool>> {
    let accept = |listener: &UnixListener| Ok(listener.accept()?.0);
    let programs: Vec<UnixStream> = listeners.iter().map(accept).collect::<Result<_>>()?;
    let asks = |mut program: &UnixStream| program.read_exact(&mut [0]).is_ok();
    let have_asked = Vec::from_iter(programs.iter().map(asks));
    let mut waiting =
        Vec::from_iter(programs.iter().zip(&have_asked).filter(|it| *it.1).map(|it| it.0));
    while !waiting.is_empty() {
        waiting.retain(|&(mut program)| program.write_all(&[0]).is_ok() && asks(program));
    }
    Ok(have_asked)
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::time::Duration;

    use gpulap_harness::output;
    use gpulap_tools::cache::client_source;

    use super::*;

    /// Notes its name, and its number of cores, in the middle of each turn.
    const SCRIPT: &str = "
import os, sys, time, turns
log, name, count = sys.argv[1:]
def note(text):
    with open(log, 'a') as file:
        file.write(text)
if name == 'absent':
    sys.exit()
for turn in turns.take(int(count)):
    time.sleep(0.01)
    note(f'{name}{len(os.sched_getaffinity(0))} ')
    if name == 'dies':
        os._exit(1)
note('.')
";

    #[test]
    fn programs_work_in_order_on_one_core_and_outlive_those_that_fail() -> Result<()> {
        let log = tempfile::NamedTempFile::new()?;
        let programs = [["a", "3"], ["absent", "0"], ["dies", "3"], ["b", "2"]].map(|arguments| {
            let mut python = Command::new("python3");
            python.args(["-B", "-c", SCRIPT]).arg(log.path()).args(arguments);
            python.env("PYTHONPATH", client_source("cuda"));
            ((), python)
        });
        let results = take(programs, |(), mut it| output(&mut it, Duration::from_secs(60)))?;
        assert_eq!(Vec::from_iter(results.iter().map(Result::is_ok)), [true, false, false, true]);
        assert_eq!(fs::read_to_string(&log)?, "a1 dies1 b1 a1 b1 a1 ..");
        Ok(())
    }
}
