//! Frames with names, and whole stacks of them.

use std::fmt;
use std::sync::Arc;

use gpulap_trace::read::{FrameEntry, Symbol};
use serde::{Serialize, Serializer};

use super::Site;
use super::origin::{self, Origin, base_name};
use crate::output::text::shorten;

/// A longer name or path loses its middle. Every stack repeats those of its callers.
const MAX_TEXT_WIDTH: usize = 1000;

/// A function's name is shortened to this in a label.
const LABEL_NAME_WIDTH: usize = 80;

/// The function of the frame that stands for the outer part of a stack that was too deep.
const TRUNCATED: &str = "(truncated)";

/// What makes two frames equal, in any process.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub(crate) struct Location {
    /// Such as `libfoo.so+0x1234` if the name is not known.
    pub(crate) function: String,
    /// The source file or, if a native frame has none, its binary.
    pub(crate) file: Option<String>,
    pub(crate) line: Option<u32>,
}

impl Location {
    fn new(function: &str, file: &str, line: Option<u32>) -> Self {
        Self {
            function: shorten(function, MAX_TEXT_WIDTH).into(),
            file: (!file.is_empty()).then(|| shorten(file, MAX_TEXT_WIDTH).into()),
            line: line.filter(|&line| line > 0),
        }
    }
}

/// A place in the program's code.
#[derive(Debug)]
pub(crate) struct Frame {
    /// Its position among the frames of its tree.
    pub(crate) number: usize,
    pub(crate) location: Location,
    /// As much of the file's path as tells it from the tree's other files.
    pub(crate) short_file: String,
    pub(super) origin: Origin,
    operator: Option<String>,
}

impl Frame {
    /// The frames that a recorded one stands for, outermost first. The tree numbers them.
    pub(super) fn all_of(entry: &FrameEntry, symbols: &[Symbol]) -> Vec<Self> {
        let frame = |location, origin, operator| Self {
            number: 0,
            location,
            short_file: String::new(),
            origin,
            operator,
        };
        let path = String::from_utf8_lossy(&entry.file.path);
        let Some(address) = entry.record.address else {
            let function = &entry.record.function;
            let location = Location::new(function, &path, Some(entry.record.line));
            return vec![frame(location, Origin::of_python(function, &path), None)];
        };
        if symbols.is_empty() {
            let function = format!("{}+{address:#x}", base_name(&path));
            let origin = Origin::of_native(&path, None, None);
            return vec![frame(Location::new(&function, &path, None), origin, None)];
        }
        let named = |Symbol { function, file, line }: &Symbol| {
            let location = Location::new(function, file.as_deref().unwrap_or(&path), *line);
            let origin = Origin::of_native(&path, Some(function), file.as_deref());
            match origin::operator(function) {
                Some(name) => {
                    frame(location, Origin::Operator, Some(shorten(name, MAX_TEXT_WIDTH).into()))
                }
                None => frame(location, origin, None),
            }
        };
        symbols.iter().map(named).collect()
    }

    /// The function or, in a backward pass, its operator.
    pub(crate) fn name(&self) -> &str {
        self.operator.as_deref().unwrap_or(&self.location.function)
    }

    /// Whether an outline of a stack leaves it out.
    pub(crate) fn is_hidden(&self) -> bool {
        let is_library = self.origin < Origin::Package || self.origin == Origin::OwnAddress;
        is_library && self.location.function != TRUNCATED
    }

    /// For people: `model.py:30 in Net.forward`, `net::run in libnet.so` or `MmBackward0`.
    pub(crate) fn label(&self) -> String {
        let name = self.short_name();
        match self.location.line {
            _ if self.operator.is_some() || self.location.file.is_none() => name,
            Some(line) => format!("{}:{line} in {name}", self.short_file),
            None if self.is_unnamed() => name,
            None => format!("{name} in {}", self.short_file),
        }
    }

    /// For a box that may show only its beginning: `Net.forward, model.py:30`.
    pub(crate) fn caption(&self) -> String {
        match self.location.line.filter(|_| self.operator.is_none()) {
            Some(line) => format!("{}, {}:{line}", self.short_name(), self.short_file),
            None => self.label(),
        }
    }

    /// [`Self::name`] without the parameters of C++.
    fn short_name(&self) -> String {
        let name = self.name().trim_start_matches("void ");
        let mut depth = 0;
        let mut previous = ' ';
        let parameters = name.find(|next: char| {
            let follows_name = previous.is_alphanumeric() || matches!(previous, '_' | '>');
            depth += i32::from(next == '<') - i32::from(next == '>');
            previous = next;
            next == '(' && depth == 0 && follows_name
        });
        shorten(&name[..parameters.unwrap_or(name.len())], LABEL_NAME_WIDTH).into()
    }

    fn is_unnamed(&self) -> bool {
        let Location { function, file, .. } = &self.location;
        let offset = file.as_ref().and_then(|file| function.strip_prefix(base_name(file)));
        offset.is_some_and(|offset| offset.starts_with("+0x"))
    }
}

/// For tools: `Net.forward (/src/model.py:30)`. It has no `;`, which separates frames.
impl fmt::Display for Frame {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Location { function, file, line } = &self.location;
        let text = match (file, line) {
            (Some(file), Some(line)) => format!("{function} ({file}:{line})"),
            (Some(file), None) if !self.is_unnamed() => format!("{function} ({file})"),
            _ => function.clone(),
        };
        formatter.write_str(&text.replace(';', ","))
    }
}

/// A call stack. It is empty if none was recorded.
#[derive(Clone, Debug, Default)]
pub struct Stack {
    /// Outermost first.
    pub(crate) frames: Vec<Arc<Frame>>,
    pub(crate) site: Option<Site>,
}

impl Stack {
    /// The frames that people want to see: all, or else those outside frameworks and drivers.
    pub(crate) fn outline(&self, all_frames: bool) -> impl Iterator<Item = &Arc<Frame>> {
        let caller = self.site.as_ref().map(|site| site.caller.number);
        self.frames.iter().filter(move |frame| {
            all_frames || !frame.is_hidden() || caller.is_none_or(|it| it == frame.number)
        })
    }
}

impl fmt::Display for Stack {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, frame) in self.frames.iter().enumerate() {
            write!(formatter, "{}{frame}", if position > 0 { ";" } else { "" })?;
        }
        Ok(())
    }
}

impl Serialize for Stack {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.frames.iter().map(|frame| &frame.location))
    }
}
