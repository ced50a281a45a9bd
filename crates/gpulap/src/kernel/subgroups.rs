//! How a kernel's workgroups are divided into subgroups.

use gpulap_spirv::{Capability, Module};

use super::builder::Request;
use crate::drivers::SubgroupFlags;
use crate::{Capabilities, Features, Result};

/// From this version on, SPIR-V implies both flags.
const IMPLIED_SINCE: (u8, u8) = (1, 6);

/// Returns the subgroup flags to build with: the requested ones that apply to this device, and full
/// subgroups if the kernel uses cooperative matrices.
pub(super) fn flags(
    request: &Request<'_>,
    module: &Module<'_>,
    [width, ..]: [u32; 3],
    device: &Capabilities,
) -> Result<SubgroupFlags> {
    if !device.features.contains(Features::SUBGROUP_SIZE_CONTROL) {
        return Ok(SubgroupFlags::default());
    }
    let varying_size = request.subgroup_flags.varying_size && request.subgroup_size.is_none();
    let has_matrices = module.capabilities().any(|it| it == Capability::CooperativeMatrixKHR);
    let wants_full =
        request.subgroup_flags.full || has_matrices && module.version() < IMPLIED_SINCE;

    let largest_size = match request.subgroup_size {
        Some(size) => size,
        None if varying_size => *device.subgroups.sizes.end(),
        None => device.subgroups.size,
    };
    let can_be_full = width.is_multiple_of(largest_size);
    ensure!(
        can_be_full || !wants_full || !module.capabilities().any(sees_subgroups),
        InvalidArgument,
        "it needs full subgroups, so its workgroup's width must be a multiple of {largest_size} on \
         {}, and is {width}",
        device.name
    );
    Ok(SubgroupFlags { full: wants_full && can_be_full, varying_size })
}

/// Code without these capabilities computes the same result however subgroups are formed.
fn sees_subgroups(capability: Capability) -> bool {
    use Capability::*;
    matches!(
        capability,
        GroupNonUniform
            | GroupNonUniformVote
            | GroupNonUniformArithmetic
            | GroupNonUniformBallot
            | GroupNonUniformShuffle
            | GroupNonUniformShuffleRelative
            | GroupNonUniformClustered
            | GroupNonUniformQuad
            | SubgroupBallotKHR
            | SubgroupVoteKHR
            | CooperativeMatrixKHR
    )
}
