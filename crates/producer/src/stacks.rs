//! Adds call stacks to the recording. Each is turned into text only once.

use foldhash::HashMap;
use gpulap_trace::record::{Frame, Stack};
use gpulap_trace::write::{Sink, StackTable};

use crate::Producer;

/// Beyond this many stacks, with every outer part of one, or this much text, no more are added.
const MAX_STACKS: usize = 1 << 18;
const MAX_TEXT_BYTES: usize = 16 << 20;

/// Every stack's number fits this many bits.
pub const STACK_NUMBER_BITS: u32 = (MAX_STACKS + Stack::MAX_DEPTH + 1).ilog2() + 1;

/// The function that stands for the outer frames of a stack that is too deep.
const TRUNCATED: &str = "(truncated)";

#[derive(Default)]
pub(crate) struct KnownStacks {
    /// By a stack's fingerprint.
    numbers: HashMap<u64, u32>,
    table: StackTable,
    is_full: bool,
}

/// Takes the frames of a new stack, innermost first.
pub struct StackBuilder<'a> {
    table: &'a mut StackTable,
    sink: &'a Sink,
    frames: Vec<u32>,
}

impl StackBuilder<'_> {
    /// Adds a frame whose source is known.
    pub fn source(&mut self, function: String, path: &[u8], line: u32) {
        self.add(path, &[], Frame { function, line, ..Frame::default() });
    }

    /// Adds a frame of compiled code, at an address of its file.
    pub fn native(&mut self, path: &[u8], build_id: &[u8], address: u64) {
        self.add(path, build_id, Frame { address: Some(address), ..Frame::default() });
    }

    fn add(&mut self, path: &[u8], build_id: &[u8], frame: Frame) {
        let frame = match self.frames.len() {
            ..Stack::MAX_DEPTH => {
                Frame { file: self.table.file(&mut self.sink, path, build_id), ..frame }
            }
            Stack::MAX_DEPTH => Frame { function: TRUNCATED.into(), ..Frame::default() },
            _ => return,
        };
        self.frames.push(self.table.frame(&mut self.sink, frame));
    }

    fn finish(self) -> u32 {
        let Self { table, mut sink, frames } = self;
        frames.into_iter().rfold(0, |caller, frame| table.stack(&mut sink, caller, frame))
    }
}

impl Producer {
    /// Returns the number of the stack that has this fingerprint, or 0 if there is no room for it.
    /// If it is new, `describe` is called and its frames are added to the recording.
    pub fn stack(&self, fingerprint: u64, describe: impl FnOnce(&mut StackBuilder<'_>)) -> u32 {
        let KnownStacks { numbers, table, is_full } = &mut *self.stacks.lock();
        if let Some(&number) = numbers.get(&fingerprint) {
            return number;
        }
        if table.stack_count() >= MAX_STACKS || table.text_bytes() >= MAX_TEXT_BYTES {
            if !std::mem::replace(is_full, true) {
                self.sink.warn(format!(
                    "The program has more than {MAX_STACKS} call paths, or {} MiB of their names, \
                     so later ones are left out. Record a shorter time, or use --stacks python.",
                    MAX_TEXT_BYTES >> 20
                ));
            }
            return 0;
        }
        // Code that is compiled again and again has new fingerprints for the same text.
        if numbers.len() >= MAX_STACKS {
            numbers.clear();
        }
        let mut builder = StackBuilder { table, sink: &self.sink, frames: Vec::new() };
        describe(&mut builder);
        *numbers.entry(fingerprint).or_insert(builder.finish())
    }
}

#[cfg(test)]
mod tests {
    use gpulap_trace::options::Options;

    use super::*;

    /// Adds a stack of one function, at these lines.
    fn add(producer: &Producer, fingerprint: u64, lines: impl Iterator<Item = u32>) -> u32 {
        producer.stack(fingerprint, |stack| {
            lines.for_each(|line| stack.source("step".into(), b"a.py", line));
        })
    }

    #[test]
    fn stacks_share_their_outer_frames_and_are_described_once() {
        let producer = Producer::new(Sink::discarding(), Options::default());
        assert_eq!(add(&producer, 7, [3, 2, 1].into_iter()), 3);
        assert_eq!(add(&producer, 8, [4, 2, 1].into_iter()), 4);
        assert_eq!(add(&producer, 9, [3, 2, 1].into_iter()), 3);
        assert_eq!(producer.stack(8, |_| panic!("it is known")), 4);
    }

    #[test]
    fn depth_and_number_are_bounded_and_known_stacks_stay() {
        let producer = Producer::new(Sink::discarding(), Options::default());
        let deep = add(&producer, 0, 0..1000);
        assert_eq!(deep as usize, Stack::MAX_DEPTH + 1);
        let numbers = (1..2000).map(|outer| add(&producer, outer.into(), (0..200).chain([outer])));
        assert_eq!(numbers.last(), Some(0));
        assert!(producer.stacks.lock().table.stack_count() <= MAX_STACKS + Stack::MAX_DEPTH);
        assert_eq!(add(&producer, 0, 0..1000), deep);
    }
}
