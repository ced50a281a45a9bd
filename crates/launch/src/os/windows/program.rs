//! Runs the program. It shares our console, and so gets Ctrl-C by itself.

use std::io;
use std::process::{Child, Command};

use anyhow::{Context, Result};

use super::Signals;
use crate::Caller;

/// Statuses from this one up are the system's own errors, such as an access violation.
const FIRST_ERROR: u32 = 0xC000_0000;

pub struct Program(Child);

impl Program {
    pub fn start(command: &mut Command, _: Option<Signals>, _: &Caller) -> io::Result<Self> {
        command.spawn().map(Self)
    }

    /// Waits for the program, but not for its children. Returns its status.
    pub fn wait(mut self, caller: &Caller) -> Result<u32> {
        let status = self.0.wait().context("cannot wait for the program")?;
        let status = status.code().unwrap_or_default().cast_unsigned();
        if (FIRST_ERROR..FIRST_ERROR + (1 << 28)).contains(&status) {
            caller.say(&format!("the program was ended with the status {status:#X}"));
        }
        Ok(status)
    }
}
