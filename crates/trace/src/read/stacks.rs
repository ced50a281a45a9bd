//! The call stacks of every stream.

use std::collections::BTreeMap;
use std::iter;
use std::num::NonZeroU32;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;

use crate::record::{CodeFile, Frame, Stack};

/// A stack's records, as a stream's catalog has them. Later ones replace those with their number.
#[derive(Clone, Default)]
pub(super) struct StackRecords {
    pub(super) files: BTreeMap<u32, Arc<CodeFile>>,
    pub(super) frames: BTreeMap<u32, Frame>,
    pub(super) stacks: BTreeMap<u32, Stack>,
}

/// Refers to one of a recording's [`Stacks`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StackId(NonZeroU32);

impl StackId {
    /// Its position in [`Stacks::entries`].
    #[inline]
    pub fn position(self) -> usize {
        self.0.get() as usize - 1
    }
}

/// A stack, as its innermost frame and the stack that called it.
#[derive(Clone, Copy, Debug)]
pub struct StackEntry {
    /// It always comes earlier in [`Stacks::entries`].
    pub caller: Option<StackId>,
    /// A position in [`Stacks::frames`].
    pub frame: usize,
    depth: usize,
}

/// A place in the program's code.
#[derive(Debug)]
pub struct FrameEntry {
    /// What was recorded.
    pub record: Frame,
    /// Its file, which has an empty path if it is not known.
    pub file: Arc<CodeFile>,
    /// Its position in [`Recording::streams`](super::Recording::streams).
    pub stream: usize,
}

/// A function at a native frame's address.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Symbol {
    /// Its name, demangled.
    pub function: String,
    /// Its source file, if that is known.
    pub file: Option<String>,
    /// The line of the call in that file.
    pub line: Option<u32>,
}

/// The stacks of all streams. Equal stacks of different streams are not merged.
#[derive(Debug, Default)]
pub struct Stacks {
    /// Every stack, and every outer part of one.
    pub entries: Vec<StackEntry>,
    /// The frames that those refer to.
    pub frames: Vec<FrameEntry>,
    /// Where `gpulap-symbols` keeps each frame's functions, so that it looks them up only once.
    pub symbols: OnceLock<Vec<Arc<[Symbol]>>>,
}

impl Stacks {
    /// The frames of a stack, innermost first. There is at most one more than [`Stack::MAX_DEPTH`].
    pub fn frames_of(&self, stack: StackId) -> impl Iterator<Item = &FrameEntry> {
        let entry = |stack: StackId| self.entries[stack.position()];
        iter::successors(Some(entry(stack)), move |inner| inner.caller.map(entry))
            .map(|entry| &self.frames[entry.frame])
    }

    /// Adds a stream's stacks, and returns them by their numbers in it. A stack that lacks a part,
    /// or is too deep, is left out: what remains of it would name the wrong caller.
    pub(super) fn add(&mut self, stream: usize, records: StackRecords) -> HashMap<u32, StackId> {
        let unknown_file = Arc::default();
        let mut frames = HashMap::default();
        for (number, record) in records.frames {
            let file = Arc::clone(records.files.get(&record.file).unwrap_or(&unknown_file));
            frames.insert(number, self.frames.len());
            self.frames.push(FrameEntry { record, file, stream });
        }
        let mut ids: HashMap<u32, StackId> = HashMap::default();
        for (number, stack) in records.stacks {
            let caller = ids.get(&stack.caller).copied();
            let depth = caller.map_or(0, |caller| self.entries[caller.position()].depth + 1);
            if let Some(&frame) = frames.get(&stack.frame)
                && number != 0
                && caller.is_some() == (stack.caller != 0)
                && depth <= Stack::MAX_DEPTH
                && let Some(id) =
                    u32::try_from(self.entries.len() + 1).ok().and_then(NonZeroU32::new)
            {
                self.entries.push(StackEntry { caller, frame, depth });
                ids.insert(number, StackId(id));
            }
        }
        ids
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The depth of each stack that is kept, from each one's number, caller and frame.
    fn depths(stacks: impl IntoIterator<Item = [u32; 3]>) -> BTreeMap<u32, usize> {
        let record = |[index, caller, frame]: [u32; 3]| (index, Stack { index, caller, frame });
        let records = StackRecords {
            frames: [(1, Frame::default())].into(),
            stacks: stacks.into_iter().map(record).collect(),
            ..StackRecords::default()
        };
        let mut all = Stacks::default();
        let ids = all.add(0, records);
        ids.into_iter().map(|(number, id)| (number, all.frames_of(id).count())).collect()
    }

    #[test]
    fn a_stack_with_a_lost_part_or_a_cycle_is_left_out() {
        let stacks = [
            [1, 0, 1],
            [2, 1, 1],
            [4, 3, 1],
            [5, 2, 9],
            [6, 5, 1],
            [7, 7, 1],
            [8, 9, 1],
            [9, 8, 1],
        ];
        assert_eq!(depths(stacks), [(1, 1), (2, 2)].into());
    }

    #[test]
    fn depth_is_bounded() {
        let kept = depths((1..1000).map(|number| [number, number - 1, 1]));
        assert_eq!(kept.into_values().max(), Some(Stack::MAX_DEPTH + 1));
    }
}
