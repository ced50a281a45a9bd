//! Loads that a kernel waits for, while the memory has bandwidth to spare.

use gpulap_spirv::analysis::{Analysis, WhatIf};

use super::memory::is_buffer_load;
use super::{Remedy, Suspect, figure, grouped};
use crate::Kind;
use crate::spirv::profile::{Buffer, Profile};

/// A chain is evident from this many loads in each invocation, if they are this share of all loads.
const LONG_CHAIN: f64 = 8.0;
const EVIDENT_SHARE: f64 = 0.25;

/// Loads that each need the result of the last. No what-if can change those, as they give addresses.
pub(super) fn chained_loads(profile: &Profile<'_>, analysis: &Analysis<'_>) -> Vec<Suspect> {
    let accesses = |site: usize| profile.accesses(site) as f64;
    let all: f64 = profile.sites_where(is_buffer_load).map(accesses).sum();
    let chained = analysis.chained_loads(profile.sites_where(is_buffer_load));
    let suspect = |group: Vec<usize>| {
        let loads: f64 = group.iter().copied().map(accesses).sum();
        let each = loads / profile.invocations() as f64;
        (each >= LONG_CHAIN && loads >= EVIDENT_SHARE * all).then(|| Suspect {
            kind: Kind::MemoryLatency,
            position: Some(profile.position(group[0])),
            text: format!(
                "Each invocation waits for {} loads of {} whose addresses follow from the \
                 iteration before. Compute the addresses without loading them, or follow more \
                 chains at once.",
                figure(each),
                profile.names(&group)
            ),
            is_evident: true,
            is_bound: true,
            remedy: None,
        })
    };
    let own_loop = |site| profile.outline.loop_of(profile.position(site));
    grouped(chained.into_iter(), own_loop, accesses).into_iter().filter_map(suspect).collect()
}

/// The loads of the buffer that brings in the most data.
pub(super) fn largest_buffer(profile: &Profile<'_>) -> Vec<Suspect> {
    let sites = &profile.outline.sites;
    let groups = grouped(
        profile.sites_where(is_buffer_load),
        |site| Buffer::of(&sites[site]),
        |site| profile.site_bytes(site),
    );
    let unique_bytes = |group: &Vec<usize>| match (Buffer::of(&sites[group[0]]), &profile.touched) {
        (Some(Buffer::Binding(range)), Some(touched)) => touched.within(range)[0],
        _ => group.iter().map(|&site| profile.site_bytes(site)).sum::<f64>() as u64,
    };
    let Some(group) = groups.into_iter().max_by_key(unique_bytes) else { return Vec::new() };
    let name = profile.names(&group);
    let accesses: f64 = group.iter().map(|&site| profile.accesses(site) as f64).sum();
    let bytes: f64 = group.iter().map(|&site| profile.site_bytes(site)).sum();
    vec![Suspect {
        kind: Kind::MemoryLatency,
        position: Some(profile.position(group[0])),
        text: format!(
            "The kernel waits for its loads of {name}, which take {} bytes each, without using the memory's bandwidth. Keep more \
             bytes in flight: use wider loads, issue several before using any, or run more invocations at once.",
            figure(bytes / accesses)
        ),
        is_evident: false,
        is_bound: true,
        remedy: Remedy::new(
            format!("the loads of {name} always hit the cache"),
            WhatIf::CachedLoads(group),
        ),
    }]
}
