//! Reads and rewrites SPIR-V compute kernels: reflection, rebinding, access checks, counting and timing.
//!
//! Modules are handled as words, without a grammar, so that instructions newer than this crate
//! pass through untouched.
//!
//! This crate is internal to gpulap and has no stable API.

#![forbid(unsafe_code)]

pub mod access;
pub mod analysis;
mod angles;
mod builder;
mod check;
pub mod clock;
mod constant;
pub mod copy;
mod embedded;
mod entry;
mod freeze;
mod grid_base;
mod identity;
mod indirect;
mod layout;
mod module;
mod one_set;
mod operands;
pub mod peak;
mod preamble;
mod push_constants;
mod rebind;
pub mod reflect;
mod shared_layout;
mod sized_arrays;
mod standalone;

pub use angles::nudge_angles;
pub use constant::Specialization;
pub use embedded::for_each_embedded_module;
pub use entry::EntryPoint;
pub use identity::{body_hash, kernel_id};
pub use indirect::indirect_addresses;
pub use module::Module;
pub use one_set::OneSet;
pub use spirv::{Capability, ImageFormat, MAGIC_NUMBER};

/// Why a module cannot be read or changed. Each message completes "it was left alone because".
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The words are not a well-formed module.
    #[error("its SPIR-V is malformed: {0}")]
    Malformed(String),
    /// The module may be valid, but does something that this crate does not handle.
    #[error("its SPIR-V {0}")]
    Unsupported(String),
    /// No compute entry point has the name that was asked for.
    #[error("its SPIR-V has no compute entry point named {0:?}")]
    NoEntryPoint(String),
    /// The kernel's push constants leave no room for the address of its clock cells.
    #[error("its push constants take {used} bytes of {limit}, and the clock needs 8 more")]
    NoRoom {
        /// Where the kernel's own constants end.
        used: u32,
        /// Where the room for constants ends.
        limit: u32,
    },
}

/// The result of anything that looks into a module.
pub type Result<T, E = Error> = std::result::Result<T, E>;
