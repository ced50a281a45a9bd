//! The labels that each thread has open. Work has those of the call that launched it.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};

use foldhash::HashMap;
use gpulap_probe_common::labels::{Label, MAX_DEPTH};
pub use gpulap_probe_common::labels::{Labels, follow, nested};
use parking_lot::Mutex;

#[derive(Default)]
struct Thread {
    open: Labels,
    /// How many labels are open beyond the greatest depth.
    hidden: usize,
}

/// This is no thread-local, because exit handlers launch after those are destroyed.
static THREADS: LazyLock<Mutex<HashMap<libc::pthread_t, Thread>>> = LazyLock::new(Mutex::default);

/// Saves a program without labels the lock.
static HAS_ANY: AtomicBool = AtomicBool::new(false);

fn this_thread() -> libc::pthread_t {
    // SAFETY: it always succeeds.
    unsafe { libc::pthread_self() }
}

/// Opens a label, and returns its depth, from 0.
pub fn open(domain: usize, text: &[u8]) -> i32 {
    HAS_ANY.store(true, Relaxed);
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
    THREADS.lock().remove(&this_thread());
}

fn change<T>(edit: impl FnOnce(&mut Vec<Arc<Label>>, &mut usize) -> T) -> T {
    let mut threads = THREADS.lock();
    let thread = threads.entry(this_thread()).or_default();
    let mut open = thread.open.to_vec();
    let answer = edit(&mut open, &mut thread.hidden);
    thread.open = open.into();
    if thread.open.is_empty() && thread.hidden == 0 {
        threads.remove(&this_thread());
    }
    answer
}

/// The labels that this thread has open.
pub fn current() -> Labels {
    let find = || THREADS.lock().get(&this_thread()).map(|thread| Arc::clone(&thread.open));
    HAS_ANY.load(Relaxed).then(find).flatten().unwrap_or_default()
}
