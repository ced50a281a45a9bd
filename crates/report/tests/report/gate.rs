//! The gate of `diff`, on random programs whose true slowdown is known.

use std::env;

use fastrand::Rng;
use gpulap_report::diff::{Diff, Outcome, Request};
use gpulap_synthetic::{dispatch, flagged, process, rank, untimed, write_stream};
use gpulap_trace::read::Recording;
use gpulap_trace::record::Untimed;
use tempfile::TempDir;

const THRESHOLD_PERCENT: f64 = 5.0;

/// A program has fewer kernels, and a slowdown may add the last.
const KERNELS: usize = 14;

/// For each number of runs a side. `GPULAP_TRIALS` asks for more.
fn trials() -> usize {
    env::var("GPULAP_TRIALS").map_or(150, |count| count.parse().unwrap())
}

#[derive(Clone, Copy)]
struct Launch {
    rank: u32,
    kernel: usize,
    ns: f64,
}

/// What a program would take on a device with no noise.
type Program = Vec<Launch>;

fn normal(random: &mut Rng) -> f64 {
    (0..12).map(|_| random.f64()).sum::<f64>() - 6.0
}

fn between(random: &mut Rng, low: f64, high: f64) -> f64 {
    low * (high / low).powf(random.f64())
}

/// A kernel that runs once, and then steps of up to a dozen kernels, some in several shapes.
fn program(random: &mut Rng, ranks: u32) -> Program {
    let kernels = random.usize(3..KERNELS);
    let step = Vec::from_iter((1..kernels + 3).map(|at| {
        (if at < kernels { at } else { random.usize(1..kernels) }, between(random, 2e3, 2e5))
    }));
    let set_up = (0, between(random, 1e4, 1e6));
    let steps = step.repeat(random.usize(20..60) / ranks as usize);
    let launches = |rank| {
        [set_up].into_iter().chain(steps.clone()).map(move |(kernel, ns)| Launch {
            rank,
            kernel,
            ns,
        })
    };
    (0..ranks).flat_map(launches).collect()
}

/// Runs differ by 0.7% as a whole, and each kernel by 0.7% more. A dispatch jitters by 1% to 8%, and
/// one run in ten is preempted for up to 2 ms. These are standard deviations.
fn run(program: &Program, sample: u32, random: &mut Rng) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let clock = 0.007 * normal(random);
    let placement = [(); KERNELS].map(|()| 0.007 * normal(random));
    let preempted = random.usize(..program.len() * 10);
    let names = Vec::from_iter((0..KERNELS).map(|kernel| format!("k{kernel}")));
    let has_ranks = program.iter().any(|launch| launch.rank > 0);
    let mut executions = [0; KERNELS];
    let mut position = 0;
    for launches in program.chunk_by(|a, b| a.rank == b.rank) {
        let process = if has_ranks { rank(launches[0].rank) } else { process(1) };
        let mut now_ns = 0;
        let commands = Vec::from_iter(launches.iter().map(|&Launch { kernel, ns, .. }| {
            let jitter = 0.01 * (1 + kernel % 8) as f64 * normal(random);
            let stall_ns = if position == preempted { between(random, 2e4, 2e6) } else { 0.0 };
            let start_ns = now_ns;
            now_ns += (ns * (clock + placement[kernel] + jitter).exp() + stall_ns) as u64;
            position += 1;
            executions[kernel] += 1;
            let timed = dispatch(kernel as u32, start_ns, now_ns);
            match sample {
                _ if sample == 1 || executions[kernel] <= 3 => timed,
                _ if random.u32(..sample) == 0 => flagged(timed, |flags| flags.sampled = true),
                _ => untimed(kernel as u32, Untimed::NotSampled),
            }
        }));
        write_stream(folder.path(), &process, &names, &commands);
    }
    folder
}

fn gate(programs: [&Program; 2], runs: usize, sample: u32, random: &mut Rng) -> (Outcome, String) {
    let folders = programs.map(|it| Vec::from_iter((0..runs).map(|_| run(it, sample, random))));
    let open = |folder| Recording::open(&[folder]).unwrap();
    let [old, new] = folders.each_ref().map(|side| Vec::from_iter(side.iter().map(open)));
    let request = Request { fail_above_percent: Some(THRESHOLD_PERCENT), ..Request::default() };
    let gate = Diff::of(&old, &new, &request).unwrap().gate.unwrap();
    (gate.outcome, gate.reason)
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Slowdown {
    Everything,
    OneKernel,
    OnePhase,
    OneDispatch,
    TheKernelThatRunsOnce,
    ScatteredDispatches,
    OneRank,
    AddedDispatches,
    NewSkewedKernel,
}

impl Slowdown {
    const ALL: [Self; 9] = [
        Self::Everything,
        Self::OneKernel,
        Self::OnePhase,
        Self::OneDispatch,
        Self::TheKernelThatRunsOnce,
        Self::ScatteredDispatches,
        Self::OneRank,
        Self::AddedDispatches,
        Self::NewSkewedKernel,
    ];

    /// `program`, taking `added_ns` longer.
    fn of(self, program: &Program, added_ns: f64, random: &mut Rng) -> Program {
        let first = random.usize(1..program.len());
        let chosen = program[first];
        let phase = first..first + random.usize(2..program.len() / 2);
        // Each launch gets a part of the added time, by its weight.
        let weight = |(at, launch): (usize, &Launch)| {
            let is_hit = match self {
                Self::Everything => true,
                Self::OneKernel => launch.kernel == chosen.kernel,
                Self::OnePhase => phase.contains(&at),
                Self::OneDispatch => at == first,
                Self::TheKernelThatRunsOnce => at == 0,
                Self::ScatteredDispatches => at == first || random.u8(..30) == 0,
                Self::OneRank => launch.rank == chosen.rank,
                Self::AddedDispatches | Self::NewSkewedKernel => false,
            };
            (*launch, if is_hit { launch.ns } else { 0.0 })
        };
        let mut weighted = Vec::from_iter(program.iter().enumerate().map(weight));
        if matches!(self, Self::AddedDispatches | Self::NewSkewedKernel) {
            let kernel = if self == Self::AddedDispatches { chosen.kernel } else { KERNELS - 1 };
            let launch = Launch { kernel, ns: 0.0, ..chosen };
            let added = (0..random.usize(1..50)).map(|_| (launch, between(random, 1.0, 1e4)));
            weighted.splice(first..first, added);
        }
        let weights: f64 = weighted.iter().map(|(_, weight)| weight).sum();
        let slowed =
            |(it, weight): (Launch, f64)| Launch { ns: it.ns + added_ns * weight / weights, ..it };
        weighted.into_iter().map(slowed).collect()
    }
}

fn count(outcomes: &[Outcome], wanted: Outcome) -> usize {
    outcomes.iter().filter(|&&outcome| outcome == wanted).count()
}

#[test]
fn no_slowdown_of_over_twice_the_threshold_passes() {
    let mut random = Rng::with_seed(19);
    for (runs, sample) in [(1, 1), (3, 1), (1, 4)] {
        let mut outcomes = Vec::new();
        for slowdown in Slowdown::ALL.into_iter().cycle().take(trials() / 2) {
            // A sample can pass over the few dispatches that these slow down.
            let is_sparse = matches!(
                slowdown,
                Slowdown::OneDispatch | Slowdown::ScatteredDispatches | Slowdown::OnePhase
            );
            if sample > 1 && is_sparse {
                continue;
            }
            let old = program(&mut random, if slowdown == Slowdown::OneRank { 4 } else { 1 });
            // Half of them lie just above the bound.
            let most = if random.bool() { 2.2 } else { 40.0 };
            let share = between(&mut random, 2.0, most) * THRESHOLD_PERCENT / 100.0;
            let added_ns = share * old.iter().map(|launch| launch.ns).sum::<f64>();
            let new = slowdown.of(&old, added_ns, &mut random);
            let (outcome, reason) = gate([&old, &new], runs, sample, &mut random);
            assert_ne!(outcome, Outcome::Passed, "{slowdown:?} by {share}, {runs} runs: {reason}");
            outcomes.push(outcome);
        }
        let failed = count(&outcomes, Outcome::Failed);
        println!("{runs} a side, --sample {sample}: {failed} of {} failed", outcomes.len());
        assert!(sample > 1 || failed * 2 > outcomes.len(), "most were undecided");
    }
}

#[test]
fn equal_runs_seldom_fail_and_are_seldom_undecided() {
    let mut random = Rng::with_seed(20);
    for runs in [1, 3] {
        let trials = trials();
        let outcomes = Vec::from_iter((0..trials).map(|_| {
            let ranks = if random.u8(..5) == 0 { 2 } else { 1 };
            let program = program(&mut random, ranks);
            gate([&program, &program], runs, 1, &mut random).0
        }));
        let failed = count(&outcomes, Outcome::Failed);
        let undecided = count(&outcomes, Outcome::Undecided);
        println!("{runs} a side: {failed} failed and {undecided} were undecided of {trials}");
        assert!(failed * 100 < trials && undecided * 15 < trials);
    }
}
