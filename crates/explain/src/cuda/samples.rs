//! Samples where a kernel's warps are and why they wait, and groups that by source line.

use std::collections::BTreeMap;
use std::ffi::CString;

use gpulap::Result;
use gpulap_bench::Mode;
use gpulap_bench::unstable::{Recipe, Replay};
use gpulap_cuda::cubin::{Cubin, InstructionKind};
use gpulap_cuda::cupti::sampling::{Sampler, source_line};

use super::Profiler;
use crate::{Explanation, Line, Location, TimeSource, sources};

/// The kernel is launched until it has run for this long, but no more often than this.
const SAMPLED_NS: f64 = 5e6;
const MAX_LAUNCHES: f64 = 64.0;

/// Every instruction has this size, from sm_70 on.
const INSTRUCTION_BYTES: u64 = 16;

/// One instruction of the kernel.
pub(super) struct Instruction {
    pub location: Location,
    pub kind: InstructionKind,
    /// Its samples, by stall reason.
    pub stalls: BTreeMap<String, u64>,
}

/// A kernel's instructions in order: all of them if its cubin is known, else those with samples.
#[derive(Default)]
pub(super) struct Instructions {
    pub all: Vec<Instruction>,
    sources: BTreeMap<String, String>,
}

impl Instructions {
    pub fn sample(
        profiler: &Profiler,
        replay: &mut Replay<'_>,
        recipe: &Recipe,
        time_ns: f64,
    ) -> Result<gpulap_cuda::Result<Self>> {
        let sampler = match Sampler::start(&profiler.cupti, profiler.context) {
            Ok(sampler) => sampler,
            Err(error) => return Ok(Err(error)),
        };
        replay.repeat(
            (SAMPLED_NS / time_ns).clamp(1.0, MAX_LAUNCHES) as u32,
            replay.mode() != Mode::Batch,
        )?;
        let mut samples = match sampler.finish() {
            Ok(samples) => samples,
            Err(error) => return Ok(Err(error)),
        };

        let kernel = replay.variant().kernel();
        let symbol = kernel.entry_point();
        samples.retain(|(function, _), _| function == symbol);
        let cubin = gpulap::cuda::cubin(kernel).unwrap_or_default();
        let kinds = Cubin::parse(&cubin)
            .map(|it| it.instruction_kinds(symbol.as_bytes()))
            .unwrap_or_default();
        let mut offsets: Vec<u64> =
            (0..kinds.len() as u64).map(|index| index * INSTRUCTION_BYTES).collect();
        if offsets.is_empty() {
            offsets.extend(samples.keys().map(|(_, offset)| offset));
        }

        let mut instructions = Self::default();
        let mut names = BTreeMap::new();
        let function = CString::new(symbol).unwrap_or_default();
        // CUPTI parses the cubin for each question, so a cubin without lines is asked only once.
        let has_lines =
            !kinds.is_empty() && source_line(&profiler.cupti, &cubin, &function, 0).is_some();
        for (index, offset) in offsets.into_iter().enumerate() {
            let kind = kinds.get(index).copied().unwrap_or_default();
            let stalls = samples.remove(&(symbol.to_owned(), offset)).unwrap_or_default();
            let mut location = Location {
                function: Some(format!("instruction {offset:#06x}")),
                ..Location::default()
            };
            if has_lines
                && (!stalls.is_empty() || kind != InstructionKind::Other)
                && let Some((path, line)) = source_line(&profiler.cupti, &cubin, &function, offset)
            {
                let name: &String = names.entry(path).or_insert_with_key(|path| {
                    let (name, text) = sources::resolve(recipe, &path.to_string_lossy(), None);
                    instructions.sources.extend(text.map(|text| (name.clone(), text)));
                    name
                });
                location = Location { file: Some(name.clone()), line: Some(line), function: None };
            }
            instructions.all.push(Instruction { location, kind, stalls });
        }
        Ok(Ok(instructions))
    }

    pub fn samples(&self) -> u64 {
        self.all.iter().flat_map(|instruction| instruction.stalls.values()).sum()
    }

    pub fn fill_in(&self, explanation: &mut Explanation) {
        let all = self.samples() as f64;
        let mut by_line = BTreeMap::<&Location, BTreeMap<&String, u64>>::new();
        for Instruction { location, stalls, .. } in &self.all {
            for (reason, &samples) in stalls.iter().filter(|(_, samples)| **samples > 0) {
                *by_line.entry(location).or_default().entry(reason).or_default() += samples;
            }
        }
        for (location, stalls) in by_line {
            let own = stalls.values().sum::<u64>() as f64;
            explanation.lines.push(Line {
                location: location.clone(),
                time_share: Some(own / all),
                stalls: stalls
                    .into_iter()
                    .map(|(reason, samples)| (reason.clone(), samples as f64 / own))
                    .collect(),
                ..Line::default()
            });
        }
        explanation.sources.clone_from(&self.sources);
        if all > 0.0 {
            explanation.line_times = Some(TimeSource::Samples);
            if explanation.lines.iter().all(|line| line.location.line.is_none()) {
                explanation.notes.push(
                    "The kernel has no line information, so its samples are shown by instruction. Give its source, or a cubin \
                     from nvcc -lineinfo."
                        .into(),
                );
            }
        }
    }
}
