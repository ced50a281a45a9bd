//! The Vulkan layer.
//!
//! It sees what a program creates, records and submits, and passes everything that matters for
//! timing to `gpulap-vulkan-timing`. Each function in `hooks` intercepts the Vulkan command of the
//! same name, and has that command's rules as its safety contract: the program promises valid
//! arguments and external synchronization. A hook does its own work inside a `guard`, and calls the
//! next layer even if that work fails or the handle is unknown.
//!
//! This crate is internal to gpulap and has no stable API.

mod batch;
mod capture;
mod chain;
mod command_buffer;
mod device;
mod extensions;
mod features;
mod hooks;
mod kernel;
mod loader;
mod newer;
mod push_constants;
mod raw;
mod registry;
mod shortcuts;
mod source;
mod spare_queue;

pub use loader::{Negotiation, negotiate};
