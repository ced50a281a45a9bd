//! Finds the distinct bytes that each line touches.

use std::cmp::Reverse;

use gpulap::Result;
use gpulap_bench::unstable::Replay;

use super::profile::{Buffer, Profile};
use super::rows::Places;

/// Every eight lines take a run, and a copy of the footprint to the host.
const MAX_MARKED_LINES: usize = 64;

/// Returns the unique bytes of each of the places, where they are known exactly.
pub(super) fn by_place(
    replay: &mut Replay<'_>,
    profile: &Profile<'_>,
    places: &Places,
) -> Result<Vec<Option<u64>>> {
    let sites = &profile.outline.sites;
    let has_run = |&site: &usize| {
        let runs = profile.runs(sites[site].site.position);
        Buffer::of(&sites[site]).is_some() && runs.is_none_or(|runs| runs.invocations > 0)
    };
    let sites_of = |positions: &[usize]| -> Vec<usize> {
        positions.iter().flat_map(|&position| profile.sites_at(position)).filter(has_run).collect()
    };
    let by_place: Vec<_> = places.all.iter().map(|(_, positions)| sites_of(positions)).collect();
    let mut unique: Vec<_> = by_place.iter().map(|own| own.is_empty().then_some(0)).collect();
    let Some(touched) = profile.touched.as_ref().filter(|it| profile.is_footprint_exact(it)) else {
        return Ok(unique);
    };

    // A line that has its buffers to itself needs no footprint of its own.
    let buffers_of = |own: &[usize]| -> Vec<Buffer> {
        let mut buffers = Vec::new();
        for buffer in own.iter().filter_map(|&site| Buffer::of(&sites[site])) {
            if !buffers.contains(&buffer) {
                buffers.push(buffer);
            }
        }
        buffers
    };
    let uses: Vec<Buffer> = by_place.iter().flat_map(|own| buffers_of(own)).collect();
    let may_alias = !profile.launch.overlapping.is_empty() || uses.contains(&Buffer::Addresses);
    let if_used_once = |buffer: Buffer| match &buffer {
        Buffer::Binding(range) if uses.iter().filter(|&it| *it == buffer).count() == 1 => {
            Some(touched.within(range.clone())[2])
        }
        _ => None,
    };
    if !may_alias {
        let of_place = |own: &Vec<usize>| buffers_of(own).into_iter().map(if_used_once).sum();
        unique = by_place.iter().map(of_place).collect();
    }

    let mut marked: Vec<usize> = (0..unique.len()).filter(|&it| unique[it].is_none()).collect();
    if marked.is_empty() {
        return Ok(unique);
    }
    let accesses =
        |place: usize| by_place[place].iter().map(|&it| profile.accesses(it)).sum::<u64>();
    marked.sort_by_key(|&place| Reverse(accesses(place)));
    marked.truncate(MAX_MARKED_LINES);
    let mut groups = vec![None; sites.len()];
    for (&place, group) in marked.iter().zip(0..) {
        by_place[place].iter().for_each(|&site| groups[site] = Some(group));
    }
    for (&place, bytes) in marked
        .iter()
        .zip(replay.touched_by_group(&groups, profile.may_roll_loops)?.unwrap_or_default())
    {
        unique[place] = Some(bytes);
    }
    Ok(unique)
}
