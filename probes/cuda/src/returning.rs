//! Work that a callback leaves, at a call's entry, for when that call returns.

use std::cell::Cell;

type Action = Box<dyn FnOnce(bool)>;

thread_local! {
    static PENDING: Cell<Option<Action>> = const { Cell::new(None) };
}

/// `action` is told whether the call has succeeded.
pub fn on_return(action: impl FnOnce(bool) + 'static) {
    // The thread's storage is gone if it calls from a destructor. The program's call may already
    // point to what the action owns, so that is leaked.
    let mut action = Some(Box::new(action) as Action);
    let _ = PENDING.try_with(|pending| pending.set(action.take()));
    std::mem::forget(action);
}

/// Runs what was left, if anything.
pub fn has_returned(has_succeeded: bool) {
    if let Ok(Some(action)) = PENDING.try_with(Cell::take) {
        action(has_succeeded);
    }
}
