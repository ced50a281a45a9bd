//! The capture folder: one dispatch, with its code and all the memory that it can reach.
//!
//! A probe writes a *snapshot*, which is a capture with plain files, no list of pointers and
//! perhaps more memory than is needed. `gpulap capture` makes the capture from the snapshot.
//! This crate also defines how the probes are asked for a snapshot, or to replace a kernel.
//!
//! This crate is internal to gpulap. The format is promised to users, and `docs/formats.md`
//! specifies it; this API is not.

#![forbid(unsafe_code)]

/// Returns an error with this text unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err(format!($($message)+));
        }
    };
}

mod as_text;
mod check;
mod folder;
mod grid;
mod hex;
mod images;
mod manifest;
mod mapping;
mod parameters;
mod pieces;
mod reach;
mod relocate;
mod replacements;
mod request;
mod size;
pub mod variables;
mod writer;

use std::path::PathBuf;

pub use folder::{CUBIN_FILE, Capture, MANIFEST_FILE, SPIRV_FILE, TRITON_FILE};
pub use grid::{GridExpression, holds, parse_count};
pub use hex::{Hex, HexBytes};
pub use images::{AsText, Image, ImageView};
pub use manifest::*;
pub use mapping::{Call, Packing};
pub use parameters::{Parameter, TENSOR_MAP_BYTES, TensorMap, Triton};
pub use pieces::{PlainMemory, ReadAt, for_each_piece};
pub use reach::{Location, Reach, merged, possible_addresses};
pub use relocate::{Relocation, address_at};
pub use replacements::{CudaEdit, ReplacementOutcome, Replacements, Requirement, SpirvEdit};
pub use request::{CaptureRequest, LARGE_SNAPSHOT_BYTES, Target, Wanted};
pub use writer::Writer;

/// Why a capture cannot be read or written.
#[derive(Debug, thiserror::Error)]
#[error("the capture {folder:?}: {problem}")]
pub struct Error {
    /// The capture.
    pub folder: PathBuf,
    /// What is wrong, with the field or file.
    pub problem: String,
}

/// The result of anything that touches a capture.
pub type Result<T> = std::result::Result<T, Error>;
