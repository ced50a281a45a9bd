//! `--live`: the costliest kernels, while the program runs.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use gpulap_launch::StopSignal;
use gpulap_report::{Leaderboard, Screen};
use gpulap_trace::read::Follower;

use super::panel::{self, Panel};
use crate::console;

/// How often the recording is read, and a terminal's table drawn.
const REFRESH: Duration = Duration::from_secs(1);

/// A log keeps every table, so it gets one only this often, and none while the GPU is idle.
const LOG_PERIOD: Duration = Duration::from_secs(10);

/// How often a pending Ctrl-Z is looked for.
const TICK: Duration = Duration::from_millis(100);

/// Shows a table of what `follower` reads. Without a panel, it is appended to standard error.
pub fn show(stop: &StopSignal, mut follower: Follower, mut panel: Option<Panel>) {
    let mut board = Leaderboard::default();
    let mut interval_start = Instant::now();
    let mut refreshed = Instant::now();
    let mut logged: Option<Instant> = None;
    while stop.sleep(TICK) {
        panel.iter_mut().for_each(Panel::suspend_if_asked);
        if refreshed.elapsed() < REFRESH {
            continue;
        }
        refreshed = Instant::now();
        board.add(&follower.news());
        let table = |screen: Screen| {
            let mut text = Vec::new();
            let _ = board.write(refreshed - interval_start, panel::LINES, screen, &mut text);
            String::from_utf8_lossy(&text).into_owned()
        };
        match &mut panel {
            Some(panel) => panel.draw(table),
            None if board.is_idle() => {}
            None if logged.is_some_and(|at| at.elapsed() < LOG_PERIOD) => continue,
            None => {
                // The table is written in one call, so that the program's output cannot split it.
                let _ = io::stderr().write_all(table(console::screen(io::stderr())).as_bytes());
                logged = Some(refreshed);
            }
        }
        board.next_lap();
        interval_start = refreshed;
    }
}
