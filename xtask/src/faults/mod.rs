//! The stress tests that take too long for CI, which runs a short form of the first two.

mod fuzz;

use anyhow::Result;
use clap::ValueEnum;
use gpulap_harness::{Products, Profile};
use gpulap_tools::system::{self, Run};

#[derive(clap::Args)]
pub struct Options {
    /// Which tests to run [default: all].
    parts: Vec<Part>,
    /// How long to fuzz each parser [default: 90], or to record [default: 600].
    #[arg(long)]
    seconds: Option<u64>,
    /// Fuzz only these parsers.
    #[arg(long, value_delimiter = ',')]
    parser: Vec<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    /// Coverage-guided fuzzing. It needs a nightly compiler and cargo-fuzz.
    Fuzz,
    /// 200 kills, a cut at every byte, and 50 recorders at once.
    Stress,
    /// A long recording at full rate, with flat memory.
    Endurance,
}

pub fn run(Options { parts, seconds, parser }: &Options) -> Result<()> {
    system::install(&[system::TO_RUN, &["vulkan-validationlayers"]].concat())?;
    let parts = if parts.is_empty() { Part::value_variants() } else { parts };
    parts.iter().try_for_each(|part| match part {
        Part::Fuzz => fuzz::run(parser, seconds.unwrap_or(90)),
        Part::Stress => {
            let mut tests = Products::build(Profile::Debug)?.command("gpulap-e2e");
            tests.env("GPULAP_THOROUGH", "1").args(["stress::", "--nocapture"]).run()
        }
        Part::Endurance => {
            let mut endurance = Products::build(Profile::Release)?.command("gpulap-endurance");
            endurance.arg(seconds.unwrap_or(600).to_string()).run()
        }
    })
}
