//! The copies of the arguments that each call gets, between guard regions.

use std::sync::Arc;

use anyhow::Result;
use gpulap_bench::Value;

use crate::arrays::layout::Layout;
use crate::arrays::memory::{Memory, Place};
use crate::arrays::{Array, dlpack};

const GUARD_BYTES: usize = 16 << 10;

/// As a float of any size, this is NaN.
const GARBAGE: u8 = 0xff;

/// An array with the device and the strides of one of the user's.
pub struct Argument {
    memory: Arc<Memory>,
    layout: Layout,
}

impl Argument {
    /// `value` has each element that is broadcast only once.
    pub fn new(place: Place, layout: &Layout, value: &Value) -> Result<Self> {
        let span = layout.span();
        let bytes = (span.end - span.start) as usize;
        let mut contents = vec![GARBAGE; bytes + 2 * GUARD_BYTES];
        layout.unbroadcast().scatter(&value.contents()?, &mut contents[GUARD_BYTES..]);
        Ok(Self { memory: Arc::new(Memory::holding(place, &contents)?), layout: layout.clone() })
    }

    pub fn array(&self) -> Array {
        let offset = GUARD_BYTES as i64 - self.layout.span().start;
        Array::placed(Arc::clone(&self.memory), offset as u64, self.layout.clone())
    }

    /// Returns `None` if a guard region has been written, or a gap between the elements.
    pub fn read(&self) -> Result<Option<Value>> {
        let mut contents = self.memory.read()?;
        let (layout, span) = (self.layout.unbroadcast(), &mut contents[GUARD_BYTES..]);
        let value = dlpack::value(&layout, span)?;
        layout.scatter(&vec![GARBAGE; value.bytes() as usize], span);
        Ok((contents == vec![GARBAGE; contents.len()]).then_some(value))
    }
}
