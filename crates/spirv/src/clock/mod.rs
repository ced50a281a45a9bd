//! Kernels that time themselves with the device's real-time clock.
//!
//! [`instrument`] wraps an entry point so that it leaves its first and last clock readings in a
//! [`Slot`] of device memory, whose address it finds in its push constants. [`resolve_kernel`]
//! then reduces each slot to one [`Reading`] and clears it.

mod borrowed;
mod push_block;
mod resolve;
mod slot;
mod splice;
mod wrapper;

use std::ops::Range;

pub use resolve::{empty_kernel, resolve_kernel};
pub use slot::{CELL_BYTES, Reading, SHEET_BYTES, Sheet, Slot, SlotShape};
pub(crate) use splice::CLOCK_EXTENSION;

use crate::builder::{Builder, Value};
use crate::module::Id;
use crate::{EntryPoint, Error, Result, Specialization};
use borrowed::BorrowedWords;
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
    let mut builder = builder_for(entry)?;
    let block = PushBlock::extend(&mut builder, entry, specialization, free)?;
    instrument_with(builder, entry, &block, width)
}

/// Like [`instrument`], for a kernel whose push constants leave no room for a handle.
///
/// It takes the address of an *envelope* in place of 8 bytes of its own constants. That is two
/// 64-bit words: the handle, which may not be 0, and those bytes.
pub fn instrument_borrowing(
    entry: &EntryPoint<'_>,
    specialization: &[Specialization],
    width: Width,
) -> Result<Instrumented> {
    instrument_with(builder_for(entry)?, entry, &BorrowedWords::find(entry, specialization)?, width)
}

/// Where a kernel gets its handle from, and what that changes in its module.
trait HandleSource {
    /// The offset of the 8 bytes that are pushed for it.
    fn offset(&self) -> u32;

    /// The push-constant variable that holds them.
    fn variable(&self) -> Id;

    /// The instructions that replace that variable's declaration, if any do.
    fn declaration(&self) -> Option<&[u32]>;

    fn load_handle(&self, builder: &mut Builder) -> Value;

    /// Copies the module's functions to `out`, with any changes that they need.
    fn copy_functions(&self, builder: &mut Builder, code: &[u32], out: &mut Vec<u32>)
    -> Result<()>;
}

fn builder_for(entry: &EntryPoint<'_>) -> Result<Builder> {
    match entry.module.header[3] {
        ..=MAX_BOUND => Ok(Builder::extending(entry.module)),
        bound => Err(Error::Unsupported(format!("has {bound} ids, too many to add to"))),
    }
}

fn instrument_with(
    mut builder: Builder,
    entry: &EntryPoint<'_>,
    source: &dyn HandleSource,
    width: Width,
) -> Result<Instrumented> {
    let mut functions = Vec::with_capacity(entry.module.functions.len());
    source.copy_functions(&mut builder, entry.module.functions, &mut functions)?;
    let wrapper = wrapper::wrap(&mut builder, entry, source, entry.module.memory_model()?, width)?;
    let code = splice::splice(builder, entry, source, &wrapper, &functions)?;
    Ok(Instrumented { code, handle_offset: source.offset() })
}
