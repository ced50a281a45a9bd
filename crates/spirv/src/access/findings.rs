//! Reads the records of a log.

use super::record::{CHECK_BITS, Check, CheckKind, DETAIL_WORDS, DETAILS, HIGHEST, RECORD_WORDS};
use super::{LogLayout, Program, Target};

/// What went wrong in a dispatch.
#[derive(Clone, Debug, Default)]
pub struct Findings {
    /// One entry for each site or, in a kernel with many sites, for each target and direction.
    pub out_of_bounds: Vec<OutOfBounds>,
    /// For each target, at most one within a workgroup and one between workgroups.
    pub races: Vec<Race>,
}

/// One execution of an access.
#[derive(Clone, Debug)]
pub struct Occurrence {
    /// Its position among the [sites](Program::sites).
    pub site: usize,
    /// The array or variable; empty if it has no name.
    pub name: String,
    /// The index into that array, if one explains the finding.
    pub index: Option<i32>,
    /// The descriptor, if it went through one.
    pub descriptor: Option<usize>,
    /// The memory at or after which its device address is, if it had one.
    pub memory: Option<usize>,
    /// The global id of the invocation.
    pub invocation: [u32; 3],
}

/// Accesses that were out of bounds.
#[derive(Clone, Debug)]
pub struct OutOfBounds {
    /// The access that was nearest to the end.
    pub occurrence: Occurrence,
    /// How many elements its array has, if that is known.
    pub length: Option<u64>,
    /// How far past the end the farthest access reached. It is `None` if that is unknown, or if an
    /// access was before the start.
    pub excess_bytes: Option<u64>,
}

/// A plain read and a plain write of the same bytes, which nothing orders.
#[derive(Clone, Debug)]
pub struct Race {
    /// The later of the two accesses, at the lowest offset that has a race.
    pub occurrence: Occurrence,
    /// Whether the other access is in another workgroup, rather than another subgroup of this one.
    pub is_between_workgroups: bool,
}

impl Program {
    /// Reads the words of a log's [records](LogLayout::records).
    pub fn findings(&self, layout: &LogLayout, records: &[u32]) -> Findings {
        let mut findings = Findings::default();
        for record in records.as_chunks::<{ RECORD_WORDS as usize }>().0 {
            let highest = record[HIGHEST as usize];
            let details = record[DETAILS as usize..].as_chunks::<{ DETAIL_WORDS as usize }>().0;
            let nearest = details.iter().max_by_key(|[negated_amount, ..]| negated_amount);
            let Some(&[_, tag, index, x, y, z]) = nearest.filter(|_| highest > 0) else { continue };
            let Some(check) = self.checks.get(tag as usize % (1 << CHECK_BITS)) else { continue };

            let which = (tag >> CHECK_BITS) as usize;
            let target = &self.sites[check.site].target;
            let mut occurrence = Occurrence {
                site: check.site,
                name: check.name.clone(),
                index: Some(index.cast_signed()),
                descriptor: match target {
                    Target::Descriptors(range) => range.clone().nth(which),
                    _ => None,
                },
                memory: layout
                    .by_address
                    .get(which)
                    .copied()
                    .filter(|_| *target == Target::Address),
                invocation: [x, y, z],
            };
            if let CheckKind::Race { is_between_workgroups, has_index } = check.kind {
                occurrence.index = occurrence.index.filter(|_| has_index);
                findings.races.push(Race { occurrence, is_between_workgroups });
            } else {
                findings.out_of_bounds.push(out_of_bounds(
                    layout,
                    check,
                    occurrence,
                    highest.into(),
                ));
            }
        }
        findings
    }
}

fn out_of_bounds(
    layout: &LogLayout,
    check: &Check,
    mut occurrence: Occurrence,
    highest: u64,
) -> OutOfBounds {
    if let CheckKind::Index { length, stride } = check.kind {
        let is_negative = highest + u64::from(length) > 1 << 31;
        let excess_bytes = (stride > 0 && !is_negative).then_some(highest * u64::from(stride));
        return OutOfBounds { occurrence, length: Some(length.into()), excess_bytes };
    }

    let bytes = occurrence.descriptor.map(|descriptor| layout.descriptor_bytes[descriptor]);
    // A shared variable's size is not kept, and is far below this.
    let has_saturated = highest + bytes.unwrap_or(1 << 20) >= u64::from(u32::MAX);
    let mut length = None;
    match (check.kind, bytes) {
        (CheckKind::Bytes { array: Some((offset, stride)) }, Some(bytes)) => {
            length = bytes.saturating_sub(offset).checked_div(stride.into());
            // An inner index or the extent of a matrix may be to blame instead.
            let is_outside = |&index: &i32| Some(index.cast_unsigned().into()) >= length;
            occurrence.index = occurrence.index.filter(is_outside);
        }
        (CheckKind::Bytes { array: Some(_) }, None) => {}
        _ => occurrence.index = None,
    }
    OutOfBounds { occurrence, length, excess_bytes: (!has_saturated).then_some(highest) }
}
