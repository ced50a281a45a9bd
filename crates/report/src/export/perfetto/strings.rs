//! Interning: each text is in the trace once, and is a number after that.

use std::borrow::Cow;

use foldhash::HashMap;
use gpulap_trace::record::short_id;

use super::schema::interned;
use super::wire::Fields;
use crate::output::text::hex;
use crate::stacks::{CallTree, NodeId};

/// Push constants can hold a counter, so the table is cleared once it takes about this much memory.
const MAX_BYTES: usize = 32 << 20;

/// What an entry takes besides its key.
const ENTRY_BYTES: usize = 96;

/// A text in the form that the caller has. It is formatted only when it is new.
#[derive(Clone, Copy)]
pub(super) enum Text<'a> {
    Category(&'static str),
    EventName(&'a str),
    ArgumentName(&'static str),
    /// One of an argument's few values.
    Word(&'static str),
    Id(u64),
    Grid([u32; 3]),
    Hex(&'a [u8]),
    /// A stack's frames, outermost first, each on a line.
    Stack(&'a CallTree, NodeId),
    /// The line that the stack is known by.
    Caller(&'a CallTree, NodeId),
}

impl<'a> Text<'a> {
    fn format(self) -> (u64, Cow<'a, str>) {
        match self {
            Self::Category(name) => (interned::CATEGORIES, name.into()),
            Self::EventName(name) => (interned::EVENT_NAMES, name.into()),
            Self::ArgumentName(name) => (interned::ANNOTATION_NAMES, name.into()),
            Self::Word(word) => (interned::ANNOTATION_STRINGS, word.into()),
            Self::Id(id) => (interned::ANNOTATION_STRINGS, short_id(id).into()),
            Self::Grid([x, y, z]) => (interned::ANNOTATION_STRINGS, format!("{x}x{y}x{z}").into()),
            Self::Hex(bytes) => (interned::ANNOTATION_STRINGS, hex(bytes).into()),
            Self::Stack(tree, node) => {
                let lines = tree.stack(Some(node)).to_string().replace(';', "\n");
                (interned::ANNOTATION_STRINGS, lines.into())
            }
            Self::Caller(tree, node) => {
                let label = tree.site(tree.site_id(Some(node))).map(|site| site.label());
                (interned::ANNOTATION_STRINGS, label.unwrap_or_default().into())
            }
        }
    }
}

#[derive(Default)]
pub(super) struct Strings {
    /// Categories and the names of arguments are few, and quicker to search than to hash.
    categories: Vec<(&'static str, u64)>,
    argument_names: Vec<(&'static str, u64)>,
    words: Vec<(&'static str, u64)>,
    event_names: HashMap<Box<str>, u64>,
    ids: HashMap<u64, u64>,
    grids: HashMap<[u32; 3], u64>,
    hexes: HashMap<Box<[u8]>, u64>,
    stacks: HashMap<NodeId, u64>,
    callers: HashMap<NodeId, u64>,
    count: u64,
    bytes: usize,
    /// The entries that the trace does not have yet.
    pub(super) fresh: Fields,
}

impl Strings {
    pub(super) fn is_full(&self) -> bool {
        self.bytes > MAX_BYTES
    }

    #[inline]
    pub(super) fn number(&mut self, text: Text<'_>) -> u64 {
        let among = |few: &[(&str, u64)], name| few.iter().find(|it| it.0 == name).map(|it| it.1);
        let known = match text {
            Text::Category(name) => among(&self.categories, name),
            Text::ArgumentName(name) => among(&self.argument_names, name),
            Text::Word(word) => among(&self.words, word),
            Text::EventName(name) => self.event_names.get(name).copied(),
            Text::Id(id) => self.ids.get(&id).copied(),
            Text::Grid(grid) => self.grids.get(&grid).copied(),
            Text::Hex(bytes) => self.hexes.get(bytes).copied(),
            Text::Stack(_, node) => self.stacks.get(&node).copied(),
            Text::Caller(_, node) => self.callers.get(&node).copied(),
        };
        known.unwrap_or_else(|| self.add(text))
    }

    #[cold]
    fn add(&mut self, text: Text<'_>) -> u64 {
        self.count += 1;
        let number = self.count;
        match text {
            Text::Category(name) => self.categories.push((name, number)),
            Text::ArgumentName(name) => self.argument_names.push((name, number)),
            Text::Word(word) => self.words.push((word, number)),
            Text::EventName(name) => _ = self.event_names.insert(name.into(), number),
            Text::Id(id) => _ = self.ids.insert(id, number),
            Text::Grid(grid) => _ = self.grids.insert(grid, number),
            Text::Hex(bytes) => _ = self.hexes.insert(bytes.into(), number),
            Text::Stack(_, node) => _ = self.stacks.insert(node, number),
            Text::Caller(_, node) => _ = self.callers.insert(node, number),
        }
        let (table, spelled) = text.format();
        self.bytes += ENTRY_BYTES + spelled.len();
        self.fresh.message(table, |entry| {
            entry.number(interned::IID, number);
            entry.text(interned::TEXT, &spelled);
        });
        number
    }
}
