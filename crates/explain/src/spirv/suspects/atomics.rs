//! Atomics that a workgroup could combine.

use gpulap_spirv::analysis::WhatIf;

use super::{Estimate, Remedy, Suspect, figure, grouped};
use crate::Kind;
use crate::spirv::patterns::{AtomicTarget, Pattern};
use crate::spirv::profile::{Buffer, Profile};
use crate::spirv::rows::Places;

/// Atomics contend from this many to each address, or from this many lanes of one request.
const CONTENDED: f64 = 64.0;
const CONTENDED_LANES: f64 = 4.0;

/// Contended atomics are evident if they are this share of all accesses to buffers.
const EVIDENT_SHARE: f64 = 0.25;

pub(super) fn atomics(profile: &Profile<'_>, places: &Places) -> Vec<Suspect> {
    let sites = &profile.outline.sites;
    let count = |sites: &mut dyn Iterator<Item = usize>| {
        sites.map(|site| profile.accesses(site) as f64).sum::<f64>()
    };
    let buffer_accesses = count(&mut profile.sites_where(|site| Buffer::of(site).is_some()));
    let groups = grouped(
        profile.sites_where(|it| it.site.is_atomic && it.site.writes),
        |site| AtomicTarget::of(&sites[site]),
        |site| profile.accesses(site) as f64,
    );
    let suspect = |group: Vec<usize>| {
        let atomics = count(&mut group.iter().copied());
        let first = &sites[group[0]];
        let mut stores = profile.sites_where(|it| it.site.writes && !it.site.is_atomic);
        let has_stores = stores.any(|site| sites[site].site.target == first.site.target);
        let addresses = match (Buffer::of(first), &profile.touched) {
            (Some(Buffer::Binding(range)), Some(touched)) if !has_stores => {
                Some(touched.within(range)[1] / first.bytes.unwrap_or(4))
            }
            _ => None,
        };
        let pattern = profile.patterns.of(group.iter().copied());
        let lanes_per_address = pattern.lanes as f64 / pattern.addresses.max(1) as f64;
        let per_address = addresses.map_or(0.0, |addresses| atomics / addresses.max(1) as f64);
        let spread = match addresses {
            Some(1) => "one address".into(),
            Some(addresses) => format!("{addresses} addresses"),
            None => {
                format!("addresses that {} lanes of a subgroup share", figure(lanes_per_address))
            }
        };
        let repeats = profile.patterns.atomic_repeats.get(&AtomicTarget::of(first)).copied();
        let remedy = match repeats {
            Some(repeats) => format!("which leaves about {:.0}", atomics / repeats),
            None => "and let one invocation do the atomic".into(),
        };
        let is_combinable = group.iter().all(|&site| sites[site].is_combinable);
        let is_contended = per_address >= CONTENDED || lanes_per_address >= CONTENDED_LANES;
        Suspect {
            kind: Kind::Atomics,
            position: Some(first.site.position),
            text: format!(
                "{atomics} atomics on {} go to {spread}. Combine values in the subgroup or the \
                 workgroup first, {remedy}.",
                profile.names(&group)
            ),
            is_evident: is_contended
                && Buffer::of(first).is_some()
                && atomics >= EVIDENT_SHARE * buffer_accesses
                && repeats.is_none_or(|repeats| repeats >= 2.0),
            is_bound: true,
            remedy: Some(Remedy {
                description: format!(
                    "the atomics on {} were gone",
                    profile.sites_in_words(places, &group)
                ),
                changes: vec![WhatIf::NoAtomics(group)],
                estimate: Estimate::Saves(
                    repeats.map_or(1.0, |repeats| removed_share(pattern, is_combinable, repeats)),
                ),
            }),
        }
    };
    groups.into_iter().map(suspect).collect()
}

/// The share of the atomics that reach memory which goes if one is left for each workgroup and
/// address, where there are now `repeats`.
fn removed_share(pattern: Pattern, is_combinable: bool, repeats: f64) -> f64 {
    // The compiler has already made one atomic of each such request.
    let is_combined = is_combinable && pattern.addresses == pattern.requests;
    let issued = if is_combined { pattern.requests } else { pattern.lanes };
    let left = pattern.lanes as f64 / repeats;
    (1.0 - left / issued.max(1) as f64).max(0.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_remedy_leaves_one_atomic_for_each_workgroup_and_address() {
        // One workgroup makes 128 requests of 32 lanes.
        let with =
            |addresses| Pattern { requests: 128, lanes: 4096, addresses, ..Pattern::default() };
        assert_eq!(removed_share(with(128), true, 4096.0), 127.0 / 128.0);
        assert_eq!(removed_share(with(128), false, 4096.0), 4095.0 / 4096.0);
        assert_eq!(removed_share(with(4096), true, 4.0), 0.75);
        assert_eq!(removed_share(with(4096), true, 1.0), 0.0);
    }
}
