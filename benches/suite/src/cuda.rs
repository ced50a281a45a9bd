//! What the CUDA probe costs, beside bare CUPTI, Nsight Systems and `torch.profiler`; and what
//! the runtime costs on CUDA.

use std::path::Path;
use std::process::Command;
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, Result, anyhow, ensure};
use gpulap_harness::{Recording, Running};
use gpulap_tools::cuda::{Cuda, tool};
use serde_json::{Value, json};

use super::batches::MOST_FROM_RAW;
use super::figure::Figure;
use super::samples::Samples;
use super::session::Session;
use super::ways::{Ways, parse};

const MOST_OVER_BARE: f64 = 1.05;
const MOST_GPT2_OVER_PLAIN: f64 = 1.06;
/// Each process waits for all the others' turns, and for a first import of PyTorch.
const GPT2_LIMITS: u32 = 4;
const MOST_DISPATCH_OVER_RAW: f64 = 1.1;
const MOST_RERUN_OVER_RAW: f64 = 1.05;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Arm {
    Plain,
    BareCupti,
    Gpulap,
    /// The same, recording no more than the bare baseline does.
    KernelsOnly,
    NsightSystems,
    TorchProfiler,
}

/// What each start of a program printed.
#[derive(Default)]
struct Runs(Vec<(Arm, Value)>);

pub fn runtime(session: &mut Session) -> Result<()> {
    const TITLE: &str = "The runtime on CUDA, in µs a dispatch";
    session.log.heading(TITLE);
    let mut all = Ways::default();
    for _ in 0..session.rounds {
        let mut program = session.products.command("gpulap-cuda-bench");
        program.arg(session.products.folder().join("gpulap"));
        all.add(parse(session.run_alone(TITLE, &mut program)?)?);
    }
    let (log, figure) = (&mut session.log, |what| all.figure(what, "gpulap"));
    all.show(log);
    for what in ["dispatch in a list", "dispatch alone"] {
        log.figure(figure(what).at_most_times(MOST_DISPATCH_OVER_RAW, "raw"));
    }
    log.figure(figure("run again").at_most_times(MOST_RERUN_OVER_RAW, "raw"));
    for what in ["bench a tiny kernel", "bench a short kernel", "bench a long kernel"] {
        log.figure(figure(what).within(MOST_FROM_RAW, "raw"));
    }
    Ok(())
}

pub fn launches(session: &mut Session) -> Result<()> {
    const TITLE: &str = "Tiny CUDA kernels";
    session.log.heading(TITLE);
    let cuda = Cuda::new(&session.products)?;
    let (program, bare) = (cuda.compile("launches")?, cuda.bare_cupti()?);
    let arms = [Arm::Plain, Arm::BareCupti, Arm::Gpulap, Arm::KernelsOnly, Arm::NsightSystems];
    let mut runs = Runs::default();
    for arm in in_turns(arms, session.rounds) {
        let printed = arm.run(session, &bare, Command::new(&program), session.limit);
        runs.add(session, TITLE, arm, printed);
    }
    for (field, what) in [("stream_us", "A launch on a stream"), ("graph_us", "A graph's node")] {
        let [plain, bare, ours, lean, nsight] =
            arms.map(|arm| runs.show(session, arm, field, "µs"));
        let figure = |what: String, time| {
            let figure = Figure::new(what, time, "µs").floor("plain", plain);
            figure.peer("bare", bare).peer("Nsight", nsight)
        };
        let judged = figure(what.into(), ours).at_most_times(MOST_OVER_BARE, "bare");
        session.log.figure(judged.at_most_times(1.0, "Nsight"));
        session.log.figure(figure(format!("{what}, `--data dispatch`"), lean));
    }
    Ok(())
}

/// Loading takes far longer than measuring, so all processes start at once and then take turns.
pub fn gpt2(session: &mut Session) -> Result<()> {
    const TITLE: &str = "GPT-2's forward pass in PyTorch";
    session.log.heading(TITLE);
    let cuda = Cuda::new(&session.products)?;
    let (bare, baton) = (cuda.bare_cupti()?, tempfile::NamedTempFile::new()?);
    let arms = [Arm::Plain, Arm::BareCupti, Arm::Gpulap, Arm::TorchProfiler];
    let order = in_turns(arms, session.rounds);
    let take_turns = |place: usize| {
        let mut python = cuda.python("gpt2.py", &["--turns"]);
        python.arg(baton.path()).args([place, order.len()].map(|it| it.to_string()));
        // Without the file, the others stop waiting for this one's turn.
        order[place]
            .run(session, &bare, python, session.limit * GPT2_LIMITS)
            .inspect_err(|_| _ = fs::remove_file(&baton))
    };
    let printed: Vec<_> = thread::scope(|scope| {
        let places = 0..order.len();
        let threads: Vec<_> = places.map(|it| scope.spawn(move || take_turns(it))).collect();
        threads.into_iter().map(|it| it.join().unwrap_or(Err(anyhow!("it panicked")))).collect()
    });
    let mut runs = Runs::default();
    for (arm, printed) in order.into_iter().zip(printed) {
        runs.add(session, TITLE, arm, printed);
    }
    let [plain, bare, ours, torch] = arms.map(|arm| runs.show(session, arm, "pass_ms", "ms"));
    let figure = Figure::new("A forward pass", ours, "ms").floor("plain", plain).peer("bare", bare);
    session.log.figure(
        figure.peer("`torch.profiler`", torch).at_most_times(MOST_GPT2_OVER_PLAIN, "plain"),
    );
    Ok(())
}

/// Every other round goes backwards, so that a drift in the machine's speed favours no arm.
fn in_turns<const N: usize>(arms: [Arm; N], rounds: usize) -> Vec<Arm> {
    arms.into_iter().chain(arms.into_iter().rev()).cycle().take(rounds * arms.len()).collect()
}

impl Arm {
    /// Gives the JSON that the program prints.
    fn run(
        self,
        session: &Session,
        bare_cupti: &Path,
        mut program: Command,
        limit: Duration,
    ) -> Result<Value> {
        let recording = Recording::new(&session.products)?;
        match self {
            Self::Plain => {}
            Self::BareCupti => _ = program.env("CUDA_INJECTION64_PATH", bare_cupti),
            Self::Gpulap => program = recording.record(&["--quiet"], &program),
            Self::KernelsOnly => {
                program = recording.record(&["--quiet", "--data=dispatch"], &program)
            }
            Self::NsightSystems => {
                let mut nsys = Command::new(tool("nsys")?);
                nsys.args(["profile", "--trace=cuda", "--cuda-graph-trace=node", "--sample=none"]);
                nsys.args(["--cpuctxsw=none", "--output"]).arg(recording.path());
                nsys.arg(program.get_program());
                program = nsys;
            }
            Self::TorchProfiler => _ = program.arg("--profile"),
        }
        let mut finished = Running::start(&mut program)?.finish(limit)?;
        let line = finished.stdout.lines().find(|line| line.starts_with('{')).map(str::to_owned);
        // An nsys without its importer fails only after the program has been traced.
        if self != Self::NsightSystems || line.is_none() {
            finished = finished.succeeded()?;
        }
        let printed: Value = serde_json::from_str(&line.context("it printed no result")?)?;
        if self == Self::BareCupti {
            ensure!(finished.stderr.contains("bare CUPTI: got"), "the baseline was not active");
        }
        if matches!(self, Self::Gpulap | Self::KernelsOnly) {
            let summary = recording.summary()?;
            summary.ensure_all_timed_by("driver")?;
            let (seen, launched) = (summary.dispatches, printed["kernels"].as_u64());
            ensure!(launched.is_none_or(|it| it == seen), "{seen} of {launched:?} were recorded");
        }
        Ok(printed)
    }
}

impl Runs {
    fn add(&mut self, session: &mut Session, title: &str, arm: Arm, printed: Result<Value>) {
        let name = format!("{arm:?}");
        match printed {
            Ok(printed) => {
                session.log.run(json!({ "part": title, "arm": name, "printed": printed }));
                self.0.push((arm, printed));
            }
            Err(error) => session.log.failure(&name, &error),
        }
    }

    /// Prints an arm's median, and gives it.
    fn show(&self, session: &mut Session, arm: Arm, field: &str, unit: &str) -> f64 {
        let runs = self.0.iter().filter(|run| run.0 == arm);
        let lists = runs.filter_map(|run| serde_json::from_value(run.1[field].clone()).ok());
        let samples = Samples(lists.collect());
        let (name, median) = (format!("{arm:?}"), samples.median());
        session.log.line(format!("  {name:14} {median:7.3} {unit} ({})", samples.spread()));
        median
    }
}
