//! The one or two frames that a report names a stack by.

use std::sync::Arc;

use super::Frame;
use super::origin::Origin;
use crate::output::{Cell, Column};

/// A [`Site`], by the numbers of its frames in their tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct SiteId {
    pub(crate) caller: u32,
    pub(crate) via: Option<u32>,
}

impl SiteId {
    /// The site of a stack in which one with the site `outer` calls `frame`.
    pub(super) fn after(outer: Option<Self>, frame: &Frame, frames: &[Arc<Frame>]) -> Option<Self> {
        let number = frame.number as u32;
        match outer {
            _ if frame.origin == Origin::System => outer,
            Some(outer) if frame.origin < frames[outer.caller as usize].origin => {
                Some(if frame.is_hidden() { outer } else { Self { via: Some(number), ..outer } })
            }
            _ => Some(Self { caller: number, via: None }),
        }
    }
}

/// Where work was launched from, as its user thinks of it.
#[derive(Clone, Debug)]
pub(crate) struct Site {
    /// The innermost of the user's own lines or, without one, the next best frame.
    pub(crate) caller: Arc<Frame>,
    /// The innermost frame of a package that `caller` went through, such as a model's layer.
    pub(crate) via: Option<Arc<Frame>>,
}

impl Site {
    pub(crate) fn label(&self) -> String {
        match &self.via {
            Some(via) => format!("{} via {}", self.caller.label(), via.label()),
            None => self.caller.label(),
        }
    }
}

pub(crate) fn caller_columns<R: AsRef<Option<Site>>>() -> [Column<R>; 3] {
    fn frame<R: AsRef<Option<Site>>>(row: &R) -> Option<&Frame> {
        Some(&row.as_ref().as_ref()?.caller)
    }
    [
        Column::field("caller_function", |row| function(frame(row))),
        Column::field("caller_file", |row| file(frame(row))),
        Column::field("caller_line", |row| line(frame(row))),
    ]
}

pub(crate) fn via_columns<R: AsRef<Option<Site>>>() -> [Column<R>; 3] {
    fn frame<R: AsRef<Option<Site>>>(row: &R) -> Option<&Frame> {
        row.as_ref().as_ref()?.via.as_deref()
    }
    [
        Column::field("via_function", |row| function(frame(row))),
        Column::field("via_file", |row| file(frame(row))),
        Column::field("via_line", |row| line(frame(row))),
    ]
}

fn function(frame: Option<&Frame>) -> Cell<'_> {
    frame.map(|frame| Cell::text(frame.name())).into()
}

fn file(frame: Option<&Frame>) -> Cell<'_> {
    frame.and_then(|frame| frame.location.file.as_deref()).map(Cell::text).into()
}

fn line(frame: Option<&Frame>) -> Cell<'_> {
    frame.and_then(|frame| frame.location.line).map(|line| Cell::Id(line.into())).into()
}
