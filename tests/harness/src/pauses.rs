//! Checks of `gpulap pause` and `gpulap resume`, on the scenario `server` that every API has.

use std::fs::File;
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tempfile::TempDir;

use crate::{Finished, PRODUCTS, Recording, Running, attempt, expect_equal, expect_said};

/// Only a hang takes this long.
const LIMIT: Duration = Duration::from_secs(120);

/// Copies of the scenario `server`, which record into one folder. Step N launches 2ᴺ times, so a
/// count of dispatches says which steps were recorded.
pub struct Servers {
    /// Their recording.
    pub recording: Recording,
    running: Vec<Running>,
    steps: TempDir,
    next_step: u32,
}

impl Servers {
    /// Starts them with these flags of `record`, and waits until each has opened its device.
    pub fn start(server: &mut Command, copies: usize, flags: &[&str]) -> Result<Self> {
        Self::start_in(Recording::new(&PRODUCTS)?, server, copies, flags)
    }

    /// The same, in a recording that may exist.
    pub fn start_in(
        recording: Recording,
        server: &mut Command,
        copies: usize,
        flags: &[&str],
    ) -> Result<Self> {
        let steps = tempfile::tempdir()?;
        server.env("STEPS", steps.path());
        let start =
            |_| Running::start(&mut recording.record(&[flags, &["--append"]].concat(), server));
        let running = (0..copies).map(start).collect::<Result<_>>()?;
        let servers = Self { recording, running, steps, next_step: 0 };
        servers.await_idle().map(|()| servers)
    }

    /// Has each run its next step, and waits for that.
    pub fn step(&mut self) -> Result<()> {
        File::create(self.steps.path().join(self.next_step.to_string()))?;
        self.next_step += 1;
        self.await_idle()
    }

    /// Runs `gpulap pause` or `gpulap resume`, which must succeed.
    pub fn switch(&self, command: &str, flags: &[&str]) -> Result<Finished> {
        switch(&self.recording, command, flags)?.succeeded()
    }

    /// Ends them, and returns the recording and all that they printed.
    pub fn finish(self) -> Result<(Recording, String)> {
        File::create(self.steps.path().join("-1"))?;
        let finish = |server: Running| Ok(server.finish(LIMIT)?.succeeded()?.stdout);
        Ok((self.recording, self.running.into_iter().map(finish).collect::<Result<_>>()?))
    }

    fn await_idle(&self) -> Result<()> {
        let line = format!("waiting for {}\n", self.next_step);
        let began = Instant::now();
        while let Some(busy) = self.running.iter().find(|server| !server.stdout().contains(&line)) {
            ensure!(began.elapsed() < LIMIT, "a server is not {line}{}", busy.stderr());
            thread::sleep(Duration::from_millis(5));
        }
        Ok(())
    }
}

fn switch(recording: &Recording, command: &str, flags: &[&str]) -> Result<Finished> {
    attempt(PRODUCTS.command("gpulap").arg(command).arg(recording.path()).args(flags), LIMIT)
}

/// Checks that exactly the steps between each `resume` and `pause` are recorded, in two processes.
pub fn check_pauses(mut server: Command) -> Result<()> {
    let mut servers = Servers::start(&mut server, 2, &["--paused"])?;
    for command in ["resume", "resume", "pause", "pause", "resume", "pause"] {
        servers.step()?;
        expect_said(&servers.switch(command, &[])?, "2 processes")?;
    }
    // The time is over before the processes hear of it.
    servers.switch("resume", &["--duration", "1us"])?;
    servers.step()?;
    let (recording, _) = servers.finish()?;
    let summary = recording.summary()?;
    expect_equal(summary.counts(), [("work", 2 * 0b010_0110)].into())?;
    expect_equal(summary.untimed, 0)?;

    let late = switch(&recording, "pause", &[])?;
    expect_equal(late.status.code(), Some(2))?;
    expect_said(&late, "no process is recording")?;

    // That request is not meant for a later run, which can be paused without the flag.
    let mut servers = Servers::start_in(recording, &mut server, 1, &[])?;
    servers.step()?;
    servers.switch("pause", &[])?;
    servers.step()?;
    expect_equal(servers.finish()?.0.summary()?.counts(), [("work", 2 * 0b010_0110 + 1)].into())
}
