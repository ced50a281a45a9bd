//! Looks for flaws in a CUDA kernel's counters, and finds their lines and bounds in its samples.

use std::collections::BTreeMap;

use gpulap_cuda::cubin::InstructionKind;
use gpulap_report::output::units;

use super::counters::*;
use super::samples::Instructions;
use crate::findings::Candidate;
use crate::summary::figure;
use crate::{Explanation, Kind, Location};

const WARP_LANES: f64 = 32.0;

/// An access is wasteful from this many times the ideal sectors or passes.
const WASTEFUL: f64 = 1.5;

/// The stall reasons that each cause shows as. A warp waits for a load at the instruction that uses
/// its result, but for a full queue at the access itself.
const GLOBAL_MEMORY: [&str; 4] = ["long_scoreboard", "lg_throttle", "drain", "tex_throttle"];
const SHARED_MEMORY: [&str; 2] = ["short_scoreboard", "mio_throttle"];
const BARRIER: [&str; 1] = ["barrier"];
const ARITHMETIC: [&str; 3] = ["math_pipe_throttle", "wait", "not_selected"];

struct Evidence<'a> {
    explanation: &'a Explanation,
    counters: &'a Counters,
    instructions: &'a Instructions,
}

pub(super) fn find(
    explanation: &Explanation,
    counters: &Counters,
    instructions: &Instructions,
) -> Vec<Candidate> {
    let evidence = Evidence { explanation, counters, instructions };
    let found = [
        evidence.uncoalesced(),
        evidence.bank_conflicts(),
        evidence.divergence(),
        evidence.grid(),
        evidence.atomics(),
        evidence.barriers(),
        evidence.spills(),
        evidence.redundant_loads(),
        evidence.latency(),
        evidence.arithmetic(),
    ];
    found.into_iter().flatten().collect()
}

impl Evidence<'_> {
    /// Puts each sample with one of these reasons down to the last instruction of one of these kinds
    /// at or before it. Returns their share of all samples, and the line with the most.
    fn blame(&self, reasons: &[&str], kinds: &[InstructionKind]) -> (Option<f64>, Location) {
        let all = &self.instructions.all;
        let has_kinds = all.iter().any(|it| it.kind != InstructionKind::Other);
        let mut by_line = BTreeMap::<&Location, u64>::new();
        let mut cause = None;
        for instruction in all {
            // A warp that waits at an access may be waiting for the one before it.
            let waited_for = cause.replace(instruction).filter(|_| has_kinds && !kinds.is_empty());
            let is_cause = kinds.contains(&instruction.kind) || !has_kinds || kinds.is_empty();
            if !is_cause {
                cause = waited_for;
            }
            for (reason, &samples) in instruction
                .stalls
                .iter()
                .filter(|(reason, _)| reasons.is_empty() || reasons.contains(&&***reason))
            {
                let blamed =
                    if reason.ends_with("scoreboard") { waited_for.or(cause) } else { cause };
                if let Some(blamed) = blamed {
                    *by_line.entry(&blamed.location).or_default() += samples;
                }
            }
        }
        let samples = self.instructions.samples();
        let share = (samples > 0).then(|| by_line.values().sum::<u64>() as f64 / samples as f64);
        let location = by_line
            .into_iter()
            .max_by_key(|(_, samples)| *samples)
            .map(|(location, _)| location.clone());
        (share, location.unwrap_or_default())
    }

    /// A flaw whose fix would save at most the share `saved` of the blamed time.
    fn candidate(
        &self,
        kind: Kind,
        (share, location): (Option<f64>, Location),
        saved: f64,
        is_evident: bool,
        text: String,
    ) -> Candidate {
        let Explanation { time_ns, launch_ns, .. } = *self.explanation;
        let fixed_ns = share.map(|share| time_ns - (time_ns - launch_ns) * share * saved);
        Candidate { kind, location, text, is_evident, fixed_ns, is_bound: true }
    }

    /// The share of all sectors of global and local memory that a counter has.
    fn sector_share(&self, sectors: &str) -> Option<f64> {
        let all: f64 = [LOAD_SECTORS, STORE_SECTORS, LOCAL_SECTORS]
            .iter()
            .filter_map(|it| self.counters.get(it))
            .sum();
        (all > 0.0).then_some(self.counters.get(sectors)? / all)
    }

    /// Loads and stores are taken together, since they usually share one index and one fix.
    fn uncoalesced(&self) -> Option<Candidate> {
        let [loaded, stored] = self.counters.moved_bytes()?;
        let sides = [
            ("loads", LOAD_SECTORS, loaded, InstructionKind::GlobalLoad),
            ("stores", STORE_SECTORS, stored, InstructionKind::GlobalStore),
        ];
        let mut phrases = Vec::new();
        let mut kinds = Vec::new();
        let mut saved = 0.0;
        for (verb, sectors, bytes, kind) in sides {
            let used = self.counters.get(sectors).filter(|&it| it > 0.0).map(|it| bytes / it);
            if let Some(used) = used.filter(|used| used * WASTEFUL <= 32.0) {
                phrases.push(format!("{verb} use only {}", figure(used)));
                kinds.push(kind);
                saved += (1.0 - used / 32.0) * self.sector_share(sectors)?;
            }
        }
        let text = format!(
            "Its {} of the 32 bytes of each sector that they touch. Make neighbouring threads access neighbouring elements, or go \
             through shared memory.",
            phrases.join(" and its ")
        );
        let blamed = (self.blame(&GLOBAL_MEMORY, &[]).0, self.blame(&GLOBAL_MEMORY, &kinds).1);
        (!kinds.is_empty())
            .then(|| self.candidate(Kind::Uncoalesced, blamed, saved, saved >= 0.25, text))
    }

    fn bank_conflicts(&self) -> Option<Candidate> {
        let wasted = self.counters.ratio(BANK_CONFLICTS, SHARED_PASSES)?.min(31.0 / 32.0);
        let text = format!(
            "Its accesses to shared memory take {} times the passes that they need, because of bank conflicts. Pad each row by one \
             word, or swizzle the index.",
            figure(1.0 / (1.0 - wasted))
        );
        // While one warp's conflicts hold the memory pipeline, the others wait for it in every way.
        let in_loads =
            self.counters.ratio(LOAD_CONFLICTS, BANK_CONFLICTS).is_none_or(|share| share >= 0.5);
        let kind =
            if in_loads { InstructionKind::SharedLoad } else { InstructionKind::SharedStore };
        let location = self.blame(&SHARED_MEMORY, &[kind]).1;
        let (share, _) = self.blame(&[&SHARED_MEMORY[..], &BARRIER].concat(), &[]);
        (wasted >= 1.0 - 1.0 / WASTEFUL)
            .then(|| self.candidate(Kind::BankConflicts, (share, location), wasted, true, text))
    }

    fn divergence(&self) -> Option<Candidate> {
        let lanes =
            self.explanation.counts.active_lanes.filter(|&lanes| lanes < 0.75 * WARP_LANES)?;
        let text = format!(
            "Only {} of a warp's 32 lanes are active in the mean instruction. Give a whole warp the same kind of work, and use \
             blocks that are a multiple of 32.",
            figure(lanes)
        );
        let (waiting, _) = self.blame(&GLOBAL_MEMORY, &[]);
        let blamed = (waiting.map(|share| 1.0 - share), self.blame(&ARITHMETIC, &[]).1);
        Some(self.candidate(Kind::Divergence, blamed, 1.0 - lanes / WARP_LANES, true, text))
    }

    /// Occupancy needs no privilege, so a small grid is found in any case.
    fn grid(&self) -> Option<Candidate> {
        let workgroups = &self.explanation.workgroups;
        let waves = workgroups.waves?;
        let count = workgroups.count;
        let everything = (Some(1.0), self.blame(&[], &[]).1);
        if waves <= 0.25 {
            let text = format!(
                "The grid has only {count} of the {:.0} blocks that fit on the device at once. Split the work among more blocks.",
                count as f64 / waves
            );
            return Some(self.candidate(Kind::SmallGrid, everything, 1.0 - waves, true, text));
        }
        let imbalance = workgroups.imbalance.filter(|&imbalance| imbalance >= 1.25)?;
        let text = format!(
            "The busiest multiprocessor works {} times as long as the mean, in a grid of {waves:.2} waves. Even out the blocks' work, or \
             use more and smaller blocks.",
            figure(imbalance)
        );
        Some(self.candidate(Kind::Tail, everything, 1.0 - 1.0 / imbalance, true, text))
    }

    fn atomics(&self) -> Option<Candidate> {
        let atomics = self.counters.get(ATOMICS)? + self.counters.get(REDUCTIONS)?;
        let text = format!(
            "Warps wait behind {atomics} atomic instructions on global memory. Combine values in the warp or the block first, and let \
             one thread do the atomic."
        );
        let location = self.blame(&GLOBAL_MEMORY, &[InstructionKind::Atomic]).1;
        // Atomics that queue up delay every other access to memory too.
        let (share, _) = self.blame(&GLOBAL_MEMORY, &[]);
        let requests = self.counters.get(LOAD_SECTORS)? / 4.0;
        (atomics > 0.0 && atomics >= requests / 4.0)
            .then(|| self.candidate(Kind::Atomics, (share, location), 1.0, true, text))
    }

    fn barriers(&self) -> Option<Candidate> {
        let blamed = self.blame(&BARRIER, &[InstructionKind::Barrier]);
        let text = format!(
            "Warps spend {:.0}% of their time at barriers. Use warp shuffles within a warp, or do more work between barriers.",
            100.0 * blamed.0?
        );
        Some(self.candidate(Kind::Barriers, blamed, 1.0, false, text))
    }

    fn spills(&self) -> Option<Candidate> {
        let bytes = self
            .explanation
            .scratch_bytes
            .filter(|&bytes| bytes > 0 && self.counters.get(LOCAL_SECTORS) != Some(0.0))?;
        let text = format!(
            "Each thread keeps {} in local memory, and not in registers. Index local arrays only by constants and unrolled loops, keep \
             fewer values at once, or raise the limit on registers.",
            units::size(bytes.into())
        );
        let location = self.blame(&GLOBAL_MEMORY, &[InstructionKind::Local]).1;
        let (share, _) = self.blame(&GLOBAL_MEMORY, &[]);
        Some(self.candidate(
            Kind::Spills,
            (share, location),
            self.sector_share(LOCAL_SECTORS).unwrap_or(1.0),
            bytes >= 64,
            text,
        ))
    }

    fn redundant_loads(&self) -> Option<Candidate> {
        let [loaded, _] = self.counters.moved_bytes()?;
        let fetched = loaded.min(32.0 * self.counters.get(LOAD_SECTORS)?);
        // A small input is below the noise of the DRAM counter.
        let times = fetched / self.counters.get(DRAM_READ)?.max(65_536.0);
        let text = format!(
            "It loads each byte of its inputs {} times. Load a tile into shared memory once, make the tiles larger, or let each \
             thread compute several results from one load.",
            figure(times)
        );
        let blamed = self.blame(&GLOBAL_MEMORY, &[InstructionKind::GlobalLoad]);
        (times >= 4.0)
            .then(|| self.candidate(Kind::RedundantLoads, blamed, 1.0 - 1.0 / times, false, text))
    }

    fn latency(&self) -> Option<Candidate> {
        let blamed = self.blame(&GLOBAL_MEMORY[..1], &[InstructionKind::GlobalLoad]);
        let text = format!(
            "Warps spend {:.0}% of their time waiting for loads, without using the memory's bandwidth. Keep more bytes in flight: use \
             wider loads, issue several before using any, or run more threads at once.",
            100.0 * blamed.0?
        );
        // Without a floor, the kernel may well be using all the bandwidth.
        self.explanation
            .floor_ns
            .map(|_| self.candidate(Kind::MemoryLatency, blamed, 1.0, false, text))
    }

    fn arithmetic(&self) -> Option<Candidate> {
        let blamed = self.blame(&ARITHMETIC, &[]);
        let text = format!(
            "Warps spend {:.0}% of their time waiting for the arithmetic units, without reaching the peak for floats. Do less work on \
             indices and conversions, or use independent chains of operations.",
            100.0 * blamed.0.filter(|&share| share >= 0.4)?
        );
        self.explanation
            .floor_ns
            .map(|_| self.candidate(Kind::Arithmetic, blamed, 1.0, false, text))
    }
}
