//! What every probe needs inside somebody else's program.
//!
//! This crate is internal to gpulap and has no stable API.

#![deny(unsafe_code)]

pub mod allocations;
pub mod capture;
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "it asks the dynamic linker")]
pub mod exported;
pub mod kernels;
pub mod labels;
#[expect(unsafe_code, reason = "it calls the operating system")]
mod process;
pub mod replace;
pub mod stacks;

use std::panic;
use std::sync::Once;

use gpulap_producer::Session;
pub use process::{copy_readable, loaded_files};

/// Returns this process's session. The first call prepares the probe library.
pub fn session() -> &'static Session {
    static PREPARE: Once = Once::new();
    PREPARE.call_once(|| {
        // The program's standard error is not ours to write to. This library has its own copy of
        // the standard library, so a Rust program's panic hook is not affected.
        panic::set_hook(Box::new(|_| {}));
        // The program may clear its environment before these are first needed.
        let _ = (capture::request(), replace::wanted());
    });
    Session::get()
}

/// Pauses or resumes recording. A pause writes all earlier work. Returns whether that has succeeded.
pub fn set_paused(is_paused: bool) -> bool {
    let switch = || {
        session().set_paused(is_paused);
        if is_paused { session().save_all() } else { !session().sink.is_stopped() }
    };
    gpulap_producer::guard(switch) == Some(true)
}
