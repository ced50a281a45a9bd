//! Tells a forked child from its parent. Comparing process ids would take a system call at each
//! launch and each label.

use std::sync::Once;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

static IS_CHILD: AtomicBool = AtomicBool::new(false);

/// Begins to notice forks.
pub fn watch() {
    extern "C" fn note_fork() {
        IS_CHILD.store(true, Relaxed);
    }
    static WATCH: Once = Once::new();
    // SAFETY: the handler is a plain function of a library that is never unloaded.
    WATCH.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(note_fork)) });
}

/// Whether this process was forked from one that had begun to [`watch`].
pub fn is_child() -> bool {
    IS_CHILD.load(Relaxed)
}
