//! Flaws in how a kernel accesses memory.

use foldhash::HashMap;
use gpulap::{KernelResources, ParameterKind};
use gpulap_report::output::units;
use gpulap_spirv::access::Target;
use gpulap_spirv::analysis::{CoalescedSite, MemorySite, WhatIf};

use super::{Estimate, Remedy, Suspect, at, figure, grouped};
use crate::Kind;
use crate::spirv::profile::{Buffer, Profile, variable_name};
use crate::spirv::rows::Places;

/// An access is wasteful from this many times the ideal sectors or passes.
const WASTEFUL: f64 = 1.9;

/// Waste that is this share of all such traffic is evident, and a fifth of that is worth a try.
const EVIDENT_WASTE: f64 = 0.25;

/// Data that is loaded this many times is worth keeping.
const REUSED: f64 = 4.0;

/// A compiler can keep a smaller array in registers, and choose among them.
const LARGE_ARRAY_BYTES: u32 = 64;

impl Profile<'_> {
    /// The numbers of the sites that ran and that `is_wanted` accepts.
    pub(super) fn sites_where(
        &self,
        is_wanted: impl Fn(&MemorySite) -> bool,
    ) -> impl Iterator<Item = usize> {
        (0..self.outline.sites.len())
            .filter(move |&site| self.accesses(site) > 0 && is_wanted(&self.outline.sites[site]))
    }

    pub(super) fn position(&self, site: usize) -> usize {
        self.outline.sites[site].site.position
    }

    fn site_loop(&self, site: usize) -> Option<usize> {
        self.outline.loop_of(self.position(site))
    }

    pub(super) fn site_bytes(&self, site: usize) -> f64 {
        self.accesses(site) as f64 * self.outline.sites[site].bytes.unwrap_or(0) as f64
    }

    /// The sectors or passes of all a site's requests, and those of them that are not needed.
    fn units(&self, site: usize) -> (f64, f64) {
        let pattern = self.patterns.of([site]);
        let scale = self.accesses(site) as f64 / pattern.lanes.max(1) as f64;
        (pattern.units as f64 * scale, (pattern.units - pattern.ideal_units) as f64 * scale)
    }

    /// Names what some sites access: `` `a` and `b` ``.
    pub(super) fn names(&self, sites: &[usize]) -> String {
        let mut names = Vec::new();
        for site in sites.iter().map(|&site| &self.outline.sites[site]) {
            let name = match (variable_name(site), Buffer::of(site)) {
                ("", Some(buffer)) => self.buffer_name(&buffer),
                ("", None) => "an unnamed array".into(),
                (name, _) => format!("`{name}`"),
            };
            if !names.contains(&name) && names.len() < 3 {
                names.push(name);
            }
        }
        names.join(" and ")
    }

    pub(super) fn sites_in_words(&self, places: &Places, sites: &[usize]) -> String {
        format!(
            "{} {}",
            self.names(sites),
            at(places, sites.iter().map(|&site| self.position(site)))
        )
    }

    /// The groups of wasteful sites among these, each with its share of the traffic of them all.
    fn wasteful<K: PartialEq>(
        &self,
        sites: &[usize],
        key: impl Fn(usize) -> K,
    ) -> Vec<(Vec<usize>, f64)> {
        let all: f64 = sites.iter().map(|&site| self.units(site).0).sum();
        let wasteful = sites.iter().copied().filter(|&site| {
            let pattern = self.patterns.of([site]);
            // One more sector is only misalignment, though it doubles those of a small request.
            let is_buffer = Buffer::of(&self.outline.sites[site]).is_some();
            let is_misaligned =
                is_buffer && pattern.units <= pattern.ideal_units + pattern.requests;
            !is_misaligned && pattern.ratio().is_some_and(|ratio| ratio >= WASTEFUL)
        });
        let groups = grouped(wasteful, key, |site| self.units(site).1).into_iter().map(|group| {
            let share = group.iter().map(|&site| self.units(site).1).sum::<f64>() / all;
            (group, share)
        });
        groups.filter(|(_, share)| *share >= EVIDENT_WASTE / 5.0).collect()
    }

    /// Gives each site a part of what its binding touches, in proportion to the bytes that it moves.
    /// Sites of one size and direction share a part.
    fn coalesced(&self, group: &[usize]) -> Option<WhatIf> {
        let touched = self.touched.as_ref()?;
        let sites = &self.outline.sites;
        let stream =
            |site: usize| (Buffer::of(&sites[site]), sites[site].site.writes, sites[site].bytes);
        let mut coalesced = Vec::new();
        for &site in group {
            let (buffer, writes, size) = stream(site);
            let Some(Buffer::Binding(parameters)) = &buffer else { return None };
            let (parameter, _, bound_bytes) = &self.parameters[parameters.start];
            let alike = self.sites_where(|it| Buffer::of(it) == buffer && it.site.writes == writes);
            let all: f64 = alike.map(|site| self.site_bytes(site)).sum();
            let moved = |is_counted: &dyn Fn(Option<u64>) -> bool| {
                let own = group.iter().filter(|&&it| {
                    (stream(it).0, stream(it).1) == (buffer.clone(), writes)
                        && is_counted(sites[it].bytes)
                });
                own.map(|&site| self.site_bytes(site)).sum::<f64>() / all
            };
            let unique = touched.within(parameters.clone())[usize::from(writes)] as f64;
            let first = touched.first_byte(parameters.start)?;
            let [start, end] = [moved(&|own| own < size), moved(&|own| own <= size)].map(|share| {
                u32::try_from((first + (unique * share) as u64).min(*bound_bytes)).ok()
            });
            coalesced.push(CoalescedSite {
                site,
                bytes: start?..end.filter(|_| parameter.kind == ParameterKind::Storage)?,
            });
        }
        Some(WhatIf::Coalesced(coalesced))
    }
}

fn is_plain_buffer_access(site: &MemorySite) -> bool {
    Buffer::of(site).is_some() && !site.site.is_atomic
}

pub(super) fn is_buffer_load(site: &MemorySite) -> bool {
    is_plain_buffer_access(site) && !site.site.writes
}

/// The sites of one loop are taken together, since they usually share one index and one fix.
pub(super) fn uncoalesced(profile: &Profile<'_>, places: &Places) -> Vec<Suspect> {
    let sites: Vec<_> = profile.sites_where(is_plain_buffer_access).collect();
    let suspect = |(group, waste): (Vec<usize>, f64)| {
        let pattern = profile.patterns.of(group.iter().copied());
        let per_request = |units: u64| figure(units as f64 / pattern.requests as f64);
        let are_loads = group.iter().all(|&site| is_buffer_load(&profile.outline.sites[site]));
        let changes = profile
            .coalesced(&group)
            .into_iter()
            .chain(are_loads.then(|| WhatIf::CachedLoads(group.clone())));
        Suspect {
            kind: Kind::Uncoalesced,
            position: Some(profile.position(group[0])),
            text: format!(
                "A subgroup's access to {} touches {} sectors of 32 bytes where {} would hold its data. Make neighbouring \
                 invocations access neighbouring elements, use wider loads, or go through shared memory.",
                profile.names(&group),
                per_request(pattern.units),
                per_request(pattern.ideal_units)
            ),
            is_evident: waste >= EVIDENT_WASTE,
            is_bound: false,
            remedy: Some(Remedy {
                description: format!(
                    "the accesses to {} were coalesced",
                    profile.sites_in_words(places, &group)
                ),
                changes: changes.collect(),
                estimate: Estimate::Saves(1.0),
            }),
        }
    };
    profile.wasteful(&sites, |site| profile.site_loop(site)).into_iter().map(suspect).collect()
}

pub(super) fn bank_conflicts(profile: &Profile<'_>) -> Vec<Suspect> {
    let sites: Vec<_> =
        profile.sites_where(|it| it.site.target == Target::Shared && !it.site.is_atomic).collect();
    let suspect = |(group, waste): (Vec<usize>, f64)| {
        let name = profile.names(&group);
        Suspect {
            kind: Kind::BankConflicts,
            position: Some(profile.position(group[0])),
            text: format!(
                "Accesses to {name} in shared memory have {}-way bank conflicts. Pad each row by one word, or swizzle the index.",
                figure(profile.patterns.of(group.iter().copied()).ratio().unwrap_or(1.0))
            ),
            is_evident: waste >= EVIDENT_WASTE,
            is_bound: false,
            remedy: Remedy::new(
                format!("the rows of {name} were padded"),
                WhatIf::PaddedShared(group[0]),
            ),
        }
    };
    profile
        .wasteful(&sites, |site| profile.outline.sites[site].variable)
        .into_iter()
        .map(suspect)
        .collect()
}

pub(super) fn redundant_loads(profile: &Profile<'_>, places: &Places) -> Vec<Suspect> {
    let sites = &profile.outline.sites;
    let loads: Vec<_> = profile.sites_where(is_buffer_load).collect();
    // Lanes that load one address together share a fetch.
    let fetched = |site: usize| {
        let pattern = profile.patterns.of([site]);
        profile.site_bytes(site) * pattern.addresses as f64 / pattern.lanes.max(1) as f64
    };
    let times_loaded = |site: usize| {
        let Some(Buffer::Binding(range)) = Buffer::of(&sites[site]) else { return None };
        let alike =
            loads.iter().filter(|&&other| sites[other].site.target == sites[site].site.target);
        Some(
            alike.map(|&site| fetched(site)).sum::<f64>()
                / profile.touched.as_ref()?.within(range)[0].max(1) as f64,
        )
    };
    let mut by_buffer = HashMap::default();
    for &site in &loads {
        by_buffer.entry(Buffer::of(&sites[site])).or_insert_with(|| {
            let local = Buffer::of(&sites[site])
                .and_then(|buffer| profile.patterns.reuse.get(&buffer).copied());
            (times_loaded(site).or(local.map(|it| it.in_workgroup)).unwrap_or(1.0), local)
        });
    }
    let reuse = |site: usize| by_buffer[&Buffer::of(&sites[site])];
    let requests =
        |site: usize| profile.runs(profile.position(site)).unwrap_or_default().subgroups as f64;
    let all_requests: f64 = loads.iter().map(|&site| requests(site)).sum();
    let redundant = loads.iter().copied().filter(|&site| reuse(site).0 >= REUSED);

    let suspect = |group: Vec<usize>| {
        let share = group.iter().map(|&site| requests(site)).sum::<f64>() / all_requests;
        let in_workgroup = |site: usize| reuse(site).1.map_or(1.0, |it| it.in_workgroup);
        let worst =
            group.iter().copied().find(|&site| in_workgroup(site) >= REUSED).unwrap_or(group[0]);
        let (overall, local) = reuse(worst);
        let name = profile.names(&[worst]);
        let text = match local {
            Some(it) if it.in_invocation >= REUSED => format!(
                "Each invocation loads each element of {name} that it needs {} times. Load it once, into a variable.",
                figure(it.in_invocation)
            ),
            Some(it) if it.in_workgroup >= REUSED => format!(
                "A workgroup loads each element of {name} that it needs {} times. Load a tile into shared memory once, or let \
                 each invocation compute several results from one load.",
                figure(it.in_workgroup)
            ),
            _ => format!(
                "Each element of {name} is loaded {} times, by different workgroups. Let each invocation compute more results \
                 from what it loads.",
                figure(overall)
            ),
        };
        // Every invocation loads its arguments once, and no fix could avoid that.
        let is_repeated = group.iter().map(|&site| profile.accesses(site) as f64).sum::<f64>()
            >= REUSED * profile.invocations() as f64;
        (share >= EVIDENT_WASTE / 5.0 && is_repeated).then(|| Suspect {
            kind: Kind::RedundantLoads,
            position: Some(profile.position(worst)),
            text,
            is_evident: in_workgroup(worst) >= REUSED && share >= EVIDENT_WASTE,
            is_bound: true,
            remedy: Some(Remedy {
                description: format!(
                    "the loads of {} were gone",
                    profile.sites_in_words(places, &group)
                ),
                changes: vec![WhatIf::NoLoads(group)],
                estimate: Estimate::Saves(1.0 - 1.0 / overall),
            }),
        })
    };
    grouped(redundant, |site| profile.site_loop(site), requests)
        .into_iter()
        .filter_map(suspect)
        .collect()
}

/// Loads of 1 or 2 bytes, from the buffer that has the most of them.
pub(super) fn narrow_loads(profile: &Profile<'_>, places: &Places) -> Vec<Suspect> {
    let sites = &profile.outline.sites;
    let count = |sites: &mut dyn Iterator<Item = usize>| {
        sites.map(|site| profile.accesses(site) as f64).sum::<f64>()
    };
    let all = count(&mut profile.sites_where(is_buffer_load));
    let narrow = profile
        .sites_where(|site| is_buffer_load(site) && site.bytes.is_some_and(|bytes| bytes < 4));
    let groups =
        grouped(narrow, |site| Buffer::of(&sites[site]), |site| profile.accesses(site) as f64);
    let suspect = |group: Vec<usize>| {
        let loads = count(&mut group.iter().copied());
        let bytes = group.iter().map(|&site| profile.site_bytes(site)).sum::<f64>() / loads;
        (loads >= EVIDENT_WASTE * all).then(|| Suspect {
            kind: Kind::NarrowLoads,
            position: Some(profile.position(group[0])),
            text: format!(
                "{:.0}% of the kernel's loads take only {} bytes of {} each, and cost as many instructions as loads of 16. Load \
                 vectors of 32-bit words, and unpack them.",
                100.0 * loads / all,
                figure(bytes),
                profile.names(&group)
            ),
            is_evident: loads >= REUSED * profile.invocations() as f64,
            is_bound: true,
            remedy: Some(Remedy {
                description: format!("the loads of {} were gone", profile.sites_in_words(places, &group)),
                changes: vec![WhatIf::NoLoads(group)],
                estimate: Estimate::Saves(1.0 - bytes / 16.0),
            }),
        })
    };
    groups.into_iter().take(1).filter_map(suspect).collect()
}

/// Where the driver reports scratch memory, that decides. Elsewhere, an array that is indexed by
/// data is taken to be in memory, as it is on every GPU that we know.
pub(super) fn spills(
    profile: &Profile<'_>,
    places: &Places,
    resources: KernelResources,
) -> Vec<Suspect> {
    let sites = &profile.outline.sites;
    let is_array =
        |site: &MemorySite| site.local_array_bytes.is_some_and(|bytes| bytes >= LARGE_ARRAY_BYTES);
    let indexed = profile.sites_where(|site| is_array(site) && site.has_index_from_data);
    let groups =
        grouped(indexed, |site| sites[site].variable, |site| profile.accesses(site) as f64);
    let suspect = |group: Vec<usize>| Suspect {
        kind: Kind::Spills,
        position: Some(profile.position(group[0])),
        text: format!(
            "The local array {} ({}) is indexed by values that the compiler cannot know, so it lives in memory and not in \
             registers. Index it only by constants and unrolled loops, or move it to shared memory.",
            profile.names(&group),
            units::size(sites[group[0]].local_array_bytes.unwrap_or(0).into())
        ),
        is_evident: true,
        is_bound: true,
        remedy: Remedy::new(
            format!("{} had constant indices", profile.sites_in_words(places, &group)),
            WhatIf::ConstantIndices(group),
        ),
    };
    match resources.scratch_bytes {
        Some(0) => Vec::new(),
        Some(bytes @ LARGE_ARRAY_BYTES..) if groups.is_empty() => vec![Suspect {
            kind: Kind::Spills,
            position: profile
                .sites_where(is_array)
                .max_by_key(|&site| profile.accesses(site))
                .map(|site| profile.position(site)),
            text: format!(
                "The compiler keeps {} in memory that did not fit in registers. Keep fewer values at once, unroll less, or give \
                 loops over local arrays constant bounds.",
                units::size(bytes.into())
            ),
            is_evident: true,
            is_bound: true,
            remedy: None,
        }],
        _ => groups.into_iter().map(suspect).collect(),
    }
}
