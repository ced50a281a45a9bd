//! What the CUDA probe and the runtime on CUDA cost, against CUPTI and other profilers.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use gpulap_harness::{Recording, attempt};
use gpulap_tools::cuda::{Cuda, tool};
use serde_json::{Value, json};

use super::batches::MAX_FROM_RAW;
use super::figure::Figure;
use super::samples::Samples;
use super::session::Session;
use super::stacks::{MAX_PAUSED_OVER_PLAIN, MAX_STACK_BYTES};
use super::timings::{Timings, parse};
use super::turns;

const MAX_OVER_BARE: f64 = 1.03;
const MAX_STACKS_OVER_NONE: f64 = 1.02;
const MAX_LISTED_OVER_RAW: f64 = 1.1;
const MAX_ALONE_OVER_RAW: f64 = 1.3;
const MAX_RERUN_OVER_RAW: f64 = 1.05;

/// It is added to what a recorded program prints.
const BYTES_FIELD: &str = "bytes_a_dispatch";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Config {
    Plain,
    BareCupti,
    Gpulap,
    /// gpulap, recording only kernels, as the bare CUPTI baseline does.
    KernelsOnly,
    WithoutStacks,
    /// gpulap, never resumed.
    Paused,
    NsightSystems,
    TorchProfiler,
}

/// What each run of a program printed.
#[derive(Default)]
struct Runs(Vec<(Config, Value)>);

pub fn runtime(session: &mut Session) -> Result<()> {
    const TITLE: &str = "The runtime on CUDA, in µs a dispatch";
    session.log.heading(TITLE);
    let mut all = Timings::default();
    for _ in 0..session.rounds {
        let mut program = session.products.command("gpulap-cuda-bench");
        program.arg(session.products.folder().join("gpulap"));
        all.add(parse(session.run_alone(TITLE, &mut program)?)?);
    }
    let log = &mut session.log;
    let figure = |what| all.figure(what, "gpulap");
    all.show(log);
    log.figure(figure("dispatch in a list").at_most_times(MAX_LISTED_OVER_RAW, "raw"));
    log.figure(figure("dispatch alone").at_most_times(MAX_ALONE_OVER_RAW, "raw"));
    log.figure(figure("run again").at_most_times(MAX_RERUN_OVER_RAW, "raw"));
    for what in ["bench a tiny kernel", "bench a short kernel", "bench a long kernel"] {
        log.figure(figure(what).within(MAX_FROM_RAW, "raw"));
    }
    Ok(())
}

pub fn launches(session: &mut Session) -> Result<()> {
    session.log.heading("Tiny CUDA kernels");
    let cuda = Cuda::new(&session.products)?;
    let program = cuda.compile("launches")?;
    let bare = cuda.bare_cupti()?;
    let configs = [
        Config::Plain,
        Config::BareCupti,
        Config::Gpulap,
        Config::KernelsOnly,
        Config::NsightSystems,
    ];
    // Each has its own processes, since Nsight Systems 2025.3 often crashes one that does both.
    for (mode, what) in
        [("stream", "Time per launch on a stream"), ("graph", "Time per graph node")]
    {
        let command = || {
            let mut command = Command::new(&program);
            command.arg(mode);
            command
        };
        let mut runs = Runs::default();
        for round in alternating_order(configs, session.rounds).chunks(configs.len()) {
            runs.take_turns(session, what, &bare, round, command)?;
        }
        let [plain, bare, ours, lean, nsight] =
            configs.map(|config| runs.show(session, config, "us", "µs"));
        let figure = |what: String, times: &Samples| {
            let figure = Figure::new(what, times.median(), "µs").baseline("plain", plain.median());
            figure.peer("bare", bare.median()).peer("Nsight", nsight.median())
        };
        let judged = figure(what.into(), &ours).with_ratio(ours.over(&bare), MAX_OVER_BARE, "bare");
        session.log.figure(judged.with_ratio(ours.over(&nsight), 1.0, "Nsight"));
        session.log.figure(figure(format!("{what}, `--data dispatch`"), &lean));
    }
    Ok(())
}

/// Loading takes far longer than measuring, so the processes of all rounds start at once.
pub fn gpt2(session: &mut Session) -> Result<()> {
    const TITLE: &str = "GPT-2's forward pass in PyTorch";
    session.log.heading(TITLE);
    let cuda = Cuda::new(&session.products)?;
    let bare = cuda.bare_cupti()?;
    let configs = [
        Config::Plain,
        Config::BareCupti,
        Config::Gpulap,
        Config::WithoutStacks,
        Config::Paused,
        Config::NsightSystems,
        Config::TorchProfiler,
    ];
    let order = alternating_order(configs, session.rounds);
    let mut runs = Runs::default();
    runs.take_turns(session, TITLE, &bare, &order, || cuda.python("gpt2.py", &[]))?;
    let [plain, bare, ours, stackless, paused, nsight, torch] =
        configs.map(|config| runs.show(session, config, "pass_ms", "ms"));
    let sizes = [Config::Gpulap, Config::WithoutStacks];
    let [bytes, stackless_bytes] =
        sizes.map(|config| runs.show(session, config, BYTES_FIELD, "bytes").median());
    let figures = [
        Figure::new("Time per forward pass", ours.median(), "ms")
            .baseline("plain", plain.median())
            .peer("bare", bare.median())
            .peer("Nsight", nsight.median())
            .peer("`torch.profiler`", torch.median())
            .with_ratio(ours.over(&bare), MAX_OVER_BARE, "bare")
            .with_ratio(ours.over(&nsight), 1.0, "Nsight"),
        Figure::new("The same, against no stacks", ours.median(), "ms")
            .baseline("no stacks", stackless.median())
            .with_ratio(ours.over(&stackless), MAX_STACKS_OVER_NONE, "no stacks"),
        Figure::new("The same, `--paused`", paused.median(), "ms")
            .baseline("plain", plain.median())
            .with_ratio(paused.over(&plain), MAX_PAUSED_OVER_PLAIN, "plain"),
        Figure::new("Disk space per dispatch", bytes, "bytes")
            .baseline("no stacks", stackless_bytes)
            .at_most_over(MAX_STACK_BYTES, "no stacks"),
    ];
    figures.into_iter().for_each(|figure| session.log.figure(figure));
    Ok(())
}

/// Returns the order of runs. Every other round is reversed, so that drift favours none.
fn alternating_order<const N: usize>(configs: [Config; N], rounds: usize) -> Vec<Config> {
    configs
        .into_iter()
        .chain(configs.into_iter().rev())
        .cycle()
        .take(rounds * configs.len())
        .collect()
}

impl Config {
    /// Runs the program, and returns the JSON that it prints.
    fn run(self, session: &Session, bare_cupti: &Path, mut program: Command) -> Result<Value> {
        let recording = Recording::new(&session.products)?;
        match self {
            Self::Plain => {}
            Self::BareCupti => _ = program.env("CUDA_INJECTION64_PATH", bare_cupti),
            Self::Gpulap => program = recording.record(&["--quiet"], &program),
            Self::KernelsOnly => {
                program = recording.record(&["--quiet", "--data=dispatch"], &program)
            }
            Self::WithoutStacks => {
                program = recording.record(&["--quiet", "--stacks=none"], &program)
            }
            Self::Paused => program = recording.record(&["--quiet", "--paused"], &program),
            Self::NsightSystems => {
                let mut nsys = Command::new(tool("nsys")?);
                nsys.args(["profile", "--trace=cuda", "--cuda-graph-trace=node", "--sample=none"]);
                nsys.args(["--cpuctxsw=none", "--output"]).arg(recording.path());
                nsys.arg(program.get_program()).args(program.get_args());
                nsys.envs(program.get_envs().filter_map(|(name, value)| Some((name, value?))));
                program = nsys;
            }
            Self::TorchProfiler => _ = program.arg("--profile"),
        }
        let mut finished = attempt(&mut program, session.limit * turns::LIMITS)?;
        let line = finished.stdout.lines().find(|line| line.starts_with('{')).map(str::to_owned);
        // An nsys without its importer fails only after the program has been traced.
        if self != Self::NsightSystems || line.is_none() {
            finished = finished.succeeded()?;
        }
        let printed = line.and_then(|line| serde_json::from_str::<Value>(&line).ok());
        let mut printed = printed.with_context(|| {
            format!("it printed no whole result:\n{}{}", finished.stdout, finished.stderr)
        })?;
        if self == Self::BareCupti {
            ensure!(finished.stderr.contains("bare CUPTI: got"), "the baseline was not active");
        }
        if matches!(self, Self::Gpulap | Self::KernelsOnly | Self::WithoutStacks) {
            let summary = recording.summary()?;
            summary.ensure_all_timed_by("driver")?;
            let seen = summary.dispatches;
            let launched = printed["kernels"].as_u64();
            ensure!(launched.is_none_or(|it| it == seen), "{seen} of {launched:?} were recorded");
            printed[BYTES_FIELD] = json!([recording.bytes()? as f64 / seen as f64]);
        }
        Ok(printed)
    }
}

impl Runs {
    /// Runs the program once in each of these configurations, all in turns.
    fn take_turns(
        &mut self,
        session: &mut Session,
        title: &str,
        bare_cupti: &Path,
        configs: &[Config],
        program: impl Fn() -> Command,
    ) -> Result<()> {
        let programs = configs.iter().map(|&config| (config, program()));
        let results = turns::take(programs, |config, it| config.run(session, bare_cupti, it))?;
        for (&config, printed) in configs.iter().zip(results) {
            let name = format!("{config:?}");
            match &printed {
                Ok(it) => session.log.run(json!({ "part": title, "arm": name, "printed": it })),
                Err(error) => session.log.failure(&format!("{title}, {name}"), error),
            }
            // A failed run keeps its place, so that the later ones are paired with their own round.
            self.0.push((config, printed.unwrap_or_default()));
        }
        Ok(())
    }

    /// Prints a configuration's median, and returns its samples.
    fn show(&self, session: &mut Session, config: Config, field: &str, unit: &str) -> Samples {
        let runs = self.0.iter().filter(|run| run.0 == config);
        let lists =
            runs.map(|run| serde_json::from_value(run.1[field].clone()).unwrap_or_default());
        let samples = Samples(lists.collect());
        let name = format!("{config:?}");
        let median = samples.median();
        session.log.line(format!("  {name:14} {median:7.3} {unit} ({})", samples.spread()));
        samples
    }
}
