//! Numbers a stream's files, frames and stacks, so that each is written once.

use std::hash::Hash;

use foldhash::HashMap;

use super::cut;
use crate::record::{CatalogRecord, CodeFile, Frame, Stack};

/// Takes the records that a [`StackTable`] defines.
pub trait Catalog {
    /// Adds a record.
    fn add(&mut self, record: &impl CatalogRecord);
}

impl Catalog for super::Encoder {
    fn add(&mut self, record: &impl CatalogRecord) {
        self.catalog(record);
    }
}

impl Catalog for &super::Sink {
    fn add(&mut self, record: &impl CatalogRecord) {
        self.catalog(record);
    }
}

/// What a stream has defined. Each key is a record without its number.
#[derive(Default)]
pub struct StackTable {
    files: HashMap<CodeFile, u32>,
    frames: HashMap<Frame, u32>,
    stacks: HashMap<Stack, u32>,
    text_bytes: usize,
}

impl StackTable {
    /// Returns a file's number.
    pub fn file(&mut self, catalog: &mut impl Catalog, path: &[u8], build_id: &[u8]) -> u32 {
        let file = CodeFile { index: 0, path: cut(path).into(), build_id: build_id.into() };
        number(&mut self.files, file, |file, index| {
            self.text_bytes += file.path.len();
            catalog.add(&CodeFile { index, ..file });
        })
    }

    /// Returns a frame's number. Its `index` must be 0.
    pub fn frame(&mut self, catalog: &mut impl Catalog, mut frame: Frame) -> u32 {
        frame.function.truncate(frame.function.floor_char_boundary(super::MAX_TEXT_BYTES));
        number(&mut self.frames, frame, |frame, index| {
            self.text_bytes += frame.function.len();
            catalog.add(&Frame { index, ..frame });
        })
    }

    /// Returns the number of the stack in which `caller`, or nothing if that is 0, calls `frame`.
    pub fn stack(&mut self, catalog: &mut impl Catalog, caller: u32, frame: u32) -> u32 {
        number(&mut self.stacks, Stack { index: 0, caller, frame }, |stack, index| {
            catalog.add(&Stack { index, ..stack });
        })
    }

    /// How many stacks it holds, with every outer part of one.
    pub fn stack_count(&self) -> usize {
        self.stacks.len()
    }

    /// The length of all its paths and names.
    pub fn text_bytes(&self) -> usize {
        self.text_bytes
    }
}

fn number<R: Clone + Eq + Hash>(
    known: &mut HashMap<R, u32>,
    record: R,
    define: impl FnOnce(R, u32),
) -> u32 {
    let next = known.len() as u32 + 1;
    *known.entry(record).or_insert_with_key(|record| {
        define(record.clone(), next);
        next
    })
}
