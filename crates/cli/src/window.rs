//! `--from` and `--until`, for every command that reads a recording.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use gpulap_trace::read::{Recording, Window};

use crate::quantity::duration;

/// Flatten this into a command's arguments.
#[derive(Clone, Copy, Default, clap::Args)]
pub struct WindowArguments {
    /// Leave out what starts before this time since the recording's start, such as 1.5s or 200ms
    #[arg(long, value_name = "TIME", value_parser = duration)]
    from: Option<Duration>,

    /// Leave out what starts at this time or later
    #[arg(long, value_name = "TIME", value_parser = duration)]
    until: Option<Duration>,
}

impl WindowArguments {
    pub fn open(self, folders: &[impl AsRef<Path>]) -> Result<Recording> {
        let window = self.window()?;
        Ok(Recording::open(folders)?.cut(window))
    }

    fn window(self) -> Result<Window> {
        let from = self.from.unwrap_or_default();
        if let Some(until) = self.until {
            ensure!(
                from < until,
                "nothing lies from {from:?} until {until:?}; pass a later --until"
            );
        }
        let ns = |time: Duration| i64::try_from(time.as_nanos()).unwrap_or(i64::MAX);
        // An inexact clock can put work just before the start, so `--from 0s` sets no lower bound.
        Ok(Window { from_ns: (!from.is_zero()).then(|| ns(from)), until_ns: self.until.map(ns) })
    }
}
