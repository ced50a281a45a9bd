//! Groups a kernel's counts by source line and by binding.

use std::collections::BTreeMap;

use gpulap::Kernel;
use gpulap_bench::unstable::Recipe;
use gpulap_spirv::access::Target;
use gpulap_spirv::analysis::Outline;

use super::decompiled;
use super::profile::{Buffer, Profile, Traffic};
use crate::peaks::name;
use crate::{Binding, Counts, Explanation, Line, Location, sources};

/// What the text that spirv-cross makes of a module is called.
const DECOMPILED: &str = "decompiled.comp";

/// Where each instruction of a kernel is.
pub(super) struct Places {
    /// Each place with the positions of its instructions, in the order of the source.
    pub all: Vec<(Location, Vec<usize>)>,
    /// By position, the index of its place.
    indices: Vec<usize>,
    sources: BTreeMap<String, String>,
    note: Option<String>,
}

impl Places {
    pub fn new(recipe: &Recipe, kernel: &Kernel, outline: &Outline) -> Self {
        let mut files: Vec<_> = outline
            .files
            .iter()
            .map(|it| sources::resolve(recipe, &it.name, it.text.as_deref()))
            .collect();
        let mut lines: Vec<_> = outline
            .statements
            .iter()
            .map(|it| it.line.map(|line| (line.file, line.line)))
            .collect();
        let mut note = None;
        if files.is_empty() {
            note = Some(match recipe.decompile(kernel.entry_point()) {
                Ok(text) => {
                    lines = decompiled::lines(outline, &text)
                        .into_iter()
                        .map(|line| Some((0, line?)))
                        .collect();
                    files.push((DECOMPILED.into(), Some(text)));
                    format!(
                        "The kernel has no line information, so its lines are those of the GLSL that spirv-cross makes of it{}.",
                        if recipe.capture().is_some() {
                            format!(", which `--emit-source {DECOMPILED}` writes")
                        } else {
                            String::new()
                        }
                    )
                }
                Err(error) => format!(
                    "The kernel has no line information, so its work is shown by function and loop. Compile it with -g. \
                     It could not be decompiled: {}",
                    error.reason().lines().next().unwrap_or_default()
                ),
            });
        }

        let mut places = BTreeMap::<Location, Vec<usize>>::new();
        for (position, line) in lines.into_iter().enumerate() {
            let location = match line {
                Some((file, line)) => {
                    Location { file: Some(files[file].0.clone()), line: Some(line), function: None }
                }
                None => {
                    let block = &outline.blocks[outline.statements[position].block];
                    let within =
                        block.innermost_loop.map(|number| format!(", loop {}", number + 1));
                    let function = format!(
                        "{}{}",
                        outline.functions[block.function],
                        within.unwrap_or_default()
                    );
                    Location { function: Some(function), ..Location::default() }
                }
            };
            places.entry(location).or_default().push(position);
        }
        let all: Vec<_> = places.into_iter().collect();
        let mut indices = vec![0; outline.statements.len()];
        for (index, (_, positions)) in all.iter().enumerate() {
            positions.iter().for_each(|&position| indices[position] = index);
        }
        let sources = files.into_iter().filter_map(|(name, text)| Some((name, text?))).collect();
        Self { all, indices, sources, note }
    }

    pub fn location(&self, position: usize) -> Location {
        self.all[self.indices[position]].0.clone()
    }
}

/// Sets the counts, the bindings and the lines, all but their times.
pub(super) fn fill_in(
    explanation: &mut Explanation,
    profile: &Profile<'_>,
    places: &Places,
    unique_by_place: &[Option<u64>],
) {
    let totals = profile.all_totals();
    let unique = profile.touched.as_ref().filter(|touched| profile.is_footprint_exact(touched));
    let [unique_loaded_bytes, unique_stored_bytes, unique_bytes] =
        unique.map_or([None; 3], |it| it.total().map(Some));
    let operations = totals.operations.iter().map(|(&operation, &count)| (name(operation), count));
    explanation.counts = Counts {
        invocations: profile.invocations(),
        loaded_bytes: totals.buffers.loaded_bytes.exact(),
        stored_bytes: totals.buffers.stored_bytes.exact(),
        unique_bytes,
        unique_loaded_bytes,
        unique_stored_bytes,
        dram_bytes: None,
        flops: totals.flops.exact(),
        atomics: totals.buffers.atomics.exact(),
        barriers: totals.barriers.exact(),
        shared_loaded_bytes: totals.shared.loaded_bytes.exact(),
        shared_stored_bytes: totals.shared.stored_bytes.exact(),
        shared_atomics: totals.shared.atomics.exact(),
        active_lanes: (totals.issued > 0.0).then(|| totals.active / totals.issued),
        operations: (!totals.has_unknown_operations).then(|| operations.collect()),
    };
    explanation.subgroup_size = Some(profile.counts.subgroup_size);
    explanation.traced_share = profile.patterns.traced_share;
    explanation.workgroups.imbalance = profile.imbalance().map(|(_, imbalance)| imbalance);
    explanation.bindings = bindings(profile);
    explanation.lines = places
        .all
        .iter()
        .zip(unique_by_place)
        .filter_map(|((location, positions), &unique_bytes)| {
            Some(Line { unique_bytes, ..line(profile, location, positions)? })
        })
        .collect();
    explanation.sources = places.sources.clone();

    explanation.notes.extend(places.note.clone());
    if totals.buffers.loaded_bytes.exact().is_none()
        || totals.buffers.stored_bytes.exact().is_none()
    {
        explanation.notes.push(
            "Some of its memory accesses cannot be followed, such as tensor loads, so the floor leaves out its bytes.".into(),
        );
    } else if profile.touched.is_none() {
        explanation.notes.push(
            "Its unique bytes could not be marked, so the floor leaves out its bytes. Either some access cannot be followed, or the \
             driver needs a longer --timeout."
                .into(),
        );
    } else if profile.samples() {
        explanation.notes.push("The texels that a sampler reads are not known, nor those of an image with mip levels. Each read counts as one texel, and the floor uses an estimate.".into());
    } else if unique.is_none() {
        explanation.notes.push("Its buffers are too large for unique bytes to be counted exactly. The floor uses an estimate.".into());
    }
    if totals.flops.exact().is_none() {
        explanation.notes.push(
            "Some of its arithmetic cannot be counted, so the floor has only the rest.".into(),
        );
    }
}

fn bindings(profile: &Profile<'_>) -> Vec<Binding> {
    let sites = &profile.outline.sites;
    let mut buffers: Vec<Buffer> = sites.iter().filter_map(Buffer::of).collect();
    buffers.sort_by_key(
        |buffer| if let Buffer::Binding(range) = buffer { range.start } else { usize::MAX },
    );
    buffers.dedup();
    let touched = profile.touched.as_ref().filter(|touched| profile.is_footprint_exact(touched));
    let descriptors = buffers
        .iter()
        .filter_map(|it| if let Buffer::Binding(range) = it { Some(range.end) } else { None })
        .max();
    let row = |buffer: &Buffer| {
        let own =
            || (0..sites.len()).filter(|&site| Buffer::of(&sites[site]).as_ref() == Some(buffer));
        let mut traffic = Traffic::default();
        own().for_each(|site| profile.add_site(&mut traffic, &sites[site]));
        let (input, unique_bytes) = match buffer {
            Buffer::Binding(range) => (
                Some(profile.parameters[range.start].1),
                touched.map(|it| it.within(range.clone())[2]),
            ),
            // What a binding covers is put down to the binding.
            Buffer::Addresses => {
                (None, touched.map(|it| it.total()[2] - it.within(0..descriptors.unwrap_or(0))[2]))
            }
        };
        // Another binding may cover the same memory.
        let is_used = own().any(|site| profile.accesses(site) > 0);
        Binding {
            input,
            name: profile.buffer_name(buffer),
            loaded_bytes: traffic.loaded_bytes.exact(),
            stored_bytes: traffic.stored_bytes.exact(),
            unique_bytes: unique_bytes.map(|bytes| if is_used { bytes } else { 0 }),
            sector_ratio: profile.patterns.of(own()).ratio(),
        }
    };
    buffers.iter().map(row).collect()
}

/// `None` for a line that has no work, or that never ran.
fn line(profile: &Profile<'_>, location: &Location, positions: &[usize]) -> Option<Line> {
    let outline = profile.outline;
    // An instruction that costs nothing, such as a label, may stand under the line before its own.
    let working =
        || positions.iter().copied().filter(|&position| outline.statements[position].weight > 0);
    let executions: Option<Vec<u64>> =
        working().map(|position| Some(profile.runs(position)?.invocations)).collect();
    let executions = executions.map(|all| all.into_iter().max().unwrap_or(0));
    if executions == Some(0) {
        return None;
    }
    let totals = profile.totals(positions.iter().copied());
    let sites = || working().flat_map(|position| profile.sites_at(position));
    let mut bytes_by_binding = BTreeMap::new();
    for site in sites().map(|site| &outline.sites[site]) {
        let mut traffic = Traffic::default();
        profile.add_site(&mut traffic, site);
        let bytes = traffic
            .loaded_bytes
            .exact()
            .zip(traffic.stored_bytes.exact())
            .map(|(loaded, stored)| loaded + stored);
        if let Some((buffer, bytes)) = Buffer::of(site).zip(bytes.filter(|&bytes| bytes > 0)) {
            *bytes_by_binding.entry(profile.buffer_name(&buffer)).or_default() += bytes;
        }
    }
    let ratio = |is_shared: bool| {
        profile
            .patterns
            .of(sites()
                .filter(|&site| (outline.sites[site].site.target == Target::Shared) == is_shared))
            .ratio()
    };
    Some(Line {
        location: location.clone(),
        executions,
        active_lanes: (totals.issued > 0.0).then(|| totals.active / totals.issued),
        loaded_bytes: totals.buffers.loaded_bytes.exact(),
        stored_bytes: totals.buffers.stored_bytes.exact(),
        bytes_by_binding,
        flops: totals.flops.exact(),
        atomics: totals.buffers.atomics.exact(),
        barriers: totals.barriers.exact(),
        sector_ratio: ratio(false),
        bank_conflict_ratio: ratio(true),
        ..Line::default()
    })
}
