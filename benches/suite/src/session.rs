//! Runs one program in every configuration.

use std::process::Command;
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use gpulap_harness::{Products, Profile, Recording, Summary, output};
use gpulap_tools::cache::Cache;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::Options;
use super::config::{Config, PLAIN, Tool};
use super::figure::Figure;
use super::log::Log;
use super::samples::Samples;
use super::turns;

const BARE_LAYER: &str = "VK_LAYER_GPULAP_bare_timestamps";
pub const MAX_PROBE_MEGABYTES: f64 = 64.0;

pub struct Session {
    pub log: Log,
    pub cache: Cache,
    pub products: Products,
    /// Whether the device runs on the CPU, in which case only tiny workloads are practical.
    pub software: bool,
    /// Names the device and the host.
    pub hardware: String,
    pub rounds: usize,
    configs: Vec<Config>,
    pub limit: Duration,
    layers: tempfile::TempDir,
}

/// One run of a program, whose JSON output is a `T`.
pub struct Run<T> {
    pub printed: T,
    pub peak_bytes: u64,
    /// What gpulap reported, and the recording's size.
    pub recorded: Option<(Summary, u64)>,
}

/// How the configurations of one round share the machine.
#[derive(Clone, Copy)]
pub enum Sharing {
    OneAfterAnother,
    /// The program must be one that takes [`turns`].
    InTurns,
}

/// The runs of each configuration that never failed.
pub struct Runs<T>(pub Vec<(Config, Vec<Run<T>>)>);

/// Describes the processor, and the number of cores that this process may use.
pub fn host() -> String {
    let facts = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = facts.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    let cores = format!("{} cores", thread::available_parallelism().map_or(1, usize::from));
    match model {
        Some((_, model)) if model != "unknown" => format!("{cores} of {model}"),
        _ => cores,
    }
}

impl Session {
    pub fn start(options: &Options) -> Result<Self> {
        #[derive(Deserialize)]
        struct Device {
            name: String,
            software: bool,
        }

        let mut configs = [Config::standard(), options.configs.clone()].concat();
        for (index, config) in configs.iter().enumerate() {
            let is_new = configs[..index].iter().all(|earlier| earlier.name != config.name);
            ensure!(is_new, "two configurations are called {:?}", config.name);
        }
        for name in &options.without {
            let index = configs.iter().position(|config| config.name == *name);
            configs.remove(
                index
                    .with_context(|| format!("there is no configuration {name:?} to leave out"))?,
            );
        }

        let products = Products::build(Profile::Release)?;
        let layers = tempfile::tempdir()?;
        products.write_layer_manifest("gpulap_bare_layer", BARE_LAYER, layers.path())?;
        let limit = Duration::from_secs(options.timeout);
        let device = output(products.command("gpulap-microbench").arg("device"), limit)?.stdout;
        let Device { name, software } = serde_json::from_str(&device)?;
        let mut log = Log::new(&options.output)?;
        let listed = output(products.command("gpulap").args(["devices", "--format=json"]), limit)?;
        let listed: Value = serde_json::from_str(&listed.stdout)?;
        let ours = listed["devices"].as_array().into_iter().flatten().find(|it| it["name"] == name);
        let driver = ours.and_then(|it| it["driver"].as_str()).unwrap_or("unknown");
        let hardware = format!("{name} ({driver}) and {}", host());
        log.line(format!("On {hardware}"));
        let cache = Cache::open()?;
        let rounds = options.rounds.get();
        Ok(Self { log, cache, products, software, hardware, rounds, configs, limit, layers })
    }

    /// Runs a program in each configuration, as many times as `rounds` returns for it.
    ///
    /// Every other round is reversed, so that a drift in the machine's speed favours none.
    pub fn measure<T: DeserializeOwned>(
        &mut self,
        title: &str,
        sharing: Sharing,
        rounds: impl Fn(&Config) -> usize,
        program: impl Fn() -> Command,
    ) -> Result<Runs<T>> {
        self.log.heading(title);
        let configs = self.configs.iter().filter(|config| rounds(config) > 0);
        let mut configs: Vec<_> =
            configs.map(|config| (config.clone(), Some(Vec::new()))).collect();
        for round in 0..configs.iter().map(|(config, _)| rounds(config)).max().unwrap_or(0) {
            let mut order = Vec::from_iter(configs.iter_mut());
            order.retain(|(config, runs)| round < rounds(config) && runs.is_some());
            if round % 2 == 1 {
                order.reverse();
            }
            let programs = order.iter().map(|(config, _)| (config, program()));
            let results = match sharing {
                Sharing::OneAfterAnother => {
                    programs.map(|(config, it)| self.run(config, it, self.limit)).collect()
                }
                Sharing::InTurns => {
                    let limit = self.limit * turns::LIMITS;
                    turns::take(programs, |config, it| self.run(config, it, limit))?
                }
            };
            for ((config, runs), result) in order.into_iter().zip(results) {
                match result.and_then(|run| self.check(title, config, run)) {
                    Ok(run) => runs.get_or_insert_default().push(run),
                    Err(error) => {
                        self.log.failure(&config.name, &error);
                        *runs = None;
                    }
                }
            }
        }
        Ok(Runs(configs.into_iter().filter_map(|(config, runs)| Some((config, runs?))).collect()))
    }

    /// Runs a program once without a profiler, and returns the JSON that it prints.
    pub fn run_alone(&mut self, title: &str, program: &mut Command) -> Result<Value> {
        let printed: Value = serde_json::from_str(&output(program, self.limit)?.stdout)?;
        let name = program.get_program().to_string_lossy();
        self.log.run(json!({ "part": title, "program": name, "printed": printed }));
        Ok(printed)
    }

    fn run(&self, config: &Config, mut program: Command, limit: Duration) -> Result<Run<Value>> {
        let recording = Recording::new(&self.products)?;
        program.envs(config.variables.clone());
        // The baselines show on standard error that they were active.
        let marker = match &config.tool {
            Tool::None => "",
            Tool::Gpulap { timing, flags } => {
                let standard = ["--quiet".into(), format!("--timing={timing}")];
                program = recording.record(&[&standard, &flags[..]].concat(), &program);
                ""
            }
            Tool::BareLayer => {
                program.env("VK_ADD_LAYER_PATH", self.layers.path());
                program.env("VK_INSTANCE_LAYERS", BARE_LAYER);
                "bare layer: writing timestamps"
            }
            Tool::Logger => {
                program.env("GGML_VK_PERF_LOGGER", "1");
                "Vulkan Timings"
            }
        };
        let finished = output(&mut program, limit)?;
        ensure!(finished.stderr.contains(marker), "the baseline was not active");

        let printed: Value = serde_json::from_str(&finished.stdout)
            .unwrap_or_else(|_| finished.stdout.trim().into());
        let recorded = match config.tool {
            Tool::Gpulap { .. } => Some((recording.summary()?, recording.bytes()?)),
            _ => None,
        };
        Ok(Run { printed, peak_bytes: finished.peak_bytes, recorded })
    }

    /// Logs a run, checks that all of it was timed, and parses what it printed.
    fn check<T: DeserializeOwned>(
        &mut self,
        title: &str,
        config: &Config,
        Run { printed, peak_bytes, recorded }: Run<Value>,
    ) -> Result<Run<T>> {
        self.log.run(json!({
            "part": title,
            "arm": config.name,
            "printed": printed,
            "peak_bytes": peak_bytes,
            "report": recorded.as_ref().map(|(summary, _)| summary),
            "recording_bytes": recorded.as_ref().map(|(_, bytes)| bytes),
        }));
        // Other flags, such as --sample, may rightly leave dispatches untimed.
        if let (Tool::Gpulap { timing, flags }, Some((summary, _))) = (&config.tool, &recorded)
            && flags.is_empty()
            && ["shader", "timestamp"].contains(&timing.as_str())
            && let Err(error) = summary.ensure_all_timed_by(timing)
        {
            self.log.failure(&config.name, &error);
        }
        let printed =
            serde_json::from_value(printed).context("cannot parse the program's output")?;
        Ok(Run { printed, peak_bytes, recorded })
    }
}

impl<T> Runs<T> {
    pub fn of(&self, name: &str) -> &[Run<T>] {
        self.0.iter().find(|(config, _)| config.name == name).map_or(&[], |(_, runs)| runs)
    }

    pub fn samples(&self, name: &str, pick: impl Fn(&T) -> Vec<f64>) -> Samples {
        Samples(self.of(name).iter().map(|run| pick(&run.printed)).collect())
    }

    /// Names the configurations that record with this timing method, provided that `baseline` ran.
    pub fn timed_by(&self, timing: &str, baseline: &str) -> impl Iterator<Item = &str> {
        let has_baseline = !self.of(baseline).is_empty();
        let configs = self
            .0
            .iter()
            .filter(move |(config, _)| has_baseline && config.timing() == Some(timing));
        configs.map(|(config, _)| config.name.as_str())
    }

    pub fn judge_memory(&self, log: &mut Log) {
        // Use the minimum, as a run that fills the driver's shader cache holds the compiler too.
        let peak = |name| self.of(name).iter().map(|run| run.peak_bytes).min().unwrap_or(0) as f64;
        for name in self.timed_by("shader", PLAIN).chain(self.timed_by("timestamp", PLAIN)) {
            let figure = Figure::new(format!("Peak memory, {name} timing"), peak(name) / 1e6, "MB");
            let figure = figure.baseline(PLAIN, peak(PLAIN) / 1e6);
            log.figure(figure.at_most_over(MAX_PROBE_MEGABYTES, PLAIN));
        }
    }
}
