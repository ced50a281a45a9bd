//! A view's columns, and the values in them.

use std::borrow::Cow;
use std::cmp::Ordering;

use serde::{Serialize, Serializer};
use serde_json::Value;

use super::name::shorten_names;
use super::place::shorten_place;
use super::{text, units};
use crate::stacks::Stack;

/// One value, with enough meaning for each format to write it well.
#[derive(Clone, Debug)]
pub enum Cell<'a> {
    /// Not known.
    Missing,
    /// Yes or no.
    Flag(bool),
    /// A number that names something.
    Id(u64),
    /// Nanoseconds since the recording's start.
    Moment(i64),
    /// How many.
    Count(u64),
    /// An old count and a new count.
    Recount(u64, u64),
    /// How long, in nanoseconds.
    Time(u64),
    /// Nanoseconds, estimated from a sample.
    EstimatedTime(u64),
    /// How many bytes.
    Size(u64),
    /// Bytes a second.
    Rate(u64),
    /// A fraction of 1.
    Share(f64),
    /// A rise or a fall, as a fraction of what was.
    Change(f64),
    /// Any other quantity.
    Number(f64),
    /// Untrusted text.
    Text(Cow<'a, str>),
    /// An object in JSON; `name=value;…` elsewhere.
    Pairs(&'a [(String, Value)]),
    /// An array in JSON; a shell's words elsewhere.
    Words(&'a [String]),
    /// An array of frames in JSON; `frame;…` elsewhere.
    Stack(&'a Stack),
}

impl<'a> Cell<'a> {
    /// Text, borrowed or owned.
    pub fn text(text: impl Into<Cow<'a, str>>) -> Self {
        Self::Text(text.into())
    }

    /// The value without unit or rounding.
    pub(crate) fn exact(self) -> Cow<'a, str> {
        match self {
            Self::Missing => "".into(),
            Self::Flag(flag) => if flag { "true" } else { "false" }.into(),
            Self::Moment(ns) => ns.to_string().into(),
            Self::Share(number) | Self::Change(number) | Self::Number(number) => {
                number.to_string().into()
            }
            Self::Text(text) => text,
            Self::Stack(stack) => stack.to_string().into(),
            Self::Words(words) => {
                shlex::try_join(words.iter().map(|it| &**it)).unwrap_or_default().into()
            }
            Self::Pairs(pairs) => {
                let pair = |(name, value): &(String, Value)| match value {
                    Value::String(text) => format!("{name}={text}"),
                    _ => format!("{name}={value}"),
                };
                pairs.iter().map(pair).collect::<Vec<_>>().join(";").into()
            }
            Self::Id(n)
            | Self::Count(n)
            | Self::Recount(_, n)
            | Self::Time(n)
            | Self::EstimatedTime(n)
            | Self::Size(n)
            | Self::Rate(n) => n.to_string().into(),
        }
    }

    /// The value for a terminal.
    pub(crate) fn readable(self) -> String {
        match self {
            Self::Flag(flag) => if flag { "yes" } else { "no" }.into(),
            Self::Moment(ns) => units::moment(ns),
            Self::Recount(old, new) if old != new => format!("{old} → {new}"),
            Self::Time(ns) => units::time(ns),
            Self::EstimatedTime(ns) => format!("~{}", units::time(ns)),
            Self::Size(bytes) => units::size(bytes),
            Self::Rate(rate) => units::rate(rate),
            Self::Share(fraction) => units::percent(fraction),
            Self::Change(fraction) => units::change(fraction),
            _ => text::printable(&self.exact()).into_owned(),
        }
    }

    pub(super) fn is_text(&self) -> bool {
        matches!(self, Self::Text(_) | Self::Pairs(_) | Self::Words(_) | Self::Stack(_))
    }

    /// Quantities sort descending; names, ids and timestamps ascending. Missing values come last.
    pub(super) fn rank(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Missing, Self::Missing) => Ordering::Equal,
            (Self::Missing, _) => Ordering::Greater,
            (_, Self::Missing) => Ordering::Less,
            (Self::Id(a), Self::Id(b)) => a.cmp(b),
            (Self::Moment(a), Self::Moment(b)) => a.cmp(b),
            (Self::Text(a), Self::Text(b)) => a.cmp(b),
            (Self::Stack(a), Self::Stack(b)) => {
                a.frames.iter().map(|it| &it.location).cmp(b.frames.iter().map(|it| &it.location))
            }
            (Self::Share(a), Self::Share(b))
            | (Self::Change(a), Self::Change(b))
            | (Self::Number(a), Self::Number(b)) => b.total_cmp(a),
            _ => other.amount().cmp(&self.amount()),
        }
    }

    fn amount(&self) -> Option<u64> {
        match *self {
            Self::Flag(flag) => Some(flag.into()),
            Self::Count(n)
            | Self::Recount(_, n)
            | Self::Time(n)
            | Self::EstimatedTime(n)
            | Self::Size(n)
            | Self::Rate(n) => Some(n),
            _ => None,
        }
    }
}

impl From<Option<Self>> for Cell<'_> {
    fn from(cell: Option<Self>) -> Self {
        cell.unwrap_or(Self::Missing)
    }
}

impl Serialize for Cell<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Flag(flag) => flag.serialize(serializer),
            Self::Id(id) => id.serialize(serializer),
            Self::Moment(ns) => ns.serialize(serializer),
            Self::Share(number) | Self::Change(number) | Self::Number(number) => {
                number.serialize(serializer)
            }
            Self::Text(text) => text.serialize(serializer),
            Self::Words(words) => words.serialize(serializer),
            Self::Stack(stack) => stack.serialize(serializer),
            Self::Pairs(pairs) => serializer.collect_map(pairs.iter().map(|(k, v)| (k, v))),
            _ => self.amount().serialize(serializer),
        }
    }
}

/// One column of rows of type `R`: a field of JSON and CSV, a column of the table, or both.
pub struct Column<R> {
    pub(super) field: Option<&'static str>,
    pub(super) heading: Option<&'static str>,
    pub(super) spare: bool,
    pub(super) optional: bool,
    pub(super) elastic: bool,
    pub(super) has_names: bool,
    has_places: bool,
    pub(super) cell: fn(&R) -> Cell<'_>,
}

impl<R> Column<R> {
    /// A field of JSON and CSV. Its name is promised to users.
    pub fn field(name: &'static str, cell: fn(&R) -> Cell<'_>) -> Self {
        Self { field: Some(name), ..Self::new(cell) }
    }

    /// A column that only the table has.
    pub fn table(heading: &'static str, cell: fn(&R) -> Cell<'_>) -> Self {
        Self::new(cell).shown(heading)
    }

    fn new(cell: fn(&R) -> Cell<'_>) -> Self {
        Self {
            field: None,
            heading: None,
            spare: false,
            optional: false,
            elastic: false,
            has_names: false,
            has_places: false,
            cell,
        }
    }

    /// The table shows this field too.
    pub fn shown(self, heading: &'static str) -> Self {
        Self { heading: Some(heading), ..self }
    }

    /// The table leaves this column out if it is empty, or if there is no room.
    pub fn spare(self) -> Self {
        Self { spare: true, ..self.optional() }
    }

    /// The table leaves it out if it is empty.
    pub fn optional(self) -> Self {
        Self { optional: true, ..self }
    }

    /// The table may shorten its text.
    pub fn elastic(self) -> Self {
        Self { elastic: true, ..self }
    }

    /// This column's text identifies the rows, so it is shortened by keeping what differs between
    /// them.
    pub fn names(self) -> Self {
        Self { has_names: true, ..self.elastic() }
    }

    /// This column's text is the label of a frame, which is shortened by keeping its line.
    pub(crate) fn places(self) -> Self {
        Self { has_places: true, ..self.elastic() }
    }

    /// What each of `rows` shows in it. An elastic column's text fits in `width`.
    pub(crate) fn texts(&self, rows: &[R], width: usize) -> Vec<String> {
        if self.has_names {
            let names = Vec::from_iter(rows.iter().map(|row| self.cell(row).exact()));
            return shorten_names(&names, width);
        }
        let width = if self.elastic { width } else { usize::MAX };
        let shorten = if self.has_places { shorten_place } else { text::shorten };
        rows.iter().map(|row| shorten(&self.cell(row).readable(), width).into()).collect()
    }

    pub(crate) fn cell<'a>(&self, row: &'a R) -> Cell<'a> {
        (self.cell)(row)
    }
}

/// The columns that JSON and CSV have, with their names.
pub(super) fn fields<R>(columns: &[Column<R>]) -> impl Iterator<Item = (&'static str, &Column<R>)> {
    columns.iter().filter_map(|column| Some((column.field?, column)))
}

/// The columns that a table has, with their headings.
pub(crate) fn shown<R>(columns: &[Column<R>]) -> impl Iterator<Item = (&'static str, &Column<R>)> {
    columns.iter().filter_map(|column| Some((column.heading?, column)))
}
