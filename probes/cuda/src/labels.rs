//! Which labels each thread had open, and when. Work has those of the call that launched it.

use std::collections::VecDeque;
use std::sync::{Arc, LazyLock};

use foldhash::HashMap;
use gpulap_probe_common::labels::{Label, MAX_DEPTH};
pub use gpulap_probe_common::labels::{Labels, follow};
use gpulap_trace::host::now_ns;
use parking_lot::Mutex;

/// A call's record arrives well within this time, or within this many changes of its thread's
/// labels.
const HISTORY_NS: u64 = 30_000_000_000;
const MAX_CHANGES: usize = 1 << 17;

#[derive(Default)]
struct Thread {
    /// The labels that were open from each time on, oldest first.
    changes: VecDeque<(u64, Labels)>,
    /// How many labels are open beyond the greatest depth.
    hidden: usize,
}

static THREADS: LazyLock<Mutex<HashMap<u32, Thread>>> = LazyLock::new(Mutex::default);

/// Opens a label, and returns its depth, from 0.
pub fn open(domain: usize, text: &[u8]) -> i32 {
    change(|open, hidden| {
        match open.len() {
            MAX_DEPTH.. => *hidden += 1,
            _ => open.push(Label::new(domain, text)),
        }
        (open.len() + *hidden) as i32 - 1
    })
}

/// Closes the domain's innermost label, and returns its depth; -1 if there is none.
pub fn close(domain: usize) -> i32 {
    change(|open, hidden| {
        if *hidden > 0 {
            *hidden -= 1;
            return (open.len() + *hidden) as i32;
        }
        let position = open.iter().rposition(|label| label.domain == domain);
        position.inspect(|&position| _ = open.remove(position)).map_or(-1, |it| it as i32)
    })
}

pub fn close_all() {
    change(|open, hidden| (*open, *hidden) = Default::default());
}

fn change<T>(edit: impl FnOnce(&mut Vec<Arc<Label>>, &mut usize) -> T) -> T {
    // SAFETY: it always succeeds.
    let thread = unsafe { libc::pthread_self() } as u32;
    let mut threads = THREADS.lock();
    let Thread { changes, hidden } = threads.entry(thread).or_default();
    let mut open = changes.back().map(|(_, open)| open.to_vec()).unwrap_or_default();
    let answer = edit(&mut open, hidden);
    if changes.len() == MAX_CHANGES {
        changes.pop_front();
    }
    changes.push_back((now_ns(), open.into()));
    answer
}

pub fn at(thread: u32, ns: u64) -> Labels {
    let threads = THREADS.lock();
    let find = |Thread { changes, .. }: &Thread| {
        let last = changes.partition_point(|&(changed_ns, _)| changed_ns <= ns).checked_sub(1)?;
        Some(Arc::clone(&changes[last].1))
    };
    threads.get(&thread).and_then(find).unwrap_or_default()
}

pub fn drop_old_history() {
    let is_old = |&(ns, _): &(u64, Labels)| ns + HISTORY_NS < now_ns();
    THREADS.lock().retain(|_, Thread { changes, .. }| {
        while changes.get(1).is_some_and(is_old) {
            changes.pop_front();
        }
        changes.back().is_some_and(|last| !last.1.is_empty() || !is_old(last))
    });
}
