//! A capture's memory on the host.

use std::fmt;
use std::sync::Arc;

use gpulap::Result;
use gpulap_capture::{Capture, Manifest};

use super::{CapturedInput, refuse};
use crate::Value;

/// What a workload knows of the capture that it replays.
pub(crate) struct Captured {
    pub manifest: Manifest,
    pub inputs: Vec<CapturedInput>,
    /// Each memory before the dispatch, and after it.
    pub contents: Vec<[Arc<Vec<u8>>; 2]>,
}

impl Captured {
    pub(super) fn read(capture: &Capture, inputs: Vec<CapturedInput>) -> Result<Self> {
        let read = |position: usize| {
            let before = Arc::new(capture.before(position)?);
            let mut after = Arc::clone(&before);
            if capture.manifest.memory[position].after.is_some() {
                capture.apply_change(position, Arc::make_mut(&mut after).as_mut_slice())?;
            }
            Ok([before, after])
        };
        let contents: gpulap_capture::Result<_> =
            (0..capture.manifest.memory.len()).map(read).collect();
        Ok(Self { manifest: capture.manifest.clone(), inputs, contents: contents.map_err(refuse)? })
    }

    /// An input before the dispatch, and after it.
    pub fn values(&self, input: &CapturedInput) -> [Value; 2] {
        let part = |whole: &Arc<Vec<u8>>| Value::part_of(whole, input.offset, input.bytes);
        self.contents[input.memory].each_ref().map(part)
    }

    /// Whether an earlier input is the very same bytes, as when a program fills a spare binding.
    pub fn repeats_another(&self, index: usize) -> bool {
        let extent = |input: &CapturedInput| (input.memory, input.offset, input.bytes);
        self.inputs[..index].iter().any(|other| extent(other) == extent(&self.inputs[index]))
    }

    /// Whether a kernel can reach a memory that is none of its parameters.
    pub fn is_addressed(&self, memory: usize) -> bool {
        self.manifest.memory[memory].address.is_some()
    }

    pub fn holds_pointers(&self, memory: usize) -> bool {
        self.manifest.pointers.iter().any(|list| list.memory == Some(memory))
    }
}

impl fmt::Debug for Captured {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Captured").field(&self.manifest.kernel.name).finish()
    }
}
