//! llama.cpp, the real program that the targets are set on.

use std::process::Command;

use anyhow::{Context, Result, anyhow};
use serde::Deserialize;

use super::arm::{Arm, BARE, LOGGER, PLAIN};
use super::chain::MOST_OVER_BARE;
use super::session::{Runs, Session};
use crate::model::Model;

const MOST_BYTES_A_DISPATCH: f64 = 24.0;

pub struct Workload {
    task: &'static str,
    model: Model,
    prompt: u32,
    generated: u32,
    /// Timed repetitions in each start of the program.
    repeats: u32,
    /// The most that the shader clock may slow it by.
    most_percent: f64,
}

pub const DECODE: Workload = Workload {
    task: "decoding",
    model: Model::LARGE,
    prompt: 0,
    generated: 128,
    repeats: 4,
    most_percent: 3.0,
};
pub const PROMPT: Workload = Workload {
    task: "prompt processing",
    model: Model::LARGE,
    prompt: 512,
    generated: 0,
    repeats: 15,
    most_percent: 4.0,
};
pub const SMALL_DECODE: Workload =
    Workload { model: Model::SMALL, repeats: 8, most_percent: 8.0, ..DECODE };

/// The one test that llama-bench ran.
type Printed = [Test; 1];

#[derive(Deserialize)]
struct Test {
    samples_ns: Vec<f64>,
}

impl Workload {
    pub fn run(&self, session: &mut Session) -> Result<()> {
        let (model, [prompt, generated, repeats]) = match session.software {
            true => (Model::TINY, [self.prompt / 32, self.generated / 32, 2]),
            false => (self.model, [self.prompt, self.generated, self.repeats]),
        };
        // A mapped model counts as memory, and would hide the probe's. Only the large one needs it.
        let mapped = model.name == Model::LARGE.name;
        let flags =
            format!("-p {prompt} -n {generated} -r {} -mmp {}", repeats + 1, u8::from(mapped));
        let (launcher, file) = (launcher(session, "llama-bench")?, model.file(&session.cache)?);
        // The logger is so far behind that it needs no precision.
        let all_rounds = session.rounds;
        let rounds = |arm: &Arm| if arm.name == LOGGER { 1 } else { all_rounds };
        let title = format!("llama.cpp, {} {}: llama-bench {flags}", model.name, self.task);
        let runs: Runs<Printed> = session.measure(&title, rounds, || {
            let mut program = launcher();
            program.args(flags.split(' ')).args(["-o", "json", "-m"]).arg(&file);
            program
        });

        // The first repetition builds pipelines that the warm-up did not need.
        let times = |name: &str| {
            runs.samples(name, |[test]| test.samples_ns.iter().skip(1).copied().collect())
        };
        let ratio = |name: &str, baseline| times(name).median() / times(baseline).median();
        let slowdown = |name: &str| 100.0 * (ratio(name, PLAIN) - 1.0);
        let log = &mut session.log;
        for (Arm { name, .. }, _) in &runs.0 {
            let rate = f64::from(prompt + generated) * 1e9 / times(name).median();
            let (slowdown, spread) = (slowdown(name), times(name).spread());
            log.line(format!("    {name:10} {rate:8.1} tokens/s {slowdown:+7.2}% time ({spread})"));
        }
        for name in runs.timed_by("shader", PLAIN) {
            log.target(&format!("{name}, extra time"), slowdown(name), self.most_percent, "%");
        }
        for name in runs.timed_by("timestamp", BARE) {
            let what = format!("{name}, against the bare layer");
            log.target(&what, ratio(name, BARE), MOST_OVER_BARE, "times");
        }
        for (Arm { name, .. }, runs) in &runs.0 {
            if let Some((summary, bytes)) = runs.last().and_then(|run| run.recorded.as_ref()) {
                let what = format!("{name}, on disk for each of {} dispatches", summary.dispatches);
                let each = *bytes as f64 / summary.dispatches as f64;
                log.target(&what, each, MOST_BYTES_A_DISPATCH, "bytes");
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
        let rounds = |arm: &Arm| usize::from(arm.name == PLAIN || arm.timing().is_some());
        let title = format!("llama.cpp, {}: a hash of the logits", model.name);
        let runs: Runs<String> = session.measure(&title, rounds, || {
            let mut program = launcher();
            program.arg(&file);
            program
        });
        let expected = &runs.of(PLAIN).first().context("this needs the plain arm")?.printed;
        for (Arm { name, .. }, runs) in &runs.0 {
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

/// Makes commands that run one of llama.cpp's programs on one device.
fn launcher(session: &Session, program: &str) -> Result<impl Fn() -> Command + use<>> {
    let (path, software) = (session.cache.llama()?.join(program), session.software);
    Ok(move || {
        let mut command = Command::new(&path);
        if software {
            // llama.cpp passes over a software device unless it is named.
            command.env("GGML_VK_VISIBLE_DEVICES", "0");
        }
        command
    })
}
