//! Whether accesses stay within their buffers.
//!
//! SPIR-V is instrumented, which sees every access. Other code runs [between guard regions, and
//! against unmapped memory](Placement).

use gpulap::{Error, Result};

use crate::Workload;
use crate::buffers::{DeviceBuffers, Overrun, Placement};
use crate::instrumented::{Findings, OutOfBounds, Race, Space};
use crate::runner::Runner;
use crate::variant::Fitted;

/// The step in which each buffer ends where its mapping does.
pub(super) const MAPPING_END_STEP: &str = "with nothing mapped behind its buffers";

pub(super) const GUARDED_STEP: &str = "with guard regions around its buffers";

/// The findings of an instrumented run, with the variant whose parameters they refer to.
#[derive(Clone, Copy)]
pub(super) struct Inspected<'a> {
    pub fitted: &'a Fitted,
    pub findings: &'a Findings,
}

impl<'a> Inspected<'a> {
    /// Renumbers a parameter by its input, so that different variants' findings can be compared.
    fn space(self, space: Space) -> Space {
        match space {
            Space::Parameter(position) => Space::Parameter(self.fitted.inputs[position]),
            other => other,
        }
    }

    /// An access out of bounds that goes further than any of the baseline's. A captured program may
    /// count on robust buffer access, and its edits then may too.
    pub fn stray_access(self, baseline: Inspected<'_>) -> Option<&'a OutOfBounds> {
        self.findings.out_of_bounds.iter().find(|access| {
            !baseline.findings.out_of_bounds.iter().any(|known| {
                baseline.space(known.space) == self.space(access.space)
                    && known.is_write == access.is_write
                    && known.excess_bytes >= access.excess_bytes
            })
        })
    }

    /// A race in a space in which the baseline has none.
    pub fn race(self, baseline: Inspected<'_>) -> Option<&'a Race> {
        let is_known = |race: &Race| {
            baseline
                .findings
                .races
                .iter()
                .any(|it| baseline.space(it.space) == self.space(race.space))
        };
        self.findings.races.iter().find(|race| !is_known(race))
    }
}

/// Returns a runner on new buffers with this placement, if the device supports it.
pub(super) fn placed<'a>(
    runner: &Runner<'a>,
    workload: &'a Workload,
    placement: Placement,
) -> Result<Option<Runner<'a>>> {
    let buffers = DeviceBuffers::new(
        runner.buffers.queue.clone(),
        workload,
        &runner.buffers.descriptors,
        placement,
    )?;
    Ok(buffers.map(|buffers| Runner::new(buffers, runner.watchdog)))
}

/// Describes an overrun in a clause, such as `writes byte 4000 of input 1, which has 4000 bytes`.
pub(super) fn describe_overrun(
    workload: &Workload,
    Overrun { memory, offset }: &Overrun,
) -> String {
    let bytes = workload.memories()[*memory];
    let index = (0..workload.inputs.len()).rfind(|&index| workload.locate(index).0 == *memory);
    let name = index.map_or(format!("memory {memory}"), |index| format!("input {index}"));
    format!("writes byte {offset} of {name}, which has {bytes} bytes")
}

/// The error for a baseline that goes out of bounds as `clause` describes.
pub(super) fn bounds_error(baseline: &Fitted, clause: &str, is_buffer: bool) -> Error {
    let name = &baseline.variant.name;
    let grid = baseline.variant.grid;
    if is_buffer {
        error!(InvalidArgument, "an input is too small for the grid {grid:?}: {name} {clause}")
            .with_remedy("Give a larger input or fewer groups, or guard the access")
    } else {
        error!(InvalidArgument, "{name} {clause}")
            .with_remedy("Fix that index, or leave out the check out_of_bounds to run it anyway")
    }
}

/// The error for an access that the baseline's instrumented code has found out of bounds.
pub(super) fn out_of_bounds_error(baseline: &Fitted, access: &OutOfBounds) -> Error {
    let is_buffer = matches!(access.space, Space::Parameter(_) | Space::Address);
    bounds_error(baseline, &access.to_string(), is_buffer)
}
