//! llama.cpp, the real program that the targets are set on.

use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, anyhow, ensure};
use gpulap_harness::{Recording, output, pass_program};
use gpulap_tools::cache::LLAMA_TURNS;
use gpulap_tools::model::Model;
use serde::Deserialize;

use super::chain::MAX_OVER_BARE;
use super::config::{BARE, Config, LOGGER, PLAIN, SAMPLED, TIMESTAMP};
use super::figure::Figure;
use super::samples::Samples;
use super::session::{Runs, Session, Sharing};
use super::stacks::MAX_PAUSED_OVER_PLAIN;

const MAX_BYTES_A_DISPATCH: f64 = 24.0;
const MAX_SAMPLED_OVER_PLAIN: f64 = 1.01;

pub struct Workload {
    task: &'static str,
    model: Model,
    prompt: u32,
    generated: u32,
    /// The timed repetitions in each run of the program. Each is one turn.
    repeats: u32,
    /// The target: the most that timing with the shader clock may multiply the time by.
    most_times: f64,
}

pub const DECODE: Workload = Workload {
    task: "decoding",
    model: Model::LARGE,
    prompt: 0,
    generated: 128,
    repeats: 5,
    most_times: 1.02,
};
pub const PROMPT: Workload = Workload {
    task: "prompt processing",
    model: Model::LARGE,
    prompt: 512,
    generated: 0,
    repeats: 10,
    most_times: 1.03,
};
pub const SMALL_DECODE: Workload =
    Workload { model: Model::SMALL, repeats: 12, most_times: 1.05, ..DECODE };

/// The one test that llama-bench ran.
type Printed = [Test; 1];

#[derive(Deserialize)]
struct Test {
    samples_ns: Vec<f64>,
}

impl Workload {
    pub fn run(&self, session: &mut Session) -> Result<()> {
        let (model, [prompt, generated, repeats]) = if session.software {
            (Model::TINY, [self.prompt / 32, self.generated / 32, 2])
        } else {
            (self.model, [self.prompt, self.generated, self.repeats])
        };
        // A mapped model counts as memory and would hide the probe's. Only the large one is mapped.
        let mapped = model.name == Model::LARGE.name;
        let flags =
            format!("-p {prompt} -n {generated} -r {} -mmp {}", repeats + 1, u8::from(mapped));
        let launcher = launcher(session, "llama-bench")?;
        let file = model.file(&session.cache)?;
        let all_rounds = session.rounds;
        let is_decoding_large = mapped && self.generated > 0;
        let rounds = |config: &Config| match &*config.name {
            // These are so much slower that their noise does not matter.
            LOGGER => 1,
            BARE | TIMESTAMP => all_rounds.min(2),
            SAMPLED if !is_decoding_large => 0,
            _ => all_rounds,
        };
        let title = format!("llama.cpp, {} {}: llama-bench {flags}", model.name, self.task);
        let turns = session.cache.llama()?.join(LLAMA_TURNS);
        let runs: Runs<Printed> = session.measure(&title, Sharing::InTurns, rounds, || {
            let mut program = launcher();
            program.args(flags.split(' ')).args(["-o", "json", "-m"]).arg(&file);
            program.env("LD_PRELOAD", &turns);
            program
        })?;

        // The first repetition builds pipelines that the warm-up did not need.
        let times = |name: &str| {
            runs.samples(name, |[test]| test.samples_ns.iter().skip(1).copied().collect())
        };
        let ratio = |name: &str, baseline| times(name).over(&times(baseline));
        let slowdown = |name: &str| 100.0 * (ratio(name, PLAIN).median - 1.0);
        let log = &mut session.log;
        for (Config { name, .. }, _) in &runs.0 {
            let rate = f64::from(prompt + generated) * 1e9 / times(name).median();
            let slowdown = slowdown(name);
            let spread = times(name).spread();
            log.line(format!("    {name:10} {rate:8.1} tokens/s {slowdown:+7.2}% time ({spread})"));
        }
        let figure = |name: &str| {
            let each = |name: &str| times(name).median() / 1e3 / f64::from(prompt + generated);
            let figure = Figure::new(format!("Time per token, {name} timing"), each(name), "µs");
            figure.baseline(PLAIN, each(PLAIN)).peer(BARE, each(BARE)).peer(LOGGER, each(LOGGER))
        };
        for name in runs.timed_by("shader", PLAIN) {
            let is_paused = runs
                .of(name)
                .iter()
                .flat_map(|run| &run.recorded)
                .all(|(summary, _)| summary.dispatches == 0);
            let most_times = match name {
                _ if is_paused => MAX_PAUSED_OVER_PLAIN,
                SAMPLED => MAX_SAMPLED_OVER_PLAIN,
                _ => self.most_times,
            };
            log.figure(figure(name).with_ratio(ratio(name, PLAIN), most_times, PLAIN));
        }
        for name in runs.timed_by("timestamp", BARE) {
            log.figure(figure(name).with_ratio(ratio(name, BARE), MAX_OVER_BARE, BARE));
        }
        for (Config { name, .. }, runs) in &runs.0 {
            if let Some((summary, bytes)) = runs.last().and_then(|run| run.recorded.as_ref())
                && summary.dispatches > 0
            {
                let what = format!("Disk space per dispatch, {name} timing");
                let each = *bytes as f64 / summary.dispatches as f64;
                log.figure(Figure::new(what, each, "bytes").at_most(MAX_BYTES_A_DISPATCH));
            }
        }
        if !mapped {
            runs.judge_memory(log);
        }
        Ok(())
    }
}

pub fn compare_outputs(session: &mut Session) -> Result<()> {
    let models: &[_] =
        if session.software { &[Model::TINY] } else { &[Model::SMALL, Model::LARGE] };
    let launcher = launcher(session, "llama-logits")?;
    for model in models {
        let file = model.file(&session.cache)?;
        let rounds =
            |config: &Config| usize::from(config.name == PLAIN || config.timing().is_some());
        let title = format!("llama.cpp, {}: a hash of the logits", model.name);
        let runs: Runs<String> =
            session.measure(&title, Sharing::OneAfterAnother, rounds, || {
                let mut program = launcher();
                program.arg(&file);
                program
            })?;
        let expected =
            &runs.of(PLAIN).first().context("this needs the configuration plain")?.printed;
        let hashes = runs.0.iter().flat_map(|(_, runs)| runs).map(|run| &run.printed);
        let what = format!("Recorded runs of {} whose logits differ", model.name);
        let differing = hashes.filter(|&hash| hash != expected).count();
        session.log.figure(Figure::new(what, differing as f64, "").at_most(0.0));
        for (Config { name, .. }, runs) in &runs.0 {
            for hash in runs.iter().map(|run| &run.printed) {
                session.log.line(format!("    {name:10} {hash}"));
                if hash != expected {
                    session.log.failure(name, &anyhow!("the logits differ from the plain run's"));
                }
            }
        }
    }
    Ok(())
}

/// Times the whole of `gpulap capture`, with its replay check, against the program alone.
pub fn capture(session: &mut Session) -> Result<()> {
    session.log.heading("Capturing llama.cpp's costliest kernel");
    let (model, tokens) = if session.software { (Model::TINY, "2") } else { (Model::LARGE, "32") };
    let mut program = launcher(session, "llama-bench")?();
    program.args(["-p", "0", "-r", "1", "-n", tokens, "-m"]).arg(model.file(&session.cache)?);
    let recording = Recording::new(&session.products)?;
    output(&mut recording.record(&["--quiet"], &program), session.limit)?;
    let costliest = recording.summary()?.kernels.into_iter().next().context("no kernel ran")?;

    let mut gpulap = session.products.command("gpulap");
    gpulap.args(["capture", "--force", "--nth=11", "--kernel", &costliest.name, "-o"]);
    pass_program(gpulap.arg(recording.path().with_extension("lapcap")), &program);
    let [mut plain, mut captured] = [Vec::new(), Vec::new()];
    for _ in 0..=session.rounds {
        for (command, seconds, marker) in
            [(&mut program, &mut plain, ""), (&mut gpulap, &mut captured, "it replays")]
        {
            let began = Instant::now();
            let said = output(command, session.limit)?.stderr;
            ensure!(said.contains(marker), "the capture was not checked: {said}");
            seconds.push(began.elapsed().as_secs_f64());
        }
    }
    let [plain, captured] = [plain, captured].map(|seconds| Samples(vec![seconds]).median());
    let what = format!("Capturing `{}`", costliest.name);
    session.log.figure(Figure::new(what, captured, "s").baseline(PLAIN, plain));
    Ok(())
}

/// Makes commands that run one of llama.cpp's programs on one device.
fn launcher(session: &Session, program: &str) -> Result<impl Fn() -> Command + use<>> {
    let path = session.cache.llama()?.join(program);
    let software = session.software;
    Ok(move || {
        let mut command = Command::new(&path);
        if software {
            // llama.cpp skips a software device unless it is named.
            command.env("GGML_VK_VISIBLE_DEVICES", "0");
        }
        command
    })
}
