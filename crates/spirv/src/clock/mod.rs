//! Kernels that time themselves with the device's real-time clock.
//!
//! [`instrument`] wraps an entry point so that it leaves its first and last clock readings in a
//! [`Slot`] of device memory, whose address it finds in its push constants. [`resolve_kernel`]
//! then reduces each slot to one [`Reading`] and clears it.

mod push_block;
mod resolve;
mod slot;
mod splice;
mod wrapper;

use std::ops::Range;

pub use resolve::{empty_kernel, resolve_kernel};
pub use slot::{CELL_BYTES, Reading, SHEET_BYTES, Sheet, Slot, SlotShape};
pub(crate) use splice::CLOCK_EXTENSION;

use crate::builder::Builder;
use crate::{EntryPoint, Error, Result, Specialization};
use push_block::PushBlock;

/// The size of the push constant that [`Slot::handle`] fills.
pub const HANDLE_BYTES: u32 = 8;

/// SPIR-V's limit on ids, less room for ours.
const MAX_BOUND: u32 = 0x3f_ffff - (1 << 16);

/// With [`Width::Low32`], how far a reading may lie before one that is already stored.
pub const LOW_CLOCK_SLACK: u64 = 1 << 28;

/// How much of the device's clock a kernel can read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Width {
    /// All 64 bits, as the specification says.
    Full,
    /// Only the low 32 bits. The kernel extends them across each wrap, provided that some subgroup
    /// starts or ends in every period. The upper bits of its [`Reading`] mean nothing by
    /// themselves.
    Low32,
}

/// A kernel with its clock readings added.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instrumented {
    /// A module whose only entry point has the original's name.
    pub code: Vec<u32>,
    /// Where in its push constants it expects a [`Slot::handle`], or 0 to go untimed.
    pub handle_offset: u32,
}

/// Makes a kernel time itself, with its slot's handle somewhere in `free` of the push constants.
///
/// The original function is called as it stands, so every way out of it is covered and its
/// results are the same. No barrier is added, and the output depends only on the input, so the
/// driver's shader cache keeps working.
pub fn instrument(
    entry: &EntryPoint<'_>,
    specialization: &[Specialization],
    free: Range<u32>,
    width: Width,
) -> Result<Instrumented> {
    let module = entry.module;
    let memory_model = module.memory_model()?;
    if module.header[3] > MAX_BOUND {
        return Err(Error::Unsupported(format!(
            "has {} ids, too many to add to",
            module.header[3]
        )));
    }
    let mut builder = Builder::extending(module);
    let block = PushBlock::extend(&mut builder, entry, specialization, free)?;
    let wrapper = wrapper::wrap(&mut builder, entry, &block, memory_model, width)?;
    let code = splice::splice(builder, entry, &block, &wrapper)?;
    Ok(Instrumented { code, handle_offset: block.handle_offset })
}
