//! Describes the findings of an instrumented run, with the kernel's own names.

use std::fmt;
use std::path::Path;

use gpulap::{Kernel, Place};
use gpulap_spirv::access::{self, Site, Target};

#[derive(Clone, Default)]
pub(crate) struct Findings {
    /// Writes come first.
    pub out_of_bounds: Vec<OutOfBounds>,
    pub races: Vec<Race>,
}

/// The kind of memory that an access reaches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Space {
    /// A binding, by its position among the kernel's parameters.
    Parameter(usize),
    Address,
    Shared,
    Local,
}

/// Accesses that were out of bounds. It displays as a clause that begins with a verb.
#[derive(Clone, Debug)]
pub(crate) struct OutOfBounds {
    pub space: Space,
    pub is_write: bool,
    /// How far past the end at most; `u64::MAX` if that is unknown, or an index was negative.
    pub excess_bytes: u64,
    /// The elements of the array, if an index into it explains the finding.
    length: Option<u64>,
    is_image: bool,
    access: Description,
}

/// A read and a write that nothing orders. It displays as a clause that begins with a verb.
#[derive(Clone, Debug)]
pub(crate) struct Race {
    pub space: Space,
    pub is_between_workgroups: bool,
    /// Whether the side that is described is the write. That depends on the schedule.
    is_write: bool,
    access: Description,
}

#[derive(Clone, Debug)]
struct Description {
    /// Such as `y[1000] at set 0, binding 1`.
    subject: String,
    /// Such as `k.comp:6, invocation [1000, 0, 0]`.
    origin: String,
}

impl Findings {
    pub(super) fn new(kernel: &Kernel, sites: &[Site], found: access::Findings) -> Self {
        let mut out_of_bounds = Vec::new();
        for access::OutOfBounds { occurrence, length, excess_bytes } in found.out_of_bounds {
            let site = &sites[occurrence.site];
            out_of_bounds.push(OutOfBounds {
                space: space(site, &occurrence),
                is_write: site.writes,
                excess_bytes: excess_bytes.unwrap_or(u64::MAX),
                is_image: site.is_image,
                length: length.filter(|_| occurrence.index.is_some()),
                access: Description::new(kernel, site, &occurrence),
            });
        }
        out_of_bounds.sort_by_key(|finding| !finding.is_write);

        let mut races = Vec::new();
        for access::Race { occurrence, is_between_workgroups } in found.races {
            let site = &sites[occurrence.site];
            races.push(Race {
                space: space(site, &occurrence),
                is_between_workgroups,
                is_write: site.writes,
                access: Description::new(kernel, site, &occurrence),
            });
        }
        Self { out_of_bounds, races }
    }
}

fn space(site: &Site, occurrence: &access::Occurrence) -> Space {
    match &site.target {
        Target::Descriptors(range) => {
            Space::Parameter(occurrence.descriptor.unwrap_or(range.start))
        }
        Target::Address | Target::Unknown => Space::Address,
        Target::Shared => Space::Shared,
        Target::Local => Space::Local,
    }
}

impl Description {
    fn new(kernel: &Kernel, site: &Site, occurrence: &access::Occurrence) -> Self {
        let element = match (occurrence.name.as_str(), occurrence.index) {
            ("", _) if site.is_image => "an image".into(),
            (name, _) if site.is_image => name.into(),
            ("", Some(index)) => format!("element {index} of an array"),
            ("", None) => "data".into(),
            (name, Some(index)) => format!("{name}[{index}]"),
            (name, None) => name.into(),
        };
        let subject = match space(site, occurrence) {
            Space::Parameter(position) => match kernel.parameters()[position].place {
                Place::Binding { set, binding, .. } => {
                    format!("{element} at set {set}, binding {binding}")
                }
                _ => element,
            },
            Space::Address => format!("{element} through a device address"),
            Space::Shared => format!("{element} in shared memory"),
            Space::Local => element,
        };
        let mut origin = format!("invocation {:?}", occurrence.invocation);
        if let Some((path, line)) = &site.line {
            let file = Path::new(&**path).file_name().unwrap_or_default();
            origin = format!("{}:{line}, {origin}", file.display());
        }
        Self { subject, origin }
    }
}

fn verb(is_write: bool) -> &'static str {
    if is_write { "writes" } else { "reads" }
}

impl fmt::Display for OutOfBounds {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Description { subject, origin } = &self.access;
        write!(formatter, "{} {subject}, ", verb(self.is_write))?;
        match (self.length, self.excess_bytes) {
            _ if self.is_image => write!(formatter, "outside its edges"),
            (Some(1), _) => write!(formatter, "which has 1 element"),
            (Some(length), _) => write!(formatter, "which has {length} elements"),
            (None, u64::MAX) => write!(formatter, "outside its memory"),
            (None, 1) => write!(formatter, "1 byte past the end"),
            (None, bytes) => write!(formatter, "up to {bytes} bytes past the end"),
        }?;
        write!(formatter, " ({origin})")
    }
}

impl fmt::Display for Race {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Description { subject, origin } = &self.access;
        let [own, other] = [self.is_write, !self.is_write].map(verb);
        write!(formatter, "{own} {subject} while another ")?;
        if self.is_between_workgroups {
            write!(formatter, "workgroup {other} it ({origin})")
        } else {
            write!(formatter, "subgroup {other} it, with no barrier between ({origin})")
        }
    }
}
